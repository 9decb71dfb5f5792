//! Finding a cluster's pools, for `noderoll init`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kube::Node;
use crate::{Needs, Result};

/// An optional ability of a provider. Export it with `export!(MyCloud: Provider, Discovery)`.
///
/// There is no config yet, so the functions have no `self`. They can only read.
pub trait Discovery {
    /// Declares the requests that [`discover`](Self::discover) will make. With no node of yours, declare none.
    fn discovery_needs(_cluster: &Cluster) -> Result<Needs> {
        Ok(Needs::new())
    }

    /// Returns the pools that this provider could roll. Leave out the nodes that another system manages.
    fn discover(cluster: &Cluster) -> Result<Vec<FoundPool>>;
}

/// The cluster in which to look.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Cluster {
    /// The nodes whose pool no other provider has found.
    pub nodes: Vec<Node>,
}

impl Cluster {
    /// Groups the nodes by a key, such as their region. A node for which there is none is left out.
    pub fn nodes_by<'a, K: Ord>(&'a self, key: impl Fn(&'a Node) -> Option<K>) -> BTreeMap<K, Vec<&'a Node>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (key, node) in self.nodes.iter().filter_map(|node| Some((key(node)?, node))) {
            groups.entry(key).or_default().push(node);
        }
        groups
    }
}

/// A pool for the rollout file. It must be valid with no other field than its config.
#[derive(Clone, Debug, Serialize)]
pub struct FoundPool {
    name: String,
    config: Value,
    nodes: Vec<String>,
    note: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    example: Value,
}

impl FoundPool {
    /// The host makes a DNS label of `name`, and drops a pool that has no nodes.
    pub fn new<'a>(name: &str, config: Value, nodes: impl IntoIterator<Item = &'a Node>) -> Self {
        let nodes = nodes.into_iter().map(|node| node.metadata.name.clone()).collect();
        Self { name: name.to_owned(), config, nodes, note: String::new(), example: Value::Null }
    }

    /// Adds comments: what makes the nodes outdated, and an object with fields that the pool could have, such as a `target`.
    #[must_use]
    pub fn advise(self, note: &str, example: Value) -> Self {
        Self { note: note.to_owned(), example, ..self }
    }
}
