//! Reads one iCalendar file into events and series, and names what it cannot read.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{self, Read},
    ops::{Range, RangeInclusive},
};

use jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::{
    ics::{self, Component, Property},
    reader::Reader,
    series::{Event, Series},
    zones::Zones,
};

/// The most that is read of one file or feed.
pub const MAX_BYTES: usize = 128 << 20;

/// What one file or feed holds.
#[derive(Default)]
pub struct Schedule {
    pub single: Vec<(Range<Timestamp>, Event)>,
    pub series: Vec<Series>,
    pub problems: Vec<String>,
    /// The events that cannot be read: when each may take place, and why it is left out.
    pub unreadable: Vec<(RangeInclusive<Date>, String)>,
    /// Ignores DTSTAMP and the order of events, which Google changes on every fetch.
    pub digest: u64,
}

impl Schedule {
    pub fn read(bytes: &[u8], viewer: &TimeZone) -> Result<Self, String> {
        if bytes.len() > MAX_BYTES {
            return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20));
        }
        let components = ics::components(bytes)?;
        if components.first().is_none_or(|first| first.kind != "VCALENDAR") {
            return Err(
                "it is not iCalendar text in UTF-8, which opens with BEGIN:VCALENDAR".into()
            );
        }
        let mut schedule = Self { digest: digest(&components), ..Self::default() };
        if str::from_utf8(bytes).is_err()
            && let Some(Component { line, .. }) = components.iter().find(|event| is_garbled(event))
        {
            let problem = format!("text from line {line} on is not UTF-8; save it as that");
            schedule.problems.push(problem);
        }
        let mut zones = Zones::new(&components);
        for calendar in components.chunk_by(|_, next| next.kind != "VCALENDAR") {
            let [head, rest @ ..] = calendar else { continue };
            if !head.closed {
                schedule.problems.push("it is cut short: END:VCALENDAR is missing".into());
            }
            if head.has_value("METHOD", "CANCEL") {
                continue;
            }
            let home = head.get("X-WR-TIMEZONE").map(|name| zones.get(&name.text()));
            let home = home.unwrap_or(Ok(viewer.clone())).unwrap_or_else(|why| {
                schedule.problems.push(format!("X-WR-TIMEZONE is ignored: {why}"));
                viewer.clone()
            });
            let mut reader = Reader { zones: &mut zones, viewer, home, schedule: &mut schedule };
            for versions in by_uid(rest) {
                reader.add(versions);
            }
        }
        Ok(schedule)
    }
}

/// Reads no more than it takes for [`Schedule::read`] to refuse a source as too large.
pub fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn is_garbled(event: &Component) -> bool {
    let mut shown = event.all("SUMMARY").chain(event.all("LOCATION"));
    shown.any(|property| property.value().contains(char::REPLACEMENT_CHARACTER))
}

fn digest(components: &[Component]) -> u64 {
    let hashes = components.iter().map(|component| {
        let lasting = component.properties.iter().filter(|property| !property.is("DTSTAMP"));
        let lines: Vec<_> = lasting.map(Property::line).collect();
        BuildHasherDefault::<DefaultHasher>::new().hash_one(lines)
    });
    hashes.fold(0, u64::wrapping_add)
}

/// The events that share a UID, together, in the order of the file.
fn by_uid<'a>(components: &'a [Component<'a>]) -> Vec<Vec<&'a Component<'a>>> {
    let mut groups = Vec::<Vec<_>>::new();
    let mut places = HashMap::new();
    for event in components.iter().filter(|component| component.kind == "VEVENT") {
        let place = event.value("UID").map(|uid| *places.entry(uid).or_insert(groups.len()));
        match place.and_then(|place| groups.get_mut(place)) {
            Some(group) => group.push(event),
            None => groups.push(vec![event]),
        }
    }
    groups
}
