//! What would hold up a drain, or be lost in one.

use std::{collections::BTreeMap, task::Poll};

use itertools::Itertools;

use super::{Surveyor, homes::future_homes};
use crate::{
    model::{Concern, Node, Pod, Severity, Treatment, Workload, some},
    planner::drain::{Fate, Job, Lone, is_impossible, lone_replica, replicated},
    spec::{OnTimeout, Strategy},
};

/// Pods that share a trouble share a line.
#[derive(Default)]
struct Troubles(BTreeMap<Concern, Vec<String>>);

impl Troubles {
    /// The concern's message follows the pods' names.
    fn add(&mut self, pod: &Pod, concern: Concern) {
        self.0.entry(concern).or_default().push(pod.name());
    }

    fn concerns(self) -> impl Iterator<Item = Concern> {
        self.0.into_iter().map(|(concern, mut pods)| {
            pods.sort();
            let noun = if pods.len() == 1 { "pod" } else { "pods" };
            Concern { message: format!("{noun} {}: {}", some(&pods), concern.message), ..concern }
        })
    }
}

impl Surveyor<'_, '_> {
    pub(super) fn check_pods(&mut self) -> Poll<()> {
        let target = self.pass.target;
        let (mut certain, mut possible, mut is_ruled) = (Troubles::default(), Troubles::default(), true);
        let at = self.pass.desk.at;
        let homes = future_homes(self.all, &at.seen.cluster, &at.rollout.metadata.name);
        // Which current nodes a shrink takes is settled only when their turn comes.
        let surplus = self.pass.wanted_resize().map_or(0, |(from, to)| from.saturating_sub(to));
        let may_take_any = surplus as usize > target.outdated().count();
        let going = target.counted().filter(|member| member.outdated.is_some() || may_take_any);
        for (member, entry) in going.filter_map(|member| Some((member, member.entry?))) {
            let is_certain = member.outdated.is_some() || target.is_to_be_emptied();
            let troubles = if is_certain { &mut certain } else { &mut possible };
            let job = Job::new(member.id(), entry, Some(member.context()), &target.spec.drain);
            let rulings = job.rulings(&mut self.pass.desk);
            is_ruled &= rulings.is_complete;
            for (policy, error) in rulings.errors() {
                let message = format!(
                    "policy {} failed, which holds drains back: {error}",
                    self.pass.desk.policies[policy].plugin
                );
                self.report(Concern::warning("policy-failed", message));
            }
            for (pod, fate) in job.fates(&mut self.pass.desk, &rulings) {
                self.judge(pod, &fate, troubles);
                if fate == Fate::Evict {
                    self.judge_placement(pod, &entry.node, &homes, troubles);
                }
            }
        }
        certain.concerns().for_each(|concern| self.block(concern));
        for concern in possible.concerns() {
            let message = format!("if the shrink takes its node, {}", concern.message);
            self.report(Concern { message, severity: concern.severity.max(Severity::Warning), ..concern });
        }
        if is_ruled { Poll::Ready(()) } else { Poll::Pending }
    }

    fn judge(&self, pod: &Pod, fate: &Fate, troubles: &mut Troubles) {
        match fate {
            Fate::Stays | Fate::Stopping | Fate::Unruled => {}
            Fate::Evict | Fate::Last => self.judge_eviction(pod, troubles),
            Fate::Left => {
                let message = "not evicted, as a policy or cluster.x-k8s.io/drain asks, so it ends with the machine";
                troubles.add(pod, Concern::warning("left-behind", message));
            }
            Fate::Ownerless => {
                let concern = self.obstacle("ownerless-pod", "not recreated by any controller".to_owned());
                troubles.add(pod, concern.remedy("move or delete it, or set drain.evictOwnerless"));
            }
            Fate::Finishes(convention) => {
                let is_forced = self.pass.target.spec.drain.on_timeout == OnTimeout::Force;
                let limit = if is_forced { "; deletion follows at drain.timeout" } else { "" };
                let concern =
                    Concern::warning("left-to-finish", format!("left to finish, as {convention} asks{limit}"));
                troubles.add(pod, concern.remedy("see that it ends within drain.timeout"));
            }
            Fate::Held(policy, ruling) => {
                let says =
                    format!("policy {} says that it {}", self.pass.desk.policies[*policy].plugin, ruling.verdict());
                let concern = match ruling.treatment {
                    Treatment::Refuse if self.pass.target.spec.drain.on_timeout != OnTimeout::Skip => {
                        Concern::blocker("policy-refuses", says).remedy("move the pod yourself, or change the policy")
                    }
                    Treatment::Refuse => Concern::warning("policy-refuses", says),
                    Treatment::Handled => Concern::new(Severity::Note, "policy-handles", says),
                    _ => Concern::warning("policy-waits", says),
                };
                troubles.add(pod, concern);
                if matches!(ruling.treatment, Treatment::Wait(_)) {
                    self.judge_eviction(pod, troubles);
                }
            }
        }
    }

