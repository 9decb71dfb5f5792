//! Which pods fit which nodes, and which labels a selector matches.

use serde::{Deserialize, Serialize};

use super::{Labels, Node, Shareable, Taint};

/// The part of a pod's spec that decides which nodes it may run on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Placement {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub node_selector: Labels,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Affinity>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Affinity {
    pub node_affinity: NodeAffinity,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution", skip_serializing_if = "Option::is_none")]
    pub required: Option<NodeSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeSelector {
    pub node_selector_terms: Vec<NodeSelectorTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeSelectorTerm {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_fields: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LabelSelector {
    pub match_labels: Labels,
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirement {
    pub key: String,
    pub operator: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Toleration {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub operator: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub effect: String,
    #[serde(rename = "tolerationSeconds", skip_serializing_if = "Option::is_none")]
    pub seconds: Option<i64>,
}

impl Shareable for Placement {
    const EMPTY: &'static Self = &Self { node_selector: Labels::new(), affinity: None, tolerations: Vec::new() };
}

impl Placement {
    /// Whether the node's labels and lasting taints admit the pod.
    pub fn fits(&self, node: &Node) -> bool {
        self.selects(node) && self.untolerated(node).is_none()
    }

    pub fn has_selectors(&self) -> bool {
        !self.node_selector.is_empty() || self.required().is_some()
    }

    pub fn selects(&self, node: &Node) -> bool {
        contains_all(&node.metadata.labels, &self.node_selector) && self.required().is_none_or(|it| it.picks(node))
    }

    /// Returns a taint that keeps the pod off the node. It ignores temporary taints: noderoll's own, and those under
    /// `node.kubernetes.io/`, which mirror a condition or a cordon.
    pub fn untolerated<'n>(&self, node: &'n Node) -> Option<&'n Taint> {
        let is_transient = |key: &str| key.starts_with("node.kubernetes.io/") || key.starts_with("noderoll.dev/");
        node.spec
            .taints
            .iter()
            .find(|it| it.effect != "PreferNoSchedule" && !is_transient(&it.key) && !self.tolerates(it))
    }

    /// The keys of the labels that it selects nodes by.
    pub fn label_keys(&self) -> impl Iterator<Item = &String> {
        let terms = self.required().into_iter().flat_map(|selector| &selector.node_selector_terms);
        self.node_selector.keys().chain(terms.flat_map(|term| &term.match_expressions).map(|it| &it.key))
    }

    fn required(&self) -> Option<&NodeSelector> {
        self.affinity.as_ref()?.node_affinity.required.as_ref()
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.covers(taint))
    }

    pub fn tolerates_for_good(&self, taint: &Taint) -> bool {
        self.tolerates(taint) && self.tolerations.iter().all(|it| !it.covers(taint) || it.seconds.is_none())
    }
}

impl NodeSelector {
    pub fn picks(&self, node: &Node) -> bool {
        self.node_selector_terms.iter().any(|term| term.picks(node))
    }

    /// Returns the nodes that it selects by name. Drivers for local disks have labels of their own for that.
    pub fn hosts(&self) -> impl Iterator<Item = &String> {
        let is_a_name =
            |key: &str| matches!(key.rsplit('/').next(), Some("hostname" | "nodename" | "node" | "metadata.name"));
        let terms = self.node_selector_terms.iter();
        let requirements = terms.flat_map(|term| term.match_expressions.iter().chain(&term.match_fields));
        requirements.filter(move |it| it.operator == "In" && is_a_name(&it.key)).flat_map(|it| &it.values)
    }
}

impl NodeSelectorTerm {
    fn picks(&self, node: &Node) -> bool {
        // An empty term matches no node, and the name is the only field that a term can test.
        !(self.match_expressions.is_empty() && self.match_fields.is_empty())
            && self.match_expressions.iter().all(|it| it.accepts(node.metadata.labels.get(&it.key)))
            && self.match_fields.iter().all(|it| it.accepts(Some(&node.metadata.name)))
    }
}

impl LabelSelector {
    pub fn picks(&self, labels: &Labels) -> bool {
        contains_all(labels, &self.match_labels)
            && self.match_expressions.iter().all(|it| it.accepts(labels.get(&it.key)))
    }
}

impl Requirement {
    fn accepts(&self, value: Option<&String>) -> bool {
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let numbers = || number(value).zip(number(self.values.first()));
        match self.operator.as_str() {
            "In" => value.is_some_and(|value| self.values.contains(value)),
            "NotIn" => value.is_none_or(|value| !self.values.contains(value)),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
            _ => false,
        }
    }
}

impl Toleration {
    fn covers(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
            && (self.operator == "Exists" || self.value == taint.value)
    }
}

fn contains_all(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}
