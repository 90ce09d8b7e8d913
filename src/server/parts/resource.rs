//! Resources and their templates: `resources/list`, `resources/templates/list`, `resources/read`.

use std::{sync::Arc, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Boxed, Contents, boxed, completion::Completers, template::Template};
use crate::server::{
    Access, Builder, Call, Error, Extension, Object, Result, decode, object,
    page::{FIXED, cacheable, page},
};

/// Data that a client can read, at one URI or at each that fits a template. The template's
/// `{name}` and `{+name}` variables are decoded into a struct of strings, numbers and booleans.
///
/// ```
/// use mcp_loupe::Resource;
///
/// #[derive(serde::Deserialize)]
/// struct Colour {
///     name: String,
/// }
///
/// let resource = Resource::new("colour://{name}", "colour", |Colour { name }, _call| async move {
///     Ok(format!("All about {name}."))
/// })
/// .set("mimeType", "text/plain")
/// .list(|_call| async { Ok(vec!["blue".to_owned(), "red".to_owned()]) });
/// ```
#[must_use]
pub struct Resource {
    uri: Template,
    definition: Object,
    read: Boxed<Value, Contents>,
    list: Option<Boxed<(), Arc<[String]>>>,
    fresh_for: Duration,
    pub(super) completers: Completers,
    pub(in crate::server) access: Access,
}

impl Resource {
    /// A resource, or a template if the URI has variables.
    pub fn new<A, R, Fut>(
        uri: impl Into<String>,
        name: &str,
        read: impl Fn(A, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + 'static,
        R: Into<Contents> + 'static,
        Fut: Future<Output = Result<R>> + Send + 'static,
    {
        let uri = Template(uri.into());
        let member = if uri.variable_count() == 0 { "uri" } else { "uriTemplate" };
        let decode = |variables, _: &Call| decode::arguments(decode::retyped::<A>(variables));
        Self {
            definition: object([(member, json!(uri.0)), ("name", name.into())]),
            uri,
            read: boxed(decode, read, |it| Ok(it.into())),
            list: None,
            fresh_for: Duration::ZERO,
            completers: Completers::new(),
            access: Access::default(),
        }
    }

    /// Sets any member of the definition, such as `description`, `mimeType` or `title`.
    pub fn set(mut self, member: &str, value: impl Into<Value>) -> Self {
        self.definition.insert(member.into(), value.into());
        self
    }

    /// For a template with one variable: the values for which `resources/list` shows a resource.
    /// They are listed in sorted order.
    pub fn list<R, Fut>(mut self, values: impl Fn(Call) -> Fut + Send + Sync + 'static) -> Self
    where
        R: Into<Arc<[String]>> + 'static,
        Fut: Future<Output = Result<R>> + Send + 'static,
    {
        self.list = Some(boxed(|(), _| Ok(()), move |(), call| values(call), |it| Ok(sorted(it))));
        self
    }

    /// Suggests values for a variable, from what has been typed so far.
    pub fn complete<Fut>(
        mut self,
        variable: &str,
        suggest: impl Fn(String, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<Vec<String>>> + Send + 'static,
    {
        self.completers.insert(variable.into(), boxed(|typed, _| Ok(typed), suggest, Ok));
        self
    }

    /// How long a client may keep what it has read: no time at all, unless set.
    pub fn fresh_for(self, fresh_for: Duration) -> Self {
        Self { fresh_for, ..self }
    }

    /// Says which callers with a limited grant may use it: none, unless set.
    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// The item of `resources/list`: for a template, the resource whose variable has this value.
    fn listed(&self, value: &str) -> Object {
        if self.list.is_none() {
            return self.definition.clone();
        }
        self.with_mime_type(object([
            ("uri", self.uri.expand(value).into()),
            ("name", value.into()),
        ]))
    }

    fn with_mime_type(&self, mut members: Object) -> Object {
        if let Some(mime_type) = self.definition.get("mimeType") {
            members.insert("mimeType".into(), mime_type.clone());
        }
        members
    }
}

impl Extension for Resource {
    fn extend(self, mut server: Builder) -> Builder {
        let uri = &self.uri.0;
        if !self.uri.is_supported() {
            server.mistake(format!("'{uri}' may only have variables like {{name}} and {{+name}}"));
        } else if self.list.is_some() && self.uri.variable_count() != 1 {
            server.mistake(format!("'{uri}' has a list, so it needs exactly one variable"));
        }
        server.register("resource", |registry| &mut registry.resources, uri.clone(), self)
    }
}

/// A cursor holds the last value that was listed, so paging would skip values that are not sorted.
fn sorted(values: impl Into<Arc<[String]>>) -> Arc<[String]> {
    let mut values = values.into();
    if !values.is_sorted() {
        Arc::make_mut(&mut values).sort_unstable();
    }
    values
}

fn granted(call: &Call) -> impl Iterator<Item = &Resource> {
    call.registry().resources.values().filter(|resource| call.has(resource.access))
}

pub async fn list(call: &Call, cursor: Option<String>) -> Result<Object> {
    let mut groups = Vec::new();
    for resource in granted(call) {
        let values = match &resource.list {
            Some(values) => values((), call.clone()).await?,
            None if resource.uri.variable_count() == 0 => [String::new()].into(),
            None => continue,
        };
        groups.push((resource, values));
    }
    let resources = groups.iter().flat_map(|(resource, values)| {
        values.iter().map(move |value| ([&*resource.uri.0, value], (resource, value)))
    });
    page(call, "resources", Duration::ZERO, cursor, resources, |(part, value)| part.listed(value))
}

pub fn templates(call: &Call, cursor: Option<String>) -> Result<Object> {
    let templates = granted(call).filter(|resource| resource.uri.variable_count() > 0);
    let templates = templates.map(|resource| ([&*resource.uri.0, ""], &resource.definition));
    page(call, "resourceTemplates", FIXED, cursor, templates, Object::clone)
}

pub async fn read(call: &Call, uri: String) -> Result<Object> {
    let (resource, variables) = find(call, &uri)?;
    let Contents { field, value } = (resource.read)(variables.into(), call.clone()).await?;
    let mut contents = resource.with_mime_type(object([("uri", uri.into())]));
    contents.insert(field.into(), value.into());
    Ok(cacheable(object([("contents", vec![contents].into())]), resource.fresh_for))
}

/// The resource at a URI, with its variables. An exact URI comes before any template.
pub fn find<'a>(call: &'a Call, uri: &str) -> Result<(&'a Resource, Object)> {
    let resources = &call.registry().resources;
    let exact = resources.get(uri).filter(|resource| resource.uri.variable_count() == 0);
    let mut candidates = exact.into_iter().chain(resources.values());
    let found = candidates.find_map(|resource| Some((resource, resource.uri.matches(uri)?)));
    let found = found.map(|(resource, variables)| ((resource, variables), resource.access));
    call.granted(found, || Error::not_found(uri))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listed_values_are_put_in_the_order_that_cursors_follow() {
        assert_eq!(*sorted(["red", "blue", "green"].map(String::from)), ["blue", "green", "red"]);
    }
}
