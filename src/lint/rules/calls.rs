//! Holds each tool call and its result against the tool's own definition.

use foldhash::HashSet;
use serde_json::Value;

use super::{
    Call, Json, Name, Path, Report, Seen, Session, encoding::UNCHECKED, hosts, rules, shape, tasks,
    tools, tree,
};
use crate::{
    conversation::{Conn, Recent},
    lint::{
        checks::Shared,
        validation::{SchemaKey, Schemas},
    },
    protocol::{Revision, mirror::Mirror, shapes},
    text::clip,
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
    /// is an error. The official clients fail the call otherwise. It is a warning for an error whose
    /// `structuredContent` does not fit, which the TypeScript SDK's client replaces with its own, and
    /// for a tool that was listed on another connection.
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

/// How many tools are remembered, at least.
const MAX_TOOLS: usize = 16_384;
const MAX_NAME_BYTES: usize = 128;
const SCHEMAS: [&str; 2] = ["inputSchema", "outputSchema"];
/// The most characters of a result that a tool can ask Claude Code to take.
const MAX_ALLOWANCE: u64 = 500_000;

/// Definitions by their hash.
pub type Definitions = Recent<Tool, MAX_TOOLS>;

pub struct Tool {
    pub name: String,
    /// It drew no finding, so there is no need to look at it again.
    is_clean: bool,
    input: Option<SchemaKey>,
    output: Option<SchemaKey>,
    /// Whether it must be called as a task, or must not be; `None` if either will do.
    is_task: Option<bool>,
    mirrors: Vec<Mirror>,
    /// How many characters it asks Claude Code to take in a result.
    pub allowance: usize,
}

/// The tools that a client has been told of.
#[derive(Default)]
pub struct Tools {
    /// What was last listed under each name, in each revision.
    listings: Recent<Listing, MAX_TOOLS>,
    names: hosts::Names,
}

struct Listing {
    definition: u64,
    conn: Conn,
}

/// The tool that a call names.
#[derive(Clone, Copy)]
pub struct Called<'a> {
    pub tool: &'a Tool,
    /// It was listed on the call's own connection, and so to the same client.
    is_own: bool,
}

impl Tools {
    pub fn find<'a>(
        &self,
        seen: &Seen<'_>,
        call: &Call,
        all: &'a Definitions,
    ) -> Option<Called<'a>> {
        let listing = self.listings.get(listing_key(call.subject, seen.revision))?;
        Some(Called { tool: all.get(listing.definition)?, is_own: listing.conn == seen.entry.conn })
    }

    /// Reports a call whose tool was not found because too many others were listed after it.
    pub fn check_forgotten(&self, seen: &Seen<'_>, call: &Call, report: &mut Report) {
        if !self.listings.never_had(listing_key(call.subject, seen.revision)) {
            let message = "cannot validate a call: too many tools were listed to remember its own";
            report.add(UNCHECKED, "/params/name", message);
        }
    }

    pub fn list(&mut self, seen: &Seen<'_>, shared: &mut Shared, report: &mut Report) {
        let (list, is_misshapen) = (seen.member("tools"), report.errors > 0);
        let mut names = HashSet::default();
        self.names.page(seen.body, report);
        for listed @ Seen { body, at, .. } in list.items() {
            let Some(name) = tree::text(body.get("name")) else { continue };
            if !names.insert(name) {
                report.add_for_tool(tools::DUPLICATE_TOOL, at.key("name"), name, "is listed twice");
            }
            let key = tree::hash((body, seen.revision));
            let listing = Listing { definition: key, conn: seen.entry.conn.clone() };
            self.listings.insert(listing_key(tree::hash(name), seen.revision), listing);
            if shared.tools.get(key).is_some_and(|known| known.is_clean) {
                continue;
            }
            let (before, owned) = (report.total, Value::from(body));
            let is_masked = SCHEMAS.iter().any(|key| tree::has_mask(body.get(key)));
            let is_judged = !is_masked && (!is_misshapen || has_sound_schemas(body, report));
            if is_judged {
                tools::check(name, &listed, &owned, report);
            }
            let mut tool = Tool::new(name, body, &owned, &mut shared.schemas);
            tool.is_clean = is_judged && report.total == before;
            shared.tools.insert_weighing(key, 1 + tool.mirrors.len(), tool);
        }
    }
}

fn listing_key(name: u64, revision: Revision) -> u64 {
    name ^ revision as u64
}

