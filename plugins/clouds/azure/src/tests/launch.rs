//! Adding VMs to a Flexible scale set by name.

use noderoll_sdk::provider::Ability;

use super::*;

fn target() -> Value {
    json!({"target": {"profile": {"osProfile": {"customData": "eA=="}}}})
}

fn network(name: &str, nic: Value, address: Value) -> Value {
    let properties = with(json!({"ipConfigurations": [{"name": "ip", "properties": address}]}), nic);
    let nics = json!([{"name": name, "properties": properties}]);
    json!({"networkApiVersion": "2020-11-01", "networkInterfaceConfigurations": nics})
}

/// A pool on a Flexible set that has the target, and one VM in the first of its three zones.
fn workers(pool: Value) -> Rig {
    let azure = flexible();
    azure.edit(SET, json!({"zones": ["1", "2", "3"], "tags": {"noderoll-revision": REVISION}}));
    let network = network("nic", json!({}), json!({"subnet": {"id": "/s"}}));
    azure.edit(SET, in_profile(json!({"osProfile": {"computerNamePrefix": "w"}, "networkProfile": network})));
    azure.edit("virtualMachines/w", json!({"zones": ["1"]}));
    Rig::workers(&azure, pool)
}

fn one() -> Launch {
    Launch::new("workers", 1, Some("eastus-1"))
}

/// Returns the name and the body of each VM that has been requested.
fn requested(rig: &Rig) -> Vec<(String, Value)> {
    let name =
        |line: &str| Some(line.strip_prefix("PUT virtualMachines/")?.strip_suffix(" if-none-match *")?.to_owned());
    rig.azure.take_writes().into_iter().map(|(line, body)| (name(&line).unwrap(), body)).collect()
}

#[test]
fn a_vm_gets_all_that_the_model_says_and_is_named_as_the_listing_names_it() {
    let mut rig = workers(target());
    let identity = |filled: Value| json!({"type": "UserAssigned", "userAssignedIdentities": {"/node": filled}});
    let own = json!({"identity": identity(json!({"clientId": "c"})), "plan": {"name": "p"}});
    rig.azure.edit(SET, with(own, json!({"properties": {"proximityPlacementGroup": {"id": "/near"}}})));
    let disks = json!({"osDisk": {"name": "os"}, "dataDisks": [{"lun": 0}, {"lun": 1, "deleteOption": "Detach"}]});
    let profile = json!({"storageProfile": disks, "userData": "dQ==", "extensionProfile": {"extensions": []}});
    rig.azure.edit(SET, in_profile(profile));

    let launched = rig.launch(3, Azure::launch, &one()).unwrap();

    let [(name, body)] = &requested(&rig)[..] else { panic!("not one VM") };
    let (suffix, computer) = (name.strip_prefix("workers_").unwrap(), &body["properties"]["osProfile"]["computerName"]);
    assert!(computer.as_str().is_some_and(|name| name.starts_with('w') && name.len() == 7));
    let (deleted, subnet) = (json!({"deleteOption": "Delete"}), json!({"subnet": {"id": "/s"}}));
    let expected = json!({
        "location": "eastus", "zones": ["1"], "identity": identity(json!({})), "plan": {"name": "p"},
        "tags": {
            "Role": "worker", "noderoll-revision": REVISION, "noderoll-cluster": CLUSTER_ID,
            "noderoll-operation": rig.op.id,
        },
        "properties": {
            "hardwareProfile": {"vmSize": "D2"},
            "networkProfile": network(&format!("nic-{suffix}"), deleted.clone(), subnet),
            "osProfile": {"computerName": computer, "customData": "eA=="},
            "proximityPlacementGroup": {"id": "/near"},
            "storageProfile": {
                "imageReference": ubuntu("1.0.0"), "osDisk": deleted,
                "dataDisks": [{"lun": 0, "deleteOption": "Delete"}, {"lun": 1, "deleteOption": "Detach"}],
            },
            "userData": "dQ==",
            "virtualMachineScaleSet": {"id": id(SET)},
        },
    });
    assert_eq!(*body, expected);
    assert!(rig.host.take_requests().iter().any(|request| request.path_and_query.ends_with("expand=userData")));
    rig.azure.put(&format!("virtualMachines/{name}"), with(body.clone(), vm("NEW")));
    let group = rig.group();
    assert_eq!((launched.instances, group.size), (vec![group.instances[1].id.clone()], 2));
    assert_eq!((group.instances[1].zone.as_deref(), &group.instances[1].outdated), (Some("eastus-1"), &None));
}

