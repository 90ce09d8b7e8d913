//! Notes in a folder, as tools and as resources.

mod name;
mod store;

use std::{io, path::PathBuf, sync::Arc};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{sync::RwLock, task::spawn_blocking};

use self::{name::slug, store::Store};
use super::polling;
use crate::{
    Access, Background, Builder, Call, Changes, Error, Extension, NoArgs, Output, Resource, Result,
    Tool, bind,
};

/// The tools `list_notes`, `read_note` and `add_note`, and the resources `notes:///{name}`.
///
/// ```
/// use mcp_loupe::{Server, extensions::Notes};
///
/// let server = Server::builder("mine", "1.0.0").with(Notes::new("/srv/notes"));
/// ```
#[derive(Clone)]
pub struct Notes {
    store: Arc<Store>,
    /// A fair lock, so that a read which was sent after a write sees what that wrote.
    lock: Arc<RwLock<()>>,
}

#[derive(Deserialize, JsonSchema)]
struct Read {
    /// The note's title, or its name from list_notes.
    #[serde(alias = "name")]
    title: String,
}

#[derive(Deserialize, JsonSchema)]
struct Add {
    /// A title that no other note has.
    title: String,
    /// The note's text, in Markdown.
    body: String,
}

#[derive(Serialize, JsonSchema)]
struct Listing<'a> {
    notes: &'a [String],
}

#[derive(Serialize, JsonSchema)]
struct Note {
    name: String,
    body: String,
}

#[derive(Serialize, JsonSchema)]
struct Saved {
    name: String,
}

impl Extension for Notes {
    fn extend(self, server: Builder) -> Builder {
        let list =
            Tool::new("list_notes", "Lists the names of all notes.", bind(&self, Self::list));
        let read = Tool::new("read_note", "Returns the text of a note.", bind(&self, Self::read));
        let about = "Saves a new note. It never overwrites one.";
        let add = Tool::new("add_note", about, bind(&self, Self::add));
        let notes = self.clone();
        let resource = Resource::new("notes:///{name}", "note", bind(&self, Self::read_resource))
            .set("description", "A note, by its name.")
            .set("mimeType", "text/markdown")
            .list(move |call| notes.clone().visible_names(call))
            .complete("name", bind(&self, Self::complete))
            .access(Access::SameAs("read_note"));
        server
            .with(list.read_only().hint("openWorldHint", false).output::<Listing>())
            .with(read.read_only().hint("openWorldHint", false).output::<Note>())
            .with(add.additive().hint("openWorldHint", false).output::<Saved>())
            .with(resource)
            .with(Background::new(move |changes| self.watch(changes)))
    }
}

impl Notes {
    /// Keeps notes in this folder, which is made if need be.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { store: Arc::new(Store::new(folder.into())), lock: Arc::default() }
    }

    /// Tells subscribers of notes that another server or an editor has changed.
    fn watch(&self, changes: Changes) -> impl Future<Output = ()> + use<> {
        let store = self.store.clone();
        polling::watch(
            store.announced.clone(),
            move || store.stamps(),
            move |names, list_changed| announce(&changes, &names, list_changed),
        )
    }

    async fn list(self, _: NoArgs, _: Call) -> Result<Output> {
        let notes = self.with_store(Store::names).await?;
        Ok(Output::from(serde_json::to_string(&notes)?)
            .structured(json!(Listing { notes: &notes })))
    }

    async fn read(self, Read { title }: Read, call: Call) -> Result<Output> {
        match self.find(title.clone(), &call).await? {
            Some((name, body)) => Ok(Output::from(&*body).structured(json!(Note { name, body }))),
            None if slug(&title).is_none() => Err(untitled()),
            None => Err(Error::failed(format!("No note called '{title}'."))),
        }
    }

    async fn add(self, Add { title, body }: Add, call: Call) -> Result<Output> {
        let name = slug(&title).ok_or_else(untitled)?;
        let guard = self.lock.clone().write_owned().await;
        // The blocking thread announces the note, which is saved even if the call is cancelled.
        let saved = blocking(move || {
            let _guard = guard;
            let is_new = self.store.create(&name, &body)?;
            if is_new {
                announce(call.changes(), &[&name], true);
            }
            Ok(is_new.then_some(name))
        });
        let name = saved
            .await?
            .ok_or_else(|| Error::failed(format!("A note called '{title}' already exists.")))?;
        Ok(Output::from(format!("Saved {name}.")).structured(json!(Saved { name })))
    }

    async fn read_resource(self, Read { title }: Read, call: Call) -> Result<String> {
        match self.find(title, &call).await? {
            Some((_, body)) => Ok(body),
            None => Err(Error::not_found(call.params::<Value>()?["uri"].as_str().unwrap_or(""))),
        }
    }

    async fn complete(self, typed: String, call: Call) -> Result<Vec<String>> {
        let (names, typed) = (self.visible_names(call).await?, typed.to_lowercase());
        Ok(names.iter().filter(|name| name.to_lowercase().starts_with(&typed)).cloned().collect())
    }

    /// All names if the caller is granted `list_notes`, and otherwise none.
    async fn visible_names(self, call: Call) -> Result<Arc<[String]>> {
        if call.may_use("list_notes") {
            self.with_store(Store::names).await
        } else {
            Ok(Arc::default())
        }
    }

    async fn find(&self, title: String, call: &Call) -> Result<Option<(String, String)>> {
        let located = self.with_store(move |store| store.locate(&title)).await?;
        let Some((name, path, size)) = located else { return Ok(None) };
        // A tool's result has the body twice.
        call.reserve(2 * size).await?;
        blocking(move || Store::read(name, &path, size)).await.map(Some)
    }

    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (_guard, store) = (self.lock.read().await, self.store.clone());
        blocking(move || work(&store)).await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(work).await?.map_err(|error| {
        let remedy = "Check its path, its permissions and its disk.";
        Error::failed(match error.kind() {
            io::ErrorKind::InvalidData => format!("The note {error}"),
            _ => format!("The notes folder cannot be used: {error}. {remedy}"),
        })
    })
}

fn announce(changes: &Changes, names: &[&String], list_changed: bool) {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    if list_changed {
        changes.resources();
    }
    for name in names {
        changes.resource(&format!("notes:///{}", utf8_percent_encode(name, ESCAPED)));
    }
}

fn untitled() -> Error {
    Error::invalid("A note needs a title with at least one letter or number.")
}
