//! Every limit of the server, with its reason. `docs/server.md` and `docs/http.md` state those
//! that a client can meet.

use std::time::Duration;

/// Messages in one batch, whose replies are all held until the last is ready.
pub const MAX_BATCH: usize = 256;
/// Permits of one connection. Each call takes at least one, which bounds the calls in flight.
pub const CALL_PERMITS: usize = 1024;
/// A request takes one more permit for each this many bytes, which bounds their memory too.
pub const BYTES_PER_PERMIT: usize = 32 << 10;
/// Permits for the bytes of one call, so that even the largest request leaves room for others.
pub const MAX_PERMITS_FOR_BYTES: usize = CALL_PERMITS / 4;
/// A request also takes a permit for each this many values. The most that a frame may hold then
/// take over half of the permits, so only one such frame is decoded at a time.
pub const VALUES_PER_PERMIT: usize = 1400;
/// Calls of one connection that have just started. The size of their replies is not known yet, so
/// a burst must not start all at once.
pub const STARTING_CALLS: usize = 16;
/// After this long, a call counts as a slow one and no longer as starting.
pub const START_TIME: Duration = Duration::from_millis(10);
/// With this many slow calls running, no more time is spent on seeing whether the next is one.
pub const SLOW_CALLS: usize = 128;
/// How long one message may delay those behind it, among which may be a cancellation.
pub const MAX_READ_DELAY: Duration = Duration::from_secs(1);
/// The same for `initialize`: longer, as the requests behind it fail without it.
pub const MAX_HANDSHAKE_DELAY: Duration = Duration::from_secs(30);
/// The params of `initialize`, which a session keeps. That leaves room for a client's icons.
pub const MAX_HANDSHAKE_BYTES: usize = 256 << 10;
/// Messages that wait for the SDK runtime, so that a reader cannot run far ahead of it.
pub const RUNTIME_QUEUE_MESSAGES: usize = 256;
/// Bytes that wait for a client to read them, so that a slow client slows only its own calls.
pub const SEND_QUEUE_BYTES: u32 = 1 << 20;
/// A body or reply up to this size counts against no quota, as the limit on requests bounds it.
pub const SMALL_BODY_BYTES: usize = 16 << 10;
/// Large replies of a stdio connection, whether reserved, gathered for a batch or unread.
pub const STDIO_BYTES: usize = 64 << 20;
/// How long the first in a quota's queue waits for room: longer than a large reply takes to read.
pub const ROOM_TIMEOUT: Duration = Duration::from_secs(5);
/// How often it looks for that room.
pub const ROOM_CHECK_PERIOD: Duration = Duration::from_millis(2);

/// How long a client has to answer a question, since a person may be filling in a form.
pub const INPUT_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// Rounds of questions in one call with a handshake, so that a handler cannot ask for ever.
pub const MAX_INPUT_ROUNDS: usize = 32;

/// Resources that one session or `subscriptions/listen` request follows, as each is kept in memory.
pub const MAX_FOLLOWED: usize = 1024;
/// The URI of a followed resource, for the same reason.
pub const MAX_FOLLOWED_URI_BYTES: usize = 8 << 10;
/// Changes kept for a slow listener. Past this, it is told that all it follows has changed.
pub const CHANGE_QUEUE_MESSAGES: usize = 256;

/// Items in a page of a list, unless set: many, since some clients read only the first page.
pub const PAGE_SIZE: usize = 500;
/// Values in a completion, as the specification requires.
pub const MAX_COMPLETIONS: usize = 100;
/// The client's own text in an error message, which should stay readable.
pub const MAX_QUOTED_BYTES: usize = 200;

/// How long calls in flight get to finish after a signal: less than supervisors wait to kill.
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

#[cfg(feature = "http")]
pub use http::*;

#[cfg(feature = "http")]
mod http {
    use std::time::Duration;

    /// Open connections, unless set, as each takes a file and buffers.
    pub const CONNECTIONS: usize = 8192;
    /// Connections that wait to be accepted, so that a burst of clients is not turned away.
    pub const ACCEPT_BACKLOG: u32 = 4096;
    /// A connection without progress: longer than load balancers keep theirs, so that they close.
    pub const CONNECTION_IDLE: Duration = Duration::from_secs(75);
    /// Silence on a stream before a comment, so that proxies keep it and a vanished client shows.
    pub const KEEP_ALIVE: Duration = Duration::from_secs(15);
    /// Requests a second for each caller off loopback, unless set: more than any host makes.
    pub const REQUESTS_PER_SECOND: u32 = 200;

    /// A request's head, which is held before its caller is known.
    pub const HEAD_BYTES: usize = 64 << 10;
    /// How long a body may take to arrive, as its start is held meanwhile.
    pub const BODY_TIMEOUT: Duration = Duration::from_secs(60);
    /// How long the start of a body that is declared too large may delay its refusal.
    pub const EXCERPT_TIMEOUT: Duration = Duration::from_secs(1);
    /// How long the rest of a refused body is read, so that its client gets to see the refusal.
    pub const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);
    /// Large bodies and replies together. With the allocator and the recorder, four times that.
    pub const HTTP_BYTES: usize = 128 << 20;
    /// Values of the bodies in flight, each of which takes about 190 bytes once parsed and decoded.
    pub const HTTP_VALUES: usize = 1_500_000;
    /// A body of fewer values than this does not wait behind those that have many.
    pub const FEW_VALUES: usize = 256;

    /// Open sessions, unless set, as many clients never end theirs.
    pub const SESSIONS: usize = 4096;
    /// An unused session, unless set: long enough for a person to come back to it.
    pub const SESSION_IDLE: Duration = Duration::from_mins(30);
    /// Events kept for resumption, in equal parts so that no caller pushes out another's.
    pub const JOURNAL_BYTES: usize = 32 << 20;
    /// The number of those parts where an auth hook admits any number of callers.
    pub const ASSUMED_CALLERS: usize = 128;
    /// How long a caller that holds nothing is remembered, which is only for its rate limit.
    pub const ACCOUNT_IDLE: Duration = Duration::from_secs(10);

    /// Requests and streams in flight. The other connections carry cancellations and answers.
    pub fn requests_in_flight(connections: usize) -> usize {
        connections - connections / 4
    }
}
