//! Parsed JSON that borrows from its text. A frame is parsed once, and everybody looks into that.

use std::{
    fmt,
    hash::{Hash, Hasher},
    iter,
    num::NonZeroU32,
    ops::Deref,
    sync::OnceLock,
};

use ref_cast::{RefCastCustom, ref_cast_custom};
use serde::{Serialize, Serializer, de::IgnoredAny};
use serde_json::{Number, Value};

use super::{
    Kind, RawValue, Size, canonical_number,
    parser::{NodeLimits, parse, unescape},
};

/// JSON text and its values. It dereferences to the outermost one.
#[derive(Clone, Debug, Default)]
pub struct Tree<'a> {
    pub(super) nodes: Vec<Node<'a>>,
    pub size: Size,
}

impl<'a> Tree<'a> {
    /// Parses a frame. If its `size` has too many values, the tree is not whole: it has the first
    /// values, and the members of the envelope, of its params or result, and of their objects.
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        /// Enough for most frames. Each level has room left when the deeper ones have none.
        const USUAL: NodeLimits =
            NodeLimits { outer: &[80_000, 80_000, 60_000, 40_000], others: 20_000 };
        const USUAL_BYTES_PER_NODE: usize = 12;
        // A long frame is often one long string.
        let capacity = (text.len() / USUAL_BYTES_PER_NODE).min(1000);
        let tree = Self::parse_within(text, capacity, USUAL)?;
        if tree.nodes.len() < USUAL.others || tree.size.has_too_many_values() {
            return Ok(tree);
        }
        let values = tree.size.values;
        drop(tree);
        Self::parse_within(text, values, NodeLimits::ALL)
    }

    /// The whole tree of a value, however large.
    pub fn of(value: &'a RawValue) -> Self {
        Self::parse_within(value.get(), 1, NodeLimits::ALL).unwrap_or_default()
    }

    /// Shows `look` a value as a tree.
    pub fn with_value<T>(value: &Value, look: impl FnOnce(&Json<'_>) -> T) -> T {
        look(&Tree::of(RawValue::of_valid(&value.to_string())))
    }

    /// `capacity` is a guess at the number of nodes.
    pub(super) fn parse_within(
        text: &'a str,
        capacity: usize,
        limits: NodeLimits,
    ) -> serde_json::Result<Self> {
        parse(text, Vec::with_capacity(capacity), limits).ok_or_else(|| {
            // serde_json says what is wrong, and where.
            let error = serde_json::from_str::<IgnoredAny>(text).err();
            error.unwrap_or_else(|| serde::de::Error::custom("it is not JSON"))
        })
    }

    pub fn place(&self, inner: &Json<'a>) -> Option<Place> {
        let index = u32::try_from(self.nodes.element_offset(&inner.0[0])?).ok()?;
        NonZeroU32::new(index).map(Place)
    }

    pub fn at(&self, Place(index): Place) -> Option<&Json<'a>> {
        Children(self.nodes.get(index.get() as usize..)?).next()
    }
}

/// Where a member or item is in its tree, for an owner of the tree to keep.
#[derive(Clone, Copy, Debug)]
pub struct Place(NonZeroU32);

impl<'a> Deref for Tree<'a> {
    type Target = Json<'a>;

    fn deref(&self) -> &Json<'a> {
        if self.nodes.is_empty() { Json::null() } else { Json::of(&self.nodes) }
    }
}

/// One value and, in an object, its key.
#[derive(Clone, Debug)]
pub(super) struct Node<'a> {
    /// As it is spelled, without its quotes.
    key: &'a str,
    key_has_escapes: bool,
    pub raw: &'a RawValue,
    pub has_escapes: bool,
    pub has_lone_surrogate: bool,
    pub is_out_of_range: bool,
    /// How many nodes the value takes: this one, and those of all that it holds.
    pub extent: u32,
    pub len: u32,
    /// The key and the string without their escapes, once either is asked for.
    unescaped: OnceLock<Box<[String; 2]>>,
}

impl<'a> Node<'a> {
    pub const fn new(key: &'a str, key_has_escapes: bool) -> Self {
        Self {
            key,
            key_has_escapes,
            raw: RawValue::NULL,
            has_escapes: false,
            has_lone_surrogate: false,
            is_out_of_range: false,
            extent: 1,
            len: 0,
            unescaped: OnceLock::new(),
        }
    }

