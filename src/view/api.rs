//! What the page asks about captures. Nothing here writes, and a capture's name is never made into a path.

use std::{collections::VecDeque, io, path::PathBuf, process, sync::Arc, time::Instant};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Query, State},
    response::{IntoResponse, Response},
    routing::{MethodFilter, MethodRouter, get, on},
};
use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    BUDGET,
    capture_list::{CaptureList, name},
    detail,
    open_capture::OpenCapture,
    session::{self, Session},
};
use crate::{
    protocol::Side,
    timeline::{Filter, Kind, Listing, Place, Row, excerpt},
    traffic::folder::pid_in_name,
};

/// How many captures keep their rows in memory, for as many tabs.
const MAX_OPEN: usize = 4;
const MAX_ROWS: usize = 1000;
/// Room for the numbers of two million rows.
const MAX_BODY_BYTES: usize = 16 << 20;

pub fn routes(place: Place, session: Option<Arc<Session>>) -> Router {
    let all = Captures {
        place,
        is_recording: session.is_some(),
        list: Mutex::default(),
        open: Mutex::default(),
    };
    Router::new()
        .route("/captures", get(captures))
        .route("/rows", on_capture(MethodFilter::GET, rows))
        .route("/numbers", on_capture(MethodFilter::GET, numbers))
        .route("/parts", on_capture(MethodFilter::GET, parts))
        .route("/frame", on_capture(MethodFilter::GET, frame))
        .route("/fixture", on_capture(MethodFilter::POST, fixture))
        .route("/draft", on_capture(MethodFilter::GET, draft))
        .with_state(Arc::new(all))
        .nest("/session", session.map(session::api::routes).unwrap_or_default())
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

struct Captures {
    place: Place,
    /// Whether this process has a target, and so records a capture of its own.
    is_recording: bool,
    list: Mutex<CaptureList>,
    /// The most recently used is last.
    open: Mutex<Vec<OpenCapture>>,
}

/// A request about one capture. Each route takes what it needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    capture: String,
    /// A range of positions among the rows that pass the filter.
    offset: usize,
    limit: usize,
    /// The number of a row, and one of its parts.
    row: Option<usize>,
    part: usize,
    /// In place of a row: how many there were when the page last sent a request.
    since: Option<usize>,
    #[serde(skip)]
    filter: Filter,
    #[serde(skip)]
    body: Bytes,
}

async fn captures(State(all): State<Arc<Captures>>) -> Response {
    blocking(move || {
        let mut list = all.list.lock().list(&all.place, Instant::now() + BUDGET)?;
        if all.is_recording {
            list["own"] = own_capture(&all.place).unwrap_or_default().into();
        }
        Ok(Json(list))
    })
    .await
}

/// The name of the capture that this process is writing, once there is one.
fn own_capture(place: &Place) -> Option<String> {
    let is_own = |path: &PathBuf| path == place.path() || pid_in_name(path) == Some(process::id());
    Some(name(&place.captures().ok()?.into_iter().map(|(path, _)| path).find(is_own)?))
}

/// The row with the latest news of what was sent at `since`: that request, its last retry with
/// answers, or the last request about its task.
fn latest_of_call(rows: &VecDeque<Row>, since: usize) -> Option<usize> {
    let sent = |row: &Row| {
        row.from == Side::Client
            && matches!(row.kind, Kind::Request | Kind::Notification | Kind::Malformed)
    };
    let mut sent = rows.iter().enumerate().skip(since).filter(|(_, row)| sent(row));
    let (number, first) = sent.next()?;
    let later = sent.rfind(|(_, row)| row.name == first.name || row.name.starts_with("tasks/"));
    Some(later.map_or(number, |(number, _)| number))
}

fn rows(open: &mut OpenCapture, params: &Params) -> io::Result<Json<Value>> {
    let is_read = open.catch_up(Instant::now() + BUDGET)?;
    let (numbers, searched_to) = open.select(&params.filter, Instant::now() + BUDGET)?;
    let timeline = &open.capture.timeline;
    let (rows, all) = (timeline.rows.held(), timeline.rows.held().len());
    let current = params.since.map_or(params.row, |since| latest_of_call(rows, since));
    let row = |&number: &usize| Some(detail::row(number, rows.get(number)?));
    let window = numbers.iter().skip(params.offset).take(params.limit.min(MAX_ROWS));
    Ok(Json(json!({
        "edition": open.edition,
        "loading": !is_read || searched_to.is_some(),
        "progress": if is_read { searched_to.unwrap_or(0) as f64 / all.max(1) as f64 } else { open.capture.progress() },
        "all": all,
        "routine": rows.iter().filter(|row| row.is_routine()).count(),
        "total": numbers.len(),
        "offset": params.offset,
        "rows": window.filter_map(row).collect::<Value>(),
        "since": params.since,
        "current": current.as_ref().and_then(row),
        "position": current.and_then(|number| numbers.binary_search(&number).ok()),
        "period": timeline.summary.period.map(|(first, last)| [first, last].map(detail::millis)),
        "summary": timeline.summary,
    })))
}

