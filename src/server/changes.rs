//! Change notifications: from whoever made a change to each client that listens.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use rust_mcp_schema::SubscriptionFilter;
use serde_json::json;
use tokio::sync::broadcast::{self, error::RecvError};

use super::{
    Call, Error, FrameKind, FrameSender, Object, Result, era,
    limits::{CHANGE_QUEUE_MESSAGES, MAX_FOLLOWED, MAX_FOLLOWED_URI_BYTES},
    object,
    parts::resource,
};
use crate::protocol::{Id, meta};

/// Tells subscribed clients that something has changed. Get it from [`Call::changes`] or as the
/// argument of a [`Background`](super::Background) task.
///
/// ```
/// use mcp_loupe::{Call, NoArgs, Result};
///
/// async fn wind(_: NoArgs, call: Call) -> Result<&'static str> {
///     call.changes().resource("clock://now");
///     Ok("Wound up.")
/// }
/// ```
#[derive(Clone)]
pub struct Changes(broadcast::Sender<Change>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Change {
    Tools,
    Prompts,
    Resources,
    Resource(Arc<str>),
    /// Only ever announced: every resource whose URI starts so.
    ResourcesUnder(Arc<str>),
}

impl Change {
    fn is_under(&self, prefix: &str) -> bool {
        matches!(self, Self::Resource(uri) if uri.starts_with(prefix))
    }
}

impl Changes {
    pub(super) fn new() -> Self {
        Self(broadcast::Sender::new(CHANGE_QUEUE_MESSAGES))
    }

    /// The list of tools has changed.
    pub fn tools(&self) {
        self.announce(Change::Tools);
    }

    /// The list of prompts has changed.
    pub fn prompts(&self) {
        self.announce(Change::Prompts);
    }

    /// The list of resources has changed.
    pub fn resources(&self) {
        self.announce(Change::Resources);
    }

    /// The content of the resource at this URI has changed.
    pub fn resource(&self, uri: &str) {
        self.announce(Change::Resource(uri.into()));
    }

    /// The content of every resource whose URI starts with this may have changed.
    pub fn resources_under(&self, prefix: &str) {
        self.announce(Change::ResourcesUnder(prefix.into()));
    }

    fn announce(&self, change: Change) {
        // It fails only when nobody listens.
        let _ = self.0.send(change);
    }
}

/// The changes that one listener has asked for.
#[derive(Default)]
pub(super) struct Interests(Mutex<HashSet<Change>>);

impl Interests {
    /// Follows a resource that the caller may read.
    pub fn follow(&self, call: &Call, uri: &str) -> Result<()> {
        resource::find(call, uri)?;
        let mut interests = self.0.lock();
        if interests.len() >= MAX_FOLLOWED || uri.len() > MAX_FOLLOWED_URI_BYTES {
            return Err(Error::invalid_params(format!(
                "At most {MAX_FOLLOWED} resources, with URIs of up to 8 KiB, can be followed \
                 at once; unsubscribe from some"
            )));
        }
        interests.insert(Change::Resource(uri.into()));
        Ok(())
    }

    /// Follows the lists of tools, prompts and resources for which the flag is set.
    fn follow_lists(&self, tools: bool, prompts: bool, resources: bool) {
        let lists =
            [(tools, Change::Tools), (prompts, Change::Prompts), (resources, Change::Resources)];
        self.0.lock().extend(lists.into_iter().filter_map(|(on, list)| on.then_some(list)));
    }

    pub fn unfollow(&self, uri: &str) {
        self.0.lock().remove(&Change::Resource(uri.into()));
    }

    /// The interests that an announcement touches: all of them, if some were missed.
    fn touched_by(&self, announced: Result<Change, RecvError>) -> Vec<Change> {
        let interests = self.0.lock();
        match announced {
            Ok(Change::ResourcesUnder(prefix)) => {
                interests.iter().filter(|interest| interest.is_under(&prefix)).cloned().collect()
            }
            Ok(change) => interests.get(&change).cloned().into_iter().collect(),
            Err(_) => interests.iter().cloned().collect(),
        }
    }
}

/// Serves `subscriptions/listen`, until it is cancelled or the connection closes.
pub(super) async fn listen(call: &Call, mut filter: SubscriptionFilter) -> Result<Object> {
    let announcements = call.changes().0.subscribe();
    let interests = Interests::default();
    interests.follow_lists(
        filter.tools_list_changed == Some(true),
        filter.prompts_list_changed == Some(true),
        filter.resources_list_changed == Some(true),
    );
    filter.resource_subscriptions.retain(|uri| interests.follow(call, uri).is_ok());

    let id = call.request.id.as_ref().map(Id::to_value);
    let tag = object([("_meta", json!({ meta::SUBSCRIPTION_ID: id }))]);
    let mut acknowledgement = tag.clone();
    acknowledgement.insert("notifications".into(), json!(filter));
    call.notify("notifications/subscriptions/acknowledged", acknowledgement).await;
    let sender = call.request.sender.lock().clone();
    if let Some(sender) = sender {
        forward(call, announcements, &interests, &tag, sender).await;
    }
    Ok(tag)
}

/// Starts to tell an old client of changes, unless its session already does.
pub(super) fn follow_session(call: &Call) {
    let Some(sender) = call.request.session.unprompted.lock().take() else { return };
    let (call, announcements) = (call.clone(), call.changes().0.subscribe());
    let registry = call.registry();
    call.request.session.interests.follow_lists(
        !registry.tools.is_empty(),
        !registry.prompts.is_empty(),
        !registry.resources.is_empty(),
    );
    tokio::spawn(async move {
        let interests = &call.request.session.interests;
        forward(&call, announcements, interests, &Object::new(), sender).await;
    });
}

async fn forward(
    call: &Call,
    mut announcements: broadcast::Receiver<Change>,
    interests: &Interests,
    tag: &Object,
    sender: FrameSender,
) {
    loop {
        let announced = tokio::select! {
            // What was announced before the connection closed is still told.
            biased;
            announced = announcements.recv() => announced,
            () = call.request.session.closing.cancelled() => return,
        };
        for change in interests.touched_by(announced) {
            let mut params = tag.clone();
            let method = match change {
                Change::Tools => "notifications/tools/list_changed",
                Change::Prompts => "notifications/prompts/list_changed",
                Change::Resources => "notifications/resources/list_changed",
                Change::Resource(uri) | Change::ResourcesUnder(uri) => {
                    params.insert("uri".into(), (*uri).into());
                    "notifications/resources/updated"
                }
            };
            let frame = era::outgoing(call.revision(), None, method, params);
            sender.send(frame, FrameKind::Interim).await;
        }
    }
}
