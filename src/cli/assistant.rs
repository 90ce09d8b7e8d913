//! The options of the calendar, music and lights.

use std::{ffi::OsString, path::Path, time::Duration};

use anyhow::bail;

use super::with_home;
use crate::{
    Builder,
    extensions::{Calendar, Lights, Music, Trust},
};

// Secrets are plain strings here and checked later, as clap repeats a value that it refuses.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Assistant")]
pub struct AssistantArgs {
    /// An .ics file, a folder of them, or an https or webcal feed. Repeat it, or separate with |
    /// [default: calendars, in the data folder]
    #[arg(long, env = "MCP_LOUPE_CALENDAR", value_name = "SOURCE")]
    #[arg(value_delimiter = '|', hide_env_values = true)]
    calendar: Vec<OsString>,

    /// How often feeds are fetched again [default: 900]
    #[arg(long, env = "MCP_LOUPE_CALENDAR_REFRESH", value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    calendar_refresh: Option<u64>,

    /// The time zone of the calendar's days, such as Europe/Berlin [default: the system's]
    #[arg(long, env = "MCP_LOUPE_TZ", value_name = "ZONE")]
    tz: Option<String>,

    /// A Music Player Daemon: HOST, HOST:PORT or a socket's path, after PASSWORD@ if it has one
    #[arg(long, env = "MCP_LOUPE_MPD", value_name = "ADDRESS", hide_env_values = true)]
    mpd: Option<String>,

    /// A Philips Hue bridge: HOST or HOST:PORT
    #[arg(long, env = "MCP_LOUPE_HUE_BRIDGE", value_name = "ADDRESS")]
    hue_bridge: Option<String>,

    /// The bridge's application key. The variable keeps it out of the process list
    #[arg(long, env = "MCP_LOUPE_HUE_KEY", value_name = "KEY")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    hue_key: Option<String>,

    /// The SHA-256 fingerprint of the bridge's certificate
    #[arg(long, env = "MCP_LOUPE_HUE_FINGERPRINT", value_name = "HEX")]
    hue_fingerprint: Option<String>,

    /// Instead of a fingerprint: the authority that signed the bridge's certificate, as PEM
    #[arg(long, env = "MCP_LOUPE_HUE_CA", value_name = "FILE")]
    hue_ca: Option<OsString>,

    /// With --hue-ca: the bridge's id, which its certificate names
    #[arg(long, env = "MCP_LOUPE_HUE_ID", value_name = "ID")]
    hue_id: Option<String>,
}

impl AssistantArgs {
    /// Adds the extensions that these options ask for. `data` is the folder for their defaults.
    pub fn extend(self, server: Builder, data: &Path) -> anyhow::Result<Builder> {
        let (calendar, lights) = (self.calendar(data)?, self.lights()?);
        let music = self.mpd.as_deref().map(Music::new).transpose().map_err(anyhow::Error::msg)?;
        Ok(server.with(calendar).with(music).with(lights))
    }

    fn calendar(&self, data: &Path) -> anyhow::Result<Calendar> {
        let sources = self.calendar.iter().map(with_home);
        let mut calendar = Calendar::new(sources, data).map_err(anyhow::Error::msg)?;
        if let Some(seconds) = self.calendar_refresh {
            calendar = calendar.refresh(Duration::from_secs(seconds));
        }
        if let Some(zone) = &self.tz {
            calendar = calendar.zone(zone).map_err(anyhow::Error::msg)?;
        }
        Ok(calendar)
    }

    fn lights(&self) -> anyhow::Result<Option<Lights>> {
        let (bridge, key) = match (self.hue_bridge.as_deref(), self.hue_key.as_deref()) {
            (None, None) => return Ok(None),
            (Some(bridge), Some(key)) => (bridge, key),
            _ => bail!("lights need both --hue-bridge and --hue-key"),
        };
        let trust = match (self.hue_fingerprint.as_deref(), &self.hue_ca) {
            (Some(hex), None) => Trust::Fingerprint(hex.into()),
            (None, Some(file)) => {
                Trust::Authority { file: with_home(file), bridge_id: self.hue_id.clone() }
            }
            _ => bail!("to verify the Hue bridge, give either --hue-fingerprint or --hue-ca"),
        };
        Lights::new(bridge, key, trust).map(Some).map_err(anyhow::Error::msg)
    }
}
