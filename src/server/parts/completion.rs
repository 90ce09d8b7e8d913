//! Suggestions for the arguments of prompts and the variables of templates: `completion/complete`.

use std::collections::BTreeMap;

use rust_mcp_schema::{CompleteRequestArgument, CompleteRequestRef};
use serde_json::json;

use super::{Boxed, prompt};
use crate::server::{Call, Error, Object, Result, limits::MAX_COMPLETIONS, object};

/// For each argument by name, the function that suggests values from what has been typed.
pub type Completers = BTreeMap<String, Boxed<String, Vec<String>>>;

pub async fn complete(
    call: &Call,
    reference: CompleteRequestRef,
    argument: CompleteRequestArgument,
) -> Result<Object> {
    let completers = match reference {
        CompleteRequestRef::PromptReference(prompt) => {
            &prompt::find(call, &prompt.name)?.completers
        }
        CompleteRequestRef::ResourceTemplateReference(template) => {
            let resource = call.registry().resources.get(&template.uri);
            let unknown = || Error::unknown("template", &template.uri, "resources/templates/list");
            &call.granted(resource.map(|it| (it, it.access)), unknown)?.completers
        }
    };
    let mut values = match completers.get(&argument.name) {
        Some(completer) => completer(argument.value, call.clone()).await?,
        None => Vec::new(),
    };
    let total = values.len();
    values.truncate(MAX_COMPLETIONS);
    let completion =
        json!({ "values": values, "total": total, "hasMore": total > MAX_COMPLETIONS });
    Ok(object([("completion", completion)]))
}
