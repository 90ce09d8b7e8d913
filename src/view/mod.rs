//! The page and the read-only HTTP API behind `view`.
