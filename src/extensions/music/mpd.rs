//! The Music Player Daemon's protocol: a command a line, answered by `key: value` lines.

use std::{fmt, io, net::Ipv6Addr, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use crate::{
    Error, Result,
    extensions::service::{CONNECT_TIMEOUT, one_line},
};

const DEFAULT_PORT: u16 = 6600;
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_GREETING: u64 = 100;
const MAX_REPLY: u64 = 8 << 20;

/// `HOST[:PORT]`, `/SOCKET` or `@ABSTRACT_SOCKET`, after `PASSWORD@` if there is one. It is
/// displayed without the password.
pub struct Address {
    endpoint: String,
    password: Option<String>,
}

/// One connection. Each tool call makes its own, so a restarted daemon needs no special care.
pub struct Connection<'a> {
    address: &'a Address,
    stream: BufReader<Box<dyn Stream>>,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub type Fields = Vec<(String, String)>;

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        // A socket's path may hold an @, and a password may start with a slash.
        let is_within_path = |rest: &str| text.starts_with('/') && rest.find('/') > Some(0);
        let separator = match text.find("@@") {
            _ if text.starts_with('@') => None,
            None => text.rfind('@').filter(|&at| !is_within_path(&text[at + 1..])),
            before_abstract_socket => before_abstract_socket,
        };
        let password = separator.map(|at| text[..at].into());
        let endpoint = separator.map_or(text, |at| &text[at + 1..]);
        let endpoint = with_port(endpoint).ok_or_else(|| {
            Error::invalid("MPD's address must be HOST, HOST:PORT, @NAME or a socket's path")
        })?;
        Ok(Self { endpoint, password })
    }

    pub async fn connect(&self) -> Result<Connection<'_>> {
        let greet = async {
            let mut stream = BufReader::new(self.open().await?);
            let mut greeting = Vec::new();
            (&mut stream).take(MAX_GREETING).read_until(b'\n', &mut greeting).await?;
            if !greeting.starts_with(b"OK MPD ") {
                return Err(io::Error::other("what answers there is not MPD"));
            }
            Ok(stream)
        };
        let stream = self.within(CONNECT_TIMEOUT, greet).await?;
        let mut connection = Connection { address: self, stream };
        if let Some(password) = &self.password {
            connection.ask(&format!("password {}", quoted(password))).await?;
        }
        Ok(connection)
    }

    async fn open(&self) -> io::Result<Box<dyn Stream>> {
        #[cfg(unix)]
        if is_socket(&self.endpoint) {
            let path = self.endpoint.strip_prefix('@').map(|name| format!("\0{name}"));
            let path = path.as_ref().unwrap_or(&self.endpoint);
            return Ok(Box::new(tokio::net::UnixStream::connect(path).await?));
        }
        Ok(Box::new(TcpStream::connect(&self.endpoint).await?))
    }

    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = io::Result<T>>,
    ) -> Result<T> {
        let outcome = timeout(limit, work).await.unwrap_or(Err(io::ErrorKind::TimedOut.into()));
        outcome.map_err(|error| {
            Error::failed(format!("{self} is not available: {error}. Check that it is running."))
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The Music Player Daemon (MPD) at {}", self.endpoint)
    }
}

impl Connection<'_> {
    /// Runs a command, whose arguments have been [`quoted`].
    pub async fn ask(&mut self, command: &str) -> Result<Fields> {
        let address = self.address;
        let reply = address.within(REPLY_TIMEOUT, self.exchange(command)).await?;
        reply.map_err(|refusal| Error::failed(format!("{address} refused: {refusal}")))
    }

    async fn exchange(&mut self, command: &str) -> io::Result<Result<Fields, String>> {
        self.stream.write_all(format!("{command}\n").as_bytes()).await?;
        let mut lines = (&mut self.stream).take(MAX_REPLY).lines();
        let mut fields = Fields::new();
        while let Some(line) = lines.next_line().await? {
            if line == "OK" {
                return Ok(Ok(fields));
            } else if let Some(refusal) = line.strip_prefix("ACK ") {
                // ACK [code@index] {command} message
                return Ok(Err(one_line(refusal.split_once("} ").map_or(refusal, |(_, why)| why))));
            }
            fields.extend(line.split_once(": ").map(|(key, value)| (key.into(), value.into())));
        }
        Err(io::Error::other("its reply was cut short or too long"))
    }
}

fn is_socket(endpoint: &str) -> bool {
    endpoint.starts_with(['/', '@'])
}

/// A socket as it is, or a host with its port.
fn with_port(endpoint: &str) -> Option<String> {
    if is_socket(endpoint) {
        return Some(endpoint.into());
    }
    if let Ok(ip) = endpoint.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
        return Some(format!("[{ip}]:{DEFAULT_PORT}"));
    }
    let (host, port) = match endpoint.rsplit_once(':') {
        Some((host, port)) => (host, port.parse().ok()?),
        None => (endpoint, DEFAULT_PORT),
    };
    (!host.is_empty() && !host.contains('/')).then(|| format!("{host}:{port}"))
}

/// Quotes an argument. A line break, which would start a new command, becomes a space.
pub fn quoted(argument: &str) -> String {
    format!("\"{}\"", argument.replace('\\', r"\\").replace('"', "\\\"").replace('\n', " "))
}

/// The values of one key.
pub fn values<'a>(fields: &'a [(String, String)], key: &str) -> impl Iterator<Item = &'a str> {
    fields.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_get_the_default_port_and_lose_the_password() {
        for (text, endpoint, password) in [
            ("music.local", "music.local:6600", None),
            (" p@ss@127.0.0.1:1 ", "127.0.0.1:1", Some("p@ss")),
            ("::1", "[::1]:6600", None),
            ("[::1]:7", "[::1]:7", None),
            ("/run/user@1/mpd", "/run/user@1/mpd", None),
            ("/word@localhost", "localhost:6600", Some("/word")),
            ("/word@/run/mpd", "/run/mpd", Some("/word")),
            ("word@/run/mpd", "/run/mpd", Some("word")),
            ("@mpd", "@mpd", None),
            ("p@ss@@mpd", "@mpd", Some("p@ss")),
        ] {
            let address = Address::parse(text).unwrap();
            assert_eq!((&*address.endpoint, address.password.as_deref()), (endpoint, password));
        }
        for text in ["", "host:port", "word@", "tcp://host:6600"] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_argument_cannot_end_itself_or_the_command() {
        assert_eq!(quoted("a\\\" b\nclear"), r#""a\\\" b clear""#);
    }
}
