//! The rules, one file for each subject. To add one, describe it in `rules!` and check it below.

pub mod calls;
pub mod capabilities;
pub mod content;
pub mod encoding;
pub mod era;
pub mod errors;
pub mod features;
pub mod forms;
pub mod framing;
pub mod headers;
pub mod hosts;
pub mod http;
pub mod ids;
pub mod lifecycle;
pub mod logging;
pub mod methods;
pub mod oauth;
pub mod omissions;
pub mod pagination;
pub mod process;
pub mod progress;
pub mod proxies;
pub mod questions;
pub mod rounds;
pub mod sessions;
pub mod shape;
pub mod subscriptions;
pub mod tasks;
pub mod tools;
pub mod values;

// What most rules need, so that each imports it from here.
use self::{
    ids::{Call, Calls},
    lifecycle::Session,
};
use super::{
    Rule,
    catalogue::rules,
    checks::Seen,
    report::{Path, Report},
    tree::{self, Json},
};
use crate::text::{Name, listed};

/// The catalogue, under the headings of the reference.
pub const GROUPS: &[(&str, &[&Rule])] = &[
    ("Framing", framing::RULES),
    ("Envelopes and JSON", encoding::RULES),
    ("Ids and cancellation", ids::RULES),
    ("Methods", methods::RULES),
    ("Errors", errors::RULES),
    ("Shapes", shape::RULES),
    ("Values", values::RULES),
    ("Lifecycle and versions", lifecycle::RULES),
    ("Older servers", era::RULES),
    ("Capabilities", capabilities::RULES),
    ("Tool definitions", tools::RULES),
    ("Tools in hosts", hosts::RULES),
    ("Tool calls", calls::RULES),
    ("Results in hosts", content::RULES),
    ("Pagination", pagination::RULES),
    ("Progress", progress::RULES),
    ("Logging", logging::RULES),
    ("Subscriptions", subscriptions::RULES),
    ("Input rounds", rounds::RULES),
    ("Sampling, roots and completion", features::RULES),
    ("Elicitation", forms::RULES),
    ("Tasks", tasks::RULES),
    ("What a client fails to do", omissions::RULES),
    ("HTTP exchanges", http::RULES),
    ("HTTP sessions", sessions::RULES),
    ("HTTP request headers", headers::RULES),
    ("The process", process::RULES),
    ("Reaching a server", proxies::RULES),
    ("Signing in", oauth::RULES),
];
