//! Log messages, against the level that the client asked for.

use super::ids::{Call, Calls};
use crate::{
    lint::{catalogue::rules, checks::Seen, report::Report, tree::Json},
    protocol::{meta, shapes::LOG_LEVELS},
};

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

/// The level that the server has confirmed for the session.
#[derive(Default)]
pub struct Logging(Option<usize>);

impl Logging {
    pub fn request(&mut self, seen: &Seen<'_>, call: &mut Call) {
        if !seen.revision.has_handshake() {
            call.log_level = rank(seen.body.get("_meta").get(meta::LOG_LEVEL));
        } else if seen.method == "logging/setLevel" {
            (self.0, call.log_level) = (None, rank(seen.body.get("level")));
        }
    }

    pub fn confirm(&mut self, call: &Call) {
        self.0 = call.log_level;
    }

    pub fn notification(&self, seen: &Seen<'_>, calls: &Calls, report: &mut Report) {
        let least = if seen.revision.has_handshake() {
            self.0.filter(|_| seen.state.is_whole())
        } else if calls.are_known(seen) {
            let calls = calls
                .in_flight()
                .filter(|call| seen.route.request().is_none_or(|key| key == call.key));
            let least = calls.filter_map(|call| call.log_level).min();
            if least.is_none() {
                report.add(
                    UNREQUESTED_LOG,
                    "/method",
                    "no request in flight asked for log messages",
                );
            }
            least
        } else {
            None
        };
        let level = position(seen.body.get("level"));
        if let Some((level, least)) = level.zip(least).filter(|(level, least)| level < least) {
            let message = format_args!(
                "`{}` is below the client's level, `{}`",
                LOG_LEVELS[level], LOG_LEVELS[least]
            );
            report.add(LOG_BELOW_LEVEL, "/params/level", message);
        }
    }
}

/// A level that is asked for and not understood counts as the lowest.
fn rank(level: &Json<'_>) -> Option<usize> {
    (!level.is_null()).then(|| position(level).unwrap_or(0))
}

fn position(level: &Json<'_>) -> Option<usize> {
    LOG_LEVELS.iter().position(|known| level.as_str() == Some(known))
}
