use noderoll_sdk::provider::State;

use super::*;

const PREFIX: &str = "machineconfiguration.openshift.io/";

/// A node whose machine-config daemon is at the revision `old`, with the target `new`.
fn daemon() -> Rig {
    let rig = Rig::new(json!({"agent": {"preset": "machine-config-daemon"}}), json!({"name": "new"}));
    set_agent_annotations(&rig, json!({"desiredConfig": "old", "currentConfig": "old", "state": "Done", "reason": ""}));
    rig
}

fn set_agent_annotations(rig: &Rig, values: Value) {
    let values = values.as_object().unwrap().iter();
    rig.annotate(values.map(|(key, value)| (format!("{PREFIX}{key}"), value.clone())).collect());
}

fn agent_annotation(rig: &Rig, key: &str) -> Value {
    rig.annotations()[format!("{PREFIX}{key}")].take()
}

#[test]
fn the_agent_is_asked_its_drain_requests_are_acknowledged_and_an_earlier_done_is_ignored() {
    let mut rig = daemon();
    rig.cluster.borrow_mut().loses_replies = true;
    assert_eq!(rig.instance().outdated.as_deref(), Some("revision old, not new"));

    rig.expect("has not started on new");
    assert_eq!(agent_annotation(&rig, "desiredConfig"), "new");

    set_agent_annotations(&rig, json!({"state": "Working", "desiredDrain": "drain-new"}));
    rig.expect("is working on new");
    assert_eq!(
        (agent_annotation(&rig, "lastAppliedDrain"), rig.instance().state),
        (json!("drain-new"), State::Updating)
    );

    set_agent_annotations(&rig, json!({"state": "Rebooting", "currentConfig": "new"}));
    rig.expect("is working on new");

    set_agent_annotations(&rig, json!({"state": "Done", "desiredDrain": "uncordon-new"}));
    rig.expect("done");
    assert_eq!(agent_annotation(&rig, "lastAppliedDrain"), "uncordon-new");
    assert_eq!((rig.instance().state, rig.instance().outdated), (State::Running, None));
}

#[test]
fn the_daemon_fails_only_in_a_state_that_it_does_not_retry() {
    let mut rig = daemon();
    rig.expect("has not started on new");
    set_agent_annotations(&rig, json!({"state": "Degraded", "reason": "no space"}));
    rig.expect("will try again, and is Degraded: no space");
    set_agent_annotations(&rig, json!({"state": "Unreconcilable"}));
    rig.expect_failure("the agent is Unreconcilable: no space");
}

#[test]
fn a_node_of_another_machine_config_pool_or_with_a_layered_image_is_never_asked() {
    for (annotations, objection) in [
        (json!({"currentConfig": "rendered-worker-1a"}), None),
        (json!({"currentConfig": "rendered-worker-cnf-1a"}), Some("in the MachineConfigPool worker-cnf, not worker")),
        (json!({"currentConfig": "rendered-worker-1a", "desiredImage": "os@sha256:1"}), Some("layered image")),
    ] {
        let update = json!({"agent": {"preset": "machine-config-daemon"}});
        let mut rig = Rig::new(update, json!({"name": "rendered-worker-2b"}));
        set_agent_annotations(&rig, with(annotations, json!({"state": "Done"})));
        assert_eq!(rig.instance().blocked.is_some(), objection.is_some());
        match objection {
            Some(words) => rig.expect_failure(words),
            None => rig.expect("has not started on rendered-worker-2b"),
        }
    }
}

#[test]
fn an_earlier_failure_is_ignored_until_the_agent_reports_something_else() {
    let degraded = || {
        let mut rig = daemon();
        set_agent_annotations(&rig, json!({"state": "Degraded", "reason": "no space"}));
        rig.expect("has not tried again, and is still Degraded: no space");
        rig
    };

    let mut rig = degraded();
    set_agent_annotations(&rig, json!({"state": "Working"}));
    rig.expect("is working on new");
    set_agent_annotations(&rig, json!({"state": "Degraded"}));
    rig.expect("will try again, and is Degraded: no space");

    let mut rig = degraded();
    set_agent_annotations(&rig, json!({"state": "Unreconcilable", "reason": "no image"}));
    rig.expect_failure("no image");

    let mut rig = degraded();
    set_agent_annotations(&rig, json!({"state": "Done", "currentConfig": "new"}));
    rig.expect("done");
}

#[test]
fn work_on_another_revision_ends_first() {
    let mut rig = daemon();
    set_agent_annotations(&rig, json!({"desiredConfig": "other", "state": "Working", "desiredDrain": "drain-other"}));

    rig.expect("still working on other");
    assert_eq!(
        [agent_annotation(&rig, "desiredConfig"), agent_annotation(&rig, "lastAppliedDrain")],
        ["other", "drain-other"]
    );

    set_agent_annotations(&rig, json!({"state": "Done", "currentConfig": "other"}));
    rig.expect("has not started on new");
}

#[test]
fn a_node_is_current_only_if_the_agent_has_the_revision_and_is_done() {
    for (desired, state, outdated) in [
        ("new", "Done", None),
        ("other", "Done", Some("its agent has been asked for other, not new")),
        ("new", "Degraded", Some("its agent is Degraded")),
    ] {
        let rig = daemon();
        set_agent_annotations(&rig, json!({"desiredConfig": desired, "currentConfig": "new", "state": state}));
        assert_eq!((rig.instance().outdated.as_deref(), rig.instance().blocked), (outdated, None));
    }
}

#[test]
fn an_up_to_date_node_needs_no_writes() {
    let mut rig = daemon();
    set_agent_annotations(&rig, json!({"desiredConfig": "new", "currentConfig": "new"}));

    rig.expect("done");

    assert!(rig.host.take_requests().iter().all(|request| request.method == "GET"));
}

#[test]
fn an_agent_may_have_its_own_keys_and_states_and_its_work_is_verified() {
    let agent =
        json!({"desired": "want", "current": "have", "state": "is", "doneState": "idle", "failedStates": ["sad"]});
    let mut rig = Rig::new(json!({"agent": agent}), json!({"name": "new", "kernel": "6.9"}));
    assert!(rig.instance().blocked.unwrap().starts_with("no agent has set have"));
    rig.annotate(json!({"have": "old", "is": "idle"}));
    rig.expect("has not started on new");
    assert_eq!(rig.annotations()["want"], "new");

    rig.annotate(json!({"is": "sad"}));
    rig.expect_failure("the agent is sad");

    rig.annotate(json!({"have": "new", "is": "idle"}));
    rig.expect("still reports kernel 6.8.0-40-generic, not 6.9");
    rig.set_node_info(json!({"kernelVersion": "6.9.1"}));
    rig.expect("done");
}
