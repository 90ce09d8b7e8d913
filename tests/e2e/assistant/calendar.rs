//! Where events come from, and the ways to ask for them.

use jiff::{SignedDuration, Timestamp, tz::Offset};

use super::*;

fn ics(title: &str) -> String {
    format!(
        "BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:{title}\nLOCATION:Room 1\\, upstairs\n\
         DTSTART;TZID=Europe/Berlin:20200101T090000\nDURATION:PT15M\nRRULE:FREQ=DAILY\n\
         END:VEVENT\nEND:VCALENDAR\n"
    )
}

fn events(session: &mut Session) -> Result<String, String> {
    session.call("get_calendar_events", json!({ "date": " 2026-07-15 " }))
}

#[test]
fn the_tool_the_resource_and_the_prompt_show_one_day() {
    let sandbox = Sandbox::new();
    sandbox.write("work.ics", ics("Standup"));
    let mut session =
        Session::start(&sandbox, &["--calendar", "work.ics", "--tz", "europe/london"]);
    let day = json!({ "date": "2026-07-15", "problems": [], "events": [{
        "title": "Standup", "start": "2026-07-15T08:00:00+01:00", "end": "2026-07-15T08:15:00+01:00",
        "all_day": false, "location": "Room 1, upstairs",
    }] });

    let mut params =
        json!({ "name": "get_calendar_events", "arguments": { "date": "2026-07-15" } });
    let result = session.ask("tools/call", params.clone());
    assert_eq!(result["content"][0]["text"], "08:00 - Standup");
    assert_eq!(result["structuredContent"], day);
    let read = session.ask("resources/read", json!({ "uri": "calendar://2026-07-15" }));
    assert_eq!(read["contents"][0]["text"].as_str().unwrap().parse::<Value>().unwrap(), day);
    params["name"] = "morning_briefing".into();
    assert_has(session.ask("prompts/get", params).to_string(), r"2026-07-15:\n\n08:00 - Standup");

    let template = json!({ "type": "ref/resource", "uri": "calendar://{date}" });
    for (typed, values) in
        [("To", ["today", "tomorrow"]), ("2026-07-3", ["2026-07-30", "2026-07-31"])]
    {
        let params = json!({ "ref": template, "argument": { "name": "date", "value": typed } });
        assert_eq!(
            session.ask("completion/complete", params)["completion"]["values"],
            json!(values)
        );
    }
    let refusal = session.call("get_calendar_events", json!({ "date": "01/02/2026" }));
    assert_has(refusal.unwrap_err(), "YYYY-MM-DD, today or tomorrow");
}

#[test]
#[cfg(unix)]
fn with_no_calendar_it_says_where_to_put_one() {
    let sandbox = Sandbox::new();
    let mut session = Session::start(&sandbox, &["--tz", "Europe/Berlin"]);
    session.ask("resources/subscribe", json!({ "uri": "calendar://2026-07-15" }));
    let advice = events(&mut session).unwrap();
    let (_, folder) = advice.split_once("put .ics files in ").unwrap();
    sandbox.write(&format!("{folder}/work.ics"), ics("Standup"));
    assert_eq!(session.updated(), "calendar://2026-07-15");
    assert_eq!(events(&mut session).unwrap(), "09:00 - Standup");
}

#[test]
fn a_folder_is_followed_and_its_bad_files_are_named() {
    let sandbox = Sandbox::new();
    let options = ["--calendar", "all", "--calendar", "example.invalid/SECRET.ics", "--tz", "UTC"];
    let mut session = Session::start(&sandbox, &options);
    let error = events(&mut session).unwrap_err();
    assert!(error.contains("all: ") && !error.contains("SECRET"), "{error}");

    sandbox.write("all/team/work.ICS", ics("Standup"));
    sandbox.write("all/page.ics", "<html>");
    sandbox.write("all/readme.txt", "not a calendar");
    let text = events(&mut session).unwrap();
    assert!(text.starts_with("07:00 - Standup\n") && !text.contains("readme"), "{text}");
    assert_has(text, "page.ics: it is not iCalendar text");
    sandbox.write("all/team/work.ICS", ics("Sitdown"));
    assert_has(events(&mut session).unwrap(), "07:00 - Sitdown");
}

#[test]
#[cfg(unix)]
fn subscribers_are_told_at_midnight() {
    // A zone in which midnight is moments away. A machine too slow to subscribe gets another.
    for seconds in [2, 10, 60] {
        let midnight = Timestamp::now() + SignedDuration::from_secs(seconds);
        let zone = format!("FOO{}", Offset::UTC.to_datetime(midnight).strftime("%T"));
        let sandbox = Sandbox::new();
        let mut session = Session::of(sandbox.command(&["serve"]).env("TZ", zone));
        session.ask("resources/subscribe", json!({ "uri": "calendar://today" }));
        if Timestamp::now().as_second() < midnight.as_second() {
            assert_eq!(session.updated(), "calendar://today");
            return assert!(Timestamp::now().as_second() >= midnight.as_second());
        }
    }
    panic!("the server never started in time");
}

// Elsewhere the system's authorities cannot be replaced by a variable.
#[test]
#[cfg(target_os = "linux")]
fn a_feed_is_refreshed_outlives_an_outage_and_stays_secret() {
    let (sandbox, web) = (Sandbox::new(), stand_in::StandIn::start(&["127.0.0.1"]));
    let start = |authority: &str| {
        let mut command = sandbox.command(&["serve", "--tz", "UTC", "--calendar-refresh", "1"]);
        command.env("SSL_CERT_FILE", sandbox.write("authority.pem", authority));
        Session::of(command.arg(format!("--calendar=webcal://{}/SECRET.ics?SECRET", web.address)))
    };
    let mut said = String::new();
    let mut session = start(&web.authority);
    for (status, cause) in [
        ("404 Not Found", "it cannot be fetched: it answered 404"),
        ("200 OK", "it is not iCalendar"),
        (&format!("302 Found\r\nlocation: http://{}/SECRET", web.address), "it cannot be fetched"),
    ] {
        web.always(status, "SECRET");
        let mut session = start(&web.authority);
        let error = events(&mut session).unwrap_err();
        said += &(error.clone() + &session.finish());
        assert_has(error, &format!("feed 1 (127.0.0.1): {cause}"));
    }

    web.always("200 OK", ics("Standup"));
    assert_eq!(events(&mut session).unwrap(), "07:00 - Standup");
    session.ask("resources/subscribe", json!({ "uri": "calendar://2026-07-15" }));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(ics("Retro").as_bytes()).unwrap();
    web.always("200 OK\r\ncontent-encoding: gzip", gzip.finish().unwrap());
    assert_eq!(session.updated(), "calendar://2026-07-15");
    assert_eq!(events(&mut session).unwrap(), "07:00 - Retro");
    said += &session.finish();

    web.always("200 OK", ics("Forged"));
    let mut session = start(&stand_in::StandIn::start(&[]).authority);
    let text = events(&mut session).unwrap();
    assert!(text.starts_with("07:00 - Retro\n") && text.contains("showing its copy of"), "{text}");
    said += &(text + &session.finish());

    for folder in [".local/share/mcp-loupe/feeds", "captures"] {
        for file in
            std::fs::read_dir(sandbox.path(folder)).unwrap().map(|file| file.unwrap().path())
        {
            said += &format!("{file:?}{}", std::fs::read_to_string(&file).unwrap());
        }
    }
    assert!(!said.contains("SECRET"), "{said}");
}
