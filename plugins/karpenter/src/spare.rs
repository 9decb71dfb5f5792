//! The NodeClaim of a spare: the NodePool's template, as Karpenter itself would fill it in, narrowed to be like the node
//! that it replaces.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::objects::{Claim, HASH, HASH_VERSION, Labels, NodePool, POOL_LABEL, ZONE_LABEL};

/// The name of the claim that a spare is for.
pub const REPLACES: &str = "noderoll.dev/replaces";
const ARCHITECTURE: &str = "kubernetes.io/arch";
const MACHINE: [&str; 2] = ["node.kubernetes.io/instance-type", "karpenter.sh/capacity-type"];
/// How the labels start whose values follow from the machine. Karpenter sets those at the launch.
const WELL_KNOWN: [&str; 8] = [
    "beta.kubernetes.io/",
    "eks.amazonaws.com/",
    "failure-domain.",
    "karpenter.",
    "kubernetes.azure.com/",
    "kubernetes.io/",
    "node.kubernetes.io/",
    "topology.",
];

/// How closely a spare is to match.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Likeness {
    SameMachine,
    /// Any machine that the NodePool allows, with at least as much room.
    AsLarge,
}

pub fn claim(name: &str, node_pool: &NodePool, like: Option<&Claim>, zone: Option<&str>, likeness: Likeness) -> Value {
    let template = &node_pool.spec["template"];
    let mut requirements = template["spec"]["requirements"].as_array().cloned().unwrap_or_default();
    // These say how many kinds of machine the scheduler must leave open, and a spare asks for one.
    requirements.iter_mut().filter_map(Value::as_object_mut).for_each(|it| drop(it.remove("minValues")));
    let labels = labels(node_pool, &requirements, like);
    let machine = MACHINE.into_iter().filter(|_| likeness == Likeness::SameMachine).chain([ARCHITECTURE]);
    let kept = machine.filter_map(|key| Some((key, like?.label(key)?))).chain(zone.map(|zone| (ZONE_LABEL, zone)));
    let kept = kept.filter(|(key, value)| !labels.contains_key(*key) && allows(&requirements, key, value));
    // Karpenter for AWS before 1.0.9 refuses a requirement on the NodeClass's label.
    let required = labels.iter().filter(|(key, _)| !key.ends_with("nodeclass"));
    let fixed = required.map(|(key, value)| (key.as_str(), value.as_str())).chain(kept);
    let fixed: Vec<_> = fixed.map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]})).collect();
    let has_one_type = fixed.iter().any(|it| it["key"] == MACHINE[0]);
    requirements.extend(fixed);

    let mut spec = template["spec"].as_object().cloned().unwrap_or_default();
    spec.insert("requirements".to_owned(), requirements.into());
    spec.extend(like.filter(|_| !has_one_type).map(|it| ("resources".to_owned(), json!({"requests": room(it)}))));

    let mut annotations = Labels::deserialize(&template["metadata"]["annotations"]).unwrap_or_default();
    annotations.extend(
        [HASH, HASH_VERSION].into_iter().filter_map(|key| Some((key.into(), node_pool.annotation(key)?.into()))),
    );
    annotations.extend(like.map(|it| (REPLACES.to_owned(), it.name().to_owned())));
    let owner = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": node_pool.name(), "uid": node_pool.metadata.uid});
    let metadata = json!({"name": name, "labels": labels, "annotations": annotations, "ownerReferences": [owner]});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata, "spec": spec})
}

/// The template's labels, and a value for each label of the user's own that the requirements leave open. Karpenter takes a
/// claim without one for drifted.
fn labels(node_pool: &NodePool, requirements: &[Value], like: Option<&Claim>) -> Labels {
    let (template, mut labels) = (&node_pool.spec["template"], Labels::new());
    for requirement in requirements.iter().filter(|it| it["operator"] != "DoesNotExist") {
        let Some(key) = requirement["key"].as_str().filter(|key| !WELL_KNOWN.iter().any(|it| key.starts_with(it)))
        else {
            continue;
        };
        let listed = requirement["values"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut values = like.and_then(|it| it.label(key)).into_iter().chain(listed).chain(["spare"]);
        labels.extend(values.find(|it| allows(requirements, key, it)).map(|it| (key.to_owned(), it.to_owned())));
    }
    labels.extend(Labels::deserialize(&template["metadata"]["labels"]).unwrap_or_default());
    let class = |key: &str| template["spec"]["nodeClassRef"][key].as_str().unwrap_or_default();
    labels.insert(format!("{}/{}", class("group"), class("kind").to_lowercase()), class("name").to_owned());
    labels.insert(POOL_LABEL.to_owned(), node_pool.name().to_owned());
    labels
}

fn allows(requirements: &[Value], key: &str, value: &str) -> bool {
    requirements.iter().filter(|it| it["key"] == key).all(|it| {
        let is_listed = it["values"].as_array().is_some_and(|values| values.iter().any(|it| it == value));
        let bound = it["values"][0].as_str().and_then(|it| it.parse::<i64>().ok());
        let order = value.parse::<i64>().ok().zip(bound).map(|(value, bound)| value.cmp(&bound));
        match it["operator"].as_str().unwrap_or_default() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => true,
            "Gt" => order.is_some_and(Ordering::is_gt),
            "Gte" => order.is_some_and(Ordering::is_ge),
            "Lt" => order.is_some_and(Ordering::is_lt),
            "Lte" => order.is_some_and(Ordering::is_le),
            _ => false,
        }
    })
}

/// What the node offers of processors, memory and devices. Without a request, Karpenter would launch its cheapest machine.
fn room(claim: &Claim) -> Labels {
    let is_counted = |key: &str| matches!(key, "cpu" | "memory") || (key.contains('/') && !key.starts_with("vpc."));
    let offered = claim.status.allocatable.iter().filter(|(key, amount)| is_counted(key) && *amount != "0");
    offered.map(|(key, amount)| (key.clone(), amount.clone())).collect()
}
