//! What the file and a person have said about the pace: steps, zones, order, `maxInFlight` and pauses.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{CLOUD_NEWS, Checker};
use crate::{
    model::Timestamp,
    sim::{World, cloud::Life, trial::Scenario},
    spec::{Amount, Spec, Zones},
};

pub struct Pace {
    /// Absent unless the scenario is blameless. Undoing is held by none of these, and looks the same from here.
    spec: Option<Spec>,
    paused_since: Option<Timestamp>,
    is_resuming: bool,
    /// The last step of each pool that has been approved.
    approved: BTreeMap<String, usize>,
}

impl Pace {
    pub fn new(scenario: &Scenario) -> Self {
        let spec = scenario.is_blameless().then(|| scenario.rollout.spec.clone());
        Self { spec, paused_since: None, is_resuming: false, approved: BTreeMap::new() }
    }
}

impl Checker {
    pub fn on_pause(&mut self, world: &World) {
        self.pace.paused_since.get_or_insert(world.now);
    }

    pub fn on_resuming(&mut self) {
        (self.pace.paused_since, self.pace.is_resuming) = (None, true);
    }

    pub fn on_resumed(&mut self, approved: &[(String, usize)]) {
        self.pace.approved.extend(approved.iter().cloned());
        self.pace.is_resuming = false;
    }

    /// Call before the node counts as retiring.
    pub(super) fn check_pace(&mut self, world: &World, victim: usize) {
        let Some(spec) = self.pace.spec.as_ref().filter(|_| self.is_old(world, victim)) else { return };
        let pool_of = |machine| spec.pools.iter().find(|pool| pool.name == self.pool_of(world, machine).name);
        let Some(pool) = pool_of(victim) else { return };
        let retiring = self.nodes.values().filter(|book| book.is_retiring).filter_map(|book| book.machine);
        let down =
            retiring.filter(|it| world.machines[*it].life != Life::Gone && self.is_old(world, *it)).collect_vec();
        let is_zoned = |machine| pool_of(machine).is_some_and(|pool| pool.zones == Zones::OneAtATime);
        let is_elsewhere =
            |other: &usize| is_zoned(*other) && world.machines[*other].zone != world.machines[victim].zone;
        let is_awaited = |machine: usize| {
            world.machines[machine].is_alive()
                && self.is_overdue(world, machine)
                && pool.after.contains(&self.pool_of(world, machine).name)
        };

        let done = self.removed.iter().chain(&self.updated).chain(&down).unique();
        let done = done.filter(|it| self.pool_of(world, **it).name == pool.name).count();
        let size = (0..self.veterans).filter(|it| self.pool_of(world, *it).name == pool.name).count();
        let approved = self.pace.approved.get(&pool.name).copied().unwrap_or_default();
        let is_counted = pool.size.is_none() && !pool.absent && !pool.per_group && !self.pace.is_resuming;
        let gate =
            pool.steps[approved..].iter().find(|step| step.approval && is_counted).map(|step| match step.nodes {
                Amount::Nodes(nodes) => nodes as usize,
                Amount::Percent(percent) => (size * percent as usize).div_ceil(100),
            });

        let breaches = [
            (self.pace.paused_since.is_some_and(|since| since + CLOUD_NEWS < world.now), "during a pause"),
            (spec.max_in_flight.is_some_and(|most| down.len() >= most as usize), "past maxInFlight"),
            (is_zoned(victim) && down.iter().any(is_elsewhere), "while another zone is down"),
            ((0..world.machines.len()).any(is_awaited), "before the pool that it comes after is done"),
            (gate.is_some_and(|most| done >= most), "past a step that has not been approved"),
        ];
        for (is_broken, when) in breaches {
            self.require(world, 2, !is_broken, || format!("machine {victim} starts {when}"));
        }
    }
}
