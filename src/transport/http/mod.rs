//! The listening side of HTTP.
