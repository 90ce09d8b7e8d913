//! Checks JSON text in one pass, and notes where each value stands.
//!
//! Other parsers hide what a debugger has to see: spellings, repeated keys, and values that only
//! some receivers can decode.

use serde::de::IgnoredAny;
use wide::u8x16;

use super::{
    RawValue, Size,
    tree::{Node, Tree},
};

/// How deeply a frame's objects and arrays may nest, and so how deep a tree goes.
pub const MAX_DEPTH: usize = 128;

/// Which values get a node, since nodes for all may take too much memory. A value gets one while the
/// tree has fewer nodes than the limit for that value.
#[derive(Clone, Copy)]
pub(super) struct NodeLimits {
    /// The limits for values with only objects around them, by depth. None exceeds the one before.
    pub outer: &'static [usize],
    pub others: usize,
}

impl NodeLimits {
    pub const NONE: Self = Self { outer: &[], others: 0 };
    pub const MEMBERS: Self = Self { outer: &[usize::MAX; 2], others: 0 };
    pub const ALL: Self = Self { outer: &[], others: usize::MAX };
}

/// `None` if the text is not JSON.
pub(super) fn parse<'a>(
    text: &'a str,
    nodes: Vec<Node<'a>>,
    limits: NodeLimits,
) -> Option<Tree<'a>> {
    let mut parser = Parser { text, at: 0, tree: Tree { nodes, ..Tree::default() }, limits };
    parser.value(Spelling::default(), 0, true)?;
    parser.peek().is_none().then_some(parser.tree)
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    tree: Tree<'a>,
    limits: NodeLimits,
}

/// How a string is spelled.
#[derive(Clone, Copy, Default)]
struct Spelling<'a> {
    /// What stands between its quotes.
    content: &'a str,
    has_escapes: bool,
    has_lone_surrogate: bool,
}

impl<'a> Parser<'a> {
    #[inline(always)]
    fn value(&mut self, key: Spelling<'a>, depth: usize, is_outer: bool) -> Option<()> {
        let (first, start, index) = (self.peek()?, self.at, self.tree.nodes.len());
        let is_kept = index < self.limits.others
            || is_outer && self.limits.outer.get(depth).is_some_and(|most| index < *most);
        if is_kept {
            self.tree.nodes.push(Node::new(key.content, key.has_escapes));
        }
        let (mut string, mut len, mut is_huge) = (Spelling::default(), 0, false);
        match first {
            b'"' => string = self.string()?,
            b'{' | b'[' if depth >= MAX_DEPTH => self.skip_deep()?,
            b'{' | b'[' => len = self.container(first, depth + 1, is_outer)?,
            b't' | b'f' | b'n' => self.word()?,
            _ => is_huge = is_out_of_range(self.number()?),
        }
        if is_kept {
            let extent = u32::try_from(self.tree.nodes.len() - index).ok()?;
            let node = &mut self.tree.nodes[index];
            (node.raw, node.extent) = (RawValue::of_valid(&self.text[start..self.at]), extent);
            (node.has_escapes, node.len, node.is_out_of_range) = (string.has_escapes, len, is_huge);
            node.has_lone_surrogate = key.has_lone_surrogate || string.has_lone_surrogate;
        }
        Some(())
    }

    /// Reads an object or array, and counts its members or items, which are at this `depth`.
    fn container(&mut self, opener: u8, depth: usize, is_outer: bool) -> Option<u32> {
        self.tree.size.add_container(depth);
        self.at += 1;
        let (is_object, closer) = if opener == b'{' { (true, b'}') } else { (false, b']') };
        if self.take(closer) {
            return Some(0);
        }
        let mut len = 0_u32;
        loop {
            len = len.saturating_add(1);
            let mut key = Spelling::default();
            if is_object {
                key = (self.peek()? == b'"').then(|| self.string())??;
                self.take(b':').then_some(())?;
            }
            self.value(key, depth, is_outer && is_object)?;
            if !self.take(b',') {
                return self.take(closer).then_some(len);
            }
            self.tree.size.values += 1;
        }
    }

