//! The provider's config: which groups make up a pool, and the requests needed to roll them.

use noderoll_in_place::Method;
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Pool, PoolSettings, Strategy};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::Api;
use crate::objects::{Kind, Scalable};
use crate::target::Target;
use crate::tree::Tree;
use crate::{drain_rules, ownership, preflight, references, skew};

/// MachineDeployments or MachineSets of one Cluster, chosen by name or by labels.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterApi {
    /// The management cluster: an entry of `spec.endpoints`. By default, the cluster being rolled.
    endpoint: Option<String>,
    /// The namespace of the Cluster object.
    namespace: String,
    /// The name of the Cluster object.
    cluster: String,
    /// What the pool's groups are. A MachineSet must not belong to a MachineDeployment.
    #[serde(default)]
    pub kind: Kind,
    /// The groups' names.
    #[serde(default)]
    groups: Vec<String>,
    /// In place of `groups`: labels that a group must all have. The value `*` stands for any.
    #[serde(default)]
    labels: Selector,
    /// For the strategy `in-place`: how a node is updated.
    pub update: Option<Method>,
    /// Rolls Machines that have pre-drain hooks, although those run only after noderoll's drain.
    #[serde(default)]
    pub ignore_pre_drain_hooks: bool,
}

impl ClusterApi {
    pub fn api(&self) -> Api<'_> {
        Api {
            endpoint: self.endpoint.as_deref().unwrap_or("cluster"),
            namespace: &self.namespace,
            cluster: &self.cluster,
        }
    }

    pub fn check(&self) -> Result<()> {
        let groups = self.groups.iter().enumerate().map(|(index, name)| (format!("groups[{index}]"), name));
        let mut names =
            [("namespace".into(), &self.namespace), ("cluster".into(), &self.cluster)].into_iter().chain(groups);
        if let Some((field, name)) = names.find(|(_, name)| !is_name(name)) {
            return Err(Error::invalid_config(field, not_a_name(name)));
        }
        if !self.groups.is_empty() && !self.labels.is_empty() {
            return Err(Error::invalid_config("labels", "give `groups` or `labels`, not both"));
        }
        Ok(())
    }

    pub fn grants(&self, settings: &PoolSettings, target: Option<&Target>) -> Needs {
        let api = self.api();
        let [groups, sets, machines] =
            [self.kind.plural(), Kind::MachineSet.plural(), "machines"].map(|it| api.path(it));
        let lists = [&groups, &sets, &machines].map(|path| format!("GET {path}"));
        let mut needs = Needs::new()
            .read(api.endpoint, [format!("GET {}", api.cluster_path())])
            .read(api.endpoint, lists)
            .read(api.endpoint, [drain_rules::rule(api), skew::rule(api)])
            .read(api.endpoint, target.iter().flat_map(|target| references::rules(api, target)))
            .write(api.endpoint, [format!("PATCH {groups}/*"), format!("PATCH {sets}/*")]);
        if self.kind == Kind::MachineSet && settings.strategy != Strategy::InPlace {
            let clones = format!("GET /apis/*/*/namespaces/{}/*", self.namespace);
            needs = needs.read(api.endpoint, ["GET /apis/*", "GET /apis/*/*", &clones]);
        }
        if removes_machines(settings) {
            needs = needs.write(api.endpoint, [format!("DELETE {machines}/*")]);
        }
        if settings.strategy == Strategy::Swap {
            let reads = [format!("GET {groups}/*"), format!("GET {}", api.path(preflight::HEALTH_CHECKS))];
            needs = needs.read(api.endpoint, reads).write(api.endpoint, [format!("POST {groups}")]);
        }
        if deletes_groups(settings) {
            needs = needs.write(api.endpoint, [format!("DELETE {groups}/*")]);
        }
        needs
    }

    /// The pool's groups: those that the config picks, and those that were created for it.
    pub fn trees(&self, pool: &Pool) -> Result<Vec<Tree>> {
        let is_owned = |group: &Scalable| ownership::is_owned(pool, &group.metadata);
        let is_labelled = |group: &Scalable| !self.labels.is_empty() && self.labels.matches(&group.metadata.labels);
        let is_picked = |group: &Scalable| self.groups.contains(&group.metadata.name) || is_labelled(group);
        let trees = Tree::read(self.api(), self.kind, |group| is_picked(group) || is_owned(group))?;
        trees.iter().try_for_each(|tree| ownership::refuse_other_cluster(pool, &tree.root))?;
        if !pool.settings.absent && !trees.iter().any(|tree| is_owned(&tree.root)) {
            self.check_found(&trees, &pool.settings)?;
        }
        Ok(trees)
    }

    pub fn tree(&self, name: &str) -> Result<Option<Tree>> {
        Ok(Tree::read(self.api(), self.kind, |group| group.metadata.name == name)?.pop())
    }

    pub fn existing_tree(&self, name: &str) -> Result<Tree> {
        self.tree(name)?.ok_or_else(|| self.not_found(&format!("is named {name}")))
    }

    fn check_found(&self, trees: &[Tree], settings: &PoolSettings) -> Result<()> {
        let is_missing = |name: &String| trees.iter().all(|tree| tree.root.metadata.name != *name);
        if let Some(index) = self.groups.iter().position(is_missing) {
            Err(self.not_found(&format!("is named {}", self.groups[index])).at(format!("groups[{index}]")))
        } else if trees.is_empty() && !self.labels.is_empty() {
            Err(self.not_found(&format!("has the labels {}", self.labels)).at("labels"))
        } else if trees.is_empty() && settings.strategy != Strategy::Swap {
            Err(Error::new(ErrorKind::InvalidConfig, "say which groups to roll, with `groups` or `labels`"))
        } else {
            Ok(())
        }
    }

    fn not_found(&self, what: &str) -> Error {
        let Self { kind, cluster, namespace, .. } = self;
        let standalone = if *kind == Kind::MachineSet { " outside a MachineDeployment" } else { "" };
        Error::not_found(format!(
            "no {kind}{standalone} of the Cluster {namespace}/{cluster} {what}: check that, and the config's `kind`"
        ))
    }
}

pub fn removes_machines(settings: &PoolSettings) -> bool {
    settings.strategy != Strategy::InPlace || settings.size.is_some() || settings.absent
}

pub fn deletes_groups(settings: &PoolSettings) -> bool {
    settings.strategy == Strategy::Swap || settings.absent
}

/// Whether `name` is a valid Kubernetes object name.
pub fn is_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let has_plain_ends = name.starts_with(is_plain) && name.ends_with(is_plain);
    has_plain_ends && name.len() <= 253 && name.chars().all(|c| is_plain(c) || "-.".contains(c))
}

pub fn not_a_name(name: &str) -> String {
    format!("`{name}` is not a Kubernetes name: use lower-case letters, digits, `-` and `.`")
}
