//! Adding VMs to an availability set.

use super::*;

const PUT_NIC: &str = "PUT networkInterfaces/a1-nic if-none-match *";
const PUT_VM: &str = "PUT virtualMachines/a1 if-none-match *";
const DELETE_NIC: &str = "DELETE networkInterfaces/a1-nic";
const NIC: &str = "networkInterfaces/a1-nic";

fn deployment() -> String {
    format!("deployments/noderoll-{}-1", operation().id)
}

fn own_tags() -> Value {
    let operation = operation().id;
    json!({"tags": {"noderoll-cluster": CLUSTER_ID, "noderoll-revision": REVISION, "noderoll-operation": operation}})
}

fn launch(rig: &mut Rig, calls: usize) -> Option<Launched> {
    rig.launch(calls, Azure::launch, &Launch::new("agents", 1, None))
}

fn cancel(rig: &mut Rig, calls: usize) -> Option<Launched> {
    rig.launch(calls, Azure::cancel_launch, &Launch::new("agents", 1, None))
}

#[track_caller]
fn assert_refused(launched: Option<Launched>, kind: ErrorKind, words: &str) {
    let Launched { instances, shortfall } = launched.unwrap();
    let error = shortfall.unwrap();
    assert!(instances.is_empty() && error.kind == kind && error.message.contains(words), "{error:?}");
}

fn agents(target: Value) -> Rig {
    Rig::agents(&availability_set(&["a0"]), "a{index}", target)
}

fn add_own_vm(rig: &Rig) {
    add_vm(&rig.azure, "a1", "availabilitySet", "availabilitySets/agents");
    rig.azure.edit("virtualMachines/a1", own_tags());
}

/// An availability set with the VM `a0` that is launching another. The NIC for `a1` has been created.
fn with_a_nic() -> Rig {
    let mut rig = agents(description());
    assert_eq!(launch(&mut rig, 3), None);
    let nic = rig.assert_wrote(&[PUT_NIC]).remove(0);
    assert_eq!(nic, with(own_tags(), json!({"location": "eastus", "tags": {"n": "1"}})));
    rig.azure.put(NIC, nic);
    rig
}

/// An availability set with the VM `a0` that is launching another. The deployment for `a1` is running.
fn deploying() -> (Rig, Value) {
    let mut rig = agents(template());
    assert_eq!(launch(&mut rig, 3), None);
    rig.azure.put(&deployment(), state("Running"));
    assert_eq!(launch(&mut rig, 2), None);
    let body = rig.assert_wrote(&[&validation(), &format!("PUT {}", deployment())]).remove(1);
    (rig, body)
}

/// A resize whose memo release 0.1 stored. The NIC for `a1` has been created.
fn resizing_since_0_1(refusal: Option<&str>, indexes: &[u32]) -> Rig {
    let mut rig = agents(description());
    rig.calls(1, |_, _, _| Progress::remember(&json!({"indexes": indexes, "refusal": refusal}), ""));
    rig.azure.put(NIC, json!({"tags": {"noderoll-revision": REVISION, "noderoll-operation": rig.op.id}}));
    rig
}

#[test]
fn new_vms_take_the_lowest_indexes_that_no_vm_or_nic_has() {
    let azure = availability_set(&["1234K8S010", "1234k8s012", "1234k8s0110", "legacy"]);
    azure.put("virtualMachines/1234k8s013", vm("outside"));
    azure.put("networkInterfaces/1234K8S014-NIC", json!({}));
    let mut rig = Rig::agents(&azure, "1234k8s01{index}", description());
    rig.launch(3, Azure::launch, &Launch::new("agents", 2, None));
    let put = |index: u32| format!("PUT networkInterfaces/1234k8s01{index}-nic if-none-match *");
    rig.assert_wrote(&[&put(1), &put(5)]);
}

#[test]
fn a_vm_is_made_from_the_description_once_its_nic_is_ready() {
    let mut rig = with_a_nic();
    rig.azure.edit(NIC, state("Updating"));
    assert_eq!(launch(&mut rig, 2), None);
    rig.azure.edit(NIC, state("Succeeded"));
    assert_eq!(launch(&mut rig, 1), Some(Launched { instances: vec!["a1:new".into()], shortfall: None }));
    let properties = json!({
        "availabilitySet": {"id": id("availabilitySets/agents")},
        "networkProfile": {"networkInterfaces": [{"id": id(NIC), "properties": {"primary": true}}]},
        "osProfile": {"computerName": "a1"},
        "storageProfile": {"osDisk": {"name": "a1-os"}},
    });
    let expected = with(own_tags(), json!({"location": "eastus", "properties": properties}));
    assert_eq!(rig.assert_wrote(&[PUT_VM]), [expected]);
}

