use noderoll_sdk::provider::Bounds;

use super::*;

fn hold(gcp: &Gcp, pool: &Pool, op: &Operation) -> Result<Progress> {
    gcp.hold(pool, REGIONAL, Bounds::new(0, 3), op)
}

fn release(rig: &Rig, undo: &Memo) {
    rig.run(|gcp: &Gcp, pool: &Pool, op: &Operation| gcp.release(pool, REGIONAL, undo, op)).unwrap();
}

fn patch(kind: &str) -> Value {
    json!({"fingerprint": "f1", "updatePolicy": {"instanceRedistributionType": kind}})
}

/// Returns a group whose redistribution a hold has turned off, and that hold's operation.
pub fn held(pool: Value) -> (Rig, Operation) {
    let (rig, mut op) = (Rig::regional(pool), operation());
    assert_eq!(rig.findings()[0].code, "needs-hold");
    rig.step(&mut op, hold).unwrap();
    assert!(op.memo != Memo::default() && rig.cloud().writes.is_empty());
    rig.finish(&mut op, hold).unwrap();
    assert_eq!(rig.only_write().body, patch("NONE"));
    rig.group(REGIONAL)["updatePolicy"] = json!({"instanceRedistributionType": "NONE"});
    (rig, op)
}

#[test]
fn redistribution_is_off_until_the_release() {
    let (rig, op) = held(replace());
    assert_eq!(rig.findings(), [Finding::chooses_zones()]);
    release(&rig, &op.memo);
    assert_eq!(rig.only_write().body, patch("PROACTIVE"));
}

#[test]
fn redistribution_that_was_off_stays_off() {
    let (rig, mut op) = (held(replace()).0, operation());
    rig.finish(&mut op, hold).unwrap();
    release(&rig, &op.memo);
    assert!(rig.cloud().writes.is_empty());
}

#[test]
fn a_second_hold_does_not_reuse_the_first_holds_cloud_operation() {
    let (rig, mut op) = (Rig::regional(replace()), operation());
    let reads_then_patch = [reply(200, "{}"), reply(200, "{}"), running()];
    rig.cloud().replies.extend(reads_then_patch.map(|answer| ("/workers", answer)));
    rig.cloud().resources.push(("/op-1", json!({"name": "op-1", "status": "DONE"})));
    rig.finish(&mut op, hold).unwrap();
    rig.only_write();
    op.id = op.id.replace('6', "7");
    rig.finish(&mut op, hold).unwrap();
    assert_eq!(rig.only_write().request_id, op.id);
}

#[test]
fn uneven_zones_keep_redistribution_off_with_a_warning() {
    let (rig, op) = held(replace());
    let zones = ["us-east1-b", "us-east1-c"].map(|zone| json!({"zone": format!("{LINK}/zones/{zone}")}));
    rig.group(REGIONAL)["distributionPolicy"] = json!({"zones": zones});
    release(&rig, &op.memo);
    assert_eq!(rig.only_write().body, json!({"fingerprint": "f1"}));
    assert!(rig.host.logs()[0].1.contains("--region=us-east1 --instance-redistribution-type=proactive"));
}

#[test]
fn a_group_that_is_gone_needs_no_release() {
    let (rig, op) = held(replace());
    rig.cloud().groups.clear();
    release(&rig, &op.memo);
    assert!(rig.cloud().writes.is_empty());
}

#[test]
fn a_release_that_reads_the_group_from_before_the_hold_still_undoes_it() {
    let (rig, held) = held(replace());
    let release = |gcp: &Gcp, pool: &Pool, op: &Operation| gcp.release(pool, REGIONAL, &held.memo, op);
    let stale = reply(200, json!({"fingerprint": "f0", "targetSize": 2}));
    rig.cloud().replies.extend([("/workers", stale), ("/workers", error_reply(412, "conditionNotMet"))]);
    let mut op = operation();
    assert_ne!(rig.step(&mut op, release).unwrap(), Progress::Done);
    assert_eq!(rig.only_write().body, json!({"fingerprint": "f0"}));
    rig.finish(&mut op, release).unwrap();
    assert_eq!(rig.only_write().body, patch("PROACTIVE"));
}

#[test]
fn a_repeated_release_changes_nothing() {
    let (rig, op) = held(replace());
    rig.group(REGIONAL)["updatePolicy"] = json!({"instanceRedistributionType": "PROACTIVE"});
    release(&rig, &op.memo);
    assert_eq!(rig.only_write().body, json!({"fingerprint": "f1"}));
}

#[test]
fn autohealing_is_off_until_the_release_and_on_in_a_copy() {
    let (rig, mut op) = (Rig::regional(to_v2("swap")), operation());
    let policy = |action| json!({"onFailedHealthCheck": action});
    rig.group(REGIONAL)["updatePolicy"] = json!({"instanceRedistributionType": "NONE"});
    rig.group(REGIONAL)["autoHealingPolicies"] = json!([{"healthCheck": "ssh"}]);
    rig.finish(&mut op, hold).unwrap();
    assert_eq!(rig.only_write().body, json!({"fingerprint": "f1", "instanceLifecyclePolicy": policy("DO_NOTHING")}));
    rig.group(REGIONAL)["instanceLifecyclePolicy"] = policy("DO_NOTHING");
    assert!(rig.findings().iter().all(|finding| finding.code != "needs-hold"));

    rig.run(|gcp: &Gcp, pool: &Pool, it: &Operation| gcp.create_group(pool, Some(REGIONAL), &op.memo, it)).unwrap();
    assert_eq!(rig.only_write().body["instanceLifecyclePolicy"], policy("DEFAULT_ACTION"));
    release(&rig, &op.memo);
    assert_eq!(
        rig.only_write().body,
        json!({"fingerprint": "f1", "instanceLifecyclePolicy": policy("DEFAULT_ACTION")})
    );
}

#[test]
fn a_memo_of_release_0_1_turns_redistribution_on() {
    let (rig, mut op) = held(replace());
    let memo = json!({"of": op.id, "failures": 0, "stage": "unsent"});
    rig.step(&mut op, |_: &Gcp, _: &Pool, _: &Operation| Progress::remember(&memo, "")).unwrap();
    release(&rig, &op.memo);
    assert_eq!(rig.only_write().body, patch("PROACTIVE"));
}
