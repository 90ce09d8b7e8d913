//! Recurrence rules, from their text to the starts that they give.

use jiff::ToSpan;

use super::*;

/// The first starts of a floating series. Days are asked for backwards, as order must not matter.
fn starts(start: &str, rule: &str, days: i32) -> Vec<String> {
    let day = viewed(ics("", &[&format!("DTSTART:{start}|RRULE:{rule}")]), "UTC");
    let first: Date = start[..8].parse().unwrap();
    let days: Vec<_> = (0..days).rev().map(|n| day(&(first + n.days()).to_string())).collect();
    assert!(days.iter().all(|day| day.problems.is_empty()), "{rule}");
    days.into_iter().rev().flat_map(|day| day.events).map(|event| event.start).collect()
}

#[test]
fn rules_give_the_days_of_the_rfc_examples() {
    for (start, rule, expected) in [
        ("19970902", "FREQ=DAILY;INTERVAL=10;COUNT=5", "970902 970912 970922 971002 971012"),
        (
            "19970902",
            "FREQ=WEEKLY;UNTIL=19970912T000000Z;WKST=SU;BYDAY=TU,TH",
            "970902 970904 970909 970911",
        ),
        (
            "19970805",
            "FREQ=WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=MO",
            "970805 970810 970819 970824",
        ),
        (
            "19970805",
            "FREQ=WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=SU",
            "970805 970817 970819 970831",
        ),
        (
            "19970907",
            "FREQ=MONTHLY;INTERVAL=2;COUNT=4;BYDAY=1SU,-1SU",
            "970907 970928 971102 971130",
        ),
        ("19970928", "FREQ=MONTHLY;BYMONTHDAY=-3;COUNT=3", "970928 971029 971128"),
        ("20070115", "FREQ=MONTHLY;BYMONTHDAY=15,30;COUNT=5", "070115 070130 070215 070315 070330"),
        ("19970904", "FREQ=MONTHLY;COUNT=3;BYDAY=TU,WE,TH;BYSETPOS=3", "970904 971007 971106"),
        (
            "19970929",
            "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2;COUNT=3",
            "970929 971030 971127",
        ),
        (
            "19970101",
            "FREQ=YEARLY;INTERVAL=3;COUNT=4;BYYEARDAY=1,100,200",
            "970101 970410 970719 000101",
        ),
        ("19970519", "FREQ=YEARLY;BYDAY=20MO;COUNT=3", "970519 980518 990517"),
        ("19970512", "FREQ=YEARLY;BYWEEKNO=20;BYDAY=MO;COUNT=3", "970512 980511 990517"),
        (
            "19961105",
            "FREQ=YEARLY;INTERVAL=4;BYMONTH=11;BYDAY=TU;BYMONTHDAY=2,3,4,5,6,7,8",
            "961105 001107",
        ),
        ("19960229", "FREQ=YEARLY", "960229 000229"),
    ] {
        let starts = starts(&format!("{start}T090000"), rule, 1500);
        let days: Vec<_> = starts.iter().map(|start| start[2..10].replace('-', "")).collect();
        assert_eq!(days.join(" "), expected, "{rule}");
    }
}

#[test]
fn rules_give_the_times_of_the_rfc_examples() {
    let times = |rule| {
        let starts = starts("19970902T090000", rule, 2);
        starts.iter().map(|start| &start[11..16]).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(times("FREQ=HOURLY;INTERVAL=3;UNTIL=19970902T170000Z"), "09:00 12:00 15:00");
    assert_eq!(times("FREQ=MINUTELY;INTERVAL=90;COUNT=4"), "09:00 10:30 12:00 13:30");
    assert_eq!(
        times("FREQ=DAILY;BYHOUR=9,10,11,12,13,14,15,16;BYMINUTE=0,20,40"),
        times("FREQ=MINUTELY;INTERVAL=20;BYHOUR=9,10,11,12,13,14,15,16")
    );
}

#[test]
fn count_keeps_the_first_occurrences_of_any_rule() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let rule = format!(
            "FREQ={};INTERVAL={};{}",
            random.choice(["HOURLY", "DAILY", "WEEKLY", "MONTHLY"]).unwrap(),
            random.u8(1..8),
            random.choice(["", "BYDAY=MO,FR", "BYHOUR=3,9", "BYMINUTE=0,5;BYSETPOS=-1"]).unwrap(),
        );
        let (mut all, count) = (starts("20260105T090000", &rule, 40), random.usize(1..60));
        all.truncate(count);
        assert_eq!(starts("20260105T090000", &format!("{rule};COUNT={count}"), 40), all, "{rule}");
    }
}

