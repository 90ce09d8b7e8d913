//! Tools, resources and prompts with which a client's author exercises each protocol feature.

mod content;
mod input;
mod jobs;
mod utilities;

use super::Tasks;
use crate::{Access, Builder, Extension, Tool};

/// Exercises each protocol feature, under the names that the official conformance suite expects.
/// It brings [`Tasks`] with it.
///
/// ```
/// let server = mcp_loupe::Server::builder("kit", "1.0.0").with(mcp_loupe::extensions::Testkit);
/// ```
pub struct Testkit;

impl Extension for Testkit {
    fn extend(self, server: Builder) -> Builder {
        // No tool changes anything, and the resources and prompts show no more than the tools do.
        const ACCESS: Access = Access::SameAs("test_simple_text");
        let tasks = Tasks::default();
        let tools = [content::tools(), utilities::tools(), input::tools(), jobs::tools(&tasks)];
        let mut server =
            tools.into_iter().flatten().map(Tool::read_only).fold(server, Builder::with);
        for resource in content::resources() {
            server = server.with(resource.access(ACCESS));
        }
        for prompt in content::prompts().into_iter().chain([input::prompt()]) {
            server = server.with(prompt.access(ACCESS));
        }
        server.with(tasks)
    }
}
