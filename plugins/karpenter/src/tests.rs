use noderoll_sdk::testing::{from_json, json};
use serde_json::Value;

use crate::budgets::Change;
use crate::listing::difference;
use crate::node_class::Target;
use crate::objects::{Claim, HASH, HASH_VERSION, NodePool};
use crate::spare::{Likeness, claim};

const TYPE: &str = "node.kubernetes.io/instance-type";

fn node_pool(requirements: Value, budgets: Value, added: Option<&str>) -> NodePool {
    let mut annotations = json!({HASH: "2", HASH_VERSION: "v3"});
    added.into_iter().for_each(|reasons| annotations["noderoll.dev/budgets"] = reasons.into());
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "blue"});
    let template = json!({"spec": {"nodeClassRef": class, "requirements": requirements}});
    let spec = json!({"template": template, "disruption": {"budgets": budgets}});
    from_json(json!({"metadata": {"name": "general", "annotations": annotations}, "spec": spec}))
}

fn old(class: &str, hash: &str, drift: Option<&str>) -> Claim {
    let labels = json!({TYPE: "m5.large", "kubernetes.io/arch": "amd64", "team": "b"});
    let conditions = Vec::from_iter(drift.map(|it| json!({"type": "Drifted", "status": "True", "reason": it})));
    from_json(json!({
        "metadata": {"name": "old", "labels": labels, "annotations": {HASH: hash, HASH_VERSION: "v3"}},
        "spec": {"nodeClassRef": {"name": class}},
        "status": {"conditions": conditions, "allocatable": {"cpu": "2", "pods": "29", "nvidia.com/gpu": "0"}},
    }))
}

#[test]
fn hashes_count_before_a_condition_that_lags() {
    let pool = node_pool(json!([]), json!([]), None);
    let why = |claim, target: Option<&str>| {
        difference(&claim, &pool, target.map(|it| Target { node_class: it.into() }).as_ref())
    };
    assert_eq!(why(old("blue", "1", None), None).unwrap(), "drifted: NodePoolDrifted");
    assert_eq!(why(old("blue", "2", Some("NodePoolDrifted")), None), None);
    assert_eq!(why(old("blue", "2", Some("AMIDrift")), None).unwrap(), "drifted: AMIDrift");
    assert_eq!(why(old("blue", "2", None), Some("green")).unwrap(), "NodeClass blue, not green");
    // In a rollback, before the pool is back at its NodeClass.
    assert_eq!(why(old("green", "1", Some("NodePoolDrifted")), Some("green")), None);
}

#[test]
fn only_budgets_of_noderolls_own_are_added_and_taken_away() {
    let zero = |reason| json!({"nodes": "0", "reasons": [reason]});
    let nightly = json!({"nodes": "0", "schedule": "@daily", "duration": "1h"});
    let blocked = |budgets, added, reasons: &[&str]| {
        let change = Change::to_block(&node_pool(json!([]), budgets, added), reasons);
        (change.disruption["budgets"].clone(), change.annotations["noderoll.dev/budgets"].clone())
    };
    assert_eq!(blocked(json!([nightly]), None, &["Drifted"]), (json!([nightly, zero("Drifted")]), json!("Drifted")));
    assert_eq!(blocked(json!([{"nodes": "0%"}]), None, &["Drifted"]), (json!([{"nodes": "0%"}]), Value::Null));
    let both = json!([zero("Drifted"), zero("Underutilized")]);
    assert_eq!(blocked(both, Some("Underutilized"), &[]), (json!([zero("Drifted")]), Value::Null));
}

#[test]
fn a_spare_keeps_what_the_template_still_allows_of_its_model() {
    let spare = |types: Value, likeness| {
        let requirements = json!([
            {"key": TYPE, "operator": "In", "values": types, "minValues": 1},
            {"key": "team", "operator": "In", "values": ["a", "b"]},
        ]);
        claim("new", &node_pool(requirements, json!([]), None), Some(&old("blue", "1", None)), None, likeness)
    };
    let names_the_type = |it: &Value| {
        it["spec"]["requirements"].as_array().unwrap()[2..].iter().any(|it| it["values"] == json!(["m5.large"]))
    };

    let same = spare(json!(["m5.large", "m6i.large"]), Likeness::SameMachine);
    assert!(names_the_type(&same) && same["spec"]["resources"].is_null() && !same.to_string().contains("minValues"));
    assert_eq!(
        same["metadata"]["labels"],
        json!({"team": "b", "karpenter.sh/nodepool": "general", "karpenter.k8s.aws/ec2nodeclass": "blue"})
    );
    assert_eq!(same["metadata"]["annotations"][HASH], "2");
    for other in [spare(json!(["m6i.large"]), Likeness::SameMachine), spare(json!(["m5.large"]), Likeness::AsLarge)] {
        assert!(!names_the_type(&other));
        assert_eq!(other["spec"]["resources"], json!({"requests": {"cpu": "2"}}));
    }
}
