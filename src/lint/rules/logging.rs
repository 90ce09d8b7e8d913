//! Log messages, against the level that the client asked for.

use super::{Call, Calls, Json, Report, Seen, rules};
use crate::protocol::{meta, shapes::LOG_LEVELS};

const INFO: &str =
    r#"server: {"method":"notifications/message","params":{"level":"info","data":"hi"}}"#;

rules! {
    /// In 2026-07-28 a server may log only during a request that names a level in its `_meta`.
    UNREQUESTED_LOG = Error("unrequested-log", LOGGING) {
        remedy: "log only for a request with `io.modelcontextprotocol/logLevel`, or to stderr",
        given: Stateless [],
        bad: [r#"client: {"id":1,"method":"tools/list"}"#, INFO],
        good: [r#"client: {"id":1,"method":"tools/list","params":{"_meta":{"io.modelcontextprotocol/logLevel":"info"}}}"#, INFO],
    }
    /// The client asked only for messages of a certain severity or above.
    LOG_BELOW_LEVEL = Warning("log-below-level", LOGGING) {
        remedy: "drop messages below the level that the client set",
        given: Session [r#"client: {"id":1,"method":"logging/setLevel","params":{"level":"error"}}"#, r#"server: {"id":1,"result":{}}"#],
        bad: [INFO],
        good: [r#"server: {"method":"notifications/message","params":{"level":"error","data":"oh"}}"#],
    }
}

/// `session` is the level that the server has confirmed with its answer to `logging/setLevel`.
pub fn check(seen: &Seen<'_>, session: Option<usize>, calls: &Calls, report: &mut Report) {
    let mut least = session.filter(|_| seen.revision.has_handshake() && seen.state.is_whole());
    if !seen.revision.has_handshake() && calls.are_known(seen) {
        let may_be_cause = |call: &&Call| seen.route.request().is_none_or(|key| key == call.key);
        least = calls.open.values().filter(may_be_cause).filter_map(|call| call.log_level).min();
        if least.is_none() {
            report.add(UNREQUESTED_LOG, "/method", "no request in flight asked for log messages");
        }
    }
    let level = position(seen.body.get("level"));
    if let Some((level, least)) = level.zip(least).filter(|(level, least)| level < least) {
        let (level, least) = (LOG_LEVELS[level], LOG_LEVELS[least]);
        let message = format_args!("`{level}` is below the client's level, `{least}`");
        report.add(LOG_BELOW_LEVEL, "/params/level", message);
    }
}

/// The level that a request asks for. One that is not understood counts as the lowest.
pub fn asked_level(seen: &Seen<'_>) -> Option<usize> {
    let level = match seen.method {
        "logging/setLevel" => seen.body.get("level"),
        _ => seen.body.get("_meta").get(meta::LOG_LEVEL),
    };
    (!level.is_null()).then(|| position(level).unwrap_or(0))
}

fn position(level: &Json<'_>) -> Option<usize> {
    LOG_LEVELS.iter().position(|known| level.as_str() == Some(known))
}
