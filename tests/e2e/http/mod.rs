//! `serve --http`, seen from a socket.

pub mod client;
mod guards;
mod issuer;
mod limits;
pub mod listening;
mod mounted;
#[cfg(unix)]
mod recording;
mod sessions;
mod stateless;

pub use listening::Listening;

use crate::support::Sandbox;

/// The server with its test kit.
fn serve(sandbox: &Sandbox, args: &[&str]) -> Listening {
    Listening::start(sandbox, &[&["serve", "--testkit"], args].concat())
}

/// Ann may do everything, Bo only read, and Cy only echo.
const ANN: &str = "Bearer ann-0123456789abcdef";
const BO: &str = "Bearer bo-0123456789abcdef";
const CY: &str = "Bearer cy-0123456789abcdef";

fn serve_with_tokens(sandbox: &Sandbox, args: &[&str]) -> Listening {
    let [ann, bo, cy] = [ANN, BO, CY].map(|header| header.trim_start_matches("Bearer "));
    sandbox.write("tokens", format!("ann {ann}\nbo {bo} read-only\ncy {cy} echo\n"));
    serve(sandbox, &[&["--token-file", "tokens"], args].concat())
}
