//! Checks arguments against their declared schema. An error names the field, and never its value.

use jsonschema::{
    ValidationError,
    error::{TypeKind, ValidationErrorKind as Kind},
};
use serde_json::Value;

use crate::{
    protocol::json,
    server::{
        Result,
        decode::{ENCODED_TWICE, bad_arguments, join},
    },
};

pub struct Validator(jsonschema::Validator);

impl Validator {
    /// The error follows the name of the part whose schema it is.
    pub fn new(schema: &Value) -> Result<Self, String> {
        let options = jsonschema::options().offline().should_validate_formats(true);
        let compiled = options.build(schema).map(Self);
        compiled.map_err(|error| format!("has a schema that is not valid ({error}), so mend it"))
    }

    pub fn check(&self, arguments: &Value) -> Result<()> {
        self.fault("arguments", arguments)
            .map_or(Ok(()), |(path, fault)| Err(bad_arguments(&path, &fault)))
    }

    /// The path at fault, starting with `root`, and the rest of a sentence about it.
    pub fn fault(&self, root: &str, value: &Value) -> Option<(String, String)> {
        if self.0.is_valid(value) {
            return None;
        }
        self.0.validate(value).err().map(|error| explain(root, &error))
    }
}

fn explain(root: &str, error: &ValidationError<'_>) -> (String, String) {
    let path = path_of(root, error);
    let fault = match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            return explain_variants(root, error, context);
        }
        Kind::Required { property } => {
            return (join(&path, property.as_str().unwrap_or_default()), "is required".into());
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected }
            if let Some(key) = unexpected.first() =>
        {
            return (join(&path, key), "is unknown; leave it out".into());
        }
        Kind::Type { kind } => wrong_type(kind, error.instance()),
        Kind::Enum { .. } | Kind::Constant { .. } => one_of([error]),
        Kind::Pattern { pattern } => format!("must match {pattern}"),
        Kind::Format { format } => format!("must be in the format `{format}`"),
        _ => match error.masked_with("").to_string().strip_prefix(' ') {
            Some(fault) => fault.into(),
            None => format!("does not meet the schema's `{}`", error.kind().keyword()),
        },
    };
    (path, fault)
}

/// Explains the variant that the value was meant to be: one whose type and tag it has.
fn explain_variants(
    root: &str,
    whole: &ValidationError<'_>,
    variants: &[Vec<ValidationError<'static>>],
) -> (String, String) {
    let is_whole = |error: &ValidationError<'_>| error.instance_path() == whole.instance_path();
    let has_type = |errors: &&Vec<ValidationError<'_>>| {
        !errors.iter().any(|error| matches!(error.kind(), Kind::Type { .. }) && is_whole(error))
    };
    let is_tag = |error: &&ValidationError<'_>| match error.kind() {
        Kind::Enum { .. } => is_whole(error),
        kind => matches!(kind, Kind::Constant { .. }),
    };
    let typed = || variants.iter().filter(has_type);
    let tagged = typed().filter(|errors| !errors.iter().any(|error| is_tag(&error)));
    let tags = || typed().filter_map(|errors| errors.iter().find(is_tag));
    match (tagged.min_by_key(|errors| errors.len()), tags().next()) {
        (None, Some(tag)) => (path_of(root, tag), one_of(tags())),
        (meant, _) => match meant.or(variants.first()).and_then(|errors| errors.first()) {
            Some(error) => explain(root, error),
            None => (path_of(root, whole), "fits none of its variants".into()),
        },
    }
}

fn one_of<'a>(errors: impl IntoIterator<Item = &'a ValidationError<'a>>) -> String {
    let choices = errors.into_iter().flat_map(|error| match error.kind() {
        Kind::Enum { options } => options.as_array().map_or(&[][..], Vec::as_slice),
        Kind::Constant { expected_value } => std::slice::from_ref(&**expected_value),
        _ => &[],
    });
    let choices = choices.filter(|choice| !choice.is_null()).map(Value::to_string);
    format!("must be one of {}", Vec::from_iter(choices).join(", "))
}

fn wrong_type(expected: &TypeKind, given: &Value) -> String {
    let names: Vec<_> = match expected {
        TypeKind::Single(kind) => vec![kind.to_string()],
        TypeKind::Multiple(kinds) => {
            kinds.iter().map(|kind| kind.to_string()).filter(|name| name != "null").collect()
        }
    };
    let article = if names.concat().starts_with(['a', 'i', 'o']) { "an" } else { "a" };
    let given = match given {
        Value::String(text) if text.starts_with(['{', '[']) => ENCODED_TWICE,
        Value::String(_) => "a string",
        Value::Number(number) if number.is_f64() => "a fraction",
        Value::Number(_) => "a number",
        Value::Bool(_) => "a boolean",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
        Value::Null => "null",
    };
    format!("must be {article} {}, not {given}", names.join(" or "))
}

fn path_of(root: &str, error: &ValidationError<'_>) -> String {
    error.instance_path().as_str().split('/').skip(1).fold(root.into(), |path, token| {
        match token.parse::<usize>() {
            Ok(index) => format!("{path}[{index}]"),
            Err(_) => join(&path, &json::pointer_key(token)),
        }
    })
}
