//! The groups as a provider lists them, now and a moment ago.

use itertools::Itertools;

use super::{
    Growth, Life, World,
    listed::Listed,
    machine::{OUT_OF_STOCK, Phase},
};
use crate::model::{Ability, Bounds, Finding, Group, Instance, InstanceState, NodeRef};

impl World {
    /// Returns the cloud's listing, which may be stale under `ApiFaults::lagging_reads`.
    pub fn listing(&mut self) -> Vec<Listed> {
        if !self.chance(self.api_faults.lagging_reads) || self.listings.is_empty() {
            return self.present_listing();
        }
        let lag = self.span(self.api_faults.min_lag.as_millis() as u64..=self.max_lag.as_millis() as u64);
        let past = self.listings.iter().rev().position(|(since, _)| *since + lag <= self.now);
        let age = past.unwrap_or(self.listings.len() - 1);
        if age > 0 {
            self.count("read lagged");
        }
        self.listings[self.listings.len() - 1 - age].1.clone()
    }

    fn present_listing(&self) -> Vec<Listed> {
        (0..self.groups.len()).filter(|group| !self.groups[*group].is_deleted).map(|it| self.describe(it)).collect()
    }

    pub(super) fn remember_listing(&mut self) {
        let listing = self.present_listing();
        if self.listings.back().is_none_or(|(_, last)| *last != listing) {
            self.listings.push_back((self.now, listing));
        }
        while self.listings.get(1).is_some_and(|(since, _)| *since + self.max_lag < self.now) {
            self.listings.pop_front();
        }
    }

    fn describe(&self, index: usize) -> Listed {
        let group = &self.groups[index];
        let finding = |code: &str, message: &str, at| Finding {
            code: code.into(),
            message: message.into(),
            at,
            ..Finding::default()
        };
        let needs_hold = group.settings.rebalancing.then(|| finding(Finding::NEEDS_HOLD, "zones are rebalanced", None));
        let failed = group.last_failure.map(|at| match group.launch_error().filter(|_| group.is_misconfigured) {
            Some(error) => finding(Finding::LAUNCH_REJECTED, &error.message, Some(at)),
            None => finding(Finding::LAUNCH_FAILED, OUT_OF_STOCK, Some(at)),
        });
        let unprotected = (group.protection == Some(false)).then(|| finding(Finding::NEEDS_PROTECTION, "", None));
        let own = (group.names_its_cluster && group.stamp.is_some()).then(|| finding(Finding::THIS_CLUSTER, "", None));
        let instances = self.members(index).map(|(_, machine)| Instance {
            id: machine.id.as_str().into(),
            node: NodeRef::ProviderId(["sim://", &machine.id].concat()),
            zone: Some(machine.zone.to_owned()),
            state: match machine.life {
                Life::Starting => InstanceState::Starting,
                Life::Running if machine.update.as_ref().is_some_and(|it| it.phase == Phase::Stopped) => {
                    InstanceState::Updating
                }
                Life::Running => InstanceState::Running,
                Life::Leaving | Life::Gone => InstanceState::Leaving,
            },
            outdated: None,
            blocked: machine.is_protected.then(|| "it is protected".to_owned()),
        });
        let (owner, stamp) = group.stamp.clone().unzip();
        let group = Group {
            id: group.id.as_str().into(),
            size: group.size,
            bounds: Bounds { min: group.settings.min, max: Some(group.settings.max) },
            autoscaling: None,
            template: group.image.name.clone(),
            stamp,
            can: [Ability::Resize, Ability::Holds, Ability::Bounds, Ability::Groups, Ability::InPlace]
                .into_iter()
                .chain(matches!(group.growth, Growth::Launch | Growth::SlowLaunch).then_some(Ability::Launch))
                .chain(group.refills.then_some(Ability::Refill))
                .chain(group.has_balancer.then_some(Ability::Traffic))
                .collect(),
            instances: instances.collect(),
            findings: [needs_hold, failed, unprotected, own]
                .into_iter()
                .flatten()
                .chain(group.findings.clone())
                .collect(),
        };
        Listed {
            name: self.groups[index].name.clone(),
            group,
            owner,
            images: self.members(index).map(|(_, it)| it.image.name.clone()).collect_vec(),
        }
    }
}
