//! The totals of a capture, in bounded memory.

use std::collections::BTreeSet;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{Row, label};
use crate::{
    conversation::{Conn, Conversation, Ended, Observation, Peers, Role},
    lint::{Finding, Severity},
    protocol::Side,
};

/// How many conversations, and how many methods, are listed by name.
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
    pub errors: u64,
    pub warnings: u64,
    /// Lines that are not entries, besides any that a crash cut short.
    pub unreadable: u64,
    /// Conversations in which the client made a request.
    pub conversations: usize,
    /// The first of those conversations, each with its name, safe to display.
    pub listed: Vec<(Option<Box<str>>, Peers)>,
    pub methods: BTreeSet<Box<str>>,
    pub period: Option<(Timestamp, Timestamp)>,
    /// The slowest first.
    #[serde(skip)]
    pub slowest: Vec<Row>,
    /// The index in `listed` of each open conversation; past its end, if it is not listed.
    #[serde(skip)]
    open: HashMap<Conn, usize>,
}

impl Summary {
    pub(super) fn observe(&mut self, seen: &Observation<'_>, conversation: Option<&Conversation>) {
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
            self.open.insert(entry.conn.clone(), self.conversations);
            self.conversations += 1;
            if self.listed.len() < MAX_LISTED {
                self.listed.push((entry.conn.as_deref().map(label::new), Peers::default()));
            }
        }
        let listed = self.open.get(&entry.conn).and_then(|&index| self.listed.get_mut(index));
        if let Some(((_, peers), conversation)) = listed.zip(conversation)
            && *peers != conversation.peers
        {
            *peers = conversation.peers.clone();
        }
    }

    pub(super) fn conclude(&mut self, ended: &Ended, findings: &[Finding]) {
        for (conn, _) in &ended.conversations {
            self.open.remove(conn);
        }
        let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
        self.errors += errors as u64;
        self.warnings += (findings.len() - errors) as u64;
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
