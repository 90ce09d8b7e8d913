//! Each host's files as people write them, and their mistakes.

use std::fs;

use serde_json::{Value, json};

use super::{
    variables::{Scope, Unresolved},
    *,
};
use crate::hosts::setup::Variables;

/// A home folder with a project in it, in which `node` is on PATH and `server.js` exists.
struct Home {
    terminal: Terminal,
    _folder: tempfile::TempDir,
}

impl Home {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().to_owned();
        let bin = home.join("bin");
        let variables = [("PATH", bin.to_str().unwrap()), ("TOKEN", "t0")];
        let variables = variables.map(|(name, value)| (name.into(), value.into())).into();
        let (applications, project) = (home.join("apps"), home.join("project"));
        let terminal = Terminal { variables, folder: project, home, applications };
        let home = Self { terminal, _folder: folder };
        home.write("server.js", "");
        let node = home.write(if cfg!(windows) { "../bin/node.exe" } else { "../bin/node" }, "");
        #[cfg(unix)]
        fs::set_permissions(&node, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        assert!(node.is_file());
        home
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.terminal.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn read(&self, name: &str, text: &str) -> File {
        File::read(&self.write(name, text), None, &self.terminal).unwrap()
    }

    /// The rule and line of each problem of a file.
    fn problems(&self, name: &str, text: &str) -> Vec<String> {
        let file = self.read(name, text);
        let all = file.problems.iter().chain(file.servers.iter().flat_map(|it| &it.problems));
        all.map(|problem| format!("{} {}", problem.rule, problem.line)).collect()
    }
}

fn one(entry: Value) -> String {
    json!({ "mcpServers": { "a": entry } }).to_string()
}

#[test]
fn each_host_s_file_gives_the_same_server_however_it_was_saved() {
    let home = Home::new();
    home.write(".env", "\u{feff}# key\r\nexport KEY='t0'\r\n");
    let json =
        |env: &str| format!("{{\n\"mcpServers\": {{\"a\": {{\"command\": \"node\", {env}}}}}\n}}");
    let files = [
        ("claude-code", ".mcp.json", json(r#""env": {"KEY": "${NONE:-t0}"}"#)),
        ("gemini-cli", ".gemini/settings.json", json("/* c */ \"env\": {\"KEY\": \"$TOKEN\"}")),
        ("cursor", ".cursor/mcp.json", json(r#""envFile": "${workspaceFolder}${/}.env""#)),
        ("cursor", "copy.json", json(r#""env": {"KEY": "${env:TOKEN}"}"#)),
        (
            "windsurf",
            "../.codeium/windsurf/mcp_config.json",
            json(r#""env": {"KEY": "${env:TOKEN}"}"#),
        ),
        (
            "vscode",
            ".vscode/mcp.json",
            json(r#""envFile": ".env","#).replace("mcpServers", "servers"),
        ),
        ("codex", "any.TOML", "[mcp_servers.a]\ncommand = 'node' # c\nenv.KEY = 't0'\n".into()),
    ];
    let env = [("KEY".into(), Some("t0".into()))].into();
    let expected = Connection::Command { program: "node".into(), args: vec![], env, cwd: None };
    for (host, name, text) in files {
        for text in [format!("\u{feff}\r\n{}", text.replace('\n', "\r\n")), text] {
            let file = home.read(name, &text);
            assert_eq!(file.host.unwrap().name, host);
            assert_eq!(file.servers[0].connection.as_ref(), Some(&expected), "{name}");
            assert_eq!(home.problems(name, &text), [""; 0], "{name}");
        }
    }
    let usual = home.terminal.usual_files(None).into_iter().map(|(host, _)| host.name);
    assert_eq!(
        Vec::from_iter(usual),
        ["claude-code", "gemini-cli", "vscode", "cursor", "windsurf"]
    );
}

#[test]
fn a_remote_server_has_the_headers_that_its_host_would_send() {
    let home = Home::new();
    let headers = [("Authorization".into(), "Bearer t0".into())].into();
    let expected = Some(Connection::Url { url: "http://a/".into(), headers });
    let gemini =
        one(json!({ "httpUrl": "http://a/", "headers": { "Authorization": "Bearer $TOKEN" } }));
    let codex = "mcp_servers.a = { url = 'http://a/', bearer_token_env_var = 'TOKEN' }";
    assert_eq!(home.read("a.json", &gemini).servers[0].connection, expected);
    assert_eq!(home.read("a.toml", codex).servers[0].connection, expected);
}

#[test]
fn each_mistake_in_a_server_is_named_once() {
    let home = Home::new();
    let node = |args: Value| json!({ "command": "node", "args": args });
    let cases = [
        (json!({ "command": "node server.js" }), "arguments-in-command"),
        (json!({ "command": "/no/Program Files/node" }), "missing-file"),
        (json!({ "command": "deno" }), "missing-file"),
        (json!({ "args": [] }), "missing-command"),
        (json!({ "url": "http://a/" }), "url-without-type"),
        (json!({ "type": "http", "serverUrl": "http://a/" }), "ignored-field"),
        (json!({ "command": "node", "cwd": "/" }), "ignored-field"),
        (json!({ "command": "node", "env": { "A": "${NONE}" } }), "unset-variable"),
        (json!({ "command": "node", "env": { "A": "${env:TOKEN}" } }), "literal-variable"),
        (json!({ "command": "node", "env": { "A": "$TOKEN" } }), "literal-variable"),
        (json!({ "command": "node", "env": { "A": "key\n" } }), "stray-space"),
        (node(json!("server.js")), "wrong-value"),
        (node(json!(["server.js"])), "relative-path"),
        (node(json!(["~/server.js"])), "literal-variable"),
        (node(json!(["/no/server.js"])), "missing-file"),
        (node(json!(["--port 80"])), "joined-arguments"),
        (node(json!(["a", "&&", "b"])), "shell-syntax"),
        (node(json!(["\"/My Files\""])), "shell-syntax"),
        (json!({ "command": "node", "env": { "A": "~/.kube/config" } }), "literal-variable"),
        (json!({ "command": "node", "environment": {} }), "ignored-field"),
        (json!({ "command": "node", "disabled": true }), "disabled-server"),
        (json!({ "command": "node", "disabled": false }), ""),
        (node(json!(["-c", "echo ${NONE} $HOME"])), ""),
        (node(json!(["--directory", home.terminal.folder, "run", "server.js"])), ""),
        (node(json!(["-y", "@scope/server", "--name=a b", "https://a/b.js", "pa$$word"])), ""),
    ];
    for (entry, rule) in cases {
        let expected = Vec::from_iter((!rule.is_empty()).then(|| format!("{rule} 1")));
        assert_eq!(home.problems(".mcp.json", &one(entry.clone())), expected, "{entry}");
    }
    let desktop = one(json!({ "command": "node" }));
    assert_eq!(home.problems("claude_desktop_config.json", &desktop), ["terminal-path 1"]);
}

#[test]
fn a_container_needs_its_input_and_its_variables() {
    let home = Home::new();
    let cases = [
        ("run -i --rm -e KEY image -t stdio", false),
        ("run --rm --network host --env=KEY --interactive image -d", false),
        ("run -i --env-file /a.env image", false),
        ("run -i --tty=false -e KEY --read-only image -t", false),
        ("mcp gateway run", false),
        ("run -it -e KEY image", true),
        ("run -i -d -e KEY image", true),
        ("run -e KEY --rm image -i", true),
        ("run -i image", true),
    ];
    for (line, is_wrong) in cases {
        let args = Vec::from_iter(line.split(' '));
        let entry = one(json!({ "command": "docker", "args": args, "env": { "KEY": "a" } }));
        let found = home.problems(".mcp.json", &entry);
        assert_eq!(found.contains(&"container-options 1".into()), is_wrong, "{line}");
    }
}

#[test]
fn the_manual_has_every_problem() {
    let page = include_str!("../../../docs/hosts.md");
    for (name, cause) in RULES {
        assert!(page.contains(&format!("| `{name}` | {cause} |")), "{name}");
    }
}

#[test]
fn a_mistake_in_a_file_is_named_at_its_line() {
    let home = Home::new();
    let servers = "{\n\"mcpServers\": {\n\"a\": {\n\"command\": \"node\"\n}\n}\n}";
    assert_eq!(home.problems(".vscode/mcp.json", servers), ["wrong-key 2"]);
    assert_eq!(home.problems(".claude/settings.json", servers), ["wrong-key 2"]);
    assert_eq!(
        home.problems("a.json", &servers.replace("node", "node a")),
        ["arguments-in-command 4"]
    );
    assert_eq!(
        home.problems("a.json", &servers.replace("node", r"C:\Users")),
        ["settings-syntax 4"]
    );
    assert_eq!(
        home.problems(".mcp.json", &servers.replace("node\"", "node\",")),
        ["settings-syntax 4"]
    );
    assert_eq!(
        home.problems("a.json", &servers.replacen('{', "{\"mcpServers\":{},", 1)),
        ["repeated-key 2"]
    );
    assert_eq!(
        home.problems("a.json", "{\"mcpServers\":{},\n\"a\":{\"command\":\"x\"}}"),
        ["wrong-key 2"]
    );
    assert_eq!(home.problems("a.json", "{}"), ["no-servers 1"]);
    assert_eq!(
        home.problems(".codex/config.toml", "\n[mcpServers.a]\ncommand='node'"),
        ["wrong-key 2"]
    );
    assert_eq!(home.problems("a.toml", "\n[a"), ["settings-syntax 2"]);
    assert_eq!(home.problems("a.json", &"[".repeat(100_000)), ["settings-syntax 1"]);
}

#[test]
fn a_project_s_own_definition_wins_in_its_folder() {
    let home = Home::new();
    let servers = |program| json!({ "mcpServers": { "a": { "command": program } } });
    let mut root = servers("everywhere");
    root["projects"] = json!({ "/other": servers("there") });
    let program = |root: &Value| {
        let file = home.read("../.claude.json", &root.to_string());
        file.server("a", &home.terminal).unwrap().written.concat()
    };
    assert_eq!(program(&root), "everywhere");
    root["projects"][home.terminal.folder.to_str().unwrap()] = servers("here");
    assert_eq!(program(&root), "here");
}

#[test]
fn text_without_a_variable_that_is_set_stays_as_it_is() {
    let (mut rng, terminal) = (fastrand::Rng::with_seed(14), Terminal::default());
    for _ in 0..3000 {
        let text: String = (0..rng.usize(..10))
            .filter_map(|_| rng.choice(['$', '{', '}', 'A', 'é', ':']))
            .collect();
        for syntax in [Variables::None, Variables::Braces, Variables::Shell, Variables::Editor] {
            let scope = Scope { syntax, terminal: &terminal, project: Path::new("") };
            assert_eq!(scope.expand(&text, &mut Vec::new()), text);
        }
    }
    let scope = Scope { syntax: Variables::Editor, terminal: &terminal, project: Path::new("p") };
    let mut unresolved = Vec::new();
    assert_eq!(
        scope.expand("${workspaceFolder}/${env:A}/${input:b}", &mut unresolved),
        "p//${input:b}"
    );
    assert_eq!(unresolved, [Unresolved::Unset("A".into()), Unresolved::Input("b".into())]);
}

#[test]
fn a_file_that_the_settings_name_is_read_as_they_are() {
    let home = Home::new();
    let token = home.write("token", "\u{feff}t0\r\n");
    fs::File::create(home.terminal.folder.join(".env")).unwrap().set_len(MAX_BYTES + 1).unwrap();
    let env = json!({ "KEY": format!("${{file:{}}}", token.display()) });
    let entry = json!({ "command": "node", "env": env, "envFile": ".env" });
    let file = home.read(".cursor/mcp.json", &one(entry));
    let Server { connection: Some(Connection::Command { env, .. }), problems, .. } =
        &file.servers[0]
    else {
        panic!("there is no command")
    };
    assert_eq!(env["KEY"].as_deref(), Some("t0"));
    assert!(problems[0].message.contains("over 64 MiB"), "{problems:?}");
}
