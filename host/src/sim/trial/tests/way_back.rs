//! What a rollback goes back to, and when there is nothing.

use super::*;
use crate::spec::OnFailure;

fn forgetful() -> Scenario {
    let mut scenario = Scenario::plain(2).by(Strategy::InPlace);
    scenario.pool().provider.config["knowsOrigins"] = false.into();
    scenario
}

#[test]
fn where_the_earlier_target_cannot_be_known_the_plan_says_so_and_a_failure_only_stops() {
    let mut scenario = forgetful().with_flaw(Flaw::NeverReady);
    scenario.pool().on_failure = OnFailure::Rollback;
    play(scenario, async |stage| {
        assert_eq!(stage.concern("rollback-unavailable").await.severity, Severity::Warning);
        stage.fails_with("Ready").await;
        let outcome = stage.run(Goal::RollBack, Fate::Unharmed).await;
        assert!(matches!(&outcome, Outcome::Refused(why) if why.contains("knows of no target")), "{outcome:?}");
    });
}

#[test]
fn the_last_rollouts_target_stands_in_for_what_a_provider_cannot_tell() {
    play(forgetful(), async |stage| {
        stage.rolls().await;
        stage.retarget("v3");
        assert!(stage.plan().await.concerns.iter().all(|concern| concern.code != "rollback-unavailable"));
        stage.rolls().await;

        stage.rolls_back().await;
        assert_eq!(stage.machines("v2").0, 2);
    });
}

#[test]
fn a_rollout_that_was_retargeted_goes_back_to_where_it_began() {
    play(Scenario::plain(3).by(Strategy::Replace), async |stage| {
        stage.run(Goal::Roll, Fate::TimeUp(seconds(100))).await;
        assert_eq!(stage.machines("v2").0, 2);
        stage.retarget("v3");
        stage.rolls().await;

        stage.rolls_back().await;
        assert_eq!(stage.machines("v1").0, 3);
    });
}

#[test]
fn each_group_goes_back_to_a_template_of_its_own() {
    for per_group in [false, true] {
        let mut scenario = Scenario::plain(0);
        (scenario.groups, scenario.rollout.spec.pools) = Default::default();
        let groups = [("a", "v1"), ("b", "v0"), ("c", "v2")].map(|(name, image)| CloudGroup::new(name, 2, image));
        scenario.add_pool("workers", groups.into()).per_group = per_group;
        play(scenario, async |stage| {
            stage.rolls().await;
            stage.edit_pool(|_| {});
            stage.rolls_back().await;

            assert_eq!([stage.machines("v0").0, stage.machines("v1").0, stage.machines("v2").0], [2, 2, 2]);
        });
    }
}

#[test]
fn a_pool_of_an_earlier_rollout_is_not_rolled_back_with_the_latest() {
    let mut scenario = Scenario::plain(1);
    scenario.add_pool("others", vec![CloudGroup::new("others", 1, "v1")]);
    play(scenario, async |stage| {
        stage.rolls().await;
        stage.edit_pool(|_| {});
        stage.sim.with(|world| (world.groups[1].image, world.is_stirred) = (Image::good("v3"), true));
        stage.rolls().await;
        stage.rolls_back().await;

        assert_eq!(stage.machines("v2").0, 2);
    });
}

#[test]
fn a_rollback_whose_secret_is_gone_says_so_and_can_be_aborted() {
    play(Scenario::plain(3), async |stage| {
        stage.rolls().await;
        stage.run(Goal::RollBack, Fate::Killed(seconds(20))).await;
        stage.sim.with(|world| world.saved_targets.clear());

        stage.fails_with("no longer holds its earlier target").await;
        assert_eq!(stage.run(Goal::Undo, Fate::Unharmed).await, Outcome::Done);
        assert!(!stage.plan().await.rolls_back());
    });
}

#[test]
fn a_pool_that_another_tool_has_rolled_since_an_abort_goes_back_to_what_that_made() {
    play(Scenario::plain(3).by(Strategy::Replace), async |stage| {
        stage.run(Goal::Roll, Fate::Killed(seconds(100))).await;
        assert_eq!(stage.run(Goal::Undo, Fate::Unharmed).await, Outcome::Done);
        stage.edit_pool(|_| {});
        stage.sim.with(|world| {
            world.groups[0].image = Image::good("v3");
            let machines: Vec<_> = world.members(0).map(|(index, _)| index).collect();
            machines.into_iter().for_each(|machine| world.terminate(machine));
        });
        tokio::time::sleep(seconds(120)).await;
        stage.retarget("v4");
        stage.rolls().await;

        stage.rolls_back().await;
        assert_eq!(stage.machines("v3").0, 3);
    });
}

#[test]
fn a_rollback_rejects_each_target_that_the_rollout_had_but_the_one_that_it_goes_back_to() {
    play(Scenario::plain(4).by(Strategy::Replace), async |stage| {
        stage.edit_pool(|_| {});
        stage.run(Goal::Roll, Fate::TimeUp(seconds(150))).await;
        stage.retarget("v1");
        stage.run(Goal::Roll, Fate::Killed(seconds(20))).await;
        stage.rolls_back().await;

        stage.retarget("v2");
        stage.is_blocked_by("rolled-back", "rolled back before").await;
        stage.retarget("v3");
        stage.rolls().await;
        stage.retarget("v1");
        stage.rolls().await;
    });
}

#[test]
fn the_plan_tells_of_a_rollback_that_comes_first_and_then_of_the_pin_that_it_leaves() {
    play(Scenario::plain(3), async |stage| {
        stage.rolls().await;
        stage.run(Goal::RollBack, Fate::Killed(seconds(20))).await;
        assert_eq!(stage.concern("rolling-back").await.severity, Severity::Warning);

        assert_eq!(stage.roll().await, Outcome::RolledBack);
        assert_eq!(stage.concern("pinned").await.severity, Severity::Warning);
    });
}
