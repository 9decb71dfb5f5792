use super::*;

fn blockers(rig: &Rig) -> Vec<String> {
    rig.findings().into_iter().filter(|finding| finding.blocking).map(|finding| finding.message).collect()
}

fn preflight(rig: &Rig) -> Vec<String> {
    rig.preflight().into_iter().map(|finding| finding.message).collect()
}

#[test]
fn a_pause_or_rolling_update_blocks_the_rollout_and_each_write() {
    let set = name(&Rig::new(DEPLOYMENTS, 1).cluster().all(SETS)[0]);
    let (annotated, paused) = (json!({"metadata": {"annotations": {PAUSED: ""}}}), json!({"spec": {"paused": true}}));
    let rolling = json!({"spec": {"rollout": {"strategy": {"type": "RollingUpdate"}}}});
    for (plural, name, change, message) in [
        (DEPLOYMENTS, "workers", &annotated, "MachineDeployment workers is paused"),
        (DEPLOYMENTS, "workers", &paused, "MachineDeployment workers is paused"),
        (SETS, &set, &annotated, &format!("MachineSet {set} is paused")),
        ("clusters", "prod", &paused, "Cluster prod is paused"),
        (
            DEPLOYMENTS,
            "workers",
            &rolling,
            "MachineDeployment workers replaces its Machines by itself, under RollingUpdate",
        ),
    ] {
        let rig = Rig::new(DEPLOYMENTS, 1).with_pool(json!({"target": {"version": "v1.34.3"}}));
        rig.cluster().patch(plural, name, change.clone());
        assert_eq!(blockers(&rig), [message]);
        for refusal in [rig.drive(&resize(1, 2)), rig.drive(&shrink(&rig.ids()[0])), rig.update()] {
            assert!(refusal.unwrap_err().message.starts_with(message));
        }
        assert!(rig.host.take_requests().iter().all(|request| request.method == "GET"));
    }
}

#[test]
fn a_cluster_class_blocks_only_what_it_would_undo() {
    let rig = Rig::new(DEPLOYMENTS, 1);
    let labels = json!({"topology.cluster.x-k8s.io/owned": "", "topology.cluster.x-k8s.io/deployment-name": "md-0"});
    rig.cluster().patch(DEPLOYMENTS, "workers", json!({"metadata": {"labels": labels}}));
    let set_topology = |workers: Value| {
        rig.cluster().patch(
            "clusters",
            "prod",
            json!({"spec": {"topology": {"workers": {"machineDeployments": workers}}}}),
        );
    };
    set_topology(json!([{"name": "md-0"}, {"name": "md-1", "replicas": 2}]));
    assert_eq!((rig.codes(), blockers(&rig)), (vec!["cluster-class".into()], vec![]));

    let target = json!({"version": "v1.34.3"});
    assert!(blockers(&rig.with_pool(json!({"target": target})))[0].ends_with("would undo changes to its template"));
    assert!(
        blockers(&rig.with_pool(json!({"target": target, "strategy": "swap"})))[0].ends_with("would create it again")
    );
    set_topology(json!([{"name": "md-0", "replicas": 1}]));
    assert!(blockers(&rig)[0].ends_with("would undo a surge by deleting Machines"));
}

#[test]
fn problems_are_reported_with_cluster_apis_own_messages() {
    let rig = Rig::new(SETS, 1);
    let conditions = json!([
        {"type": "MachinesReady", "status": "False", "message": "* Machine a:\n  * NodeHealthy: no disk"},
        {"type": "ScalingUp", "status": "True", "message": "Scaling up is blocked because:\n* it is upgrading"},
    ]);
    rig.cluster().patch(SETS, "workers", json!({"status": {"conditions": conditions}}));
    let messages: Vec<_> = rig.findings().into_iter().map(|finding| (finding.blocking, finding.message)).collect();
    assert_eq!(
        messages,
        [
            (false, "MachineSet workers has Machines that are not ready: Machine a: NodeHealthy: no disk".into()),
            (false, "MachineSet workers: Scaling up is blocked because: it is upgrading".into()),
        ]
    );
}

fn block_scale_up(rig: &Rig, plural: &str, name: &str, status: &str, message: &str) {
    let mut cluster = rig.cluster();
    let condition = json!({
        "type": "ScalingUp",
        "status": status,
        "message": message,
        "lastTransitionTime": "2027-01-04T09:00:00Z",
        "observedGeneration": cluster.find(plural, name).unwrap()["metadata"]["generation"],
    });
    cluster.patch(plural, name, json!({"status": {"conditions": [condition]}}));
}

const NO_TEMPLATE: &str = "Scaling up would be blocked because MetalMachineTemplate does not exist";

#[test]
fn a_missing_template_or_version_skew_rejects_a_launch() {
    let rig = Rig::new(DEPLOYMENTS, 1);
    let set = name(&rig.cluster().all(SETS)[0]);
    for (cause, code) in [
        ("MetalMachineTemplate does not exist", "launch-rejected"),
        ("its version and the ControlPlane's do not conform to kubeadm version skew policy", "launch-rejected"),
        ("KubeadmControlPlane fleet/prod is upgrading", "cannot-grow"),
    ] {
        block_scale_up(&rig, SETS, &set, "True", &format!("Scaling up from 1 to 2 replicas is blocked: {cause}"));
        let [finding] = &rig.findings()[..] else { panic!("not one finding") };
        let at = "2027-01-04T09:00:01Z".parse().ok().filter(|_| code == "launch-rejected");
        assert_eq!((&*finding.code, finding.at, finding.message.ends_with(cause)), (code, at, true));
    }
}

