//! URI templates with `{name}` and `{+name}` variables (RFC 6570, levels 1 and 2).

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::server::Object;

const SIMPLE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const RESERVED: &AsciiSet = &SIMPLE.remove(b'/').remove(b':').remove(b'@');

/// A URI without variables is a template too.
pub struct Template(pub String);

impl Template {
    /// Each expression, such as `+path`, with the literal text that follows it.
    fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split('{').skip(1).map(|piece| piece.split_once('}').unwrap_or_default())
    }

    fn prefix(&self) -> &str {
        self.0.split('{').next().unwrap_or_default()
    }

    pub fn variable_count(&self) -> usize {
        self.variables().count()
    }

    /// Whether every expression is a `{name}` or a `{+name}`.
    pub fn is_supported(&self) -> bool {
        self.variables().all(|(expression, _)| {
            let name = expression.strip_prefix('+').unwrap_or(expression);
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        })
    }

    /// The variables' values, if the URI fits. Each ends where the text after it first appears.
    pub fn matches(&self, uri: &str) -> Option<Object> {
        let mut rest = uri.strip_prefix(self.prefix())?;
        let (mut variables, mut values) = (self.variables().peekable(), Object::new());
        while let Some((expression, suffix)) = variables.next() {
            let value;
            (value, rest) = match variables.peek() {
                Some(_) => rest.split_once(suffix)?,
                None => (rest.strip_suffix(suffix)?, ""),
            };
            if value.is_empty() || (value.contains('/') && !expression.starts_with('+')) {
                return None;
            }
            let value = percent_decode_str(value).decode_utf8().ok()?;
            values.insert(expression.trim_start_matches('+').into(), value.into());
        }
        rest.is_empty().then_some(values)
    }

    /// The URI with `value` for each variable.
    pub fn expand(&self, value: &str) -> String {
        self.variables().fold(self.prefix().into(), |uri, (expression, suffix)| {
            let escaped = if expression.starts_with('+') { RESERVED } else { SIMPLE };
            format!("{uri}{}{suffix}", utf8_percent_encode(value, escaped))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn variables_stop_at_slashes_unless_reserved() {
        let template = Template("repo://{owner}/files/{+path}.txt".into());
        let values = template.matches("repo://a%20b/files/x/y.txt").unwrap();
        assert_eq!(json!(values), json!({ "owner": "a b", "path": "x/y" }));
        for misfit in ["repo://a/b/files/x.txt", "repo:///files/x.txt", "repo://a/files/x.md"] {
            assert_eq!(template.matches(misfit), None, "{misfit}");
        }
        assert!(template.is_supported() && !Template("search{?query}".into()).is_supported());
    }

    #[test]
    fn an_expansion_matches_with_its_value() {
        let mut rng = fastrand::Rng::with_seed(4);
        let templates = ["a://{v}", "a://x/{v}/y", "a://{+v}.md"].map(|text| Template(text.into()));
        for template in templates.iter().cycle().take(3000) {
            let letters = ['a', '/', '%', ' ', '#', '.', 'é', '{', 'y'];
            let value: String = (0..rng.usize(1..8)).filter_map(|_| rng.choice(letters)).collect();
            assert_eq!(template.matches(&template.expand(&value)).unwrap()["v"], value);
        }
    }
}
