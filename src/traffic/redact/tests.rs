//! What is masked and what is kept, through the redactor as a whole.

use serde_json::{Value, json};

use super::*;
use crate::protocol::{Side, json::tests::arbitrary};

fn mask(text: &str) -> String {
    Redactor::default().mask_text(text)
}

#[test]
fn secrets_are_masked_and_nothing_else_changes() {
    let token = format!("ghp_{}", "a1".repeat(18));
    for (text, masked) in [
        (r#"{"API_Key" : "a\"b", "n": 1.0}"#, r#"{"API_Key" : "[masked:API_Key]", "n": 1.0}"#),
        (r#"{"password":1234}"#, r#"{"password":"[masked:password]"}"#),
        (r#"{"credentials":{"a":"b"},"c":1}"#, r#"{"credentials":"[masked:credentials]","c":1}"#),
        (
            r#"{"t":"{\"accessToken\":\"x\"}"}"#,
            r#"{"t":"{\"accessToken\":\"[masked:accessToken]\"}"}"#,
        ),
        (r#"{"password":"cut sho"#, r#"{"password":"[masked:password]"#),
        ("/mcp?a=1&token=x&b=2", "/mcp?a=1&token=[masked:token]&b=2"),
        ("{ secret: 'x' }", "{ secret: '[masked:secret]' }"),
        ("Authorization: Basic YW5uOnB3 sent", "Authorization: Basic [masked:Authorization] sent"),
        ("AUTHORIZATION=Basic YW5uOnB3", "AUTHORIZATION=Basic [masked:AUTHORIZATION]"),
        ("Cookie: a=b; c=d\nHost: h", "Cookie: [masked:Cookie]\nHost: h"),
        ("password: x", "password: [masked:password]"),
        ("api_key = k3y, more", "api_key = [masked:api_key], more"),
        (r#"[INFO] password: "a b""#, r#"[INFO] password: "[masked:password]""#),
        (r#"["a\npassword: x\nb"]"#, r#"["a\npassword: [masked:password]\nb"]"#),
        (r#"{"pass\u0077ord":"x"}"#, r#"{"pass\u0077ord":"[masked:password]"}"#),
        (
            r#"["{\u0022secret\u0022:\u0022a\u002Bb\u0022}"]"#,
            r#"["{\u0022secret\u0022:\u0022[masked:secret]\u0022}"]"#,
        ),
        (r#"["db:\/\/ann:pw@host"]"#, r#"["db:\/\/ann:[masked:password]@host"]"#),
        (r#"["?a=1\u0026token=x"]"#, r#"["?a=1\u0026token=[masked:token]"]"#),
        (r#"["{\"token\":[\"x\"]}"]"#, r#"["{\"token\":\"[masked:token]\"}"]"#),
        ("eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbm4ifQ.c2ln", "[masked:token]"),
        // `{"password":"x"}` and a signature.
        (
            r#"{"requestState":"eyJwYXNzd29yZCI6IngifQ.c2ln"}"#,
            r#"{"requestState":"[masked:requestState]"}"#,
        ),
        ("db://ann:pw@host/", "db://ann:[masked:password]@host/"),
        (&format!(r#"["a\n{token}"]"#), r#"["a\n[masked:token]"]"#),
    ] {
        assert_eq!(mask(text), masked);
        assert_eq!(mask(masked), masked);
    }
}

#[test]
fn what_only_looks_like_a_secret_is_kept() {
    for text in [
        r#"{"progressToken":"p1","maxTokens":9,"key":"C major","nextPageToken":"2"}"#,
        r#"{"properties":{"password":{"type":"string"}},"required":["password"]}"#,
        r#"{"text":"a task-management-system-for-all, at ?token=","password":null}"#,
        r#"{"description":"Args:\n  token: The token to use","uri":"secret://a1","a":"token: "}"#,
        r#"{"requestState":"eyJuYW1lIjoiQW5uIn0.c2ln"}"#,
        r#"Bearer resource_metadata="https://example.com/""#,
        "def f(token: str, secret: bytes):\n  token = read()\n  token==1\n  password: str",
        "Unexpected token: }",
    ] {
        assert_eq!(mask(text), text);
    }
}

#[test]
fn a_secret_is_masked_where_it_turns_up_again() {
    let mut redactor = Redactor::default();
    let mut http = Http::default();
    http.headers.insert("authorization", HeaderValue::from_static("Bearer hunter2"));
    let entry = Entry { http: Some(Box::new(http)), ..Entry::new(Side::Client, Event::Head) };
    let headers = redactor.mask(&entry).unwrap().http.unwrap().headers;
    assert_eq!(headers["authorization"], "Bearer [masked:authorization]");
    assert_eq!(redactor.mask_text("bad login hunter2"), "bad login [masked:authorization]");
}

#[test]
fn json_stays_json_and_loses_its_secret_at_any_depth_of_quoting() {
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..3000 {
        let pieces = ["token=", "password", ": ", "\"", "'", "\\", "7", "{", "://a:b@", " "];
        let noise: String = (0..rng.usize(..8)).filter_map(|_| rng.choice(pieces)).collect();
        let secret = format!("{}XYZZY", arbitrary(&mut rng, 1));
        let mut value = json!({ "api_key": secret, "other": arbitrary(&mut rng, 2) });
        for _ in 0..rng.usize(..3) {
            value = json!({ "text": value.to_string() });
        }
        let masked = mask(&json!([noise, value]).to_string());
        assert!(serde_json::from_str::<Value>(&masked).is_ok(), "{masked}");
        assert!(!masked.contains("XYZZY"), "{masked}");
    }
}

#[test]
fn the_body_and_the_headers_of_one_request_give_each_other_away() {
    let mut http = Http::default();
    http.headers.insert("authorization", HeaderValue::from_static("Bearer first1"));
    http.headers.insert("mcp-param-login", HeaderValue::from_static("second2"));
    let frame = Event::Frame(r#"{"a":"first1","password":"second2"}"#.into());
    let entry = Entry { http: Some(Box::new(http)), ..Entry::new(Side::Client, frame) };
    let masked = format!("{:?}", Redactor::default().mask(&entry).unwrap());
    assert!(!masked.contains("first1") && !masked.contains("second2"), "{masked}");
}

#[test]
fn a_token_that_the_size_limit_cut_is_masked() {
    let frame = Event::Frame(r#"{"text":"use ghp_a1B2c3D4"#.into());
    let entry = Entry { cut: Some(1 << 30), ..Entry::new(Side::Client, frame) };
    let masked = Redactor::default().mask(&entry).unwrap();
    assert_eq!(masked.frame().unwrap(), r#"{"text":"use [masked:cut]"#);
}

#[test]
fn any_text_can_be_masked_and_json_stays_json() {
    let mut rng = fastrand::Rng::with_seed(6);
    let words = "token Cookie requestState Bearer sk-a1b2c3d4e5f6g7h8i9j0 \\u0022 \\u 7 é ://a";
    let signs = [":", "=", ": ", " ", "\"", "'", "\\", "\n", "{", "]", ",", "@", "\":\""];
    let pieces: Vec<_> = words.split(' ').chain(signs).collect();
    for _ in 0..20_000 {
        let text: String =
            (0..rng.usize(..12)).filter_map(|_| rng.choice(&pieces).copied()).collect();
        mask(&text);
        let masked = mask(&json!({ &text: [&text], "z": "z" }).to_string());
        assert_eq!(serde_json::from_str::<Value>(&masked).expect(&masked)["z"], "z");
    }
}

/// Each of these would take minutes if its start were read again for every repetition.
#[test]
fn long_repetitions_are_read_a_bounded_number_of_times() {
    let times = 20_000;
    for text in [
        r#"{"token":{"type":"string","a":"#.repeat(times) + "1" + &"}}".repeat(times),
        "token=[masked:".repeat(times),
        "eyJ-AKIA0123456789ABCDEF-".repeat(times),
        format!(r#""\u0022\{}""#, "u005c".repeat(times)),
    ] {
        assert!(mask(&format!("{text} secret=x")).ends_with(" secret=[masked:secret]"));
    }
}