    /// Leaves what would overflow the stack to serde_json, which skips it without recursion.
    #[cold]
    fn skip_deep(&mut self) -> Option<()> {
        let rest = &self.text[self.at..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        let inner = Size::of(&rest.as_bytes()[..values.byte_offset()]);
        self.tree.size.values += inner.values;
        self.tree.size.depth = self.tree.size.depth.max(MAX_DEPTH + inner.depth);
        self.at += values.byte_offset();
        Some(())
    }

    #[inline(always)]
    fn string(&mut self) -> Option<Spelling<'a>> {
        let (bytes, start) = (self.text.as_bytes(), self.at + 1);
        let (mut at, mut has_escapes, mut has_lone_surrogate) = (start, false, false);
        loop {
            at += plain_length(&bytes[at..]);
            at += match bytes[at..] {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                _ => {
                    let (letter, length) = unicode_escape(&self.text[at..])?;
                    has_lone_surrogate |= letter.is_none();
                    length
                }
            };
            has_escapes = true;
        }
        self.at = at + 1;
        Some(Spelling { content: &self.text[start..at], has_escapes, has_lone_surrogate })
    }

    fn word(&mut self) -> Option<()> {
        let rest = &self.text[self.at..];
        self.at += ["true", "false", "null"].iter().find(|word| rest.starts_with(**word))?.len();
        Some(())
    }

    fn number(&mut self) -> Option<&'a str> {
        let start = self.at;
        self.take_any(b"-");
        if !self.take_any(b"0") {
            self.digits()?;
        }
        if self.take_any(b".") {
            self.digits()?;
        }
        if self.take_any(b"eE") {
            self.take_any(b"+-");
            self.digits()?;
        }
        Some(&self.text[start..self.at])
    }

    fn digits(&mut self) -> Option<()> {
        let count = self.text.as_bytes()[self.at..].iter().take_while(|it| it.is_ascii_digit());
        let count = count.count();
        self.at += count;
        (count > 0).then_some(())
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Passes over white space, and over this byte if it comes next.
    #[inline(always)]
    fn take(&mut self, wanted: u8) -> bool {
        self.take_any(&[wanted]) || self.peek().is_some() && self.take_any(&[wanted])
    }

    #[inline(always)]
    fn take_any(&mut self, wanted: &[u8]) -> bool {
        let next = self.text.as_bytes().get(self.at);
        let is_next = next.is_some_and(|next| wanted.iter().any(|byte| byte == next));
        self.at += usize::from(is_next);
        is_next
    }
}

fn is_out_of_range(number: &str) -> bool {
    let has_exponent = number.bytes().any(|byte| byte.is_ascii_alphabetic());
    (has_exponent || number.len() > f64::MAX_10_EXP as usize)
        && number.parse().is_ok_and(f64::is_infinite)
}

/// How many bytes come before the next quote, backslash or control character.
#[inline(always)]
fn plain_length(text: &[u8]) -> usize {
    let (blocks, rest) = text.as_chunks();
    for (index, block) in blocks.iter().copied().map(u8x16::from_array).enumerate() {
        let controls = block.min(u8x16::splat(0x1f)).simd_eq(block);
        let ends = (block.simd_eq(b'"') | block.simd_eq(b'\\') | controls).to_bitmask();
        if ends != 0 {
            return size_of::<u8x16>() * index + ends.trailing_zeros() as usize;
        }
    }
    let end = rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..=0x1f));
    size_of_val(blocks) + end.unwrap_or(rest.len())
}

/// The character and the length of the `\u` escape, or pair of them, with which the text starts.
/// Half of a pair is no character.
fn unicode_escape(text: &str) -> Option<(Option<char>, usize)> {
    const LENGTH: usize = r"\u0000".len();
    let unit = |at: usize| {
        let add = |sum: u16, digit: char| Some(sum << 4 | digit.to_digit(16)? as u16);
        text.get(at..at + LENGTH)?.strip_prefix(r"\u")?.chars().try_fold(0, add)
    };
    let units = [unit(0)?].into_iter().chain([LENGTH].into_iter().filter_map(unit));
    let letter = char::decode_utf16(units).next()?.ok();
    Some((letter, LENGTH * letter.map_or(1, char::len_utf16)))
}

