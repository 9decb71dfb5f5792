//! What would hold up a drain, or be lost in one.

use std::{task::Poll, time::Duration};

use humantime::format_duration;
use itertools::Itertools;

use super::{future_nodes, pod_concerns::PodConcerns, pool_label, report::Report};
use crate::{
    model::{Concern, Node, Pod, Severity, Shape, Taint, Treatment, Workload},
    planner::{
        drain::{self, NodeDrain, PodAction, Rulings, is_impossible, replicated, would_not_be_recreated},
        effects::Effects,
        local_volumes::local_volumes,
        static_pods,
        symptom::cause_among,
        view::{PoolView, bounds},
        workloads::{LoneReplica, lone_replica},
    },
    spec::{OnTimeout, printable},
};

pub fn check(view: PoolView, effects: &mut Effects, report: &mut Report) -> Poll<()> {
    let (mut certain, mut possible, mut is_ruled) = (PodConcerns::default(), PodConcerns::default(), true);
    let future = future_nodes::after_rollout(report.pools, view.cluster(), &view.input.rollout.metadata.name);
    // Which current nodes a shrink takes is settled only when their turn comes.
    let surplus = bounds::wanted_resize(view).map_or(0, |(from, to)| from.saturating_sub(to));
    let may_take_any = surplus as usize > view.outdated().count();
    let going = view.members().filter(|member| member.is_outdated() || may_take_any);
    for (member, entry) in going.filter_map(|member| Some((member, member.entry?))) {
        let is_certain = member.is_outdated() || view.is_to_be_emptied();
        let concerns = if is_certain { &mut certain } else { &mut possible };
        let node_drain = NodeDrain::new(member.subject(), entry, Some(member.context()), &view.spec.drain);
        let rulings = Rulings::fetch(&node_drain, effects);
        is_ruled &= rulings.is_complete;
        for (policy, error) in rulings.errors() {
            let message =
                format!("policy {} failed, which blocks drains: {error}", effects.scope.policies[policy].plugin);
            report.add(Concern::warning("policy-failed", message));
        }
        check_local_volumes(view, &entry.node, member.is_outdated(), concerns);
        let name_keys = pool_label::keys(view.observed, member.group);
        pool_label::check_daemon_sets(view.cluster(), member.group, &entry.node, &name_keys, concerns);
        for (pod, action) in drain::pod_actions(&node_drain, effects, &rulings) {
            check_action(view, effects, pod, &action, concerns);
            if !pod.stays() && pool_label::ties(view, pod, &entry.node, &name_keys) {
                concerns.add(pod, pool_label::concern(member.group));
            } else if action == PodAction::Evict && has_nowhere_to_go(pod, &entry.node, &future) {
                concerns.add(pod, nowhere_to_go());
            }
        }
    }
    certain.into_concerns().for_each(|concern| report.block(concern));
    for concern in possible.into_concerns() {
        let message = format!("if shrinking the pool removes its node, {}", concern.message);
        report.add(Concern { message, severity: concern.severity.max(Severity::Warning), ..concern });
    }
    if is_ruled { Poll::Ready(()) } else { Poll::Pending }
}

fn check_action(view: PoolView, effects: &Effects, pod: &Pod, action: &PodAction, concerns: &mut PodConcerns) {
    match action {
        PodAction::Stays | PodAction::Stopping | PodAction::Unruled => {}
        PodAction::Evict | PodAction::Last => check_eviction(view, pod, concerns),
        PodAction::Left => {
            let message = "not evicted, as a policy or cluster.x-k8s.io/drain asks, so it ends with the machine";
            concerns.add(pod, Concern::warning("left-behind", message));
        }
        PodAction::Ownerless => {
            let concern = obstacle(view, "ownerless-pod", "not recreated by any controller".to_owned());
            concerns.add(pod, concern.remedy("move or delete it, or set drain.evictOwnerless"));
        }
        PodAction::Finishes(convention) => {
            let is_forced = view.spec.drain.on_timeout == OnTimeout::Force;
            let limit = if is_forced { "; deletion follows at drain.timeout" } else { "" };
            let concern =
                Concern::warning("left-to-finish", format!("left to finish, as its {convention} asks{limit}"));
            concerns.add(pod, concern.remedy("make sure that it ends within drain.timeout"));
        }
        PodAction::Held(policy, ruling) => {
            let says = format!("policy {} says that it {}", effects.scope.policies[*policy].plugin, ruling.verdict());
            let concern = match ruling.treatment {
                Treatment::Refuse if view.spec.drain.on_timeout != OnTimeout::Skip => {
                    Concern::blocker("policy-refuses", says).remedy("move the pod yourself, or change the policy")
                }
                Treatment::Refuse => Concern::warning("policy-refuses", says),
                Treatment::Handled => Concern::new(Severity::Note, "policy-handles", says),
                _ => Concern::warning("policy-waits", says),
            };
            concerns.add(pod, concern);
            if matches!(ruling.treatment, Treatment::Wait(_)) {
                check_eviction(view, pod, concerns);
            }
        }
    }
}

