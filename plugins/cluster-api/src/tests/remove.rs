//! Tests that a removal deletes the named Machine, and never another.

use super::*;

const KINDS: [&str; 2] = [DEPLOYMENTS, SETS];
/// The index of a Machine in the newest set, like a failed canary.
const NEWEST: usize = 5;

fn requests_of_a_removal(plural: &'static str) -> usize {
    let rig = Rig::with_three_templates(plural);
    requests_of(&rig, &shrink(&rig.ids()[NEWEST]))
}

/// Checks that the size equals the number of active Machines. The host relies on the size dropping in the same listing
/// that shows the Machine as leaving.
fn assert_size_matches_active_machines(rig: &Rig) {
    let group = rig.with_pool(json!({})).group();
    assert_eq!(group.size, active_count(&group));
    assert!(group.findings.iter().all(|it| it.code == "poll-interval"));
}

#[test]
fn a_plain_scale_down_deletes_from_the_oldest_set_whichever_machine_is_marked() {
    let rig = Rig::with_three_templates(DEPLOYMENTS);
    let (ids, names) = (rig.ids(), rig.cluster().machines());
    rig.cluster().annotate(MACHINES, &names[NEWEST], DELETE_MACHINE, Some(""));
    rig.cluster().scale(DEPLOYMENTS, "workers", 5);
    rig.assert_outcome(5, &[&ids[0]], 0);
}

#[test]
fn any_machine_can_be_removed_while_all_others_are_marked_for_deletion() {
    for (plural, victim) in KINDS.into_iter().flat_map(|plural| (0..6).map(move |victim| (plural, victim))) {
        let rig = Rig::with_three_templates(plural);
        let (ids, mut others) = (rig.ids(), rig.cluster().machines());
        others.remove(victim);
        others.iter().for_each(|name| rig.cluster().annotate(MACHINES, name, DELETE_MACHINE, Some("")));
        rig.drive(&shrink(&ids[victim])).unwrap();
        rig.assert_outcome(5, &[&ids[victim]], 0);
    }
}

#[test]
fn a_crash_at_any_request_changes_nothing_about_the_outcome() {
    for plural in KINDS {
        for (request, has_landed) in (0..requests_of_a_removal(plural)).flat_map(|it| [(it, false), (it, true)]) {
            let rig = Rig::with_three_templates(plural);
            let victim = &rig.ids()[NEWEST];
            rig.crash_at(request, has_landed);
            rig.drive_with(&mut operation(), &shrink(victim), || assert_size_matches_active_machines(&rig)).unwrap();
            rig.assert_outcome(5, &[victim], 0);
        }
    }
}

#[test]
fn concurrent_removals_work_with_lagging_controllers() {
    for (plural, seed) in KINDS.into_iter().flat_map(|plural| SEEDS.map(move |seed| (plural, seed))) {
        let rig = Rig::with_three_templates(plural);
        let ids = rig.ids();
        let victims = [&ids[NEWEST], &ids[2], &ids[1]];
        rig.cluster().seed = Some(seed);
        rig.crash_at(seed as usize, true);
        let mut open = Vec::from(victims.map(|victim| (victim, operation())));
        for _ in 0..1000 {
            open.retain_mut(|(victim, op)| rig.step(op, &shrink(victim)) != Ok(Progress::Done));
            if open.is_empty() {
                break;
            }
            rig.cluster().pass_time();
        }
        assert!(open.is_empty(), "seed {seed}");
        rig.assert_outcome(3, &victims, 0);
    }
}

#[test]
fn another_removal_may_run_between_any_two_requests() {
    for plural in KINDS {
        for request in 0..requests_of_a_removal(plural) {
            let rig = Rig::with_three_templates(plural);
            let ids = rig.ids();
            let other = ids[NEWEST - 1].clone();
            rig.interrupt_at(request, move |rig| rig.drive(&shrink(&other)).unwrap());
            rig.drive(&shrink(&ids[NEWEST])).unwrap();
            rig.assert_outcome(4, &[&ids[NEWEST], &ids[NEWEST - 1]], 0);
        }
    }
}

#[test]
fn a_listing_is_consistent_despite_a_concurrent_removal() {
    for request in 0..5 {
        let rig = Rig::with_three_templates(DEPLOYMENTS);
        let victim = rig.ids().remove(0);
        rig.interrupt_at(request, move |rig| rig.drive(&shrink(&victim)).unwrap());
        let group = rig.group();
        assert_eq!((group.size, active_count(&group)), (5, 5));
    }
}

#[test]
fn a_concurrent_scale_out_by_an_autoscaler_is_kept() {
    for plural in KINDS {
        for request in 0..requests_of_a_removal(plural) {
            let rig = Rig::with_three_templates(plural);
            let victim = &rig.ids()[NEWEST];
            rig.interrupt_at(request, |rig| rig.cluster().scale(rig.plural, "workers", 8));
            rig.drive(&shrink(victim)).unwrap();
            rig.assert_outcome(7, &[victim], 2);
        }
    }
}

#[test]
fn no_second_machine_is_deleted_if_an_autoscaler_picks_the_same_one() {
    for plural in KINDS {
        for request in 0..requests_of_a_removal(plural) {
            let rig = Rig::with_three_templates(plural);
            let (victim, name) = (&rig.ids()[1], rig.cluster().machines().remove(1));
            rig.interrupt_at(request, move |rig| {
                rig.cluster().annotate(MACHINES, &name, DELETE_MACHINE, Some(""));
                rig.cluster().scale(rig.plural, "workers", 5);
            });
            let outcome = rig.drive(&shrink(victim)).map_err(|error| error.kind);
            assert!(matches!(outcome, Ok(()) | Err(ErrorKind::NotFound)), "{outcome:?}");
            rig.assert_outcome(5, &[victim], 0);
        }
    }
}

