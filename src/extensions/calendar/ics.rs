//! The syntax of iCalendar (RFC 5545, section 3.1): bytes in, components and properties out.

use std::{borrow::Cow, iter};

/// Real files nest four deep.
const MAX_DEPTH: usize = 16;

/// A `BEGIN` line and the properties that follow it.
pub struct Component<'a> {
    /// In upper case.
    pub kind: String,
    pub line: usize,
    /// Whether its `END` was there.
    pub closed: bool,
    pub properties: Vec<Property<'a>>,
}

/// One unfolded line: `NAME;PARAMETER=value:value`.
pub struct Property<'a> {
    text: Cow<'a, str>,
    name_end: usize,
    colon: usize,
}

/// The components in the order in which they begin, so that each follows its parent.
pub fn components(bytes: &[u8]) -> Result<Vec<Component<'_>>, String> {
    let mut all = Vec::<Component>::new();
    let mut open = Vec::<usize>::new();
    for (line, text) in unfolded(bytes) {
        let Some(property) = Property::new(text) else { continue };
        if property.is("BEGIN") {
            let kind = property.value().to_ascii_uppercase();
            // Nothing nests in its own kind, so this is the sibling of one that lacks its END.
            if let Some(depth) = open.iter().position(|&at| all[at].kind == kind) {
                open.truncate(depth);
            }
            if open.len() == MAX_DEPTH {
                return Err(format!("line {line} is nested more than {MAX_DEPTH} deep"));
            }
            open.push(all.len());
            all.push(Component { kind, line, closed: false, properties: Vec::new() });
        } else if property.is("END") {
            let ends = |&at: &usize| all[at].kind.eq_ignore_ascii_case(property.value());
            if let Some(depth) = open.iter().position(ends) {
                all[open[depth]].closed = true;
                open.truncate(depth);
            }
        } else if let Some(&at) = open.last() {
            all[at].properties.push(property);
        }
    }
    Ok(all)
}

/// Logical lines with their numbers. Folds are undone first, as they may split a character.
fn unfolded(bytes: &[u8]) -> impl Iterator<Item = (usize, Cow<'_, str>)> {
    let lines = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).split(|&b| b == b'\n');
    let mut lines = (1..)
        .zip(lines)
        .flat_map(|(number, line)| line.split(|&b| b == b'\r').map(move |line| (number, line)))
        .filter(|(_, line)| !line.is_empty())
        .peekable();
    iter::from_fn(move || {
        let (number, first) = lines.next()?;
        let mut line = Cow::Borrowed(first);
        while let Some((_, rest)) = lines.next_if(|(_, line)| matches!(line, [b' ' | b'\t', ..])) {
            line.to_mut().extend(&rest[1..]);
        }
        Some(match line {
            Cow::Borrowed(line) => (number, String::from_utf8_lossy(line)),
            Cow::Owned(line) => (number, String::from_utf8_lossy(&line).into_owned().into()),
        })
    })
}

impl<'a> Component<'a> {
    pub fn all(&self, name: &str) -> impl Iterator<Item = &Property<'a>> {
        self.properties.iter().filter(move |line| line.is(name) && !line.value().is_empty())
    }

    pub fn get(&self, name: &str) -> Option<&Property<'a>> {
        self.all(name).next()
    }

    pub fn require(&self, name: &str) -> Result<&Property<'a>, String> {
        self.get(name).ok_or_else(|| format!("it has no {name}"))
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.get(name).map(Property::value)
    }

    pub fn has_value(&self, name: &str, value: &str) -> bool {
        self.value(name).is_some_and(|found| found.eq_ignore_ascii_case(value))
    }
}

impl<'a> Property<'a> {
    fn new(text: Cow<'a, str>) -> Option<Self> {
        let name_end = text.find([';', ':'])?;
        let colon = text.find(unquoted(':')).or_else(|| text.rfind(':'))?;
        Some(Self { text, name_end, colon })
    }

    pub fn is(&self, name: &str) -> bool {
        self.text[..self.name_end].trim_end().eq_ignore_ascii_case(name)
    }

    pub fn line(&self) -> &str {
        &self.text
    }

    pub fn value(&self) -> &str {
        self.text[self.colon + 1..].trim()
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.value().split(',').map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        let parameters = self.text[self.name_end..self.colon].split(unquoted(';'));
        let mut pairs = parameters.filter_map(|parameter| parameter.split_once('='));
        let (_, value) = pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
        Some(value.trim().trim_matches('"'))
    }

    /// The value as TEXT, with its escapes undone.
    pub fn text(&self) -> String {
        let mut chars = self.value().chars().peekable();
        iter::from_fn(|| match chars.next()? {
            '\\' if chars.next_if(|c| matches!(c, 'n' | 'N')).is_some() => Some('\n'),
            '\\' => chars.next_if(|c| matches!(c, '\\' | ';' | ',' | ':' | '"')).or(Some('\\')),
            c => Some(c),
        })
        .collect()
    }
}

/// A pattern for `wanted` outside double quotes.
fn unquoted(wanted: char) -> impl FnMut(char) -> bool {
    let mut quoted = false;
    move |c| {
        quoted ^= c == '"';
        c == wanted && !quoted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_hide_separators_and_escapes_are_undone() {
        let property = Property::new(r#"x;A="1;B=2:3";b=4:a\,b\;\\n\nc:\d"#.into()).unwrap();
        assert!(property.is("X"));
        assert_eq!(property.parameter("a"), Some("1;B=2:3"));
        assert_eq!(property.parameter("B"), Some("4"));
        assert_eq!(property.text(), "a,b;\\n\nc:\\d");
    }

    #[test]
    fn a_fold_may_fall_between_any_two_bytes() {
        let line = "SUMMARY:Café ☕ at 9".as_bytes();
        for (at, fold) in (1..line.len()).zip(["\r\n ", "\n\t", "\r ", "\r\n\r\n "].iter().cycle())
        {
            let bytes = [b"BEGIN:VEVENT\n", &line[..at], fold.as_bytes(), &line[at..]].concat();
            assert_eq!(components(&bytes).unwrap()[0].value("summary"), Some("Café ☕ at 9"));
        }
    }

    #[test]
    fn deep_nesting_is_refused() {
        let text: String = (0..100).map(|n| format!("BEGIN:X{n}\n")).collect();
        assert_eq!(
            components(text.as_bytes()).err().unwrap(),
            "line 17 is nested more than 16 deep"
        );
    }
}
