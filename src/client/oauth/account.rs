//! The user's sign-in to one endpoint: the token for each request, and what to do when it is refused.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, StatusCode, header::AUTHORIZATION};
use jiff::Timestamp;
use reqwest::Url;
use tokio::sync::Mutex;

use super::{
    Agent, Discovery, challenge_in, grant,
    store::{Client, SignIn, Store},
};
use crate::{client::web::bare, lint::oauth::lists, traffic::redact::loggable};

/// How often one process opens the browser by itself.
const MAX_SIGN_INS: u32 = 3;
/// How often one request is sent again with another token.
const MAX_RETRIES: u32 = 5;

/// Shows the user the page at which to sign in.
pub type Browser = fn(&Url);

#[derive(Clone)]
pub struct Account {
    /// The one endpoint that gets the token, as [`key`] spells it.
    key: String,
    pub store: Store,
    /// Present if a request may have the user sign in.
    browser: Option<Browser>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// `None` while the file has to be read.
    sign_in: Option<Option<SignIn>>,
    sign_ins: u32,
}

/// What has been tried for one request.
#[derive(Default)]
pub struct Attempts {
    has_refreshed: bool,
    has_signed_in: bool,
    refusals: u32,
}

impl Account {
    /// `None` without a home folder in which to keep a sign-in.
    pub fn new(endpoint: &Url, browser: Option<Browser>) -> Option<Self> {
        let key = key(endpoint);
        Some(Self { store: Store::of(&key)?, key, browser, state: Arc::default() })
    }

    pub fn is_for(&self, endpoint: &Url) -> bool {
        self.key == key(endpoint)
    }

    /// The value of `Authorization`, for requests that take no part in refreshing.
    pub fn stored_token(&self) -> Option<HeaderValue> {
        bearer(&self.store.load().ok()??)
    }

    /// Adds the token to the headers of a request, if there is one. One that is due is refreshed.
    pub async fn authorize(&self, agent: &Agent, headers: &mut HeaderMap) -> Result<(), String> {
        let mut state = self.state.lock().await;
        let is_due = |it: &SignIn| it.refresh_at.is_some_and(|time| time <= Timestamp::now());
        if let Some(due) = self.current(&mut state)?.filter(|it| is_due(it)) {
            // After a failure the old token may still do. If not, `recover` tries again and reports.
            let unchanged = SignIn { refresh_at: None, ..due.clone() };
            let refreshed = self.refresh(agent, bearer(due)).await;
            state.sign_in = Some(refreshed.ok().flatten().or(Some(unchanged)));
        }
        headers.remove(AUTHORIZATION);
        headers.extend(self.current(&mut state)?.and_then(bearer).map(|it| (AUTHORIZATION, it)));
        Ok(())
    }

    /// Gets a better token after a request with the headers `sent` was refused for its token. Says
    /// whether to send it again.
    pub async fn recover(
        &self,
        agent: &Agent,
        sent: &HeaderMap,
        (status, headers): (StatusCode, &HeaderMap),
        attempts: &mut Attempts,
    ) -> Result<bool, String> {
        let challenge = || challenge_in(headers).unwrap_or_default();
        let lacks_scope = status == StatusCode::FORBIDDEN && challenge().asks_for_scope();
        if status != StatusCode::UNAUTHORIZED && !lacks_scope {
            return Ok(false);
        }
        attempts.refusals += 1;
        if attempts.refusals > MAX_RETRIES {
            return Ok(false);
        }
        // Another request, or another process, may have got a token meanwhile.
        let (mut state, sent) = (self.state.lock().await, sent.get(AUTHORIZATION).cloned());
        state.sign_in = None;
        let current = self.current(&mut state)?.cloned();
        if current.as_ref().is_some_and(|current| bearer(current) != sent) {
            return Ok(true);
        }
        let is_new = |scope: &str| current.iter().all(|it| !it.scopes.iter().any(|it| it == scope));
        let may_help = match lacks_scope {
            true => challenge().scope.is_some_and(|scope| scope.split_whitespace().any(is_new)),
            false => !attempts.has_signed_in,
        };
        if may_help
            && !lacks_scope
            && current.is_some()
            && !std::mem::replace(&mut attempts.has_refreshed, true)
            && let Some(refreshed) = self.refresh(agent, sent).await?
        {
            state.sign_in = Some(Some(refreshed));
            return Ok(true);
        }
        let browser = self.browser.filter(|_| may_help && state.sign_ins < MAX_SIGN_INS);
        let Some(browser) = browser else { return Ok(false) };
        (state.sign_ins, state.sign_in, attempts.has_signed_in) = (state.sign_ins + 1, None, true);
        self.sign_in(agent, Some(headers), Client::default(), &[], browser).await.map(|_| true)
    }

