//! Tells subscribers when a source changes, and when a new day begins.
//!
//! It polls. That also sees folders that do not exist yet, links, network drives, and a midnight
//! that passed while the machine slept.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::{task::spawn_blocking, time::sleep};

use super::{Calendar, feed::Feed};
use crate::Changes;

const POLL: Duration = Duration::from_secs(1);
/// A huge folder is scanned less often: the pause is this many times as long as the scan took.
const PAUSE_PER_SCAN: u32 = 20;
const SLOWEST_POLL: Duration = Duration::from_secs(30);

pub async fn run(calendar: Arc<Calendar>, changes: Changes) {
    let feeds = calendar.feeds.iter().map(|feed| watch_feed(&calendar, feed, &changes));
    tokio::join!(
        watch_files(&calendar, &changes),
        watch_clock(&calendar, Timestamp::now(), &changes),
        join_all(feeds)
    );
}

async fn watch_files(calendar: &Arc<Calendar>, changes: &Changes) {
    let started = SystemTime::now();
    let mut before = None;
    loop {
        let (calendar, began) = (calendar.clone(), Instant::now());
        let Ok(mut listing) = spawn_blocking(move || calendar.files.list()).await else { return };
        match &before {
            // A file written before the first scan ended is left out, so the next one announces it.
            None => listing
                .retain(|(_, stamp)| !stamp.as_ref().is_ok_and(|stamp| stamp.modified > started)),
            Some(before) if *before != listing => changes.resources_under("calendar://"),
            Some(_) => {}
        }
        before = Some(listing);
        sleep((began.elapsed() * PAUSE_PER_SCAN).clamp(POLL, SLOWEST_POLL)).await;
    }
}

async fn watch_feed(calendar: &Calendar, feed: &Feed, changes: &Changes) {
    loop {
        sleep(POLL).await;
        feed.renew(calendar.refresh, calendar.viewer()).await;
        if feed.take_changed() {
            changes.resources_under("calendar://");
        }
    }
}

async fn watch_clock(calendar: &Calendar, mut before: Timestamp, changes: &Changes) {
    loop {
        sleep(POLL).await;
        let (viewer, now) = (calendar.viewer(), Timestamp::now());
        if viewer.to_datetime(before).date() != viewer.to_datetime(now).date() {
            changes.resource("calendar://today");
            changes.resource("calendar://tomorrow");
        }
        before = now;
    }
}
