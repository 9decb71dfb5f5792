//! The order among pools.
//!
//! Control-plane pools go first, one at a time. The workers follow side by side, as far as `after` lets them. Absent
//! pools go last, since their pods may need the others. A rollback takes the workers first.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{member::Member, observed::ObservedPool, overlap::Overlap, run::PoolRun};
use crate::{
    model::{Ending, Failure, PoolKey, PoolName, Record, Step, Subject, Verb, Wait},
    planner::input::PlanInput,
    spec::{self, Role},
};

/// What the other pools, and a pause, mean for one pool in this round.
#[derive(Clone, Debug, Default)]
pub struct PoolOrder {
    /// Another pool has failed or stopped, so this one is to start nothing more.
    pub must_stop: bool,
    /// What has to be over before it starts anything.
    pub wait: Option<Wait>,
    /// A pool that has to end before the runner's own node may go.
    pub before_own_node: Option<Wait>,
    /// Another pool, which is to stay, has a Ready control-plane node.
    pub has_another_api_server: bool,
    /// Another pool is at work on nodes, each of which has a deadline.
    pub are_others_working: bool,
    /// One of its nodes is listed twice.
    pub overlap: Option<Failure>,
    /// Another pool's provider has not answered once, and may yet list one of its nodes.
    pub awaits_listings: bool,
}

/// One pool among all.
struct Peers<'p> {
    own: &'p ObservedPool<'p>,
    all: &'p [ObservedPool<'p>],
    input: PlanInput<'p>,
    record: &'p Record,
    runs: &'p BTreeMap<PoolName, PoolRun>,
}

impl PoolOrder {
    pub fn of(
        own: &ObservedPool,
        all: &[ObservedPool],
        overlaps: &[Overlap],
        input: PlanInput,
        record: &Record,
        runs: &BTreeMap<PoolName, PoolRun>,
    ) -> Self {
        let peers = Peers { own, all, input, record, runs };
        let wait_for = |pool: &ObservedPool| Wait::Pool { pool: pool.name.clone() };
        let has_a_ready_node = |pool: &ObservedPool| !pool.is_to_be_emptied() && pool.members().any(Member::is_ready);
        let overlap = overlaps.iter().find(|overlap| overlap.concerns(own));
        Self {
            must_stop: peers.must_stop(),
            wait: peers
                .pool_ahead()
                .map(wait_for)
                .or_else(|| input.pause())
                .or_else(|| peers.unhealthy_control_plane()),
            before_own_node: peers.pool_before_own_node().map(wait_for),
            has_another_api_server: peers.control_plane().any(has_a_ready_node),
            are_others_working: peers.are_others_working(),
            overlap: overlap.map(|it| Failure::new(Step::List, it.to_string()).remedy(it.remedy())),
            awaits_listings: peers.others().any(|pool| peers.awaits_first_answer(pool)),
        }
    }
}

impl<'p> Peers<'p> {
    fn others(&self) -> impl Iterator<Item = &'p ObservedPool<'p>> {
        self.all.iter().filter(|other| other.name != self.own.name)
    }

    /// The other control-plane pools.
    fn control_plane(&self) -> impl Iterator<Item = &'p ObservedPool<'p>> {
        self.others().filter(|other| other.is_control_plane())
    }

    /// The pools that this one comes after: those in its `after`, and for an absent pool those that stay.
    fn earlier(&self) -> impl Iterator<Item = &'p ObservedPool<'p>> {
        let (own, file) = (self.own.spec, &self.input.rollout.spec);
        let takes_its_pods = |other: &spec::Pool| own.absent && !other.absent && other.role == own.role;
        self.others().filter(move |other| takes_its_pods(other.spec) || file.comes_after(own, &other.spec.name))
    }

