//! What the calls of one connection share. Nearly all of it serves clients with a handshake.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use rust_mcp_schema::RpcError;
use serde_json::Value;
use tokio::{sync::oneshot, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    Call, Caller, Error, Level, Object, Outlet, Peer, Purpose, Result, Server,
    builder::INPUT_TIMEOUT,
    changes::Interests,
    era::{self, Client},
};
use crate::{
    protocol::{Id, Revision},
    traffic::Recording,
};

pub(super) struct Session {
    pub server: Server,
    pub caller: Arc<Caller>,
    pub recording: Option<Recording>,
    pub unprompted: Mutex<Option<Outlet>>,
    pub handshake: Mutex<Option<Arc<Client>>>,
    /// The revision last spoken, in which a frame that cannot be read is refused.
    pub revision: Mutex<Option<Revision>>,
    pub log_level: Mutex<Level>,
    pub interests: Interests,
    /// Nothing more will come from the client.
    pub closing: CancellationToken,
    questions: Mutex<HashMap<u64, oneshot::Sender<Result<Value, RpcError>>>>,
    last_question: AtomicU64,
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
            questions: Mutex::default(),
            last_question: AtomicU64::default(),
        }
    }

    /// Sends the client a request as part of a call, and waits for its answer.
    pub async fn ask(&self, call: &Call, method: &str, params: Object) -> Result<Value> {
        let id = self.last_question.fetch_add(1, Relaxed) + 1;
        let (sender, answer) = oneshot::channel();
        {
            let mut questions = self.questions.lock();
            questions.retain(|_, waiting| !waiting.is_closed());
            questions.insert(id, sender);
        }
        call.send(era::outgoing(call.revision(), Some(id), method, params), Purpose::Interim).await;
        let failure = tokio::select! {
            biased;
            Ok(answer) = answer => match answer {
                Ok(result) => return Ok(result),
                Err(error) => format!("answered with error {}: {}", error.code, error.message),
            },
            () = self.closing.cancelled() => "went away before it answered".into(),
            () = sleep(INPUT_TIMEOUT) => "did not answer in time".into(),
        };
        Err(Error::failed(format!("The client was sent {method} and {failure}")))
    }

    /// Passes the client's response to the call that waits for it, if one still does.
    pub fn answer(&self, id: &Id, outcome: Result<Value, RpcError>) {
        let waiting = id.as_json().parse().ok().and_then(|id| self.questions.lock().remove(&id));
        if let Some(waiting) = waiting {
            let _ = waiting.send(outcome);
        }
    }
}
