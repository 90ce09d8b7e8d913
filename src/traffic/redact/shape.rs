//! Secrets that their shape gives away, under any name. gitleaks is the reference for the tokens.

use std::{mem, ops::Range, sync::LazyLock};

use memchr::memmem;
use regex::bytes::Regex;
use wide::u8x16;

use super::{
    Secret, encoded, first_group, login,
    look::{Look, judge},
    pattern,
};

/// How much other text may stand between two lines of a private key, as a logger's prefix does.
const MAX_LINE_PREFIX: usize = 160;

/// No token of the shapes below is shorter, with its prefix.
const SHORTEST_TOKEN: usize = 19;

/// The name of the mask, how the group that matches has to look, and the pattern.
const SHAPES: [(&str, Look, &str); 8] = [
    // A prefix that also starts ordinary names, such as `sk-learn-pipeline-example`.
    (
        "token",
        Look::Mixed,
        r"\b((?:sk-|[sr]k_(?:live|test|prod)_|whsec_|github_pat_|xox[a-z][-.]|xapp-|xkeysib-|GOCSPX-
            |gl(?:pat|dt|rtr?|wt|ptt|cbt|ft|oas|soat|imt|agent|ffct)-|glsa_|do[opr]_v1_|shp(?:at|ca|pa|ss)_
            |pypi-AgE|pscale_|sntry[su]_|lin_api_|PMA[KT]-|HRKU-|AGE-SECRET-KEY-|ops_eyJ|sq0[a-z]{3}-
            |SG\.|hv[sb]\.|dp\.[ps]t\.|dt0c01\.|ya29\.|sha256~|dckr_[op]at_|tskey-|tvly-|nvapi-|pcsk_
            |lsv2_|figd_|sb_secret_|shippo_|duffel_|tgp_v1_|llx-|NRAK-|SWM(?:TKN|KEY)-1-|BBDC-|1//0
            |sbp_v0_|bedrock-api-key-)[\w-]{16,}(?:\.[\w-]{9,})*)",
    ),
    (
        "token",
        Look::Plain,
        r"\b((?:gh[pousr]_|npm_|hf_|gsk_|ntn_|pnu_|glc_|sgp_|sbp_|fo1_|pul-|pplx-|xai-|rubygems_|AKCp
            |rdme_|r8_|EZAK|nfp_|vcp_|cf[au]t_|ph[sx]_|sq[apu]_|ATBB|CLOJARS_|atlasv1\.)[[:alnum:]]{30,}
            |(?:A[KS]IA[0-9A-Z]{16}|dapi[0-9a-f]{32})\b|AIza[\w-]{35}|GR1348941[\w-]{20}
            |(?:AT[AC]TT3|ABSK|fm2_|eyJrIjoi|sl\.(?:u\.)?)[\w+/=-]{64,})",
    ),
    ("token", Look::Plain, r"(?:\b|_)(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)"),
    // A password's hash, as `crypt` writes it, from which a weak password can be found.
    (
        "password_hash",
        Look::Plain,
        r"(\$(?:[156]|2[abxy]|g?y|apr1|argon2\w+|scrypt|pbkdf2[\w-]*)\$[\w./+=,$]{22,})",
    ),
    (
        "token",
        Look::Long,
        r"(?:hooks\.slack\.com/[a-z]+|/api/webhooks|/IncomingWebhook|api\.telegram\.org
            |infura\.io(?:/ws)?/v3|alchemy\.com/v2)/([\w:/-]+)",
    ),
    // These names mean a credential only in a query, as OAuth's `code` does.
    ("code", Look::Random, r"[?&](?:code|appid)=([\w.~%+/-]{16,}=*)"),
    // A key that curl is given as the user.
    ("token", Look::Random, r#"\ -u\ ['"]?([\w-]+):"#),
    // The marks inside the tokens of Telegram's bots and of Microsoft Entra.
    ("token", Look::Random, r"(?::AA|[78]Q~)([\w~.-]{31,34})(?:[^\w+/-]|$)"),
];

/// Whether the text, or a string inside it, may hold a token, a command with a password, a JSON
/// Web Key, a request state, a key of PuTTY's or text in base64.
pub fn may_occur(text: &[u8]) -> bool {
    static TOKENS: LazyLock<Regex> =
        LazyLock::new(|| pattern(&SHAPES.map(|(.., shape)| shape.replace(r"\b", "")).join("|")));
    static OTHERS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!("{}|kty|requestState|Private-Lines", login::COMMAND_HINTS))
    });
    // Most long words are the protocol's own keys, and it is only their prefix that makes them long.
    let is_own = |word: &[u8]| {
        word.strip_prefix(b"io.modelcontextprotocol/").is_some_and(|it| it.len() < SHORTEST_TOKEN)
    };
    let mut words = long_words(text).filter(|word| !is_own(word));
    OTHERS.is_match(text) || words.any(|word| TOKENS.is_match(word) || encoded::may_be_in(word))
}

