//! Whole calendars, from their text to a day's events.

mod rules;

use super::{day::SourceState, schedule::Schedule, *};

/// Events are written on one line each, with `|` between their properties.
fn ics(head: &str, events: &[&str]) -> String {
    let events: String =
        events.iter().map(|event| format!("BEGIN:VEVENT|{event}|END:VEVENT|")).collect();
    format!("BEGIN:VCALENDAR|{head}|{events}END:VCALENDAR|").replace('|', "\r\n")
}

fn viewed(ics: impl AsRef<[u8]>, zone: &str) -> impl Fn(&str) -> Day {
    let viewer = zones::named(zone).unwrap();
    let schedule = Schedule::read(ics.as_ref(), &viewer).ok().map(Arc::new);
    let sources = [SourceState { name: "test".into(), schedule, problem: None }];
    move |date| Day::new(date.parse().unwrap(), &viewer, &sources)
}

/// Checks the text of each day, with `|` between its lines.
#[track_caller]
fn check(ics: &str, zone: &str, days: &[(&str, &str)]) {
    let day = viewed(ics, zone);
    for (date, expected) in days {
        let text = day(date).to_string().replace(&format!("No events on {date}."), "");
        assert_eq!(text.replace('\n', "|"), *expected, "on {date}");
    }
}

const CUSTOM_ZONE: &str = "BEGIN:VTIMEZONE|TZID:(UTC-06:00) Mine\\, all mine|\
    BEGIN:STANDARD|DTSTART:16010101T020000|RRULE:FREQ=YEARLY;BYMONTH=11;BYDAY=1SU|\
    TZOFFSETFROM:-0500|TZOFFSETTO:-0600|END:STANDARD|\
    BEGIN:DAYLIGHT|DTSTART:16010101T020000|RRULE:FREQ=YEARLY;BYMONTH=3;BYDAY=2SU|\
    TZOFFSETFROM:-0600|TZOFFSETTO:-0500|END:DAYLIGHT|END:VTIMEZONE";

#[test]
fn every_way_to_name_a_zone_gives_the_same_times() {
    for zone in [
        "America/Chicago",
        "US/Central",
        "Central Standard Time",
        "/mozilla.org/20070129_1/America/Chicago",
        "\"(UTC-06:00) Mine, all mine\"",
    ] {
        let daily = |title, time| {
            format!("SUMMARY:{title}|DTSTART;TZID={zone}:20260101T{time}|RRULE:FREQ=DAILY")
        };
        let ics = ics(CUSTOM_ZONE, &[&daily("A", "013000"), &daily("B", "023000")]);
        let days = [
            ("2026-03-07", "07:30 - A|08:30 - B"),
            // 02:30 is skipped, and takes the offset from before the gap.
            ("2026-03-08", "07:30 - A|08:30 - B"),
            ("2026-03-09", "06:30 - A|07:30 - B"),
            // 01:30 comes twice, and the first counts.
            ("2026-11-01", "06:30 - A|08:30 - B"),
        ];
        check(&ics, "UTC", &days);
    }
}

#[test]
fn floating_times_follow_the_calendar_or_else_the_viewer() {
    let events = [
        "SUMMARY:A|DTSTART:20260701T090000",
        "SUMMARY:B|DTSTART:20260101T120000Z|RRULE:FREQ=MONTHLY",
    ];
    check(&ics("", &events), "Europe/London", &[("2026-07-01", "09:00 - A|13:00 - B")]);
    let ics = ics("X-WR-TIMEZONE:Europe/Paris", &events);
    check(&ics, "Europe/London", &[("2026-07-01", "08:00 - A|13:00 - B")]);
}

#[test]
fn a_series_in_utc_stays_there_and_so_do_its_exceptions() {
    let ics = ics(
        "X-WR-TIMEZONE:Europe/Berlin",
        &[
            "UID:a|SUMMARY:A|DTSTART:20260105T120000Z|RRULE:FREQ=WEEKLY|EXDATE:20260511T120000Z",
            "UID:a|SUMMARY:Moved|RECURRENCE-ID:20260518T120000Z|DTSTART:20260518T150000Z",
        ],
    );
    let days = [("2026-05-04", "14:00 - A"), ("2026-05-11", ""), ("2026-05-18", "17:00 - Moved")];
    check(&ics, "Europe/Berlin", &days);
}

