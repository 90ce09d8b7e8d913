//! The bridge to the SDK runtime: calls go in under ids of our own, and replies come out by one
//! exit. One runtime serves every connection.

use std::sync::Arc;

use parking_lot::Mutex;
use rust_mcp_schema::{
    Implementation, RequestId, RpcError, ServerCapabilities, ServerResult,
    schema_utils::{ClientMessage, ClientMessages},
};
use rust_mcp_sdk::{
    McpServer, ServerDetails,
    mcp_server::{McpServerOptions, ToMcpServerHandlerCore, server_runtime_core},
};
use slab::Slab;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    task::JoinSet,
};

use super::{
    Call, Connection, FrameSender, Peer, Result, Server, era, handler::Handler, limits,
    supervisor::Supervisor, wire::Wire,
};

/// A running server, to which transports connect. It stops when it and its connections are dropped.
#[derive(Clone)]
pub struct Runtime {
    pub(super) server: Server,
    inbox: mpsc::Sender<ClientMessages>,
    flights: Arc<Flights>,
    _background: Arc<JoinSet<()>>,
}

/// A call between its admission and its reply.
pub(super) struct Flight {
    pub call: Call,
    /// Where the reply goes instead of the call's own sender.
    pub reply_to: Option<FrameSender>,
    pub _slots: OwnedSemaphorePermit,
}

/// The calls in flight, by the ids that the runtime knows them by.
#[derive(Default)]
pub(super) struct Flights(Mutex<Slab<Flight>>);

impl Flights {
    fn key(id: &RequestId) -> Option<usize> {
        match id {
            RequestId::Integer(key) => usize::try_from(*key).ok(),
            RequestId::String(_) => None,
        }
    }

    pub fn call(&self, id: &RequestId) -> Option<Call> {
        Some(self.0.lock().get(Self::key(id)?)?.call.clone())
    }

    /// The one exit: it retires the call, so a cancellation either stops the reply or finds nothing.
    pub async fn land(&self, id: &RequestId, outcome: Result<ServerResult, RpcError>) {
        let Some(flight) = Self::key(id).and_then(|key| self.0.lock().try_remove(key)) else {
            return;
        };
        let request = &flight.call.request;
        let own = request.sender.lock().take();
        if let Some(sender) = flight.reply_to.as_ref().or(own.as_ref())
            && request.id.is_some()
            && !request.cancel.is_cancelled()
        {
            let (frame, kind) = era::reply(&flight.call, outcome);
            sender.send(frame, kind).await;
        }
    }
}

impl Runtime {
    /// Starts the SDK runtime and the server's background tasks.
    pub fn start(server: Server) -> Self {
        let (inbox, messages) = mpsc::channel(limits::RUNTIME_QUEUE_MESSAGES);
        let flights = Arc::<Flights>::default();
        let runtime = server_runtime_core::create_server(McpServerOptions {
            // The runtime only keeps these; the handler introduces the server.
            server_details: ServerDetails {
                server_info: Implementation::default(),
                capabilities: ServerCapabilities::default(),
                instructions: None,
                meta: None,
            },
            transport: Wire::new(messages, flights.clone()),
            handler: Arc::new(Supervisor {
                handler: Handler.to_mcp_server_handler(),
                flights: flights.clone(),
            }),
            message_observer: None,
        });
        let background =
            server.0.background.iter().map(|task| task.start(server.0.changes.clone())).collect();
        tokio::spawn(runtime.start());
        Self { server, inbox, flights, _background: Arc::new(background) }
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    pub fn connect(&self, peer: Peer) -> Connection {
        Connection::new(self.clone(), peer)
    }

    /// Hands a call to the runtime. `message` is given the id under which it is known there.
    pub(super) async fn launch(
        &self,
        flight: Flight,
        message: impl FnOnce(RequestId) -> Result<ClientMessage>,
    ) {
        // The place is taken first: from here on, dropping this future cannot strand the flight.
        let Ok(place) = self.inbox.reserve().await else { return };
        let id = RequestId::Integer(self.flights.0.lock().insert(flight) as i64);
        match message(id.clone()) {
            Ok(message) => place.send(ClientMessages::Single(message)),
            Err(error) => {
                drop(place);
                // As with any refusal, earlier calls get to answer first.
                tokio::task::yield_now().await;
                self.flights.land(&id, Err(error.into_rpc())).await;
            }
        }
    }

    /// Hands the runtime a message that is not a call.
    pub(super) async fn report(&self, message: ClientMessage) {
        // The runtime ends only once every sender is gone.
        let _ = self.inbox.send(ClientMessages::Single(message)).await;
    }

    pub(super) fn cancel(&self, is_target: impl Fn(&Call) -> bool) {
        for (_, Flight { call, .. }) in &*self.flights.0.lock() {
            if is_target(call) {
                call.request.cancel.cancel();
            }
        }
    }
}
