//! Carrying plans out: their timing on any transport, and the whole of it on stdio.

use std::{collections::BTreeMap, io, pin::pin, time::Duration};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    time::{Instant, sleep, sleep_until},
};

use super::{Injector, Plan};
use crate::{
    protocol::{Event, Side},
    traffic::Recording,
};

/// With this many bytes held back, the server has to wait.
const MAX_HELD_BYTES: usize = 64 << 20;
/// A split frame goes byte by byte, or in this many writes if it is longer.
const MAX_PIECES: usize = 500;
/// Long enough for one write to be read before the next.
const PAUSE: Duration = Duration::from_millis(1);

/// The error with which a plan ends a connection.
#[derive(Debug, thiserror::Error)]
#[error("disconnected by a fault")]
pub struct Disconnected;

impl Disconnected {
    pub fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// Gives each item once its plan's delay is over. Others pass it, and it outlasts the source.
pub fn when_due<T>(
    source: impl Stream<Item = (T, Option<Plan>)>,
) -> impl Stream<Item = (T, Option<Plan>)> {
    let weight = |plan: &Plan| size_of::<Plan>() + plan.original.len();
    let start = (Box::pin(source.enumerate().fuse()), BTreeMap::new(), 0);
    stream::unfold(start, move |(mut source, mut held, mut bytes)| async move {
        let item = loop {
            let first = held.keys().next().map(|&(time, _)| time);
            tokio::select! {
                biased;
                () = sleep_until(first.unwrap_or_else(Instant::now)), if first.is_some() => {
                    let (_, (item, plan)) = held.pop_first()?;
                    bytes -= weight(&plan);
                    break (item, Some(plan));
                }
                Some((number, item)) = source.next(), if bytes < MAX_HELD_BYTES => match item {
                    (item, Some(plan)) if !plan.delay.is_zero() => {
                        bytes += weight(&plan);
                        held.insert((Instant::now() + plan.delay, number), (item, plan));
                    }
                    item => break item,
                },
                else => return None,
            }
        };
        Some((item, (source, held, bytes)))
    })
}

/// The writes that carry `text`, which is the plan's frames as the transport wraps them.
pub fn writes(plan: &Plan, mut text: Bytes) -> impl Stream<Item = io::Result<Bytes>> + use<> {
    // A frame that the disconnect cuts short never gets its line end.
    while plan.disconnects && !plan.drops && text.ends_with(b"\n") {
        text.truncate(text.len() - 1);
    }
    let size = text.len().div_ceil(if plan.splits { MAX_PIECES } else { 1 }).max(1);
    let pieces = text.chunks(size).map(|piece| Ok(text.slice_ref(piece)));
    let end = plan.disconnects.then(|| Err(io::Error::other(Disconnected)));
    let pauses = plan.splits || plan.disconnects;
    stream::iter(Vec::from_iter(pieces.chain(end))).then(move |write| async move {
        if pauses {
            sleep(PAUSE).await;
        }
        write
    })
}

/// Writes a server's frames as lines, as the rules have them, and records what it writes.
pub async fn write_lines(
    injector: &Injector,
    frames: impl Stream<Item = Bytes>,
    mut output: impl AsyncWrite + Unpin,
    recording: &Recording,
) -> io::Result<()> {
    let mut due = pin!(when_due(frames.map(|frame| (frame.clone(), injector.plan(&frame)))));
    while let Some((frame, plan)) = due.next().await {
        let plan = match plan {
            Some(plan) => {
                let sent = plan.frames.iter().map(|frame| plan.entry(Event::Frame(frame.clone())));
                for entry in sent.chain(plan.drops.then(|| plan.trace())) {
                    recording.record(entry);
                }
                plan
            }
            None => {
                recording.frame(Side::Server, frame.clone());
                Plan { frames: vec![frame], ..Plan::default() }
            }
        };
        let lines: Vec<_> = plan.frames.iter().flat_map(|frame| [&frame[..], b"\n"]).collect();
        let mut writes = pin!(writes(&plan, lines.concat().into()));
        while let Some(write) = writes.next().await {
            output.write_all(&write?).await?;
            output.flush().await?;
        }
        recording.recorder().keep_up().await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn items_come_in_the_order_in_which_they_are_due() {
        let plan = |seconds| Some(Plan { delay: Duration::from_secs(seconds), ..Plan::default() });
        let items = [('a', plan(2)), ('b', plan(1)), ('c', None), ('d', plan(1)), ('e', plan(0))];
        let order: String = when_due(stream::iter(items)).map(|(item, _)| item).collect().await;
        assert_eq!(order, "cebda");
    }

    #[tokio::test(start_paused = true)]
    async fn a_split_goes_byte_by_byte_even_within_a_character() {
        let plan = Plan { splits: true, ..Plan::default() };
        let pieces: Vec<_> = writes(&plan, "é\n".into()).map(Result::unwrap).collect().await;
        assert_eq!(pieces, [&b"\xc3"[..], b"\xa9", b"\n"]);
    }
}
