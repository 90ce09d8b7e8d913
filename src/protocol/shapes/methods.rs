//! Every request and notification, with its params and its result.

use super::{Field, Method, Revisions, Shape, Shape::*, alt, opt, parts::*, req};
use crate::protocol::{Revision, Revision::*, Side, code, meta};

/// The name under which both sides declare tasks from 2026-07-28 on.
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

const PROGRESS_TOKEN: Field = opt(meta::PROGRESS_TOKEN, Either(&[Text, Integer]));
const SUBSCRIPTION_ID: Field = opt(meta::SUBSCRIPTION_ID, ID).since(V2026_07_28);

const REQUEST_META: Shape = Object(&[
    req(meta::VERSION, Text).since(V2026_07_28),
    req(meta::CAPABILITIES, CLIENT_CAPABILITIES).since(V2026_07_28),
    opt(meta::CLIENT_INFO, IMPLEMENTATION).since(V2026_07_28),
    opt(meta::LOG_LEVEL, Word(LOG_LEVELS)).since(V2026_07_28),
    PROGRESS_TOKEN,
]);

/// What the params of every request have.
pub const REQUEST: &[Field] =
    &[req("_meta", REQUEST_META).since(V2026_07_28), opt("_meta", REQUEST_META).until(V2025_11_25)];

/// What the params of every notification have.
pub const NOTIFICATION: &[Field] = &[opt("_meta", Object(&[SUBSCRIPTION_ID]))];

/// What every result has.
pub const RESULT: &[Field] = &[
    req("resultType", Text).since(V2026_07_28),
    opt(
        "_meta",
        Object(&[opt(meta::SERVER_INFO, IMPLEMENTATION).since(V2026_07_28), SUBSCRIPTION_ID]),
    ),
];

/// The result whose `resultType` is `input_required`.
pub const INPUT_REQUIRED: &[Field] =
    &[alt("inputRequests", INPUT_REQUESTS), alt("requestState", Text)];

/// What a request with `task` is answered with in 2025-11-25.
pub const CREATED_TASK: &[Field] = &[req("task", Object(TASK))];

/// What an error with this code has.
pub fn error(code: Option<i64>, revision: Revision) -> &'static [Field] {
    const CODE: Field = req("code", Integer);
    const MESSAGE: Field = req("message", Text);
    const VERSIONS: Shape = Object(&[req("supported", List(&Text)), req("requested", Text)]);
    const CAPABILITIES: Shape = Object(&[req("requiredCapabilities", CLIENT_CAPABILITIES)]);
    const VISITS: Shape = Object(&[req("elicitations", List(&Object(ELICIT_URL)))]);
    match (code, revision) {
        (Some(code::UNSUPPORTED_VERSION), V2026_07_28) => {
            const { &[CODE, MESSAGE, req("data", VERSIONS)] }
        }
        (Some(code::MISSING_CAPABILITY), V2026_07_28) => {
            const { &[CODE, MESSAGE, req("data", CAPABILITIES)] }
        }
        (Some(-32042), V2025_11_25) => const { &[CODE, MESSAGE, req("data", VISITS)] },
        _ => &[CODE, MESSAGE],
    }
}

const URI: Field = req("uri", Uri);
const CURSOR: Field = opt("cursor", Text);
const NEXT_CURSOR: Field = opt("nextCursor", Text);
const TTL: Field = req("ttlMs", Between(0.0, f64::INFINITY)).since(V2026_07_28);
const SCOPE: Field = req("cacheScope", Word(&["public", "private"])).since(V2026_07_28);
const RESPONSES: Field = opt("inputResponses", Map(&OBJECT)).since(V2026_07_28);
const STATE: Field = opt("requestState", Text).since(V2026_07_28);
const TASK_ID: Field = req("taskId", Text);
const AS_TASK: Field =
    opt("task", Object(&[opt("ttl", Number)])).since(V2025_11_25).until(V2025_11_25);

const FILTER: Shape = Object(&[
    opt("toolsListChanged", Boolean),
    opt("promptsListChanged", Boolean),
    opt("resourcesListChanged", Boolean),
    opt("resourceSubscriptions", List(&Text)),
    opt("taskIds", List(&Text)),
]);

const REFERENCE: Shape = Tagged(
    "type",
    &[req("ref/prompt", Object(&[NAME, TITLE])), req("ref/resource", Object(&[req("uri", Text)]))],
);
const COMPLETE: &[Field] = &[
    req("ref", REFERENCE),
    req("argument", Object(&[NAME, req("value", Text)])),
    opt("context", Object(&[opt("arguments", Map(&Text))])).since(V2025_06_18),
];
const COMPLETION: &[Field] = &[req(
    "completion",
    Object(&[req("values", List(&Text)), opt("total", Number), opt("hasMore", Boolean)]),
)];

