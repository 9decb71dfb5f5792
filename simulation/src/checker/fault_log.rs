//! What has really been wrong in the world, and for how long.

use std::{collections::BTreeMap, time::Duration};

use noderoll::{
    model::Timestamp,
    sim::{ApiFaults, Health, World},
};

/// A runner may act on a fault for this long after it has ended: its last answer may be as old as its longest back-off.
const REMEMBERED_FOR: Duration = Duration::from_secs(35);

/// Machines and groups go by their position in the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    FlawedImage {
        machine: usize,
    },
    /// The group's template, or the target of its pool, is flawed.
    FlawedTarget,
    NodeDown {
        machine: usize,
    },
    NodeCordoned {
        machine: usize,
    },
    NoProviderId {
        machine: usize,
    },
    /// The Node of a terminated machine is still there, and has no provider ID to say whose it was.
    OrphanedNode,
    /// A run has failed at its update in place, or at the validation after it, and it has not passed one since.
    UpdateFailed {
        machine: usize,
    },
    /// It is outdated, and has lost its skip label with its Node.
    SkipLabelLost {
        machine: usize,
    },
    Protected {
        machine: usize,
    },
    SkipLabel {
        machine: usize,
    },
    /// Someone else has terminated it.
    InstanceLost {
        machine: usize,
    },
    OutOfStock {
        group: usize,
    },
    Misconfigured {
        group: usize,
    },
    TemplateMoved,
    /// A rollback has rejected a target.
    TargetRejected,
    BudgetClosed,
    /// A policy says wait, or traps.
    PolicyHolds,
    ValidatorTraps,
    /// Any plugin call may trap.
    FlakyPlugins,
    /// Any call may be throttled or lost.
    FlakyCalls,
    ApiServerDown,
}

#[derive(Default)]
pub struct FaultLog {
    spans: BTreeMap<Fault, Span>,
    max_lag: Duration,
}

#[derive(Clone, Copy, Default)]
struct Span {
    /// Over all the times that the fault has been present.
    total: Duration,
    last_seen: Timestamp,
    is_present: bool,
}

impl FaultLog {
    /// Notes the faults that the world shows now, and those in `others`, which only the checker knows of.
    pub fn observe(&mut self, world: &World, others: impl Iterator<Item = Fault>) {
        self.max_lag = world.max_lag;
        for span in self.spans.values_mut().filter(|span| span.is_present) {
            span.total += world.now.duration_since(span.last_seen).unsigned_abs();
            (span.last_seen, span.is_present) = (world.now, false);
        }
        for fault in visible_faults(world).into_iter().chain(others) {
            let span = self.spans.entry(fault).or_default();
            (span.last_seen, span.is_present) = (world.now, true);
        }
    }

    /// For how long the faults that match have lasted in all. `None` if no such fault is present or has just ended.
    pub fn duration(&self, now: Timestamp, matches: impl Fn(Fault) -> bool) -> Option<Duration> {
        let spans = || self.spans.iter().filter(|(fault, _)| matches(**fault)).map(|(_, span)| span);
        let is_recent = spans().any(|span| span.is_present || now <= span.last_seen + REMEMBERED_FOR + self.max_lag);
        is_recent.then(|| spans().map(|span| span.total).sum())
    }
}

fn visible_faults(world: &World) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut add = |is_present: bool, fault| faults.extend(is_present.then_some(fault));
    for (machine, it) in world.machines.iter().enumerate().filter(|(_, it)| it.is_alive()) {
        add(it.image.flaw.is_some(), Fault::FlawedImage { machine });
        add(it.is_protected, Fault::Protected { machine });
        let Some(node) = world.node_of(machine) else { continue };
        add(node.health != Health::Ready || node.silent_since.is_some(), Fault::NodeDown { machine });
        add(node.object.spec.provider_id.is_empty(), Fault::NoProviderId { machine });
    }
    let mut unidentified = world.nodes.values().filter(|node| node.object.spec.provider_id.is_empty());
    add(unidentified.any(|node| node.machine.is_some_and(|it| !world.machines[it].is_alive())), Fault::OrphanedNode);
    for (group, it) in world.groups.iter().enumerate() {
        add(it.is_out_of_stock, Fault::OutOfStock { group });
        add(it.is_misconfigured, Fault::Misconfigured { group });
    }
    let mut images = world.groups.iter().map(|group| &group.image).chain(world.targets.values());
    add(images.any(|image| image.flaw.is_some()), Fault::FlawedTarget);
    add(world.apps.iter().any(|app| app.budget == Some(0)), Fault::BudgetClosed);
    let rules = &world.rules;
    add(rules.frozen.or(rules.out_of_sync).or(rules.alarmed).or(rules.policy_traps).is_some(), Fault::PolicyHolds);
    add(rules.validator_traps.is_some(), Fault::ValidatorTraps);
    let ApiFaults { lost_replies, lost_requests, throttling, traps, .. } = world.api_faults;
    add(traps > 0, Fault::FlakyPlugins);
    add(lost_replies > 0 || lost_requests > 0 || throttling > 0, Fault::FlakyCalls);
    add(world.is_api_server_down || world.readyz_failure.is_some(), Fault::ApiServerDown);
    faults
}
