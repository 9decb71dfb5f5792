//! Progress for logs and for programs: one line per event.

use itertools::Itertools;

use super::{
    sanitize,
    status::{node_line, phase, waiting},
    terminal,
};
use crate::{
    model::{Event, EventKind, PoolStatus, Timestamp, with_outdated},
    runner::EventSink,
};

pub struct Lines(pub fn(&str));

pub struct Json;

/// Prints each status line that is new since the last update. It holds that update's lines.
#[derive(Default)]
pub struct StatusLines(Vec<String>);

pub fn line(event: &Event) -> String {
    // A removed node's name can be reused, so the line also names the instance.
    let is_gone = matches!(event.what, EventKind::Removed | EventKind::Vanished);
    let instance = event.instance.iter().filter(|_| is_gone || event.node.is_none());
    let subject = event.pool.iter().chain(&event.node).map(String::as_str).chain(instance.map(|id| &**id)).join(" ");
    let separator = if subject.is_empty() { "" } else { ": " };
    sanitize(&format!("{subject}{separator}{}", event.what))
}

impl EventSink for Lines {
    fn event(&mut self, event: &Event) {
        self.0(&format!("{:.0} {}", event.time, line(event)));
    }

    fn progress(&mut self, _: &[PoolStatus]) {}
}

impl EventSink for Json {
    fn event(&mut self, event: &Event) {
        terminal::print_json_line(event);
    }

    fn progress(&mut self, _: &[PoolStatus]) {}
}

impl EventSink for StatusLines {
    fn event(&mut self, _: &Event) {}

    fn progress(&mut self, pools: &[PoolStatus]) {
        let of_pool = |pool: &PoolStatus| {
            let summary = format!("{}{}", phase(pool), with_outdated(pool.outdated, pool.size));
            let lines = [summary].into_iter().chain(waiting(&pool.waiting)).chain(pool.nodes.iter().map(node_line));
            lines.map(|line| sanitize(&format!("{}: {line}", pool.name))).collect_vec()
        };
        let earlier = std::mem::replace(&mut self.0, pools.iter().flat_map(of_pool).collect());
        for line in self.0.iter().filter(|line| !earlier.contains(line)) {
            terminal::eprint(&format!("{:.0} {line}", Timestamp::now()));
        }
    }
}
