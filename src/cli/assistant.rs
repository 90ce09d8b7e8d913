//! The options of the calendar, music and lights.

use std::{ffi::OsString, path::Path, time::Duration};

use super::with_home;
use crate::{
    Builder, Error, Result,
    extensions::{Calendar, Lights, Music, Trust},
};

const NEEDS_TRUST: &str = "to verify the Hue bridge, give either --hue-fingerprint or --hue-ca";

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

    /// A Music Player Daemon: HOST[:PORT], @NAME or a socket's path, after PASSWORD@ if it has one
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
    pub fn extend(self, server: Builder, data: &Path) -> Result<Builder> {
        let mut calendar = Calendar::new(self.calendar.iter().map(with_home), data)?;
        calendar.source_flag = Some("--calendar");
        if let Some(seconds) = self.calendar_refresh {
            calendar = calendar.refresh(Duration::from_secs(seconds));
        }
        if let Some(zone) = &self.tz {
            calendar = calendar.zone(zone)?;
        }
        let trust = match (self.hue_fingerprint, self.hue_ca.map(with_home)) {
            (Some(hex), None) => Ok(Trust::Fingerprint(hex)),
            (None, Some(file)) => Ok(Trust::Authority { file, bridge_id: self.hue_id }),
            _ => Err(Error::invalid(NEEDS_TRUST)),
        };
        let lights = match (&self.hue_bridge, &self.hue_key) {
            (None, None) => None,
            (Some(bridge), Some(key)) => {
                Some(Lights::new(bridge, key, trust?)?.id_flag("--hue-id"))
            }
            _ => return Err(Error::invalid("lights need both --hue-bridge and --hue-key")),
        };
        let music = self.mpd.as_deref().map(Music::new).transpose()?;
        Ok(server.with(calendar).with(music).with(lights))
    }
}
