//! What the page asks for. Nothing here writes, and a capture's name is never made into a path.

use std::{io, sync::Arc, time::Instant};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Query, State},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    BUDGET, detail,
    open::Open,
    shelf::{self, Shelf},
};
use crate::timeline::{Filter, Place, Row, excerpt};

/// How many captures keep their rows in memory, for as many tabs.
const MAX_OPEN: usize = 4;
const MAX_ROWS: usize = 1000;
/// Room for the numbers of two million rows.
const MAX_BODY_BYTES: usize = 16 << 20;

pub fn routes(place: Place) -> Router {
    Router::new()
        .route("/captures", get(captures))
        .route("/rows", get(rows))
        .route("/numbers", get(numbers))
        .route("/parts", get(parts))
        .route("/frame", get(frame))
        .route("/fixture", post(fixture).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
        .with_state(Arc::new(Library { place, shelf: Mutex::default(), open: Mutex::default() }))
}

struct Library {
    place: Place,
    shelf: Mutex<Shelf>,
    /// The most recently used is last.
    open: Mutex<Vec<Open>>,
}

type Shared = State<Arc<Library>>;

/// The query of every route about one capture. Each takes what it needs.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Ask {
    capture: String,
    /// A range of positions among the rows that pass the filter.
    offset: usize,
    limit: usize,
    /// The number of a row, and one of its parts.
    row: Option<usize>,
    part: usize,
}

async fn captures(State(library): Shared) -> Result<Json<Value>, Failure> {
    let list = move || library.shelf.lock().list(&library.place, Instant::now() + BUDGET);
    blocking(list).await.map(Json)
}

async fn rows(
    State(library): Shared,
    Query(ask): Query<Ask>,
    Query(filter): Query<Filter>,
) -> Result<Json<Value>, Failure> {
    with_capture(library, ask, move |open, ask| {
        let is_read = open.catch_up(Instant::now() + BUDGET)?;
        let (numbers, is_searched) = open.select(&filter, Instant::now() + BUDGET)?;
        let timeline = &open.capture.timeline;
        let row = |&number: &usize| Some(detail::row(number, timeline.rows.held().get(number)?));
        let window = numbers.iter().skip(ask.offset).take(ask.limit.min(MAX_ROWS));
        let period = timeline.summary.period.map(|(first, last)| [first, last].map(detail::millis));
        Ok(Json(json!({
            "edition": open.edition,
            "loading": !(is_read && is_searched),
            "all": timeline.rows.held().len(),
            "total": numbers.len(),
            "offset": ask.offset,
            "rows": window.filter_map(row).collect::<Value>(),
            "current": ask.row.as_ref().and_then(row),
            "position": ask.row.and_then(|number| numbers.binary_search(&number).ok()),
            "period": period,
            "summary": timeline.summary,
        })))
    })
    .await
}

/// The numbers of a range of rows, for a selection that reaches beyond those on the screen.
async fn numbers(
    State(library): Shared,
    Query(ask): Query<Ask>,
    Query(filter): Query<Filter>,
) -> Result<Json<Vec<usize>>, Failure> {
    with_capture(library, ask, move |open, ask| {
        let (numbers, _) = open.select(&filter, Instant::now() + BUDGET)?;
        Ok(Json(numbers.into_iter().skip(ask.offset).take(ask.limit).collect()))
    })
    .await
}

async fn parts(State(library): Shared, Query(ask): Query<Ask>) -> Result<Json<Value>, Failure> {
    with_capture(library, ask, |open, ask| {
        detail::parts(row(open, ask)?, &mut open.capture.entries()).map(Json)
    })
    .await
}

async fn frame(State(library): Shared, Query(ask): Query<Ask>) -> Result<Bytes, Failure> {
    with_capture(library, ask, |open, ask| {
        let part = row(open, ask)?.parts.get(ask.part).ok_or_else(|| missing("part"))?;
        open.capture.entries().get(&part.span)?.frame().cloned().ok_or_else(|| missing("frame"))
    })
    .await
}

async fn fixture(
    State(library): Shared,
    Query(ask): Query<Ask>,
    Json(chosen): Json<Vec<usize>>,
) -> Result<String, Failure> {
    with_capture(library, ask, |Open { capture, .. }, _| {
        excerpt(capture.timeline.rows.held(), chosen, &mut capture.entries())?.ok_or_else(|| {
            let advice = "these rows leave nothing to expect; select a request that has a reply";
            io::Error::new(io::ErrorKind::InvalidInput, advice)
        })
    })
    .await
}

fn row<'a>(open: &'a Open, ask: &Ask) -> io::Result<&'a Row> {
    let rows = open.capture.timeline.rows.held();
    ask.row.and_then(|number| rows.get(number)).ok_or_else(|| missing("row"))
}

fn missing(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, format!("there is no such {what}"))
}

async fn with_capture<T: Send + 'static>(
    library: Arc<Library>,
    ask: Ask,
    job: impl FnOnce(&mut Open, &Ask) -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    blocking(move || {
        let mut all = library.open.lock();
        let known = all.iter().position(|open| shelf::name(open.capture.path()) == ask.capture);
        let open = if let Some(place) = known {
            all.remove(place)
        } else {
            let files = library.place.captures()?;
            let file = files.iter().find(|(path, _)| shelf::name(path) == ask.capture);
            Open::new(&file.ok_or_else(|| missing("capture"))?.0)?
        };
        if all.len() == MAX_OPEN {
            all.remove(0);
        }
        job(all.push_mut(open), &ask)
    })
    .await
}

async fn blocking<T: Send + 'static>(
    job: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(job)
        .await
        .unwrap_or_else(|error| Err(error.into()))
        .map_err(Failure)
}

struct Failure(io::Error);

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.0.kind() {
            io::ErrorKind::NotFound => StatusCode::NOT_FOUND,
            io::ErrorKind::InvalidInput => StatusCode::UNPROCESSABLE_ENTITY,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, self.0.to_string()).into_response()
    }
}
