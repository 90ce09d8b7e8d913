//! Where the facts of the table were read.

use super::Source;

const fn vendor(date: &'static str, link: &'static str) -> Source {
    Source { link, date, is_report: false }
}

const fn report(date: &'static str, link: &'static str) -> Source {
    Source { link, date, is_report: true }
}

pub const CLAUDE_CODE_DOCS: Source = vendor("2026-10", "https://code.claude.com/docs/en/mcp");
pub const CLAUDE_TOOL_DOCS: Source =
    vendor("2026-10", "https://platform.claude.com/docs/en/agents-and-tools/tool-use/define-tools");
pub const CLAUDE_CONNECTOR_DOCS: Source =
    vendor("2027-01", "https://claude.com/docs/connectors/building");
pub const MCP_DEBUGGING_DOCS: Source =
    vendor("2027-01", "https://modelcontextprotocol.io/docs/tools/debugging");
pub const CODEX_NAMES: Source = vendor(
    "2027-01",
    "https://github.com/openai/codex/blob/c6ebacf9/codex-rs/codex-mcp/src/tools.rs",
);
pub const CODEX_SCHEMAS: Source = vendor(
    "2027-01",
    "https://github.com/openai/codex/tree/339e981b/codex-rs/tools/src/json_schema",
);
pub const CODEX_START: Source = vendor(
    "2027-01",
    "https://github.com/openai/codex/blob/fb6e94fb/codex-rs/rmcp-client/src/utils.rs",
);
pub const OPENAI_SDK: Source = vendor(
    "2026-08",
    "https://github.com/openai/openai-node/blob/7b7d6ca7/src/resources/shared.ts",
);
pub const GEMINI_CLI_CODE: Source = vendor(
    "2026-08",
    "https://github.com/google-gemini/gemini-cli/tree/5411f113/packages/core/src",
);
pub const GEMINI_SDK: Source = vendor(
    "2026-08",
    "https://github.com/googleapis/python-genai/blob/66807187/google/genai/types.py",
);
pub const VSCODE_TOOLS: Source = vendor(
    "2027-01",
    "https://github.com/microsoft/vscode/blob/0052d689/src/vs/workbench/contrib/mcp/common/mcpServer.ts",
);
pub const VSCODE_SCHEMAS: Source = vendor(
    "2027-01",
    "https://github.com/microsoft/vscode/blob/1e35be9c/extensions/copilot/src/extension/tools/common/toolSchemaNormalizer.ts",
);
pub const VSCODE_CHAT: Source =
    vendor("2026-03", "https://github.com/microsoft/vscode-copilot-chat/tree/31acd00a");
pub const VSCODE_DOCS: Source =
    vendor("2026-11", "https://code.visualstudio.com/docs/agents/reference/mcp-configuration");
pub const CURSOR_DOCS: Source = vendor("2027-01", "https://cursor.com/docs/mcp");
pub const WINDSURF_DOCS: Source = vendor("2027-01", "https://docs.devin.ai/desktop/cascade/mcp");
pub const BEDROCK_DOCS: Source = vendor(
    "2027-01",
    "https://docs.aws.amazon.com/bedrock/latest/APIReference/API_runtime_ToolSpecification.html",
);
pub const TYPESCRIPT_SDK_CODE: Source =
    vendor("2027-01", "https://github.com/modelcontextprotocol/typescript-sdk");

pub const NON_OBJECT_ROOT: Source =
    report("2026-08", "https://github.com/anthropics/claude-code/issues/88049");
pub const UNTYPED_AS_STRING: Source =
    report("2026-08", "https://github.com/anthropics/claude-code/issues/82652");
pub const REFERENCE_AS_STRING: Source =
    report("2026-01", "https://github.com/anthropics/claude-code/issues/18260");
pub const ONLY_STRUCTURE: Source =
    report("2026-09", "https://github.com/anthropics/claude-code/issues/79944");
