//! Tools, resources and prompts with which a client's author exercises each protocol feature.

mod content;
mod input;
mod jobs;
mod utilities;

use crate::{Builder, Call, Extension, NoArgs, Output, Result, Tool};

/// Exercises each protocol feature, under the names that the official conformance suite expects.
/// It brings [`Tasks`](super::Tasks) with it.
///
/// ```
/// let server = mcp_loupe::Server::builder("kit", "1.0.0").with(mcp_loupe::extensions::Testkit);
/// ```
pub struct Testkit;

impl Extension for Testkit {
    fn extend(self, server: Builder) -> Builder {
        let server = content::add(server);
        let server = utilities::add(server);
        let server = input::add(server);
        jobs::add(server)
    }
}

/// A tool without arguments. Like all in the kit, it changes nothing.
fn plain<R, Fut>(
    name: &str,
    description: &str,
    handler: impl Fn(Call) -> Fut + Send + Sync + 'static,
) -> Tool
where
    R: Into<Output> + 'static,
    Fut: Future<Output = Result<R>> + Send + 'static,
{
    Tool::new(name, description, move |_: NoArgs, call| handler(call)).read_only()
}
