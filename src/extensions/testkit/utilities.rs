//! Progress, logging, cancellation, change notifications, resumption and a panic.

use std::{future::ready, time::Duration};

use tokio::time::sleep;

use super::plain;
use crate::{Builder, Call, Changes, Level, Result};

/// Long enough for a client to see that messages come during the call.
const STEP: Duration = Duration::from_millis(50);

pub fn add(server: Builder) -> Builder {
    let trigger = |name, description, announce: fn(&Changes)| {
        plain(name, description, move |call| {
            announce(call.changes());
            ready(Ok("Announced."))
        })
    };
    server
        .with(plain("test_tool_with_progress", "Reports 0, 50 and 100 of 100.", progress))
        .with(plain("test_tool_with_logging", "Logs three messages at level info.", log_steps))
        .with(plain("test_logging_tool", "Logs one message at each level.", log_levels))
        .with(plain(
            "test_cancellation",
            "Reports progress once, then waits to be cancelled.",
            wait,
        ))
        .with(plain(
            "test_reconnection",
            "Closes its HTTP stream, and answers once it is resumed.",
            reconnect,
        ))
        .with(plain("test_panic", "Panics, which fails this call alone.", panics))
        .with(trigger(
            "test_trigger_tool_change",
            "Announces a change to the tools.",
            Changes::tools,
        ))
        .with(trigger(
            "test_trigger_prompt_change",
            "Announces a change to the prompts.",
            Changes::prompts,
        ))
        .with(trigger(
            "test_trigger_resource_list_change",
            "Announces a change to the resources.",
            Changes::resources,
        ))
        .with(trigger(
            "test_trigger_resource_change",
            "Announces a change to test://watched-resource.",
            |changes| {
                changes.resource("test://watched-resource");
            },
        ))
}

async fn progress(call: Call) -> Result<&'static str> {
    for percent in [0.0, 50.0, 100.0] {
        call.progress(percent, Some(100.0), "").await;
        sleep(STEP).await;
    }
    Ok("Progress reported.")
}

async fn log_steps(call: Call) -> Result<&'static str> {
    for step in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
        call.log(Level::Info, step).await;
        sleep(STEP).await;
    }
    Ok("Logged.")
}

async fn log_levels(call: Call) -> Result<&'static str> {
    use Level::{Alert, Critical, Debug, Emergency, Error, Info, Notice, Warning};
    for level in [Debug, Info, Notice, Warning, Error, Critical, Alert, Emergency] {
        call.log(level, format!("{level:?} message")).await;
    }
    Ok("Logged.")
}

async fn wait(call: Call) -> Result<&'static str> {
    call.progress(0.0, None, "Waiting to be cancelled").await;
    // Not for ever: a client that forgets the call must not keep the server from exiting.
    sleep(Duration::from_secs(60)).await;
    Ok("Nobody cancelled this within a minute.")
}

async fn reconnect(call: Call) -> Result<&'static str> {
    call.pause_stream().await;
    sleep(2 * STEP).await;
    Ok("Reconnected.")
}

pub async fn panics(_: Call) -> Result<&'static str> {
    // Unlike `panic!`, this prints nothing: it is no fault of the program.
    std::panic::resume_unwind(Box::new("the test kit was asked to panic"))
}
