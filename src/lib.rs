//! A Model Context Protocol (MCP) server that records, explains and replays every envelope, as a
//! library to build your own on.
//!
//! A server speaks all five revisions of the protocol, lints and records its traffic, and replays
//! fixtures as tests, without further code:
//!
//! ```no_run
//! use mcp_loupe::{Log, Result, Server, Tool};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Greet {
//!     /// Who to greet.
//!     name: String,
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<()> {
//!     let greet = Tool::new("greet", "Greets someone.", async |Greet { name }, _call| {
//!         Ok(format!("Hello, {name}!"))
//!     });
//!     let server = Server::builder("greeter", "1.0.0").with(greet).build()?;
//!     Ok(server.serve_stdio(Log::default()).await?)
//! }
//! ```
//!
//! Everything is added with [`Builder::with`]; [`Extension`] lists what there is to add. Handlers
//! are written for the latest revision, and get a [`Call`] with which to reach the client.
//!
//! | To | Use |
//! | --- | --- |
//! | Share state among handlers | [`bind`] |
//! | Serve | [`Server::serve_stdio`], [`Server::serve`] and, with the feature `http`, `serve_http` |
//! | Mount it in an axum app, with your own auth | `Server::into_service`, `HttpOptions::auth`, [`Caller`] |
//! | Accept OAuth access tokens | `HttpOptions::oauth_issuer`, with the feature `issuer` |
//! | Test | [`Client`], [`Server::replay`] |

// Some of each private module only serves the command line. The full build finds dead code.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod client;
mod conversation;
#[cfg(feature = "cli")]
mod diagnostics;
pub mod extensions;
mod fault;
mod fixture;
mod hosts;
#[cfg(feature = "issuer")]
mod issuer;
mod lint;
mod protocol;
mod server;
#[cfg(feature = "cli")]
mod tap;
mod text;
#[cfg(feature = "cli")]
mod timeline;
mod traffic;
mod transport;
#[cfg(feature = "cli")]
mod view;

pub use client::Client;
pub use fixture::Replayed;
pub use protocol::Revision;
pub use server::{
    Access, Background, BuildError, Builder, Call, Caller, Capability, Changes, Contents, Error,
    Extension, Gate, Input, IntoOutput, Level, Method, NoArgs, Notification, Output, Prompt,
    Resource, Result, Server, Tool, bind,
};
pub use traffic::Log;
#[cfg(feature = "http")]
pub use transport::http::{HttpOptions, HttpService};
