//! What each Machine was made from, and so whether it is outdated.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use noderoll_sdk::prelude::*;
use serde::Deserialize;

use crate::api::Api;
use crate::earlier::{Birth, Earlier};
use crate::objects::{Kind, Machine, Metadata};
use crate::target::{Blueprint, Bootstrap, Reference, Target};
use crate::tree::Tree;

const CLONED_FROM_NAME: &str = "cluster.x-k8s.io/cloned-from-name";
const CLONED_FROM_KIND: &str = "cluster.x-k8s.io/cloned-from-groupkind";

/// A deployment keeps a set for each template. A set on its own has only the present one, and its Machines
/// refer to copies of their templates, so it is those copies that are asked.
pub struct Origins {
    /// By kind and name.
    copies: BTreeMap<(String, String), Metadata>,
    /// By the set's name.
    earlier: BTreeMap<String, Earlier>,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

pub fn target_of(api: Api<'_>, tree: &Tree, instance: Option<&str>) -> Result<Option<Target>> {
    let own = tree.root.blueprint();
    let gone = |id| Error::not_found(format!("{} has no Machine {id}", tree.root));
    let blueprint = match instance.map(|id| tree.staying_machine(id).ok_or_else(|| gone(id))).transpose()? {
        Some(machine) => Origins::read(api, std::slice::from_ref(tree))?.of(tree, machine, own),
        None => Some(own.clone()),
    };
    Ok(blueprint.map(|Blueprint { version, bootstrap, infrastructure_ref, .. }| Target {
        version,
        bootstrap: Some(bootstrap),
        infrastructure_ref: Some(infrastructure_ref),
        node: None,
    }))
}

impl Origins {
    pub fn read(api: Api<'_>, trees: &[Tree]) -> Result<Self> {
        let machines = trees.iter().filter(|tree| tree.root.kind == Kind::MachineSet).flat_map(Tree::staying);
        let blueprints = machines.map(|machine| &machine.spec.blueprint);
        let references = blueprints.flat_map(|it| it.bootstrap.config_ref.iter().chain([&it.infrastructure_ref]));
        let mut copies = BTreeMap::new();
        for (group, kind) in references.map(|it| (&it.api_group, &it.kind)).collect::<BTreeSet<_>>() {
            let objects: Vec<Object> = api.list_foreign(group, kind)?;
            copies.extend(objects.into_iter().map(|it| ((kind.clone(), it.metadata.name.clone()), it.metadata)));
        }
        let earlier = trees.iter().map(|tree| (tree.root.metadata.name.clone(), Earlier::of(&tree.root))).collect();
        Ok(Self { copies, earlier })
    }

    pub fn outdated(&self, tree: &Tree, machine: &Machine, wanted: &Blueprint) -> Option<String> {
        let difference = self.of(tree, machine, wanted)?.difference(wanted);
        if tree.root.kind == Kind::MachineSet {
            return difference;
        }
        let set = tree.set_of(machine)?;
        // A set from after that time shows that the time has come.
        let has_come = |time: &Timestamp| tree.sets.iter().any(|set| set.metadata.creation_timestamp >= *time);
        let forced =
            tree.root.spec.rollout.after.filter(|time| set.metadata.creation_timestamp < *time).filter(has_come);
        difference.or(forced.map(|time| format!("made before rollout.after, {time}")))
    }

    fn of(&self, tree: &Tree, machine: &Machine, wanted: &Blueprint) -> Option<Blueprint> {
        if tree.root.kind == Kind::MachineSet {
            return self.of_copies(machine, self.earlier.get(&tree.root.metadata.name)?.birth(machine), wanted);
        }
        Some(tree.set_of(machine)?.blueprint().clone())
    }

    /// Nothing if a copy is gone, as it is when the Machine has been deleted since it was read.
    fn of_copies(&self, machine: &Machine, birth: Birth, wanted: &Blueprint) -> Option<Blueprint> {
        let own = &machine.spec.blueprint;
        let bootstrap = match &own.bootstrap.config_ref {
            Some(copy) => Bootstrap { config_ref: Some(self.template_of(copy)?), data_secret_name: None },
            None => Bootstrap { config_ref: None, data_secret_name: birth.data_secret_name },
        };
        Some(Blueprint {
            version: birth.version,
            bootstrap,
            infrastructure_ref: self.template_of(&own.infrastructure_ref)?,
            // Where the template names none, the infrastructure provider may have.
            failure_domain: wanted.failure_domain.as_ref().and(own.failure_domain.clone()),
        })
    }

    /// An object that came from no template stands for itself.
    fn template_of(&self, copy: &Reference) -> Option<Reference> {
        let notes = &self.copies.get(&(copy.kind.clone(), copy.name.clone()))?.annotations;
        let kind = notes.get(CLONED_FROM_KIND).and_then(|it| it.split_once('.'));
        Some(match kind.zip(notes.get(CLONED_FROM_NAME)) {
            Some(((kind, group), name)) => Reference { api_group: group.into(), kind: kind.into(), name: name.clone() },
            None => copy.clone(),
        })
    }
}