#[test]
fn an_event_is_on_each_day_that_it_touches() {
    let ics = ics(
        "",
        &[
            "SUMMARY:Fair|DTSTART;VALUE=DATE:20260816|DTEND;VALUE=DATE:20260818",
            "SUMMARY:Night|DTSTART:20260809T220000|DURATION:PT4H|RRULE:FREQ=WEEKLY",
            "SUMMARY:Late|DTSTART:20260817T230000|DTEND:20260818T000000",
            "SUMMARY:Bell|DTSTART:20260819T000000",
            "SUMMARY:Birthday|DTSTART:19800819|RRULE:FREQ=YEARLY",
            "SUMMARY:Leave|DTSTART;TZID=Tokyo Standard Time:20260820T000000|\
         DTEND;TZID=Tokyo Standard Time:20260821T000000|X-MICROSOFT-CDO-ALLDAYEVENT:TRUE",
        ],
    );
    check(
        &ics,
        "America/Denver",
        &[
            ("2026-08-16", "All day - Fair|22:00 - Night"),
            ("2026-08-17", "All day - Fair|00:00 - Night (since 2026-08-16 22:00)|23:00 - Late"),
            ("2026-08-18", ""),
            ("2026-08-19", "All day - Birthday|00:00 - Bell"),
            ("2026-08-20", "All day - Leave"),
        ],
    );
}

#[test]
fn a_day_of_duration_is_on_the_calendar_and_hours_are_exact() {
    let event = |length| format!("DTSTART;TZID=Europe/Berlin:20260328T120000|DURATION:{length}");
    let day = viewed(ics("", &[&event("P1D"), &event("PT24H")]), "Europe/Berlin")("2026-03-29");
    let ends: Vec<_> = day.events.iter().map(|event| &event.end).collect();
    assert_eq!(ends, ["2026-03-29T12:00:00+02:00", "2026-03-29T13:00:00+02:00"]);
}