#[test]
fn a_vm_whose_reply_was_lost_is_recognised_and_no_second_one_is_made() {
    let mut rig = with_a_nic();
    rig.azure.queue_reply("PUT", lost_reply());
    rig.azure.queue_reply("PUT", error_reply(412, "PreconditionFailed", "it exists"));
    assert_eq!(launch(&mut rig, 2), None);
    rig.assert_wrote(&[PUT_VM, PUT_VM]);
    add_own_vm(&rig);
    assert_eq!(launch(&mut rig, 1).unwrap().instances, [rig.group().instances.remove(1).id]);
    rig.assert_wrote(&[]);
}

#[test]
fn a_refused_vm_leaves_no_nic_behind_and_other_nics_stay() {
    for (status, code, kind) in [
        (400, "InvalidParameter", ErrorKind::Failed),
        (409, "SkuNotAvailable", ErrorKind::NoCapacity),
        (400, "SomethingNew", ErrorKind::NoCapacity),
        (403, "AuthorizationFailed", ErrorKind::Denied),
    ] {
        let mut rig = with_a_nic();
        rig.azure.put("networkInterfaces/unrelated", json!({}));
        let attached = json!({"properties": {"virtualMachine": {"id": "/a"}}});
        rig.azure.put("networkInterfaces/used", with(own_tags(), attached));
        rig.azure.queue_reply("PUT", error_reply(status, code, "why"));
        assert_eq!(launch(&mut rig, 2), None);
        rig.assert_wrote(&[PUT_VM, DELETE_NIC]);
        rig.azure.delete(NIC);
        assert_refused(launch(&mut rig, 1), kind, &format!("{code}: why"));
    }
}

#[test]
fn a_name_that_someone_takes_meanwhile_is_not_written_to() {
    let mut rig = agents(template());
    launch(&mut rig, 1);
    add_vm(&rig.azure, "a1", "availabilitySet", "availabilitySets/agents");
    assert_refused(launch(&mut rig, 3), ErrorKind::Conflict, "taken the name a1");
    rig.assert_wrote(&[]);
}

#[test]
fn a_template_is_deployed_once_with_the_index_and_the_tags() {
    let (mut rig, body) = deploying();
    let union = format!(
        "[union(variables('tags'), createObject('noderoll-cluster', '{CLUSTER_ID}', 'noderoll-revision', '{REVISION}', \
         'noderoll-operation', '{}'))]",
        rig.op.id
    );
    let resources = json!([
        with(own_tags(), json!({"type": "Microsoft.Network/networkInterfaces", "tags": {"own": "x"}})),
        {"type": "microsoft.compute/virtualmachines", "tags": union},
    ]);
    let parameters = json!({"offset": {"value": 1}, "count": {"value": 2}, "vm": {"value": "a1"}});
    let expected = json!({"mode": "Incremental", "template": {"resources": resources}, "parameters": parameters});
    assert_eq!(body, with(own_tags(), json!({"properties": expected})));
    add_own_vm(&rig);
    assert_eq!(launch(&mut rig, 1).unwrap().instances, ["a1:id"]);
}

#[test]
fn a_deployment_that_ends_without_the_vm_says_why_once_the_read_cannot_be_stale() {
    let failed = |code: &str, message: &str| {
        let error = json!({"code": "DeploymentFailed", "details": [{"code": code, "message": message}]});
        with(state("Failed"), json!({"properties": {"error": error}}))
    };
    let quoted = json!({"error": {"code": "SubnetIsFull", "message": "full"}}).to_string();
    for (end, waits, kind, words) in [
        (failed("PlatformImageNotFound", "typo"), 1, ErrorKind::Failed, "PlatformImageNotFound: typo"),
        (failed("BadRequest", &quoted), 5, ErrorKind::NoCapacity, "SubnetIsFull: full"),
        (state("Succeeded"), 5, ErrorKind::Failed, "agree with `vmName`"),
    ] {
        let (mut rig, _) = deploying();
        rig.azure.edit(&deployment(), end);
        assert_eq!(launch(&mut rig, waits), None);
        assert_refused(launch(&mut rig, 1), kind, words);
    }
}

