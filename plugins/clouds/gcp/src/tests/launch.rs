use noderoll_sdk::provider::{Ability, Launch, LaunchProgress, Launched};

use super::*;

const CREATE: &str = "POST instanceGroupManagers/workers/createInstances";
const DELETE: &str = "POST instanceGroupManagers/workers/deleteInstances";

type Function = fn(&Gcp, &Pool, &Launch, &Operation) -> Result<LaunchProgress>;

/// A launch of two VMs in a zonal group.
struct Launching {
    rig: Rig,
    op: Operation,
}

impl Launching {
    /// Returns a launch that has stored its first memo, and sent nothing.
    fn new() -> Self {
        let mut launching = Self { rig: Rig::zonal(replace()), op: operation() };
        launching.wait(Gcp::launch);
        assert!(launching.rig.cloud().writes.is_empty());
        launching
    }

    /// Returns a launch whose `createInstances` is done, and the names that it gave.
    fn added() -> (Self, [String; 2]) {
        let mut launching = Self::new();
        launching.wait(Gcp::launch);
        let names = names_in(&launching.rig.only_write());
        (launching, names)
    }

    fn step(&mut self, function: Function) -> Result<LaunchProgress> {
        let (host, request) = (&self.rig.host, Launch::new(ZONAL, 2, Some("us-east1-b")));
        host.step_launch(&mut self.op, |gcp, op| function(gcp, host.pool(), &request, op))
    }

    #[track_caller]
    fn wait(&mut self, function: Function) -> Wait {
        let LaunchProgress::Pending { wait, .. } = self.step(function).unwrap() else { panic!("it is done") };
        wait
    }

    #[track_caller]
    fn done(&mut self, function: Function) -> Launched {
        let LaunchProgress::Done(launched) = self.step(function).unwrap() else { panic!("it is pending") };
        launched
    }

    fn list(&self, new: impl IntoIterator<Item = Value>) {
        self.rig.cloud().add(ZONAL, [vm("a"), vm("b")].into_iter().chain(new).collect());
    }
}

fn names_in(written: &Written) -> [String; 2] {
    assert_eq!(written.call, CREATE);
    [0, 1].map(|index| written.body["instances"][index]["name"].as_str().unwrap().to_owned())
}

#[test]
fn a_launch_is_done_once_its_vms_have_booted_and_names_them_as_the_listing_does() {
    let (mut launching, [first, second]) = Launching::added();
    assert!(first.starts_with("web-") && first != second);
    let staging = json!({"currentAction": "CREATING", "instanceStatus": "STAGING", "id": "7"});
    launching.list([vm(&first), with(vm(&second), staging)]);
    launching.wait(Gcp::launch);
    launching.list([vm(&first), vm(&second), vm("autoscaled")]);
    let launched = launching.done(Gcp::launch);
    let listed: Vec<_> = launching.rig.listed().instances.into_iter().map(|it| it.id).skip(3).collect();
    assert_eq!(launched, Launched { instances: listed, shortfall: None });
    assert_eq!(launching.done(Gcp::launch), launched);
    assert!(launching.rig.cloud().writes.is_empty());
}

#[test]
fn two_operations_use_different_names() {
    let mut other = Launching::new();
    other.op.id.replace_range(35.., "4");
    other.wait(Gcp::launch);
    let (_, names) = Launching::added();
    assert!(names_in(&other.rig.only_write()).iter().all(|name| !names.contains(name)));
}

#[test]
fn a_lost_reply_and_a_stale_list_repeat_the_same_request() {
    let mut launching = Launching::new();
    let replies = [lost_reply(), error_reply(403, "rateLimitExceeded"), error_reply(409, "alreadyExists")];
    launching.rig.cloud().replies.extend(replies.map(|reply| ("/createInstances", reply)));
    assert_eq!(launching.step(Gcp::launch).unwrap_err().kind, ErrorKind::Unavailable);
    assert_eq!(launching.step(Gcp::launch).unwrap_err().kind, ErrorKind::Throttled);
    for _ in 0..2 {
        launching.wait(Gcp::launch);
    }
    let cloud = launching.rig.cloud();
    let sent: Vec<_> = cloud.writes.iter().map(|write| (&write.request_id, &write.body)).collect();
    assert_eq!(sent, [(&operation().id, sent[0].1); 3]);
}

#[test]
fn a_member_counts_as_deleted_once_it_is_leaving_or_has_been_unlisted_for_two_minutes() {
    let (mut launching, [first, second]) = Launching::added();
    launching.list([vm(&first), with(unlaunched(&second), json!({"currentAction": "DELETING"}))]);
    assert_eq!(launching.done(Gcp::launch).instances, [format!("{first}:1")]);

    launching.list([vm(&first)]);
    let waited: u64 = (0..59).map(|_| launching.wait(Gcp::launch).retry_after.as_secs()).sum();
    assert_eq!((waited, launching.done(Gcp::launch).instances), (118, vec![format!("{first}:1")]));
}

