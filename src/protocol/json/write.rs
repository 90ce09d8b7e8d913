//! Writes values as JSON text.

use serde_json::{Map, Value};

use crate::text;

/// Appends a value as serde_json would write it, but several times as fast where it has long text.
pub fn write(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::String(text) => write_string(text, out),
        Value::Array(items) => write_each(*b"[]", items, out, write),
        Value::Object(members) => write_object(members, out),
        // Neither a scalar nor a vector can fail.
        scalar => serde_json::to_writer(out, scalar).unwrap_or_default(),
    }
}

pub fn write_object(members: &Map<String, Value>, out: &mut Vec<u8>) {
    write_each(*b"{}", members, out, |(key, value), out| {
        json_escape_simd::escape_into(key, out);
        out.push(b':');
        write(value, out);
    });
}

/// The escaper reserves six times the text's length, so long text is given to it in pieces.
pub fn write_string(mut text: &str, out: &mut Vec<u8>) {
    const PIECE_BYTES: usize = 4 << 10;
    if text.len() <= PIECE_BYTES {
        return json_escape_simd::escape_into(text, out);
    }
    out.reserve(text.len() + text.len() / 16);
    out.push(b'"');
    let mut quoted = Vec::new();
    while !text.is_empty() {
        let piece = text::clip(text, PIECE_BYTES);
        quoted.clear();
        json_escape_simd::escape_into(piece, &mut quoted);
        out.extend_from_slice(&quoted[1..quoted.len() - 1]);
        text = &text[piece.len()..];
    }
    out.push(b'"');
}

/// Appends the items between these brackets, with commas.
pub fn write_each<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(close);
}
