//! Links over HTTP.

use std::io;

use http::HeaderMap;
use reqwest::Url;

use super::Ends;

/// Where an HTTP server is, and the headers that every request to it gets.
#[derive(Clone)]
pub struct Remote {
    pub url: Url,
    pub headers: HeaderMap,
}

pub(super) fn connect(_remote: &Remote, _ends: Ends) -> io::Result<()> {
    Err(io::Error::other("--url is not built yet"))
}
