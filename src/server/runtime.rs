//! The bridge to the SDK runtime: calls go in under ids of our own, and replies come out by one
//! exit. Each thread has one runtime, for all of its connections.

use std::sync::Arc;

use parking_lot::Mutex;
use rust_mcp_schema::{
    Implementation, RequestId, RpcError, ServerCapabilities,
    schema_utils::{ClientJsonrpcRequest, ClientMessage, ClientMessages, RequestFromClient},
};
use rust_mcp_sdk::{
    McpServer, ServerDetails,
    mcp_server::{McpServerOptions, ToMcpServerHandlerCore, server_runtime_core},
};
use slab::Slab;
use tokio::{
    runtime::{self, Handle},
    sync::{OwnedSemaphorePermit, mpsc, oneshot},
    task::JoinSet,
};

use super::{
    Call, Object, Server, era, handler::Handler, lifecycle, limits, session::Session,
    supervisor::Supervisor, wire::Wire,
};
use crate::protocol::Id;

/// A running server, to which transports connect. It stops when it and its connections are dropped.
#[derive(Clone)]
pub struct Runtime(Arc<Running>);

struct Running {
    server: Server,
    /// The first is on the Tokio runtime that started the server.
    sdk: Vec<SdkRuntime>,
    _background: JoinSet<()>,
}

/// An SDK runtime, and the Tokio runtime that it is on.
struct SdkRuntime {
    tokio_id: runtime::Id,
    inbox: mpsc::Sender<ClientMessages>,
    pending: Arc<PendingCalls>,
}

/// Room for one call in the runtime's queue. Taking it first means that a caller which is dropped
/// while it waits leaves no call pending.
pub(super) struct Slot<'a> {
    room: Option<mpsc::Permit<'a, ClientMessages>>,
    pending: &'a PendingCalls,
}

impl Slot<'_> {
    /// Hands a call to the runtime, under an id that no other connection uses. `_done` is dropped
    /// when the call is complete.
    pub fn submit(
        self,
        call: Call,
        request: RequestFromClient,
        _permit: Option<OwnedSemaphorePermit>,
        _done: Option<oneshot::Sender<()>>,
    ) {
        let Some(room) = self.room else { return };
        let key = self.pending.0.lock().insert(PendingCall { call, _permit, _done });
        let request = ClientJsonrpcRequest::new(RequestId::Integer(key as i64), request);
        room.send(ClientMessages::Single(ClientMessage::Request(request)));
    }
}

/// A call between its admission and its reply.
struct PendingCall {
    call: Call,
    _permit: Option<OwnedSemaphorePermit>,
    _done: Option<oneshot::Sender<()>>,
}

/// The pending calls, by the ids that the runtime knows them by.
#[derive(Default)]
pub(super) struct PendingCalls(Mutex<Slab<PendingCall>>);

impl PendingCalls {
    fn key(id: &RequestId) -> Option<usize> {
        let RequestId::Integer(key) = id else { return None };
        usize::try_from(*key).ok()
    }

    pub fn call(&self, id: &RequestId) -> Option<Call> {
        Some(self.0.lock().get(Self::key(id)?)?.call.clone())
    }

    /// Removes the call and sends its reply. Every reply leaves here, so a cancellation either
    /// stops the reply or finds no call.
    pub async fn complete(&self, id: RequestId, outcome: Result<Object, RpcError>) {
        let Some(pending) = Self::key(&id).and_then(|key| self.0.lock().try_remove(key)) else {
            return;
        };
        let call = &pending.call;
        // A handler may keep its `Call` for longer than this.
        let _reserved = call.request.reserved.lock().take();
        let sender = call.request.sender.lock().take();
        if let Some(sender) = sender.filter(|_| !call.request.cancel.is_cancelled()) {
            if outcome.is_ok() && call.method() == "initialize" {
                lifecycle::open_session(call);
            }
            let (frame, kind) = era::reply(call, outcome);
            sender.send(frame, kind).await;
        }
    }
}

impl SdkRuntime {
    fn start(tokio: &Handle) -> Self {
        let (inbox, messages) = mpsc::channel(limits::RUNTIME_QUEUE_MESSAGES);
        let pending = Arc::<PendingCalls>::default();
        let messages = Mutex::new(Some(messages));
        let runtime = server_runtime_core::create_server(McpServerOptions {
            // The runtime never sends these; `lifecycle` describes the server to clients.
            server_details: ServerDetails {
                server_info: Implementation::default(),
                capabilities: ServerCapabilities::default(),
                instructions: None,
                meta: None,
            },
            transport: Wire { messages, pending: pending.clone(), stderr: Default::default() },
            handler: Arc::new(Supervisor {
                handler: Handler.to_mcp_server_handler(),
                pending: pending.clone(),
            }),
            message_observer: None,
        });
        tokio.spawn(runtime.start());
        Self { tokio_id: tokio.id(), inbox, pending }
    }
}

impl Runtime {
    /// Starts the SDK runtime and the server's background tasks.
    pub fn start(server: Server) -> Self {
        Self::start_on(server, &[])
    }

    /// Like [`Runtime::start`], with another SDK runtime on each of these Tokio runtimes.
    pub fn start_on(server: Server, others: &[Handle]) -> Self {
        let sdk = [&Handle::current()].into_iter().chain(others).map(SdkRuntime::start).collect();
        let background = server.registry.background.iter();
        let _background = background.map(|task| task.0(server.changes().clone())).collect();
        Self(Arc::new(Running { server, sdk, _background }))
    }

    pub fn server(&self) -> &Server {
        &self.0.server
    }

    /// Room in the SDK runtime of the current thread, so that the call stays there.
    pub(super) async fn slot(&self) -> Slot<'_> {
        let others = &self.0.sdk[1..];
        let own = others.iter().find(|sdk| sdk.tokio_id == Handle::current().id());
        let SdkRuntime { inbox, pending, .. } = own.unwrap_or(&self.0.sdk[0]);
        Slot { room: inbox.reserve().await.ok(), pending }
    }

    /// Cancels the session's calls with this id. The specification exempts `initialize`.
    pub(super) fn cancel(&self, session: &Arc<Session>, id: &Id) {
        for sdk in &self.0.sdk {
            for (_, PendingCall { call: Call { request, .. }, .. }) in &*sdk.pending.0.lock() {
                let is_target =
                    Arc::ptr_eq(&request.session, session) && request.id.as_ref() == Some(id);
                if is_target && request.method != "initialize" {
                    request.cancel.cancel();
                }
            }
        }
    }
}
