//! Change notifications: from whoever made a change to each client that listens.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};
use rust_mcp_schema::SubscriptionFilter;
use serde_json::json;
use tokio::sync::broadcast::{self, error::RecvError};

use super::{
    BuildError, Call, Error, FrameKind, FrameSender, Object, Result, Tool,
    builder::Registry,
    era,
    limits::{CHANGE_QUEUE_MESSAGES, MAX_FOLLOWED, MAX_FOLLOWED_URI_BYTES},
    object,
    parts::resource,
    session::Session,
};
use crate::protocol::{Revision, meta};

/// Adds and removes tools, and tells subscribed clients that something has changed. Get it from
/// [`Call::changes`], [`Server::changes`](super::Server::changes), or as the argument of a
/// [`Background`](super::Background) task.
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
pub struct Changes {
    announcements: broadcast::Sender<Change>,
    pub(super) tools: Arc<RwLock<Tools>>,
}

#[derive(Default)]
pub(super) struct Tools {
    pub by_name: BTreeMap<String, Arc<Tool>>,
    /// Whether they change while the server runs.
    pub is_live: bool,
}

impl Tools {
    pub fn are_offered(&self) -> bool {
        self.is_live || !self.by_name.is_empty()
    }

    pub fn insert(&mut self, tool: Tool) -> Result<(), String> {
        if self.by_name.contains_key(&tool.name) {
            return Err(format!("the tool '{}' is added twice, so rename one", tool.name));
        }
        self.by_name.insert(tool.name.clone(), tool.compiled()?.into());
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Change {
    /// The list of `tools`, `prompts` or `resources`.
    List(&'static str),
    Resource(Arc<str>),
    /// Every resource whose URI has this prefix. It is announced, but never followed.
    ResourcesUnder(Arc<str>),
}

impl Changes {
    pub(super) fn new() -> Self {
        Self { announcements: broadcast::Sender::new(CHANGE_QUEUE_MESSAGES), tools: Arc::default() }
    }

    /// Adds a tool while the server runs, and tells clients. Build the server with
    /// [`live_tools`](super::Builder::live_tools), so that none relies on a cached list.
    pub fn add_tool(&self, tool: Tool) -> Result<(), BuildError> {
        self.tools.write().insert(tool).map_err(|mistake| BuildError(vec![mistake]))?;
        self.announce_tools();
        Ok(())
    }

    /// Removes a tool and tells clients, or returns false if there is none. Calls in flight finish.
    pub fn remove_tool(&self, name: &str) -> bool {
        let removed = self.tools.write().by_name.remove(name);
        removed.inspect(|_| self.announce_tools()).is_some()
    }

    fn announce_tools(&self) {
        self.tools.write().is_live = true;
        self.tools();
    }

    pub(crate) fn tool(&self, name: &str) -> Option<Arc<Tool>> {
        self.tools.read().by_name.get(name).cloned()
    }

    /// The list of tools has changed.
    pub fn tools(&self) {
        self.announce(Change::List("tools"));
    }

    /// The list of prompts has changed.
    pub fn prompts(&self) {
        self.announce(Change::List("prompts"));
    }

    /// The list of resources has changed.
    pub fn resources(&self) {
        self.announce(Change::List("resources"));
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
        let _ = self.announcements.send(change);
    }
}

/// The changes that one listener has asked for.
#[derive(Default)]
pub(super) struct Interests(Mutex<HashSet<Change>>);

impl Interests {
    /// Follows a resource that the caller may read.
    fn follow(&self, call: &Call, uri: &str) -> Result<()> {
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
    fn follow_lists(&self, flags: [bool; 3]) {
        let lists = ["tools", "prompts", "resources"].into_iter().zip(flags);
        self.0.lock().extend(lists.filter_map(|(list, on)| on.then_some(Change::List(list))));
    }

    /// The interests that an announcement matches: all of them, if announcements were missed.
    fn matching(&self, announced: Result<Change, RecvError>) -> Vec<Change> {
        let interests = self.0.lock();
        match announced {
            Ok(Change::ResourcesUnder(prefix)) => {
                let is_under =
                    |own: &&_| matches!(own, Change::Resource(uri) if uri.starts_with(&*prefix));
                interests.iter().filter(is_under).cloned().collect()
            }
            Ok(change) => interests.get(&change).cloned().into_iter().collect(),
            Err(_) => interests.iter().cloned().collect(),
        }
    }
}

pub(super) fn subscribe(call: &Call) -> Result<Object> {
    call.request
        .session
        .interests
        .follow(call, &call.fields(|it| it.required::<String>("uri"))?)?;
    Ok(Object::new())
}

pub(super) fn unsubscribe(call: &Call) -> Result<Object> {
    let uri: String = call.fields(|params| params.required("uri"))?;
    call.request.session.interests.0.lock().remove(&Change::Resource(uri.into()));
    Ok(Object::new())
}

/// Serves `subscriptions/listen`, until it is cancelled or the connection closes.
pub(super) async fn listen(call: &Call, mut filter: SubscriptionFilter) -> Result<Object> {
    let (announcements, interests) =
        (call.changes().announcements.subscribe(), Interests::default());
    let lists =
        [filter.tools_list_changed, filter.prompts_list_changed, filter.resources_list_changed];
    interests.follow_lists(lists.map(Option::unwrap_or_default));
    filter.resource_subscriptions.retain(|uri| interests.follow(call, uri).is_ok());

    let tag = object([("_meta", json!({ meta::SUBSCRIPTION_ID: call.id() }))]);
    let mut acknowledgement = tag.clone();
    acknowledgement.insert("notifications".into(), json!(filter));
    call.notify("notifications/subscriptions/acknowledged", acknowledgement).await;
    let sender = call.request.sender.lock().clone();
    if let Some(sender) = sender {
        forward(&call.request.session, call.revision(), announcements, &interests, &tag, sender)
            .await;
    }
    Ok(tag)
}

/// Starts to tell a client with a handshake of changes, unless its session already does.
pub(super) fn forward_to_session(call: &Call) {
    let Some(sender) = call.request.session.unprompted.lock().take() else { return };
    let Registry { prompts, resources, changes, .. } = call.registry();
    let offered = [changes.tools.read().are_offered(), !prompts.is_empty(), !resources.is_empty()];
    call.request.session.interests.follow_lists(offered);
    // The call is not kept, as it holds its whole frame.
    let (session, revision) = (call.request.session.clone(), call.revision());
    let announcements = changes.announcements.subscribe();
    tokio::spawn(async move {
        forward(&session, revision, announcements, &session.interests, &Object::new(), sender)
            .await;
    });
}

/// Sends a notification, with `tag` in its params, for each change that is followed.
async fn forward(
    session: &Session,
    revision: Revision,
    mut announcements: broadcast::Receiver<Change>,
    interests: &Interests,
    tag: &Object,
    sender: FrameSender,
) {
    // The announcement is polled first, so what came before the connection closed is still sent.
    loop {
        let announced = tokio::select! {
            biased;
            announced = announcements.recv() => announced,
            () = session.closing.cancelled() => return,
        };
        for change in interests.matching(announced) {
            let mut params = tag.clone();
            let method = match change {
                Change::List(list) => format!("notifications/{list}/list_changed"),
                Change::Resource(uri) | Change::ResourcesUnder(uri) => {
                    params.insert("uri".into(), (*uri).into());
                    "notifications/resources/updated".into()
                }
            };
            let frame = era::outgoing(revision, None, &method, params);
            sender.send(frame, FrameKind::Interim).await;
        }
    }
}
