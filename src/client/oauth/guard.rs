//! Which addresses a server's metadata may lead to.

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
};

use oauth2::url::Url;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

/// The outermost zone that each name has led to. A public server could otherwise have its name
/// stand for loopback at the next lookup, and be trusted as a local one.
static OUTERMOST: Mutex<BTreeMap<String, Zone>> = Mutex::new(BTreeMap::new());

/// How far inside the user's surroundings an address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Zone {
    Public,
    Private,
    Loopback,
}

impl Zone {
    fn of(address: IpAddr) -> Self {
        let address = address.to_canonical();
        let is_private = match address {
            _ if address.is_loopback() || address.is_unspecified() => return Self::Loopback,
            IpAddr::V4(v4) => {
                // "This network", carriers' shared space, protocol assignments, multicast and above.
                let is_special =
                    matches!(v4.octets(), [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _]);
                is_special || v4.is_private() || v4.is_link_local()
            }
            IpAddr::V6(v6) => match v6.segments() {
                // NAT64 stands for the IPv4 address at its end.
                [0x64, 0xff9b, ..] => {
                    return Self::of(Ipv4Addr::from_bits(v6.to_bits() as u32).into());
                }
                [first, ..] => !(0x2000..0x4000).contains(&first),
            },
        };
        if is_private { Self::Private } else { Self::Public }
    }

    /// The zone of the server at `endpoint`, by all that its name has stood for.
    pub async fn of_endpoint(endpoint: &Url) -> Self {
        let now = Self::of_server(&resolve(endpoint).await);
        endpoint.domain().and_then(|name| OUTERMOST.lock().get(name).copied()).unwrap_or(now)
    }

    /// The zone of a server with these addresses. In doubt it is public, which is trusted least.
    fn of_server(addresses: &[SocketAddr]) -> Self {
        addresses.iter().map(|address| Self::of(address.ip())).min().unwrap_or(Self::Public)
    }

    /// Why a server in this zone may not lead to `url`, whose host has these `addresses`.
    pub fn refusal(self, url: &Url, addresses: &[SocketAddr]) -> Option<&'static str> {
        let is_local = self == Self::Loopback && Self::of_server(addresses) == Self::Loopback;
        match url.scheme() {
            _ if addresses.iter().any(|address| Self::of(address.ip()) > self) => {
                Some("is a private address, to which a server outside may not lead")
            }
            "https" => None,
            "http" if is_local => None,
            "http" => Some("is plain HTTP, where hosts demand HTTPS"),
            _ => Some("is not an HTTPS address"),
        }
    }
}

/// The addresses of the URL's host. Behind a proxy there may be none.
pub async fn resolve(url: &Url) -> Vec<SocketAddr> {
    let port = url.port_or_known_default().unwrap_or_default();
    let Some(host) = url.host_str() else { return Vec::new() };
    match look_up(host.trim_matches(['[', ']']), port).await {
        // Browsers take these names for loopback without asking.
        Err(_) if host.trim_end_matches('.').ends_with(".localhost") => {
            vec![(Ipv4Addr::LOCALHOST, port).into()]
        }
        addresses => addresses.unwrap_or_default(),
    }
}

async fn look_up(name: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let addresses = Vec::from_iter(tokio::net::lookup_host((name, port)).await?);
    let zone = Zone::of_server(&addresses);
    OUTERMOST.lock().entry(name.into()).and_modify(|it| *it = zone.min(*it)).or_insert(zone);
    Ok(addresses)
}

/// Looks up the names of MCP servers, so that the guard knows where their connections went.
pub struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(look_up(name.as_str(), 0).await?.into_iter()) as Addrs) })
    }
}

#[cfg(test)]
mod tests {
    use super::{Zone::*, *};

    fn addresses(list: &str) -> Vec<SocketAddr> {
        list.split_whitespace().map(|it| (it.parse::<IpAddr>().unwrap(), 443).into()).collect()
    }

    #[test]
    fn metadata_leads_no_further_in_than_its_server_is() {
        let url = "https://auth.example".parse().unwrap();
        let zones = [
            (Public, "203.0.113.7 100.128.0.1 2001:db8::1 64:ff9b::cb00:7107"),
            (Private, "10.0.0.1 172.16.0.1 192.168.1.1 169.254.0.1 100.64.0.1 0.1.2.3"),
            (Private, "fd00::1 fe80::1 ::ffff:10.0.0.1 64:ff9b::a00:1 255.255.255.255"),
            (Loopback, "127.0.0.2 ::1 0.0.0.0 :: ::ffff:127.0.0.1"),
        ];
        for (zone, list) in zones {
            for address in addresses(list) {
                for server in [Public, Private, Loopback] {
                    let is_refused = server.refusal(&url, &[address]).is_some();
                    assert_eq!(is_refused, zone > server, "{address} from {server:?}");
                }
            }
        }
        let mixed = addresses("203.0.113.7 10.0.0.1");
        assert!(Zone::of_server(&mixed).refusal(&url, &mixed).is_some());
    }

    #[test]
    fn only_loopback_goes_without_https() {
        for (server, url, list, is_allowed) in [
            (Loopback, "http://localhost:1", "127.0.0.1 ::1", true),
            (Loopback, "http://auth.example", "127.0.0.1 203.0.113.7", false),
            (Loopback, "http://auth.example", "", false),
            (Private, "http://auth.example", "10.0.0.1", false),
            (Loopback, "file:///bin/sh", "", false),
            (Loopback, "javascript:alert(1)", "", false),
        ] {
            let refusal = server.refusal(&url.parse().unwrap(), &addresses(list));
            assert_eq!(refusal.is_none(), is_allowed, "{url}");
        }
    }

    #[tokio::test]
    async fn a_name_that_has_been_public_is_not_trusted_once_it_stands_for_loopback() {
        let endpoint = Url::parse("http://localhost/mcp").unwrap();
        assert_eq!(Zone::of_endpoint(&endpoint).await, Zone::Loopback);
        OUTERMOST.lock().insert("localhost".into(), Zone::Public);
        assert_eq!(Zone::of_endpoint(&endpoint).await, Zone::Public);
    }
}
