//! The `Host` and `Origin` check, which keeps foreign web pages out, DNS rebinding included.

use std::{io, net::IpAddr};

use http::{
    HeaderMap, HeaderValue, StatusCode,
    header::{HOST, ORIGIN},
};

use super::{Refusal, invalid};
use crate::text::{clip, setting};

/// The names that are accepted besides this machine's own. The default is none.
#[derive(Clone, Default)]
pub struct Hosts {
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl Hosts {
    pub fn new(hosts: &[String], origins: &[String]) -> io::Result<Self> {
        let hosts = hosts.iter().map(|host| {
            let fault =
                || invalid(format!("{host:?} is not a host name; write it as mcp.example.com"));
            name_of(host.trim()).map(String::from).ok_or_else(fault)
        });
        let origins = origins.iter().map(|origin| {
            let origin = origin.trim().trim_end_matches('/').to_ascii_lowercase();
            // Browsers leave a default port out.
            let default_port = if origin.starts_with("https:") { ":443" } else { ":80" };
            match name_of_origin(&origin) {
                Some(_) => Ok(origin.trim_end_matches(default_port).to_owned()),
                None => Err(invalid(format!(
                    "{origin:?} is no origin; write it as https://app.example.com"
                ))),
            }
        });
        Ok(Self {
            hosts: hosts.collect::<Result<_, _>>()?,
            origins: origins.collect::<Result<_, _>>()?,
        })
    }

    /// Checks a request that came to the address `local`.
    pub fn check(&self, headers: &HeaderMap, local: IpAddr) -> Result<(), Refusal> {
        let is_ours = |host: &HeaderValue| {
            host.to_str().ok().and_then(name_of).is_some_and(|name| {
                is_loopback(name)
                    || address(name) == Some(local.to_canonical())
                    || self.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
            })
        };
        let is_allowed = |origin: &HeaderValue| {
            self.names_origin(origin)
                || origin.to_str().ok().and_then(name_of_origin).is_some_and(is_loopback)
        };
        if !headers.contains_key(HOST) {
            return Err(Refusal::new(StatusCode::BAD_REQUEST, "The Host header is missing"));
        }
        if let Some(host) = headers.get_all(HOST).iter().find(|host| !is_ours(host)) {
            return Err(foreign("host", host));
        }
        let origin = headers.get_all(ORIGIN).iter().find(|origin| !is_allowed(origin));
        origin.map_or(Ok(()), |origin| Err(foreign("origin", origin)))
    }

    /// Whether the origin was allowed by name, so that its pages may read responses too.
    pub fn names_origin(&self, origin: &HeaderValue) -> bool {
        self.origins.iter().any(|named| named.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
    }
}

fn foreign(kind: &str, value: &HeaderValue) -> Refusal {
    let value = String::from_utf8_lossy(value.as_bytes());
    let message = format!(
        "The {kind} {:?} is not allowed; if it is yours, start the server with {}",
        clip(&value, 200),
        setting(&format!("allow_{kind}"))
    );
    Refusal::new(StatusCode::FORBIDDEN, message)
}

/// The name in `NAME` or `NAME:PORT`.
fn name_of(authority: &str) -> Option<&str> {
    let name = match authority.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => authority,
    };
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    (!name.is_empty() && (is_plain || address(name).is_some())).then_some(name)
}

fn name_of_origin(origin: &str) -> Option<&str> {
    name_of(origin.split_once("://")?.1)
}

fn address(name: &str) -> Option<IpAddr> {
    match name.strip_prefix('[') {
        Some(rest) => Some(IpAddr::V6(rest.strip_suffix(']')?.parse().ok()?).to_canonical()),
        None => name.parse().ok().map(IpAddr::V4),
    }
}

fn is_loopback(name: &str) -> bool {
    name.eq_ignore_ascii_case("localhost") || address(name).is_some_and(|ip| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(host: &str, origin: Option<&str>) -> bool {
        let hosts = Hosts::new(&["MCP.example:8443".into()], &["https://App.example:443/".into()]);
        let mut headers = HeaderMap::from_iter([(HOST, host.parse().unwrap())]);
        headers.extend(origin.map(|origin| (ORIGIN, origin.parse().unwrap())));
        hosts.unwrap().check(&headers, [192, 0, 2, 7].into()).is_ok()
    }

    #[test]
    fn a_host_is_this_machine_or_named() {
        for host in ["LocalHost", "127.0.0.1:1", "[::1]", "[::1]:80", "192.0.2.7", "mcp.example"] {
            assert!(passes(host, None), "{host}");
        }
        for host in
            ["", "a.example", "localhost.example", "a@localhost", "localhost:a", "192.0.2.8"]
        {
            assert!(!passes(host, None), "{host}");
        }
    }

    #[test]
    fn an_origin_is_this_machine_or_named_exactly() {
        for origin in ["http://localhost:6274", "https://app.example"] {
            assert!(passes("localhost", Some(origin)), "{origin}");
        }
        for origin in ["null", "http://app.example", "https://app.example:1", "https://mcp.example"]
        {
            assert!(!passes("localhost", Some(origin)), "{origin}");
        }
    }

    #[test]
    fn a_foreign_name_passes_in_no_company() {
        let parts = ["localhost", "127.0.0.1", "[::1]", ":", ":80", "@", "/", ".", "#", "://"];
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..2000 {
            let mut name: Vec<_> = (0..rng.usize(..4)).filter_map(|_| rng.choice(parts)).collect();
            name.insert(rng.usize(..=name.len()), "other.example");
            let name = name.concat();
            assert!(!passes(&name, None), "{name}");
            assert!(!passes("localhost", Some(&format!("http://{name}"))), "{name}");
        }
    }

    #[test]
    fn a_wildcard_or_a_url_is_refused_at_the_start() {
        assert!(Hosts::new(&["*".into()], &[]).is_err());
        assert!(Hosts::new(&["https://a.example".into()], &[]).is_err());
        assert!(Hosts::new(&[], &["a.example".into()]).is_err());
    }
}
