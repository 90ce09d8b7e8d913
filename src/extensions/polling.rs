//! Finds changes to files by scanning them again and again.
//!
//! Unlike the system's notifications, that also sees a folder that is made or replaced later,
//! links and network drives.

use std::{
    collections::HashMap,
    fs::Metadata,
    hash::Hash,
    io, mem,
    sync::Arc,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;
use tokio::{task::spawn_blocking, time::sleep};

pub const INTERVAL: Duration = Duration::from_secs(1);
/// A huge folder is scanned less often: the pause is this many times as long as the scan took.
const PAUSE_PER_SCAN: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How far the clock that stamps files may be behind the system's.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// What changes when a file is written.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    modified: SystemTime,
    size: u64,
}

/// Files by name, as they were last announced.
pub type Stamps<Name> = Arc<Mutex<HashMap<Name, Stamp>>>;

impl Stamp {
    pub fn of(file: &Metadata) -> io::Result<Self> {
        Ok(Self { modified: file.modified()?, size: file.len() })
    }

    /// Whether another write would change the stamp, so that what was read may be cached. Some
    /// file systems only keep even seconds.
    pub fn has_settled(self) -> bool {
        let since_epoch = self.modified.duration_since(UNIX_EPOCH);
        let is_coarse = since_epoch.is_ok_and(|time| time.subsec_nanos() == 0);
        let distance = self.modified.elapsed().unwrap_or_else(|ahead| ahead.duration());
        distance > Duration::from_millis(if is_coarse { 2000 } else { 50 })
    }
}

/// Announces the files that were written, added or removed, and whether any came or went.
/// `known` is locked during a scan, so whoever announces a write itself can enter it there.
pub fn watch<Name: Eq + Hash + Send + 'static>(
    known: Stamps<Name>,
    scan: impl Fn() -> HashMap<Name, Stamp> + Send + Sync + 'static,
    announce: impl Fn(Vec<&Name>, bool) + Send + Sync + 'static,
) -> impl Future<Output = ()> {
    let mut started = Some(SystemTime::now() - CLOCK_TICK);
    let compare = Arc::new(move |started: Option<SystemTime>| {
        let mut known = known.lock();
        let before = mem::replace(&mut *known, scan());
        // The first scan has only the time to tell a new file by.
        let is_old = |stamp: &Stamp| started.is_some_and(|started| stamp.modified < started);
        let written = known.iter().filter(|(name, it)| before.get(name) != Some(it) && !is_old(it));
        let removed = before.keys().filter(|name| !known.contains_key(name));
        let changed: Vec<_> = written.map(|(name, _)| name).chain(removed).collect();
        let came_or_went =
            changed.iter().any(|it| before.contains_key(it) != known.contains_key(it));
        if !changed.is_empty() {
            announce(changed, came_or_went);
        }
    });
    async move {
        loop {
            let (compare, started, began) = (compare.clone(), started.take(), Instant::now());
            let Ok(()) = spawn_blocking(move || compare(started)).await else { return };
            sleep((began.elapsed() * PAUSE_PER_SCAN).clamp(INTERVAL, LONGEST_PAUSE)).await;
        }
    }
}
