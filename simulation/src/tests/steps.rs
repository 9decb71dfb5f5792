//! Steps, their soaks and their approvals.

use noderoll::{
    model::{Phase, Timestamp},
    spec::{PoolStep, SizeRange},
};
use tokio::time::sleep;

use super::*;

const SOAK: u64 = 600;

fn soaking(nodes: Amount) -> PoolStep {
    PoolStep { nodes, soak: seconds(SOAK), approval: false }
}

fn approving(nodes: Amount) -> PoolStep {
    PoolStep { nodes, soak: Duration::ZERO, approval: true }
}

fn with_steps(size: u32, strategy: Strategy, steps: &[PoolStep]) -> Scenario {
    let mut scenario = Scenario::plain(size).by(strategy);
    scenario.pool().steps = steps.into();
    let window = Some(Amount::Nodes(4));
    if strategy == Strategy::InPlace {
        scenario.pool().max_unavailable = window
    } else {
        scenario.pool().max_surge = window
    }
    scenario
}

impl Harness {
    async fn until_it_awaits_approval(&self) {
        while self.plan().await.pools[0].status.phase != Phase::AwaitingApproval {
            sleep(seconds(5)).await;
        }
    }

    fn time_of(&self, wanted: impl Fn(&EventKind) -> bool) -> Timestamp {
        self.events_where(wanted)[0].time
    }

    fn new_node(&self) -> String {
        self.sim.with(|world| {
            let machine = world.machines.iter().position(|it| it.is_alive() && it.image.name == "v2").unwrap();
            world.node_of(machine).unwrap().object.name().to_owned()
        })
    }
}

#[test]
fn each_step_soaks_with_exactly_its_nodes_and_their_old_ones_gone() {
    for strategy in [Strategy::Replace, Strategy::Swap, Strategy::InPlace] {
        let steps = [Amount::Nodes(1), Amount::Percent(25), Amount::Percent(100)].map(soaking);
        play(with_steps(10, strategy, &steps), async |harness| {
            let watch = async {
                for (step, new) in [(1, 1), (2, 3), (3, 10)] {
                    harness.until_soak(step).await;
                    sleep(seconds(SOAK - 5)).await;
                    assert_eq!((harness.machines("v1").0, harness.machines("v2").0), (10 - new, new), "{strategy}");
                    assert_eq!(
                        harness.events_where(|what| matches!(what, EventKind::StepPassed { .. })).len(),
                        step - 1
                    );
                }
            };
            tokio::join!(harness.rolls(), watch);
            assert_eq!(harness.events_where(|what| matches!(what, EventKind::StepPassed { .. })).len(), 3);
        });
    }
}

#[test]
fn a_first_step_with_no_gate_is_the_canary() {
    let events_where = |scenario| {
        let mut events_where = Vec::new();
        play(scenario, async |harness| {
            harness.rolls().await;
            events_where = harness.events_where(|what| !matches!(what, EventKind::StepPassed { .. }));
        });
        events_where
    };
    let mut short = with_steps(6, Strategy::Replace, &[]);
    short.pool().canary = Some(2);
    let long = with_steps(6, Strategy::Replace, &[PoolStep { approval: false, ..approving(Amount::Nodes(2)) }]);
    assert_eq!(events_where(long), events_where(short));
}

#[test]
fn a_soak_outlasts_its_runner_and_does_not_start_again() {
    for runner_fault in [RunnerFault::Killed(seconds(400)), RunnerFault::TimeUp(seconds(400))] {
        play(with_steps(3, Strategy::Replace, &[soaking(Amount::Nodes(1))]), async |harness| {
            harness.run(Goal::Roll, runner_fault).await;
            assert_eq!(harness.machines("v2").0, 1);

            harness.rolls().await;

            let began = harness.time_of(|what| matches!(what, EventKind::Soaking { .. }));
            let lasted = harness.time_of(|what| matches!(what, EventKind::StepPassed { .. })).duration_since(began);
            assert!((SOAK..SOAK + 5).contains(&lasted.unsigned_abs().as_secs()), "{runner_fault:?}: {lasted}");
        });
    }
}

