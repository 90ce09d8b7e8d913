//! What the exchanges of one session, or of one connection, have in common.

use std::{
    collections::{BTreeSet, VecDeque},
    hash::BuildHasher,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use foldhash::quality::FixedState;
use parking_lot::Mutex;

use crate::{
    fault::{Injector, Plan},
    protocol::{Entry, Side},
    traffic::Recording,
};

/// How many of another server's events are remembered, to know them when they come again.
const REMEMBERED_EVENTS: usize = 1024;

/// A recording that is closed once nothing can add to it.
pub struct Conversation {
    pub(super) recording: Recording,
    ending: Mutex<(Side, &'static str)>,
    /// Set by the first request, where there are faults.
    pub(super) injector: OnceLock<Injector>,
    /// The ids of events that a fault has kept from the client so far.
    pub(super) withheld: Mutex<BTreeSet<String>>,
    /// Hashes of the latest events that a proxy has passed on.
    relayed: Mutex<VecDeque<u64>>,
}

impl Conversation {
    pub fn new(recording: Recording) -> Arc<Self> {
        Arc::new(Self {
            recording,
            ending: Mutex::new((Side::Client, "the connection closed")),
            injector: OnceLock::new(),
            withheld: Mutex::default(),
            relayed: Mutex::default(),
        })
    }

    pub(super) fn plan(&self, frame: &Bytes) -> Option<Plan> {
        self.injector.get()?.plan(frame)
    }

    /// Notes an event that a proxy passes on, and tells whether it has passed before.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub fn note_relayed(&self, event: &Entry) -> bool {
        let Some(id) = event.http.as_ref().and_then(|http| http.event_id.as_ref()) else {
            return false;
        };
        let hash = FixedState::default().hash_one((id, event.frame()));
        let mut relayed = self.relayed.lock();
        if relayed.contains(&hash) {
            return true;
        }
        relayed.truncate(REMEMBERED_EVENTS - 1);
        relayed.push_front(hash);
        false
    }

    /// Says how it will have ended.
    pub fn end(&self, from: Side, reason: &'static str) {
        *self.ending.lock() = (from, reason);
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        let (from, reason) = *self.ending.get_mut();
        self.recording.close(from, reason);
    }
}
