use super::*;

#[test]
fn a_group_grows_only_from_the_expected_size() {
    let rig = Rig::zonal(replace());
    assert_eq!(rig.error_without_writes(resize(1, 2)), ErrorKind::Conflict);
    rig.run(resize(2, 2)).unwrap();
    rig.run(resize(2, 3)).unwrap();
    assert_eq!(rig.only_write().call, "POST instanceGroupManagers/workers/resize?size=3");
}

#[test]
fn a_size_is_lowered_only_by_deleting_members_that_have_no_vm() {
    let rig = Rig::zonal(replace());
    let leaving = with(unlaunched("b"), json!({"currentAction": "DELETING"}));
    let queued = with(unlaunched("d"), json!({"instance": null}));
    rig.cloud().add(ZONAL, vec![vm("a"), leaving, unlaunched("c"), queued])["targetSize"] = json!(3);
    assert_eq!(rig.error_without_writes(resize(3, 0)), ErrorKind::Conflict);
    for (size, deleted) in [(2, json!([link("c")])), (1, json!(["c", "d"]))] {
        rig.run(resize(3, size)).unwrap();
        let Written { call, body, .. } = rig.only_write();
        assert_eq!(
            (call.as_str(), &body["instances"]),
            ("POST instanceGroupManagers/workers/deleteInstances", &deleted)
        );
    }
}

#[test]
fn after_a_lost_reply_a_changed_size_counts_as_ours_only_if_that_cannot_remove_a_vm() {
    for (size, found, outcome, warnings) in
        [(3, 3, Ok(()), 0), (3, 5, Err(ErrorKind::Conflict), 1), (1, 1, Ok(()), 0), (1, 5, Ok(()), 1)]
    {
        let (rig, mut op) = (Rig::zonal(replace()), operation());
        rig.cloud().add(ZONAL, vec![vm("a"), unlaunched("b")]);
        rig.cloud().replies.push_back((if size > 2 { "/resize" } else { "/deleteInstances" }, lost_reply()));
        rig.step(&mut op, resize(2, size)).unwrap();
        rig.group(ZONAL)["targetSize"] = json!(found);
        assert_eq!(rig.finish(&mut op, resize(2, size)).map_err(|error| error.kind), outcome, "{size} {found}");
        assert_eq!((rig.host.logs().len(), rig.cloud().writes.len()), (warnings, 1));
    }
}

#[test]
fn a_resize_whose_operation_fails_returns_a_final_error() {
    for (answer, kind) in [
        (failed(400, "INVALID_USAGE"), ErrorKind::Failed),
        (failed(503, "QUOTA_EXCEEDED"), ErrorKind::NoCapacity),
        (failed(400, "SOMETHING_NEW"), ErrorKind::NoCapacity),
    ] {
        let rig = Rig::zonal(replace());
        rig.cloud().replies.extend([("/resize", running()), ("/op-1", answer)]);
        let error = rig.run(resize(2, 3)).unwrap_err();
        assert_eq!((error.kind, error.message.contains("Its own words.")), (kind, true));
    }
}

#[test]
fn an_unanswered_growth_that_is_lowered_to_the_listed_size_sends_nothing_more() {
    for listed in [2, 4] {
        let (rig, mut op) = (Rig::zonal(replace()), operation());
        rig.cloud().replies.push_back(("/resize", lost_reply()));
        rig.step(&mut op, resize(2, 4)).unwrap();
        rig.group(ZONAL)["targetSize"] = json!(listed);
        rig.finish(&mut op, resize(2, listed)).unwrap();
        assert_eq!(rig.only_write().call, "POST instanceGroupManagers/workers/resize?size=4");
    }
}

#[test]
fn a_removal_names_its_vm_and_no_other() {
    let rig = Rig::zonal(replace());
    rig.run(remove("b:1")).unwrap();
    assert_eq!(rig.only_write().body, json!({"instances": [link("b")], "skipInstancesOnValidationError": true}));
}

#[test]
fn a_vm_that_is_gone_or_leaving_or_has_been_recreated_is_not_found() {
    let rig = Rig::zonal(replace());
    rig.group(ZONAL)["members"][1]["currentAction"] = json!("DELETING");
    for vm in ["c:1", "b:1", "a:0", "a", ""] {
        assert_eq!(rig.error_without_writes(remove(vm)), ErrorKind::NotFound, "{vm}");
    }
}

#[test]
fn after_a_lost_reply_a_removal_is_done_if_the_vm_is_leaving_and_keeps_a_recreated_vm() {
    for (fields, outcome) in
        [(json!({"currentAction": "DELETING"}), Ok(())), (json!({"id": "2"}), Err(ErrorKind::NotFound))]
    {
        let (rig, mut op) = (Rig::zonal(replace()), operation());
        rig.cloud().replies.push_back(("/deleteInstances", lost_reply()));
        rig.step(&mut op, remove("a:1")).unwrap();
        rig.group(ZONAL)["members"][0] = with(vm("a"), fields);
        assert_eq!(rig.finish(&mut op, remove("a:1")).map_err(|error| error.kind), outcome);
        assert_eq!(rig.cloud().writes.len(), 1);
    }
}

#[test]
fn a_removal_that_is_to_keep_the_size_is_refused() {
    let keep = |gcp: &Gcp, pool: &Pool, op: &Operation| gcp.remove_instance(pool, ZONAL, "a:1", false, op);
    assert_eq!(Rig::zonal(replace()).error_without_writes(keep), ErrorKind::Conflict);
}