    fn key(&self) -> &str {
        if self.key_has_escapes { &self.unescaped()[0] } else { self.key }
    }

    fn content(&self) -> Option<&'a str> {
        self.raw.get().strip_prefix('"')?.strip_suffix('"')
    }

    fn as_str(&self) -> Option<&str> {
        if self.has_escapes { Some(&self.unescaped()[1]) } else { self.content() }
    }

    #[cold]
    fn unescaped(&self) -> &[String; 2] {
        let spelled = [self.key, self.content().unwrap_or_default()];
        self.unescaped.get_or_init(|| spelled.map(unescape).into())
    }
}

/// One value of a [`Tree`]. Looking up what is not there gives null.
#[derive(RefCastCustom)]
#[repr(transparent)]
pub struct Json<'a>([Node<'a>]);

impl<'a> Json<'a> {
    /// `nodes` start with the value's own, and so are never empty.
    #[ref_cast_custom]
    const fn of<'n>(nodes: &'n [Node<'a>]) -> &'n Self;

    pub fn null() -> &'static Json<'static> {
        static NULL: [Node<'_>; 1] = [Node::new("", false)];
        Json::of(&NULL)
    }

    pub fn empty_object() -> &'static Json<'static> {
        static EMPTY: [Node<'_>; 1] = {
            let mut node = Node::new("", false);
            node.raw = RawValue::of_valid("{}");
            [node]
        };
        Json::of(&EMPTY)
    }

    /// The value as it was spelled.
    pub fn raw(&self) -> &'a RawValue {
        self.0[0].raw
    }

    pub fn kind(&self) -> Kind {
        Kind::of(self.raw())
    }

    pub fn is_null(&self) -> bool {
        self.kind() == Kind::Null
    }

    pub fn is_string(&self) -> bool {
        self.kind() == Kind::String
    }

    pub fn is_object(&self) -> bool {
        self.kind() == Kind::Object
    }

    pub fn is_true(&self) -> bool {
        self.raw().get() == "true"
    }

    /// The value, unless it is null.
    pub fn given(&self) -> Option<&Self> {
        (!self.is_null()).then_some(self)
    }

    /// A string's text, with U+FFFD for half of a surrogate pair.
    pub fn as_str(&self) -> Option<&str> {
        self.0[0].as_str()
    }

    /// The first character of a string. Unless that is escaped, the rest is not decoded.
    pub fn initial(&self) -> Option<char> {
        match self.0[0].content()?.chars().next()? {
            '\\' => self.as_str()?.chars().next(),
            letter => Some(letter),
        }
    }

    /// A number, if it is spelled as one of this type can be.
    pub fn number<T: std::str::FromStr>(&self) -> Option<T> {
        (self.kind() == Kind::Number).then(|| self.raw().get().parse().ok())?
    }

    pub fn get(&self, key: &str) -> &Self {
        self.member(key).unwrap_or(Json::null())
    }

    /// Of repeated keys the last counts, as in most JSON parsers.
    #[inline]
    pub fn member(&self, key: &str) -> Option<&Self> {
        self.members().filter(|(own, _)| *own == key).last().map(|(_, member)| member)
    }

    /// The members of an object in the order written, repeated keys included.
    pub fn members(&self) -> impl Iterator<Item = (&str, &Self)> + Clone {
        let object = if self.is_object() { self } else { Json::null() };
        object.children().map(|member| (member.key(), member))
    }

    /// The items of an array.
    pub fn items(&self) -> Children<'_, 'a> {
        if self.kind() == Kind::Array { self.children() } else { Children(&[]) }
    }

    /// The members or the items.
    pub fn children(&self) -> Children<'_, 'a> {
        Children(&self.0[1..])
    }

    /// How many members or items it has.
    pub fn len(&self) -> usize {
        self.0[0].len as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The key under which the value stands in its object.
    pub fn key(&self) -> &str {
        self.0[0].key()
    }

    /// The value and all that it holds, outermost first.
    pub fn all(&self) -> impl Iterator<Item = &Self> {
        self.0.iter().enumerate().map(|(at, node)| Self::of(&self.0[at..][..node.extent as usize]))
    }

    /// How many values [`Json::all`] gives.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Whether any key or string in it holds half of a surrogate pair.
    pub fn has_lone_surrogate(&self) -> bool {
        self.0.iter().any(|node| node.has_lone_surrogate)
    }

    /// Whether any number in it is one such as `1e999`.
    pub fn has_number_out_of_range(&self) -> bool {
        self.0.iter().any(|node| node.is_out_of_range)
    }

    /// Whether strict parsers take it.
    pub fn is_decodable(&self) -> bool {
        !self.has_lone_surrogate() && !self.has_number_out_of_range()
    }
}

/// The members or items of a value.
#[derive(Clone)]
pub struct Children<'n, 'a>(&'n [Node<'a>]);

impl<'n, 'a> Iterator for Children<'n, 'a> {
    type Item = &'n Json<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.split_off(..self.0.first()?.extent as usize).map(Json::of)
    }
}

