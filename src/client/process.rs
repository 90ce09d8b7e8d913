//! Starts and stops a server's process. Neither it nor its descendants outlive this process.

use std::{io, process::ExitStatus, time::Duration};

use tokio::{
    io::AsyncRead,
    process::{Child, ChildStdin},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

pub use super::launch::Launch;
use crate::{
    protocol::{Entry, Event, MAX_FRAME_BYTES, Side, ending},
    transport::lines::{Lines, RawLine},
};

/// How long a server gets to exit after the end of its input, and again after SIGTERM.
pub const GRACE: Duration = Duration::from_secs(2);
/// How long its pipes may stay open after it has exited, held by a process that it left behind.
const LINGER: Duration = Duration::from_millis(250);
const MAX_STDERR_LINE: usize = 64 << 10;

/// Dropping it kills the server and its descendants.
pub struct Process {
    child: Child,
    exited: CancellationToken,
    group: platform::Group,
}

pub struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: LineReader,
    pub stderr: LineReader,
}

impl Process {
    /// `used` names variables that this process has acted on, which the server does not inherit.
    /// A server that `shares_terminal` stays in our process group if we have a terminal, so that it
    /// can prompt there. Its descendants then cannot be ended with it.
    pub fn spawn(
        launch: &Launch,
        used: &[&str],
        shares_terminal: bool,
    ) -> io::Result<(Self, Pipes)> {
        let spawned = platform::Group::spawn(&mut launch.command(used), shares_terminal);
        let (mut child, group) = spawned.map_err(|error| launch.cannot_start(&error))?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("the server's pipes could not be opened"));
        };
        let exited = CancellationToken::new();
        let stdout = LineReader { exited: exited.clone(), ..LineReader::new(stdout) };
        let lines = Lines::new(MAX_STDERR_LINE);
        let stderr = LineReader { pipe: Box::new(stderr), lines, exited: exited.clone() };
        Ok((Self { child, exited, group }, Pipes { stdin, stdout, stderr }))
    }

    /// Waits for the server's own process to exit. Its descendants may go on using its pipes.
    pub async fn exit(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait().await;
        self.group.forget_server();
        status
    }

    /// Waits for the server to exit, and ends its pipes soon after. Cancel safe.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.wait_and_linger(LINGER).await
    }

    /// Whether its pipes were given up, because they stayed open after it had exited.
    pub fn has_left_descendant(&self) -> bool {
        self.exited.is_cancelled()
    }

    async fn wait_and_linger(&mut self, linger: Duration) -> io::Result<ExitStatus> {
        let status = self.exit().await;
        let exited = self.exited.clone();
        tokio::spawn(async move {
            sleep(linger).await;
            exited.cancel();
        });
        status
    }

    /// Waits for `grace`, then terminates the server, then kills it. True if it needed a signal.
    pub async fn stop(&mut self, grace: Duration) -> (io::Result<ExitStatus>, bool) {
        if let Ok(status) = timeout(grace, self.wait_and_linger(grace)).await {
            return (status, false);
        }
        #[cfg(unix)]
        {
            // A wrapper such as `npx` may not pass it on.
            self.group.signal_all(rustix::process::Signal::TERM);
            if let Ok(status) = timeout(GRACE, self.wait()).await {
                return (status, true);
            }
        }
        let _ = self.child.start_kill();
        (self.wait().await, true)
    }

    /// Signals the server's own process or, once that has exited, its descendants.
    #[cfg(unix)]
    pub fn signal(&self, signal: rustix::process::Signal) {
        self.group.signal(signal);
    }
}

/// A pipe read as lines. A server's pipe ends when it exits, even if a descendant holds it open.
pub struct LineReader {
    pipe: Box<dyn AsyncRead + Send + Unpin>,
    pub lines: Lines,
    exited: CancellationToken,
}

impl LineReader {
    pub fn new(pipe: impl AsyncRead + Send + Unpin + 'static) -> Self {
        let lines = Lines::new(MAX_FRAME_BYTES);
        Self { pipe: Box::new(pipe), lines, exited: CancellationToken::new() }
    }

    /// Reads once into `lines` and gives the new bytes, which are none at the end. Cancel safe.
    pub async fn fill(&mut self) -> &[u8] {
        tokio::select! {
            biased;
            read = self.lines.fill(&mut self.pipe) => read.unwrap_or_default(),
            () = self.exited.cancelled() => &[],
        }
    }

