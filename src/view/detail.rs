//! Rows and their messages as the page gets them.

use std::io;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    text::clip,
    timeline::{Capture, Listing, Part, Row, exact, head},
};

/// How much of a message is drawn. All of it can be downloaded.
const MAX_LINES: usize = 5000;
const MAX_LINE_BYTES: usize = 4 << 10;
const MAX_EXACT_BYTES: usize = 64 << 10;

/// Milliseconds since the epoch, as JavaScript counts time.
pub fn millis(time: Timestamp) -> f64 {
    time.as_microsecond() as f64 / 1e3
}

pub fn row(number: usize, row: &Row) -> Value {
    json!({
        "number": number,
        "line": row.line,
        "kind": row.kind,
        "from": row.from,
        "conn": row.conn,
        "name": row.name,
        "subject": row.subject,
        "outcome": row.outcome_text(),
        "failed": row.failed(),
        "answer": row.answer_text(),
        "start": row.start.map(millis),
        "took": row.took().map(|took| took.as_secs_f64() * 1e3),
        "size": row.parts.iter().map(|part| part.size).fold(0, u64::saturating_add),
        "injected": row.injected,
        "findings": row.findings,
    })
}

/// One of a row's entries in full.
pub fn part(capture: &Capture, row: &Row, part: &Part) -> io::Result<Value> {
    let entry = &capture.entry(&part.span)?;
    let listing = Listing::new(entry, part, &row.findings);
    let mut lines = listing.lines();
    let drawn = lines.by_ref().take(MAX_LINES).map(|line| {
        let text = clip(&line.text, MAX_LINE_BYTES);
        json!({
            "depth": line.depth,
            "text": text,
            "omitted": line.text.len() - text.len(),
            "marked": line.marked,
            "findings": line.findings,
        })
    });
    let drawn: Vec<_> = drawn.collect();
    let frame = entry.frame().map(|frame| {
        let start = &frame[..frame.len().min(MAX_EXACT_BYTES)];
        json!({ "text": exact(start), "size": frame.len(), "omitted": frame.len() - start.len() })
    });
    Ok(json!({
        "from": entry.from,
        "line": part.line,
        "head": head(entry),
        "json": listing.is_json,
        "lines": drawn,
        "more": lines.next().is_some(),
        "cut": entry.cut,
        "frame": frame,
    }))
}
