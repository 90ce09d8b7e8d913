//! Secrets in HTTP headers and URLs.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use regex::bytes::Regex;

use super::{
    Secret,
    known::is_declared,
    look::{Look, after_scheme, judge},
    name, pattern,
};

/// Whether this is a header of HTTP, MCP or tracing that holds no credential of its own.
pub fn is_standard(lower_case_name: &str) -> bool {
    static STANDARD: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?:(?:accept|access-control|content|cross-origin|if|sec|x-forwarded|x-content
                |(?:x-)?ratelimit|x-b3|mcp-param)(?:-.*)?|mcp-(?:method|name)|last-event-id|age|allow
                |alt-svc|baggage|cache-control|cf-ray|connection|date|etag|expect|expires|forwarded
                |host|keep-alive|last-modified|link|location|nel|origin|pragma|priority|range|referer
                |report-to|retry-after|server|server-timing|te|traceparent|tracestate|upgrade|vary|via
                |transfer-encoding|user-agent|(?:www|proxy)-authenticate|strict-transport-security
                |x-powered-by|x-real-ip|.*-(?:policy|version|(?:request|trace|correlation)-?id))$",
        )
    });
    STANDARD.is_match(lower_case_name.as_bytes())
}

/// The secrets that a header has by its name, or because it mirrors one of those `in_body`.
pub fn in_header(name: &str, value: &[u8], in_body: &[Secret]) -> Vec<Secret> {
    if name.starts_with("mcp-param-") || name == "mcp-name" {
        let encoded = value.strip_prefix(b"=?base64?").and_then(|rest| rest.strip_suffix(b"?="));
        let decoded = encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
        let mirrored = in_body.iter().find(|secret| match &decoded {
            Some(text) => memmem::find(text, &secret.value).is_some(),
            None => value == secret.value,
        });
        let whole =
            |secret: &Secret| Secret { at: 0..value.len(), quote: String::new(), ..secret.clone() };
        return Vec::from_iter(mirrored.map(whole));
    }
    if is_standard(name) {
        return Vec::new();
    }
    if name == "mcp-session-id" {
        // What is not visible ASCII stays, as the linter has to see it.
        static VISIBLE: LazyLock<Regex> = LazyLock::new(|| pattern("[!-~]+"));
        return VISIBLE
            .find_iter(value)
            .map(|it| Secret::new(value, it.range(), b"session"))
            .collect();
    }
    let at = after_scheme(value, 0..value.len());
    let could_be_credential = |word: &[u8]| match Look::of(word) {
        Look::Placeholder | Look::Plain => word.len() >= 20,
        _ => word.len() >= 8,
    };
    let is_secret = name.ends_with("-key")
        || name::threshold(name.as_bytes()).is_some_and(|look| look < Look::Random)
        || is_declared(name, &value[at.clone()])
        || value.split(|byte| *byte == b' ').any(could_be_credential);
    let mut found = Vec::from_iter(
        (is_secret && !at.is_empty()).then(|| Secret::new(value, at.clone(), name.as_bytes())),
    );
    if name.ends_with("cookie") {
        // Each of several cookies may turn up by itself.
        found.extend(judge(value, at, name.as_bytes(), Look::Long));
    }
    found
}

/// The secrets in the path and query of a request.
pub fn in_path(path: &[u8]) -> Vec<Secret> {
    let was_given = |part: &Secret| {
        is_declared(&part.name, &Vec::from_iter(percent_encoding::percent_decode(&part.value)))
    };
    url_parts(path).filter(|part| is_secret_part(part) || was_given(part)).collect()
}

/// The user, the password, the path segments and the query values of a URL or a path.
pub fn url_parts(url: &[u8]) -> impl Iterator<Item = Secret> {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^\w+://(?:([^/?:]+)?(?::([^/?]+))?@)?[^/?]*|/([^/?]+)|[?&](?:([^=&]*)=)?([^&]+)?")
    });
    PARTS.captures_iter(url).flat_map(move |groups| {
        let key = groups.get(4).map_or(&b"query"[..], |key| key.as_bytes());
        let parts = [(1, &b"user"[..]), (2, b"password"), (3, b"path"), (5, key)].into_iter();
        parts.filter_map(move |(group, name)| {
            Some(Secret::new(url, groups.get(group)?.range(), name))
        })
    })
}

/// Whether a part of a URL is a secret by its name or its look.
pub fn is_secret_part(part: &Secret) -> bool {
    let least = if part.value.len() >= 16 { Look::Long } else { Look::Random };
    // What a client asks for in signing in looks random once it is percent-encoded.
    let is_public = matches!(&*part.name, "resource" | "redirect_uri" | "scope");
    part.name == "key"
        || name::threshold(part.name.as_bytes()).is_some_and(|look| look < Look::Random)
        || !is_public && Look::of(&part.value) >= least
}
