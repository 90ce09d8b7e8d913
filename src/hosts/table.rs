//! What is known of each host. What is not here is unknown, which does not mean that it works.

use super::{
    Condition::{self, *},
    Effect, Fact, Harm, Host, Source,
    naming::{Naming, Overflow},
    pattern::Syntax,
    setup::{FileSyntax, Folder, Inherited, Setup, Variables},
    sources::*,
};

pub static HOSTS: &[&Host] = &[
    &CLAUDE_CODE,
    &CLAUDE_DESKTOP,
    &CODEX,
    &GEMINI_CLI,
    &VSCODE,
    &CURSOR,
    &WINDSURF,
    &CHATGPT,
    &CLAUDE_API,
    &OPENAI_API,
    &GEMINI_API,
    &BEDROCK,
    &TYPESCRIPT_SDK,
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

static CLAUDE_CODE: Host = Host {
    name: "claude-code",
    title: "Claude Code",
    naming: Some(Naming {
        characters: Some(("_-", RENAMES)),
        overflow: Overflow::Fails(LEAVES_OUT),
        ..api_naming("_-", 128, CLAUDE_CODE_DOCS)
    }),
    facts: &[
        fact(RootNotObject, LOSES_ALL, NON_OBJECT_ROOT),
        fact(ArgumentName, LEAVES_OUT, CLAUDE_CODE_DOCS),
        fact(Not2020, loss("lose the tool or its arguments"), CLAUDE_CODE_DOCS),
        fact(UntypedArgument, loss("send any value for it as a string"), UNTYPED_AS_STRING),
        fact(RootKeyword(COMBINATORS), change("flatten the schema"), CLAUDE_CODE_DOCS),
        fact(DescriptionOver(2048), CUTS, CLAUDE_CODE_DOCS),
        fact(InstructionsOver(2048), CUTS, CLAUDE_CODE_DOCS),
        fact(
            TextOverAllowance(50_000),
            loss("divert it to a file (25,000 tokens at most reach the model)"),
            CLAUDE_CODE_DOCS,
        ),
        fact(TextBesideStructure, loss("hide the text from the model"), ONLY_STRUCTURE),
    ],
    setup: Some(Setup {
        files: &[".mcp.json", "~/.claude.json"],
        fields: &["url", "headers"],
        needs_type: true,
        inherited: Inherited::AllBut(&["OTEL_"], &[]),
        added: &[("CLAUDECODE", "1"), ("CLAUDE_PROJECT_DIR", ".")],
        start_seconds: Some(30),
        source: CLAUDE_CODE_DOCS,
        ..USUAL_SETUP
    }),
};

static CLAUDE_DESKTOP: Host = Host {
    name: "claude-desktop",
    title: "Claude Desktop",
    naming: Some(Naming { prefix: None, ..api_naming("_-", 64, DESKTOP_NAMES) }),
    facts: &[
        fact(Not2020, REFUSES, DESKTOP_SCHEMAS),
        fact(OutputDialectBesides(&["2020-12"]), FAILS_CALLS, DESKTOP_DIALECT),
        fact(TextOver(150_000), CUTS_RESULT, CLAUDE_CONNECTOR_DOCS),
        fact(ContentOver(1 << 20), REFUSES_RESULT, DESKTOP_MEGABYTE),
    ],
    setup: Some(Setup {
        files: &["%/Claude/claude_desktop_config.json"],
        fields: &[],
        variables: Variables::None,
        // It passes on "a limited subset". This is the default of its vendor's SDK.
        inherited: Inherited::Only(&["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"]),
        folder: Folder::Root,
        ..USUAL_SETUP
    }),
};

#[rustfmt::skip]
const CODEX_KEYWORDS: &[&str] = &[
    "type", "description", "enum", "const", "items", "minItems", "properties", "required",
    "additionalProperties", "anyOf", "oneOf", "allOf", "$ref", "$defs", "definitions",
];

static CODEX: Host = Host {
    name: "codex",
    title: "Codex",
    naming: Some(Naming {
        characters: Some(("_", RENAMES)),
        overflow: Overflow::Hash,
        ..api_naming("_", 64, CODEX_NAMES)
    }),
    facts: &[
        fact(KeywordBesides(CODEX_KEYWORDS), DROPS, CODEX_SCHEMAS),
        fact(
            SchemaOver(5000, CODEX_KEYWORDS),
            change("drop the arguments' descriptions, and then structure"),
            CODEX_SCHEMAS,
        ),
    ],
    setup: Some(Setup {
        files: &[".codex/config.toml", "~/.codex/config.toml"],
        syntax: FileSyntax::Toml,
        key: "mcp_servers",
        fields: &[
            "url",
            "cwd",
            "env_vars",
            "http_headers",
            "env_http_headers",
            "bearer_token_env_var",
        ],
        variables: Variables::None,
        #[rustfmt::skip]
        inherited: Inherited::Only(&[
            "HOME", "LOGNAME", "PATH", "SHELL", "USER", "LANG", "LC_ALL", "TERM", "TMPDIR", "TZ",
            "__CF_USER_TEXT_ENCODING",
        ]),
        start_seconds: Some(10),
        source: CODEX_START,
        ..USUAL_SETUP
    }),
};

#[rustfmt::skip]
const GEMINI_CLI_WITHHELD: Inherited = Inherited::AllBut(
    &["TOKEN", "SECRET", "PASSWORD", "PASSWD", "KEY", "AUTH", "CREDENTIAL", "CREDS", "PRIVATE", "CERT"],
    &[
        "CLIENT_ID", "DB_URI", "CONNECTION_STRING", "AWS_DEFAULT_REGION", "AZURE_CLIENT_ID",
        "AZURE_TENANT_ID", "SLACK_WEBHOOK_URL", "TWILIO_ACCOUNT_SID", "DATABASE_URL",
        "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_ACCOUNT", "FIREBASE_PROJECT_ID",
    ],
);

static GEMINI_CLI: Host = Host {
    name: "gemini-cli",
    title: "Gemini CLI",
    naming: Some(Naming {
        prefix: Some(("mcp_", "_")),
        own_name: None,
        characters: Some(("_-.:", RENAMES)),
        limit: 63,
        overflow: Overflow::CutMiddle,
        source: GEMINI_CLI_CODE,
    }),
    facts: &[
        fact(ToolsOver(512), REFUSES, GEMINI_SDK),
        fact(LoneTextOver(40_000), CUTS_RESULT, GEMINI_CLI_CODE),
    ],
    setup: Some(Setup {
        files: &[
            ".gemini/settings.json",
            "~/.gemini/settings.json",
            "/etc/gemini-cli/settings.json",
        ],
        syntax: FileSyntax::Comments,
        fields: &["url", "httpUrl", "headers", "cwd"],
        variables: Variables::Shell,
        inherited: GEMINI_CLI_WITHHELD,
        added: &[("GEMINI_CLI", "1")],
        start_seconds: Some(600),
        source: GEMINI_CLI_CODE,
        ..USUAL_SETUP
    }),
};

#[rustfmt::skip]
const GPT_4_DROPPED: &[&str] = &[
    "minLength", "maxLength", "pattern", "default", "format", "minimum", "maximum", "multipleOf",
    "patternProperties", "unevaluatedProperties", "propertyNames", "minProperties", "maxProperties",
    "unevaluatedItems", "contains", "minContains", "maxContains", "minItems", "maxItems", "uniqueItems",
];

static VSCODE: Host = Host {
    name: "vscode",
    title: "VS Code",
    naming: Some(Naming {
        prefix: Some(("mcp_", "_")),
        own_name: Some(13),
        characters: Some(("_-", RENAMES)),
        limit: 64,
        overflow: Overflow::CutEnd,
        source: VSCODE_TOOLS,
    }),
    facts: &[
        fact(ToolsOver(128), loss("hide tools in groups"), VSCODE_CHAT),
        fact(NotDraft7, LEAVES_OUT, VSCODE_TOOLS),
        fact(ArrayWithoutItems, REFUSES, VSCODE_SCHEMAS),
        fact(
            RootKeyword(&["anyOf", "oneOf", "allOf", "not", "if", "then", "else"]),
            DROPS,
            VSCODE_SCHEMAS,
        ),
        fact(UndescribedRequired, DROPS, VSCODE_SCHEMAS),
        fact(NoDescription, change("give the model a placeholder"), VSCODE_TOOLS),
        fact(EmptyDescription, change("give the model a placeholder"), VSCODE_TOOLS),
        only("with GPT-4 models", Keyword(GPT_4_DROPPED), DROPS, VSCODE_SCHEMAS),
    ],
    setup: Some(Setup {
        files: &[".vscode/mcp.json", "%/Code/User/mcp.json"],
        syntax: FileSyntax::CommentsAndCommas,
        key: "servers",
        fields: &["url", "headers", "cwd", "envFile"],
        expands_home: true,
        variables: Variables::Editor,
        folder: Folder::Project,
        source: VSCODE_DOCS,
        ..USUAL_SETUP
    }),
};

static CURSOR: Host = Host {
    name: "cursor",
    title: "Cursor",
    naming: Some(Naming {
        prefix: Some(("", ":")),
        own_name: None,
        characters: None,
        limit: 60,
        overflow: Overflow::Fails(LEAVES_OUT),
        source: CURSOR_NAMES,
    }),
    facts: &[only("in versions of 2025", ToolsOver(40), LEAVES_REST, CURSOR_TOOL_COUNT)],
    setup: Some(Setup {
        files: &[".cursor/mcp.json", "~/.cursor/mcp.json"],
        fields: &["url", "headers", "cwd", "envFile"],
        variables: Variables::Editor,
        source: CURSOR_DOCS,
        ..USUAL_SETUP
    }),
};

static WINDSURF: Host = Host {
    name: "windsurf",
    title: "Windsurf",
    naming: None,
    facts: &[fact(ToolsOver(100), LEAVES_REST, WINDSURF_DOCS)],
    setup: Some(Setup {
        files: &["~/.codeium/windsurf/mcp_config.json", "~/.codeium/mcp_config.json"],
        fields: &["url", "serverUrl", "headers", "cwd"],
        variables: Variables::Editor,
        source: WINDSURF_DOCS,
        ..USUAL_SETUP
    }),
};

static CHATGPT: Host =
    Host { name: "chatgpt", title: "ChatGPT", naming: None, facts: &[], setup: None };

static CLAUDE_API: Host = Host {
    name: "claude-api",
    title: "the Claude API",
    naming: Some(api_naming("_-", 128, CLAUDE_TOOL_DOCS)),
    facts: &[
        fact(RootKeyword(COMBINATORS), REFUSES, CLAUDE_CODE_DOCS),
        fact(ArgumentName, REFUSES, CLAUDE_CODE_DOCS),
        fact(Not2020, REFUSES, CLAUDE_CODE_DOCS),
        fact(BlankText, REFUSES_RESULT, CLAUDE_BLANK_TEXT),
        fact(ImageType, REFUSES_RESULT, CLAUDE_IMAGE_TYPES),
        fact(MislabelledImage, REFUSES_RESULT, CLAUDE_IMAGE_LABEL),
    ],
    setup: None,
};

static OPENAI_API: Host = Host {
    name: "openai-api",
    title: "the OpenAI API",
    naming: Some(api_naming("_-", 64, OPENAI_SDK)),
    facts: &[
        fact(ToolsOver(128), REFUSES, OPENAI_TOOL_COUNT),
        fact(RootKeyword(&["anyOf", "oneOf", "allOf", "enum", "not"]), REFUSES, OPENAI_ROOT),
        fact(NoProperties, REFUSES, OPENAI_PROPERTIES),
        fact(Pattern(Syntax::Lookaround), REFUSES, OPENAI_LOOKAROUND),
        fact(Pattern(Syntax::NotPython), REFUSES, OPENAI_PYTHON_RE),
        only("on Azure and older models", DescriptionOver(1024), REFUSES, OPENAI_DESCRIPTION),
    ],
    setup: None,
};

#[rustfmt::skip]
const GEMINI_UNKNOWN: &[&str] = &[
    "const", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "propertyNames",
    "patternProperties", "prefixItems", "uniqueItems", "examples",
];
/// Nearly every schema has these, so a client that works with Gemini at all takes them out.
const UNCONVERTED: &str = "if the client converts nothing";

/// Most clients send a schema as `parameters`. Gemini CLI's `parametersJsonSchema` takes more.
const IN_PARAMETERS: Effect =
    Effect { harm: Harm::Server, words: "refuse every request with that in `parameters`" };

static GEMINI_API: Host = Host {
    name: "gemini-api",
    title: "the Gemini API",
    naming: Some(api_naming("_-.:", 128, GEMINI_SDK)),
    facts: &[
        fact(ToolsOver(512), REFUSES, GEMINI_SDK),
        fact(BlankChoice, IN_PARAMETERS, GEMINI_BLANK_CHOICE),
        fact(NonTextChoice, IN_PARAMETERS, GEMINI_SDK),
        fact(Keyword(GEMINI_UNKNOWN), IN_PARAMETERS, GEMINI_SDK),
        fact(TypeList, IN_PARAMETERS, GEMINI_KEYWORDS),
        fact(ArrayWithoutItems, IN_PARAMETERS, GEMINI_ITEMS),
        fact(UndescribedRequired, IN_PARAMETERS, GEMINI_REQUIRED),
        fact(MisplacedProperties, IN_PARAMETERS, GEMINI_PROPERTIES),
        fact(Reference, IN_PARAMETERS, GEMINI_REFERENCES),
        fact(RecursiveReference, IN_PARAMETERS, GEMINI_REFERENCES),
        only(
            UNCONVERTED,
            Keyword(&["$schema", "additionalProperties", "oneOf", "allOf"]),
            REFUSES,
            GEMINI_SDK,
        ),
        only("on Vertex AI", UntypedPart, REFUSES, GEMINI_UNTYPED),
        only("in versions of 2025", FreeFormObject, REFUSES, GEMINI_FREE_FORM),
    ],
    setup: None,
};

static BEDROCK: Host = Host {
    name: "bedrock",
    title: "Bedrock",
    naming: Some(api_naming("_-", 64, BEDROCK_DOCS)),
    facts: &[
        fact(EmptyDescription, REFUSES, BEDROCK_DOCS),
        only("if the client sends an empty one", NoDescription, REFUSES, BEDROCK_MISSING),
    ],
    setup: None,
};

/// The official client library, on which most hosts that are written in TypeScript are built.
static TYPESCRIPT_SDK: Host = Host {
    name: "typescript-sdk",
    title: "the TypeScript SDK's client",
    naming: None,
    facts: &[
        fact(RootNotObject, LOSES_ALL, TYPESCRIPT_SDK_CODE),
        fact(OutputPattern(Syntax::NotJavaScript), LOSES_ALL, TYPESCRIPT_SDK_CODE),
        fact(OutputNotCompilable, LOSES_ALL, TYPESCRIPT_SDK_CODE),
        fact(
            OutputDialectBesides(&["2020-12", "2019-09", "draft-07", "draft-06"]),
            FAILS_CALLS,
            TYPESCRIPT_SDK_CODE,
        ),
        fact(ErrorStructure, loss("replace the tool's error with its own"), TYPESCRIPT_SDK_CODE),
        only("in LangChain", Pattern(Syntax::NotJavaScript), FAILS_CALLS, LANGCHAIN_PATTERNS),
    ],
    setup: None,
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
        characters: Some((characters, REFUSES)),
        limit,
        overflow: Overflow::Fails(REFUSES),
        source,
    }
}
