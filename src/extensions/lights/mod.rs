//! Philips Hue lights.

mod bridge;
mod trust;

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::bridge::Bridge;
pub use self::trust::Trust;
use super::service::{folded, listed, one_line};
use crate::{Builder, Call, Error, Extension, NoArgs, Output, Result, Tool, bind};

/// The tools `list_lights` and `set_light`.
///
/// ```
/// use mcp_loupe::extensions::{Lights, Trust};
///
/// let trust = Trust::Authority { file: "hue.pem".into(), bridge_id: Some("001788fffe123456".into()) };
/// let lights = Lights::new("hue.example", "the application key", trust)?;
/// let server = mcp_loupe::Server::builder("assistant", "1.0.0").with(lights).build()?;
/// # Ok::<(), mcp_loupe::Error>(())
/// ```
pub struct Lights(Bridge);

#[derive(Deserialize, JsonSchema)]
struct SetLight {
    /// The light's name, in any letter case, or its id.
    name: String,
    /// Whether it is to be on. Left out, it follows from the brightness.
    on: Option<bool>,
    /// In percent. 0 is off, or the dimmest there is if `on` is true.
    #[schemars(range(min = 0, max = 100))]
    brightness: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    lights: Vec<Light>,
}

#[derive(Serialize, JsonSchema)]
struct Light {
    id: String,
    name: String,
    on: bool,
    /// In percent, if it can be dimmed.
    brightness: Option<f64>,
    /// Why the change may not have taken effect, in the bridge's words.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

impl Lights {
    /// The lights of the bridge at `HOST` or `HOST:PORT`. Only a tool call contacts it.
    pub fn new(address: &str, key: &str, trust: Trust) -> Result<Self> {
        Bridge::new(address, key, trust).map(Self)
    }

    /// The flag that gives the bridge's id. Only the command line has one to name in its advice.
    pub(crate) fn id_flag(mut self, flag: &'static str) -> Self {
        self.0.id_flag = Some(flag);
        self
    }

    async fn list(self: Arc<Self>, _: NoArgs, _: Call) -> Result<Output> {
        Output::readable(Listing { lights: self.0.lights().await? })
    }

    async fn set(self: Arc<Self>, wanted: SetLight, _: Call) -> Result<Output> {
        let SetLight { name, on, brightness } = wanted;
        let on = on.or(brightness.map(|percent| percent > 0.0));
        let on = on.ok_or_else(|| Error::invalid("Give `on`, `brightness` or both."))?;
        // A light that is switched off keeps its level for next time.
        let brightness = brightness.filter(|&percent| on || percent > 0.0);

        let light = self.find(&name).await?;
        let mut change = json!({ "on": { "on": on } });
        if let Some(percent) = brightness {
            let cannot =
                || Error::invalid(format!("{} cannot be dimmed; give only `on`.", light.name));
            light.brightness.ok_or_else(cannot)?;
            change["dimming"] = json!({ "brightness": percent });
        }
        let warning = self.0.update(&light.id, &change).await?;
        let brightness = brightness.or(light.brightness);
        Output::readable(Light { on, brightness, warning, ..light })
    }

    async fn find(&self, name: &str) -> Result<Light> {
        let key = folded(name);
        let is_match = |light: &Light| folded(&light.name) == key || folded(&light.id) == key;
        let (mut matches, others): (Vec<_>, Vec<_>) =
            self.0.lights().await?.into_iter().partition(is_match);
        let name = one_line(name.trim());
        if matches.len() > 1 {
            let ids = listed(matches.iter().map(|light| &light.id));
            let message =
                format!("Several lights are named {name:?}. Give one of their ids: {ids}.");
            return Err(Error::invalid(message));
        }
        matches.pop().ok_or_else(|| {
            let names = listed(others.iter().map(|light| &light.name));
            Error::invalid(format!("No light is named {name:?}. Lights: {names}."))
        })
    }
}

impl Extension for Lights {
    fn extend(self, server: Builder) -> Builder {
        let lights = Arc::new(self);
        let about = "Lists the user's lights, each with whether it is on and how bright.";
        let list = Tool::new("list_lights", about, bind(&lights, Self::list));
        let about = "Switches a light on or off, or dims it.";
        let set = Tool::new("set_light", about, bind(&lights, Self::set));
        server
            .with(list.read_only().output::<Listing>())
            .with(set.additive().hint("idempotentHint", true).output::<Light>())
    }
}

impl fmt::Display for Light {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.on, self.brightness) {
            (false, _) => write!(f, "{}: off", self.name),
            (true, None) => write!(f, "{}: on", self.name),
            (true, Some(percent)) => write!(f, "{}: on, {percent:.0}%", self.name),
        }?;
        self.warning.iter().try_for_each(|warning| write!(f, "\nWarning: {warning}"))
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.lights.is_empty() {
            return f.write_str("The bridge has no lights.");
        }
        let lines: Vec<_> = self.lights.iter().map(Light::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}
