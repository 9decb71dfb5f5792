use super::*;
use crate::objects::key;

/// A deployment at v1.33.0 that is the second in a topology.
fn managed(version: &str, first: Value, own: Value) -> Rig {
    let rig = Rig::new(DEPLOYMENTS, 2);
    let labels = json!({"topology.cluster.x-k8s.io/owned": "", "topology.cluster.x-k8s.io/deployment-name": "md-1"});
    rig.cluster().patch(DEPLOYMENTS, "workers", json!({"metadata": {"labels": labels}}));
    let mut entries = [first, own];
    entries.iter_mut().zip(["md-0", "md-1"]).for_each(|(entry, name)| entry["name"] = json!(name));
    let topology = json!({"version": version, "workers": {"machineDeployments": entries}});
    rig.cluster().patch("clusters", "prod", json!({"spec": {"topology": topology}}));
    rig
}

#[test]
fn the_remedy_for_replicas_in_the_topology_keeps_the_size() {
    let remedy = managed("v1.33.0", json!({}), json!({"replicas": 2})).findings().remove(0).remedy.unwrap();
    assert!([key::AUTOSCALER_MIN, key::AUTOSCALER_MAX].iter().all(|it| remedy.contains(&format!("{it}: \"2\""))));
}

#[test]
fn a_deployment_that_waits_for_its_version_is_outdated_and_keeps_its_template_when_that_comes() {
    let rig = managed("v1.34.3", json!({}), json!({}));
    let template = rig.group().template;
    assert_eq!(rig.codes(), ["cluster-class", "awaits-turn"]);
    assert_eq!(rig.outdated(), vec![Some("version v1.33.0, not v1.34.3".to_owned()); 2]);

    let spec = json!({"version": "v1.34.3", "infrastructureRef": infrastructure("image-2")});
    rig.cluster().edit_template(DEPLOYMENTS, "workers", spec);
    assert_eq!((rig.codes(), rig.group().template), (vec!["cluster-class".into()], template));
}

#[test]
fn a_deployment_is_rolled_to_a_version_on_the_way() {
    let rig = managed("v1.35.0", json!({}), json!({}));
    rig.cluster().edit_template(DEPLOYMENTS, "workers", json!({"version": "v1.34.3"}));
    assert_eq!(rig.codes(), ["cluster-class"]);
    assert_eq!(rig.outdated()[0].as_deref(), Some("version v1.33.0, not v1.34.3"));
}

#[test]
fn a_deferred_upgrade_is_reported_and_not_waited_for() {
    let annotated = |key: &str| json!({"metadata": {"annotations": {format!("topology.cluster.x-k8s.io/{key}"): ""}}});
    for (first, own, code) in [
        (json!({}), annotated("defer-upgrade"), "upgrade-deferred"),
        (annotated("hold-upgrade-sequence"), json!({}), "upgrade-deferred"),
        (annotated("defer-upgrade"), json!({}), "awaits-turn"),
    ] {
        let rig = managed("v1.34.3", first, own);
        assert_eq!((&*rig.codes()[1], rig.outdated()[0].is_some()), (code, code == "awaits-turn"));
    }
}
