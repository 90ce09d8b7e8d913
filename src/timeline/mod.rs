//! A capture as rows that a person can read: what `show` and `view` have in common. Knows nothing of
//! how they are drawn, and leaves pairing and outcomes to the tracker.

mod builder;
mod capture;
mod excerpt;
mod filter;
mod label;
mod listing;
mod row;
mod rows;
mod summary;
#[cfg(test)]
mod tests;

pub use builder::Timeline;
pub use capture::{Capture, Place, Stamp};
pub use excerpt::excerpt;
pub use filter::Filter;
pub use listing::{Listing, ListingLine, exact, head};
pub use row::{Kind, Part, Row};
pub use rows::Rows;
pub use summary::Summary;
