//! Times the release binary, with its default settings, beside an rmcp server that logs
//! nothing. `cargo bench` runs everything, and `cargo bench -- WORD` the workloads with that word.

mod http;
mod peers;
mod scale;
mod servers;
mod shop;
mod stdio;
mod synthetic;

use std::{env, time::Duration};

use peers::{Era, Load, Peer};

/// Each comparison is this many pairs of runs, one straight after the other.
const PAIRS: usize = 5;

fn main() {
    let args: Vec<String> = env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    if let [peers::ROLE, kind @ ..] = &Vec::from_iter(args.iter().map(String::as_str))[..] {
        return servers::serve(kind);
    }
    let report = Report { words: args };
    let (small, large, shop) = (Load::echo(32), Load::echo(1 << 20), shop::load());
    for era in [Era::Stateless, Era::Handshake] {
        let compare = |peer, workload: &str, run: &dyn Fn(Peer) -> Run| {
            report.compare(peer, &format!("{workload}, {era}"), run);
        };
        let stdio = |workload: &str, load, window, calls| {
            // rmcp gets fewer pipelined calls, so that both run for about as long.
            let share = |peer| if peer == Peer::Rmcp && window > 1 { calls / 5 } else { calls };
            let run = |peer| stdio::calls(peer, era, load, window, share(peer));
            compare(Peer::Loupe, &format!("stdio, {workload}"), &run);
        };
        let http = |peer, workload: &str, load, calls| {
            compare(peer, &format!("HTTP, {workload}"), &|it| {
                http::calls(it, era, load, 32, calls)
            });
        };
        stdio("64 in flight", &small, 64, 200_000);
        stdio("one at a time", &small, 1, 15_000);
        stdio("1 MiB messages", &large, 1, 100);
        stdio("real use, 8 in flight", &shop, 8, 10_000);
        http(Peer::Loupe, "32 connections", &small, 50_000);
        http(Peer::Loupe, "real use", &shop, 6400);
        http(Peer::Bare, "a server that does nothing", &small, 50_000);
    }
    stdio::start_up(&report);
    stdio::memory(&report);
    stdio::tap(&report);
    scale::run(&report);
}

/// What one run of a load measured.
struct Run {
    calls_per_second: f64,
    p99: Option<Duration>,
    peak_mib: f64,
}

struct Report {
    words: Vec<String>,
}

impl Report {
    /// Prints one row, if it was asked for.
    fn row(&self, workload: &str, measure: impl FnOnce() -> String) {
        if self.words.iter().all(|word| workload.contains(word)) {
            println!("{workload:<48} {}", measure());
        }
    }

    fn compare(&self, peer: Peer, workload: &str, load: impl Fn(Peer) -> Run) {
        self.row(workload, || {
            let pairs: Vec<_> = (0..PAIRS).map(|_| [load(peer), load(Peer::Rmcp)]).collect();
            let ratios = || {
                pairs.iter().map(|[ours, theirs]| ours.calls_per_second / theirs.calls_per_second)
            };
            let side = |side: usize| {
                let of =
                    |figure: fn(&Run) -> f64| median(pairs.iter().map(|pair| figure(&pair[side])));
                let p99 = of(|run| run.p99.unwrap_or_default().as_secs_f64() * 1e3);
                let p99 = if p99 > 0.0 { format!(", p99 {p99:.2} ms") } else { String::new() };
                format!(
                    "{:.0}/s ({:.0} MiB{p99})",
                    of(|run| run.calls_per_second),
                    of(|run| run.peak_mib)
                )
            };
            let (low, high) = (ratios().fold(f64::MAX, f64::min), ratios().fold(0.0, f64::max));
            format!(
                "{:.1}x ({low:.1} to {high:.1}): {} against rmcp's {}",
                median(ratios()),
                side(0),
                side(1)
            )
        });
    }
}

fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// The median time of some work, in milliseconds.
fn millis(times: usize, mut work: impl FnMut()) -> f64 {
    median((0..times).map(|_| {
        let start = std::time::Instant::now();
        work();
        start.elapsed().as_secs_f64() * 1e3
    }))
}
