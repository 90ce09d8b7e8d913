//! `serve --http`.

mod listening;

pub use listening::Listening;
