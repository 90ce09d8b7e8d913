//! Elicitation, sampling and roots, in one round and in several.

use std::future::ready;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Call, Input, NoArgs, Prompt, Result, Tool};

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

pub fn tools() -> Vec<Tool> {
    let asking = |name: &str, description, ask: fn(&Call) -> Result<String>| {
        Tool::new(name, description, move |_: NoArgs, call| ready(ask(&call)))
    };
    let round = |name, description, ask| {
        asking(&format!("test_input_required_result_{name}"), description, ask)
    };
    let form = |name, description, input: Input| {
        let ask = move |_: NoArgs, call| ready(show(&call, "Elicitation completed", input.clone()));
        Tool::new(format!("test_elicitation_{name}"), description, ask)
    };
    let sampling = async |Sample { prompt }, call| sample(&call, "reply", &prompt);
    let sign_in = Input::url("Sign in to go on.", "https://example.com/sign-in");
    vec![
        Tool::new("test_sampling", "Asks the client's model.", sampling),
        Tool::new("test_elicitation", "Asks for a user name and an email address.", ask_account),
        form("sep1034_defaults", "Shows a form with defaults of each type.", defaults_form()),
        form("sep1330_enums", "Shows a form with each kind of choice.", choices_form()),
        form("url", "Asks the user to visit a page.", sign_in),
        asking("test_streaming_elicitation", "Asks for a name.", greet),
        asking("test_missing_capability", "Fails unless the client can sample.", capital),
        round("elicitation", "Asks for a name.", greet),
        round("sampling", "Asks the client's model for a capital.", capital),
        round("list_roots", "Asks for the client's roots.", roots),
        round("request_state", "Asks for a confirmation, with request state.", confirm),
        round("tampered_state", "Refuses request state that was changed.", confirm),
        round("multiple_inputs", "Asks the user, the model and for roots at once.", all_three),
        round("capabilities", "Asks for whatever the client has declared.", all_declared),
        round("multi_round", "Asks two questions, one after the other.", two_steps),
    ]
}

pub fn prompt() -> Prompt {
    let ask = async |_: NoArgs, call| {
        ask_text(&call, "user_context", "What context should the prompt use?", "context")
    };
    Prompt::new("test_input_required_result_prompt", "Asks for its context first.", ask)
}

/// A form with one required field.
pub fn one_field(message: &str, field: &str, kind: &str) -> Input {
    let properties = json!({ field: { "type": kind } });
    Input::form(message, json!({ "type": "object", "properties": properties, "required": [field] }))
}

pub fn greet(call: &Call) -> Result<String> {
    Ok(format!("Hello, {}!", ask_text(call, "user_name", "What is your name?", "name")?))
}

fn ask_text(call: &Call, key: &str, message: &str, field: &str) -> Result<String> {
    // The conformance suite answers without having been asked, which `ask` does not accept.
    let params: Value = call.params()?;
    let unasked = params["inputResponses"][key]["content"][field].as_str();
    if let Some(text) = unasked.filter(|_| params["requestState"].is_null()) {
        return Ok(text.into());
    }
    let answers = call.ask([(key, one_field(message, field, "string"))])?;
    Ok(answers[key]["content"][field].as_str().unwrap_or("(no answer)").into())
}

fn show(call: &Call, label: &str, input: Input) -> Result<String> {
    let answer = &call.ask([("form", input)])?["form"];
    let action = answer["action"].as_str().unwrap_or_default();
    Ok(format!("{label}: action={action}, content={}", answer["content"]))
}

fn sample(call: &Call, key: &str, prompt: &str) -> Result<String> {
    let content = &call.ask([(key, Input::sample(prompt, 100))])?[key]["content"];
    let text = content["text"].as_str().map_or_else(|| content.to_string(), String::from);
    Ok(format!("LLM response: {text}"))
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

async fn ask_account(Elicit { message }: Elicit, call: Call) -> Result<String> {
    let properties = json!({ "username": { "type": "string" }, "email": { "type": "string" } });
    let form =
        json!({ "type": "object", "properties": properties, "required": ["username", "email"] });
    show(&call, "User response", Input::form(&message, form))
}

fn defaults_form() -> Input {
    let form = json!({ "type": "object", "properties": {
        "name": { "type": "string", "default": "John Doe" },
        "age": { "type": "integer", "default": 30 },
        "score": { "type": "number", "default": 95.5 },
        "status": { "type": "string", "enum": ["active", "inactive", "pending"], "default": "active" },
        "verified": { "type": "boolean", "default": true },
    } });
    Input::form("Check these details.", form)
}

fn choices_form() -> Input {
    let options = json!({ "type": "string", "enum": ["option1", "option2", "option3"] });
    let titled = |noun| {
        json!([
            { "const": "value1", "title": format!("First {noun}") },
            { "const": "value2", "title": format!("Second {noun}") },
            { "const": "value3", "title": format!("Third {noun}") },
        ])
    };
    let form = json!({ "type": "object", "properties": {
        "untitledSingle": options,
        "titledSingle": { "type": "string", "oneOf": titled("Option") },
        "legacyEnum": {
            "type": "string",
            "enum": ["opt1", "opt2", "opt3"],
            "enumNames": ["Option One", "Option Two", "Option Three"],
        },
        "untitledMulti": { "type": "array", "items": options },
        "titledMulti": { "type": "array", "items": { "anyOf": titled("Choice") } },
    } });
    Input::form("Make your choices.", form)
}
