//! Cuts a fixture out of a capture: some rows, and all that they need in order to replay.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, BufReader},
    ops::Range,
};

use foldhash::HashMap;
use serde_json::json;

use super::{Capture, Kind, Listing, Part, Row};
use crate::{
    conversation::Outcome,
    fixture::{self, is_refusal},
    protocol::{
        Side, edit,
        json::{self, Members, RawValue},
    },
    traffic::{
        Reader,
        placeholder::{self, Learned, Placeholder, placeholders},
    },
};

const HANDSHAKE: [&str; 2] = ["initialize", "notifications/initialized"];
/// The other messages that change how the server behaves for the rest of a conversation.
const SETTINGS: [&str; 3] = ["logging/setLevel", "resources/subscribe", "resources/unsubscribe"];

/// Where a reply hands out a value, and where a later message brings one back.
const HANDED_OUT: [&str; 4] =
    ["/result/nextCursor", "/result/requestState", "/result/taskId", "/result/task/taskId"];
const BROUGHT_BACK: [&str; 3] = ["/params/cursor", "/params/requestState", "/params/taskId"];

/// The fixture's text, or `None` if the rows hold nothing from the server that it could expect.
/// The capture must still hold all of its rows.
pub fn excerpt(capture: &Capture, mut chosen: Vec<usize>) -> io::Result<Option<String>> {
    let rows = capture.timeline.rows.held();
    let mut needs = dependencies(capture)?;
    let (mut spans, mut conns, mut lacks_reply) = (BTreeMap::new(), BTreeSet::new(), false);
    while let Some(number) = chosen.pop() {
        let Some(row) = rows.get(number).filter(|row| is_replayable(row)) else { continue };
        chosen.append(&mut needs[number]);
        spans.extend(row.parts.iter().map(|part| (part.line, &part.span)));
        conns.insert(&row.conn);
        let is_open = matches!(row.outcome, None | Some(Outcome::Unanswered | Outcome::Unknown));
        lacks_reply |= is_open && row.request.is_some() && !row.is_subscription();
    }
    let Some(&first_line) = spans.keys().next() else { return Ok(None) };
    let (mut fixture, mut expects) = (header(capture, first_line)?, false);
    for span in spans.into_values() {
        let entry = capture.entry(span)?;
        if entry.frame().is_some() || is_refusal(&entry) {
            expects |= entry.from == Side::Server && !is_refusal(&entry);
            // In a recording that was never closed, `replay` lets a request in flight get any reply.
            fixture +=
                &stripped(&capture.text(span)?, lacks_reply, lacks_reply || conns.len() > 1)?;
        }
    }
    Ok(expects.then_some(fixture))
}

/// A header that says how the built-in server was set up at this line, if that is what was recorded.
fn header(capture: &Capture, line: u64) -> io::Result<String> {
    let mut reader = Reader::new(BufReader::new(File::open(&capture.path)?));
    reader.by_ref().take(line as usize).flatten().find(|entry| entry.line >= line);
    let server = reader.header().get("server").filter(|server| !server.is_null());
    Ok(server
        .map(|server| json!({ "loupe": 1, "server": server }).to_string() + "\n")
        .unwrap_or_default())
}

/// An entry on one line, with only what `replay` acts on. It is edited as text, because encoding it
/// anew would lose what marks its masks and wildcards as such.
fn stripped(entry: &[u8], keeps_time: bool, keeps_conn: bool) -> io::Result<String> {
    let entry = String::from_utf8_lossy(entry);
    let entry = RawValue::parse(entry.trim_start_matches('\u{feff}'))?;
    let has = |pointer, text| string_at(entry.get(), pointer).as_deref() == Some(text);
    // A time tells `replay` that a cancellation or a task's poll shows one outcome of a race.
    let keeps_time = keeps_time
        || has("/message/method", "notifications/cancelled")
        || has("/message/result/status", "working");
    let members = Members::or_empty(Some(entry));
    let kept = members.iter().filter_map(|(key, value)| match key {
        "findings" => None,
        "time" if !keeps_time => None,
        "conn" if !keeps_conn => None,
        "http" => {
            let http = Members::of(value)?;
            let kept =
                http.iter().filter(|(key, _)| ["exchange", "method", "status"].contains(key));
            Some((key, edit::object(kept.map(|(key, value)| (key, value.get())))))
        }
        _ if value.get().contains(['\n', '\r']) => Some((key, json::compact(value.get()))),
        _ => Some((key, value.get().into())),
    });
    Ok(edit::object(kept) + "\n")
}

fn string_at(text: &str, pointer: &str) -> Option<String> {
    Some(json::string(json::find(text, pointer)?)?.into())
}

fn is_replayable(row: &Row) -> bool {
    matches!(row.kind, Kind::Request | Kind::Notification | Kind::Reply | Kind::Malformed)
}

