//! Holds each tool call and its result against the tool's own definition.

use foldhash::HashSet;

use super::{
    Call, Json, Name, Path, Report, Seen, Session, capabilities::TOOL_TASKS, rules, shape, tools,
    tree,
};
use crate::{
    conversation::Recent,
    lint::schema::{self, Schema},
    protocol::{Revision, mirror::Mirror, shapes},
};

const LIST: &str = r#"client: {"id":1,"method":"tools/list"}"#;
const LISTED: &str = r#"server: {"id":1,"result":{"tools":[{"name":"a","inputSchema":{"type":"object","properties":{"n":{"type":"integer"}}},"outputSchema":{"type":"object","required":["sum"]}}]}}"#;
const CALL: &str =
    r#"client: {"id":2,"method":"tools/call","params":{"name":"a","arguments":{"n":1}}}"#;
const ANSWER: &str = r#"server: {"id":2,"result":{"content":[{"type":"text","text":"{\"sum\":1}"}],"structuredContent":{"sum":1}}}"#;

rules! {
    /// The arguments do not fit the tool's `inputSchema`. A model may make that mistake, but so does
    /// a client that turns numbers or objects into strings.
    INVALID_ARGUMENTS = Warning("invalid-arguments", TOOLS) {
        remedy: "send arguments that fit the tool's `inputSchema`",
        given: Session [LIST, LISTED],
        bad: [r#"client: {"id":2,"method":"tools/call","params":{"name":"a","arguments":{"n":"1"}}}"#],
        good: [CALL],
    }
    /// A tool with an `outputSchema` must return `structuredContent` that fits it, unless the result
    /// is an error. The official clients fail the call otherwise.
    INVALID_OUTPUT = Error("invalid-output", TOOLS) {
        remedy: "return `structuredContent` that fits the tool's `outputSchema`, or correct the schema",
        given: Session [LIST, LISTED, CALL],
        bad: [r#"server: {"id":2,"result":{"content":[{"type":"text","text":"1"}]}}"#],
        good: [ANSWER],
    }
    /// A client that reads only `content` shows the model nothing of a result that is all
    /// `structuredContent`.
    STRUCTURED_WITHOUT_TEXT = Warning("structured-without-text", TOOLS) {
        remedy: "also return the JSON in a text block",
        given: Session [CALL],
        bad: [r#"server: {"id":2,"result":{"content":[],"structuredContent":{"sum":1}}}"#],
        good: [ANSWER],
    }
    /// In 2025-11-25 a tool's `execution.taskSupport` says whether it must be called as a task, may
    /// be, or must not be, which is the default. None may be unless the server declares
    /// `tasks.requests.tools.call`.
    TASK_SUPPORT = Error("task-support", TASKS) {
        remedy: "send `task` exactly where the tool's `execution.taskSupport` calls for it",
        given: Session [LIST, LISTED],
        bad: [r#"client: {"id":2,"method":"tools/call","params":{"name":"a","task":{}}}"#],
        good: [CALL],
    }
}

/// Definitions by their hash.
pub type Definitions = Recent<Tool, 512>;

pub struct Tool {
    name: String,
    /// It drew no finding, so there is no need to look at it again.
    is_clean: bool,
    input: Schema,
    output: Option<Schema>,
    /// Whether it must be called as a task, or must not be; `None` if either will do.
    is_task: Option<bool>,
    pub mirrors: Vec<Mirror>,
}

/// The hash of the definition that was last listed under each name.
#[derive(Default)]
pub struct Tools(Recent<u64, 512>);

impl Tools {
    pub fn find<'a>(&self, call: &Call, definitions: &'a mut Definitions) -> Option<&'a mut Tool> {
        definitions.get_mut(*self.0.get(call.subject).filter(|_| call.name() == "tools/call")?)
    }

    pub fn list(&mut self, seen: &Seen<'_>, definitions: &mut Definitions, report: &mut Report) {
        let (list_at, is_misshapen) = (Path::RESULT.key("tools"), report.errors > 0);
        let mut names = HashSet::default();
        for (index, tool) in tree::items(seen.body.get("tools")).iter().enumerate() {
            let Some(name) = tree::text(tool.get("name")) else { continue };
            let (at, key) = (list_at.index(index), tree::hash((tool, seen.revision)));
            if !names.insert(name) {
                report.add_for_tool(tools::DUPLICATE_TOOL, at.key("name"), name, "is listed twice");
            }
            self.0.insert(tree::hash(name), key);
            let is_known = definitions.get(key).is_some_and(|known| known.is_clean);
            if is_known
                || is_misshapen && !has_sound_schemas(tool, report)
                || has_masked_schema(tool)
            {
                continue;
            }
            let before = report.total;
            tools::check(name, tool, &at, report);
            if definitions.get(key).is_none() && tree::size(tool) <= schema::MAX_KEPT {
                definitions.insert(key, Tool::new(name, tool, report.total == before));
            }
        }
    }
}

/// Whether the table of shapes accepts the tool's schemas, so that a fault in them is a new one.
fn has_sound_schemas(tool: &Json<'_>, report: &Report) -> bool {
    let mut trial = Report::new(report.line, report.from);
    trial.revision = report.revision;
    shape::check(&shapes::TOOL, tool, &Path::Root, &mut trial);
    let is_about_schema = |pointer: &str| pointer.is_empty() || pointer.contains("putSchema");
    !trial.findings.iter().any(|finding| is_about_schema(&finding.pointer))
}

fn has_masked_schema(tool: &Json<'_>) -> bool {
    tree::has_mask(tool.get("inputSchema")) || tree::has_mask(tool.get("outputSchema"))
}

impl Tool {
    fn new(name: &str, tool: &Json<'_>, is_clean: bool) -> Self {
        let output = Some(tool.get("outputSchema")).filter(|schema| schema.is_object());
        let is_task = match tool.get("execution").get("taskSupport").as_str() {
            None | Some("forbidden") => Some(false),
            Some("required") => Some(true),
            Some(_) => None,
        };
        let (input, output) = (Schema::new(tool.get("inputSchema")), output.map(Schema::new));
        let mirrors = Mirror::all_in(&tool.get("inputSchema").into());
        Self { name: name.into(), is_clean, input, output, is_task, mirrors }
    }

    pub fn check_call(&mut self, seen: &Seen<'_>, session: &Session, report: &mut Report) {
        let name = Name(&self.name);
        let is_task = !seen.body.get("task").is_null();
        let has_tasks =
            || session.server(seen.revision).is_none_or(|server| server.has(TOOL_TASKS));
        let is_wrong = || if has_tasks() { self.is_task == Some(!is_task) } else { is_task };
        if seen.revision == Revision::V2025_11_25 && seen.state.is_whole() && is_wrong() {
            let duty = if is_task { "must not" } else { "must" };
            let message = format_args!("the tool {name} {duty} be called as a task");
            report.add(TASK_SUPPORT, "/params", message);
        }
        if let Some((at, fault)) = self.input.mismatch_of_members(seen.body.get("arguments")) {
            let message = format_args!("in the arguments of {name}, {fault}");
            report.add(INVALID_ARGUMENTS, format_args!("/params/arguments{at}"), message);
        }
    }
}

pub fn check_result(seen: &Seen<'_>, tool: Option<&mut Tool>, report: &mut Report) {
    if seen.revision < Revision::V2025_06_18 || tree::is_true(seen.body.get("isError")) {
        return;
    }
    let structured = seen.body.as_object().and_then(|result| result.get("structuredContent"));
    if structured.is_some() && tree::items(seen.body.get("content")).is_empty() {
        let message = "the result has `structuredContent` and no `content`";
        report.add(STRUCTURED_WITHOUT_TEXT, "/result/content", message);
    }
    let Some(Tool { name, output: Some(schema), .. }) = tool else { return };
    let name = Name(name);
    let Some(structured) = structured else {
        let fault = "has an `outputSchema`, but returned no `structuredContent`";
        return report.add(INVALID_OUTPUT, "/result", format_args!("the tool {name} {fault}"));
    };
    if let Some((at, fault)) = schema.mismatch(structured) {
        let message = format_args!("in the `structuredContent` of {name}, {fault}");
        report.add(INVALID_OUTPUT, format_args!("/result/structuredContent{at}"), message);
    }
}
