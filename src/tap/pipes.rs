//! A tap between this process's stdio and a server's.

use std::{cell::Cell, future::pending, io, pin::pin};

use futures_util::{
    FutureExt, Stream, StreamExt,
    future::{FusedFuture, join},
    stream,
};
use tokio::time::timeout;

use super::signals::{exit_code, orphaned, signals};
use crate::{
    client::process::{Launch, LineReader, Pipes, Process, describe, stderr_entry},
    fault::{Chunk, Disconnected, Faults, Injector},
    protocol::{MAX_FRAME_BYTES, Side},
    server::limits::DRAIN_TIMEOUT,
    traffic::{Recording, stderr},
    transport::{lines::RawLine, standard_streams::StandardStreams, stdio},
};

/// Runs the server to its end, and gives its exit status.
pub async fn stdio_to_stdio(
    command: &Launch,
    faults: Option<Faults>,
    recording: &Recording,
) -> io::Result<u8> {
    recording.record(command.entry());
    let (mut signals, orphaned) = (signals()?, orphaned());
    let (mut server, Pipes { stdin, stdout, stderr }) =
        Process::spawn(command, &["MCP_LOUPE_LOG", "MCP_LOUPE_FAULT"])
            .inspect_err(|error| recording.close(Side::Server, error.to_string()))?;
    // The rest of `client` puts the streams' modes back when it is dropped.
    let client = StandardStreams::open()?;
    let (client_is_done, disconnected) = (Cell::new(false), Cell::new(false));
    let injector = faults.map(|faults| Injector::new(faults, recording.clone()));
    let requests = async {
        let chunks = as_they_come(LineReader::new(client.input), |line| {
            stdio::record_from_client(&line, recording, injector.as_ref());
        });
        client_is_done.set(stdio::write(chunks, None, stdin, recording).await.is_ok());
        orphaned.await;
    };
    let replies = async {
        let record = |line: RawLine| recording.record(line.to_entry(Side::Server));
        let chunks = match injector {
            None => as_they_come(stdout, record).left_stream(),
            Some(_) => whole_lines(stdout).right_stream(),
        };
        let written = stdio::write(chunks, injector.clone(), client.output, recording).await;
        written.inspect_err(|error| disconnected.set(Disconnected::caused(error)))
    }
    .fuse();
    let log = pass_on_stderr(stderr, recording).fuse();
    let (mut requests, mut replies, mut log) = (pin!(requests), pin!(replies), pin!(log));

    let mut is_signalled = false;
    let exited = loop {
        tokio::select! {
            status = server.wait() => break Some(status),
            Some(pass_signal_to) = signals.next() => {
                is_signalled = true;
                pass_signal_to(&server);
            }
            () = &mut requests => break None,
            // The server has closed its output early, so the client would wait for ever.
            relayed = &mut replies => if relayed.is_err() || !client_is_done.get() { break None },
            () = &mut log => {}
        }
    };
    let mut output = pin!(join(finish(replies), finish(log)).fuse());
    let status = match exited {
        Some(status) => status,
        None => tokio::select! {
            (status, _) = server.stop() => status,
            never = (&mut output).then(|_| pending()) => never,
        },
    };
    // What the server left in its pipes is passed on; after a signal, only for so long.
    let signalled = async {
        if !is_signalled {
            signals.next().await;
        }
    };
    tokio::select! {
        () = finish(&mut output) => {}
        () = signalled => { let _ = timeout(DRAIN_TIMEOUT, output).await; }
    }
    let code = status.as_ref().map_or(2, exit_code);
    let reason = if disconnected.get() { Disconnected.to_string() } else { describe(status) };
    let is_by_client = client_is_done.get() && !disconnected.get();
    recording.close(if is_by_client { Side::Client } else { Side::Server }, reason);
    Ok(code)
}

/// Waits for a future that may have completed already.
async fn finish(future: impl FusedFuture) {
    if !future.is_terminated() {
        future.await;
    }
}

/// A pipe's bytes as they come. Each line is given to `record` before its last bytes go on.
fn as_they_come(
    source: LineReader,
    record: impl Fn(RawLine) + Copy,
) -> impl Stream<Item = io::Result<Chunk>> {
    stream::unfold(source, move |mut source| async move {
        let bytes = source.fill().await.to_vec();
        if bytes.is_empty() {
            source.lines.rest().map(record);
            return None;
        }
        std::iter::from_fn(|| source.lines.pop()).for_each(record);
        Some((Ok(Chunk::new(bytes, None)), source))
    })
}

/// A server's lines, each held until it is whole, since a rule may change it.
fn whole_lines(source: LineReader) -> impl Stream<Item = io::Result<Chunk>> {
    stream::unfold(source, async |mut source| {
        let line @ RawLine::Whole(_) = source.next().await? else {
            let limit = MAX_FRAME_BYTES >> 20;
            tracing::error!("a frame of over {limit} MiB cannot be held; tap it without --fault");
            return None;
        };
        Some((Ok(Chunk::line(line.to_entry(Side::Server))), source))
    })
}

async fn pass_on_stderr(source: LineReader, recording: &Recording) {
    let mut chunks = pin!(as_they_come(source, |line| recording.record(stderr_entry(&line))));
    while let Some(Ok(chunk)) = chunks.next().await {
        stderr::pass_on(&chunk.bytes);
        recording.recorder().keep_up().await;
    }
}
