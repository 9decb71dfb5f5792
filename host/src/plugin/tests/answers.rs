//! Tests that values returned by plugins are validated.

use std::time::Duration;

use super::*;
use crate::{
    model::{Ability, Later, NodeRef, Operation, Pod, Progress},
    plugin::{
        answer,
        bindings::{policy, provider as wit, types},
        listing,
    },
};

const ESCAPE: &str = "\u{1b}[2J";

fn instance(id: &str) -> wit::Instance {
    let (node, state) = (wit::NodeRef::ProviderId(format!("Cloud://{id}")), wit::State::Running);
    wit::Instance { id: id.into(), node, zone: None, state, outdated: None, blocked: None, extra: String::new() }
}

fn group(id: &str, instances: Vec<wit::Instance>) -> wit::Group {
    wit::Group {
        id: id.into(),
        size: 1,
        bounds: wit::Bounds { min: 0, max: None },
        autoscaling: None,
        template: String::new(),
        stamp: None,
        can: vec!["resize".into(), "teleport".into()],
        instances,
        findings: Vec::new(),
        extra: String::new(),
    }
}

fn pending(retry_after_ms: u64, memo: &str) -> Result<Progress, String> {
    let wait = types::Wait { reason: ESCAPE.into(), retry_after_ms };
    let operation = Operation { memo: Some("earlier".into()), ..Operation::default() };
    answer::progress(types::Progress::Pending(types::Pending { wait, memo: Some(memo.into()) }), &operation)
}

#[test]
fn a_listing_that_cannot_be_true_is_refused() {
    let alone = |instance| vec![group("a", vec![instance])];
    let twin = wit::Instance { id: "2".into(), ..instance("1") };
    for (groups, words) in [
        (vec![group("a", vec![]), group("a", vec![])], "group `a` twice"),
        (vec![group("a", vec![instance("1")]), group("b", vec![instance("1")])], "instance `1` twice"),
        (vec![group("a", vec![instance("1"), twin])], "same node"),
        (vec![group("", vec![])], "is empty"),
        (alone(instance(&"x".repeat(513))), "513 bytes"),
        (alone(instance(ESCAPE)), "control character"),
        (alone(wit::Instance { node: wit::NodeRef::Uid(String::new()), ..instance("1") }), "key to a node is empty"),
        (vec![wit::Group { size: u32::MAX, ..group("a", vec![]) }], "4294967295 instances"),
        (vec![wit::Group { bounds: wit::Bounds { min: 2, max: Some(1) }, ..group("a", vec![]) }], "minimum size"),
        ((0..1001).map(|id| group(&id.to_string(), vec![])).collect(), "1001 groups"),
    ] {
        let error = listing::groups(groups).unwrap_err();
        assert!(error.contains(words) && !error.contains(ESCAPE), "{words}: {error}");
    }
}

#[test]
fn a_successor_may_share_its_node_with_an_instance_that_is_leaving() {
    let leaving = wit::Instance { id: "0".into(), state: wit::State::Leaving, ..instance("1") };
    let groups = listing::groups(vec![group("a", vec![leaving, instance("1")])]).unwrap();
    assert_eq!(groups[0].instances[0].node, NodeRef::ProviderId("cloud://1".into()));
    assert_eq!(groups[0].can, [Ability::Resize]);
}

#[test]
fn every_text_of_a_listing_is_made_printable() {
    let (text, extra) = (|| ESCAPE.to_owned(), String::new());
    let one = wit::Instance { zone: Some(text()), outdated: Some(text()), blocked: Some(text()), ..instance("1") };
    let at_ms = Some(u64::MAX);
    let findings = vec![wit::Finding {
        code: text(),
        blocking: true,
        message: text(),
        remedy: Some(text()),
        at_ms,
        stray: None,
        extra,
    }];
    let group =
        listing::groups(vec![wit::Group { template: text(), findings, ..group("a", vec![one]) }]).unwrap().remove(0);
    let (one, finding) = (group.instances[0].clone(), group.findings[0].clone());
    let texts = [one.zone, one.outdated, one.blocked, finding.remedy].map(Option::unwrap);
    for text in texts.into_iter().chain([finding.code, finding.message, group.template]) {
        assert!(text.starts_with(r"\u{1b}[2J"), "{text:?}");
    }
}

#[test]
fn long_templates_that_differ_still_differ() {
    let named = |id: &str| wit::Group { template: "x".repeat(5000) + id, ..group(id, vec![]) };
    let groups = listing::groups(vec![named("a"), named("b")]).unwrap();
    assert!(groups[0].template != groups[1].template && groups[0].template.len() < 1100);
}

#[test]
fn a_wait_is_clamped_and_a_memo_is_kept_whole_or_refused() {
    let memo = "\n".repeat(4096);
    for (asked, retry_after) in [(0, Duration::from_millis(100)), (u64::MAX, Duration::from_secs(300))] {
        let later = Later { reason: r"\u{1b}[2J".into(), retry_after, expected: Duration::from_millis(asked) };
        assert_eq!(pending(asked, &memo), Ok(Progress::Pending { later, memo: Some(memo.clone()) }));
    }
    assert!(pending(0, &(memo + "x")).unwrap_err().contains("4097 bytes"));
}

#[test]
fn only_an_operations_first_memo_gets_the_next_call_at_once() {
    let delay = |retry_after_ms, stored: Option<&str>, memo: Option<&str>| {
        let (wait, memo) = (types::Wait { reason: String::new(), retry_after_ms }, memo.map(str::to_owned));
        let operation = Operation { memo: stored.map(str::to_owned), ..Operation::default() };
        match answer::progress(types::Progress::Pending(types::Pending { wait, memo }), &operation) {
            Ok(Progress::Pending { later, .. }) => later.retry_after.as_millis(),
            other => panic!("{other:?}"),
        }
    };

    assert_eq!(delay(0, None, Some("first")), 0);
    assert_eq!(
        [delay(0, Some("first"), Some("second")), delay(0, None, None), delay(1, None, Some("first"))],
        [100; 3]
    );
}

#[test]
fn rulings_on_other_pods_are_dropped() {
    let mut pod = Pod::default();
    pod.metadata.uid = "here".into();
    let rulings = ["elsewhere", "here"].map(|uid| policy::Ruling {
        pod_uid: uid.into(),
        treatment: policy::Treatment::Leave,
        reason: ESCAPE.into(),
        extra: String::new(),
    });
    let kept = answer::rulings(rulings.into(), &Context { pods: vec![pod.into()], ..context() });
    assert_eq!(kept.iter().map(|it| (&*it.pod, &*it.reason)).collect::<Vec<_>>(), [("here", r"\u{1b}[2J")]);
}
