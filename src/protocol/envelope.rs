//! From a frame's bytes to JSON-RPC messages.

use std::slice;

use super::{
    Id,
    json::{self, Json, Kind, MAX_DEPTH, Place, RawValue, Tree},
};

/// How many items of a batch are read, as each gets a tree of its own.
const MAX_ITEMS: usize = 10_000;

/// What a frame of valid JSON holds.
#[derive(Debug)]
pub enum Payload<'a> {
    Single(Envelope<'a>),
    Batch(Vec<Envelope<'a>>),
}

/// Why a frame is not JSON that can be read.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the frame is blank")]
    Blank,
    #[error("the frame is not UTF-8 from byte {0}; encode it as UTF-8")]
    NotUtf8(usize),
    #[error(
        "this is a header of LSP framing; MCP has no headers on stdio: \
         send each message as one line of JSON"
    )]
    LspHeader,
    #[error("the JSON ends early ({0}); send each message whole, on one line")]
    Incomplete(serde_json::Error),
    #[error("the frame is not JSON ({0}); send one JSON-RPC message in each frame")]
    NotJson(serde_json::Error),
    /// Holds the id of the request, if the frame is one.
    #[error("the frame nests deeper than {MAX_DEPTH} levels; flatten it")]
    TooDeep(Option<Id>),
    #[error("the batch holds over {MAX_ITEMS} items; split it")]
    TooManyItems,
    /// Only a batch is refused for this here. Of one message, enough is read to answer it.
    #[error(
        "the frame holds over {} values, counting 4 for each object or array; send less at once",
        json::MAX_VALUES
    )]
    TooManyValues,
}

impl<'a> Payload<'a> {
    /// Reads a frame. A byte-order mark and white space around the JSON are passed over.
    pub fn parse(frame: &'a [u8]) -> Result<Self, Malformed> {
        let text = simdutf8::compat::from_utf8(frame)
            .map_err(|error| Malformed::NotUtf8(error.valid_up_to()))?;
        let text = text.trim_start_matches('\u{feff}').trim_matches([' ', '\t', '\r', '\n']);
        let tree = Tree::parse(text).map_err(|error| match text {
            "" => Malformed::Blank,
            _ if is_lsp_header(text) => Malformed::LspHeader,
            _ if error.is_eof() => Malformed::Incomplete(error),
            _ => Malformed::NotJson(error),
        })?;
        let (kind, size, envelope) = (tree.kind(), tree.size, Envelope::of(tree));
        match kind {
            Kind::Array if size.has_too_many_values() => Err(Malformed::TooManyValues),
            Kind::Array if envelope.json.len() > MAX_ITEMS => Err(Malformed::TooManyItems),
            _ if size.depth > MAX_DEPTH => Err(Malformed::TooDeep(envelope.request_id().cloned())),
            Kind::Array => {
                Ok(Self::Batch(envelope.json.items().map(Json::raw).map(Envelope::new).collect()))
            }
            _ => Ok(Self::Single(envelope)),
        }
    }

    /// The one envelope, or each of a batch.
    pub fn envelopes(&self) -> slice::Iter<'_, Envelope<'a>> {
        match self {
            Self::Single(envelope) => slice::from_ref(envelope).iter(),
            Self::Batch(envelopes) => envelopes.iter(),
        }
    }
}

/// Whether the frame is a message that `accepts`, or a batch with one.
pub fn holds_message(frame: &[u8], accepts: impl Fn(Message<'_>) -> bool) -> bool {
    let payload = Payload::parse(frame);
    let mut envelopes = payload.iter().flat_map(Payload::envelopes);
    envelopes.any(|envelope| envelope.message().is_ok_and(&accepts))
}

fn is_lsp_header(text: &str) -> bool {
    text.split_once(':').is_some_and(|(name, _)| {
        name.eq_ignore_ascii_case("content-length") || name.eq_ignore_ascii_case("content-type")
    })
}

/// One JSON value that is meant to be a message.
#[derive(Clone, Debug)]
pub struct Envelope<'a> {
    pub json: Tree<'a>,
    /// The id, if it is a string or a number, whether or not the message is valid.
    pub id: Option<Id>,
    /// Why the message is not valid.
    pub fault: Option<Invalid>,
    /// Where the members that make a message are in the tree.
    places: Places,
}

