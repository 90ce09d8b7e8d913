//! The five revisions of the specification.

use std::{fmt, str::FromStr};

/// A revision of the Model Context Protocol. Later revisions compare as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Revision {
    /// The first revision.
    V2024_11_05,
    /// Adds Streamable HTTP, audio and tool annotations; the only one with batches.
    V2025_03_26,
    /// Adds elicitation, structured output and resource links.
    V2025_06_18,
    /// The last one that opens with `initialize`.
    V2025_11_25,
    /// Stateless: each request carries its own `_meta`.
    V2026_07_28,
}

impl Revision {
    /// Every revision, oldest first.
    pub const ALL: [Self; 5] = [
        Self::V2024_11_05,
        Self::V2025_03_26,
        Self::V2025_06_18,
        Self::V2025_11_25,
        Self::V2026_07_28,
    ];
    /// The revision that the handler and extensions speak.
    pub const LATEST: Self = Self::V2026_07_28;
    /// What a client is offered when its `initialize` asks for an unknown version.
    pub const LATEST_HANDSHAKE: Self = Self::V2025_11_25;

    /// The name on the wire, such as `2025-11-25`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    /// Whether a conversation opens with `initialize`.
    pub fn has_handshake(self) -> bool {
        self <= Self::LATEST_HANDSHAKE
    }

    /// Whether an array of messages is a valid frame.
    pub fn has_batches(self) -> bool {
        self == Self::V2025_03_26
    }
}

impl FromStr for Revision {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|revision| revision.as_str() == name)
            .ok_or("expected 2024-11-05, 2025-03-26, 2025-06-18, 2025-11-25 or 2026-07-28")
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl serde::Serialize for Revision {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}