#[test]
fn until_includes_its_day_however_it_is_written() {
    for (start, until, line) in [
        (";TZID=America/Chicago:20260901T103000", "20260924", "10:30 - A"),
        (";TZID=America/Chicago:20260901T103000", "20260924T153000Z", "10:30 - A"),
        (";VALUE=DATE:20260901", "20260924T000000Z", "All day - A"),
        (";VALUE=DATE:20260901", "20260925T045959Z", "All day - A"),
        (";VALUE=DATE:20260901", "20260924T235959Z", "All day - A"),
        (";VALUE=DATE:20260901", "20260923T230000Z", "All day - A"),
    ] {
        let ics = ics("", &[&format!("SUMMARY:A|DTSTART{start}|RRULE:FREQ=DAILY;UNTIL={until}")]);
        check(&ics, "America/Chicago", &[("2026-09-24", line), ("2026-09-25", "")]);
        if line == "All day - A" {
            check(&ics, "Asia/Tokyo", &[("2026-09-24", line), ("2026-09-25", "")]);
        }
    }
}

#[test]
fn a_series_that_ends_before_its_start_never_takes_place() {
    let ics = ics(
        "",
        &[
            "SUMMARY:Gone|DTSTART:20260504T090000Z|RRULE:FREQ=WEEKLY;UNTIL=20260503T215959Z",
            "SUMMARY:Gone too|DTSTART;VALUE=DATE:20260504|RRULE:FREQ=WEEKLY;UNTIL=20260503",
            "SUMMARY:Once|DTSTART:20260504T090000Z|RRULE:FREQ=WEEKLY;UNTIL=20260504T090000Z",
            "SUMMARY:Outlook|DTSTART;VALUE=DATE:20260504|RRULE:FREQ=YEARLY;UNTIL=20260503T230000Z",
        ],
    );
    check(&ics, "UTC", &[("2026-05-04", "All day - Outlook|09:00 - Once")]);
}

#[test]
fn a_count_below_one_sets_no_limit() {
    for count in [0, -1] {
        let rule = format!("FREQ=DAILY;COUNT={count};UNTIL=20260103");
        assert_eq!(starts("20260101", &rule, 5), ["2026-01-01", "2026-01-02", "2026-01-03"]);
    }
}

#[test]
fn a_series_of_dates_ignores_the_times_in_its_rule() {
    let rule = "FREQ=WEEKLY;BYHOUR=9,17;BYMINUTE=30";
    assert_eq!(starts("20260101", rule, 10), ["2026-01-01", "2026-01-08"]);
}

#[test]
fn a_rule_that_repeats_every_second_is_cut_and_named() {
    for rule in ["FREQ=SECONDLY", "FREQ=SECONDLY;COUNT=999999999"] {
        let ics = ics("", &[&format!("SUMMARY:Tick|DTSTART:20160101T000000|RRULE:{rule}")]);
        let day = viewed(ics, "UTC")("2026-01-01");
        assert_eq!((day.events.len(), &*day.events[99].start), (100, "2026-01-01T00:01:39+00:00"));
        assert_eq!(day.problems, ["test: \"Tick\" repeats more often than the 100 times listed"]);
    }
}
