//! The transport that the SDK runtime is given. The SDK's own drop malformed frames without a reply.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use rust_mcp_schema::{
    JsonrpcErrorResponse, RequestId,
    schema_utils::{
        ClientMessage, ClientMessages, MessageFromServer, ServerMessage,
        ServerMessages::{self, Single},
    },
};
use rust_mcp_sdk::{
    IoStream, McpDispatch, MessageDispatcher, Transport, TransportDispatcher, TransportError,
    TransportResult,
};
use tokio::{
    sync::{RwLock, mpsc, oneshot},
    task::JoinHandle,
};
use tokio_stream::wrappers::ReceiverStream;

use super::{handler::from_sdk, runtime::PendingCalls};

pub(super) struct Wire {
    pub messages: Mutex<Option<mpsc::Receiver<ClientMessages>>>,
    pub pending: Arc<PendingCalls>,
    pub stderr: RwLock<Option<IoStream>>,
}

#[async_trait]
impl McpDispatch<ClientMessages, ServerMessages, ClientMessage, ServerMessage> for Wire {
    /// Never fails, as an error would end the runtime for every client. The SDK's message is large,
    /// so it is taken apart before a future can hold it.
    fn send_message<'a: 'f, 'f>(
        &'a self,
        message: ServerMessages,
        _: Option<Duration>,
    ) -> BoxFuture<'f, TransportResult<Option<ClientMessages>>> {
        let (id, outcome) = match message {
            Single(ServerMessage::Response(reply)) => (reply.id, Ok(from_sdk(reply.result))),
            Single(ServerMessage::Error(JsonrpcErrorResponse { id: Some(id), error, .. })) => {
                (id, Err(error))
            }
            // Notifications and questions are sent by `Call`, not through the runtime.
            _ => return Box::pin(async { Ok(None) }),
        };
        Box::pin(self.pending.complete(id, outcome).map(|()| Ok(None)))
    }

    async fn send(
        &self,
        _: ServerMessage,
        _: Option<Duration>,
    ) -> TransportResult<Option<ClientMessage>> {
        Err(unused())
    }

    async fn write_str(&self, _: &str, _: bool) -> TransportResult<()> {
        Err(unused())
    }
}

#[async_trait]
impl Transport<ClientMessages, MessageFromServer, ClientMessage, ServerMessages, ServerMessage>
    for Wire
{
    async fn start(&self) -> TransportResult<ReceiverStream<ClientMessages>> {
        self.messages.lock().take().map(ReceiverStream::new).ok_or_else(unused)
    }

    fn message_sender(&self) -> Arc<RwLock<Option<MessageDispatcher<ClientMessage>>>> {
        Arc::default()
    }

    fn error_stream(&self) -> &RwLock<Option<IoStream>> {
        &self.stderr
    }

    async fn shut_down(&self) -> TransportResult<()> {
        Ok(())
    }

    async fn is_shut_down(&self) -> bool {
        false
    }

    async fn consume_string_payload(&self, _: &str) -> TransportResult<()> {
        Err(unused())
    }

    async fn pending_request_tx(&self, _: &RequestId) -> Option<oneshot::Sender<ClientMessage>> {
        None
    }

    async fn keep_alive(
        &self,
        _: Duration,
        _: oneshot::Sender<()>,
    ) -> TransportResult<JoinHandle<()>> {
        Err(unused())
    }
}

impl
    TransportDispatcher<
        ClientMessages,
        MessageFromServer,
        ClientMessage,
        ServerMessages,
        ServerMessage,
    > for Wire
{
}

/// For the parts of the SDK's traits that only its own HTTP server calls.
fn unused() -> TransportError {
    TransportError::Internal("this transport only carries requests and their replies".into())
}
