//! Replays each file under `fixtures/` against the built-in server, as a test of its own name.

use std::{fs, path::Path, process::Command};

use libtest_mimic::{Arguments, Failed, Trial};

fn main() {
    let mut trials = Vec::new();
    collect(Path::new("fixtures"), &mut trials);
    assert!(!trials.is_empty(), "there are no fixtures");
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn collect(folder: &Path, trials: &mut Vec<Trial>) {
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|item| item.unwrap().path()).collect();
    paths.sort();
    for path in paths {
        if path.is_dir() {
            collect(&path, trials);
        } else {
            trials.push(Trial::test(path.display().to_string(), move || replay(&path)));
        }
    }
}

fn replay(path: &Path) -> Result<(), Failed> {
    let ran = Command::new(env!("CARGO_BIN_EXE_mcp-loupe")).arg("replay").arg(path).output()?;
    if !ran.status.success() {
        return Err(String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into());
    }
    Ok(())
}
