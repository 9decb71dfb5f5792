use noderoll_sdk::provider::{Ability, Finding};

use super::*;
use crate::objects::key;

const NEW: &str = "workers-0123456789-d601ec7b";

fn swap() -> Value {
    let target = json!({"infrastructureRef": infrastructure("image-2")});
    json!({"strategy": "swap", "nodeLabels": {"team": "ml"}, "target": target})
}

fn create(rig: &Rig, like: Option<&str>) -> Result<()> {
    rig.drive(&|plugin, pool, op| plugin.create_group(pool, like, &Memo::default(), op))
}

fn requests_of_a_creation(plural: &'static str) -> usize {
    let rig = Rig::new(plural, 1).with_pool(swap());
    requests_of(&rig, &|plugin, pool, op| plugin.create_group(pool, Some("workers"), &Memo::default(), op))
}

fn delete(rig: &Rig) -> Result<()> {
    rig.drive(&|plugin, pool, op| plugin.delete_group(pool, "workers", op))
}

#[test]
fn the_new_group_is_made_once_despite_a_crash_at_any_request() {
    for plural in [DEPLOYMENTS, SETS] {
        for (request, has_landed) in (0..requests_of_a_creation(plural)).flat_map(|it| [(it, false), (it, true)]) {
            let rig = Rig::new(plural, 1).with_pool(swap());
            rig.crash_at(request, has_landed);
            create(&rig, Some("workers")).unwrap();
            rig.cluster().settle();

            let [source, target] = &rig.groups().unwrap()[..] else { panic!("not two groups") };
            assert_eq!((&source.stamp, source.size, source.instances.len()), (&None, 1, 1));
            assert!(
                source
                    .findings
                    .iter()
                    .filter(|it| it.code != "poll-interval")
                    .all(|it| it.message.contains("its template has infrastructure"))
            );
            assert_eq!((&*target.id, target.stamp.as_deref(), target.size), (NEW, Some(REVISION), 0));
            assert_eq!(
                (&*target.template, &target.findings[0]),
                ("v1.33.0, MetalMachineTemplate image-2, join-1", &Finding::this_cluster())
            );
            assert!(target.can.contains(&Ability::Groups));
        }
    }
}

#[test]
fn the_copy_keeps_the_sources_settings_and_not_its_identity() {
    let rig = Rig::new(DEPLOYMENTS, 0).with_pool(swap());
    let annotations = json!({key::AUTOSCALER_MAX: "9", "meta.helm.sh/release-name": "prod"});
    let spec = json!({"deletion": {"order": "Oldest"}, "rollout": {"after": "2100-01-01T00:00:00Z"}});
    rig.cluster().patch(DEPLOYMENTS, "workers", json!({"metadata": {"annotations": annotations}, "spec": spec}));
    create(&rig, Some("workers")).unwrap();

    let Value::Object(made) = rig.cluster().find(DEPLOYMENTS, NEW).unwrap() else { panic!("not an object") };
    let own = json!({key::CLUSTER_NAME: "prod", "cluster.x-k8s.io/deployment-name": NEW});
    assert_eq!((&made["metadata"]["labels"], &made["spec"]["selector"]), (&own, &json!({"matchLabels": own})));
    let labels =
        json!({key::CLUSTER_NAME: "prod", "cluster.x-k8s.io/deployment-name": NEW, "pool": "workers", "team": "ml"});
    assert_eq!(made["spec"]["template"]["metadata"]["labels"], labels);
    let annotations = made["metadata"]["annotations"].as_object().unwrap();
    assert_eq!(
        Vec::from_iter(annotations.keys()),
        [key::AUTOSCALER_MAX, key::CARRIED, key::CLUSTER_ID, key::OWNER, key::STAMP]
    );
    assert_eq!(made["spec"]["template"]["metadata"]["annotations"], json!({key::CLUSTER_ID: CLUSTER_ID}));
    assert_eq!(made["spec"]["deletion"]["order"], "Oldest");
    assert_eq!(made["spec"]["rollout"], json!({"strategy": {"type": "OnDelete"}}));
}

