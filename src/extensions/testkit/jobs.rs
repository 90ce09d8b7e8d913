//! Tools that become tasks, and one that does not.

use std::{future::ready, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::sleep;

use super::{
    input::{greet, one_field},
    utilities::panics,
};
use crate::{
    Call, Error, NoArgs, Output, Result, Tool, bind,
    extensions::{Task, Tasks},
};

#[derive(Deserialize, JsonSchema)]
struct Greet {
    /// Who to greet.
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Compute {
    /// How long to take, up to 600.
    #[serde(default)]
    seconds: f64,
}

pub fn tools(tasks: &Tasks) -> Vec<Tool> {
    let slow = "Takes its time, as a task where the client can.";
    let waits = "A task that waits for one answer. It deletes nothing.";
    let asks = "Asks for a name, then greets as a task.";
    let greet = async |Greet { name }, _| Ok(format!("Hello, {name}!"));
    vec![
        Tool::new("greet", "Greets at once, never as a task.", greet),
        Tool::new("slow_compute", slow, bind(tasks, compute)),
        Tool::new("failing_job", "A task that ends in an isError result.", bind(tasks, fail)),
        Tool::new("protocol_error_job", "A task that panics.", bind(tasks, crash)),
        Tool::new("confirm_delete", waits, bind(tasks, confirm)),
        Tool::new("multi_input", "A task that waits for two answers.", bind(tasks, ask_twice)),
        Tool::new("test_tool_with_task", asks, bind(tasks, ask_first)),
    ]
}

async fn compute(tasks: Tasks, Compute { seconds }: Compute, call: Call) -> Result<Output> {
    let duration = Duration::try_from_secs_f64(seconds).ok().filter(|_| seconds <= 600.0);
    let duration = duration.ok_or_else(|| Error::invalid("`seconds` must be from 0 to 600."))?;
    let work = async move |_| {
        sleep(duration).await;
        Ok(format!("Computed for {seconds} s.").into())
    };
    tasks.run(call, work).await
}

async fn fail(tasks: Tasks, _: NoArgs, call: Call) -> Result<Output> {
    Tasks::require(&call)?;
    tasks.run(call, |_| ready(Err(Error::failed("The job failed, as it was meant to.")))).await
}

async fn crash(tasks: Tasks, _: NoArgs, call: Call) -> Result<Output> {
    tasks.run(call.clone(), async |_| Ok(panics(NoArgs {}, call).await?.into())).await
}

async fn confirm(tasks: Tasks, _: NoArgs, call: Call) -> Result<Output> {
    let question = [("confirm", one_field("Delete it?", "confirm", "boolean"))];
    tasks.run(call, async |task: Task| Ok(task.ask(question).await?.to_string().into())).await
}

async fn ask_twice(tasks: Tasks, _: NoArgs, call: Call) -> Result<Output> {
    let questions = [
        ("name", one_field("What is your name?", "name", "string")),
        ("confirm", one_field("Go on?", "confirm", "boolean")),
    ];
    tasks.run(call, async |task: Task| Ok(task.ask(questions).await?.to_string().into())).await
}

async fn ask_first(tasks: Tasks, _: NoArgs, call: Call) -> Result<Output> {
    Tasks::require(&call)?;
    let greeting = greet(&call)?;
    tasks.run(call, |_| ready(Ok(greeting.into()))).await
}
