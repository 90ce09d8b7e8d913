//! Drives the binary as its users do. One test binary keeps the build quick.

mod assistant;
mod check;
mod show;
mod support;
mod view;
