//! Every kind of content, from tools, resources and prompts.

use std::{
    future::{Ready, ready},
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Call, Contents, Error, NoArgs, Output, Prompt, Resource, Result, Tool};

const PIXEL: &[u8] = include_bytes!("pixel.png");
const SILENCE: &[u8] = include_bytes!("silence.wav");

#[derive(Deserialize)]
struct Record {
    id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Pair {
    /// Any text; a few words complete.
    arg1: String,
    /// Any text.
    arg2: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Embed {
    /// The URI to give the embedded resource.
    resource_uri: String,
}

pub fn tools() -> Vec<Tool> {
    let fixed = |name, description, output: Output| Tool::new(name, description, always(output));
    let empty = Output::default;
    let text = "This is a simple text response for testing.".into();
    let link =
        json!({ "type": "resource_link", "uri": "test://static-text", "name": "static-text" });
    let document =
        embedded("test://embedded-resource", "text/plain", "This is an embedded resource content.");
    let data = r#"{"test":"data","value":123}"#;
    let data = embedded("test://mixed-content-resource", "application/json", data);
    let mixed = Output::from("Multiple content types test:").media("image/png", PIXEL).block(data);
    let header = json!({ "type": "string", "x-mcp-header": "Region" });
    vec![
        fixed("test_simple_text", "Returns text.", text),
        fixed("test_image_content", "Returns an image.", empty().media("image/png", PIXEL)),
        fixed("test_audio_content", "Returns audio.", empty().media("audio/wav", SILENCE)),
        fixed("test_resource_link", "Returns a link to a resource.", empty().block(link)),
        fixed("test_embedded_resource", "Returns a resource itself.", empty().block(document)),
        fixed("test_multiple_content_types", "Returns text, an image and a resource.", mixed),
        Tool::new("test_error_handling", "Returns an isError result.", async |_: NoArgs, _| {
            Err::<Output, _>(Error::failed("This tool intentionally returns an error for testing"))
        }),
        echo("json_schema_2020_12_tool", "Has an input schema full of JSON Schema 2020-12.")
            .set("inputSchema", contact_schema()),
        echo("test_header_parameter", "Has an argument that HTTP clients mirror in a header.")
            .set("inputSchema", json!({ "type": "object", "properties": { "region": header } })),
    ]
}

/// A tool that returns its arguments, also as structured content.
fn echo(name: &str, description: &str) -> Tool {
    Tool::new(name, description, async |arguments: Value, _| {
        Ok(Output::from(arguments.to_string()).structured(arguments))
    })
}

fn contact_schema() -> Value {
    let text = json!({ "type": "string" });
    let address = json!({ "$anchor": "addressDef", "type": "object", "properties": { "street": text, "city": text } });
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": { "address": address },
        "properties": {
            "name": text,
            "address": { "$ref": "#/$defs/address" },
            "contactMethod": { "type": "string", "enum": ["phone", "email"] },
            "phone": text,
            "email": text,
        },
        "allOf": [{ "anyOf": [{ "required": ["phone"] }, { "required": ["email"] }] }],
        "if": { "properties": { "contactMethod": { "const": "phone" } }, "required": ["contactMethod"] },
        "then": { "required": ["phone"] },
        "else": { "required": ["email"] },
        "additionalProperties": false,
    })
}

fn embedded(uri: &str, mime_type: &str, text: &str) -> Value {
    json!({ "type": "resource", "resource": { "uri": uri, "mimeType": mime_type, "text": text } })
}

pub fn resources() -> [Resource; 4] {
    let fixed = |name: &str, contents: Contents| {
        Resource::new(format!("test://{name}"), name, always(contents))
    };
    let text = fixed("static-text", "This is the content of the static text resource.".into());
    let text = text.fresh_for(Duration::from_secs(60));
    let watched = "Subscribe to this, then call test_trigger_resource_change.".into();
    let read = async |Record { id }, _| {
        Ok(json!({ "id": id, "templateTest": true, "data": format!("Data for ID: {id}") })
            .to_string())
    };
    let template = Resource::new("test://template/{id}/data", "template", read)
        .complete("id", async |typed, _| starting_with(&typed, 1..=150));
    [
        (text, "text/plain", "Text that may be cached for a minute."),
        (fixed("watched-resource", watched), "text/plain", "A resource to subscribe to."),
        (fixed("static-binary", PIXEL.to_vec().into()), "image/png", "One red pixel."),
        (template, "application/json", "A record for any id; 150 of them complete."),
    ]
    .map(|(resource, kind, about)| resource.set("description", about).set("mimeType", kind))
}

pub fn prompts() -> [Prompt; 4] {
    let simple = always("This is a simple prompt for testing.");
    let image = Output::default().media("image/png", PIXEL).text("Please analyze the image above.");
    let pair = async |Pair { arg1, arg2 }, _| {
        Ok(format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"))
    };
    let embed = async |Embed { resource_uri: uri }, _| {
        let resource = embedded(&uri, "text/plain", "Embedded resource content for testing.");
        Ok(Output::default().block(resource).text("Please process the embedded resource above."))
    };
    let words = async |typed: String, _| starting_with(&typed, ["paris", "park", "party", "rome"]);
    [
        Prompt::new("test_simple_prompt", "One message.", simple),
        Prompt::new("test_prompt_with_image", "Holds an image.", always(image)),
        Prompt::new("test_prompt_with_embedded_resource", "Embeds a resource.", embed),
        Prompt::new("test_prompt_with_arguments", "Repeats its arguments.", pair)
            .complete("arg1", words),
    ]
}

/// A handler that always gives this value.
fn always<T: Clone>(value: T) -> impl Fn(NoArgs, Call) -> Ready<Result<T>> {
    move |_, _| ready(Ok(value.clone()))
}

fn starting_with(typed: &str, all: impl IntoIterator<Item: ToString>) -> Result<Vec<String>> {
    Ok(all.into_iter().map(|it| it.to_string()).filter(|it| it.starts_with(typed)).collect())
}
