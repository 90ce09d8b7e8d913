//! Which keys, headers and variables are named like secrets.

/// A name is a secret's if its letters end in one of these.
const SECRET: &[&str] = &[
    "accesskey",
    "apikey",
    "appkey",
    "applicationkey",
    "authkey",
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "encryptionkey",
    "huekey",
    "licensekey",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "secretkey",
    "signingkey",
    "statekey",
    "subscriptionkey",
    "token",
];

/// Tokens that only mark a place.
const HARMLESS: &[&str] =
    &["continuationtoken", "nexttoken", "pagetoken", "progresstoken", "synctoken"];

/// Whether a name, in any case and with any separators, is that of a secret.
pub fn is_secret(name: &[u8]) -> bool {
    let ends_in_any = |endings: &[&str]| endings.iter().any(|ending| ends_in(name, ending));
    may_be_secret(name) && !ends_in_any(HARMLESS) && ends_in_any(SECRET)
}

/// A quick look at the last letters of some text, which rules out nearly every name.
pub fn may_be_secret(text: &[u8]) -> bool {
    match text.last_chunk().map(|ending| ending.map(|letter| letter.to_ascii_lowercase())).as_ref()
    {
        Some(b"key" | b"ken" | b"ret" | b"ord" | b"swd" | b"ase" | b"kie" | b"ial" | b"als") => {
            true
        }
        Some(b"ion") => {
            text.last_chunk::<6>().is_some_and(|end| end.eq_ignore_ascii_case(b"zation"))
        }
        _ => false,
    }
}

pub fn ends_in(name: &[u8], ending: &str) -> bool {
    let mut letters = name.iter().rev().filter(|byte| byte.is_ascii_alphanumeric());
    let mut wanted = ending.bytes().rev();
    wanted.all(|wanted| letters.next().is_some_and(|letter| letter.eq_ignore_ascii_case(&wanted)))
}

pub fn is_name_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}
