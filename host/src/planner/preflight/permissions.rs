//! The rights that a rollout will use. Those to read have been used already, to get this far.

use std::task::{Poll, ready};

use itertools::Itertools;

use super::{
    reads::{self, Answer},
    report::Report,
};
use crate::{
    model::{Action, Concern, Permission, Reply, Severity, Subject},
    planner::{effects::Effects, strategy::Strategy, view::PoolView},
    spec::{OnFailure, OnTimeout},
};

const CODE: &str = "permissions";

pub fn check(view: PoolView, effects: &mut Effects, report: &mut Report) -> Answer<()> {
    let needed = needed(view, report);
    let ask = Action::AskPermissions(needed.clone());
    let reply = ready!(reads::fetch(view, effects, Subject::Cluster, ask, "checking permissions"))?;
    if let Reply::Lacking(lacking) = reply
        && !lacking.is_empty()
    {
        let is_read_only = needed.iter().all(|it| matches!(it.verb, "get" | "list") || lacking.contains(it));
        let lacking = lacking.iter().join(", ");
        report.add_general(if is_read_only && view.input.intent.is_only_planned {
            Concern::warning(CODE, "your Kubernetes credentials are read-only, so they cannot apply this plan")
                .remedy(format!("run `apply` with credentials that may also {lacking}"))
        } else {
            Concern::blocker(CODE, format!("you may not {lacking}"))
                .remedy("grant these permissions to your user or service account")
        });
    }
    Poll::Ready(Ok(()))
}

/// A plan with read-only credentials also lacks the permissions that providers report, so those are warnings too.
pub fn allow_for_read_only(concerns: &mut [Concern]) {
    if concerns.iter().any(|it| it.code == CODE && it.pool.is_none() && it.severity == Severity::Warning) {
        concerns.iter_mut().filter(|it| it.code == CODE).for_each(|it| it.severity = Severity::Warning);
    }
}

fn needed(view: PoolView, report: &Report) -> Vec<Permission> {
    let rollout = &view.input.rollout.metadata.name;
    let anywhere = |verb, group, resource| Permission { verb, group, resource, namespace: None, name: None };
    let own = |verb, group, resource| Permission {
        namespace: Some(view.input.intent.state_namespace.clone()),
        name: (verb == "update").then(|| format!("noderoll-{rollout}")),
        ..anywhere(verb, group, resource)
    };
    let pools = || report.pools.iter().filter(|pool| pool.in_scope).map(|pool| pool.spec);
    let drains = || pools().map(|pool| &pool.drain);
    let mut needed = vec![
        anywhere("patch", "", "nodes"),
        anywhere("create", "", "pods/eviction"),
        anywhere("list", "", "events"),
        own("create", "", "configmaps"),
        own("update", "", "configmaps"),
        own("create", "coordination.k8s.io", "leases"),
        own("update", "coordination.k8s.io", "leases"),
    ];
    let removes = pools().any(|pool| Strategy::of(pool).replaces_machines() || pool.size.is_some());
    needed.splice(1..1, removes.then(|| anywhere("delete", "", "nodes")));
    let heartbeats = Permission {
        namespace: Some("kube-node-lease".to_owned()),
        ..anywhere("get", "coordination.k8s.io", "leases")
    };
    needed.extend(
        pools().any(|pool| !Strategy::of(pool).replaces_machines() || !pool.settle.is_zero()).then_some(heartbeats),
    );
    let may_roll_back = pools().any(|pool| pool.on_failure == OnFailure::Rollback);
    let secret = |verb| Permission {
        name: (verb != "create").then(|| format!("noderoll-{rollout}")),
        ..own(verb, "", "secrets")
    };
    needed.extend(["get", "create", "update"].into_iter().filter(|_| may_roll_back).map(secret));
    let is_forcing = drains().any(|it| it.on_timeout == OnTimeout::Force);
    needed.extend((is_forcing || may_roll_back).then(|| anywhere("delete", "", "pods")));
    needed.extend(drains().any(|it| it.start_first).then(|| anywhere("patch", "apps", "deployments")));
    needed
}