/// Whether the table of shapes accepts the tool's schemas, so that a fault in them is a new one.
fn has_sound_schemas(tool: &Json<'_>, report: &Report) -> bool {
    let mut trial = Report { revision: report.revision, ..Report::new(report.line, report.from) };
    shape::check(&shapes::TOOL, tool, &Path::Root, &mut trial);
    let is_about_schema = |pointer: &str| pointer.is_empty() || pointer.contains("putSchema");
    !trial.findings.iter().any(|finding| is_about_schema(&finding.pointer))
}

impl Tool {
    fn new(name: &str, tool: &Json<'_>, owned: &Value, schemas: &mut Schemas) -> Self {
        let is_task = match tool.get("execution").get("taskSupport").as_str() {
            _ if tree::has_mask(tool.get("execution")) => None,
            None | Some("forbidden") => Some(false),
            Some("required") => Some(true),
            Some(_) => None,
        };
        let [input, output] = SCHEMAS.map(|key| schemas.keep(tool.get(key)));
        let mirrors = input.map(|_| Mirror::all_in(&owned["inputSchema"])).unwrap_or_default();
        let allowance = tool.get("_meta").get("anthropic/maxResultSizeChars").number::<u64>();
        let allowance = allowance.map_or(0, |asked| asked.min(MAX_ALLOWANCE) as usize);
        let name = clip(name, MAX_NAME_BYTES).into();
        Self { name, is_clean: false, input, output, is_task, mirrors, allowance }
    }
}

impl<'a> Called<'a> {
    /// The arguments that the client must repeat in headers.
    pub fn mirrors(self) -> &'a [Mirror] {
        if self.is_own { &self.tool.mirrors } else { &[] }
    }

    pub fn check_arguments(&self, seen: &Seen<'_>, schemas: &mut Schemas, report: &mut Report) {
        let arguments = tree::or_empty(seen.body.get("arguments"));
        let Some((schema, arguments)) = self.tool.input.zip(arguments) else { return };
        let (at, verdict) = (seen.at.key("arguments"), schemas.validate(schema, arguments));
        let what = format_args!("the arguments of {}", Name(&self.tool.name));
        report.add_verdict(INVALID_ARGUMENTS, &at, what, verdict);
    }

    pub fn check_task_support(
        &self,
        seen: &Seen<'_>,
        call: &mut Call,
        session: &Session,
        report: &mut Report,
    ) {
        if seen.revision != Revision::V2025_11_25 || !seen.state.is_whole() {
            return;
        }
        let needed = tasks::capability(seen.method).unwrap_or_default();
        let has_tasks = session.server(seen.revision).is_none_or(|it| it.has(needed));
        let is_task = if has_tasks { self.tool.is_task } else { Some(false) };
        call.needs_task = has_tasks && is_task.unwrap_or(call.asks_for_task);
        if is_task == Some(!call.asks_for_task) {
            let duty = if call.asks_for_task { "must not" } else { "must" };
            let message =
                format_args!("the tool {} {duty} be called as a task", Name(&self.tool.name));
            report.add(TASK_SUPPORT, "/params", message);
        }
    }

    pub fn check_output(&self, seen: &Seen<'_>, schemas: &mut Schemas, report: &mut Report) {
        let Some(schema) = self.tool.output else { return };
        let (name, is_error) = (Name(&self.tool.name), seen.body.get("isError").is_true());
        let rule = &INVALID_OUTPUT.graded(self.is_own && !is_error);
        // Null is a value of `structuredContent` too.
        if let Some(structured) = seen.body.member("structuredContent") {
            let kind =
                if is_error { "an error (which the TypeScript SDK validates too) of " } else { "" };
            let what = format_args!("the `structuredContent` of {kind}{name}");
            let verdict = schemas.validate(schema, structured);
            report.add_verdict(rule, &seen.at.key("structuredContent"), what, verdict);
        } else if !is_error {
            let fault = "has an `outputSchema`, but returned no `structuredContent`";
            report.add(rule, seen.at, format_args!("the tool {name} {fault}"));
        }
    }
}

pub fn check_text(&Seen { body, at, .. }: &Seen<'_>, report: &mut Report) {
    let has_no_text = || body.get("content").items().next().is_none();
    if body.member("structuredContent").is_some() && has_no_text() && !body.get("isError").is_true()
    {
        let message = "the result has `structuredContent` and no `content`";
        report.add(STRUCTURED_WITHOUT_TEXT, at.key("content"), message);
    }
}
