//! Which rows to show.

use std::{borrow::Cow, io};

use serde::{Deserialize, Deserializer};

use super::{Entries, Listing, Row, gist::legible};

/// The options of `show`, and the query of `view`'s page.
#[derive(Default, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Only this method, such as tools/call, or family, such as tools (repeatable)
    #[arg(long, short)]
    #[serde(deserialize_with = "one")]
    pub method: Vec<String>,
    /// Only errors, malformed frames and requests that were never answered
    #[arg(long)]
    pub errors: bool,
    /// Only rows with findings; with --errors, rows with either
    #[arg(long)]
    pub findings: bool,
    /// Only this connection
    #[arg(long, value_name = "NAME")]
    pub conn: Option<String>,
    /// Only rows whose messages or findings hold this text, in any letter case
    #[arg(long, value_name = "TEXT")]
    pub search: Option<String>,
}

fn one<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    String::deserialize(deserializer).map(|method| vec![method])
}

impl Filter {
    /// Whether a row passes everything but the search, which takes [`Self::finds`].
    pub fn admits(&self, row: &Row) -> bool {
        let is_of = |family: &String| {
            let family = family.trim_end_matches(['/', '*']);
            row.name.split_at_checked(family.len()).is_some_and(|(start, rest)| {
                start.eq_ignore_ascii_case(family) && (rest.is_empty() || rest.starts_with('/'))
            })
        };
        let is_trouble =
            (self.errors && row.failed()) || (self.findings && !row.findings.is_empty());
        (is_trouble || !(self.errors || self.findings))
            && (self.method.is_empty() || self.method.iter().any(is_of))
            && (self.conn.is_none() || self.conn.as_deref() == row.conn.as_deref())
    }

    /// Whether a row passes the search, which may read its messages.
    pub fn finds(&self, row: &Row, entries: &mut Entries) -> io::Result<bool> {
        let Some(wanted) = self.search.as_deref().map(str::to_lowercase) else { return Ok(true) };
        let holds = |text: &str| text.to_lowercase().contains(&wanted);
        if [&row.name, &row.subject, &row.answer].into_iter().any(|text| holds(text))
            || row.findings.iter().any(|finding| holds(finding.rule) || holds(&finding.message))
        {
            return Ok(true);
        }
        for part in &row.parts {
            let entry = entries.get(&part.span)?;
            let source = Listing::source(&entry, part);
            if holds(&source) || matches!(legible(&source), Cow::Owned(text) if holds(&text)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
