//! Workloads that an earlier run has moved, or has left short.

use noderoll::{
    sim::{App, AppKind},
    spec::{OnFailure, PluginUse},
};
use tokio::time::sleep;

use super::{
    recovery::{only, services, soaking, with_rules},
    *,
};

impl Harness {
    /// Fails a run on a pod that never becomes ready on any node, and shows no sign of failing.
    async fn leave_a_service_short(&self) {
        self.sim.with(|world| world.apps[0].start = seconds(100_000));
        self.fails_with("pods ready after 10m").await;
    }
}

#[test]
fn a_workload_that_is_still_starting_gets_the_recovery_timeout_and_is_named() {
    play(services(3), async |harness| {
        harness.leave_a_service_short().await;

        harness.fails_with("still not back").await;
    });
}

#[test]
fn a_soak_does_not_wait_for_a_workload_that_only_the_later_steps_may_fix() {
    play(soaking(services(3).by(Strategy::Replace)), async |harness| {
        harness.leave_a_service_short().await;
        harness.retarget("v3");

        harness.fails_with("still not back").await;

        assert_eq!(harness.machines("v1").0, 0);
    });
}

#[test]
fn a_node_that_fails_validation_gives_up_its_ready_pods_one_at_a_time() {
    let mut scenario = only(App::new("web", AppKind::Deployment, 6, None), 2);
    scenario.pool().validators.push(PluginUse::new("smoke-test"));
    play(scenario, async |harness| {
        harness.kill_once(|world| !world.machines.iter().take(2).all(|it| it.is_alive())).await;
        harness.sim.with(|world| world.rules.validator_traps = Some(world.now));

        assert_eq!(harness.most_pods_down(harness.fails_with("it trapped")).await, 1);
    });
}

#[test]
fn a_rollback_counts_the_pods_that_a_node_that_failed_validation_has_given_up() {
    for seed in 0..4 {
        let mut scenario =
            Scenario { seed, ..only(App::new("web", AppKind::Deployment, 6, None), 3).by(Strategy::Replace) };
        scenario.pool().validators.push(PluginUse::new("smoke-test"));
        (scenario.pool().on_failure, scenario.pool().drain.timeout) = (OnFailure::Rollback, seconds(900));
        play(scenario, async |harness| {
            harness.kill_once(|world| world.machines.iter().take(3).filter(|it| it.is_alive()).count() < 2).await;
            harness
                .sim
                .with(|world| (world.rules.validator_traps, world.apps[0].start) = (Some(world.now), seconds(150)));
            let repair = async {
                harness.until_events(1, |what| matches!(what, EventKind::RollingBack { .. })).await;
                harness.sim.with(|world| world.rules.validator_traps = None);
            };

            let (most, ()) = tokio::join!(harness.most_pods_down(harness.roll()), repair);

            assert_eq!((most, harness.machines("v2").0), (1, 0), "{seed}");
        });
    }
}

#[test]
fn a_policy_that_traps_during_an_update_only_delays_it() {
    let mut scenario = with_rules(only(App::new("cache", AppKind::Deployment, 1, None), 1)).by(Strategy::InPlace);
    (scenario.pool().settle, scenario.pool().update_timeout) = (Duration::ZERO, seconds(120));
    play(scenario, async |harness| {
        harness.kill_once(|world| world.counts.contains_key("machine updated")).await;
        harness.sim.with(|world| world.rules.policy_traps = Some(world.now));
        let recover = async {
            // For longer than the update may take, and less than a policy may.
            sleep(seconds(270)).await;
            harness.sim.with(|world| world.rules.policy_traps = None);
        };

        tokio::join!(harness.rolls(), recover);

        assert!(harness.has_waited_for("it trapped"));
    });
}
