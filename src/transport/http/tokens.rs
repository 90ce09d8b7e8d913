//! Bearer tokens: reading the list of them, and the auth hook that checks them.

use std::{collections::BTreeSet, future::ready, io, sync::Arc};

use futures_util::FutureExt;
use http::{HeaderMap, header::AUTHORIZATION};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{invalid, options::Auth};
use crate::{Caller, Error, Server};

const SHORTEST: usize = 16;

/// Only a digest is kept, so that comparing takes the same time whatever the lengths.
pub struct Token {
    digest: [u8; 32],
    caller: Arc<Caller>,
}

pub fn auth(tokens: Vec<Token>) -> Auth {
    Arc::new(move |head| {
        let found = find(&tokens, &head.headers);
        let caller = found.map(|index| tokens[index].caller.clone()).ok_or_else(|| {
            let (fault, challenge) = match head.headers.get(AUTHORIZATION) {
                Some(_) => ("The token is not valid", r#"Bearer error="invalid_token""#),
                None => ("A token is required", r#"Bearer realm="mcp""#),
            };
            let advice = "send it in the Authorization header, after the word Bearer";
            Error::unauthorized(format!("{fault}; {advice}")).with_challenge(challenge)
        });
        ready(caller).boxed()
    })
}

/// Reads entries of the form `NAME TOKEN [GRANT]`, each ended by a line break or a semicolon.
/// An error quotes nothing, since any word may be a token in the wrong place. A proxy has no
/// `server`, and so no grants.
pub fn parse(text: &str, server: Option<&Server>) -> io::Result<Vec<Token>> {
    let mistake = |line, fault| invalid(format!("line {line} of the tokens: {fault}"));
    let mut entries = Vec::new();
    for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let (text, comment) = text.split_once('#').map_or((text, false), |(text, _)| (text, true));
        if comment && text.ends_with(is_token_char) {
            let fault = "a word has a #; put a space before a comment, and no # in a token";
            return Err(mistake(line, fault));
        }
        let words = text.split(';').map(|entry| Vec::from_iter(entry.split_whitespace()));
        entries.extend(words.filter(|words| !words.is_empty()).map(|words| (line, words)));
    }
    let mut tokens: Vec<Token> = Vec::new();
    for (line, words) in &entries {
        let token = match words[..] {
            [name, secret, ref grant @ ..] => parse_entry(name, secret, grant, server),
            [secret] if entries.len() == 1 => parse_entry("default", secret, &[], server),
            _ => Err("it has one word, which only a sole entry may; write NAME TOKEN [GRANT]"),
        };
        let token = token.map_err(|fault| mistake(*line, fault))?;
        if tokens.iter().any(|it| it.digest == token.digest || it.caller.name == token.caller.name)
        {
            return Err(mistake(
                *line,
                "its name or its token is used already; give each line its own",
            ));
        }
        tokens.push(token);
    }
    if tokens.is_empty() {
        return Err(invalid("the list of tokens is empty; add a line: NAME TOKEN [GRANT]"));
    }
    Ok(tokens)
}

fn parse_entry(
    name: &str,
    secret: &str,
    grant: &[&str],
    server: Option<&Server>,
) -> Result<Token, &'static str> {
    let is_tool = |name: &str| server.is_some_and(|server| server.changes().tool(name).is_some());
    if secret.len() < SHORTEST || !secret.chars().all(is_token_char) {
        return Err("a token is at least 16 letters, digits or -._~+/=, in a line of the form \
                    NAME TOKEN [GRANT]; `openssl rand -hex 32` makes one");
    }
    // With the name left out, a granted tool is read as the token, and anybody could guess it.
    if is_tool(secret) {
        return Err("a tool's name stands where the token belongs; write NAME TOKEN GRANT");
    }
    if name.len() >= SHORTEST && looks_random(name) && !looks_random(secret) {
        return Err("the name and the token seem to be swapped; write NAME TOKEN [GRANT]");
    }
    if is_guessable(secret) {
        return Err("plain words or a few repeated characters stand where the token belongs; \
                    write NAME TOKEN [GRANT], with a token from `openssl rand -hex 32`");
    }
    let caller = parse_grant(Caller::new(name), grant)?;
    match &caller.grant {
        Some(_) if server.is_none() => Err("tap forwards every request as it is, so it cannot \
                                            enforce a token's grant; leave the grant out"),
        Some(grant) if !grant.tools.iter().all(|tool| is_tool(tool)) => {
            Err("it is granted a tool that this server lacks; \
                 grant all, read-only, or names from tools/list")
        }
        _ => Ok(Token { digest: Sha256::digest(secret).into(), caller: caller.into() }),
    }
}

fn parse_grant(caller: Caller, words: &[&str]) -> Result<Caller, &'static str> {
    let names = words.iter().flat_map(|word| word.split(',')).filter(|name| !name.is_empty());
    let names = BTreeSet::from_iter(names);
    let has = |keyword| names.iter().any(|name| name.eq_ignore_ascii_case(keyword));
    match (has("all"), has("read-only"), names.len()) {
        _ if words.is_empty() => Ok(caller),
        (true, _, 1) => Ok(caller),
        (_, true, 1) => Ok(caller.read_only()),
        (false, false, 1..) => Ok(caller.tools(names)),
        _ => Err("grant one of: all, read-only, or the names of tools"),
    }
}

/// Whether letters and digits, or lower and upper case, alternate as they do by chance. Names
/// switch between them only from word to word.
fn looks_random(text: &str) -> bool {
    let is_switch = |[one, next]: &&[u8; 2]| {
        let is_inside_word = one.is_ascii_alphanumeric() && next.is_ascii_alphanumeric();
        is_inside_word && one.is_ascii_digit() != next.is_ascii_digit()
            || one.is_ascii_lowercase() && next.is_ascii_uppercase()
    };
    text.as_bytes().array_windows().filter(is_switch).count() * 5 > text.len()
}

