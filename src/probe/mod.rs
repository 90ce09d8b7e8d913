//! Examines a live server, without calling any of its tools.
