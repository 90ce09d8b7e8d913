//! Music, played by a Music Player Daemon.

mod mpd;

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::mpd::{Address, quoted, values};
use super::service::{folded, listed, one_line};
use crate::{Builder, Call, Error, Extension, NoArgs, Output, Result, Tool, bind};

/// The most tracks that one call adds to the queue.
const MAX_TRACKS: usize = 100;
const RESUME: &str = "play";

/// The tools `play_music`, `pause_music`, `resume_music` and `now_playing`.
///
/// ```
/// use mcp_loupe::{Server, extensions::Music};
///
/// let server = Server::builder("assistant", "1.0.0").with(Music::new("localhost")?).build()?;
/// # Ok::<(), mcp_loupe::Error>(())
/// ```
pub struct Music(Address);

#[derive(Deserialize, JsonSchema)]
struct Play {
    /// A genre in the user's library, such as jazz, in any letter case.
    genre: String,
}

#[derive(Serialize, JsonSchema)]
struct Playlist {
    /// As the library spells it.
    genre: String,
    /// The tracks that were added to the queue.
    playlist: Vec<Track>,
    /// How many the library has in this genre.
    total: usize,
}

#[derive(Serialize, JsonSchema)]
struct Playing {
    /// playing, paused or stopped.
    state: &'static str,
    track: Option<Track>,
    /// What last went wrong in the player, such as an output that cannot be opened.
    error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Track {
    /// The file's name, if it has no title.
    title: String,
    artist: Option<String>,
    album: Option<String>,
    #[serde(skip)]
    file: String,
}

impl Music {
    /// Music from the daemon at `HOST`, `HOST:PORT`, the path of a socket or `@NAME`, each of
    /// which may follow `PASSWORD@`. It is not contacted until a tool is called.
    pub fn new(address: &str) -> Result<Self> {
        Address::parse(address).map(Self)
    }

    async fn play(self: Arc<Self>, Play { genre: wanted }: Play, _: Call) -> Result<Output> {
        let mut mpd = self.0.connect().await?;
        let genres = mpd.ask("list genre").await?;
        let genres = || values(&genres, "Genre").filter(|genre| !genre.trim().is_empty());
        let key = folded(&wanted);
        let spellings: Vec<_> = genres().filter(|genre| folded(genre) == key).collect();
        let mut tracks = Vec::<Track>::new();
        let mut total = 0_usize;
        for genre in spellings.iter().map(|genre| quoted(genre)) {
            let count = mpd.ask(&format!("count genre {genre}")).await?;
            let count = values(&count, "songs").find_map(|songs| songs.parse().ok());
            total = total.saturating_add(count.unwrap_or(0));
            let found = mpd.ask(&format!("find genre {genre} window 0:{MAX_TRACKS}")).await?;
            for track in Track::all(&found) {
                // A track may be tagged with several of the spellings.
                if tracks.iter().any(|other| other.file == track.file) {
                    total = total.saturating_sub(1);
                } else if tracks.len() < MAX_TRACKS {
                    tracks.push(track);
                }
            }
        }
        let Some(genre) = spellings.first().filter(|_| !tracks.is_empty()) else {
            let (wanted, genres) = (one_line(wanted.trim()), listed(genres()));
            let message = format!("No music has the genre {wanted:?}. Genres: {genres}.");
            return Err(Error::invalid(message));
        };

        let adds: String =
            tracks.iter().map(|track| format!("addid {}\n", quoted(&track.file))).collect();
        let added = mpd.ask(&format!("command_list_begin\n{adds}command_list_end")).await?;
        let first = values(&added, "Id").next().unwrap_or_default();
        mpd.ask(&format!("playid {}", quoted(first))).await?;
        // `playid` clears the last error, so this one is about these tracks.
        if let Some(error) = player_error(&mpd.ask("status").await?) {
            return Err(Error::failed(format!("The tracks were queued, but MPD reports: {error}")));
        }
        Output::readable(Playlist { genre: one_line(genre), playlist: tracks, total })
    }