/// What the content of a valid string stands for, with U+FFFD for half of a surrogate pair.
pub(super) fn unescape(mut content: &str) -> String {
    let mut text = String::with_capacity(content.len());
    loop {
        let (plain, rest) = content.split_at(plain_length(content.as_bytes()));
        text.push_str(plain);
        let (letter, length) = match rest.as_bytes().get(1) {
            None => return text,
            Some(b'u') => unicode_escape(rest).unwrap_or((None, 2)),
            Some(b'b') => (Some('\u{8}'), 2),
            Some(b'f') => (Some('\u{c}'), 2),
            Some(b'n') => (Some('\n'), 2),
            Some(b'r') => (Some('\r'), 2),
            Some(b't') => (Some('\t'), 2),
            Some(same) => (Some(char::from(*same)), 2),
        };
        text.push(letter.unwrap_or(char::REPLACEMENT_CHARACTER));
        content = &rest[length..];
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::protocol::json::tests::arbitrary;

    #[test]
    fn any_text_is_read_as_serde_json_reads_it() {
        let pieces = r#"{ } [ ] " , : \ \u d83d dcda 0 1 - + . e E 1e999 true nul l é / t"#;
        let pieces = Vec::from_iter(pieces.split(' ').chain([" ", "\n", "\t", "\u{c}", "\0"]));
        let (mut rng, mut verdicts) = (fastrand::Rng::with_seed(2), [0; 3]);
        for round in 0..30_000 {
            let value = arbitrary(&mut rng, round % 4);
            let mut text = if rng.bool() { value.to_string() } else { format!("{value:#}") };
            let at = text.floor_char_boundary(rng.usize(..=text.len()));
            let end = text.floor_char_boundary(at + rng.usize(..3));
            let new: String =
                (0..rng.usize(..4)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            text.replace_range(at..end, &new);

            let tree = Tree::parse(&text).ok();
            assert_eq!(tree.is_some(), serde_json::from_str::<IgnoredAny>(&text).is_ok(), "{text}");
            assert_eq!(tree.is_some(), RawValue::parse(&text).is_ok(), "{text}");
            let whole = tree.as_ref().filter(|tree| tree.is_decodable());
            let decoded = whole.map(|tree| Value::from(&**tree));
            assert_eq!(decoded, serde_json::from_str(&text).ok(), "{text}");
            assert!(tree.iter().all(|tree| tree.size == Size::of(text.as_bytes())), "{text}");
            verdicts[usize::from(tree.is_some()) + usize::from(whole.is_some())] += 1;
        }
        assert!(verdicts.iter().all(|count| *count > 10), "{verdicts:?}");
    }

    #[test]
    fn surrogates_are_read_as_the_standard_library_would() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let units = [0xD83D, 0xDCDA, u16::from(b'\\'), u16::from(b'u'), 0xE9];
            let units: Vec<u16> = (0..rng.usize(..16)).filter_map(|_| rng.choice(units)).collect();
            let spell = |unit: &u16| match char::from_u32((*unit).into()) {
                Some('\\') => r"\\".into(),
                Some(letter) => letter.to_string(),
                None => format!("\\u{unit:x}"),
            };
            let string = format!("\"{}\"", units.iter().map(spell).collect::<String>());
            let (text, expected) =
                (format!("{{{string}:{string}}}"), String::from_utf16_lossy(&units));
            let tree = Tree::parse(&text).unwrap();
            assert_eq!(tree.has_lone_surrogate(), String::from_utf16(&units).is_err(), "{text}");
            assert_eq!(tree.get(&expected).as_str(), Some(&*expected));
        }
    }

    #[test]
    fn any_depth_is_checked_and_measured() {
        let nested = |inner| format!("{}{inner}{}", "[1,".repeat(100_000), "]".repeat(100_000));
        let text = nested("{}");
        assert_eq!(Tree::parse(&text).unwrap().size, Size::of(text.as_bytes()));
        assert!(Tree::parse(&nested("{]")).is_err());
    }
}
