use super::*;

fn rejected_field(choice: Value, pool: Value) -> String {
    let error = FakeHost::<Azure>::for_pool(config(choice), pool).err().expect("it was accepted");
    assert_eq!(error.kind, ErrorKind::InvalidConfig);
    error.field.or(error.pool_field).unwrap_or(error.message)
}

fn agents(changes: Value) -> Value {
    json!({"availabilitySet": with(json!({"name": "agents", "vmName": "k8s-agents-12345678-{index}"}), changes)})
}

#[test]
fn a_bad_config_is_rejected_at_its_field() {
    for (choice, field) in [
        (json!({"subscription": "Production", "prefix": "a"}), "subscription"),
        (json!({"resourceGroup": "*", "prefix": "a"}), "resourceGroup"),
        (json!({"scaleSets": ["a", "b/../c"]}), "scaleSets[1]"),
        (json!({"scaleSets": ["a"], "prefix": "a"}), "scaleSets"),
        (json!({"scaleSets": ["a"], "exclude": ["A"]}), "exclude"),
        (json!({"prefix": ""}), "prefix"),
        (json!({}), "say what to roll, with `scaleSets`, `prefix`, `tags` or `availabilitySet`"),
        (with(agents(json!({})), json!({"prefix": "a"})), "availabilitySet"),
        (agents(json!({"vmName": "agent"})), "availabilitySet.vmName"),
        (agents(json!({"vmName": "{pool}-{index}"})), "availabilitySet.vmName"),
        (agents(json!({"nicName": "nic"})), "availabilitySet.nicName"),
    ] {
        assert_eq!(rejected_field(choice, json!({"target": description()})), field);
    }
}

#[test]
fn a_bad_target_for_scale_sets_is_rejected_at_its_field() {
    for (target, field) in [
        (json!({}), "target"),
        (with(description(), json!({"vmSize": "D4"})), "target"),
        (json!({"vmSize": ""}), "target.vmSize"),
        (json!({"image": {"publisher": "Canonical"}}), "target.image"),
        (json!({"image": with(ubuntu("1"), json!({"id": "/a"}))}), "target.image"),
        (json!({"image": {"communityGalleryImageId": "/CommunityGalleries/g/Images/i"}}), "target.image"),
        (
            json!({"profile": {"storageProfile": {"imageReference": {}}}}),
            "target.profile.storageProfile.imageReference",
        ),
    ] {
        assert_eq!(rejected_field(json!({"prefix": "a"}), json!({"target": target})), field);
    }
}

#[test]
fn a_pool_that_an_availability_set_cannot_support_is_rejected_at_its_field() {
    let in_vm = |properties: Value| json!({"target": with(description(), json!({"vm": {"properties": properties}}))});
    let in_template = |changes: Value| json!({"target": with(template(), changes)});
    for (pool, field) in [
        (json!({}), "availabilitySet"),
        (json!({"absent": true}), "absent"),
        (json!({"strategy": "swap", "target": description()}), "strategy"),
        (json!({"target": with(description(), template())}), "target"),
        (json!({"target": {"vm": {"hardwareProfile": {}}, "nic": {}}}), "target.vm"),
        (in_vm(json!({"networkProfile": {}})), "target.vm.properties.networkProfile"),
        (in_vm(json!({"osProfile": {"computerName": "a"}})), "target.vm.properties.osProfile.computerName"),
        (in_vm(json!({"osProfile": {"windowsConfiguration": {}}})), "availabilitySet.vmName"),
        (in_template(json!({"template": {"resources": [1, "a"]}})), "target.template"),
        (in_template(json!({"parameters": {"offset": 1}})), "target.parameters.offset"),
        (in_template(json!({"parameters": {"offset": {"value": 0}, "vm": {"value": "a"}}})), "target.parameters"),
    ] {
        assert_eq!(rejected_field(agents(json!({})), pool), field);
    }
}

#[test]
fn writes_are_granted_only_on_the_named_sets_and_for_the_strategy() {
    let writes = |pool: Value| -> Vec<String> {
        let needs = FakeHost::<Azure>::for_pool(config(json!({"scaleSets": ["A"]})), pool).unwrap().needs();
        let rules = needs["grants"]["azure"]["write"].as_array().unwrap().iter().filter_map(Value::as_str);
        let on_sets = rules.filter_map(|rule| Some((rule.split_once(' ')?.0, rule.split_once("ScaleSets")?.1)));
        on_sets.map(|(method, path)| format!("{method} {path}")).collect()
    };
    assert_eq!(writes(json!({})), ["PATCH /A", "POST /A/delete"]);
    assert_eq!(writes(json!({"absent": true})), ["PATCH /*", "POST /*/delete", "DELETE /*"]);
}

#[test]
fn a_pool_of_scale_sets_may_create_vms_only_if_its_target_states_the_custom_data() {
    let may_create = |target: Value| {
        let host = FakeHost::<Azure>::for_pool(config(json!({"scaleSets": ["A"]})), json!({"target": target}));
        host.unwrap().needs()["grants"]["azure"]["write"].to_string().contains("PUT")
    };
    assert!(!may_create(json!({"vmSize": "D4"})));
    assert!(may_create(json!({"profile": {"osProfile": {"customData": ""}}})));
}