/// For each row, the numbers of the rows that it needs.
fn dependencies(capture: &Capture) -> io::Result<Vec<Vec<usize>>> {
    let rows = capture.timeline.rows.held();
    let mut needs = vec![Vec::new(); rows.len()];
    let mut handed_out = HashMap::<String, usize>::default();
    let mut histories = HashMap::<_, History>::default();
    for (number, row) in rows.iter().enumerate().filter(|(_, row)| is_replayable(row)) {
        let read = |part: &Part| Ok(Listing::source(&capture.entry(&part.span)?, part).into());
        let messages: Vec<String> = row.parts.iter().map(read).collect::<io::Result<_>>()?;
        let [message, replies @ ..] = &messages[..] else { continue };
        let history = histories.entry(&row.conn).or_default();

        let brought_back = BROUGHT_BACK.iter().filter_map(|pointer| string_at(message, pointer));
        needs[number].extend(brought_back.filter_map(|value| handed_out.get(&value)));
        needs[number].extend(history.last_setting);
        let has = |pointer| json::find(message, pointer).is_some();
        if has("/params/inputResponses") && !has("/params/requestState") {
            needs[number].extend(history.last_input_required);
        }
        let values = replies.iter().flat_map(|reply| HANDED_OUT.map(|at| string_at(reply, at)));
        // What is said about a task depends on all that was asked of it before.
        let task = string_at(message, "/params/taskId").filter(|_| row.request.is_some());
        handed_out.extend(values.chain([task]).flatten().map(|value| (value, number)));

        // A learned id comes from an earlier row, and what is said of it depends on those since.
        for part in &row.parts {
            for (_, placeholder) in placeholders(&capture.text(&part.span)?, true) {
                if let Placeholder::Learned(id @ Learned { kind: placeholder::Kind::Id, .. }) =
                    placeholder
                {
                    needs[number].extend(handed_out.insert(fixture::id_key(id), number));
                }
            }
        }

        let batch = number.checked_sub(1).filter(|&before| rows[before].line == row.line);
        let causes = match row.belongs_to {
            _ if row.from == Side::Client => history.add_client_row(number, row),
            // A subscription only carries a notification: something else brought it about.
            Some(request) if !rows[request].is_subscription() => Vec::new(),
            Some(_) if row.name.ends_with("/acknowledged") => Vec::new(),
            _ => history.add_server_row(number, row),
        };
        for other in causes.into_iter().chain(row.belongs_to).chain(batch) {
            needs[number].push(other);
            needs[other].push(number);
        }
    }
    Ok(needs)
}

/// What has happened so far in one conversation. Rows go by their numbers.
#[derive(Default)]
struct History {
    last_handshake: Option<usize>,
    /// The last handshake or setting. Every later row needs it, and it needs the one before it.
    last_setting: Option<usize>,
    last_from_client: Option<usize>,
    last_input_required: Option<usize>,
    /// The last frame without an id that the client sent, to which a null-id error may reply.
    last_malformed: Option<usize>,
    /// The client's requests that ended, by their last line, and whether each only reads a list.
    requests: BTreeMap<(u64, usize), bool>,
    /// The client has done more than open, list and ping.
    has_acted: bool,
    was_asked_for_roots: bool,
    /// The lines within which a notification counts as the server's reaction to the handshake or
    /// the first roots: from those until it answers a request that was sent after them.
    reaction: Range<u64>,
}

impl History {
    /// Notes a client's row, and gives the earlier rows that cannot replay without it.
    fn add_client_row(&mut self, number: usize, row: &Row) -> Vec<usize> {
        let name = &*row.name;
        let only_reads = name.ends_with("/list") || ["ping", "server/discover"].contains(&name);
        self.last_from_client = Some(number);
        if HANDSHAKE.contains(&name) {
            (self.last_handshake, self.last_setting) = (Some(number), Some(number));
            self.reaction = row.line..u64::MAX;
        } else if SETTINGS.contains(&name) {
            self.last_setting = Some(number);
        } else {
            self.has_acted |= !only_reads;
        }
        if row.outcome == Some(Outcome::InputRequired) {
            self.last_input_required = Some(number);
        }
        if row.request.is_some() && !row.is_subscription() {
            self.requests.insert((row.last_line(), number), only_reads);
            if row.line > self.reaction.start {
                self.reaction.end = self.reaction.end.min(row.last_line());
            }
        }
        let is_unanswerable = row.kind == Kind::Malformed && row.request.is_none();
        Vec::from_iter(is_unanswerable.then(|| self.last_malformed.replace(number)).flatten())
    }

    /// Gives the rows that may have made the server send this one, which names no cause.
    fn add_server_row(&mut self, number: usize, row: &Row) -> Vec<usize> {
        if let Some(malformed) = self.last_malformed.filter(|_| row.kind == Kind::Reply) {
            return vec![malformed];
        }
        let is_first_roots =
            &*row.name == "roots/list" && !std::mem::replace(&mut self.was_asked_for_roots, true);
        if is_first_roots {
            self.reaction = row.last_line()..u64::MAX;
        }
        // What a server sends unprompted as it starts comes in every replay, so every excerpt needs it.
        let is_reaction = row.kind == Kind::Notification && row.line < self.reaction.end;
        let is_startup =
            row.kind != Kind::Reply && (!self.has_acted || is_first_roots || is_reaction);
        let handshake = self.last_handshake.filter(|_| is_startup);
        if is_startup && handshake.is_none() {
            self.last_setting = Some(number);
        }
        let in_flight = self.requests.range((row.line, 0)..);
        let calls = in_flight.filter(|(_, only_reads)| !(**only_reads && handshake.is_some()));
        let mut causes: Vec<_> = calls.map(|(&(_, call), _)| call).chain(handshake).collect();
        causes.extend(self.last_from_client.filter(|_| causes.is_empty()));
        causes
    }
}
