use serde_json::{Value, json};

use super::{shortfall::Shortfall, *};
use crate::{
    model::{Expected, Recovery, Shape},
    planner::{
        disruptions::Disruptions,
        fixture::{Cluster, crashing, merged, owned_by, second, starting},
        workloads::*,
    },
};

/// The drains begin at this second.
const DRAIN: i64 = 100;

fn web(replicas: u32) -> Cluster {
    Cluster::default().workload("web", Shape::ReplicaSet { replicas })
}

fn drain_of(node: &str, since: i64, ready: u32, moved: u32) -> Recovery {
    let workloads = [("web".to_owned(), Expected { ready, moved, ..Expected::default() })].into();
    Recovery { node: node.into(), since: second(since), workloads, ..Recovery::default() }
}

/// How many pods `web` lacks since node `old` began to drain, and which are to make that up.
fn shortfall(cluster: Cluster, was_ready: u32) -> (u32, Vec<String>) {
    let (cluster, recovery) = (cluster.view(), drain_of("old", DRAIN, was_ready, 1));
    let found = Shortfall::of(&cluster, &recovery, ("web", &recovery.workloads["web"]), true, &|node| node == "new");
    (found.missing(), found.replacements.iter().map(|pod| pod.metadata.name.clone()).collect())
}

fn of_revision(revision: &str, pod: Value) -> Value {
    merged(pod, json!({"metadata": {"labels": {"controller-revision-hash": revision}}}))
}

#[test]
fn a_workload_is_short_until_the_replacement_is_ready() {
    let with = |replacement| web(2).pod("web-a", "other", json!({})).pod("web-b", "new", replacement);

    assert_eq!(shortfall(with(starting(DRAIN)), 2), (1, vec!["web-b".into()]));
    assert_eq!(shortfall(with(json!({})), 2), (0, vec![]));
}

#[test]
fn a_pod_that_was_broken_before_is_neither_waited_for_nor_blamed() {
    let with = |replacement| web(2).pod("web-a", "other", crashing(0)).pod("web-b", "new", replacement);

    assert_eq!(shortfall(with(starting(DRAIN)), 1), (1, vec!["web-b".into()]));
    assert_eq!(shortfall(with(json!({})), 1), (0, vec![]));
}

#[test]
fn a_replacement_can_be_excused_while_it_is_waited_for() {
    let excused = merged(crashing(DRAIN), json!({"metadata": {"annotations": {WAIT_FOR_REPLACEMENT: "false"}}}));

    assert_eq!(shortfall(web(1).pod("web-a", "new", excused), 1), (0, vec![]));
}

#[test]
fn no_replacement_is_due_for_a_pod_that_is_still_on_the_node() {
    let cluster = web(2).pod("web-a", "old", json!({})).pod("web-b", "other", crashing(0));

    assert_eq!(shortfall(cluster, 1), (1, vec![]));
}

#[test]
fn a_workload_that_is_scaled_down_or_deleted_is_not_short() {
    assert_eq!(shortfall(web(1).pod("web-a", "other", json!({})), 2), (0, vec![]));
    assert_eq!(shortfall(Cluster::default(), 2), (0, vec![]));
}

#[test]
fn an_update_is_excused_only_if_it_fails_on_old_nodes_too() {
    let failing_on = |node| {
        let set = Cluster::default().workload("web", Shape::StatefulSet { replicas: 2, is_ordered: true });
        set.pod("web-0", "other", of_revision("1", json!({}))).pod("web-1", node, of_revision("2", crashing(DRAIN)))
    };

    assert_eq!(shortfall(failing_on("other"), 2), (0, vec![]));
    assert_eq!(shortfall(failing_on("new"), 2), (1, vec!["web-1".into()]));
}

#[test]
fn an_update_that_has_reached_every_pod_is_told_by_its_revision() {
    let missing = |revision| {
        let set = Cluster::default().workload("web", Shape::StatefulSet { replicas: 1, is_ordered: true });
        let cluster = set.pod("web-0", "other", of_revision(revision, crashing(DRAIN))).view();
        let expected = Expected { ready: 1, moved: 1, revision: Some("1".into()), ..Expected::default() };
        Shortfall::of(&cluster, &drain_of("old", DRAIN, 1, 1), ("web", &expected), true, &|_| false).missing()
    };

    assert_eq!([missing("1"), missing("2")], [1, 0]);
}

#[test]
fn a_deployments_next_version_answers_for_the_pods_that_it_supersedes() {
    let deployed = || Cluster::default().deployment("shop", 2, &[("web", 0), ("next", 2)]);
    let beside = |node, pod| deployed().pod("next-a", node, pod).pod("next-b", "new", crashing(DRAIN));

    assert_eq!(shortfall(deployed(), 2), (1, vec![]));
    assert_eq!(shortfall(beside("other", json!({})), 2), (1, vec!["next-b".into()]));
    assert_eq!(shortfall(beside("new", json!({})), 2), (0, vec![]));
    assert_eq!(shortfall(beside("other", crashing(DRAIN)), 2), (0, vec![]));
}

