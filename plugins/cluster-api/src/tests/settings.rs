use noderoll_sdk::provider::Bounds;

use super::*;
use crate::objects::key;

/// Updates the group for this pool, and gives its template.
fn update_for(rig: &Rig, pool: Value) -> Value {
    let rig = rig.with_pool(pool);
    assert_eq!(rig.codes(), ["needs-update"]);
    rig.update().unwrap();
    assert_eq!(rig.codes(), [""; 0]);
    rig.root()["spec"]["template"].take()
}

#[test]
fn a_target_reaches_the_template_and_touches_no_machine() {
    for plural in [DEPLOYMENTS, SETS] {
        let rig = Rig::with_three_templates(plural);
        let config =
            json!({"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfigTemplate", "name": "config-2"});
        let pool =
            json!({"version": "1.34.3", "drainTimeoutSeconds": 900, "target": {"bootstrap": {"configRef": config}}});
        let expected = json!({
            "clusterName": "prod",
            "version": "v1.34.3",
            "bootstrap": {"configRef": config},
            "infrastructureRef": infrastructure("image-3"),
        });
        assert_eq!(update_for(&rig, pool)["spec"], expected);
        rig.assert_outcome(6, &[], 0);
    }
}

#[test]
fn a_pool_that_asks_for_nothing_changes_nothing() {
    let rig = Rig::new(DEPLOYMENTS, 1).with_pool(json!({"version": "v1.34", "drainTimeoutSeconds": 900}));
    rig.cluster().annotate(DEPLOYMENTS, "workers", key::AUTOSCALER_MIN, Some("1"));
    rig.cluster().annotate(DEPLOYMENTS, "workers", key::AUTOSCALER_MAX, Some("5"));
    let before = rig.root();
    rig.update().unwrap();
    assert_eq!((rig.codes(), rig.root()), (vec![], before));
    assert_eq!(rig.group().autoscaling, Some(Bounds::new(1, 5)));
}

#[test]
fn labels_and_taints_are_added_and_removed_without_touching_those_of_others() {
    let rig = Rig::new(DEPLOYMENTS, 1);
    let theirs = json!({"key": "boot", "effect": "NoSchedule", "propagation": "OnInitialization"});
    rig.cluster().edit_template(DEPLOYMENTS, "workers", json!({"taints": [theirs]}));
    let before = rig.root();
    let taint = json!({"key": "gpu", "value": "a100", "effect": "NoSchedule"});

    let template = update_for(&rig, json!({"nodeLabels": {"team": "ml", "pool": "workers"}, "nodeTaints": [taint]}));
    assert_eq!(template["metadata"]["labels"]["team"], "ml");
    let ours = json!({"key": "gpu", "value": "a100", "effect": "NoSchedule", "propagation": "Always"});
    assert_eq!(template["spec"]["taints"], json!([theirs, ours]));
    rig.cluster().settle();
    assert_eq!(rig.outdated(), [None]);

    assert_eq!(update_for(&rig, json!({})), before["spec"]["template"]);
    assert_eq!(rig.root()["metadata"]["annotations"], json!({}));
}

#[test]
fn a_no_execute_taint_applies_only_to_new_nodes() {
    let rig = Rig::new(DEPLOYMENTS, 1);
    let theirs = json!({"key": "edge", "effect": "NoExecute", "propagation": "Always"});
    rig.cluster().edit_template(DEPLOYMENTS, "workers", json!({"taints": [theirs]}));
    let taints = ["edge", "gpu"].map(|key| json!({"key": key, "effect": "NoExecute"}));

    let ours = json!({"key": "gpu", "effect": "NoExecute", "propagation": "OnInitialization"});
    assert_eq!(update_for(&rig, json!({"nodeTaints": taints}))["spec"]["taints"], json!([theirs, ours]));
    assert_eq!(update_for(&rig, json!({}))["spec"]["taints"], json!([theirs]));
}

#[test]
fn removing_the_last_taint_removes_the_list() {
    let rig = Rig::new(SETS, 1);
    update_for(&rig, json!({"nodeTaints": [{"key": "gpu", "effect": "NoExecute"}]}));
    assert_eq!(update_for(&rig, json!({}))["spec"].get("taints"), None);
}

#[test]
fn an_api_without_taints_is_an_error_rather_than_an_endless_update() {
    let rig = Rig::new(SETS, 1).with_pool(json!({"nodeTaints": [{"key": "gpu", "effect": "NoExecute"}]}));
    rig.cluster().drops_taints = true;
    let error = rig.update().unwrap_err();
    assert!(error.kind == ErrorKind::Failed && error.message.contains("Cluster API 1.12"), "{error}");
}

#[test]
fn cluster_api_is_given_a_drain_timeout_only_if_the_pool_forces_its_own_drains() {
    for (on_timeout, written) in [("stop", Value::Null), ("skip", Value::Null), ("force", json!(900))] {
        let pool = json!({"drainTimeoutSeconds": 900, "drainOnTimeout": on_timeout, "target": {"version": "v1.34.3"}});
        assert_eq!(update_for(&Rig::new(DEPLOYMENTS, 1), pool)["spec"]["deletion"]["nodeDrainTimeoutSeconds"], written);
    }
}

#[test]
fn the_autoscalers_range_follows_the_size_and_a_fixed_one_only_replaces_another() {
    let (rig, fixed) = (Rig::new(DEPLOYMENTS, 1), json!({"size": {"min": 3, "max": 3}}));
    assert_eq!(rig.with_pool(fixed.clone()).codes(), [""; 0]);

    update_for(&rig, json!({"size": {"min": 2, "max": 9}}));
    assert_eq!((rig.group().autoscaling, rig.group().size), (Some(Bounds::new(2, 9)), 1));
    assert!(rig.group().findings.contains(&Finding::scales_in_old_first()));

    update_for(&rig, fixed);
    assert_eq!(rig.root()["metadata"]["annotations"], json!({key::AUTOSCALER_MIN: "3", key::AUTOSCALER_MAX: "3"}));
    assert_eq!(rig.group().autoscaling, None);
}