/// The numbers of a range of rows, for a selection that reaches beyond those on the screen.
fn numbers(open: &mut OpenCapture, params: &Params) -> io::Result<Json<Vec<usize>>> {
    let (numbers, _) = open.select(&params.filter, Instant::now() + BUDGET)?;
    Ok(Json(numbers.into_iter().skip(params.offset).take(params.limit).collect()))
}

fn parts(open: &mut OpenCapture, params: &Params) -> io::Result<Json<Value>> {
    let row = row(open, params)?;
    let parts = row.parts.iter().map(|part| detail::part(&open.capture, row, part));
    parts.collect::<io::Result<_>>().map(Json)
}

fn frame(open: &mut OpenCapture, params: &Params) -> io::Result<Bytes> {
    let part = row(open, params)?.parts.get(params.part).ok_or_else(|| missing("part"))?;
    open.capture.entry(&part.span)?.frame().cloned().ok_or_else(|| missing("frame"))
}

fn draft(open: &mut OpenCapture, params: &Params) -> io::Result<Json<Value>> {
    let part = row(open, params)?.parts.first().ok_or_else(|| missing("part"))?;
    Ok(Json(session::api::draft(&Listing::source(&open.capture.entry(&part.span)?, part))))
}

fn fixture(open: &mut OpenCapture, params: &Params) -> io::Result<String> {
    let invalid = |advice| io::Error::new(io::ErrorKind::InvalidInput, advice);
    let chosen = serde_json::from_slice(&params.body);
    excerpt(&open.capture, chosen.map_err(|_| invalid("send a JSON array of row numbers"))?)?
        .ok_or_else(|| invalid("these rows hold no reply to expect; select a request that has one"))
}

fn row<'a>(open: &'a OpenCapture, params: &Params) -> io::Result<&'a Row> {
    let rows = open.capture.timeline.rows.held();
    params.row.and_then(|number| rows.get(number)).ok_or_else(|| missing("row"))
}

fn missing(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, format!("there is no such {what}"))
}

/// A route that runs `job` on the capture that the query names.
fn on_capture<T: IntoResponse + Send + 'static>(
    method: MethodFilter,
    job: fn(&mut OpenCapture, &Params) -> io::Result<T>,
) -> MethodRouter<Arc<Captures>> {
    on(method, move |State(all): State<Arc<Captures>>, Query(params), Query(filter), body| {
        let params = Params { filter, body, ..params };
        blocking(move || job(find(&mut all.open.lock(), &all.place, &params.capture)?, &params))
    })
}

/// The open capture of this name, which becomes the most recently used.
fn find<'a>(
    open: &'a mut Vec<OpenCapture>,
    place: &Place,
    wanted: &str,
) -> io::Result<&'a mut OpenCapture> {
    let known = open.extract_if(.., |it| name(&it.capture.path) == wanted).next();
    let known = known.filter(|it| it.capture.path.exists());
    let gone = || {
        let place = place.path().display();
        let text = format!("There is no capture {wanted:?} at {place}. It may have been deleted.");
        io::Error::new(io::ErrorKind::NotFound, text)
    };
    let capture = known.map(Ok).unwrap_or_else(|| {
        let file = place.captures().into_iter().flatten().find(|(path, _)| name(path) == wanted);
        OpenCapture::new(&file.ok_or_else(gone)?.0)
    })?;
    open.drain(..open.len().saturating_sub(MAX_OPEN - 1));
    Ok(open.push_mut(capture))
}

/// Runs a job that reads files, and turns its error into a status.
async fn blocking<T: IntoResponse + Send + 'static>(
    job: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Response {
    let result = tokio::task::spawn_blocking(job).await.unwrap_or_else(|error| Err(error.into()));
    let status = |error: &io::Error| match error.kind() {
        io::ErrorKind::NotFound => StatusCode::NOT_FOUND,
        io::ErrorKind::InvalidInput => StatusCode::UNPROCESSABLE_ENTITY,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    result.map_err(|error| (status(&error), error.to_string())).into_response()
}
