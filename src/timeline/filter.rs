//! Which rows to show.

use std::io;

use serde::{Deserialize, Deserializer};

use super::{Capture, Listing, ListingLine, Row, head};
use crate::lint::Finding;

/// The options of `show`, and the query of `view`'s page.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Methods, or families of them such as `tools`. Without any, all pass.
    #[serde(deserialize_with = "one")]
    pub method: Vec<String>,
    /// With both of these, a row passes if it has failed or has findings.
    pub errors: bool,
    pub findings: bool,
    pub conn: Option<String>,
    pub client: Option<String>,
    /// Leaves out the rows that are [routine](Row::is_routine).
    pub folds: bool,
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
            && (self.client.is_none() || self.client.as_deref() == row.client.as_deref())
            && !(self.folds && row.is_routine())
    }

    /// Whether a row passes the search, in any text that is shown of it or its messages.
    pub fn finds(&self, row: &Row, capture: &Capture) -> io::Result<bool> {
        let Some(wanted) = self.search.as_deref().map(str::to_lowercase) else { return Ok(true) };
        let holds = |text: &str| text.to_lowercase().contains(&wanted);
        let finding = |finding: &Finding| holds(finding.rule) || holds(&finding.message);
        if holds(&format!("{} {}", row.name, row.subject))
            || holds(&format!("{} {}", row.outcome_text().unwrap_or(""), row.answer_text()))
            || row.client.as_deref().is_some_and(holds)
            || row.findings.iter().any(finding)
        {
            return Ok(true);
        }
        for part in &row.parts {
            let entry = capture.entry(&part.span)?;
            let source = Listing::source(&entry, part);
            // Laying a message out only undoes escapes and puts a space after each key.
            let may_differ = source.contains('\\') || wanted.contains(": ");
            let line =
                |line: ListingLine| holds(&line.text) || line.decoded.is_some_and(|it| holds(&it));
            if holds(&source)
                || head(&entry).iter().any(|line| holds(line))
                || may_differ && Listing::new(&entry, part, &[]).lines().any(line)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
