use super::*;
use crate::ownership;

const NEW: &str = "us-east1-b/workers-0123456789-d601ec7b";
/// The group that release 0.1 created for the same target, and its description.
const OF_0_1: &str = "us-east1-b/workers-0123456789";
const MARKS_OF_0_1: &str = "noderoll.dev/owner=test/workers noderoll.dev/revision=0123456789";
const V2: &str = "projects/shop/global/instanceTemplates/v2";

fn marks(cluster: &str) -> String {
    format!("noderoll.dev/owner=test/workers noderoll.dev/cluster={cluster} noderoll.dev/revision={REVISION}")
}

fn create(like: Option<&'static str>, undo: Memo) -> impl Call {
    move |gcp: &Gcp, pool: &Pool, op: &Operation| gcp.create_group(pool, like, &undo, op)
}

fn update(gcp: &Gcp, pool: &Pool, op: &Operation) -> Result<Progress> {
    gcp.update_group(pool, ZONAL, op)
}

fn delete(gcp: &Gcp, pool: &Pool, op: &Operation) -> Result<Progress> {
    gcp.delete_group(pool, ZONAL, op)
}

#[test]
fn a_group_is_given_the_target_once() {
    let rig = Rig::zonal(to_v2("replace"));
    rig.run(update).unwrap();
    rig.group(ZONAL)["versions"][0]["instanceTemplate"] = json!(template("v2"));
    rig.run(update).unwrap();
    assert_eq!(rig.only_write().body, json!({"fingerprint": "f1", "versions": [{"instanceTemplate": V2}]}));
}

#[test]
fn a_group_with_proactive_updates_is_not_given_the_target() {
    let rig = Rig::zonal(to_v2("replace"));
    rig.group(ZONAL)["updatePolicy"] = json!({"type": "PROACTIVE"});
    assert_eq!(rig.error_without_writes(update), ErrorKind::Failed);
}

#[test]
fn a_new_group_is_an_empty_copy_of_the_old_one_before_its_hold() {
    let (rig, held) = hold::held(to_v2("swap"));
    let own = json!({
        "description": format!("Web  nodes {}", marks(CLUSTER_ID).replace(REVISION, "old")),
        "baseInstanceName": "web-###[7]",
        "targetPools": ["edge"],
    });
    let group = with(rig.group(REGIONAL).clone(), own);
    *rig.group(REGIONAL) = group;
    rig.run(create(Some(REGIONAL), held.memo)).unwrap();
    let expected = json!({
        "name": "workers-0123456789-d601ec7b", "description": format!("Web  nodes {}", marks(CLUSTER_ID)),
        "baseInstanceName": "web", "instanceTemplate": V2, "targetSize": 0, "targetPools": ["edge"],
        "updatePolicy": {"instanceRedistributionType": "PROACTIVE"},
    });
    assert_eq!(rig.only_write().body, expected);
}

#[test]
fn a_new_group_that_exists_in_any_zone_is_not_created_again() {
    let rig = Rig::new(json!({"zones": ["us-east1-b", "us-east1-c"], "groups": ["workers"]}), to_v2("swap"));
    assert_eq!(rig.error_without_writes(create(None, Memo::default())), ErrorKind::Failed);
    rig.cloud().add("us-east1-c/workers-0123456789-d601ec7b", vec![])["description"] = json!(marks(CLUSTER_ID));
    rig.run(create(Some(ZONAL), Memo::default())).unwrap();
    rig.run(create(None, Memo::default())).unwrap();
    assert!(rig.cloud().writes.is_empty());
}

#[test]
fn someone_elses_group_with_the_new_groups_name_is_not_adopted() {
    let rig = Rig::zonal(to_v2("swap"));
    rig.cloud().add(NEW, vec![])["description"] = json!(marks(CLUSTER_ID).replace("test/", "other/"));
    assert_eq!(rig.findings().pop().unwrap().code, "name-taken");
    assert_eq!(rig.error_without_writes(create(Some(ZONAL), Memo::default())), ErrorKind::Failed);
}

