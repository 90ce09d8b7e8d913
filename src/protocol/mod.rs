//! The protocol as data: revisions, envelopes and the shapes of messages. Knows nothing of I/O.

pub mod edit;
mod entry;
mod envelope;
pub mod frame;
pub mod header;
mod id;
pub mod json;
pub mod mirror;
pub mod oauth;
mod revision;
pub mod shapes;
pub mod subschemas;

pub use entry::{Entry, Event, Http, Side, Start, ending};
pub use envelope::{Envelope, Invalid, Malformed, Message, Payload, holds_message};
pub use id::Id;
pub use revision::Revision;

/// The largest frame that is accepted unless another limit is set.
pub const MAX_FRAME_BYTES: usize = 16 << 20;

/// In a capture a secret is replaced by `[masked:NAME]`, after the key or header that held it.
pub const MASK_START: &str = "[masked:";
/// How a fixture's wildcards start.
pub const WILDCARD_START: &str = "[match:";

/// JSON-RPC and MCP error codes.
pub mod code {
    pub const PARSE_ERROR: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL_ERROR: i64 = -32603;
    /// Before 2026-07-28, which uses [`INVALID_PARAMS`] instead.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
}

/// The `_meta` keys that the specification reserves.
pub mod meta {
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
    pub const PROGRESS_TOKEN: &str = "progressToken";
}
