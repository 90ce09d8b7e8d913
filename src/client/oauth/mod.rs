//! Signing in with OAuth. [`Discovery`] finds out how, for `check` and `login` alike, and an
//! [`Account`] keeps the tokens.

mod account;
mod agent;
mod discovery;
mod grant;
mod guard;
mod redirect;
mod store;

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, StatusCode, header::WWW_AUTHENTICATE};
use parking_lot::Mutex;

pub use self::{
    account::{Account, Attempts, Browser},
    agent::Agent,
    discovery::{Discovery, Step},
    guard::Resolver,
    store::Client,
};
use super::{Dialogue, Failure, Frontend, Target};
use crate::{
    protocol::{Entry, oauth::Challenge},
    traffic::Recorder,
};

const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

/// The Bearer challenge among the headers of a response.
pub fn challenge_in(headers: &HeaderMap) -> Option<Challenge> {
    let mut values = headers.get_all(WWW_AUTHENTICATE).iter();
    values.find_map(|value| Challenge::parse(&String::from_utf8_lossy(value.as_bytes())))
}

/// Keeps the headers of a 401.
#[derive(Default)]
struct Refusal(Mutex<Option<HeaderMap>>);

impl Frontend for Refusal {
    fn watch(&self, entry: &Entry) {
        let http = entry.http.as_ref().filter(|it| it.status == Some(StatusCode::UNAUTHORIZED));
        http.inspect(|http| *self.0.lock() = Some((*http.headers).clone()));
    }
}

/// Opens a conversation, and gives the headers with which the server asks for a token. Some servers
/// ask only once a tool is called.
pub async fn refusal_of(
    target: Target,
    recorder: Option<Recorder>,
) -> Result<Option<HeaderMap>, Failure> {
    let refusal = Arc::<Refusal>::default();
    let dialogue = Dialogue::new(target, recorder, REPLY_TIMEOUT, refusal.clone());
    let opened = dialogue.open(None).await;
    dialogue.end().await;
    match (refusal.0.lock().take(), opened) {
        (None, Err(failure @ (Failure::Disconnected(_) | Failure::Timeout(_)))) => Err(failure),
        (headers, _) => Ok(headers),
    }
}
