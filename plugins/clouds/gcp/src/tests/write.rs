use noderoll_sdk::http::Response;

use super::*;

/// The request ID of each write that a call makes, given these replies.
fn request_ids<const N: usize>(call: impl Call, replies: [(&'static str, Result<Response>); N]) -> Vec<String> {
    let rig = Rig::zonal(replace());
    rig.cloud().replies.extend(replies);
    rig.run(call).unwrap();
    let cloud = rig.cloud();
    assert!(cloud.replies.is_empty());
    cloud.writes.iter().map(|write| write.request_id.clone()).collect()
}

#[test]
fn an_operation_is_polled_until_it_is_done() {
    let done = reply(200, json!({"name": "op-1", "status": "DONE"}));
    let replies = [("/resize", running()), ("/op-1", running()), ("/op-1", done)];
    assert_eq!(request_ids(resize(2, 3), replies), [operation().id]);
}

#[test]
fn a_write_with_an_unknown_outcome_is_retried_with_the_same_request_id() {
    let replies = [
        ("/resize", lost_reply()),
        ("/resize", error_reply(503, "backendError")),
        ("/resize", running()),
        ("/op-1", error_reply(404, "notFound")),
    ];
    assert_eq!(request_ids(resize(2, 3), replies), vec![operation().id; 4]);
}

#[test]
fn a_write_that_failed_transiently_is_retried_with_a_new_request_id() {
    let replies = [("/resize", failed(503, "INTERNAL_ERROR")), ("/resize", failed(403, "RATE_LIMIT_EXCEEDED"))];
    let expected = ["6f1c1a52", "6f1c1a53", "6f1c1a54"].map(|first| format!("{first}-8d0e-4b7a-9c35-2e4d7b90a1f3"));
    assert_eq!(request_ids(resize(2, 3), replies), expected);
}

#[test]
fn a_removal_is_retried_after_any_failure_and_reports_it_in_the_wait() {
    let (rig, mut op) = (Rig::zonal(replace()), operation());
    rig.cloud().replies.push_back(("/deleteInstances", failed(400, "INVALID_USAGE")));
    let Progress::Pending { wait, .. } = rig.step(&mut op, remove("a:1")).unwrap() else { panic!() };
    assert_eq!(wait, Wait::seconds(1, "another try to delete a (INVALID_USAGE: Its own words.)"));
    rig.finish(&mut op, remove("a:1")).unwrap();
    assert_eq!(rig.cloud().writes.len(), 2);
}

#[test]
fn a_refused_write_has_the_kind_of_its_reason() {
    for (status, reason, kind) in [
        (403, "quotaExceeded", ErrorKind::NoCapacity),
        (403, "forbidden", ErrorKind::Denied),
        (412, "conditionNotMet", ErrorKind::Conflict),
        (400, "invalid", ErrorKind::Failed),
    ] {
        let rig = Rig::zonal(replace());
        rig.cloud().replies.push_back(("/resize", error_reply(status, reason)));
        assert_eq!(rig.run(resize(2, 3)).unwrap_err().kind, kind);
    }
}