fn check_eviction(view: PoolView, pod: &Pod, concerns: &mut PodConcerns) {
    let cluster = view.cluster();
    let lone = lone_replica(cluster, pod);
    let start_first = view.spec.drain.start_first;
    let gap = |why: &str| {
        Concern::warning("lone-replica", format!("the workload has one replica, so it will have downtime{why}"))
    };
    match lone {
        Some(LoneReplica::Restartable(..)) if start_first && pod.is_ready() => {}
        Some(LoneReplica::Restartable(..)) => {
            concerns.add(pod, gap("").remedy("add a replica, or set drain.startFirst"))
        }
        Some(LoneReplica::Stuck(why)) if start_first => {
            concerns.add(pod, gap(&format!("; startFirst cannot work, as {why}")))
        }
        Some(LoneReplica::Stuck(_)) => concerns.add(pod, gap("").remedy("add a replica")),
        None => {}
    }
    if !(start_first && pod.is_ready() && matches!(lone, Some(LoneReplica::Restartable(..)))) {
        check_budgets(view, pod, concerns);
    }
    let is_last = |it: &&Workload| cluster.count_ready_pods_of(&it.id.uid) == 1;
    if let Some(workload) = replicated(cluster, pod).filter(|_| pod.is_ready()).filter(is_last) {
        let concern = Concern::warning(
            "unhealthy-workload",
            format!("the only ready replica of {}, so it will wait", workload.id),
        );
        concerns.add(pod, concern.remedy("fix the other replicas"));
    }
    check_stalls(view, pod, concerns);
    check_losses(pod, concerns);
}

/// What would keep the drain going until its timeout.
fn check_stalls(view: PoolView, pod: &Pod, concerns: &mut PodConcerns) {
    let (cluster, settings) = (view.cluster(), &view.spec.drain);
    let own_grace = Duration::from_secs(pod.spec.termination_grace_period_seconds.try_into().unwrap_or_default());
    let grace = settings.grace_period.unwrap_or(own_grace);
    if grace > settings.timeout {
        let message = format!(
            "the grace period, {}, is longer than drain.timeout, {}",
            format_duration(grace),
            format_duration(settings.timeout)
        );
        concerns.add(
            pod,
            Concern::warning("long-grace-period", message).remedy("raise drain.timeout, if it takes that long to stop"),
        );
    }
    let cordon =
        Taint { key: "node.kubernetes.io/unschedulable".into(), effect: "NoSchedule".into(), ..Taint::default() };
    if pod.spec.placement.tolerates(&cordon) && pod.metadata.controller().is_some() {
        let concern = Concern::warning(
            "tolerates-cordon",
            "the cordon is tolerated, so replacements may land on the same node and stall its drain",
        );
        concerns.add(pod, concern.remedy("narrow the tolerations, or label it cluster.x-k8s.io/drain: skip"));
    }
    if let Some(Workload { id, shape: Shape::StatefulSet { replicas, .. }, .. }) = replicated(cluster, pod)
        && pod.is_ready()
        && (cluster.budgets_of(pod).is_empty() || would_not_be_recreated(cluster, pod))
        && cluster.count_ready_pods_of(&id.uid) < *replicas
    {
        let cause = cause_among(cluster, cluster.pods_of(&id.uid)).map(|it| format!(" ({it})")).unwrap_or_default();
        let (why, remedy) = match would_not_be_recreated(cluster, pod) {
            true => ("would not recreate a later one", "fix that member"),
            false => ("no PodDisruptionBudget", "fix that member, or give it a PodDisruptionBudget that allows more"),
        };
        let message = format!("StatefulSet {id} has a member down{cause}, and {why}, so no other is evicted");
        concerns.add(pod, Concern::warning("unhealthy-workload", message).remedy(remedy));
    }
}

