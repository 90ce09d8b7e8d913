//! Recurrence rules (RFC 5545, section 3.3.10), asked about one day at a time.
//!
//! Whether a rule falls on a day is arithmetic, so the age of a series costs nothing. Only COUNT
//! needs a walk from the start, and that is made once.

use std::{cmp::Ordering, collections::HashMap, iter};

use jiff::{
    ToSpan,
    civil::{Date, DateTime, Time, Weekday},
};
use parking_lot::Mutex;

use super::time::{Moment, days, days_between};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Frequency {
    Secondly,
    Minutely,
    Hourly,
    Daily,
    Weekly,
    Monthly,
    Yearly,
}
use Frequency::*;

/// A parsed RRULE, in wall-clock time.
pub struct Rule {
    start: DateTime,
    until: DateTime,
    frequency: Frequency,
    interval: i64,
    week_start: Weekday,
    // An empty list allows all. Negative numbers count from the end.
    months: Vec<i32>,
    weeks: Vec<i32>,
    year_days: Vec<i32>,
    month_days: Vec<i32>,
    positions: Vec<i32>,
    /// Each with its place in the month or year, or 0 for all of them.
    weekdays: Vec<(i32, Weekday)>,
    /// The hours, minutes and seconds, as sets of bits.
    clock: [u64; 3],
    count: Option<Mutex<Count>>,
}

/// How far COUNT has been counted down: `left` occurrences remain when `day` begins.
struct Count {
    day: Date,
    left: usize,
    ends_there: bool,
}

/// The work that may still be done, in days and times looked at.
pub struct WorkBudget(pub usize);

/// The [`WorkBudget`] ran out.
#[derive(Debug)]
pub struct Exhausted;

impl WorkBudget {
    pub fn take(&mut self, steps: usize) -> Result<(), Exhausted> {
        self.0 = self.0.checked_sub(steps).ok_or(Exhausted)?;
        Ok(())
    }
}

impl Rule {
    /// Reads an RRULE. `last` gives the last time on the wall clock that an UNTIL allows.
    pub fn parse(
        text: &str,
        start: DateTime,
        last: impl Fn(&Moment) -> DateTime,
    ) -> Result<Self, String> {
        let mut rule = Self {
            start,
            until: DateTime::MAX,
            frequency: Daily,
            interval: 1,
            week_start: Weekday::Monday,
            months: Vec::new(),
            weeks: Vec::new(),
            year_days: Vec::new(),
            month_days: Vec::new(),
            positions: Vec::new(),
            weekdays: Vec::new(),
            clock: [0; 3],
            count: None,
        };
        let text = text.to_ascii_uppercase().replace(' ', "");
        if !text.split(';').any(|part| part.starts_with("FREQ=")) {
            return Err("its RRULE has no FREQ".into());
        }
        for part in text.split(';').filter(|part| !part.is_empty()) {
            let set = part.split_once('=').and_then(|(name, value)| rule.set(name, value, &last));
            set.ok_or_else(|| format!("{part:?} in its RRULE is not valid or not supported"))?;
        }
        rule.fill_from_start();
        Ok(rule)
    }

    fn set(&mut self, name: &str, value: &str, last: impl Fn(&Moment) -> DateTime) -> Option<()> {
        let places = |most: i32| numbers(value, |n| n != 0 && (-most..=most).contains(&n));
        let bits = |end: i32| {
            Some(numbers(value, |n| (0..end).contains(&n))?.iter().fold(0, |set, n| set | 1 << n))
        };
        match name {
            "FREQ" => self.frequency = frequency(value)?,
            "INTERVAL" => self.interval = value.parse().ok().filter(|&n| n > 0)?,
            "UNTIL" => self.until = last(&Moment::parse(value).ok()?),
            "COUNT" => {
                // The start is the first occurrence. Apple and others write 0 or -1 for no count.
                let left = usize::try_from(value.parse::<i64>().ok()?.checked_sub(1)?).ok();
                let day = self.start.date();
                self.count = left.map(|left| Count { day, left, ends_there: false }.into());
            }
            "WKST" => self.week_start = weekday(value)?,
            "BYMONTH" => self.months = numbers(value, |n| (1..=12).contains(&n))?,
            "BYWEEKNO" => self.weeks = places(53)?,
            "BYYEARDAY" => self.year_days = places(366)?,
            "BYMONTHDAY" => self.month_days = places(31)?,
            "BYSETPOS" => self.positions = places(366)?,
            "BYDAY" => {
                self.weekdays = value.split(',').map(nth_weekday).collect::<Option<_>>()?;
                self.weekdays.sort_by_key(|&(nth, day)| (nth, day as i8));
                self.weekdays.dedup();
            }
            "BYHOUR" => self.clock[0] = bits(24)?,
            "BYMINUTE" => self.clock[1] = bits(60)?,
            "BYSECOND" => self.clock[2] = bits(60)?,
            "RSCALE" if value == "GREGORIAN" => {}
            "SKIP" if value == "OMIT" => {}
            _ if name.starts_with("X-") => {}
            _ => return None,
        }
        Some(())
    }

