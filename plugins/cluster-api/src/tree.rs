//! Reading a consistent snapshot of a group and the objects that it owns.

use noderoll_sdk::prelude::*;

use crate::api::Api;
use crate::objects::{Cluster, Kind, Machine, Scalable, key};
use crate::pause::PauseReason;

const MAX_READ_ATTEMPTS: usize = 5;

/// A group with its Cluster, MachineSets and Machines. Owners are read before the objects that they own, so the
/// Machines are never staler than the group's pause annotation.
pub struct Tree {
    pub cluster: Cluster,
    /// The MachineDeployment or MachineSet that is the group.
    pub root: Scalable,
    /// The MachineSets of a MachineDeployment, oldest first.
    pub sets: Vec<Scalable>,
    pub machines: Vec<Machine>,
}

impl Tree {
    /// Reads the wanted groups, sorted by name. Groups that are being deleted are left out.
    pub fn read(api: Api<'_>, kind: Kind, is_wanted: impl Fn(&Scalable) -> bool) -> Result<Vec<Self>> {
        let cluster = api.read_cluster()?;
        let read_roots = || -> Result<Vec<Scalable>> {
            let mut roots: Vec<Scalable> = api.list(kind.plural())?;
            roots.retain(|root| is_group(root) && is_wanted(root));
            roots.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
            Ok(roots)
        };
        let mut roots = read_roots()?;
        for _ in 0..MAX_READ_ATTEMPTS {
            let sets = if kind == Kind::MachineSet { Vec::new() } else { api.list(Kind::MachineSet.plural())? };
            let machines = api.list_where("machines", shared_labels(&roots))?;
            // Read the groups again, and retry if any has changed. A size from before a removal would not match
            // Machines from after it.
            let again = read_roots()?;
            if roots.iter().map(change_key).eq(again.iter().map(change_key)) {
                return Ok(roots.into_iter().map(|root| Self::gather(&cluster, root, &sets, &machines)).collect());
            }
            roots = again;
        }
        Err(Error::new(ErrorKind::Throttled, format!("a {kind} kept changing while its Machines were read")))
    }

    fn gather(cluster: &Cluster, root: Scalable, sets: &[Scalable], machines: &[Machine]) -> Self {
        let mut sets: Vec<_> = sets.iter().filter(|set| set.metadata.is_owned_by(&root.metadata)).cloned().collect();
        sets.sort_by_key(|set| set.metadata.creation_timestamp);
        let mut tree = Self { cluster: cluster.clone(), root, sets, machines: Vec::new() };
        tree.machines = machines.iter().filter(|machine| tree.set_of(machine).is_some()).cloned().collect();
        tree
    }

    /// The root, and then its sets.
    pub fn scalables(&self) -> impl Iterator<Item = &Scalable> {
        std::iter::once(&self.root).chain(&self.sets)
    }

    /// Returns the root and the MachineSets that have its current template. A MachineDeployment creates Machines only
    /// in those sets.
    pub fn with_current_template(&self) -> impl Iterator<Item = &Scalable> {
        self.scalables().filter(|it| it.immutable_spec() == self.root.immutable_spec())
    }

    pub fn set_of(&self, machine: &Machine) -> Option<&Scalable> {
        self.scalables().find(|set| machine.metadata.is_owned_by(&set.metadata))
    }

    /// The Machine that noderoll has paused the group to remove, until it is gone.
    pub fn machine_being_removed(&self) -> Option<&Machine> {
        let Some(PauseReason::Remove { machine }) = self.root.our_pause() else { return None };
        self.machines.iter().find(|it| it.id() == machine)
    }

    /// The Machines that are neither being deleted nor about to be.
    pub fn active_machines(&self) -> impl Iterator<Item = &Machine> {
        let to_remove = self.machine_being_removed().map(|to_remove| &to_remove.metadata.uid);
        self.machines.iter().filter(move |it| !it.metadata.is_terminating() && Some(&it.metadata.uid) != to_remove)
    }

    pub fn active_count_in(&self, set: &Scalable) -> u32 {
        self.active_machines().filter(|machine| machine.metadata.is_owned_by(&set.metadata)).count() as u32
    }

    pub fn active_machine(&self, id: &str) -> Option<&Machine> {
        self.active_machines().find(|machine| machine.id() == id)
    }

    /// Whether the group could have this size without deleting an active Machine.
    pub fn fits_in(&self, size: u32) -> bool {
        self.active_machines().count() <= size as usize
    }

    /// Returns the group's replicas, as they will be once any removal in progress has finished.
    ///
    /// The removal is not subtracted if someone else has already scaled the group in, because that would delete a
    /// second Machine.
    pub fn size(&self) -> u32 {
        let replicas = self.root.spec.replicas;
        let is_shrinking = matches!(self.root.our_pause(), Some(PauseReason::Remove { .. }));
        replicas.checked_sub(1).filter(|&lowered| is_shrinking && self.fits_in(lowered)).unwrap_or(replicas)
    }
}

/// Returns the terms that all the groups' selectors have, which spare a listing the Cluster's other Machines.
fn shared_labels(roots: &[Scalable]) -> impl Iterator<Item = String> {
    let labels = roots.first().into_iter().flat_map(|root| &root.spec.selector.match_labels);
    let is_shared = |(key, value): &(&String, &String)| {
        roots.iter().all(|it| it.spec.selector.match_labels.get(*key) == Some(value))
    };
    labels.filter(is_shared).filter(|(key, _)| *key != key::CLUSTER_NAME).map(|(key, value)| format!("{key}={value}"))
}

fn is_group(object: &Scalable) -> bool {
    let has_deployment = object.metadata.owner_references.iter().any(|owner| owner.kind == "MachineDeployment");
    !has_deployment && !object.metadata.is_terminating()
}

/// Returns a value that changes whenever a removal modifies the root, but not when only its status changes.
fn change_key(root: &Scalable) -> (&str, u64, Option<&str>) {
    (&root.metadata.uid, root.metadata.generation, root.annotation(key::PAUSED))
}
