use itertools::Itertools;

use super::*;
use crate::{
    model::{Record, Severity, Wait},
    runner::Versioned,
};

#[test]
fn killed_at_any_write_a_rerun_ends_where_an_unbroken_run_would() {
    let mut scenario = Scenario::plain(2);
    (scenario.groups[0].boot, scenario.pool().settle) = (seconds(2), seconds(0));

    let writes = kill_at_each_write(&scenario, |stage, write| {
        assert_eq!(stage.machines("v2"), (2, 2), "killed at write {write}");
    });

    assert!(writes > 50);
}

#[test]
fn the_rerun_finishes_the_node_in_flight_first() {
    let mut scenario = Scenario::plain(3);
    scenario.apps[1].stop = seconds(100);
    scenario.pool().drain.timeout = seconds(900);
    play(scenario, async |stage| {
        stage.run(Goal::Roll, Fate::Killed(seconds(70))).await;
        let [in_flight] = stage.drained().try_into().unwrap();

        stage.rolls().await;

        assert_eq!(stage.told(|what| matches!(what, Happening::Removed))[0].node, Some(in_flight));
    });
}

#[test]
fn the_node_that_it_runs_on_goes_last_of_all_pools() {
    let mut scenario = Scenario::plain(2);
    scenario.add_pool("others", vec![CloudGroup::new("others", 4, "v1")]);
    play(scenario, async |stage| {
        stage.own_node = Some("workers-1".into());

        stage.rolls().await;

        assert_eq!(stage.drained().iter().position(|node| node == "workers-1"), Some(5));
    });
}

#[test]
fn the_only_control_plane_node_is_replaced_with_a_surge_or_not_at_all() {
    let mut scenario = Scenario::plain(1);
    scenario.add_control_plane(1);
    play(scenario.clone(), async |stage| {
        assert_eq!(stage.concern("only-control-plane-node").await.severity, Severity::Blocker);
    });
    scenario.rollout.spec.pools[1].max_surge = Some(Amount::Nodes(1));
    play(scenario, async |stage| stage.rolls().await);
}

#[test]
fn a_control_plane_of_two_that_is_one_short_after_a_crash_can_be_resumed() {
    let mut scenario = Scenario::plain(1);
    scenario.add_control_plane(2);
    scenario.groups[1].shutdown = seconds(40);
    play(scenario, async |stage| {
        stage.run(Goal::Roll, Fate::Killed(seconds(15))).await;
        assert_eq!(stage.sim.with(|world| world.groups[1].size), 1);

        stage.rolls().await;
    });
}

#[test]
fn while_the_api_server_is_away_nothing_is_done_and_no_deadline_runs() {
    let mut scenario = Scenario::plain(1);
    scenario.add_control_plane(3).ready_timeout = seconds(90);
    play(scenario, async |stage| {
        let began = stage.sim.clock.now();
        stage.at(20, |world| world.set_away(true));
        stage.at(220, |world| world.set_away(false));

        stage.rolls().await;

        let deeds = stage.told(|what| !matches!(what, Happening::Waiting { .. }));
        assert!(deeds.iter().all(|event| !(began + seconds(21)..began + seconds(220)).contains(&event.time)));
    });
}

#[test]
fn an_api_server_that_stays_away_ends_the_run_by_name() {
    play(Scenario::plain(1), async |stage| {
        stage.at(20, |world| world.set_away(true));

        stage.fails_with("waited 5m for the API server").await;
    });
}

#[test]
fn an_interval_separates_one_node_from_the_next() {
    let mut scenario = Scenario::plain(3);
    (scenario.pool().interval, scenario.pool().max_surge) = (seconds(600), Some(Amount::Nodes(3)));
    play(scenario, async |stage| {
        stage.rolls().await;

        let starts = stage.told(|what| matches!(what, Happening::Draining { .. }));
        assert!(starts.iter().tuple_windows().all(|(one, next)| next.time >= one.time + seconds(600)));
    });
}

#[test]
fn a_group_belongs_to_one_unfinished_rollout() {
    play(Scenario::plain(2), async |stage| {
        stage.run(Goal::Roll, Fate::Killed(seconds(10))).await;
        stage.scenario.rollout.metadata.name = "second".into();

        assert!(matches!(stage.roll().await, Outcome::Refused(why) if why.contains("unfinished rollout trial")));
        stage.scenario.ignores_blockers = true;
        stage.fails_with("unfinished rollout trial").await;
    });
}

#[test]
fn an_unfinished_pool_cannot_be_dropped_from_the_file() {
    play(Scenario::plain(2), async |stage| {
        stage.run(Goal::Roll, Fate::Killed(seconds(10))).await;
        stage.scenario.pool().name = "renamed".into();

        stage.fails_with("pool workers is unfinished, and it is no longer in the file").await;
    });
}

#[test]
fn a_record_that_is_deleted_in_mid_roll_is_written_again() {
    play(Scenario::plain(2), async |stage| {
        stage.at(20, |world| world.records.clear());

        stage.rolls().await;
    });
}