    /// Takes the parts that the rule leaves out, such as the weekday or hour, from its start.
    fn fill_from_start(&mut self) {
        let start = self.start;
        if self.weekdays.is_empty() && self.month_days.is_empty() && self.year_days.is_empty() {
            if self.frequency == Weekly || !self.weeks.is_empty() {
                self.weekdays.push((0, start.weekday()));
            } else if self.frequency >= Monthly {
                self.month_days.push(start.day().into());
                if self.frequency == Yearly && self.months.is_empty() {
                    self.months.push(start.month().into());
                }
            }
        }
        let units = [
            (Hourly, 24, start.hour()),
            (Minutely, 60, start.minute()),
            (Secondly, 60, start.second()),
        ];
        for (set, (unit, size, at_start)) in self.clock.iter_mut().zip(units) {
            if *set == 0 {
                *set = if self.frequency <= unit { (1 << size) - 1 } else { 1 << at_start };
            }
        }
    }

    /// For a series of dates, on which BYHOUR, BYMINUTE and BYSECOND have no bearing.
    pub fn at_midnight(self) -> Self {
        Self { clock: [1; 3], ..self }
    }

    pub fn ends_before_start(&self) -> bool {
        self.until < self.start
    }

    /// The months in which it may fall.
    pub fn months(&self) -> impl Iterator<Item = i8> {
        (1..=12).filter(|&month| picks(&self.months, || (month.into(), 12)))
    }

    /// The occurrences on `day`, in order. The start itself is not among them.
    pub fn on(
        &self,
        day: Date,
        steps: &mut WorkBudget,
    ) -> Result<impl Iterator<Item = DateTime> + use<'_>, Exhausted> {
        steps.take(1)?;
        let live = (self.start.date()..=self.until.date()).contains(&day) && self.falls_on(day);
        let left = if live { self.left_on(day, steps)? } else { 0 };
        let times = if left > 0 { Some(self.times(day, steps)?) } else { None };
        Ok(times.into_iter().flatten().take(left).take_while(|&wall| wall <= self.until))
    }

    /// How many occurrences COUNT still allows on `wanted`.
    fn left_on(&self, wanted: Date, steps: &mut WorkBudget) -> Result<usize, Exhausted> {
        let Some(count) = &self.count else { return Ok(usize::MAX) };
        let mut count = count.lock();
        // Whole days that begin at the same point of the interval hold as many occurrences.
        let mut by_phase = HashMap::new();
        while count.day < wanted && !count.ends_there {
            steps.take(1)?;
            let day = count.day;
            let phase = (self.frequency < Daily && day != self.start.date())
                .then(|| self.period(day.into()) % self.interval);
            let found = match by_phase.get(&phase) {
                _ if !self.falls_on(day) => 0,
                Some(&found) => found,
                None => self.times(day, steps)?.count(),
            };
            if phase.is_some() && found > 0 {
                by_phase.insert(phase, found);
            }
            count.ends_there = found >= count.left;
            if !count.ends_there {
                count.left -= found;
                count.day = day.tomorrow().unwrap_or(wanted);
            }
        }
        Ok(match wanted.cmp(&count.day) {
            Ordering::Less => usize::MAX,
            Ordering::Equal => count.left,
            Ordering::Greater => 0,
        })
    }

    fn falls_on(&self, day: Date) -> bool {
        self.allows(day) && (self.frequency < Daily || self.is_on_interval(day.into()))
    }

    fn is_on_interval(&self, wall: DateTime) -> bool {
        self.interval == 1 || self.period(wall) % self.interval == 0
    }

    /// How many units of the frequency lie between the start's and the one that holds `wall`.
    fn period(&self, wall: DateTime) -> i64 {
        let between = |part: fn(DateTime) -> i8| i64::from(part(wall) - part(self.start));
        let years = i64::from(wall.year() - self.start.year());
        let days = || days_between(self.start.date(), wall.date());
        let hours = || days() * 24 + between(DateTime::hour);
        let minutes = || hours() * 60 + between(DateTime::minute);
        match self.frequency {
            Yearly => years,
            Monthly => years * 12 + between(DateTime::month),
            Weekly => (days() + i64::from(self.start.weekday().since(self.week_start))) / 7,
            Daily => days(),
            Hourly => hours(),
            Minutely => minutes(),
            Secondly => minutes() * 60 + between(DateTime::second),
        }
    }

    /// Whether every BY part that selects days allows this one.
    fn allows(&self, day: Date) -> bool {
        let in_month = || (i32::from(day.day()), i32::from(day.days_in_month()));
        let in_year = |day: Date| (i32::from(day.day_of_year()), i32::from(day.days_in_year()));
        let in_weeks = |(at, of): (i32, i32)| ((at + 6) / 7, (at + 6) / 7 + (of - at) / 7);
        // A week belongs to the year of its fourth day.
        let week = || in_weeks(in_year(self.week_of(day).saturating_add(3.days())));
        let is_nth = |nth| match self.frequency {
            Yearly if self.months.is_empty() => picks(&[nth], || in_weeks(in_year(day))),
            Yearly | Monthly => picks(&[nth], || in_weeks(in_month())),
            _ => true,
        };
        let is_weekday = |&(nth, weekday)| weekday == day.weekday() && (nth == 0 || is_nth(nth));
        picks(&self.months, || (day.month().into(), 12))
            && picks(&self.month_days, in_month)
            && picks(&self.year_days, || in_year(day))
            && picks(&self.weeks, week)
            && (self.weekdays.is_empty() || self.weekdays.iter().any(is_weekday))
    }

    fn week_of(&self, day: Date) -> Date {
        day.saturating_sub(day.weekday().since(self.week_start).days())
    }

    /// The times of a day that the rule falls on, before COUNT and UNTIL.
    fn times(
        &self,
        day: Date,
        steps: &mut WorkBudget,
    ) -> Result<impl Iterator<Item = DateTime> + use<'_>, Exhausted> {
        let [hours, minutes, seconds] = self.clock;
        let [h, m, s] = self.clock.map(|set| set.count_ones() as i32);
        steps.take((h * m * s) as usize)?;
        // BYSETPOS picks from one period, which holds `of` groups of `group` times.
        let group = match self.frequency {
            Secondly => 1,
            Minutely => s,
            Hourly => m * s,
            _ => h * m * s,
        };
        let (before, of) = self.place_in_period(day, steps)?;
        let times = bits(hours).flat_map(move |h| {
            bits(minutes).flat_map(move |m| bits(seconds).flat_map(move |s| Time::new(h, m, s, 0)))
        });
        Ok((0..)
            .zip(times)
            .filter(move |(n, _)| {
                picks(&self.positions, || (before * group + n % group + 1, of * group))
            })
            .map(move |(_, time)| day.to_datetime(time))
            .filter(|&wall| wall > self.start && self.is_on_interval(wall)))
    }

    /// How many days of its period the rule allows before `day`, and in all.
    fn place_in_period(&self, day: Date, steps: &mut WorkBudget) -> Result<(i32, i32), Exhausted> {
        let (first, last) = match self.frequency {
            _ if self.positions.is_empty() => return Ok((0, 1)),
            Yearly => (day.first_of_year(), day.last_of_year()),
            Monthly => (day.first_of_month(), day.last_of_month()),
            Weekly => (self.week_of(day), self.week_of(day).saturating_add(6.days())),
            _ => (day, day),
        };
        steps.take(days_between(first, last) as usize)?;
        let allowed = days(first, last).filter(|&other| self.allows(other));
        Ok(allowed.fold((0, 0), |(before, all), other| (before + i32::from(other < day), all + 1)))
    }
}

