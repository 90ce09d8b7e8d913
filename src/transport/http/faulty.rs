//! Responses as the fault rules have them.

use std::{future::pending, sync::Arc};

use axum::{body::Body, response::Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::{Method, StatusCode, header::CONTENT_TYPE};
use tokio::time::{sleep, timeout};

use super::{
    Conversation, Exchange, Refusal, Reply, SseEvent,
    exchange::{COMMENT, KEEP_ALIVE},
};
use crate::{
    fault::{Disconnected, Plan, when_due, writes},
    protocol::{Entry, Event, Http, Message, holds_message},
};

type Planned = ((SseEvent, Owed), Option<Plan>);

/// A planned frame that is not sent yet. If it never is, the capture says so.
struct Owed {
    conversation: Arc<Conversation>,
    trace: Option<Entry>,
}

impl Owed {
    fn new(conversation: &Arc<Conversation>, plan: Option<&Plan>) -> Self {
        let trace = plan.filter(|plan| !plan.original.is_empty()).map(Plan::trace);
        Self { conversation: conversation.clone(), trace }
    }

    /// The plan is being carried out.
    fn settle(mut self, plan: &Plan) {
        if !plan.drops {
            self.trace = None;
        }
    }
}

impl Drop for Owed {
    fn drop(&mut self) {
        if let Some(trace) = self.trace.take() {
            self.conversation.recording.record(trace);
        }
    }
}

impl Exchange {
    /// Like [`Exchange::finish`], with the faults applied. A refusal is left as it is.
    pub async fn finish_with_faults(mut self, outcome: Result<Reply, Refusal>) -> Response {
        let (conversation, reply) = match (self.conversation.clone(), outcome) {
            (Some(conversation), Ok(reply)) => (conversation, reply),
            (_, outcome) => return self.finish(outcome),
        };
        let (status, plan) = match (self.overruled.take(), reply) {
            (Some(plan), _) => (plan.status.unwrap_or_default(), *plan),
            (None, Reply::Json(status, frame)) => match conversation.plan(&frame) {
                Some(plan) => (status, plan),
                None => return self.finish(Ok(Reply::Json(status, frame))),
            },
            (None, Reply::Stream(events)) => {
                return self.stream(events.map(move |event| plan_event(&conversation, event)));
            }
            (None, reply) => return self.finish(Ok(reply)),
        };
        let owed = Owed::new(&conversation, Some(&plan));
        self.response_headers.remove(CONTENT_TYPE);
        // Only a stream has room for several frames.
        if plan.frames.len() > 1 && status == StatusCode::OK {
            let event = SseEvent::plain(Bytes::new());
            return self.stream(stream::iter([((event, owed), Some(plan))]));
        }
        sleep(plan.delay).await;
        owed.settle(&plan);
        if plan.drops && plan.frames.is_empty() {
            if !plan.disconnects {
                return pending().await;
            }
            // A body that fails at once takes the head with it.
            let failure = stream::iter([Err::<Bytes, _>(Disconnected)]);
            return Response::new(Body::from_stream(failure));
        }
        let body = Bytes::from(plan.frames.join(&b'\n'));
        let reply =
            if body.is_empty() { Reply::Empty(status) } else { Reply::Json(status, body.clone()) };
        let head = self.head(&reply, Some(&plan.rules));
        let body = self.count_unread(body);
        if plan.splits || plan.disconnects {
            head.map(|()| Body::from_stream(writes(&plan, body)))
        } else {
            head.map(|()| body.into())
        }
    }

    fn stream(mut self, events: impl Stream<Item = Planned> + Send + 'static) -> Response {
        let head = self.head(&Reply::stream(stream::empty()), None);
        let start = (self, Box::pin(when_due(events).fuse()), false);
        let texts = stream::unfold(start, |(exchange, mut events, mut hangs)| async move {
            exchange.link.recorder().keep_up().await;
            let next = async {
                match events.next().await {
                    None if hangs => pending().await,
                    next => next,
                }
            };
            let (text, plan) = match timeout(KEEP_ALIVE, next).await {
                Err(_) => (COMMENT, Plan::default()),
                Ok(next) => match next? {
                    ((SseEvent::Break, _), _) => {
                        (Bytes::new(), Plan { disconnects: true, ..Plan::default() })
                    }
                    ((event, _), None) => (exchange.write_event(event), Plan::default()),
                    ((event, owed), Some(plan)) => {
                        hangs |= exchange.method == Method::POST && drops_reply(&plan);
                        owed.settle(&plan);
                        (exchange.write_planned(&event, &plan), plan)
                    }
                },
            };
            Some((writes(&plan, text), (exchange, events, hangs)))
        });
        head.map(|()| Body::from_stream(texts.flatten()))
    }

    /// The plan's frames as events that take the place of this one.
    fn write_planned(&self, event: &SseEvent, plan: &Plan) -> Bytes {
        let id = event.news().and_then(|(_, id)| id.clone());
        if let (Some(id), Some(conversation)) = (&id, &self.conversation)
            && !(plan.drops || plan.disconnects)
        {
            conversation.withheld.lock().remove(id);
        }
        let mut text = Vec::new();
        for frame in plan.frames.iter().cloned() {
            let http = Http { exchange: self.number, event_id: id.clone(), ..Http::default() };
            let entry = plan.entry(Event::Frame(frame.clone()));
            self.record_entry(Entry { http: Some(Box::new(http)), ..entry });
            text.extend(SseEvent::Message { frame, id: id.clone(), repeat: false }.encode());
        }
        self.count_unread(text.into())
    }
}

fn plan_event(conversation: &Arc<Conversation>, mut event: SseEvent) -> Planned {
    let plan = event.news().and_then(|(frame, id)| {
        let plan = conversation.plan(frame)?;
        conversation.withheld.lock().extend(id.clone());
        Some(plan)
    });
    // A client that resumes gets the event as the server made it, and for the first time.
    event.renew_if(|id| conversation.withheld.lock().remove(id));
    ((event, Owed::new(conversation, plan.as_ref())), plan)
}

fn drops_reply(plan: &Plan) -> bool {
    plan.drops
        && holds_message(plan.original.as_bytes(), |message| {
            matches!(message, Message::Response { .. })
        })
}