#[test]
fn an_old_sets_missing_template_is_not_reported() {
    let rig = Rig::with_three_templates(DEPLOYMENTS);
    let sets = rig.cluster().all(SETS);
    block_scale_up(&rig, SETS, &name(&sets[0]), "False", NO_TEMPLATE);
    assert_eq!(rig.codes(), [""; 0]);
    block_scale_up(&rig, SETS, &name(&sets[2]), "False", NO_TEMPLATE);
    assert_eq!(rig.codes(), ["cannot-grow"]);
}

#[test]
fn no_machine_is_deleted_if_the_template_for_its_replacement_is_missing() {
    let rig = Rig::new(DEPLOYMENTS, 1);
    let victim = &rig.ids()[0];
    let remove: Call<'_> = &|plugin, pool, op| plugin.remove_instance(pool, "workers", victim, false, op);
    let set_image = |image| {
        rig.cluster().edit_template(DEPLOYMENTS, "workers", json!({"infrastructureRef": infrastructure(image)}));
        assert_ne!(rig.step(&mut operation(), remove).unwrap(), Progress::Done);
    };
    set_image("typo");
    block_scale_up(&rig, DEPLOYMENTS, "workers", "False", NO_TEMPLATE);
    let error = rig.step(&mut operation(), remove).unwrap_err();
    assert!(error.kind == ErrorKind::Failed && error.message.contains(NO_TEMPLATE), "{error}");

    set_image("image-2");
    rig.drive(remove).unwrap();
    rig.assert_outcome(1, &[victim], 2);
    assert_eq!(rig.outdated(), [None]);
}

#[test]
fn a_provisioning_failure_is_distinguished_from_progress() {
    let rig = Rig::new(SETS, 1);
    let name = rig.cluster().machines().remove(0);
    let report = |reason: &str, node: Value| {
        let time = "2027-01-04T09:00:00Z";
        let condition = json!({
            "type": "InfrastructureReady",
            "status": "False",
            "reason": reason,
            "message": "no m5.large left",
            "lastTransitionTime": time,
        });
        rig.cluster().patch(MACHINES, &name, json!({"status": {"nodeRef": node, "conditions": [condition]}}));
        (
            rig.group().instances[0].state,
            rig.findings().pop().map(|it| (it.code, it.message, it.at == "2027-01-04T09:00:01Z".parse().ok())),
        )
    };
    assert_eq!(report("WaitingForBootstrapData", Value::Null), (State::Starting, None));
    let finding = ("launch-failed".into(), format!("Machine {name}: no m5.large left"), true);
    assert_eq!(report("InstanceProvisionFailed", Value::Null), (State::Starting, Some(finding)));
    assert_eq!(report("LoadBalancerFailed", json!({"name": name})), (State::Running, None));
}

#[test]
fn only_an_error_of_configuration_or_a_terminal_one_that_is_not_about_capacity_rejects_a_launch() {
    let retried = |message: &str| {
        let condition =
            json!({"type": "InfrastructureReady", "status": "False", "reason": "ProvisionFailed", "message": message});
        json!({"conditions": [condition]})
    };
    let terminal = |reason: &str, message: &str| {
        let failure = json!({"failureReason": reason, "failureMessage": message});
        json!({"deprecated": {"v1beta1": failure}})
    };
    for (status, code) in [
        (retried("InsufficientInstanceCapacity in zone-a"), "launch-failed"),
        (retried("the API timed out"), "launch-failed"),
        (retried("InvalidParameterValue: Invalid IAM Instance Profile name"), "launch-failed"),
        (retried("InvalidAMIID.NotFound: no such image"), "launch-rejected"),
        (terminal("InvalidConfiguration", "no such flavor"), "launch-rejected"),
        (terminal("CreateError", "the disk is smaller than the image"), "launch-rejected"),
        (terminal("CreateError", "ZonalAllocationFailed"), "launch-failed"),
        (terminal("InsufficientResources", "no host is free"), "launch-failed"),
        (json!({"phase": "Failed"}), "launch-failed"),
    ] {
        let rig = Rig::new(SETS, 1);
        let name = rig.cluster().machines().remove(0);
        rig.cluster().patch(MACHINES, &name, json!({"status": {"nodeRef": null}}));
        rig.cluster().patch(MACHINES, &name, json!({"status": status}));
        let state = if status["conditions"].is_null() { State::Failed } else { State::Starting };
        assert_eq!((rig.group().instances[0].state, rig.codes()), (state, vec![code.into()]), "{status}");
    }
}

#[test]
fn labels_that_cluster_api_does_not_sync_to_nodes_are_reported() {
    let keys = ["team", "node-role.kubernetes.io/gpu", "a.node.cluster.x-k8s.io/b", "mynode.cluster.x-k8s.io/b"];
    let rig = Rig::new(DEPLOYMENTS, 0).with_pool(json!({"nodeLabels": Value::from_iter(keys.map(|key| (key, "x")))}));
    assert_eq!(
        preflight(&rig),
        ["a node that joins between rollouts may lack the labels mynode.cluster.x-k8s.io/b, team"]
    );
}

#[test]
fn swap_does_not_merge_failure_domains() {
    let rig = Rig::new(DEPLOYMENTS, 0);
    rig.cluster().add(DEPLOYMENTS, "more", 0);
    let config = json!({"namespace": "fleet", "cluster": "prod", "groups": ["workers", "more"]});
    let rig = rig.with(config, json!({"strategy": "swap", "target": {"version": "v1.34.3"}}));
    assert_eq!(preflight(&rig), [""; 0]);
    rig.cluster().edit_template(DEPLOYMENTS, "more", json!({"failureDomain": "rack-2"}));
    assert_eq!(preflight(&rig), ["`swap` would merge groups of several failure domains into one"]);
}
