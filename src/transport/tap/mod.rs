//! Stands between a real client and a real server, and records what passes.