    fn judge_eviction(&self, pod: &Pod, troubles: &mut Troubles) {
        let cluster = &self.pass.desk.at.seen.cluster;
        let lone = lone_replica(cluster, pod);
        let start_first = self.pass.target.spec.drain.start_first;
        let gap = |why: &str| {
            Concern::warning("lone-replica", format!("the workload has one replica, so it will have a gap{why}"))
        };
        match lone {
            Some(Lone::Restartable(..)) if start_first && pod.is_ready() => {}
            Some(Lone::Restartable(..)) => troubles.add(pod, gap("").remedy("add a replica, or set drain.startFirst")),
            Some(Lone::Stuck(why)) if start_first => {
                troubles.add(pod, gap(&format!("; startFirst cannot work, as {why}")))
            }
            Some(Lone::Stuck(_)) => troubles.add(pod, gap("").remedy("add a replica")),
            None => {}
        }
        if !(start_first && pod.is_ready() && matches!(lone, Some(Lone::Restartable(..)))) {
            self.judge_budgets(pod, troubles);
        }
        let is_last = |it: &&Workload| cluster.pods_of(&it.id.uid).filter(|pod| pod.is_ready()).exactly_one().is_ok();
        if let Some(workload) = replicated(cluster, pod).filter(|_| pod.is_ready()).filter(is_last) {
            let concern = Concern::warning(
                "unhealthy-workload",
                format!("the only ready replica of {}, so it will wait", workload.id),
            );
            troubles.add(pod, concern.remedy("mend the other replicas"));
        }
        self.judge_losses(pod, troubles);
    }

    fn judge_budgets(&self, pod: &Pod, troubles: &mut Troubles) {
        let budgets = self.pass.desk.at.seen.cluster.budgets_of(pod);
        let concern = match budgets.as_slice() {
            _ if *pod.status.phase == "Pending" => return,
            [] => return,
            [budget] if !pod.is_ready() && budget.lets_unhealthy_go => return,
            [budget] if is_impossible(budget) => {
                self.obstacle("impossible-budget", format!("budget {} can never allow an eviction", budget.id)).remedy(
                    "loosen the budget or add a replica; a lone one can move by drain.startFirst, where that works",
                )
            }
            [budget] if budget.observed && budget.allowed == 0 && budget.healthy < budget.expected => Concern::warning(
                "unhealthy-workload",
                format!("the workload is already unhealthy, so budget {} allows no eviction", budget.id),
            )
            .remedy(
                "mend its unready pods, or wait for them; unhealthyPodEvictionPolicy: AlwaysAllow lets only those go",
            ),
            [_] => return,
            several => {
                let names = several.iter().map(|budget| &budget.id).sorted().join(" and ");
                self.obstacle(
                    "overlapping-budgets",
                    format!("selected by budgets {names}, so Kubernetes refuses any eviction"),
                )
                .remedy("leave one budget for each pod")
            }
        };
        troubles.add(pod, concern);
    }

    fn judge_losses(&self, pod: &Pod, troubles: &mut Troubles) {
        for volume in self.pass.desk.at.seen.cluster.volumes_of(pod).into_iter().filter(|volume| volume.node_local) {
            let outcome = match self.pass.target.spec.rolls_by(Strategy::InPlace) {
                true => "the pod is down until the node is back, and an update that reimages loses the data",
                false => "its data will be lost",
            };
            let message = format!("volume {} is local to the node, so {outcome}", volume.id);
            troubles.add(
                pod,
                Concern::warning("local-volume", message).remedy("move the data, or label the node noderoll.dev/skip"),
            );
        }
        if pod.spec.volumes.iter().any(|volume| volume.empty_dir.is_some()) {
            troubles.add(pod, Concern::new(Severity::Note, "empty-dir", "what is in emptyDir will be lost"));
        }
        if pod.is_controlled_by("Job") {
            let remedy = "annotate it karpenter.sh/do-not-disrupt, or let it finish by a policy";
            troubles.add(pod, Concern::warning("job", "the Job will have to start again").remedy(remedy));
        }
        if pod.metadata.controller().is_none() {
            troubles.add(pod, Concern::warning("ownerless-pod", "evicted, and not recreated by any controller"));
        }
    }

    fn judge_placement(&self, pod: &Pod, node: &Node, homes: &[Node], troubles: &mut Troubles) {
        let placement = &pod.spec.placement;
        if placement.fits(node) && !homes.iter().any(|home| placement.fits(home)) {
            let concern =
                Concern::warning("nowhere-to-go", "the selectors and tolerations fit no node that will be left");
            troubles.add(pod, concern.remedy("give nodes the labels and taints that suit it, or change the pod"));
        }
    }

    /// A blocker, unless `onTimeout` says what to do about it.
    fn obstacle(&self, code: &str, message: String) -> Concern {
        match self.pass.target.spec.drain.on_timeout {
            OnTimeout::Stop => Concern::blocker(code, message),
            OnTimeout::Skip => Concern::warning(code, message + "; the node will be skipped"),
            OnTimeout::Force => Concern::warning(code, message + "; deletion follows at drain.timeout"),
        }
    }
}
