//! Drives the binary as its users do. One test binary keeps the build quick.

mod assistant;
mod call;
mod check;
mod clients;
mod docs;
mod faults;
mod http;
mod mock;
mod notes;
mod recording;
mod replay;
mod serve;
mod show;
mod support;
mod tap;
mod view;
