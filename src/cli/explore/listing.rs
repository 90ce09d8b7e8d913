//! Draws what a server offers: a line for each item, or one item in full.

use std::sync::Arc;

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::{
    cli::terminal::{BOLD, DIM, columns, fill, fit},
    client::{
        catalog::{Item, Kind},
        schema::{MAX_DEPTH, MAX_FIELDS, Property, Schema, as_typed},
    },
    text::{Escaped, as_lines},
};

const GAP: usize = 4;
/// A name or signature that is wider than this does not widen its column.
const MAX_COLUMN: usize = 60;
/// How wide a description may be where there is no terminal to fill.
const MAX_SUMMARY: usize = 120;

/// A line for each item, which a terminal need not wrap.
pub fn table(items: &[Arc<Item>]) -> String {
    let cells = |item: &Arc<Item>| [item.key.clone(), signature(item), summary(item), hints(item)];
    let rows = items.iter().map(|item| cells(item).map(|cell| Escaped(&cell).to_string()));
    let rows = Vec::from_iter(rows);
    let widest = |at: usize, limit| {
        rows.iter().map(|row| row[at].width()).filter(|it| *it <= limit).max().unwrap_or(0)
    };
    let (names, hints, columns) = (widest(0, MAX_COLUMN), widest(3, MAX_COLUMN), columns());
    let room = columns.map(|columns| columns.saturating_sub(names + hints + 3 * GAP));
    let signatures = widest(1, usize::MAX).min(room.map_or(MAX_COLUMN, |room| room / 2));
    let summaries = widest(2, usize::MAX).min(room.map_or(MAX_SUMMARY, |room| room - signatures));
    let line = |[name, signature, summary, hints]: &[String; 4]| {
        let signature = fit(signature, columns.and(Some(signatures)));
        let overhang = room.map_or(0, |_| name.width().saturating_sub(names));
        let summary = fit(summary, Some(summaries.saturating_sub(overhang)));
        let rest =
            [pad(name, names), pad(&signature, signatures), pad(&summary, summaries)].concat();
        match &rest[name.len()..] {
            rest if hints.is_empty() => format!("{BOLD}{name}{BOLD:#}{}", rest.trim_end()),
            rest => format!("{BOLD}{name}{BOLD:#}{rest}{DIM}{hints}{DIM:#}"),
        }
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}

/// The text and the gap to the next column. An empty column takes no room.
fn pad(text: &str, width: usize) -> String {
    let gap = if width == 0 && text.is_empty() { 0 } else { GAP };
    format!("{text}{:1$}", "", width.saturating_sub(text.width()) + gap)
}

fn signature(item: &Item) -> String {
    if item.kind == Kind::Resources {
        return item.value["name"].as_str().unwrap_or_default().into();
    }
    let mut properties = item.schema().properties();
    properties.sort_by_key(|property| !property.is_required);
    let word = |Property { name, schema, is_required }| {
        let kind = (item.kind == Kind::Tools).then(|| format!(":{}", schema.label()));
        format!("{name}{}{}", if is_required { "" } else { "?" }, kind.unwrap_or_default())
    };
    Vec::from_iter(properties.into_iter().map(word)).join(" ")
}

/// The first sentence of the description.
fn summary(item: &Item) -> String {
    let text = ["description", "title"].iter().find_map(|key| item.value[key].as_str());
    let paragraph =
        text.unwrap_or_default().trim().lines().take_while(|line| !line.trim().is_empty());
    let text = Vec::from_iter(paragraph.flat_map(str::split_whitespace)).join(" ");
    let ends = |at: &usize| {
        text[at + 2..].starts_with(char::is_uppercase) && !text[..*at].ends_with("e.g")
    };
    let end = text.match_indices(". ").map(|(at, _)| at).find(ends);
    text[..end.map_or(text.len(), |at| at + 1)].into()
}

fn hints(item: &Item) -> String {
    let is = |hint| item.value["annotations"][hint] == true;
    let destructive = is("destructiveHint").then_some("destructive");
    let effect = is("readOnlyHint").then_some("read-only").or(destructive);
    let hints = [effect, item.needs_task().then_some("task"), item.value["mimeType"].as_str()];
    Vec::from_iter(hints.into_iter().flatten()).join(" ")
}

/// All about one item. Its example command stands between `before` and `after`.
pub fn explanation(item: &Item, before: &str, after: &str) -> String {
    let title = item.value["title"].as_str().or(item.value["annotations"]["title"].as_str());
    let labels = [title.unwrap_or_default().into(), hints(item)].into_iter();
    let labels: String =
        labels.filter(|it| !it.is_empty()).map(|it| format!("    {}", Escaped(&it))).collect();
    let mut text = format!("{BOLD}{}{BOLD:#}{DIM}{labels}{DIM:#}\n", Escaped(&item.key));
    text.extend(item.value["description"].as_str().map(|it| wrapped(it, 0) + "\n"));
    let schemas = [("Arguments", &item.schema), ("Result", &item.value["outputSchema"])];
    for (heading, schema) in schemas {
        let entries = String::from_iter(Schema::new(schema).fields(".0").iter().map(entry));
        if !entries.is_empty() {
            text += &format!("\n{BOLD}{heading}:{BOLD:#}\n{entries}");
        }
    }
    let mut words = Vec::from_iter((item.kind == Kind::Prompts).then(|| "prompt".into()));
    words.push(quoted(&item.key));
    example(&item.schema(), "", 0, &mut words);
    let command = format!("{before}{} {after}", words.join(" "));
    format!("{text}\n{BOLD}Example:{BOLD:#}\n  {}", Escaped(command.trim_end()))
}

/// A word as a shell has to be given it. Of `NAME=VALUE`, each half is quoted by itself.
pub fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-+./:,@%".contains(c);
    let quote = |text: &str| match text.chars().all(is_plain) && !word.is_empty() {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    };
    word.split_once('=')
        .map_or_else(|| quote(word), |(name, value)| format!("{}={}", quote(name), quote(value)))
}

