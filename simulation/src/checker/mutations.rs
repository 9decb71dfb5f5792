//! The rules for each thing that noderoll does.

use std::time::Duration;

use noderoll::{
    model::{NodePatch, Timestamp},
    sim::{AppKind, CloudGroup, Health, Mutation, World},
    spec::Strategy,
};

use super::{CHOICE_DELAY, CLUSTER_DELAY, Checker, Rule, TrackedGroup, cloud_delay};

/// A decision may wait this long for the record to be stored.
const DECISION_LASTS: Duration = Duration::from_millis(1100);

impl Checker {
    pub(super) fn on_write_sent(&mut self, world: &World, disconnected_since: Option<Timestamp>) {
        self.size_errors.on_write_sent(world.now);
        let is_blind = disconnected_since.is_some_and(|since| since + DECISION_LASTS < world.now);
        self.require(world, Rule::NoBlindWrite, !is_blind, || {
            "an effect is sent while the cluster cannot be seen".to_owned()
        });
    }

    pub(super) fn before(&mut self, world: &World, mutation: &Mutation<'_>) {
        match *mutation {
            Mutation::Resize { group, size } => self.before_resize(world, group, size),
            Mutation::Launch { group, count, .. } => self.before_resize(world, group, world.groups[group].size + count),
            Mutation::Remove { machine, .. } => {
                self.removed.insert(machine);
                self.note_rebalancing(world, machine);
                self.before_shutdown(world, machine);
            }
            Mutation::Update { machine } => self.before_update(world, machine),
            Mutation::CreateGroup { pool, group } => self.before_creation(world, pool, group),
            Mutation::DeleteGroup(group) => {
                let (pool, name) = (self.pool_with(group), &world.groups[group].name);
                let may_go = pool.spec.absent || (pool.spec.strategy == Strategy::Swap && pool.groups.len() > 1);
                self.require(world, Rule::OwnGroups, may_go, || format!("group {name} is deleted"));
            }
            Mutation::SetBounds { group, min, max } => {
                let (pool, name) = (self.pool_with(group), &world.groups[group].name);
                let is_restored = pool.is_rolling_back
                    && pool.spec.strategy == Strategy::Swap
                    && max >= self.groups[group].settings.max;
                let may_set = pool.size.is_some() || world.groups[group].stamp.is_some() || is_restored;
                self.require(world, Rule::OwnGroups, may_set, || {
                    format!("the bounds of group {name} are changed for good")
                });
                (self.groups[group].settings.min, self.groups[group].settings.max) = (min, max);
            }
            Mutation::Patch(patch) => self.before_patch(world, patch),
            Mutation::DeleteNode(uid) => {
                let is_alive = world.nodes[uid].machine.is_none_or(|machine| world.machines[machine].is_alive());
                self.require(world, Rule::NodeDeletion, !is_alive, || {
                    format!("Node {uid} is deleted while its machine runs")
                });
            }
            Mutation::Evict(uid) => self.before_disruption(world, uid, false),
            Mutation::EvictWithoutGrace(uid) => {
                let pod = &world.pods[uid];
                let is_harmless = pod.object.is_terminating() && *pod.object.status.phase == "Pending";
                self.require(world, Rule::GracePeriod, is_harmless, || {
                    format!("pod {} is given no time to stop", pod.object.name())
                });
            }
            Mutation::DeletePod(uid) => self.before_disruption(world, uid, true),
        }
    }

