//! Every limit of the server, with its reason. `docs/server.md` and `docs/http.md` state those
//! that a client can meet.

use std::time::Duration;

/// Messages in one batch, whose replies are all held until the last is ready.
pub const MAX_BATCH: usize = 256;
/// Permits of one connection. Each call takes at least one, which bounds the calls in flight.
pub const CALL_PERMITS: usize = 1024;
/// A request takes one more permit for each this many bytes, which bounds their memory too.
pub const BYTES_PER_PERMIT: usize = 32 << 10;
/// Permits of one call, so that even the largest request leaves room for others.
pub const MAX_PERMITS_PER_CALL: usize = CALL_PERMITS / 4;
/// How long one message may delay those behind it, among which may be a cancellation.
pub const MAX_READ_DELAY: Duration = Duration::from_secs(1);
/// The same for `initialize`: longer, as the requests behind it fail without it.
pub const MAX_HANDSHAKE_DELAY: Duration = Duration::from_secs(30);
/// Messages that wait for the SDK runtime, so that a reader cannot run far ahead of it.
pub const RUNTIME_QUEUE_MESSAGES: usize = 256;
/// Bytes that wait for a client to read them, so that a slow client slows only its own calls.
pub const SEND_QUEUE_BYTES: u32 = 1 << 20;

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
