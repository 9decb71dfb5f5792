//! Holds noderoll's guarantees against the simulated world's own truth.
//!
//! The checker shares no code with the planner and never reads the record. It keeps its own account of what noderoll
//! does and what others do. A runner cannot know what happened a moment ago, so each rule says how recent a change
//! has to be to excuse it.

mod ending;
mod events;
mod failures;
mod fault_log;
mod mutations;
mod pace;
mod pools;
mod rule;
mod runners;
mod size_errors;
mod tracked;
mod verdicts;
mod workloads;
mod zones;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use noderoll::{
    model::{Timestamp, Uid},
    sim::{Health, Settings, World, WorldEvent},
    spec::Strategy,
};

use self::{
    fault_log::{Fault, FaultLog},
    pace::Pace,
    pools::PoolRules,
    runners::Runners,
    size_errors::SizeErrors,
    tracked::{TrackedGroup, TrackedNode},
    workloads::Workloads,
};
use crate::Scenario;

pub use rule::Rule;
pub use verdicts::Verdicts;

/// How long noderoll may act on what it has read. It may be used for 5 s, a choice stands for 5 s, a write may take 3 s,
/// and a pause reaches the runner within the rest.
const CHOICE_DELAY: Duration = Duration::from_secs(16);
/// How long noderoll may act as if a change in the cluster had not happened. A watch may lag by 2 s, an answer be used for 2 s, and a write take 3 s.
const CLUSTER_DELAY: Duration = Duration::from_secs(7);

#[derive(Default)]
pub struct Checker {
    pub verdicts: Verdicts,
    pub pace: Pace,
    runners: Runners,
    size_errors: SizeErrors,
    faults: FaultLog,
    workloads: Workloads,

    pools: Vec<PoolRules>,
    max_in_flight: Option<u32>,
    is_forced: bool,
    has_policy: bool,
    has_blocking_hook: bool,
    has_pauses: bool,
    /// The real `health` component validates nodes, and its answers are not seen here.
    is_validator_hidden: bool,

    groups: Vec<TrackedGroup>,
    nodes: BTreeMap<Uid, TrackedNode>,
    /// The machines that were there at the start are those before this position.
    preexisting: usize,
    /// Likewise those that were there when the latest run started.
    before_this_run: usize,
    /// The machines that noderoll has removed.
    removed: BTreeSet<usize>,
    /// Of those, the new ones that it took from a zone with too many.
    rebalanced: BTreeSet<usize>,
    /// The machines that it has updated, once for each time.
    updated: Vec<usize>,
    /// The machines whose update a run has failed at, and that have not passed validation since.
    failed_updates: BTreeSet<usize>,
    /// The machines that have been given the skip label, and when.
    skipped: BTreeMap<usize, Timestamp>,
    /// Those that had the label when their pool ended, until it starts again.
    left_out: BTreeSet<usize>,
    /// The machines in flight whose cordon has gone with their Node, or that had no Node to cordon.
    lost_cordons: BTreeSet<usize>,
    /// The machines that have lost that label with their Node.
    unskipped: BTreeSet<usize>,
    has_rolled_back: bool,
    /// When each app last lost a ready pod other than to noderoll.
    pod_lost_at: BTreeMap<usize, Timestamp>,
    /// The ready pods, each with its app and with when it became ready.
    ready_pods: BTreeMap<Uid, (usize, Timestamp)>,
    last_step: Timestamp,
}

impl Checker {
    pub fn new(scenario: &Scenario, world: &World) -> Self {
        let images = scenario.groups.iter().map(|group| &group.image.name);
        let mut checker = Self {
            groups: world.groups.iter().zip(images).map(|(group, image)| TrackedGroup::new(group, image)).collect(),
            preexisting: world.machines.len(),
            before_this_run: world.machines.len(),
            last_step: world.now,
            size_errors: SizeErrors::new(world),
            ..Self::default()
        };
        checker.read_file(scenario, world);
        checker
    }

