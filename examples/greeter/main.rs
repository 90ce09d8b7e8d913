//! A server with one tool.

use mcp_loupe::{Call, Log, Result, Server, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Greet {
    /// Who to greet.
    name: String,
}

async fn greet(Greet { name }: Greet, _: Call) -> Result<String> {
    Ok(format!("Hello, {name}!"))
}

fn server() -> Result<Server> {
    let greet = Tool::new("greet", "Greets someone by name.", greet).read_only();
    Ok(Server::builder("greeter", "1.0.0").with(greet).build()?)
}

#[tokio::main]
async fn main() -> Result<()> {
    Ok(server()?.serve_stdio(Log::default()).await?)
}

#[test]
fn fixtures() -> Result<()> {
    server()?.replay("examples/greeter/fixtures");
    Ok(())
}