    fn ending(&self, pool: &ObservedPool) -> Option<&'p Ending> {
        self.runs.get(&pool.name)?.ending()
    }

    /// Whether the pool may still do something in this run.
    fn is_open(&self, pool: &ObservedPool) -> bool {
        !pool.is_listed || (pool.in_scope && self.ending(pool).is_none())
    }

    fn has_record(&self, pool: &ObservedPool) -> bool {
        self.record.pools.contains_key(&pool.name)
    }

    fn awaits_first_answer(&self, pool: &ObservedPool) -> bool {
        let key = PoolKey { index: pool.index, name: &pool.name };
        let attempt = self.input.observed.attempts.get(key, Subject::Provider, Verb::List);
        !pool.is_listed && self.ending(pool).is_none() && attempt.last.is_none()
    }

    /// The pool that has to end before this one starts anything.
    fn pool_ahead(&self) -> Option<&'p ObservedPool<'p>> {
        let is_open = |pool: &&ObservedPool| self.is_open(pool);
        match (self.own.spec.role, self.own.is_rolling_back) {
            (Role::Worker, false) => self.control_plane().find(is_open).or_else(|| self.earlier().find(is_open)),
            (Role::Worker, true) => self.control_plane().find(|pool| !pool.is_listed),
            (Role::ControlPlane, false) => self.control_plane_pool_ahead(),
            (Role::ControlPlane, true) => self.worker_rollback_ahead().or_else(|| self.control_plane_pool_ahead()),
        }
    }

    fn control_plane_pool_ahead(&self) -> Option<&'p ObservedPool<'p>> {
        let open = || self.all.iter().filter(|pool| pool.is_control_plane() && self.is_open(pool));
        let first = open().find(|pool| !pool.is_listed).or(open().find(|pool| self.has_record(pool)));
        first.or(open().next()).filter(|first| first.name != self.own.name)
    }

    /// The workers wait for a healthy control plane, so an unhealthy one cannot wait for them.
    fn worker_rollback_ahead(&self) -> Option<&'p ObservedPool<'p>> {
        let mut servers = self.all.iter().filter(|pool| pool.is_control_plane()).flat_map(ObservedPool::members);
        let mut workers = self.others().filter(|pool| pool.is_rolling_back && !pool.is_control_plane());
        workers.find(|pool| self.is_open(pool)).filter(|_| servers.all(Member::is_ready))
    }

    fn unhealthy_control_plane(&self) -> Option<Wait> {
        let members = self.control_plane().flat_map(ObservedPool::all_members);
        let nodes = members.filter(|it| it.is_alive() && !it.is_ready()).map(|it| it.name().to_owned()).collect_vec();
        (!nodes.is_empty()).then_some(Wait::ControlPlane { nodes })
    }

    fn must_stop(&self) -> bool {
        let is_unfinished = |pool: &ObservedPool| self.is_left_unfinished(pool);
        match self.own.spec.role {
            _ if !self.input.intent.is_rolling_back() => {
                self.control_plane().chain(self.earlier()).any(is_unfinished)
                    || self.others().any(|pool| self.has_bad_target(pool))
            }
            _ if !self.own.is_rolling_back => true,
            Role::Worker => self.control_plane().filter(|other| other.is_rolling_back).any(is_unfinished),
            Role::ControlPlane => self.others().filter(|other| other.is_rolling_back).any(is_unfinished),
        }
    }

    /// Whether the pool has work that this run will not do.
    fn is_left_unfinished(&self, pool: &ObservedPool) -> bool {
        match self.ending(pool) {
            Some(ending) => !ending.has_succeeded(),
            None if pool.in_scope => false,
            None => self.has_record(pool) || (!self.own.is_control_plane() && pool.awaits_upgrade()),
        }
    }

    fn has_bad_target(&self, pool: &ObservedPool) -> bool {
        let undo_reason = self.record.pools.get(&pool.name).and_then(|it| it.undo_reason.as_ref());
        let failures = self.ending(pool).into_iter().flat_map(Ending::failures);
        pool.in_scope && failures.chain(undo_reason).any(|failure| failure.stops_all)
    }

    /// Retiring the runner's own node may end the run, so every pool that does not wait for this one goes first.
    fn pool_before_own_node(&self) -> Option<&'p ObservedPool<'p>> {
        let (own, file) = (self.own, &self.input.rollout.spec);
        self.input.intent.own_node.as_ref().filter(|_| !own.is_control_plane())?;
        self.others().filter(|other| !other.is_control_plane() && self.is_open(other)).find(|other| {
            (own.spec.absent || !other.spec.absent)
                && (own.is_rolling_back || !file.comes_after(other.spec, &own.spec.name))
        })
    }

    fn are_others_working(&self) -> bool {
        // Two pools that each hold a zone must not each take the other for working.
        let holds_no_zone = self.record.pools.get(&self.own.name).is_none_or(|own| own.zone.is_none());
        let mut records =
            self.others().filter(|pool| self.is_open(pool)).filter_map(|it| self.record.pools.get(&it.name));
        records.any(|pool| pool.has_nodes_in_flight() || (pool.zone.is_some() && holds_no_zone))
    }
}
