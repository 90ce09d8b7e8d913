//! Finds what it is about a host's way of starting a server that makes it fail, where the
//! terminal's way works.

use std::{collections::BTreeMap, env, ffi::OsString, sync::Arc, time::Duration};

use futures_util::TryFutureExt;
use tokio::time::Instant;

use super::{Dialogue, Target, frontend::Unattended, process::Launch};
use crate::protocol::code;

/// Once the server is known to work, a start may take this long, or three times what that one did.
const MIN_TIMEOUT: Duration = Duration::from_secs(5);

/// One thing that the terminal gives a server, and a host does not.
#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    Folder,
    /// The host leaves this variable out.
    Withheld(OsString),
    /// The host, or its settings, give it another value.
    Changed(OsString),
}

/// The differences that all have to be undone for the server to work. There are none if it works
/// as it is, or fails in the terminal's way too.
pub async fn find(launch: &Launch, timeout: Duration) -> Vec<Difference> {
    let mut all = differences(launch);
    let started = Instant::now();
    if all.is_empty() || start(undone(launch, &all), timeout).await.is_err() {
        return Vec::new();
    }
    let timeout = timeout.min(MIN_TIMEOUT.max(3 * started.elapsed()));
    let Err(failure) = start(launch.clone(), timeout).await else { return Vec::new() };
    // A server usually names the variable that it lacks.
    let is_named = |name: &OsString| failure.contains(&*name.to_string_lossy());
    all.sort_by_key(|difference| match difference {
        Difference::Withheld(name) | Difference::Changed(name) if is_named(name) => 0,
        Difference::Folder | Difference::Changed(_) => 1,
        Difference::Withheld(_) => 2,
    });
    fewest(&all, async |chosen| start(undone(launch, chosen), timeout).await.is_ok()).await
}

/// The candidates without which it does not work, given that it works with all and not with none.
/// The first is tried alone, and each other one that is needed takes a binary search.
async fn fewest<T: Clone>(
    mut candidates: &[T],
    mut works: impl AsyncFnMut(&[T]) -> bool,
) -> Vec<T> {
    let mut needed = Vec::new();
    while !candidates.is_empty() && (needed.is_empty() || !works(&needed).await) {
        let (mut too_few, mut enough) = (0, candidates.len());
        while enough - too_few > 1 {
            let count = if too_few == 0 { 1 } else { too_few.midpoint(enough) };
            if works(&[&needed, &candidates[..count]].concat()).await {
                enough = count;
            } else {
                too_few = count;
            }
        }
        needed.push(candidates[enough - 1].clone());
        candidates = &candidates[..enough - 1];
    }
    needed
}

fn differences(launch: &Launch) -> Vec<Difference> {
    let last_values = BTreeMap::from_iter(launch.env.iter().cloned());
    let variables =
        last_values.into_iter().filter_map(|(name, value)| match (env::var_os(&name)?, value) {
            (_, None) => Some(Difference::Withheld(name)),
            (own, Some(value)) => (own != value).then_some(Difference::Changed(name)),
        });
    let is_elsewhere = launch.cwd.is_some() && launch.cwd != env::current_dir().ok();
    is_elsewhere.then_some(Difference::Folder).into_iter().chain(variables).collect()
}

fn undone(launch: &Launch, differences: &[Difference]) -> Launch {
    let mut launch = launch.clone();
    for difference in differences {
        match difference {
            Difference::Folder => launch.cwd = None,
            Difference::Withheld(name) | Difference::Changed(name) => {
                launch.env.retain(|(changed, _)| changed != name);
            }
        }
    }
    launch
}

/// Opens a conversation and lists the tools, or says what the server did instead.
async fn start(launch: Launch, timeout: Duration) -> Result<(), String> {
    let dialogue = Dialogue::new(Target::Command(launch), None, timeout, Arc::new(Unattended));
    let listed = dialogue.open(None).and_then(|()| dialogue.request("tools/list", "{}")).await;
    dialogue.end().await;
    match listed {
        Ok(reply) if reply.is_error && reply.error_code() != Some(code::METHOD_NOT_FOUND) => {
            Err(reply.describe())
        }
        listed => listed.map(drop).map_err(|failure| failure.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::fewest;

    #[tokio::test]
    async fn all_that_is_needed_is_found_in_a_few_tries() {
        let (mut rng, all) = (fastrand::Rng::with_seed(14), Vec::from_iter(0..64));
        for _ in 0..300 {
            let count = rng.usize(1..4);
            let (mut needed, mut tries) = (rng.choose_multiple(0..64, count), 0);
            let works = async |chosen: &[u8]| {
                tries += 1;
                needed.iter().all(|it| chosen.contains(it))
            };
            let found = fewest(&all, works).await;
            needed.sort_by(|a, b| b.cmp(a));
            assert_eq!(found, needed);
            assert!(tries <= if needed == [0] { 1 } else { 8 * count }, "{tries}");
        }
    }
}
