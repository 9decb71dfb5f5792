//! Updating, creating and deleting a MachineDeployment or MachineSet.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Pool, Strategy};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::api::{API_VERSION, after_write, short_wait};
use crate::config::ClusterApi;
use crate::findings::refuse_if_blocked;
use crate::in_place::NodeInventory;
use crate::objects::{Kind, Metadata, Scalable, key};
use crate::preflight::is_in_domain;
use crate::settings::Changes;
use crate::target::Target;
use crate::tree::Tree;
use crate::{earlier, ownership, pause};

/// Describes what [`update`] would change, if anything.
pub fn pending_update(pool: &Pool, tree: &Tree, inventory: Option<&NodeInventory<'_>>) -> Result<Option<String>> {
    match set_left_paused(tree) {
        Some(set) => Ok(Some(format!("{set} is to be resumed"))),
        None => Ok(changes(pool, tree, inventory)?.summary()),
    }
}

pub fn update(config: &ClusterApi, pool: &Pool, group: &str) -> Result<Progress> {
    let (api, tree) = (config.api(), config.existing_tree(group)?);
    if let Some(set) = set_left_paused(&tree) {
        return after_write(pause::end(api, set, set.spec.replicas), short_wait(format!("resuming {set}")));
    }
    let changes = changes(pool, &tree, NodeInventory::read(config, pool)?.as_ref())?;
    if changes.summary().is_none() {
        return Ok(Progress::Done);
    }
    refuse_if_blocked(pool, &tree)?;
    let progress = after_write(api.patch(&tree.root, changes.patch), Progress::Done)?;
    if progress == Progress::Done {
        check_update_persisted(pool, &config.existing_tree(group)?.root)?;
    }
    Ok(progress)
}

fn changes(pool: &Pool, tree: &Tree, inventory: Option<&NodeInventory<'_>>) -> Result<Changes> {
    if pool.settings.absent {
        return Ok(Changes::default());
    }
    let mut changes = own_changes(pool, &tree.root)?;
    earlier::record(pool, tree, &mut changes)?;
    if let Some(inventory) = inventory {
        inventory.record(tree, &mut changes)?;
    }
    Ok(changes)
}

/// Returns the changes to the group's own settings. An old group of a swap gets only the template, because the host
/// updates such a group only to roll back to it.
fn own_changes(pool: &Pool, group: &Scalable) -> Result<Changes> {
    let is_source = pool.settings.strategy == Strategy::Swap && !ownership::is_new_group(pool, &group.metadata);
    if is_source { Changes::of_template(pool, group) } else { Changes::for_group(pool, group) }
}

/// Finds a MachineSet that noderoll paused and that is still paused, although someone has resumed its MachineDeployment
/// by hand.
fn set_left_paused(tree: &Tree) -> Option<&Scalable> {
    tree.sets.iter().find(|set| set.our_pause().is_some()).filter(|_| tree.root.our_pause().is_none())
}

/// Fails if the group still needs the update that was just written. The API server silently drops unknown fields, so
/// the host would otherwise request the update forever.
fn check_update_persisted(pool: &Pool, group: &Scalable) -> Result<()> {
    let Some(missing) = own_changes(pool, group)?.summary() else { return Ok(()) };
    Err(Error::failed(format!(
        "{group} did not keep its update ({missing}): stop what reverts it; for taints, use Cluster API 1.12 or later"
    )))
}

