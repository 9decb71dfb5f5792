//! What must be true when a run, and when the whole trial, is over.

use std::time::Duration;

use itertools::Itertools;
use noderoll::{
    model::Timestamp,
    planner::Goal,
    sim::{CloudGroup, Growth, World},
    spec::Strategy,
};

use super::{Checker, Rule, cloud_delay, failures::check_run_error};
use crate::Outcome;

/// A pool may go this long without naming a wait, such as between two looks at the cloud.
const LONGEST_SILENCE: Duration = Duration::from_secs(100);

impl Checker {
    pub fn on_silence(&mut self, world: &World, pool: &str, since: Timestamp) {
        let is_named = world.now < since + LONGEST_SILENCE;
        self.require(world, Rule::NamedWait, is_named, || {
            format!("pool {pool} has waited since {since} without saying for what")
        });
    }

    pub fn on_run_error(&mut self, world: &World, error: &str) {
        self.track_faults(world);
        check_run_error(world, &self.faults, &mut self.verdicts, error);
    }

    pub fn after_run(&mut self, world: &World, goal: Goal, outcome: &Outcome) {
        self.check_outcome(world, goal, outcome);
        // The next run's plan has the nodes that have lost their skip label. A runner that gives way leaves one alive.
        if *outcome != Outcome::GaveWay {
            self.left_out.clear();
            self.unskipped.clear();
        }
    }

    fn check_outcome(&mut self, world: &World, goal: Goal, outcome: &Outcome) {
        self.require(world, Rule::NamedWait, *outcome != Outcome::TimedOut, || "the run never ended".to_owned());
        self.require(world, Rule::NamedWait, *outcome != Outcome::Failed(String::new()), || {
            "the run failed without a cause".to_owned()
        });
        let down = self.workloads.after_run(world, outcome);
        if *outcome == Outcome::Done && goal == Goal::Roll {
            self.require(world, Rule::WorkloadsBack, down.is_none(), || {
                format!("the run reports success while {down:?} is less ready than it was")
            });
        }
        if matches!(outcome, Outcome::Done | Outcome::RolledBack) {
            self.pace.on_pause_lifted();
        }
        if *outcome != Outcome::Done {
            return self.on_runner_lost(world);
        }
        let is_overdue = |index: usize| world.machines[index].is_alive() && self.is_overdue(world, index);
        let is_current = goal == Goal::Undo || !(0..world.machines.len()).any(is_overdue);
        self.require(world, Rule::UpToDate, is_current, || {
            "the run reports success while machines are outdated".to_owned()
        });
    }

    pub fn at_the_end(&mut self, world: &World, outcome: &Outcome, goal: Goal, has_only_runner_faults: bool) {
        let is_aborted = goal != Goal::Roll;
        let rule = if has_only_runner_faults { Rule::Resumes } else { Rule::Recovers };
        self.require(world, rule, *outcome == Outcome::Done, || {
            format!("with nothing left wrong, it ends as {outcome:?}")
        });
        if *outcome != Outcome::Done {
            return;
        }
        let old = self.old_machines(world);
        self.require(world, Rule::UpToDate, is_aborted || old.is_empty(), || format!("{old:?} are still outdated"));
        for pool in 0..self.pools.len() {
            self.check_sizes(world, pool, is_aborted);
            self.check_groups_left(world, pool, is_aborted);
            if has_only_runner_faults {
                self.check_effort(world, pool);
                self.check_spread(world, pool);
            }
        }
        (0..self.groups.len()).filter(|it| !world.groups[*it].is_deleted).for_each(|it| self.check_settings(world, it));
        self.check_nodes(world, goal);
    }

    fn old_machines(&self, world: &World) -> Vec<String> {
        let alive = world.machines.iter().enumerate().filter(|(_, machine)| machine.is_alive());
        alive.filter(|(index, _)| self.is_old(world, *index)).map(|(_, machine)| machine.id.clone()).collect()
    }

