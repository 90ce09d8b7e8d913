//! One rule, and its text.

use std::{num::NonZeroU64, str::FromStr, time::Duration};

use http::StatusCode;
use jiff::SignedDuration;
use serde_json::Value;

use crate::protocol::{
    Revision, Side, code,
    json::{self, RawValue},
    shapes::Method,
};

pub const FORMS: &str = "\
A rule is METHOD[,tool=NAME][,nth=N]:ACTION, where METHOD may be * and ACTION is one of
  delay=2s  drop  error[=CODE]  duplicate  wrong-id  garbage  truncate  split
  disconnect  status=503  set=/POINTER=VALUE  remove=/POINTER
as in tools/list:error=-32603 or tools/call,tool=echo,nth=2:delay=500ms";

const LONGEST_DELAY: Duration = Duration::from_hours(24);

#[derive(Clone, Debug)]
pub struct Rule {
    /// As the operator wrote it.
    pub text: String,
    /// `None` for any.
    method: Option<String>,
    tool: Option<String>,
    pub nth: Option<NonZeroU64>,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Delay(Duration),
    Drop,
    Error(i64),
    Duplicate,
    WrongId,
    Garbage,
    Truncate,
    Split,
    Disconnect,
    Status(StatusCode),
    /// A JSON pointer, and JSON on one line.
    Set(String, String),
    Remove(String),
}

impl Rule {
    pub fn matches(&self, method: &str, tool: Option<&str>) -> bool {
        self.method.as_deref().is_none_or(|own| own == method)
            && self.tool.as_deref().is_none_or(|own| Some(own) == tool)
    }

    pub fn is_status(&self) -> bool {
        matches!(self.action, Action::Status(_))
    }

    /// Whether it only makes sense as an answer to the client.
    pub fn needs_request(&self) -> bool {
        matches!(self.action, Action::Error(_) | Action::Status(_))
    }

    pub fn has_custom_method(&self) -> bool {
        self.method.is_some() && self.known_method().is_none()
    }

    fn known_method(&self) -> Option<&'static Method> {
        Method::find(self.method.as_deref()?, Revision::LATEST)
    }

    fn why_it_cannot_act(&self) -> Option<&'static str> {
        if self.tool.is_some() && !self.matches("tools/call", self.tool.as_deref()) {
            return Some("only tools/call names a tool; leave out tool=");
        }
        let method = self.known_method()?;
        match (method.sender, method.result) {
            (Some(Side::Server), _) if self.needs_request() => {
                Some("the server sends this method, and that action answers a client")
            }
            (Some(Side::Client), None) if !self.is_status() => {
                Some("a client's notification has no reply; only status acts on it")
            }
            (_, None) if matches!(self.action, Action::WrongId | Action::Error(_)) => {
                Some("a notification has no id and no reply")
            }
            _ => None,
        }
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (target, action) = text.split_once(':').ok_or("a colon and an action are missing")?;
        let mut parts = target.split(',').map(str::trim);
        let method = parts.next().filter(|name| !name.is_empty()).ok_or("the method is missing")?;
        let (mut tool, mut nth) = (None, None);
        for part in parts {
            match setting(part) {
                (key, Some(name)) if key == "tool" && tool.is_none() && !name.is_empty() => {
                    tool = Some(name.into());
                }
                (key, Some(number)) if key == "nth" && nth.is_none() => {
                    nth = Some(number.parse().or(Err("nth takes a whole number from 1"))?);
                }
                _ => return Err(format!("`{part}` is not tool=NAME or nth=N, or repeats one")),
            }
        }
        let method = (method != "*").then(|| method.into());
        let rule = Self { text: text.into(), method, tool, nth, action: action.parse()? };
        rule.why_it_cannot_act().map_or(Ok(rule), |cause| Err(cause.into()))
    }
}

impl FromStr for Action {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, given) = setting(text);
        let value = given.unwrap_or_default();
        let bare = |action| given.map_or(Ok(action), |_| Err(format!("{name} takes no value")));
        Ok(match name.as_str() {
            "drop" => bare(Self::Drop)?,
            "duplicate" => bare(Self::Duplicate)?,
            "wrong-id" => bare(Self::WrongId)?,
            "garbage" => bare(Self::Garbage)?,
            "truncate" => bare(Self::Truncate)?,
            "split" => bare(Self::Split)?,
            "disconnect" => bare(Self::Disconnect)?,
            "error" if given.is_none() => Self::Error(code::INTERNAL_ERROR),
            "error" => Self::Error(value.parse().or(Err("error takes a whole number"))?),
            "delay" => {
                Self::Delay(delay(value).ok_or("delay takes a time with a unit, up to 24h")?)
            }
            "status" => Self::Status(status(value).ok_or("status takes a number from 200 to 599")?),
            "remove" => Self::Remove(pointer(value)?),
            "set" => {
                let (at, value) = value.split_once('=').ok_or("set takes a pointer and a value")?;
                Self::Set(pointer(at)?, json_or_text(value)?)
            }
            _ => return Err(format!("`{name}` is not an action")),
        })
    }
}