#[test]
fn a_node_that_turns_unhealthy_in_a_soak_stops_the_rollout_there() {
    for strategy in [Strategy::Replace, Strategy::Swap, Strategy::InPlace] {
        let steps = [Amount::Nodes(1), Amount::Percent(50)].map(soaking);
        play(with_steps(6, strategy, &steps), async |harness| {
            let sicken = async {
                harness.until_soak(2).await;
                harness.break_node(&harness.new_node(), Health::NotReady).await;
            };
            tokio::join!(harness.fails_with("in the soak of step 2, it has been unhealthy for 1m"), sicken);
            assert_eq!((harness.machines("v1").0, harness.cordoned()), (3, vec![]), "{strategy}");
        });
    }
}

#[test]
fn a_pool_that_has_failed_its_last_soak_is_not_up_to_date_until_it_has_soaked_again() {
    play(with_steps(2, Strategy::Replace, &[soaking(Amount::Percent(100))]), async |harness| {
        let sicken = async {
            harness.until_soak(1).await;
            harness.break_node(&harness.new_node(), Health::NotReady).await;
        };
        tokio::join!(harness.fails_with("in the soak of step 1"), sicken);
        harness.break_node(&harness.new_node(), Health::Ready).await;
        assert!(harness.plan().await.has_work());

        harness.rolls().await;

        assert_eq!(harness.events_where(|what| matches!(what, EventKind::Soaking { .. })).len(), 2);
        assert_eq!(harness.machines("v2"), (2, 2));
    });
}

#[test]
fn validators_go_on_through_a_soak_and_only_a_blip_is_tolerated() {
    for (blips, passes) in [(1, true), (4, false)] {
        play(with_steps(2, Strategy::Replace, &[soaking(Amount::Nodes(1))]), async |harness| {
            let flap = async {
                harness.until_soak(1).await;
                for _ in 0..blips {
                    harness.sim.with(|world| world.rules.validator_traps = Some(world.now));
                    sleep(seconds(50)).await;
                    harness.sim.with(|world| world.rules.validator_traps = None);
                    sleep(seconds(30)).await;
                }
            };
            match tokio::join!(harness.roll(), flap).0 {
                Outcome::Failed(cause) => assert!(!passes && cause.contains("validator health: it trapped"), "{cause}"),
                outcome => assert!(passes && outcome == Outcome::Done, "{outcome:?}"),
            }
        });
    }
}

#[test]
fn a_step_waits_for_its_own_approval_and_not_for_one_given_early() {
    let steps = [Amount::Nodes(1), Amount::Nodes(2)].map(approving);
    play(with_steps(4, Strategy::Replace, &steps), async |harness| {
        let approve = async {
            for new in [1, 2] {
                harness.resume().await;
                harness.until_it_awaits_approval().await;
                sleep(seconds(1200)).await;
                assert_eq!(harness.machines("v2"), (new, new));
                harness.resume().await;
                sleep(seconds(2)).await;
            }
        };
        tokio::join!(harness.rolls(), approve);
    });
}

#[test]
fn with_no_approval_in_time_it_cleans_up_and_keeps_its_place() {
    let mut scenario = with_steps(4, Strategy::InPlace, &[soaking(Amount::Nodes(1)), approving(Amount::Nodes(2))]);
    scenario.rollout.spec.pause_timeout = Some(seconds(900));
    play(scenario, async |harness| {
        for _ in 0..2 {
            harness.fails_with("waited 15m for the approval of step 2").await;
            assert_eq!((harness.machines("v2").0, harness.plan().await.pools[0].status.steps_passed), (2, 1));
        }
        assert_eq!(harness.events_where(|what| matches!(what, EventKind::Soaking { .. })).len(), 1);
    });
}

