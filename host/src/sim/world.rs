//! The state of the simulated cluster and cloud, and the timeline of scheduled actions.

use std::{
    any::Any,
    collections::{BTreeMap, VecDeque},
    ops::RangeInclusive,
    time::Duration,
};

use fastrand::Rng;
use tokio::sync::mpsc::UnboundedSender;
use uuid::Uuid;

use super::{
    ApiFaults, App, CloudGroup, Image, Machine, Mutation, Rules, SimNode, SimPod, WorldEvent, index::ObjectIndex,
    listed::Listed,
};
use crate::{
    model::{Change, ControlRequests, Launched, Meta, SavedTargets, Timestamp, Uid},
    ports::{Lease, Versioned},
};

type Action = Box<dyn FnOnce(&mut World) + Send>;

pub struct World {
    pub now: Timestamp,
    pub rng: Rng,
    pub api_faults: ApiFaults,
    /// Whether scheduled faults take effect.
    pub are_faults_enabled: bool,
    pub rules: Rules,
    /// Whether it is a copy of a real cluster. Things then take their measured time, with no random spread.
    pub is_copy: bool,

    /// All groups, including deleted ones.
    pub groups: Vec<CloudGroup>,
    /// The image that each pool's `target` stands for at present.
    pub targets: BTreeMap<String, Image>,
    /// All machines, including terminated ones.
    pub machines: Vec<Machine>,
    /// The cloud's recent listings, oldest first.
    pub listings: VecDeque<(Timestamp, Vec<Listed>)>,
    /// How old a listing may be.
    pub max_lag: Duration,
    /// What each launch by count has come to, by its operation.
    pub(super) launches: BTreeMap<Uuid, Launched>,
    /// The names of the machines that were created as plain servers, by index.
    pub(super) server_names: BTreeMap<usize, String>,
    /// Whether a cloud controller deletes the Nodes of machines that are gone.
    pub deletes_nodes: bool,
    /// Whether the API server stays at its version when the control plane's kubelets are upgraded.
    pub has_a_stale_server: bool,

    pub apps: Vec<App>,
    pub nodes: BTreeMap<Uid, SimNode>,
    pub pods: BTreeMap<Uid, SimPod>,
    pub(super) index: ObjectIndex,
    pub records: BTreeMap<String, Versioned<String>>,
    pub requests: BTreeMap<String, Versioned<ControlRequests>>,
    pub saved_targets: BTreeMap<String, Versioned<SavedTargets>>,
    pub histories: BTreeMap<String, String>,
    pub requests_changed: tokio::sync::watch::Sender<()>,
    pub leases: BTreeMap<String, Versioned<Lease>>,
    pub is_api_server_down: bool,
    /// Why the API server says that it is not ready.
    pub readyz_failure: Option<String>,
    pub watchers: Vec<UnboundedSender<(Timestamp, Change)>>,

    pub monitor: Option<Box<dyn Monitor>>,
    /// When the request that is being served left its runner.
    pub sent_at: Timestamp,
    /// How often each kind of thing has happened.
    pub counts: BTreeMap<&'static str, u32>,
    /// Whether something has changed that the cloud and the controllers have yet to react to.
    pub needs_reconcile: bool,
    serial: u64,
    timeline: BTreeMap<(Timestamp, u64), Action>,
}

/// Follows everything that happens in the world. The fault simulation's checker is one.
pub trait Monitor: Any + Send {
    fn notify(&mut self, world: &World, event: WorldEvent<'_>);
}

impl World {
    pub fn new(now: Timestamp, seed: u64) -> Self {
        let (api_faults, rules, groups, machines, listings, apps, nodes, pods, records, leases) = Default::default();
        let (watchers, monitor, counts, timeline, targets) = Default::default();
        Self {
            now,
            rng: Rng::with_seed(seed),
            api_faults,
            are_faults_enabled: false,
            rules,
            is_copy: false,
            groups,
            targets,
            machines,
            listings,
            max_lag: Duration::from_secs(6),
            launches: BTreeMap::new(),
            server_names: BTreeMap::new(),
            deletes_nodes: false,
            has_a_stale_server: false,
            apps,
            nodes,
            pods,
            index: ObjectIndex::default(),
            records,
            requests: BTreeMap::new(),
            saved_targets: BTreeMap::new(),
            histories: BTreeMap::new(),
            requests_changed: Default::default(),
            leases,
            is_api_server_down: false,
            readyz_failure: None,
            watchers,
            monitor,
            sent_at: now,
            counts,
            needs_reconcile: true,
            serial: 0,
            timeline,
        }
    }

    pub fn after(&mut self, delay: Duration, action: impl FnOnce(&mut Self) + Send + 'static) {
        let place = (self.now + delay, self.serial());
        self.timeline.insert(place, Box::new(action));
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.timeline.keys().next().map(|(due, _)| *due)
    }

    pub fn advance(&mut self, to: Timestamp) {
        while let Some(entry) = self.timeline.first_entry().filter(|entry| entry.key().0 <= to) {
            let ((due, _), action) = entry.remove_entry();
            self.now = due;
            self.step(action);
        }
        self.now = to;
    }

    /// Makes a change, lets the controllers react, and tells the monitor before and after.
    pub fn step<T>(&mut self, change: impl FnOnce(&mut Self) -> T) -> T {
        self.notify(WorldEvent::BeforeStep);
        let result = change(self);
        if self.needs_reconcile {
            self.run_cloud();
            self.run_controllers();
            self.needs_reconcile = false;
            self.notify(WorldEvent::AfterStep);
        }
        result
    }

    pub fn notify(&mut self, event: WorldEvent<'_>) {
        if let Some(mut monitor) = self.monitor.take() {
            monitor.notify(self, event);
            self.monitor = Some(monitor);
        }
    }

    /// Tells the monitor of a change that noderoll is about to make.
    pub fn report(&mut self, mutation: Mutation<'_>) {
        tracing::debug!(at = %self.now, ?mutation);
        self.notify(WorldEvent::Mutation(mutation));
    }

    pub fn count(&mut self, what: &'static str) {
        tracing::debug!(at = %self.now, what);
        *self.counts.entry(what).or_default() += 1;
    }

    pub fn publish(&mut self, change: Change) {
        self.needs_reconcile = true;
        let is_silent = self.api_faults.silent_watch.is_some_and(|kind| kind == change.kind());
        if !self.is_api_server_down && !is_silent {
            self.watchers.retain(|watcher| watcher.send((self.now, change.clone())).is_ok());
        }
    }

    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Returns the metadata for a new object. Its creation time is in whole seconds, like the API server's.
    pub fn meta(&mut self, namespace: &str, name: String) -> Meta {
        Meta {
            name,
            namespace: namespace.into(),
            uid: format!("u{:05}", self.serial()),
            creation_timestamp: Timestamp::from_second(self.now.as_second()).unwrap_or(self.now),
            ..Meta::default()
        }
    }

    pub fn span(&mut self, milliseconds: RangeInclusive<u64>) -> Duration {
        Duration::from_millis(self.rng.u64(milliseconds))
    }

    /// The duration, give or take a quarter.
    pub fn about(&mut self, duration: Duration) -> Duration {
        let milliseconds = duration.as_millis() as u64;
        if self.is_copy { duration } else { self.span(milliseconds * 3 / 4..=milliseconds * 5 / 4) }
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        percent > 0 && self.rng.u8(..100) < percent
    }
}