pub fn create(config: &ClusterApi, pool: &Pool, like: Option<&str>) -> Result<Progress> {
    let (api, kind, name) = (config.api(), config.kind, ownership::new_name(pool)?);
    // Look for the group by its annotations first, because release 0.1 gave it another name.
    if !Tree::read(api, kind, |group| ownership::is_new_group(pool, &group.metadata))?.is_empty() {
        return Ok(Progress::Done);
    }
    if let Some(existing) = api.get_raw(kind, &name)? {
        let metadata = Metadata::deserialize(&existing["metadata"])?;
        return if metadata.is_terminating() {
            Ok(Wait::seconds(1, format!("an earlier {kind} {name} is still being deleted")).into())
        } else if ownership::is_new_group(pool, &metadata) && existing["spec"]["clusterName"] == api.cluster {
            Ok(Progress::Done)
        } else {
            Err(Error::failed(format!("the {kind} {name} exists, and is not this pool's: rename the pool")))
        };
    }
    let mut group = match like {
        Some(like) => {
            copy_of(&api.get_raw(kind, like)?.ok_or_else(|| Error::not_found(format!("the {kind} {like} is gone")))?)
        }
        None => from_target(kind, pool)?,
    };
    let labels = json!({key::CLUSTER_NAME: api.cluster, kind.name_label(): name});
    let cluster_id = &pool.settings.cluster_id;
    let ownership = json!({key::OWNER: pool.owner, key::CLUSTER_ID: cluster_id, key::STAMP: pool.revision});
    let of_machines = json!({"labels": labels, "annotations": {key::CLUSTER_ID: cluster_id}});
    let template = json!({"metadata": of_machines, "spec": {"clusterName": api.cluster}});
    let spec =
        json!({"clusterName": api.cluster, "replicas": 0, "selector": {"matchLabels": labels}, "template": template});
    let metadata = json!({"name": name, "labels": labels, "annotations": ownership});
    merge(&mut group, json!({"apiVersion": API_VERSION, "kind": kind.to_string(), "metadata": metadata, "spec": spec}));
    let changes = Changes::for_group(pool, &Scalable::deserialize(&group)?)?;
    if changes.summary().is_some() {
        merge(&mut group, changes.patch);
    }
    match api.create(kind, &group) {
        Err(error) if error.kind == ErrorKind::Conflict => Ok(short_wait(error.message).into()),
        created => created.map(|()| Progress::Done),
    }
}

/// Copies a group's spec, and only those labels and annotations that Cluster API and the autoscaler act on. With the
/// others, Helm or Argo CD would treat the copy as their own and prune it.
fn copy_of(source: &Value) -> Value {
    let is_kept = |key: &str| {
        let is_theirs = is_in_domain(key, "cluster.x-k8s.io") || is_in_domain(key, "cluster-autoscaler.kubernetes.io");
        (is_theirs && key != key::PAUSED) || key == key::CARRIED
    };
    let kept = |field: &str| -> Map<String, Value> {
        let entries = source["metadata"][field].as_object().cloned().unwrap_or_default();
        entries.into_iter().filter(|(key, _)| is_kept(key)).collect()
    };
    let mut copy =
        json!({"metadata": {"labels": kept("labels"), "annotations": kept("annotations")}, "spec": source["spec"]});
    merge(&mut copy, json!({"spec": {"selector": null, "paused": null}}));
    if let Some(Value::Object(rollout)) = copy.pointer_mut("/spec/rollout") {
        rollout.remove("after");
    }
    copy
}

fn from_target(kind: Kind, pool: &Pool) -> Result<Value> {
    let Some(Target { bootstrap: Some(bootstrap), infrastructure_ref: Some(infrastructure), .. }) = pool.target()?
    else {
        return Err(Error::invalid_pool(
            "target",
            "with no group to copy, it needs `bootstrap` and `infrastructureRef`",
        ));
    };
    let rollout = (kind == Kind::MachineDeployment).then(|| json!({"strategy": {"type": "OnDelete"}}));
    let template = json!({"spec": {"bootstrap": bootstrap, "infrastructureRef": infrastructure}});
    let mut group = Value::Null;
    merge(&mut group, json!({"spec": {"rollout": rollout, "template": template}}));
    Ok(group)
}

/// Deletes an empty group. Its templates are kept, because noderoll did not create them.
pub fn delete(config: &ClusterApi, group: &str) -> Result<Progress> {
    let Some(tree) = config.tree(group)? else { return Ok(Progress::Done) };
    // Refuse to delete a paused object, because Cluster API would never finish deleting it.
    let is_paused = tree.scalables().any(|it| it.annotation(key::PAUSED).is_some());
    if tree.root.spec.replicas > 0 || !tree.machines.is_empty() || is_paused {
        return Err(Error::conflict(format!("{} is paused, or still has replicas or Machines", tree.root)));
    }
    config.api().delete_group(&tree.root).map(|()| Progress::Done)
}

/// Applies a JSON merge patch.
pub fn merge(object: &mut Value, patch: Value) {
    let Value::Object(entries) = patch else { return *object = patch };
    let mut merged = if let Value::Object(fields) = object.take() { fields } else { Map::new() };
    for (key, value) in entries {
        if value.is_null() {
            merged.remove(&key);
        } else {
            merge(merged.entry(key).or_insert(Value::Null), value);
        }
    }
    *object = Value::Object(merged);
}
