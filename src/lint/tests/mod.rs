//! Tests of the catalogue as a whole, and of what the linter promises for any input.

mod conversations;
mod exchanges;
mod omissions;
mod questions;
mod revisions;
mod script;
mod tasks;

use std::{collections::BTreeSet, fmt::Write};

use serde_json::Value;

use self::script::{entries, lint, lint_with};
use super::{catalogue::Setting, rules::GROUPS, *};
use crate::protocol::json;
use crate::protocol::{Entry, Event, Side};

/// The rules whose examples are conversations.
fn recordable() -> impl Iterator<Item = &'static Rule> {
    Rule::all().filter(|rule| rule.setting != Setting::Live)
}

fn example(rule: &Rule, lines: &[&str]) -> Vec<Entry> {
    entries(rule.setting, &[rule.given, lines].concat())
}

#[test]
fn each_rule_fires_once_on_its_bad_example_and_nothing_on_its_good_one() {
    for rule in recordable() {
        // Most examples stop before the last response, and one starts with the client's fault.
        let findings = |lines| {
            let mut findings = lint(&example(rule, lines));
            findings.retain(|finding| match finding.rule {
                "unanswered-request" => rule.name == finding.rule,
                "missing-meta" => rule.name != "invalid-request-served",
                _ => true,
            });
            findings
        };
        let bad = findings(rule.bad);
        let found: Vec<_> = bad.iter().map(|finding| (finding.rule, finding.severity)).collect();
        assert_eq!(found, [(rule.name, rule.severity)], "{bad:#?}");
        assert_eq!(findings(rule.good), [], "the good example of {}", rule.name);
    }
    assert_eq!(
        Rule::all().map(|rule| rule.name).collect::<BTreeSet<_>>().len(),
        Rule::all().count()
    );
}

#[test]
fn the_reference_is_current() {
    let mut page = format!(
        "{}\n{}\n\n| Subject | Rules |\n| --- | --- |\n",
        include_str!("preface.md"),
        Rule::NOTATION
    );
    for (heading, rules) in GROUPS {
        let link = |rule: &&Rule| {
            format!("[{0}](#{0}-{1})", rule.name, format!("{:?}", rule.severity).to_lowercase())
        };
        writeln!(page, "| {heading} | {} |", rules.iter().map(link).collect::<Vec<_>>().join(", "))
            .unwrap();
    }
    for (heading, rules) in GROUPS {
        writeln!(page, "\n## {heading}").unwrap();
        rules.iter().for_each(|rule| write!(page, "\n{rule}").unwrap());
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/rules.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let current =
        std::fs::read_to_string(path).unwrap().replace("\r\n", "\n") == page.replace("\r\n", "\n");
    assert!(current, "docs/rules.md is stale; run `UPDATE_DOCS=1 cargo test --lib reference`");
}

/// The pointers of all values below the top of a message.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(members) => {
            members.iter().map(|(key, child)| (json::pointer_token(key), child)).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect()
        }
        _ => vec![],
    };
    let below = |(token, child)| {
        let at = format!("{at}/{token}");
        pointers(child, &at).into_iter().chain([at])
    };
    children.into_iter().flat_map(below).collect()
}

/// Every way to put `replacement` in place of one value in the conversation.
fn variations(entries: &[Entry], replacement: &Value) -> Vec<(String, Vec<Entry>)> {
    let mut variations = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let Some(Ok(message)) = entry.frame().map(|frame| serde_json::from_slice::<Value>(frame))
        else {
            continue;
        };
        for pointer in pointers(&message, "") {
            let (mut message, mut entries) = (message.clone(), entries.to_vec());
            *message.pointer_mut(&pointer).unwrap() = replacement.clone();
            entries[index].event = Event::Frame(message.to_string().into());
            variations.push((pointer, entries));
        }
    }
    variations
}

#[test]
fn a_masked_value_is_never_faulted() {
    let mask = Value::from("[masked:token]");
    for rule in recordable().filter(|rule| rule.name != "invalid-request-served") {
        for (pointer, entries) in variations(&example(rule, rule.good), &mask) {
            let mut findings = lint(&entries);
            findings.retain(|finding| finding.severity == Severity::Error);
            // The envelope and `_meta` itself are never masked.
            assert!(
                findings.is_empty()
                    || pointer.matches('/').count() == 1
                    || pointer.ends_with("/_meta"),
                "{} {pointer}: {findings:#?}",
                rule.name
            );
        }
    }
}

