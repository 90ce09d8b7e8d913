//! A message laid out over lines, with nothing respelled and the values at fault marked.

use std::{borrow::Cow, ops::Range, str::Utf8Chunk};

use super::{Part, label};
use crate::{
    lint::Finding,
    protocol::{Entry, Event, Payload, json},
    text::{Escaped, as_lines},
};

pub struct Listing<'a> {
    text: String,
    pub is_json: bool,
    /// Each finding about the message, and where in the text it points.
    marks: Vec<(&'a Finding, Range<usize>)>,
}

pub struct ListingLine<'a> {
    pub depth: usize,
    /// Safe to display.
    pub text: String,
    /// The text of a string that has escapes in it. Of the controls, only line ends and tabs stay.
    pub decoded: Option<String>,
    /// The line is part of a value at fault.
    pub marked: bool,
    /// The findings whose value starts here.
    pub findings: Vec<&'a Finding>,
}

impl<'a> Listing<'a> {
    /// The text of a part: its frame, its own message of a batch, or its line of stderr.
    pub fn source<'e>(entry: &'e Entry, part: &Part) -> Cow<'e, str> {
        let frame = match &entry.event {
            Event::Frame(frame) => frame,
            Event::Stderr(text) | Event::Dropped(text) | Event::Closed(text) | Event::Gap(text) => {
                return text.into();
            }
            Event::Started(start) => {
                let mut parts = label::start_parts(start).into_iter().skip(part.item.unwrap_or(0));
                return parts.next().map(|(_, text)| text).unwrap_or_default().into();
            }
            Event::Head => return "".into(),
        };
        let item = part.item.and_then(|item| match Payload::parse(frame) {
            Ok(Payload::Batch(items)) => Some(items.get(item)?.text().into()),
            _ => None,
        });
        item.unwrap_or_else(|| String::from_utf8_lossy(frame))
    }

    /// Of a row's `findings`, those on this part's line are marked.
    pub fn new(entry: &Entry, part: &Part, findings: &'a [Finding]) -> Self {
        let source = Self::source(entry, part);
        let is_json = entry.frame().is_some_and(|frame| Payload::parse(frame).is_ok());
        let text = match entry.frame() {
            Some(_) if is_json => json::compact(source.trim_start_matches('\u{feff}')),
            Some(frame) => exact(frame),
            None => source.into_owned(),
        };
        let item = part.item.map(|item| format!("/{item}")).unwrap_or_default();
        let mut own = findings.iter().filter(|finding| finding.line == part.line).peekable();
        let tree = own.peek().and_then(|_| json::Tree::parse(&text).ok());
        let marks = own.map(|finding| {
            let pointer = finding.pointer.strip_prefix(&item).unwrap_or("");
            // A finding about the whole message marks nothing.
            let value = tree.as_ref().map(|tree| json::locate(&text, tree, pointer));
            let value = value.filter(|value| value.start > 0);
            (finding, value.unwrap_or(0..0))
        });
        Self { marks: marks.collect(), text, is_json }
    }

    /// How many findings are about this message.
    pub fn findings(&self) -> usize {
        self.marks.len()
    }

    pub fn lines(&self) -> impl Iterator<Item = ListingLine<'a>> {
        let indented = self.is_json.then(|| json::lines(&self.text)).into_iter().flatten();
        let whole = json::Line { depth: 0, key: 0..0, rest: 0..self.text.len() };
        let plain = (!self.is_json && !self.text.is_empty()).then_some(whole);
        indented.chain(plain).map(|line| self.line(line))
    }

    fn line(&self, json::Line { depth, key, rest }: json::Line) -> ListingLine<'a> {
        let span = key.start..rest.end;
        let (key, value) = (&self.text[key], &self.text[rest]);
        let gap = if key.is_empty() { "" } else { " " };
        let starting = self.marks.iter().filter(|(_, value)| span.contains(&value.start));
        ListingLine {
            depth,
            text: format!("{}{gap}{}", Escaped(key), Escaped(value)),
            decoded: self.is_json.then(|| decoded(value)).flatten(),
            marked: self.marks.iter().any(|(_, at)| at.start < span.end && span.start < at.end),
            findings: starting.map(|(finding, _)| *finding).collect(),
        }
    }
}

fn decoded(value: &str) -> Option<String> {
    let value = Some(value.trim_end_matches(',')).filter(|value| value.contains('\\'))?;
    Some(as_lines(&serde_json::from_str::<String>(value).ok()?))
}

/// An entry's HTTP start line and headers, safe to display.
pub fn head(entry: &Entry) -> Vec<String> {
    let Some(http) = &entry.http else { return Vec::new() };
    let path = Escaped(http.path.as_deref().unwrap_or(""));
    let request = http.method.iter().map(|method| format!("{method} {path}"));
    let status = http.status.iter().map(|status| format!("HTTP {status}"));
    let event = http.event_id.iter().map(|id| format!("event id: {}", Escaped(id)));
    let headers =
        http.headers.iter().map(|(name, value)| format!("{name}: {}", exact(value.as_bytes())));
    request.chain(status).chain(event).chain(headers).collect()
}

/// Bytes as text, with controls and whatever is not UTF-8 spelled out.
pub fn exact(bytes: &[u8]) -> String {
    let spell =
        |chunk: Utf8Chunk| format!("{}{}", Escaped(chunk.valid()), chunk.invalid().escape_ascii());
    bytes.utf8_chunks().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{protocol::Side, timeline::tests::finding};

    fn listing<'a>(frame: &str, item: Option<usize>, findings: &'a [Finding]) -> Listing<'a> {
        let entry = Entry::new(Side::Server, Event::Frame(frame.to_owned().into()));
        Listing::new(&entry, &Part { line: 1, span: 0..0, item, size: 0 }, findings)
    }

    fn indented(listing: &Listing<'_>) -> String {
        let lines = listing.lines().map(|line| "  ".repeat(line.depth) + &line.text);
        lines.collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn any_json_is_laid_out_as_serde_would() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let value = json::tests::arbitrary(&mut rng, 5);
            assert_eq!(indented(&listing(&value.to_string(), None, &[])), format!("{value:#}"));
        }
    }

    #[test]
    fn nothing_is_respelled() {
        let text = indented(&listing(r#"{"\u0061":1.50, "a":1e999}"#, None, &[]));
        assert_eq!(text, "{\n  \"\\u0061\": 1.50,\n  \"a\": 1e999\n}");
        assert_eq!(indented(&listing("} not, {json", None, &[])), "} not, {json");
        assert_eq!(exact(b"\xef\xbb\xbf\xc3\xa9\xff\r"), r"\u{feff}é\xff\r");
    }

    #[test]
    fn the_value_at_fault_is_marked_within_its_own_message_of_a_batch() {
        let findings = [finding(1, "/1/b")];
        let listing = listing(r#"[{"b":0},{"a":1,"b":[2],"c":3}]"#, Some(1), &findings);
        let marked = listing.lines().filter(|line| line.marked);
        let marked: Vec<_> = marked.map(|line| (line.text, line.findings.len())).collect();
        assert_eq!(marked, [("\"b\": [".into(), 1), ("2".into(), 0), ("],".into(), 0)]);
    }
}
