//! Talks to a live server of unknown era: one question for `call`, or a survey for `check`.

mod question;
mod sieve;
mod survey;

pub use question::Question;
pub use sieve::Sieve;
pub use survey::Survey;

use crate::{Revision, client::Reply};

/// Whether this reply to `server/discover` comes from a server that speaks the stateless revision.
fn speaks_latest(discovery: &Reply) -> bool {
    let versions = &discovery.value()["supportedVersions"];
    let is_latest = |version: &_| version == Revision::LATEST.as_str();
    !discovery.is_error && versions.as_array().is_some_and(|all| all.iter().any(is_latest))
}
