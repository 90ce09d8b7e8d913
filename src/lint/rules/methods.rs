//! Whether this side may send this method, in this form and revision.

use super::{Name, Report, Seen, rules};
use crate::conversation::Role;
use crate::protocol::{
    Envelope, Payload, Revision, Side,
    shapes::{METHODS, Method},
};

rules! {
    /// A request needs an id, or it gets no answer. A notification must not have one.
    WRONG_KIND = Error("wrong-kind", MESSAGES) {
        remedy: "give an id to requests, and none to notifications",
        given: Session [],
        bad: [r#"client: {"method":"tools/list"}"#],
        good: [r#"client: {"id":1,"method":"tools/list"}"#],
    }
    /// Most methods go one way only. A server that sends a client's methods is often echoing its
    /// input.
    WRONG_DIRECTION = Error("wrong-direction", SCHEMA) {
        remedy: "send only the methods that are defined for this side",
        given: Session [],
        bad: [r#"server: {"id":1,"method":"tools/list"}"#],
        good: [r#"client: {"id":1,"method":"tools/list"}"#],
    }
    /// In 2026-07-28 a server sends no requests. It asks for input in a result, and the client
    /// tries again.
    SERVER_REQUEST = Error("server-request", ROUNDS) {
        remedy: "return an `input_required` result with `inputRequests`",
        given: Stateless [r#"client: {"id":1,"method":"tools/call","params":{"name":"a"}}"#],
        bad: [r#"server: {"id":1,"method":"roots/list"}"#],
        good: [r#"server: {"id":1,"result":{"resultType":"input_required","inputRequests":{"r":{"method":"roots/list"}}}}"#],
    }
    /// The method belongs to another revision than the one in use, so the other side need not know
    /// it.
    WRONG_REVISION = Warning("wrong-revision", LIFECYCLE) {
        remedy: "use only what the revision in use defines",
        given: Stateless [],
        bad: [r#"client: {"id":1,"method":"ping"}"#],
        good: [r#"client: {"id":1,"method":"server/discover"}"#],
    }
    /// Custom methods are allowed, but this one is almost a standard one.
    MISSPELLED_METHOD = Warning("misspelled-method", SCHEMA) {
        remedy: "spell the method as the specification does",
        given: Session [],
        bad: [r#"client: {"id":1,"method":"tool/list"}"#],
        good: [r#"client: {"id":1,"method":"tools/list"}"#],
    }
    /// Only 2025-03-26 has batches. There a batch must not be empty or hold `initialize`. In
    /// 2024-11-05, which does not mention them, one is a warning.
    INVALID_BATCH = Error("invalid-batch", MESSAGES) {
        remedy: "send each message by itself",
        given: Session [],
        bad: [r#"client: [{"jsonrpc":"2.0","id":1,"method":"ping"}]"#],
        good: [r#"client: {"jsonrpc":"2.0","id":1,"method":"ping"}"#],
    }
}

/// The method's entry in the table, `None` for a custom one, or `Err` if it has no place here.
pub fn check(seen: &Seen<'_>, report: &mut Report) -> Result<Option<&'static Method>, ()> {
    let is_request = matches!(seen.role, Role::Request { .. });
    let Seen { from, method: name, revision, .. } = *seen;
    let (rule, message) = match Method::find(name, revision) {
        Some(method) if method.sender == Some(from.other()) => {
            (WRONG_DIRECTION, format!("`{name}` is not for a {from} to send"))
        }
        _ if is_request && from == Side::Server && !revision.has_handshake() => {
            (SERVER_REQUEST, format!("the server sent the request {}", Name(name)))
        }
        Some(method) if !method.revisions.contains(revision) => {
            (WRONG_REVISION, format!("{revision} has no `{name}`"))
        }
        Some(method) => match (method.result, is_request) {
            (Some(_), false) => (WRONG_KIND, format!("the request `{name}` has no id")),
            (None, true) => (WRONG_KIND, format!("the notification `{name}` has an id")),
            _ => return Ok(Some(method)),
        },
        None => match METHODS.iter().find(|method| is_near(name, method, is_request)) {
            Some(meant) => (
                MISSPELLED_METHOD,
                format!("{} is not a method, but `{}` is", Name(name), meant.name),
            ),
            None => return Ok(None),
        },
    };
    report.add(rule, "/method", message);
    Err(())
}

/// Whether the name differs only in case, punctuation, plurals, `ll` or `notifications/`.
fn is_near(name: &str, method: &Method, is_request: bool) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        let name = name.strip_prefix("notification").unwrap_or(name);
        let letters = name.bytes().map(|byte| byte.to_ascii_lowercase());
        letters.filter(|byte| byte.is_ascii_alphanumeric() && !b"sl".contains(byte))
    }
    method.result.is_some() == is_request && letters(name).eq(letters(method.name))
}

/// `is_provoked` says that the other side may have sent a batch first.
pub fn check_batch(seen: &Seen<'_>, batch: &Payload<'_>, is_provoked: bool, report: &mut Report) {
    let methods = || batch.envelopes().filter_map(Envelope::method);
    // An array of responses is the fault of the side that sent an array of requests.
    let is_own_doing = !is_provoked || methods().next().is_some();
    if batch.envelopes().next().is_none() {
        report.add(INVALID_BATCH, "", "the batch is empty");
    } else if methods().any(|method| method == "initialize") {
        report.add(INVALID_BATCH, "", "`initialize` is in a batch");
    } else if let Some(revision) =
        seen.known_revision().filter(|it| is_own_doing && !it.has_batches())
    {
        let is_must = revision > Revision::V2024_11_05;
        report.add_graded(is_must, INVALID_BATCH, "", format_args!("{revision} has no batches"));
    }
}