    fn before_resize(&mut self, world: &World, group: usize, size: u32) {
        // Without a conditional write, a size can overwrite one that was just raised. Protection leaves no victim then.
        let may_be_unseen = world.now <= self.groups[group].changed_at + cloud_delay(world);
        let is_safe_overwrite = may_be_unseen && world.groups[group].protection == Some(true);
        let is_blind_cut = size < world.alive_in(group) && !is_safe_overwrite;
        if size < world.groups[group].size || is_blind_cut {
            self.require(world, Rule::NoBlindShrink, !is_blind_cut, || {
                format!("a resize to {size} leaves the cloud to pick a victim")
            });
        }
        let (tracked, pool) = (&self.groups[group], self.pool_with(group));
        let has_old = world.members(group).any(|(machine, _)| self.is_old(world, machine))
            || tracked.has_new_template
            || self.gap(world, group) > 1
            || self.is_forced;
        let is_final_growth = pool.spec.strategy == Strategy::Swap && !has_old && size >= world.groups[group].size;
        let is_within = i64::from(size) <= self.largest(pool);
        if is_final_growth {
            self.require(world, Rule::SwapSize, is_within, || {
                format!("a new group grows to {size}, past its pool's size")
            });
        }
        let (tracked, pool) = (&self.groups[group], self.pool_with(group));
        if size > world.groups[group].size && i64::from(size) > tracked.largest + self.allowance(group) {
            // Rebalancing does harm only where nodes are taken from some zones.
            let only_grows = !self
                .sibling_groups(group)
                .iter()
                .flat_map(|it| world.members(*it))
                .any(|(it, _)| self.is_old(world, it));
            let others = pool.groups.iter().filter(|it| **it != group).map(|it| world.groups[*it].size).sum::<u32>();
            let is_making_up = pool.spec.strategy == Strategy::Swap && i64::from(others + size) <= self.largest(pool);
            let is_held = (only_grows && pool.spec.strategy == Strategy::Swap)
                || !world.groups[group].settings.rebalancing
                || world.now <= tracked.reconfigured_at + cloud_delay(world);
            self.require(world, Rule::HeldFirst, is_held, || {
                "a group surges while the cloud may rebalance it".to_owned()
            });
            if !world.groups[group].is_control_plane && !is_making_up {
                self.check_control_plane_done(world);
            }
        }
    }

    fn before_creation(&mut self, world: &World, name: &str, group: &CloudGroup) {
        let Some(pool) = self.pools.iter_mut().find(|pool| pool.spec.name == name) else { return };
        let has_new_template = pool.groups.iter().any(|group| self.groups[*group].has_new_template);
        let is_swap = pool.spec.strategy == Strategy::Swap && !pool.spec.absent;
        let tracked = TrackedGroup::new(group, &self.groups[pool.groups[0]].previous_image);
        pool.groups.push(world.groups.len());
        self.groups.push(TrackedGroup { has_new_template, ..tracked });
        self.require(world, Rule::OwnGroups, is_swap, || format!("pool {name} is given a new group"));
    }

    fn before_update(&mut self, world: &World, machine: usize) {
        self.updated.push(machine);
        self.lost_cordons.extend(world.node_of(machine).is_none().then_some(machine));
        let node = world.node_of(machine).and_then(|node| self.nodes.get_mut(&node.object.metadata.uid));
        node.into_iter().for_each(|tracked| tracked.needs_validation = true);
        self.before_shutdown(world, machine);
    }

    /// It is about to be removed or updated.
    fn before_shutdown(&mut self, world: &World, machine: usize) {
        let has_traffic = world.machines[machine].is_served;
        if world.groups[world.machines[machine].group].has_balancer {
            self.require(world, Rule::NoTraffic, !has_traffic, || {
                format!("machine {machine} goes down while it gets traffic")
            });
        }
        self.check_control_plane_alone(world, machine);
        let abandoned = self.workloads.abandoned(world, machine);
        self.require(world, Rule::MachineKept, abandoned.is_none(), || {
            format!("machine {machine} goes down while {abandoned:?} fails")
        });
        let Some(node) = world.node_of(machine) else { return };
        // No look can be so late that a pod cannot be bound after it.
        let is_recent = |time: Timestamp| world.now <= time + CLUSTER_DELAY;
        let tracked = &self.nodes[&node.object.metadata.uid];
        let was_open = is_recent(tracked.uncordoned_at) || is_recent(node.object.metadata.creation_timestamp);
        let cannot_be_cordoned = world.api_faults.denies_node_patches && machine >= self.preexisting;
        let is_cordoned = node.object.spec.unschedulable || was_open || cannot_be_cordoned;
        let lost = world.pods_on(node.object.name()).find(|pod| {
            let is_left = matches!(world.apps[pod.app].kind, AppKind::DaemonSet | AppKind::Static)
                || (self.has_policy && world.apps[pod.app].name == "cache");
            let is_stuck = pod.object.is_terminating()
                && (node.health == Health::Unreachable || is_recent(node.since) || world.cannot_stop(pod));
            !(is_left || is_stuck || (was_open && is_recent(pod.bound_at)))
        });
        let name = node.object.name();
        self.require(world, Rule::DrainedFirst, lost.is_none(), || {
            format!("{name} goes down with pod {:?}", lost.map(|pod| pod.object.name()))
        });
        self.require(world, Rule::DrainedFirst, is_cordoned, || format!("{name} goes down while it is open to pods"));
    }

