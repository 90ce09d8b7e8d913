//! Holds every message against the table of shapes.

use super::{Call, Json, Name, Path, Report, Seen, listed, rules, tasks, tree, values};
use crate::{
    conversation::{Outcome, Recent, Role},
    protocol::{
        json::Kind,
        meta,
        shapes::{self, Field, Method, Presence, Shape},
    },
};

const DISCOVER: &str = r#"client: {"id":0,"method":"server/discover"}"#;
const DISCOVERED: &str =
    r#"server: {"id":0,"result":{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}}"#;
const CALL: &str = r#"client: {"id":1,"method":"tools/call","params":{"name":"a"}}"#;
const LIST: &str = r#"client: {"id":1,"method":"tools/list"}"#;

rules! {
    /// The schema of the revision in use requires this field. Clients that validate refuse the whole
    /// message.
    MISSING_FIELD = Error("missing-field", SCHEMA) {
        remedy: "add the field",
        given: Session [CALL],
        bad: [r#"server: {"id":1,"result":{"content":[{"text":"hi"}]}}"#],
        good: [r#"server: {"id":1,"result":{"content":[{"type":"text","text":"hi"}]}}"#],
    }
    /// The schema of the revision in use gives this field another type.
    WRONG_TYPE = Error("wrong-type", SCHEMA) {
        remedy: "send the type that the schema gives",
        given: Session [LIST],
        bad: [r#"server: {"id":1,"result":{"tools":[{"name":"a","inputSchema":{"type":"object","properties":{"b":true}}}]}}"#],
        good: [r#"server: {"id":1,"result":{"tools":[{"name":"a","inputSchema":{"type":"object","properties":{"b":{"type":"string"}}}}]}}"#],
    }
    /// An optional field may be absent, but not null. The TypeScript SDK refuses the whole message.
    NULL_FIELD = Error("null-field", SCHEMA) {
        remedy: "leave out a field that has no value",
        given: Session [LIST],
        bad: [r#"server: {"id":1,"result":{"tools":[],"nextCursor":null}}"#],
        good: [r#"server: {"id":1,"result":{"tools":[]}}"#],
    }
    /// The field takes only certain values, and some of them only from a certain revision on.
    WRONG_VALUE = Error("wrong-value", SCHEMA) {
        remedy: "send a value that the revision in use defines",
        given: Session [],
        bad: [r#"client: {"id":1,"method":"logging/setLevel","params":{"level":"warn"}}"#],
        good: [r#"client: {"id":1,"method":"logging/setLevel","params":{"level":"warning"}}"#],
    }
    /// Unknown fields are ignored, so one in snake case or another letter case is silently lost.
    MISSPELLED_FIELD = Warning("misspelled-field", SCHEMA) {
        remedy: "spell the field as the schema does",
        given: Session [CALL],
        bad: [r#"server: {"id":1,"result":{"content":[],"is_error":true}}"#],
        good: [r#"server: {"id":1,"result":{"content":[],"isError":true}}"#],
    }
    /// The result of `ping`, `logging/setLevel`, `resources/subscribe` and `resources/unsubscribe`
    /// is empty. The TypeScript SDK fails the request if it has any member but `_meta`.
    NON_EMPTY_RESULT = Warning("non-empty-result", SCHEMA) {
        remedy: "answer with `{}`",
        given: Session [r#"client: {"id":1,"method":"ping"}"#],
        bad: [r#"server: {"id":1,"result":{"status":"ok"}}"#],
        good: [r#"server: {"id":1,"result":{}}"#],
    }
    /// In 2026-07-28 there is no handshake: every request names its version and the client's
    /// capabilities in `_meta`.
    MISSING_META = Error("missing-meta", META) {
        remedy: "put `io.modelcontextprotocol/protocolVersion` and `io.modelcontextprotocol/clientCapabilities` in the `_meta` of every request",
        given: Stateless [],
        bad: [r#"client: {"jsonrpc":"2.0","id":1,"method":"server/discover"}"#],
        good: [r#"client: {"jsonrpc":"2.0","id":1,"method":"server/discover","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}"#],
    }
    /// Every 2026-07-28 result says what kind it is: `complete`, `input_required`, or one that an
    /// extension of the client's defines. Only `tools/call`, `prompts/get` and `resources/read` may
    /// ask for input.
    RESULT_TYPE = Error("result-type", MESSAGES) {
        remedy: "give an ordinary result `\"resultType\": \"complete\"`",
        given: Stateless [DISCOVER, DISCOVERED, CALL],
        bad: [r#"server: {"jsonrpc":"2.0","id":1,"result":{"content":[]}}"#],
        good: [r#"server: {"jsonrpc":"2.0","id":1,"result":{"resultType":"complete","content":[]}}"#],
    }
    /// In 2026-07-28 lists, `resources/read` and `server/discover` must say how long and by whom
    /// they may be cached.
    MISSING_CACHE_HINTS = Error("missing-cache-hints", CACHING) {
        remedy: "add `ttlMs` and `cacheScope`; 0 and `private` are always safe",
        given: Stateless [LIST],
        bad: [r#"server: {"jsonrpc":"2.0","id":1,"result":{"resultType":"complete","tools":[]}}"#],
        good: [r#"server: {"jsonrpc":"2.0","id":1,"result":{"resultType":"complete","tools":[],"ttlMs":0,"cacheScope":"private"}}"#],
    }
}

const EMPTY_RESULTS: [&str; 4] =
    ["ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"];

/// The members that all messages of a kind have, where they were found to be right. A client or a
/// server spells them the same way each time.
#[derive(Default)]
pub struct CommonMembers(Recent<()>);

impl CommonMembers {
    /// The key leaves out the body's other members. So `fields` must have none for which
    /// [`check_spelling`] looks among those.
    fn check(&mut self, fields: &'static [Field], seen: &Seen<'_>, report: &mut Report) {
        let spell = |key, field: &Field| {
            tree::hash((key, seen.body.member(field.name).map(|member| member.raw().get())))
        };
        let key = fields.iter().fold(tree::hash((fields.as_ptr(), report.revision)), spell);
        if seen.body.is_object() && self.0.get(key).is_some() {
            return;
        }
        let before = report.total;
        check(&Shape::Object(fields), seen.body, &seen.at, report);
        if report.total == before && seen.body.is_object() {
            self.0.insert(key, ());
        }
    }
}

/// Returns whether metadata that the server must insist on is missing.
pub fn check_params(
    seen: &Seen<'_>,
    method: Option<&Method>,
    known: &mut CommonMembers,
    report: &mut Report,
) -> bool {
    let is_request = matches!(seen.role, Role::Request { .. });
    let common = if is_request { shapes::REQUEST } else { shapes::NOTIFICATION };
    let errors = report.errors;
    known.check(common, seen, report);
    let lacks_meta = report.errors > errors
        && report.findings.iter().any(|found| found.rule == MISSING_META.name);
    if let Some(method) = method.filter(|_| seen.body.is_object()) {
        check(&method.params, seen.body, &Path::PARAMS, report);
    }
    lacks_meta
}

/// `None` where the result is of no known kind.
pub fn check_result(
    seen: &Seen<'_>,
    call: &Call,
    known: &mut CommonMembers,
    report: &mut Report,
) -> Option<Outcome> {
    known.check(shapes::RESULT, seen, report);
    seen.body.is_object().then_some(())?;
    let kind = if seen.revision.has_handshake() {
        "complete"
    } else {
        tree::text(seen.body.get("resultType"))?
    };
    let is_old_task = call.asks_for_task && tasks::capability(seen.method).is_some();
    let expected = match (kind, seen.method) {
        _ if is_old_task && !seen.body.get("task").is_null() => {
            Ok((Outcome::Task, shapes::CREATED_TASK))
        }
        ("complete", _) => Ok((Outcome::Ok, call.method?.result?)),
        ("input_required", "tools/call" | "prompts/get" | "resources/read" | "") => {
            Ok((Outcome::InputRequired, shapes::INPUT_REQUIRED))
        }
        ("task", "tools/call" | "") => Ok((Outcome::Task, shapes::TASK)),
        ("input_required" | "task", method) => {
            Err(format!("a result of `{method}` cannot be `{kind}`"))
        }
        _ if call.client.has(&["extensions"]) => return None,
        _ => Err(format!("the client knows no result type {}", Name(kind))),
    };
    let (outcome, fields) =
        expected.map_err(|fault| report.add(RESULT_TYPE, "/result/resultType", fault)).ok()?;
    check(&Shape::Object(fields), seen.body, &Path::RESULT, report);
    if EMPTY_RESULTS.contains(&seen.method)
        && let Some((key, _)) = seen.body.members().find(|(key, _)| *key != "_meta")
    {
        let message = format_args!("the result should be empty, but has {}", Name(key));
        report.add(NON_EMPTY_RESULT, Path::RESULT.key(key), message);
    }
    Some(outcome)
}

/// Like [`check`], and says whether there was no error.
pub fn fits(shape: &Shape, value: &Json<'_>, at: &Path<'_>, report: &mut Report) -> bool {
    let errors = report.errors;
    check(shape, value, at, report);
    report.errors == errors
}

/// Checks a value by the report's revision.
pub fn check(shape: &Shape, value: &Json<'_>, at: &Path<'_>, report: &mut Report) {
    match (shape, value.kind()) {
        (Shape::Any, _) | (Shape::Text, Kind::String) => {}
        (Shape::Object(fields), Kind::Object) => check_fields(fields, value, at, report),
        (Shape::Tagged(tag, variants), Kind::Object) => {
            check_variant(tag, variants, value, at, report)
        }
        (Shape::Map(Shape::Any), Kind::Object) => {}
        (Shape::Map(shape), Kind::Object) => {
            value.members().for_each(|(key, it)| check(shape, it, &at.key(key), report));
        }
        (Shape::List(shape), Kind::Array) => {
            let is_tools = matches!(at, Path::Key(Path::Key(Path::Root, "result"), "tools"));
            for (index, item) in value.items().enumerate() {
                if is_tools {
                    report.tool.push_str(tree::text(item.get("name")).unwrap_or_default());
                }
                check(shape, item, &at.index(index), report);
                if is_tools {
                    report.tool.clear();
                }
            }
        }
        (Shape::Either(shapes), _) => {
            match shapes.iter().find(|shape| kind(shape) == Some(value.kind())) {
                Some(shape) => check(shape, value, at, report),
                None => report_type(shapes, value, at, report),
            }
        }
        _ if kind(shape) != Some(value.kind()) => report_type(&[*shape], value, at, report),
        _ => values::check(shape, value, at, report),
    }
}

fn kind(shape: &Shape) -> Option<Kind> {
    Some(match shape {
        Shape::Any | Shape::Either(_) => return None,
        Shape::Null => Kind::Null,
        Shape::Boolean => Kind::Boolean,
        Shape::Number | Shape::Integer | Shape::Between(..) => Kind::Number,
        Shape::Text
        | Shape::Uri
        | Shape::UriTemplate
        | Shape::Base64
        | Shape::Timestamp
        | Shape::Word(_) => Kind::String,
        Shape::List(_) => Kind::Array,
        Shape::Map(_) | Shape::Object(_) | Shape::Tagged(..) => Kind::Object,
    })
}

fn report_type(shapes: &[Shape], value: &Json<'_>, at: &Path<'_>, report: &mut Report) {
    if value.is_string() && tree::has_mask(value) {
        return;
    }
    let expected: Vec<_> = shapes.iter().filter_map(kind).map(|kind| kind.to_string()).collect();
    let (name, actual) = (at.name(), value.kind());
    let message = format_args!("{name} is {actual}, but must be {}", expected.join(" or "));
    report.add(WRONG_TYPE, at, message);
}

fn check_fields(fields: &'static [Field], object: &Json<'_>, at: &Path<'_>, report: &mut Report) {
    let revision = report.revision;
    let (mut required, mut has_alternative, mut has_unknown) = (0, false, false);
    for (key, value) in object.members() {
        let at = at.key(key);
        let Some(field) = Field::find(fields, key, revision) else {
            has_unknown = true;
            continue;
        };
        if !field.revisions.contains(revision) {
            continue;
        }
        required += usize::from(field.presence == Presence::Required);
        has_alternative |= field.presence == Presence::Alternative;
        if value.is_null()
            && field.presence != Presence::Required
            && !matches!(field.shape, Shape::Any)
        {
            report.add(NULL_FIELD, at, format_args!("{} is null", at.name()));
            continue;
        }
        check(&field.shape, value, &at, report);
        values::check_named(field, value, &at, report);
    }
    if has_unknown {
        check_spelling(fields, object, at, report);
    }
    let marked = |presence| {
        let is_marked =
            move |field: &&Field| field.presence == presence && field.revisions.contains(revision);
        fields.iter().filter(is_marked).map(|field| field.name)
    };
    if marked(Presence::Required).count() > required {
        let is_missing = |name: &&str| object.members().all(|(key, _)| key != *name);
        let names: Vec<_> = marked(Presence::Required).filter(is_missing).collect();
        report_missing(&names, "and", object, at, report);
    } else if !has_alternative && marked(Presence::Alternative).next().is_some() {
        report_missing(&Vec::from_iter(marked(Presence::Alternative)), "or", object, at, report);
    }
}

fn report_missing(
    names: &[&str],
    joint: &str,
    object: &Json<'_>,
    at: &Path<'_>,
    report: &mut Report,
) {
    let rule = match (names, at) {
        (["_meta"], Path::Key(_, "params")) | ([meta::VERSION | meta::CAPABILITIES, ..], _) => {
            MISSING_META
        }
        (["resultType"], _) => RESULT_TYPE,
        (["ttlMs", "cacheScope"] | ["cacheScope"], _) => MISSING_CACHE_HINTS,
        (["ttlMs"], _) if object.get("taskId").is_null() => MISSING_CACHE_HINTS,
        _ => MISSING_FIELD,
    };
    let near = object.members().find(|(key, _)| names.iter().any(|name| is_near(key, name)));
    let hint = near.map(|(key, _)| format!("; {} does not count", Name(key))).unwrap_or_default();
    let names = listed(names.iter().copied().map(Name), joint);
    report.add(rule, at, format_args!("{} needs {names}{hint}", at.name()));
}

fn check_spelling(fields: &[Field], object: &Json<'_>, at: &Path<'_>, report: &mut Report) {
    let revision = report.revision;
    // `meta` is too common a name for a field of one's own.
    let may_be_meant = |field: &&Field| {
        field.presence == Presence::Optional
            && field.revisions.contains(revision)
            && field.name != "_meta"
    };
    for Field { name, .. } in fields.iter().filter(may_be_meant) {
        if let Some((key, _)) = object.members().find(|(key, _)| key != name && is_near(key, name))
            && object.get(name).is_null()
        {
            let at = at.key(key);
            let message = format_args!("{} is ignored; the field is `{name}`", at.name());
            report.add(MISSPELLED_FIELD, at, message);
        }
    }
}

fn is_near(key: &str, name: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = u8> {
        text.bytes()
            .filter(|byte| !matches!(byte, b'_' | b'-'))
            .map(|byte| byte.to_ascii_lowercase())
    }
    letters(key).eq(letters(name))
}

fn check_variant(
    tag: &str,
    variants: &'static [Field],
    object: &Json<'_>,
    at: &Path<'_>,
    report: &mut Report,
) {
    let (value, revision) = (object.get(tag), report.revision);
    let exists = |variant: &&Field| variant.revisions.contains(revision);
    let fault = match Field::variant(variants, value.as_str()) {
        Some(variant) if exists(&variant) => return check(&variant.shape, object, at, report),
        _ if value.is_null() => return report_missing(&[tag], "and", object, at, report),
        _ if tree::has_mask(value) => return,
        Some(Field { name, revisions, .. }) => {
            format!("is `{name}`, which came in {}, after {revision}", revisions.first)
        }
        None => {
            let names = variants.iter().filter(exists).map(|it| Name(it.name));
            format!("must be {}", listed(names, "or"))
        }
    };
    report.add(WRONG_VALUE, at.key(tag), format_args!("{} {fault}", at.key(tag).name()));
}
