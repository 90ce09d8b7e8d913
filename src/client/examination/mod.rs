//! Examines a server without calling any of its tools.
//!
//! Conversations follow one another, and a stdio server is usually started twice. The first
//! conversation is that of a capable host. The last is that of a client without capabilities, and
//! ends with bad requests.

mod addresses;
mod causes;
mod http_probes;
mod lists;
mod monitor;
mod probes;
mod refusals;

use std::{collections::BTreeSet, mem, pin::pin, sync::Arc, time::Duration};

use http::{HeaderValue, header::CONNECTION};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::time::{self, Instant};

use self::monitor::{Evidence, Monitor, Phase};
use super::{
    Dialogue, Failure, Reply, Target,
    dialogue::initialize_params,
    frontend::{Unattended, all_capabilities},
    oauth::Step,
};
use crate::{
    diagnostics::Diagnostics,
    lint::{Finding, Rule, process::SERVER_CRASH, proxies},
    protocol::{Revision, Side},
    traffic::{Recording, redact::loggable},
};

/// How long a running server gets for a request that it may well ignore.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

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
    /// Why no conversation could be opened.
    #[serde(skip)]
    pub failure: Option<Failure>,
}

struct Examiner {
    target: Target,
    dialogue: Dialogue,
    monitor: Arc<Mutex<Monitor>>,
    found: Examination,
    /// The faults that no single entry shows to the linter.
    findings: Vec<Finding>,
    /// The handshake revisions of which it is not yet known whether the server speaks them.
    untried: BTreeSet<Revision>,
    /// How many items each list had for a capable client.
    counts: [Option<usize>; 4],
}

