//! The music tools against a scripted daemon. The interop run has the real one.

use std::{net::TcpListener, thread};

use super::*;

/// Serves one connection: each command must be the next in the script, and gets its reply.
fn daemon(listener: &TcpListener, greeting: &str, script: &[(&str, &str)]) {
    let (mut socket, _) = listener.accept().unwrap();
    writeln!(socket, "{greeting}").unwrap();
    let mut lines = BufReader::new(socket.try_clone().unwrap()).lines();
    for (command, reply) in script {
        assert_eq!(lines.next().unwrap().unwrap(), *command);
        socket.write_all(reply.as_bytes()).unwrap();
    }
}

#[test]
fn a_genre_is_added_to_the_queue_once_the_daemon_is_back() {
    let (sandbox, listener) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap().to_string();
    let daemon = thread::spawn(move || {
        let genres = ("list genre", "Genre: \nGenre: Acid Jazz\nGenre: Jazz\nOK\n");
        daemon(&listener, "220 mail", &[]);
        daemon(&listener, "OK MPD 0.23.5", &[("list genre", "Genre: Jazz\n")]);
        daemon(&listener, "OK MPD 0.23.5", &[genres]);
        daemon(
            &listener,
            "OK MPD 0.23.5",
            &[
                genres,
                (r#"count genre "Jazz""#, "songs: 2\nOK\n"),
                (
                    r#"find genre "Jazz" window 0:100"#,
                    "file: a\nTitle: Blue\nArtist: Trio\nfile: live/b.ogg\nOK\n",
                ),
                ("command_list_begin", ""),
                (r#"addid "a""#, ""),
                (r#"addid "live/b.ogg""#, ""),
                ("command_list_end", "Id: 7\nId: 8\nOK\n"),
                (r#"playid "7""#, "OK\n"),
                ("status", "state: play\nOK\n"),
            ],
        );
    });
    let mut session = Session::start(&sandbox, &["--mpd", &address]);
    let mut play = |genre| session.call("play_music", json!({ "genre": genre }));
    assert_has(play("jazz").unwrap_err(), "what answers there is not MPD");
    assert_has(play("jazz").unwrap_err(), &format!("(MPD) at {address} is not available"));
    assert_eq!(
        play("polka").unwrap_err(),
        "No music has the genre \"polka\". Genres: Acid Jazz, Jazz."
    );
    assert_eq!(play(" JAZZ ").unwrap(), "Playing Jazz (2 of 2 tracks):\n1. Trio - Blue\n2. b.ogg");
    daemon.join().unwrap();
}