const PROGRESS: &[Field] = &[
    req(meta::PROGRESS_TOKEN, ID),
    req("progress", Number),
    opt("total", Number),
    opt("message", Text).since(V2025_03_26),
];

const MODEL_PREFERENCES: Shape = Object(&[
    opt("hints", List(&Object(&[opt("name", Text)]))),
    opt("costPriority", FRACTION),
    opt("speedPriority", FRACTION),
    opt("intelligencePriority", FRACTION),
]);
const SAMPLING_MESSAGE: Shape =
    Object(&[req("role", ROLE), ONE_SAMPLED, MANY_SAMPLED, META.since(V2025_11_25)]);
const SAMPLE: &[Field] = &[
    req("messages", List(&SAMPLING_MESSAGE)),
    req("maxTokens", Number),
    opt("modelPreferences", MODEL_PREFERENCES),
    opt("systemPrompt", Text),
    opt("includeContext", Word(&["none", "thisServer", "allServers"])),
    opt("temperature", Number),
    opt("stopSequences", List(&Text)),
    opt("metadata", OBJECT),
    opt("tools", List(&TOOL)).since(V2025_11_25),
    opt("toolChoice", Object(&[opt("mode", Word(&["auto", "required", "none"]))]))
        .since(V2025_11_25),
    AS_TASK,
];

const ELICIT_FORM: &[Field] = &[
    opt("mode", Word(&["form"])).since(V2025_11_25),
    req("message", Text),
    req("requestedSchema", FORM),
    AS_TASK,
];
const ELICIT_URL: &[Field] = &[
    req("mode", Word(&["url"])),
    req("message", Text),
    req("url", Uri),
    req("elicitationId", Text).until(V2025_11_25),
    AS_TASK,
];
const ELICIT: Shape = Tagged(
    "mode",
    &[opt("form", Object(ELICIT_FORM)), req("url", Object(ELICIT_URL)).since(V2025_11_25)],
);

pub(super) const INPUT_REQUESTS: Shape = Map(&Tagged(
    "method",
    &[
        req("elicitation/create", Object(&[req("params", ELICIT)])),
        req("sampling/createMessage", Object(&[req("params", Object(SAMPLE))])),
        req("roots/list", Object(&[opt("params", Object(&[META]))])),
    ],
));

const CLIENT: Option<Side> = Some(Side::Client);
const SERVER: Option<Side> = Some(Side::Server);
const EITHER: Option<Side> = None;

