//! A capture as rows that a person can read: what `show` and `view` have in common.

mod capture;
mod excerpt;
mod filter;
mod gist;
mod listing;
mod pairing;
mod row;
mod rows;
mod summary;
mod terminal;
#[cfg(test)]
mod tests;

pub use capture::{Capture, Entries, Place, Stamp};
pub use excerpt::excerpt;
pub use filter::Filter;
pub use listing::{Listing, exact, head};
pub use pairing::Timeline;
pub use row::{Kind, Outcome, Part, Row};
pub use rows::Rows;
pub use summary::{Peers, Summary};
pub use terminal::Printer;
