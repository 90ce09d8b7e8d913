//! A password that is told by its place: before the `@` of an address, or after an option of a
//! known command.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::{Captures, Regex};

use super::{
    Secret, first_group,
    look::{Look, is_strong, judge},
    pattern,
};
use crate::protocol::MASK_START;

/// Every one of `COMMANDS` has one of these in it, and so has a list of arguments with a login.
pub const COMMAND_HINTS: &str = r#"\ -(?:[aPpUuw]|su|-user|-proxy-user)|"-(?:u|-user)[\\"]
    |IDENTIFIED|requirepass|masterauth|[aA]uth=?\(|:543\d:|[th]passwd|net\ use|-stdin|sudo\ -S
    |PASSWORD\ '|getConnection|SecureString|\.login\(|machine\ |pw[:=]|PW[:=]"#;

/// Forms of an address that only a login stands before, and how the group has to look.
const ADDRESSES: [(&str, Look, &str); 6] = [
    // A password in a URL may hold `@` or `/`. Digits before a slash are a port.
    ("password", Look::Plain, r#"://[^\s/:"]*:([^\s/"]*|\d*[^\s/"\d@][^\s"@]{0,128})@[\w\[/]"#),
    ("token", Look::Random, r#"://([^\s/:@"]+):?(?:x-oauth-basic)?@"#),
    // The MySQL driver of Go, with a network, an address alone, or neither.
    (
        "password",
        Look::Plain,
        r#"\w:([^\s/"'`][^\s"'`]*)@(?:(?:tcp[46]?|unix|cloudsql[\w-]*)\(|\([\w.:\[\]-]+\)/
            |/[\w-]+(?:[^\w/.-]|$))"#,
    ),
    ("password", Look::Plain, r#":([^\s/:"'`][^\s:"'`]*)@[\w.-]+:\d{2,5}/"#),
    // Oracle's `user/password`, told by its address or by what stands before it.
    (
        "password",
        Look::Plain,
        r#"(?:^|[^\w./-])[a-zA-Z][\w\#$]*/([^\s/:"'`]+)@(?://\w|\((?i:description)|[\w.-]+:\d{4}[/:])"#,
    ),
    (
        "password",
        Look::Plain,
        r#"\b(?i:jdbc:oracle:\w+:|(?:sqlplus|sql|sqlldr|expdp|impdp|rman\ target|conn|connect|userid|dsn)
            (?:\ -\w)*[\ =("']+)[\w\#$]+/"?([^\s/"'`]+)"?@"#,
    ),
];

/// How a password in a command, a setting or a call has to look, and what stands before and after it.
const COMMANDS: [(Look, &str, &str); 6] = [
    (
        Look::Plain,
        r#"curl(?:\ (?:[^\n|;]|\\\r?\n)*?)??\ -(?:s?u|-user|-proxy-user)[\ =]?['"]?[\w.@\\-]*:"#,
        "",
    ),
    (Look::Plain, r#"(?:echo|printf)\ ['"]?[\w.-]+:"#, r#"['"]?\ ?\|\ ?(?:sudo\ )?chpasswd"#),
    (
        Look::Plain,
        r#"echo\ (?:-n\ )?"#,
        r#"['"]?\ ?\|\ ?(?:sudo\ -S|[^\n|;]{0,80}(?:--password-stdin|passwd\ --stdin))"#,
    ),
    (Look::Plain, r#"(?:WITH|LOGIN|ENCRYPTED|(?:USER|ROLE)\ \S+)\ PASSWORD\ '"#, "'"),
    (Look::Plain, r"machine\ \S+\s+login\ \S+\s+password\ ", ""),
    (
        Look::Mixed,
        r#"\ (?:-[ua]|--user)[\ =]['"]?[a-zA-Z][\w.@-]*:|\ -U\ ?['"]?[\w./\\-]+%|lftp\ -u\ [\w.@-]+,
            |(?:\ -[uU]|\ --user(?:name)?|\ login|zip)(?:\ \S+){0,4}\ -[pP]\ +|sshpass\ -p\ ?
            |(?:mysql|mariadb)[\w-]*(?:\ [\w.=-]+){0,8}\ -p
            |redis-cli(?:\ \S+){0,8}\ -a\ +|ldap\w+(?:\ \S+){0,8}\ -w\ +
            |(?:IDENTIFIED\ (?:WITH\ \w+\ )?BY|requirepass|masterauth)\ +
            |ConvertTo-SecureString(?:\ -\w+){0,3}\ |\b(?:pw|PW)[:=]\ ?
            |(?:(?:auth=|(?:Basic|Digest)Auth|\.login)\(|getConnection\([^,\n]{1,200},\s*)
                ['"][^'"]*['"],\ ?['"]
            |htpasswd\ -(?:\w*(?:n\w*b|b\w*n)\w*|\w*b\w*\ \S+)\ [\w.@-]+\ +
            |net\ use\ (?:\w:\ )?\\\S+\ (?:/user:\S+\ )?|net\ user\ [\w.-]+\ +
            |:543\d:[\w*-]+:[\w.-]+:  # a line of .pgpass"#,
        "",
    ),
];

/// Whether a word of the text has `:` or `/` before an `@`, as a bare e-mail address has not.
pub fn may_precede_address(text: &[u8]) -> bool {
    memchr::memchr_iter(b'@', text).any(|at| {
        // Oracle takes a password in quotes.
        let before = text[..at].strip_suffix(b"\"").unwrap_or(&text[..at]);
        let mut word = before.iter().rev().take_while(|byte| !b"@ \n".contains(byte));
        word.find(|byte| b":/\"".contains(byte))
            .is_some_and(|byte| *byte != b'"' || before.len() < at)
    })
}

pub fn before_addresses(text: &[u8]) -> Vec<Secret> {
    static SURE: LazyLock<[Regex; ADDRESSES.len()]> =
        LazyLock::new(|| ADDRESSES.map(|(.., form)| pattern(form)));
    static POSSIBLE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?:^|[^\w./@-])(?<user>[a-zA-Z][\w.@-]*)(?<sign>[:/])(?<password>[\w!\#$%&*+.=?@^~-]+)
            @(?<host>[a-zA-Z][\w.-]*|(?:\d{1,3}\.){3}\d{1,3})(?:(?<port>:\d{2,5}\b)|(?<path>/\w))?",
        )
    });
    let mut found = Vec::new();
    if !may_precede_address(text) {
        return found;
    }
    for (pattern, (name, look, _)) in SURE.iter().zip(ADDRESSES) {
        found.extend(in_groups(text, pattern, name, look));
    }
    for parts in POSSIBLE.captures_iter(text) {
        let at = parts.name("password").map(|it| it.range()).filter(|at| is_real(text, at));
        if let Some((at, look)) = at.zip(threshold(&parts)) {
            found.extend(judge(text, at, b"password", look));
        }
    }
    found
}

/// How the password of a possible login has to look. `None` where `user:password@host` is rather an
/// e-mail address after a label, or `user/password@host` a package or repository with its version.
fn threshold(parts: &Captures<'_>) -> Option<Look> {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?i:mailto|smtp|sips?|tel|xmpp|acct|ssh|npm|jsr|workspace|from|b?cc|(?:.*-)?to|e?-?mail
                |references|[cmu]?id|.*(?:msg|-)id)$",
        )
    });
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?:v?\d+\.\d+(?:\.\d+)?(?:[-+].*)?|v\d.*|sha\d+|[0-9a-f]{7,40}|npm|workspace|patch
                |main|master|HEAD|dev|develop|latest|next|beta|stable)$",
        )
    });
    let (password, host) = (&parts["password"], &parts["host"]);
    if LABEL.is_match(&parts["user"]) || VERSION.is_match(password) || VERSION.is_match(host) {
        return None;
    }
    let is_mail_domain = host.contains(&b'.') && host[0].is_ascii_alphabetic();
    let is_server = parts.name("path").is_some() || !is_mail_domain;
    match &parts["sign"] {
        b":" if parts.name("port").is_some() => Some(Look::Plain),
        b":" if is_server && password.len() >= 6 => Some(Look::Mixed),
        _ => is_strong(password).then_some(Look::Mixed),
    }
}

pub fn in_commands(text: &[u8]) -> impl Iterator<Item = Secret> {
    static PATTERNS: LazyLock<[Regex; COMMANDS.len()]> = LazyLock::new(|| {
        let value = r#"['"]?([^\s'"`]*[^\s'"`;])"#;
        COMMANDS.map(|(_, before, after)| pattern(&format!("(?:{before}\n){value}{after}")))
    });
    let patterns = PATTERNS.iter().zip(COMMANDS);
    patterns.flat_map(|(pattern, (look, ..))| in_groups(text, pattern, "password", look))
}

fn in_groups(text: &[u8], pattern: &Regex, name: &str, look: Look) -> Vec<Secret> {
    let values = pattern.captures_iter(text).filter_map(|groups| first_group(&groups));
    let values = values.filter(|at| is_real(text, at));
    values.flat_map(|at| judge(text, at, name.as_bytes(), look)).collect()
}

/// Manuals write `user:password` for the form itself, a mask has that form too, and `-p` may also
/// give a port.
fn is_real(text: &[u8], at: &Range<usize>) -> bool {
    let (before, value) = (&text[..at.start], &text[at.clone()]);
    let is_port = value.len() <= 5 && value.iter().all(u8::is_ascii_digit);
    !(matches!(value, b"pass" | b"password")
        || before.ends_with(MASK_START.as_bytes())
        || is_port && before.ends_with(b" "))
}