#[test]
fn a_cancellation_deletes_the_nic_of_a_vm_that_was_not_requested() {
    let mut rig = with_a_nic();
    assert_eq!(cancel(&mut rig, 1), None);
    rig.azure.delete(NIC);
    assert_eq!(cancel(&mut rig, 1), Some(Launched::default()));
    rig.assert_wrote(&[DELETE_NIC]);
}

#[test]
fn a_cancellation_names_a_vm_that_reads_did_not_show_at_first() {
    let mut described = with_a_nic();
    described.azure.queue_reply("DELETE", error_reply(400, "NicInUse", "by a1"));
    for rig in [&mut described, &mut deploying().0] {
        assert_eq!(cancel(rig, 1), None);
        add_own_vm(rig);
        assert_eq!(cancel(rig, 1).unwrap().instances, ["a1:id"]);
    }
    described.assert_wrote(&[DELETE_NIC]);
}

#[test]
fn the_size_must_be_as_expected_and_only_rises() {
    let mut rig = Rig::agents(&availability_set(&["a0", "a1"]), "a{index}", description());
    rig.resize(1, 1, 2).assert_error(ErrorKind::Conflict, "has 2 VMs, not 1");
    rig.resize(1, 2, 1).assert_error(ErrorKind::Conflict, "would lose one");
    rig.resize(1, 2, 201).assert_error(ErrorKind::NoCapacity, "200 VMs at most");
}

#[test]
fn a_resize_creates_its_vm_unless_it_is_lowered_to_the_listed_size() {
    for (size, write) in [(2, PUT_VM), (1, DELETE_NIC)] {
        let mut rig = agents(description());
        assert_eq!(rig.resize(3, 1, 2), CallResult::Pending);
        rig.azure.put(NIC, rig.assert_wrote(&[PUT_NIC]).remove(0));
        rig.resize(1, 1, size);
        rig.assert_wrote(&[write]);
    }
}

#[test]
fn a_resize_that_release_0_1_began_is_finished() {
    let mut rig = resizing_since_0_1(None, &[1]);
    assert_eq!(rig.resize(1, 1, 2), CallResult::Done);
    rig.assert_wrote(&[PUT_VM]);
}

#[test]
fn a_resize_that_release_0_1_began_is_cleaned_up_if_it_was_refused_or_is_lowered() {
    let refused = CallResult::Error(ErrorKind::NoCapacity, "no stock".into());
    for (refusal, size, outcome) in [(Some("no stock"), 3, refused), (None, 1, CallResult::Done)] {
        let mut rig = resizing_since_0_1(refusal, &[1, 2]);
        assert_eq!(rig.resize(1, 1, size), CallResult::Pending);
        rig.azure.delete(NIC);
        assert_eq!(rig.resize(70, 1, size), outcome);
        rig.assert_wrote(&[DELETE_NIC]);
    }
}

fn validation() -> String {
    format!("POST {}/validate", deployment())
}

#[test]
fn a_template_that_would_overwrite_another_vm_or_its_nic_is_not_deployed() {
    for (written, is_deployed) in [
        (["virtualMachines/A1", "networkInterfaces/a1-nic"], true),
        (["virtualMachines/a0", "virtualMachines/a1"], false),
        (["virtualMachines/a1", "networkInterfaces/a0-nic"], false),
    ] {
        let mut rig = agents(template());
        let report = json!({"properties": {"validatedResources": written.map(|it| json!({"id": id(it)}))}});
        rig.azure.queue_reply("validate", noderoll_sdk::testing::reply(200, report));
        launch(&mut rig, 3);
        assert_eq!(rig.azure.take_writes().len() == 2, is_deployed, "{written:?}");
        if !is_deployed {
            let error = launch(&mut rig, 3).unwrap().shortfall.unwrap();
            assert!(error.kind == ErrorKind::Failed && error.message.contains("would write a0"), "{error}");
        }
    }
}

#[test]
fn a_role_that_may_not_validate_still_deploys_and_is_warned() {
    let mut rig = agents(template());
    rig.azure.queue_reply("validate", error_reply(403, "AuthorizationFailed", "no"));
    launch(&mut rig, 3);
    rig.assert_wrote(&[&validation(), &format!("PUT {}", deployment())]);
    assert!(rig.host.logs()[0].1.contains("deployments/validate/action"));
}
