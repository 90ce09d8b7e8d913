//! Values that are known to be secret, and are masked wherever they turn up.

use std::{env, ffi::OsStr, sync::LazyLock};

use memchr::memmem::{self, Finder};
use parking_lot::RwLock;
use percent_encoding::percent_decode;

use super::{
    Secret, http,
    look::{Look, after_scheme, judge},
    name, scan,
};

/// Defaults of passwords and users. Masking them everywhere would ruin a record, and give them away.
const COMMON: [&[u8]; 4] = [b"password", b"postgres", b"changeme", b"username"];

/// The secrets that this process was given, for all of its conversations. Its own variables are
/// among them, as every server that it starts inherits those.
pub(super) static DECLARED: LazyLock<RwLock<Vec<Known>>> = LazyLock::new(|| {
    let variables = env::vars_os().flat_map(|(name, value)| of_variable(&name, &value));
    RwLock::new(variables.collect())
});

pub struct Known {
    pub name: String,
    pub value: Vec<u8>,
    /// The longest run of letters and digits in the value, which no escaping changes. `None` if the
    /// value is too short or common to be searched for.
    pub anchor: Option<Finder<'static>>,
    is_random: bool,
}

impl Known {
    pub fn new(name: &str, value: &[u8]) -> Self {
        let look = Look::of(value);
        let is_date = matches!(value, [b'2', b'0', _, _, b'-', _, _, b'-', _, _]);
        let is_distinctive = value.len() >= if look == Look::Plain { 8 } else { 6 }
            && look > Look::Placeholder
            && !is_date
            && !COMMON.iter().any(|word| word.eq_ignore_ascii_case(value));
        let anchor = is_distinctive.then(|| anchor(value));
        Self { name: name.into(), value: value.into(), anchor, is_random: look >= Look::Long }
    }

    pub fn always_searched(name: &str, value: &[u8]) -> Option<Self> {
        (!value.is_empty()).then(|| Self { anchor: Some(anchor(value)), ..Self::new(name, value) })
    }

    /// Inside a longer word, only a long value is there by more than chance.
    pub fn find_in(&self, text: &[u8]) -> impl Iterator<Item = Secret> {
        let is_letter = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
        memmem::find_iter(text, &self.value)
            .map(|start| start..start + self.value.len())
            .filter(move |at| {
                self.is_random
                    || !is_letter(text[..at.start].last()) && !is_letter(text.get(at.end))
            })
            .map(|at| Secret::new(text, at, self.name.as_bytes()))
    }
}

fn anchor(value: &[u8]) -> Finder<'static> {
    let longest = value.split(|byte| !byte.is_ascii_alphanumeric()).max_by_key(|run| run.len());
    Finder::new(longest.unwrap_or_default()).into_owned()
}

/// Makes a value known as a secret, to be masked wherever it turns up from now on.
pub fn declare(name: &str, value: &str) {
    add([Known::new(name, value.as_bytes())]);
}

/// Declares the secrets among the arguments and the added variables of a server that is started.
pub fn declare_command<'a>(
    arguments: &[impl AsRef<OsStr>],
    variables: impl IntoIterator<Item = (&'a OsStr, &'a OsStr)>,
) {
    add(variables.into_iter().flat_map(|(name, value)| of_variable(name, value)));
    let mut before = String::new();
    for argument in arguments.iter().map(|argument| argument.as_ref().to_string_lossy()) {
        let is_name = |name: &str| name.as_bytes().iter().all(name::is_name_byte);
        let option = Some(&*before).filter(|it| it.starts_with('-') && is_name(it));
        match (option, argument.split_once(':'), argument.split_once('=')) {
            (Some("-H" | "--header"), Some((name, value)), _) => {
                declare_header(name, value.trim().as_bytes())
            }
            (Some(option), ..)
                if !argument.starts_with('-') && name::threshold(option.as_bytes()).is_some() =>
            {
                add(of_setting(option, argument.as_bytes()));
            }
            (.., Some((name, value))) if is_name(name) => add(of_setting(name, value.as_bytes())),
            _ => add(of_setting("", argument.as_bytes())),
        }
        before = argument.into();
    }
}

/// Declares the value of a header that the user gave, unless the header is a standard one.
pub fn declare_header(name: &str, value: &[u8]) {
    let name = name.to_ascii_lowercase();
    if !http::is_standard(&name) {
        add([Known::new(&name, &value[after_scheme(value, 0..value.len())])]);
        add(of_setting(&name, value));
    }
}

/// Declares the user, the password, the query's values and the key-like path segments of a URL that
/// the user gave.
pub fn declare_url(url: &str) {
    let parts = http::url_parts(url.as_bytes());
    add(parts.filter(|part| part.name != "path" || http::is_secret_part(part)).map(of_url_part));
}

/// The declared secret that is the value of an argument, even one that is too short to search for.
pub(super) fn in_argument(argument: &[u8]) -> Vec<Secret> {
    let is_value = |secret: &Secret| {
        secret.at.end == argument.len()
            && matches!(argument[..secret.at.start], [] | [.., b'=' | b':' | b' '])
    };
    DECLARED.read().iter().flat_map(|known| known.find_in(argument)).filter(is_value).collect()
}

/// Whether the user gave this very header or parameter. It may be too short to be searched for.
pub(super) fn is_declared(name: &str, value: &[u8]) -> bool {
    DECLARED.read().iter().any(|known| known.value == value && known.name == name)
}

fn add(secrets: impl IntoIterator<Item = Known>) {
    for known in secrets {
        if !known.value.is_empty() && !is_declared(&known.name, &known.value) {
            DECLARED.write().push(known);
        }
    }
}

fn of_url_part(part: Secret) -> Known {
    Known::new(&part.name, &Vec::from_iter(percent_decode(&part.value)))
}

fn of_variable(name: &OsStr, value: &OsStr) -> Vec<Known> {
    match &*name.to_string_lossy() {
        // The shell's working folders, and the number of the user's login.
        "PWD" | "OLDPWD" | "XDG_SESSION_ID" => Vec::new(),
        name => of_setting(name.trim_start_matches("MCP_LOUPE_SECRET_"), value.as_encoded_bytes()),
    }
}

/// The value of a secret-named variable, option or header, and the secrets in the value of any.
fn of_setting(name: &str, value: &[u8]) -> Vec<Known> {
    let (mut found, name) = (Vec::new(), name.as_bytes());
    if let Some(threshold) = name::threshold(name) {
        // A setting called `token` or `key` holds a credential more often than data of that name.
        let is_key = name.to_ascii_lowercase().ends_with(b"key");
        let threshold = if threshold < Look::Random || is_key { Look::Plain } else { threshold };
        // Each of a list of cookies or tokens may also turn up by itself.
        for threshold in [threshold, Look::Long.max(threshold)] {
            found.extend(judge(value, 0..value.len(), name, threshold));
        }
    }
    found.extend(scan::find(value, &[], 1));
    let in_url = value.starts_with(b"http").then(|| http::url_parts(value));
    let in_url = in_url.into_iter().flatten().filter(http::is_secret_part).map(of_url_part);
    found.iter().map(|secret| Known::new(&secret.name, &secret.value)).chain(in_url).collect()
}
