//! The ways in which the simulated provider adds machines to a group.

use itertools::Itertools;

use super::{Growth, Mutation, World, provider::later};
use crate::{
    model::{Launched, Operation, PluginError, PluginErrorKind, Progress},
    ports::PluginResult,
};

impl World {
    pub(super) fn serve_resize(
        &mut self,
        group: usize,
        expected: u32,
        size: u32,
        op: &Operation,
    ) -> PluginResult<Progress> {
        let counts_machines = self.groups[group].growth == Growth::CountOfMachines;
        if counts_machines && op.memo.is_some() {
            return self.create_next(group, size);
        }
        if self.size_as_read(group) != expected || (size < expected && size < self.alive_in(group)) {
            return Err(PluginError::new(PluginErrorKind::Conflict, "the group is not as expected"));
        }
        self.groups[group].is_creating = counts_machines;
        match counts_machines {
            true => Ok(Progress::Pending { later: later("creating machines"), memo: Some("begun".to_owned()) }),
            false => self.resize(group, size).map(|()| Progress::Done),
        }
    }

    fn size_as_read(&mut self, group: usize) -> u32 {
        let stale = (!self.groups[group].has_conditional_resize).then(|| self.listing());
        let stale = stale.into_iter().flatten().find(|listed| listed.name == self.groups[group].name);
        stale.map_or(self.groups[group].size, |listed| listed.group.size)
    }

    fn create_next(&mut self, group: usize, size: u32) -> PluginResult<Progress> {
        let created = self.members(group).filter(|(_, it)| it.is_tentative).map(|(index, _)| index).collect_vec();
        let next = self.groups[group].size + 1;
        let error = self.groups[group].launch_error().or_else(|| self.within_bounds(group, next).err());
        let error = error.filter(|_| next <= size);
        self.groups[group].is_creating = self.groups[group].size < size && error.is_none();
        if self.groups[group].is_creating {
            self.resize(group, next)?;
            let machine = self.launch(group, self.groups[group].image.clone(), None);
            self.machines[machine].is_tentative = true;
            return Ok(Progress::Pending { later: later("creating machines"), memo: None });
        }
        for machine in created {
            self.machines[machine].is_tentative = false;
            if error.is_some() {
                self.count("creation backed out");
                self.groups[group].size -= 1;
                self.terminate(machine);
            }
        }
        error.map_or(Ok(Progress::Done), Err)
    }

    pub(super) fn serve_launch(
        &mut self,
        group: usize,
        count: u32,
        zone: Option<&str>,
        is_cancelled: bool,
        op: &Operation,
    ) -> Progress {
        if let Some(launched) = self.launches.get(&op.id) {
            return Progress::Launched(launched.clone());
        }
        let (is_slow, error) = (self.groups[group].growth == Growth::SlowLaunch, self.groups[group].launch_error());
        let is_waiting = op.memo.is_none() || error.as_ref().is_some_and(|it| it.kind == PluginErrorKind::NoCapacity);
        if is_slow && is_waiting && !is_cancelled {
            let reason = error.map_or("launching".to_owned(), |error| error.message);
            return Progress::Pending { later: later(&reason), memo: Some("begun".to_owned()) };
        }
        let shortfall = error.or_else(|| self.within_bounds(group, self.groups[group].size + count).err());
        let mut launched = Launched { instances: Vec::new(), shortfall };
        if launched.shortfall.is_none() && !(is_slow && is_cancelled) {
            self.report(Mutation::Launch { group, count, zone });
            self.groups[group].size += count;
            for _ in 0..count {
                let machine = self.launch(group, self.groups[group].image.clone(), zone);
                launched.instances.push(self.machines[machine].id.as_str().into());
            }
        }
        self.launches.insert(op.id, launched.clone());
        Progress::Launched(launched)
    }
}
