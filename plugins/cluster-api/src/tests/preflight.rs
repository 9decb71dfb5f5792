use super::*;

/// The codes of the findings, with `!` after those that block.
fn codes(rig: &Rig) -> Vec<String> {
    rig.preflight().into_iter().map(|finding| finding.code + if finding.blocking { "!" } else { "" }).collect()
}

fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

#[test]
fn what_the_target_names_must_exist_and_a_role_that_may_not_look_is_warned() {
    let target = json!({"infrastructureRef": infrastructure("image-2"), "bootstrap": {"dataSecretName": "join-2"}});
    let rig = Rig::new(DEPLOYMENTS, 1).with_pool(json!({"target": target}));
    assert_eq!(codes(&rig), ["template-missing!"; 2]);
    rig.cluster().create("metalmachinetemplates", named("image-2"));
    rig.cluster().create("secrets", named("join-2"));
    assert_eq!(codes(&rig), [""; 0]);
    rig.cluster().forbidden = vec!["secrets", "machinedrainrules"];
    assert_eq!(codes(&rig), ["missing-permission"; 2]);
}

/// Workers at v1.33.0 that kubeadm joins, under a control plane at v1.34.3.
fn lagging() -> Rig {
    let rig = Rig::new(DEPLOYMENTS, 0);
    let template = json!({"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfigTemplate", "name": "join"});
    let bootstrap = json!({"bootstrap": {"configRef": template, "dataSecretName": null}});
    rig.cluster().edit_template(DEPLOYMENTS, "workers", bootstrap);
    let labels = json!({"cluster.x-k8s.io/cluster-name": "prod", "cluster.x-k8s.io/control-plane": ""});
    let spec = json!({"version": "v1.34.3", "infrastructureRef": infrastructure("image-1")});
    rig.cluster().create(MACHINES, json!({"metadata": {"name": "server", "labels": labels}, "spec": spec}));
    rig
}

#[test]
fn kubeadm_needs_the_control_planes_minor_version_for_a_rollout_and_for_a_rollback() {
    let rig = lagging();
    let earlier = |rig: &Rig| rig.host.call(|plugin| plugin.template_of(rig.host.pool(), "workers", None)).unwrap();
    assert_eq!(codes(&rig), ["kubeadm-skew!"]);
    let upgrade = rig.with_pool(json!({"target": {"version": "v1.34.0"}}));
    assert_eq!((codes(&upgrade), earlier(&upgrade)), (vec![], None));

    let skip = json!({"machineset.cluster.x-k8s.io/skip-preflight-checks": "ControlPlaneIsStable, KubeadmVersionSkew"});
    rig.cluster().create("kubeadmconfigtemplates", json!({"metadata": {"name": "join", "annotations": skip}}));
    assert!(codes(&rig).is_empty() && earlier(&upgrade).is_some());
}

#[test]
fn a_pre_drain_hook_blocks_until_the_config_accepts_it() {
    let rig = Rig::new(DEPLOYMENTS, 1);
    let machine = rig.cluster().machines().remove(0);
    rig.cluster().annotate(MACHINES, &machine, "pre-drain.delete.hook.machine.cluster.x-k8s.io/migrate", Some("db"));
    assert_eq!(codes(&rig), ["pre-drain-hook!"]);
    let mut accepting = config(DEPLOYMENTS);
    accepting["ignorePreDrainHooks"] = json!(true);
    assert_eq!(codes(&rig.with(accepting, json!({}))), [""; 0]);
}

#[test]
fn a_swap_must_not_lose_the_health_check() {
    let rig = Rig::new(DEPLOYMENTS, 1).with_pool(json!({"strategy": "swap", "target": {"version": "v1.34.3"}}));
    let add_check = |name: &str, labels: Value| {
        let spec = json!({"clusterName": "prod", "selector": {"matchLabels": labels}});
        rig.cluster().create("machinehealthchecks", json!({"metadata": {"name": name}, "spec": spec}));
    };
    add_check("by-name", json!({"cluster.x-k8s.io/deployment-name": "workers"}));
    assert_eq!(codes(&rig), ["not-carried-over!"]);
    add_check("by-label", json!({"pool": "workers"}));
    assert_eq!(codes(&rig), [""; 0]);
}

#[test]
fn a_gitops_tool_that_sets_the_replicas_is_reported() {
    let rig = Rig::new(DEPLOYMENTS, 1);
    for (field, expected) in [("f:template", vec![]), ("f:replicas", vec!["gitops"])] {
        let managed = json!([{"manager": "kustomize-controller", "fieldsV1": {"f:spec": {field: {}}}}]);
        rig.cluster().patch(DEPLOYMENTS, "workers", json!({"metadata": {"managedFields": managed}}));
        assert_eq!(codes(&rig), expected);
    }
}

#[test]
fn first_taints_and_a_sets_own_secret_are_reported() {
    let rig = Rig::new(SETS, 1).with_pool(json!({"nodeTaints": [{"key": "gpu", "effect": "NoSchedule"}]}));
    assert_eq!(codes(&rig), ["taints-gate", "secret-unseen"]);
}

#[test]
fn only_the_groups_own_machines_are_listed_and_once_a_second_at_most() {
    let rig = Rig::new(DEPLOYMENTS, 1);
    assert!(rig.group().findings.contains(&Finding::poll_interval(std::time::Duration::from_secs(1))));
    let listing = rig.host.take_requests().into_iter().find(|it| it.path().ends_with("/machines")).unwrap();
    assert!(listing.path_and_query.ends_with("pool%3Dworkers"), "{}", listing.path_and_query);
}
