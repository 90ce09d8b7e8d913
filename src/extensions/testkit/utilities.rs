//! Progress, logging, cancellation, change notifications, resumption and a panic.

use std::{future::ready, time::Duration};

use tokio::time::sleep;

use crate::{Call, Changes, Level, NoArgs, Result, Tool};

/// Long enough for a client to see that messages come during the call.
const STEP: Duration = Duration::from_millis(50);
const WATCHED: &str = "test://watched-resource";

pub fn tools() -> Vec<Tool> {
    let reconnection = "Closes its HTTP stream, and answers once it is resumed.";
    vec![
        Tool::new("test_tool_with_progress", "Reports 0, 50 and 100 of 100.", progress),
        Tool::new("test_tool_with_logging", "Logs three messages at level info.", log_steps),
        Tool::new("test_logging_tool", "Logs one message at each level.", log_levels),
        Tool::new("test_cancellation", "Reports progress once, then waits to be cancelled.", wait),
        Tool::new("test_reconnection", reconnection, reconnect),
        Tool::new("test_panic", "Panics, which fails this call alone.", panics),
        trigger("tool", "the tools", Changes::tools),
        trigger("prompt", "the prompts", Changes::prompts),
        trigger("resource_list", "the resources", Changes::resources),
        trigger("resource", WATCHED, |changes| changes.resource(WATCHED)),
    ]
}

fn trigger(kind: &str, subject: &str, announce: fn(&Changes)) -> Tool {
    let description = format!("Announces a change to {subject}.");
    Tool::new(format!("test_trigger_{kind}_change"), &description, move |_: NoArgs, call| {
        announce(call.changes());
        ready(Ok("Announced."))
    })
}

async fn progress(_: NoArgs, call: Call) -> Result<&'static str> {
    for percent in [0.0, 50.0, 100.0] {
        call.progress(percent, Some(100.0), "").await;
        sleep(STEP).await;
    }
    Ok("Progress reported.")
}

async fn log_steps(_: NoArgs, call: Call) -> Result<&'static str> {
    for step in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
        call.log(Level::Info, step).await;
        sleep(STEP).await;
    }
    Ok("Logged.")
}

async fn log_levels(_: NoArgs, call: Call) -> Result<&'static str> {
    use Level::{Alert, Critical, Debug, Emergency, Error, Info, Notice, Warning};
    for level in [Debug, Info, Notice, Warning, Error, Critical, Alert, Emergency] {
        call.log(level, format!("{level:?} message")).await;
    }
    Ok("Logged.")
}

async fn wait(_: NoArgs, call: Call) -> Result<&'static str> {
    call.progress(0.0, None, "Waiting to be cancelled").await;
    // A limit, so that a client that never cancels does not keep the server from exiting.
    sleep(Duration::from_secs(60)).await;
    Ok("Nobody cancelled this within a minute.")
}

async fn reconnect(_: NoArgs, call: Call) -> Result<&'static str> {
    call.pause_stream().await;
    sleep(2 * STEP).await;
    Ok("Reconnected.")
}

pub async fn panics(_: NoArgs, _: Call) -> Result<&'static str> {
    // Unlike `panic!`, this prints no report of a bug to stderr.
    std::panic::resume_unwind(Box::new("the test kit was asked to panic"))
}
