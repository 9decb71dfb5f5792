//! Invariants 2 and 4: the window, and the control plane's precedence.

use std::{ops::RangeInclusive, time::Duration};

use super::{CLOUD_NEWS, Checker, GroupBook, NodeBook};
use crate::{
    model::Timestamp,
    sim::{World, cloud::Life, trial::run::groups_of},
    spec::{Amount, OnTimeout, Pool, Role, Strategy},
};

pub struct PoolRules {
    pub name: String,
    pub groups: Vec<usize>,
    pub strategy: Strategy,
    pub is_absent: bool,
    pub is_returning: bool,
    /// What the file says.
    pub size: Option<RangeInclusive<i64>>,
    pub has_labels: bool,
    pub is_control_plane: bool,
    pub settle: Duration,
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
            name: pool.name.clone(),
            groups: groups.to_vec(),
            strategy: pool.strategy,
            is_absent: pool.absent,
            is_returning: false,
            size: if pool.absent { Some(0..=0) } else { pool.size.map(|it| it.min.into()..=it.max.into()) },
            has_labels: !pool.node_labels.is_empty(),
            is_control_plane,
            settle: pool.settle,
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
    pub(super) fn kin(&self, group: usize) -> Vec<usize> {
        let pool = self.pool_with(group);
        if pool.strategy == Strategy::Swap { pool.groups.clone() } else { vec![group] }
    }

    /// The most that noderoll may take a group's size to be. It keeps a spare that the minimum needs.
    pub(super) fn allowance(&self, group: usize) -> i64 {
        let book = &self.groups[group];
        book.excess + (book.left_out.max(book.settings.min.into()) - book.smallest).max(0)
    }

    pub(super) fn largest(&self, pool: &PoolRules) -> i64 {
        pool.groups.iter().map(|group| self.groups[*group].largest + self.allowance(*group)).sum()
    }

    pub(super) fn widest_window(&self, pool: &PoolRules) -> i64 {
        pool.surge(self.largest(pool)) + pool.unavailable(self.largest(pool))
    }

    /// Machines that someone else has sent away are not noderoll's to count.
    pub(super) fn check_ceiling(&mut self, world: &World, pool: usize) {
        let pool = &self.pools[pool];
        let all = pool.groups.iter().flat_map(|group| world.members(*group));
        let machines = all.filter(|(index, machine)| machine.is_alive() || self.removed.contains(index)).count() as i64;
        let ceiling = self.largest(pool) + pool.surge(self.largest(pool));
        self.require(world, 2, machines <= ceiling, || format!("a pool has {machines} machines, above {ceiling}"));
    }

