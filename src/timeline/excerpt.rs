//! Cuts a fixture out of a capture: some rows, and all that they need in order to replay.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    io,
    ops::Range,
};

use foldhash::HashMap;
use serde_json::{Value, value::RawValue};

use super::{Entries, Kind, Listing, Outcome, Part, Row, gist};
use crate::{
    fixture::is_refusal,
    protocol::{
        Side,
        json::{self, Members},
        meta,
    },
};

/// What sets the terms for the rest of a conversation.
const OPENING: [&str; 5] = [
    "initialize",
    "notifications/initialized",
    "logging/setLevel",
    "resources/subscribe",
    "resources/unsubscribe",
];

/// Where a reply hands out a value, and where a later message brings one back.
const HANDED_OUT: [&str; 4] =
    ["/result/nextCursor", "/result/requestState", "/result/taskId", "/result/task/taskId"];
const BROUGHT_BACK: [&str; 3] = ["/params/cursor", "/params/requestState", "/params/taskId"];

/// The fixture's text, or `None` if the rows hold nothing from the server that it could expect.
pub fn excerpt(
    rows: &VecDeque<Row>,
    mut chosen: Vec<usize>,
    entries: &mut Entries,
) -> io::Result<Option<String>> {
    let mut needs = Needs { of: vec![Vec::new(); rows.len()], ..Needs::default() };
    for (number, row) in rows.iter().enumerate().filter(|(_, row)| is_replayable(row)) {
        needs.add(rows, number, row, entries)?;
    }
    let mut spans = BTreeMap::<u64, &Range<u64>>::new();
    let mut conns = BTreeSet::new();
    while let Some(number) = chosen.pop() {
        let Some(row) = rows.get(number).filter(|row| is_replayable(row)) else { continue };
        chosen.append(&mut needs.of[number]);
        spans.extend(row.parts.iter().map(|part| (part.line, &part.span)));
        conns.insert(&row.conn);
    }
    let (mut fixture, mut expects) = (String::new(), false);
    for span in spans.into_values() {
        let entry = entries.get(span)?;
        if entry.frame().is_some() || is_refusal(&entry) {
            expects |= entry.from == Side::Server && !is_refusal(&entry);
            fixture += &without_noise(&entries.text(span)?, conns.len() > 1)?;
        }
    }
    Ok(expects.then_some(fixture))
}

/// An entry on one line, with only what `replay` acts on. It is not encoded anew, since that would
/// lose what marks its masks and wildcards as such.
fn without_noise(entry: &[u8], keeps_conn: bool) -> io::Result<String> {
    let entry = String::from_utf8_lossy(entry);
    let members: Members = serde_json::from_str(entry.trim_start_matches('\u{feff}'))?;
    let message = gist::members(members.get("message"));
    let status = gist::members(message.get("result")).string("status");
    // A time tells `replay` that a cancellation or a task's poll shows one outcome of a race.
    let keeps_time = message.string("method").as_deref() == Some("notifications/cancelled")
        || status.as_deref() == Some("working");
    Ok(object(&members, |key, value| match key {
        "findings" => None,
        "time" if !keeps_time => None,
        "conn" if !keeps_conn => None,
        "http" => Some(object(&Members::of(value)?, |key, value| {
            matches!(key, "exchange" | "method" | "status").then(|| value.get().into())
        })),
        _ if value.get().contains(['\n', '\r']) => Some(json::compact(value.get())),
        _ => Some(value.get().into()),
    }) + "\n")
}

/// An object of those members to which `rewrite` gives a value.
fn object(members: &Members<'_>, rewrite: impl Fn(&str, &RawValue) -> Option<String>) -> String {
    let member = |(key, value)| Some(format!("{}:{}", Value::from(key), rewrite(key, value)?));
    format!("{{{}}}", members.iter().filter_map(member).collect::<Vec<_>>().join(","))
}

fn is_replayable(row: &Row) -> bool {
    matches!(row.kind, Kind::Request | Kind::Notification | Kind::Reply | Kind::Malformed)
}

/// Whether the row can be refused only with a null id. Such rows and their refusals go together.
fn is_fault(row: &Row) -> bool {
    row.kind == Kind::Malformed && row.id.is_none()
}

/// Which rows each row needs, by number.
#[derive(Default)]
struct Needs<'a> {
    of: Vec<Vec<usize>>,
    handed_out: HashMap<String, usize>,
    conversations: HashMap<Option<&'a str>, Conversation>,
}