#[test]
fn another_target_begins_the_steps_again() {
    let steps = [soaking(Amount::Nodes(1)), soaking(Amount::Nodes(2))];
    play(with_steps(4, Strategy::Replace, &steps), async |harness| {
        harness.run(Goal::Roll, RunnerFault::Killed(seconds(SOAK + 400))).await;
        harness.retarget("v3");

        let watch = async {
            harness.until_soak(3).await;
            assert_eq!(harness.machines("v3").0, 1);
        };
        tokio::join!(harness.rolls(), watch);

        assert_eq!(harness.machines("v2"), (0, 2));
        assert_eq!(harness.events_where(|what| matches!(what, EventKind::Soaking { .. })).len(), 4);
    });
}

#[test]
fn a_gate_after_the_last_node_is_still_there_for_the_next_run_even_after_an_abort() {
    let mut scenario = with_steps(2, Strategy::Replace, &[approving(Amount::Percent(100))]);
    scenario.rollout.spec.pause_timeout = Some(seconds(300));
    play(scenario, async |harness| {
        assert_eq!(harness.run(Goal::Roll, RunnerFault::TimeUp(seconds(200))).await, Outcome::Stopped);
        assert_eq!(harness.machines("v1").0, 0);
        harness.fails_with("the approval of step 1").await;

        assert!(harness.plan().await.has_work());
        assert_eq!(harness.run(Goal::Undo, RunnerFault::None).await, Outcome::Done);
        let plan = harness.plan().await;
        assert!(plan.has_work() && !plan.is_unfinished());
        harness.fails_with("the approval of step 1").await;

        harness.edit_pool(|pool| pool.steps.clear());
        assert!(!harness.plan().await.has_work());
    });
}

#[test]
fn other_steps_are_taken_from_their_first() {
    let mut scenario = with_steps(6, Strategy::Replace, &[soaking(Amount::Nodes(1)), soaking(Amount::Nodes(2))]);
    scenario.rollout.spec.pause_timeout = Some(seconds(300));
    play(scenario, async |harness| {
        harness.run(Goal::Roll, RunnerFault::Killed(seconds(SOAK + 400))).await;
        harness.edit_pool(|pool| pool.steps = vec![approving(Amount::Percent(50))]);

        harness.fails_with("the approval of step 1").await;

        assert_eq!(harness.machines("v2").0, 3);
    });
}

#[test]
fn a_pool_grows_only_after_its_steps() {
    let mut scenario = with_steps(2, Strategy::Replace, &[approving(Amount::Nodes(1))]);
    scenario.pool().size = Some(SizeRange { min: 6, max: 6 });
    scenario.rollout.spec.pause_timeout = Some(seconds(300));
    play(scenario, async |harness| {
        harness.fails_with("the approval of step 1").await;
        assert_eq!(harness.machines("v2"), (1, 1));
    });
}

#[test]
fn an_unhealthy_node_that_the_cloud_takes_away_still_fails_its_soak() {
    play(with_steps(3, Strategy::Replace, &[soaking(Amount::Nodes(1))]), async |harness| {
        let sicken = async {
            harness.until_soak(1).await;
            let node = harness.new_node();
            harness.sim.with(|world| world.set_health(&uid(world, &node), Health::NotReady));
            sleep(seconds(20)).await;
            harness.sim.with(|world| {
                world.terminate(world.node_named(&node).unwrap().machine.unwrap());
                world.check(|checker, world| checker.on_external_resize(world, 0, 0));
            });
        };
        tokio::join!(harness.fails_with("it became unhealthy and then disappeared"), sicken);
    });
}

