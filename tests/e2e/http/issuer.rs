//! The options of `--oauth-issuer`, and the library's method. The interop run tries the tokens.

use std::{future::pending, net::TcpListener};

use mcp_loupe::{HttpOptions, Log, Server};
use serde_json::json;
use tokio::{runtime::Runtime, sync::oneshot};

use super::{
    client::{Request, echo},
    serve,
};
use crate::support::Sandbox;

const METADATA: &str = "/.well-known/oauth-protected-resource";

/// An issuer that takes connections and never answers.
fn silent_issuer() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[test]
fn the_resource_is_the_url_that_the_server_listens_on_by_either_name() {
    let (sandbox, (_listener, issuer)) = (Sandbox::new(), silent_issuer());
    let server = serve(&sandbox, &["--oauth-issuer", &issuer]);
    let by_name = server.address.replace("127.0.0.1", "localhost");
    for (host, named) in [
        (&*server.address, &*server.address),
        (&by_name, &by_name),
        ("localhost:1", &server.address),
    ] {
        for path in [METADATA, &format!("{METADATA}/mcp")] {
            let expected = json!({
                "resource": format!("http://{named}/mcp"),
                "authorization_servers": [issuer],
                "scopes_supported": ["mcp:read-only", "mcp:all"],
                "bearer_methods_supported": ["header"],
            });
            assert_eq!(Request::new("GET", path).with("host", host).send(&server).json(), expected);
        }
        let refused = echo(1, "hi").with("host", host).send(&server);
        let challenge = format!(
            r#"Bearer resource_metadata="http://{named}{METADATA}/mcp", scope="mcp:read-only mcp:all""#
        );
        assert_eq!((refused.status, &refused.headers["www-authenticate"]), (401, &challenge));
    }
}

#[test]
fn a_library_behind_a_proxy_names_its_public_url() {
    let ((_listener, issuer), (report, address)) = (silent_issuer(), oneshot::channel());
    let options = HttpOptions::new(([127, 0, 0, 1], 0));
    let options = options.oauth_issuer(&issuer, "HTTPS://MCP.example:443/team/mcp/").unwrap();
    let (runtime, server) =
        (Runtime::new().unwrap(), Server::builder("test", "1").build().unwrap());
    runtime.spawn(server.serve_http_until(options, Log::off(), |address| {
        report.send(address).unwrap();
        pending()
    }));
    let address = address.blocking_recv().unwrap();
    let metadata = Request::new("GET", &format!("{METADATA}/team/mcp")).with("host", "mcp.example");
    assert_eq!(metadata.send(&address).json()["resource"], "https://mcp.example/team/mcp");
    let challenge = &echo(1, "hi").send(&address).headers["www-authenticate"];
    assert!(challenge.contains(&format!("https://mcp.example{METADATA}/team/mcp")), "{challenge}");
}

#[test]
fn a_mistake_in_the_options_keeps_the_server_from_starting() {
    let (sandbox, (_listener, issuer)) = (Sandbox::new(), silent_issuer());
    sandbox.write("tokens", "ann 5d1f0c7be2a94f63");
    for (args, advice) in [
        ("serve --http 0 --oauth-issuer 127.0.0.1", "https://HOST/PATH"),
        ("serve --http 0 --oauth-issuer ISSUER?tenant=1", "no query"),
        ("serve --http 0 --oauth-issuer ISSUER --oauth-resource /mcp", "https://HOST/PATH"),
        ("serve --http 0 --oauth-issuer ISSUER --oauth-scope a\"b", "give a scope"),
        ("serve --http 0 --oauth-issuer ISSUER --token-file tokens", "keep one"),
        ("serve --http 0 --oauth-scope mcp:all", "add --oauth-issuer"),
        ("serve --oauth-issuer ISSUER", "add --http"),
        ("tap --http 0 --oauth-issuer ISSUER --url ISSUER", "cannot enforce scopes"),
    ] {
        let ran = sandbox.run(&Vec::from_iter(args.replace("ISSUER", &issuer).split(' ')));
        assert!(ran.status == Some(2) && ran.stderr.contains(advice), "{args}: {ran:?}");
    }
}
