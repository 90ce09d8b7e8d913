//! Reads one iCalendar file into events and series, and names what it cannot read.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::Range,
    sync::Arc,
};

use jiff::{
    SignedDuration, Timestamp,
    civil::{DateTime, Time},
    tz::TimeZone,
};

use super::{
    ics::{self, Component, Property},
    rule::Rule,
    series::{Event, Recurrence, Series},
    time::{Length, Moment, days_between, instant},
    zones::Zones,
};
use crate::extensions::service::one_line;

/// The most that is read of one file or feed.
pub const MAX_BYTES: usize = 128 << 20;

/// What one file or feed holds.
#[derive(Default)]
pub struct Schedule {
    pub single: Vec<(Range<Timestamp>, Event)>,
    pub series: Vec<Series>,
    pub problems: Vec<String>,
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
            if head.says("METHOD", "CANCEL") {
                continue;
            }
            let home = head.get("X-WR-TIMEZONE").map(|name| zones.get(&name.text())).transpose();
            let home = home.unwrap_or_else(|why| {
                schedule.problems.push(format!("X-WR-TIMEZONE is ignored: {why}"));
                None
            });
            let mut reader = Reader { zones: &mut zones, viewer, home, schedule: &mut schedule };
            by_uid(rest).into_iter().for_each(|versions| reader.add(versions));
        }
        Ok(schedule)
    }
}

fn is_garbled(event: &Component) -> bool {
    let mut shown = event.all("SUMMARY").chain(event.all("LOCATION"));
    shown.any(|property| property.value().contains(char::REPLACEMENT_CHARACTER))
}

