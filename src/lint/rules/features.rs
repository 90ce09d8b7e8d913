//! What the pages on sampling, roots and completion ask beyond a message's shape.

use foldhash::HashSet;

use super::{Json, Path, Report, rules, tree, values};

rules! {
    /// In a sampling request, each `tool_use` must be answered by a `tool_result` in the next
    /// message, and that message must hold nothing else.
    UNBALANCED_TOOL_USE = Error("unbalanced-tool-use", SAMPLING) {
        remedy: "follow the tool uses with one user message that has a result for each",
        given: Session [],
        bad: [r#"server: {"id":1,"method":"sampling/createMessage","params":{"maxTokens":9,"messages":[{"role":"assistant","content":{"type":"tool_use","id":"u","name":"a","input":{}}}]}}"#],
        good: [r#"server: {"id":1,"method":"sampling/createMessage","params":{"maxTokens":9,"messages":[{"role":"assistant","content":{"type":"tool_use","id":"u","name":"a","input":{}}},{"role":"user","content":{"type":"tool_result","toolUseId":"u","content":[]}}]}}"#],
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

pub fn check_sampling(params: &Json<'_>, at: &Path<'_>, report: &mut Report) {
    let (at, messages) = (at.key("messages"), tree::items(params.get("messages")));
    if messages.iter().any(tree::has_mask) {
        return;
    }
    let mut awaited = HashSet::default();
    for (index, message) in messages.iter().chain([&Json::Null]).enumerate() {
        let content = message.get("content");
        let blocks = content.as_array().unwrap_or(std::slice::from_ref(content));
        let ids = |kind, field| {
            let of_kind =
                blocks.iter().filter(move |block| block.get("type").as_str() == Some(kind));
            of_kind.map(move |block| block.get(field).as_str())
        };
        let answered: HashSet<_> = ids("tool_result", "toolUseId").collect();
        let is_mixed = (1..blocks.len()).contains(&ids("tool_result", "toolUseId").count());
        let has_ids = !awaited.contains(&None) && !answered.contains(&None);
        if is_mixed {
            let message = "a message mixes tool results with other content";
            return report.add(UNBALANCED_TOOL_USE, at.index(index), message);
        } else if has_ids && !awaited.is_subset(&answered) {
            let message = "a `tool_use` has no `tool_result` in the next message";
            return report.add(UNBALANCED_TOOL_USE, at.index(index - 1), message);
        }
        awaited = ids("tool_use", "id").collect();
    }
}

pub fn check_roots(result: &Json<'_>, at: &Path<'_>, report: &mut Report) {
    for (index, root) in tree::items(result.get("roots")).iter().enumerate() {
        let scheme = tree::text(root.get("uri")).and_then(values::scheme);
        if scheme.is_some_and(|scheme| !scheme.eq_ignore_ascii_case("file")) {
            let message = "a root is not a `file://` URI";
            report.add(ROOT_NOT_A_FILE, format_args!("{at}/roots/{index}/uri"), message);
        }
    }
}

pub fn check_completion(result: &Json<'_>, report: &mut Report) {
    if tree::items(result.get("completion").get("values")).len() > 100 {
        let message = "the completion has more than 100 values";
        report.add(TOO_MANY_COMPLETIONS, "/result/completion/values", message);
    }
}