#[test]
fn no_other_machine_is_deleted_if_the_pause_is_removed_by_hand_at_any_step() {
    for steps in 2..=5 {
        let rig = Rig::with_three_templates(DEPLOYMENTS);
        let (victim, mut op) = (&rig.ids()[NEWEST], operation());
        for _ in 0..steps {
            assert_ne!(rig.step(&mut op, &shrink(victim)).unwrap(), Progress::Done);
            rig.cluster().settle();
        }
        rig.cluster().annotate(DEPLOYMENTS, "workers", PAUSED, None);
        rig.cluster().settle();
        assert_eq!(rig.codes().is_empty(), rig.cluster().paused().is_empty());
        rig.update().unwrap();
        let is_deleted = steps >= 4;
        rig.assert_outcome(6, &[victim][..is_deleted.into()], is_deleted.into());
    }
}

#[test]
fn nothing_is_deleted_until_the_controller_has_stopped() {
    let rig = Rig::with_three_templates(DEPLOYMENTS);
    let (victim, mut op) = (&rig.ids()[NEWEST], operation());
    rig.cluster().stalled.push(Controller::Deployment);
    let progress: Vec<_> = (0..5).map(|_| rig.step(&mut op, &shrink(victim)).unwrap()).collect();
    let Progress::Pending { wait, .. } = &progress[4] else { panic!("it is done") };
    assert_eq!(wait.reason, "Cluster API has yet to report MachineDeployment workers as paused");
    assert_eq!(rig.cluster().deleted, [""; 0]);
    let findings = rig.host.call(|plugin| plugin.preflight(rig.host.pool())).unwrap();
    assert_eq!((&*findings[0].code, findings[0].blocking), ("unfinished-change", false));
}

#[test]
fn a_removal_waits_while_the_cluster_is_paused() {
    let rig = Rig::with_three_templates(DEPLOYMENTS);
    let (victim, mut op) = (&rig.ids()[NEWEST], operation());
    let step = |op: &mut Operation| (rig.step(op, &shrink(victim)).unwrap(), rig.cluster().settle()).0;
    while rig.cluster().paused().is_empty() {
        step(&mut op);
    }
    rig.cluster().patch("clusters", "prod", json!({"spec": {"paused": true}}));
    for _ in 0..5 {
        let Progress::Pending { wait, .. } = step(&mut op) else { panic!("it is done") };
        assert_eq!(wait.reason, "someone has paused the Cluster prod");
    }
    assert_eq!(rig.cluster().deleted, [""; 0]);

    rig.cluster().patch("clusters", "prod", json!({"spec": {"paused": false}}));
    rig.drive_with(&mut op, &shrink(victim), || {}).unwrap();
    rig.assert_outcome(5, &[victim], 0);
}

#[test]
fn a_deployment_stays_paused_until_an_old_set_has_counted_its_machines() {
    let rig = Rig::with_three_templates(DEPLOYMENTS);
    let (victim, mut op) = (&rig.ids()[0], operation());
    let set = name(&rig.cluster().all(SETS)[0]);
    while rig.cluster().find(SETS, &set).unwrap()["spec"]["replicas"] == 2 {
        rig.cluster().settle();
        rig.step(&mut op, &shrink(victim)).unwrap();
    }
    // The set's first reconcile after the pause updates only its `Paused` condition, so its replica count is still
    // stale.
    let status = json!({"replicas": 0, "conditions": [{"type": "Paused", "status": "False"}]});
    rig.cluster().patch(SETS, &set, json!({"status": status}));
    rig.cluster().stalled.push(Controller::Set);
    for _ in 0..3 {
        rig.step(&mut op, &shrink(victim)).unwrap();
        rig.cluster().settle();
    }

    rig.cluster().stalled.clear();
    rig.drive_with(&mut op, &shrink(victim), || {}).unwrap();
    rig.assert_outcome(5, &[victim], 0);
}

#[test]
fn without_shrinking_the_replacement_comes_from_the_current_template_once_the_machine_is_gone() {
    for plural in KINDS {
        let rig = Rig::with_three_templates(plural);
        let victim = &rig.ids()[0];
        let remove: Call<'_> = &|plugin, pool, op| plugin.remove_instance(pool, "workers", victim, false, op);
        rig.cluster().stalled.push(Controller::Machine);
        rig.drive(remove).unwrap();
        rig.cluster().settle();
        assert_eq!((rig.group().size, active_count(&rig.group())), (6, 5));
        assert_eq!(rig.drive(remove).unwrap_err().kind, ErrorKind::NotFound);
        assert_eq!(rig.drive(&shrink(victim)).unwrap_err().kind, ErrorKind::NotFound);

        rig.cluster().stalled.clear();
        rig.assert_outcome(6, &[victim], 1);
        assert_eq!(rig.outdated().pop(), Some(None));
    }
}

#[test]
fn a_later_machine_of_the_same_name_is_not_deleted() {
    let rig = Rig::with_three_templates(SETS);
    let earlier = format!("{}@ffffffff", rig.cluster().machines()[0]);
    assert_eq!(rig.drive(&shrink(&earlier)).unwrap_err().kind, ErrorKind::NotFound);
    rig.assert_outcome(6, &[], 0);
}