#[test]
fn a_stockout_is_shown_and_waited_for() {
    let (mut launching, [first, second]) = Launching::added();
    launching.list([vm(&first), unlaunched(&second)]);
    for _ in 0..100 {
        assert!(launching.wait(Gcp::launch).reason.ends_with("(ZONE_RESOURCE_POOL_EXHAUSTED: No stock.)"));
    }
    launching.list([vm(&first), vm(&second)]);
    assert_eq!(launching.done(Gcp::launch).shortfall, None);
    assert!(launching.rig.cloud().writes.is_empty());
}

#[test]
fn a_cancellation_or_an_error_of_configuration_deletes_only_the_members_without_a_vm() {
    for (function, code, kind) in [
        (Gcp::cancel_launch as Function, "ZONE_RESOURCE_POOL_EXHAUSTED", ErrorKind::NoCapacity),
        (Gcp::launch, "RESOURCE_NOT_FOUND", ErrorKind::Failed),
    ] {
        let (mut launching, [first, second]) = Launching::added();
        launching.list([vm(&first), failing(&second, code, "Why."), unlaunched("autoscaled")]);
        launching.wait(function);
        let Launched { instances, shortfall } = launching.done(function);
        assert_eq!((instances, shortfall.unwrap().kind), (vec![format!("{first}:1")], kind));
        let Written { call, request_id, body } = launching.rig.only_write();
        assert_eq!((call.as_str(), &body["instances"]), (DELETE, &json!([link(&second)])));
        assert_ne!(request_id, operation().id);
    }
}

#[test]
fn a_vm_that_boots_before_the_deletion_is_sent_stays() {
    let (mut launching, [first, second]) = Launching::added();
    launching.list([unlaunched(&first), unlaunched(&second)]);
    launching.wait(Gcp::cancel_launch);
    launching.list([vm(&first), unlaunched(&second)]);
    launching.wait(Gcp::cancel_launch);
    assert_eq!(launching.done(Gcp::cancel_launch).instances, [format!("{first}:1")]);
    assert_eq!(launching.rig.only_write().body["instances"], json!([link(&second)]));
}

#[test]
fn a_deletion_that_fails_is_sent_again_and_one_whose_reply_is_lost_is_recognised() {
    let (mut launching, names) = Launching::added();
    launching.list(names.iter().map(|name| unlaunched(name)));
    let replies = [failed(503, "INTERNAL_ERROR"), lost_reply()];
    launching.rig.cloud().replies.extend(replies.map(|reply| ("/deleteInstances", reply)));
    launching.wait(Gcp::cancel_launch);
    assert!(launching.wait(Gcp::cancel_launch).reason.contains("INTERNAL_ERROR"));
    launching.step(Gcp::cancel_launch).unwrap_err();
    launching.list([]);
    assert_eq!(launching.done(Gcp::cancel_launch).instances, [""; 0]);
    let cloud = launching.rig.cloud();
    assert_ne!(cloud.writes[0].request_id, cloud.writes[1].request_id);
}

#[test]
fn a_cancellation_sends_nothing_before_the_first_memo_and_waits_for_a_running_operation() {
    let mut unbegun = Launching { rig: Rig::zonal(replace()), op: operation() };
    assert_eq!(unbegun.done(Gcp::cancel_launch), Launched::default());
    assert!(unbegun.rig.host.take_requests().is_empty());

    let mut launching = Launching::new();
    launching.rig.cloud().replies.extend([("/createInstances", running()), ("/op-1", running())]);
    launching.wait(Gcp::launch);
    launching.wait(Gcp::cancel_launch);
    launching.rig.cloud().replies.push_back(("/op-1", failed(503, "INTERNAL_ERROR")));
    assert_eq!(launching.done(Gcp::cancel_launch).instances, [""; 0]);
    assert_eq!(launching.rig.only_write().call, CREATE);
}

#[test]
fn a_refused_request_never_blames_the_target() {
    let message = "CreateInstances can be used only when instance redistribution is disabled (set to NONE).";
    for (answer, kind) in [
        (error_reply(403, "quotaExceeded"), ErrorKind::NoCapacity),
        (failed(503, "INTERNAL_ERROR"), ErrorKind::Throttled),
        (reply(412, json!({"error": {"message": message}})), ErrorKind::Conflict),
        (error_reply(403, "forbidden"), ErrorKind::Unsupported),
        (failed(400, "INVALID_USAGE"), ErrorKind::Unsupported),
    ] {
        let mut launching = Launching::new();
        launching.rig.cloud().replies.push_back(("/createInstances", answer));
        assert_eq!(launching.done(Gcp::launch).shortfall.unwrap().kind, kind);
    }
}

#[test]
fn a_group_whose_vms_cannot_be_named_is_left_to_resize() {
    for (field, value) in [("baseInstanceName", json!("web-###")), ("baseInstanceName", json!("w".repeat(55)))] {
        let mut launching = Launching { rig: Rig::zonal(replace()), op: operation() };
        launching.rig.group(ZONAL)[field] = value;
        assert_eq!(launching.rig.listed().can, [Ability::Resize, Ability::Holds]);
        assert_eq!(launching.done(Gcp::launch).shortfall.unwrap().kind, ErrorKind::Unsupported);
    }
}
