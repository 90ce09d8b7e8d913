//! A scripted web server on loopback, with a certificate from an authority of its own.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};
use sha2::{Digest, Sha256};

pub const COMMON_NAME: &str = "001788fffe123456";

pub struct Request {
    /// The request line and the headers.
    pub head: String,
    pub body: String,
}

/// Gives the status, with any headers after it, and the body. `None` hangs up.
type Script = Box<dyn FnMut(&Request) -> Option<(String, Vec<u8>)> + Send>;

pub struct StandIn {
    pub address: String,
    pub authority: String,
    pub fingerprint: String,
    script: Arc<Mutex<Script>>,
}

impl StandIn {
    /// Its certificate is for these hosts. A Hue bridge's is for none.
    #[allow(deprecated, reason = "ring is the provider that the product uses")]
    pub fn start(hosts: &[&str]) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
        let (mut params, key) =
            (CertificateParams::new(hosts).unwrap(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, COMMON_NAME);
        let certificate = params.signed_by(&key, &authority).unwrap().der().clone();
        let digest: Vec<_> =
            Sha256::digest(&certificate).iter().map(|b| format!("{b:02X}")).collect();
        let config =
            ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_no_client_auth()
                .with_single_cert(
                    vec![certificate],
                    PrivateKeyDer::Pkcs8(key.serialize_der().into()),
                );
        let config = Arc::new(config.unwrap());

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let script = Arc::<Mutex<Script>>::new(Mutex::new(Box::new(|_| None)));
        let shared = script.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                // A client that does not trust the certificate leaves early.
                let _ = answer(socket, config.clone(), &shared);
            }
        });
        Self { address, authority: authority.pem(), fingerprint: digest.join(":"), script }
    }

    pub fn script(
        &self,
        script: impl FnMut(&Request) -> Option<(String, Vec<u8>)> + Send + 'static,
    ) {
        *self.script.lock() = Box::new(script);
    }

    pub fn always(&self, status: &str, body: impl Into<Vec<u8>>) {
        let reply = (status.to_owned(), body.into());
        self.script(move |_| Some(reply.clone()));
    }
}

fn answer(socket: TcpStream, config: Arc<ServerConfig>, script: &Mutex<Script>) -> io::Result<()> {
    let mut stream =
        BufReader::new(StreamOwned::new(ServerConnection::new(config).unwrap(), socket));
    let (mut head, mut body) = (String::new(), String::new());
    while stream.read_line(&mut head)? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    (&mut stream).take(length.unwrap_or(0)).read_to_string(&mut body)?;
    let Some((status, body)) = script.lock()(&Request { head, body }) else { return Ok(()) };
    let (stream, length) = (stream.get_mut(), body.len());
    write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n")?;
    stream.write_all(&body)?;
    stream.flush()
}
