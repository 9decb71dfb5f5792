use super::*;

/// Returns the config or pool field at which the plugin rejects these changes.
fn rejected_field(changes: Value, pool: Value) -> String {
    let mut config = config(SETS);
    crate::groups::merge(&mut config, changes);
    let error = FakeHost::<ClusterApi>::for_pool(config, pool).err().expect("it was accepted");
    error.field.or(error.pool_field).unwrap_or(error.message)
}

fn agent() -> Value {
    json!({"agent": {"preset": "machine-config-daemon"}})
}

#[test]
fn a_bad_config_is_refused_at_its_field() {
    for (changes, field) in [
        (json!({"namespace": "*"}), "namespace"),
        (json!({"cluster": "a,b"}), "cluster"),
        (json!({"groups": ["workers", ""]}), "groups[1]"),
        (json!({"labels": {"a": "b"}}), "labels"),
        (json!({"kind": "MachinePool"}), "kind"),
        (json!({"update": agent()}), "update"),
    ] {
        assert_eq!(rejected_field(changes, json!({})), field);
    }
}

#[test]
fn a_bad_target_is_refused_at_its_field() {
    let copy = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "MetalMachine", "name": "a"});
    for (version, target, field) in [
        (Some("v1.34"), json!({}), "version"),
        (None, json!({"version": "latest"}), "target.version"),
        (Some("v1.3"), json!({"version": "v1.34.3"}), "target.version"),
        (None, json!({"bootstrap": {}}), "target.bootstrap"),
        (None, json!({"bootstrap": {"dataSecretName": "A"}}), "target.bootstrap.dataSecretName"),
        (None, json!({"infrastructureRef": copy}), "target.infrastructureRef.kind"),
        (None, json!({"node": {"name": "a"}}), "target.node"),
    ] {
        assert_eq!(rejected_field(json!({}), json!({"version": version, "target": target})), field);
    }
}

#[test]
fn in_place_needs_a_machine_set_a_method_and_a_target() {
    let pool = json!({"strategy": "in-place", "target": {"node": {"name": "a"}}});
    assert_eq!(rejected_field(json!({"kind": "MachineDeployment", "update": agent()}), pool.clone()), "strategy");
    assert_eq!(rejected_field(json!({}), pool), "strategy");
    assert_eq!(rejected_field(json!({"update": agent()}), json!({"strategy": "in-place"})), "strategy");
    assert_eq!(
        rejected_field(json!({"update": agent()}), json!({"strategy": "in-place", "target": {}})),
        "target.node.name"
    );
}

#[test]
fn the_identity_has_the_version_and_none_of_the_pools_other_fields() {
    let identity =
        |pool: Value| FakeHost::<ClusterApi>::for_pool(config(SETS), pool).unwrap().resolve(REVISION).unwrap();
    let plain = identity(json!({"target": {"version": "v1.34.3"}}));
    let with_other_fields = json!({
        "version": "1.34.3",
        "size": {"min": 1, "max": 2},
        "nodeLabels": {"a": "b"},
        "drainTimeoutSeconds": 60,
        "target": {},
    });
    assert_eq!(identity(with_other_fields), plain);
    assert_eq!(identity(json!({"version": "v1.34", "target": {"version": "v1.34.3"}})), plain);
    assert_ne!(identity(json!({"version": "v1.34.4", "target": {}})), plain);
}

#[test]
fn a_replace_may_write_only_to_the_management_cluster_and_delete_only_machines() {
    let config = json!({"endpoint": "management", "namespace": "fleet", "cluster": "prod", "groups": ["workers"]});
    let needs = FakeHost::<ClusterApi>::for_pool(config, json!({})).unwrap().needs();
    let rule = |method, path| format!("{method} /apis/cluster.x-k8s.io/v1beta2/namespaces/fleet/{path}");
    let mut read =
        ["clusters/prod", DEPLOYMENTS, SETS, MACHINES, "machinedrainrules"].map(|it| rule("GET", it)).to_vec();
    read.push("GET /apis/bootstrap.cluster.x-k8s.io/v1beta2/namespaces/fleet/kubeadmconfigtemplates/*".into());
    let write = [rule("PATCH", "machinedeployments/*"), rule("PATCH", "machinesets/*"), rule("DELETE", "machines/*")];
    assert_eq!(needs, json!({"grants": {"management": {"read": read, "write": write}}}));
}