    fn before_patch(&mut self, world: &World, patch: &NodePatch) {
        let uid = &patch.node.uid;
        let Some(machine) = world.nodes[uid].machine else {
            return self
                .require(world, Rule::OwnNodes, false, || format!("{}, which is in no pool, is patched", patch.node));
        };
        let is_theirs = patch.unschedulable == Some(false) && self.nodes[uid].is_operators_cordon;
        if self.nodes[uid].is_operators_cordon {
            self.require(world, Rule::OperatorsCordon, !is_theirs, || {
                format!("an operator's cordon of {} is lifted", patch.node)
            });
        }
        let is_early = patch.unschedulable == Some(false)
            && self.nodes[uid].needs_validation
            && world.machines[machine].is_alive();
        if self.updated.contains(&machine) {
            self.require(world, Rule::UpdateValidated, !is_early, || {
                format!("{} is uncordoned before its update is proven", patch.node)
            });
        }

        let excluded = patch.labels.iter().find(|(key, _)| key.ends_with("exclude-from-external-load-balancers"));
        let Some(is_retiring) = excluded.map(|(_, value)| value.is_some()).or(patch.unschedulable) else { return };
        if is_retiring == self.nodes[uid].is_retiring {
            return;
        }
        if is_retiring && world.machines[machine].is_alive() {
            let is_skipped = self.skipped.get(&machine).is_some_and(|since| *since + CLUSTER_DELAY < world.now);
            if !self.skipped.is_empty() {
                self.require(world, Rule::SkipLabel, !is_skipped, || {
                    format!("{}, which is to be left out, is cordoned", patch.node)
                });
            }
            self.check_max_unavailable(world, uid, machine);
            self.check_control_plane_alone(world, machine);
            // To put back the cordon of a node in flight is not to start it.
            let is_start = !self.lost_cordons.remove(&machine);
            if is_start {
                self.check_admission(world, machine);
            }
            self.check_pace(world, machine, is_start);
        }
        if !is_retiring {
            self.pace.on_uncordon(machine, self.updated.contains(&machine) && !self.is_old(world, machine));
        }
        if let Some(tracked) = self.nodes.get_mut(uid) {
            (tracked.is_retiring, tracked.is_hook_done) = (is_retiring, false);
            // The cordon of a node whose update has failed is left to a person.
            let stays_cordoned =
                !is_retiring && patch.unschedulable.is_none() && world.nodes[uid].object.spec.unschedulable;
            tracked.is_operators_cordon |= stays_cordoned && self.updated.contains(&machine);
            tracked.needs_validation &= is_retiring;
        }
    }

    /// A spare that is withdrawn, or a node that never worked, does not wait for anyone.
    fn check_admission(&mut self, world: &World, machine: usize) {
        let is_up = self.has_been_available(world, machine);
        if machine >= self.preexisting || !is_up || !self.is_old(world, machine) {
            return;
        }
        let has_lasted =
            |since: Option<Timestamp>| self.has_policy && since.is_some_and(|since| since + CHOICE_DELAY < world.now);
        let (is_frozen, is_trapping) = (has_lasted(world.rules.frozen), has_lasted(world.rules.policy_traps));
        if self.has_policy {
            self.require(world, Rule::PolicyHolds, !is_frozen, || "a node starts during a freeze".to_owned());
        }
        if self.has_policy {
            self.require(world, Rule::TrapIsNoYes, !is_trapping, || "a node starts while its policy traps".to_owned());
        }
        if !self.pool_of(world, machine).is_control_plane {
            self.check_control_plane_done(world);
        }
    }

