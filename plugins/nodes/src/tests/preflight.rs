use noderoll_sdk::http::{Request, Response};
use noderoll_sdk::testing::reply;

use super::*;

type Interceptor = fn(&Request) -> Option<Result<Response>>;

fn findings(rig: &Rig, interceptor: Interceptor) -> Vec<(String, bool)> {
    rig.cluster.borrow_mut().interceptor = Some(interceptor);
    let findings = rig.host.call(|nodes| nodes.preflight(rig.host.pool())).unwrap();
    findings.into_iter().map(|finding| (finding.code, finding.blocking)).collect()
}

#[test]
fn a_pod_that_the_api_server_would_refuse_blocks_and_none_is_created() {
    let rig = Rig::new(by_pod(), json!({"name": "new"}));
    assert_eq!(findings(&rig, |_| None), []);
    let refuse: Interceptor =
        |it| (it.method == "POST").then(|| reply(403, json!({"message": "violates PodSecurity"})));
    assert_eq!(findings(&rig, refuse), [("pod-refused".into(), true)]);
    assert_eq!(rig.pod_count(), 0);
}

#[test]
fn the_daemons_config_must_exist_and_its_pool_be_paused() {
    let rig = Rig::new(json!({"agent": {"preset": "machine-config-daemon"}}), json!({"name": "rendered-worker-2b"}));
    let cases: [(Interceptor, _); 5] = [
        (|it| it.path().starts_with("/apis").then(|| reply(200, json!({"spec": {"paused": true}}))), None),
        (|it| it.path().starts_with("/apis").then(|| reply(404, "404 page not found")), None),
        (|it| it.path().starts_with("/apis").then(|| reply(200, json!({"spec": {}}))), Some(("pool-not-paused", true))),
        (
            |it| it.path().starts_with("/apis").then(|| reply(404, json!({"details": {"name": "it"}}))),
            Some(("config-missing", true)),
        ),
        (|it| it.path().starts_with("/apis").then(|| reply(403, "{}")), Some(("missing-permission", false))),
    ];
    for (interceptor, expected) in cases {
        assert_eq!(findings(&rig, interceptor), Vec::from_iter(expected.map(|(code, blocks)| (code.into(), blocks))));
    }
}