/// A node that is not outdated is only taken by a shrink, which destroys it under every strategy.
fn check_local_volumes(view: PoolView, node: &Node, is_outdated: bool, concerns: &mut PodConcerns) {
    let (cluster, spec) = (view.cluster(), view.spec);
    let is_updated = is_outdated && !view.strategy.replaces_machines();
    for volume in local_volumes(cluster, node) {
        let (severity, outcome, remedy) = match () {
            () if is_updated => (
                Severity::Warning,
                "its pod is down until the node is back, and an update that reimages loses the data",
                "",
            ),
            () if spec.drain.destroy_local_volumes => (
                Severity::Warning,
                "its data will be lost, and its pod cannot run again until its claim is deleted",
                "",
            ),
            () => (Severity::Blocker, "its data would be lost", "; drain.destroyLocalVolumes allows the loss"),
        };
        let message = format!("volume {} is local to node {}, so {outcome}", volume.id, node.name());
        let concern = Concern::new(severity, "local-volume", message)
            .remedy(format!("move the data, or label the node noderoll.dev/skip{remedy}"));
        match cluster.pods_on(node.name()).find(|pod| cluster.volumes_of(pod).contains(&volume)) {
            Some(pod) => concerns.add(pod, concern),
            None if is_updated => {}
            None => concerns.add_without_pod(concern),
        }
    }
}

fn check_budgets(view: PoolView, pod: &Pod, concerns: &mut PodConcerns) {
    let budgets = view.cluster().budgets_of(pod);
    let concern = match budgets.as_slice() {
        _ if *pod.status.phase == "Pending" => return,
        [] => return,
        [budget] if !pod.is_ready() && budget.lets_unhealthy_go => return,
        [budget] if let Some(why) = &budget.sync_failure => {
            let message =
                format!("PDB {} is in SyncFailed, so it allows no eviction ({})", budget.id, printable(why, 300));
            obstacle(view, "budget-sync-failed", message)
                .remedy("if its pods' controller has no scale subresource, give it a whole number as minAvailable")
        }
        [budget] if let Some(operator) = budget.operator.as_ref().filter(|_| is_impossible(budget)) => {
            let message = format!(
                "PodDisruptionBudget {} allows no eviction, so the drain waits for {} to move the pod or relax the PDB",
                budget.id,
                printable(operator, 300)
            );
            Concern::warning("controller-budget", message)
                .remedy("make sure that its controller does so when the node is cordoned")
        }
        [budget] if is_impossible(budget) => {
            obstacle(view, "impossible-budget", format!("PodDisruptionBudget {} never allows an eviction", budget.id))
                .remedy("relax the PDB or add a replica; drain.startFirst can move a single replica, where that works")
        }
        [budget] if budget.observed && budget.allowed == 0 && budget.healthy < budget.expected => Concern::warning(
            "unhealthy-workload",
            format!("the workload is already unhealthy, so PodDisruptionBudget {} allows no eviction", budget.id),
        )
        .remedy("fix its unready pods, or wait for them; unhealthyPodEvictionPolicy: AlwaysAllow evicts only those"),
        [_] => return,
        several => {
            let names = several.iter().map(|budget| &budget.id).sorted().join(" and ");
            obstacle(
                view,
                "overlapping-budgets",
                format!("selected by PodDisruptionBudgets {names}, so Kubernetes refuses any eviction"),
            )
            .remedy("leave one PDB for each pod")
        }
    };
    concerns.add(pod, concern);
}

fn has_nowhere_to_go(pod: &Pod, node: &Node, future: &[Node]) -> bool {
    pod.spec.placement.fits(node) && !future.iter().any(|other| pod.spec.placement.fits(other))
}

fn nowhere_to_go() -> Concern {
    Concern::warning("nowhere-to-go", "the selectors and tolerations fit no node that will be left")
        .remedy("give nodes the labels and taints that suit it, or change the pod")
}

/// A blocker, unless `onTimeout` says what to do about it.
fn obstacle(view: PoolView, code: &str, message: String) -> Concern {
    match view.spec.drain.on_timeout {
        OnTimeout::Stop => Concern::blocker(code, message),
        OnTimeout::Skip => Concern::warning(code, message + "; the node will be skipped"),
        OnTimeout::Force => Concern::warning(code, message + "; deletion follows at drain.timeout"),
    }
}

fn check_losses(pod: &Pod, concerns: &mut PodConcerns) {
    if pod.spec.volumes.iter().any(|volume| volume.empty_dir.is_some()) {
        concerns.add(pod, Concern::new(Severity::Note, "empty-dir", "what is in emptyDir will be lost"));
    }
    if pod.is_controlled_by("Job") {
        let remedy = "annotate it karpenter.sh/do-not-disrupt, or let it finish by a policy";
        concerns.add(pod, Concern::warning("job", "the Job will have to start again").remedy(remedy));
    }
    if pod.metadata.controller().is_none() && !static_pods::is_openshift_guard(pod) {
        concerns.add(pod, Concern::warning("ownerless-pod", "evicted, and not recreated by any controller"));
    }
}