#[derive(Clone, Copy, Debug, Default)]
struct Places {
    jsonrpc: Option<Place>,
    id: Option<Place>,
    method: Option<Place>,
    params: Option<Place>,
    result: Option<Place>,
    error: Option<Place>,
}

/// A JSON-RPC message. Null params count as absent.
#[derive(Clone, Copy, Debug)]
pub enum Message<'a> {
    Request {
        id: &'a Id,
        method: &'a str,
        params: Option<&'a Json<'a>>,
    },
    Notification {
        method: &'a str,
        params: Option<&'a Json<'a>>,
    },
    /// The outcome is the `result` or the `error`. The id is `None` where it is null or absent.
    Response {
        id: Option<&'a Id>,
        outcome: Result<&'a Json<'a>, &'a Json<'a>>,
    },
}

/// Why a JSON value is not a JSON-RPC message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("the message is a string that holds JSON: it was encoded twice; encode it once")]
    EncodedTwice,
    #[error("the message is not a JSON object")]
    NotAnObject,
    #[error(r#"the message lacks "jsonrpc": "2.0""#)]
    Version,
    #[error("the id is {0}; use a string or an integer, or leave it out for a notification")]
    Id(Kind),
    #[error("the method is {0}; use a string")]
    Method(Kind),
    #[error("the message has no method, result or error; give it one")]
    Empty,
    #[error("the response has both a result and an error; give it one")]
    Ambiguous,
}

impl<'a> Envelope<'a> {
    pub fn new(value: &'a RawValue) -> Self {
        Self::of(Tree::parse(value.get()).unwrap_or_default())
    }

    fn of(json: Tree<'a>) -> Self {
        let mut places = Places::default();
        for (key, member) in json.members() {
            *match key {
                "jsonrpc" => &mut places.jsonrpc,
                "id" => &mut places.id,
                "method" => &mut places.method,
                "params" => &mut places.params,
                "result" => &mut places.result,
                "error" => &mut places.error,
                _ => continue,
            } = json.place(member);
        }
        let mut envelope = Self { json, id: None, fault: None, places };
        envelope.id = envelope.at(places.id).and_then(|id| Id::new(id.raw()));
        envelope.fault = envelope.validate().err();
        envelope
    }