    /// Takes its rules from the scenario's rollout file, which may have been edited since the last call.
    pub fn read_file(&mut self, scenario: &Scenario, world: &World) {
        let spec = &scenario.rollout.spec;
        self.pools = spec.pools.iter().flat_map(|pool| PoolRules::of(pool, world)).collect();
        (self.max_in_flight, self.is_forced) = (spec.max_in_flight, scenario.force);
        self.has_policy = !spec.policies.is_empty();
        self.has_blocking_hook = spec.hooks.iter().any(|hook| hook.blocking != Some(false));
        self.is_validator_hidden = scenario.uses_components;
        // The file's size is one more that the pool may have.
        for (pool, range) in self.pools.iter().filter_map(|pool| Some((pool, pool.size.as_ref()?))) {
            let size: i64 = pool.groups.iter().map(|group| self.groups[*group].size).sum();
            let (change, group) = (size.clamp(*range.start(), *range.end()) - size, &mut self.groups[pool.groups[0]]);
            (group.smallest, group.largest) = (group.smallest + change.min(0), group.largest + change.max(0));
        }
    }

    pub fn notify(&mut self, world: &World, event: &WorldEvent<'_>) {
        match *event {
            WorldEvent::BeforeStep if self.last_step != world.now => {
                self.last_step = world.now;
                self.track_faults(world);
                self.track_availability(world);
            }
            WorldEvent::AfterStep => {
                self.track_availability(world);
                self.track_ready_pods(world);
                self.track_faults(world);
                (0..self.pools.len()).for_each(|pool| self.check_max_surge(world, pool));
            }
            WorldEvent::Mutation(ref mutation) => self.before(world, mutation),
            WorldEvent::WriteSent { connection, disconnected_since } => {
                self.runners.on_write_sent(world, connection, &mut self.verdicts);
                self.on_write_sent(world, disconnected_since);
            }
            WorldEvent::WriteUnanswered => self.size_errors.on_unanswered_write(world.now),
            WorldEvent::ResizeRequested { group, from, to } => self.size_errors.on_resize_sent(group, from, to),
            WorldEvent::Verdict { node, passed } => self.on_verdict(world, node, passed),
            WorldEvent::HookDone { node } => self.nodes.entry(node.to_owned()).or_default().is_hook_done = true,
            WorldEvent::BeforeStep | WorldEvent::RecordStored(_) => {}
        }
    }

    fn require(&mut self, world: &World, rule: Rule, holds: bool, what: impl FnOnce() -> String) {
        self.verdicts.require(world, rule, holds, what);
    }

    fn track_availability(&mut self, world: &World) {
        for (uid, node) in &world.nodes {
            let Some(machine) = node.machine else { continue };
            let (is_old, settle) = (self.is_old(world, machine), self.pool_of(world, machine).spec.settle);
            if !self.nodes.contains_key(uid) {
                self.nodes.insert(uid.clone(), TrackedNode { machine: Some(machine), ..TrackedNode::default() });
            }
            let Some(tracked) = self.nodes.get_mut(uid) else { continue };
            let is_validated = (tracked.has_passed || self.is_validator_hidden) && node.since + settle <= world.now;
            let is_up = node.health == Health::Ready
                && !node.object.spec.unschedulable
                && !node.object.spec.provider_id.is_empty();
            let is_inherited = machine < if self.is_forced { self.before_this_run } else { self.preexisting };
            if is_up && (is_old || is_inherited || is_validated) {
                tracked.available_at = Some(world.now);
            }
            if is_up && node.since + settle <= world.now {
                tracked.settled_at = Some(world.now);
            }
            if tracked.available_at != Some(world.now) || !is_up || tracked.has_failed_last_check {
                tracked.unavailable_at = world.now;
            }
        }
    }

    fn track_ready_pods(&mut self, world: &World) {
        self.ready_pods.retain(|uid, (app, _)| {
            let is_ready = world.pods.get(uid).is_some_and(|pod| pod.object.is_ready());
            if !is_ready {
                self.pod_lost_at.insert(*app, world.now);
                self.workloads.on_pod_lost(*app);
            }
            is_ready
        });
        for (uid, pod) in world.pods.iter().filter(|(_, pod)| pod.object.is_ready()) {
            if !self.ready_pods.contains_key(uid) {
                self.ready_pods.insert(uid.clone(), (pod.app, world.now));
            }
        }
    }

