use super::*;

const NEW_SET: &str = "virtualMachineScaleSets/workers-0123456789-d601ec7b";
const PUT: &str = "PUT virtualMachineScaleSets/workers-0123456789-d601ec7b if-none-match *";

fn swapping(azure: &FakeAzure, os_profile: Value) -> Rig {
    let target = json!({"image": {"id": "/images/new"}, "profile": {"osProfile": os_profile}});
    Rig::workers(azure, json!({"strategy": "swap", "target": target}))
}

fn create(rig: &mut Rig) -> CallResult {
    rig.calls(1, |azure, pool, op| azure.create_group(pool, Some("workers"), &Memo::default(), op))
}

fn delete(rig: &mut Rig) -> CallResult {
    rig.calls(1, |azure, pool, op| azure.delete_group(pool, "workers", op))
}

fn network(address: Value) -> Value {
    json!({"networkInterfaceConfigurations": [{"properties": {"ipConfigurations": [{"properties": address}]}}]})
}

#[test]
fn the_new_set_is_an_empty_copy_without_the_fields_unique_to_the_old_set() {
    let mut rig = swapping(&uniform(2), json!({"customData": "eA=="}));
    let identity = json!({"type": "SystemAssigned, UserAssigned", "userAssignedIdentities": {"/node": {}}});
    let filled_in = json!({"principalId": "p", "userAssignedIdentities": {"/node": {"clientId": "c"}}});
    rig.azure.edit(SET, json!({"identity": with(identity.clone(), filled_in), "properties": {"uniqueId": "u"}}));
    let nat = json!({"subnet": {"id": "/s"}, "loadBalancerInboundNatPools": [{"id": "/nat"}]});
    rig.azure.edit(SET, in_profile(json!({"networkProfile": network(nat)})));
    rig.azure.edit(SET, in_profile(json!({"osProfile": {"requireGuestProvisionSignal": true}})));
    assert_eq!(rig.findings(), ["needs-update", "not-carried-over!"]);
    assert_eq!(create(&mut rig), CallResult::Pending);
    let profile = json!({
        "networkProfile": network(json!({"subnet": {"id": "/s"}})),
        "osProfile": {"computerNamePrefix": "workers-0123456789-d601ec7b", "customData": "eA=="},
        "storageProfile": {"imageReference": {"id": "/images/new"}},
    });
    let expected = json!({
        "identity": identity, "location": "eastus", "sku": {"name": "D2", "capacity": 0},
        "tags": {
            "Role": "worker", "noderoll-owner": "test/workers", "noderoll-cluster": CLUSTER_ID,
            "noderoll-revision": REVISION,
        },
        "properties": {
            "orchestrationMode": "Uniform", "upgradePolicy": {"mode": "Manual"}, "virtualMachineProfile": profile,
        },
    });
    assert_eq!(rig.assert_wrote(&[PUT]), std::slice::from_ref(&expected));
    rig.azure.put(NEW_SET, expected);
    assert_eq!(create(&mut rig), CallResult::Done);
    assert_eq!(rig.list().unwrap()[1].stamp.as_deref(), Some(REVISION));
}

#[test]
fn a_replay_that_does_not_see_the_new_set_yet_waits_for_it() {
    let mut rig = swapping(&uniform(1), json!({"customData": ""}));
    rig.azure.queue_reply("PUT", error_reply(412, "PreconditionFailed", "it exists"));
    assert_eq!(create(&mut rig), CallResult::Pending);
}

#[test]
fn someone_elses_set_of_that_name_is_not_overwritten() {
    let mut rig = swapping(&uniform(1), json!({"customData": ""}));
    rig.azure.put(NEW_SET, with(scale_set("Uniform", 1), json!({"tags": {"noderoll-revision": REVISION}})));
    assert_eq!(rig.findings(), ["needs-update", "name-taken!"]);
    create(&mut rig).assert_error(ErrorKind::Failed, "was not created for this pool");
    rig.assert_wrote(&[]);
}

#[test]
fn secrets_that_azure_does_not_return_must_be_in_the_target() {
    let mut rig = swapping(&uniform(1), json!({}));
    let hidden = json!({"osProfile": {"windowsConfiguration": {}}, "extensionProfile": {"extensions": [{}]}});
    rig.azure.edit(SET, in_profile(hidden));
    assert_eq!(rig.findings(), ["needs-update", "secrets-not-copied!"]);
    let all = "osProfile.customData, osProfile.adminPassword, extensionProfile.extensions";
    create(&mut rig).assert_error(ErrorKind::Failed, all);
    rig.assert_wrote(&[]);
}

#[test]
fn a_windows_set_gets_a_prefix_of_nine_characters() {
    let mut rig = swapping(&uniform(1), json!({"customData": "", "adminPassword": "p"}));
    rig.azure.edit(SET, in_profile(json!({"storageProfile": {"osDisk": {"osType": "Windows"}}})));
    create(&mut rig);
    let os_profile = &rig.assert_wrote(&[PUT])[0]["properties"]["virtualMachineProfile"]["osProfile"];
    assert_eq!((os_profile["computerNamePrefix"].as_str().unwrap().len(), os_profile.get("customData")), (9, None));
}