fn digest(components: &[Component]) -> u64 {
    let hashes = components.iter().map(|component| {
        let lines = component.properties.iter().filter(|it| !it.is("DTSTAMP")).map(Property::line);
        BuildHasherDefault::<DefaultHasher>::new().hash_one(lines.collect::<Vec<_>>())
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

fn revision<'a>(event: &'a Component) -> (i64, Option<&'a str>) {
    let sequence = event.value("SEQUENCE").and_then(|number| number.parse().ok());
    (sequence.unwrap_or(0), event.value("LAST-MODIFIED"))
}

fn is_cancelled(event: &Component) -> bool {
    event.says("STATUS", "CANCELLED") || event.says("STATUS", "CANCELED")
}

struct Reader<'r, 'a> {
    zones: &'r mut Zones<'a>,
    viewer: &'r TimeZone,
    /// The calendar's X-WR-TIMEZONE.
    home: Option<TimeZone>,
    schedule: &'r mut Schedule,
}

/// A VEVENT with a RECURRENCE-ID: it stands in for one occurrence, or for all from there on.
struct Override {
    replaces: Moment,
    and_future: bool,
    sequence: i64,
    has_title: bool,
    /// None if cancelled.
    event: Option<Event>,
}

impl Reader<'_, '_> {
    /// Adds all that was said under one UID.
    fn add(&mut self, mut versions: Vec<&Component>) {
        versions.sort_by_key(|event| Reverse(revision(event)));
        let (overrides, mut masters): (Vec<_>, Vec<_>) =
            versions.into_iter().partition(|event| event.get("RECURRENCE-ID").is_some());
        // Equal revisions all stay: careless exporters give different events one UID.
        let newest = masters.first().map(|event| revision(event));
        masters.retain(|event| Some(revision(event)) == newest);
        if !masters.is_empty() && masters.iter().all(|event| is_cancelled(event)) {
            return;
        }
        if !overrides.is_empty() {
            // A second copy of the series would bring back the occurrences that were replaced.
            let mut starts = HashSet::new();
            masters.retain(|event| !is_cancelled(event) && starts.insert(event.value("DTSTART")));
        }
        let mut overrides: Vec<_> = overrides
            .into_iter()
            .filter_map(|it| self.attempt(it, |r| r.replacement(it)))
            .collect();
        for master in masters.into_iter().filter(|event| !is_cancelled(event)) {
            self.attempt(master, |reader| reader.add_master(master, &mut overrides));
        }
        // One can be invited to single occurrences, without their series.
        let mut seen = HashSet::new();
        overrides.retain(|it| seen.insert(it.replaces.instant(self.home())));
        overrides.into_iter().filter_map(|it| it.event).for_each(|event| self.add_single(event));
    }

    fn attempt<T>(
        &mut self,
        event: &Component,
        read: impl FnOnce(&mut Self) -> Result<T, String>,
    ) -> Option<T> {
        let outcome = if event.closed { read(self) } else { Err("it has no END:VEVENT".into()) };
        let name = |why| format!("{:?} on line {} is left out: {why}", title(event), event.line);
        outcome.map_err(|why| self.schedule.problems.push(name(why))).ok()
    }

    fn add_single(&mut self, event: Event) {
        self.schedule.single.push((event.time(), event));
    }

    fn add_master(
        &mut self,
        master: &Component,
        overrides: &mut Vec<Override>,
    ) -> Result<(), String> {
        let event = self.event(master, "DTSTART")?;
        let repeats = ["RRULE", "RDATE", "EXDATE"].iter().any(|name| master.get(name).is_some());
        if !repeats && overrides.is_empty() {
            self.add_single(event);
            return Ok(());
        }
        let mut recurrence = self.recurrence(master, &event)?;
        let mut stretches = vec![(DateTime::MIN, Some(event.clone()))];
        let sequence = revision(master).0;
        for mut change in overrides.drain(..) {
            let original = self.original(&event, &change.replaces);
            if change.sequence < sequence && recurrence.lacks(original) {
                // Left over from before the series was changed.
                continue;
            }
            // Outlook writes only what differs from the series.
            if let Some(replacement) = change.event.as_mut().filter(|_| !change.has_title) {
                replacement.title = event.title.clone();
                replacement.location = replacement.location.take().or(event.location.clone());
            }
            // Not new if it was deleted, or a later revision came first.
            let is_new = self.skip(&mut recurrence, &event, &change.replaces);
            if change.and_future {
                stretches.push((original, change.event.clone()));
            }
            if is_new && let Some(replacement) = change.event {
                self.add_single(replacement);
            }
        }
        stretches.sort_by_key(|(from, _)| *from);
        stretches.dedup_by_key(|(from, _)| *from);

        let recurrence = Arc::new(recurrence);
        let mut end = DateTime::MAX;
        for (from, event) in stretches.into_iter().rev() {
            if let Some(event) = event {
                self.schedule.series.push(Series::new(event, recurrence.clone(), from..end));
            }
            end = from;
        }
        Ok(())
    }

    fn replacement(&mut self, component: &Component) -> Result<Override, String> {
        let id = component.require("RECURRENCE-ID")?;
        let start = if component.get("DTSTART").is_some() { "DTSTART" } else { "RECURRENCE-ID" };
        Ok(Override {
            replaces: self.zones.moment(id, id.value())?,
            sequence: revision(component).0,
            has_title: component.get("SUMMARY").is_some(),
            and_future: id
                .parameter("RANGE")
                .is_some_and(|it| it.eq_ignore_ascii_case("THISANDFUTURE")),
            event: (!is_cancelled(component)).then(|| self.event(component, start)).transpose()?,
        })
    }

    fn event(&mut self, component: &Component, start: &str) -> Result<Event, String> {
        let start = component.require(start)?;
        let start = self.zones.moment(start, start.value())?;
        let all_day = start.is_date
            || component.says("X-MICROSOFT-CDO-ALLDAYEVENT", "TRUE")
                && start.wall.time() == Time::midnight();
        let zone = match (&start.zone, &self.home) {
            _ if all_day => self.viewer,
            (Some(_), Some(home)) if start.is_utc() && component.get("RRULE").is_some() => home,
            (Some(zone), _) => zone,
            (None, _) => self.home(),
        };
        let mut event = Event {
            start: if all_day { start.wall } else { start.wall_in(zone) },
            zone: zone.clone(),
            length: Length::default(),
            all_day,
            id: ["UID", "RECURRENCE-ID"].map(|name| component.value(name).unwrap_or("")).join(" "),
            title: title(component),
            location: component.get("LOCATION").map(|place| one_line(&place.text())),
        };
        if let Some(end) = component.get("DTEND") {
            let end = self.zones.moment(end, end.value())?;
            event.length = self.length(&event, event.start, &end)?;
        } else if let Some(duration) = component.value("DURATION") {
            event.length = Length::parse(duration)?;
        }
        if all_day {
            let days = (event.length.roughly().as_secs() + 86_399) / 86_400;
            event.length = Length { days: days.clamp(1, 3_000_000) as i32, ..Length::default() };
        }
        Ok(event)
    }

    fn length(&self, event: &Event, start: DateTime, end: &Moment) -> Result<Length, String> {
        let mut length = Length::default();
        if event.all_day {
            length.days = days_between(start.date(), end.day(self.home())) as i32;
        } else {
            length.exact = end.instant(&event.zone).duration_since(instant(start, &event.zone));
        }
        match length.roughly().is_negative() {
            // A start that the clocks skipped may land after its end.
            true if end.wall > start && end.zone.as_ref().is_none_or(|it| *it == event.zone) => {
                Ok(Length::default())
            }
            true => Err("it ends before it starts".into()),
            false => Ok(length),
        }
    }

    fn recurrence(&mut self, master: &Component, event: &Event) -> Result<Recurrence, String> {
        if master.get("EXRULE").is_some() {
            return Err("EXRULE, which RFC 5545 withdrew, is not supported".into());
        }
        let rules = master.all("RRULE").map(|rule| self.rule(rule.value(), event));
        let rules: Vec<_> = rules.collect::<Result<_, _>>()?;
        // Google and others delete a series by ending it before its start.
        let is_deleted = !rules.is_empty() && rules.iter().all(Rule::ends_before_start);
        let mut recurrence = Recurrence {
            zone: event.zone.clone(),
            rules,
            dates: if is_deleted { Vec::new() } else { vec![(event.start, None)] },
            longest: SignedDuration::ZERO,
            skipped: HashSet::new(),
            skipped_days: HashSet::new(),
        };
        for (property, value) in values(master, "RDATE") {
            let (start, end) = value.split_once('/').map_or((value, None), |(a, b)| (a, Some(b)));
            let start = self.zones.moment(property, start)?;
            let start = self.original(event, &start);
            let length = match end {
                None => None,
                Some(duration) if duration.contains(['P', 'p']) => Some(Length::parse(duration)?),
                Some(end) => {
                    let end = self.zones.moment(property, end)?;
                    Some(self.length(event, start, &end)?)
                }
            };
            recurrence.longest = recurrence.longest.max(length.unwrap_or_default().roughly());
            recurrence.dates.push((start, length));
        }
        recurrence.dates.sort_by_key(|(start, _)| *start);
        for (property, value) in values(master, "EXDATE") {
            let moment = self.zones.moment(property, value)?;
            self.skip(&mut recurrence, event, &moment);
        }
        Ok(recurrence)
    }

    fn rule(&self, text: &str, event: &Event) -> Result<Rule, String> {
        let rule = Rule::parse(text, event.start, |until| {
            if event.all_day || until.is_date {
                until.day(self.home()).to_datetime(Time::MAX)
            } else {
                until.wall_in(&event.zone)
            }
        })?;
        Ok(if event.all_day { rule.at_midnight() } else { rule })
    }

    /// Takes an occurrence out, and says whether it was still in.
    fn skip(&self, recurrence: &mut Recurrence, event: &Event, moment: &Moment) -> bool {
        let start = self.original(event, moment);
        match event.all_day || moment.is_date {
            true => recurrence.skipped_days.insert(start.date()),
            false => recurrence.skipped.insert(instant(start, &event.zone)),
        }
    }

    /// The start, on the event's wall clock, of the occurrence that `moment` names.
    fn original(&self, event: &Event, moment: &Moment) -> DateTime {
        match event.all_day || moment.is_date {
            true => moment.day(self.home()).to_datetime(event.start.time()),
            false => moment.wall_in(&event.zone),
        }
    }

    /// The zone of floating times.
    fn home(&self) -> &TimeZone {
        self.home.as_ref().unwrap_or(self.viewer)
    }
}

fn values<'a>(
    event: &'a Component,
    name: &'a str,
) -> impl Iterator<Item = (&'a Property<'a>, &'a str)> {
    event.all(name).flat_map(|property| property.values().map(move |value| (property, value)))
}

fn title(event: &Component) -> String {
    event.get("SUMMARY").map_or_else(|| "(no title)".into(), |summary| one_line(&summary.text()))
}
