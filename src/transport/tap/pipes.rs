//! A tap between this process's stdio and a server's.

use std::{cell::Cell, ffi::OsString, future::pending, io, pin::pin};

use futures_util::{FutureExt, future::FusedFuture};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    time::timeout,
};

use super::signals::{Signals, exit_code, orphaned};
use crate::{
    protocol::Side,
    traffic::{Recording, stderr},
    transport::{
        DRAIN,
        client::process::{LineReader, Pipes, Process, describe, stderr_entry},
        standard_streams::StandardStreams,
    },
};

/// Runs the server to its end, and gives its exit status.
pub async fn stdio_to_stdio(command: &[OsString], recording: &Recording) -> io::Result<u8> {
    let (mut signals, orphaned) = (Signals::listen()?, orphaned());
    let spawned = Process::spawn(command);
    let (mut server, Pipes { stdin, stdout, stderr }) =
        spawned.inspect_err(|error| recording.close(Side::Server, error.to_string()))?;
    // The rest of `client` puts the streams' modes back when it is dropped.
    let client = StandardStreams::open()?;
    let client_is_done = Cell::new(false);
    let requests = async {
        let relayed = relay(Side::Client, LineReader::new(client.input), stdin, recording).await;
        client_is_done.set(relayed.is_ok());
        orphaned.await;
    };
    let replies = relay(Side::Server, stdout, client.output, recording).fuse();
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
    let status = match exited {
        Some(status) => status,
        None => tokio::select! {
            (status, _) = server.stop() => status,
            never = async { tokio::join!(rest(&mut replies), rest(&mut log)); pending().await } => never,
        },
    };
    let mut output = pin!(async { tokio::join!(rest(&mut replies), rest(&mut log)) });
    tokio::select! {
        _ = &mut output => {}
        () = async { if !is_signalled { signals.next().await; } } => drop(timeout(DRAIN, output).await),
    }
    let code = status.as_ref().map_or(2, exit_code);
    let by = if client_is_done.get() { Side::Client } else { Side::Server };
    recording.close(by, describe(status));
    Ok(code)
}

/// Waits for a future that may have completed already.
async fn rest(future: impl FusedFuture) {
    if !future.is_terminated() {
        future.await;
    }
}

/// Every frame of one side passes here. Bytes go on as they come, whether or not a line is whole.
async fn relay(
    from: Side,
    mut source: LineReader,
    mut sink: impl AsyncWrite + Unpin,
    recording: &Recording,
) -> io::Result<()> {
    let mut chunk = Vec::new();
    loop {
        source.fill().await.clone_into(&mut chunk);
        if chunk.is_empty() {
            source.lines.rest().iter().for_each(|line| recording.record(line.to_entry(from)));
            return Ok(());
        }
        while let Some(line) = source.lines.pop() {
            recording.record(line.to_entry(from));
        }
        sink.write_all(&chunk).await?;
        sink.flush().await?;
        recording.recorder().keep_up().await;
    }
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
