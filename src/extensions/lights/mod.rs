//! The lights extension.
