//! Requests to a Philips Hue bridge's v2 API.

use std::time::Duration;

use reqwest::{
    Client, Method, StatusCode, Url,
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
        let key = HeaderValue::from_str(key.trim())
            .ok()
            .filter(|it| it.to_str().is_ok_and(|it| !it.is_empty()));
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
        url.path_segments_mut().iter_mut().for_each(|path| _ = path.push(id));
        self.request::<Value>(Method::PUT, url, Some(change)).await.map(drop)
    }

    async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
    ) -> Result<Vec<T>> {
        let unavailable = |why| self.failure(format!("is not available: {why}"));
        let client = self.client.get_or_try_init(|| self.connect()).await.map_err(unavailable)?;
        let mut backoff = BACKOFF.into_iter();
        let response = loop {
            let request = client.request(method.clone(), url.clone());
            let request = body.into_iter().fold(request, |request, body| request.json(body));
            let response = request.header("hue-application-key", &self.key).send().await;
            let response = response.map_err(service::cause).map_err(unavailable)?;
            let asked =
                response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
            match backoff.next().map(|pause| asked.map_or(pause, Duration::from_secs)) {
                Some(pause) if response.status() == 429 && pause <= MAX_PAUSE => sleep(pause).await,
                _ => break response,
            }
        };
        let status = response.status();
        let body = service::body(response, MAX_REPLY).await.map_err(unavailable)?;
        Err(self.failure(match (status, serde_json::from_slice::<Reply<T>>(&body)) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                format!("refused the key ({status}). Press its link button and get a new one.")
            }
            (StatusCode::TOO_MANY_REQUESTS, _) => format!("is busy ({status}). Try again shortly."),
            (_, Ok(Reply { errors, .. })) if !errors.is_empty() => {
                format!("reports: {}", listed(errors.iter().map(|it| self.redact(&it.description))))
            }
            _ if !status.is_success() => format!("answered {status}."),
            (_, Ok(reply)) => return Ok(reply.data),
            (_, Err(_)) => "gave an answer that is not of the Hue v2 API.".into(),
        }))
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
