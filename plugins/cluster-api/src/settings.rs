//! Computing the patch that makes a group's future Machines match the pool.

use std::collections::{BTreeMap, BTreeSet};

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Bounds, Pool, PoolSettings};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::objects::{Scalable, Taint, key};
use crate::target::Target;

/// A merge patch for a group, with a description of each change.
#[derive(Default)]
pub struct Changes {
    pub patch: Value,
    descriptions: Vec<String>,
}

/// The labels, and the taints as `key:effect`, that noderoll added to a template and may therefore remove.
#[derive(Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
struct ManagedKeys {
    labels: BTreeSet<String>,
    taints: BTreeSet<String>,
}

impl Changes {
    pub fn of_template(pool: &Pool, group: &Scalable) -> Result<Self> {
        let mut changes = Self::default();
        pool.target::<Target>()?.iter().for_each(|target| changes.set_template(group, target));
        Ok(changes)
    }

    pub fn for_group(pool: &Pool, group: &Scalable) -> Result<Self> {
        let mut changes = Self::of_template(pool, group)?;
        // Cluster API deletes a machine with its pods at this timeout, in every later drain too.
        if pool.target::<Target>()?.is_some() && pool.settings.drain_on_timeout == "force" {
            changes.set_drain_timeout(group, pool.settings.drain_timeout_seconds);
        }
        changes.set_labels_and_taints(group, &pool.settings);
        if let Some(size) = pool.settings.size {
            changes.set_autoscaling(group, size);
        }
        Ok(changes)
    }

    pub fn summary(&self) -> Option<String> {
        (!self.descriptions.is_empty()).then(|| self.descriptions.join("; "))
    }

    pub fn annotate(&mut self, key: &str, value: Option<&str>, description: String) {
        self.patch["metadata"]["annotations"][key] = json!(value);
        self.descriptions.push(description);
    }

    fn machine_spec(&mut self) -> &mut Value {
        &mut self.patch["spec"]["template"]["spec"]
    }

    fn set_template(&mut self, group: &Scalable, target: &Target) {
        let wanted = target.applied_to(group.immutable_spec());
        if let Some(difference) = group.immutable_spec().difference(&wanted) {
            // The nulls in this patch remove the bootstrap field that the target does not use.
            *self.machine_spec() = json!(wanted);
            self.descriptions.push(format!("its template has {difference}"));
        }
    }

    fn set_drain_timeout(&mut self, group: &Scalable, seconds: u64) {
        let seconds = seconds.min(i32::MAX as u64);
        if group.spec.template.spec.deletion.node_drain_timeout_seconds != seconds {
            self.machine_spec()["deletion"]["nodeDrainTimeoutSeconds"] = json!(seconds);
            self.descriptions.push(format!("its drain timeout is to be {seconds}s"));
        }
    }

    fn set_labels_and_taints(&mut self, group: &Scalable, settings: &PoolSettings) {
        let before: ManagedKeys =
            group.annotation(key::CARRIED).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let template = &group.spec.template;
        let (labels, label_keys) = merge_managed(&template.metadata.labels, &settings.node_labels, &before.labels);
        let found_taints = by_key(template.spec.taints.iter().cloned());
        let wanted_taints = by_key(settings.node_taints.iter().map(|it| to_machine_taint(it, &template.spec.taints)));
        let (taints, taint_keys) = merge_managed(&found_taints, &wanted_taints, &before.taints);
        let after = ManagedKeys { labels: label_keys, taints: taint_keys };
        if labels == template.metadata.labels && taints == found_taints && after == before {
            return;
        }
        for key in before.labels.union(&after.labels) {
            self.patch["spec"]["template"]["metadata"]["labels"][key] = json!(labels.get(key));
        }
        if taints != found_taints {
            // Write `null` if there are no taints, because the API rejects an empty list.
            self.machine_spec()["taints"] = json!((!taints.is_empty()).then(|| Vec::from_iter(taints.values())));
        }
        let record = (after != ManagedKeys::default()).then(|| json!(after).to_string());
        self.annotate(key::CARRIED, record.as_deref(), "its template's labels or taints differ from the pool's".into());
    }

    fn set_autoscaling(&mut self, group: &Scalable, size: Bounds) {
        let Some(max) = size.max else { return };
        // A fixed size needs a range only to replace another.
        if size.min == max && [key::AUTOSCALER_MIN, key::AUTOSCALER_MAX].iter().all(|it| group.annotation(it).is_none())
        {
            return;
        }
        for (key, end, wanted) in [(key::AUTOSCALER_MIN, "minimum", size.min), (key::AUTOSCALER_MAX, "maximum", max)] {
            let wanted = wanted.to_string();
            if group.annotation(key) != Some(&wanted) {
                self.annotate(key, Some(&wanted), format!("its autoscaling {end} is to be {wanted}"));
            }
        }
    }
}

/// Returns the group's cluster autoscaler range, if it has one that leaves the autoscaler a choice.
pub fn autoscaling(group: &Scalable) -> Option<Bounds> {
    let [min, max] = [key::AUTOSCALER_MIN, key::AUTOSCALER_MAX].map(|key| group.annotation(key)?.parse::<u32>().ok());
    Some(Bounds::new(min?, max.filter(|&max| Some(max) > min)?))
}

/// Merges the wanted entries into the existing ones, and returns the result with the keys that noderoll now manages. An
/// entry that someone else had already set to the wanted value stays theirs.
fn merge_managed<T: Clone + PartialEq>(
    found: &BTreeMap<String, T>,
    wanted: &BTreeMap<String, T>,
    ours: &BTreeSet<String>,
) -> (BTreeMap<String, T>, BTreeSet<String>) {
    let theirs = found.iter().filter(|(key, _)| !ours.contains(*key));
    let entries = theirs.chain(wanted).map(|(key, value)| (key.clone(), value.clone())).collect();
    let claimed = wanted.iter().filter(|(key, value)| ours.contains(*key) || found.get(*key) != Some(value));
    (entries, claimed.map(|(key, _)| key.clone()).collect())
}

fn by_key(taints: impl Iterator<Item = Taint>) -> BTreeMap<String, Taint> {
    taints.map(|taint| (format!("{}:{}", taint.key, taint.effect), taint)).collect()
}

/// Converts a pool's taint to a Machine taint. A taint that the template already has is kept as it is.
///
/// `NoExecute` taints propagate only to new Nodes. With `Always` they would reach all of the group's Nodes at once, and
/// evict pods regardless of PodDisruptionBudgets.
fn to_machine_taint(taint: &noderoll_sdk::kube::Taint, found: &[Taint]) -> Taint {
    let (key, value, effect) = (taint.key.clone(), taint.value.clone().unwrap_or_default(), taint.effect.clone());
    let same = found.iter().find(|it| (&it.key, &it.value, &it.effect) == (&key, &value, &effect));
    let propagation = if effect == "NoExecute" { "OnInitialization" } else { "Always" }.into();
    same.cloned().unwrap_or(Taint { key, value, effect, propagation })
}
