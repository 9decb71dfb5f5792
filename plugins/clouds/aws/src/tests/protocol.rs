use super::*;

#[test]
fn an_error_is_classified_by_its_code_before_its_status() {
    let (groups, versions) = ("DescribeAutoScalingGroups", "DescribeLaunchTemplateVersions");
    let cases = [
        (groups, 400, "Throttling", ErrorKind::Throttled),
        (groups, 500, "ResourceContention", ErrorKind::Throttled),
        (groups, 400, "ScalingActivityInProgress", ErrorKind::Throttled),
        (groups, 403, "InvalidClientTokenId", ErrorKind::Denied),
        (groups, 500, "InternalFailure", ErrorKind::Unavailable),
        (groups, 400, "ValidationError", ErrorKind::Other),
        (versions, 503, "RequestLimitExceeded", ErrorKind::Throttled),
        (versions, 400, "UnauthorizedOperation", ErrorKind::Denied),
    ];
    for (action, status, code, kind) in cases {
        let rig = Rig::new(1);
        rig.cloud().inject_fault(action, 0, InjectedFault::Refused(status, code, "it's a no"));
        assert_fails(rig.list(), kind, &format!("{action}: it's a no ({code})"));
    }
}

#[test]
fn a_proxys_answer_is_never_taken_for_a_missing_group() {
    for status in [200, 404] {
        let rig = Rig::new(1);
        rig.cloud().inject_fault("Describe", 0, InjectedFault::Proxy(status, "<html><body>Not Found</body></html>"));
        assert_fails(rig.list(), ErrorKind::Other, "DescribeAutoScalingGroups");
    }
}

#[test]
fn a_truncated_response_is_an_error_and_not_a_smaller_group() {
    let rig = Rig::new(3);
    rig.cloud().inject_fault("Describe", 0, InjectedFault::Truncated);
    assert_fails(rig.list(), ErrorKind::Other, "cannot read AWS's answer");
}
