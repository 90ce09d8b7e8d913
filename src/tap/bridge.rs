//! A tap between this process's stdio and an HTTP server, for a host that only starts commands.

use std::{io, pin::pin};

use async_stream::stream;
use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, future::join};
use tokio::{sync::mpsc, time::sleep};
use tokio_stream::wrappers::ReceiverStream;

use super::signals::orphaned;
use crate::{
    client::{HttpPolicy, Link, Refusal, Report, Target, process::LineReader},
    fault::{Chunk, Disconnected, Faults, Injector},
    protocol::{Entry, Event, Id, MAX_FRAME_BYTES, Payload, Side, code, frame, json::compact},
    server::{CallPermits, guarded, limits::DRAIN_TIMEOUT},
    traffic::Recording,
    transport::{lines::RawLine, standard_streams::StandardStreams, stdio, stop_signal},
};

/// Returns once the input has ended and its requests are answered. It records the HTTP side or,
/// where there are faults, the stdio side, on which they show.
pub async fn stdio_to_url(
    target: &Target,
    faults: Option<Faults>,
    recording: &Recording,
) -> io::Result<()> {
    let (client, stop) = (StandardStreams::open()?, stop_signal()?);
    let injector = faults.map(|faults| Injector::new(faults, recording.clone()));
    let (sender, lines) = mpsc::channel(1);
    let bridging =
        bridge(target, LineReader::new(client.input), sender, recording, injector.as_ref());
    let writing = async {
        let lines = ReceiverStream::new(lines);
        tokio::select! {
            written = stdio::write(lines, injector.clone(), client.output, recording) => written,
            () = stop.then(|()| sleep(DRAIN_TIMEOUT)) => Ok(()),
        }
    };
    let (bridged, written) = join(bridging, writing).await;
    if injector.is_some() {
        match bridged.as_ref().err().or(written.err().filter(Disconnected::caused).as_ref()) {
            Some(error) => recording.close(Side::Server, error.to_string()),
            None => recording.close(Side::Client, "the client left"),
        }
    }
    bridged
}

async fn bridge(
    target: &Target,
    input: LineReader,
    output: mpsc::Sender<io::Result<Chunk>>,
    recording: &Recording,
    injector: Option<&Injector>,
) -> io::Result<()> {
    let (mut stop, mut orphaned) = (pin!(stop_signal()?), pin!(orphaned()));
    let http_recording = injector.is_none().then(|| recording.clone());
    let policy = HttpPolicy { renews_session: true, ..HttpPolicy::default() };
    let (mut link, mut is_reading) = (Link::open_with(target, http_recording, policy)?, true);
    let record = |line: &RawLine| {
        injector.inspect(|_| stdio::record_from_client(line, recording, injector));
    };
    let mut input = pin!(admitted(input, record));
    let outcome = 'relay: loop {
        let frames = tokio::select! {
            line = input.next(), if is_reading => match line {
                Some(Ok(frame)) => {
                    link.send(frame);
                    continue;
                }
                Some(Err(errors)) => errors,
                None => {
                    is_reading = false;
                    link.close_input();
                    continue;
                }
            },
            report = link.recv() => match report {
                Some(Report::Entry(Entry { cut: Some(_), .. })) => break Err(io::Error::other(too_large())),
                Some(Report::Entry(Entry { from: Side::Server, event: Event::Closed(reason), .. })) => {
                    break Err(io::Error::other(link.explain(&reason)));
                }
                Some(Report::Entry(_)) => continue,
                Some(Report::Frame(frame)) => vec![on_one_line(&frame)],
                Some(Report::Refused(refusal)) => errors_for(&refusal),
                None => break Ok(()),
            },
            () = &mut orphaned, if !is_reading => break Ok(()),
            () = output.closed() => break Ok(()),
            () = &mut stop => break Ok(()),
        };
        for frame in frames {
            let mut line = Chunk::line(Entry::new(Side::Server, Event::Frame(frame)));
            line.entry.take_if(|_| injector.is_none());
            if output.send(Ok(line)).await.is_err() {
                break 'relay Ok(());
            }
        }
    };
    link.end().await;
    outcome
}

/// The client's frames, each of which holds a permit until the link is done with it, or the errors
/// that refuse one. Cancellations and answers have permits of their own, so they always get through.
fn admitted(
    mut input: LineReader,
    record: impl Fn(&RawLine),
) -> impl Stream<Item = Result<Bytes, Vec<Bytes>>> {
    let (for_requests, for_others) = (CallPermits::default(), CallPermits::default());
    stream!(while let Some(line) = input.next().await.inspect(&record) {
        let frame = match line {
            RawLine::Whole(frame) => frame,
            RawLine::Oversized(frame) => {
                yield Err(frame.request_id().iter().map(|id| error(id, &too_large())).collect());
                continue;
            }
        };
        let ids = request_ids(&frame);
        let permits = if ids.is_empty() { &for_others } else { &for_requests };
        // The bridge decodes nothing, so it can hold four times as much as a server.
        yield match permits.acquire(frame.len() / 4, 0, || ids.is_empty()).await {
            Ok(permit) => Ok(guarded(frame, permit)),
            Err(busy) => Err(ids.iter().map(|id| error(id, &format!("tap: {busy}"))).collect()),
        };
    })
}

fn request_ids(frame: &[u8]) -> Vec<Id> {
    let payload = Payload::parse(frame);
    payload.iter().flat_map(Payload::envelopes).filter_map(|it| it.request_id().cloned()).collect()
}

/// Stdio has no statuses, so each refused request gets an error, unless the body is its reply.
fn errors_for(refusal @ Refusal { requests, failure, .. }: &Refusal) -> Vec<Bytes> {
    match refusal.reply() {
        Some((id, _)) if requests.is_empty() || id.as_slice() == requests => {
            refusal.response.iter().filter_map(Entry::frame).map(on_one_line).collect()
        }
        _ => requests.iter().map(|id| error(id, &failure.to_string())).collect(),
    }
}

fn on_one_line(frame: &Bytes) -> Bytes {
    match str::from_utf8(frame) {
        Ok(text) if text.contains('\n') => compact(text).into(),
        _ => frame.clone(),
    }
}

fn too_large() -> String {
    format!("a frame of over {} MiB cannot pass between stdio and HTTP", MAX_FRAME_BYTES >> 20)
}

fn error(id: &Id, message: &str) -> Bytes {
    frame::error(Some(id.as_json()), code::INTERNAL_ERROR, message)
}
