//! Validators of the schemas that are written in the dialects before 2019-09.

use std::sync::LazyLock;

use jsonschema::{Draft, Validator};
use serde_json::json;

/// Formats only annotate, but the library's own validators of these dialects assert them.
pub fn older_validator(draft: Draft) -> Option<&'static Validator> {
    static VALIDATORS: [LazyLock<Option<Validator>>; 3] =
        [LazyLock::new(|| build(4)), LazyLock::new(|| build(6)), LazyLock::new(|| build(7))];
    let index = [Draft::Draft4, Draft::Draft6, Draft::Draft7].iter().position(|it| *it == draft)?;
    VALIDATORS[index].as_ref()
}

fn build(draft: u8) -> Option<Validator> {
    let address = format!("http://json-schema.org/draft-0{draft}/schema#");
    let schema = json!({ "$schema": address, "$ref": address });
    jsonschema::options().offline().should_validate_formats(false).build(&schema).ok()
}
