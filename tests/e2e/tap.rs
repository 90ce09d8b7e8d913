//! Tests of tap.
