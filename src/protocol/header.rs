//! The HTTP headers that the specification defines.

use http::{HeaderMap, HeaderName};

pub static SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub static VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub static METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub static NAME: HeaderName = HeaderName::from_static("mcp-name");

/// The types that `Accept` or `Content-Type` lists, without their parameters.
pub fn media_types(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lists = headers.get_all(name).into_iter();
    let items = lists.flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
    items.filter_map(|item| item.split(|byte| *byte == b';').next()).map(<[u8]>::trim_ascii)
}

/// Whether that header lists this very type, in any letter case.
pub fn lists_type(headers: &HeaderMap, name: HeaderName, wanted: &str) -> bool {
    media_types(headers, name).any(|listed| listed.eq_ignore_ascii_case(wanted.as_bytes()))
}
