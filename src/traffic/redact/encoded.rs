//! Secrets inside base64, as Kubernetes and Docker keep them and as request state carries them.

use std::{ops::Range, sync::LazyLock};

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use regex::bytes::Regex;

use super::{Secret, look::Look, name, pattern, scan, shape};

/// Longer base64 is an image or a whole file, and decoding each would slow every large result.
const MAX_BYTES: usize = 16 << 10;

pub fn may_be_in(word: &[u8]) -> bool {
    word.len() <= MAX_BYTES && texts(word).next().is_some()
}

/// Each run of base64 whose text has a sure secret. A cursor often has a `key` or a `token`.
pub fn find(text: &[u8], layers: usize) -> Vec<Secret> {
    let is_sure = |it: &Secret| name::threshold(it.name.as_bytes()) == Some(Look::Plain);
    let has_secret = |plain: &[u8]| {
        scan::find(plain, &[], layers + 1).iter().any(is_sure) || !shape::find(plain).is_empty()
    };
    let secrets = texts(text).filter(|(_, plain)| has_secret(plain.as_bytes()));
    secrets.map(|(at, _)| Secret::new(text, at, b"base64")).collect()
}

/// Request state carries the client's earlier answers, with any secret among them.
pub fn is_in_state(state: &[u8], layers: usize) -> bool {
    let payload = state.split(|byte| *byte == b'.').next().unwrap_or_default();
    let json = BASE64_URL_SAFE_NO_PAD.decode(payload);
    json.is_ok_and(|json| !scan::find(&json, &[], layers + 1).is_empty())
}

/// The runs of base64 that stand for text, each with that text.
fn texts(text: &[u8]) -> impl Iterator<Item = (Range<usize>, String)> {
    static RUN: LazyLock<Regex> = LazyLock::new(|| pattern("[[:alnum:]+/]{20,}=?=?"));
    RUN.find_iter(text).filter(|run| run.len() <= MAX_BYTES).filter_map(|run| {
        let digits = run.as_bytes().split(|byte| *byte == b'=').next()?;
        Some((run.range(), String::from_utf8(BASE64_STANDARD_NO_PAD.decode(digits).ok()?).ok()?))
    })
}
