//! The host's own checks of a new or updated node, besides those of the validators: its kubelet is alive, it keeps
//! out no pod that has to move, its load balancers take it for healthy, and a canary is as the watches show it. A pass
//! holds only for as long as the node stays healthy.

use std::collections::BTreeMap;

use super::{handle::PoolMut, listing};
use crate::{
    model::{Action, Failure, InstanceId, Moment, Node, Pod, Reply, Subject, Wait},
    planner::{
        comparison,
        drain::read_recently,
        effects::{Effects, NotDone, StepResult, done_if, is_done},
        heartbeat::Heartbeat,
        mark::Mark,
        view::{Member, PoolView, balancers, health},
    },
};

#[derive(Debug, Default)]
pub struct HostChecks {
    heartbeats: BTreeMap<InstanceId, Heartbeat>,
}

impl HostChecks {
    /// Returns what the node still waits for. It can pass only once the validators have, at the end of `settle`.
    pub fn run(
        &mut self,
        pool: &mut PoolMut,
        effects: &mut Effects,
        member: &Member,
        node: &Node,
        healthy_since: Moment,
    ) -> Result<Option<Wait>, Failure> {
        let (view, settle) = (pool.view(), pool.spec.settle);
        if health::has_passed_host_checks(view, member, healthy_since) {
            return Ok(None);
        }
        // After a restart all new nodes settle again, and most have long since shown that they work.
        let is_long_ready = !view.is_retiring(member)
            && node.ready_transition().is_some_and(|at| Heartbeat::is_needless(at, settle, healthy_since.time));
        let is_alive =
            settle.is_zero() || is_long_ready || is_done(self.await_heartbeat(view, effects, member, healthy_since))?;
        if !health::have_validators_passed(view, member, healthy_since) {
            return Ok(None);
        }
        let is_compared = !is_long_ready || !view.record.canary_passed;
        let shut_out = is_compared.then(|| shut_out(view, member, node)).flatten();
        let wait = shut_out.map(|detail| Wait::ShutsOut { detail }).or((!is_alive).then_some(Wait::Lease));
        let wait = wait
            .or_else(|| balancers::wait(view, member).inspect(|_| listing::expect_change(view, effects)))
            .or_else(|| (!view.record.canary_passed && confirm_watches(effects, node).is_err()).then_some(Wait::Watch));
        if wait.is_none() {
            self.heartbeats.remove(member.id());
            pool.run.passed_host_checks.insert(member.id().clone(), healthy_since);
            // The earlier steps of this round have taken it for unvalidated.
            effects.decide_again();
        }
        Ok(wait)
    }

    fn await_heartbeat(
        &mut self,
        view: PoolView,
        effects: &mut Effects,
        member: &Member,
        healthy_since: Moment,
    ) -> StepResult {
        let heartbeat = self.heartbeats.entry(member.id().clone()).or_insert(Heartbeat::new(healthy_since));
        if !heartbeat.is_about(healthy_since) {
            *heartbeat = Heartbeat::new(healthy_since);
        }
        heartbeat.await_renewal(effects, member.id(), member.name(), view.spec.settle)
    }
}

/// Waits until the API server itself shows the Node Ready, and every pod on it that the watch shows ready.
fn confirm_watches(effects: &mut Effects, node: &Node) -> StepResult {
    let (cluster, uid) = (effects.cluster(), &node.metadata.uid);
    let nodes = read_recently(effects, Subject::Cluster, Action::ReadNodes);
    let pods = read_recently(effects, Subject::Object(uid), Action::ReadPods { node: node.name().to_owned() });
    let (Some(Reply::Nodes(nodes)), Some(Reply::Pods(pods))) = (nodes, pods) else { return Err(NotDone::Waiting) };
    let is_stale = |pod: &Pod| !pod.is_ready() && cluster.pod(&pod.metadata.uid).is_some_and(|seen| seen.is_ready());
    done_if(nodes.iter().any(|it| it.metadata.uid == *uid && it.is_ready()) && !pods.iter().any(is_stale))
}

/// Notes the DaemonSets that do not work on the old nodes, which may be gone before the last new one is validated.
pub fn note_broken_daemon_sets(pool: &mut PoolMut) {
    let broken = comparison::broken_daemon_sets(pool.input.cluster(), pool.outdated().filter_map(Member::node));
    pool.record.broken_daemon_sets.extend(broken);
}

fn shut_out(view: PoolView, member: &Member, node: &Node) -> Option<String> {
    let is_replaced_by_it = |old: &&Member| old.group.id == member.group.id || view.is_old_group(old.group);
    let old = view.outdated().filter(is_replaced_by_it).filter_map(Member::node);
    let is_going = |it: &Node| Mark::Outdated.is_ours(it) || view.outdated().any(|old| old.name() == it.name());
    let others = || {
        let nodes = view.cluster().nodes().map(|entry| &*entry.node);
        nodes.filter(|it| it.is_ready() && !it.spec.unschedulable && !is_going(it)).collect()
    };
    comparison::shut_out(view.cluster(), node, old, others)
}
