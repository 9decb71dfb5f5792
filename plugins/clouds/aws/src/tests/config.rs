use std::collections::BTreeSet;

use super::*;

#[test]
fn a_config_that_cannot_work_is_rejected_at_its_field() {
    let cases = [
        (json!({}), None, "`groups` or `tags`"),
        (json!({"group": ["a"]}), Some("group"), "did you mean `groups`"),
        (json!({"groups": ["a", ""]}), Some("groups[1]"), "1 to 255"),
        (json!({"groups": ["a"], "tags": {"k": "v"}}), Some("tags"), "not both"),
        (json!({"groups": ["a"], "exclude": ["a"]}), Some("exclude"), "every group"),
        (json!({"groups": ["a"], "region": "us-east-1a"}), Some("region"), "not a region"),
        (json!({"groups": ["a"], "region": "../us-east-1"}), Some("region"), "not a region"),
    ];
    for (config, field, words) in cases {
        let error = FakeHost::<Aws>::rejection(Role::Provider, config);
        assert_eq!(error.field.as_deref(), field, "{error}");
        assert_fails::<()>(Err(error), ErrorKind::InvalidConfig, words);
    }
}

#[test]
fn without_a_region_the_profiles_endpoints_are_requested() {
    let needs = FakeHost::<Aws>::new(Role::Provider, json!({"groups": ["a"]})).unwrap().needs();
    let endpoints: Vec<_> = needs["grants"].as_object().unwrap().keys().collect();
    assert_eq!(endpoints, ["aws/autoscaling", "aws/ec2", "aws/elasticloadbalancing"]);
}

#[test]
fn a_pool_that_cannot_work_is_rejected_at_its_field() {
    let target = |template| json!({"target": {"launchTemplate": template}});
    let cases = [
        (json!({"strategy": "in-place"}), "strategy", "`replace` or `swap`"),
        (json!({"target": {"image": "ubuntu"}}), "target.image", "not the ID of an AMI"),
        (json!({"target": {"image": "ami-1"}, "strategy": "swap"}), "target.image", "launchTemplate"),
        (json!({"target": {"image": "ami-1", "launchTemplate": {"name": "web"}}}), "target", "either"),
        (target(json!({"version": 1})), "target.launchTemplate", "`name` or `id`"),
        (target(json!({"id": "web"})), "target.launchTemplate.id", "use `name`"),
        (target(json!({"name": "web", "version": "latest"})), "target.launchTemplate.version", "`$Latest`"),
        (target(json!({"name": "web", "version": 0})), "target.launchTemplate.version", "from 1"),
        (target(json!({"name": "web", "version": -1})), "target.launchTemplate.version", "a number"),
    ];
    for (pool, field, words) in cases {
        let error = FakeHost::<Aws>::for_pool(json!({"groups": ["a"]}), pool).err().unwrap();
        assert_eq!(error.pool_field.as_deref(), Some(field), "{error}");
        assert_fails::<()>(Err(error), ErrorKind::InvalidConfig, words);
    }
}

/// Returns the IAM actions that the pool asks for. `kinds` selects `read` grants, `write` grants or both.
fn actions(pool: Value, kinds: &[&str]) -> BTreeSet<String> {
    let needs = Rig::for_pool(0, pool).host.needs();
    let mut actions = BTreeSet::new();
    for (endpoint, grant) in needs["grants"].as_object().unwrap() {
        let service = endpoint.split('/').nth(1).unwrap();
        let names = kinds.iter().flat_map(|kind| grant[kind].as_array().unwrap());
        actions.extend(names.map(|name| format!("{service}:{}", name.as_str().unwrap())));
    }
    actions
}

#[test]
fn no_action_that_changes_anything_is_requested_as_a_read() {
    let reads = actions(pool_with_target("swap"), &["read"]);
    assert!(reads.iter().all(|action| action.contains(":Describe") || action.contains(":Get")), "{reads:?}");
}

#[test]
fn create_and_delete_actions_are_requested_only_by_pools_that_use_them() {
    let plain = actions(json!({}), &["write"]);
    let more = |pool| Vec::from_iter(&actions(pool, &["write"]) - &plain).join(" ").replace("autoscaling:", "");
    assert_eq!(more(pool_with_target("replace")), "");
    assert_eq!(
        more(pool_with_target("swap")),
        "CreateAutoScalingGroup DeleteAutoScalingGroup DeleteLaunchConfiguration EnableMetricsCollection"
    );
    assert_eq!(more(json!({"strategy": "swap", "absent": true})), "DeleteAutoScalingGroup DeleteLaunchConfiguration");
}

#[test]
fn the_manual_lists_every_requested_action() {
    let manual = include_str!("../../../../../docs/plugins/aws.md");
    for action in actions(pool_with_target("swap"), &["read", "write"]) {
        assert!(manual.contains(&format!("\"{action}\"")), "{action} is missing");
    }
}
