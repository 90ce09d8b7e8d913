//! The adapter that puts faults into a server's output.

use std::{collections::BTreeMap, future::ready, io};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::time::{Instant, sleep_until};

use super::{Injector, Plan};
use crate::protocol::Entry;

/// With this many bytes delayed, the server has to wait.
const MAX_DELAYED_BYTES: usize = 64 << 20;

/// A part of a transport's output: bytes to write, and the entry to record before they are written.
/// A chunk whose entry is a whole frame holds all of that frame's bytes, where faults are to act.
pub struct Chunk {
    pub bytes: Bytes,
    /// Follows `bytes`. It is kept apart so that a frame is not copied just to end its line.
    pub suffix: &'static [u8],
    pub entry: Option<Entry>,
    /// It is an event that was sent before, and comes again on a resumed stream.
    pub is_repeat: bool,
}

impl Chunk {
    pub fn new(bytes: impl Into<Bytes>, entry: Option<Entry>) -> Self {
        Self { bytes: bytes.into(), suffix: b"", entry, is_repeat: false }
    }

    /// The entry's frame, with nothing around it.
    pub fn bare(entry: Entry) -> Self {
        Self::new(entry.frame().cloned().unwrap_or_default(), Some(entry))
    }

    /// The entry's frame as a line.
    pub fn line(entry: Entry) -> Self {
        Self { suffix: b"\n", ..Self::bare(entry) }
    }
}

/// The output as the rules change it, or the very same stream where there are none. `encode` wraps
/// an injected frame as the transport does. A delayed frame lets others pass, and outlasts `output`.
pub fn inject(
    injector: Option<Injector>,
    output: impl Stream<Item = io::Result<Chunk>>,
    encode: fn(Entry) -> Chunk,
) -> impl Stream<Item = io::Result<Chunk>> {
    let Some(injector) = injector else { return output.left_stream() };
    let start = (injector, Box::pin(output.enumerate().fuse()), BTreeMap::new(), 0);
    let weight = |plan: &Plan| size_of::<Plan>() + plan.unsent.as_ref().map_or(0, String::len);
    let due = stream::unfold(
        start,
        move |(injector, mut output, mut plans, mut bytes)| async move {
            let next = loop {
                let first_due = plans.keys().next().map(|&(due, _)| due);
                if first_due.is_some_and(|due| due <= Instant::now()) {
                    let (_, plan) = plans.pop_first()?;
                    bytes -= weight(&plan);
                    break plan.into_stream(encode).left_stream();
                }
                tokio::select! {
                    () = sleep_until(first_due.unwrap_or_else(Instant::now)), if first_due.is_some() => {}
                    Some((number, mut chunk)) = output.next(), if bytes < MAX_DELAYED_BYTES => {
                        let plan = chunk.as_mut().ok().and_then(|chunk| plan_for(&injector, chunk));
                        let Some(plan) = plan else { break stream::once(ready(chunk)).right_stream() };
                        bytes += weight(&plan);
                        plans.insert((plan.due, number), plan);
                    }
                    else => return None,
                }
            };
            Some((next, (injector, output, plans, bytes)))
        },
    );
    Box::pin(due.flatten()).right_stream()
}

fn plan_for(injector: &Injector, chunk: &mut Chunk) -> Option<Plan> {
    let entry = chunk.entry.as_ref().filter(|entry| entry.cut.is_none())?;
    let event_id = entry.http.as_ref().and_then(|http| http.event_id.clone());
    if chunk.is_repeat {
        // A resumed stream has the event as the server made it. One that was withheld is new.
        chunk.is_repeat = !injector.withheld.lock().remove(&event_id?);
        return None;
    }
    injector.plan(entry.frame()?, event_id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fault::injector::tests::injector,
        protocol::{Event, Side, frame},
    };

    /// The writes that notifications with these methods become.
    async fn writes(rules: &str, methods: &str) -> Vec<Bytes> {
        let frames = methods.split(' ').map(|method| frame::call(None, method, None));
        let lines = frames.map(|it| Ok(Chunk::line(Entry::new(Side::Server, Event::Frame(it)))));
        let chunks = inject(Some(injector(rules)), stream::iter(lines), Chunk::line);
        chunks.map(|chunk| chunk.unwrap().bytes).collect().await
    }

    #[tokio::test(start_paused = true)]
    async fn frames_come_in_the_order_in_which_they_are_due() {
        let writes = writes("A:delay=2s B:delay=1s D:delay=1s E:delay=0s", "A B C D E F").await;
        let mut order = writes.concat();
        order.retain(u8::is_ascii_uppercase);
        assert_eq!(order, b"CEFBDA");
    }

    #[tokio::test(start_paused = true)]
    async fn a_split_goes_byte_by_byte_even_within_a_character() {
        let writes = writes("*:split", "é").await;
        assert!(writes.iter().all(|write| write.len() == 1));
        assert_eq!(writes.concat(), [&frame::call(None, "é", None)[..], b"\n"].concat());
    }
}