impl fmt::Debug for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.raw().get())
    }
}

/// Spellings of one value have one hash, unless their members are in another order.
impl Hash for Json<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let keys = iter::once("").chain(self.0[1..].iter().map(Node::key));
        for (key, value) in keys.zip(self.all()) {
            (key, value.kind() as u8).hash(state);
            match value.kind() {
                Kind::Object | Kind::Array => value.count().hash(state),
                Kind::String => value.as_str().hash(state),
                Kind::Number => canonical_number(value.raw().get()).hash(state),
                Kind::Null | Kind::Boolean => value.is_true().hash(state),
            }
        }
    }
}

/// A number that is out of range becomes null.
impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.kind() {
            Kind::Object => serializer.collect_map(self.members()),
            Kind::Array => serializer.collect_seq(self.items()),
            Kind::Boolean => self.is_true().serialize(serializer),
            // The copy is not kept, as the serializer makes its own.
            Kind::String if self.0[0].has_escapes => {
                self.0[0].content().map(unescape).serialize(serializer)
            }
            Kind::String => self.as_str().serialize(serializer),
            Kind::Number | Kind::Null => self.number::<Number>().serialize(serializer),
        }
    }
}

impl From<&Json<'_>> for Value {
    fn from(json: &Json<'_>) -> Self {
        serde_json::to_value(json).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::hash::BuildHasher;

    use super::*;
    use crate::protocol::json::MAX_VALUES;

    #[test]
    fn a_value_has_one_hash_however_it_is_spelled_and_wherever_it_stands() {
        let text = r#"{"a":[1,"é",{"k":null}], "b":[1.0, "\u00e9", {"\u006b":null}],
            "c":[1,"é",{"K":null}], "d":["1","é",{"k":null}], "e":[[1],"é",{"k":null}]}"#;
        let (tree, hasher) = (Tree::parse(text).unwrap(), foldhash::quality::FixedState::default());
        let same = |key| hasher.hash_one(tree.get(key)) == hasher.hash_one(tree.get("a"));
        assert_eq!(["b", "c", "d", "e"].map(same), [true, false, false, false]);
    }

    #[test]
    fn of_too_many_values_the_first_and_the_outer_ones_are_kept() {
        let rows = "0,".repeat(MAX_VALUES);
        let result = format!(r#"{{"a":[[5]],"rows":[{rows}0],"b":[6],"_meta":{{"c":7}}}}"#);
        let text = format!(r#"{{"result":{result},"id":8}}"#);
        let tree = Tree::parse(&text).unwrap();
        assert!(tree.size.has_too_many_values() && tree.count() < MAX_VALUES / 10);
        let result = tree.get("result");
        let kept = [result.get("a"), result.get("b"), result.get("_meta"), tree.get("id")];
        assert_eq!(kept.map(|it| Value::from(it).to_string()), ["[[5]]", "[]", r#"{"c":7}"#, "8"]);

        let text = format!(r#"{{"result":{{{}"":0}},"id":8}}"#, r#""":0,"#.repeat(MAX_VALUES));
        let tree = Tree::parse(&text).unwrap();
        assert!(tree.count() < MAX_VALUES / 10 && tree.get("id").number() == Some(8));
    }
}
