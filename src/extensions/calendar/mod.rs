//! The user's real calendar, from iCalendar files, folders and feeds.

mod day;
mod feed;
mod files;
mod ics;
mod reader;
mod rule;
mod schedule;
mod series;
#[cfg(test)]
mod tests;
mod time;
mod unreadable;
mod watch;
mod zones;

use std::{
    ffi::OsStr,
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::future::join_all;
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use self::{day::Day, feed::Feed, files::Files};
use super::service::one_line;
use crate::{
    Access, Background, Builder, Call, Error, Extension, Output, Prompt, Resource, Result, Tool,
    bind,
};

const TOOL: &str = "get_calendar_events";
const REFRESH: Duration = Duration::from_secs(15 * 60);

/// The tool `get_calendar_events`, the resources `calendar://{date}` and the prompt
/// `morning_briefing`. No calendar is read or fetched until one of them is used.
///
/// ```
/// use mcp_loupe::{Server, extensions::Calendar};
///
/// let sources = ["work.ics", "webcal://example.com/team.ics"];
/// let calendar = Calendar::new(sources, "/srv/assistant".as_ref())?.zone("Asia/Tokyo")?;
/// let server = Server::builder("assistant", "1.0.0").with(calendar).build()?;
/// # Ok::<(), mcp_loupe::Error>(())
/// ```
pub struct Calendar {
    files: Files,
    feeds: Vec<Feed>,
    refresh: Duration,
    /// The zone in which days begin and times are shown.
    viewer: OnceLock<TimeZone>,
    /// The flag that gives a source. Only the command line has one to name in its advice.
    pub(crate) source_flag: Option<&'static str>,
}

#[derive(Deserialize, JsonSchema)]
struct When {
    /// YYYY-MM-DD, today or tomorrow.
    date: String,
}

#[derive(Deserialize, JsonSchema)]
struct WhenOrToday {
    /// YYYY-MM-DD, today or tomorrow. Today if left out.
    date: Option<String>,
}

impl Calendar {
    /// A calendar of `.ics` files, folders of them, and `https` or `webcal` feeds. Feeds are kept
    /// in `data/feeds`. With no source, it is the folder `data/calendars`.
    pub fn new(sources: impl IntoIterator<Item = impl AsRef<OsStr>>, data: &Path) -> Result<Self> {
        let (mut files, mut feeds) = (Files::default(), Vec::new());
        for source in sources {
            match source.as_ref().to_string_lossy().trim() {
                "" => {}
                url if is_url(url) => {
                    feeds.push(Feed::new(url, feeds.len() + 1, &data.join("feeds"))?)
                }
                _ => files.paths.push(source.as_ref().into()),
            }
        }
        if files.paths.is_empty() && feeds.is_empty() {
            files.default = Some(data.join("calendars"));
        }
        Ok(Self { files, feeds, refresh: REFRESH, viewer: OnceLock::new(), source_flag: None })
    }

    /// The IANA time zone in which days begin and times are shown: the system's unless set.
    pub fn zone(self, name: &str) -> Result<Self> {
        let Some(zone) = zones::named(name.trim()) else {
            let message = format!("{name:?} is not a time zone; use a name such as Europe/Berlin");
            return Err(Error::invalid(message));
        };
        Ok(Self { viewer: zone.into(), ..self })
    }

    /// How often feeds are fetched again: every 15 minutes unless set.
    #[must_use]
    pub fn refresh(self, refresh: Duration) -> Self {
        Self { refresh, ..self }
    }

    fn viewer(&self) -> &TimeZone {
        self.viewer.get_or_init(zones::system)
    }

    fn today(&self) -> Date {
        self.viewer().to_datetime(Timestamp::now()).date()
    }

    async fn day(self: Arc<Self>, date: &str) -> Result<Day> {
        let date = parse_date(date, self.today())?;
        let viewer = self.viewer().clone();
        let feeds = join_all(self.feeds.iter().map(|feed| feed.read(self.refresh, &viewer))).await;
        spawn_blocking(move || {
            let sources = [feeds, self.files.read(&viewer)].concat();
            let mut day = Day::new(date, &viewer, &sources);
            if sources.is_empty() {
                day.problems.push(self.how_to_add());
            } else if sources.iter().all(|source| source.schedule.is_none()) {
                let problems = day.problems.join("\n");
                return Err(Error::failed(format!("No calendar could be read.\n{problems}")));
            }
            Ok(day)
        })
        .await?
    }

    fn how_to_add(&self) -> String {
        let folder = self.files.default.as_ref();
        let folder = folder.map(|folder| format!(", or put .ics files in {}", folder.display()));
        let flag = self.source_flag.map(|flag| format!("{flag} and ")).unwrap_or_default();
        format!(
            "no calendar is set up. Start the server with {flag}an .ics file, a folder \
             or a feed's URL{}",
            folder.unwrap_or_default()
        )
    }

    async fn events(self: Arc<Self>, When { date }: When, _: Call) -> Result<Output> {
        Output::readable(self.day(&date).await?)
    }

    async fn read(self: Arc<Self>, WhenOrToday { date }: WhenOrToday, _: Call) -> Result<String> {
        let date = date.unwrap_or("today".into());
        Ok(serde_json::to_string(&self.day(&date).await?)?)
    }

    async fn briefing(self: Arc<Self>, when: WhenOrToday, _: Call) -> Result<String> {
        // A host sends the field of its form even when that is left blank.
        let date = when.date.filter(|date| !date.trim().is_empty());
        let day = self.day(date.as_deref().unwrap_or("today")).await?;
        Ok(format!(
            "This is my schedule for {}:\n\n{day}\n\nGive me a short summary of the day, with any \
             clashes or warnings, and suggest a playlist that suits it.",
            day.date
        ))
    }

    async fn suggest(self: Arc<Self>, typed: String, _: Call) -> Result<Vec<String>> {
        let (typed, today) = (typed.trim().to_lowercase(), self.today());
        let month = typed.get(..7).and_then(|month| format!("{month}-01").parse::<Date>().ok());
        let dates =
            time::days(month.unwrap_or(today), Date::MAX).take(31).map(|day| day.to_string());
        let all = ["today", "tomorrow"].map(String::from).into_iter().chain(dates);
        Ok(all.filter(|date| date.starts_with(&typed)).collect())
    }
}

impl Extension for Calendar {
    fn extend(self, server: Builder) -> Builder {
        let calendar = Arc::new(self);
        let describe = |resource: Resource, description| {
            let resource = resource.set("description", description);
            resource.set("mimeType", "application/json").access(Access::SameAs(TOOL))
        };
        let suggest = || bind(&calendar, Self::suggest);

        let about = "Lists the events of one day in the user's calendars.";
        let tool = Tool::new(TOOL, about, bind(&calendar, Self::events));
        let today = Resource::new("calendar://today", "today", bind(&calendar, Self::read));
        let any_day = Resource::new("calendar://{date}", "day", bind(&calendar, Self::read));
        let about = "Asks for a summary of a day's schedule, and a playlist to go with it.";
        let briefing = Prompt::new("morning_briefing", about, bind(&calendar, Self::briefing));

        server
            .with(tool.read_only().output::<Day>())
            .with(describe(today, "Today's events."))
            .with(describe(any_day, "The events of one day.").complete("date", suggest()))
            .with(briefing.complete("date", suggest()).access(Access::SameAs(TOOL)))
            .with(Background::new(move |changes| watch::run(calendar.clone(), changes)))
    }
}

/// True of a mistyped URL too, whose secret an error about a path would show. `C:/` is a path.
fn is_url(source: &str) -> bool {
    let is_scheme = |word: &str| word.len() > 1 && word.bytes().all(|b| b.is_ascii_alphabetic());
    source.contains("://") || source.split_once(":/").is_some_and(|(start, _)| is_scheme(start))
}

fn parse_date(text: &str, today: Date) -> Result<Date> {
    let date = match text.trim().to_lowercase().as_str() {
        "today" => Some(today),
        "tomorrow" => today.tomorrow().ok(),
        // Of the many forms that parse, only the one that is printed back is accepted.
        text => {
            text.parse().ok().filter(|date: &Date| text.len() == 10 && date.to_string() == text)
        }
    };
    date.ok_or_else(|| {
        let text = one_line(text);
        Error::invalid(format!("{text:?} is not a date. Use YYYY-MM-DD, today or tomorrow."))
    })
}
