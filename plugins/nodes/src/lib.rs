//! Nodes picked by label, updated in place.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use noderoll_in_place::{CLUSTER, Method, Node, Target, UpdateStatus, Updater};
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{
    Ability, Finding, Group, Instance, NodeRef, Pool, PoolSettings, Resolution, State, Strategy,
};
use schemars::{JsonSchema, Schema, schema_for};
use serde::Deserialize;
use serde_json::json;

/// The maximum length of the selector. It is also the ID of the pool's one group, whose length the host limits.
const MAX_SELECTOR_BYTES: usize = 512;
/// The annotation with `NAMESPACE/ROLLOUT/POOL` that a Node has while it bears marks of the host.
const OWNER: &str = "noderoll.dev/owner";

export!(Nodes: Provider);

/// Which nodes are in the pool, and how each is updated.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Nodes {
    /// A label selector, as for `kubectl get nodes -l`, such as `rack=a,!node-role.kubernetes.io/control-plane`.
    selector: String,
    /// A label, such as `example.com/reboot-required`. A node that has it is outdated, and its update takes it off.
    outdated_label: Option<String>,
    update: Method,
}

impl Plugin for Nodes {
    fn needs(&self, usage: &Usage) -> Result<Needs> {
        self.check_selector()?;
        let needs = self.update.needs("update", Needs::new())?;
        check_settings(&usage.settings)?;
        let (target, version) = (usage.target()?.unwrap_or_default(), usage.settings.version.as_deref());
        self.check_outdated_label()?;
        if target == Target::default() && version.is_none() && self.outdated_label.is_none() {
            let message = "say what the nodes are updated to: give the pool a `target`, such as `{name: 2027-01}`, \
                           or give the config an `outdatedLabel`";
            return Err(Error::invalid_pool("target", message));
        }
        self.update.check("target", &target, version)?;
        Ok(needs.privileged(["config.update", "target.image", "target.env"]))
    }

    fn target_schema() -> Option<Schema> {
        Some(schema_for!(Target))
    }
}

impl Provider for Nodes {
    fn list_groups(&self, pool: &Pool) -> Result<Vec<Group>> {
        let target = target(pool)?;
        let updater = self.updater(&target, pool)?;
        let nodes = self.members(&updater, pool)?;
        let findings = Vec::from_iter(nodes.is_empty().then(|| {
            Finding::warning("no-nodes", format!("no node matches {}, so there is nothing to do", self.selector()))
                .remedy("if you expected some, see `kubectl get nodes --show-labels`")
                .even_if_current()
        }));
        let instances: Vec<_> = nodes.iter().map(|node| instance(node, updater.status(node, None))).collect();
        Ok(vec![Group {
            id: self.selector().to_owned(),
            size: instances.iter().filter(|instance| instance.state != State::Leaving).count() as u32,
            template: pool.revision.clone().or(pool.settings.version.clone()).unwrap_or_default(),
            can: vec![Ability::InPlace],
            instances,
            findings,
            ..Group::default()
        }])
    }

    fn preflight(&self, pool: &Pool) -> Result<Vec<Finding>> {
        let target = target(pool)?;
        let updater = self.updater(&target, pool)?;
        Node::list(self.selector())?.first().map_or(Ok(Vec::new()), |node| updater.preflight(node))
    }

    fn resolve(&self, pool: &Pool) -> Result<Resolution> {
        let target = target(pool)?;
        Ok(Resolution { identity: target.identity(pool.settings.version.as_deref()), target: json!(target) })
    }

    fn update_instance(&self, pool: &Pool, _group: &str, instance: &str, op: &Operation) -> Result<Progress> {
        let target = target(pool)?;
        let updater = self.updater(&target, pool)?;
        updater.update(op, || {
            let node = self.members(&updater, pool)?.into_iter().find(|node| node.metadata.uid == instance);
            node.ok_or_else(|| Error::not_found(format!("no node with the UID {instance} matches {}", self.selector())))
        })
    }
}

impl Nodes {
    fn selector(&self) -> &str {
        self.selector.trim()
    }

    fn updater<'a>(&'a self, target: &'a Target, pool: &'a Pool) -> Result<Updater<'a>> {
        Ok(Updater::new(&self.update, target, pool)?.when_labelled(self.outdated_label.as_deref()))
    }

    /// The selected nodes, and those that their update has taken out of the selector. Those stay until the pool's
    /// rollout ends, so that they are validated and uncordoned.
    fn members(&self, updater: &Updater, pool: &Pool) -> Result<Vec<Node>> {
        let mut nodes = Node::list(self.selector())?;
        let selected: BTreeSet<_> = nodes.iter().map(|node| node.metadata.uid.clone()).collect();
        let has_left = |node: &Node| {
            let owner = node.metadata.annotations.get(OWNER).and_then(|owner| owner.split_once('/'));
            owner.is_some_and(|(_, owner)| owner == pool.owner)
                && updater.has_touched(node)
                && !selected.contains(&node.metadata.uid)
        };
        if CLUSTER.list_metadata::<Node>("/api/v1/nodes", "")?.iter().any(has_left) {
            nodes.extend(Node::list("")?.into_iter().filter(has_left));
        }
        Ok(nodes)
    }

    fn check_outdated_label(&self) -> Result<()> {
        let is_key =
            |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        let message = match self.outdated_label.as_deref() {
            Some(key) if !is_key(key) => "give a label's key alone, such as example.com/reboot-required",
            Some(_) if self.update.is_agent() => "it goes with `update.pod`, not with an agent: remove it",
            _ => return Ok(()),
        };
        Err(Error::invalid_config("outdatedLabel", message))
    }

    fn check_selector(&self) -> Result<()> {
        let message = match self.selector() {
            "" => "it is empty: to pick every node, write a label that all have, such as `kubernetes.io/os`",
            selector if selector.len() > MAX_SELECTOR_BYTES || selector.contains(char::is_control) => {
                "it must be one line of at most 512 bytes: give the nodes a label of their own"
            }
            _ => return Ok(()),
        };
        Err(Error::invalid_config("selector", message))
    }
}

fn check_settings(settings: &PoolSettings) -> Result<()> {
    let (field, remedy) = if settings.absent {
        ("absent", "remove `absent`")
    } else if settings.strategy != Strategy::InPlace {
        ("strategy", "give the pool `strategy: in-place`")
    } else if settings.size.is_some() {
        ("size", "remove `size`")
    } else {
        return Ok(());
    };
    Err(Error::invalid_pool(field, format!("this provider cannot add or remove machines: {remedy}")))
}

/// Returns the pool's target, or an empty one for a pool that has only a `version`.
fn target(pool: &Pool) -> Result<Target> {
    Ok(pool.target()?.unwrap_or_default())
}

fn instance(node: &Node, UpdateStatus { outdated, updating, blocked }: UpdateStatus) -> Instance {
    let metadata = &node.metadata;
    let state = match metadata.deletion_timestamp {
        Some(_) => State::Leaving,
        None if updating => State::Updating,
        None => State::Running,
    };
    let zone = metadata.label("topology.kubernetes.io/zone").map(str::to_owned);
    Instance { id: metadata.uid.clone(), node: NodeRef::Uid(metadata.uid.clone()), zone, state, outdated, blocked }
}