#[test]
fn a_record_that_cannot_be_read_is_left_as_it_is() {
    for (text, words) in [(r#"{"format": 2}"#, "a later release"), (r#"{"format": 1, "pools": 7}"#, "damaged")] {
        play(Scenario::plain(1), async |stage| {
            let record = Versioned { value: text.to_owned(), version: "1".into() };
            stage.sim.with(|world| world.records.insert("trial".into(), record.clone()));

            stage.fails_with(words).await;

            assert_eq!(stage.sim.with(|world| world.records["trial"].clone()), record);
        });
    }
}

/// Never edit that file: clusters have records like it.
#[test]
fn a_record_in_format_1_opens_whole() {
    let stored = include_str!("../../../model/record-format-1.json");
    let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();

    assert_eq!(json(&Record::parse(stored).unwrap().to_json()), json(stored));
}

#[test]
fn a_rollout_whose_record_is_in_another_namespace_is_not_touched() {
    play(Scenario::plain(2), async |stage| {
        let owner = ("noderoll.dev/owner".to_owned(), "platform/trial/workers".to_owned());
        stage.sim.with(|world| {
            world.edit_node(&uid(world, "workers-1"), |node| {
                node.metadata.annotations.edit(|annotations| annotations.extend([owner]))
            })
        });

        let outcome = stage.run(Goal::Undo, Fate::Unharmed).await;

        assert!(matches!(outcome, Outcome::Failed(cause) if cause.contains("in the namespace platform")));
    });
}

#[test]
fn marks_without_a_record_are_taken_off_but_that_is_no_clean_abort() {
    play(Scenario::plain(2), async |stage| {
        stage.run(Goal::Roll, Fate::Killed(seconds(10))).await;
        stage.sim.with(|world| world.records.clear());

        let outcome = stage.run(Goal::Undo, Fate::Unharmed).await;

        assert!(matches!(outcome, Outcome::Failed(cause) if cause.contains("record of what else was changed is gone")));
        assert!(stage.sim.with(|world| world.nodes.values().all(|node| node.object.spec.taints.is_empty())));
    });
}

#[test]
fn a_routine_wait_that_lasts_is_told_once() {
    play(Scenario::plain(1).with_flaw(Flaw::NeverReady), async |stage| {
        stage.fails_with("Ready").await;

        let [told] = stage.told(|what| *what == Happening::Waiting { wait: Wait::NodeReady }).try_into().unwrap();
        assert_eq!((told.node.unwrap(), told.instance.unwrap()), ("workers-2".to_owned(), "i-0002".to_owned()));
    });
}

#[test]
fn a_group_that_the_plan_showed_as_current_is_not_rolled() {
    play(Scenario::plain(2), async |stage| {
        stage.sim.with(|world| world.groups[0].image = Image::good("v1"));
        stage.at(20, |world| world.groups[0].image = Image::good("v3"));
        let mut runner = stage.runner(Goal::Roll, &Link::new(&stage.sim)).await;
        let vacancy = runner.await_vacancy(|_| {}).await.unwrap();
        runner.survey(true).await.unwrap();
        runner.meanwhile(tokio::time::sleep(seconds(30))).await;

        let outcome = stage.carry_out(runner, vacancy, Fate::Unharmed).await.unwrap();

        assert!(matches!(outcome, Outcome::Failed(cause) if cause.contains("changed since the plan")));
        assert_eq!(stage.machines("v3"), (0, 0));
    });
}

#[test]
fn a_forced_rollout_does_not_wait_for_a_pool_that_has_left_the_file() {
    let mut scenario = Scenario { force: true, image: None, ..Scenario::plain(1) };
    scenario.add_pool("others", vec![CloudGroup::new("others", 1, "v1")]);
    play(scenario, async |stage| {
        stage.sim.with(|world| world.groups[1].boot = seconds(1000));
        stage.fails_with("its Node to register").await;

        stage.scenario.rollout.spec.pools.pop();

        assert_eq!(stage.plan().await.pools[0].status.outdated, 1);
    });
}

#[test]
fn the_cloud_is_left_alone_until_the_policies_admit_a_node_and_status_says_why() {
    let mut scenario = Scenario::plain(2);
    scenario.rollout.spec.policies.push(crate::spec::PluginUse::new("rules"));
    play(scenario, async |stage| {
        stage.sim.with(|world| world.rules.frozen = Some(world.now));
        stage.run(Goal::Roll, Fate::Killed(seconds(600))).await;

        assert!(stage.sim.with(|world| world.groups[0].settings.rebalancing));
        let status = stage.runner(Goal::Roll, &Link::new(&stage.sim)).await.survey(false).await.unwrap();
        assert_eq!(status.pools[0].status.waiting[0].to_string(), "policy rules: a freeze");
    });
}

#[test]
fn a_node_that_a_new_machine_has_taken_over_is_not_deleted_with_the_old_one() {
    let mut scenario = Scenario::plain(1);
    (scenario.groups[0].shutdown, scenario.deletes_nodes) = (seconds(100), false);
    play(scenario, async |stage| {
        stage.run(Goal::Roll, Fate::Killed(seconds(100))).await;
        tokio::time::sleep(seconds(200)).await;
        assert_eq!(stage.machines("v1"), (0, 1));
        stage.sim.with(|world| {
            world.checker = None;
            take_over(world, "workers-1", "workers-2");
        });

        stage.rolls().await;

        assert!(stage.sim.with(|world| world.node_named("workers-1").is_some()) && stage.cordoned().is_empty());
    });
}
