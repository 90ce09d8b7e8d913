//! Examines a server without calling any of its tools.
//!
//! Conversations follow one another, and a stdio server is usually started twice. The first
//! conversation is that of a capable host. The last is that of a client without capabilities, and
//! ends with bad requests.

mod addresses;
mod browser;
mod causes;
mod lists;
mod probes;
mod refusals;
mod sign_in;
mod trail;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use http::{HeaderValue, header::CONNECTION};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::time::Instant;

pub use self::trail::Judge;
use self::trail::{Host, Phase, Trail, Watch};
use super::{Dialogue, Failure, Frontend, Reply, Target, dialogue::initialize_params, oauth::Step};
use crate::{
    lint::{Finding, Rule, proxies},
    protocol::{Revision, Side, meta},
    traffic::{Recording, redact::loggable},
};

/// How long a running server gets for a request that it may well ignore.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);

/// What to examine, and how.
pub struct Plan {
    pub target: Target,
    /// How long each reply may take.
    pub timeout: Duration,
    /// The one revision to try, in one conversation.
    pub revision: Option<Revision>,
    /// Gets the opening and the declared lists, as a capable host sees them.
    pub contract: Option<Recording>,
}

/// What was found out about a server. All text is masked and escaped.
#[derive(Default, Serialize)]
pub struct Examination {
    pub name: String,
    pub revisions: BTreeSet<Revision>,
    /// How long the first reply took.
    pub start_up_ms: Option<u64>,
    /// What came of each list and each probe.
    pub answers: Map<String, Value>,
    /// Why a list could not be read, in the first revision where that was so.
    pub failures: Map<String, Value>,
    /// The way from a 401 to the authorization server.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sign_in: Vec<Step>,
    /// It was reached over Streamable HTTP.
    #[serde(skip)]
    pub is_streamable: bool,
    /// The faults that no single entry shows to the linter.
    #[serde(skip)]
    pub findings: Vec<Finding>,
    /// Why no conversation could be opened.
    #[serde(skip)]
    pub failure: Option<Failure>,
}

struct Examiner {
    target: Target,
    dialogue: Dialogue,
    trail: Arc<Mutex<Trail>>,
    timeout: Duration,
    found: Examination,
    /// The handshake revisions of which it is not yet known whether the server speaks them.
    untried: BTreeSet<Revision>,
    /// How many items each list had for a capable client.
    counts: Vec<(&'static str, usize)>,
}

impl Examination {
    /// Shows `watch` each entry, secrets included, and how to judge the findings about it.
    pub async fn of(plan: Plan, watch: Watch) -> Self {
        let Plan { target, timeout, revision, contract } = plan;
        let trail = Arc::new(Mutex::new(Trail::new(contract, watch)));
        let mut unpooled = target.clone();
        if let Target::Url(remote) = &mut unpooled {
            // A load balancer may keep all requests of a connection on one instance.
            remote.headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let mut examiner = Examiner {
            target,
            dialogue: Dialogue::new(unpooled, None, timeout, trail.clone()),
            trail,
            timeout,
            found: Self::default(),
            untried: Revision::ALL.into_iter().filter(|it| it.has_handshake()).collect(),
            counts: Vec::new(),
        };
        examiner.run(revision).await;
        examiner.examine_sign_in().await;
        examiner.found
    }
}

impl Examiner {
    async fn run(&mut self, only: Option<Revision>) {
        if only.is_some() {
            self.untried.clear();
        }
        match self.hold_first(only).await {
            Ok(()) if only.is_some() || self.has_found(proxies::SINGLE_SESSION) => {}
            Ok(()) => {
                self.try_other_revisions().await;
                self.hold_last().await;
            }
            Err(failure) => {
                let cause = self.explain(&failure).await;
                // A server that refuses one revision may speak another.
                let is_refusal = matches!(failure, Failure::Handshake(_) | Failure::Http(..));
                if only.is_none() && cause.is_none() && is_refusal && !failure.blocks_all_requests()
                {
                    self.try_other_revisions().await;
                    self.hold_last().await;
                }
                if self.found.revisions.is_empty() {
                    self.found.findings.extend(cause);
                    self.found.failure = Some(failure);
                }
            }
        }
    }

    /// Holds the conversation of a capable host.
    async fn hold_first(&mut self, only: Option<Revision>) -> Result<(), Failure> {
        self.enter(Phase::Contract);
        let opening = self.open(only.unwrap_or(Revision::LATEST_HANDSHAKE), only.is_some()).await;
        if let Ok(opening) = &opening {
            self.read_lists(opening).await;
            self.probe_http().await;
            match only {
                Some(_) => self.probe_input().await,
                None => self.repeat_handshake().await,
            }
        }
        self.enter(if opening.is_ok() { Phase::Contract } else { Phase::Failed });
        self.dialogue.end().await;
        self.dialogue = Dialogue::new(self.target.clone(), None, self.timeout, self.trail.clone());
        opening.map(drop)
    }

