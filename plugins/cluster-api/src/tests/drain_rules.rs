use noderoll_sdk::testing::from_json;

use super::*;

fn add_rule(rig: &Rig, name: &str, spec: Value) {
    rig.cluster().create("machinedrainrules", json!({"metadata": {"name": name}, "spec": spec}));
}

fn labelled(key: &str, value: &str) -> Value {
    json!({"matchLabels": {key: value}})
}

#[test]
fn rules_for_the_pools_machines_block_unless_the_plugin_is_its_policy_too() {
    let rig = Rig::new(DEPLOYMENTS, 1);
    let skip_on = |pool| json!({"drain": {"behavior": "Skip"}, "machines": [{"selector": labelled("pool", pool)}]});
    add_rule(&rig, "others", skip_on("gpu"));
    assert_eq!(rig.preflight(), []);
    add_rule(&rig, "storage", skip_on("workers"));
    assert!(rig.preflight()[0].blocking && rig.preflight()[0].message.ends_with("MachineDrainRules storage"));
    assert_eq!(rig.with_pool(json!({"alsoPolicy": true})).preflight(), []);
}

#[test]
fn a_pod_gets_the_first_rule_by_name_that_selects_it_and_its_machine() {
    let rig = Rig::new(DEPLOYMENTS, 1);
    rig.cluster().create("namespaces", json!({"metadata": {"name": "jobs", "labels": {"kind": "batch"}}}));
    let not_web = json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]});
    add_rule(&rig, "d", json!({"drain": {"behavior": "Drain", "order": 7}, "pods": [{"selector": not_web}]}));
    add_rule(&rig, "c", json!({"drain": {"behavior": "Skip"}, "pods": [{"selector": labelled("app", "logs")}]}));
    let (in_batch, on_workers) = (labelled("kind", "batch"), json!([{"selector": labelled("pool", "workers")}]));
    let pods = json!([{"namespaceSelector": in_batch}]);
    add_rule(&rig, "b", json!({"drain": {"behavior": "WaitCompleted"}, "pods": pods, "machines": on_workers}));
    add_rule(
        &rig,
        "a",
        json!({"drain": {"behavior": "Skip"}, "machines": [{"clusterSelector": labelled("stage", "dev")}]}),
    );
    let pod = |uid: &str, namespace: &str, labels: Value| json!({"metadata": {"uid": uid, "namespace": namespace, "labels": labels}});
    let pods = json!([
        pod("job", "jobs", json!({"app": "logs"})),
        pod("logs", "default", json!({"app": "logs"})),
        pod("storage", "default", json!({})),
        pod("web", "default", json!({"app": "web"})),
        pod("marked", "jobs", json!({"cluster.x-k8s.io/drain": "skip"})),
    ]);
    let node = rig.cluster().all(MACHINES)[0]["status"]["nodeRef"].clone();
    let context: Context = from_json(json!({"node": {"metadata": node}, "pods": pods}));
    let (host, cluster) =
        (FakeHost::<ClusterApi>::new(Role::Policy, config(DEPLOYMENTS)).unwrap(), rig.cluster.clone());
    host.serve("cluster", move |request| cluster.lock().unwrap().answer(request));

    let rulings = host.call(|plugin| plugin.rule(&context)).unwrap();

    let rulings: Vec<_> = rulings.iter().map(|it| (it.pod_uid.as_str(), it.treatment.clone())).collect();
    assert_eq!(rulings, [("job", Treatment::LetFinish), ("logs", Treatment::Leave), ("storage", Treatment::Evict(7))]);
}