#[test]
fn a_first_step_passes_in_a_pool_that_has_shrunk_to_nothing_before_its_canary_was_complete() {
    let canary = PoolStep { nodes: Amount::Nodes(2), soak: Duration::ZERO, approval: false };
    let mut scenario = with_steps(3, Strategy::Replace, &[canary]).in_one_zone();
    let pool = scenario.pool();
    (pool.max_surge, pool.max_unavailable) = (Some(Amount::Nodes(2)), Some(Amount::Nodes(1)));
    pool.size = Some(SizeRange { min: 0, max: 0 });
    play(scenario, async |harness| {
        harness.rolls().await;

        assert_eq!(harness.groups(), ["workers 0 (0-0)"]);
    });
}

#[test]
fn a_node_that_cannot_be_drained_is_not_one_of_a_steps_nodes() {
    let mut scenario = Scenario::plain(3).in_one_zone();
    scenario.pool().steps =
        vec![noderoll::spec::PoolStep { nodes: Amount::Nodes(1), soak: seconds(300), approval: false }];
    scenario.pool().drain.on_timeout = noderoll::spec::OnTimeout::Skip;
    play(scenario, async |harness| {
        let shut = |world: &mut World| (world.apps[1].budget, world.needs_reconcile) = (Some(0), true);
        harness.at(10, shut);
        harness.at(290, |world| (world.apps[1].budget, world.needs_reconcile) = (Some(1), true));
        harness.fails_with("PodDisruptionBudget apps/web").await;
        let first = harness.events_where(|what| matches!(what, EventKind::Removed | EventKind::Soaking { .. }));
        assert_eq!(first[0].what, EventKind::Removed);
    });
}

#[test]
fn a_skipped_node_in_a_group_with_nothing_to_roll_does_not_widen_a_step() {
    let mut scenario = Scenario::plain(3).in_one_zone();
    scenario.groups.push(CloudGroup::new("others", 1, "v1"));
    scenario.pool().provider.config = serde_json::json!({"groups": ["workers", "others"]});
    scenario.pool().steps = vec![approving(Amount::Nodes(1))];
    scenario.rollout.spec.pause_timeout = Some(seconds(300));
    play(scenario, async |harness| {
        harness.sim.with(|world| crate::faults::skip_node(world, &uid(world, "others-1")));

        harness.fails_with("the approval of step 1").await;

        assert_eq!(harness.drained().len(), 1);
    });
}

#[test]
fn the_canary_after_an_abort_does_not_go_past_a_step_that_has_its_nodes() {
    let canary = PoolStep { approval: false, ..approving(Amount::Nodes(1)) };
    let mut scenario = with_steps(4, Strategy::InPlace, &[canary, approving(Amount::Percent(50))]);
    scenario.rollout.spec.pause_timeout = Some(seconds(300));
    play(scenario, async |harness| {
        harness.fails_with("the approval of step 2").await;
        assert_eq!(harness.run(Goal::Undo, RunnerFault::None).await, Outcome::Done);

        harness.fails_with("the approval of step 2").await;

        assert_eq!(harness.machines("v2").0, 2);
    });
}

#[test]
fn a_step_that_is_short_of_nodes_that_can_be_drained_does_not_pass() {
    for size in [None, Some(SizeRange { min: 3, max: 3 })] {
        let mut scenario = Scenario::plain(2).in_one_zone();
        (scenario.pool().steps, scenario.pool().size) = (vec![soaking(Amount::Nodes(1))], size);
        scenario.pool().drain.on_timeout = noderoll::spec::OnTimeout::Skip;
        play(scenario, async |harness| {
            let soaks = || harness.events_where(|what| matches!(what, EventKind::Soaking { .. })).len();
            harness.at(10, |world| (world.apps[1].budget, world.needs_reconcile) = (Some(0), true));
            harness.fails_with("PodDisruptionBudget apps/web").await;
            assert_eq!((harness.machines("v1").0, soaks()), (2, 0));

            harness.sim.with(|world| (world.apps[1].budget, world.needs_reconcile) = (Some(1), true));
            harness.rolls().await;

            assert_eq!(soaks(), 1);
        });
    }
}
