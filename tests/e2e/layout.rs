//! Keeps the code map of `docs/architecture.md` true, by reading the paths that each module names.

use std::{collections::BTreeMap, fs, path::Path};

use regex::bytes::Regex;

const IO: &[&str] = &["std::fs", "std::io", "std::net", "std::process", "tokio", "tracing"];
const SOCKETS: &[&str] = &["std::net", "tokio::net", "axum", "hyper", "hyper_util", "reqwest"];
const DRAWING: &[&str] = &["anstream", "anstyle", "clap", "indicatif", "terminal_size", "textwrap"];

/// Each module may use those before it, except for what is listed with it. None but `cli` draws.
const LAYERS: &[(&str, &[&[&str]])] = &[
    ("text", &[IO]),
    ("protocol", &[IO]),
    ("conversation", &[IO]),
    ("hosts", &[SOCKETS]),
    ("lint", &[IO]),
    ("traffic", &[SOCKETS]),
    ("diagnostics", &[IO]),
    ("fault", &[SOCKETS]),
    ("server", &[SOCKETS]),
    ("transport", &[&["reqwest"]]),
    ("client", &[]),
    ("issuer", &[]),
    ("tap", &[]),
    ("fixture", &[SOCKETS]),
    ("timeline", &[SOCKETS]),
    ("view", &[]),
    ("extensions", &[&["crate::Revision", "crate::HttpOptions"]]),
    ("cli", &[]),
];

#[test]
fn each_module_uses_only_those_above_it() {
    let (exports, mut faults) = (exports(), Vec::new());
    for (file, paths) in sources() {
        let module = file.split(['/', '.']).next().unwrap();
        let layer = LAYERS.iter().position(|(name, _)| *name == module);
        let layer = layer.unwrap_or_else(|| panic!("give `{module}` its place in LAYERS"));
        let drawing = if module == "cli" { &[] } else { DRAWING };
        let banned = [drawing, &LAYERS[layer].1.concat()].concat();
        for path in paths {
            let name = path.strip_prefix("crate::").and_then(|path| path.split("::").next());
            let owner = name.map(|name| exports.get(name).map_or(name, String::as_str));
            let is_below = LAYERS[layer + 1..].iter().any(|(below, _)| owner == Some(below));
            // An extension has the public API alone, as a user's own would.
            let is_private =
                module == "extensions" && name == owner && name.is_some_and(|name| name != module);
            if is_below || is_private || banned.iter().any(|start| is_under(&path, start)) {
                faults.push(format!("{file} uses {path}"));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn paths_are_read_from_nested_imports_and_from_code() {
    let code = "use crate::{a::{self, B}, C};\nuse super::super::d;\n// use e::F;\nfn f() { std::fs::read(0) }";
    let expected = ["crate::a", "crate::a::B", "crate::C", "crate::d", "std::fs::read"];
    assert_eq!(paths_in("module/file.rs", code), expected);
}

fn is_under(path: &str, start: &str) -> bool {
    path.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// The module that each name at the crate's root comes from.
fn exports() -> BTreeMap<String, String> {
    let paths = paths_in("lib.rs", include_str!("../../src/lib.rs"));
    let export =
        |path: &String| Some((path.rsplit_once("::")?.1.into(), path.split_once("::")?.0.into()));
    paths.iter().filter_map(export).collect()
}

/// Each file of a module, relative to `src`, with the paths that it names outside its tests.
fn sources() -> impl Iterator<Item = (String, Vec<String>)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    walkdir::WalkDir::new(&root).into_iter().filter_map(move |found| {
        let path = found.unwrap().into_path();
        let file = path.strip_prefix(&root).unwrap().to_str()?.replace('\\', "/");
        let is_test = file.contains("tests") || file.ends_with("official.rs");
        if !file.ends_with(".rs") || is_test || matches!(&*file, "lib.rs" | "main.rs") {
            return None;
        }
        let paths = paths_in(&file, &fs::read_to_string(&path).unwrap());
        Some((file, paths))
    })
}

fn paths_in(file: &str, code: &str) -> Vec<String> {
    let lines = code.lines().take_while(|line| !line.ends_with("mod tests {"));
    let code = Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//"))).join("\n");
    let pattern = Regex::new(r"(?-u)\buse ([\w:{}\s,*]+);|\b(\w+(?:::\w+)+)").unwrap();
    let trees = pattern.captures_iter(code.as_bytes()).map(|found| found.extract::<1>().1[0]);
    // As many `super` as the file is deep lead to the crate's root.
    let to_root = "super::".repeat(file.trim_end_matches("/mod.rs").split('/').count());
    let absolute = |path: String| {
        path.strip_prefix(&to_root).map_or(path.clone(), |rest| format!("crate::{rest}"))
    };
    trees.flat_map(|tree| flatten(str::from_utf8(tree).unwrap())).map(absolute).collect()
}

/// The paths of a `use` tree.
fn flatten(tree: &str) -> Vec<String> {
    let (mut prefixes, mut paths) = (vec![String::new()], Vec::new());
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let name = piece.trim_end_matches(['{', '}', ',']).split_whitespace().next();
        let path = name.map(|name| prefixes.concat() + name);
        if piece.ends_with('{') {
            prefixes.push(name.unwrap_or_default().into());
            continue;
        }
        paths.extend(path.map(|path| path.trim_end_matches("::self").into()));
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
    paths
}
#[test]
fn in_fixtures_only_the_making_of_steps_knows_http_faults_and_time() {
    let banned = [
        "http",
        "jiff::Timestamp",
        "crate::fault",
        "crate::protocol::header",
        "crate::protocol::Http",
    ];
    let matching = sources()
        .filter(|(file, _)| file.starts_with("fixture/") && !file.starts_with("fixture/steps"));
    let faults = Vec::from_iter(
        matching
            .filter(|(_, paths)| {
                paths.iter().any(|path| banned.iter().any(|start| is_under(path, start)))
            })
            .map(|(file, _)| file),
    );
    assert!(faults.is_empty(), "{faults:#?}");
}
