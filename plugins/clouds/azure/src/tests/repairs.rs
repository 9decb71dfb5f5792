use noderoll_sdk::provider::Bounds;

use super::*;

const PATCH: &str = "PATCH virtualMachineScaleSets/WORKERS if-match \"7\"";

fn policy(enabled: bool) -> Value {
    json!({"properties": {"automaticRepairsPolicy": {"enabled": enabled, "gracePeriod": "PT30M"}}})
}

fn hold(rig: &mut Rig, calls: usize) -> CallResult {
    rig.calls(calls, |azure, pool, op| azure.hold(pool, "workers", Bounds::default(), op))
}

fn release(rig: &Rig) -> Progress {
    rig.host.step(&mut operation(), |azure, op| azure.release(rig.host.pool(), "workers", &rig.op.memo, op)).unwrap()
}

fn held(pool: Value) -> Rig {
    let mut rig = Rig::workers(&uniform(1), pool);
    rig.azure.edit(SET, policy(true));
    assert_eq!(hold(&mut rig, 1), CallResult::Pending);
    rig.assert_wrote(&[]);
    assert_eq!(hold(&mut rig, 1), CallResult::Pending);
    assert_eq!(rig.azure.take_writes()[0].1, policy(false));
    rig.azure.edit(SET, policy(false));
    assert_eq!(hold(&mut rig, 1), CallResult::Done);
    rig
}

#[test]
fn repairs_are_turned_off_and_on_again_also_past_a_stale_read() {
    let rig = held(json!({}));
    rig.azure.queue_reply("PATCH", error_reply(412, "PreconditionFailed", "stale"));
    assert_ne!(release(&rig), Progress::Done);
    assert_eq!(release(&rig), Progress::Done);
    assert_eq!(rig.assert_wrote(&[PATCH, PATCH])[1], policy(true));
}

#[test]
fn repairs_that_were_off_stay_off() {
    let mut rig = Rig::workers(&uniform(1), json!({}));
    assert_eq!((hold(&mut rig, 1), release(&rig)), (CallResult::Done, Progress::Done));
    rig.assert_wrote(&[]);
}

#[test]
fn the_copy_of_a_held_set_has_its_repairs_on() {
    let rig = held(json!({"strategy": "swap", "target": {"profile": {"osProfile": {"customData": ""}}}}));
    let (pool, undo) = (rig.host.pool(), &rig.op.memo);
    rig.host.step(&mut operation(), |azure, op| azure.create_group(pool, Some("workers"), undo, op)).unwrap();
    assert_eq!(rig.azure.take_writes()[0].1["properties"]["automaticRepairsPolicy"]["enabled"], true);
}