/// Whether a sorted list is empty or names a place, given as (place, number of places).
fn picks(list: &[i32], place: impl FnOnce() -> (i32, i32)) -> bool {
    list.is_empty() || {
        let (at, of) = place();
        list.binary_search(&at).is_ok() || list.binary_search(&(at - of - 1)).is_ok()
    }
}

fn bits(mut set: u64) -> impl Iterator<Item = i8> {
    iter::from_fn(move || {
        let lowest = set.trailing_zeros() as i8;
        set &= set.checked_sub(1)?;
        Some(lowest)
    })
}

fn numbers(text: &str, valid: impl Fn(i32) -> bool) -> Option<Vec<i32>> {
    let numbers = text.split(',').map(|number| number.parse().ok().filter(|&n| valid(n)));
    let mut numbers: Vec<_> = numbers.collect::<Option<_>>()?;
    numbers.sort_unstable();
    Some(numbers)
}

fn frequency(name: &str) -> Option<Frequency> {
    Some(match name {
        "SECONDLY" => Secondly,
        "MINUTELY" => Minutely,
        "HOURLY" => Hourly,
        "DAILY" => Daily,
        "WEEKLY" => Weekly,
        "MONTHLY" => Monthly,
        "YEARLY" => Yearly,
        _ => return None,
    })
}

fn weekday(name: &str) -> Option<Weekday> {
    let names = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"];
    Weekday::Monday.cycle_forward().zip(names).find_map(|(day, code)| (code == name).then_some(day))
}

fn nth_weekday(text: &str) -> Option<(i32, Weekday)> {
    let (nth, name) = text.split_at_checked(text.len().checked_sub(2)?)?;
    let nth =
        if nth.is_empty() { 0 } else { nth.parse().ok().filter(|n| (-53..=53).contains(n))? };
    Some((nth, weekday(name)?))
}
