//! Tools that become tasks, and one that does not.

use std::{future::ready, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::sleep;

use super::{
    input::{greet, one_field},
    utilities::panics,
};
use crate::{
    Builder, Call, Error, NoArgs, Output, Result, Tool,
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

pub fn add(server: Builder) -> Builder {
    let tasks = Tasks::default();
    let greet = Tool::new("greet", "Greets at once, never as a task.", |Greet { name }, _| {
        ready(Ok(format!("Hello, {name}!")))
    });
    server
        .with(greet.read_only())
        .with(job(
            &tasks,
            "slow_compute",
            "Takes its time, as a task where the client can.",
            compute,
        ))
        .with(job(&tasks, "failing_job", "A task that ends in an isError result.", fail))
        .with(job(&tasks, "protocol_error_job", "A task that panics.", crash))
        .with(job(
            &tasks,
            "confirm_delete",
            "A task that waits for one answer. It deletes nothing.",
            confirm,
        ))
        .with(job(&tasks, "multi_input", "A task that waits for two answers.", ask_twice))
        .with(job(
            &tasks,
            "test_tool_with_task",
            "Asks for a name, then greets as a task.",
            ask_first,
        ))
        .with(tasks)
}

fn job<A, Fut>(
    tasks: &Tasks,
    name: &str,
    description: &str,
    handler: fn(Tasks, A, Call) -> Fut,
) -> Tool
where
    A: DeserializeOwned + JsonSchema + 'static,
    Fut: Future<Output = Result<Output>> + Send + 'static,
{
    let tasks = tasks.clone();
    Tool::new(name, description, move |arguments, call| handler(tasks.clone(), arguments, call))
        .read_only()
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
    tasks.run(call.clone(), async |_| Ok(panics(call).await?.into())).await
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
