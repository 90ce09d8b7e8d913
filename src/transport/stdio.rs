//! Serves one client over a pair of byte streams: stdin and stdout, or a pipe in memory.

use std::{
    future::ready,
    io::{self, IsTerminal},
    pin::pin,
};

use futures_util::{
    FutureExt, Stream, StreamExt,
    future::{poll_immediate, try_join},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter},
    task::unconstrained,
    time::timeout,
};

use super::{
    lines::{Lines, RawLine},
    standard_streams::StandardStreams,
    stop_signal,
};
use crate::{
    Log, Server,
    fault::{self, Chunk, Disconnected, Faults, Injector},
    protocol::{Entry, Event, Payload, Side},
    server::{FrameKind, FrameSender, Peer, Quota, Route, Runtime, limits},
    traffic::{Recorder, Recording},
};

/// How many bytes are gathered for one write.
const WRITE_BYTES: usize = 64 << 10;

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

    /// Serves one client on any reader and writer, one message a line, until the end of input. It
    /// installs no signal handler, subscriber or panic hook.
    ///
    /// ```no_run
    /// # async fn run(server: mcp_loupe::Server, socket: tokio::io::DuplexStream) -> std::io::Result<()> {
    /// let (input, output) = tokio::io::split(socket);
    /// server.serve(input, output, mcp_loupe::Log::off()).await
    /// # }
    /// ```
    pub async fn serve(
        self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
        log: Log,
    ) -> io::Result<()> {
        let (recorder, runtime) = (Recorder::embedded(log)?, Runtime::start(self));
        serve(&runtime, input, output, recorder.conversation(), None, std::future::pending()).await;
        Ok(tokio::task::spawn_blocking(move || recorder.finish()).await?)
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
        let (input, output) = (&mut streams.input, &mut streams.output);
        serve(&runtime, input, output, recorder.conversation(), faults, stop).await;
        recorder.finish();
        Ok(())
    }
}

/// Runs one conversation to its end. A client that vanishes is not an error.
pub async fn serve(
    runtime: &Runtime,
    mut input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    recording: Recording,
    faults: Option<Faults>,
    stop: impl Future<Output = ()>,
) {
    let injector = faults.map(|faults| Injector::new(faults, recording.clone()));
    let (sender, frames) = FrameSender::within(Some(Quota::new(limits::STDIO_BYTES, None)));
    let reading = async {
        let connection = runtime
            .connect(Peer { unprompted: Some(sender.clone()), recording: Some(recording.clone()) });
        let route = Route::direct(runtime.server(), sender);
        let mut lines = Lines::new(runtime.server().max_frame_bytes());
        while let Some(line) = lines.next(&mut input).await? {
            record_from_client(&line, &recording, injector.as_ref());
            match line {
                RawLine::Whole(frame) => {
                    connection.receive(&frame, &Payload::parse(&frame), &route).await
                }
                RawLine::Oversized(frame) => {
                    connection
                        .refuse_oversized(&frame.head, frame.request_id(), &route.sender)
                        .await
                }
            }
            recording.recorder().keep_up().await;
        }
        io::Result::Ok(())
    };
    // These end once the reader and every call have dropped their senders.
    let lines = frames
        .filter(|next| ready(next.kind != FrameKind::Pause))
        .map(|next| Ok(Chunk::line(Entry::new(Side::Server, Event::Frame(next.frame)))));
    let (from, reason) = {
        let mut writing = pin!(write(lines, injector.clone(), output, &recording).fuse());
        tokio::select! {
            ending = try_join(reading.map(Ok), &mut writing) => match ending {
                Ok((Ok(()), ())) => (Side::Client, "end of input".to_owned()),
                Ok((Err(error), ())) => (Side::Client, format!("stdin failed: {error}")),
                Err(error) if Disconnected::caused(&error) => (Side::Server, error.to_string()),
                Err(error) => (Side::Client, format!("the client stopped reading: {error}")),
            },
            () = stop => {
                let _ = timeout(limits::DRAIN_TIMEOUT, writing).await;
                (Side::Server, "stopped by a signal".to_owned())
            }
        }
    };
    recording.close(from, reason);
}

/// Records a client's line, and shows it to the fault rules that will act on its reply.
pub fn record_from_client(line: &RawLine, recording: &Recording, injector: Option<&Injector>) {
    recording.record(line.to_entry(Side::Client));
    if let (Some(injector), RawLine::Whole(frame)) = (injector, line) {
        injector.note(frame);
    }
}

/// The one writer of stdio. It records each chunk, and writes those that are ready in one go.
pub async fn write(
    chunks: impl Stream<Item = io::Result<Chunk>>,
    injector: Option<Injector>,
    output: impl AsyncWrite + Unpin,
    recording: &Recording,
) -> io::Result<()> {
    let mut chunks = pin!(fault::inject(injector, chunks, Chunk::line).fuse());
    let mut output = BufWriter::with_capacity(WRITE_BYTES, output);
    while let mut next @ Some(_) = chunks.next().await {
        let mut gathered = 0;
        while let Some(Ok(chunk)) = next.take_if(|chunk| chunk.is_ok()) {
            chunk.entry.into_iter().for_each(|entry| recording.record(entry));
            output.write_all(&chunk.bytes).await?;
            output.write_all(chunk.suffix).await?;
            gathered += chunk.bytes.len();
            if gathered < WRITE_BYTES {
                // Tokio's budget for a task would otherwise cut the batch short.
                next = poll_immediate(unconstrained(chunks.next())).await.flatten();
            }
        }
        output.flush().await?;
        next.transpose()?;
        recording.recorder().keep_up().await;
    }
    Ok(())
}