    fn books<'a>(&'a self, world: &'a World, pool: &'a PoolRules) -> impl Iterator<Item = (usize, &'a NodeBook)> {
        let books = self.nodes.values().filter_map(|book| Some((book.machine?, book)));
        books.filter(|(machine, _)| {
            pool.groups.contains(&world.machines[*machine].group) && !self.removed.contains(machine)
        })
    }

    /// Call before the node counts as retiring.
    pub(super) fn check_floor(&mut self, world: &World, node: &str, victim: usize) {
        let pool = self.pool_of(world, victim);
        let was_fit = |book: &NodeBook| book.fit_at.is_some_and(|at| world.now <= at + CLOUD_NEWS);
        let was_unfit = |book: &NodeBook| world.now <= book.unfit_at + CLOUD_NEWS;
        let others = || self.books(world, pool).filter(|(machine, book)| *machine != victim && !book.is_retiring);
        let left = others().filter(|(_, book)| was_fit(book)).count() as i64;
        let has_spare = others().any(|(machine, book)| machine >= self.veterans && was_fit(book));
        // Nodes that are down for reasons of their own, which a validated spare may make up for.
        let machines = pool.groups.iter().flat_map(|group| world.members(*group));
        let is_busy =
            |machine| self.books(world, pool).any(|(it, book)| it == machine && (book.is_retiring || was_fit(book)));
        let is_theirs =
            |index| index < self.incumbents || self.is_old(world, index) || self.has_been_meddled_with(pool);
        let down = machines.filter(|(index, it)| it.is_alive() && !is_busy(*index) && is_theirs(*index)).count() as i64;

        let size: i64 =
            pool.groups.iter().map(|group| self.groups[*group].smallest - self.groups[*group].shortfall).sum();
        // Those that are left out count neither as available nor towards the size.
        let is_out =
            |machine: usize| pool.groups.contains(&world.machines[machine].group) && !self.removed.contains(&machine);
        let out = self.left_out.keys().filter(|machine| is_out(**machine)).count() as i64;
        let left = left - others().filter(|(it, book)| was_fit(book) && self.left_out.contains_key(it)).count() as i64;
        let size = size - out;
        let is_spare = victim >= self.veterans;
        let floor = size
            - pool.unavailable(self.largest(pool)).max(pool.unavailable(size)).max(if has_spare || is_spare {
                down
            } else {
                0
            });
        let is_available = !was_unfit(&self.nodes[node]);
        let is_untried = pool.has_canary && pool.surge(size) > 0 && !is_spare && self.is_old(world, victim);
        let has_canary = !is_untried || self.has_tried_the_template(world, world.machines[victim].group);
        self.require(world, 2, !is_available || left >= floor, || {
            format!("cordoning {node} leaves {left} available, below {floor}")
        });
        self.require(world, 9, has_canary, || format!("{node} is cordoned before any new node was validated"));
    }

    pub(super) fn has_been_meddled_with(&self, pool: &PoolRules) -> bool {
        pool.groups.iter().any(|group| self.groups[*group].meddled_at > Timestamp::UNIX_EPOCH)
    }

    /// If the canary is scaled in, outdated or protected, an old node is the surplus that has to go.
    fn has_tried_the_template(&self, world: &World, group: usize) -> bool {
        let kin = self.kin(group);
        let is_new = |machine: usize| machine >= self.veterans && kin.contains(&world.machines[machine].group);
        let mut new = self.nodes.values().filter(|book| book.machine.is_some_and(is_new));
        let has_fixed_spare =
            kin.iter().flat_map(|it| world.members(*it)).any(|(index, it)| is_new(index) && it.is_protected);
        let is_disturbed = |book: &GroupBook| book.has_new_template || book.meddled_at > Timestamp::UNIX_EPOCH;
        has_fixed_spare
            || new.any(|it| it.has_passed || self.is_judged_unseen)
            || kin.iter().any(|group| is_disturbed(&self.groups[*group]))
    }

    /// A template that moves once its pool is done is for the next rollout. So is what a source launches then,
    /// which has stayed for a node that is left out.
    pub(super) fn is_overdue(&self, world: &World, machine: usize) -> bool {
        let book = &self.groups[world.machines[machine].group];
        self.is_old(world, machine) && !book.has_new_template && !(machine >= self.veterans && book.left_out > 0)
    }

    pub(super) fn check_control_plane_alone(&mut self, world: &World, victim: usize) {
        let is_master = |machine: usize| world.groups[world.machines[machine].group].is_control_plane;
        let retiring = self.nodes.values().filter(|book| book.is_retiring).filter_map(|book| book.machine);
        let mut busy = retiring.chain(self.removed.iter().copied()).filter(|it| world.machines[*it].life != Life::Gone);
        let other = busy.find(|machine| *machine != victim && is_master(*machine) && is_master(victim));
        self.require(world, 4, other.is_none(), || {
            format!("control-plane machines {victim} and {other:?} are in flight together")
        });
    }

    /// Call when something is started in a worker pool.
    pub(super) fn check_control_plane_done(&mut self, world: &World) {
        if self.pools.iter().any(|pool| pool.is_returning) {
            return;
        }
        let groups = (0..world.groups.len()).filter(|group| world.groups[*group].is_control_plane);
        let mut machines = groups.flat_map(|group| world.members(group)).filter(|(_, machine)| machine.is_alive());
        let is_sick = |index| {
            world.node_of(index).is_some_and(|node| {
                !node.object.is_ready()
                    && node.since + CLOUD_NEWS < world.now
                    && !node.object.spec.provider_id.is_empty()
            })
        };
        let found = machines
            .find(|(index, _)| self.is_overdue(world, *index) || is_sick(*index))
            .map(|(_, machine)| machine.id.clone());
        self.require(world, 4, found.is_none(), || {
            format!("a worker starts while control-plane machine {found:?} is old or sick")
        });
    }
}
