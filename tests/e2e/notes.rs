//! Notes as files: what other processes, editors and crashes do to the folder.

use std::{fs, thread};

use serde_json::{Value, json};

use crate::support::{Sandbox, Talk, request, tool_call};

fn serve(sandbox: &Sandbox) -> Talk {
    Talk::start(sandbox.command(&["serve", "--quiet"]))
}

fn names(server: &mut Talk) -> Vec<String> {
    serde_json::from_str(&server.tool("list_notes", json!({}))).unwrap()
}

fn read(server: &mut Talk, title: &str) -> String {
    server.tool("read_note", json!({ "title": title }))
}

fn add(server: &mut Talk, title: &str, body: &str) -> String {
    server.tool("add_note", json!({ "title": title, "body": body }))
}

#[test]
fn a_note_is_one_file_with_exactly_its_body() {
    let sandbox = Sandbox::new();
    let server = &mut serve(&sandbox);
    assert_eq!(add(server, "../../etc/passwd", "a\r\nb"), "Saved etc-passwd.");
    assert_eq!(sandbox.read("notes/etc-passwd.md"), "a\r\nb");
    for (title, body) in [("長".repeat(400), ""), ("NUL".into(), "\u{feff}marked")] {
        assert!(add(server, &title, body).starts_with("Saved"));
        assert_eq!(read(server, &title), body);
    }
    assert_eq!(fs::read_dir(sandbox.path("notes")).unwrap().count(), 3);
}

#[test]
fn every_file_saved_by_hand_is_listed_and_can_be_read() {
    let sandbox = Sandbox::new();
    let files: [(&str, &[u8], &str); 5] = [
        ("!!!.md", b"loud", "loud"),
        ("My Trip (2027).md", b"\xef\xbb\xbfby hand", "by hand"),
        ("Shout.MD", b"\xff\xfeh\0i\0", "hi"),
        ("a b.md", b"spaced", "spaced"),
        ("a-b.md", b"hyphenated", "hyphenated"),
    ];
    files.iter().for_each(|(name, bytes, _)| drop(sandbox.write(&format!("notes/{name}"), bytes)));
    sandbox.write("notes/folder.md/inner.md", "");
    let server = &mut serve(&sandbox);
    let bodies: Vec<_> = names(server).iter().map(|name| read(server, name)).collect();
    assert_eq!(bodies, files.map(|(.., body)| body));
    assert_eq!(read(server, "my trip 2027"), "by hand");
    assert_eq!(add(server, "My trip, 2027", ""), "A note called 'My trip, 2027' already exists.");
}

#[cfg(unix)]
#[test]
fn a_symbolic_link_leads_nowhere() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("notes")).unwrap();
    std::os::unix::fs::symlink(sandbox.write("outside", "private"), sandbox.path("notes/link.md"))
        .unwrap();
    let server = &mut serve(&sandbox);
    assert_eq!(names(server), [""; 0]);
    assert_eq!(read(server, "link"), "No note called 'link'.");
    assert_eq!(add(server, "link", "overwritten"), "A note called 'link' already exists.");
    assert_eq!(sandbox.read("outside"), "private");
}

#[test]
fn of_several_processes_adding_one_title_exactly_one_wins() {
    let sandbox = Sandbox::new();
    let mut servers: Vec<_> = (0..6).map(|_| serve(&sandbox)).collect();
    for round in 0..10 {
        for (index, server) in servers.iter_mut().enumerate() {
            server.send(tool_call(
                1,
                "add_note",
                json!({ "title": round.to_string(), "body": index.to_string() }),
            ));
        }
        let replies: Vec<_> = servers.iter_mut().map(|server| server.next().unwrap()).collect();
        let winners: Vec<_> =
            (0..6).filter(|&index| replies[index]["result"]["isError"] != true).collect();
        assert_eq!(winners, [sandbox.read(&format!("notes/{round}.md")).parse::<usize>().unwrap()]);
    }
}

#[test]
fn kills_lose_no_acknowledged_note_and_leave_none_partial() {
    let (sandbox, body) = (Sandbox::new(), "0123456789".repeat(400));
    let mut rng = fastrand::Rng::with_seed(8);
    let mut acknowledged = Vec::new();
    for kill in 0..200 {
        let mut server = serve(&sandbox);
        (0..6).for_each(|id| {
            server.send(tool_call(
                id,
                "add_note",
                json!({ "title": format!("{kill} {id}"), "body": body }),
            ))
        });
        // The next note is being written by the time a reply is read.
        let mut replies = vec![server.next().unwrap()];
        (0..rng.usize(..200)).for_each(|_| thread::yield_now());
        server.child.kill().unwrap();
        replies.extend(std::iter::from_fn(|| server.next()));
        acknowledged.extend(replies.iter().map(|reply| format!("{kill}-{}", reply["id"])));
    }
    let listed = names(&mut serve(&sandbox));
    assert!(acknowledged.iter().all(|name| listed.contains(name)));
    assert!(listed.iter().all(|name| sandbox.read(&format!("notes/{name}.md")) == body));
}

#[test]
fn subscribers_hear_of_a_note_that_another_program_saves() {
    let sandbox = Sandbox::new();
    let mut server = serve(&sandbox);
    let filter = json!({ "notifications": { "resourceSubscriptions": ["notes:///My%20plan"] } });
    assert_eq!(
        server.ask(request(1, "subscriptions/listen", filter))["method"],
        "notifications/subscriptions/acknowledged"
    );
    sandbox.write("notes/My plan.md", "");
    let update: Value = server.next().unwrap();
    assert_eq!(update["method"], "notifications/resources/updated");
    assert_eq!(update["params"]["uri"], "notes:///My%20plan");
}

#[test]
fn subscribers_still_hear_once_the_folder_is_replaced() {
    let sandbox = Sandbox::new();
    sandbox.write("notes/old.md", "");
    let mut server = serve(&sandbox);
    let filter = json!({ "notifications": { "resourceSubscriptions": ["notes:///new"] } });
    server.ask(request(1, "subscriptions/listen", filter));
    fs::rename(sandbox.path("notes"), sandbox.path("backup")).unwrap();
    sandbox.write("notes/new.md", "");
    assert_eq!(server.next().unwrap()["params"]["uri"], "notes:///new");
}

#[test]
fn a_note_in_another_encoding_is_called_that() {
    let sandbox = Sandbox::new();
    sandbox.write("notes/menu.md", b"Caf\xe9");
    let said = read(&mut serve(&sandbox), "menu");
    assert_eq!(said, "The note menu is not UTF-8 text. Save it as that.");
}
