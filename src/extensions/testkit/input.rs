//! Elicitation, sampling and roots, in one round and in several.

use std::future::ready;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{content::KIT, plain};
use crate::{Builder, Call, Input, NoArgs, Prompt, Result, Tool};

const COMPLETED: &str = "Elicitation completed";

#[derive(Deserialize, JsonSchema)]
struct Sample {
    /// What to ask the model.
    prompt: String,
}

#[derive(Deserialize, JsonSchema)]
struct Elicit {
    /// What to show the user.
    message: String,
}

pub fn add(server: Builder) -> Builder {
    let asking = |name: &str, description, ask: fn(&Call) -> Result<String>| {
        plain(name, description, move |call| ready(ask(&call)))
    };
    let round = |name, description, ask| {
        asking(&format!("test_input_required_result_{name}"), description, ask)
    };
    let sampling =
        Tool::new("test_sampling", "Asks the client's model.", |Sample { prompt }, call| {
            ready(sample(&call, "reply", &prompt))
        });
    let elicitation = Tool::new(
        "test_elicitation",
        "Asks for a user name and an email address.",
        |Elicit { message }, call| {
            ready(show(&call, "User response", Input::form(&message, account_form())))
        },
    );
    let prompt = Prompt::new(
        "test_input_required_result_prompt",
        "Asks for its context first.",
        |_: NoArgs, call| {
            ready(ask_text(&call, "user_context", "What context should the prompt use?", "context"))
        },
    );
    server
        .with(sampling.read_only())
        .with(elicitation.read_only())
        .with(prompt.access(KIT))
        .with(asking(
            "test_elicitation_sep1034_defaults",
            "Shows a form with defaults of each type.",
            defaults,
        ))
        .with(asking(
            "test_elicitation_sep1330_enums",
            "Shows a form with each kind of choice.",
            choices,
        ))
        .with(asking("test_elicitation_url", "Asks the user to visit a page.", sign_in))
        .with(asking("test_streaming_elicitation", "Asks for a name.", greet))
        .with(asking("test_missing_capability", "Fails unless the client can sample.", capital))
        .with(round("elicitation", "Asks for a name.", greet))
        .with(round("sampling", "Asks the client's model for a capital.", capital))
        .with(round("list_roots", "Asks for the client's roots.", roots))
        .with(round("request_state", "Asks for a confirmation, with request state.", confirm))
        .with(round("tampered_state", "Refuses request state that was changed.", confirm))
        .with(round(
            "multiple_inputs",
            "Asks the user, the model and for roots at once.",
            all_three,
        ))
        .with(round("capabilities", "Asks for whatever the client has declared.", all_declared))
        .with(round("multi_round", "Asks two questions, one after the other.", two_steps))
}

/// A form with one required field.
pub fn one_field(message: &str, field: &str, kind: &str) -> Input {
    Input::form(
        message,
        json!({ "type": "object", "properties": { field: { "type": kind } }, "required": [field] }),
    )
}

pub fn greet(call: &Call) -> Result<String> {
    Ok(format!("Hello, {}!", ask_text(call, "user_name", "What is your name?", "name")?))
}

fn ask_text(call: &Call, key: &str, message: &str, field: &str) -> Result<String> {
    let answers = call.ask([(key, one_field(message, field, "string"))])?;
    Ok(answers[key]["content"][field].as_str().unwrap_or("(no answer)").into())
}

fn show(call: &Call, label: &str, input: Input) -> Result<String> {
    let answer = &call.ask([("form", input)])?["form"];
    Ok(format!(
        "{label}: action={}, content={}",
        answer["action"].as_str().unwrap_or_default(),
        answer["content"]
    ))
}

fn sample(call: &Call, key: &str, prompt: &str) -> Result<String> {
    let content = &call.ask([(key, Input::sample(prompt, 100))])?[key]["content"];
    Ok(format!(
        "LLM response: {}",
        content["text"].as_str().map_or_else(|| content.to_string(), String::from)
    ))
}

fn capital(call: &Call) -> Result<String> {
    sample(call, "capital_question", "What is the capital of France?")
}

fn roots(call: &Call) -> Result<String> {
    Ok(format!("Roots: {}", call.ask([("client_roots", Input::roots())])?["client_roots"]["roots"]))
}

fn confirm(call: &Call) -> Result<String> {
    let answers = call.ask([("confirm", one_field("Please confirm", "ok", "boolean"))])?;
    Ok(format!("state-ok: {}", answers["confirm"]["content"]))
}

fn defaults(call: &Call) -> Result<String> {
    show(call, COMPLETED, Input::form("Check these details.", defaults_form()))
}

fn choices(call: &Call) -> Result<String> {
    show(call, COMPLETED, Input::form("Make your choices.", choices_form()))
}

fn sign_in(call: &Call) -> Result<String> {
    show(call, COMPLETED, Input::url("Sign in to go on.", "https://example.com/sign-in"))
}

fn all_three(call: &Call) -> Result<String> {
    Ok(call.ask(one_of_each())?.to_string())
}

fn all_declared(call: &Call) -> Result<String> {
    let declared = one_of_each().into_iter().filter(|(_, input)| call.can_answer(input).is_ok());
    Ok(call.ask(declared)?.to_string())
}

fn two_steps(call: &Call) -> Result<String> {
    let name = ask_text(call, "step1", "Step 1: What is your name?", "name")?;
    let color = ask_text(call, "step2", "Step 2: What is your favorite color?", "color")?;
    Ok(format!("{name} likes {color}."))
}

fn one_of_each() -> [(&'static str, Input); 3] {
    [
        ("user_name", one_field("What is your name?", "name", "string")),
        ("greeting", Input::sample("Generate a greeting", 50)),
        ("client_roots", Input::roots()),
    ]
}

fn account_form() -> Value {
    let properties = json!({ "username": { "type": "string" }, "email": { "type": "string" } });
    json!({ "type": "object", "properties": properties, "required": ["username", "email"] })
}

fn defaults_form() -> Value {
    json!({ "type": "object", "properties": {
        "name": { "type": "string", "default": "John Doe" },
        "age": { "type": "integer", "default": 30 },
        "score": { "type": "number", "default": 95.5 },
        "status": { "type": "string", "enum": ["active", "inactive", "pending"], "default": "active" },
        "verified": { "type": "boolean", "default": true },
    } })
}

fn choices_form() -> Value {
    let options = json!({ "type": "string", "enum": ["option1", "option2", "option3"] });
    let titled = |noun| {
        json!([
            { "const": "value1", "title": format!("First {noun}") },
            { "const": "value2", "title": format!("Second {noun}") },
            { "const": "value3", "title": format!("Third {noun}") },
        ])
    };
    json!({ "type": "object", "properties": {
        "untitledSingle": options,
        "titledSingle": { "type": "string", "oneOf": titled("Option") },
        "legacyEnum": {
            "type": "string",
            "enum": ["opt1", "opt2", "opt3"],
            "enumNames": ["Option One", "Option Two", "Option Three"],
        },
        "untitledMulti": { "type": "array", "items": options },
        "titledMulti": { "type": "array", "items": { "anyOf": titled("Choice") } },
    } })
}
