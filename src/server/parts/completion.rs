//! Suggestions for the arguments of prompts and the variables of templates: `completion/complete`.

use std::collections::BTreeMap;

use rust_mcp_schema::{CompleteRequestArgument, CompleteRequestRef};
use serde_json::json;

use super::{Boxed, prompt};
use crate::server::{Call, Error, Object, Result, error::quoted, object};

/// The specification's limit.
const MAX_VALUES: usize = 100;

/// By the name of an argument: from what has been typed to the values that it could become.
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
            let resource =
                resource.filter(|resource| call.has(resource.access)).ok_or_else(|| {
                    let uri = quoted(&template.uri);
                    Error::invalid_params(format!(
                        "Unknown template {uri}; resources/templates/list has those that exist"
                    ))
                })?;
            &resource.completers
        }
    };
    let mut values = match completers.get(&argument.name) {
        Some(completer) => completer(argument.value, call.clone()).await?,
        None => Vec::new(),
    };
    let total = values.len();
    values.truncate(MAX_VALUES);
    Ok(object([(
        "completion",
        json!({ "values": values, "total": total, "hasMore": total > MAX_VALUES }),
    )]))
}
