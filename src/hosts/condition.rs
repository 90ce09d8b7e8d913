//! What it is about a server, a tool or a result that some host objects to.

use std::fmt;

use super::pattern::Syntax;

/// Displays as what the server, tool or result has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    // Of a server.
    ToolsOver(usize),
    InstructionsOver(usize),
    // Of a tool's name and description.
    NameCharacter,
    NameStart,
    NameOver(usize),
    NameCollision,
    NoDescription,
    EmptyDescription,
    DescriptionOver(usize),
    // Of its input schema.
    RootNotObject,
    RootKeyword(&'static [&'static str]),
    NoProperties,
    UndescribedRequired,
    ArgumentName,
    UntypedArgument,
    UntypedPart,
    /// It is not valid JSON Schema 2020-12, whatever dialect it declares.
    Not2020,
    /// It declares a dialect whose address has this in it.
    Dialect(&'static str),
    NotDraft7,
    Keyword(&'static [&'static str]),
    KeywordBesides(&'static [&'static str]),
    /// It has more bytes than this, counting only those keywords and the definitions that it uses.
    SchemaOver(usize, &'static [&'static str]),
    AnyOfWithOthers,
    TextFormat,
    HugeNumber,
    TypeList,
    MisplacedProperties,
    FreeFormObject,
    ArrayWithoutItems,
    BlankChoice,
    NonTextChoice,
    RepeatedChoice,
    Pattern(Syntax),
    Reference,
    RecursiveReference,
    // Of its output schema.
    /// It declares a dialect whose address has none of these in it.
    OutputDialectBesides(&'static [&'static str]),
    OutputPattern(Syntax),
    OutputNotCompilable,
    // Of a result.
    TextOver(usize),
    /// Its only block is text of more characters.
    LoneTextOver(usize),
    /// It has more characters of text than this, or than its tool allows itself in `_meta`.
    TextOverAllowance(usize),
    ContentOver(usize),
    BlankText,
    TextBesideStructure,
    ErrorStructure,
    ImageType,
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

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |words: &[&str]| format!("`{}`", words.join("`, `"));
        let text: &str = match self {
            Self::ToolsOver(_) => "too many tools",
            Self::InstructionsOver(_) => "too many characters of instructions",
            Self::NameCharacter => "a character in its name that the host does not take",
            Self::NameStart => "a name that starts with a digit or `-`",
            Self::NameOver(_) => "a name that is too long with the host's prefix",
            Self::NameCollision => "a name that becomes another tool's once it is rewritten",
            Self::NoDescription => "no description",
            Self::EmptyDescription => "an empty description",
            Self::DescriptionOver(_) => "too many characters of description",
            Self::RootNotObject => "an input schema whose `type` is not `object`",
            Self::RootKeyword(words) => {
                &format!("{} at the root of its input schema", quoted(words))
            }
            Self::NoProperties => "an input schema without `properties`",
            Self::UndescribedRequired => "a `required` name that is not in `properties`",
            Self::ArgumentName => {
                "an argument name that is not 1 to 64 letters, digits, `_`, `.` and `-`"
            }
            Self::UntypedArgument => "an argument without a `type`",
            Self::UntypedPart => "a part of its input schema without a `type`",
            Self::Not2020 => "an input schema that is not valid JSON Schema 2020-12",
            Self::NotDraft7 => "an input schema that is not valid JSON Schema draft-07",
            Self::Keyword(words) => &quoted(words),
            Self::KeywordBesides(words) => &format!("a keyword other than {}", quoted(words)),
            Self::SchemaOver(..) => "too many bytes of input schema",
            Self::Dialect(name) => &format!("an input schema that declares {name}"),
            Self::AnyOfWithOthers => "`anyOf` beside another keyword",
            Self::TextFormat => "a `format` other than `date-time`",
            Self::HugeNumber => "a number at or past the limit of a 64-bit integer",
            Self::RepeatedChoice => "an `enum` that repeats a value or has none",
            Self::TypeList => "a list as a `type`",
            Self::MisplacedProperties => "`properties` on what is not an object",
            Self::FreeFormObject => "an object argument without properties",
            Self::ArrayWithoutItems => "an array without `items`",
            Self::BlankChoice => "an empty string in an `enum`",
            Self::NonTextChoice => "an `enum` for what is not a string",
            Self::Pattern(syntax) => &format!("a `pattern` {syntax}"),
            Self::Reference => "`$ref` in its input schema",
            Self::RecursiveReference => "a recursive `$ref` in its input schema",
            Self::OutputDialectBesides(names) => {
                &format!("an output schema whose `$schema` is none of {}", quoted(names))
            }
            Self::OutputPattern(syntax) => &format!("a `pattern` in its output schema {syntax}"),
            Self::OutputNotCompilable => "an output schema that Ajv cannot compile",
            Self::TextOver(_) | Self::LoneTextOver(_) | Self::TextOverAllowance(_) => {
                "too many characters of text"
            }
            Self::ContentOver(_) => "too many bytes of content",
            Self::BlankText => "a blank text block",
            Self::TextBesideStructure => "much more in its text than in its `structuredContent`",
            Self::ErrorStructure => {
                "`isError` and `structuredContent` that does not fit the `outputSchema`"
            }
            Self::ImageType => "an image that is not PNG, JPEG, GIF or WebP",
            Self::MislabelledImage => "an image whose data is not of its `mimeType`",
        };
        f.write_str(text)
    }
}
