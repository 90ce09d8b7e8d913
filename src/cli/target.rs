//! The `TARGET` of a command: the server to connect to.