    /// The value as it was spelled.
    pub fn text(&self) -> &'a str {
        self.json.raw().get()
    }

    /// The method, if it is a string, whether or not the message is valid.
    pub fn method(&self) -> Option<&str> {
        self.at(self.places.method)?.as_str()
    }

    /// The id of a request, valid or not, to refuse it under. A response has the other side's id.
    pub fn request_id(&self) -> Option<&Id> {
        match self.intent()? {
            Message::Request { id, .. } => Some(id),
            Message::Notification { .. } | Message::Response { .. } => None,
        }
    }

    /// The message that its sender meant, valid or not. A method that is no string is empty.
    pub fn intent(&self) -> Option<Message<'_>> {
        let (id, Places { method, params, result, error, .. }) = (self.id.as_ref(), self.places);
        let (result, null_error) = (|| self.at(result).map(Ok), || self.at(error).map(Err));
        if method.is_none()
            && let Some(outcome) = self.given(error).map(Err).or_else(result).or_else(null_error)
        {
            return Some(Message::Response { id, outcome });
        }
        let (method, params) = (self.method(), self.given(params));
        Some(match id {
            Some(id) => Message::Request { id, method: method.unwrap_or_default(), params },
            None => Message::Notification { method: method?, params },
        })
    }

    /// The message, if it is valid.
    pub fn message(&self) -> Result<Message<'_>, Invalid> {
        self.fault.map_or_else(|| self.intent().ok_or(Invalid::Empty), Err)
    }

    fn validate(&self) -> Result<(), Invalid> {
        let Places { jsonrpc, id, method, result, error, .. } = self.places;
        if self.text().starts_with("\"{") {
            return Err(Invalid::EncodedTwice);
        }
        if !self.json.is_object() {
            return Err(Invalid::NotAnObject);
        }
        if self.at(jsonrpc).and_then(Json::as_str) != Some("2.0") {
            return Err(Invalid::Version);
        }
        let id = match (self.at(method).map(Json::kind), self.given(error)) {
            (Some(Kind::String), _) => self.at(id),
            (Some(kind), _) => return Err(Invalid::Method(kind)),
            (None, Some(_)) if self.given(result).is_some() => return Err(Invalid::Ambiguous),
            (None, None) if result.is_none() => return Err(Invalid::Empty),
            (None, _) => self.given(id),
        };
        match id.map(Json::kind) {
            None | Some(Kind::String | Kind::Number) => Ok(()),
            Some(kind) => Err(Invalid::Id(kind)),
        }
    }

    fn at(&self, place: Option<Place>) -> Option<&Json<'a>> {
        self.json.at(place?)
    }

    /// The value of a member, unless it is null.
    fn given(&self, place: Option<Place>) -> Option<&Json<'a>> {
        self.at(place)?.given()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn envelope(frame: &str) -> Envelope<'_> {
        match Payload::parse(frame.as_bytes()) {
            Ok(Payload::Single(envelope)) => envelope,
            other => panic!("{frame}: {other:?}"),
        }
    }

    #[test]
    fn ids_keep_their_spelling() {
        for spelling in ["1.50", "123456789012345678901234567890", r#""\u0061""#, "-0", "1e3"] {
            let frame =
                format!("\u{feff} {{\"jsonrpc\":\"2.0\",\"id\":{spelling},\"method\":\"m\"}}\r");
            assert_eq!(serde_json::to_string(&envelope(&frame).request_id()).unwrap(), spelling);
        }
    }

    #[test]
    fn invalid_messages_name_their_fault() {
        for (frame, fault) in [
            ("7", Invalid::NotAnObject),
            (r#""{\"id\":1}""#, Invalid::EncodedTwice),
            (r#"{"id":1,"method":"m"}"#, Invalid::Version),
            (r#"{"jsonrpc":"2.0","id":null,"method":"m"}"#, Invalid::Id(Kind::Null)),
            (r#"{"jsonrpc":"2.0","id":[1],"method":"m"}"#, Invalid::Id(Kind::Array)),
            (r#"{"jsonrpc":"2.0","id":1,"method":1}"#, Invalid::Method(Kind::Number)),
            (r#"{"jsonrpc":"2.0","id":1}"#, Invalid::Empty),
            (r#"{"jsonrpc":"2.0","id":1,"result":{},"error":{}}"#, Invalid::Ambiguous),
        ] {
            assert_eq!(envelope(frame).message().unwrap_err(), fault, "{frame}");
        }
    }

    #[test]
    fn a_long_batch_is_refused_before_its_items_are_read() {
        let batch = |items| format!("[{}]", vec!["0"; items].join(","));
        assert_eq!(
            Payload::parse(batch(MAX_ITEMS).as_bytes()).unwrap().envelopes().len(),
            MAX_ITEMS
        );
        assert!(matches!(
            Payload::parse(batch(MAX_ITEMS + 1).as_bytes()),
            Err(Malformed::TooManyItems)
        ));
    }

    #[test]
    fn nesting_is_refused_from_the_first_level_past_the_limit() {
        let nested =
            |depth| format!(r#"{{"id":7,"x":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
        assert!(Payload::parse(nested(MAX_DEPTH - 1).as_bytes()).is_ok());
        let Err(Malformed::TooDeep(Some(id))) = Payload::parse(nested(MAX_DEPTH).as_bytes()) else {
            panic!("a frame of 129 levels was accepted");
        };
        assert_eq!(id.as_json(), "7");
    }
}
