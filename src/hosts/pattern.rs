//! The regular expressions that one host's engine takes and another's refuses. Only the constructs
//! in which they are known to differ are looked for.

use std::{iter::Peekable, str::CharIndices};

/// Something about a pattern that a host refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Syntax {
    #[error("with lookaround")]
    Lookaround,
    /// With its `re` module.
    #[error(r"that Python cannot compile, such as one with `\p{{L}}`")]
    NotPython,
    /// With the `u` flag, which validators of JSON Schema set.
    #[error(r"that JavaScript cannot compile, such as one with `\_` or `(?P<`")]
    NotJavaScript,
}

const NEITHER: &[Syntax] = &[Syntax::NotPython, Syntax::NotJavaScript];

impl Syntax {
    pub fn is_in(self, pattern: &str) -> bool {
        let mut scanner = Scanner { pattern, chars: pattern.char_indices().peekable(), groups: 0 };
        while let Some(found) = scanner.next() {
            if found.contains(&self) {
                return true;
            }
        }
        scanner.groups != 0 && NEITHER.contains(&self)
    }
}

struct Scanner<'a> {
    pattern: &'a str,
    chars: Peekable<CharIndices<'a>>,
    /// How many are open.
    groups: isize,
}

impl Scanner<'_> {
    /// Reads one character, escape or class, and says what is wrong with it.
    fn next(&mut self) -> Option<&'static [Syntax]> {
        let (at, c) = self.chars.next()?;
        let rest = &self.pattern[at + c.len_utf8()..];
        self.groups += isize::from(c == '(') - isize::from(c == ')');
        Some(match c {
            '\\' => self.escape(false),
            '[' => self.class(),
            '(' => group(rest),
            ')' if self.groups < 0 => NEITHER,
            ']' => &[Syntax::NotJavaScript],
            '*' | '+' | '?' if at == 0 => NEITHER,
            '*' | '+' | '?' if rest.starts_with('+') => &[Syntax::NotJavaScript],
            _ => &[],
        })
    }

    /// Reads what follows a backslash.
    fn escape(&mut self, in_class: bool) -> &'static [Syntax] {
        let Some((_, c)) = self.chars.next() else { return NEITHER };
        let has_braces = self.chars.peek().is_some_and(|(_, next)| *next == '{');
        match c {
            'p' | 'P' | 'u' if has_braces => &[Syntax::NotPython],
            'c' | 'k' => &[Syntax::NotPython],
            '-' if in_class => &[],
            '0'..='9' => &[],
            _ if r"bBdDsSwWfnrtvux^$\.*+?()[]{}|/".contains(c) => &[],
            'A' | 'Z' | 'a' | 'N' | 'U' | 'z' => &[Syntax::NotJavaScript],
            _ if c.is_ascii_alphabetic() => NEITHER,
            _ => &[Syntax::NotJavaScript],
        }
    }

    /// Reads up to the end of a class.
    fn class(&mut self) -> &'static [Syntax] {
        let mut found: &[Syntax] = &[];
        while let Some((at, c)) = self.chars.next() {
            let fault = match (c, &self.pattern.as_bytes()[at + 1..]) {
                (']', _) => return found,
                // A range cannot start with a set of characters.
                ('\\', [b'd' | b's' | b'w', b'-', end, ..]) if *end != b']' => NEITHER,
                ('\\', _) => self.escape(true),
                _ => &[],
            };
            if !fault.is_empty() {
                found = if found.is_empty() || found == fault { fault } else { NEITHER };
            }
        }
        NEITHER
    }
}

/// What is wrong with the group whose content starts so.
fn group(content: &str) -> &'static [Syntax] {
    let flags = content.trim_start_matches(|c: char| c == '?' || c.is_ascii_lowercase());
    match content.as_bytes() {
        [b'?', b'=' | b'!', ..] | [b'?', b'<', b'=' | b'!', ..] => &[Syntax::Lookaround],
        [b'?', b'<', ..] => &[Syntax::NotPython],
        [b'?', ..] if !flags.starts_with([':', '-']) => &[Syntax::NotJavaScript],
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::Syntax::{self, *};

    fn found(pattern: &str) -> Vec<Syntax> {
        [Lookaround, NotPython, NotJavaScript].into_iter().filter(|it| it.is_in(pattern)).collect()
    }

    #[test]
    fn each_engine_is_told_only_of_what_it_refuses() {
        let cases: [(&[Syntax], &[&str]); 5] = [
            (&[], &[r"^(?:[a-z\-\]]+\.)+\d{2,}$", r"[(?=]\(?=", r"\\p{2}", r"[\w.-]\/é", r"[\w-]"]),
            (&[Lookaround], &[r"^(?!\.)a", "(?<=a)b"]),
            (&[NotPython], &[r"^[\p{L} ]+$", "(?<year>a)", r"\u{1F600}"]),
            (&[NotJavaScript], &[r"a\-b", r"[\_]", "(?P<id>a)", "(?i)a", r"\Aa\Z", "a++", "a]"]),
            (&[NotPython, NotJavaScript], &["[a", "(a", "a)(", r"[\w-.]", r"\h", "*.txt", "\\"]),
        ];
        for (expected, patterns) in cases {
            patterns.iter().for_each(|pattern| assert_eq!(found(pattern), expected, "{pattern}"));
        }
    }

    #[test]
    fn an_escaped_text_has_no_fault_and_no_text_breaks_the_scanner() {
        let mut rng = fastrand::Rng::with_seed(14);
        let letters = Vec::from_iter(r"\[](){}?=!<p*+wé".chars());
        for _ in 0..5000 {
            let text: String = (0..rng.usize(..8)).filter_map(|_| rng.choice(&letters)).collect();
            found(&text);
            assert_eq!(found(&regex::escape(&text)), [], "{text}");
        }
    }
}
