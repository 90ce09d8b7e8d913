//! What is masked and what is kept, through the redactor as a whole.

use serde_json::{Value, json};

use super::*;
use crate::protocol::{Side, json::tests::arbitrary};

const KEY: &str = "q7Zr2LxV9mWk4TbN8cHs";

fn entry(conn: &str, event: Event) -> Entry {
    Entry { conn: Some(conn.into()), ..Entry::new(Side::Client, event) }
}

fn request(path: &str, headers: &[(&'static str, &str)], body: &str) -> Entry {
    let headers =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    let http = Http {
        path: Some(path.into()),
        headers: std::sync::Arc::new(headers.collect()),
        ..Http::default()
    };
    Entry { http: Some(http.into()), ..entry("a", Event::Frame(body.to_owned().into())) }
}

/// Each line is a text, in which `«` and `»` mark what is masked. It is tried as it is, and as a
/// string in a frame.
fn check(cases: &str) {
    let any_mask = regex::Regex::new(r#"\[masked:[A-Za-z0-9_.-]+\]|«[^»]*»"#).unwrap();
    let mut wrong = Vec::new();
    for case in cases.lines().map(str::trim).filter(|case| !case.is_empty()) {
        let case = case.replace("{K}", KEY).replace('⏎', "\n").replace('␛', "\x1b");
        for case in [json!({ "text": &case }).to_string(), case] {
            let got = masked(&case.replace(['«', '»'], ""));
            if any_mask.replace_all(&got, "█") != any_mask.replace_all(&case, "█")
                || masked(&got) != got
            {
                wrong.push(format!("{case}\n  {got}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn under_a_name_that_always_means_a_secret_any_value_is_masked() {
    check(
        r#"
        {"API_Key" : "«a\"b»", "n": 1.0, "DB_PASS":"«x»", "SECRET_KEY_BASE":"«x»"}
        {"api_keys":["«a»","«b»"],"clientSecret":"«two words»","password":"«password»"}
        {"env":[{"name":"DB_PASSWORD","value":"«x»"},{"value":"«y»","name":"PGPASSWORD"}]}
        {"args":["--api-key","«x»","--port","80","--password=«y»"]}
        {"credentials":{"user":"ann","pin":"«4711»","type":"oauth2"}}
        {"pass\u0077ord":"«x»"}
        {"password":"«cut sho»
        ["{\u0022secret\u0022:\u0022«a\u002Bb»\u0022}"]
        { secret: '«x»' } and api_key = «k3y4», more
        deploy --password «hunter» --user ann
        Server=db;Uid=sa;Pwd=«hunter»;Encrypt=yes
        export DB_PASSWORD=«super-secret»
        db:⏎  password: «swordfish»⏎  port: 5432
        - name: DB_PASSWORD⏎  value: "«hunter»"
        <password>«hunter»</password>
        **Password:** «hunter2», **API key**: `«{K}»`
        | password | «{K}» |
        password: |⏎  «{K}»
        {"field":"password","value":"«x»"}
        const PASSWORD: &str = "«hunter»";
        ␛[36mapi_key␛[0m=␛[35m«hunter»␛[0m
        grant_type=password&client_secret=«abc»&scope=x
        "#,
    );
    assert_eq!(masked(r#"{"password":1234}"#), r#"{"password":"[masked:password]"}"#);
}

#[test]
fn under_a_name_that_may_mean_one_only_a_credential_is_masked() {
    check(
        r#"
        {"token":"«{K}»","OPENAI_KEY":"«test-key-12345»","key":"«{K}»","auth":"Basic «YW5uOnB3»"}
        {"token":"«123e4567-e89b-12d3-a456-426614174000»","key":"223e4567-e89b-12d3-a456-426614174000"}
        {"token":"BTC","key":"PROJ-1234","auth":"oauth2","cookie":"chocolate chip","sig":"fn(u8)"}
        {"token":{"symbol":"USDC","balance":100,"mint":"EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v"}}
        {"inputToken":12,"pagination_token":"{K}","progressToken":"{K}","password":null}
        {"key":"reports/2024/q1.csv","token":"0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"}
        Authorization: token «{K}»
        Authorization: granted
        Cookie: theme=dark; sid=«{K}»⏎Host: h
        https://files.example/c?sv=2022&sig=«{K}»&x=1
        next=%2Fa%3Ftoken%3D«{K}»%26b%3D1
        using token «{K}».
        "#,
    );
}

#[test]
fn a_shape_gives_a_secret_away_under_any_name() {
    check(
        r#"
        a⏎«ghp_a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1» and «sk-ant-{K}», not sk-learn-pipeline-example
        «eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbm4ifQ.c2ln»
        postgres://u:«p@{K}»@db/x and http://host:8080/a@b
        ["db:\/\/ann:«pw»@host"]
        mysql -u ann -p«hunter2» db; sshpass -p «hunter3» ssh; CREATE USER a IDENTIFIED BY '«hunter4»';
        curl -u ann:«hunter2» https://hooks.slack.com/services/«T01/B02/{K}»
        -----BEGIN PRIVATE KEY-----⏎«MIIE{K}⏎{K}⏎YQ==»⏎-----END PRIVATE KEY-----⏎{K}
        if line == "-----BEGIN PRIVATE KEY-----" { start_of_the_next_section() }
        Public-Lines: 1⏎AAAA{K}⏎Private-Lines: 2⏎«AAAB{K}⏎{K}»⏎Private-MAC: {K}
        ann:«$6$salt${K}.a»:0:99999 (1, '«$2y$12${K}/a»') cost $5$6 and ${2a}
        «nfp_{K}{K}» «1//0{K}» ghs_1_«eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbm4ifQ.c2ln» cus_{K}
        {"requestState":"«eyJwYXNzd29yZCI6IngifQ.c2ln»"}
        {"requestState":"eyJuYW1lIjoiQW5uIn0.c2ln"}
        "#,
    );
}

#[test]
fn a_password_before_an_address_is_masked_without_a_scheme() {
    check(
        r#"
        app:«swordfish»@tcp(db:3306)/shop?parseTime=true
        DSN=root:«p@ss:w/rd»@unix(/run/mysqld.sock)/wiki
        svc:«hunter»@(10.0.0.4:3306)/billing and reader:«hunter»@/stock
        etl:«hunter»@warehouse.internal:5432/facts
        deploy:«swordfish»@db.example.com:5432 and :«hunter»@redis:6379/0
        loader:«hunter2»@xy12345.eu-west-1/DB/PUBLIC
        ann:«hunter2»@10.0.0.4:8080, bob:«hunter3»@db, eve@corp.example:«Tr0ub4dor»@db.example.com
        sqlplus -s scott/«tiger»@orcl
        sqlplus scott/"«t!ger»"@orcl
        jdbc:oracle:thin:scott/«tiger»@//db:1521/orcl
        hr/«tiger»@db.example.com:1521/XEPDB1 or hr/«Welcome1»@orcl
        user:password@tcp(localhost:3306)/db, %s:%s@tcp(%s)/%s, ${USER}:${PASS}@tcp(db)/x
        git@github.com:org/repo.git mailto:a1@b.c/d sip:1001@pbx.example.com:5060
        node:18alpine@sha256:0123abcd ghcr.io/org/app:v2@sha256:0123abcd core-ktx:1.0.0-rc1@aar
        @scope/pkg@1.2.3 actions/checkout@v4 npm:base64-js@latest jsr:@std/path@1/mod.ts
        Qwen/Qwen2Audio@main icons/Icon20x20@2x.png HTTP/web01.corp.example@CORP.EXAMPLE
        at 10:30am@office, user:jane99@example.com, To:Ann2Lee99@example.com,Cc:bob2@example.com
        metric:mAP50@iou owner:team2@org/repo tel:+1555@gateway:5060
        UID:7kq2x9zj4vb8m1c5@example.com render@http://localhost:3000/app.js:10:5
        "#,
    );
}

#[test]
fn a_password_in_a_known_command_is_masked() {
    check(
        r#"
        curl -sS -X POST \⏎  -u ann:«swordfish» https://h; curl -su 'bob:«hunter»' h
        redis-cli -h cache -a «hunter2» ping; docker login -u ci -p «hunter3» registry
        sqlcmd -S db -U sa -P '«hunter2»'; smbclient //fs/a -U bob%«hunter3»
        mosquitto_pub -u dev -P «hunter2»; http -a ann:«hunter3» h; curl h -u «{K}»:
        psql -U app -h db -p 5432
        htpasswd -bc .htpasswd ann «hunter2»; htpasswd -nbB bob «hunter3» > users; htpasswd -c f ann2
        RUN echo 'root:«swordfish»' | chpasswd && echo step:two2 | tee log
        net use Z: \\fs\a /user:ann «hunter2»; net user bob «hunter3» /add; net user bob /delete
        keytool -list -storepass «hunter2»
        requirepass «hunter2»
        db.example.com:5432:shop:app:«hunter2»
        get(url, auth=('ann', '«hunter2»'))
        {"args":["-u","ann:«hunter2»"],"auth":"bob:«hunter3»"}
        {"args":["--user","1000:1000"]} docker run -u 1000:1000 -u node:node -p 8080:80; mkdir -p v2a1
        curl -u user:password h; curl -u "$USER:$TOKEN" h
        "#,
    );
}

#[test]
fn a_literal_in_code_is_masked_after_a_name() {
    check(
        r#"
        define('DB_PASSWORD', '«hunter2»'); os.getenv("SMTP_PASSWORD", "«hunter3»")
        const key = process.env.API_KEY || "«{K}»"; env["DB_PASS"] or '«hunter2»'
        conn.setPassword("«hunter2»"); getConnection(url, "root", "«hunter3»")
        await page.getByRole('textbox', { name: 'Password' }).fill('«hunter2»');
        <property name="password">«hunter»</property><string name="maps_key">«{K}»</string>
        ALTER USER app WITH PASSWORD '«swordfish»';
        run(["login", "--password", "«hunter»"])
        define( 'AUTH_KEY',    '«Mx1p(>M%0Vl 2(#o0|2$cB+K|.G$hB~4`Jq@]:(5;oZ»' ); set(OPT_PASSWORD, "«hunter2»");
        if (password !== "«hunter2»") conn.login('ann', '«hunter3»'); api_key = """«{K}»"""
        <Pass encoding="base64">«{K}»</Pass> ConvertTo-SecureString -String «hunter2» -Force
        if token == "EOF2" or password == other2 or password != "": print(password, "done")
        {"signature":"fn f<T: A + B>(&self, x: [u8; 32]) -> Result<(), Box<dyn E>>"}
        setPassword(newPassword2); readFile('/etc/passwd', 'utf8'); get_key("user2")
        ["md5", "password", "scram-sha-256"] add_argument("--password", "--pw", dest="a")
        jwt.encode(claims, secret, "HS256"); new SecretKeySpec(secret, "HmacSHA256")
        const IOC_SET_PW: u32 = 1109422304; log_passwd: __u32, jwt: /^[A-Za-z0-9-_]+\.[A-Za-z0-9-_]+\.[A-Za-z0-9-_]*$/,
        SECRET_KEY=config['key'], ("auth", "0001_initial")
        "#,
    );
}

#[test]
fn base64_is_masked_if_its_text_has_a_sure_secret() {
    check(
        r#"
        data:⏎  DATABASE_URL: «cG9zdGdyZXM6Ly9hcHA6aHVudGVyMkBkYi9zaG9wMQ==»⏎  HOST: cG9zdGdyZXM6Ly9kYi5leGFtcGxlLmNvbS9zaG9w
        {"data":{".dockerconfigjson":"«eyJhdXRocyI6eyJyIjp7InBhc3N3b3JkIjoiaHVudGVyMiJ9fX0=»"}}
        SIGNER=«QkVHSU4gUFJJVkFURSBLRVkKTUlJRXc0TmM4UnRZMnBMeDZWYlE=»
        {"nextCursor":"eyJ0b2tlbiI6Inc0TmM4UnRZMnBMeDZWYlEiLCJwYWdlIjoyfQ=="}
        "#,
    );
}

#[test]
fn a_strong_password_is_masked_after_its_name_in_a_sentence() {
    check(
        r#"
        machine h login ann password «hunter»⏎ENV DB_PASSWORD «hunter2!»⏎id:ann pw:«hunter3»
        The temporary password for ann is «Tr0ub4dor». Your password has been reset to «Winter99x»
        echo «hunter» | docker login -u ann --password-stdin; gh secret set A_KEY --body «{K}»
        Failed password for user2 from 10.0.0.1; the password of ann is expired
        **Reset a password policy** Deleted secret MyDbSecret2
        --- PASS: TestLogin2 (0.00s)
        "#,
    );
}

#[test]
fn a_column_or_a_field_gives_its_name_to_its_values() {
    check(
        r#"
        id,"full name",password⏎1,"Lee, Ann2",«hunter2»⏎2,Bob3x,"«hunter3»"⏎done,item2
        +----+---------+⏎| id | api_key |⏎+----+---------+⏎| a1b2 | «{K}» |
        | Suite | Pass |⏎| --- | --- |⏎| e2e1 | 100% |
        f(user,⏎user, password,⏎user2, arg2,⏎)
        {"columns":["id","user","password"],"rows":[[null,"ann2","«hunter2»"],[2,"bob3","none"]]}
        {"selector":"input[type=password]","value":"«hunter2»"}
        {"element":"Password textbox","ref":"e123","text":"«hunter2»"}
        {"element":"User name","text":"ann99"}
        {"label":"Password","text":"Forgot it?"}
        {"Name":"/prod/db","Type":"SecureString","Value":"«a b»"}
        "#,
    );
}

#[test]
fn one_time_codes_and_keys_in_urls_are_masked() {
    check(
        r#"
        {"otp":"«492817»","cvc":"«123»","recovery_codes":["«a-b»"],"psk":"«a b»","code_verifier":"«{K}»"}
        {"code":"{K}","otp":"enabled","SecretArn":"db2-a1b2c3"}
        /callback?code=«{K}»&state=s and /shop?code=SUMMER24
        https://mainnet.infura.io/v3/«{K}»
        "#,
    );
}

#[test]
fn recovery_phrases_session_ids_and_web_keys_are_masked_in_data() {
    let phrase = "orbit velvet canyon mimic salad hover plunge tissue gadget ivory border scrap";
    let cases = r#"
        {"mnemonic":"«{P}»"}
        {"seedPhrase":"«any three words»"}
        Your recovery phrase is:⏎«{P}»⏎Keep it safe.
        MNEMONIC=«{P}»
        {"mnemonic":"MOV","seed":"{K}","phrase":"the quick brown fox jumps over the lazy dog and runs away"}
        mnemonic: My Very Educated Mother Just Served Us Noodles
        {"sessionId":"«{K}»","session_id":"«123e4567-e89b-12d3-a456-426614174000»"}
        {"sessionId":"session-1","session":"Keynote 2026","session_id":17}
        {"d":"«{K}»","kty":"EC","x":"f83OJ3D2xF1Bg8vub9tLe1"}
        {"d":"{K}","kty":7}
        "#;
    check(&cases.replace("{P}", phrase));
    assert_eq!(masked(&format!("/m?sessionId={KEY}")), "/m?sessionId=[masked:session]");
}

#[test]
fn code_prose_and_schemas_are_kept() {
    check(
        r#"
        {"properties":{"password":{"type":"string","description":"Yours!"}},"required":["password","x1y2"]}
        {"text":"a task-management-system-for-all, at ?token=","api_key":"${API_KEY}"}
        {"description":"Args:\n  token: The token to use","uri":"secret://a1","a":"token: "}
        Bearer resource_metadata="https://example.com/"
        def f(token: str, secret: bytes):⏎  token = lexer.next()⏎  token==1⏎  password: str
        connect(user=user, password=password, secret=self.secret, api_key=os.environ["K"])
        password = getpass("Password: "); label = { password: "Enter your password" }
        {"pgpass":"^1.0.5"}
        exports.MD5Password = MD5Password;
        {"node_modules/pgpass":{"integrity":"sha512-{K}"},"secret":{"at":"2027-01-02T03:04:05Z"}}
        const USER_PASS: u32 = 3003u32; UserPass = 0x02, private_key: Ed25519PrivateKey
        client_secret: Auth0 application secret⏎id-token: write
        secret: Uint8Array; const apiKey = process.env.API_KEY;
        usage: --password PASSWORD, or --api-key <key>
        Fix password: reset mail was not sent
        Unexpected token: }
        give it with the --username and --password options
        f"secret='{encode(self.secret)}'", apiKey: 'fc-YOUR_API_KEY'
        if not password:⏎    retry2 = 1
        | `password` | string | and | token | Required |
        "#,
    );
}

#[test]
fn keys_methods_and_ids_are_never_masked() {
    let frame =
        json!({ "id": KEY, "method": KEY, "params": { KEY: 1, "id": KEY, "password": KEY } });
    let mask = "[masked:password]";
    let expected =
        json!({ "id": KEY, "method": KEY, "params": { KEY: 1, "id": mask, "password": mask } });
    assert_eq!(masked(&frame.to_string()), expected.to_string());
}

#[test]
fn each_secret_has_its_own_mask_and_is_remembered_in_its_conversation_only() {
    let (mut redactor, a, b) = (Redactor::default(), Some("a".into()), Some("b".into()));
    let mut mask = |conn, text| redactor.mask_text(conn, text);
    assert_eq!(mask(&a, "password=swordfish"), "password=[masked:password]");
    assert_eq!(mask(&a, "password=hunter2"), "password=[masked:password.2]");
    assert_eq!(mask(&a, "hunter2, swordfish"), "[masked:password.2], [masked:password]");
    assert_eq!(mask(&a, "pwd=hunter2 swordfishes"), "pwd=[masked:password.2] swordfishes");
    assert_eq!(mask(&b, "hunter2"), "hunter2");
    assert_eq!(mask(&b, "password=hunter2"), "password=[masked:password.2]");
    redactor.forget(&a);
    assert_eq!(redactor.mask_text(&a, "hunter2"), "hunter2");
}

#[test]
fn what_is_declared_is_masked_in_any_spelling() {
    declare("code", "first/one+\"é");
    declare_url("https://ann-the-user:second%21@h/v1/third1234567890abc/mcp?team=fourth44&v=2");
    declare_header("X-Team", b"fifth-value");
    declare_header("Accept", b"text/sixth");
    let variables =
        [("A_TOKEN", "seventh-value"), ("DB", "pg://u:eighth88@h"), ("MODE", "ninth-value")];
    let arguments = ["--key", "tenth-value", "--root", "eleventh11", "-H", "X-A: twelfth-value"];
    declare_command(&arguments, variables.map(|(name, value)| (name.as_ref(), value.as_ref())));
    check(
        r#"
        «first/one+"é» «first%2Fone%2B%22%C3%A9» ["«first\/one+\"\u00e9»"]
        «ann-the-user» «second!» v1 «third1234567890abc» mcp «fourth44» 2 «fifth-value» text/sixth
        «seventh-value» «eighth88» ninth-value «tenth-value» eleventh11 «twelfth-value»
        "#,
    );
}

#[test]
fn headers_are_kept_if_they_are_standard_or_cannot_be_credentials() {
    let kept = [("user-agent", "node/22.1a7b9c"), ("traceparent", KEY), ("x-mode", "fast")];
    assert_eq!(Redactor::default().mask(&request("/v1/mcp?a=1", &kept, "{}")), None);
    let headers = [
        ("authorization", "Bearer first1"),
        ("mcp-session-id", "second-id"),
        ("x-honeycomb-team", "third3third"),
        ("mcp-param-login", "fourth"),
        ("mcp-param-other", "=?base64?Zm91cnRo?="),
    ];
    let body = r#"{"a":"first1 second-id third3third","password":"fourth"}"#;
    let sent = request(&format!("/{KEY}/mcp?token=fifth"), &headers, body);
    let masked = format!("{:?}", Redactor::default().mask(&sent).unwrap());
    for secret in ["first", "second", "third", "fourth", "Zm91", "fifth", KEY] {
        assert!(!masked.contains(secret), "{secret} is in {masked}");
    }
    assert!(masked.contains("Bearer [masked:authorization]"), "{masked}");
}

#[test]
fn a_private_key_is_followed_through_the_lines_of_stderr() {
    for prefix in ["", "12:00:01 INFO "] {
        let mut redactor = Redactor::default();
        let lines = [
            "-----BEGIN RSA PRIVATE KEY-----",
            "Proc-Type: 4",
            "",
            KEY,
            "MIIE0123456789abcdef",
            "-----END RSA PRIVATE KEY-----",
            "ready",
        ];
        let masked = lines.map(|line| {
            redactor.mask(&entry("a", Event::Stderr(format!("{prefix}{line}")))).is_some()
        });
        assert_eq!(masked, [false, false, false, true, true, false, false], "{prefix}");
    }
}

#[test]
fn a_token_that_the_size_limit_cut_is_masked() {
    let frame = Event::Frame(r#"{"text":"use ghp_a1B2c3D4"#.into());
    let masked = Redactor::default().mask(&Entry { cut: Some(1 << 30), ..entry("a", frame) });
    assert_eq!(masked.unwrap().frame().unwrap(), r#"{"text":"use [masked:cut]"#);
}

#[test]
fn generated_keys_look_random() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut missed = 0;
    for _ in 0..2000 {
        let key: String = (0..rng.usize(20..64)).map(|_| rng.alphanumeric()).collect();
        let hex: String = (0..rng.usize(20..64)).map(|_| rng.digit(16)).collect();
        missed += [key, hex].iter().filter(|key| Look::of(key.as_bytes()) < Look::Random).count();
    }
    assert!(missed <= 4, "{missed}");
}

#[test]
fn json_stays_json_and_loses_its_secret_at_any_depth_of_quoting() {
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..1000 {
        let pieces = ["token=", "password", ": ", "\"", "'", "\\", "7", "{", "://a:b@", " "];
        let noise: String = (0..rng.usize(..8)).filter_map(|_| rng.choice(pieces)).collect();
        let secret = format!("{}XYZZY", arbitrary(&mut rng, 1));
        let mut value = json!({ "api_key": secret, "other": arbitrary(&mut rng, 2) });
        for _ in 0..rng.usize(..3) {
            value = json!({ "text": value.to_string() });
        }
        let masked = masked(&json!([noise, value]).to_string());
        assert!(serde_json::from_str::<Value>(&masked).is_ok(), "{masked}");
        assert!(!masked.contains("XYZZY"), "{masked}");
    }
}

#[test]
fn any_text_can_be_masked_and_json_keeps_its_keys() {
    let mut rng = fastrand::Rng::with_seed(6);
    let words = "password Cookie Bearer sk-a1b2c3d4e5f6g7h8i9j0 \\u0022 \\u \\ud83d 7777 é %C3 ://a \x1b[0m";
    let signs = [":", "=", ": ", " ", "\"", "'", "\\", "\n", "{", "}", "]", ",", "@", "\":\""];
    let pieces: Vec<_> = words.split(' ').chain(signs).collect();
    for _ in 0..5000 {
        let text: String =
            (0..rng.usize(..12)).filter_map(|_| rng.choice(&pieces).copied()).collect();
        masked(&text);
        let masked = masked(&json!({ &text: [&text], "z": "z" }).to_string());
        let value: Value = serde_json::from_str(&masked).expect(&masked);
        assert!(value[&text][0].is_string() && value["z"] == "z", "{masked}");
    }
}

/// Each of these would take minutes if its start were read again for every repetition.
#[test]
fn long_repetitions_are_read_a_bounded_number_of_times() {
    for piece in [
        r#"{"token":{"a":"#,
        "token=",
        "key>",
        "eyJ-AKIA0123456789ABCDEF-",
        "u005c",
        "://a:",
        "a:b@",
        "curl -",
        "password,a\n",
        "password,a,",
        "password(",
        "echo a",
    ] {
        let text = format!("\\{} secret=xyz", piece.repeat(10_000));
        assert!(masked(&text).ends_with(" secret=[masked:secret]"), "{piece}");
    }
}

#[test]
fn a_repeated_header_is_searched_again_once_a_secret_becomes_known() {
    let (mut redactor, declared) = (Redactor::default(), "w4Nc8RtY2pLx6VbQ");
    let repeated = request("/mcp", &[("user-agent", KEY), ("via", declared)], "{}");
    let masks = |redactor: &mut Redactor| {
        let http = redactor.mask(&repeated).and_then(|entry| entry.http).unwrap_or_default();
        http.headers.values().filter(|value| value.as_bytes().starts_with(b"[masked:")).count()
    };
    assert_eq!([masks(&mut redactor), masks(&mut redactor)], [0, 0]);
    redactor.mask(&request("/mcp", &[], &json!({ "password": KEY }).to_string()));
    assert_eq!([masks(&mut redactor), masks(&mut redactor)], [1, 1]);
    known::declare("given", declared);
    assert_eq!(masks(&mut redactor), 2);
}
