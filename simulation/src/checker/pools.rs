//! Guarantees 2 and 4: the window, and the control plane's precedence.

use std::ops::RangeInclusive;

use noderoll::{
    model::Timestamp,
    sim::{Life, World},
    spec::{Amount, OnTimeout, Pool, Role, Strategy},
};

use super::{CHOICE_DELAY, Checker, Rule, TrackedGroup, TrackedNode, cloud_delay};
use crate::harness::groups_of;

pub struct PoolRules {
    pub spec: Pool,
    /// Its name in noderoll's events, which is `POOL/GROUP` under `perGroup`.
    pub status_name: String,
    pub groups: Vec<usize>,
    pub is_rolling_back: bool,
    /// What the file says.
    pub size: Option<RangeInclusive<i64>>,
    pub has_labels: bool,
    pub is_control_plane: bool,
    pub may_delete_pods: bool,
    pub may_skip_nodes: bool,
    pub has_canary: bool,
    surge: Amount,
    unavailable: Amount,
}

impl PoolRules {
    pub fn of(pool: &Pool, world: &World) -> Vec<Self> {
        let groups = groups_of(pool, world);
        let is_control_plane = pool.role == Role::ControlPlane;
        let rules = |groups: &[usize]| Self {
            spec: pool.clone(),
            status_name: match pool.per_group {
                true => format!("{}/{}", pool.name, world.groups[groups[0]].id),
                false => pool.name.clone(),
            },
            groups: groups.to_vec(),
            is_rolling_back: false,
            size: if pool.absent { Some(0..=0) } else { pool.size.map(|it| it.min.into()..=it.max.into()) },
            has_labels: !pool.node_labels.is_empty(),
            is_control_plane,
            may_delete_pods: pool.drain.on_timeout == OnTimeout::Force,
            may_skip_nodes: pool.drain.on_timeout == OnTimeout::Skip,
            has_canary: pool.canary != Some(0) && pool.size.is_none() && !pool.absent,
            surge: pool
                .max_surge
                .unwrap_or(Amount::Nodes((!is_control_plane && pool.strategy != Strategy::InPlace).into())),
            unavailable: pool.max_unavailable.filter(|_| !is_control_plane).unwrap_or(Amount::Nodes(0)),
        };
        groups.chunks(if pool.per_group { 1 } else { groups.len() }).map(rules).collect()
    }

    pub fn surge(&self, size: i64) -> i64 {
        let surge = nodes(self.surge, size, 99);
        if self.is_control_plane { surge.min(1) } else { surge }
    }

    fn unavailable(&self, size: i64) -> i64 {
        nodes(self.unavailable, size, 0).max((self.surge(size) == 0).into())
    }
}

fn nodes(amount: Amount, size: i64, rounding: i64) -> i64 {
    match amount {
        Amount::Nodes(nodes) => nodes.into(),
        Amount::Percent(percent) => (size.max(0) * i64::from(percent) + rounding) / 100,
    }
}

impl Checker {
    pub(super) fn pool_of(&self, world: &World, machine: usize) -> &PoolRules {
        self.pool_with(world.machines[machine].group)
    }

    pub(super) fn pool_with(&self, group: usize) -> &PoolRules {
        self.pools.iter().find(|pool| pool.groups.contains(&group)).expect("a scenario puts every group in a pool")
    }

    /// The groups among which a size may move.
    pub(super) fn sibling_groups(&self, group: usize) -> Vec<usize> {
        let pool = self.pool_with(group);
        if pool.spec.strategy == Strategy::Swap { pool.groups.clone() } else { vec![group] }
    }

    /// The most that noderoll may take a group's size to be. It keeps a spare that the minimum needs.
    pub(super) fn allowance(&self, group: usize) -> i64 {
        let tracked = &self.groups[group];
        self.size_errors.excess(group)
            + tracked.skipped_spares
            + (tracked.skipped.max(tracked.settings.min.into()) - tracked.smallest).max(0)
    }

    pub(super) fn largest(&self, pool: &PoolRules) -> i64 {
        pool.groups.iter().map(|group| self.groups[*group].largest + self.allowance(*group)).sum()
    }

    /// Machines that someone else has sent away are not noderoll's to count.
    pub(super) fn check_max_surge(&mut self, world: &World, pool: usize) {
        let pool = &self.pools[pool];
        let all = pool.groups.iter().flat_map(|group| world.members(*group));
        let machines = all.filter(|(index, machine)| machine.is_alive() || self.removed.contains(index)).count() as i64;
        let ceiling = self.largest(pool) + pool.surge(self.largest(pool));
        self.require(world, Rule::MaxSurge, machines <= ceiling, || {
            format!("a pool has {machines} machines, above {ceiling}")
        });
    }