    /// An unbroken run launches or updates each machine that it ends with once, if it has to, and no other.
    fn check_effort(&mut self, world: &World, pool: usize) {
        let pool = &self.pools[pool];
        let all = world.machines.iter().positions(|machine| pool.groups.contains(&machine.group));
        let is_wasted = |index: &usize| match (
            world.machines[*index].is_alive(),
            self.updated.iter().filter(|it| *it == index).count(),
        ) {
            (is_alive, updates) if *index >= self.preexisting => !is_alive || updates > 0,
            (true, updates) => updates > 1,
            (false, updates) => updates > 0,
        };
        // A group that launches by zone has no reason to even its zones out. A swap that merges groups may have.
        let launches_by_zone =
            |group: &usize| matches!(world.groups[*group].growth, Growth::Launch | Growth::SlowLaunch);
        let is_merged = pool.spec.strategy == Strategy::Swap && pool.groups.len() > 2;
        let may_rebalance = is_merged || pool.size.is_some() || !pool.groups.iter().all(launches_by_zone);
        let wasted =
            all.filter(|index| !(may_rebalance && self.rebalanced.contains(index))).filter(is_wasted).collect_vec();
        let (was, is): (i64, i64) =
            (pool.groups.iter().map(|it| self.groups[*it].size).sum(), size_of(world, &pool.groups));
        let wanted = pool.size.as_ref().map_or(was, |range| was.clamp(*range.start(), *range.end()));
        self.require(world, Rule::NoWaste, wasted.is_empty(), || {
            format!("machines {wasted:?} were launched or updated in vain")
        });
        self.require(world, Rule::NoWaste, is == wanted, || format!("a pool ends at size {is}, not {wanted}"));
    }

    fn check_sizes(&mut self, world: &World, pool: usize, is_aborted: bool) {
        let range = self.pools[pool].size.clone();
        let sets = if range.is_some() {
            vec![self.pools[pool].groups.clone()]
        } else {
            self.pools[pool].groups.iter().map(|it| self.sibling_groups(*it)).dedup().collect()
        };
        for groups in sets {
            let sum = |part: &dyn Fn(usize) -> i64| groups.iter().map(|group| part(*group)).sum::<i64>();
            let (size, name, wanted) =
                (size_of(world, &groups), &world.groups[groups[0]].name, sum(&|it| self.groups[it].size));
            let (shortfall, allowance) = (sum(&|it| self.size_errors.shortfall(it)), sum(&|it| self.allowance(it)));
            let allowed = match &range {
                None => wanted - shortfall..=wanted + allowance,
                Some(_) if is_aborted => {
                    sum(&|it| self.groups[it].smallest) - shortfall..=sum(&|it| self.groups[it].largest) + allowance
                }
                Some(range) => *range.start()..=sum(&|it| self.groups[it].skipped).max(*range.end()),
            };
            let is_reported = groups.iter().any(|group| self.size_errors.is_reported(*group));
            self.require(world, Rule::FinalSize, allowed.contains(&size), || {
                format!("group {name} ends at size {size}, not {allowed:?}")
            });
            if size != wanted && range.is_none() {
                self.require(world, Rule::SizeReported, is_reported, || {
                    format!("group {name} is left at {size} without a word")
                });
            }
        }
    }

    /// Only a node that is left out keeps a source in being, and only a node keeps an aborted swap's new group.
    fn check_groups_left(&mut self, world: &World, pool: usize, is_aborted: bool) {
        let pool = &self.pools[pool];
        let left = pool.groups.iter().filter(|group| !world.groups[**group].is_deleted).collect_vec();
        let target = world.targets.get(&pool.spec.name).map(|image| &image.name).filter(|_| !pool.spec.absent);
        let should_save = |group: &&&usize| {
            let CloudGroup { stamp, size, image, .. } = &world.groups[***group];
            let is_old_group =
                pool.spec.absent || (pool.spec.strategy == Strategy::Swap && stamp.as_ref().map(|it| &it.1) != target);
            match is_aborted {
                true => {
                    stamp.is_none()
                        || *size > 0
                        || left.len() == 1
                        // The group may be that of an earlier swap, which is over and not to be undone.
                        || pool.may_skip_nodes
                        || pool.is_rolling_back
                        || self.groups[***group].has_new_template
                        || !self.skipped.is_empty()
                        || self.has_external_changes(pool)
                }
                false if is_old_group => {
                    world.members(***group).any(|(machine, _)| self.skipped.contains_key(&machine))
                }
                false => target.is_none_or(|target| *target == image.name),
            }
        };
        let stray = left.iter().find(|group| !should_save(group)).map(|group| world.groups[**group].name.clone());
        self.require(world, Rule::OwnGroups, stray.is_none(), || {
            format!("group {stray:?} is left behind, or on another template")
        });
    }

