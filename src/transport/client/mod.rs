//! The connecting side: a link to any server.
