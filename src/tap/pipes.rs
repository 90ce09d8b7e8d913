//! A tap between this process's stdio and a server's.

use std::{cell::Cell, future::pending, io, pin::pin, time::Duration};

use futures_util::{
    FutureExt, Stream, StreamExt,
    future::{FusedFuture, join},
    stream,
};
use tokio::{
    io::{AsyncWriteExt, copy, duplex},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::signals::{exit_code, orphaned, signals};
use crate::{
    client::process::{GRACE, Launch, LineReader, Pipes, Process, describe, stderr_entry},
    fault::{Chunk, Disconnected, Faults, Injector},
    protocol::{MAX_FRAME_BYTES, Side},
    server::limits::DRAIN_TIMEOUT,
    traffic::Recording,
    transport::{lines::RawLine, standard_streams::StandardStreams, stdio},
};

/// How much of the server's stderr waits for the host to read it. Past that, the server waits.
const UNREAD_STDERR_BYTES: usize = 16 << 20;
/// How long the host has to read the rest once the server has ended. Some hosts never do.
const UNREAD_STDERR_TIMEOUT: Duration = Duration::from_secs(15);

/// Runs the server to its end, and gives its exit status.
pub async fn stdio_to_stdio(
    command: &Launch,
    faults: Option<Faults>,
    recording: &Recording,
) -> io::Result<u8> {
    recording.record(command.entry());
    let (mut signals, orphaned) = (signals()?, orphaned());
    let (mut server, Pipes { stdin, stdout, stderr }) =
        Process::spawn(command, &["MCP_LOUPE_LOG", "MCP_LOUPE_FAULT"], true)
            .inspect_err(|error| recording.close(Side::Server, error.to_string()))?;
    // The rest of `client` puts the streams' modes back when it is dropped.
    let client = StandardStreams::open()?;
    let (client_is_done, disconnected) = (Cell::new(false), Cell::new(false));
    let input_ended = CancellationToken::new();
    let injector = faults.map(|faults| Injector::new(faults, recording.clone()));
    let requests = async {
        let chunks = as_they_come(LineReader::new(client.input), |line| {
            stdio::record_from_client(&line, recording, injector.as_ref());
        });
        client_is_done.set(stdio::write(chunks, None, stdin, recording).await.is_ok());
        input_ended.cancel();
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

    // A launcher exits with success and leaves its output open, for a child that goes on serving.
    let (mut is_signalled, mut is_launcher) = (false, false);
    loop {
        tokio::select! {
            status = server.exit(), if !is_launcher => {
                is_launcher = status.is_ok_and(|status| status.success());
                if !is_launcher || is_signalled || replies.is_terminated() {
                    break;
                }
            }
            Some(pass_signal_to) = signals.next() => {
                is_signalled = true;
                pass_signal_to(&server);
                input_ended.cancel();
            }
            () = input_ended.cancelled().then(|()| sleep(DRAIN_TIMEOUT)), if is_launcher => break,
            () = &mut requests => break,
            // If the server closes its output early, the client would wait for ever.
            relayed = &mut replies => if relayed.is_err() || is_launcher || !client_is_done.get() { break },
            () = &mut log => {}
        }
    }
    let mut output = pin!(join(finish(replies), finish(log)).fuse());
    let status = tokio::select! {
        (status, _) = server.stop(GRACE) => status,
        never = (&mut output).then(|_| pending()) => never,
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
    let is_by_client = (client_is_done.get() || is_signalled) && !disconnected.get();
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

/// Loses nothing to a host that reads late: the end of a server's stderr is what says why it failed.
async fn pass_on_stderr(source: LineReader, recording: &Recording) {
    let (mut backlog, mut unread) = duplex(UNREAD_STDERR_BYTES);
    let writing = tokio::spawn(async move { copy(&mut unread, &mut tokio::io::stderr()).await });
    let mut chunks = pin!(as_they_come(source, |line| recording.record(stderr_entry(&line))));
    while let Some(Ok(chunk)) = chunks.next().await {
        // If the host has closed stderr, it is still recorded.
        let _ = backlog.write_all(&chunk.bytes).await;
        recording.recorder().keep_up().await;
    }
    drop(backlog);
    let _ = timeout(UNREAD_STDERR_TIMEOUT, writing).await;
}
