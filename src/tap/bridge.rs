//! A tap between this process's stdio and an HTTP server, for a host that only starts commands.

use std::{io, pin::pin};

use bytes::Bytes;
use futures_util::{FutureExt, future::join};
use tokio::{sync::mpsc, time::sleep};
use tokio_stream::wrappers::ReceiverStream;

use super::signals::orphaned;
use crate::{
    client::{Link, Target, process::LineReader, refusal_of},
    fault::{Chunk, Disconnected, Faults, Injector},
    protocol::{
        Entry, Event, Id, MAX_FRAME_BYTES, Message, Payload, Side, code, frame, holds_message,
        json::compact,
    },
    server::limits::DRAIN_TIMEOUT,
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
    mut input: LineReader,
    output: mpsc::Sender<io::Result<Chunk>>,
    recording: &Recording,
    injector: Option<&Injector>,
) -> io::Result<()> {
    let (mut stop, mut orphaned) = (pin!(stop_signal()?), pin!(orphaned()));
    let http_recording = injector.is_none().then(|| recording.clone());
    let (mut link, mut is_reading) = (Link::open(target, http_recording)?, true);
    let record = |line: &RawLine| {
        injector.inspect(|_| stdio::record_from_client(line, recording, injector));
    };
    // The request of each exchange that has no response yet.
    let mut asked = foldhash::HashMap::default();
    let outcome = loop {
        let mut answered = None;
        let note = |entry: &Entry| match (entry.from, &entry.http) {
            (Side::Client, Some(http)) => {
                asked.extend(request_id(entry).map(|id| (http.exchange, id)))
            }
            (_, http) => answered = http.as_ref().and_then(|http| asked.remove(&http.exchange)),
        };
        let frame = tokio::select! {
            line = input.next(), if is_reading => match line.inspect(record) {
                Some(RawLine::Whole(frame)) => {
                    link.send(frame);
                    continue;
                }
                Some(RawLine::Oversized(frame)) => frame.request_id().map(|id| error(&id, &too_large())),
                None => {
                    is_reading = false;
                    link.close_input();
                    continue;
                }
            },
            entry = link.recv_watching(note) => match entry {
                Some(Entry { from: Side::Server, event: Event::Closed(reason), .. }) => {
                    break Err(io::Error::other(link.explain(&reason)));
                }
                Some(Entry { cut: Some(_), .. }) => break Err(io::Error::other(too_large())),
                Some(entry) => for_client(&entry, answered, target),
                None => break Ok(()),
            },
            () = &mut orphaned, if !is_reading => break Ok(()),
            () = output.closed() => break Ok(()),
            () = &mut stop => break Ok(()),
        };
        let Some(frame) = frame else { continue };
        let mut line = Chunk::line(Entry::new(Side::Server, Event::Frame(frame)));
        line.entry.take_if(|_| injector.is_none());
        if output.send(Ok(line)).await.is_err() {
            break Ok(());
        }
    };
    link.end().await;
    outcome
}

/// Stdio has no statuses, so a refusal of the request `id` becomes an error under that id.
fn for_client(entry: &Entry, id: Option<Id>, target: &Target) -> Option<Bytes> {
    let frame = entry.frame();
    let body = frame.map_or(&[][..], |frame| frame);
    let is_answer =
        |message: Message<'_>| matches!(message, Message::Response { id: own, .. } if own == id);
    match (refusal_of(entry, target), &id) {
        (Some(refusal), Some(id)) if !holds_message(body, is_answer) => {
            Some(error(id, &refusal.to_string()))
        }
        (Some(_), None) if !holds_message(body, |_| true) => None,
        _ => frame.map(|frame| match str::from_utf8(frame) {
            Ok(text) if text.contains('\n') => compact(text).into(),
            _ => frame.clone(),
        }),
    }
}

fn request_id(entry: &Entry) -> Option<Id> {
    match Payload::parse(entry.frame()?).ok()? {
        Payload::Single(envelope) => envelope.request_id(),
        Payload::Batch(_) => None,
    }
}

fn too_large() -> String {
    format!("a frame of over {} MiB cannot pass between stdio and HTTP", MAX_FRAME_BYTES >> 20)
}

fn error(id: &Id, message: &str) -> Bytes {
    frame::error(Some(id.as_json()), code::INTERNAL_ERROR, message)
}
