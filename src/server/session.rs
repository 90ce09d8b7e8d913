//! What the calls of one connection share. Nearly all of it serves clients with a handshake.

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    CallPermits, FrameSender, Level, changes::Interests, era::Client, questions::Questions,
};
use crate::{protocol::Revision, traffic::Recording};

#[derive(Default)]
pub(super) struct Session {
    pub recording: Option<Recording>,
    pub unprompted: Mutex<Option<FrameSender>>,
    pub handshake: Mutex<Option<Client>>,
    /// The revision that the client last used. It decides how an unreadable id is written.
    pub revision: Mutex<Option<Revision>>,
    pub log_level: Mutex<Option<Level>>,
    pub interests: Interests,
    /// Cancelled once nothing more will come from the client.
    pub closing: CancellationToken,
    pub questions: Questions,
    pub permits: CallPermits,
}
