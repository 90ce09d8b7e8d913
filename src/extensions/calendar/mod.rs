//! The calendar extension.