    /// Gives a command, and says what state it leaves the player in.
    async fn control(self: Arc<Self>, command: &str) -> Result<Output> {
        let mut mpd = self.0.connect().await?;
        mpd.ask(command).await?;
        let status = mpd.ask("status").await?;
        let error = player_error(&status);
        let state = match values(&status, "state").next() {
            Some("play") => "playing",
            _ if command == RESUME
                && let Some(error) = error =>
            {
                return Err(Error::failed(format!("It does not play. MPD reports: {error}")));
            }
            Some("pause") => "paused",
            _ => return Output::readable(Playing { state: "stopped", track: None, error }),
        };
        let track = Track::all(&mpd.ask("currentsong").await?).next();
        Output::readable(Playing { state, track, error })
    }
}

impl Extension for Music {
    fn extend(self, server: Builder) -> Builder {
        let music = Arc::new(self);
        let control = |name, about, command: &'static str| {
            let run = bind(&music, move |music, _: NoArgs, _| Self::control(music, command));
            Tool::new(name, about, run).output::<Playing>().hint("idempotentHint", true)
        };
        let pause = control("pause_music", "Pauses the music.", "pause 1");
        let resume = control("resume_music", "Plays on from where the music paused.", RESUME);
        let status = control("now_playing", "Says which track is playing, if any.", "ping");
        let about = "Adds the tracks of a genre to the end of the user's queue, and plays them.";
        let play = Tool::new("play_music", about, bind(&music, Self::play));
        server
            .with(pause.additive())
            .with(resume.additive())
            .with(status.read_only())
            .with(play.additive().output::<Playlist>())
    }
}

impl Track {
    fn all(fields: &[(String, String)]) -> impl Iterator<Item = Self> {
        fields.chunk_by(|_, (key, _)| key != "file").filter_map(|fields| {
            let tag = |name| values(fields, name).next().map(one_line);
            let file = values(fields, "file").next()?;
            Some(Self {
                title: tag("Title").or_else(|| tag("Name")).unwrap_or_else(|| file_name(file)),
                artist: tag("Artist"),
                album: tag("Album"),
                file: file.into(),
            })
        })
    }
}

/// The error in a reply to `status`, with any stream's address cut to its name.
fn player_error(status: &[(String, String)]) -> Option<String> {
    let words = values(status, "error").next()?.split(' ');
    let words = words.map(|word| if word.contains("://") { file_name(word) } else { word.into() });
    Some(one_line(&words.collect::<Vec<_>>().join(" ")))
}

/// The last part of a path, or of a stream's address without the parts that may hold a password.
fn file_name(file: &str) -> String {
    let path = match file.split_once("://") {
        Some((_, url)) => url.split('?').next().and_then(|url| url.rsplit('@').next()),
        None => Some(file),
    };
    one_line(path.and_then(|path| path.rsplit('/').next()).unwrap_or_default())
}

impl fmt::Display for Track {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.artist {
            Some(artist) => write!(f, "{artist} - {}", self.title),
            None => f.write_str(&self.title),
        }
    }
}

impl fmt::Display for Playlist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Playing {} ({} of {} tracks):", self.genre, self.playlist.len(), self.total)?;
        (1..).zip(&self.playlist).try_for_each(|(number, track)| write!(f, "\n{number}. {track}"))
    }
}

impl fmt::Display for Playing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.state, &self.track) {
            ("paused", Some(track)) => write!(f, "Paused: {track}"),
            (_, Some(track)) => write!(f, "Playing: {track}"),
            (_, None) => f.write_str("Nothing is playing."),
        }?;
        self.error.iter().try_for_each(|error| write!(f, "\nWarning: MPD reports: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_keeps_its_whole_name_and_a_stream_loses_its_secrets() {
        assert_eq!(file_name("live/Why? (live @ Paris).ogg"), "Why? (live @ Paris).ogg");
        assert_eq!(file_name("https://me:word@radio.example"), "radio.example");
        assert_eq!(file_name("https://radio.example/jazz?key=a/b"), "jazz");
        let status = [("error".into(), "Failed to decode http://radio.example/a?key=b".into())];
        assert_eq!(player_error(&status).unwrap(), "Failed to decode a");
    }
}
