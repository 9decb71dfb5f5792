//! The health of instances in the cloud's load balancers, as the provider reports it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{member::Member, pool_view::PoolView};
use crate::model::{Finding, Instance, Wait};

/// The load balancers in which some of the old nodes that are Ready are not healthy, each with whether that is all of them.
pub fn failing_old_nodes(view: PoolView) -> BTreeMap<String, bool> {
    let is_old_and_ready = |instance: &&Instance| {
        (instance.outdated.is_some() || view.forced(view.rollout).is_some())
            && view.cluster().node_of(&instance.node).is_some_and(|entry| entry.ready_since.is_some())
    };
    let findings = view.groups.iter().flat_map(|group| group.findings.iter().map(move |finding| (group, finding)));
    let unhealthy = findings.filter(|(group, finding)| {
        finding.code == Finding::UNHEALTHY_IN_BALANCER
            && finding.instance.as_ref().and_then(|id| group.instance(id)).filter(is_old_and_ready).is_some()
    });
    let counts = unhealthy.filter_map(|(_, finding)| finding.balancer.clone()).counts();
    let all = || view.groups.iter().flat_map(|group| &group.instances).filter(is_old_and_ready).count();
    counts.into_iter().map(|(balancer, count)| (balancer, count >= all())).collect()
}

/// The load balancers in which no old node is healthy. The pool has no traffic to lose there.
pub fn unused(view: PoolView) -> BTreeSet<String> {
    failing_old_nodes(view).into_iter().filter_map(|(balancer, is_all)| is_all.then_some(balancer)).collect()
}

/// The first load balancer in which a new node has yet to be healthy.
pub fn unhealthy_in<'a>(view: PoolView, member: &Member<'a>) -> Option<&'a Finding> {
    let is_excused = |name: &String| view.record.unused_balancers.contains(name);
    let mut findings = member.group.findings_about(member.id(), Finding::UNHEALTHY_IN_BALANCER);
    // A node that has been updated in place is registered again only once it is validated.
    findings.find(|finding| !finding.balancer.as_ref().is_some_and(is_excused) && !view.is_retiring(member))
}

pub fn wait(view: PoolView, member: &Member) -> Option<Wait> {
    let finding = unhealthy_in(view, member)?;
    Some(Wait::Balancer { balancer: finding.balancer.clone().unwrap_or_default(), detail: finding.message.clone() })
}
