//! Updating the nodes of a MachineSet in place, and recording the progress in the set's annotations.

use std::collections::BTreeMap;

use noderoll_in_place::{Method, Node, UpdateStatus, Updater};
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Pool, PoolSettings, Strategy};

use crate::config::ClusterApi;
use crate::objects::{Kind, Machine, key};
use crate::settings::Changes;
use crate::target::Target;
use crate::tree::Tree;

/// The cluster's nodes, and what they are to be updated to.
pub struct NodeInventory<'a> {
    pool: &'a Pool,
    method: &'a Method,
    goal: noderoll_in_place::Target,
    /// Whether the target sets the bootstrap or infrastructure that new Machines are created from. If not, a new
    /// Machine needs the in-place update like any other.
    applies_to_new_machines: bool,
    nodes: BTreeMap<String, Node>,
}

/// Rejects fields that do not fit the strategy, and adds the requests that an in-place update needs.
pub fn needs(config: &ClusterApi, settings: &PoolSettings, target: Option<&Target>, needs: Needs) -> Result<Needs> {
    if settings.absent {
        return Ok(needs);
    }
    let only_in_place = "only the strategy `in-place` uses this: choose that, or remove it";
    match (settings.strategy == Strategy::InPlace, &config.update, target) {
        (false, Some(_), _) => Err(Error::invalid_config("update", only_in_place)),
        (false, _, Some(Target { node: Some(_), .. })) => Err(Error::invalid_pool("target.node", only_in_place)),
        (false, ..) => Ok(needs),
        _ if config.kind != Kind::MachineSet => Err(Error::invalid_pool(
            "strategy",
            "a MachineDeployment replaces its Machines when its template changes: `in-place` needs `kind: MachineSet`",
        )),
        (_, None, _) => Err(Error::invalid_pool("strategy", "say how a node is updated, with `update` in the config")),
        (_, _, None) => Err(Error::invalid_pool("strategy", "say what nodes are updated to, with `target`")),
        (_, Some(method), Some(target)) => {
            let needs = method.needs("update", needs)?;
            method.check("target.node", &goal(method, target), settings.version.as_deref())?;
            Ok(needs.privileged(["config.update", "target.node.image", "target.node.env"]))
        }
    }
}

pub fn update(config: &ClusterApi, pool: &Pool, group: &str, instance: &str, op: &Operation) -> Result<Progress> {
    let (Some(method), Some(target)) = (&config.update, pool.target::<Target>()?) else {
        return Err(Error::unsupported("update-instance without `update` and `target`"));
    };
    Updater::new(method, &goal(method, &target), pool)?.update(op, || {
        let tree = config.existing_tree(group)?;
        let name = tree.active_machine(instance).and_then(|machine| machine.status.node_ref.as_ref());
        let node = name.map(|node| Node::get(&node.name)).transpose()?.flatten();
        node.ok_or_else(|| Error::not_found(format!("the Machine {instance} is leaving, or has no Node")))
    })
}

impl<'a> NodeInventory<'a> {
    /// Reads the cluster's Nodes. Returns `None` unless the pool is updated in place.
    pub fn read(config: &'a ClusterApi, pool: &'a Pool) -> Result<Option<Self>> {
        let (Some(method), Some(target)) = (&config.update, pool.target::<Target>()?) else { return Ok(None) };
        let nodes = Node::list("")?.into_iter().map(|node| (node.metadata.name.clone(), node)).collect();
        let applies_to_new_machines = target.bootstrap.is_some() || target.infrastructure_ref.is_some();
        Ok(Some(Self { pool, method, goal: goal(method, &target), applies_to_new_machines, nodes }))
    }

    pub fn status(&self, tree: &Tree, machine: &Machine) -> Result<UpdateStatus> {
        let initial_revision = self.initial_revision(tree);
        match machine.status.node_ref.as_ref().and_then(|node| self.nodes.get(&node.name)) {
            Some(node) => Ok(Updater::new(self.method, &self.goal, self.pool)?.status(node, initial_revision)),
            None if initial_revision == self.pool.revision.as_deref() => Ok(UpdateStatus::default()),
            None => Ok(UpdateStatus {
                outdated: Some("it has not been updated".into()),
                updating: false,
                blocked: Some("it has no Node to update".into()),
            }),
        }
    }

    pub fn preflight(&self, trees: &[Tree]) -> Result<Vec<Finding>> {
        let mut references = trees.iter().flat_map(Tree::active_machines).filter_map(|it| it.status.node_ref.as_ref());
        let Some(node) = references.find_map(|node| self.nodes.get(&node.name)) else { return Ok(Vec::new()) };
        Updater::new(self.method, &self.goal, self.pool)?.preflight(node)
    }

    /// Updates the set's target and current revision annotations. A set with no Machines reaches the target at once.
    pub fn record(&self, tree: &Tree, changes: &mut Changes) -> Result<()> {
        let Some(revision) = self.pool.revision.as_deref() else { return Ok(()) };
        let is_at = |key| tree.root.annotation(key) == Some(revision);
        if !is_at(key::TARGET) {
            changes.annotate(key::TARGET, Some(revision), format!("its target revision is to be {revision}"));
        }
        let statuses: Vec<_> =
            tree.active_machines().map(|machine| self.status(tree, machine)).collect::<Result<_>>()?;
        let is_done = statuses.iter().all(|status| status.outdated.is_none());
        if is_done && !is_at(key::CURRENT) {
            changes.annotate(key::CURRENT, Some(revision), format!("all its nodes have reached {revision}"));
        } else if !is_done && is_at(key::CURRENT) && !is_at(key::TARGET) {
            changes.annotate(key::CURRENT, None, format!("not all its nodes are still at {revision}"));
        }
        Ok(())
    }

    /// Returns the revision of a node that was never updated in place. It is unknown while the set is between two
    /// revisions, because the node could have been created from either.
    fn initial_revision<'t>(&self, tree: &'t Tree) -> Option<&'t str> {
        let current = tree.root.annotation(key::CURRENT);
        current.filter(|_| self.applies_to_new_machines && current == tree.root.annotation(key::TARGET))
    }
}

/// Builds the in-place target. An update pod gets the target's bootstrap and infrastructure names as environment
/// variables, which also makes a change to them outdate the nodes.
fn goal(method: &Method, target: &Target) -> noderoll_in_place::Target {
    let mut goal = target.node.clone().unwrap_or_default();
    goal.kubelet = goal.kubelet.or(target.version.clone());
    if !method.is_agent() {
        let bootstrap = target.bootstrap.clone().unwrap_or_default();
        let names = [
            ("NODEROLL_BOOTSTRAP_SECRET", bootstrap.data_secret_name),
            ("NODEROLL_BOOTSTRAP_TEMPLATE", bootstrap.config_ref.map(|it| it.name)),
            ("NODEROLL_INFRASTRUCTURE_TEMPLATE", target.infrastructure_ref.clone().map(|it| it.name)),
        ];
        goal.env.extend(names.into_iter().filter_map(|(variable, name)| Some((variable.to_owned(), name?))));
    }
    goal
}
