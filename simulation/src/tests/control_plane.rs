use noderoll::{
    model::Wait,
    sim::{App, AppKind},
    spec::{EtcdMemberRemoval, Role, SizeRange},
};

use super::*;

/// The control plane is the only pool.
fn masters(size: u32) -> Scenario {
    let mut scenario = Scenario::plain(1);
    (scenario.groups, scenario.rollout.spec.pools) = Default::default();
    scenario.add_control_plane(size);
    scenario.apps.push(App::new("kube-apiserver", AppKind::Static, 0, None));
    scenario
}

/// Its successor does not start.
fn crash_static_pod(world: &mut World, node: &str) {
    world.apps[2].start = seconds(100_000);
    let pod = world.pods_on(node).find(|pod| pod.object.is_mirror()).unwrap().object.metadata.uid.clone();
    world.stop_pod(&pod);
}

#[test]
fn a_new_member_counts_only_with_its_static_pods_and_is_never_removed_for_lacking_them() {
    let mut scenario = masters(3);
    scenario.pool().max_surge = Some(Amount::Nodes(1));
    play(scenario, async |harness| {
        harness.sim.with(|world| world.apps[2].start = seconds(100_000));

        harness.fails_with("its static pod kube-apiserver-masters-4").await;

        assert_eq!((harness.machines("v1"), harness.machines("v2")), ((3, 3), (1, 1)));
    });
}

#[test]
fn a_member_whose_static_pod_is_down_degrades_the_control_plane() {
    play(masters(3), async |harness| {
        harness.sim.with(|world| {
            let machine = world.node_named("masters-2").unwrap().machine.unwrap();
            world.machines[machine].image = Image::good("v2");
            crash_static_pod(world, "masters-2");
        });

        harness.is_blocked_by("control-plane-degraded", "masters-2 (static pod kube-apiserver").await;
    });
}

#[test]
fn the_broken_member_is_the_one_that_may_go() {
    play(masters(3), async |harness| {
        harness.sim.with(|world| crash_static_pod(world, "masters-3"));
        tokio::time::sleep(seconds(10)).await;
        harness.sim.with(|world| world.apps[2].start = seconds(4));

        harness.rolls().await;

        assert_eq!(harness.drained()[0], "masters-3");
    });
}

#[test]
fn nothing_starts_while_the_api_server_is_not_ready() {
    play(Scenario { ignores_blockers: true, ..masters(3) }, async |harness| {
        harness.sim.with(|world| world.readyz_failure = Some("etcd".into()));
        harness.is_blocked_by("control-plane-degraded", "not ready: etcd").await;

        harness.fails_with("the API server to be ready: etcd").await;

        assert!(harness.drained().is_empty());
    });
}

#[test]
fn a_member_that_never_joined_is_left_to_a_person() {
    play(Scenario { ignores_blockers: true, ..masters(3).with_flaw(Flaw::NeverJoins) }, async |harness| {
        harness.fails_with("its Node to register").await;
        harness.sim.with(|world| {
            (world.groups[0].image, world.needs_reconcile) = (Image::good("v3"), true);
            world.check(|checker, world| checker.on_new_template(world, 0));
        });

        assert!(harness.concern("half-joined").await.message.contains("etcd"));
        assert_ne!(harness.roll().await, Outcome::Done);

        assert_eq!((harness.machines("v1").0, harness.machines("v2").0), (2, 1));
    });
}

#[test]
fn a_control_plane_grows_by_one_healthy_member_at_a_time() {
    let mut scenario = masters(1).up_to_date();
    scenario.pool().size = Some(SizeRange { min: 3, max: 3 });
    play(scenario, async |harness| {
        harness.rolls().await;

        let steps = harness.events_where(|what| matches!(what, EventKind::Resized { .. } | EventKind::Validated));
        let is_proof: Vec<bool> = steps.iter().map(|event| event.what == EventKind::Validated).collect();
        assert_eq!(is_proof, [false, true, false, true]);
    });
}

#[test]
fn the_update_of_the_only_member_finishes_while_the_api_server_is_away() {
    let mut scenario = masters(1).by(Strategy::InPlace);
    scenario.groups[0].hosts_the_server = true;
    play(scenario, async |harness| {
        assert_eq!(harness.concern("control-plane-outage").await.severity, Severity::Warning);

        harness.rolls().await;

        assert_eq!(
            harness.events_where(|what| matches!(what, EventKind::Waiting { wait: Wait::ApiServer { .. } })).len(),
            1
        );
        assert_eq!(harness.count("machine updated"), 1);
    });
}

#[test]
fn the_last_working_members_are_not_removed_for_a_successor_that_has_none() {
    let mut scenario = Scenario { ignores_blockers: true, ..masters(3) };
    scenario.pool().absent = true;
    scenario.add_pool("next", vec![CloudGroup::new("next", 0, "v1")]).role = Role::ControlPlane;
    play(scenario, async |harness| {
        harness.is_blocked_by("only-control-plane-node", "no working control-plane node").await;

        harness.fails_with("no working control-plane node").await;

        assert!(harness.drained().is_empty());
    });
}

#[test]
fn plan_warns_of_a_shrink_to_fewer_than_three_members() {
    let mut scenario = masters(3).up_to_date();
    scenario.pool().size = Some(SizeRange { min: 1, max: 1 });
    play(scenario, async |harness| {
        assert_eq!(harness.concern("control-plane-quorum").await.severity, Severity::Warning)
    });
}

#[test]
fn a_shrink_to_one_outdated_member_needs_a_surge() {
    let mut scenario = masters(3);
    scenario.pool().size = Some(SizeRange { min: 1, max: 1 });
    play(scenario, async |harness| harness.is_blocked_by("only-control-plane-node", "take the API server").await);
}

#[test]
fn machines_that_run_etcd_are_replaced_only_if_the_file_says_who_removes_their_members() {
    let mut scenario = masters(3);
    scenario.apps.push(App::new("etcd", AppKind::Static, 0, None));
    play(scenario, async |harness| {
        harness.is_blocked_by("etcd-members", "does not say how").await;
        harness.edit_pool(|pool| pool.etcd_member_removal = Some(EtcdMemberRemoval::Hook));
        harness.is_blocked_by("etcd-members", "no hook is called").await;
        harness.edit_pool(|pool| pool.etcd_member_removal = Some(EtcdMemberRemoval::Automatic));

        harness.rolls().await;
    });
}
