//! Rows and their messages as the page gets them.

use std::{io, mem};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    protocol::json::{self, Json, Tree},
    text::{clip, counted},
    timeline::{Capture, Listing, Part, Row, exact, head},
};

/// How much of a message is drawn. All of it can be downloaded.
const MAX_LINES: usize = 5000;
/// Past those lines, this many are drawn on each side of a finding's value.
const CONTEXT_LINES: usize = 20;
const MAX_TEXT_BYTES: usize = 64 << 10;
/// For a value without a space, such as base64.
const MAX_WORD_BYTES: usize = 1 << 10;
const MAX_EXACT_BYTES: usize = 64 << 10;
const MAX_IMAGES: usize = 20;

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
        "client": row.client,
        "name": row.name,
        "subject": row.subject,
        "outcome": row.outcome_text(),
        "failed": row.failed(),
        "status": row.status_text(),
        "answer": row.answer,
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
    let (lines, more) = drawn_lines(&listing);
    let source = Listing::source(entry, part);
    let may_have_images = source.contains("image") && !json::has_too_many_values(source.as_bytes());
    let tree = may_have_images.then(|| Tree::parse(&source).ok()).flatten().unwrap_or_default();
    let frame = entry.frame().map(|frame| {
        let start = &frame[..frame.len().min(MAX_EXACT_BYTES)];
        json!({ "text": exact(start), "size": frame.len(), "omitted": frame.len() - start.len() })
    });
    Ok(json!({
        "from": entry.from,
        "line": part.line,
        "head": head(entry),
        "json": listing.is_json,
        "lines": lines,
        "more": more,
        "images": Vec::from_iter(tree.all().filter_map(image).take(MAX_IMAGES)),
        "cut": entry.cut,
        "frame": frame,
    }))
}

/// The first lines and those around each finding, and whether more follow them.
fn drawn_lines(listing: &Listing<'_>) -> (Vec<Value>, bool) {
    let at_fault = listing.lines().enumerate().filter(|(_, line)| !line.findings.is_empty());
    let at_fault = Vec::from_iter(at_fault.map(|(index, _)| index).take(listing.findings()));
    let end = at_fault.last().map_or(0, |last| last + CONTEXT_LINES + 1).max(MAX_LINES);
    let is_drawn = |index: usize| {
        index < MAX_LINES || at_fault.iter().any(|at| at.abs_diff(index) <= CONTEXT_LINES)
    };
    let (mut lines, mut next) = (listing.lines().enumerate(), 0);
    let drawn = lines.by_ref().take(end).filter(|(index, _)| is_drawn(*index));
    let drawn = drawn.map(|(index, line)| {
        json!({
            "skipped": index - mem::replace(&mut next, index + 1),
            "depth": line.depth,
            "text": shortened(&line.text),
            "decoded": line.decoded.as_deref().map(shortened),
            "marked": line.marked,
            "findings": line.findings,
        })
    });
    (drawn.collect(), lines.next().is_some())
}

/// Leaves out the middle of a long text, since a traceback has its error at the end.
fn shortened(text: &str) -> String {
    let is_word = text.matches(' ').nth(1).is_none();
    let kept = if is_word { MAX_WORD_BYTES } else { MAX_TEXT_BYTES } / 2;
    let start = clip(text, kept);
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(kept))..];
    match text.len().saturating_sub(start.len() + end.len()) {
        0 => text.into(),
        omitted => {
            format!("{start} … {} in the download … {end}", counted(omitted as u64, "more byte"))
        }
    }
}

/// A content block or a resource as a `data:` URL, if it is an image.
fn image(value: &Json<'_>) -> Option<String> {
    let kind = value.get("mimeType").as_str().filter(|kind| kind.starts_with("image/"))?;
    let data = value.get("data").as_str().or(value.get("blob").as_str())?;
    Some(format!("data:{kind};base64,{data}"))
}