impl Examination {
    /// Gives what was found out, and every finding. If no conversation opened, one says why.
    /// `progress` is told now and then which method was sent last.
    pub async fn of(plan: Plan, mut progress: impl FnMut(&str)) -> (Self, Diagnostics) {
        let Plan { target, timeout, revision, contract } = plan;
        let diagnostics = Diagnostics::live(target.to_string());
        let monitor = Arc::new(Mutex::new(Monitor { contract, diagnostics, ..Monitor::default() }));
        let mut unpooled = target.clone();
        if let Target::Url(remote) = &mut unpooled {
            // A load balancer may keep all requests of a connection on one instance.
            remote.headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let examiner = Examiner {
            target,
            dialogue: Dialogue::new(unpooled, None, timeout, monitor.clone()),
            monitor: monitor.clone(),
            found: Self::default(),
            findings: Vec::new(),
            untried: Revision::ALL.into_iter().filter(|it| it.has_handshake()).collect(),
            counts: [None; 4],
        };
        let mut examining = pin!(examiner.run(revision));
        loop {
            match time::timeout(PROGRESS_INTERVAL, &mut examining).await {
                Ok(outcome) => return outcome,
                Err(_) => progress(&monitor.lock().last_method),
            }
        }
    }

    /// Whether the opening or a list failed.
    pub fn has_failed(&self) -> bool {
        self.failure.is_some() || !self.failures.is_empty()
    }
}

impl Examiner {
    async fn run(mut self, only: Option<Revision>) -> (Examination, Diagnostics) {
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
                    self.findings.extend(cause);
                    self.found.failure = Some(failure);
                }
            }
        }
        self.examine_sign_in().await;

        let mut diagnostics = mem::take(&mut self.monitor.lock().diagnostics);
        let has_crashed = diagnostics.findings.iter().any(|it| it.rule == SERVER_CRASH.name);
        let is_explained = has_crashed || !self.findings.is_empty();
        let cause = self.found.failure.as_ref().filter(|_| !is_explained).map(first_line);
        diagnostics.add(cause.map(|cause| finding(proxies::FAILED_HANDSHAKE, cause)));
        diagnostics.add(self.findings);
        (self.found, diagnostics)
    }

    /// Holds the conversation of a capable host.
    async fn hold_first(&mut self, only: Option<Revision>) -> Result<(), Failure> {
        self.enter(Phase::Contract);
        let opening = self.open(only.unwrap_or(Revision::LATEST_HANDSHAKE), only.is_some()).await;
        if opening.is_ok() {
            self.read_lists().await;
            self.probe_http().await;
            match only {
                Some(_) => self.probe_input().await,
                None => self.repeat_handshake().await,
            }
        }
        self.enter(if opening.is_ok() { Phase::Contract } else { Phase::Failed });
        self.dialogue.end().await;
        self.dialogue.target = self.target.clone().into();
        opening
    }

    /// Asks the running process for the other revisions, which saves a start for each.
    async fn repeat_handshake(&mut self) {
        let Target::Command(_) = self.target else { return };
        self.enter(Phase::Unjudged);
        let (offered, dialogue) = (self.dialogue.revision(), self.dialogue.within(SHORT_TIMEOUT));
        for asked in self.untried.clone() {
            // With other capabilities, the server might withhold what a replay would get.
            let params = initialize_params(asked, all_capabilities()).to_string();
            let reply = dialogue.request_without_meta("initialize", &params).await;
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
            if self.found.revisions.len() > known {
                self.read_lists().await;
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
        let limit = start_up.map_or(self.dialogue.timeout, |start_up| 2 * start_up + SHORT_TIMEOUT);
        self.enter(Phase::Discovery);
        let mut opening = self.open_within(limit, Revision::LATEST).await;
        if opening.is_err() {
            self.findings.extend(causes::stripped_headers(&self.evidence()));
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
            Ok(()) => {
                self.read_lists().await;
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

    async fn open_within(&mut self, limit: Duration, asked: Revision) -> Result<(), Failure> {
        let opening = time::timeout(limit, self.open(asked, false)).await;
        opening.unwrap_or_else(|_| Err(Failure::Timeout(String::new())))
    }

    /// Opens a conversation, and notes its revision. The first to open declares every capability.
    async fn open(&mut self, asked: Revision, is_exact: bool) -> Result<(), Failure> {
        let (started, is_first) = (Instant::now(), self.found.revisions.is_empty());
        self.untried.remove(&asked);
        self.monitor.lock().is_capable = is_first;
        if asked.has_handshake() {
            self.shake_hands(asked, is_exact).await?;
        } else if !self.dialogue.discover().await? {
            return Err(Failure::Handshake(format!("the server does not speak {asked}")));
        }
        let revision = self.dialogue.revision();
        self.untried.remove(&revision);
        self.found.revisions.insert(revision);
        if is_first {
            self.found.name = self.dialogue.server_name();
            self.found.start_up_ms = started.elapsed().as_millis().try_into().ok();
        }
        self.enter(if is_first { Phase::Contract } else { Phase::Ordinary });
        Ok(())
    }

    /// A handshake that has to settle on a known revision, and on the one asked for if `is_exact`.
    async fn shake_hands(&self, asked: Revision, is_exact: bool) -> Result<(), Failure> {
        let reply = self.dialogue.initialize(asked, "{}").await?;
        let offered: Value = reply.get(&["protocolVersion"]).unwrap_or_default();
        let due = if is_exact { asked } else { self.dialogue.revision() };
        Err(Failure::Handshake(match loggable(&offered.to_string()) {
            _ if reply.is_error => format!("`initialize` got {}", reply.describe()),
            _ if offered == due.as_str() => return Ok(()),
            offered => format!("the server does not speak {asked}, and offers {offered}"),
        }))
    }

    fn evidence(&self) -> Evidence {
        self.monitor.lock().evidence.clone()
    }

    /// A client whose entries are not examined.
    fn unmonitored(&self, target: Target) -> Dialogue {
        Dialogue::new(target, None, self.dialogue.timeout, Arc::new(Unattended))
    }

    fn enter(&self, phase: Phase) {
        self.monitor.lock().filter.phase = phase;
    }

    fn note(&mut self, name: &str, answer: impl Into<String>) {
        self.found.answers.insert(name.into(), answer.into().into());
    }

    fn report(&mut self, rule: &Rule, message: impl Into<String>) {
        self.findings.push(finding(rule, message));
    }

    fn has_found(&self, rule: &Rule) -> bool {
        self.findings.iter().any(|finding| finding.rule == rule.name)
    }
}

fn finding(rule: &Rule, message: impl Into<String>) -> Finding {
    rule.finding(Side::Server, 0, message.into())
}

/// A finding with a remedy that fits better than its rule's own.
fn finding_with(remedy: &'static str, rule: &Rule, message: impl Into<String>) -> Finding {
    Finding { remedy, ..finding(rule, message) }
}

fn first_line(text: impl ToString) -> String {
    text.to_string().lines().take(1).collect()
}
