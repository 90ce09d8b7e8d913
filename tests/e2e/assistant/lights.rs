//! The lights, against a stand-in for a Hue bridge that follows its OpenAPI description.

use super::{
    stand_in::{COMMON_NAME, Request, StandIn},
    *,
};

const KEY: &str = "SECRET-key";
const LISTING: &str = "Desk: off\nPlug: on\nTwin: on, 80%\nTwin: on, 80%";

/// A bridge's replies. `on_put` may take the place of the usual reply to a change.
fn bridge(
    mut on_put: impl FnMut() -> Option<(&'static str, Value)>,
) -> impl FnMut(&Request) -> Option<(String, Vec<u8>)> {
    let light = |id, name, on| json!({ "id": id, "type": "light", "metadata": { "name": name }, "on": { "on": on } });
    let mut lights = [
        light("p", "Plug", true),
        light("d", "Desk", false),
        light("t1", "Twin", true),
        light("t2", "Twin", true),
    ];
    lights[1..].iter_mut().for_each(|light| light["dimming"] = json!({ "brightness": 80.24 }));
    move |Request { head, body }| {
        let path = head.split(' ').nth(1)?.strip_prefix("/clip/v2/resource/light")?;
        let (status, reply) = if !head.contains(&format!("hue-application-key: {KEY}\r\n")) {
            ("403 Forbidden", json!({ "errors": [{ "description": "unauthorized user" }] }))
        } else if head.starts_with("GET") {
            ("200 OK", json!({ "errors": [], "data": lights }))
        } else if let Some(reply) = on_put() {
            reply
        } else {
            let light = lights.iter_mut().find(|light| light["id"] == path[1..])?;
            light.as_object_mut()?.append(&mut serde_json::from_str(body).unwrap());
            ("200 OK", json!({ "errors": [], "data": [{ "rid": path[1..], "rtype": "light" }] }))
        };
        Some((status.into(), reply.to_string().into()))
    }
}

fn connect(sandbox: &Sandbox, hue: &StandIn, key: &str, trust: &[&str]) -> Session {
    Session::start(sandbox, &[&["--hue-bridge", &hue.address, "--hue-key", key], trust].concat())
}

fn pinned() -> (Sandbox, StandIn, Session) {
    let (sandbox, hue) = (Sandbox::new(), StandIn::start(&[]));
    hue.script(bridge(|| None));
    let session = connect(&sandbox, &hue, KEY, &["--hue-fingerprint", &hue.fingerprint]);
    (sandbox, hue, session)
}

#[test]
fn lights_are_listed_and_set() {
    let (_sandbox, _hue, mut session) = pinned();
    assert_eq!(session.call("list_lights", json!({})).unwrap(), LISTING);
    for (change, state) in [
        (json!({ "name": " DESK ", "brightness": 40 }), "Desk: on, 40%"),
        (json!({ "name": "Desk", "brightness": 0 }), "Desk: off"),
        (json!({ "name": "Desk", "on": true }), "Desk: on, 40%"),
        (json!({ "name": "t2", "on": false }), "Twin: off"),
    ] {
        assert_eq!(session.call("set_light", change).unwrap(), state);
        assert_has(session.call("list_lights", json!({})).unwrap(), state);
    }
    for (change, cause) in [
        (json!({ "name": "Attic", "on": true }), "Lights: Desk, Plug, Twin, Twin."),
        (json!({ "name": "Twin", "on": true }), "their ids: t1, t2."),
        (json!({ "name": "Plug", "brightness": 5 }), "cannot be dimmed"),
        (json!({ "name": "Desk", "brightness": 101 }), "100"),
        (json!({ "name": "Desk" }), "Give `on`, `brightness` or both"),
    ] {
        assert_has(session.call("set_light", change).unwrap_err(), cause);
    }
}

#[test]
fn a_change_with_a_warning_is_a_success_with_that_warning() {
    let (_sandbox, hue, mut session) = pinned();
    let reply =
        json!({ "data": [{ "rid": "d" }], "errors": [{ "description": "it is soft off" }] });
    hue.script(bridge(move || Some(("207 Multi-Status", reply.clone()))));
    let said = session.call("set_light", json!({ "name": "Desk", "on": true }));
    assert_eq!(said.unwrap(), "Desk: on, 80%\nWarning: it is soft off");
}

#[test]
fn every_failure_of_the_bridge_is_an_error_and_passes() {
    let (sandbox, hue, mut session) = pinned();
    let mut switch = || session.call("set_light", json!({ "name": "Desk", "on": true }));
    let errors = json!({ "data": [{ "rid": "d" }], "errors": [{ "description": format!("{KEY} is unlucky") }] });
    for (status, reply, cause) in [
        ("200 OK", errors.clone(), "reports: [key] is unlucky"),
        (
            "207 Multi-Status",
            json!({ "data": [], "errors": errors["errors"] }),
            "reports: [key] is unlucky",
        ),
        ("429 Too Many Requests", errors, "is busy"),
        ("307 Temporary Redirect\r\nlocation: /elsewhere", json!({}), "answered 307"),
        ("200 OK", json!("<html>"), "gave an answer that is not of the Hue v2 API"),
    ] {
        hue.script(bridge(move || Some((status, reply.clone()))));
        assert_has(switch().unwrap_err(), &format!("The Hue bridge at {} {cause}", hue.address));
    }
    hue.script(|_| None);
    assert_has(switch().unwrap_err(), "is not available");
    let mut busy_once = Some(("429 Too Many Requests", json!({})));
    hue.script(bridge(move || busy_once.take()));
    assert_eq!(switch().unwrap(), "Desk: on, 80%");
    assert!(!session.finish().contains(KEY));

    let mut session = connect(&sandbox, &hue, "stale", &["--hue-fingerprint", &hue.fingerprint]);
    assert_has(session.call("list_lights", json!({})).unwrap_err(), "refused the key");
}

#[test]
fn only_the_right_certificate_is_trusted() {
    let (sandbox, hue, named) =
        (Sandbox::new(), StandIn::start(&[]), StandIn::start(&["127.0.0.1"]));
    hue.script(bridge(|| None));
    named.script(bridge(|| None));
    sandbox.write("hue.pem", &hue.authority);
    sandbox.write("named.pem", &named.authority);
    let list =
        |hue, trust: &[&str]| connect(&sandbox, hue, KEY, trust).call("list_lights", json!({}));

    let id = COMMON_NAME.to_uppercase();
    assert_eq!(list(&hue, &["--hue-ca", "hue.pem", "--hue-id", &id]).unwrap(), LISTING);
    assert_eq!(list(&named, &["--hue-ca", "named.pem"]).unwrap(), LISTING);
    for (trust, cause) in [
        (&["--hue-fingerprint", &named.fingerprint][..], "not the pinned one"),
        (&["--hue-ca", "named.pem", "--hue-id", &id], "invalid peer certificate"),
        (&["--hue-ca", "hue.pem", "--hue-id", &id[..15]], "is not that of the bridge"),
        (&["--hue-ca", "hue.pem"], "--hue-id"),
        (&["--hue-ca", "absent.pem"], "absent.pem cannot be read"),
    ] {
        assert_has(list(&hue, trust).unwrap_err(), cause);
    }
}

#[tokio::test]
async fn advice_names_no_flag_to_a_user_of_the_library() {
    use mcp_loupe::extensions::{Calendar, Lights, Trust};

    let (folder, hue) = (tempfile::tempdir().unwrap(), StandIn::start(&[]));
    hue.script(bridge(|| None));
    let file = folder.path().join("hue.pem");
    std::fs::write(&file, &hue.authority).unwrap();
    let server = mcp_loupe::Server::builder("mine", "1")
        .with(Lights::new(&hue.address, KEY, Trust::Authority { file, bridge_id: None }).unwrap())
        .with(Calendar::new([""], folder.path()).unwrap());
    let client = mcp_loupe::Client::new(&server.build().unwrap());

    let refusal = client.call::<Value>("list_lights", json!({})).await.unwrap_err().to_string();
    assert!(refusal.ends_with("give the bridge's id"), "{refusal}");
    let day: Value = client.call("get_calendar_events", json!({ "date": "today" })).await.unwrap();
    assert_has(day["problems"].to_string(), "Start the server with an .ics file");
}
