//! Converting MachineDeployments, MachineSets and Machines to the groups and instances that the host expects.

use std::time::Duration;

use noderoll_in_place::UpdateStatus;
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Ability, Bounds, Finding, Group, Instance, NodeRef, Pool, PoolSettings, State, Strategy};

use crate::config::{ClusterApi, deletes_groups, removes_machines};
use crate::in_place::NodeInventory;
use crate::objects::{Kind, Machine, key};
use crate::origin::Origins;
use crate::target::{ImmutableSpec, Target};
use crate::tree::Tree;
use crate::{findings, groups, ownership, provisioning, settings, topology};

/// Each poll and listing is five requests to a management cluster that other clusters share.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub fn describe(config: &ClusterApi, pool: &Pool, trees: &[Tree]) -> Result<Vec<Group>> {
    let is_in_place = pool.settings.strategy == Strategy::InPlace;
    let describer = Describer {
        pool,
        target: pool.target()?.unwrap_or_default(),
        origins: Origins::read(config.api(), if is_in_place { &[] } else { trees })?,
        inventory: NodeInventory::read(config, pool)?,
    };
    trees.iter().map(|tree| describer.group(tree)).collect()
}

struct Describer<'a> {
    pool: &'a Pool,
    target: Target,
    origins: Origins,
    inventory: Option<NodeInventory<'a>>,
}

impl Describer<'_> {
    fn group(&self, tree: &Tree) -> Result<Group> {
        let (root, mut wanted) = (&tree.root, self.target.applied_to(tree.root.immutable_spec()));
        wanted.version = topology::coming_version(tree).cloned().or(wanted.version);
        let mut findings = findings::of_group(self.pool, tree)?;
        let update = groups::pending_update(self.pool, tree, self.inventory.as_ref())?;
        findings.extend(update.map(|what| Finding::needs_update(format!("{root}: {what}"))));
        let stamp = ownership::stamp(self.pool, &root.metadata).cloned();
        // Only the groups of the config's Cluster are read, so even one that release 0.1 stamped is this cluster's.
        findings.extend(stamp.is_some().then(Finding::this_cluster));
        let is_autoscaled = settings::autoscaling(root).is_some() && root.kind == Kind::MachineDeployment;
        findings.extend(is_autoscaled.then(Finding::scales_in_old_first));
        findings.push(Finding::poll_interval(POLL_INTERVAL));
        Ok(Group {
            id: root.metadata.name.clone(),
            size: tree.size(),
            bounds: Bounds::default(),
            autoscaling: settings::autoscaling(root),
            template: topology::template(tree).unwrap_or_else(|| root.immutable_spec().to_string()),
            stamp,
            can: abilities(&self.pool.settings),
            instances: tree.machines.iter().map(|it| self.instance(tree, it, &wanted)).collect::<Result<_>>()?,
            findings,
        })
    }

    fn instance(&self, tree: &Tree, machine: &Machine, wanted: &ImmutableSpec) -> Result<Instance> {
        let status = match &self.inventory {
            Some(inventory) => inventory.status(tree, machine)?,
            None => UpdateStatus { outdated: self.origins.outdated(tree, machine, wanted), ..UpdateStatus::default() },
        };
        let paused = machine.is_paused().then(|| format!("its Machine has the annotation {}", key::PAUSED));
        Ok(Instance {
            id: machine.id(),
            node: machine.spec.provider_id.clone().map_or(NodeRef::Unknown, NodeRef::ProviderId),
            zone: machine.status.failure_domain.clone().or(machine.spec.immutable_spec.failure_domain.clone()),
            state: state(tree, machine, status.updating),
            outdated: status.outdated,
            blocked: paused.or(status.blocked),
        })
    }
}

fn state(tree: &Tree, machine: &Machine, is_updating: bool) -> State {
    let is_being_removed =
        tree.machine_being_removed().is_some_and(|to_remove| to_remove.metadata.uid == machine.metadata.uid);
    if is_being_removed || machine.metadata.is_terminating() {
        State::Leaving
    } else if provisioning::has_failed_for_good(machine) {
        State::Failed
    } else if is_updating || machine.status.phase == "Updating" {
        State::Updating
    } else if machine.status.node_ref.is_some() {
        State::Running
    } else {
        State::Starting
    }
}

/// Returns only the abilities that the pool has the grants for.
fn abilities(settings: &PoolSettings) -> Vec<Ability> {
    let abilities = [
        (Ability::Resize, removes_machines(settings)),
        (Ability::Refill, removes_machines(settings)),
        (Ability::Groups, deletes_groups(settings)),
        (Ability::InPlace, settings.strategy == Strategy::InPlace),
    ];
    abilities.into_iter().filter_map(|(ability, has)| has.then_some(ability)).collect()
}
