use super::*;

fn update(rig: &mut Rig, calls: usize) -> CallResult {
    rig.calls(calls, |azure, pool, op| azure.update_group(pool, "workers", op))
}

#[test]
fn the_patch_has_the_target_and_all_tags_but_no_capacity() {
    let target = json!({"image": ubuntu("2"), "vmSize": "D4", "profile": {"userData": "eA=="}});
    let mut rig = Rig::workers(&uniform(1), json!({"target": target}));
    assert_eq!(rig.findings(), ["needs-update"]);
    assert_eq!(update(&mut rig, 3), CallResult::Pending);
    let profile = in_profile(json!({"userData": "eA==", "storageProfile": {"imageReference": ubuntu("2")}}));
    let rest = json!({"sku": {"name": "D4"}, "tags": {"Role": "worker", "noderoll-revision": REVISION}});
    assert_eq!(rig.assert_wrote(&["PATCH virtualMachineScaleSets/WORKERS if-match \"7\""]), [with(profile, rest)]);
    rig.azure.finish_operation("Failed", "InvalidParameter");
    update(&mut rig, 1).assert_error(ErrorKind::Failed, "InvalidParameter: why");
}

#[test]
fn a_model_that_has_the_target_is_not_written() {
    let mut rig = Rig::workers(&uniform(1), json!({"target": {"image": ubuntu("1.0.0"), "vmSize": "d2"}}));
    assert_eq!((rig.findings().len(), update(&mut rig, 1)), (0, CallResult::Done));
    rig.assert_wrote(&[]);
}

#[test]
fn a_set_that_would_upgrade_by_itself_is_not_given_a_new_model() {
    let mut rig = Rig::workers(&uniform(1), json!({"target": {"vmSize": "D4"}}));
    rig.azure.edit(SET, json!({"properties": {"upgradePolicy": {"mode": "Automatic"}}}));
    update(&mut rig, 1).assert_error(ErrorKind::Failed, "to Manual");
    rig.assert_wrote(&[]);
}

#[test]
fn a_profile_cannot_be_rolled_out_to_a_flexible_set_whose_model_has_no_date() {
    let rig = Rig::workers(&flexible(), json!({"target": {"profile": {"userData": "eA=="}}}));
    rig.azure.edit(SET, in_profile(json!({"timeCreated": null})));
    assert_eq!(rig.findings(), ["needs-update", "model-undated!"]);
}

#[test]
fn an_image_of_another_publisher_or_from_a_gallery_needs_a_swap() {
    let findings = |image: Value| Rig::workers(&uniform(1), json!({"target": {"image": image}})).findings();
    assert_eq!(findings(with(ubuntu("1"), json!({"publisher": "CANONICAL", "sku": "pro"}))), ["needs-update"]);
    assert_eq!(findings(with(ubuntu("1"), json!({"offer": "ubuntu-26_04-lts"}))), ["needs-update"]);
    assert_eq!(findings(with(ubuntu("1"), json!({"publisher": "Debian"}))), ["needs-update", "image-fixed!"]);
    assert_eq!(findings(json!({"id": "/galleries/g/images/i/versions/1"})), ["needs-update", "image-fixed!"]);
}

#[test]
fn a_vm_is_reproduced_only_if_its_image_or_size_is_all_that_changes() {
    let template_of = |pool: Value| {
        let rig = Rig::workers(&uniform(1), pool);
        let vm = rig.group().instances.remove(0).id;
        rig.host.call(|azure| azure.template_of(rig.host.pool(), "workers", Some(&vm))).unwrap()
    };
    let earlier = json!({"image": ubuntu("1.0.0"), "vmSize": "d2"});
    assert_eq!(template_of(json!({"target": {"image": ubuntu("2")}})), Some(earlier));
    assert_eq!(template_of(json!({"target": {"image": ubuntu("2"), "profile": {"userData": "eA=="}}})), None);
    assert_eq!(template_of(json!({})), None);
}

#[test]
fn a_field_that_an_update_cannot_change_blocks_unless_the_model_has_it_and_is_never_sent() {
    let profile = json!({"priority": "Spot", "osProfile": {"adminPassword": "p", "customData": "eA=="}});
    let mut rig = Rig::workers(&uniform(1), json!({"target": {"profile": profile}}));
    assert_eq!(rig.findings(), ["needs-update", "profile-fixed!"]);
    rig.azure.edit(SET, in_profile(json!({"priority": "Spot"})));
    assert_eq!(rig.findings(), ["needs-update"]);
    update(&mut rig, 1);
    let sent = rig.azure.take_writes().remove(0).1;
    assert_eq!(sent["properties"]["virtualMachineProfile"], json!({"osProfile": {"customData": "eA=="}}));
}