/// `KEY` or `KEY=VALUE`.
fn setting(text: &str) -> (String, Option<&str>) {
    let (key, value) = text.split_once('=').map_or((text, None), |(key, value)| (key, Some(value)));
    (key.trim().to_ascii_lowercase(), value.map(str::trim))
}

fn delay(text: &str) -> Option<Duration> {
    let delay: SignedDuration = text.to_ascii_lowercase().parse().ok()?;
    delay.try_into().ok().filter(|delay| *delay <= LONGEST_DELAY)
}

fn status(text: &str) -> Option<StatusCode> {
    text.parse().ok().filter(|status: &StatusCode| (200..600).contains(&status.as_u16()))
}

fn pointer(text: &str) -> Result<String, &'static str> {
    let pointer = text.starts_with('/').then(|| text.trim_end().into());
    pointer.ok_or("a pointer starts with /, as in /result/tools/0")
}

/// A value that is not JSON is a string, since a shell strips the quotes around a word.
fn json_or_text(text: &str) -> Result<String, String> {
    match RawValue::parse(text) {
        Ok(value) => Ok(json::compact(value.get())),
        Err(error) if text.trim_start().starts_with(['{', '[', '"']) => {
            Err(format!("the value is not JSON ({error}); put the rule in single quotes"))
        }
        Err(_) => Ok(Value::from(text).to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_names_its_cause() {
        for (text, cause) in [
            ("ping", "colon"),
            (":drop", "method is missing"),
            ("ping:dorp", "`dorp` is not an action"),
            ("ping:drop=1", "takes no value"),
            ("ping:delay=2", "with a unit"),
            ("ping:delay=-1s", "with a unit"),
            ("ping:delay=25h", "up to 24h"),
            ("ping:error=x", "whole number"),
            ("ping:status=101", "200 to 599"),
            ("ping:remove=result", "starts with /"),
            ("ping:set=/a", "and a value"),
            ("ping:set=/a={b:1}", "not JSON"),
            ("ping,nth=0:drop", "from 1"),
            ("ping,nth=1,nth=2:drop", "repeats"),
            ("ping,tool=a:drop", "only tools/call"),
            ("roots/list:error", "the server sends"),
            ("notifications/initialized:drop", "only status"),
            ("notifications/progress:wrong-id", "no id"),
        ] {
            let error = text.parse::<Rule>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn a_rule_reads_as_it_was_written_and_a_damaged_one_never_panics() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..3000 {
            let (number, value) = (rng.u16(200..600), json::tests::arbitrary(&mut rng, 2));
            let actions = [
                (format!("delay={number}ms"), Action::Delay(Duration::from_millis(number.into()))),
                (format!("Error = -{number}"), Action::Error(-i64::from(number))),
                (format!("status={number}"), Action::Status(number.try_into().unwrap())),
                (format!("set=/a:b={value:#}"), Action::Set("/a:b".into(), value.to_string())),
                ("set=/a=b=c".into(), Action::Set("/a".into(), r#""b=c""#.into())),
                (" WRONG-ID".into(), Action::WrongId),
            ];
            let (written, action) = rng.choice(actions).unwrap();
            let (tool, nth) = (rng.bool().then_some("a.b"), NonZeroU64::new(rng.u64(..3)));
            let mut text = rng.choice(["*", "tools/call"]).unwrap().to_owned();
            text.extend(tool.map(|tool| format!(",tool={tool}")));
            text.extend(nth.map(|nth| format!(",nth={nth}")));
            text += &format!(":{written}");
            let rule: Rule = text.parse().unwrap();
            assert!(rule.matches("tools/call", Some("a.b")), "{text}");
            assert_eq!((rule.tool.as_deref(), rule.nth, rule.action), (tool, nth, action));

            let at = text.floor_char_boundary(rng.usize(..text.len()));
            text.insert(at, rng.choice([':', ',', '=', '9', 'é', ' ']).unwrap());
            assert!(text.parse::<Rule>().err().is_none_or(|cause| !cause.is_empty()));
        }
    }
}
