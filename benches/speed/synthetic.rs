//! Large inputs.

use std::{fmt::Write, fs};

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
    let mut ics = String::from("BEGIN:VCALENDAR\r\nVERSION:2.0\r\n");
    for n in 0..events {
        let (offset, rule) =
            if n % 100 == 0 { (0, "RRULE:FREQ=DAILY\r\n") } else { (n as i64 % 3650, "") };
        let (day, hour) = ((date(2017, 1, 2) + offset.days()).strftime("%Y%m%d"), 8 + n % 11);
        let start = format!("DTSTART;TZID=Europe/Berlin:{day}T{hour:02}0000");
        write!(ics, "BEGIN:VEVENT\r\nUID:{n}\r\nSUMMARY:Event {n}\r\n{start}\r\nDURATION:PT1H\r\n{rule}END:VEVENT\r\n").unwrap();
    }
    ics + "END:VCALENDAR\r\n"
}
