//! An event with its repetitions, and which of them touch a day.

use std::{collections::HashSet, ops::Range, sync::Arc};

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, DateTime},
    tz::TimeZone,
};

use super::{
    rule::{Exhausted, Rule, WorkBudget},
    time::{Length, days, instant},
};

/// More than any change of the clocks.
const SLACK: SignedDuration = SignedDuration::from_hours(3);

/// A span that is shorter than any month, even with the difference between two zones added.
const WITHIN_A_MONTH: SignedDuration = SignedDuration::from_hours(25 * 24);

/// The work allowed for finding out whether a series has a given start.
const STEPS_OF_A_LOOKUP: usize = 20_000;

/// One VEVENT, apart from its recurrence.
#[derive(Clone)]
pub struct Event {
    pub start: DateTime,
    /// The viewer's, for an all-day event.
    pub zone: TimeZone,
    pub length: Length,
    pub all_day: bool,
    /// Its UID and RECURRENCE-ID.
    pub id: String,
    pub title: String,
    pub location: Option<String>,
}

/// When a series repeats. Times are on the wall clock of `zone`.
pub struct Recurrence {
    pub zone: TimeZone,
    pub rules: Vec<Rule>,
    /// DTSTART and the RDATEs, sorted. A PERIOD has a length of its own.
    pub dates: Vec<(DateTime, Option<Length>)>,
    /// Occurrences that were removed, or replaced by an event of their own.
    pub skipped: HashSet<Timestamp>,
    pub skipped_days: HashSet<Date>,
}

/// The occurrences that share one [`Event`]: a whole series, unless RANGE=THISANDFUTURE splits it.
pub struct Series {
    pub event: Event,
    recurrence: Arc<Recurrence>,
    /// The original starts that it covers.
    covers: Range<DateTime>,
    /// How far they were moved.
    shift: SignedDuration,
    /// How long the longest of them lasts.
    reach: SignedDuration,
    /// The months that it may touch, from January. A query skips most yearly series by them.
    months: [bool; 12],
}

/// An event at one time.
pub type Occurrence<'a> = (Range<Timestamp>, &'a Event);

/// Whether some of `time` is within `day`. An event without length counts where it starts.
pub fn touches(time: &Range<Timestamp>, day: &Range<Timestamp>) -> bool {
    time.start < day.end && (time.end > day.start || time.start >= day.start)
}

impl Event {
    pub fn time(&self) -> Range<Timestamp> {
        instant(self.start, &self.zone)..self.length.end(self.start, &self.zone)
    }
}

impl Recurrence {
    /// Whether no rule or date gives this start.
    pub fn lacks(&self, start: DateTime) -> bool {
        let mut steps = WorkBudget(STEPS_OF_A_LOOKUP);
        let lacks = |rule: &Rule| {
            rule.on(start.date(), &mut steps).is_ok_and(|mut times| times.all(|at| at != start))
        };
        self.dates.binary_search_by_key(&start, |(at, _)| *at).is_err()
            && self.rules.iter().all(lacks)
    }

    /// Splits the series at these original starts. A part that was cancelled has no event.
    pub fn split(self, mut parts: Vec<(DateTime, Option<Event>)>) -> Vec<Series> {
        parts.sort_by_key(|(from, _)| *from);
        parts.dedup_by_key(|(from, _)| *from);
        let near_months = self.near_months();
        let longest = self.dates.iter().filter_map(|(_, length)| length.map(Length::roughly)).max();
        let recurrence = Arc::new(self);
        let mut all = Vec::new();
        let mut end = DateTime::MAX;
        for (from, event) in parts.into_iter().rev() {
            let covers = from..end;
            end = from;
            let Some(event) = event else { continue };
            let shift = match from {
                DateTime::MIN => SignedDuration::ZERO,
                _ if event.all_day => event.start.duration_since(from),
                _ => recurrence.zone.to_datetime(event.time().start).duration_since(from),
            };
            let reach = event.length.roughly().max(longest.unwrap_or_default());
            let months =
                if reach + shift.abs() <= WITHIN_A_MONTH { near_months } else { [true; 12] };
            all.push(Series {
                event,
                recurrence: recurrence.clone(),
                covers,
                shift,
                reach,
                months,
            });
        }
        all
    }

    /// The months in which an occurrence may start, and those next to them.
    fn near_months(&self) -> [bool; 12] {
        let mut months = [false; 12];
        let listed = self.dates.iter().map(|(start, _)| start.month());
        for month in listed.chain(self.rules.iter().flat_map(Rule::months)) {
            for near in month - 1..=month + 1 {
                months[month_index(near)] = true;
            }
        }
        months
    }
}

impl Series {
    pub fn may_touch(&self, date: Date) -> bool {
        self.months[month_index(date.month())]
    }

    /// Adds the occurrences that touch `day`, and stops once `found` has `limit` of them.
    pub fn find<'a>(
        &'a self,
        day: &Range<Timestamp>,
        found: &mut Vec<Occurrence<'a>>,
        limit: usize,
        steps: &mut WorkBudget,
    ) -> Result<(), Exhausted> {
        let Recurrence { zone, rules, dates, .. } = &*self.recurrence;
        let original = |at, margin| zone.to_datetime(at).saturating_add(margin - self.shift);
        let starts = original(day.start, -self.reach - SLACK).max(self.covers.start)
            ..original(day.end, SLACK).min(self.covers.end);
        let mut add = |start, length| {
            let time = self.time(start, length).filter(|time| touches(time, day));
            found.extend(time.map(|time| (time, &self.event)));
            found.len() < limit
        };

        let listed = dates.iter().skip(dates.partition_point(|(start, _)| *start < starts.start));
        for &(start, length) in listed.take_while(|(start, _)| *start < starts.end) {
            steps.take(1)?;
            if !add(start, length) {
                return Ok(());
            }
        }
        for rule in rules {
            for date in days(starts.start.date(), starts.end.date()) {
                let mut near = rule.on(date, steps)?.filter(|start| starts.contains(start));
                if !near.all(|start| add(start, None)) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// When the occurrence that was to begin at `start` takes place, if it does.
    fn time(&self, start: DateTime, length: Option<Length>) -> Option<Range<Timestamp>> {
        let Recurrence { zone, skipped, skipped_days, .. } = &*self.recurrence;
        if skipped_days.contains(&start.date()) || skipped.contains(&instant(start, zone)) {
            return None;
        }
        let start = start.saturating_add(self.shift);
        let zone = if self.event.all_day { &self.event.zone } else { zone };
        Some(instant(start, zone)..length.unwrap_or(self.event.length).end(start, zone))
    }
}

/// January is 0. The months before and after a year wrap round.
fn month_index(month: i8) -> usize {
    (month - 1).rem_euclid(12) as usize
}