    fn before_disruption(&mut self, world: &World, uid: &str, is_deletion: bool) {
        let (pod, ready_since) = (&world.pods[uid], self.ready_pods.remove(uid).map(|(_, since)| since));
        let (name, app) = (pod.object.name(), &world.apps[pod.app]);
        let node = world.node_named(&pod.object.spec.node_name);
        let was_unready = ready_since.is_none_or(|since| world.now <= since + CLUSTER_DELAY);
        let is_brought_back = was_unready && self.workloads.has_failed(world, pod);
        let Some((tracked, machine)) = node.and_then(|it| self.nodes.get(&it.object.metadata.uid).zip(it.machine))
        else {
            return self.require(world, Rule::OwnNodes, false, || {
                format!("pod {name} is moved off a node that is in no pool")
            });
        };
        // An eviction may be on its way when its node is given back.
        let is_in_flight =
            tracked.is_retiring || world.now <= tracked.unavailable_at + CLUSTER_DELAY || is_brought_back;
        let is_drained = tracked.is_retiring;
        let is_hook_done = tracked.is_hook_done || is_brought_back || !tracked.is_retiring;
        let pool = self.pool_of(world, machine);
        let is_taken_back = pool.is_rolling_back || (machine >= self.preexisting && tracked.is_retiring);
        let may_delete = pool.may_delete_pods || (is_taken_back && was_unready) || is_brought_back;
        self.require(world, Rule::OwnNodes, is_in_flight, || {
            format!("pod {name} is moved off a node that is not retiring")
        });
        if self.has_blocking_hook {
            self.require(world, Rule::HookFirst, is_hook_done, || {
                format!("pod {name} is moved before the hook is done")
            });
        }
        if is_deletion {
            self.require(world, Rule::EvictedNotDeleted, may_delete, || {
                format!("pod {name} is deleted past its budget")
            });
        }

        let has_lasted = |since: Option<Timestamp>| since.is_some_and(|since| since + CLUSTER_DELAY < world.now);
        let is_held = self.has_policy && app.name == "broker" && has_lasted(world.rules.out_of_sync);
        let is_unruled = self.has_policy && has_lasted(world.rules.policy_traps);
        if self.has_policy {
            self.require(world, Rule::PolicyHolds, !is_held, || format!("pod {name} is moved against its policy"));
        }
        if self.has_policy {
            self.require(world, Rule::TrapIsNoYes, !is_unruled, || {
                format!("pod {name} is moved while its policy traps")
            });
        }

        let tentative = world.nodes.values().filter(|it| it.machine.is_some_and(|it| world.machines[it].is_tentative));
        let takes_pods = tentative.map(|it| it.health == Health::Ready && has_lasted(Some(it.since))).max();
        if let Some(takes_pods) = takes_pods.filter(|_| is_drained) {
            self.require(world, Rule::NoTentativeNode, !takes_pods, || {
                format!("pod {name} may land on a machine that is taken back")
            });
        }
        let is_last = world.pods_of(pod.app).filter(|pod| pod.is_ready()).count() == 1;
        let is_known = has_lasted(ready_since) && self.pod_lost_at.get(&pod.app).is_none_or(|at| has_lasted(Some(*at)));
        if app.replicas > 1 && is_known && !is_deletion {
            self.require(world, Rule::LastReplica, !is_last, || format!("pod {name} was the last ready replica"));
        }
        let is_one_too_many = self.workloads.is_at_its_limit(world, pod.app);
        if app.budget.is_none() && app.name != "preview" && is_known && !is_deletion {
            self.require(world, Rule::NoBudget, !is_one_too_many, || {
                format!("pod {name} goes while its workload has no pod to spare")
            });
        }
        // The policy leaves the pods of the one, and excuses those of the other.
        if has_lasted(ready_since) && !matches!(app.name.as_str(), "cache" | "preview") {
            let steady =
                self.ready_pods.values().filter(|(other, since)| *other == pod.app && has_lasted(Some(*since)));
            self.workloads.on_eviction(world, pod.app, machine, steady.count() + 1);
        }
    }
}