/// The runs without a blank or a quote that are long enough for a token. They are found a block of
/// text at a time, whereas a search for so many prefixes would stop at every few letters.
fn long_words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    const BLOCK: usize = size_of::<u8x16>();
    let ((blocks, rest), mut last) = (text.as_chunks(), [b' '; BLOCK]);
    last[..rest.len()].copy_from_slice(rest);
    let (mut next, mut start) = (0, 0);
    std::iter::from_fn(move || {
        while next <= blocks.len() {
            let (block, at) = (u8x16::from_array(*blocks.get(next).unwrap_or(&last)), next * BLOCK);
            next += 1;
            let gaps = block.min(u8x16::splat(b'"')).simd_eq(block).to_bitmask();
            let Some(last_gap) = gaps.checked_ilog2() else { continue };
            // A word between two gaps of one block is too short.
            let end = at + gaps.trailing_zeros() as usize;
            let start = mem::replace(&mut start, at + last_gap as usize + 1);
            if end - start >= SHORTEST_TOKEN {
                return Some(&text[start..end]);
            }
        }
        None
    })
}

pub fn find(text: &[u8]) -> Vec<Secret> {
    static PATTERNS: LazyLock<[Regex; SHAPES.len()]> =
        LazyLock::new(|| SHAPES.map(|(.., shape)| pattern(shape)));
    let mut found = private_keys(text, &mut false);
    if !may_occur(text) {
        return found;
    }
    for (pattern, (name, look, _)) in PATTERNS.iter().zip(SHAPES) {
        let values = pattern.captures_iter(text).filter_map(|groups| first_group(&groups));
        found.extend(values.flat_map(|at| judge(text, at, name.as_bytes(), look)));
    }
    found.extend(login::in_commands(text));
    found
}

/// The body of each private key in the text, as PEM or PuTTY writes it. `is_open` says whether a key
/// has begun and not ended, before the text and after it: on stderr, each line is an entry.
pub fn private_keys(text: &[u8], is_open: &mut bool) -> Vec<Secret> {
    /// A header, a footer, a run of base64, or a last line that is short.
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"BEGIN\ [A-Z\ ]*PRIVATE\ KEY|Private-Lines|-----END|Private-MAC
            |(?:[\w+/]-?){15,}[\w+/]=*|(?m:^)[\w+/]+=*(?mR:$)",
        )
    });
    let (mut bodies, mut last_end) = (Vec::<Range<usize>>::new(), 0);
    let has = |header: &str| memmem::find(text, header.as_bytes()).is_some();
    let has_key = *is_open || has("PRIVATE KEY") || has("Private-Lines");
    for part in has_key.then(|| PARTS.find_iter(text)).into_iter().flatten() {
        let (gap, bytes) = (&text[last_end..part.start()], part.as_bytes());
        // Code that only names a header goes on with other text, and has no footer.
        *is_open &= gap.len() <= MAX_LINE_PREFIX && !matches!(bytes, b"-----END" | b"Private-MAC");
        let is_body = part.len() < 16 && gap.len() <= 2 || Look::of(bytes) >= Look::Mixed;
        if bytes.starts_with(b"BEGIN ") || bytes == b"Private-Lines" {
            *is_open = true;
        } else if *is_open && is_body {
            let earlier = bodies.pop_if(|body| body.end == last_end && gap.trim_ascii().is_empty());
            bodies.push(earlier.map_or(part.start(), |body| body.start)..part.end());
        }
        last_end = part.end();
    }
    // Of other lines, a key has only blank ones and fields such as `Proc-Type: 4,ENCRYPTED`.
    *is_open &= last_end > 0 || text.trim_ascii().is_empty() || text.contains(&b':');
    bodies.into_iter().map(|at| Secret::new(text, at, b"private_key")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_words_are_those_that_a_split_finds() {
        let mut rng = fastrand::Rng::with_seed(9);
        for _ in 0..2000 {
            let part = |_| "x".repeat(rng.usize(..30)) + rng.choice(["", " ", "\"", "\n"]).unwrap();
            let text: String = (0..5).map(part).collect();
            let words = text.split([' ', '"', '\n']).filter(|word| word.len() >= SHORTEST_TOKEN);
            assert!(long_words(text.as_bytes()).eq(words.map(str::as_bytes)), "{text:?}");
        }
    }

    #[test]
    fn the_shortest_token_is_found_wherever_it_stands() {
        let token = "sk-4f9Qz2Lm8Xc1Vb7K";
        assert_eq!(token.len(), SHORTEST_TOKEN);
        for before in ["", "a ", "\"", "io.modelcontextprotocol/"] {
            for after in ["", " a", "\""] {
                let found = find(format!("{before}{token}{after}").as_bytes());
                assert!(found.iter().any(|it| it.value == token.as_bytes()), "{before}…{after}");
            }
        }
    }
}