/// Whether this is a name or a filler: mostly letters that can be pronounced, or a few characters
/// over and over.
fn is_guessable(secret: &str) -> bool {
    let lower = secret.to_ascii_lowercase();
    let count = |class: fn(char) -> bool| lower.chars().filter(|c| class(*c)).count();
    let is_vowel = |c| "aeiouy".contains(c);
    let (letters, digits) = (count(|c| c.is_ascii_lowercase()), count(|c| c.is_ascii_digit()));
    let mut consonants = lower.split(|c: char| is_vowel(c) || !c.is_ascii_lowercase());
    let is_words = letters >= 2 * digits
        && count(is_vowel) * 5 >= letters
        && consonants.all(|run| run.len() <= 6)
        && lower.contains(|c| matches!(c, 'g'..='z'))
        && !looks_random(secret);
    is_words || BTreeSet::from_iter(lower.chars().filter(char::is_ascii_alphanumeric)).len() < 4
}

/// RFC 6750's alphabet.
fn is_token_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-._~+/=".contains(c)
}

/// The token in the `Authorization` header, if its scheme is `Bearer`.
pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Which of the tokens an `Authorization` header shows. Every one is compared, in constant time.
fn find(tokens: &[Token], headers: &HeaderMap) -> Option<usize> {
    let digest = Sha256::digest(bearer_token(headers)?);
    tokens.iter().enumerate().fold(None, |found, (index, token)| {
        if token.digest.ct_eq(&digest).into() { Some(index) } else { found }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{NoArgs, Tool};

    const A: &str = "5d1f0c7be2a94f63";
    const B: &str = "9b7e41c0a6d2485f";

    fn server() -> Server {
        let tool = |name| Tool::new(name, "", async |_: NoArgs, _| Ok(()));
        Server::builder("test", "1").with(tool("echo")).with(tool("add_note")).build().unwrap()
    }

    fn grants(callers: impl IntoIterator<Item = Caller>) -> String {
        format!("{:?}", Vec::from_iter(callers.into_iter().map(|it| (it.name, it.grant))))
    }

    fn callers(text: &str) -> String {
        grants(parse(text, Some(&server())).unwrap().iter().map(|it| Caller::clone(&it.caller)))
    }

    #[test]
    fn a_name_or_a_filler_is_never_a_token() {
        for word in [
            "analytics-dashboard",
            "AnalyticsDashboard01",
            "kubernetesoperator",
            "svc_account.2024.prod",
            "s3backup-eu-west-1",
            "CHANGE_ME_BEFORE_USE",
            "correct-horse-battery-staple",
            "--------------------",
            "====+====+====+====",
            "xxxxxxxxxxxxxxxx",
        ] {
            for text in [word.into(), format!("{A} {word}"), format!("ann {word}")] {
                assert!(parse(&text, None).is_err(), "{text}");
            }
        }
        assert!(parse(&format!("{A} deploy-20240101-0001"), None).is_err());
    }

    #[test]
    fn generated_tokens_are_accepted() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..1000 {
            let hex = format!("{:032x}", rng.u128(..));
            let mixed: String = (0..43).map(|_| rng.alphanumeric()).collect();
            let uuid = uuid::Uuid::from_u128(rng.u128(..));
            let text = format!("a {hex}; b {mixed}; analytics-dashboard {uuid}; d {}", &hex[..16]);
            assert!(parse(&text, None).is_ok(), "{text}");
        }
    }

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        let expected =
            grants([Caller::new("ann").read_only(), Caller::new("bo").tools(["add_note", "echo"])]);
        for text in [
            format!("ann {A} read-only\nbo {B} echo,add_note\n"),
            format!("\u{feff}# a; b\r\n\r\n ann\t{A}  Read-Only # c\r\nbo {B} echo, add_note "),
            format!("ann {A} read-only; bo {B} echo add_note;"),
        ] {
            assert_eq!(callers(&text), expected, "{text}");
        }
        assert_eq!(callers(A), grants([Caller::new("default")]));
    }

    #[test]
    fn a_mistake_names_its_line_and_never_a_token() {
        for second in [
            "bo short".to_owned(),
            B.to_owned(),
            "analytics-dashboard".to_owned(),
            format!("{B} read-only"),
            format!("bo \"{B}\""),
            format!("bo {B}#more read-only"),
            format!("bo {B} read-only,echo"),
            format!("bo {B} ,"),
            format!("bo {A}"),
            format!("ann {B}"),
        ] {
            let error = parse(&format!("ann {A}\n{second}"), Some(&server()))
                .err()
                .expect(&second)
                .to_string();
            assert!(error.starts_with("line 2") && !error.contains(A) && !error.contains(B));
        }
        assert!(parse("# nobody\n", None).is_err());
    }

    #[test]
    fn only_the_exact_token_is_found() {
        let tokens = parse(&format!("ann {A}\nbo {B}"), None).unwrap();
        let find = |header: String| {
            find(&tokens, &HeaderMap::from_iter([(AUTHORIZATION, header.parse().unwrap())]))
        };
        assert_eq!(find(format!("bearer  {B}")), Some(1));
        assert_eq!(find(format!("Basic {B}")), None);
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let mut guess = A[..rng.usize(14..=16)].to_owned();
            guess.extend((0..rng.usize(..3)).filter_map(|_| rng.choice(['6', '3', 'b'])));
            assert_eq!(find(format!("Bearer {guess}")), (guess == A).then_some(0));
        }
    }
}
