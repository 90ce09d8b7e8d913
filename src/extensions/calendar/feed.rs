//! A calendar on the web: fetched on first use, refreshed, and kept on disk for when it is down.

use std::{
    fs,
    io::{self, Write},
    net::IpAddr,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use flate2::read::MultiGzDecoder;
use jiff::{Timestamp, tz::TimeZone};
use parking_lot::Mutex;
use reqwest::{Url, header::CONTENT_ENCODING};
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;

use super::{
    day::SourceState,
    files,
    schedule::{MAX_BYTES, Schedule, read_bounded},
};
use crate::{
    Error, Result,
    extensions::service::{self, CONNECT_TIMEOUT},
};

const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(45);
/// How soon a feed that is down is tried again without being asked for.
const RETRY: Duration = Duration::from_secs(60);

pub struct Feed {
    /// A secret: whoever has it can read the calendar.
    url: Url,
    name: String,
    cache: PathBuf,
    last: Mutex<Option<Attempt>>,
    fetching: tokio::sync::Mutex<()>,
    has_changed: AtomicBool,
}

#[derive(Clone)]
struct Attempt {
    copy: Option<Snapshot>,
    problem: Option<String>,
    /// On the system's clock, which runs on while a laptop sleeps.
    ended: SystemTime,
    took: Duration,
}

#[derive(Clone)]
struct Snapshot {
    schedule: Arc<Schedule>,
    fetched: SystemTime,
}

impl Feed {
    /// `number` tells the feed from others on its host.
    pub fn new(address: &str, number: usize, folder: &Path) -> Result<Self> {
        let address = match address.split_once("://") {
            Some((scheme, rest)) if scheme.to_ascii_lowercase().starts_with("webcal") => {
                format!("https://{rest}")
            }
            _ => address.to_owned(),
        };
        let invalid = |why| Error::invalid(format!("calendar feed {number} is not usable: {why}"));
        let url = Url::parse(&address).map_err(|error| invalid(error.to_string()))?;
        if !(url.scheme() == "https" || url.scheme() == "http" && is_loopback(&url)) {
            return Err(invalid("its address must start with https:// or webcal://".into()));
        }
        let name = format!("feed {number} ({})", url.host_str().unwrap_or_default());
        let cache =
            folder.join(BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(url.as_str())) + ".ics");
        let (last, fetching, has_changed) = Default::default();
        Ok(Self { url, name, cache, last, fetching, has_changed })
    }

    /// The feed for a query, which waits for the network only if it has to.
    pub async fn read(&self, refresh: Duration, viewer: &TimeZone) -> SourceState {
        // `renew` keeps a good copy fresh. After a slow failure, the old copy spares another wait.
        let is_usable = |last: &Attempt| match last.problem {
            None => last.age() < refresh.saturating_mul(2),
            Some(_) => last.copy.is_some() && last.took >= CONNECT_TIMEOUT && last.age() < RETRY,
        };
        let last = self.last.lock().clone().filter(is_usable);
        let Attempt { copy, problem, .. } = match last {
            Some(last) => last,
            None => self.fetch(viewer).await,
        };
        let fetched = copy.as_ref().and_then(|copy| Timestamp::try_from(copy.fetched).ok());
        let problem = problem.map(|problem| match fetched.map(|at| viewer.to_datetime(at)) {
            Some(at) => format!("{problem}; showing its copy of {}", at.strftime("%F %R")),
            None => problem,
        });
        SourceState { name: self.name.clone(), schedule: copy.map(|copy| copy.schedule), problem }
    }

    /// Fetches the feed again if it has been used and its refresh interval has passed.
    pub async fn renew(&self, refresh: Duration, viewer: &TimeZone) {
        let is_due = |last: &Attempt| {
            last.age() >= if last.problem.is_some() { refresh.min(RETRY) } else { refresh }
        };
        if self.last.lock().as_ref().is_some_and(is_due) {
            self.fetch(viewer).await;
        }
    }

    /// Whether what the feed shows has changed since this was last asked.
    pub fn take_changed(&self) -> bool {
        self.has_changed.swap(false, Relaxed)
    }

    async fn fetch(&self, viewer: &TimeZone) -> Attempt {
        // Callers that arrive during a fetch share its outcome.
        let seen = self.last.lock().as_ref().map(|last| last.ended);
        let _guard = self.fetching.lock().await;
        let last = self.last.lock().clone();
        if let Some(last) = last.clone().filter(|last| Some(last.ended) != seen) {
            return last;
        }

        let started = Instant::now();
        let body = self.download().await.map_err(|why| format!("it cannot be fetched: {why}"));
        let old = last.and_then(|last| last.copy);
        let (cache, viewer) = (self.cache.clone(), viewer.clone());
        let parse = move || match body.and_then(|body| parse_and_cache(&body, &cache, &viewer)) {
            Ok(copy) => (Some(copy), None),
            Err(problem) => (old.or_else(|| load_cached(&cache, &viewer)), Some(problem)),
        };
        let (copy, problem) =
            spawn_blocking(parse).await.unwrap_or_else(|error| (None, Some(error.to_string())));
        let attempt = Attempt { copy, problem, ended: SystemTime::now(), took: started.elapsed() };
        let last = self.last.lock().replace(attempt.clone());
        if last.is_some_and(|last| last.version() != attempt.version()) {
            self.has_changed.store(true, Relaxed);
        }
        attempt
    }

    async fn download(&self) -> Result<Vec<u8>, String> {
        let client = service::http_client().read_timeout(SILENCE_TIMEOUT).timeout(TOTAL_TIMEOUT);
        let client = if is_loopback(&self.url) { client.no_proxy() } else { client };
        let client = match self.url.scheme() {
            "https" => client.https_only(true),
            _ => client.tls_certs_only([]),
        };
        // Building reads the system's certificates.
        let client = spawn_blocking(|| client.build()).await.map_err(|error| error.to_string())?;
        let request = client.map_err(service::cause)?.get(self.url.clone());
        let response = request.send().await.map_err(service::cause)?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()));
        }
        // iCloud compresses a feed without being asked to.
        let encoding = response.headers().get(CONTENT_ENCODING);
        let is_gzip = encoding.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"gzip"));
        let body = service::body(response, MAX_BYTES).await?;
        if !is_gzip {
            return Ok(body);
        }
        let plain = spawn_blocking(move || read_bounded(MultiGzDecoder::new(&*body))).await;
        plain
            .map_err(io::Error::from)
            .flatten()
            .map_err(|error| format!("its gzip is broken: {error}"))
    }
}

impl Attempt {
    /// What subscribers are told of: the events, and whether it is down.
    fn version(&self) -> (Option<u64>, bool) {
        (self.copy.as_ref().map(|copy| copy.schedule.digest), self.problem.is_some())
    }

    fn age(&self) -> Duration {
        self.ended.elapsed().unwrap_or(Duration::MAX)
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn parse_and_cache(body: &[u8], cache: &Path, viewer: &TimeZone) -> Result<Snapshot, String> {
    let schedule = Schedule::read(body, viewer)?;
    if let Err(error) = store(cache, body) {
        tracing::warn!("a calendar feed cannot be kept for use offline: {error}");
    }
    Ok(Snapshot { schedule: Arc::new(schedule), fetched: SystemTime::now() })
}

/// Replaces the file in one step, with one that only its owner can read.
fn store(path: &Path, body: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(body)?;
    file.persist(path)?;
    Ok(())
}

fn load_cached(path: &Path, viewer: &TimeZone) -> Option<Snapshot> {
    let fetched = fs::metadata(path).ok()?.modified().ok()?;
    Some(Snapshot { schedule: Arc::new(files::load(path, viewer).ok()?), fetched })
}
