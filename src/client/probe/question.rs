//! One request to a server, in whichever era it speaks.

use std::time::Duration;

use anyhow::{anyhow, bail, ensure};

use crate::{
    client::{self, Failure, Reply, Target, bars},
    protocol::{Entry, Revision, code, shapes::Method},
    traffic::{Recorder, redact::loggable},
};

/// How long `server/discover` is waited for on stdio, where an old server may ignore it.
const PROBE: Duration = Duration::from_secs(2);
/// How long the handshake is waited for after that, as the probe may have wedged the server.
const AFTER_PROBE: Duration = Duration::from_secs(10);

type Dialogue = client::Dialogue<fn(&Entry)>;

pub struct Question<'a> {
    pub method: &'a str,
    /// A JSON object.
    pub params: &'a str,
    /// `None` to find out what the server speaks.
    pub revision: Option<Revision>,
    pub patience: Duration,
}

/// The conversation that is under way, and the means to start over.
struct Attempt<'a> {
    question: &'a Question<'a>,
    target: &'a Target,
    recorder: &'a Recorder,
    dialogue: Dialogue,
}

impl Question<'_> {
    /// The reply, which a notification does not have. The server is gone when this returns.
    pub async fn ask(
        &self,
        target: &Target,
        recorder: &Recorder,
        stop: impl Future<Output = ()>,
    ) -> anyhow::Result<Option<Reply>> {
        let dialogue = self.open(target, recorder)?;
        let mut attempt = Attempt { question: self, target, recorder, dialogue };
        let outcome = tokio::select! {
            outcome = attempt.run() => outcome,
            () = stop => Err(anyhow!("stopped by a signal")),
        };
        attempt.dialogue.end().await;
        outcome
    }

    fn open(&self, target: &Target, recorder: &Recorder) -> std::io::Result<Dialogue> {
        Dialogue::open(target, Some(recorder.shared_conversation()), self.patience, |_| {})
    }

    /// Whether the method is unknown, or is known to this revision.
    fn fits(&self, revision: Revision) -> bool {
        Method::find(self.method, revision).is_none_or(|method| method.revisions.contains(revision))
    }
}

impl Attempt<'_> {
    async fn run(&mut self) -> anyhow::Result<Option<Reply>> {
        let Question { method, params, revision, .. } = *self.question;
        if method == "initialize" {
            let revision = revision.unwrap_or(Revision::LATEST_HANDSHAKE);
            return Ok(Some(self.dialogue.initialize(revision, params).await?));
        }
        self.settle_revision().await?;
        if method.starts_with("notifications/") {
            self.dialogue.notify(method, params);
            return Ok(None);
        }
        let mut reply = self.dialogue.request(method, params).await;
        // The tool's schema says which arguments must be repeated in headers.
        let lacks_headers = |reply: &Reply| reply.error_code() == Some(code::HEADER_MISMATCH);
        if method == "tools/call" && reply.as_ref().is_ok_and(lacks_headers) {
            self.dialogue.list("tools/list", "tools").await?;
            reply = self.dialogue.request(method, params).await;
        }
        if let Err(Failure::Silent(_)) = reply {
            self.dialogue.cancel();
        }
        Ok(Some(reply?))
    }

    async fn settle_revision(&mut self) -> anyhow::Result<()> {
        let question = self.question;
        match question.revision {
            Some(wanted) if wanted.has_handshake() => {
                let offer = accepted(self.dialogue.initialize(wanted, "{}").await?)?.value();
                let offered = &offer["protocolVersion"];
                ensure!(
                    offered == wanted.as_str(),
                    "the server does not speak {wanted}, and offers {}; leave out --revision",
                    loggable(&offered.to_string())
                );
                Ok(())
            }
            Some(_) => Ok(()),
            None if !question.fits(Revision::LATEST) => accepted(self.handshake().await?).map(drop),
            None if !question.fits(Revision::LATEST_HANDSHAKE) => Ok(()),
            None if matches!(self.target, Target::Server(_)) => Ok(()),
            None => self.find_era().await,
        }
    }

    /// An old server may refuse the probe, ignore it, or die of it. A new one may be slow to start.
    async fn find_era(&mut self) -> anyhow::Result<()> {
        let (patience, is_stdio) =
            (self.question.patience, matches!(self.target, Target::Command(_)));
        self.dialogue.patience = if is_stdio { patience.min(PROBE) } else { patience };
        let probe = self.dialogue.request("server/discover", "{}").await;
        self.dialogue.patience = patience;
        let handshake = match &probe {
            Ok(reply) if super::speaks_latest(reply) => return Ok(()),
            Err(Failure::Refused(status, _)) if bars(*status) => return Ok(probe.map(drop)?),
            Err(Failure::Gone(_) | Failure::Silent(_)) if !is_stdio => return Ok(probe.map(drop)?),
            Err(Failure::Gone(_)) => None,
            Err(Failure::Silent(_)) => {
                self.dialogue.patience = patience.min(AFTER_PROBE);
                let handshake = self.handshake().await.ok();
                self.dialogue.patience = patience;
                handshake
            }
            Ok(_) | Err(Failure::Refused(..)) => match self.handshake().await {
                Err(Failure::Gone(_)) if is_stdio => None,
                handshake => Some(handshake?),
            },
        };
        let handshake = match handshake {
            Some(handshake) => handshake,
            None => {
                self.dialogue.end().await;
                self.dialogue = self.question.open(self.target, self.recorder)?;
                self.handshake().await?
            }
        };
        if handshake.is_error && matches!(probe, Err(Failure::Silent(_))) {
            let second_probe = self.dialogue.request("server/discover", "{}").await;
            if second_probe.is_ok_and(|reply| super::speaks_latest(&reply)) {
                return Ok(());
            }
        }
        accepted(handshake).map(drop)
    }

    async fn handshake(&mut self) -> Result<Reply, Failure> {
        self.dialogue.initialize(Revision::LATEST_HANDSHAKE, "{}").await
    }
}

fn accepted(handshake: Reply) -> anyhow::Result<Reply> {
    if handshake.is_error {
        bail!("the server refused `initialize` with {}; try a --revision", handshake.describe());
    }
    Ok(handshake)
}
