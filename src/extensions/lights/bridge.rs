//! Requests to a Philips Hue bridge's v2 API.

use std::time::Duration;

use reqwest::{
    Client, RequestBuilder, Response, StatusCode, Url,
    header::{HeaderValue, RETRY_AFTER},
    redirect::Policy,
};
use serde_json::Value;
use tokio::{sync::OnceCell, task::spawn_blocking, time::sleep};

use super::{Light, Trust};
use crate::{
    Error, Result,
    extensions::service::{self, folded, listed, one_line},
};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REPLY: usize = 8 << 20;
/// The pauses before each new try, when the bridge says that it is busy.
const BACKOFF: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const MAX_PAUSE: Duration = Duration::from_secs(2);
const NOT_HUE: &str = "gave an answer that is not of the Hue v2 API.";

pub struct Bridge {
    /// The collection of lights.
    url: Url,
    key: HeaderValue,
    trust: Trust,
    pub id_flag: Option<&'static str>,
    client: OnceCell<Client>,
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
        let trust = trust.checked().map_err(Error::invalid)?;
        Ok(Self { url, key, trust, id_flag: None, client: OnceCell::new() })
    }

    /// All lights, sorted by name.
    pub async fn lights(&self) -> Result<Vec<Light>> {
        let (reply, _) = self.request(|client| client.get(self.url.clone())).await?;
        let lights = reply["data"].as_array().into_iter().flatten().map(light);
        let mut lights: Vec<_> =
            lights.collect::<Option<_>>().ok_or_else(|| self.failure(NOT_HUE))?;
        lights.sort_by_cached_key(|light| folded(&light.name));
        Ok(lights)
    }

    /// Changes a light, and gives the bridge's warning, if it has one.
    pub async fn update(&self, id: &str, change: &Value) -> Result<Option<String>> {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.push(id);
        }
        Ok(self.request(|client| client.put(url.clone()).json(change)).await?.1)
    }

    /// The reply, and any warning in it.
    async fn request(
        &self,
        build: impl Fn(&Client) -> RequestBuilder,
    ) -> Result<(Value, Option<String>)> {
        let unavailable = |why| self.failure(&format!("is not available: {why}"));
        let response = self.send(build).await.map_err(unavailable)?;
        let status = response.status();
        let body = service::body(response, MAX_REPLY).await.map_err(unavailable)?;
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        // Every reply has a list of errors, and even a successful one may have some.
        let what = match (status, reply["errors"].as_array()) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                format!("refused the key ({status}). Press its link button and get a new one.")
            }
            (StatusCode::TOO_MANY_REQUESTS, _) => format!("is busy ({status}). Try again shortly."),
            (_, Some(errors)) if !errors.is_empty() => {
                let key = self.key.to_str().unwrap_or_default();
                let texts = errors.iter().filter_map(|error| error["description"].as_str());
                let texts = listed(texts.map(|text| text.replace(key, "[key]")));
                // With the light that was changed beside them, they are only warnings.
                if status == StatusCode::MULTI_STATUS && reply["data"][0].is_object() {
                    return Ok((reply, Some(texts)));
                }
                format!("reports: {texts}")
            }
            _ if !status.is_success() => format!("answered {status}."),
            (_, Some(_)) => return Ok((reply, None)),
            (_, None) => NOT_HUE.into(),
        };
        Err(self.failure(&what))
    }

    /// Tries again while the bridge is busy, unless it asks for a long pause.
    async fn send(&self, build: impl Fn(&Client) -> RequestBuilder) -> Result<Response, String> {
        let client = self.client.get_or_try_init(|| self.connect()).await?;
        let mut backoff = BACKOFF.into_iter();
        loop {
            let response = build(client).header("hue-application-key", &self.key).send().await;
            let response = response.map_err(service::cause)?;
            let is_busy = response.status() == StatusCode::TOO_MANY_REQUESTS;
            match backoff.next().map(|usual| retry_after(&response).unwrap_or(usual)) {
                Some(pause) if is_busy && pause <= MAX_PAUSE => sleep(pause).await,
                _ => return Ok(response),
            }
        }
    }

    async fn connect(&self) -> Result<Client, String> {
        let (trust, id_flag) = (self.trust.clone(), self.id_flag);
        let tls = spawn_blocking(move || trust.config(id_flag))
            .await
            .map_err(|error| error.to_string())??;
        // The key goes to the bridge alone: through no proxy, and after no redirect.
        let client = service::http_client().no_proxy().redirect(Policy::none());
        client.tls_backend_preconfigured(tls).timeout(TIMEOUT).build().map_err(service::cause)
    }

    fn failure(&self, what: &str) -> Error {
        Error::failed(format!("The Hue bridge at {} {what}", self.url.authority()))
    }
}

fn light(light: &Value) -> Option<Light> {
    Some(Light {
        id: light["id"].as_str()?.into(),
        name: one_line(light["metadata"]["name"].as_str()?),
        on: light["on"]["on"].as_bool()?,
        brightness: light["dimming"]["brightness"].as_f64(),
        warning: None,
    })
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}
