//! Draws what a server offers: a line for each item, or one item in full.

use std::{fmt::Write, io};

use serde_json::Value;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{BOLD, DIM};
use crate::{
    client::{
        catalog::{Item, Kind},
        schema::{Property, Schema, as_typed},
    },
    text::{Escaped, as_lines},
};

const GAP: usize = 4;
/// A name or signature that is wider than this does not widen its column.
const MAX_COLUMN: usize = 60;
/// How wide a description may be where there is no terminal to fill.
const MAX_SUMMARY: usize = 120;
/// How deep nested arguments are explained, and how many in all.
const MAX_DEPTH: usize = 3;
const MAX_ARGUMENTS: usize = 500;

fn columns() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
}

/// A line for each item, which a terminal need not wrap.
pub fn table(items: &[Item]) -> String {
    let cells = |item: &Item| {
        [item.key.clone(), signature(item), summary(item), hints(item)]
            .map(|it| Escaped(&it).to_string())
    };
    let rows = Vec::from_iter(items.iter().map(cells));
    let widest = |at: usize, limit| {
        rows.iter().map(|row| row[at].width()).filter(|it| *it <= limit).max().unwrap_or(0)
    };
    let (names, hints, columns) = (widest(0, MAX_COLUMN), widest(3, MAX_COLUMN), columns());
    let room = columns.map(|columns| columns.saturating_sub(names + hints + 3 * GAP));
    let signatures = widest(1, usize::MAX).min(room.map_or(MAX_COLUMN, |room| room / 2));
    let summaries = widest(2, usize::MAX).min(room.map_or(MAX_SUMMARY, |room| room - signatures));
    let line = |[name, signature, summary, hints]: &[String; 4]| {
        let signature = cut(signature, if columns.is_some() { signatures } else { usize::MAX });
        let summary = cut(
            summary,
            summaries.saturating_sub(room.map_or(0, |_| name.width().saturating_sub(names))),
        );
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

fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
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
    let effect = [("readOnlyHint", "read-only"), ("destructiveHint", "destructive")]
        .into_iter()
        .find(|it| is(it.0));
    let hints = [
        effect.map(|it| it.1),
        item.needs_task().then_some("task"),
        item.value["mimeType"].as_str(),
    ];
    Vec::from_iter(hints.into_iter().flatten()).join(" ")
}

/// All about one item. Its example command stands between `before` and `after`.
pub fn explanation(item: &Item, before: &str, after: &str) -> String {
    let title = item.value["title"].as_str().or(item.value["annotations"]["title"].as_str());
    let labels = [title.unwrap_or_default(), &hints(item)]
        .into_iter()
        .filter(|it| !it.is_empty())
        .map(|it| format!("    {}", Escaped(it)))
        .collect::<String>();
    let mut text = format!("{BOLD}{}{BOLD:#}{DIM}{labels}{DIM:#}\n", Escaped(&item.key));
    text.extend(item.value["description"].as_str().map(|it| wrapped(it, "") + "\n"));
    for (heading, schema) in
        [("Arguments", item.schema()), ("Result", Schema::new(&item.value["outputSchema"]))]
    {
        let mut entries = Vec::new();
        explain_members(&schema, "", 0, &mut entries);
        if !entries.is_empty() {
            let _ = writeln!(text, "\n{BOLD}{heading}:{BOLD:#}\n{}", entries.join("\n"));
        }
    }
    let mut words = vec![item.key.clone()];
    if item.kind == Kind::Prompts {
        words.insert(0, item.kind.noun().into());
    }
    example(&item.schema(), "", 0, &mut words);
    let command = format!(
        "{before}{} {after}",
        Vec::from_iter(words.iter().map(|word| quoted(word))).join(" ")
    );
    format!("{text}\n{BOLD}Example:{BOLD:#}\n  {}", Escaped(command.trim_end()))
}

/// A word as a shell has to be given it. Of `NAME=VALUE`, each half is quoted by itself.
pub fn quoted(word: &str) -> String {
    let quote = |text: &str| match text
        .contains(|c: char| !c.is_alphanumeric() && !"_-+./:,@%".contains(c))
    {
        true => format!("'{}'", text.replace('\'', r"'\''")),
        false => text.into(),
    };
    word.split_once('=')
        .map_or_else(|| quote(word), |(name, value)| format!("{}={}", quote(name), quote(value)))
}

fn wrapped(text: &str, indent: &str) -> String {
    let text = as_lines(textwrap::dedent(text).trim());
    let options = textwrap::Options::new(columns().unwrap_or(100).min(100)).break_words(false);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&text, options.initial_indent(indent).subsequent_indent(indent))
}

fn explain_members(schema: &Schema<'_>, prefix: &str, depth: usize, entries: &mut Vec<String>) {
    if depth > MAX_DEPTH || depth > 0 && entries.len() > MAX_ARGUMENTS {
        return;
    }
    for Property { name, schema, is_required } in schema.properties() {
        let (path, label, item) = (format!("{prefix}{name}"), schema.label(), schema.item(0));
        let mut facts = vec![label.clone()];
        facts.extend(is_required.then(|| "required".into()));
        facts.extend(schema.text("format").map(String::from));
        facts.extend(schema.default().map(|value| format!("default {value}")));
        let mut entry =
            format!("  {BOLD}{}{BOLD:#}: {}", Escaped(&path), Escaped(&facts.join(", ")));
        let choices = [schema.choices(), item.choices()].concat();
        let choices = Vec::from_iter(choices.iter().map(|(value, _)| as_typed(value)));
        let choices = (!label.contains(&choices.join("|")))
            .then(|| format!("Values: {}", choices.join(", ")));
        let paragraphs = schema.text("description").into_iter().chain(choices.as_deref());
        entry.extend(paragraphs.map(|text| format!("\n{}", wrapped(text, "      "))));
        entries.push(entry);
        explain_members(&schema, &format!("{path}."), depth + 1, entries);
        explain_members(&item, &format!("{path}.0."), depth + 1, entries);
    }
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
        let known = schema.default().or(schema.choices().first().map(|choice| choice.0));
        let may_nest =
            depth < MAX_DEPTH && words.len() < MAX_ARGUMENTS && !schema.properties().is_empty();
        let value = match (known, schema.types().first().copied()) {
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
        words.push(format!("{path}={}{value}", if value.starts_with('@') { "@" } else { "" }));
    }
}
