//! What the name of a key, header, variable or option says about its value.

use std::{iter, ops::Range, sync::LazyLock};

use regex::bytes::Regex;

use super::{look::Look, pattern};

/// A longer name is judged by its end.
pub const MAX_NAME: usize = 64;

/// Every name of a secret has one of these in it. Each is spelled out in three letter cases, as
/// that is searched for many times faster than a pattern that ignores case. The fast search takes
/// at most 64 spellings.
static WORDS: LazyLock<Regex> = LazyLock::new(|| {
    let words = "pass pwd secret token key auth cookie cred bearer jwt sig sess mnemonic seed \
                 phrase psk otp cvv cvc";
    let words = words.split(' ');
    let cases = |word: &str| {
        [word.into(), word.to_uppercase(), word[..1].to_uppercase() + &word[1..]].join("|")
    };
    let others = "_PAT|_PW|_pw|SecureS|_codes|Codes|e_verifier";
    pattern(&format!("{}|{others}", Vec::from_iter(words.map(cases)).join("|")))
});

/// In snake case, names that say which secret is meant or where it is, and names of public values.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|_)(?:(?:u?u?id|kid|arn|name|file|path|dir|sock|ur[il]|type|hash|sha\d*|digest|etag|ref
            |fingerprint|address|mint|version|method|title|description|message|format|pattern)s?
          |(?:page|paging|pagination|next|prev|previous|continuation|cursor|progress|sync|delta|skip
            |resume|public|pub|publishable|primary|foreign|partition|sort|row|cache|object|s3|host
            |idempotency|dedupe?)_?(?:token|key)s?)$
        |(?:^|_)(?:no|is|has|use|ask|show|requires?)_(?:pass|secret|api)",
    )
});

/// Names in snake case, each with how its value has to look to be masked. The first match counts.
static THRESHOLDS: LazyLock<[(Regex, Look); 5]> = LazyLock::new(|| {
    let always = r"pass_?(?:word|wd|phrase|code)s?|secret|api_?(?:key|token)s?|(?:^|_)(?:pwd|psk
        |cv[cv]|secure_string|(?:recovery|backup)_codes
        |(?:seed|recovery|backup|mnemonic|wallet)_?phrase|wallet_?(?:seed|mnemonic)
        |(?:private|secret|secret_access|signing|encryption|master)_?keys?
        |(?:access|auth|bearer|refresh|id|session|bot|private)_?tokens?|(?:db|database|mysql|pg
        |postgres|redis|mongo|smtp|mail|ftp|ssh|admin|root|user|auth|store|key)_?(?:pass|pwd?))";
    let likely = r"secrets|(?:^|_)(?:pass|pw|t?otp|credentials?|creds
        |(?:access|account|app|application|auth|hue|license|state|subscription)_?key)";
    let maybe = r"tokens?|(?:^|_)(?:o?auth|authorization|cookies?|sig|jwt|bearer|pat|code_verifier)
        |sess(?:ion)?_?id";
    let end = r"(?:_?\d+|_(?:base|value|string|b64|hex|pem|prod|test|dev|confirm|confirmation))?$";
    [
        (format!("(?:{always}){end}"), Look::Plain),
        (format!("(?:{likely}){end}"), Look::Mixed),
        (format!("(?:{maybe}){end}"), Look::Long),
        (format!("(?:{always}|{likely}|{maybe}|(?:^|_)(?:keys?|signature))(?:_|$)"), Look::Random),
        (format!("(?:mnemonic|seed|phrase)(?:_words)?{end}"), Look::Phrase),
    ]
    .map(|(text, look)| (pattern(&text), look))
});

/// The least that a value under this name has to look like to be masked; `None` if the name is not
/// that of a secret.
pub fn threshold(name: &[u8]) -> Option<Look> {
    if is_user_option(name) {
        return Some(Look::Random);
    }
    let snake_case = WORDS.is_match(name).then(|| snake_case(name))?;
    let (_, look) = THRESHOLDS.iter().find(|(pattern, _)| pattern.is_match(&snake_case))?;
    // Data is full of keys, but a variable with such a name holds a credential.
    let look = if name.ends_with(b"_KEY") { Look::Long.min(*look) } else { *look };
    let is_secret_id = snake_case.ends_with(b"secret_id") || is_session_id(&snake_case);
    (is_secret_id || !HARMLESS.is_match(&snake_case)).then_some(look)
}

/// Whether a value of this name may be `user:password`.
pub fn takes_login(name: &[u8]) -> bool {
    is_user_option(name) || snake_case(name).ends_with(b"auth")
}

fn is_user_option(name: &[u8]) -> bool {
    matches!(name, b"-u" | b"--user")
}

/// Unlike keys and tokens, passwords are made up by people, and need not look random.
pub fn mentions_password(text: &[u8]) -> bool {
    text.windows(5).any(|word| word.eq_ignore_ascii_case(b"passw"))
}

pub fn is_session_id(name: &[u8]) -> bool {
    snake_case(name).ends_with(b"session_id")
}

/// Whether a member of this name holds no secret even in an object that has a secret's name.
pub fn is_harmless(name: &[u8]) -> bool {
    HARMLESS.is_match(&snake_case(name))
}

/// The next name of a secret in the text, with its threshold.
pub fn find_at(text: &[u8], mut from: usize) -> Option<(Range<usize>, Look)> {
    loop {
        let word = WORDS.find_at(text, from)?.start();
        let before = text[from..word].iter().rev().take_while(|byte| is_name_byte(byte));
        let mut start = word - before.count();
        // The `n` of `\n` is no part of a name.
        start += usize::from(start < word && text[..start].ends_with(b"\\"));
        from = word + text[word..].iter().take_while(|byte| is_name_byte(byte)).count();
        if let Some(look) = threshold(&text[start..from]) {
            return Some((start..from, look));
        }
    }
}

pub fn is_name_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

fn snake_case(name: &[u8]) -> Vec<u8> {
    let name = &name[name.len().saturating_sub(MAX_NAME)..];
    let mut snake_case = Vec::with_capacity(2 * name.len());
    for (before, byte) in iter::once(&b'_').chain(name).zip(name) {
        if byte.is_ascii_uppercase() && before.is_ascii_lowercase() {
            snake_case.push(b'_');
        }
        snake_case.push(if byte.is_ascii_alphanumeric() {
            byte.to_ascii_lowercase()
        } else {
            b'_'
        });
    }
    snake_case
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_words_are_few_enough_for_the_fast_search() {
        assert!(super::WORDS.as_str().split('|').count() <= 64);
    }
}
