//! The tools, prompts and resources of the target, with their findings and what hosts make of them.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::form;
use crate::{
    client::catalog::{Item, Kind},
    conversation::Observation,
    hosts::{Catalogue, HOSTS, Reading},
    lint::Finding,
    protocol::{Entry, json},
};

#[derive(Default)]
pub struct Offers {
    /// Changes whenever the rest does.
    pub edition: u64,
    /// What a host's settings call the server.
    pub server: Option<String>,
    items: Vec<Arc<Item>>,
    /// By the member of a result that lists the item, and the item's name.
    findings: HashMap<(String, String), Vec<Finding>>,
    catalogue: Catalogue,
    /// Made when they are first asked for.
    readings: Option<Vec<(&'static str, Reading)>>,
}

/// What the page calls an item.
pub fn id(kind: Kind, key: &str) -> String {
    format!("{}:{key}", kind.noun())
}

impl Offers {
    pub fn replace(&mut self, items: Vec<Arc<Item>>) {
        (self.items, self.readings) = (items, None);
        self.edition += 1;
    }

    pub fn forget_findings(&mut self) {
        (self.findings, self.catalogue) = Default::default();
    }

    /// Keeps what an entry of the conversation says about the items.
    pub fn observe(&mut self, seen: &Observation<'_>, findings: &[Finding]) {
        let tools = (self.catalogue.tools.len(), self.catalogue.bytes);
        self.catalogue.observe(seen);
        let mut has_changed = tools != (self.catalogue.tools.len(), self.catalogue.bytes);
        for finding in findings {
            let Some((member, name)) = item_at(seen.entry, &finding.pointer) else { continue };
            let names =
                finding.tools.as_ref().map(|tools| tools.names().map(String::from).collect());
            for name in names.unwrap_or(vec![name]) {
                self.findings.entry((member.into(), name)).or_default().push(finding.clone());
            }
            has_changed = true;
        }
        if has_changed {
            (self.edition, self.readings) = (self.edition + 1, None);
        }
    }

    pub fn find(&self, wanted: &str) -> Option<Arc<Item>> {
        self.items.iter().find(|item| id(item.kind, &item.key) == wanted).cloned()
    }

    pub fn list(&self) -> Value {
        Value::from_iter(self.items.iter().map(|item| {
            let (id, findings) = (id(item.kind, &item.key), self.findings_of(item).len());
            json!({ "id": id, "kind": item.kind.noun(), "name": item.key, "findings": findings })
        }))
    }

    pub fn describe(&mut self, item: &Item) -> Value {
        let readings = self.readings.get_or_insert_with(|| {
            let read = |host| Reading::new(host, &self.catalogue, self.server.as_deref());
            HOSTS.iter().map(|host| (host.title, read(host))).collect()
        });
        let hosts = readings.iter().filter(|_| item.kind == Kind::Tools).filter_map(|(title, reading)| {
            let tool = reading.tools.iter().find(|tool| tool.name == item.key)?;
            let notes = Vec::from_iter(reading.notes.iter().chain(&tool.notes));
            Some(json!({ "title": title, "known": reading.is_known, "name": tool.model_name, "notes": notes }))
        });
        json!({
            "hosts": Value::from_iter(hosts),
            "description": item.value["description"].as_str(),
            "findings": self.findings_of(item),
            "form": form::describe(&item.schema),
        })
    }

    fn findings_of(&self, item: &Item) -> &[Finding] {
        let name = item.value["name"].as_str().unwrap_or_default();
        self.findings.get(&(item.kind.member().into(), name.into())).map_or(&[], Vec::as_slice)
    }
}

/// The list and the name of the item that a pointer leads into.
fn item_at<'a>(entry: &Entry, pointer: &'a str) -> Option<(&'a str, String)> {
    let mut tokens = pointer.strip_prefix("/result/")?.split('/');
    let (member, index) = (tokens.next()?, tokens.next()?);
    let frame = str::from_utf8(entry.frame()?).ok()?;
    let name = json::find(frame, &format!("/result/{member}/{index}/name"))?;
    Some((member, json::string(name)?.into()))
}
