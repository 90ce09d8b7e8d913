//! Serves one client over a pair of byte streams: stdin and stdout, or a pipe in memory.

use std::{
    io::{self, IsTerminal},
    pin::pin,
};

use futures_util::{FutureExt, StreamExt, future::try_join, stream};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter},
    time::timeout,
};

use super::{
    DRAIN,
    lines::{Line, Lines},
    standard_streams::StandardStreams,
    stop_signal,
};
use crate::{
    Log, Server,
    fault::{self, Disconnected, Faults, Injector},
    protocol::{Payload, Side},
    server::{Connection, FrameKind, FrameReceiver, FrameSender, Peer, Route, Runtime},
    traffic::{Recorder, Recording},
};

/// How many bytes, and how many frames, one write gathers at most.
const WRITE_BYTES: usize = 64 << 10;
const WRITE_FRAMES: usize = 1024;

impl Server {
    /// Serves the client on stdin and stdout. It returns at the end of input, once every request
    /// is answered, or at SIGTERM or Ctrl-C.
    ///
    /// ```no_run
    /// # async fn run(server: mcp_loupe::Server) -> std::io::Result<()> {
    /// server.serve_stdio(mcp_loupe::Log::default()).await
    /// # }
    /// ```
    pub async fn serve_stdio(self, log: Log) -> io::Result<()> {
        self.serve_stdio_with(None, log).await
    }

    pub(crate) async fn serve_stdio_with(self, faults: Option<Faults>, log: Log) -> io::Result<()> {
        let stop = stop_signal()?;
        let recorder = Recorder::start(log)?;
        if io::stdin().is_terminal() {
            tracing::warn!(
                "waiting for an MCP client to write JSON-RPC to stdin, one message a line; try \
                 {{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}}, or Ctrl-D to quit"
            );
        }
        let mut streams = StandardStreams::open()?;
        let runtime = Runtime::start(self);
        let injector = faults.as_ref().map(Faults::injector);
        let (input, output) = (&mut streams.input, &mut streams.output);
        serve(&runtime, input, output, recorder.conversation(), injector.as_ref(), stop).await;
        recorder.finish();
        Ok(())
    }
}

/// Runs one conversation to its end. A client that vanishes is not an error.
pub async fn serve(
    runtime: &Runtime,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    recording: Recording,
    injector: Option<&Injector>,
    stop: impl Future<Output = ()>,
) {
    let (outlet, outbox) = FrameSender::new();
    let peer = Peer {
        unprompted: Some(outlet.clone()),
        recording: Some(recording.clone()),
        ..Peer::default()
    };
    let connection = runtime.connect(peer);
    let route = Route { sender: outlet, headers: None, stateless: false };
    let limit = runtime.server().max_frame_bytes();
    let mut writing = pin!(write(outbox, output, &recording, injector).fuse());

    // The writer is done once the reader and every call have dropped their outlets.
    let reading = read(connection, route, Lines::new(limit), input, &recording, injector);
    let conversation = try_join(reading.map(Ok), &mut writing);
    let (from, reason) = tokio::select! {
        ending = conversation => match ending {
            Ok((Ok(()), ())) => (Side::Client, "end of input".to_owned()),
            Ok((Err(error), ())) => (Side::Client, format!("stdin failed: {error}")),
            Err(error) if Disconnected::caused(&error) => (Side::Server, error.to_string()),
            Err(error) => (Side::Client, format!("the client stopped reading: {error}")),
        },
        () = stop => {
            let _ = timeout(DRAIN, writing).await;
            (Side::Server, "stopped by a signal".to_owned())
        }
    };
    recording.close(from, reason);
}

async fn read(
    connection: Connection,
    route: Route,
    mut lines: Lines,
    mut input: impl AsyncRead + Unpin,
    recording: &Recording,
    injector: Option<&Injector>,
) -> io::Result<()> {
    while let Some(line) = lines.next(&mut input).await? {
        recording.record(line.to_entry(Side::Client));
        match line {
            Line::Whole(frame) => {
                if let Some(injector) = injector {
                    injector.note(&frame);
                }
                connection.receive(&frame, Payload::parse(&frame), &route).await
            }
            Line::Oversized(frame) => {
                connection.refuse_oversized(&frame.head, frame.request_id(), &route.sender).await
            }
        }
        recording.recorder().keep_up().await;
    }
    Ok(())
}

/// Writes whatever has gathered in one go.
async fn write(
    mut outbox: FrameReceiver,
    output: impl AsyncWrite + Unpin,
    recording: &Recording,
    injector: Option<&Injector>,
) -> io::Result<()> {
    if let Some(injector) = injector {
        let frames = stream::poll_fn(|context| outbox.queue.poll_recv(context))
            .filter_map(async |next| (next.kind != FrameKind::Pause).then_some(next.frame));
        return fault::write_lines(injector, frames, output, recording).await;
    }
    let (mut output, mut gathered) = (BufWriter::with_capacity(WRITE_BYTES, output), Vec::new());
    while outbox.queue.recv_many(&mut gathered, WRITE_FRAMES).await > 0 {
        for outgoing in gathered.drain(..).filter(|outgoing| outgoing.kind != FrameKind::Pause) {
            recording.frame(Side::Server, outgoing.frame.clone());
            output.write_all(&outgoing.frame).await?;
            output.write_all(b"\n").await?;
        }
        output.flush().await?;
        recording.recorder().keep_up().await;
    }
    Ok(())
}