#[test]
fn exceptions_hold_in_any_order() {
    let mut events = [
        "UID:a|SUMMARY:Piano|DTSTART;TZID=Europe/Madrid:20260501T170000|RRULE:FREQ=DAILY;COUNT=12|\
         EXDATE:20260502T150000Z,20260503T170000|EXDATE;VALUE=DATE:20260504|SEQUENCE:1|\
         RDATE;VALUE=PERIOD:20260519T200000Z/PT3H|RDATE:20260501T150000Z",
        "UID:a|SUMMARY:Outdated|DTSTART:20260501T100000|RRULE:FREQ=DAILY",
        "UID:a|SUMMARY:Moved|RECURRENCE-ID:20260505T150000Z|DTSTART:20260506T080000|SEQUENCE:2",
        "UID:a|SUMMARY:Outdated|RECURRENCE-ID:20260505T170000|DTSTART:20260505T080000|SEQUENCE:1",
        "UID:a|RECURRENCE-ID;TZID=Europe/Madrid:20260507T170000|STATUS:CANCELLED",
        "UID:a|SUMMARY:Organ|RECURRENCE-ID;RANGE=THISANDFUTURE:20260509T150000Z|DTSTART:20260510T180000",
        "UID:a|SUMMARY:Once|RECURRENCE-ID:20260511T150000Z|DTSTART:20260511T070000",
        "UID:b|SUMMARY:Other|DTSTART;TZID=Europe/Madrid:20260505T170000",
        "UID:c|SUMMARY:Guest|RECURRENCE-ID:20260508T090000|DTSTART:20260508T100000",
        "UID:d|SUMMARY:Off|DTSTART:20260501T120000|RRULE:FREQ=DAILY|STATUS:CANCELLED",
        "UID:d|SUMMARY:Off too|RECURRENCE-ID:20260502T120000|DTSTART:20260502T130000",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..10 {
        random.shuffle(&mut events);
        check(
            &ics("", &events),
            "Europe/Madrid",
            &[
                ("2026-05-01", "17:00 - Piano"),
                ("2026-05-02", ""),
                ("2026-05-03", ""),
                ("2026-05-04", ""),
                ("2026-05-05", "17:00 - Other"),
                ("2026-05-06", "08:00 - Moved|17:00 - Piano"),
                ("2026-05-07", ""),
                ("2026-05-08", "10:00 - Guest|17:00 - Piano"),
                ("2026-05-09", ""),
                ("2026-05-10", "18:00 - Organ"),
                ("2026-05-11", "07:00 - Once|18:00 - Organ"),
                ("2026-05-12", ""),
                ("2026-05-13", "18:00 - Organ"),
                ("2026-05-14", ""),
                ("2026-05-21", "00:00 - Organ (since 2026-05-20 23:00)"),
            ],
        );
    }
}

#[test]
fn a_moved_occurrence_is_its_own_event_while_the_series_has_it() {
    let moved =
        |day| format!("UID:a|SUMMARY:Gym|RECURRENCE-ID:202605{day}T090000|DTSTART:20260501T090000");
    let series = "UID:a|SUMMARY:Gym|DTSTART:20260501T090000|RRULE:FREQ=DAILY;COUNT=2|SEQUENCE:1";
    let ics = ics("", &[series, &moved("02"), &moved("03")]);
    check(&ics, "UTC", &[("2026-05-01", "09:00 - Gym|09:00 - Gym"), ("2026-05-02", "")]);
}

#[test]
fn an_all_day_occurrence_may_be_named_by_a_time() {
    let ics = ics(
        "",
        &[
            "UID:a|SUMMARY:Bins|DTSTART;VALUE=DATE:20260504|RRULE:FREQ=WEEKLY",
            "UID:a|SUMMARY:Bins|RECURRENCE-ID;TZID=Tokyo Standard Time:20260511T000000|DTSTART;VALUE=DATE:20260512",
        ],
    );
    check(&ics, "America/Denver", &[("2026-05-11", ""), ("2026-05-12", "All day - Bins")]);
}

#[test]
fn a_moved_occurrence_without_a_title_is_described_by_its_series() {
    let series = "UID:a|SUMMARY:Gym|LOCATION:Hall|DTSTART:20260501T090000|RRULE:FREQ=DAILY";
    let moved = "UID:a|RECURRENCE-ID:20260502T090000|DTSTART:20260502T100000";
    // A file may hold the series twice.
    for events in [&[series, moved][..], &[series, moved, series]] {
        let day = viewed(ics("", events), "UTC")("2026-05-02");
        assert_eq!(day.to_string(), "10:00 - Gym");
        assert_eq!(day.events[0].location.as_deref(), Some("Hall"));
    }
}

#[test]
fn a_yearly_series_reaches_into_other_months() {
    let yearly = |rest| format!("RRULE:FREQ=YEARLY|{rest}");
    let ics = ics(
        "",
        &[
            &yearly("SUMMARY:East|DTSTART;TZID=Asia/Tokyo:20200101T010000"),
            &yearly("SUMMARY:Long|DTSTART:20200131|DURATION:P31D"),
            &yearly("UID:a|SUMMARY:Fair|DTSTART:20200401|RDATE:20220701"),
            "UID:a|RECURRENCE-ID;RANGE=THISANDFUTURE:20240401|DTSTART:20241001",
        ],
    );
    let days = [
        ("2025-12-31", "16:00 - East"),
        ("2026-03-02", "All day - Long"),
        ("2022-07-01", "All day - Fair"),
        ("2026-10-01", "All day - Fair"),
    ];
    check(&ics, "UTC", &days);
}

#[test]
fn only_a_file_in_another_encoding_is_called_that() {
    let text = ics("", &["SUMMARY:Caf\u{fffd}|DTSTART:20260101"]);
    check(&text, "UTC", &[("2026-01-01", "All day - Caf\u{fffd}")]);
    let latin1: Vec<_> = text.chars().map(|c| u8::try_from(c).unwrap_or(0xe9)).collect();
    let problems = viewed(latin1, "UTC")("2026-01-01").problems;
    assert_eq!(problems, ["test: text from line 3 on is not UTF-8; save it as that"]);
}

#[test]
fn what_cannot_be_read_is_named_and_the_rest_is_shown() {
    for (broken, cause) in [
        ("LOCATION:Nowhere", "it has no DTSTART"),
        ("DTSTART:20260101T250000", "\"20260101T250000\" is not a date"),
        ("DTSTART;TZID=Mars/Olympus:20260101T090000", "\"Mars/Olympus\" is unknown"),
        ("DTSTART:20260101T090000|DTEND:20260101T080000", "it ends before it starts"),
        ("DTSTART:20260101T090000|DURATION:P1M", "is not a duration"),
        ("DTSTART:20260101T090000|RRULE:FREQ=DAILY;INTERVAL=0", "\"INTERVAL=0\""),
        ("DTSTART:20260101|RRULE:RSCALE=HEBREW;FREQ=YEARLY", "\"RSCALE=HEBREW\""),
        ("DTSTART:20260101|BEGIN:VEVENT|STATUS:CANCELLED", "it has no END:VEVENT"),
    ] {
        let ics = ics("", &[&format!("SUMMARY:Bad|{broken}"), "SUMMARY:Good|DTSTART:20260101"]);
        let text = viewed(ics, "UTC")("2026-01-01").to_string();
        assert!(
            text.starts_with("All day - Good\nWarning: test: \"Bad\" on line 3 is left out: "),
            "{text}"
        );
        assert!(text.contains(cause), "{text}");
    }
}

#[test]
fn an_unreadable_event_is_warned_of_only_where_it_may_be() {
    let days = ["2025-06-01", "2026-02-28", "2026-03-10", "2027-01-01"];
    for (broken, warned) in [
        ("DTSTART;TZID=Mars/Olympus:20260310T090000", [false, false, true, false]),
        ("DTSTART;TZID=Mars/Olympus:20260227T090000|DURATION:P2W", [false, true, true, false]),
        ("DTSTART:20260230T090000", [false, true, false, false]),
        ("DTSTART:20260228|RRULE:FREQ=ODD;until=20260401", [false, true, true, false]),
        ("DTSTART:20260310|RRULE:FREQ=ODD", [false, false, true, true]),
        ("DTSTART:soon", [true; 4]),
    ] {
        let day = viewed(ics("", &[broken]), "UTC");
        assert_eq!(days.map(|date| !day(date).problems.is_empty()), warned, "{broken}");
    }
}

#[test]
fn a_file_is_read_as_people_save_it() {
    let clean = ics(
        "",
        &["SUMMARY:A|DTSTART:20260101T090000Z|RRULE:FREQ=DAILY|BEGIN:VALARM|SUMMARY:B|END:VALARM"],
    );
    for saved in [
        format!("\u{feff}{clean}"),
        clean.replace("\r\n", "\n\n"),
        clean.replace("\r\n", " \r"),
        clean.to_lowercase().replace(":a", ":A"),
        clean.repeat(2),
    ] {
        check(&saved, "UTC", &[("2026-01-02", "09:00 - A")]);
    }
}

#[test]
fn no_damage_to_a_file_causes_a_panic_or_a_stray_event() {
    let sample = ics(
        CUSTOM_ZONE,
        &[
            "UID:a|DTSTART;TZID=Asia/Tokyo:20260101T090000|DURATION:P1DT1H|RDATE:20260105T000000Z/PT1H|\
         RRULE:FREQ=YEARLY;INTERVAL=1;BYWEEKNO=1;BYDAY=-1MO,TH;BYSETPOS=1;UNTIL=20300101|EXDATE:20260102",
            "UID:a|RECURRENCE-ID;RANGE=THISANDFUTURE:20260101T000000Z|DTSTART:20260101|DTEND:20260103",
        ],
    );
    let extremes =
        ["99991231", "00000101", "9223372036854775807", "-", "\"", ";", ":", "é", "\n", ""];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..3000 {
        let mut bytes = sample.clone().into_bytes();
        for _ in 0..random.u8(1..4) {
            let at = random.usize(CUSTOM_ZONE.len()..bytes.len() - 8);
            bytes.splice(
                at..at + random.choice([0, 1, 8]).unwrap(),
                random.choice(extremes).unwrap().bytes(),
            );
        }
        let day = viewed(bytes, "Pacific/Auckland");
        for date in ["0000-01-01", "2026-01-01", "9999-12-31"] {
            assert!(day(date).events.iter().all(|event| event.start[..10] <= *date));
        }
    }
}

#[test]
fn dates_have_three_forms() {
    let today = Date::constant(2026, 12, 31);
    let parse = |text| parse_date(text, today).map(|date| date.to_string()).ok();
    assert_eq!(parse(" Tomorrow\n").unwrap(), "2027-01-01");
    assert_eq!(parse("2028-02-29 ").unwrap(), "2028-02-29");
    for text in ["2026-02-29", "01/02/2026", "20260102", "2026-1-2", "2026-01-02T09:00", ""] {
        assert_eq!(parse(text), None, "{text}");
    }
}
