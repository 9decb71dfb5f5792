//! All that one runner has observed: the cluster, the pools, and the results of its own tasks.

mod attempts;
mod change_log;
mod cluster;
mod index;
mod listing;
mod moment;
mod pods;
mod superseded;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

pub use attempts::*;
pub use change_log::*;
pub use cluster::*;
pub use listing::*;
pub use moment::*;
pub use superseded::Superseded;

use super::{
    Action, Change, CloudWrite, ControlRequests, HookPoint, Object, Pod, Progress, Reply, Task, TaskError, Timestamp,
    Uid,
};

#[derive(Debug, Default)]
pub struct Observation {
    pub cluster: ClusterView,
    /// Each pool's listing, by the pool's position in the file.
    pub listings: BTreeMap<usize, Listing>,
    /// What the record says that each pool's listings must no longer show.
    pub earlier_listings: BTreeMap<usize, EarlierListings>,
    pub attempts: Attempts,
    /// How long the record last took to store.
    pub store_time: Duration,
    pub requests: ControlRequests,
    /// When each pool's last cloud write ended, whether or not it succeeded.
    pub wrote: BTreeMap<usize, Moment>,
    /// The pods evicted from each node, by the node's name, for as long as it stays cordoned.
    pub evicted: HashMap<String, Evicted>,
    /// Which hook of which pool wants to be called where, by their positions.
    pub subscriptions: BTreeSet<(usize, usize, HookPoint)>,
    /// The pools that have a policy which asks to be consulted throughout a soak.
    pub soak_watchers: BTreeSet<usize>,
    pub change_log: ChangeLog,
    sequence: u64,
}

#[derive(Debug, Default)]
pub struct Evicted {
    /// The pods that were on the node when this runner began to move them.
    pub residents: HashSet<Uid>,
    pub pods: Vec<Arc<Pod>>,
}

impl Observation {
    pub fn moment(&mut self, time: Timestamp) -> Moment {
        self.sequence += 1;
        Moment { sequence: self.sequence, time }
    }

    pub fn apply(&mut self, change: Change, now: Timestamp) {
        let moment = self.moment(now);
        if let Change::Deleted(_, uid) = &change {
            self.attempts.forget(uid);
            if let Some(entry) = self.cluster.node(uid) {
                self.evicted.remove(entry.node.name());
            }
        }
        if let Change::Put(Object::Node(node)) = &change
            && !node.spec.unschedulable
        {
            self.evicted.remove(node.name());
        }
        self.cluster.log_changed_nodes(&change, &mut self.change_log);
        self.cluster.apply(change, moment);
    }

    pub fn forget_tasks(&mut self) {
        (self.listings, self.earlier_listings, self.attempts, self.wrote, self.evicted) = Default::default();
        self.change_log.invalidate();
    }

    pub fn start(&mut self, task: &Task, now: Timestamp) -> Moment {
        if let Action::Evict { pod, .. } | Action::DeletePod { pod, .. } = &task.action {
            let residents = self.cluster.pods_on(&pod.spec.node_name).map(|pod| pod.metadata.uid.clone());
            let first = || Evicted { residents: residents.collect(), pods: Vec::new() };
            self.evicted.entry(pod.spec.node_name.to_string()).or_insert_with(first);
        }
        if let Action::Cloud { pool, group, write, .. } = &task.action {
            self.listings.entry(*pool).and_modify(|listing| listing.expect(group, write));
        }
        self.attempts.start(task);
        self.change_log.add(&task.subject.name);
        self.moment(now)
    }

    pub fn finish(&mut self, task: &Task, started: Moment, mut result: Result<Reply, TaskError>, now: Timestamp) {
        let finished = self.moment(now);
        match (&task.action, &mut result) {
            (&Action::List { pool, lag }, Ok(Reply::Inventory(inventory))) => {
                let first = || Listing::new(lag, self.earlier_listings.get(&pool).cloned().unwrap_or_default());
                let mut listing = self.listings.remove(&pool).unwrap_or_else(first);
                listing.apply(std::mem::take(inventory), started, finished, &mut self.change_log);
                self.listings.extend(listing.is_answered().then_some((pool, listing)));
            }
            // An update is polled for minutes, and the listing has nothing to add until it ends.
            (Action::Cloud { write: CloudWrite::Update { .. }, .. }, Ok(Reply::Progress(Progress::Pending { .. }))) => {
            }
            // The provider has only stored a memo, and is about to make its change.
            (Action::Cloud { .. }, Ok(Reply::Progress(Progress::Pending { later, .. }))) if !later.is_poll() => {}
            // A poll of an operation that is still where it was is no reason to list the pool again.
            (Action::Cloud { operation, .. }, Ok(Reply::Progress(Progress::Pending { memo, .. })))
                if self.attempts.was_polling(task) && (memo.is_none() || *memo == operation.memo) => {}
            (Action::Cloud { pool, .. }, _) => {
                self.wrote.insert(*pool, finished);
            }
            (Action::Evict { pod, .. } | Action::DeletePod { pod, .. }, Ok(_)) => {
                self.evicted.entry(pod.spec.node_name.to_string()).and_modify(|evicted| evicted.pods.push(pod.clone()));
            }
            _ => {}
        }
        self.change_log.add(&task.subject.name);
        self.attempts.finish(task, Outcome { started, finished, basis: task.basis.clone(), result });
    }
}
