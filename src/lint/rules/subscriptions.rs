//! The notification streams of 2026-07-28.

use std::cell::Cell;

use super::ids::{Call, Calls};
use crate::{
    conversation::Role,
    lint::{
        catalogue::rules,
        checks::Seen,
        report::{Path, Report},
        tree::{self, Json},
    },
    protocol::{Id, Side, json, meta::SUBSCRIPTION_ID},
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

pub struct Subscription {
    wants: [bool; KINDS.len()],
    is_acknowledged: Cell<bool>,
}

/// Which kinds a filter names. One that is malformed or masked counts as `unclear`.
fn filter(params: &Json<'_>, unclear: bool) -> [bool; KINDS.len()] {
    let filter = params.get("notifications");
    KINDS.map(|(field, _)| match filter.get(field) {
        _ if !filter.is_object() => unclear,
        Json::Bool(wanted) => *wanted,
        Json::Null => false,
        Json::Array(items) => !items.is_empty(),
        _ => unclear,
    })
}

pub fn request(seen: &Seen<'_>, call: &mut Call) {
    call.subscription =
        Some(Subscription { wants: filter(seen.body, true), is_acknowledged: Cell::new(false) });
}

pub fn notification(seen: &Seen<'_>, calls: &Calls, report: &mut Report) {
    if seen.revision.has_handshake()
        || seen.from == Side::Client
        || seen.method == "notifications/cancelled"
    {
        return;
    }
    let (method, id) = (seen.method, seen.body.get("_meta").get(SUBSCRIPTION_ID));
    let acknowledges = method == "notifications/subscriptions/acknowledged";
    let kind = KINDS.iter().position(|(_, name)| *name == method);
    if id.is_null() && (acknowledges || kind.is_some()) {
        report.add(
            SUBSCRIPTION_ID_MISMATCH,
            "/params",
            format_args!("`{method}` names no subscription"),
        );
    }
    if tree::key(id).is_none() {
        if acknowledges {
            // It may have been for any of them.
            let open = calls.in_flight().filter_map(|call| call.subscription.as_ref());
            open.for_each(|subscription| subscription.is_acknowledged.set(true));
        }
        return;
    }
    let Role::Notification(request) = seen.role else { return };
    let is_certain = calls.are_known(seen);
    let Some(subscription) = request.and_then(|key| calls.get(key)?.subscription.as_ref()) else {
        if is_certain {
            let at = Path::Key(&Path::Key(&Path::PARAMS, "_meta"), SUBSCRIPTION_ID);
            report.add(
                SUBSCRIPTION_ID_MISMATCH,
                at,
                "no `subscriptions/listen` request in flight has this id",
            );
        }
        return;
    };
    let was_acknowledged = subscription.is_acknowledged.replace(true);
    if acknowledges {
        if filter(seen.body, false)
            .iter()
            .zip(subscription.wants)
            .any(|(granted, wanted)| *granted && !wanted)
        {
            report.add(
                UNREQUESTED_NOTIFICATION,
                "/params/notifications",
                "the server acknowledges more than was asked for",
            );
        }
    } else if !kind.is_some_and(|kind| subscription.wants[kind]) {
        report.add(
            UNREQUESTED_NOTIFICATION,
            "/method",
            format_args!("the subscription did not ask for `{method}`"),
        );
    } else if !was_acknowledged && is_certain {
        report.add(
            UNACKNOWLEDGED_SUBSCRIPTION,
            "/method",
            "a notification came before the acknowledgement",
        );
    }
}

pub fn result(seen: &Seen<'_>, call: &Call, report: &mut Report) {
    let named = seen.raw.and_then(|result| Id::new(json::at(result, &["_meta", SUBSCRIPTION_ID])?));
    if named.is_some_and(|id| id.digest() != call.id) && !tree::has_mask(seen.body.get("_meta")) {
        report.add(
            SUBSCRIPTION_ID_MISMATCH,
            "/result/_meta",
            "the result names another subscription than its own",
        );
    }
}
