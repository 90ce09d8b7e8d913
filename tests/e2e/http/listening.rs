//! The binary, listening on a free loopback port.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command},
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use crate::support::Sandbox;

/// How long a test waits for something that should happen at once.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// A process that listens on HTTP. It is killed on drop.
pub struct Listening {
    /// As in `http://127.0.0.1:40000/mcp`.
    pub url: String,
    /// As in `127.0.0.1:40000`.
    pub address: String,
    pub child: Child,
    stderr: Receiver<String>,
}

impl Listening {
    /// Runs a command, such as `["serve", "--testkit"]`, with `--http` added.
    pub fn start(sandbox: &Sandbox, args: &[&str]) -> Self {
        Self::spawn(sandbox.command(args))
    }

    pub fn spawn(mut command: Command) -> Self {
        let mut child = command.args(["--http", "127.0.0.1:0"]).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let (sender, stderr) = mpsc::channel();
        thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let mut listening = Self { url: String::new(), address: String::new(), child, stderr };
        let line = listening.logs("listening on ");
        listening.url = line.split(' ').find(|word| word.contains("://")).unwrap().into();
        listening.address = listening.url.split('/').nth(2).unwrap().into();
        listening
    }

    /// Waits for the next line of stderr that holds this text.
    pub fn logs(&self, text: &str) -> String {
        let mut passed = Vec::new();
        loop {
            match self.stderr.recv_timeout(TIMEOUT) {
                Ok(line) if line.contains(text) => return line,
                Ok(line) => passed.push(line),
                Err(_) => panic!("stderr never said {text:?}: {passed:#?}"),
            }
        }
    }

    /// Sends SIGTERM, and does not wait.
    #[cfg(unix)]
    pub fn terminate(&self) {
        use rustix::process::{Pid, Signal, kill_process};
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    /// Stops it in good order, which completes its capture, and gives its exit status.
    #[cfg(unix)]
    pub fn stop(mut self) -> Option<i32> {
        self.terminate();
        self.child.wait().unwrap().code()
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
