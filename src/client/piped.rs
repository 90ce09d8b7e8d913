//! Links that carry one frame a line: to a process, or to a server in this one.

use std::{future::pending, io, sync::OnceLock, time::Duration};

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt, duplex},
    sync::mpsc,
    task::unconstrained,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    link::{EntrySink, LinkIo},
    process::{self, Launch, LineReader, Pipes, Process, describe, stderr_entry},
};
use crate::{
    Server,
    protocol::{Entry, Event, Message, Side, ending, holds_message},
    server::Runtime,
    traffic::Recorder,
    transport::{lines::RawLine, stdio},
};

/// The longest that a process gets to exit by itself.
const MAX_GRACE: Duration = Duration::from_secs(10);
/// How many lines of stderr may hold up one of stdout.
const MAX_STDERR_AHEAD: usize = 2000;
const PIPE_BYTES: usize = 64 << 10;
/// How long a server in this process gets to finish its calls, after a hang-up.
const GRACE: Duration = Duration::from_millis(200);

pub fn to_command(command: &Launch, io: LinkIo) -> io::Result<()> {
    let LinkIo { frames, sink, hang_up } = io;
    let used = sink.recording.is_some().then_some("MCP_LOUPE_LOG");
    let (mut process, Pipes { stdin, mut stdout, mut stderr }) =
        Process::spawn(command, used.as_slice(), false)?;
    let started = command.entry();
    tokio::spawn(async move {
        sink.record(started).await;
        let should_stop = hang_up.child_token();
        let asks_too_late = CancellationToken::new();
        let (spawned, start_up) = (Instant::now(), OnceLock::new());
        let reading = async {
            while let Some(line) = next_after_stderr(&mut stdout, &mut stderr, &sink).await {
                start_up.get_or_init(|| spawned.elapsed().min(MAX_GRACE));
                let entry = line.to_entry(Side::Server);
                let is_request = |it: Message<'_>| matches!(it, Message::Request { .. });
                if hang_up.is_cancelled()
                    && entry.frame().is_some_and(|it| holds_message(it, is_request))
                {
                    asks_too_late.cancel();
                }
                sink.deliver(entry).await;
            }
            should_stop.cancel();
            while let Some(line) = stderr.next().await {
                sink.record(stderr_entry(&line)).await;
            }
        };
        let waiting = async {
            let failing = async {
                // A launcher exits with status 0, and its child goes on serving.
                if process.exit().await.is_ok_and(|status| status.success()) {
                    pending::<()>().await;
                }
                process.wait().await
            };
            tokio::select! {
                status = failing => return (hang_up.is_cancelled(), describe(status)),
                () = should_stop.cancelled() => {}
            }
            let hung_up = hang_up.is_cancelled();
            // A server that was slow to start, as on a busy machine, is slow to exit too.
            let grace = start_up.get().map_or(process::GRACE, |it| process::GRACE.max(*it));
            // A server that asks something now would only wait for an answer that cannot come.
            let Some(stopped) = asks_too_late.run_until_cancelled(process.stop(grace)).await else {
                #[cfg(unix)]
                process.signal(rustix::process::Signal::TERM);
                let _ = process.stop(process::GRACE).await;
                return (true, "the server was stopped while it waited for an answer".into());
            };
            match (hung_up, stopped) {
                (false, (_, true)) => (false, "the server closed its stdout".into()),
                (true, (_, true)) => (true, format!("the server{}", ending::OUTLIVED_INPUT)),
                (hung_up, (status, _)) => (hung_up, describe(status)),
            }
        };
        let running = async { tokio::join!(waiting, reading) };
        let ((hung_up, mut reason), ..) = while_writing(running, frames, stdin, &sink).await;
        if hung_up && reason.starts_with(ending::EXITED) && process.has_left_descendant() {
            reason = format!("a process that the server started{}", ending::OUTLIVED_INPUT);
        }
        drop(process);
        let by = if hung_up { Side::Client } else { Side::Server };
        sink.deliver(Entry::new(by, Event::Closed(reason))).await;
    });
    Ok(())
}

pub fn to_server(server: Server, io: LinkIo) -> io::Result<()> {
    let LinkIo { frames, sink, hang_up } = io;
    let recording = Recorder::silent()?.conversation();
    let ((to_server, input), (output, from_server)) = (duplex(PIPE_BYTES), duplex(PIPE_BYTES));
    tokio::spawn(async move {
        let runtime = Runtime::start(server);
        tokio::select! {
            () = stdio::serve(&runtime, input, output, recording, None, pending()) => {}
            () = async { hang_up.cancelled().await; sleep(GRACE).await } => {}
        }
    });
    tokio::spawn(async move {
        let mut output = LineReader::new(from_server);
        let reading = async {
            while let Some(line) = output.next().await {
                sink.deliver(line.to_entry(Side::Server)).await;
            }
        };
        while_writing(reading, frames, to_server, &sink).await;
        sink.deliver(Entry::new(Side::Client, Event::Closed("end of input".into()))).await;
    });
    Ok(())
}

/// The next line of stdout. What the server wrote to stderr before it is recorded first.
async fn next_after_stderr(
    stdout: &mut LineReader,
    stderr: &mut LineReader,
    sink: &EntrySink,
) -> Option<RawLine> {
    let line = loop {
        tokio::select! {
            line = stdout.next() => break line,
            Some(line) = stderr.next() => sink.record(stderr_entry(&line)).await,
        }
    };
    for _ in 0..MAX_STDERR_AHEAD {
        let Some(Some(line)) = unconstrained(stderr.next()).now_or_never() else { break };
        sink.record(stderr_entry(&line)).await;
    }
    line
}

/// Writes the frames to `input`, and closes it after the last, for as long as `work` lasts.
async fn while_writing<T>(
    work: impl Future<Output = T>,
    mut frames: mpsc::UnboundedReceiver<Bytes>,
    mut input: impl AsyncWrite + Unpin,
    sink: &EntrySink,
) -> T {
    let writing = async move {
        while let Some(frame) = frames.recv().await {
            sink.record(Entry::new(Side::Client, Event::Frame(frame.clone()))).await;
            // The reader reports why the server has stopped reading.
            if input.write_all_buf(&mut frame.chain(&b"\n"[..])).await.is_err() {
                break;
            }
        }
        drop(input);
        pending().await
    };
    tokio::select! {
        biased;
        never = writing => never,
        outcome = work => outcome,
    }
}