    /// Asks the running process for the other revisions, which saves a start for each.
    async fn repeat_handshake(&mut self) {
        let Target::Command(_) = self.target else { return };
        self.enter(Phase::Unjudged);
        let offered = self.dialogue.revision();
        for asked in self.untried.clone() {
            // With other capabilities, the server might withhold what a replay would get.
            let params = initialize_params(asked, Host.capabilities()).to_string();
            let reply = self
                .dialogue
                .within(SHORT_TIMEOUT)
                .request_without_meta("initialize", &params)
                .await;
            let Ok(reply @ Reply { is_error: false, .. }) = reply else { return };
            let is_spoken = reply.text(&["protocolVersion"]).as_deref() == Some(asked.as_str());
            self.found.revisions.extend(is_spoken.then_some(asked));
            // A server may keep to what it first settled on, so only a new start rules out an older one.
            if is_spoken || asked > offered {
                self.untried.remove(&asked);
            }
        }
    }

    async fn try_other_revisions(&mut self) {
        while let Some(asked) = self.untried.pop_last() {
            self.enter(Phase::Ordinary);
            let known = self.found.revisions.len();
            let opening = self.open(asked, false).await;
            if let Ok(opening) = &opening
                && self.found.revisions.len() > known
            {
                self.read_lists(opening).await;
            }
            self.dialogue.end().await;
            if let Err(Failure::Timeout(_) | Failure::Disconnected(_)) = opening {
                return;
            }
        }
    }

    /// Holds a conversation in the stateless revision or else in the oldest, and sends the probes.
    async fn hold_last(&mut self) {
        let oldest = self.found.revisions.first().copied();
        // A server of the handshake era may ignore `server/discover`.
        let start_up = self.found.start_up_ms.map(Duration::from_millis);
        let limit = start_up.map_or(self.timeout, |start_up| 2 * start_up + SHORT_TIMEOUT);
        self.enter(Phase::Discovery);
        let mut opening = self.open_within(limit, Revision::LATEST).await;
        if opening.is_err() {
            self.found.findings.extend(causes::stripped_headers(&self.trail.lock().evidence));
        }
        if let (Err(failure), Some(oldest)) = (&opening, oldest) {
            if let (Failure::Handshake(_), Target::Command(_)) = (failure, &self.target) {
                opening = self.open_within(SHORT_TIMEOUT, oldest).await;
            }
            if opening.is_err() {
                self.dialogue.end().await;
                self.enter(Phase::Ordinary);
                opening = self.open(oldest, false).await;
            }
        }
        match opening {
            Ok(opening) => {
                self.read_lists(&opening).await;
                self.probe_input().await;
            }
            Err(failure) if oldest.is_some() => {
                let message = format!("the server was reached once, but then no more: {failure}");
                self.report(proxies::FAILED_HANDSHAKE, message);
            }
            Err(_) => self.enter(Phase::Unjudged),
        }
        self.dialogue.end().await;
    }

    async fn open_within(&mut self, limit: Duration, asked: Revision) -> Result<Reply, Failure> {
        let opening = tokio::time::timeout(limit, self.open(asked, false)).await;
        opening.unwrap_or_else(|_| Err(Failure::Timeout(String::new())))
    }

    /// Opens a conversation, and notes its revision. The first to open declares every capability.
    async fn open(&mut self, asked: Revision, is_exact: bool) -> Result<Reply, Failure> {
        let (started, is_first) = (Instant::now(), self.found.revisions.is_empty());
        self.untried.remove(&asked);
        self.trail.lock().is_capable = is_first;
        let reply = if asked.has_handshake() {
            self.dialogue.initialize(asked, "{}").await?
        } else {
            let refusal = || Failure::Handshake(format!("the server does not speak {asked}"));
            self.dialogue.discover().await?.ok_or_else(refusal)?
        };
        let revision = self.dialogue.revision();
        let offered: Value = reply.get(&["protocolVersion"]).unwrap_or_default();
        if reply.is_error {
            return Err(Failure::Handshake(format!("`initialize` got {}", reply.describe())));
        } else if asked.has_handshake() && offered != revision.as_str()
            || is_exact && revision != asked
        {
            let offered = loggable(&offered.to_string());
            let refusal = format!("the server does not speak {asked}, and offers {offered}");
            return Err(Failure::Handshake(refusal));
        }
        self.untried.remove(&revision);
        self.found.revisions.insert(revision);
        if is_first {
            let info = reply.get(&["serverInfo"]).or(reply.get(&["_meta", meta::SERVER_INFO]));
            let info: Value = info.unwrap_or_default();
            let name = ["name", "version"].map(|key| info[key].as_str().unwrap_or_default());
            self.found.name = loggable(name.join(" ").trim());
            self.found.start_up_ms = started.elapsed().as_millis().try_into().ok();
        }
        self.enter(if is_first { Phase::Contract } else { Phase::Ordinary });
        Ok(reply)
    }

    /// A client whose entries are not examined.
    fn bystander(&self, target: Target) -> Dialogue {
        Dialogue::new(target, None, self.timeout, Arc::new(Host))
    }

    fn enter(&self, phase: Phase) {
        self.trail.lock().judge.phase = phase;
    }

    fn note(&mut self, name: &str, answer: impl Into<String>) {
        self.found.answers.insert(name.into(), answer.into().into());
    }

    fn report(&mut self, rule: &Rule, message: impl Into<String>) {
        self.found.findings.push(finding(rule, message));
    }

    fn has_found(&self, rule: &Rule) -> bool {
        self.found.findings.iter().any(|finding| finding.rule == rule.name)
    }
}

fn finding(rule: &Rule, message: impl Into<String>) -> Finding {
    rule.finding(Side::Server, 0, message.into())
}

fn first_line(text: impl ToString) -> String {
    text.to_string().lines().take(1).collect()
}
