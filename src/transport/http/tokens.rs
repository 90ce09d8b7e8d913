//! Bearer tokens: reading the list of them, and finding the one that a request shows.

use std::{collections::BTreeSet, io};

use http::HeaderValue;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::invalid;
use crate::{
    Server,
    server::{Caller, Grant},
};

const SHORTEST: usize = 16;

/// Only a digest is kept, so that comparing takes the same time whatever the lengths.
pub struct Token {
    digest: [u8; 32],
    pub caller: Caller,
}

/// Reads entries of the form `NAME TOKEN [GRANT]`, each ended by a line break or a semicolon.
/// An error quotes nothing, since any word may be a token in the wrong place. A proxy has no
/// `server` to check the grants against.
pub fn parse(text: &str, server: Option<&Server>) -> io::Result<Vec<Token>> {
    let mut tokens: Vec<Token> = Vec::new();
    for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        let mistake = |fault| invalid(format!("line {} of the tokens: {fault}", index + 1));
        let entries = match line.split_once('#') {
            Some((before, _)) if before.ends_with(is_token_char) => {
                let fault = "a word has a #; put a space before a comment, and no # in a token";
                return Err(mistake(fault));
            }
            Some((before, _comment)) => before,
            None => line,
        };
        for entry in entries.split(';').filter(|entry| !entry.trim().is_empty()) {
            tokens.push(parse_entry(entry, &tokens, server).map_err(mistake)?);
        }
    }
    if tokens.is_empty() {
        return Err(invalid("the list of tokens is empty; add a line: NAME TOKEN [GRANT]"));
    }
    Ok(tokens)
}

fn parse_entry(
    entry: &str,
    earlier: &[Token],
    server: Option<&Server>,
) -> Result<Token, &'static str> {
    let words: Vec<_> = entry.split_whitespace().collect();
    let (name, secret, grant) = match words[..] {
        [name, secret, ref grant @ ..] => (name, secret, grant),
        _ => ("default", entry.trim(), &[][..]),
    };
    if secret.len() < SHORTEST || !secret.chars().all(is_token_char) {
        return Err("a token is at least 16 letters, digits or -._~+/=, in a line of the form \
                    NAME TOKEN [GRANT]; `openssl rand -hex 32` makes one");
    }
    let digest = Sha256::digest(secret).into();
    let caller = Caller { name: Some(name.into()), grant: parse_grant(grant)? };
    if let Some(server) = server {
        check_tools(secret, &caller.grant, server)?;
    }
    if earlier.iter().any(|other| other.digest == digest || other.caller.name == caller.name) {
        return Err("its name or its token is used already; give each line its own");
    }
    Ok(Token { digest, caller })
}

fn check_tools(secret: &str, grant: &Grant, server: &Server) -> Result<(), &'static str> {
    let is_tool = |name: &str| server.tool_definition(name).is_some();
    // With the name left out, a granted tool is read as the token, and anybody could guess it.
    if is_tool(secret) {
        return Err("a tool's name stands where the token belongs; write NAME TOKEN GRANT");
    }
    match grant {
        Grant::Tools(tools) if !tools.iter().all(|tool| is_tool(tool)) => {
            Err("it is granted a tool that this server lacks; \
                 grant all, read-only, or names from tools/list")
        }
        _ => Ok(()),
    }
}

fn parse_grant(words: &[&str]) -> Result<Grant, &'static str> {
    let names = words.iter().flat_map(|word| word.split(',')).filter(|name| !name.is_empty());
    let names: BTreeSet<_> = names.map(String::from).collect();
    let has = |keyword| names.iter().any(|name| name.eq_ignore_ascii_case(keyword));
    match (has("all"), has("read-only"), names.len()) {
        _ if words.is_empty() => Ok(Grant::Everything),
        (true, _, 1) => Ok(Grant::Everything),
        (_, true, 1) => Ok(Grant::ReadOnly),
        (false, false, 1..) => Ok(Grant::Tools(names)),
        _ => Err("grant one of: all, read-only, or the names of tools"),
    }
}

/// RFC 6750's alphabet.
fn is_token_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-._~+/=".contains(c)
}

/// Which of the tokens an `Authorization` header shows. Every one is compared, in constant time.
pub fn find(tokens: &[Token], authorization: &HeaderValue) -> Option<usize> {
    let (scheme, secret) = authorization.to_str().ok()?.split_once(' ')?;
    let digest = Sha256::digest(secret.trim());
    let found = tokens.iter().enumerate().fold(None, |found, (index, token)| {
        if token.digest.ct_eq(&digest).into() { Some(index) } else { found }
    });
    found.filter(|_| scheme.eq_ignore_ascii_case("bearer"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: &str = "aaaaaaaaaaaaaaaa";
    const B: &str = "bbbbbbbbbbbbbbbb";

    fn callers(text: &str) -> Vec<Caller> {
        parse(text, None).unwrap().into_iter().map(|token| token.caller).collect()
    }

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        let tools = Grant::Tools(["add_note".into(), "echo".into()].into());
        let expected = [("ann", Grant::ReadOnly), ("bo", tools)]
            .map(|(name, grant)| Caller { name: Some(name.into()), grant });
        for text in [
            format!("ann {A} read-only\nbo {B} echo,add_note\n"),
            format!("\u{feff}# a; b\r\n\r\n ann\t{A}  Read-Only # c\r\nbo {B} echo, add_note "),
            format!("ann {A} read-only; bo {B} echo add_note;"),
        ] {
            assert_eq!(callers(&text), expected, "{text}");
        }
        assert_eq!(callers(A)[0].grant, Grant::Everything);
    }

    #[test]
    fn a_mistake_names_its_line_and_never_a_token() {
        for second in [
            "bo short".to_owned(),
            format!("{B} read-only"),
            format!("bo \"{B}\""),
            format!("bo {B}#more read-only"),
            format!("bo {B} read-only,echo"),
            format!("bo {B} ,"),
            format!("bo {A}"),
            format!("ann {B}"),
        ] {
            let error =
                parse(&format!("ann {A}\n{second}"), None).err().expect(&second).to_string();
            assert!(error.starts_with("line 2") && !error.contains(A) && !error.contains(B));
        }
        assert!(parse("# nobody\n", None).is_err());
    }

    #[test]
    fn only_the_exact_token_is_found() {
        let tokens = parse(&format!("ann {A}\nbo {B}"), None).unwrap();
        let find = |header: String| find(&tokens, &header.parse().unwrap());
        assert_eq!(find(format!("bearer  {B}")), Some(1));
        assert_eq!(find(format!("Basic {B}")), None);
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let mut guess = A[..rng.usize(14..=16)].to_owned();
            guess.extend((0..rng.usize(..3)).filter_map(|_| rng.choice(['a', 'A', 'b'])));
            assert_eq!(find(format!("Bearer {guess}")), (guess == A).then_some(0));
        }
    }
}
