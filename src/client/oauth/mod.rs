//! Signing in with OAuth. [`Discovery`] finds out how, for `check` and `login` alike, and an
//! [`Account`] keeps the tokens.

mod account;
mod agent;
mod discovery;
mod grant;
mod guard;
mod redirect;
mod store;

use http::{HeaderMap, header::WWW_AUTHENTICATE};
use reqwest::Url;

pub use self::{
    account::{Account, Attempts, Browser},
    agent::Agent,
    discovery::{Discovery, Step},
    store::Client,
};
use crate::protocol::oauth::Challenge;

/// The Bearer challenge among the headers of a response.
pub fn challenge_in(headers: &HeaderMap) -> Option<Challenge> {
    let mut values = headers.get_all(WWW_AUTHENTICATE).iter();
    values.find_map(|value| Challenge::parse(&String::from_utf8_lossy(value.as_bytes())))
}

/// An endpoint without its user, password and query, which are not for an authorization server.
fn without_secrets(endpoint: &Url) -> Url {
    let mut url = endpoint.clone();
    let _ = (url.set_username(""), url.set_password(None));
    url.set_query(None);
    url.set_fragment(None);
    url
}