fn wrapped(text: &str, indent: usize) -> String {
    let width = columns().unwrap_or(100).min(100);
    fill(&as_lines(textwrap::dedent(text).trim()), Some(width), indent, indent)
}

/// Explains one argument, or one member of a result.
fn entry((path, Property { schema, is_required, .. }): &(String, Property<'_>)) -> String {
    let mut facts = vec![schema.label()];
    facts.extend(is_required.then(|| "required".into()));
    facts.extend(schema.text("format").map(String::from));
    facts.extend(schema.default().map(|value| format!("default {value}")));
    let mut entry = format!("  {BOLD}{}{BOLD:#}: {}\n", Escaped(path), Escaped(&facts.join(", ")));
    entry.extend(schema.text("description").map(|text| wrapped(text, 6) + "\n"));
    let choices = Vec::from_iter(schema.choices_or_items().iter().map(|it| as_typed(it.0)));
    if !schema.label().contains(&choices.join("|")) {
        entry += &(wrapped(&format!("Values: {}", choices.join(", ")), 6) + "\n");
    }
    entry
}

/// Adds a word for each required member or, where none is, for the first.
fn example(schema: &Schema<'_>, prefix: &str, depth: usize, words: &mut Vec<String>) {
    let mut properties = schema.properties();
    if properties.iter().any(|property| property.is_required) {
        properties.retain(|property| property.is_required);
    } else {
        properties.truncate(1);
    }
    for Property { name, mut schema, .. } in properties {
        let mut path = format!("{prefix}{name}");
        if schema.types().first() == Some(&"array") {
            schema = schema.item(0);
            path += if schema.types().first() == Some(&"object") { ".0" } else { "" };
        }
        let may_nest =
            depth < MAX_DEPTH && words.len() < MAX_FIELDS && !schema.properties().is_empty();
        let value = match (schema.suggestion(), schema.types().first().copied()) {
            (None | Some(Value::Object(_)), Some("object")) if may_nest => {
                example(&schema, &format!("{path}."), depth + 1, words);
                continue;
            }
            (Some(value), _) => as_typed(value),
            (_, Some("integer" | "number")) => "1".into(),
            (_, Some("boolean")) => "true".into(),
            (_, Some("object")) => "{}".into(),
            (_, Some("array")) => "[]".into(),
            _ => name.to_uppercase(),
        };
        // A value that starts with `@` would name a file.
        let escape = if value.starts_with('@') { "@" } else { "" };
        words.push(quoted(&format!("{path}={escape}{value}")));
    }
}
