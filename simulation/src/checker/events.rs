//! What the checker does with noderoll's own events.
//!
//! It takes noderoll's word for which way a pool is heading. Every other event is a claim to be checked.

use itertools::Itertools;
use noderoll::{
    model::{Ending, Event, EventKind, Failure, Notice, Step},
    sim::World,
    spec::Zones,
};

use super::{Checker, Rule, failures::Reported};

impl Checker {
    pub fn on_event(&mut self, world: &World, event: &Event) {
        let Some(pool) = self.pools.iter().position(|pool| Some(&pool.status_name) == event.pool.as_ref()) else {
            return;
        };
        self.track_left_out(world, pool, &event.what);
        match &event.what {
            EventKind::Started { .. } => {
                self.set_direction(world, pool, false);
                self.note_groups_ahead(world, pool);
                self.lost_cordons.retain(|it| !self.pools[pool].groups.contains(&world.machines[*it].group));
            }
            EventKind::Restored { .. } => {
                self.lost_cordons.retain(|it| event.instance.as_deref() != Some(world.machines[*it].id.as_str()));
            }
            EventKind::Continued { .. } | EventKind::Ended { ending: Ending::UpToDate, .. } => {
                self.set_direction(world, pool, false);
            }
            EventKind::RollingBack { .. } => self.set_direction(world, pool, true),
            EventKind::Ended { ending: Ending::RolledBack { .. }, .. } => {
                self.set_direction(world, pool, true);
                self.pace.on_abort(world, &self.pools[pool].status_name);
                self.check_rolled_back(world, pool);
            }
            EventKind::Ended { ending: Ending::Aborted, .. } => {
                self.pace.on_abort(world, &self.pools[pool].status_name);
                self.restart_steps(world, pool);
            }
            EventKind::Ended { ending: Ending::Failed { .. }, .. } => self.restart_steps(world, pool),
            EventKind::Notice { code: Notice::Assumed | Notice::SizeChanged | Notice::MachineLost, message } => {
                self.size_errors.on_notice(world, &mut self.verdicts, &self.pools[pool].groups, message);
            }
            EventKind::Failed { failure } => self.check_failure(world, pool, event, failure),
            EventKind::Validated => {
                let machine = event.node.as_ref().and_then(|name| world.node_named(name)?.machine);
                self.failed_updates.retain(|it| Some(*it) != machine);
            }
            _ => {}
        }
    }

    /// A Node that registers again has lost its skip label. A pool that has ended by then is not begun again for it.
    fn track_left_out(&mut self, world: &World, pool: usize, what: &EventKind) {
        let is_in_pool = |machine: &usize| self.pools[pool].groups.contains(&world.machines[*machine].group);
        if matches!(what, EventKind::Started { .. } | EventKind::Continued { .. } | EventKind::Ended { .. }) {
            self.left_out.retain(|machine| !is_in_pool(machine));
        }
        if matches!(what, EventKind::Ended { ending: Ending::UpToDate, .. }) {
            self.left_out.extend(self.skipped.keys().copied().filter(is_in_pool));
        }
    }

    fn set_direction(&mut self, world: &World, pool: usize, is_rolling_back: bool) {
        if std::mem::replace(&mut self.pools[pool].is_rolling_back, is_rolling_back) != is_rolling_back {
            self.restart_steps(world, pool);
        }
        self.has_rolled_back |= is_rolling_back;
    }

    fn restart_steps(&mut self, world: &World, pool: usize) {
        self.pace.restart_steps(|machine| self.pools[pool].groups.contains(&world.machines[machine].group));
    }

    fn check_failure(&mut self, world: &World, pool: usize, event: &Event, failure: &Failure) {
        self.track_faults(world);
        if failure.cause.starts_with("the pods could not be brought back") {
            self.workloads.on_failed_move_back(world.now);
        }
        let names = [&event.instance.clone().map(String::from), &failure.node];
        let by_id = world.machines.iter().position(|it| names.iter().any(|name| name.as_ref() == Some(&it.id)));
        let machine = by_id.or_else(|| world.node_named(failure.node.as_ref()?)?.machine);
        let pool = &self.pools[pool];
        let shares_limits = self.max_in_flight.is_some() || pool.spec.zones == Zones::OneAtATime;
        Reported { failure, spec: &pool.spec, groups: &pool.groups, machine, shares_limits }.check(
            world,
            &self.faults,
            &mut self.verdicts,
        );
        let is_about_update = matches!(failure.step, Step::Update | Step::Validate);
        self.failed_updates.extend(machine.filter(|it| is_about_update && self.updated.contains(it)));
    }

    fn note_groups_ahead(&mut self, world: &World, pool: usize) {
        for index in self.pools[pool].groups.iter().copied().filter(|it| world.groups[*it].stamp.is_none()) {
            let alive = world.members(index).filter(|(_, machine)| machine.is_alive());
            let mut images = alive.map(|(_, machine)| &machine.image).chain([&world.groups[index].image]);
            let group = &mut self.groups[index];
            group.was_ahead.get_or_insert(images.all(|image| image.name != group.previous_image));
        }
    }

    /// Where a template has moved, the previous image may be another than the one that the checker knows.
    fn check_rolled_back(&mut self, world: &World, pool: usize) {
        let groups = self.pools[pool].groups.iter().copied().filter(|it| !world.groups[*it].is_deleted).collect_vec();
        if groups.iter().any(|group| self.groups[*group].has_new_template || self.groups[*group].skipped > 0) {
            return;
        }
        for group in groups.into_iter().filter(|it| self.groups[*it].was_ahead != Some(true)).collect_vec() {
            let machines = world.members(group).filter(|(_, machine)| machine.is_alive());
            let template = Some(&world.groups[group]).filter(|group| group.size > 0).map(|group| &group.image);
            let images = machines.map(|(_, machine)| &machine.image).chain(template);
            let others = images.filter(|image| image.name != self.groups[group].previous_image).collect_vec();
            self.require(world, Rule::RolledBack, others.is_empty(), || {
                format!("a pool is called rolled back, and has {others:?}")
            });
        }
    }
}
