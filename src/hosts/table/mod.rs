//! What is known of each host. What is not here is unknown, which does not mean that it works.

mod apis;
mod programs;
mod sources;

use self::sources::*;
use super::{
    Condition::{self, *},
    Effect, Fact, Harm, Host, Source,
    naming::{Naming, Overflow},
    pattern::Syntax,
    setup::{FileSyntax, Folder, Inherited, Setup, Variables},
};

pub static HOSTS: &[&Host] = &[
    &programs::CLAUDE_CODE,
    &programs::CLAUDE_DESKTOP,
    &programs::CODEX,
    &programs::GEMINI_CLI,
    &programs::VSCODE,
    &programs::CURSOR,
    &programs::WINDSURF,
    &programs::CHATGPT,
    &apis::CLAUDE_API,
    &apis::OPENAI_API,
    &apis::GEMINI_API,
    &apis::BEDROCK,
    &apis::TYPESCRIPT_SDK,
];

const REFUSES: Effect = Effect { harm: Harm::Server, words: "refuse every request" };
const LOSES_ALL: Effect = Effect { harm: Harm::Server, words: "lose every tool of the server" };
const LEAVES_OUT: Effect = Effect { harm: Harm::Tool, words: "leave out the tool" };
const LEAVES_REST: Effect = Effect { harm: Harm::Tool, words: "leave out the rest" };
const FAILS_CALLS: Effect = Effect { harm: Harm::Tool, words: "fail every call of the tool" };
const REFUSES_RESULT: Effect = Effect { harm: Harm::Tool, words: "refuse the result" };
const CUTS_RESULT: Effect = Effect { harm: Harm::Tool, words: "cut the result" };
pub const RENAMES: Effect = change("rename the tool");
const CUTS: Effect = change("cut the text");
const DROPS: Effect = change("drop from the schema");

const IN_2025: &str = "in versions of 2025";
const COMBINATORS: &[&str] = &["anyOf", "oneOf", "allOf"];
const MCP_SERVER_TOOL: Option<(&str, &str)> = Some(("mcp__", "__"));

/// How most hosts are set up, as far as is known. It also serves for a file of an unknown host.
pub const USUAL_SETUP: Setup = Setup {
    files: &[],
    syntax: FileSyntax::Json,
    key: "mcpServers",
    fields: &["url", "headers", "cwd"],
    needs_type: false,
    expands_home: false,
    variables: Variables::Braces,
    inherited: Inherited::All,
    added: &[],
    folder: Folder::Current,
    start_seconds: None,
    source: MCP_DEBUGGING_DOCS,
};

const fn fact(condition: Condition, effect: Effect, source: Source) -> Fact {
    Fact { condition, effect, only: None, source }
}

const fn only(setups: &'static str, condition: Condition, effect: Effect, source: Source) -> Fact {
    Fact { condition, effect, only: Some(setups), source }
}

pub const fn loss(words: &'static str) -> Effect {
    Effect { harm: Harm::Tool, words }
}

const fn change(words: &'static str) -> Effect {
    Effect { harm: Harm::Change, words }
}

/// An API refuses what does not fit, after the prefix that its clients commonly add.
const fn api_naming(characters: &'static str, limit: usize, source: Source) -> Naming {
    Naming {
        prefix: MCP_SERVER_TOOL,
        own_name: None,
        characters: (characters, REFUSES),
        limit,
        overflow: Overflow::Fails(REFUSES),
        source,
    }
}
