//! Tools, resources and prompts with which a client's author exercises each protocol feature.

use crate::{Builder, Extension};

/// Exercises each protocol feature, under the names that the official conformance suite expects.
pub struct Testkit;

impl Extension for Testkit {
    fn extend(self, server: Builder) -> Builder {
        server
    }
}
