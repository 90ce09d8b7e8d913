//! The HTTP headers that the specification defines.

use http::{HeaderMap, HeaderName};

pub static SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub static VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub static METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub static NAME: HeaderName = HeaderName::from_static("mcp-name");

/// The types that `Accept` or `Content-Type` lists, without their parameters.
pub fn media_types(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    let items = lists.flat_map(|list| list.split(','));
    items.filter_map(|item| item.split(';').next()).map(str::trim_ascii)
}

/// Whether that header lists this very type, in any letter case.
pub fn lists_type(headers: &HeaderMap, name: HeaderName, wanted: &str) -> bool {
    media_types(headers, name).any(|listed| listed.eq_ignore_ascii_case(wanted))
}
