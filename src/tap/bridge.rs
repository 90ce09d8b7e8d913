//! A tap between this process's stdio and an HTTP server, for a host that only starts commands.

use std::{future::pending, io, pin::pin};

use futures_util::{FutureExt, future::try_join};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt, duplex},
    time::sleep,
};

use super::{
    pipes::{relay, relay_with_faults},
    signals::orphaned,
};
use crate::{
    client::{Link, Target, process::LineReader, refusal_of},
    fault::{Disconnected, Faults},
    protocol::{
        Entry, Event, Id, MAX_FRAME_BYTES, Message, Payload, Side, code, frame, holds_message,
        json::compact,
    },
    traffic::Recording,
    transport::{DRAIN, lines::Line, standard_streams::StandardStreams, stop_signal},
};

const PIPE_BYTES: usize = 64 << 10;

/// Returns once the input has ended and its requests are answered. It records the HTTP side or,
/// where there are faults, the side that they show on.
pub async fn stdio_to_url(
    target: &Target,
    faults: Option<Faults>,
    recording: &Recording,
) -> io::Result<()> {
    let client = StandardStreams::open()?;
    let input = LineReader::new(client.input);
    let Some(injector) = faults.map(|faults| faults.injector()) else {
        return bridge(target, input, client.output, Some(recording)).await;
    };
    let stop = stop_signal()?;
    let ((to_bridge, requests), (replies, from_bridge)) = (duplex(PIPE_BYTES), duplex(PIPE_BYTES));
    let relaying = relay(Side::Client, input, to_bridge, recording, Some(&injector));
    let bridging = bridge(target, LineReader::new(requests), replies, None).map(Ok);
    let replying =
        relay_with_faults(LineReader::new(from_bridge), client.output, recording, &injector);
    let ending = tokio::select! {
        ending = try_join(bridging, replying) => ending,
        never = relaying.then(|_| pending()) => never,
        () = stop.then(|()| sleep(DRAIN)) => Ok((Ok(()), ())),
    };
    match &ending {
        Ok((Err(error), ())) => recording.close(Side::Server, error.to_string()),
        Err(error) if Disconnected::caused(error) => {
            recording.close(Side::Server, error.to_string())
        }
        _ => recording.close(Side::Client, "the client left"),
    }
    ending.map_or(Ok(()), |(bridged, ())| bridged)
}

async fn bridge(
    target: &Target,
    mut input: LineReader,
    mut output: impl AsyncWrite + Unpin,
    recording: Option<&Recording>,
) -> io::Result<()> {
    let (mut stop, mut orphaned) = (pin!(stop_signal()?), pin!(orphaned()));
    let (mut link, mut is_reading) = (Link::open(target, recording.cloned())?, true);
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
            line = input.next(), if is_reading => match line {
                Some(Line::Whole(frame)) => {
                    link.send(frame);
                    continue;
                }
                Some(Line::Oversized(frame)) => frame.request_id().map(|id| error(&id, &too_large())),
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
            () = &mut stop => break Ok(()),
        };
        let Some(frame) = frame else { continue };
        tokio::select! {
            written = write(&mut output, frame) => if written.is_err() { break Ok(()) },
            () = &mut stop => break Ok(()),
        }
    };
    link.end().await;
    outcome
}

/// Stdio has no statuses, so a refusal of the request `id` becomes an error under that id.
fn for_client(entry: &Entry, id: Option<Id>, target: &Target) -> Option<Vec<u8>> {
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
            _ => frame.to_vec(),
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

fn error(id: &Id, message: &str) -> Vec<u8> {
    frame::error(Some(id.as_json()), code::INTERNAL_ERROR, message).into()
}

async fn write(output: &mut (impl AsyncWrite + Unpin), mut frame: Vec<u8>) -> io::Result<()> {
    frame.push(b'\n');
    output.write_all(&frame).await?;
    output.flush().await
}
