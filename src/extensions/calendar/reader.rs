//! Turns the VEVENTs that share a UID into single events and series.

use std::{cmp::Reverse, collections::HashSet};

use jiff::{
    civil::{DateTime, Time},
    tz::TimeZone,
};

use super::{
    ics::{Component, Property},
    rule::Rule,
    schedule::Schedule,
    series::{Event, Recurrence},
    time::{Length, Moment, days_between, instant},
    unreadable,
    zones::Zones,
};
use crate::extensions::service::one_line;

/// Reads the events of one VCALENDAR into a schedule.
pub struct Reader<'r, 'a> {
    pub zones: &'r mut Zones<'a>,
    pub viewer: &'r TimeZone,
    /// The zone of times that name none: the calendar's X-WR-TIMEZONE, or else the viewer's.
    pub home: TimeZone,
    pub schedule: &'r mut Schedule,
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
    /// Adds the VEVENTs that share one UID.
    pub fn add(&mut self, mut versions: Vec<&Component>) {
        versions.sort_by_key(|event| Reverse(revision(event)));
        let (overrides, mut masters): (Vec<_>, Vec<_>) =
            versions.into_iter().partition(|event| event.get("RECURRENCE-ID").is_some());
        // Equal revisions all stay: careless exporters give different events one UID.
        let newest = masters.first().map(|event| revision(event));
        masters.retain(|event| Some(revision(event)) == newest);
        masters.retain(|event| !is_cancelled(event));
        if newest.is_some() && masters.is_empty() {
            return;
        }
        if !overrides.is_empty() {
            // A second copy of the series would bring back the occurrences that were replaced.
            let mut starts = HashSet::new();
            masters.retain(|event| starts.insert(event.value("DTSTART")));
        }
        let mut overrides: Vec<_> = overrides
            .into_iter()
            .filter_map(|event| self.read_or_report(event, |reader| reader.replacement(event)))
            .collect();
        for master in masters {
            self.read_or_report(master, |reader| reader.add_master(master, &mut overrides));
        }
        // One can be invited to single occurrences, without their series.
        let mut seen = HashSet::new();
        for Override { replaces, event, .. } in overrides {
            if seen.insert(replaces.instant(&self.home))
                && let Some(event) = event
            {
                self.add_single(event);
            }
        }
    }

    /// Reads an event, or names it as a problem.
    fn read_or_report<T>(
        &mut self,
        event: &Component,
        read: impl FnOnce(&mut Self) -> Result<T, String>,
    ) -> Option<T> {
        let outcome = if event.closed { read(self) } else { Err("it has no END:VEVENT".into()) };
        if let Err(why) = &outcome {
            let problem = format!("{:?} on line {} is left out: {why}", title(event), event.line);
            self.schedule.unreadable.push((unreadable::possible_days(event), problem));
        }
        outcome.ok()
    }

    fn add_single(&mut self, event: Event) {
        self.schedule.single.push((event.time(), event));
    }

    /// Adds an event without a RECURRENCE-ID, and applies and drains the overrides.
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
        let mut parts = vec![(DateTime::MIN, Some(event.clone()))];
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
                parts.push((original, change.event.clone()));
            }
            if is_new && let Some(replacement) = change.event {
                self.add_single(replacement);
            }
        }
        self.schedule.series.extend(recurrence.split(parts));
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
                .is_some_and(|range| range.eq_ignore_ascii_case("THISANDFUTURE")),
            event: (!is_cancelled(component)).then(|| self.event(component, start)).transpose()?,
        })
    }

    fn event(&mut self, component: &Component, start: &str) -> Result<Event, String> {
        let start = component.require(start)?;
        let start = self.zones.moment(start, start.value())?;
        let all_day = start.is_date
            || component.has_value("X-MICROSOFT-CDO-ALLDAYEVENT", "TRUE")
                && start.wall.time() == Time::midnight();
        let zone = if all_day { self.viewer } else { start.zone.as_ref().unwrap_or(&self.home) };
        let mut event = Event {
            start: start.wall,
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
            event.length = event.length.in_whole_days();
        }
        Ok(event)
    }

    fn length(&self, event: &Event, start: DateTime, end: &Moment) -> Result<Length, String> {
        let mut length = Length::default();
        if event.all_day {
            length.days = days_between(start.date(), end.day(&self.home)) as i32;
        } else {
            length.exact = end.instant(&event.zone).duration_since(instant(start, &event.zone));
        }
        if !length.roughly().is_negative() {
            return Ok(length);
        }
        // A start that the clocks skipped may land after its end.
        let is_same_zone = end.zone.as_ref().is_none_or(|zone| *zone == event.zone);
        if is_same_zone && end.wall > start {
            return Ok(Length::default());
        }
        Err("it ends before it starts".into())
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
            skipped: HashSet::new(),
            skipped_days: HashSet::new(),
        };
        for (property, value) in values(master, "RDATE") {
            recurrence.dates.push(self.listed_date(property, value, event)?);
        }
        recurrence.dates.sort_by_key(|(start, _)| *start);
        for (property, value) in values(master, "EXDATE") {
            let moment = self.zones.moment(property, value)?;
            self.skip(&mut recurrence, event, &moment);
        }
        Ok(recurrence)
    }

    /// One value of an RDATE: a start and, for a PERIOD, its length.
    fn listed_date(
        &mut self,
        property: &Property,
        value: &str,
        event: &Event,
    ) -> Result<(DateTime, Option<Length>), String> {
        let (start, end) = value.split_once('/').unzip();
        let start = self.zones.moment(property, start.unwrap_or(value))?;
        let start = self.original(event, &start);
        let length = match end {
            None => None,
            Some(duration) if duration.contains(['P', 'p']) => Some(Length::parse(duration)?),
            Some(end) => {
                let end = self.zones.moment(property, end)?;
                Some(self.length(event, start, &end)?)
            }
        };
        Ok((start, length))
    }

    fn rule(&self, text: &str, event: &Event) -> Result<Rule, String> {
        let rule = Rule::parse(text, event.start, |until| {
            if event.all_day || until.is_date {
                until.day(&self.home).to_datetime(Time::MAX)
            } else {
                until.wall_in(&event.zone)
            }
        })?;
        Ok(if event.all_day { rule.at_midnight() } else { rule })
    }

    /// Removes an occurrence. False if it had been removed already.
    fn skip(&self, recurrence: &mut Recurrence, event: &Event, moment: &Moment) -> bool {
        let start = self.original(event, moment);
        if event.all_day || moment.is_date {
            recurrence.skipped_days.insert(start.date())
        } else {
            recurrence.skipped.insert(instant(start, &event.zone))
        }
    }

    /// The start, on the event's wall clock, of the occurrence that `moment` names.
    fn original(&self, event: &Event, moment: &Moment) -> DateTime {
        if event.all_day || moment.is_date {
            moment.day(&self.home).to_datetime(event.start.time())
        } else {
            moment.wall_in(&event.zone)
        }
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

/// Of two versions of an event, the one with the greater revision holds.
fn revision<'a>(event: &'a Component) -> (i64, Option<&'a str>) {
    let sequence = event.value("SEQUENCE").and_then(|number| number.parse().ok());
    (sequence.unwrap_or(0), event.value("LAST-MODIFIED"))
}

fn is_cancelled(event: &Component) -> bool {
    event.has_value("STATUS", "CANCELLED") || event.has_value("STATUS", "CANCELED")
}
