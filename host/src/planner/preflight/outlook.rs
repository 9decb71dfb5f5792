//! What a reviewer of the plan wants first: how the new nodes differ, and how the rollout will go.

use itertools::Itertools;

use crate::{
    model::{Concern, Finding, Procedure, Reply, Subject, Verb, Verdict, Wait},
    planner::{
        effects::{DEFAULT_PLUGIN_TIMEOUT, Effects},
        view::{Member, PoolView},
    },
};

/// How many different reasons stand in for the differences that a provider does not report.
const MAX_REASONS: usize = 5;

pub fn differences(view: PoolView, effects: &Effects) -> Vec<String> {
    let findings = match effects.attempt(Subject::Provider, Verb::Preflight).reply() {
        Some(Reply::Findings(findings)) if view.has_outdated() && !view.has_named_nodes => findings.as_slice(),
        _ => &[],
    };
    let reported = findings.iter().filter(|it| it.code == Finding::DIFFERENCE).map(|it| it.message.clone());
    let reported = reported.unique().collect_vec();
    let is_explained = |member: &&Member| !reported.is_empty() && member.instance.outdated.is_some();
    let reasons = view.outdated().filter(|it| !is_explained(it)).filter_map(|it| it.outdated).counts();
    let reasons = reasons.into_iter().sorted_by_key(|(why, nodes)| (std::cmp::Reverse(*nodes), *why)).take(MAX_REASONS);
    let reasons = reasons.map(|(why, nodes)| format!("{nodes} node{}: {why}", if nodes == 1 { "" } else { "s" }));
    let oldest = view.outdated().filter_map(|member| member.entry?.kubelet.as_ref()).min();
    let version = oldest.zip(view.wanted_version()).filter(|(old, new)| !new.admits(&old.to_string()));
    let version = version.map(|(old, new)| format!("Kubernetes version: {old} → {new}"));
    version.into_iter().chain(reported.iter().cloned()).chain(reasons).collect()
}

pub fn procedure(view: PoolView) -> Procedure {
    let pool = view.spec;
    Procedure { steps: pool.steps.clone(), zones: pool.zones, after: pool.after.clone(), on_failure: pool.on_failure }
}

/// The warning for a policy that does not admit the first node.
pub fn policy_concern(effects: &Effects, queue: &[&Member], wait: &Wait) -> Concern {
    let timeout_of = |position: usize| effects.scope.policies[position].timeout.unwrap_or(DEFAULT_PLUGIN_TIMEOUT);
    let first = queue.first().and_then(|member| member.node());
    let verdicts = match first.and_then(|it| effects.attempt(Subject::Object(&it.metadata.uid), Verb::Admit).reply()) {
        Some(Reply::Verdicts(verdicts)) => verdicts.as_slice(),
        _ => &[],
    };
    let is_too_long = |(position, verdict): &(usize, &Result<Verdict, _>)| matches!(verdict, Ok(Verdict::Wait(later)) if later.expected > timeout_of(*position));
    let Some((position, _)) = verdicts.iter().enumerate().find(is_too_long) else {
        return Concern::warning("policy-waits", format!("the first node would wait for {wait}"));
    };
    let timeout = humantime::format_duration(timeout_of(position));
    let message = format!("a run that starts now would fail, after waiting {timeout} for {wait}");
    Concern::warning("policy-waits", message).remedy("run it later, or give the policy a longer `timeout`")
}
