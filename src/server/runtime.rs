//! The bridge to the SDK runtime: calls go in under ids of our own, and replies come out by one
//! exit. One runtime serves every connection.

use std::{panic::AssertUnwindSafe, sync::Arc};

use async_trait::async_trait;
use futures_util::FutureExt;
use parking_lot::Mutex;
use rust_mcp_schema::{
    Implementation, RequestId, RpcError, ServerCapabilities, ServerResult,
    schema_utils::{
        ClientJsonrpcNotification, ClientJsonrpcRequest, ClientMessage, ClientMessages,
    },
};
use rust_mcp_sdk::{
    McpServer, ServerDetails,
    error::SdkResult,
    mcp_server::{McpServerHandler, McpServerOptions, ToMcpServerHandlerCore, server_runtime_core},
};
use slab::Slab;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    task::JoinSet,
};

use super::{
    Call, Connection, Outlet, Peer, Result, Server, decode::Fields, era, error::rpc,
    handler::Handler, request, wire::Wire,
};
use crate::protocol::code;

/// How often one request may come back for more input from an old client.
const MAX_ROUNDS: usize = 32;

tokio::task_local! {
    static CALL: Call;
}

/// The call that the handler is running for. The SDK does not tell it.
pub(super) fn current_call() -> Result<Call, RpcError> {
    CALL.try_with(Call::clone).map_err(|_| rpc(code::INTERNAL_ERROR, "No call is in progress"))
}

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
    /// Where the reply goes instead of the call's own outlet.
    pub reply_to: Option<Outlet>,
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

    fn call(&self, id: &RequestId) -> Option<Call> {
        Some(self.0.lock().get(Self::key(id)?)?.call.clone())
    }

    /// The one exit: it retires the call, so a cancellation either stops the reply or finds nothing.
    pub async fn land(&self, id: &RequestId, outcome: Result<ServerResult, RpcError>) {
        let Some(flight) = Self::key(id).and_then(|key| self.0.lock().try_remove(key)) else {
            return;
        };
        let request = &flight.call.request;
        let own = request.outlet.lock().take();
        if let Some(outlet) = flight.reply_to.as_ref().or(own.as_ref())
            && request.id.is_some()
            && !request.cancel.is_cancelled()
        {
            let (frame, purpose) = era::reply(&flight.call, outcome);
            outlet.send(frame, purpose).await;
        }
    }
}

impl Runtime {
    /// Starts the SDK runtime and the server's background tasks.
    pub fn start(server: Server) -> Self {
        let (inbox, messages) = mpsc::channel(256);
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
        let flights = self.flights.0.lock();
        let targets = flights.iter().filter(|(_, flight)| is_target(&flight.call));
        targets.for_each(|(_, flight)| flight.call.request.cancel.cancel());
    }
}

/// The member in which a notification, which has no id, carries the id of its flight.
pub(super) const FLIGHT_KEY: &str = "flight";

/// Wraps the handler: sets the call context, stops cancelled work and contains panics.
struct Supervisor {
    handler: Arc<dyn McpServerHandler>,
    flights: Arc<Flights>,
}

impl Supervisor {
    async fn run_rounds(
        &self,
        mut call: Call,
        mut request: ClientJsonrpcRequest,
        runtime: Arc<dyn McpServer>,
    ) -> Result<ServerResult, RpcError> {
        let id = request.request_id().clone();
        for _ in 0..MAX_ROUNDS {
            let result = CALL
                .scope(call.clone(), self.handler.handle_request(request, runtime.clone()))
                .await?;
            if !era::needs_round(&call, &result) {
                return Ok(result);
            }
            let retry = async {
                let call = era::next_round(&call, result).await?;
                let params = Fields::new("params", Some(call.raw_params()?))?;
                Ok((request::decode(&call, id.clone(), &params)?, call))
            };
            // Boxed, so that the many calls that need no input do not carry its state.
            (request, call) = Box::pin(retry).await.map_err(super::Error::into_rpc)?;
        }
        Err(rpc(
            code::INTERNAL_ERROR,
            format!("The request still needs input after {MAX_ROUNDS} rounds"),
        ))
    }
}

async fn supervise<T>(
    call: &Call,
    work: impl Future<Output = Result<T, RpcError>>,
) -> Result<T, RpcError> {
    let work = AssertUnwindSafe(work).catch_unwind();
    match call.request.cancel.run_until_cancelled(work).await {
        Some(Ok(outcome)) => outcome,
        Some(Err(_)) => {
            Err(rpc(code::INTERNAL_ERROR, "The handler panicked; the server's stderr says where"))
        }
        None => Err(rpc(code::INTERNAL_ERROR, "The request was cancelled")),
    }
}

#[async_trait]
impl McpServerHandler for Supervisor {
    async fn handle_request(
        &self,
        request: ClientJsonrpcRequest,
        runtime: Arc<dyn McpServer>,
    ) -> Result<ServerResult, RpcError> {
        let call = self.flights.call(request.request_id()).ok_or_else(RpcError::internal_error)?;
        supervise(&call, self.run_rounds(call.clone(), request, runtime)).await
    }

    async fn handle_notification(
        &self,
        notification: ClientJsonrpcNotification,
        runtime: Arc<dyn McpServer>,
    ) -> SdkResult<()> {
        let ClientJsonrpcNotification::CustomNotification(custom) = &notification else {
            return self.handler.handle_notification(notification, runtime).await;
        };
        let key = custom.params.as_ref().and_then(|params| params.get(FLIGHT_KEY)?.as_i64());
        let id = RequestId::Integer(key.ok_or_else(RpcError::internal_error)?);
        let call = self.flights.call(&id).ok_or_else(RpcError::internal_error)?;
        let handling =
            CALL.scope(call.clone(), self.handler.handle_notification(notification, runtime));
        // Whatever becomes of a notification, there is nobody to tell.
        let _ = supervise(&call, handling.map(Ok)).await;
        self.flights.land(&id, Err(RpcError::internal_error())).await;
        Ok(())
    }

    async fn handle_error(&self, error: &RpcError, runtime: Arc<dyn McpServer>) -> SdkResult<()> {
        self.handler.handle_error(error, runtime).await
    }
}
