//! Elicitation: forms and their answers, and visits to a URL.

use super::{Json, Name, Report, Seen, rules, tree};
use crate::{conversation::Recent, protocol::Side};

const VISIT: &str = r#"server: {"id":1,"method":"elicitation/create","params":{"mode":"url","message":"Sign in","url":"https://example.com","elicitationId":"e1"}}"#;

rules! {
    /// A client should validate what the user enters against `requestedSchema`. Servers fail the
    /// call over a number that was sent as a string, or a required field that was left empty.
    INVALID_ANSWER = Warning("invalid-answer", ELICITATION) {
        remedy: "accept only with `content` that fits the form's `requestedSchema`",
        given: Session [r#"server: {"id":1,"method":"elicitation/create","params":{"message":"Age?","requestedSchema":{"type":"object","properties":{"age":{"type":"integer"}}}}}"#],
        bad: [r#"client: {"id":1,"result":{"action":"accept","content":{"age":"7"}}}"#],
        good: [r#"client: {"id":1,"result":{"action":"accept","content":{"age":7}}}"#],
    }
    /// A form must not ask for a password, a key or payment details, which would pass through the
    /// client. This is a warning because it goes by the field's name.
    SECRET_IN_FORM = Warning("secret-in-form", ELICITATION) {
        remedy: "ask for secrets on a page of your own, with `\"mode\": \"url\"`",
        given: Session [],
        bad: [r#"server: {"id":1,"method":"elicitation/create","params":{"message":"Sign in","requestedSchema":{"type":"object","properties":{"password":{"type":"string"}}}}}"#],
        good: [VISIT],
    }
    /// The end of a visit is announced only to the client that was asked to make it, under the id
    /// that it was given. Where HTTP lets that overtake the request, this is a warning.
    UNKNOWN_ELICITATION = Error("unknown-elicitation", ELICITATION) {
        remedy: "send the `elicitationId` of the request or error that asked this client for the visit",
        given: Session [VISIT],
        bad: [r#"server: {"method":"notifications/elicitation/complete","params":{"elicitationId":"e2"}}"#],
        good: [r#"server: {"method":"notifications/elicitation/complete","params":{"elicitationId":"e1"}}"#],
    }
}

/// How the names of secret fields end, in lower case and without punctuation.
const SECRETS: [&str; 9] = [
    "password",
    "passphrase",
    "apikey",
    "accesstoken",
    "secret",
    "secretkey",
    "privatekey",
    "cardnumber",
    "cvv",
];

pub fn check_fields(fields: &Seen<'_>, report: &mut Report) {
    for (name, Seen { body: field, at, .. }) in fields.members() {
        let letters = name.replace(['_', '-', ' '], "").to_ascii_lowercase();
        let is_free_text = field.get("type").as_str() == Some("string")
            && field.get("enum").is_null()
            && field.get("oneOf").is_null();
        if is_free_text && SECRETS.iter().any(|secret| letters.ends_with(secret)) {
            report.add(SECRET_IN_FORM, at, format_args!("a form asks for {}", Name(name)));
        }
    }
}

/// The ids of the visits that the client was asked to make.
#[derive(Default)]
pub struct Visits(Recent<()>);

impl Visits {
    pub fn note(&mut self, params: &Json<'_>) {
        match tree::key(params.get("elicitationId")) {
            Some(id) => self.0.insert(id, ()),
            None if params.get("url").is_null() => {}
            None => self.0.insert_unknown(),
        }
    }

    pub fn check_end(&self, seen: &Seen<'_>, report: &mut Report) {
        let id = tree::key(seen.body.get("elicitationId"));
        let is_seen = seen.state.is_whole() && seen.state.negotiated().is_some();
        if is_seen && id.is_some_and(|id| self.0.never_had(id)) {
            let rule = UNKNOWN_ELICITATION.graded(seen.route.is_ordered(Side::Server));
            report.add(&rule, "/params/elicitationId", "this client was given no such id");
        }
    }
}
