//! Values that follow a secret's name in text: logs, settings, command lines, URLs and source code.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::Regex;

use super::{
    Secret, first_group,
    look::{Look, judge, recovery_phrase},
    name, pattern,
};

/// Names inside a longer value are passed over, so that no text is read many times.
const MAX_REREAD: usize = 128;

/// What stands between a name and its value.
static SIGN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^(?:["']?[,\s]+["']?(?i:value)["']?\ ?[:=]\ *     # name: DB_PASS, value: x
            |\ --(?:body|value)[\ =]
            |:\ ?[|>]?-?\r?\n[\ \t]+|\ *\|\ +|\t                # on the next line, in a table
            |(?:\*\*|`):\ |:\*\*\                              # in Markdown
            |["']?(?:\ [\w:-]+="[^"<>]{0,40}"){0,4}>             # in XML
            |(?<code>["']?\ ?,\ *|\(                          # an argument
                |(?:["'][)\]])?\ (?:\|\||\?\?|or|[!=]==?)\      # a default, a comparison
                |["'\ \]})]+\.(?:fill|type|send_?[kK]eys)\()    # typed by a browser's driver
            |(?:["']\]?)?(?:(?<type>:\ ?[&\w'\ ]{1,24}\ =)|\ *(?:=>|:=|=|:))\ *
            |\ (?:(?:for|of)(?:\ \S+){1,3}?|(?:has\ been|was)\ \w+)(?::|\ is:?|\ to:?)\  # in prose
            |\ +(?:is:?\ )?)"#,
    )
});
/// A quoted value, a list of them, or a word without the punctuation or the next setting after it.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^(?:[bru]?(?:"")?"((?:[^"\\\n]|\\.)*)|[bru]?(?:'')?'([^'\n]*)|`([^`\n]*)|\[\s*(["'][^\]]*)
            |((?:(?i:bearer|basic|token)\ )?[^\s"'`\x1b]*?)[,;.:)\]}>]*
             (?:[\s"'`\x1b]|$|\\[nrt"]|</|[&;,][\w.\ -]{1,32}[=:]))"#,
    )
});
/// The start of a quoted value or of a list of them.
static LITERAL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(?:(?:[bru]|\[\s*)?["']|`)"#));
/// The value of a header that has several parts.
static REST_OF_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^([^\r\n"'`\\]*)"#));
/// A value that is an expression, a type or the name of an algorithm.
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^[&*!@$]*(?:[(\[{<=:|/>\\]|[\w.?]+!?[(\[{<]|\w+(?:::|->)|[A-Za-z_$]+\d?[?!]?\.[A-Za-z_\#]
            |\w{1,3}(?:[})?]|\|\|)|(?i:u?int|float|utf|base|sha|_*-?\d*[ui])\d+\w*$|0x[[:xdigit:]]+$
            |[EHPR]S\d{3}$|(?i:hmac-?(?:sha|md)|aes-?\d{3})[\w-]{0,12}$
            |(?:str|string|text|bytes|bool|boolean|int|number|object|any|unknown|value|required|optional|yes
                |read|write|(?:option|flag|argument|parameter|setting)s?|switch|is|and|or|to)$)
        |^[&*!$][a-zA-Z_]+$",
    )
});
/// A value that only speaks of a secret, as `Enter your password` and `db_password` do.
static CAPTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?i:(?:[a-z_.,'\ ]*[_.\ ]|your-[a-z-]*)?(?:api[-_\ ]?|access-)?(?:pass(?:word|wd|phrase)?|pwd|secret|token|key)s?
            (?:[_.\ :?][a-z_.,'\ ]*|-here)?)$
        |^[a-z]+(?:[A-Z][a-z]+)*(?:Password|Secret|Token|Key)s?$|^--[a-z][a-z-]*$|^[\w.]*PrivateKey$",
    )
});

pub fn find(text: &[u8]) -> Vec<Secret> {
    let (mut found, mut from) = (Vec::new(), 0);
    while let Some((name, threshold)) = name::find_at(text, from) {
        from = name.end;
        // The id in the `endpoint` event of HTTP+SSE has the mask of the one in a header.
        let label = &text[name.clone()];
        let label = if name::is_session_id(label) { b"session" } else { label };
        if let Some(phrase) = recovery_phrase(text, name.end, threshold) {
            from = phrase.end;
            found.push(Secret::new(text, phrase, label));
        } else if let Some((value, least)) = value_after(text, name, threshold == Look::Plain) {
            from = if value.len() > MAX_REREAD { value.end } else { from };
            found.extend(judge(text, value, label, threshold.max(least)));
        }
    }
    found
}

/// Where a name's value is, and the least that it has to look like there. A plain word counts only
/// where it cannot be a variable or prose. A name that `is_sure` always means a secret.
fn value_after(text: &[u8], name: Range<usize>, is_sure: bool) -> Option<(Range<usize>, Look)> {
    let parts = SIGN.captures(&text[name.end..])?;
    let sign = &parts[0];
    let (start, name) = (name.end + sign.len(), &text[name]);
    let is_code = parts.name("code").is_some();
    if is_code && !LITERAL.is_match(&text[start..]) {
        return None;
    }
    let is_header = sign == b": "
        && [&b"ookie"[..], b"uthorization"].iter().any(|end| name.ends_with(end))
        && !matches!(text.get(start), Some(b'"' | b'\'' | b'`'));
    let at =
        first_group(&if is_header { &REST_OF_LINE } else { &VALUE }.captures(&text[start..])?)?;
    let is_quoted = at.start > 0;
    let at = start + at.start..start + at.end;
    let (value, after) = (&text[at.clone()], &text[at.end..]);

    let is_option = name.starts_with(b"-");
    let is_variable = !name.iter().any(u8::is_ascii_lowercase);
    let assigns = is_option
        || sign == b":** "
        || !is_code && matches!(sign.trim_ascii_end(), [.., b'=' | b':'] | [.., b'=', b'>']);
    let is_on_next_line = sign[sign.trim_ascii_end().len()..].contains(&b'\n');
    let ends_line = matches!(after, [] | [b'\r' | b'\n' | b'"' | b'\'', ..] | [b' ', b'-', ..]);
    let is_call = value.contains(&b'(') || value.ends_with(b"[");
    let is_in_list = sign.contains(&b',') && !matches!(after, [_, b')', ..] | [_, b' ', b')', ..]);
    let is_argument = is_code && !is_option && !is_in_list;
    let least = match sign {
        // The quote in `ask("Password: ")` opens nothing.
        _ if is_quoted && b" ,;)+".contains(value.first()?) => return None,
        b"=" if (is_variable || is_option) && !is_call => Look::Plain,
        _ if CAPTION.is_match(value) => return None,
        // The results of tests, as in `PASS: TestLogin2`.
        b": " if name == b"PASS" && value.get(..4)?.eq_ignore_ascii_case(b"test") => return None,
        _ if !is_quoted && (parts.name("type").is_some() || CODE.is_match(value)) => Look::Random,
        [.., b'>'] if after.starts_with(b"</") => Look::Plain,
        _ if is_on_next_line => Look::Random,
        _ if is_argument && is_sure && !CODE.is_match(value) => Look::Mixed,
        _ if !assigns && !is_in_list && name::mentions_password(name) => Look::Strong,
        _ if !assigns => Look::Random,
        _ if is_quoted => Look::Plain,
        b" = " if after.starts_with(b";") => Look::Random,
        // A keyword argument is followed by a comma or a bracket, unlike a setting.
        b"=" if value.len() > 2 && !matches!(after, [b',' | b')', ..]) => Look::Plain,
        [.., b':', b' '] | b" " if ends_line && value.first()?.is_ascii_lowercase() => Look::Plain,
        // A description, as in `api_key: OAuth2 key of the account`.
        b": "
            if value.first()?.is_ascii_uppercase() && matches!(after, [b' ', b'a'..=b'z', ..]) =>
        {
            Look::Long
        }
        _ => Look::Mixed,
    };
    Some((at, least))
}