#[test]
fn an_update_that_has_never_been_ready_is_not_waited_for_while_the_old_version_serves() {
    let stuck = Cluster::default().deployment("shop", 2, &[("web", 1), ("next", 1)]);

    assert_eq!(shortfall(stuck.pod("web-a", "other", json!({})).pod("next-a", "new", crashing(DRAIN)), 2), (0, vec![]));
}

#[test]
fn a_replica_that_had_no_room_before_may_have_none_again_but_may_not_crash() {
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let with = |node, pod| web(2).pod("web-a", "new", json!({})).pod("web-b", node, pod).view();
    let full = with("", json!({"status": {"conditions": [refusal]}}));
    let expected = Expected { ready: 2, backlog: backlog(&full).get("web").copied(), ..Expected::default() };
    let missing =
        |cluster| Shortfall::of(cluster, &drain_of("old", DRAIN, 2, 1), ("web", &expected), true, &|_| true).missing();

    assert_eq!([&full, &with("new", crashing(DRAIN))].map(missing), [0, 1]);
}

#[test]
fn a_preempted_pod_is_followed_unless_it_is_a_placeholder() {
    let conditions = json!([{"type": "Ready", "status": "True"}, {"reason": "PreemptionByScheduler"}]);
    let preempted = |priority: i32| {
        let metadata = json!({"deletionTimestamp": second(DRAIN)});
        json!({"metadata": metadata, "spec": {"priority": priority}, "status": {"conditions": conditions}})
    };
    let cluster = web(1)
        .pod("web-a", "", json!({"status": {"nominatedNodeName": "other"}}))
        .pod("api-a", "other", preempted(0))
        .pod("placeholder-a", "other", preempted(-1))
        .pod("cache-a", "other", json!({}))
        .view();

    let victims = preemption::victims_of(&cluster, cluster.pods_of("web"));

    assert_eq!(victims.iter().map(|(uid, it)| (uid.as_str(), it.ready)).collect::<Vec<_>>(), [("api", 1)]);
}

#[test]
fn a_jobs_replacement_may_finish_before_it_is_seen_ready() {
    let done = |created| {
        merged(starting(created), json!({"spec": {"restartPolicy": "Never"}, "status": {"phase": "Succeeded"}}))
    };

    assert_eq!(shortfall(web(1).pod("web-a", "new", done(DRAIN)), 1).0, 0);
    assert_eq!(shortfall(web(1).pod("web-a", "new", done(0)), 1).0, 1);
}

#[test]
fn a_later_drain_expects_what_the_workload_had_before_the_first() {
    let cluster = web(3).pod("web-a", "second", json!({})).pod("web-b", "other", json!({})).view();
    let first = drain_of("first", DRAIN, 3, 1);

    let expected = Disruptions::new(&cluster, [&first].into_iter()).expect(&cluster, cluster.pods_on("second"), false);

    assert_eq!(expected["web"], Expected { ready: 3, moved: 1, ..Expected::default() });
}

#[test]
fn the_last_drain_answers_for_every_missing_pod() {
    let cluster = web(9).pod("web-a", "unfinished", json!({})).view();
    let drains = [drain_of("unfinished", 1, 9, 5), drain_of("first", 2, 9, 1), drain_of("second", 3, 9, 2)];

    let disruptions = Disruptions::new(&cluster, drains.iter());

    assert_eq!(["first", "second", "unfinished"].map(|node| disruptions.evicted_after(node, "web")), [6, 4, 0]);
}

#[test]
fn only_a_ready_pod_that_its_controller_would_replace_is_followed() {
    let custom = || owned_by("Fleet", "game");
    let cluster = web(2)
        .pod("web-a", "old", json!({}))
        .pod("web-b", "old", starting(0))
        .pod("agent-a", "old", owned_by("DaemonSet", "agent"))
        .pod("bare-a", "old", json!({"metadata": {"ownerReferences": []}}))
        .pod("task-a", "old", merged(owned_by("Workflow", "task"), json!({"spec": {"restartPolicy": "Never"}})))
        .pod("game-a", "old", custom())
        .view();

    let expected = Disruptions::default().expect(&cluster, cluster.pods_on("old"), false);

    assert_eq!(expected.keys().collect::<Vec<_>>(), ["game", "web"]);
    assert_eq!(name_of(&cluster, "game", expected["game"].custom.as_ref()), "Fleet shop/game");
}

#[test]
fn a_failed_nodes_evictions_limit_other_drains_but_are_not_theirs_to_wait_for() {
    let cluster = web(3).pod("web-a", "old", json!({})).pod("web-b", "other", json!({})).view();
    let before_unfit = [("web".to_owned(), 3)];

    let disruptions = Disruptions::default().with_unfit(before_unfit.iter().map(|(uid, ready)| (uid, ready)));

    assert_eq!(disruptions.ready_before_any_drain("web"), Some(3));
    assert_eq!(disruptions.expect(&cluster, cluster.pods_on("old"), false)["web"].ready, 2);
}
