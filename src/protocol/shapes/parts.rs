//! What messages are made of: content, tools, resources, capabilities, forms and tasks.

use super::{Field, Shape, Shape::*, alt, opt, req};
use crate::protocol::Revision::*;

/// From the least severe to the most.
pub const LOG_LEVELS: &[&str] =
    &["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

pub const OBJECT: Shape = Map(&Any);
pub const ID: Shape = Either(&[Text, Number]);
pub const ROLE: Shape = Word(&["user", "assistant"]);
pub const FRACTION: Shape = Between(0.0, 1.0);

pub const NAME: Field = req("name", Text);
pub const TITLE: Field = opt("title", Text).since(V2025_06_18);
pub const DESCRIPTION: Field = opt("description", Text);
pub const META: Field = opt("_meta", OBJECT).since(V2025_06_18);
const MIME_TYPE: Field = opt("mimeType", Text);
const LIST_CHANGED: Field = opt("listChanged", Boolean);

const ICON: Shape = Object(&[
    req("src", Uri),
    MIME_TYPE,
    opt("sizes", List(&Text)),
    opt("theme", Word(&["light", "dark"])),
]);
const ICONS: Field = opt("icons", List(&ICON)).since(V2025_11_25);

const ANNOTATIONS: Field = opt(
    "annotations",
    Object(&[
        opt("audience", List(&ROLE)),
        opt("priority", FRACTION),
        opt("lastModified", Text).since(V2025_06_18),
    ]),
);

pub const IMPLEMENTATION: Shape = Object(&[
    NAME,
    req("version", Text),
    TITLE,
    DESCRIPTION.since(V2025_11_25),
    opt("websiteUrl", Uri).since(V2025_11_25),
    ICONS,
]);

pub const CLIENT_CAPABILITIES: Shape = Object(&[
    opt("roots", Object(&[LIST_CHANGED.until(V2025_11_25)])),
    opt("sampling", Object(&[feature("context"), feature("tools")])),
    opt("elicitation", Object(&[feature("form"), feature("url")])).since(V2025_06_18),
    tasks(&[
        feature("list"),
        feature("cancel"),
        opt(
            "requests",
            Object(&[
                opt("sampling", Object(&[feature("createMessage")])),
                opt("elicitation", Object(&[feature("create")])),
            ]),
        ),
    ]),
    opt("experimental", Map(&OBJECT)),
    opt("extensions", Map(&OBJECT)).since(V2026_07_28),
]);

pub const SERVER_CAPABILITIES: Shape = Object(&[
    opt("tools", Object(&[LIST_CHANGED])),
    opt("prompts", Object(&[LIST_CHANGED])),
    opt("resources", Object(&[LIST_CHANGED, opt("subscribe", Boolean)])),
    opt("logging", OBJECT),
    opt("completions", OBJECT).since(V2025_03_26),
    tasks(&[
        feature("list"),
        feature("cancel"),
        opt("requests", Object(&[opt("tools", Object(&[feature("call")]))])),
    ]),
    opt("experimental", Map(&OBJECT)),
    opt("extensions", Map(&OBJECT)).since(V2026_07_28),
]);

const fn feature(name: &'static str) -> Field {
    opt(name, OBJECT).since(V2025_11_25)
}

const fn tasks(fields: &'static [Field]) -> Field {
    opt("tasks", Object(fields)).since(V2025_11_25).until(V2025_11_25)
}

const OBJECT_SCHEMA: Shape = Object(&[
    req("type", Word(&["object"])),
    opt("properties", Map(&OBJECT)).until(V2025_11_25),
    opt("properties", Any).since(V2026_07_28),
    opt("required", List(&Text)).until(V2025_11_25),
    opt("required", Any).since(V2026_07_28),
    opt("$schema", Text),
]);

const TOOL_ANNOTATIONS: Shape = Object(&[
    opt("title", Text),
    opt("readOnlyHint", Boolean),
    opt("destructiveHint", Boolean),
    opt("idempotentHint", Boolean),
    opt("openWorldHint", Boolean),
]);

const EXECUTION: Shape =
    Object(&[opt("taskSupport", Word(&["forbidden", "optional", "required"]))]);

pub const TOOL: Shape = Object(&[
    NAME,
    TITLE,
    DESCRIPTION,
    req("inputSchema", OBJECT_SCHEMA),
    opt("outputSchema", OBJECT_SCHEMA).since(V2025_06_18).until(V2025_11_25),
    opt("outputSchema", Object(&[opt("$schema", Text)])).since(V2026_07_28),
    opt("annotations", TOOL_ANNOTATIONS).since(V2025_03_26),
    opt("execution", EXECUTION).since(V2025_11_25).until(V2025_11_25),
    ICONS,
    META,
]);

pub const PROMPT: Shape = Object(&[
    NAME,
    TITLE,
    DESCRIPTION,
    opt("arguments", List(&Object(&[NAME, TITLE, DESCRIPTION, opt("required", Boolean)]))),
    ICONS,
    META,
]);

pub const RESOURCE: Shape = Object(&[
    req("uri", Uri),
    NAME,
    TITLE,
    DESCRIPTION,
    MIME_TYPE,
    opt("size", Number),
    ANNOTATIONS,
    ICONS,
    META,
]);

pub const RESOURCE_TEMPLATE: Shape = Object(&[
    req("uriTemplate", UriTemplate),
    NAME,
    TITLE,
    DESCRIPTION,
    MIME_TYPE,
    ANNOTATIONS,
    ICONS,
    META,
]);

pub const RESOURCE_CONTENTS: Shape =
    Object(&[req("uri", Uri), alt("text", Text), alt("blob", Base64), MIME_TYPE, META]);

const MEDIA: Shape = Object(&[req("data", Base64), req("mimeType", Text), ANNOTATIONS, META]);
const TEXT: Field = req("text", Object(&[req("text", Text), ANNOTATIONS, META]));
const IMAGE: Field = req("image", MEDIA);
const AUDIO: Field = req("audio", MEDIA).since(V2025_03_26);

pub const CONTENT: Shape = Tagged(
    "type",
    &[
        TEXT,
        IMAGE,
        AUDIO,
        req("resource", Object(&[req("resource", RESOURCE_CONTENTS), ANNOTATIONS, META])),
        req("resource_link", RESOURCE).since(V2025_06_18),
    ],
);

pub const TOOL_RESULT: &[Field] = &[
    req("content", List(&CONTENT)),
    opt("structuredContent", OBJECT).since(V2025_06_18).until(V2025_11_25),
    opt("structuredContent", Any).since(V2026_07_28),
    opt("isError", Boolean),
];

const SAMPLED_TOOL_USE: Shape = Object(&[req("id", Text), NAME, req("input", OBJECT), META]);
const SAMPLED_TOOL_RESULT: Shape = Object(&[
    req("toolUseId", Text),
    TOOL_RESULT[0],
    TOOL_RESULT[1],
    TOOL_RESULT[2],
    TOOL_RESULT[3],
    META,
]);

const SAMPLED: Shape = Tagged(
    "type",
    &[
        TEXT,
        IMAGE,
        AUDIO,
        req("tool_use", SAMPLED_TOOL_USE).since(V2025_11_25),
        req("tool_result", SAMPLED_TOOL_RESULT).since(V2025_11_25),
    ],
);
pub const ONE_SAMPLED: Field = req("content", SAMPLED).until(V2025_06_18);
pub const MANY_SAMPLED: Field =
    req("content", Either(&[SAMPLED, List(&SAMPLED)])).since(V2025_11_25);

const TITLED_CHOICES: Shape = List(&Object(&[req("const", Text), req("title", Text)]));

const FORM_TEXT: Shape = Object(&[
    TITLE,
    DESCRIPTION,
    opt("minLength", Number),
    opt("maxLength", Number),
    opt("format", Word(&["email", "uri", "date", "date-time"])),
    opt("enum", List(&Text)),
    opt("enumNames", List(&Text)),
    opt("oneOf", TITLED_CHOICES).since(V2025_11_25),
    opt("default", Text).since(V2025_11_25),
]);

const FORM_NUMBER: Shape = Object(&[
    TITLE,
    DESCRIPTION,
    opt("minimum", Number),
    opt("maximum", Number),
    opt("default", Number).since(V2025_11_25),
]);

const FORM_CHOICES: Shape = Object(&[
    TITLE,
    DESCRIPTION,
    opt("minItems", Number),
    opt("maxItems", Number),
    req(
        "items",
        Object(&[
            opt("type", Word(&["string"])),
            alt("enum", List(&Text)),
            alt("anyOf", TITLED_CHOICES),
        ]),
    ),
    opt("default", List(&Text)),
]);

const FORM_FIELD: Shape = Tagged(
    "type",
    &[
        req("string", FORM_TEXT),
        req("number", FORM_NUMBER),
        req("integer", FORM_NUMBER),
        req("boolean", Object(&[TITLE, DESCRIPTION, opt("default", Boolean)])),
        req("array", FORM_CHOICES).since(V2025_11_25),
    ],
);

pub const FORM: Shape = Object(&[
    req("type", Word(&["object"])),
    req("properties", Map(&FORM_FIELD)),
    opt("required", List(&Text)),
    opt("$schema", Text),
]);

/// A task of the core protocol in 2025-11-25, and of the extension after it.
pub const TASK: &[Field] = &[
    req("taskId", Text),
    req("status", Word(&["working", "input_required", "completed", "failed", "cancelled"])),
    opt("statusMessage", Text),
    req("createdAt", Timestamp),
    req("lastUpdatedAt", Timestamp),
    req("ttl", Either(&[Number, Null])).until(V2025_11_25),
    opt("pollInterval", Number).until(V2025_11_25),
    req("ttlMs", Either(&[Number, Null])).since(V2026_07_28),
    opt("pollIntervalMs", Number).since(V2026_07_28),
    opt("inputRequests", super::methods::INPUT_REQUESTS).since(V2026_07_28),
    opt("result", OBJECT).since(V2026_07_28),
    opt("error", OBJECT).since(V2026_07_28),
];
