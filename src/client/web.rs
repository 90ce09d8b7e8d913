//! What every HTTP request has in common, whether it is for a server, for signing in or for keys.

use std::{error::Error, iter, net::IpAddr, time::Duration};

use reqwest::{Client, ClientBuilder, Response, Url, redirect};

use crate::transport::http::tls;

pub const USER_AGENT: &str = concat!("mcp-loupe/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
/// Advice for a failure whose cause contains these words.
const HINTS: [(&str, &str); 6] = [
    ("UnknownIssuer", ADD_ISSUER),
    ("BadSignature", ADD_ISSUER),
    ("No CA certificates", "; install the system's roots, or check SSL_CERT_FILE"),
    ("CaUsedAsEndEntity", "; make the server's certificate with basicConstraints=CA:FALSE"),
    ("InvalidContentType", "; the server does not speak TLS, so try http://"),
    ("invalid HTTP version", "; if the server speaks TLS, try https://"),
];
const ADD_ISSUER: &str = "; add its issuer to the system's roots or, on Linux, to SSL_CERT_FILE";

/// A client for `url`. It follows no redirect, so that its headers go to no other server.
pub fn client_for(url: &Url) -> ClientBuilder {
    // It fails only if there is a provider already, which will do.
    let _ = tls::crypto().install_default();
    let mut client =
        Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
    if url.scheme() == "http" {
        client = client.tls_certs_only([]);
    }
    if is_on_this_machine(url) { client.no_proxy() } else { client }
}

/// Why a request failed. Of its URL it names only the origin, which cannot hold a secret.
pub fn unreachable(url: &Url, error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = iter::successors(Some(&error as &dyn Error), |&error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let hint = match HINTS.iter().find(|(words, _)| cause.contains(words)) {
        Some((_, hint)) => hint,
        None if error.is_connect() => "; check the URL, and that the server runs",
        None => "",
    };
    format!("the connection to {} failed: {cause}{hint}", url.origin().ascii_serialization())
}

/// The body of a response that is meant to be a small document.
pub async fn read_document(response: &mut Response) -> Result<Vec<u8>, String> {
    let (url, mut body) = (response.url().clone(), Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(|error| unreachable(&url, error))? {
        body.extend(chunk);
        if body.len() > MAX_DOCUMENT_BYTES {
            return Err(format!("{url} sent more than 1 MiB"));
        }
    }
    Ok(body)
}

pub fn is_on_this_machine(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
    }
}

/// A URL without its user, password, query and fragment, which may hold secrets.
pub fn bare(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}