    /// The next line, or `None` at the end. Cancel safe.
    pub async fn next(&mut self) -> Option<RawLine> {
        loop {
            if let Some(line) = self.lines.pop() {
                return Some(line);
            }
            if self.fill().await.is_empty() {
                return self.lines.rest();
            }
        }
    }
}

pub fn stderr_entry(line: &RawLine) -> Entry {
    let entry = line.to_entry(Side::Server);
    let text = String::from_utf8_lossy(entry.frame().map_or(&[], |line| line));
    Entry { event: Event::Stderr(text.trim_end_matches('\r').into()), ..entry }
}

/// Says how a server ended.
pub fn describe(status: io::Result<ExitStatus>) -> String {
    match status.map(|status| status.code().ok_or(status)) {
        Ok(Ok(code)) => format!("{}{code}", ending::EXITED),
        Ok(Err(signal)) => format!("{}{signal}", ending::SIGNALLED),
        Err(error) => format!("the server was lost: {error}"),
    }
}

#[cfg(windows)]
mod platform {
    use std::io;

    use tokio::process::{Child, Command};
    use win32job::{ExtendedLimitInfo, Job};

    /// The processes of a server. Windows ends them when the job is closed, however we exit.
    pub struct Group {
        _job: Job,
    }

    impl Group {
        pub fn spawn(command: &mut Command, _shares_terminal: bool) -> io::Result<(Child, Self)> {
            let job =
                Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
            let child = command.spawn()?;
            // It fails for a process that has exited already.
            let _ = child.raw_handle().map(|handle| job.assign_process(handle as isize));
            Ok((child, Self { _job: job }))
        }

        pub fn forget_server(&mut self) {}
    }
}

#[cfg(unix)]
mod platform {
    use std::{io, process::Stdio};

    use rustix::process::{Pid, Signal, kill_process, kill_process_group};
    use tokio::process::{Child, Command};

    /// A script that kills its argument when its stdin closes, as it does however we exit.
    const WATCHDOG: &str = "trap '' HUP INT QUIT TERM USR1 USR2; read -r _; kill -s KILL $0";

    /// The processes of a server. They are killed on drop.
    pub struct Group {
        /// `None` once it has exited, as its id may then be given to another process.
        server: Option<Pid>,
        /// `None` if the server is in our own process group.
        id: Option<Pid>,
        /// Runs [`WATCHDOG`], since SIGKILL runs no destructor. `None` on a system without a shell.
        watchdog: Option<Child>,
    }

    impl Group {
        pub fn spawn(command: &mut Command, shares_terminal: bool) -> io::Result<(Child, Self)> {
            let pid = |child: &Child| Pid::from_raw(child.id()?.try_into().ok()?);
            if shares_terminal && std::fs::File::open("/dev/tty").is_ok() {
                let child = command.spawn()?;
                let (server, watchdog) = (pid(&child), child.id().and_then(watch));
                return Ok((child, Self { server, id: None, watchdog }));
            }
            // To `kill`, 0 is the watchdog's own group, which the server joins.
            let watchdog = watch(0);
            let leader = watchdog.as_ref().and_then(pid);
            let child = command.process_group(Pid::as_raw(leader)).spawn()?;
            let server = pid(&child);
            Ok((child, Self { server, id: leader.or(server), watchdog }))
        }

        pub fn forget_server(&mut self) {
            self.server = None;
            self.watchdog.take_if(|_| self.id.is_none());
        }

        /// Signalling fails only where nobody is left to signal.
        pub fn signal(&self, signal: Signal) {
            match self.server {
                Some(server) => _ = kill_process(server, signal),
                None => self.signal_all(signal),
            }
        }

        pub fn signal_all(&self, signal: Signal) {
            let _ = match self.id {
                Some(id) => kill_process_group(id, signal),
                None => self.server.map_or(Ok(()), |server| kill_process(server, signal)),
            };
        }
    }

    impl Drop for Group {
        fn drop(&mut self) {
            self.signal_all(Signal::KILL);
        }
    }

    fn watch(target: u32) -> Option<Child> {
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG, &target.to_string()]).env_clear().process_group(0);
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        watchdog.kill_on_drop(true).spawn().ok()
    }
}
