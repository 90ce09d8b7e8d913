//! What it is about a server, a tool or a result that some host objects to.

use super::pattern::Syntax;

/// Displays as what the server, tool or result has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Condition {
    // Of a server.
    #[error("too many tools")]
    ToolsOver(usize),
    #[error("too many characters of instructions")]
    InstructionsOver(usize),
    // Of a tool's name and description.
    #[error("a character in its name that the host does not take")]
    NameCharacter,
    #[error("a name that starts with a digit or `-`")]
    NameStart,
    #[error("a name that is too long with the host's prefix")]
    NameOver(usize),
    #[error("a name that becomes another tool's once it is rewritten")]
    NameCollision,
    #[error("no description")]
    NoDescription,
    #[error("an empty description")]
    EmptyDescription,
    #[error("too many characters of description")]
    DescriptionOver(usize),
    // Of its input schema.
    #[error("an input schema whose `type` is not `object`")]
    RootNotObject,
    #[error("{} at the root of its input schema", quoted(.0))]
    RootKeyword(&'static [&'static str]),
    #[error("an input schema without `properties`")]
    NoProperties,
    #[error("a `required` name that is not in `properties`")]
    UndescribedRequired,
    #[error("an argument name that is not 1 to 64 letters, digits, `_`, `.` and `-`")]
    ArgumentName,
    #[error("an argument without a `type`")]
    UntypedArgument,
    #[error("a part of its input schema without a `type`")]
    UntypedPart,
    /// It is not valid JSON Schema 2020-12, whatever dialect it declares.
    #[error("an input schema that is not valid JSON Schema 2020-12")]
    Not2020,
    /// It declares a dialect whose address has this in it.
    #[error("an input schema that declares {0}")]
    Dialect(&'static str),
    #[error("an input schema that is not valid JSON Schema draft-07")]
    NotDraft7,
    #[error("{}", quoted(.0))]
    Keyword(&'static [&'static str]),
    #[error("a keyword other than {}", quoted(.0))]
    KeywordBesides(&'static [&'static str]),
    /// It has more bytes than this, counting only those keywords and the definitions that it uses.
    #[error("too many bytes of input schema")]
    SchemaOver(usize, &'static [&'static str]),
    #[error("`anyOf` beside another keyword")]
    AnyOfWithOthers,
    #[error("a `format` other than `date-time`")]
    TextFormat,
    #[error("a number at or past the limit of a 64-bit integer")]
    HugeNumber,
    #[error("a list as a `type`")]
    TypeList,
    #[error("`properties` on what is not an object")]
    MisplacedProperties,
    #[error("an object argument without properties")]
    FreeFormObject,
    #[error("an array without `items`")]
    ArrayWithoutItems,
    #[error("an empty string in an `enum`")]
    BlankChoice,
    #[error("an `enum` for what is not a string")]
    NonTextChoice,
    #[error("an `enum` that repeats a value or has none")]
    RepeatedChoice,
    #[error("a `pattern` {0}")]
    Pattern(Syntax),
    #[error("`$ref` in its input schema")]
    Reference,
    #[error("a recursive `$ref` in its input schema")]
    RecursiveReference,
    // Of its output schema.
    /// It declares a dialect whose address has none of these in it.
    #[error("an output schema whose `$schema` is none of {}", quoted(.0))]
    OutputDialectBesides(&'static [&'static str]),
    #[error("a `pattern` in its output schema {0}")]
    OutputPattern(Syntax),
    #[error("an output schema that Ajv cannot compile")]
    OutputNotCompilable,
    // Of a result.
    #[error("too many characters of text")]
    TextOver(usize),
    /// Its only block is text of more characters.
    #[error("too many characters of text")]
    LoneTextOver(usize),
    /// It has more characters of text than this, or than its tool allows itself in `_meta`.
    #[error("too many characters of text")]
    TextOverAllowance(usize),
    #[error("too many bytes of content")]
    ContentOver(usize),
    #[error("a blank text block")]
    BlankText,
    #[error("much more in its text than in its `structuredContent`")]
    TextBesideStructure,
    #[error("`isError` and `structuredContent` that does not fit the `outputSchema`")]
    ErrorStructure,
    #[error("an image that is not PNG, JPEG, GIF or WebP")]
    ImageType,
    #[error("an image whose data is not of its `mimeType`")]
    MislabelledImage,
}

impl Condition {
    /// The number in which hosts that share the condition differ.
    pub fn limit(self) -> Option<usize> {
        match self {
            Self::ToolsOver(limit)
            | Self::InstructionsOver(limit)
            | Self::NameOver(limit)
            | Self::DescriptionOver(limit)
            | Self::SchemaOver(limit, _)
            | Self::TextOver(limit)
            | Self::LoneTextOver(limit)
            | Self::TextOverAllowance(limit)
            | Self::ContentOver(limit) => Some(limit),
            _ => None,
        }
    }
}

fn quoted(words: &[&str]) -> String {
    format!("`{}`", words.join("`, `"))
}