/// The most frequent come first. In 2026-07-28 the requests of a server travel as `inputRequests`.
#[rustfmt::skip]
pub static METHODS: &[Method] = &[
    request("tools/call", CLIENT, &[NAME, opt("arguments", OBJECT), RESPONSES, STATE, AS_TASK], TOOL_RESULT)
        .needs(&["tools"]),
    request("tools/list", CLIENT, &[CURSOR], &[req("tools", List(&TOOL)), NEXT_CURSOR, TTL, SCOPE])
        .needs(&["tools"]),
    request("resources/read", CLIENT, &[URI, RESPONSES, STATE],
        &[req("contents", List(&RESOURCE_CONTENTS)), TTL, SCOPE])
        .needs(&["resources"]),
    request("resources/list", CLIENT, &[CURSOR],
        &[req("resources", List(&RESOURCE)), NEXT_CURSOR, TTL, SCOPE])
        .needs(&["resources"]),
    request("resources/templates/list", CLIENT, &[CURSOR],
        &[req("resourceTemplates", List(&RESOURCE_TEMPLATE)), NEXT_CURSOR, TTL, SCOPE])
        .needs(&["resources"]),
    request("prompts/get", CLIENT, &[NAME, opt("arguments", Map(&Text)), RESPONSES, STATE],
        &[DESCRIPTION, req("messages", List(&Object(&[req("role", ROLE), req("content", CONTENT)])))])
        .needs(&["prompts"]),
    request("prompts/list", CLIENT, &[CURSOR], &[req("prompts", List(&PROMPT)), NEXT_CURSOR, TTL, SCOPE])
        .needs(&["prompts"]),
    request("completion/complete", CLIENT, COMPLETE, COMPLETION).until(V2024_11_05),
    request("completion/complete", CLIENT, COMPLETE, COMPLETION).since(V2025_03_26).needs(&["completions"]),

    notification("notifications/progress", EITHER, PROGRESS).until(V2025_11_25),
    notification("notifications/progress", SERVER, PROGRESS).since(V2026_07_28),
    notification("notifications/cancelled", EITHER, &[
        req("requestId", ID).until(V2025_06_18),
        opt("requestId", ID).since(V2025_11_25).until(V2025_11_25),
        req("requestId", ID).since(V2026_07_28),
        opt("reason", Text),
    ]),
    notification("notifications/message", SERVER, &[req("level", Word(LOG_LEVELS)), opt("logger", Text), req("data", Any)])
        .needs(&["logging"]),
    notification("notifications/tools/list_changed", SERVER, &[]).needs(&["tools", "listChanged"]),
    notification("notifications/prompts/list_changed", SERVER, &[]).needs(&["prompts", "listChanged"]),
    notification("notifications/resources/list_changed", SERVER, &[]).needs(&["resources", "listChanged"]),
    notification("notifications/resources/updated", SERVER, &[URI]).needs(&["resources", "subscribe"]),

    request("initialize", CLIENT,
        &[req("protocolVersion", Text), req("capabilities", CLIENT_CAPABILITIES), req("clientInfo", IMPLEMENTATION)],
        &[
            req("protocolVersion", Text), req("capabilities", SERVER_CAPABILITIES),
            req("serverInfo", IMPLEMENTATION), opt("instructions", Text),
        ])
        .until(V2025_11_25),
    notification("notifications/initialized", CLIENT, &[]).until(V2025_11_25),
    request("ping", EITHER, &[], &[]).until(V2025_11_25),
    request("logging/setLevel", CLIENT, &[req("level", Word(LOG_LEVELS))], &[])
        .until(V2025_11_25).needs(&["logging"]),
    request("resources/subscribe", CLIENT, &[URI], &[]).until(V2025_11_25).needs(&["resources", "subscribe"]),
    request("resources/unsubscribe", CLIENT, &[URI], &[]).until(V2025_11_25).needs(&["resources", "subscribe"]),

    request("server/discover", CLIENT, &[],
        &[
            req("supportedVersions", List(&Text)), req("capabilities", SERVER_CAPABILITIES),
            opt("instructions", Text), TTL, SCOPE,
        ])
        .since(V2026_07_28),
    request("subscriptions/listen", CLIENT, &[req("notifications", FILTER)],
        &[req("_meta", Object(&[req(meta::SUBSCRIPTION_ID, Any)]))])
        .since(V2026_07_28),
    notification("notifications/subscriptions/acknowledged", SERVER, &[req("notifications", FILTER)]).since(V2026_07_28),

    request("sampling/createMessage", SERVER, SAMPLE,
        &[req("role", ROLE), ONE_SAMPLED, MANY_SAMPLED, req("model", Text), opt("stopReason", Text)])
        .until(V2025_11_25).needs(&["sampling"]),
    request("roots/list", SERVER, &[], &[req("roots", List(&Object(&[URI, opt("name", Text), META])))])
        .until(V2025_11_25).needs(&["roots"]),
    notification("notifications/roots/list_changed", CLIENT, &[]).until(V2025_11_25).needs(&["roots", "listChanged"]),
    Method {
        params: ELICIT,
        ..request("elicitation/create", SERVER, &[], &[
            req("action", Word(&["accept", "decline", "cancel"])),
            opt("content", Map(&Either(&[Text, Number, Boolean]))).until(V2025_06_18),
            opt("content", Map(&Either(&[Text, Number, Boolean, List(&Text)]))).since(V2025_11_25),
        ])
    }
        .since(V2025_06_18).until(V2025_11_25).needs(&["elicitation"]),
    notification("notifications/elicitation/complete", SERVER, &[req("elicitationId", Text)])
        .since(V2025_11_25).until(V2025_11_25),

    core_task(request("tasks/get", EITHER, &[TASK_ID], TASK)).needs(&["tasks"]),
    core_task(request("tasks/result", EITHER, &[TASK_ID], &[])).needs(&["tasks"]),
    core_task(request("tasks/cancel", EITHER, &[TASK_ID], TASK)).needs(&["tasks", "cancel"]),
    core_task(request("tasks/list", EITHER, &[CURSOR], &[req("tasks", List(&Object(TASK))), NEXT_CURSOR]))
        .needs(&["tasks", "list"]),
    core_task(notification("notifications/tasks/status", EITHER, TASK)),

    extension_task(request("tasks/get", CLIENT, &[TASK_ID], TASK)),
    extension_task(request("tasks/update", CLIENT, &[TASK_ID, req("inputResponses", Map(&OBJECT))], &[])),
    extension_task(request("tasks/cancel", CLIENT, &[TASK_ID], &[])),
    extension_task(notification("notifications/tasks", SERVER, TASK)),
];

const fn request(
    name: &'static str,
    sender: Option<Side>,
    params: &'static [Field],
    result: &'static [Field],
) -> Method {
    Method { result: Some(result), ..notification(name, sender, params) }
}

const fn notification(
    name: &'static str,
    sender: Option<Side>,
    params: &'static [Field],
) -> Method {
    let params = Object(params);
    Method { name, sender, params, result: None, capability: &[], revisions: Revisions::ALL }
}

const fn core_task(method: Method) -> Method {
    method.since(V2025_11_25).until(V2025_11_25)
}

const fn extension_task(method: Method) -> Method {
    method.since(V2026_07_28).needs(&["extensions", TASKS_EXTENSION])
}
