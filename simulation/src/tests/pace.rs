//! The limits across pools. The checker holds each at every cordon; these show that it has something to hold.

use itertools::Itertools;
use noderoll::spec::Zones;

use super::*;
use crate::faults::scale;

fn two_pools(change: impl Fn(&mut Pool)) -> Scenario {
    let mut scenario = Scenario::plain(6);
    scenario.add_pool("more", vec![CloudGroup::new("more", 6, "v1")]);
    scenario.apps.truncate(1);
    for pool in &mut scenario.rollout.spec.pools {
        pool.max_surge = Some(Amount::Nodes(3));
        change(pool);
    }
    scenario
}

/// The most nodes, and the most zones, that were in flight together; and each group's machines in each zone.
fn peaks(scenario: Scenario) -> ((usize, usize), Vec<usize>) {
    let (mut peaks, mut spread) = ((0, 0), Vec::new());
    play(scenario, async |harness| {
        let watch = async {
            loop {
                tokio::time::sleep(Duration::from_millis(200)).await;
                let zones = harness.sim.peek(|world| {
                    let cordoned = world.nodes.values().filter(|node| node.object.spec.unschedulable);
                    cordoned.filter_map(|node| Some(world.machines[node.machine?].zone)).collect_vec()
                });
                peaks = (peaks.0.max(zones.len()), peaks.1.max(zones.iter().unique().count()));
            }
        };
        tokio::select! {
            () = harness.rolls() => {}
            () = watch => {}
        }
        let alive =
            |world: &mut World| world.machines.iter().filter(|it| it.is_alive()).counts_by(|it| (it.group, it.zone));
        spread = harness.sim.peek(alive).into_values().collect();
    });
    (peaks, spread)
}

#[test]
fn one_zone_at_a_time_holds_across_pools() {
    assert!(peaks(two_pools(|_| {})).0.1 > 1);
    let in_place = |pool: &mut Pool| {
        (pool.strategy, pool.max_surge, pool.max_unavailable) = (Strategy::InPlace, None, Some(Amount::Nodes(3)))
    };
    let without_surge =
        |pool: &mut Pool| (pool.max_surge, pool.max_unavailable) = (Some(Amount::Nodes(0)), Some(Amount::Nodes(3)));
    for (options, change) in
        [("surge", &(|_: &mut Pool| {}) as &dyn Fn(&mut Pool)), ("none", &without_surge), ("in place", &in_place)]
    {
        let ((nodes, zones), spread) = peaks(two_pools(|pool| {
            change(pool);
            pool.zones = Zones::OneAtATime;
        }));
        assert!(nodes > 1 && zones == 1, "{options}: {nodes} nodes in {zones} zones");
        // Where there are spares, the cloud's choice of their zones has the last word.
        assert!(options == "surge" || spread == [2; 6], "{options}: {spread:?}");
    }
}

#[test]
fn max_in_flight_bounds_all_pools_together() {
    assert!(peaks(two_pools(|_| {})).0.0 > 2);
    let mut scenario = two_pools(|_| {});
    scenario.rollout.spec.max_in_flight = Some(2);
    assert_eq!(peaks(scenario).0.0, 2);
}

#[test]
fn an_updated_node_counts_against_max_in_flight_until_it_is_uncordoned() {
    let mut scenario = two_pools(|pool| {
        (pool.strategy, pool.max_surge, pool.max_unavailable) = (Strategy::InPlace, None, Some(Amount::Nodes(3)));
    });
    scenario.rollout.spec.max_in_flight = Some(1);
    play(scenario, async |harness| {
        // So that some uncordon has to be sent twice.
        harness.sim.with(|world| world.api_faults.throttling = 25);
        harness.rolls().await;
    });
}

#[test]
fn a_pool_comes_after_another_even_if_that_one_has_the_runners_own_node() {
    let mut scenario = two_pools(|_| {});
    scenario.pool().after.push("more".into());
    play(scenario, async |harness| {
        harness.own_node = Some("more-1".into());
        harness.rolls().await;
        assert!(harness.drained()[..6].iter().all(|node| node.starts_with("more-")), "{:?}", harness.drained());
    });
}

#[test]
fn a_pool_does_not_start_after_one_that_has_failed() {
    let mut scenario = two_pools(|_| {});
    scenario.pool().after.push("more".into());
    play(scenario, async |harness| {
        harness.sim.with(|world| world.groups[1].is_out_of_stock = true);
        harness.fails_with("could not launch").await;
        assert_eq!(harness.machines("v2").1, 0);
    });
}

#[test]
fn a_spare_that_a_scale_in_has_made_needless_is_drained_within_max_in_flight() {
    let mut scenario = Scenario::plain(2).in_one_zone();
    scenario.rollout.spec.max_in_flight = Some(1);
    scenario.pool().max_surge = Some(Amount::Nodes(2));
    scenario.pool().canary = Some(0);
    (scenario.groups[0].protection, scenario.groups[0].settings.min) = (Some(false), 0);
    play(scenario, async |harness| {
        let others = async {
            harness.until(|world| world.machines.len() == 4).await;
            harness.pause().await;
            harness.sim.with(|world| world.needs_reconcile |= scale(world, 0, -1).is_some());
            harness.until_events(2, |what| *what == EventKind::Validated).await;
            harness.resume().await;
            loop {
                tokio::time::sleep(Duration::from_millis(200)).await;
                assert!(harness.cordoned().len() <= 1, "{:?}", harness.cordoned());
            }
        };

        tokio::select! { () = harness.rolls() => {}, () = others => {} }

        assert_eq!((harness.size(), harness.machines("v2").0), (1, 1));
    });
}
