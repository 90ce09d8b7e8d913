//! The model APIs and libraries that hosts are built on.

use super::*;

pub static CLAUDE_API: Host = Host {
    name: "claude-api",
    title: "the Claude API",
    naming: Some(api_naming("_-", 128, CLAUDE_TOOL_DOCS)),
    facts: &[
        fact(RootKeyword(COMBINATORS), REFUSES, CLAUDE_CODE_DOCS),
        fact(ArgumentName, REFUSES, CLAUDE_CODE_DOCS),
        fact(Not2020, REFUSES, CLAUDE_CODE_DOCS),
        fact(HugeNumber, REFUSES, CLAUDE_HUGE_NUMBER),
        fact(BlankText, REFUSES_RESULT, CLAUDE_BLANK_TEXT),
        fact(ImageType, REFUSES_RESULT, CLAUDE_IMAGE_TYPES),
        fact(MislabelledImage, REFUSES_RESULT, CLAUDE_IMAGE_LABEL),
    ],
    setup: None,
};

pub static OPENAI_API: Host = Host {
    name: "openai-api",
    title: "the OpenAI API",
    naming: Some(api_naming("_-", 64, OPENAI_SDK)),
    facts: &[
        fact(RootKeyword(&["anyOf", "oneOf", "allOf", "enum", "not"]), REFUSES, OPENAI_ROOT),
        fact(NoProperties, REFUSES, OPENAI_PROPERTIES),
        fact(ArrayWithoutItems, REFUSES, OPENAI_ITEMS),
        fact(Pattern(Syntax::Lookaround), REFUSES, OPENAI_LOOKAROUND),
        fact(Pattern(Syntax::NotPython), REFUSES, OPENAI_PYTHON_RE),
        only("on Azure and older models", DescriptionOver(1024), REFUSES, OPENAI_DESCRIPTION),
    ],
    setup: None,
};

#[rustfmt::skip]
const GEMINI_UNKNOWN: &[&str] = &[
    "const", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "propertyNames",
    "patternProperties", "prefixItems", "uniqueItems", "examples", "$schema",
    "additionalProperties", "oneOf", "allOf", "not", "if",
];
/// The SDKs write these for ordinary types, so a client that is made for Gemini converts them.
const UNCONVERTED: &str = "unless the client converts it";

/// Most clients send a schema as `parameters`. Gemini CLI's `parametersJsonSchema` takes more.
const IN_PARAMETERS: Effect =
    Effect { harm: Harm::Server, words: "refuse every request with that in `parameters`" };

pub static GEMINI_API: Host = Host {
    name: "gemini-api",
    title: "the Gemini API",
    naming: Some(api_naming("_-.:", 128, GEMINI_SDK)),
    facts: &[
        fact(ToolsOver(512), REFUSES, GEMINI_SDK),
        fact(NameStart, loss("refuse the name unless the client adds a prefix"), GEMINI_SDK),
        fact(BlankChoice, IN_PARAMETERS, GEMINI_BLANK_CHOICE),
        fact(NonTextChoice, IN_PARAMETERS, GEMINI_SDK),
        fact(ArrayWithoutItems, IN_PARAMETERS, GEMINI_ITEMS),
        fact(UndescribedRequired, IN_PARAMETERS, GEMINI_REQUIRED),
        fact(MisplacedProperties, IN_PARAMETERS, GEMINI_PROPERTIES),
        fact(Reference, IN_PARAMETERS, GEMINI_REFERENCES),
        fact(RecursiveReference, IN_PARAMETERS, GEMINI_REFERENCES),
        only(UNCONVERTED, Keyword(GEMINI_UNKNOWN), IN_PARAMETERS, GEMINI_SDK),
        only(UNCONVERTED, TypeList, IN_PARAMETERS, GEMINI_KEYWORDS),
        only("on Vertex AI", AnyOfWithOthers, REFUSES, GEMINI_ANY_OF),
        only(IN_2025, TextFormat, REFUSES, GEMINI_FORMAT),
        only("on Vertex AI", UntypedPart, REFUSES, GEMINI_UNTYPED),
        only(IN_2025, FreeFormObject, REFUSES, GEMINI_FREE_FORM),
    ],
    setup: None,
};

pub static BEDROCK: Host = Host {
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
pub static TYPESCRIPT_SDK: Host = Host {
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
