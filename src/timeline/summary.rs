//! The totals of a capture, in bounded memory.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::Row;
use crate::{
    conversation::{Conn, Conversation, Ended, Observation, Peers, Role},
    lint::{Finding, Severity, fold},
    protocol::Side,
};

/// How many peers, and how many methods, are listed by name.
const MAX_LISTED: usize = 200;
const SLOWEST: usize = 3;

#[derive(Default, Serialize)]
pub struct Summary {
    pub frames: u64,
    pub requests: u64,
    /// How many rows have [failed](Row::failed).
    pub failed: u64,
    /// Requests of which the capture cannot tell whether they failed.
    pub unknown: u64,
    /// A fault counts once however often it recurs, as it does for `check`.
    pub errors: u64,
    pub warnings: u64,
    /// Lines that are not entries, besides any that a crash cut short.
    pub unreadable: u64,
    /// Conversations in which the client made a request.
    pub conversations: usize,
    /// Who spoke in the first of them. Conversations that are alike in that share an item.
    pub peers: Vec<Peers>,
    pub methods: BTreeSet<Box<str>>,
    pub period: Option<(Timestamp, Timestamp)>,
    /// The slowest first.
    #[serde(skip)]
    pub slowest: Vec<Row>,
    /// The name of the client in each of those conversations that is open.
    #[serde(skip)]
    open: HashMap<Conn, Option<Arc<str>>>,
    #[serde(skip)]
    faults: Vec<Finding>,
}

impl Summary {
    /// Counts an entry, and gives the name of its client.
    pub(super) fn observe(
        &mut self,
        seen: &Observation<'_>,
        conversation: Option<&Conversation>,
    ) -> Option<Arc<str>> {
        let entry = seen.entry;
        let requests =
            seen.roles.iter().filter(|role| matches!(role, Role::Request { .. })).count();
        self.frames += u64::from(seen.payload.is_some());
        self.requests += requests as u64;
        if let Some(time) = entry.time {
            let (first, last) = self.period.unwrap_or((time, time));
            self.period = Some((first.min(time), last.max(time)));
        }
        if requests > 0 && entry.from == Side::Client && !self.open.contains_key(&entry.conn) {
            self.open.insert(entry.conn.clone(), None);
            self.conversations += 1;
        }
        let name = self.open.get_mut(&entry.conn)?;
        let Some(Conversation { peers, .. }) = conversation else { return name.clone() };
        if name.as_deref().unwrap_or("") != &*peers.client.name {
            *name = Some(peers.client.name.as_ref().into());
        }
        if !self.peers.iter().any(|known| says_all_of(known, peers)) {
            self.peers.retain(|known| !says_all_of(peers, known));
            self.peers.push(peers.clone());
            self.peers.truncate(MAX_LISTED);
        }
        name.clone()
    }

    pub(super) fn conclude(&mut self, ended: &Ended, findings: &[Finding]) {
        for (conn, _) in &ended.conversations {
            self.open.remove(conn);
        }
        for finding in findings.iter().filter(|&finding| fold(&mut self.faults, finding.clone())) {
            self.errors += u64::from(finding.severity == Severity::Error);
            self.warnings += u64::from(finding.severity == Severity::Warning);
        }
    }

    pub(super) fn add_method(&mut self, method: &str) {
        if self.methods.len() < MAX_LISTED && !self.methods.contains(method) {
            self.methods.insert(method.into());
        }
    }

    /// Keeps a request that has ended, if it is among the slowest.
    pub(super) fn rank_by_duration(&mut self, row: &Row) {
        let rank = self.slowest.partition_point(|slower| slower.took() >= row.took());
        if rank < SLOWEST && row.took() > Some(SignedDuration::ZERO) && !row.is_subscription() {
            self.slowest.insert(rank, row.clone());
            self.slowest.truncate(SLOWEST);
        }
    }
}

/// Whether `other` adds nothing, as when it is the same client and its server has not spoken yet.
fn says_all_of(peers: &Peers, other: &Peers) -> bool {
    let has_no_server = other.server.name.is_empty() && other.server.capabilities.is_empty();
    peers == other
        || has_no_server && peers.client.name == other.client.name
        || *other == Peers::default()
}
