//! What a whole capture comes to, in bounded memory.

use std::{collections::BTreeSet, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Row, gist};
use crate::{
    lint::Severity,
    protocol::{Side, json::Members, meta},
};

/// How many conversations, and how many methods, are listed by name.
const MAX_LISTED: usize = 200;
const SLOWEST: usize = 3;

#[derive(Default, Serialize)]
pub struct Summary {
    pub frames: u64,
    pub requests: u64,
    /// Requests that ended in an error or were never answered.
    pub failed: u64,
    pub errors: u64,
    pub warnings: u64,
    /// Lines that are not entries, besides any that a crash cut short.
    pub unreadable: u64,
    pub conversations: u64,
    /// The first conversations, in order.
    pub listed: Vec<Conversation>,
    pub methods: BTreeSet<Box<str>>,
    #[serde(skip)]
    pub period: Option<(Timestamp, Timestamp)>,
    /// The slowest first.
    #[serde(skip)]
    pub slowest: Vec<Row>,
}

#[derive(Default, Serialize)]
pub struct Conversation {
    pub conn: Option<Arc<str>>,
    #[serde(flatten)]
    pub peers: Peers,
}

/// Who spoke, and on what terms. What they never said is empty.
#[derive(Default, PartialEq, Serialize)]
pub struct Peers {
    pub revision: Box<str>,
    pub client: Peer,
    pub server: Peer,
}

#[derive(Default, PartialEq, Serialize)]
pub struct Peer {
    pub name: Box<str>,
    pub capabilities: Box<str>,
}

impl Summary {
    /// Counts a conversation, and gives its place in the list if it has one.
    pub(super) fn open(&mut self, conn: Option<Arc<str>>) -> usize {
        self.conversations += 1;
        let place = self.listed.len();
        if place < MAX_LISTED {
            self.listed.push(Conversation { conn, peers: Peers::default() });
        }
        place
    }

    pub(super) fn time(&mut self, time: Timestamp) {
        let (first, last) = self.period.unwrap_or((time, time));
        self.period = Some((first.min(time), last.max(time)));
    }

    pub(super) fn method(&mut self, method: &str) {
        if self.methods.len() < MAX_LISTED && !self.methods.contains(method) {
            self.methods.insert(method.into());
        }
    }

    pub(super) fn finding(&mut self, severity: Severity) {
        match severity {
            Severity::Error => self.errors += 1,
            Severity::Warning => self.warnings += 1,
        }
    }

    /// Counts a request that has ended.
    pub(super) fn ended(&mut self, row: &Row) {
        self.failed += u64::from(row.failed());
        let place = self.slowest.partition_point(|slower| slower.took() >= row.took());
        if place < SLOWEST && row.took() > Some(SignedDuration::ZERO) && !row.is_stream() {
            self.slowest.insert(place, row.clone());
            self.slowest.truncate(SLOWEST);
        }
    }
}

impl Peers {
    /// Learns from the params of a client's request or the result of a server's reply: from their
    /// own members in a handshake or discovery, and else from `_meta`.
    pub(super) fn learn(&mut self, from: Side, method: &str, body: &Members<'_>) {
        let (peer, info, meta_info) = match from {
            Side::Client => (&mut self.client, "clientInfo", meta::CLIENT_INFO),
            Side::Server => (&mut self.server, "serverInfo", meta::SERVER_INFO),
        };
        let mut revision = None;
        if matches!(method, "initialize" | "server/discover") {
            peer.learn(body.get(info), body.get("capabilities"));
            revision = body.string("protocolVersion");
        }
        if peer.name.is_empty() {
            let meta = gist::members(body.get("_meta"));
            peer.learn(meta.get(meta_info), meta.get(meta::CAPABILITIES));
            revision = revision.or(meta.string(meta::VERSION));
        }
        if let Some(revision) = revision {
            self.revision = gist::label(&revision);
        }
    }
}

impl Peer {
    fn learn(&mut self, info: Option<&RawValue>, capabilities: Option<&RawValue>) {
        if info.is_some() {
            self.name = gist::program(info);
        }
        if let Some(capabilities) = capabilities.and_then(Members::of) {
            let names: Vec<_> = capabilities.iter().map(|(name, _)| name).collect();
            self.capabilities = gist::label(&names.join(", "));
        }
    }
}
