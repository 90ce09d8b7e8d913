//! iCalendar's dates, times and durations.

use jiff::{
    SignedDuration, Span, Timestamp, ToSpan,
    civil::{Date, DateTime, Time},
    fmt::strtime,
    tz::TimeZone,
};

/// Keeps all arithmetic far from the ends of what `jiff` can hold.
const LAST: DateTime = Date::constant(9999, 12, 25).at(0, 0, 0, 0);

/// About the number of days in the years that `jiff` can hold.
const MAX_DAYS: i32 = 3_000_000;
const DAY_SECONDS: i64 = 24 * 60 * 60;

/// A DATE or DATE-TIME value.
#[derive(Clone)]
pub struct Moment {
    pub wall: DateTime,
    /// None for a date or a floating time.
    pub zone: Option<TimeZone>,
    pub is_date: bool,
}

/// How long an event lasts: days on the calendar, then exact time.
#[derive(Clone, Copy, Default)]
pub struct Length {
    pub days: i32,
    pub exact: SignedDuration,
}

impl Moment {
    pub fn parse(text: &str) -> Result<Self, String> {
        let plain = text.replace(['-', ':'], "").to_ascii_uppercase();
        let local = plain.strip_suffix('Z');
        let is_date = !plain.contains('T');
        let wall = wall(local.unwrap_or(&plain))
            .ok_or_else(|| format!("{text:?} is not a date or time such as 20260131T090000"))?;
        let zone = (local.is_some() && !is_date).then_some(TimeZone::UTC);
        Ok(Self { wall: wall.min(LAST), zone, is_date })
    }

    /// The instant, taking a date or a floating time to be in `zone`.
    pub fn instant(&self, zone: &TimeZone) -> Timestamp {
        instant(self.wall, self.zone.as_ref().unwrap_or(zone))
    }

    /// What the clocks of `zone` show at this moment.
    pub fn wall_in(&self, zone: &TimeZone) -> DateTime {
        match &self.zone {
            Some(own) if own != zone => zone.to_datetime(instant(self.wall, own)),
            _ => self.wall,
        }
    }

    /// The date that this stands for. In place of a date, exporters may write the day's first or
    /// last second, converted to UTC from a zone that they do not name. `home` is tried first.
    pub fn day(&self, home: &TimeZone) -> Date {
        if self.zone != Some(TimeZone::UTC) {
            return self.wall.date();
        }
        let at_home = self.wall_in(home);
        if at_home.time() == Time::midnight() {
            return at_home.date();
        }
        // Zones differ by quarters of an hour. These shifts land within the day for nearly all.
        let is_last_second = self.wall.minute() % 15 == 14;
        let hours_ahead = if is_last_second { -10 } else { 11 };
        self.wall.saturating_add(hours_ahead.hours()).date()
    }
}

fn wall(text: &str) -> Option<DateTime> {
    match text.len() {
        8 => strtime::parse("%Y%m%d", text).ok()?.to_date().ok().map(DateTime::from),
        15 => DateTime::strptime("%Y%m%dT%H%M%S", text).ok(),
        _ => None,
    }
}

/// As RFC 5545 has it: a skipped time takes the offset before the gap, a repeated one its first.
pub fn instant(wall: DateTime, zone: &TimeZone) -> Timestamp {
    let limit = if wall.year() < 0 { Timestamp::MIN } else { Timestamp::MAX };
    zone.to_timestamp(wall).unwrap_or(limit)
}

pub fn days_between(from: Date, to: Date) -> i64 {
    to.duration_since(from).as_hours() / 24
}

/// The days from `first` to `last`, both included.
pub fn days(first: Date, last: Date) -> impl Iterator<Item = Date> {
    std::iter::successors(Some(first), |day| day.tomorrow().ok())
        .take_while(move |&day| day <= last)
}

impl Length {
    pub fn parse(text: &str) -> Result<Self, String> {
        let read = || {
            let span: Span = text.parse().ok()?;
            let days = span.get_weeks().checked_mul(7)?.checked_add(span.get_days())?;
            // Fails on months and years, which have no fixed length.
            let exact = SignedDuration::try_from(span.weeks(0).days(0)).ok()?;
            (days <= MAX_DAYS && !span.is_negative()).then_some(Self { days, exact })
        };
        read().ok_or_else(|| format!("{text:?} is not a duration such as PT1H30M"))
    }

    /// The length with days of 24 hours, which is off by any change of the clocks.
    pub fn roughly(self) -> SignedDuration {
        self.exact + SignedDuration::from_hours(24 * i64::from(self.days))
    }

    /// Rounded up, and at least one.
    pub fn in_whole_days(self) -> Self {
        let days = (self.roughly().as_secs() + DAY_SECONDS - 1) / DAY_SECONDS;
        Self { days: days.clamp(1, MAX_DAYS.into()) as i32, ..Self::default() }
    }

    pub fn end(self, start: DateTime, zone: &TimeZone) -> Timestamp {
        let day = if self.days == 0 { start } else { start.saturating_add(self.days.days()) };
        instant(day, zone).checked_add(self.exact).unwrap_or(Timestamp::MAX)
    }
}
