//! Completes a line of the shell: commands, tools, arguments and listed values.

use std::sync::Arc;

use rustyline::{
    Context, Helper, completion::Completer, highlight::Highlighter, hint::Hinter,
    validate::Validator,
};

use super::listing::quoted;
use crate::{
    Revision,
    client::{
        catalog::{Item, Kind},
        schema::{Schema, as_typed},
    },
    protocol::shapes::METHODS,
    text::is_unsafe,
};

const COMMANDS: [&str; 6] = ["list", "help", "call", "watch", "exit", "prompt"];

pub struct Completions {
    pub items: Vec<Arc<Item>>,
    pub revision: Revision,
}

impl Completions {
    /// What may take the place of `word`, after the words `before` it.
    fn candidates(&self, before: &[&str], word: &str) -> Vec<String> {
        let items = || self.items.iter();
        let keys = |kind: Option<Kind>| {
            let items = items().filter(move |item| kind.is_none_or(|kind| item.kind == kind));
            items.map(|item| format!("{} ", quoted(&item.key)))
        };
        let kind = |word: &str| word.parse::<Kind>().ok();
        let words: Vec<_> = match before {
            [] => keys(None).chain(COMMANDS.map(|it| format!("{it} "))).collect(),
            ["help" | "run"] => keys(None).collect(),
            ["watch"] => keys(Some(Kind::Resources)).collect(),
            ["list"] => Kind::ALL.map(|kind| format!("{}s ", kind.noun())).into(),
            ["call"] => {
                let requests = METHODS.iter().filter(|it| it.result.is_some());
                let methods = requests.filter(|it| it.revisions.contains(self.revision));
                methods.map(|method| format!("{} ", method.name)).collect()
            }
            ["list", name] | [name] if kind(name).is_some() => keys(kind(name)).collect(),
            _ => {
                let named = |name: &&str| items().find(|it| it.key == name.trim_matches('\''));
                let item = before.iter().take(3).find_map(named);
                let is_given =
                    |it: &str| it.ends_with('=') && before.iter().any(|word| word.starts_with(it));
                let arguments = item.into_iter().flat_map(|item| arguments(item.schema(), word));
                arguments.filter(|it| !is_given(it)).collect()
            }
        };
        words.into_iter().filter(|it| it.starts_with(word) && !it.contains(is_unsafe)).collect()
    }
}

/// The names of the object that `word` leads into or, after `=`, the values of its last step.
fn arguments(schema: Schema<'_>, word: &str) -> Vec<String> {
    let descend = |path: &str| {
        let steps = path.split(['.', '[', ']']).filter(|step| !step.is_empty());
        steps.fold(schema.clone(), |schema, step| {
            step.parse().map_or_else(|_| schema.member(step), |at| schema.item(at))
        })
    };
    if let Some((name, _)) = word.split_once('=') {
        let schema = descend(name);
        let choices = schema.choices_or_items().into_iter().map(|(value, _)| as_typed(value));
        let booleans = ["true", "false"].into_iter().filter(|_| schema.types() == ["boolean"]);
        let values = choices.chain(booleans.map(String::from));
        return values.map(|value| format!("{name}={} ", quoted(&value))).collect();
    }
    let parent = &word[..word.rfind('.').map_or(0, |at| at + 1)];
    let names = descend(parent).properties().into_iter().map(|it| {
        format!("{parent}{}{}", it.name, if it.schema.properties().is_empty() { '=' } else { '.' })
    });
    names.collect()
}

impl Completer for Completions {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..at].rfind(' ').map_or(0, |space| space + 1);
        let before = Vec::from_iter(line[..start].split_whitespace());
        Ok((start, self.candidates(&before, &line[start..at])))
    }
}

impl Hinter for Completions {
    type Hint = String;
}

impl Highlighter for Completions {}
impl Validator for Completions {}
impl Helper for Completions {}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::protocol::json::RawBuf;

    #[test]
    fn tools_arguments_and_values_are_completed() {
        let properties = json!({
            "order": {"enum": ["asc", "any order", "\u{1b}[2J"]},
            "on": {"type": "boolean"},
            "page": {"properties": {"size": {"type": "integer"}}},
        });
        let tool = json!({"name": "look", "inputSchema": {"properties": properties}});
        let items = vec![Item::new(Kind::Tools, RawBuf::encode(&tool).unwrap()).into()];
        let completions = Completions { items, revision: Revision::LATEST };
        for (before, word, expected) in [
            (&[][..], "l", &["look ", "list "][..]),
            (&["list", "tools"], "", &["look "]),
            (&["call"], "tools/c", &["tools/call "]),
            (&["look", "on=true"], "", &["order=", "page."]),
            (&["look"], "page.s", &["page.size="]),
            (&["run", "look"], "order=", &["order=asc ", "order='any order' "]),
            (&["look"], "on=f", &["on=false "]),
        ] {
            assert_eq!(completions.candidates(before, word), expected);
        }
    }
}