    fn track_faults(&mut self, world: &World) {
        let cordoned = self.nodes.values().filter(|node| node.is_operators_cordon).filter_map(|node| node.machine);
        let dead =
            world.machines.iter().enumerate().filter(|(it, machine)| !machine.is_alive() && !self.removed.contains(it));
        let unskipped = self.unskipped.iter().filter(|it| world.machines[**it].is_alive() && self.is_old(world, **it));
        let unskipped: Vec<_> = unskipped.map(|&machine| Fault::SkipLabelLost { machine }).collect();
        let faults = (cordoned.map(|machine| Fault::NodeCordoned { machine }))
            .chain(self.skipped.keys().map(|&machine| Fault::SkipLabel { machine }))
            .chain(unskipped)
            .chain(self.failed_updates.iter().map(|&machine| Fault::UpdateFailed { machine }))
            .chain(dead.clone().map(|(machine, _)| Fault::InstanceLost { machine }))
            .chain(dead.filter(|(it, _)| world.node_of(*it).is_some()).map(|(machine, _)| Fault::NodeDown { machine }))
            .chain(self.groups.iter().any(|group| group.has_new_template).then_some(Fault::TemplateMoved))
            .chain(self.has_rolled_back.then_some(Fault::TargetRejected));
        self.faults.observe(world, faults);
    }

    /// Whether the machine has to go, in the direction in which its pool is heading.
    fn is_old(&self, world: &World, index: usize) -> bool {
        let machine = &world.machines[index];
        match self.pool_with(machine.group).is_rolling_back {
            true => {
                machine.image.name != self.groups[machine.group].previous_image && !self.skipped.contains_key(&index)
            }
            false => self.is_outdated(world, index),
        }
    }

    /// Whether the machine is outdated by the file's measure.
    fn is_outdated(&self, world: &World, index: usize) -> bool {
        let machine = &world.machines[index];
        let (group, pool) = (&world.groups[machine.group], &self.pool_with(machine.group).spec);
        let is_forced = self.is_forced && index < self.preexisting && !self.updated.contains(&index);
        let image = world.targets.get(&pool.name).unwrap_or(&group.image);
        let is_swapped = pool.strategy == Strategy::Swap && group.stamp.as_ref().is_none_or(|it| it.1 != image.name);
        (is_forced || is_swapped || pool.absent || machine.image.name != image.name)
            && !self.skipped.contains_key(&index)
    }

    /// Whether its node has been available for as long as noderoll may need to notice a change.
    fn has_been_available(&self, world: &World, machine: usize) -> bool {
        let node = world.node_of(machine).map(|node| &self.nodes[&node.object.metadata.uid]);
        node.is_some_and(|node| world.now > node.unavailable_at + cloud_delay(world))
    }

    fn on_verdict(&mut self, world: &World, node: &str, passed: bool) {
        if let Some(tracked) = self.nodes.get_mut(node) {
            (tracked.has_passed, tracked.has_failed_last_check) = (tracked.has_passed || passed, !passed);
            // The verdict may be on a view that is a moment old.
            tracked.available_at = tracked.available_at.max(tracked.settled_at.filter(|_| passed));
            tracked.needs_validation &= !passed || tracked.machine.is_some_and(|it| world.machines[it].is_down());
        }
        self.track_availability(world);
    }

    pub fn on_new_run(&mut self, world: &World) {
        self.before_this_run = world.machines.len();
        self.track_availability(world);
    }

    pub fn on_runner_lost(&mut self, world: &World) {
        self.size_errors.on_runner_lost(world.now);
    }

    pub fn on_pause(&mut self, world: &World) {
        self.has_pauses = true;
        self.pace.on_pause(world.now);
    }

    pub fn on_new_template(&mut self, world: &World, group: usize) {
        // Under `perGroup` several pools have one name, and so one target.
        let name = self.pool_name(group);
        let groups: Vec<usize> =
            self.pools.iter().filter(|pool| pool.spec.name == name).flat_map(|pool| pool.groups.clone()).collect();
        groups.iter().for_each(|group| self.groups[*group].has_new_template = true);
        self.pace.restart_steps(|machine| groups.contains(&world.machines[machine].group));
    }