#[test]
fn findings_stay_short_and_printable_whatever_is_sent() {
    let mut rng = fastrand::Rng::with_seed(5);
    let long = Value::from("\u{1b}é".repeat(2000));
    // A hundred tools have too many variations, and none that one tool lacks.
    for rule in recordable().filter(|rule| rule.name != "too-many-tools") {
        let replacement =
            if rng.bool() { long.clone() } else { json::tests::arbitrary(&mut rng, 3) };
        for (_, mut entries) in variations(&example(rule, rule.bad), &replacement) {
            if rng.u8(..4) == 0 {
                rng.shuffle(&mut entries);
            }
            for finding in lint(&entries) {
                assert!(
                    finding.message.len() < 500 && !finding.message.contains(char::is_control),
                    "{finding:?}"
                );
            }
        }
    }
}

#[test]
fn repeats_are_folded_within_a_conversation_and_can_be_counted() {
    let [entry] = entries(Setting::Start, &["server: hello"]).try_into().unwrap();
    let all = ["a", "a", "b", "a"].map(|conn| Entry { conn: Some(conn.into()), ..entry.clone() });
    assert_eq!(Vec::from_iter(lint(&all).iter().map(|finding| finding.line)), [1, 3]);
    let mut counted = Vec::new();
    for finding in lint_with(Linter::with_repeats(), &all) {
        fold(&mut counted, finding);
    }
    assert!(matches!(counted[..], [Finding { line: 1, count: 4, .. }]), "{counted:?}");
}

#[test]
fn one_fault_in_many_tools_and_lists_is_one_finding_that_names_them() {
    let tool = |n| format!(r#"{{"name":"t{n}","title":null,"inputSchema":{{"type":"object"}}}}"#);
    let tools = Vec::from_iter((1..=6).map(tool)).join(",");
    let ask = |id| format!(r#"client: {{"id":{id},"method":"tools/list"}}"#);
    let answer = |id| format!(r#"server: {{"id":{id},"result":{{"tools":[{tools}]}}}}"#);
    let all = entries(Setting::Session, &[&ask(1), &answer(1), &ask(2), &answer(2)]);
    let mut counted = Vec::new();
    for finding in lint_with(Linter::with_repeats(), &all) {
        fold(&mut counted, finding);
    }
    let [finding] = &Vec::from_iter(counted.iter().filter(|it| it.rule == "null-field"))[..] else {
        panic!("{counted:?}")
    };
    let expected = "`result.tools[].title` is null, in the tool `t1`; the same goes for `t2`, `t3`, `t4` and 2 more";
    assert_eq!((&*finding.message, finding.count), (expected, 6));
    assert_eq!(finding.tools.as_ref().unwrap().names().count(), 6);
}

#[test]
fn a_forgotten_conversation_draws_no_false_error() {
    let session = entries(
        Setting::Session,
        &[r#"client: {"id":1,"method":"ping"}"#, r#"server: {"id":1,"result":{}}"#],
    );
    let other = |conn: u32| Entry { conn: Some(conn.to_string().into()), ..session[0].clone() };
    let others: Vec<_> = (0..10_000).map(other).collect();
    let findings = lint(&[&session[..4], &others, &session[4..]].concat());
    assert!(
        findings.iter().all(|finding| finding.rule == "unanswered-request" && finding.line > 4)
    );
}

#[test]
fn only_a_conversation_that_spans_a_gap_is_excused() {
    let (ping, pong) = (r#"client: {"id":1,"method":"ping"}"#, r#"server: {"id":1,"result":{}}"#);
    let stray = r#"server: {"id":9,"result":{}}"#;
    let session = entries(Setting::Session, &[ping, pong, pong, stray]);
    let rules_with_gap_at = |at: usize| {
        let mut all = session.clone();
        all.insert(at, Entry::new(Side::Server, Event::Gap("rotated".into())));
        Vec::from_iter(lint(&all).iter().map(|finding| finding.rule))
    };
    assert_eq!(rules_with_gap_at(0), ["answered-twice", "unexpected-response"]);
    assert_eq!(rules_with_gap_at(3), ["answered-twice"]);
    assert_eq!(rules_with_gap_at(5), [""; 0]);
}

#[test]
fn a_post_lacks_a_body_only_if_the_server_read_it() {
    let rules = |response| {
        let findings = lint(&entries(Setting::HttpSession, &["client: POST", response]));
        Vec::from_iter(findings.iter().map(|finding| finding.rule))
    };
    assert_eq!(rules("server: 400"), ["invalid-message"]);
    assert_eq!(rules("server: 401 | www-authenticate: Bearer"), [""; 0]);
    assert_eq!(rules("server: 403"), [""; 0]);
}

#[test]
fn more_requests_in_flight_than_are_remembered_draw_no_finding() {
    let ids = 0..90_000;
    let requests =
        ids.clone().map(|id| format!(r#"client: {{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#));
    let responses = ids.map(|id| format!(r#"server: {{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#));
    let lines: Vec<_> = requests.chain(responses).collect();
    assert_eq!(
        lint(&entries(Setting::Session, &lines.iter().map(String::as_str).collect::<Vec<_>>())),
        []
    );
}
