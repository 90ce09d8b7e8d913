//! Masks secrets in whatever is written down.

/// A secret is replaced by `[masked:NAME]`, where `NAME` is the key or header that held it.
pub const MASK_START: &str = "[masked:";
