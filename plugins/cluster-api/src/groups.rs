//! Updating, creating and deleting a MachineDeployment or MachineSet.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Pool, Strategy};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::api::{API_VERSION, after, shortly};
use crate::config::ClusterApi;
use crate::findings::{is_under, refuse_if_blocked};
use crate::in_place::Survey;
use crate::objects::{Kind, Metadata, Scalable, key};
use crate::settings::Changes;
use crate::target::Target;
use crate::tree::Tree;
use crate::{earlier, pause};

/// The name must fit in a label, with the revision after it.
const LONGEST_PREFIX: usize = 52;

/// What `update` would do, in words.
pub fn pending_update(pool: &Pool, tree: &Tree, survey: Option<&Survey<'_>>) -> Result<Option<String>> {
    match forgotten_set(tree) {
        Some(set) => Ok(Some(format!("{set} is to be resumed"))),
        None => Ok(changes(pool, tree, survey)?.summary()),
    }
}

pub fn update(config: &ClusterApi, pool: &Pool, group: &str) -> Result<Progress> {
    let (api, tree) = (config.api(), config.existing_tree(group)?);
    if let Some(set) = forgotten_set(&tree) {
        return after(pause::end(api, set, set.spec.replicas), shortly(format!("resuming {set}")));
    }
    let changes = changes(pool, &tree, Survey::take(config, pool)?.as_ref())?;
    if changes.summary().is_none() {
        return Ok(Progress::Done);
    }
    refuse_if_blocked(pool, &tree)?;
    let progress = after(api.patch(&tree.root, changes.patch), Progress::Done)?;
    if progress == Progress::Done {
        check_kept(pool, &config.existing_tree(group)?.root)?;
    }
    Ok(progress)
}

fn changes(pool: &Pool, tree: &Tree, survey: Option<&Survey<'_>>) -> Result<Changes> {
    if pool.settings.absent {
        return Ok(Changes::default());
    }
    let mut changes = own_changes(pool, &tree.root)?;
    earlier::record(pool, tree, &mut changes)?;
    if let Some(survey) = survey {
        survey.record(tree, &mut changes)?;
    }
    Ok(changes)
}

/// The host updates a swap's source only to go back to it.
fn own_changes(pool: &Pool, group: &Scalable) -> Result<Changes> {
    let is_source = pool.settings.strategy == Strategy::Swap && !is_made_for(pool, &group.metadata);
    if is_source { Changes::of_template(pool, group) } else { Changes::for_group(pool, group) }
}

/// A set that noderoll paused, whose deployment someone has resumed by hand.
fn forgotten_set(tree: &Tree) -> Option<&Scalable> {
    tree.sets.iter().find(|set| set.our_pause().is_some()).filter(|_| tree.root.our_pause().is_none())
}

/// The API server drops a field that it does not know, and the host would ask for the update for ever.
fn check_kept(pool: &Pool, group: &Scalable) -> Result<()> {
    let Some(missing) = own_changes(pool, group)?.summary() else { return Ok(()) };
    Err(Error::failed(format!(
        "{group} did not keep its update ({missing}): stop what reverts it; for taints, use Cluster API 1.12 or later"
    )))
}

pub fn create(config: &ClusterApi, pool: &Pool, like: Option<&str>) -> Result<Progress> {
    let (api, kind, name) = (config.api(), config.kind, name_for(pool)?);
    if let Some(existing) = api.get_whole(kind, &name)? {
        let metadata = Metadata::deserialize(&existing["metadata"])?;
        return if metadata.is_deleted() {
            Ok(Wait::seconds(1, format!("an earlier {kind} {name} is still being deleted")).into())
        } else if is_made_for(pool, &metadata) && existing["spec"]["clusterName"] == api.cluster {
            Ok(Progress::Done)
        } else {
            Err(Error::failed(format!("the {kind} {name} exists, and is not this pool's: rename the pool")))
        };
    }
    let mut group = match like {
        Some(like) => {
            copy_of(&api.get_whole(kind, like)?.ok_or_else(|| Error::not_found(format!("the {kind} {like} is gone")))?)
        }
        None => from_target(kind, pool)?,
    };
    let labels = json!({key::CLUSTER_NAME: api.cluster, kind.name_label(): name});
    let marks = json!({key::OWNER: pool.owner, key::STAMP: pool.revision});
    let template = json!({"metadata": {"labels": labels}, "spec": {"clusterName": api.cluster}});
    let spec =
        json!({"clusterName": api.cluster, "replicas": 0, "selector": {"matchLabels": labels}, "template": template});
    let metadata = json!({"name": name, "labels": labels, "annotations": marks});
    merge(&mut group, json!({"apiVersion": API_VERSION, "kind": kind.to_string(), "metadata": metadata, "spec": spec}));
    let changes = Changes::for_group(pool, &Scalable::deserialize(&group)?)?;
    if changes.summary().is_some() {
        merge(&mut group, changes.patch);
    }
    match api.create(kind, &group) {
        Err(error) if error.kind == ErrorKind::Conflict => Ok(shortly(error.message).into()),
        created => created.map(|()| Progress::Done),
    }
}

fn is_made_for(pool: &Pool, metadata: &Metadata) -> bool {
    let notes = &metadata.annotations;
    notes.get(key::OWNER) == Some(&pool.owner) && notes.get(key::STAMP) == pool.revision.as_ref()
}

fn name_for(pool: &Pool) -> Result<String> {
    let revision =
        pool.revision.as_ref().ok_or_else(|| Error::invalid_pool("target", "a new group needs a `target`"))?;
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    Ok(format!("{}-{revision}", pool.name.chars().map(plain).take(LONGEST_PREFIX).collect::<String>()))
}

/// Of its labels and annotations it keeps those that Cluster API and the autoscaler act on. With the others,
/// Helm or Argo CD would take the copy for their own, and prune it.
fn copy_of(source: &Value) -> Value {
    let is_kept = |key: &str| {
        let is_theirs = is_under(key, "cluster.x-k8s.io") || is_under(key, "cluster-autoscaler.kubernetes.io");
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

/// The templates stay, as they are not noderoll's.
pub fn delete(config: &ClusterApi, group: &str) -> Result<Progress> {
    let Some(tree) = config.tree(group)? else { return Ok(Progress::Done) };
    // Cluster API would not finish deleting a paused object.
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