    /// Has the user sign in, and keeps the result. `refusal` has the headers of the response that
    /// asked for it, if one did. Gives the issuer and the scopes that were asked for.
    pub async fn sign_in(
        &self,
        agent: &Agent,
        refusal: Option<&HeaderMap>,
        client: Client,
        scopes: &[String],
        browser: Browser,
    ) -> Result<(String, Vec<String>), String> {
        let failed = |cause: &str| format!("cannot sign in: {}", loggable(cause));
        let found = Discovery::of(agent, refusal, None).await;
        if let Some(obstacle) = &found.obstacle {
            return Err(failed(&format!("{}; {}", obstacle.message, obstacle.remedy)));
        } else if refusal.is_none() && !found.has_metadata {
            return Err(failed("the server asks for no token, and has no OAuth metadata"));
        }
        let earlier = self.store.load()?;
        let is_same_issuer = |it: &SignIn| found.issuer["issuer"] == it.issuer.as_str();
        let client = match earlier.as_ref().filter(|it| it.client.is_given && !client.is_given) {
            Some(it) if is_same_issuer(it) || it.client.is_portable() => {
                let port = if client.port == 0 { it.client.port } else { client.port };
                Client { port, ..it.client.clone() }
            }
            Some(SignIn { issuer, .. }) => {
                return Err(failed(&format!(
                    "the client id is for {issuer}, which the server no longer names; run `mcp-loupe login` with a new --client-id, or with --forget"
                )));
            }
            None => client,
        };
        let held = earlier.filter(is_same_issuer).map(|it| it.scopes).unwrap_or_default();
        let scopes = scopes_to_ask(&found, refusal, held, scopes);
        let granted = grant::authorize(agent, &found, client, scopes, browser).await;
        let sign_in = granted.map_err(|cause| match found.findings.last() {
            Some(missing) if !found.has_metadata => {
                failed(&format!("{}; at the default endpoints, {cause}", missing.message))
            }
            _ => failed(&cause),
        })?;
        self.store.save(&self.store.lock().await?, &sign_in)?;
        Ok((sign_in.issuer, sign_in.scopes))
    }

    fn current<'a>(&self, state: &'a mut State) -> Result<Option<&'a SignIn>, String> {
        if state.sign_in.is_none() {
            state.sign_in = Some(self.store.load()?);
        }
        Ok(state.sign_in.as_ref().and_then(Option::as_ref))
    }

    /// Replaces the `stale` token, unless another process has. A refresh token may be good for one
    /// use, so this holds the file's lock, and goes on even if the request is cancelled.
    async fn refresh(
        &self,
        agent: &Agent,
        stale: Option<HeaderValue>,
    ) -> Result<Option<SignIn>, String> {
        let (store, agent) = (self.store.clone(), agent.clone());
        let refreshing = tokio::spawn(async move {
            let lock = store.lock().await?;
            let sign_in = match store.load()? {
                Some(sign_in) if bearer(&sign_in) == stale => sign_in,
                other => return Ok(other),
            };
            let refreshed = grant::refresh(&agent, sign_in).await?;
            refreshed.iter().try_for_each(|sign_in| store.save(&lock, sign_in))?;
            Ok(refreshed)
        });
        let refreshed = refreshing.await.map_err(|error| error.to_string()).flatten();
        refreshed.map_err(|cause| format!("cannot refresh the sign-in: {}", loggable(&cause)))
    }
}

/// The scopes `held` so far, with those `chosen` by the user or else by the server.
fn scopes_to_ask(
    found: &Discovery,
    refusal: Option<&HeaderMap>,
    held: Vec<String>,
    chosen: &[String],
) -> Vec<String> {
    let supported = found.resource["scopes_supported"].as_array().into_iter().flatten();
    let wanted = match refusal.and_then(challenge_in).and_then(|challenge| challenge.scope) {
        _ if !chosen.is_empty() => chosen.join(" "),
        Some(scope) if !scope.trim().is_empty() => scope,
        _ => Vec::from_iter(supported.filter_map(|scope| scope.as_str())).join(" "),
    };
    // Asking for a refresh token alone would replace the server's default scopes.
    let offline = Some("offline_access")
        .filter(|scope| !wanted.is_empty() && lists(&found.issuer["scopes_supported"], scope));
    let mut scopes = held;
    for scope in wanted.split_whitespace().chain(offline) {
        if !scopes.iter().any(|held| held == scope) {
            scopes.push(scope.into());
        }
    }
    scopes
}

fn bearer(sign_in: &SignIn) -> Option<HeaderValue> {
    format!("Bearer {}", sign_in.access_token).parse().ok()
}

/// An endpoint's origin and path. A final slash makes no difference.
fn key(endpoint: &Url) -> String {
    bare(endpoint).trim_end_matches('/').into()
}
