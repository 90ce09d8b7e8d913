//! Tells subscribers when a source changes, and when a new day begins.

use std::sync::Arc;

use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::time::sleep;

use super::{Calendar, feed::Feed};
use crate::{
    Changes,
    extensions::polling::{self, INTERVAL},
};

pub async fn run(calendar: Arc<Calendar>, changes: Changes) {
    let feeds = calendar.feeds.iter().map(|feed| watch_feed(&calendar, feed, &changes));
    tokio::join!(
        watch_files(calendar.clone(), changes.clone()),
        watch_clock(&calendar, Timestamp::now(), &changes),
        join_all(feeds)
    );
}

async fn watch_files(calendar: Arc<Calendar>, changes: Changes) {
    let scan = move || {
        let files = calendar.files.list().into_iter();
        files.filter_map(|(path, stamp)| Some((path, stamp.ok()?))).collect()
    };
    polling::watch(Arc::default(), scan, move |_, _| changes.resources_under("calendar://")).await;
}

async fn watch_feed(calendar: &Calendar, feed: &Feed, changes: &Changes) {
    loop {
        sleep(INTERVAL).await;
        feed.renew(calendar.refresh, calendar.viewer()).await;
        if feed.take_changed() {
            changes.resources_under("calendar://");
        }
    }
}

/// It polls, since a timer would miss a midnight that passed while the machine slept.
async fn watch_clock(calendar: &Calendar, mut before: Timestamp, changes: &Changes) {
    loop {
        sleep(INTERVAL).await;
        let (viewer, now) = (calendar.viewer(), Timestamp::now());
        if viewer.to_datetime(before).date() != viewer.to_datetime(now).date() {
            changes.resource("calendar://today");
            changes.resource("calendar://tomorrow");
        }
        before = now;
    }
}
