//! Draws what hosts make of a server: a line or two for each, and one host tool by tool.

use std::{cmp::Reverse, collections::BTreeSet, fmt};

use serde::Serialize;

use crate::{
    hosts::{Catalogue, HOSTS, Host, Note, Reading, ToolReading},
    text::{Escaped, clip, counted},
};

/// How many of the largest tools are named, and how many causes of one effect in the summary.
const LARGEST: usize = 3;
const SUMMARY_CAUSES: usize = 5;
const MAX_NAME_BYTES: usize = 200;

/// What hosts make of one server's tools.
#[derive(Serialize)]
pub struct Outlook {
    /// The capture or server that listed them.
    file: String,
    tools: usize,
    /// Of all their definitions, as compact JSON.
    bytes: usize,
    largest: Vec<(String, usize)>,
    /// One for each host, or only for the one that is shown tool by tool.
    readings: Vec<Reading>,
    #[serde(skip)]
    chosen: Option<&'static Host>,
}

impl Outlook {
    /// `server` is the server's name in the hosts' settings, if that is known.
    pub fn new(
        file: String,
        catalogue: &Catalogue,
        chosen: Option<&'static Host>,
        server: Option<&str>,
    ) -> Self {
        let mut largest =
            Vec::from_iter(catalogue.tools.iter().map(|tool| (tool.name().to_owned(), tool.bytes)));
        largest.sort_by_key(|(_, bytes)| Reverse(*bytes));
        largest.truncate(LARGEST);
        let hosts = HOSTS.iter().filter(|host| chosen.is_none_or(|chosen| chosen == **host));
        let readings = hosts.map(|host| Reading::new(host, catalogue, server)).collect();
        Self {
            file,
            tools: catalogue.tools.len(),
            bytes: catalogue.bytes,
            largest,
            readings,
            chosen,
        }
    }

    /// The rows of the summary, as labels and texts. There are none for a server without tools.
    fn rows(&self) -> Vec<(&'static str, String)> {
        if self.tools == 0 {
            return Vec::new();
        }
        let largest =
            self.largest.iter().map(|(name, bytes)| format!("{} {}", shown(name), size(*bytes)));
        let total = format!("{} in {}", size(self.bytes), counted(self.tools as u64, "tool"));
        let mut rows = vec![(
            "definitions",
            format!("{total}; the largest: {}", Vec::from_iter(largest).join(", ")),
        )];
        for reading in &self.readings {
            let mut lines = effects(reading.all_notes(), SUMMARY_CAUSES);
            if lines.is_empty() {
                lines.push(
                    if reading.is_known { "nothing known against it" } else { "unknown" }.into(),
                );
            }
            rows.extend([reading.host].into_iter().chain(std::iter::repeat("")).zip(lines));
        }
        rows
    }

    /// What the chosen host does to each tool, and where that was read. Empty if none was chosen.
    fn by_tool(&self) -> String {
        let Some((host, reading)) = self.chosen.zip(self.readings.first()) else {
            return String::new();
        };
        if self.tools == 0 {
            return format!(
                "No tool was listed in {}, so what {} makes of them is unknown.\n\n",
                Escaped(&self.file),
                host.title
            );
        }
        let tool = |ToolReading { name, model_name, notes }: &ToolReading| {
            let renamed = model_name.as_deref().map(|name| format!(" → {}", shown(name)));
            let lines = effects(notes.iter().map(|note| (None, note)), usize::MAX);
            let lines: String = lines.iter().map(|line| format!("    {line}\n")).collect();
            format!("  {}{}\n{lines}", shown(name), renamed.unwrap_or_default())
        };
        let sources = BTreeSet::from_iter(
            reading.all_notes().map(|(_, note)| (note.fact.source.date, note.fact.source.link)),
        );
        let sources = sources.iter().map(|(date, link)| format!("  as of {date}: {link}\n"));
        let body: String = reading.tools.iter().map(tool).chain(sources).collect();
        format!(
            "What {} makes of each tool, if it knows the server as `{}`:\n{body}\n",
            host.title,
            shown(&reading.server)
        )
    }
}

impl fmt::Display for Outlook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.rows();
        rows.iter().try_for_each(|(label, text)| writeln!(f, "{label:26}{text}"))?;
        write!(f, "{}{}", if rows.is_empty() { "" } else { "\n" }, self.by_tool())
    }
}

/// A line for each effect, the worst first, with its causes and how many tools have them.
fn effects<'a>(
    notes: impl Iterator<Item = (Option<usize>, &'a Note)>,
    max_causes: usize,
) -> Vec<String> {
    let mut notes = Vec::from_iter(notes);
    notes.sort_by_key(|(_, note)| note.rank());
    let line = |alike: &[(Option<usize>, &Note)]| {
        let causes =
            BTreeSet::from_iter(alike.iter().map(|(_, note)| note.with_limit(&note.cause)));
        let more = if causes.len() > max_causes { ", …" } else { "" };
        let causes = Vec::from_iter(causes.into_iter().take(max_causes)).join(", ");
        let tools = BTreeSet::from_iter(alike.iter().filter_map(|(tool, _)| *tool)).len() as u64;
        let tools =
            if tools > 0 { format!(" ({})", counted(tools, "tool")) } else { String::new() };
        format!("{}: {causes}{more}{tools}", alike[0].1.effect())
    };
    notes.chunk_by(|(_, a), (_, b)| a.rank() == b.rank()).map(line).collect()
}

fn shown(name: &str) -> Escaped<'_> {
    Escaped(clip(name, MAX_NAME_BYTES))
}

fn size(bytes: usize) -> String {
    format!("{:.1} kB", bytes as f64 / 1000.0)
}
