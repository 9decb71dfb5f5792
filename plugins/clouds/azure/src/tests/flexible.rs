use super::*;

const VM: &str = "virtualMachines/w";

fn rewrite_model(azure: &FakeAzure, date: &str) {
    azure.edit(SET, in_profile(json!({"timeCreated": date})));
}

#[test]
fn a_newer_date_alone_outdates_no_vm_and_moves_no_template_but_is_reported() {
    let rig = Rig::workers(&flexible(), json!({}));
    let before = rig.group();
    rewrite_model(&rig.azure, "2026-03-01T01:00:00+01:00");
    let after = rig.group();
    assert_eq!((after.template, after.instances), (before.template, before.instances));
    assert_eq!((&*after.findings[0].code, after.findings[0].even_if_current), ("model-rewritten", true));
    rig.azure.edit(VM, json!({"tags": {"noderoll-model": "2026-03-01T00:00:00Z"}}));
    assert_eq!(rig.findings(), [""; 0]);
}

#[test]
fn a_vm_is_outdated_if_it_is_older_than_the_model_and_lacks_one_of_its_settings() {
    let rig = Rig::workers(&flexible(), json!({}));
    let (template, disk) =
        (rig.group().template, |it: Value| json!({"storageProfile": {"osDisk": {"managedDisk": it}}}));
    rig.azure.edit(SET, in_profile(disk(json!({"storageAccountType": "Premium_LRS"}))));
    assert_eq!(rig.outdated(), [""]);
    assert_ne!(rig.group().template, template);
    rewrite_model(&rig.azure, "2026-03-01T00:00:00Z");
    assert_eq!(rig.outdated(), ["it does not have the model's storageProfile.osDisk.managedDisk"]);
    rig.azure.edit(VM, json!({"properties": disk(json!({"storageAccountType": "premium_lrs"}))}));
    assert_eq!(rig.outdated(), [""]);
}

#[test]
fn vms_made_since_the_model_got_the_profile_stay_current_when_its_date_moves() {
    let mut rig = Rig::workers(&flexible(), json!({"target": {"profile": {"userData": "eA=="}}}));
    let update = |rig: &mut Rig| rig.calls(1, |azure, pool, op| azure.update_group(pool, "workers", op));
    update(&mut rig);
    rig.azure.edit(SET, rig.azure.take_writes().remove(0).1);
    rewrite_model(&rig.azure, "2026-03-01T00:00:00Z");
    rig.azure.finish_operation("Succeeded", "");
    assert_eq!(update(&mut rig), CallResult::Done);
    rig.azure.edit(SET, rig.azure.take_writes().remove(0).1);
    rewrite_model(&rig.azure, "2026-05-01T00:00:00Z");

    assert_eq!(rig.outdated(), ["it does not have the target's profile"]);
    rig.azure.edit(VM, json!({"properties": {"timeCreated": "2026-04-01T00:00:00Z"}}));
    assert_eq!(rig.outdated(), [""]);
}

#[test]
fn a_vm_whose_reimage_did_not_finish_is_outdated() {
    let rig = Rig::workers(&flexible(), json!({"target": {"vmSize": "D2"}}));
    rig.azure.edit(VM, json!({"tags": {"noderoll-reimaging": "true"}}));
    assert_eq!(rig.outdated(), ["its reimage did not finish"]);
}
