//! Finding what each Machine was created from, to tell whether it is outdated.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use noderoll_sdk::prelude::*;

use crate::api::Api;
use crate::earlier::{EarlierMachines, OriginalSpec};
use crate::objects::{Kind, Machine, Metadata, Object};
use crate::skew;
use crate::target::{Bootstrap, ImmutableSpec, Reference, Target};
use crate::tree::Tree;

const CLONED_FROM_NAME: &str = "cluster.x-k8s.io/cloned-from-name";
const CLONED_FROM_KIND: &str = "cluster.x-k8s.io/cloned-from-groupkind";

/// The data needed to find the templates that Machines were created from.
///
/// A MachineDeployment keeps a MachineSet for each template, so the Machine's set has the answer. A standalone
/// MachineSet has only its current template, so the answer comes from the `cloned-from` annotations on the Machine's
/// infrastructure and bootstrap objects.
pub struct Origins {
    /// The metadata of the Machines' infrastructure and bootstrap objects, keyed by kind and name.
    clones: BTreeMap<(String, String), Metadata>,
    /// Each MachineSet's record of earlier Machines, keyed by the set's name.
    earlier: BTreeMap<String, EarlierMachines>,
}

pub fn target_of(api: Api<'_>, tree: &Tree, instance: Option<&str>) -> Result<Option<Target>> {
    let own = tree.root.immutable_spec();
    let gone = |id| Error::not_found(format!("{} has no Machine {id}", tree.root));
    let immutable_spec = match instance.map(|id| tree.active_machine(id).ok_or_else(|| gone(id))).transpose()? {
        Some(machine) => Origins::read(api, std::slice::from_ref(tree))?.of(tree, machine, own),
        None => Some(own.clone()),
    };
    // Cluster API would make no Machine from a target that kubeadm cannot join with.
    if let Some(spec) = &immutable_spec
        && skew::obstacle(api, tree, spec)?.is_some()
    {
        return Ok(None);
    }
    Ok(immutable_spec.map(|ImmutableSpec { version, bootstrap, infrastructure_ref, .. }| Target {
        version,
        bootstrap: Some(bootstrap),
        infrastructure_ref: Some(infrastructure_ref),
        node: None,
    }))
}

impl Origins {
    pub fn read(api: Api<'_>, trees: &[Tree]) -> Result<Self> {
        let machines = trees.iter().filter(|tree| tree.root.kind == Kind::MachineSet).flat_map(Tree::active_machines);
        let specs = machines.map(|machine| &machine.spec.immutable_spec);
        let references = specs.flat_map(|it| it.bootstrap.config_ref.iter().chain([&it.infrastructure_ref]));
        let mut clones = BTreeMap::new();
        for (group, kind) in references.map(|it| (&it.api_group, &it.kind)).collect::<BTreeSet<_>>() {
            let objects: Vec<Object> = api.list_provider_objects(group, kind)?;
            clones.extend(objects.into_iter().map(|it| ((kind.clone(), it.metadata.name.clone()), it.metadata)));
        }
        let earlier =
            trees.iter().map(|tree| (tree.root.metadata.name.clone(), EarlierMachines::of(&tree.root))).collect();
        Ok(Self { clones, earlier })
    }

    pub fn outdated(&self, tree: &Tree, machine: &Machine, wanted: &ImmutableSpec) -> Option<String> {
        let difference = self.of(tree, machine, wanted)?.difference(wanted);
        if tree.root.kind == Kind::MachineSet {
            return difference;
        }
        let set = tree.set_of(machine)?;
        // The plugin has no clock, so `rollout.after` counts as passed once a MachineSet has been created at or after
        // that time.
        let has_passed = |time: &Timestamp| tree.sets.iter().any(|set| set.metadata.creation_timestamp >= *time);
        let forced =
            tree.root.spec.rollout.after.filter(|time| set.metadata.creation_timestamp < *time).filter(has_passed);
        difference.or(forced.map(|time| format!("made before rollout.after, {time}")))
    }

    fn of(&self, tree: &Tree, machine: &Machine, wanted: &ImmutableSpec) -> Option<ImmutableSpec> {
        if tree.root.kind == Kind::MachineSet {
            return self.of_clones(machine, self.earlier.get(&tree.root.metadata.name)?.original(machine), wanted);
        }
        Some(tree.set_of(machine)?.immutable_spec().clone())
    }

    /// Reconstructs a Machine's original spec from its cloned objects. Returns `None` if one is gone, which happens if
    /// the Machine has been deleted since it was read.
    fn of_clones(&self, machine: &Machine, original: OriginalSpec, wanted: &ImmutableSpec) -> Option<ImmutableSpec> {
        let own = &machine.spec.immutable_spec;
        let bootstrap = match &own.bootstrap.config_ref {
            Some(cloned) => Bootstrap { config_ref: Some(self.template_of(cloned)?), data_secret_name: None },
            None => Bootstrap { config_ref: None, data_secret_name: original.data_secret_name },
        };
        Some(ImmutableSpec {
            version: original.version,
            bootstrap,
            infrastructure_ref: self.template_of(&own.infrastructure_ref)?,
            // Ignore the failure domain if the template sets none, because the infrastructure provider may have chosen
            // one.
            failure_domain: wanted.failure_domain.as_ref().and(own.failure_domain.clone()),
        })
    }

    /// Returns the template that an object was cloned from, or the object itself if it was not cloned.
    fn template_of(&self, cloned: &Reference) -> Option<Reference> {
        let annotations = &self.clones.get(&(cloned.kind.clone(), cloned.name.clone()))?.annotations;
        let kind = annotations.get(CLONED_FROM_KIND).and_then(|it| it.split_once('.'));
        Some(match kind.zip(annotations.get(CLONED_FROM_NAME)) {
            Some(((kind, group), name)) => Reference { api_group: group.into(), kind: kind.into(), name: name.clone() },
            None => cloned.clone(),
        })
    }
}
