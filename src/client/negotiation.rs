//! Settles on a revision with a server whose era is unknown.

use std::time::Duration;

use super::{Dialogue, Failure, Reply, Target};
use crate::{
    protocol::{Entry, Revision, code, shapes::Method},
    traffic::redact::loggable,
};

/// How long `server/discover` may take on stdio, where an old server may ignore it.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the handshake may take after that, since the unknown method may have hung the server.
const FALLBACK_TIMEOUT: Duration = Duration::from_secs(10);

impl<W: FnMut(&Entry)> Dialogue<W> {
    /// Opens a conversation in which `method` exists, and sends it. A notification has no reply.
    pub async fn open_and_send(
        &mut self,
        revision: Option<Revision>,
        method: &str,
        params: &str,
    ) -> Result<Option<Reply>, Failure> {
        if method == "initialize" {
            let revision = revision.unwrap_or(Revision::LATEST_HANDSHAKE);
            return self.initialize(revision, params).await.map(Some);
        }
        let lacks = |revision| {
            Method::find(method, revision)
                .is_some_and(|method| !method.revisions.contains(revision))
        };
        match revision {
            Some(wanted) if wanted.has_handshake() => self.handshake(Some(wanted)).await?,
            None if lacks(Revision::LATEST) => self.handshake(None).await?,
            None if !lacks(Revision::LATEST_HANDSHAKE) => self.detect_era().await?,
            // A stateless conversation needs no opening.
            _ => {}
        }
        if method.starts_with("notifications/") {
            return self.notify(method, params).map(|()| None);
        }
        let mut reply = self.request(method, params).await;
        let lacks_headers = |reply: &Reply| reply.error_code() == Some(code::HEADER_MISMATCH);
        if method == "tools/call" && reply.as_ref().is_ok_and(lacks_headers) {
            // The link learns from the tool's schema which arguments to repeat in headers.
            self.list("tools/list", "tools").await?;
            reply = self.request(method, params).await;
        }
        if let Err(Failure::Timeout(_)) = reply {
            self.cancel()?;
        }
        reply.map(Some)
    }

    /// The result of `server/discover`, if the server speaks the stateless revision.
    pub async fn discover(&mut self) -> Result<Option<Reply>, Failure> {
        let reply = self.request("server/discover", "{}").await?;
        let versions: Vec<serde_json::Value> =
            reply.get(&["supportedVersions"]).unwrap_or_default();
        Ok((!reply.is_error && versions.contains(&Revision::LATEST.as_str().into()))
            .then_some(reply))
    }

    /// Tries `server/discover`, then `initialize`. An old server may refuse the former, ignore it
    /// or crash on it, and a new one may only be slow to start.
    pub async fn detect_era(&mut self) -> Result<(), Failure> {
        let (is_stdio, limit) = match self.target {
            Target::Server(_) => return Ok(()),
            Target::Command(_) => (true, DISCOVERY_TIMEOUT),
            #[cfg(feature = "http")]
            Target::Url(_) => (false, Duration::MAX),
        };
        let was_ignored = match self.within(limit, Self::discover).await {
            Ok(Some(_)) => return Ok(()),
            Ok(None) => false,
            Err(failure) if is_stdio => matches!(failure, Failure::Timeout(_)),
            Err(failure @ Failure::Http(..)) if !failure.blocks_all_requests() => false,
            Err(failure) => return Err(failure),
        };
        let limit = if was_ignored { FALLBACK_TIMEOUT } else { Duration::MAX };
        let mut outcome = self.within(limit, async |this| this.handshake(None).await).await;
        if is_stdio && matches!(outcome, Err(Failure::Disconnected(_)))
            || was_ignored && matches!(outcome, Err(Failure::Timeout(_)))
        {
            self.end().await;
            outcome = self.handshake(None).await;
        }
        let may_be_slow = was_ignored && matches!(outcome, Err(Failure::Handshake(_)));
        if may_be_slow && matches!(self.discover().await, Ok(Some(_))) { Ok(()) } else { outcome }
    }

    /// A handshake that has to succeed, and to settle on `wanted` if that is given.
    async fn handshake(&mut self, wanted: Option<Revision>) -> Result<(), Failure> {
        let reply = self.initialize(wanted.unwrap_or(Revision::LATEST_HANDSHAKE), "{}").await?;
        let offered: serde_json::Value = reply.get(&["protocolVersion"]).unwrap_or_default();
        Err(Failure::Handshake(match wanted {
            _ if reply.is_error => {
                format!(
                    "the server refused `initialize` with {}; try a --revision",
                    reply.describe()
                )
            }
            Some(wanted) if offered != wanted.as_str() => {
                let offered = loggable(&offered.to_string());
                format!(
                    "the server does not speak {wanted}, and offers {offered}; leave out --revision"
                )
            }
            _ => return Ok(()),
        }))
    }
}
