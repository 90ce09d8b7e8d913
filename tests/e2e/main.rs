//! Drives the binary as its users do. One test binary keeps the build quick.

// Some helpers serve only tests that need Unix.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod assistant;
mod call;
mod check;
mod clients;
mod docs;
mod explore;
mod faults;
mod hosts;
mod http;
mod layout;
mod library;
mod memory;
mod mock;
mod notes;
mod recording;
mod replay;
mod results;
mod secrets;
mod serve;
mod show;
mod support;
mod tap;
mod view;
