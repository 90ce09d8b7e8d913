//! What the calls of one connection share. Nearly all of it serves clients with a handshake.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    Caller, FrameSender, Level, Peer, Server, changes::Interests, era::Client, questions::Questions,
};
use crate::{protocol::Revision, traffic::Recording};

pub(super) struct Session {
    pub server: Server,
    pub caller: Arc<Caller>,
    pub recording: Option<Recording>,
    pub unprompted: Mutex<Option<FrameSender>>,
    pub handshake: Mutex<Option<Arc<Client>>>,
    /// The revision that the client last used. It decides how an unreadable id is written.
    pub revision: Mutex<Option<Revision>>,
    pub log_level: Mutex<Level>,
    pub interests: Interests,
    /// Cancelled once nothing more will come from the client.
    pub closing: CancellationToken,
    pub questions: Questions,
}

impl Session {
    pub fn new(server: Server, peer: Peer) -> Self {
        Self {
            server,
            caller: peer.caller,
            recording: peer.recording,
            unprompted: Mutex::new(peer.unprompted),
            handshake: Mutex::default(),
            revision: Mutex::default(),
            log_level: Mutex::new(Level::Info),
            interests: Interests::default(),
            closing: CancellationToken::new(),
            questions: Questions::default(),
        }
    }
}