#[derive(Default)]
struct Conversation {
    last_opening: Option<usize>,
    /// The client has done more than open and list. Until then, what the server sends of its own
    /// accord is part of the opening.
    has_acted: bool,
    last_from_client: Option<usize>,
    /// The last request that was answered with a request for input.
    last_round: Option<usize>,
    last_fault: Option<usize>,
    /// The client's requests by the JSON of their ids, and of their progress tokens.
    ids: HashMap<String, usize>,
    tokens: HashMap<String, usize>,
    /// The client's answered requests, by the line of the reply.
    answered: BTreeSet<(u64, usize)>,
}

impl<'a> Needs<'a> {
    fn add(
        &mut self,
        rows: &VecDeque<Row>,
        number: usize,
        row: &'a Row,
        entries: &mut Entries,
    ) -> io::Result<()> {
        let mut read = |part: &Part| {
            let entry = entries.get(&part.span)?;
            io::Result::Ok(serde_json::from_str(&Listing::source(&entry, part)).unwrap_or_default())
        };
        let messages: Vec<Value> = row.parts.iter().map(&mut read).collect::<Result<_, _>>()?;
        let [message, replies @ ..] = &messages[..] else { return Ok(()) };
        let conversation = self.conversations.entry(row.conn.as_deref()).or_default();

        let rounds = texts(message, &BROUGHT_BACK).filter_map(|value| self.handed_out.get(value));
        self.of[number].extend(rounds.copied().chain(conversation.last_opening));
        let params = &message["params"];
        if params.get("inputResponses").is_some() && params.get("requestState").is_none() {
            self.of[number].extend(conversation.last_round);
        }
        // What is said about a task depends on all that was asked of it before.
        let handed_out = replies.iter().flat_map(|reply| texts(reply, &HANDED_OUT));
        let values = handed_out.chain(params["taskId"].as_str().filter(|_| row.id.is_some()));
        self.handed_out.extend(values.map(|value| (value.into(), number)));

        let batch = number.checked_sub(1).filter(|&before| rows[before].line == row.line);
        for other in conversation.causes(row, params).into_iter().chain(batch) {
            self.of[number].push(other);
            self.of[other].push(number);
        }
        if row.from == Side::Client {
            conversation.remember(number, row, params);
        }
        Ok(())
    }
}

impl Conversation {
    /// The rows without which this one would not have come, and which do not replay without it.
    fn causes(&self, row: &Row, params: &Value) -> Vec<usize> {
        let named = |rows: &HashMap<String, usize>, name: &Value| {
            rows.get(&name.to_string()).copied().filter(|_| !name.is_null())
        };
        if row.from == Side::Client {
            let fault = self.last_fault.filter(|_| is_fault(row));
            return named(&self.ids, &params["requestId"]).into_iter().chain(fault).collect();
        }
        let subscription = named(&self.ids, &params["_meta"][meta::SUBSCRIPTION_ID]);
        let sole_cause = named(&self.tokens, &params[meta::PROGRESS_TOKEN])
            .or(subscription.filter(|_| &*row.name == "notifications/subscriptions/acknowledged"))
            .or(self.last_fault.filter(|_| row.kind == Kind::Reply))
            .or(self.last_opening.filter(|_| !self.has_acted && row.kind != Kind::Reply));
        if let Some(cause) = sole_cause {
            return vec![cause];
        }
        // Any request that is in flight could have brought it about.
        let mut causes: Vec<_> = self.answered.range((row.line, 0)..).map(|&(_, n)| n).collect();
        causes.extend(self.last_from_client.filter(|_| causes.is_empty()));
        causes.extend(subscription);
        causes
    }

    fn remember(&mut self, number: usize, row: &Row, params: &Value) {
        self.last_from_client = Some(number);
        if OPENING.contains(&&*row.name) {
            self.last_opening = Some(number);
        } else if !row.name.ends_with("/list") && &*row.name != "ping" {
            self.has_acted = true;
        }
        if is_fault(row) {
            self.last_fault = Some(number);
        }
        if row.outcome == Some(Outcome::Input) {
            self.last_round = Some(number);
        }
        let Some(id) = &row.id else { return };
        self.ids.insert(id.as_json().into(), number);
        if let Some(token) = params["_meta"].get(meta::PROGRESS_TOKEN) {
            self.tokens.insert(token.to_string(), number);
        }
        if let Some(reply) = row.parts.last().filter(|_| !row.is_stream()) {
            self.answered.insert((reply.line, number));
        }
    }
}

fn texts<'v>(message: &'v Value, pointers: &[&str]) -> impl Iterator<Item = &'v str> {
    pointers.iter().filter_map(|pointer| message.pointer(pointer)?.as_str())
}
