//! Large inputs.

use std::fs;

use jiff::{ToSpan, civil::date};
use serde_json::json;

use crate::{
    peers::{Era, Home},
    stdio::Pipe,
};

/// A real capture of this many `echo` calls, each with its own message.
pub fn capture(home: &Home, calls: usize) -> String {
    let path = home.path(&format!("{calls}.jsonl"));
    if fs::exists(&path).unwrap() {
        return path;
    }
    let mut pipe = Pipe::open(home.loupe(&["serve", "-q", "--log", &path]), Era::Stateless);
    for first in (0..calls).step_by(10) {
        for n in first..first + 10 {
            pipe.start(
                "tools/call",
                json!({ "name": "echo", "arguments": { "message": format!("message {n}") } }),
            );
        }
        (0..10).for_each(|_| drop(pipe.line()));
    }
    path
}

/// A calendar of this many events over ten years, of which one in a hundred is a daily series.
pub fn calendar(events: usize) -> String {
    ics(events, |n| if n % 100 == 0 { (0, "RRULE:FREQ=DAILY\r\n") } else { (n % 3650, "") })
}

/// A calendar in which every event is a yearly series.
pub fn birthdays(events: usize) -> String {
    ics(events, |n| (n % 3650, "RRULE:FREQ=YEARLY\r\n"))
}

/// `plan` gives each event's day, counted from ten years ago, and its rule.
fn ics(events: usize, plan: fn(i64) -> (i64, &'static str)) -> String {
    let event = |n| {
        let (offset, rule) = plan(n);
        let (day, hour) = ((date(2017, 1, 2) + offset.days()).strftime("%Y%m%d"), 8 + n % 11);
        format!(
            "BEGIN:VEVENT\r\nUID:{n}\r\nSUMMARY:Event {n}\r\nDURATION:PT1H\r\n\
             DTSTART;TZID=Europe/Berlin:{day}T{hour:02}0000\r\n{rule}END:VEVENT\r\n"
        )
    };
    let events: String = (0..events as i64).map(event).collect();
    format!("BEGIN:VCALENDAR\r\nVERSION:2.0\r\n{events}END:VCALENDAR\r\n")
}
