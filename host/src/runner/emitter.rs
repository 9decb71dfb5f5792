//! Turning what the runner does and waits for into events.

use std::{collections::HashMap, time::Duration};

use crate::model::{
    Action, Event, EventKind, NodeProgress, Notice, PoolName, PoolStatus, Timestamp, Wait, WorkloadReading,
};

/// Receives a run's events and progress.
pub trait EventSink: Send {
    fn event(&mut self, event: &Event);
    /// Receives the pools' status after each decision.
    fn progress(&mut self, pools: &[PoolStatus]);
    /// Receives each change in a workload whose pods have been evicted.
    fn workload(&mut self, _: &WorkloadReading) {}
    /// When it wants `progress` to be called even if nothing happens.
    fn wake_at(&self) -> Option<Timestamp> {
        None
    }
}

type WaitKey = (Option<PoolName>, Option<String>, String);

pub struct EventEmitter<'a> {
    pub sink: &'a mut dyn EventSink,
    /// When each current wait is due to be reported. `None` means that it has been.
    waits: HashMap<WaitKey, Option<Timestamp>>,
}

impl<'a> EventEmitter<'a> {
    pub fn new(sink: &'a mut dyn EventSink) -> Self {
        Self { sink, waits: HashMap::new() }
    }

    pub fn notice(&mut self, time: Timestamp, code: Notice, message: String) {
        self.sink.event(&Event::new(time, EventKind::Notice { code, message }));
    }

    /// Reports the evictions, deletions and restarts among these finished effects.
    pub fn effects(&mut self, time: Timestamp, effects: Vec<Action>, pools: &[PoolStatus]) {
        for effect in effects {
            let (node, what) = match effect {
                Action::Evict { pod, .. } => (pod.spec.node_name.to_string(), EventKind::Evicted { pod: pod.name() }),
                Action::DeletePod { pod, .. } => {
                    (pod.spec.node_name.to_string(), EventKind::PodDeleted { pod: pod.name() })
                }
                Action::Restart { deployment, .. } => {
                    (String::new(), EventKind::Restarted { deployment: deployment.to_string() })
                }
                _ => continue,
            };
            let mut in_flight = pools.iter().flat_map(|pool| pool.nodes.iter().map(move |it| (pool, it)));
            let (pool, progress) = in_flight.find(|(_, it)| it.name() == node).unzip();
            let node = Some(node).filter(|node| !node.is_empty());
            self.sink.event(&Event { node, ..with_subject(pool, progress, Event::new(time, what)) });
        }
    }

    /// Reports each wait once, after its `report_delay`, and returns when the next is due.
    pub fn waits(&mut self, time: Timestamp, pools: &[PoolStatus], overall: Option<&Wait>) -> Option<Timestamp> {
        let of_pools = pools.iter().flat_map(|pool| {
            let of_nodes = pool.nodes.iter().flat_map(|node| node.waiting.iter().map(move |wait| (Some(node), wait)));
            let all = pool.waiting.iter().map(|wait| (None, wait)).chain(of_nodes);
            all.map(move |(node, wait)| (Some(pool), node, wait))
        });
        let earlier = std::mem::take(&mut self.waits);
        for (pool, node, wait) in of_pools.chain(overall.map(|wait| (None, None, wait))) {
            let topic = (pool.map(|it| it.name.clone()), node.map(|it| it.name().to_owned()), topic_of(wait));
            let due =
                self.waits.get(&topic).or(earlier.get(&topic)).copied().unwrap_or(Some(time + report_delay(wait)));
            if due.is_some_and(|due| due <= time) {
                self.sink.event(&with_subject(pool, node, Event::new(time, EventKind::Waiting { wait: wait.clone() })));
            }
            self.waits.insert(topic, due.filter(|due| *due > time));
        }
        self.waits.values().flatten().min().copied()
    }
}

/// Names the pool and the node in an event. In `noderoll drain` the pool and the instance have no names.
fn with_subject(pool: Option<&PoolStatus>, node: Option<&NodeProgress>, event: Event) -> Event {
    let pool = pool.map(|it| it.name.clone()).filter(|name| !name.is_empty());
    let instance = node.map(|it| it.instance.clone()).filter(|id| !id.is_empty());
    Event { pool, node: node.and_then(|it| it.node.clone()), instance, ..event }
}

/// Returns how long a wait must last before it is reported.
fn report_delay(wait: &Wait) -> Duration {
    Duration::from_secs(match wait {
        Wait::Listing => 5,
        _ if wait.is_routine() => 15,
        _ => 1,
    })
}

/// Returns what identifies a wait, without the details that change while it lasts.
fn topic_of(wait: &Wait) -> String {
    match wait {
        Wait::Budget { budget: topic, .. }
        | Wait::MaxUnavailable { workload: topic, .. }
        | Wait::Recovery { workload: topic, .. }
        | Wait::Regression { workload: topic, .. } => {
            // A cause begins with its pod and the kind of error. The message after that may differ each time.
            format!("{topic} {:?}", wait.cause().and_then(|cause| cause.split(": ").next()))
        }
        Wait::Retry { what, .. } => what.clone(),
        Wait::ApiServer { .. } => "cluster".to_owned(),
        _ => wait.to_string(),
    }
}
