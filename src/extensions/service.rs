//! What notes, calendar, music and lights share: foreign text and HTTP.

use std::{error::Error, iter, time::Duration};

use reqwest::{ClientBuilder, Response};
use unicode_normalization::UnicodeNormalization;

/// How long a service may take to accept a connection.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// The most characters of a title, name or message that a result repeats.
const MAX_CHARS: usize = 500;
const MAX_LISTED: usize = 200;

/// Foreign text as one line of bounded length, so that it cannot pose as more lines of a result.
pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'));
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(MAX_CHARS) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line,
    }
}

/// A name as it is compared: trimmed, in lower case, and with its accents composed.
pub fn folded(name: &str) -> String {
    name.trim().to_lowercase().nfc().collect()
}

/// Names as a list of bounded length, for an error that offers choices.
pub fn listed(names: impl Iterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.map(|name| one_line(name.as_ref())).fuse();
    let shown = names.by_ref().take(MAX_LISTED).collect::<Vec<_>>().join(", ");
    match names.count() {
        _ if shown.is_empty() => "none".into(),
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is quick to build")]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn http_client() -> ClientBuilder {
    // It fails only if there is a provider already, which will do.
    let _ = crypto().install_default();
    reqwest::Client::builder()
        .user_agent(concat!("mcp-loupe/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .referer(false)
}

/// Why a request failed, without its URL.
pub fn cause(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "it did not answer in time".into();
    }
    let error = error.without_url();
    let causes = iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// The body of a response, unless it has more than `limit` bytes.
pub async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        if body.len() + chunk.len() > limit {
            return Err(format!("its answer is larger than {} MiB", limit >> 20));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_text_stays_one_short_line() {
        assert_eq!(one_line("a\r\n09:00 - b\x1b[2J"), "a 09:00 - b [2J");
        assert_eq!(one_line(&"é".repeat(501)), "é".repeat(500) + "…");
    }
}