#[test]
fn any_pool_name_and_description_give_a_valid_group_name_and_description() {
    let mut pool = Rig::zonal(to_v2("swap")).host.pool().clone();
    (pool.name, pool.owner) = ("4".repeat(63), "o".repeat(118));
    assert_eq!(ownership::new_name(&pool), format!("pool-{}-{REVISION}-d601ec7b", "4".repeat(38)));
    let description = ownership::description(&"\u{1F680}".repeat(2048), &pool);
    assert!(description.len() <= 2048 && description.ends_with(REVISION));
}

#[test]
fn only_a_group_with_no_size_and_no_member_is_deleted() {
    let rig = Rig::zonal(to_v2("swap"));
    rig.cloud().add(ZONAL, vec![])["targetSize"] = json!(1);
    assert_eq!(rig.error_without_writes(delete), ErrorKind::Conflict);
    rig.cloud().add(ZONAL, vec![with(vm("a"), json!({"currentAction": "DELETING"}))])["targetSize"] = json!(0);
    assert_eq!(rig.error_without_writes(delete), ErrorKind::Conflict);
    rig.cloud().add(ZONAL, vec![]);
    rig.run(delete).unwrap();
    rig.cloud().groups.clear();
    rig.run(delete).unwrap();
    assert_eq!(rig.only_write().call, "DELETE instanceGroupManagers/workers");
}

#[test]
fn a_group_of_another_cluster_is_not_listed_and_cannot_be_named() {
    let config = |groups: Value| json!({"zones": ["us-east1-b"], "groups": groups});
    let [unnamed, named] = [json!(["workers"]), json!(["theirs"])].map(|groups| {
        let rig = Rig::new(config(groups), json!({"absent": true}));
        rig.cloud().add("us-east1-b/theirs", vec![])["description"] = json!(marks("other"));
        rig.list().map(|groups| groups.into_iter().map(|group| group.id).collect::<Vec<_>>())
    });
    assert_eq!(unnamed.unwrap(), [ZONAL]);
    assert!(named.unwrap_err().message.contains("created for the cluster other"));
}

#[test]
fn a_stamped_group_is_this_clusters_only_by_its_id_or_its_name_in_the_config() {
    for (choice, description, is_ours) in [
        (json!({"groups": ["workers"]}), marks(CLUSTER_ID), true),
        (json!({"groups": ["workers", "workers-0123456789"]}), MARKS_OF_0_1.into(), true),
        (json!({"groups": ["workers"]}), MARKS_OF_0_1.into(), false),
        (json!({"prefix": "workers"}), MARKS_OF_0_1.into(), false),
    ] {
        let rig = Rig::new(with(json!({"zones": ["us-east1-b"]}), choice.clone()), to_v2("swap"));
        rig.cloud().add(OF_0_1, vec![])["description"] = json!(description);
        let group = rig.list().unwrap().remove(1);
        assert_eq!(group.stamp.as_deref(), Some(REVISION));
        assert_eq!(group.findings.contains(&Finding::this_cluster()), is_ours, "{choice}");
        rig.run(create(Some(ZONAL), Memo::default())).unwrap();
        assert_eq!(rig.cloud().writes.is_empty(), is_ours, "{choice}");
    }
}

#[test]
fn a_percentage_in_the_update_policy_is_copied_as_a_number_that_an_empty_group_can_have() {
    let rig = Rig::regional(to_v2("swap"));
    let zones = ["b", "c", "d"].map(|zone| json!({"zone": format!("{LINK}/zones/us-east1-{zone}")}));
    rig.group(REGIONAL)["distributionPolicy"] = json!({"zones": zones});
    rig.group(REGIONAL)["updatePolicy"] =
        json!({"maxSurge": {"percent": 10, "calculated": 2}, "maxUnavailable": {"percent": 0, "calculated": 0}});
    rig.run(|gcp: &Gcp, pool: &Pool, op: &Operation| gcp.create_group(pool, Some(REGIONAL), &Memo::default(), op))
        .unwrap();
    assert_eq!(
        rig.only_write().body["updatePolicy"],
        json!({"maxSurge": {"fixed": 3}, "maxUnavailable": {"fixed": 0}})
    );
}