pub const DESKTOP_NAMES: Source = report("2026-08", "https://github.com/evoila/meho/issues/2745");
pub const DESKTOP_SCHEMAS: Source =
    report("2026-08", "https://github.com/kintone/mcp-server/issues/547");
pub const DESKTOP_DIALECT: Source =
    report("2026-08", "https://github.com/anthropics/claude-code/issues/86142");
pub const DESKTOP_MEGABYTE: Source = report("2026-01", "https://github.com/trycua/cua/pull/882");
pub const CLAUDE_IMAGE_TYPES: Source =
    report("2026-01", "https://github.com/Mermaid-Chart/issue-tracker/issues/271");
pub const CLAUDE_IMAGE_LABEL: Source =
    report("2025-11", "https://github.com/anthropics/claude-code/issues/12009");
pub const CLAUDE_BLANK_TEXT: Source =
    report("2026-02", "https://github.com/HKUDS/nanobot/pull/949");
pub const OPENAI_ROOT: Source =
    report("2027-01", "https://github.com/langchain-ai/langchainjs/issues/9804");
pub const OPENAI_PROPERTIES: Source =
    report("2025-04", "https://github.com/openai/openai-agents-python/issues/449");
pub const OPENAI_LOOKAROUND: Source =
    report("2026-09", "https://github.com/cline/cline/pull/14019");
pub const OPENAI_PYTHON_RE: Source =
    report("2026-09", "https://github.com/BerriAI/litellm/pull/40485");
pub const OPENAI_ITEMS: Source =
    report("2025-08", "https://github.com/razorpay/razorpay-mcp-server/issues/43");
pub const OPENAI_DESCRIPTION: Source =
    report("2025-04", "https://github.com/modelcontextprotocol/servers/issues/799");
pub const GEMINI_BLANK_CHOICE: Source =
    report("2026-04", "https://github.com/sbroenne/mcp-server-excel/issues/607");
pub const GEMINI_KEYWORDS: Source =
    report("2026-09", "https://github.com/taylorwilsdon/google_workspace_mcp/issues/1099");
pub const GEMINI_ITEMS: Source =
    report("2026-04", "https://github.com/backstage/backstage/issues/34038");
pub const GEMINI_PROPERTIES: Source =
    report("2026-02", "https://github.com/anomalyco/opencode/issues/11889");
pub const GEMINI_REFERENCES: Source =
    report("2026-02", "https://github.com/anomalyco/opencode/issues/12295");
pub const GEMINI_UNTYPED: Source =
    report("2025-11", "https://github.com/google/adk-python/issues/3424");
pub const GEMINI_FREE_FORM: Source =
    report("2025-03", "https://github.com/MarkusPfundstein/mcp-obsidian/issues/21");
pub const BEDROCK_MISSING: Source =
    report("2025-07", "https://github.com/Softeria/ms-365-mcp-server/issues/76");
pub const LANGCHAIN_PATTERNS: Source =
    report("2026-08", "https://github.com/langchain-ai/langchainjs/issues/11351");
pub const GEMINI_REQUIRED: Source =
    report("2025-10", "https://github.com/anomalyco/opencode/issues/3140");
pub const GEMINI_ANY_OF: Source =
    report("2026-08", "https://github.com/akitaonrails/ai-memory/pull/450");
pub const GEMINI_FORMAT: Source =
    report("2025-05", "https://github.com/OpenHands/OpenHands/issues/8595");
pub const CLAUDE_HUGE_NUMBER: Source =
    report("2026-06", "https://github.com/RevenueCat/ai-toolkit/issues/26");
pub const VSCODE_CHOICES: Source =
    report("2026-02", "https://github.com/postmanlabs/postman-mcp-server/issues/106");
pub const VSCODE_DIALECT: Source =
    report("2025-06", "https://github.com/microsoft/vscode/issues/251315");
pub const CURSOR_TYPE_LIST: Source =
    report("2025-11", "https://github.com/cursor/cursor/issues/3778");
