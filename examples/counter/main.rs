//! A server with a custom method and custom notifications in both directions.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use mcp_loupe::{
    Builder, Call, Capability, Extension, Log, Method, NoArgs, Notification, Result, Server, bind,
};
use serde::{Deserialize, Serialize};
use serde_json::Map;

#[derive(Clone, Default)]
struct Counter(Arc<AtomicI64>);

#[derive(Deserialize)]
struct Add {
    amount: i32,
}

#[derive(Serialize)]
struct Total {
    total: i64,
}

impl Counter {
    async fn add(self, Add { amount }: Add, call: Call) -> Result<Total> {
        let total = self.0.fetch_add(amount.into(), Ordering::Relaxed) + i64::from(amount);
        if total > 100 {
            call.notify("notifications/counter/overflowed", Map::new()).await;
        }
        Ok(Total { total })
    }

    async fn reset(self, _: NoArgs, _: Call) -> Result<()> {
        self.0.store(0, Ordering::Relaxed);
        Ok(())
    }
}

impl Extension for Counter {
    fn extend(self, server: Builder) -> Builder {
        server
            .with(Capability::new("com.example/counter", Map::new()))
            .with(Method::new("counter/add", bind(&self, Self::add)))
            .with(Notification::new("notifications/counter/reset", bind(&self, Self::reset)))
    }
}

fn server() -> Result<Server> {
    Ok(Server::builder("counter", "1.0.0").with(Counter::default()).build()?)
}

#[tokio::main]
async fn main() -> Result<()> {
    Ok(server()?.serve_stdio(Log::default()).await?)
}

#[test]
fn fixtures() -> Result<()> {
    server()?.replay("examples/counter/fixtures");
    Ok(())
}
