//! What the clusters in flight have shown that must keep further clusters from starting.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use crate::{
    cli::run_output::RunOutput,
    model::{Event, EventKind, History, Phase, Plan, PoolStatus, Wait},
    planner::Goal,
    runner::EventSink,
};

#[derive(Default)]
pub struct Trouble {
    has_failure: AtomicBool,
    unreachable: AtomicUsize,
}

/// A cluster's output, which also tells `trouble` what the run reports. A run can take minutes to end after a failure.
pub struct WatchedOutput<'a> {
    pub output: &'a dyn RunOutput,
    pub trouble: &'a Arc<Trouble>,
}

struct WatchedSink {
    sink: Box<dyn EventSink>,
    trouble: Arc<Trouble>,
    is_unreachable: bool,
}

impl Trouble {
    /// Whether any cluster has reported a failure, or has begun to undo or to roll back.
    pub fn has_failure(&self) -> bool {
        self.has_failure.load(Relaxed)
    }

    pub fn note_failure(&self) {
        self.note_failure_if(true);
    }

    fn note_failure_if(&self, has_failed: bool) {
        self.has_failure.fetch_or(has_failed, Relaxed);
    }

    /// Whether a cluster in flight is waiting for its API server.
    pub fn has_unreachable_cluster(&self) -> bool {
        self.unreachable.load(Relaxed) > 0
    }
}

impl RunOutput for WatchedOutput<'_> {
    fn show_plan(&self, plan: &Plan, goal: Goal, will_ask: bool) {
        self.output.show_plan(plan, goal, will_ask);
    }

    fn sink(&self) -> Box<dyn EventSink> {
        Box::new(WatchedSink { sink: self.output.sink(), trouble: self.trouble.clone(), is_unreachable: false })
    }

    fn show_results(&self, pools: &[PoolStatus], history: &History) {
        self.output.show_results(pools, history);
    }

    fn say(&self, text: &str) {
        self.output.say(text);
    }
}

impl WatchedSink {
    fn set_unreachable(&mut self, is_unreachable: bool) {
        match (std::mem::replace(&mut self.is_unreachable, is_unreachable), is_unreachable) {
            (false, true) => _ = self.trouble.unreachable.fetch_add(1, Relaxed),
            (true, false) => _ = self.trouble.unreachable.fetch_sub(1, Relaxed),
            _ => {}
        }
    }
}

impl EventSink for WatchedSink {
    fn event(&mut self, event: &Event) {
        self.trouble.note_failure_if(matches!(event.what, EventKind::Failed { .. } | EventKind::RollingBack { .. }));
        if matches!(event.what, EventKind::Waiting { wait: Wait::ApiServer { .. } }) {
            self.set_unreachable(true);
        }
        self.sink.event(event);
    }

    /// A runner reports progress only while it can reach its cluster.
    fn progress(&mut self, pools: &[PoolStatus]) {
        self.trouble.note_failure_if(pools.iter().any(|pool| pool.phase == Phase::Undoing));
        self.set_unreachable(false);
        self.sink.progress(pools);
    }
}

impl Drop for WatchedSink {
    /// A run that ends without its cluster has failed.
    fn drop(&mut self) {
        self.trouble.note_failure_if(self.is_unreachable);
        self.set_unreachable(false);
    }
}
