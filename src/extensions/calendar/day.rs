//! One day's events from all sources, as data and as text.

use std::{borrow::Cow, fmt, ops::Range, sync::Arc};

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    rule::WorkBudget,
    schedule::Schedule,
    series::{Event, Occurrence, Series, touches},
    time::instant,
};
use crate::extensions::service::one_line;

const MAX_EVENTS: usize = 2000;
const MAX_OF_A_SERIES: usize = 100;
const MAX_PROBLEMS: usize = 50;

/// The work allowed for a query. Each series gets at least what a plain one needs, and at most
/// what one that repeats every second does.
const STEPS: usize = 20_000_000;
const STEPS_OF_A_SERIES: Range<usize> = 32..1_000_000;

/// A source as it was last seen. A feed that is down may have both an old schedule and a problem.
#[derive(Clone)]
pub struct SourceState {
    pub name: String,
    pub schedule: Option<Arc<Schedule>>,
    pub problem: Option<String>,
}

/// The events of one day.
#[derive(Serialize, JsonSchema)]
pub struct Day {
    /// YYYY-MM-DD.
    pub date: String,
    /// Sorted by start.
    pub events: Vec<Entry>,
    /// What could not be read, or was cut. Events may be missing if there is any.
    pub problems: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Entry {
    pub title: String,
    /// RFC 3339 in the viewer's zone, or a date for an all-day event.
    pub start: String,
    /// Exclusive: an all-day event ends on the date after its last.
    pub end: String,
    pub all_day: bool,
    pub location: Option<String>,
}

impl Day {
    pub fn new(date: Date, viewer: &TimeZone, sources: &[SourceState]) -> Self {
        let midnight = |date: Date| instant(date.into(), viewer);
        let day = midnight(date)..date.tomorrow().map_or(Timestamp::MAX, midnight);
        let (mut found, mut problems, mut steps) = (Vec::new(), Vec::new(), STEPS);
        // The problems of whole sources come first, so that they are never the part that is cut.
        problems
            .extend(sources.iter().filter_map(|it| Some((&it.name, it.problem.as_ref()?.into()))));
        for SourceState { name, schedule, .. } in sources {
            let Some(schedule) = schedule else { continue };
            let single = schedule.single.iter().filter(|(time, _)| touches(time, &day));
            found.extend(single.map(|(time, event)| (time.clone(), event)));
            for series in schedule.series.iter().filter(|series| series.may_touch(date)) {
                if let Err(why) = add_series(series, &day, &mut found, &mut steps) {
                    problems.push((name, Cow::Owned(format!("{:?} {why}", series.event.title))));
                }
            }
            let unreadable = schedule.unreadable.iter().filter(|(days, _)| days.contains(&date));
            let all = schedule.problems.iter().chain(unreadable.map(|(_, problem)| problem));
            problems.extend(all.map(|problem| (name, problem.into())));
        }

        let unlisted = problems.len().saturating_sub(MAX_PROBLEMS);
        let listed = problems.iter().take(MAX_PROBLEMS);
        let mut problems: Vec<_> =
            listed.map(|(name, it)| one_line(&format!("{name}: {it}"))).collect();
        if unlisted > 0 {
            problems.push(format!("{unlisted} more problems are not listed"));
        }
        found.sort_unstable_by(|a, b| order(a).cmp(&order(b)));
        // An RDATE may repeat its rule, and two sources may hold the same event.
        found.dedup_by(|a, b| order(a) == order(b));
        if found.len() > MAX_EVENTS {
            problems
                .push(format!("only the first {MAX_EVENTS} of {} events are listed", found.len()));
        }
        let events = found.iter().take(MAX_EVENTS).map(|found| Entry::new(found, viewer)).collect();
        Self { date: date.to_string(), events, problems }
    }
}

fn order<'a>((time, event): &Occurrence<'a>) -> impl Ord + use<'a> {
    let Event { all_day, title, location, id, .. } = *event;
    (time.start, !all_day, time.end, title, location, id)
}

/// Adds a series' occurrences on `day`, at the cost of `budget`. Fails if some are left out.
fn add_series<'a>(
    series: &'a Series,
    day: &Range<Timestamp>,
    found: &mut Vec<Occurrence<'a>>,
    budget: &mut usize,
) -> Result<(), String> {
    let allowed = (*budget).clamp(STEPS_OF_A_SERIES.start, STEPS_OF_A_SERIES.end);
    let (mut steps, limit) = (WorkBudget(allowed), found.len() + MAX_OF_A_SERIES);
    let outcome = series.find(day, found, limit + 1, &mut steps);
    *budget = budget.saturating_sub(allowed - steps.0);
    outcome.or(Err("is too costly to work out for this day"))?;
    if found.len() > limit {
        found.truncate(limit);
        return Err(format!("repeats more often than the {MAX_OF_A_SERIES} times listed"));
    }
    Ok(())
}

impl Entry {
    fn new((time, event): &Occurrence, viewer: &TimeZone) -> Self {
        let show = |at: Timestamp| {
            if event.all_day {
                viewer.to_datetime(at).date().to_string()
            } else {
                at.display_with_offset(viewer.to_offset(at)).to_string()
            }
        };
        Self {
            title: event.title.clone(),
            start: show(time.start),
            end: show(time.end),
            all_day: event.all_day,
            location: event.location.clone(),
        }
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let events =
            self.events.iter().map(|Entry { title, start, .. }| match start.split_once('T') {
                None => format!("All day - {title}"),
                Some((date, time)) if date == self.date => format!("{time:.5} - {title}"),
                Some((date, time)) => format!("00:00 - {title} (since {date} {time:.5})"),
            });
        let none = self.events.is_empty().then(|| format!("No events on {}.", self.date));
        let problems = self.problems.iter().map(|problem| format!("Warning: {problem}"));
        f.write_str(&events.chain(none).chain(problems).collect::<Vec<_>>().join("\n"))
    }
}
