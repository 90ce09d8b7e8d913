//! What a host meets when a server asks it to sign in.

use http::{HeaderMap, header};

use super::{
    Examiner,
    browser::{ORIGIN, text},
    finding,
    refusals::has_credentials,
};
use crate::{
    client::{
        Target,
        oauth::{Agent, Discovery},
    },
    lint::{Severity, oauth::SIGN_IN_CORS},
};

impl Examiner {
    /// Walks the chain that starts at a 401, if one has kept something from being examined.
    pub(super) async fn examine_sign_in(&mut self) {
        let (denial, contract) = {
            let trail = self.trail.lock();
            (trail.denial.clone(), trail.contract.clone())
        };
        let is_kept_out = self.found.failure.is_some() || !self.found.failures.is_empty();
        let (Target::Url(remote), Some(denial), true) = (&self.target, denial, is_kept_out) else {
            return;
        };
        let agent = Agent::alone(&remote.url, contract);
        let mut found = Discovery::of(&agent, Some(&denial), Some(ORIGIN)).await;
        // A server with keys of its own need not know OAuth.
        if !found.has_metadata && has_credentials(remote) {
            return;
        }
        if hides_challenge(&denial) {
            let message = "CORS does not expose `WWW-Authenticate`, so clients in a browser cannot read the challenge";
            found.findings.push(finding(SIGN_IN_CORS, message));
        }
        self.found.findings.append(&mut found.findings);
        self.found.findings.sort_by_key(|finding| finding.severity != Severity::Error);
        self.found.sign_in = found.steps;
    }
}

/// Whether a page may read this response, but not its challenge.
fn hides_challenge(headers: &HeaderMap) -> bool {
    let exposed = text(headers, header::ACCESS_CONTROL_EXPOSE_HEADERS).to_ascii_lowercase();
    headers.contains_key(header::ACCESS_CONTROL_ALLOW_ORIGIN)
        && !exposed.split(',').any(|name| matches!(name.trim(), "*" | "www-authenticate"))
}