#[test]
fn only_a_set_with_no_capacity_and_no_vm_is_deleted() {
    let mut rig = Rig::workers(&uniform(1), json!({"absent": true}));
    rig.azure.edit(SET, json!({"sku": {"capacity": 0}}));
    delete(&mut rig).assert_error(ErrorKind::Conflict, "capacity 0 and 1 VMs");
    rig.azure.delete(&member(0));
    rig.azure.edit(SET, json!({"sku": {"capacity": 1}}));
    delete(&mut rig).assert_error(ErrorKind::Conflict, "capacity 1 and 0 VMs");
    rig.azure.edit(SET, json!({"sku": {"capacity": 0}}));
    delete(&mut rig);
    rig.azure.edit(SET, state("Deleting"));
    assert_eq!((delete(&mut rig), rig.list().unwrap().len()), (CallResult::Pending, 0));
    rig.assert_wrote(&["DELETE virtualMachineScaleSets/WORKERS"]);
    rig.azure.delete(SET);
    assert_eq!(delete(&mut rig), CallResult::Done);
}

fn add_stamped_set(azure: &FakeAzure, tags: Value) {
    let tags = with(json!({"noderoll-owner": "test/workers", "noderoll-revision": REVISION}), tags);
    azure.put("virtualMachineScaleSets/workers-old", with(scale_set("Uniform", 0), json!({"tags": tags})));
}

#[test]
fn a_set_of_another_cluster_is_not_listed_and_cannot_be_named() {
    let azure = uniform(0);
    add_stamped_set(&azure, json!({"noderoll-cluster": "other"}));
    let list = |choice| Rig::new(&azure, choice, json!({"absent": true})).list();
    assert_eq!(list(json!({"prefix": "workers"})).unwrap().iter().map(|it| &it.id).collect::<Vec<_>>(), ["workers"]);
    assert!(list(json!({"scaleSets": ["workers-old"]})).unwrap_err().message.contains("for the cluster other"));
}

#[test]
fn a_stamped_set_is_this_clusters_only_by_its_id_its_name_or_the_configs_tags() {
    for (choice, tags, is_ours) in [
        (json!({"scaleSets": ["workers"]}), json!({"noderoll-cluster": CLUSTER_ID}), true),
        (json!({"scaleSets": ["workers", "workers-old"]}), json!({}), true),
        (json!({"tags": {"role": "worker"}}), json!({}), true),
        (json!({"tags": {"role": "worker"}}), json!({"Role": "theirs"}), false),
        (json!({"scaleSets": ["workers"]}), json!({}), false),
        (json!({"prefix": "workers"}), json!({}), false),
    ] {
        let azure = uniform(0);
        add_stamped_set(&azure, tags);
        let target = json!({"profile": {"osProfile": {"customData": ""}}});
        let mut rig = Rig::new(&azure, choice.clone(), json!({"strategy": "swap", "target": target}));
        let group = rig.list().unwrap().remove(1);
        assert_eq!(group.stamp.as_deref(), Some(REVISION));
        assert_eq!(group.findings.contains(&Finding::this_cluster()), is_ours, "{choice}");
        assert_eq!(create(&mut rig) == CallResult::Done, is_ours, "{choice}");
    }
}

#[test]
fn a_copy_drops_the_disk_controller_of_another_size_and_the_plan_of_another_image() {
    let copy = |changes: Value| {
        let target = with(json!({"profile": {"osProfile": {"customData": ""}}}), changes);
        let mut rig = Rig::workers(&uniform(1), json!({"strategy": "swap", "target": target}));
        rig.azure.edit(SET, in_profile(json!({"storageProfile": {"diskControllerType": "SCSI"}})));
        rig.azure.edit(SET, json!({"plan": {"publisher": "canonical", "product": "ubuntu", "name": "server"}}));
        create(&mut rig);
        let body = rig.assert_wrote(&[PUT]).remove(0);
        json!([
            body["properties"]["virtualMachineProfile"]["storageProfile"]["diskControllerType"],
            body["plan"]["name"]
        ])
    };
    assert_eq!(copy(json!({"vmSize": "d2"})), json!(["SCSI", "server"]));
    assert_eq!(
        copy(json!({"vmSize": "D2s_v6", "image": with(ubuntu("2"), json!({"sku": "pro"}))})),
        json!([null, "pro"])
    );
    assert_eq!(copy(json!({"image": with(ubuntu("2"), json!({"publisher": "Debian"}))})), json!(["SCSI", null]));
}

#[test]
fn sets_in_different_zones_are_not_merged() {
    let azure = uniform(0);
    azure.put("virtualMachineScaleSets/workers2", scale_set("Uniform", 0));
    let target = json!({"profile": {"osProfile": {"customData": ""}}});
    let rig = Rig::new(&azure, json!({"prefix": "workers"}), json!({"strategy": "swap", "target": target}));
    assert_eq!(rig.findings(), ["needs-update"]);
    azure.edit(SET, json!({"zones": ["1"]}));
    assert_eq!(rig.findings(), ["needs-update", "unlike-groups!"]);
}
