//! An issue tracker: an axum app with an MCP server at `/mcp`, where each user has their own issues.
//! `TRACKER_KEYS=ann=KEY,bo=KEY` says who may call, with `Authorization: Bearer KEY`.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{Router, routing::get};
use mcp_loupe::{
    Call, Caller, Error, HttpOptions, HttpService, Log, Method, NoArgs, Output, Result, Server,
    Tool, bind,
    extensions::{Task, Tasks},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default)]
struct Tracker {
    /// In the order of their ids. A deleted issue leaves `None`, so that no id is used twice.
    issues: Arc<Mutex<Vec<Option<Issue>>>>,
    tasks: Tasks,
}

#[derive(Clone)]
struct User(String);

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
struct Issue {
    id: usize,
    owner: String,
    title: String,
    points: u8,
}

#[derive(Deserialize, JsonSchema)]
struct NewIssue {
    /// What is wrong, in one line.
    title: String,
    /// How much work it is.
    #[schemars(range(max = 13))]
    points: u8,
}

#[derive(Deserialize, JsonSchema)]
struct IssueId {
    /// As create_issue gave it.
    id: usize,
}

#[derive(Deserialize, JsonSchema)]
struct Confirm {
    sure: bool,
}

impl Tracker {
    fn own(&self, call: &Call) -> Result<Vec<Issue>> {
        let User(user) = call.data()?;
        Ok(self.issues.lock()?.iter().flatten().filter(|it| it.owner == *user).cloned().collect())
    }

    async fn create(self, NewIssue { title, points }: NewIssue, call: Call) -> Result<Issue> {
        let (User(owner), mut issues) = (call.data().cloned()?, self.issues.lock()?);
        let issue = Issue { id: issues.len() + 1, owner, title, points };
        issues.push(Some(issue.clone()));
        Ok(issue)
    }

    async fn delete(self, IssueId { id }: IssueId, call: Call) -> Result<()> {
        let issue = self.own(&call)?.into_iter().find(|issue| issue.id == id);
        let issue = issue.ok_or_else(|| Error::invalid(format!("You have no issue {id}.")))?;
        let answer = call.elicit("confirm", &format!("Delete {:?}?", issue.title))?;
        let Some(Confirm { sure: true }) = answer else {
            return Err(Error::failed("It was kept."));
        };
        self.issues.lock()?[id - 1] = None;
        Ok(())
    }

    async fn export(self, _: NoArgs, call: Call) -> Result<Output> {
        let issues = self.own(&call)?;
        let work = async move |task: Task| {
            task.status(&format!("Exporting {} issues", issues.len())).await;
            Output::json(issues)
        };
        self.tasks.run(call, work).await
    }

    async fn stats(self, _: NoArgs, call: Call) -> Result<serde_json::Value> {
        let points: u32 = self.own(&call)?.iter().map(|issue| u32::from(issue.points)).sum();
        Ok(serde_json::json!({ "points": points }))
    }
}

fn server() -> Result<Server> {
    let tracker = Tracker::default();
    let create = Tool::new("create_issue", "Opens an issue.", bind(&tracker, Tracker::create));
    let delete = Tool::new("delete_issue", "Deletes an issue.", bind(&tracker, Tracker::delete));
    let export = Tool::new("export", "Exports your issues.", bind(&tracker, Tracker::export));
    let server = Server::builder("tracker", "1.0.0")
        .with(create.additive())
        .with(delete)
        .with(export.read_only())
        .with(Method::new("tracker/stats", bind(&tracker, Tracker::stats)))
        .with(tracker.tasks);
    Ok(server.build()?)
}

fn caller(name: &str) -> Caller {
    Caller::new(name).data(User(name.into()))
}

/// The app, and its MCP service for the shutdown.
pub fn app(keys: &str) -> Result<(Router, HttpService)> {
    let pairs = keys.split(',').filter_map(|pair| pair.split_once('='));
    let users: HashMap<_, _> =
        pairs.map(|(name, key)| (format!("Bearer {key}"), caller(name))).collect();
    let options = HttpOptions::default().auth(move |head| {
        let key = head.headers.get("authorization").and_then(|key| key.to_str().ok());
        let user = key.and_then(|key| users.get(key)).cloned();
        async { user.ok_or_else(|| Error::unauthorized("Send your key as a bearer token")) }
    });
    let mcp = server()?.into_service(options, Log::off())?;
    let router =
        Router::new().route("/", get("An issue tracker")).nest_service("/mcp", mcp.clone());
    Ok((router, mcp))
}

#[tokio::main]
async fn main() -> Result<()> {
    let keys = std::env::var("TRACKER_KEYS").map_err(|_| "set TRACKER_KEYS to NAME=KEY,...")?;
    let (router, mcp) = app(&keys)?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:8000").await?;
    let stop = async move {
        let _ = tokio::signal::ctrl_c().await;
        mcp.shutdown().await;
    };
    Ok(axum::serve(listener, router).with_graceful_shutdown(stop).await?)
}

#[cfg(test)]
mod tests {
    use mcp_loupe::{Client, Revision};
    use serde_json::{Value, json};

    use super::*;

    #[tokio::test]
    async fn users_have_their_own_issues() -> Result<()> {
        let server = server()?;
        let [ann, bo] = ["ann", "bo"].map(|name| Client::new(&server.as_caller(caller(name))));
        let issue: Issue =
            ann.call("create_issue", json!({ "title": "Leak", "points": 3 })).await?;
        assert_eq!(ann.call::<Vec<Issue>>("export", ()).await?[0].title, "Leak");
        assert_eq!(bo.request::<Value>("tracker/stats", ()).await?["points"], 0);
        let refused = bo.call::<()>("delete_issue", json!({ "id": issue.id })).await.unwrap_err();
        assert_eq!(refused.to_string(), "You have no issue 1.");
        Ok(())
    }

    #[tokio::test]
    async fn a_delete_needs_a_yes_in_either_era() -> Result<()> {
        for (revision, sure) in [(Revision::V2025_06_18, true), (Revision::LATEST, false)] {
            let ann = Client::new(&server()?.as_caller(caller("ann")))
                .revision(revision)
                .on_elicit(move |_question| Some(json!({ "sure": sure })));
            ann.call::<Issue>("create_issue", json!({ "title": "Leak", "points": 3 })).await?;
            assert_eq!(ann.call::<()>("delete_issue", json!({ "id": 1 })).await.is_ok(), sure);
            assert_eq!(ann.call::<Vec<Issue>>("export", ()).await?.is_empty(), sure);
        }
        Ok(())
    }

    #[test]
    fn fixtures() -> Result<()> {
        server()?.as_caller(caller("ann")).replay("examples/tracker/fixtures");
        Ok(())
    }
}
