//! Settles on a revision with a server whose era is unknown.

use std::time::Duration;

use super::{Dialogue, Failure, Reply, Target};
use crate::{
    protocol::{Revision, code, shapes::Method},
    text::flag_advice,
    traffic::redact::loggable,
};

/// How long `server/discover` may take on stdio, where an old server may ignore it.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the handshake may take after that, since the unknown method may have hung the server.
const FALLBACK_TIMEOUT: Duration = Duration::from_secs(10);
const LEAVE_OUT: &str = "; leave out --revision";

impl Dialogue {
    /// Opens a conversation in this revision or else in the server's latest, and learns what the
    /// server offers. To connect again, call [`Dialogue::end`] and then this.
    pub async fn open(&self, revision: Option<Revision>) -> Result<(), Failure> {
        match revision {
            None => self.detect_era().await,
            Some(wanted) if wanted.has_handshake() => self.handshake(Some(wanted)).await,
            Some(_) if self.discover().await? => Ok(()),
            Some(wanted) => Err(refusal(&format!("does not speak {wanted}"), LEAVE_OUT)),
        }
    }

    /// Sends no more than it takes to be in a conversation in which `method` exists.
    pub async fn open_for(&self, method: &str, revision: Option<Revision>) -> Result<(), Failure> {
        let lacks = |revision| {
            Method::find(method, revision)
                .is_some_and(|method| !method.revisions.contains(revision))
        };
        let is_in_doubt =
            !lacks(Revision::LATEST_HANDSHAKE) && !matches!(*self.target, Target::Server(..));
        match revision {
            _ if method == "initialize" => Ok(()),
            Some(wanted) if wanted.has_handshake() => self.handshake(Some(wanted)).await,
            None if lacks(Revision::LATEST) => self.handshake(None).await,
            None if is_in_doubt => self.detect_era().await,
            // A stateless conversation needs no opening.
            _ => Ok(()),
        }
    }

    /// Asks whether the server speaks the stateless revision, and learns what it offers if so.
    pub async fn discover(&self) -> Result<bool, Failure> {
        let has_latest = |reply: &Reply, keys| {
            let versions: Vec<serde_json::Value> = reply.get(keys).unwrap_or_default();
            versions.contains(&Revision::LATEST.as_str().into())
        };
        let mut reply = self.request("server/discover", "{}").await?;
        // One instance of a server that is being upgraded may refuse what the next one accepts.
        if reply.error_code() == Some(code::UNSUPPORTED_VERSION)
            && has_latest(&reply, &["data", "supported"])
        {
            reply = self.request("server/discover", "{}").await?;
        }
        let is_spoken = !reply.is_error && has_latest(&reply, &["supportedVersions"]);
        self.state.lock().opening = is_spoken.then_some(reply);
        Ok(is_spoken)
    }

    /// Tries `server/discover`, then `initialize`. An old server may refuse the former, ignore it
    /// or crash on it, and a new one may only be slow to start.
    async fn detect_era(&self) -> Result<(), Failure> {
        let is_stdio = matches!(*self.target, Target::Command(_));
        let limit = if is_stdio { DISCOVERY_TIMEOUT } else { Duration::MAX };
        let was_ignored = match self.within(limit).discover().await {
            Ok(true) => return Ok(()),
            Ok(false) => false,
            Err(failure) if is_stdio => matches!(failure, Failure::Timeout(_)),
            Err(failure @ Failure::Http(..)) if !failure.blocks_all_requests() => false,
            Err(failure) => return Err(failure),
        };
        let limit = if was_ignored { FALLBACK_TIMEOUT } else { Duration::MAX };
        let mut outcome = self.within(limit).handshake(None).await;
        if is_stdio && matches!(outcome, Err(Failure::Disconnected(_)))
            || was_ignored && matches!(outcome, Err(Failure::Timeout(_)))
        {
            self.end().await;
            outcome = self.handshake(None).await;
        }
        let may_be_slow = was_ignored && matches!(outcome, Err(Failure::Handshake(_)));
        if may_be_slow && matches!(self.discover().await, Ok(true)) { Ok(()) } else { outcome }
    }

    /// A handshake that has to succeed, and to settle on `wanted` if that is given.
    async fn handshake(&self, wanted: Option<Revision>) -> Result<(), Failure> {
        let reply = self.initialize(wanted.unwrap_or(Revision::LATEST_HANDSHAKE), "{}").await?;
        let offered: serde_json::Value = reply.get(&["protocolVersion"]).unwrap_or_default();
        match wanted {
            _ if reply.is_error => {
                let cause = format!("refused `initialize` with {}", reply.describe());
                Err(refusal(&cause, "; try a --revision"))
            }
            Some(wanted) if offered != wanted.as_str() => {
                let offered = loggable(&offered.to_string());
                Err(refusal(&format!("does not speak {wanted}, and offers {offered}"), LEAVE_OUT))
            }
            _ => Ok(()),
        }
    }
}

fn refusal(cause: &str, advice: &str) -> Failure {
    Failure::Handshake(format!("the server {cause}{}", flag_advice(advice)))
}
