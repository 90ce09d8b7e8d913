//! How much a value looks like a credential.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::Regex;

use super::{Secret, first_group, name, pattern};

/// From least to most like a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Look {
    /// It stands for a secret or says where one is: `${KEY}`, `***`, a path, a mask. Or it is
    /// the version of a package with such a name, or a time.
    Placeholder,
    /// Any other text.
    Plain,
    /// Letters mixed with digits or symbols, or a PIN, as in a password that a person made up.
    Mixed,
    /// Eight or more such characters that no name is likely to have, as in `Tr0ub4dor`.
    Strong,
    /// Twelve or more letters and digits, as in `test-token-1234` or a UUID.
    Long,
    /// Long and unpronounceable, as a generated key is.
    Random,
    /// The words from which a wallet is recovered. Only a threshold: see [`recovery_phrase`].
    Phrase,
}

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:[^[:alnum:]\x80-\xff]*|\$[A-Z_0-9]+|\{[\w.!:()]*\}|<.*>|<[\w-]+|&(?:lt|\#x3C);.*|%(?:\(\w+\))?[srdv]|%\w+%
            |[\w-]*(?:\.\.\.|\*\*\*+)|[\^~]?\d\d?\.\d\d?\.\d\d?|\d{4}-\d\d-\d\dT[\d:.Z+-]+
            |(?i:true|false|null|nil|none|undefined|x{3,}|\[?redacted\]?|your[a-z]*|(?:[a-z]+[_-])?your[_-][\w-]*))$
        |[$\#]\{[a-zA-Z_][\w.:]*[}\[(\ :-]|\{\{\ ?[\w.$]+[\ }]|^\$\([a-z]+[\ )]|\[masked:|\[match:
        |^(?:~|\.\.?)/|^/(?:[a-z]{2,}|Users|Volumes|Library)(?:/|$)|^[A-Z]:\\",
    )
});
/// Text that may be random and still is no credential: a URL, a file, a key in a store, an account
/// on a blockchain, a digest, a date, a GPG fingerprint, code, a list.
static NO_CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"://|\.[a-z]{2,4}$|^[a-z_-]+[:/][^A-Z]*$|^0x[[:xdigit:]]{40}$|^sha\d+[-:]|^\d{4}-\d\d-\d\d
        |^[0-9A-F]{40}$|^__|^:|[^!-~]|["'(),;<>\[\\\]{}]|=[^=]|::"#,
    )
});
static MIXED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:\S*(?:[a-zA-Z]\d|\d[a-zA-Z]|[!\#$%&*+=?@^~])\S*|\d+)$"));
static SCHEME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?i:bearer|basic|token|bot|api-?key|negotiate)\ +\b"));
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[^\s"'`(),;<>\[\]{}&=\\]{12,}=*"#));

impl Look {
    pub fn of(value: &[u8]) -> Self {
        let digits = value.iter().filter(|byte| byte.is_ascii_digit()).count();
        let may_be_token = value.len() >= 12 && !NO_CREDENTIAL.is_match(value);
        match value {
            _ if PLACEHOLDER.is_match(value) => Self::Placeholder,
            _ if (may_be_token || has_many_symbols(value)) && is_random(value) => Self::Random,
            _ if may_be_token && digits > 1 && value.iter().any(u8::is_ascii_lowercase) => {
                Self::Long
            }
            [_, _, _, _, ..] if MIXED.is_match(value) => match is_strong(value) {
                true => Self::Strong,
                false => Self::Mixed,
            },
            _ => Self::Plain,
        }
    }
}

/// Whether this is hardly a word, or the name of a mailbox or a repository.
pub fn is_strong(word: &[u8]) -> bool {
    let classes = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit];
    let is_one_word = !word.iter().any(|byte| br".+=-/\:;()[]{}<>".contains(byte));
    let is_varied = classes.iter().all(|class| word.iter().any(class))
        || word.iter().skip(1).any(|byte| b"!#$^".contains(byte))
        || is_random(word);
    word.len() >= 8 && is_one_word && is_varied
}

/// Some generators draw on every symbol that needs no escape. A regular expression has as many.
fn has_many_symbols(value: &[u8]) -> bool {
    let symbols = b"!#$%&()*+,-./:;<=>?@[]^_`{|}~".iter().filter(|symbol| value.contains(symbol));
    let is_code = || value.contains(&b'"') || value.windows(3).any(|it| it == b"a-z");
    (32..=128).contains(&value.len()) && symbols.count() >= 10 && !is_code()
}

/// Counts what words and identifiers seldom have: changes between letters and digits, capitals
/// after small letters, long runs of consonants and rare letters.
fn is_random(value: &[u8]) -> bool {
    let (mut oddities, mut length, mut consonants, mut last) = (0, 0, 0, b' ');
    for &byte in value {
        let letter = byte.to_ascii_lowercase();
        let is_consonant = letter.is_ascii_lowercase() && !b"aeiouy".contains(&letter);
        consonants = if is_consonant { consonants + 1 } else { 0 };
        if byte.is_ascii_alphanumeric() {
            let signs = [
                last.is_ascii_alphanumeric() && last.is_ascii_digit() != byte.is_ascii_digit(),
                last.is_ascii_lowercase() && byte.is_ascii_uppercase(),
                consonants > 3,
                b"jqxz".contains(&letter),
            ];
            oddities += signs.into_iter().filter(|sign| *sign).count();
            length += 1;
        }
        last = byte;
    }
    match value {
        // A UUID is more often an id.
        [_, _, _, _, _, _, _, _, b'-', _, _, _, _, b'-', ..] if value.len() == 36 => false,
        // By length alone, so that all values of one generator are taken alike.
        _ if value.iter().all(u8::is_ascii_hexdigit) => length >= 16 && oddities > 0,
        _ => oddities >= 6 && 10 * oddities >= 3 * length,
    }
}

/// Where a credential is, without the name of its scheme, such as `Bearer`.
pub fn after_scheme(text: &[u8], at: Range<usize>) -> Range<usize> {
    at.start + SCHEME.find(&text[at.clone()]).map_or(0, |scheme| scheme.end())..at.end
}

/// The recovery phrase that starts at `from` or after the signs there, if the threshold allows one.
/// It has twelve or more words of BIP 39, whose list lacks the commonest words of sentences.
pub fn recovery_phrase(text: &[u8], from: usize, threshold: Look) -> Option<Range<usize>> {
    static PHRASE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:\ is|\ words)?\W{0,12}([a-z]{3,8}(?:(?:,?\ |,)[a-z]{3,8}){11,24})\b")
    });
    static SENTENCE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\b(?:the|and|for|with|from|was|are|not|her|his|its)\b"));
    let rest = matches!(threshold, Look::Plain | Look::Phrase).then(|| &text[from..])?;
    let at = first_group(&PHRASE.captures(rest)?)?;
    (!SENTENCE.is_match(&rest[at.clone()])).then(|| from + at.start..from + at.end)
}

/// The value at `whole` if its look reaches the threshold, or else the parts of it that do.
pub fn judge(text: &[u8], whole: Range<usize>, name: &[u8], threshold: Look) -> Vec<Secret> {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[a-zA-Z][\w.@-]*:([^\s/:]\S*)$"));
    let at = after_scheme(text, whole.clone());
    let look = Look::of(&text[at.clone()]);
    if look >= threshold || at != whole && look >= Look::Mixed {
        return vec![Secret::new(text, at, name)];
    }
    if let Some(at) = recovery_phrase(text, whole.start, threshold) {
        return vec![Secret::new(text, at, name)];
    }
    let password = LOGIN.captures(&text[at.clone()]).and_then(|login| first_group(&login));
    if let Some(password) = password.filter(|_| name::takes_login(name)) {
        return judge(text, at.start + password.start..at.end, b"password", Look::Mixed);
    }
    WORD.find_iter(&text[at.clone()])
        .filter(|word| Look::of(word.as_bytes()) >= threshold.max(Look::Long))
        .map(|word| Secret::new(text, at.start + word.start()..at.start + word.end(), name))
        .collect()
}
