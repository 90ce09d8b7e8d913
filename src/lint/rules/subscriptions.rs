//! The notification streams of 2026-07-28.

use std::iter::zip;

use super::{Call, Calls, Json, Path, Report, Seen, rules, tree};
use crate::{
    conversation::Role,
    protocol::{Id, Side, json::Kind, meta::SUBSCRIPTION_ID},
};

const LISTEN: &str = r#"client: {"id":1,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true}}}"#;
const ACKNOWLEDGE: &str = r#"server: {"method":"notifications/subscriptions/acknowledged","params":{"notifications":{"toolsListChanged":true},"_meta":{"io.modelcontextprotocol/subscriptionId":1}}}"#;
const CHANGED: &str = r#"server: {"method":"notifications/tools/list_changed","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":1}}}"#;

rules! {
    /// In 2026-07-28 change notifications belong to a `subscriptions/listen` request, and each, like
    /// its closing result, must carry that request's id.
    SUBSCRIPTION_ID_MISMATCH = Error("subscription-id", SUBSCRIPTIONS) {
        remedy: "notify only listeners, with their request's id as `io.modelcontextprotocol/subscriptionId` in `_meta`",
        given: Stateless [LISTEN, ACKNOWLEDGE],
        bad: [r#"server: {"method":"notifications/tools/list_changed"}"#],
        good: [CHANGED],
    }
    /// The first message of a subscription must be its acknowledgement.
    UNACKNOWLEDGED_SUBSCRIPTION = Error("unacknowledged-subscription", SUBSCRIPTIONS) {
        remedy: "send `notifications/subscriptions/acknowledged` first",
        given: Stateless [LISTEN],
        bad: [CHANGED],
        good: [ACKNOWLEDGE, CHANGED],
    }
    /// A subscription carries only the kinds of notification that the client asked for, and never
    /// progress or log messages.
    UNREQUESTED_NOTIFICATION = Error("unrequested-notification", SUBSCRIPTIONS) {
        remedy: "keep to the filter of the `subscriptions/listen` request",
        given: Stateless [LISTEN, ACKNOWLEDGE],
        bad: [r#"server: {"method":"notifications/prompts/list_changed","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":1}}}"#],
        good: [CHANGED],
    }
}

/// Each field of a filter, and the notification that it asks for.
const KINDS: [(&str, &str); 5] = [
    ("toolsListChanged", "notifications/tools/list_changed"),
    ("promptsListChanged", "notifications/prompts/list_changed"),
    ("resourcesListChanged", "notifications/resources/list_changed"),
    ("resourceSubscriptions", "notifications/resources/updated"),
    ("taskIds", "notifications/tasks"),
];

/// For each of [`KINDS`], whether it is asked for.
pub type Filter = [bool; KINDS.len()];

/// The filter in these params. A kind that is malformed or masked counts as `unclear`.
pub fn filter(params: &Json<'_>, unclear: bool) -> Filter {
    let filter = params.get("notifications");
    KINDS.map(|(field, _)| filter.get(field)).map(|wanted| match wanted.kind() {
        _ if !filter.is_object() => unclear,
        Kind::Boolean | Kind::Null => wanted.is_true(),
        Kind::Array => !wanted.is_empty(),
        _ => unclear,
    })
}

pub fn notification(seen: &Seen<'_>, calls: &mut Calls, report: &mut Report) {
    let is_stateless_server = !seen.revision.has_handshake() && seen.from == Side::Server;
    let (true, Role::Notification(request)) = (is_stateless_server, seen.role) else { return };
    let (method, id) = (seen.method, seen.body.get("_meta").get(SUBSCRIPTION_ID));
    let acknowledges = method == "notifications/subscriptions/acknowledged";
    let kind = KINDS.iter().position(|(_, name)| *name == method);
    if id.is_null() && (acknowledges || kind.is_some()) {
        let message = format_args!("`{method}` names no subscription");
        report.add(SUBSCRIPTION_ID_MISMATCH, "/params", message);
    }
    if tree::key(id).is_none() {
        if acknowledges {
            // It may have been meant for any subscription.
            calls.open.values_mut().for_each(|call| call.is_acknowledged = true);
        }
        return;
    }
    let is_certain = calls.are_known(seen);
    let call = request.and_then(|key| calls.open.get_mut(&key));
    let Some(Call { filter: Some(wanted), is_acknowledged, .. }) = call else {
        if is_certain {
            let at = Path::Key(&Path::Key(&Path::PARAMS, "_meta"), SUBSCRIPTION_ID);
            let message = "no `subscriptions/listen` request in flight has this id";
            report.add(SUBSCRIPTION_ID_MISMATCH, at, message);
        }
        return;
    };
    if acknowledges {
        if zip(filter(seen.body, false), *wanted).any(|(granted, wanted)| granted && !wanted) {
            let message = "the server acknowledges more than was asked for";
            report.add(UNREQUESTED_NOTIFICATION, "/params/notifications", message);
        }
    } else if !kind.is_some_and(|kind| wanted[kind]) {
        let message = format_args!("the subscription did not ask for `{method}`");
        report.add(UNREQUESTED_NOTIFICATION, "/method", message);
    } else if !*is_acknowledged && is_certain {
        let message = "a notification came before the acknowledgement";
        report.add(UNACKNOWLEDGED_SUBSCRIPTION, "/method", message);
    }
    *is_acknowledged = true;
}

pub fn result(seen: &Seen<'_>, call: &Call, report: &mut Report) {
    let named = Id::new(seen.body.get("_meta").get(SUBSCRIPTION_ID).raw());
    if named.is_some_and(|id| id.digest() != call.id) && !tree::has_mask(seen.body.get("_meta")) {
        let message = "the result names another subscription than its own";
        report.add(SUBSCRIPTION_ID_MISMATCH, "/result/_meta", message);
    }
}
