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
pub struct HostReport {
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

impl HostReport {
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
        let (tools, bytes) = (catalogue.tools.len(), catalogue.bytes);
        Self { file, tools, bytes, largest, readings, chosen }
    }
}

impl fmt::Display for HostReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.tools == 0 {
            let Some(Host { title, .. }) = self.chosen else { return Ok(()) };
            let file = Escaped(&self.file);
            return writeln!(
                f,
                "No tool was listed in {file}, so what {title} makes of them is unknown.\n"
            );
        }
        let largest =
            self.largest.iter().map(|(name, it)| format!("{} {}", shown(name), size(*it)));
        let largest = Vec::from_iter(largest).join(", ");
        let total = format!("{} in {}", size(self.bytes), counted(self.tools as u64, "tool"));
        writeln!(f, "{:26}{total}; the largest: {largest}", "definitions")?;
        for reading in &self.readings {
            let text = match effects(reading.all_notes(), SUMMARY_CAUSES) {
                lines if !lines.is_empty() => lines.join(&format!("\n{:26}", "")),
                _ if reading.is_known => "nothing known against it".into(),
                _ => "unknown".into(),
            };
            writeln!(f, "{:26}{text}", reading.host)?;
        }
        writeln!(f)?;
        self.chosen
            .zip(self.readings.first())
            .map_or(Ok(()), |(host, it)| by_tool(f, host.title, it))
    }
}

/// Says what a host does to each tool, and where that was read.
fn by_tool(f: &mut fmt::Formatter<'_>, host: &str, reading: &Reading) -> fmt::Result {
    let server = shown(&reading.server);
    writeln!(f, "What {host} makes of each tool, if it knows the server as `{server}`:")?;
    for ToolReading { name, model_name, notes } in &reading.tools {
        let renamed = model_name.as_deref().map(|name| format!(" → {}", shown(name)));
        writeln!(f, "  {}{}", shown(name), renamed.unwrap_or_default())?;
        let lines = effects(notes.iter().map(|note| (None, note)), usize::MAX);
        lines.iter().try_for_each(|line| writeln!(f, "    {line}"))?;
    }
    let sources = reading.all_notes().map(|(_, it)| (it.fact.source.date, it.fact.source.link));
    for (date, link) in BTreeSet::from_iter(sources) {
        writeln!(f, "  as of {date}: {link}")?;
    }
    writeln!(f)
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