#[test]
fn vms_go_to_the_zone_asked_for_or_else_to_the_emptiest() {
    for (zone, expected) in
        [(Some("eastus-3"), ["3", "3", "3"]), (Some("eastus-4"), ["2", "3", "1"]), (None, ["2", "3", "1"])]
    {
        let mut rig = workers(target());
        rig.launch(3, Azure::launch, &Launch::new("workers", 3, zone)).unwrap();
        assert_eq!(requested(&rig).iter().map(|(_, body)| &body["zones"][0]).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn no_two_vms_of_large_concurrent_launches_share_a_name() {
    let mut names = std::collections::BTreeSet::new();
    for last_digit in ["3", "4"] {
        let mut rig = workers(target());
        rig.op.id.replace_range(35.., last_digit);
        let launched = rig.launch(20, Azure::launch, &Launch::new("workers", 1000, None)).unwrap();
        assert_eq!((launched.instances.len(), launched.shortfall), (64, None));
        for (name, body) in requested(&rig) {
            assert!(names.insert(name) && names.insert(body["properties"]["osProfile"]["computerName"].to_string()));
        }
    }
}

#[test]
fn a_set_whose_vms_cannot_be_reproduced_is_left_to_resize() {
    let public = network("nic", json!({}), json!({"publicIPAddressConfiguration": {}}));
    let extensions = json!({"extensionProfile": {"extensions": [{}]}});
    assert!(workers(target()).group().can.contains(&Ability::Launch));
    for (pool, changes) in [
        (json!({}), json!({})),
        (json!({"target": {"vmSize": "D2"}}), json!({})),
        (with(target(), json!({"strategy": "swap"})), json!({})),
        (with(target(), json!({"target": {"profile": extensions}})), json!({})),
        (target(), in_profile(extensions.clone())),
        (target(), json!({"properties": {"orchestrationMode": "Uniform"}})),
        (target(), json!({"sku": {"name": "Mix"}})),
        (target(), json!({"properties": {"priorityMixPolicy": {}}})),
        (target(), json!({"properties": {"singlePlacementGroup": true}})),
        (target(), json!({"placement": {"zonePlacementPolicy": "Auto"}})),
        (target(), in_profile(json!({"networkProfile": public}))),
        (target(), in_profile(json!({"storageProfile": {"dataDisks": [{"diskIOPSReadWrite": 5000}]}}))),
        (target(), in_profile(json!({"somethingNew": {}}))),
    ] {
        let mut rig = workers(pool.clone());
        rig.azure.edit(SET, changes.clone());
        assert!(!rig.group().can.contains(&Ability::Launch), "{pool} {changes}");
        assert_eq!(rig.launch(1, Azure::launch, &one()).unwrap().shortfall.unwrap().kind, ErrorKind::Unsupported);
    }
}

#[test]
fn no_vm_is_requested_until_the_model_shows_the_target() {
    let mut rig = workers(target());
    rig.azure.edit(SET, json!({"tags": {"noderoll-revision": "old"}}));
    assert_eq!(rig.launch(5, Azure::launch, &one()), None);
    rig.assert_wrote(&[]);
}

#[test]
fn a_refusal_ends_the_launch_with_the_vms_that_were_accepted() {
    for (status, code, kind, words) in [
        (409, "SkuNotAvailable", ErrorKind::NoCapacity, "SkuNotAvailable: why"),
        (403, "AuthorizationFailed", ErrorKind::Unsupported, "Microsoft.Compute/virtualMachines/write"),
        (400, "InvalidParameter", ErrorKind::Unsupported, "InvalidParameter: why"),
    ] {
        let mut rig = workers(target());
        rig.azure.queue_reply("PUT", error_reply(status, code, "why"));
        let Launched { instances, shortfall } =
            rig.launch(3, Azure::launch, &Launch::new("workers", 20, None)).unwrap();
        let error = shortfall.unwrap();
        assert_eq!((instances.len(), requested(&rig).len()), (7, 8));
        assert!(error.kind == kind && error.message.contains(words), "{error:?}");
    }
}

#[test]
fn a_cancellation_is_done_at_once_if_nothing_can_have_been_sent() {
    for calls in [0, 1] {
        let mut rig = workers(target());
        rig.launch(calls, Azure::launch, &one());
        assert_eq!(rig.launch(1, Azure::cancel_launch, &one()), Some(Launched::default()));
        rig.assert_wrote(&[]);
    }
}

#[test]
fn a_cancellation_waits_two_minutes_for_a_vm_whose_reply_was_lost() {
    for is_created in [true, false] {
        let mut rig = workers(target());
        rig.azure.queue_reply("PUT", lost_reply());
        assert_eq!(rig.launch(3, Azure::launch, &one()), None);
        let (name, body) = requested(&rig).remove(0);
        // Each of these calls asks for a wait of 30 seconds.
        assert_eq!(rig.launch(4, Azure::cancel_launch, &one()), None);
        if is_created {
            rig.azure.put(&format!("virtualMachines/{name}"), with(body, vm("late")));
        }
        let expected = Vec::from_iter(is_created.then(|| format!("{name}:late")));
        assert_eq!(rig.launch(1, Azure::cancel_launch, &one()).unwrap().instances, expected);
        rig.assert_wrote(&[]);
    }
}
