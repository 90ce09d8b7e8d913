//! Every kind of content, from tools, resources and prompts.

use std::{future::ready, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::plain;
use crate::{Access, Builder, Error, NoArgs, Output, Prompt, Resource, Result, Tool};

const PIXEL: &[u8] = include_bytes!("pixel.png");
const SILENCE: &[u8] = include_bytes!("silence.wav");
/// The kit's resources and prompts show no more than its tools do.
pub const KIT: Access = Access::SameAs("test_simple_text");

pub fn add(server: Builder) -> Builder {
    prompts(resources(tools(server)))
}

fn tools(server: Builder) -> Builder {
    let fixed = |name, description, output: Output| {
        plain(name, description, move |_| ready(Ok(output.clone())))
    };
    let empty = Output::default;
    let link =
        json!({ "type": "resource_link", "uri": "test://static-text", "name": "static-text" });
    let data = embedded(
        "test://mixed-content-resource",
        "application/json",
        r#"{"test":"data","value":123}"#,
    );
    let document =
        embedded("test://embedded-resource", "text/plain", "This is an embedded resource content.");
    let mixed = Output::from("Multiple content types test:").media("image/png", PIXEL).block(data);
    let failure = || Error::failed("This tool intentionally returns an error for testing");
    server
        .with(fixed(
            "test_simple_text",
            "Returns text.",
            "This is a simple text response for testing.".into(),
        ))
        .with(fixed("test_image_content", "Returns an image.", empty().media("image/png", PIXEL)))
        .with(fixed("test_audio_content", "Returns audio.", empty().media("audio/wav", SILENCE)))
        .with(fixed("test_resource_link", "Returns a link to a resource.", empty().block(link)))
        .with(fixed(
            "test_embedded_resource",
            "Returns a resource itself.",
            empty().block(document),
        ))
        .with(fixed("test_multiple_content_types", "Returns text, an image and a resource.", mixed))
        .with(plain("test_error_handling", "Returns an isError result.", move |_| {
            ready(Result::<Output>::Err(failure()))
        }))
        .with(reflector(
            "json_schema_2020_12_tool",
            "Has an input schema full of JSON Schema 2020-12.",
            contact_schema(),
        ))
        .with(reflector(
            "test_header_parameter",
            "Has an argument that HTTP clients mirror in a header.",
            header_schema(),
        ))
}

/// A tool with a hand-written schema that returns its arguments, also as structured content.
fn reflector(name: &str, description: &str, schema: Value) -> Tool {
    let reflect =
        |arguments: Value, _| ready(Ok(Output::from(arguments.to_string()).structured(arguments)));
    Tool::new(name, description, reflect).set("inputSchema", schema).read_only()
}

fn header_schema() -> Value {
    json!({ "type": "object", "properties": { "region": { "type": "string", "x-mcp-header": "Region" } } })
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

fn resources(server: Builder) -> Builder {
    #[derive(Deserialize)]
    struct Record {
        id: String,
    }
    let described = |resource: Resource, mime_type: &str, description: &str| {
        resource.set("description", description).set("mimeType", mime_type).access(KIT)
    };
    let text = |name: &str, text: &'static str| {
        Resource::new(format!("test://{name}"), name, move |_: NoArgs, _| ready(Ok(text)))
    };
    let fixed = text("static-text", "This is the content of the static text resource.")
        .fresh_for(Duration::from_secs(60));
    let watched =
        text("watched-resource", "Subscribe to this, then call test_trigger_resource_change.");
    let binary = Resource::new("test://static-binary", "static-binary", |_: NoArgs, _| {
        ready(Ok(PIXEL.to_vec()))
    });
    let template = Resource::new("test://template/{id}/data", "template", |Record { id }, _| {
        ready(Ok(json!({ "id": id, "templateTest": true, "data": format!("Data for ID: {id}") })
            .to_string()))
    });
    let template = template.complete("id", |typed, _| {
        ready(Ok(starting_with(&typed, (1..=150).map(|id| id.to_string()))))
    });
    server
        .with(described(fixed, "text/plain", "Text that may be cached for a minute."))
        .with(described(watched, "text/plain", "A resource to subscribe to."))
        .with(described(binary, "image/png", "One red pixel."))
        .with(described(template, "application/json", "A record for any id; 150 of them complete."))
}

fn prompts(server: Builder) -> Builder {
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
    let simple = Prompt::new("test_simple_prompt", "One message.", |_: NoArgs, _| {
        ready(Ok("This is a simple prompt for testing."))
    });
    let pair = Prompt::new(
        "test_prompt_with_arguments",
        "Repeats its arguments.",
        |Pair { arg1, arg2 }, _| {
            ready(Ok(format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")))
        },
    );
    let pair = pair.complete("arg1", |typed, _| {
        ready(Ok(starting_with(&typed, ["paris", "park", "party", "rome"].map(String::from))))
    });
    let embed = Prompt::new(
        "test_prompt_with_embedded_resource",
        "Embeds a resource.",
        |Embed { resource_uri }, _| {
            let resource =
                embedded(&resource_uri, "text/plain", "Embedded resource content for testing.");
            ready(Ok(Output::default()
                .block(resource)
                .text("Please process the embedded resource above.")))
        },
    );
    let image = Prompt::new("test_prompt_with_image", "Holds an image.", |_: NoArgs, _| {
        ready(Ok(Output::default()
            .media("image/png", PIXEL)
            .text("Please analyze the image above.")))
    });
    [simple, pair, embed, image]
        .into_iter()
        .fold(server, |server, prompt| server.with(prompt.access(KIT)))
}

fn starting_with(typed: &str, values: impl IntoIterator<Item = String>) -> Vec<String> {
    values.into_iter().filter(|value| value.starts_with(typed)).collect()
}
