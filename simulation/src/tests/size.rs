use itertools::Itertools;
use noderoll::{
    sim::{App, AppKind},
    spec::SizeRange,
};

use super::*;
use crate::faults::vanish;

fn sized(size: u32, min: u32, max: u32) -> Scenario {
    let mut scenario = Scenario::plain(size);
    scenario.pool().size = Some(SizeRange { min, max });
    scenario
}

#[test]
fn a_shrink_drains_first_and_keeps_the_zones_even() {
    play(sized(6, 3, 3).up_to_date(), async |harness| {
        harness.rolls().await;

        assert_eq!((harness.groups(), harness.drained().len()), (vec!["workers 3 (3-3)".to_owned()], 3));
        let mut zones: Vec<_> = harness.sim.with(|world| world.members(0).map(|(_, it)| it.zone).collect());
        zones.sort();
        assert_eq!(zones, ["zone-a", "zone-b", "zone-c"]);
    });
}

#[test]
fn a_node_that_is_still_settling_is_not_the_first_to_go_for_that() {
    let mut scenario = sized(4, 3, 3).up_to_date();
    scenario.pool().settle = seconds(20);
    play(scenario, async |harness| {
        harness.at(15, |world| {
            world.set_health(&uid(world, "workers-3"), Health::NotReady);
            world.set_health(&uid(world, "workers-3"), Health::Ready);
        });

        harness.rolls().await;

        assert_eq!(harness.sim.with(|world| world.members(0).map(|(_, it)| it.zone).unique().count()), 3);
    });
}

#[test]
fn a_range_clamps_the_size_and_otherwise_leaves_it_alone() {
    for (size, wanted) in [(1, "workers 2 (2-4)"), (3, "workers 3 (2-4)"), (6, "workers 4 (2-4)")] {
        play(sized(size, 2, 4).up_to_date(), async |harness| {
            harness.rolls().await;

            assert_eq!(harness.groups(), [wanted]);
            assert!(!harness.plan().await.has_work());
        });
    }
}

#[test]
fn outdated_nodes_that_a_shrink_removes_are_not_replaced_first() {
    play(sized(5, 2, 2), async |harness| {
        harness.rolls().await;

        assert_eq!(harness.machines("v2"), (2, 2));
    });
}

#[test]
fn a_pool_does_not_grow_from_a_template_whose_canary_fails() {
    play(sized(2, 20, 20).with_flaw(Flaw::NeverReady), async |harness| {
        harness.fails_with("its Node to be Ready").await;

        assert_eq!((harness.groups(), harness.machines("v2")), (vec!["workers 2 (2-2)".to_owned()], (0, 1)));
    });
}

#[test]
fn an_abort_stops_a_shrink_where_it_is() {
    let mut scenario = sized(8, 1, 1).up_to_date();
    scenario.pool().interval = seconds(30);
    play(scenario, async |harness| {
        harness.run(Goal::Roll, RunnerFault::Killed(seconds(70))).await;
        let left = harness.machines("v1").0;

        assert_eq!(harness.run(Goal::Undo, RunnerFault::None).await, Outcome::Done);

        assert!((2..8).contains(&left) && harness.cordoned().is_empty());
        assert_eq!((harness.groups(), harness.machines("v1")), (vec![format!("workers {left} ({left}-8)")], (left, 8)));
    });
}

#[test]
fn plan_refuses_one_size_for_several_groups() {
    let mut scenario = Scenario::plain(1);
    let pool = scenario.add_pool("more", vec![CloudGroup::new("a", 1, "v1"), CloudGroup::new("b", 1, "v1")]);
    pool.size = Some(SizeRange { min: 2, max: 2 });
    play(scenario, async |harness| harness.is_blocked_by("size", "the pool has 2").await);
}

#[test]
fn an_absent_pool_goes_after_the_others_and_takes_its_groups_with_it() {
    let mut scenario = Scenario::plain(2);
    scenario.pool().absent = true;
    scenario.add_pool("next", vec![CloudGroup::new("next", 2, "v1")]);
    play(scenario, async |harness| {
        harness.rolls().await;

        assert_eq!((harness.groups(), harness.machines("v2")), (vec!["next 2 (2-2)".to_owned()], (2, 2)));
        assert!(harness.drained()[2..].iter().all(|node| node.starts_with("workers")), "{:?}", harness.drained());
        assert!(!harness.plan().await.has_work());
    });
}

#[test]
fn an_absent_pool_stays_if_another_pool_fails() {
    let mut scenario = Scenario::plain(2);
    scenario.pool().absent = true;
    scenario.add_pool("next", vec![CloudGroup::new("next", 2, "v1")]);
    play(scenario, async |harness| {
        harness.sim.with(|world| world.groups[1].is_out_of_stock = true);

        harness.fails_with("could not launch").await;

        assert_eq!((harness.groups()[0].as_str(), harness.drained().len()), ("workers 2 (2-2)", 0));
    });
}

#[test]
fn a_pool_that_grows_from_nothing_has_a_canary_too() {
    play(sized(0, 4, 4).with_flaw(Flaw::NeverReady), async |harness| {
        harness.fails_with("its Node to be Ready").await;
        assert_eq!(harness.machines("v2"), (0, 1));
    });
    play(sized(0, 4, 4), async |harness| {
        harness.rolls().await;
        assert_eq!(harness.machines("v2"), (4, 4));
    });
}

#[test]
fn plan_warns_of_the_pods_that_a_shrink_may_meet() {
    let mut scenario = sized(3, 1, 1).up_to_date();
    scenario.apps.push(App::new("strict", AppKind::Deployment, 2, Some(0)));
    play(scenario, async |harness| {
        let concern = harness.concern("impossible-budget").await;

        assert!(concern.severity == Severity::Warning && concern.message.contains("shrinking the pool"), "{concern:?}");
    });
}

#[test]
fn a_machine_that_vanishes_after_the_plan_is_replaced_only_by_a_run_that_has_planned_it() {
    play(sized(2, 2, 2).up_to_date().growing_by(Growth::CountOfMachines), async |harness| {
        harness.rolls().await;
        let mut runner = harness.runner(Goal::Roll, &Connection::new(&harness.sim)).await;
        let free_lease = runner.await_free_lease(|_| {}).await.unwrap();
        runner.plan(true).await.unwrap();
        harness.sim.with(|world| vanish(world, 0));
        runner.meanwhile(tokio::time::sleep(seconds(30))).await;

        let outcome = harness.execute(runner, free_lease, RunnerFault::None).await.unwrap();

        assert!(matches!(outcome, Outcome::Failed(cause) if cause.contains("changed since the plan")));
        assert_eq!(harness.size(), 1);
        harness.rolls().await;
        assert_eq!(harness.size(), 2);
    });
}
