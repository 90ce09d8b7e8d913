//! A tap between this process's stdio and a server's.

use std::{cell::Cell, ffi::OsString, future::pending, io, pin::pin};

use futures_util::{
    FutureExt,
    future::{FusedFuture, join},
    stream,
};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    time::timeout,
};

use super::signals::{Signals, exit_code, orphaned};
use crate::{
    client::process::{LineReader, Pipes, Process, describe, stderr_entry},
    fault::{self, Disconnected, Faults, Injector},
    protocol::{MAX_FRAME_BYTES, Side},
    traffic::{Recording, stderr},
    transport::{DRAIN, lines::Line, standard_streams::StandardStreams},
};

/// Runs the server to its end, and gives its exit status.
pub async fn stdio_to_stdio(
    command: &[OsString],
    faults: Option<Faults>,
    recording: &Recording,
) -> io::Result<u8> {
    let (mut signals, orphaned) = (Signals::listen()?, orphaned());
    let spawned = Process::spawn(command, &["MCP_LOUPE_LOG", "MCP_LOUPE_FAULT"]);
    let (mut server, Pipes { stdin, stdout, stderr }) =
        spawned.inspect_err(|error| recording.close(Side::Server, error.to_string()))?;
    // The rest of `client` puts the streams' modes back when it is dropped.
    let client = StandardStreams::open()?;
    let client_is_done = Cell::new(false);
    let (injector, disconnected) = (faults.map(|faults| faults.injector()), Cell::new(false));
    let requests = async {
        let input = LineReader::new(client.input);
        let relayed = relay(Side::Client, input, stdin, recording, injector.as_ref()).await;
        client_is_done.set(relayed.is_ok());
        orphaned.await;
    };
    let replies = async {
        let Some(injector) = &injector else {
            return relay(Side::Server, stdout, client.output, recording, None).await;
        };
        let relayed = relay_with_faults(stdout, client.output, recording, injector).await;
        relayed.inspect_err(|error| disconnected.set(Disconnected::caused(error)))
    }
    .fuse();
    let log = pass_on_stderr(stderr, recording).fuse();
    let (mut requests, mut replies, mut log) = (pin!(requests), pin!(replies), pin!(log));

    let mut is_signalled = false;
    let exited = loop {
        tokio::select! {
            status = server.wait() => break Some(status),
            signal = signals.next() => {
                is_signalled = true;
                signal.pass_to(&server);
            }
            () = &mut requests => break None,
            // Nothing more can reach the client, which would wait in vain.
            relayed = &mut replies => if relayed.is_err() || !client_is_done.get() { break None },
            () = &mut log => {}
        }
    };
    let mut output = pin!(join(rest(replies), rest(log)).fuse());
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
        () = rest(&mut output) => {}
        () = signalled => { let _ = timeout(DRAIN, output).await; }
    }
    let code = status.as_ref().map_or(2, exit_code);
    let by = if client_is_done.get() { Side::Client } else { Side::Server };
    if disconnected.get() {
        recording.close(Side::Server, Disconnected.to_string());
    } else {
        recording.close(by, describe(status));
    }
    Ok(code)
}

/// Waits for a future that may have completed already.
async fn rest(future: impl FusedFuture) {
    if !future.is_terminated() {
        future.await;
    }
}

/// Every frame of one side passes here. Bytes go on as they come, whether or not a line is whole.
pub(super) async fn relay(
    from: Side,
    mut source: LineReader,
    mut sink: impl AsyncWrite + Unpin,
    recording: &Recording,
    injector: Option<&Injector>,
) -> io::Result<()> {
    let note = |line: Line| {
        recording.record(line.to_entry(from));
        if let (Some(injector), Line::Whole(frame)) = (injector, line) {
            injector.note(&frame);
        }
    };
    let mut chunk = Vec::new();
    loop {
        source.fill().await.clone_into(&mut chunk);
        if chunk.is_empty() {
            source.lines.rest().into_iter().for_each(note);
            return Ok(());
        }
        while let Some(line) = source.lines.pop() {
            note(line);
        }
        sink.write_all(&chunk).await?;
        sink.flush().await?;
        recording.recorder().keep_up().await;
    }
}

/// Here a server's line is held until it is whole, since a rule may change it.
pub(super) async fn relay_with_faults(
    source: LineReader,
    sink: impl AsyncWrite + Unpin,
    recording: &Recording,
    injector: &Injector,
) -> io::Result<()> {
    let frames = stream::unfold(source, async |mut source| {
        let Line::Whole(frame) = source.next().await? else {
            let limit = MAX_FRAME_BYTES >> 20;
            tracing::error!("a frame of over {limit} MiB cannot be held; tap it without --fault");
            return None;
        };
        Some((frame, source))
    });
    fault::write_lines(injector, frames, sink, recording).await
}

async fn pass_on_stderr(mut source: LineReader, recording: &Recording) {
    while let chunk @ [_, ..] = source.fill().await {
        stderr::pass_on(chunk);
        while let Some(line) = source.lines.pop() {
            recording.record(stderr_entry(&line));
        }
        recording.recorder().keep_up().await;
    }
    source.lines.rest().iter().for_each(|line| recording.record(stderr_entry(line)));
}
