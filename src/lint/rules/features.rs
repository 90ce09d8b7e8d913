//! What the pages on sampling, roots and completion ask beyond a message's shape.

use foldhash::HashSet;

use super::{Json, Report, Seen, rules, tree, values};

rules! {
    /// In a sampling request, each `tool_use` of the assistant must be answered by a `tool_result` in
    /// the next message. That message must be the user's, and hold nothing else.
    UNBALANCED_TOOL_USE = Error("unbalanced-tool-use", SAMPLING) {
        remedy: "follow the tool uses with one user message that has a result for each",
        given: Session [],
        bad: [r#"server: {"id":1,"method":"sampling/createMessage","params":{"maxTokens":9,"messages":[{"role":"assistant","content":{"type":"tool_use","id":"u","name":"a","input":{}}}]}}"#],
        good: [r#"server: {"id":1,"method":"sampling/createMessage","params":{"maxTokens":9,"messages":[{"role":"assistant","content":{"type":"tool_use","id":"u","name":"a","input":{}}},{"role":"user","content":{"type":"tool_result","toolUseId":"u","content":[]}}]}}"#],
    }
    /// The model must use a tool if `toolChoice` is `required`. It must use none if that is `none`,
    /// or if none was offered.
    TOOL_CHOICE_IGNORED = Error("tool-choice-ignored", SAMPLING) {
        remedy: "pass `tools` and `toolChoice` on to the model",
        given: Session [r#"server: {"id":1,"method":"sampling/createMessage","params":{"maxTokens":9,"messages":[],"tools":[{"name":"a","inputSchema":{"type":"object"}}],"toolChoice":{"mode":"required"}}}"#],
        bad: [r#"client: {"id":1,"result":{"role":"assistant","model":"m","content":{"type":"text","text":"hi"}}}"#],
        good: [r#"client: {"id":1,"result":{"role":"assistant","model":"m","content":{"type":"tool_use","id":"u","name":"a","input":{}}}}"#],
    }
    /// A root must be a `file://` URI.
    ROOT_NOT_A_FILE = Error("root-not-a-file", ROOTS) {
        remedy: "give each root as a `file://` URI",
        given: Session [r#"server: {"id":1,"method":"roots/list"}"#],
        bad: [r#"client: {"id":1,"result":{"roots":[{"uri":"C:/work"}]}}"#],
        good: [r#"client: {"id":1,"result":{"roots":[{"uri":"file:///C:/work"}]}}"#],
    }
    /// A completion has at most 100 values.
    TOO_MANY_COMPLETIONS = Error("too-many-completions", COMPLETION) {
        remedy: "send the best 100, with `hasMore`",
        given: Session [r#"client: {"id":1,"method":"completion/complete","params":{"ref":{"type":"ref/prompt","name":"a"},"argument":{"name":"b","value":""}}}"#],
        bad: [r#"server: {"id":1,"result":{"completion":{"values":[<101 strings>]}}}"#],
        good: [r#"server: {"id":1,"result":{"completion":{"values":["a"],"hasMore":true}}}"#],
    }
}

pub fn check_sampling(list: &Seen<'_>, report: &mut Report) {
    if tree::has_mask(list.body) {
        return;
    }
    let mut awaited = HashSet::default();
    for (index, message) in list.body.items().chain([Json::null()]).enumerate() {
        let uses = ids(message, "tool_use", "id");
        let results = ids(message, "tool_result", "toolUseId");
        if uses.contains(&None) || results.contains(&None) {
            return;
        }
        let mut blocks = tree::one_or_more(message.get("content"));
        let is_mixed = !results.is_empty() && !blocks.all(|it| is(it, "tool_result"));
        let is_unanswered = !is_mixed && !awaited.is_subset(&results);
        let fault = match message.get("role").as_str() {
            _ if is_mixed => "a message mixes tool results with other content",
            _ if is_unanswered => "a `tool_use` has no `tool_result` in the next message",
            _ if results != awaited => "a `tool_result` has no `tool_use` in the message before",
            Some("assistant") if !results.is_empty() => {
                "a `tool_result` is in a message of the assistant"
            }
            Some("user") if !uses.is_empty() => "a `tool_use` is in a message of the user",
            _ => {
                awaited = uses;
                continue;
            }
        };
        let at = list.at.index(index - usize::from(is_unanswered));
        return report.add(UNBALANCED_TOOL_USE, at, fault);
    }
}

fn is(block: &Json<'_>, kind: &str) -> bool {
    block.get("type").as_str() == Some(kind)
}

/// The ids in a message's blocks of one kind.
fn ids<'a>(message: &'a Json<'a>, kind: &str, field: &'a str) -> HashSet<Option<&'a str>> {
    let blocks = tree::one_or_more(message.get("content"));
    blocks.filter(|block| is(block, kind)).map(|block| block.get(field).as_str()).collect()
}

/// Whether the answer to a sampling request must use a tool, or must not; `None` if either will do.
pub fn tool_duty(params: &Json<'_>) -> Option<bool> {
    match params.get("toolChoice").get("mode").as_str() {
        _ if params.get("tools").is_null() => Some(false),
        Some("none") => Some(false),
        Some("required") => Some(true),
        _ => None,
    }
}

pub fn check_sampled(seen: &Seen<'_>, must_use_tool: bool, report: &mut Report) {
    let Seen { body: result, at, .. } = seen;
    let uses_tool = !ids(result, "tool_use", "id").is_empty();
    // A model that was cut off, or refused, has not completed.
    let is_complete =
        matches!(result.get("stopReason").as_str(), None | Some("endTurn" | "toolUse"));
    let message = match (must_use_tool, uses_tool) {
        (true, false) if is_complete && !tree::has_mask(result) => {
            "`toolChoice` is `required`, but no tool is used"
        }
        (false, true) => "a tool is used, though the request allows none",
        _ => return,
    };
    report.add(TOOL_CHOICE_IGNORED, at.key("content"), message);
}

pub fn check_roots(roots: &Seen<'_>, report: &mut Report) {
    for root in roots.items() {
        let scheme = tree::text(root.body.get("uri")).and_then(values::scheme);
        if scheme.is_some_and(|scheme| !scheme.eq_ignore_ascii_case("file")) {
            report.add(ROOT_NOT_A_FILE, root.at.key("uri"), "a root is not a `file://` URI");
        }
    }
}

pub fn check_completion(result: &Json<'_>, report: &mut Report) {
    if result.get("completion").get("values").items().count() > 100 {
        let message = "the completion has more than 100 values";
        report.add(TOO_MANY_COMPLETIONS, "/result/completion/values", message);
    }
}
