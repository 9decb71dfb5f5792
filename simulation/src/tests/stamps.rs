//! Groups that have a pool's stamp, and may belong to another cluster in the same account.

use super::*;

/// The pool's listing also has an empty group that a rollout of the same name has created for that revision.
fn with_a_stamped_group(mut scenario: Scenario, revision: &str) -> Scenario {
    let mut group = CloudGroup::new(&format!("workers-{revision}"), 0, revision);
    (group.stamp, group.settings.max) = (Some(("workers".into(), revision.into())), 5);
    scenario.groups.push(group);
    scenario
}

fn absent() -> Scenario {
    let mut scenario = Scenario::plain(1);
    scenario.pool().absent = true;
    scenario
}

#[test]
fn absent_leaves_a_stamped_group_that_may_be_another_clusters() {
    play(with_a_stamped_group(absent(), "v7"), async |harness| {
        assert!(harness.concern("foreign-group").await.message.contains("workers-v7"));
        assert_eq!(harness.roll().await, Outcome::Done);
        assert_eq!(harness.groups(), ["workers-v7 0 (0-5)"]);
    });
}

#[test]
fn absent_deletes_a_stamped_group_that_names_this_cluster() {
    let mut scenario = with_a_stamped_group(absent(), "v7");
    scenario.groups[1].names_its_cluster = true;
    play(scenario, async |harness| {
        harness.rolls().await;
        assert_eq!(harness.groups(), [""; 0]);
    });
}

#[test]
fn a_swap_does_not_move_into_a_group_that_may_be_another_clusters() {
    play(with_a_stamped_group(Scenario::plain(1).by(Strategy::Swap), "v2"), async |harness| {
        harness.fails_with("group workers-v2 has the pool's target, and may be another cluster's").await;
        assert_eq!(harness.groups(), ["workers 1 (1-1)", "workers-v2 0 (0-5)"]);
    });
}

#[test]
fn a_group_that_this_cluster_has_created_is_still_its_own_once_it_is_empty() {
    let mut scenario = Scenario::plain(1).by(Strategy::Swap);
    scenario.groups[0].settings.min = 0;
    play(scenario, async |harness| {
        harness.rolls().await;
        harness.sim.with(|world| world.needs_reconcile = crate::faults::scale(world, 1, -1).is_some());
        tokio::time::sleep(seconds(60)).await;
        harness.edit_pool(|pool| pool.absent = true);
        assert_eq!(harness.roll().await, Outcome::Done);
        assert_eq!(harness.groups(), [""; 0]);
    });
}

#[test]
fn a_creation_that_was_repeated_for_another_target_leaves_no_group_that_seems_another_clusters() {
    let mut scenario = Scenario::plain(1).by(Strategy::Swap);
    scenario.set_max_lag(seconds(60));
    play(scenario, async |harness| {
        harness.lag_steadily();
        harness.kill_once(|world| world.groups.len() == 2).await;
        tokio::time::sleep(seconds(30)).await;
        harness.retarget("v3");
        // The listing shows the first new group only after the plan, which may end this run.
        harness.roll().await;
        harness.expect_failure("has changed since the plan");
        tokio::time::sleep(seconds(60)).await;

        harness.rolls().await;

        assert_eq!(harness.groups(), ["workers-v3 1 (1-1)"]);
    });
}

#[test]
fn a_swap_waits_for_the_first_node_of_a_new_group_that_is_already_launching() {
    let mut scenario = with_a_stamped_group(Scenario::plain(1).by(Strategy::Swap), "v2");
    scenario.groups[1].names_its_cluster = true;
    play(Scenario { ignores_blockers: true, ..scenario }, async |harness| {
        harness.sim.with(|world| world.needs_reconcile = crate::faults::scale(world, 1, 1).is_some());
        tokio::time::sleep(seconds(5)).await;
        harness.rolls().await;
    });
}

#[test]
fn a_new_group_that_is_launching_before_its_creation_is_recorded_is_this_clusters() {
    let mut scenario = Scenario::plain(1).by(Strategy::Swap);
    scenario.set_max_lag(seconds(2));
    play(Scenario { ignores_blockers: true, ..scenario }, async |harness| {
        harness.lag_steadily();
        harness.kill_once(|world| world.groups.len() == 2).await;
        harness.at(3, |world| world.needs_reconcile = crate::faults::scale(world, 1, 1).is_some());
        harness.rolls().await;
    });
}

#[test]
fn a_new_group_that_the_listing_lacks_is_retargeted_with_its_pool() {
    let mut scenario = Scenario::plain(1).by(Strategy::Swap);
    scenario.set_max_lag(seconds(120));
    for write in 12..22 {
        play(scenario.clone(), async |harness| {
            harness.sim.with(|world| (world.api_faults.lagging_reads, world.needs_reconcile) = (1, true));
            harness.run(Goal::Roll, RunnerFault::KilledAtWrite(write)).await;
            harness.retarget("v3");
            harness.lag_steadily();

            // The listing may show the first new group only after the plan, which ends this run.
            if let Outcome::Failed(cause) = harness.roll().await {
                assert!(cause.contains("has changed since the plan"), "killed at write {write}: {cause}");
                harness.expect_failure("has changed since the plan");
                harness.rolls().await;
            }

            assert_eq!(harness.groups(), ["workers-v3 1 (1-1)"]);
        });
    }
}