#[test]
fn with_no_group_to_copy_the_target_must_be_complete() {
    for plural in [DEPLOYMENTS, SETS] {
        let (mut config, mut pool) = (config(plural), swap());
        config["groups"] = json!([]);
        let rig = Rig::new(plural, 0).with(config.clone(), pool.clone());
        assert_eq!(rig.groups().unwrap(), []);
        assert_eq!(create(&rig, None).unwrap_err().pool_field.as_deref(), Some("target"));

        pool["target"]["bootstrap"] = json!({"dataSecretName": "join-2"});
        let rig = rig.with(config, pool);
        create(&rig, None).unwrap();
        rig.drive(&|plugin, pool, op| plugin.resize(pool, NEW, 0, 1, op)).unwrap();
        rig.cluster().settle();
        assert_eq!((rig.outdated(), rig.codes()), (vec![None], vec!["this-cluster".into()]));
    }
}

#[test]
fn someone_elses_group_of_that_name_is_not_taken_over() {
    let rig = Rig::new(SETS, 0).with_pool(swap());
    rig.cluster().add(SETS, NEW, 0);
    assert_eq!(create(&rig, Some("workers")).unwrap_err().kind, ErrorKind::Failed);
}

#[test]
fn a_group_is_deleted_only_when_it_has_neither_replicas_nor_machines() {
    let rig = Rig::new(DEPLOYMENTS, 1).with_pool(swap());
    create(&rig, Some("workers")).unwrap();
    assert_eq!(delete(&rig).unwrap_err().kind, ErrorKind::Conflict);
    rig.cluster().scale(DEPLOYMENTS, "workers", 0);
    assert_eq!(delete(&rig).unwrap_err().kind, ErrorKind::Conflict);

    rig.cluster().settle();
    rig.cluster().patch(DEPLOYMENTS, "workers", json!({"metadata": {"finalizers": ["cluster.x-k8s.io"]}}));
    for _ in 0..2 {
        delete(&rig).unwrap();
    }
    // The missing `workers` is not an error under any strategy, because the pool now owns a group.
    assert_eq!(rig.with_pool(json!({})).groups().unwrap().iter().map(|it| &it.id).collect::<Vec<_>>(), [NEW]);
}

#[test]
fn an_absent_pool_may_have_no_group() {
    let rig = Rig::new(SETS, 0).with_pool(json!({"absent": true}));
    delete(&rig).unwrap();
    assert_eq!(rig.groups().unwrap(), []);
}

/// Adds the group that release 0.1 created for the target of `swap`.
fn add_group_of_0_1(rig: &Rig) -> &'static str {
    let name = "workers-0123456789";
    rig.cluster().add(DEPLOYMENTS, name, 0);
    rig.cluster().annotate(DEPLOYMENTS, name, key::OWNER, Some("test/workers"));
    rig.cluster().annotate(DEPLOYMENTS, name, key::STAMP, Some(REVISION));
    name
}

#[test]
fn a_group_that_release_0_1_stamped_is_ours_only_in_our_cluster() {
    for (cluster, expected) in [("prod", "workers-0123456789"), ("staging", NEW)] {
        let rig = Rig::new(DEPLOYMENTS, 0).with_pool(swap());
        let name = add_group_of_0_1(&rig);
        rig.cluster().patch(DEPLOYMENTS, name, json!({"metadata": {"labels": {key::CLUSTER_NAME: cluster}}}));
        create(&rig, Some("workers")).unwrap();
        let [_, new] = &rig.groups().unwrap()[..] else { panic!("not two groups") };
        assert_eq!((&*new.id, new.findings.contains(&Finding::this_cluster())), (expected, true));
    }
}

#[test]
fn a_group_with_another_clusters_id_is_not_listed_and_cannot_be_named() {
    let rig = Rig::new(DEPLOYMENTS, 0).with_pool(json!({"absent": true}));
    let name = add_group_of_0_1(&rig);
    rig.cluster().annotate(DEPLOYMENTS, name, key::CLUSTER_ID, Some("other"));
    assert_eq!(rig.groups().unwrap().iter().map(|it| &it.id).collect::<Vec<_>>(), ["workers"]);
    let named = rig.with(json!({"namespace": "fleet", "cluster": "prod", "groups": [name]}), json!({}));
    assert!(named.groups().unwrap_err().message.contains("created for the cluster other"));
}
