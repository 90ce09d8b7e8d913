//! URI templates with `{name}` and `{+name}` variables (RFC 6570, levels 1 and 2).

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::server::Object;

const SIMPLE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const RESERVED: &AsciiSet = &SIMPLE.remove(b'/').remove(b':').remove(b'@');

/// A URI without variables is a template too.
#[derive(Debug)]
pub struct Template {
    prefix: String,
    variables: Vec<Variable>,
}

#[derive(Debug)]
struct Variable {
    name: String,
    /// Written `{+name}`: it may span slashes.
    reserved: bool,
    /// The literal text up to the next variable.
    suffix: String,
}

impl Template {
    /// `None` if the template has an expression other than `{name}` and `{+name}`.
    pub fn parse(template: &str) -> Option<Self> {
        let mut pieces = template.split('{');
        let prefix = pieces.next()?.to_owned();
        let variables = pieces.map(|piece| {
            let (expression, suffix) = piece.split_once('}')?;
            let name = expression.strip_prefix('+').unwrap_or(expression);
            let is_name =
                !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            is_name.then(|| Variable {
                name: name.into(),
                reserved: name != expression,
                suffix: suffix.into(),
            })
        });
        Some(Self { prefix, variables: variables.collect::<Option<_>>()? })
    }

    pub fn variable_count(&self) -> usize {
        self.variables.len()
    }

    /// The variables' values, if the URI fits. Each ends where the text after it first appears.
    pub fn matches(&self, uri: &str) -> Option<Object> {
        let mut rest = uri.strip_prefix(&self.prefix)?;
        let mut values = Object::new();
        for (index, variable) in self.variables.iter().enumerate() {
            let (value, after) = if index + 1 == self.variables.len() {
                (rest.strip_suffix(&variable.suffix)?, "")
            } else {
                rest.split_once(&variable.suffix)?
            };
            rest = after;
            if value.is_empty() || (!variable.reserved && value.contains('/')) {
                return None;
            }
            let value = percent_decode_str(value).decode_utf8().ok()?;
            values.insert(variable.name.clone(), value.into());
        }
        rest.is_empty().then_some(values)
    }

    /// The URI with `value` for each variable.
    pub fn expand(&self, value: &str) -> String {
        let mut uri = self.prefix.clone();
        for Variable { reserved, suffix, .. } in &self.variables {
            uri.extend(utf8_percent_encode(value, if *reserved { RESERVED } else { SIMPLE }));
            uri.push_str(suffix);
        }
        uri
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn variables_stop_at_slashes_unless_reserved() {
        let template = Template::parse("repo://{owner}/files/{+path}.txt").unwrap();
        let values = template.matches("repo://a%20b/files/x/y.txt").unwrap();
        assert_eq!(json!(values), json!({ "owner": "a b", "path": "x/y" }));
        for misfit in ["repo://a/b/files/x.txt", "repo:///files/x.txt", "repo://a/files/x.md"] {
            assert_eq!(template.matches(misfit), None, "{misfit}");
        }
        assert!(Template::parse("search{?query}").is_none());
    }

    #[test]
    fn an_expansion_matches_with_its_value() {
        let mut rng = fastrand::Rng::with_seed(4);
        let templates =
            ["a://{v}", "a://x/{v}/y", "a://{+v}.md"].map(|text| Template::parse(text).unwrap());
        for template in templates.iter().cycle().take(3000) {
            let letters = ['a', '/', '%', ' ', '#', '.', 'é', '{', 'y'];
            let value: String = (0..rng.usize(1..8)).filter_map(|_| rng.choice(letters)).collect();
            assert_eq!(template.matches(&template.expand(&value)).unwrap()["v"], value);
        }
    }
}
