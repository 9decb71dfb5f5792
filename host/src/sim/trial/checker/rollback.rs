//! What changes for the checker while a pool goes back, and where that must end.

use itertools::Itertools;

use super::Checker;
use crate::{
    model::{Ending, Event, Happening, declared_name},
    sim::World,
};

/// Every scenario begins with this image.
pub const FIRST_IMAGE: &str = "v1";

impl Checker {
    /// It takes noderoll's word for which way a pool is heading, and for nothing else.
    pub fn on_event(&mut self, world: &World, event: &Event) {
        let is_returning = match &event.what {
            Happening::RollingBack { .. } | Happening::Ended { ending: Ending::RolledBack { .. }, .. } => true,
            Happening::Started { .. } | Happening::Continued { .. } => false,
            Happening::Ended { ending: Ending::UpToDate, .. } => false,
            _ => return,
        };
        let name = event.pool.as_deref().unwrap_or_default();
        let only_group = name.split_once('/').map(|(_, group)| group);
        let is_meant = |index: &usize| {
            let pool = &self.pools[*index];
            pool.name == declared_name(name) && only_group.is_none_or(|it| world.groups[pool.groups[0]].name == it)
        };
        for index in (0..self.pools.len()).filter(is_meant).collect_vec() {
            self.pools[index].is_returning = is_returning;
            if matches!(event.what, Happening::Started { .. }) {
                self.note_groups_ahead(world, index);
            }
            if is_returning && matches!(event.what, Happening::Ended { .. }) {
                self.check_return(world, index);
            }
        }
    }

    fn note_groups_ahead(&mut self, world: &World, pool: usize) {
        for index in self.pools[pool].groups.iter().copied().filter(|it| world.groups[*it].stamp.is_none()) {
            let alive = world.members(index).filter(|(_, machine)| machine.is_alive());
            let mut images = alive.map(|(_, machine)| &machine.image).chain([&world.groups[index].image]);
            self.groups[index].was_ahead.get_or_insert(images.all(|image| image.name != FIRST_IMAGE));
        }
    }

    /// Where a template has moved, the earlier one may be another than the first.
    fn check_return(&mut self, world: &World, pool: usize) {
        let groups = self.pools[pool].groups.iter().copied().filter(|it| !world.groups[*it].is_deleted).collect_vec();
        if groups.iter().any(|group| self.groups[*group].has_new_template || self.groups[*group].left_out > 0) {
            return;
        }
        let groups = groups.into_iter().filter(|it| self.groups[*it].was_ahead != Some(true)).collect_vec();
        let machines = groups.iter().flat_map(|group| world.members(*group)).filter(|(_, machine)| machine.is_alive());
        let launching = groups.iter().map(|group| &world.groups[*group]).filter(|group| group.size > 0);
        let images = machines.map(|(_, machine)| &machine.image).chain(launching.map(|group| &group.image));
        let others = images.filter(|image| image.name != FIRST_IMAGE).collect_vec();
        self.require(world, 5, others.is_empty(), || format!("a pool is called rolled back, and has {others:?}"));
    }
}
