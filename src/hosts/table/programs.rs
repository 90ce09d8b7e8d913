//! The programs that people connect servers to.

use super::*;

pub static CLAUDE_CODE: Host = Host {
    name: "claude-code",
    title: "Claude Code",
    naming: Some(Naming {
        characters: ("_-", RENAMES),
        overflow: Overflow::Fails(LEAVES_OUT),
        ..api_naming("_-", 128, CLAUDE_CODE_DOCS)
    }),
    facts: &[
        fact(RootNotObject, LOSES_ALL, NON_OBJECT_ROOT),
        fact(ArgumentName, LEAVES_OUT, CLAUDE_CODE_DOCS),
        fact(Not2020, loss("lose the tool or its arguments"), CLAUDE_CODE_DOCS),
        fact(UntypedArgument, loss("send any value for it as a string"), UNTYPED_AS_STRING),
        fact(Reference, loss("send an argument that is a `$ref` as a string"), REFERENCE_AS_STRING),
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

pub static CLAUDE_DESKTOP: Host = Host {
    name: "claude-desktop",
    title: "Claude Desktop",
    naming: Some(Naming { prefix: None, ..api_naming("_-", 64, DESKTOP_NAMES) }),
    facts: &[
        fact(Not2020, REFUSES, DESKTOP_SCHEMAS),
        // Version 1 of the TypeScript SDK declares draft-07 for every output schema.
        only(
            "in some versions of 2026",
            OutputDialectBesides(&["2020-12"]),
            FAILS_CALLS,
            DESKTOP_DIALECT,
        ),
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

pub static CODEX: Host = Host {
    name: "codex",
    title: "Codex",
    naming: Some(Naming {
        characters: ("_", RENAMES),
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

pub static GEMINI_CLI: Host = Host {
    name: "gemini-cli",
    title: "Gemini CLI",
    naming: Some(Naming {
        prefix: Some(("mcp_", "_")),
        own_name: None,
        characters: ("_-.:", RENAMES),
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

pub static VSCODE: Host = Host {
    name: "vscode",
    title: "VS Code",
    naming: Some(Naming {
        prefix: Some(("mcp_", "_")),
        own_name: Some(13),
        characters: ("_-", RENAMES),
        limit: 64,
        overflow: Overflow::CutEnd,
        source: VSCODE_TOOLS,
    }),
    facts: &[
        fact(ToolsOver(128), loss("hide tools in groups"), VSCODE_CHAT),
        fact(NotDraft7, LEAVES_OUT, VSCODE_TOOLS),
        fact(ArrayWithoutItems, REFUSES, VSCODE_SCHEMAS),
        fact(RepeatedChoice, REFUSES, VSCODE_CHOICES),
        only(IN_2025, Dialect("2020-12"), LEAVES_OUT, VSCODE_DIALECT),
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

pub static CURSOR: Host = Host {
    name: "cursor",
    title: "Cursor",
    naming: None,
    facts: &[only(IN_2025, TypeList, FAILS_CALLS, CURSOR_TYPE_LIST)],
    setup: Some(Setup {
        files: &[".cursor/mcp.json", "~/.cursor/mcp.json"],
        fields: &["url", "headers", "cwd", "envFile"],
        variables: Variables::Editor,
        source: CURSOR_DOCS,
        ..USUAL_SETUP
    }),
};

pub static WINDSURF: Host = Host {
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

pub static CHATGPT: Host =
    Host { name: "chatgpt", title: "ChatGPT", naming: None, facts: &[], setup: None };
