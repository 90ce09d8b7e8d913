//! The days on which an event that cannot be read may take place, and so is warned of.

use std::ops::RangeInclusive;

use jiff::{ToSpan, civil::Date};

use super::{
    ics::{Component, Property},
    time::Length,
};

/// From its first date to its last, with a day to spare for its zone. What is unknown sets no bound.
pub fn possible_days(event: &Component) -> RangeInclusive<Date> {
    let named = ["DTSTART", "DTEND", "RECURRENCE-ID", "RDATE"].map(|name| event.all(name));
    let dates = named.into_iter().flatten().flat_map(Property::values).filter_map(nearest_date);
    let dates: Vec<_> = dates.collect();
    let (Some(&first), Some(&last)) = (dates.iter().min(), dates.iter().max()) else {
        return Date::MIN..=Date::MAX;
    };
    first.saturating_sub(1.day())..=end(event, last).unwrap_or(Date::MAX).saturating_add(1.day())
}

fn end(event: &Component, mut last: Date) -> Option<Date> {
    let changes_the_rest = event.all("RECURRENCE-ID").any(|id| id.parameter("RANGE").is_some());
    for rule in event.all("RRULE") {
        last = last.max(nearest_date(rule.value().to_uppercase().split_once("UNTIL=")?.1)?);
    }
    let length = event.value("DURATION").map_or(Ok(Length::default()), Length::parse).ok()?;
    (!changes_the_rest).then(|| last.saturating_add(length.roughly()))
}

/// The date that a value starts with. February 30 counts as the last of February.
fn nearest_date(value: &str) -> Option<Date> {
    let digits = value.replace('-', "");
    let month =
        Date::new(digits.get(..4)?.parse().ok()?, digits.get(4..6)?.parse().ok()?, 1).ok()?;
    let day = digits.get(6..8)?.parse::<i8>().ok()?.min(month.days_in_month());
    month.with().day(day).build().ok()
}