    fn tracked_nodes<'a>(
        &'a self,
        world: &'a World,
        pool: &'a PoolRules,
    ) -> impl Iterator<Item = (usize, &'a TrackedNode)> {
        let tracked_nodes = self.nodes.values().filter_map(|tracked| Some((tracked.machine?, tracked)));
        tracked_nodes.filter(|(machine, _)| {
            pool.groups.contains(&world.machines[*machine].group) && !self.removed.contains(machine)
        })
    }

    /// Call before the node counts as retiring.
    pub(super) fn check_max_unavailable(&mut self, world: &World, node: &str, leaving: usize) {
        let pool = self.pool_of(world, leaving);
        let was_available =
            |tracked: &TrackedNode| tracked.available_at.is_some_and(|at| world.now <= at + cloud_delay(world));
        let was_unavailable = |tracked: &TrackedNode| world.now <= tracked.unavailable_at + cloud_delay(world);
        let others =
            || self.tracked_nodes(world, pool).filter(|(machine, tracked)| *machine != leaving && !tracked.is_retiring);
        let left = others().filter(|(_, tracked)| was_available(tracked)).count() as i64;
        let has_spare = others().any(|(machine, tracked)| machine >= self.preexisting && was_available(tracked));
        // Nodes that are down for reasons of their own, which a validated spare may make up for.
        let machines = pool.groups.iter().flat_map(|group| world.members(*group));
        let is_busy = |machine| {
            self.tracked_nodes(world, pool)
                .any(|(it, tracked)| it == machine && (tracked.is_retiring || was_available(tracked)))
        };
        let is_theirs =
            |index| index < self.before_this_run || self.is_old(world, index) || self.has_external_changes(pool);
        let down = machines.filter(|(index, it)| it.is_alive() && !is_busy(*index) && is_theirs(*index)).count() as i64;

        let size: i64 =
            pool.groups.iter().map(|group| self.groups[*group].smallest - self.size_errors.shortfall(*group)).sum();
        // Those that are left out count neither as available nor towards the size.
        let is_out =
            |machine: usize| pool.groups.contains(&world.machines[machine].group) && !self.removed.contains(&machine);
        let out = self.skipped.keys().filter(|machine| is_out(**machine)).count() as i64;
        let left = left
            - others().filter(|(it, tracked)| was_available(tracked) && self.skipped.contains_key(it)).count() as i64;
        let size = size - out;
        let is_spare = leaving >= self.preexisting;
        let floor = size
            - pool.unavailable(self.largest(pool)).max(pool.unavailable(size)).max(if has_spare || is_spare {
                down
            } else {
                0
            });
        let is_available = !was_unavailable(&self.nodes[node]);
        let is_untried = pool.has_canary && pool.surge(size) > 0 && !is_spare && self.is_old(world, leaving);
        let has_canary = self.has_tried_the_template(world, world.machines[leaving].group);
        if is_available {
            self.require(world, Rule::MaxUnavailable, left >= floor, || {
                format!("cordoning {node} leaves {left} available, below {floor}")
            });
        }
        if is_untried {
            self.require(world, Rule::CanaryFirst, has_canary, || {
                format!("{node} is cordoned before any new node was validated")
            });
        }
    }

    pub(super) fn has_external_changes(&self, pool: &PoolRules) -> bool {
        pool.groups.iter().any(|group| self.groups[*group].changed_at > Timestamp::UNIX_EPOCH)
    }

    /// If the canary is scaled in, outdated or protected, an old node is the surplus that has to go.
    fn has_tried_the_template(&self, world: &World, group: usize) -> bool {
        let sibling_groups = self.sibling_groups(group);
        let is_new =
            |machine: usize| machine >= self.preexisting && sibling_groups.contains(&world.machines[machine].group);
        let mut new = self.nodes.values().filter(|tracked| tracked.machine.is_some_and(is_new));
        let has_fixed_spare =
            sibling_groups.iter().flat_map(|it| world.members(*it)).any(|(index, it)| is_new(index) && it.is_protected);
        let is_disturbed =
            |tracked: &TrackedGroup| tracked.has_new_template || tracked.changed_at > Timestamp::UNIX_EPOCH;
        has_fixed_spare
            || new.any(|it| it.has_passed || self.is_validator_hidden)
            || sibling_groups.iter().any(|group| is_disturbed(&self.groups[*group]))
    }

    /// A template that moves once its pool is done is for the next rollout. So is what a source launches then,
    /// which has stayed for a node that is left out, and a node that loses its skip label then.
    pub(super) fn is_overdue(&self, world: &World, machine: usize) -> bool {
        let tracked = &self.groups[world.machines[machine].group];
        let is_for_the_next = tracked.has_new_template
            || self.left_out.contains(&machine)
            || (machine >= self.preexisting && tracked.skipped > 0);
        self.is_old(world, machine) && !is_for_the_next
    }

    pub(super) fn check_control_plane_alone(&mut self, world: &World, leaving: usize) {
        let is_control_plane = |machine: usize| world.groups[world.machines[machine].group].is_control_plane;
        let retiring = self.nodes.values().filter(|tracked| tracked.is_retiring).filter_map(|tracked| tracked.machine);
        let mut busy = retiring.chain(self.removed.iter().copied()).filter(|it| world.machines[*it].life != Life::Gone);
        let other = busy.find(|machine| *machine != leaving && is_control_plane(*machine) && is_control_plane(leaving));
        if is_control_plane(leaving) {
            self.require(world, Rule::ControlPlaneSerial, other.is_none(), || {
                format!("control-plane machines {leaving} and {other:?} are in flight together")
            });
        }
    }

    /// Call when something is started in a worker pool.
    pub(super) fn check_control_plane_done(&mut self, world: &World) {
        if self.pools.iter().any(|pool| pool.is_rolling_back) {
            return;
        }
        let groups = (0..world.groups.len()).filter(|group| world.groups[*group].is_control_plane);
        let mut machines = groups.flat_map(|group| world.members(group)).filter(|(_, machine)| machine.is_alive());
        let is_unhealthy = |index| {
            world.node_of(index).is_some_and(|node| {
                !node.object.is_ready()
                    && node.since + CHOICE_DELAY < world.now
                    && !node.object.spec.provider_id.is_empty()
            })
        };
        let found = machines
            .find(|(index, _)| self.is_overdue(world, *index) || is_unhealthy(*index))
            .map(|(_, machine)| machine.id.clone());
        if self.pools.iter().any(|pool| pool.is_control_plane) {
            self.require(world, Rule::ControlPlaneFirst, found.is_none(), || {
                format!("a worker starts while control-plane machine {found:?} is old or sick")
            });
        }
    }
}
