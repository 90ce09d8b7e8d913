//! The music extension.