    fn check_settings(&mut self, world: &World, index: usize) {
        let (group, tracked, pool) = (&world.groups[index], &self.groups[index], self.pool_with(index));
        let (name, found, owners) = (&group.name, group.settings, tracked.settings);
        let (min, max) = (i64::from(owners.min), i64::from(owners.max));
        // Bounds are put back only as far as the size lets them.
        let (smallest, largest) = match pool.spec.strategy == Strategy::Swap || pool.size.is_some() {
            true => (0, self.largest(pool)),
            false => (tracked.smallest - self.size_errors.shortfall(index), tracked.largest + self.allowance(index)),
        };
        let is_restored = found.rebalancing == owners.rebalancing
            && group.protection != Some(true)
            && (min.min(smallest)..=min).contains(&found.min.into())
            && (max..=max.max(largest)).contains(&found.max.into());
        let is_served = world.members(index).all(|(_, machine)| machine.is_served || !machine.is_alive());
        self.require(world, Rule::CleanedUp, is_served, || {
            format!("group {name} is left with a machine out of its load balancer")
        });
        self.require(world, Rule::CleanedUp, is_restored, || {
            format!("group {name} ends with {found:?}, not {owners:?}")
        });
    }

    fn check_nodes(&mut self, world: &World, goal: Goal) {
        for (uid, node) in &world.nodes {
            let (object, name) = (&node.object, node.object.name());
            let is_dead = node.machine.is_some_and(|machine| !world.machines[machine].is_alive());
            let is_ours = node.machine.is_some_and(|machine| self.removed.contains(&machine));
            let is_unseen = object.spec.provider_id.is_empty()
                || node.since <= object.metadata.creation_timestamp + cloud_delay(world);
            self.require(world, Rule::CleanedUp, !is_ours || is_unseen, || format!("Node {name} outlives its machine"));
            let keys = object
                .metadata
                .labels
                .keys()
                .chain(object.metadata.annotations.keys())
                .chain(object.spec.taints.iter().map(|it| &it.key));
            let marks = keys
                .filter(|key| {
                    let lasting = [
                        "topology.",
                        "node-role.",
                        "noderoll.dev/skip",
                        "team",
                        "labels.noderoll.dev/",
                        "taints.noderoll.dev/",
                    ];
                    // Tests give a node these as an operator's own.
                    !lasting.iter().any(|start| key.starts_with(start))
                        && !["theirs", "dedicated"].contains(&key.as_str())
                })
                .collect_vec();
            // A forced pool that a rollback has passed by is still unfinished.
            let is_passed_by = |machine| goal == Goal::RollBack && !self.pool_of(world, machine).is_rolling_back;
            let is_updated = object.metadata.annotations.get("noderoll.dev/marks").is_some_and(|it| it == "updated");
            let may_stay = self.is_forced && is_updated && node.machine.is_some_and(is_passed_by);
            self.require(world, Rule::CleanedUp, is_dead || may_stay || marks.is_empty(), || {
                format!("Node {name} is left with {marks:?}")
            });
            let is_meant = |it: usize| self.pool_of(world, it).has_labels && !self.skipped.contains_key(&it);
            let lacks_label = node.machine.is_some_and(is_meant) && !object.metadata.labels.contains_key("team");
            if node.machine.is_some_and(|it| self.pool_of(world, it).has_labels) {
                self.require(world, Rule::Labels, !lacks_label || is_dead || goal != Goal::Roll || is_unseen, || {
                    format!("Node {name} lacks its label")
                });
            }
            let is_as_left = object.spec.unschedulable == self.is_operators_cordon(uid);
            if self.is_operators_cordon(uid) || !is_as_left {
                self.require(world, Rule::OperatorsCordon, is_dead || is_as_left, || {
                    format!("the cordon of {name} is not as its operator left it")
                });
            }
        }
    }
}

fn size_of(world: &World, groups: &[usize]) -> i64 {
    groups.iter().map(|group| i64::from(world.groups[*group].size)).sum()
}
