//! Legal results of a tool that a host or a model API refuses, cuts or hides.

use super::{Json, Name, Path, Report, Rule, Seen, calls::Tool, rules};
use crate::hosts::{self, Condition, HOSTS};

const CALL: &str = r#"client: {"id":2,"method":"tools/call","params":{"name":"a"}}"#;
const ANSWER: &str =
    r#"server: {"id":2,"result":{"content":[{"type":"text","text":"None found."}]}}"#;
/// No host objects to the size of a result of this many bytes.
const SMALL_RESULT: usize = 40_000;
/// Text counts as hidden if it has this many bytes more than twice those of the structure.
const HIDDEN_BYTES: usize = 100;
/// The types of image that models take, and how each starts in Base64.
const IMAGES: [(&str, &str); 4] = [
    ("image/png", "iVBORw"),
    ("image/jpeg", "/9j/"),
    ("image/gif", "R0lGOD"),
    ("image/webp", "UklGR"),
];

rules! {
    /// Hosts cut a result, put it in a file or refuse it, from 40,000 characters of text up. A tool
    /// can raise Claude Code's limit with `anthropic/maxResultSizeChars` in its `_meta`.
    LARGE_RESULT = Warning("large-result", TOOLS) {
        remedy: "return a part and a way to ask for more, or a link to a resource; shrink an image",
        given: Session [CALL],
        bad: [r#"server: {"id":2,"result":{"content":[{"type":"text","text":"<60000 letters>"}]}}"#],
        good: [ANSWER],
    }
    /// The Claude API refuses blank text, an image of another type than PNG, JPEG, GIF and WebP, and
    /// one whose `mimeType` is wrong. A host that passes it on fails for the rest of the chat.
    REFUSED_CONTENT = Warning("refused-content", TOOLS) {
        remedy: "say in words that there is nothing; send an image as PNG or JPEG, under its real type",
        given: Session [CALL],
        bad: [r#"server: {"id":2,"result":{"content":[{"type":"image","data":"PHN2Zy8+","mimeType":"image/svg+xml"}]}}"#],
        good: [ANSWER],
    }
    /// Of a result that has both, Claude Code gives the model only the `structuredContent`.
    HIDDEN_TEXT = Warning("hidden-text", TOOLS) {
        remedy: "put all that the model needs in `structuredContent` too, or leave that out",
        given: Session [CALL],
        bad: [r#"server: {"id":2,"result":{"content":[{"type":"text","text":"<500 letters>"}],"structuredContent":{"length":500}}}"#],
        good: [ANSWER],
    }
}

/// Checks a result whose shape is right. `tool` is `None` if it was not listed.
pub fn check(seen: &Seen<'_>, tool: Option<&Tool>, report: &mut Report) {
    let (blocks, at) = (seen.body.get("content"), seen.at.key("content"));
    let mut add = |rule: &Rule, at: Path<'_>, holds: &dyn Fn(Condition) -> bool| {
        let of = tool.map(|tool| format!(" of {}", Name(&tool.name))).unwrap_or_default();
        for (_, fault) in hosts::explain(HOSTS.iter().flat_map(|host| host.notes(holds))) {
            report.add(rule, at, format_args!("the result{of} {fault}"));
        }
    };
    for (index, block) in blocks.items().enumerate() {
        if let Some(refused) = refusal(block) {
            add(REFUSED_CONTENT, at.index(index), &|condition| condition == refused);
        }
    }
    let structured = seen.body.get("structuredContent");
    let texts = blocks.items().filter_map(|block| {
        [block.get("text"), block.get("resource").get("text")].into_iter().find(|it| it.is_string())
    });
    let structure_bytes = || serde_json::to_vec(structured).map_or(0, |json| json.len());
    if !structured.is_null() && !seen.body.get("isError").is_true() {
        // Text that is JSON is taken to be the structure again, however it is indented.
        let prose = texts.clone().filter(|text| !matches!(text.initial(), Some('{' | '[')));
        let prose: usize = prose.filter_map(Json::as_str).map(str::len).sum();
        if prose > HIDDEN_BYTES && prose > HIDDEN_BYTES + 2 * structure_bytes() {
            add(HIDDEN_TEXT, at, &|condition| condition == Condition::TextBesideStructure);
        }
    }
    let bytes = seen.body.raw().get().len();
    if bytes > SMALL_RESULT {
        let text: usize = texts.filter_map(Json::as_str).map(|text| text.chars().count()).sum();
        let read = if structured.is_null() { text } else { structure_bytes() };
        let allowance = tool.map_or(0, |tool| tool.allowance);
        add(LARGE_RESULT, at, &|condition| match condition {
            Condition::TextOver(limit) => text > limit,
            Condition::LoneTextOver(limit) => text > limit && blocks.len() == 1,
            Condition::TextOverAllowance(limit) => read > limit.max(allowance),
            Condition::ContentOver(limit) => bytes - text.min(bytes) > limit,
            _ => false,
        });
    }
}

fn refusal(block: &Json<'_>) -> Option<Condition> {
    match block.get("type").as_str()? {
        "text" => {
            let text = block.get("text");
            let is_blank = text.initial().is_none_or(char::is_whitespace)
                && text.as_str()?.trim_start().is_empty();
            is_blank.then_some(Condition::BlankText)
        }
        "image" => {
            let (label, data) = (block.get("mimeType").as_str()?, block.get("data").as_str()?);
            let real = IMAGES.iter().find(|(_, start)| data.starts_with(start));
            if !IMAGES.iter().any(|(kind, _)| *kind == label) {
                return Some(Condition::ImageType);
            }
            real.filter(|(kind, _)| *kind != label).map(|_| Condition::MislabelledImage)
        }
        _ => None,
    }
}
