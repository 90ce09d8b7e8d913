//! Requests to a Philips Hue bridge's v2 API.

use std::time::Duration;

use reqwest::{
    Client, Method, Response, StatusCode, Url,
    header::{HeaderValue, RETRY_AFTER},
    redirect::Policy,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{sync::OnceCell, task::spawn_blocking, time::sleep};

use super::Trust;
use crate::{
    Error, Result,
    extensions::service::{self, listed},
};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REPLY: usize = 8 << 20;
/// The pauses before each new try, when the bridge says that it is busy.
const BACKOFF: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const MAX_PAUSE: Duration = Duration::from_secs(2);

pub struct Bridge {
    /// The collection of lights.
    url: Url,
    key: HeaderValue,
    trust: Trust,
    client: OnceCell<Client>,
}

/// Every reply has this form. It may hold errors whatever its status, and data beside them.
#[derive(Deserialize)]
struct Reply<T> {
    #[serde(default = "Vec::new")]
    data: Vec<T>,
    errors: Vec<Complaint>,
}

#[derive(Deserialize)]
struct Complaint {
    description: String,
}

impl Bridge {
    pub fn new(address: &str, key: &str, trust: Trust) -> Result<Self> {
        let host = address.trim().trim_start_matches("https://").trim_end_matches('/');
        let url = Url::parse(&format!("https://{host}/clip/v2/resource/light")).ok();
        let url = url.filter(|_| !host.is_empty() && !host.contains(['/', '@', '?', '#']));
        let url = url
            .ok_or_else(|| Error::invalid("the Hue bridge's address must be HOST or HOST:PORT"))?;
        let key = Some(key.trim()).filter(|key| !key.is_empty() && key.is_ascii());
        let key = key.and_then(|key| HeaderValue::from_str(key).ok());
        let mut key =
            key.ok_or_else(|| Error::invalid("the Hue key must be one line of ASCII text"))?;
        key.set_sensitive(true);
        Ok(Self {
            url,
            key,
            trust: trust.checked().map_err(Error::invalid)?,
            client: OnceCell::new(),
        })
    }

    pub async fn lights<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.request(Method::GET, self.url.clone(), None).await
    }

    pub async fn update(&self, id: &str, change: &Value) -> Result<()> {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.push(id);
        }
        self.request::<Value>(Method::PUT, url, Some(change)).await?;
        Ok(())
    }

    async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
    ) -> Result<Vec<T>> {
        let unavailable = |why| self.failure(format!("is not available: {why}"));
        let response = self.send(method, url, body).await.map_err(unavailable)?;
        let status = response.status();
        let body = service::body(response, MAX_REPLY).await.map_err(unavailable)?;
        let what = match (status, serde_json::from_slice::<Reply<T>>(&body)) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                format!("refused the key ({status}). Press its link button and get a new one.")
            }
            (StatusCode::TOO_MANY_REQUESTS, _) => format!("is busy ({status}). Try again shortly."),
            (_, Ok(Reply { errors, .. })) if !errors.is_empty() => {
                let complaints = errors.iter().map(|error| self.redact(&error.description));
                format!("reports: {}", listed(complaints))
            }
            _ if !status.is_success() => format!("answered {status}."),
            (_, Ok(reply)) => return Ok(reply.data),
            (_, Err(_)) => "gave an answer that is not of the Hue v2 API.".into(),
        };
        Err(self.failure(what))
    }

    /// Tries again while the bridge is busy, unless it asks for a long pause.
    async fn send(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
    ) -> Result<Response, String> {
        let client = self.client.get_or_try_init(|| self.connect()).await?;
        let mut backoff = BACKOFF.into_iter();
        loop {
            let mut request = client.request(method.clone(), url.clone());
            if let Some(body) = body {
                request = request.json(body);
            }
            let response = request.header("hue-application-key", &self.key).send().await;
            let response = response.map_err(service::cause)?;
            let is_busy = response.status() == StatusCode::TOO_MANY_REQUESTS;
            match backoff.next().map(|usual| retry_after(&response).unwrap_or(usual)) {
                Some(pause) if is_busy && pause <= MAX_PAUSE => sleep(pause).await,
                _ => return Ok(response),
            }
        }
    }

    async fn connect(&self) -> Result<Client, String> {
        let trust = self.trust.clone();
        let tls = spawn_blocking(|| trust.config()).await.map_err(|error| error.to_string())??;
        // The key goes to the bridge alone: through no proxy, and after no redirect.
        let client = service::http_client().no_proxy().redirect(Policy::none());
        client.tls_backend_preconfigured(tls).timeout(TIMEOUT).build().map_err(service::cause)
    }

    fn redact(&self, text: &str) -> String {
        text.replace(&*String::from_utf8_lossy(self.key.as_bytes()), "[key]")
    }

    fn failure(&self, what: String) -> Error {
        Error::failed(format!("The Hue bridge at {} {what}", self.url.authority()))
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}
