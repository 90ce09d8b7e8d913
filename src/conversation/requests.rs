//! The requests in flight in one conversation, and which of them a message refers to.

use std::{
    collections::{BTreeMap, BTreeSet, hash_map::Entry},
    ops::RangeInclusive,
};

use foldhash::HashMap;

use super::{Outcome, Recent, Role, Route};
use crate::protocol::{Id, Side};

/// Names a request among all that one tracker has seen. They count up from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestKey(pub u64);

/// How a request's id or progress token was used before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    InFlight(RequestKey),
    /// By a request that was cancelled, and may yet be answered.
    Cancelled(RequestKey),
    /// By a request of this session that is over.
    Earlier,
}

/// Why no request was waiting for a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stray {
    /// Its request may be one that the tracker never saw, or has forgotten.
    Unseen,
    AlreadyAnswered,
    /// This request has its id in the other type, as `1` for `"1"`. It stays in flight.
    Retyped(RequestKey),
    NoId,
    UnknownId,
}

/// What a cancellation names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cancelled {
    /// This request, with the outcome that it has unless its reply was already on the way.
    Request(RequestKey, Outcome),
    /// A client's request that is no subscription, which a server cannot cancel.
    Foreign,
    NeverSent,
    /// A request that is over, or that the tracker may not have seen.
    Nothing,
}

/// The methods that the tracker treats specially.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Initialize,
    Discover,
    Listen,
    Other,
}

/// An id or a progress token, with the side that chose it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Name(u64);

impl Name {
    pub fn id(asker: Side, id: &Id) -> Self {
        Self(id.digest() ^ asker as u64)
    }

    pub fn token(asker: Side, token: &Id) -> Self {
        Self(!Self::id(asker, token).0)
    }
}

pub(super) struct Pending {
    pub asker: Side,
    pub id: Name,
    pub token: Option<Name>,
    pub purpose: Purpose,
    /// It is part of a session, in which its id stays taken.
    pub takes_id: bool,
    /// How it ends if no reply comes.
    pub unanswered: Outcome,
    pub is_cancelled: bool,
}

/// The requests in flight that have each name: the oldest, and the later ones, which are rare.
#[derive(Default)]
struct RequestsByName(HashMap<Name, (RequestKey, BTreeSet<RequestKey>)>);

impl RequestsByName {
    fn add(&mut self, name: Name, key: RequestKey) {
        let entry = self.0.entry(name).and_modify(|(_, later)| _ = later.insert(key));
        entry.or_insert((key, BTreeSet::new()));
    }

    fn remove(&mut self, name: Name, key: RequestKey) {
        let Entry::Occupied(mut entry) = self.0.entry(name) else { return };
        let (oldest, later) = entry.get_mut();
        if *oldest != key {
            later.remove(&key);
        } else if let Some(next) = later.pop_first() {
            *oldest = next;
        } else {
            entry.remove();
        }
    }

    /// Those among `keys` that have the name, oldest first.
    fn of(
        &self,
        name: Name,
        keys: RangeInclusive<RequestKey>,
    ) -> impl Iterator<Item = RequestKey> + Clone {
        self.0.get(&name).into_iter().flat_map(move |(oldest, later)| {
            let oldest = keys.contains(oldest).then_some(oldest);
            oldest.into_iter().chain(later.range(keys.clone())).copied()
        })
    }
}

#[derive(Default)]
pub(super) struct Requests {
    pub pending: BTreeMap<RequestKey, Pending>,
    by_name: RequestsByName,
    /// The ids of requests that are over, and whether each stays taken.
    over: Recent<bool>,
    /// How many requests were forgotten whose replies may yet come.
    pub forgotten: usize,
}

impl Requests {
    pub fn open(&mut self, key: RequestKey, request: Pending, route: &Route) -> Role {
        let holder = |name| {
            let other = self.find(name, request.asker, route)?;
            let is_cancelled = self.pending.get(&other)?.is_cancelled;
            Some(if is_cancelled { Reuse::Cancelled(other) } else { Reuse::InFlight(other) })
        };
        let (reuse, token_reuse) = (holder(request.id), request.token.and_then(holder));
        let reuse =
            reuse.or((self.over.get(request.id.0) == Some(&true)).then_some(Reuse::Earlier));
        [request.id].into_iter().chain(request.token).for_each(|name| self.by_name.add(name, key));
        self.pending.insert(key, request);
        Role::Request { key, reuse, token_reuse }
    }

    /// The request that a message on this route means by a name: that of its own HTTP exchange, or
    /// else the oldest. A cancelled one gives way to one that is not.
    pub fn find(&self, name: Name, asker: Side, route: &Route) -> Option<RequestKey> {
        /// A client that gives one id to every request must not make each lookup slow.
        const MAX_PASSED_OVER: usize = 64;
        let own =
            route.requests.and_then(|(first, last)| self.by_name.of(name, first..=last).next());
        if own.is_some() || (route.is_alone() && asker == Side::Client) {
            return own;
        }
        let mut all =
            self.by_name.of(name, RequestKey(0)..=RequestKey(u64::MAX)).take(MAX_PASSED_OVER);
        let is_wanted = |key: &_| self.pending.get(key).is_some_and(|it| !it.is_cancelled);
        all.clone().find(is_wanted).or_else(|| all.next())
    }

    /// Ends a request. If it was not `answered`, its sender may use its id again.
    pub fn end(&mut self, key: RequestKey, answered: bool) -> Option<Pending> {
        let request = self.pending.remove(&key)?;
        for name in [request.id].into_iter().chain(request.token) {
            self.by_name.remove(name, key);
        }
        self.over.insert(request.id.0, answered && request.takes_id);
        Some(request)
    }

    pub fn is_over(&self, id: Name) -> bool {
        self.over.get(id.0).is_some()
    }

    pub fn was_never_sent(&self, id: Name) -> bool {
        self.forgotten == 0 && self.over.never_had(id.0)
    }

    /// Forgets which ids were used, for a new session or because they may have been used again.
    pub fn forget_ids(&mut self) {
        self.over = Recent::default();
    }

    /// Notes that the replies to this side's requests may have gone unrecorded.
    pub fn may_miss_replies(&mut self, asker: Side) {
        // Newest first: the requests before one that is already `Unknown` were marked along with it.
        let own = self.pending.values_mut().rev().filter(|request| request.asker == asker);
        for request in own.take_while(|request| request.unanswered != Outcome::Unknown) {
            if request.unanswered == Outcome::Unanswered {
                request.unanswered = Outcome::Unknown;
            }
        }
    }
}