    /// Says which image a rollback of the group must restore from now on, if not the one that it began with.
    #[cfg(test)]
    pub fn expect_rollback_to(&mut self, group: usize, image: &str) {
        image.clone_into(&mut self.groups[group].previous_image);
    }

    pub fn on_operators_cordon(&mut self, world: &World, node: &str, is_cordoned: bool) {
        let tracked = self.nodes.entry(node.to_owned()).or_default();
        tracked.is_operators_cordon = is_cordoned && !tracked.is_retiring;
        tracked.uncordoned_at = if is_cordoned { tracked.uncordoned_at } else { world.now };
    }

    /// Someone has deleted the Node of a machine that runs, and with it the Node's labels and its cordon.
    pub fn on_node_deleted(&mut self, world: &World, node: &str) {
        let Some(tracked) = self.nodes.get_mut(node) else { return };
        self.lost_cordons.extend(tracked.machine.filter(|_| tracked.is_retiring));
        (tracked.is_retiring, tracked.is_operators_cordon) = (false, false);
        let Some(machine) = tracked.machine else { return };
        self.unskipped.extend(self.skipped.remove(&machine).map(|_| machine));
        self.pace.on_uncordon(machine, self.updated.contains(&machine) && !self.is_old(world, machine));
        self.groups[world.machines[machine].group].external_changes += 1;
    }

    /// A new machine has registered as an existing Node.
    #[cfg(test)]
    pub fn on_node_taken_over(&mut self, node: &str, machine: Option<usize>) {
        self.nodes.entry(node.to_owned()).or_default().machine = machine;
    }

    pub fn on_skip_label(&mut self, world: &World, node: &str) {
        let Some(machine) = world.nodes[node].machine else { return };
        self.skipped.entry(machine).or_insert(world.now);
        let group = &mut self.groups[world.machines[machine].group];
        group.skipped += 1;
        group.skipped_spares += i64::from(machine >= self.preexisting);
    }

    pub fn on_reconfiguring(&mut self, world: &World, group: usize) {
        (self.groups[group].settings, self.groups[group].reconfigured_at) = (world.groups[group].settings, world.now);
    }

    /// Someone else has changed a group's size by so much, or taken one of its instances.
    pub fn on_external_resize(&mut self, world: &World, group: usize, by: i32) {
        let (has_size, by) = (self.pool_with(group).size.is_some(), i64::from(by));
        self.size_errors.on_external_change(world.now, group, by);
        let group = &mut self.groups[group];
        group.size += by;
        // With a size in the file, the change may have come on top of any size that the pool may have.
        let (low, high) = if has_size { (group.smallest + by, group.largest + by) } else { (group.size, group.size) };
        (group.smallest, group.largest) = (group.smallest.min(low), group.largest.max(high));
        (group.changed_at, group.external_changes) = (world.now, group.external_changes + 1);
    }

    /// Whether a run should be given `--force`. A second one after the first has finished would rightly start again.
    pub fn awaits_force(&self, world: &World) -> bool {
        self.is_forced && (0..self.preexisting).any(|it| world.machines[it].is_alive() && self.is_outdated(world, it))
    }

    pub fn pool_name(&self, group: usize) -> String {
        self.pool_with(group).spec.name.clone()
    }

    pub fn owners_settings(&self, group: usize) -> Settings {
        self.groups[group].settings
    }

    /// Whether a machine of the group has died that noderoll did not remove.
    pub fn has_lost_a_machine(&self, world: &World, group: usize) -> bool {
        let mut dead = world.machines.iter().enumerate().filter(|(_, it)| it.group == group && !it.is_alive());
        dead.any(|(machine, _)| !self.removed.contains(&machine))
    }

    pub fn is_operators_cordon(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|tracked| tracked.is_operators_cordon)
    }
}

/// How long noderoll may act as if a change in the cloud had not happened.
fn cloud_delay(world: &World) -> Duration {
    CHOICE_DELAY + world.max_lag
}
