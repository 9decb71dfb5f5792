//! Findings about group settings that would interfere with a rollout.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Pool};

use crate::api::Api;
use crate::asg::{Asg, Member};
use crate::automation::Automation;
use crate::size::LAUNCH;
use crate::{launch_errors, managers, ownership, protection};

const MAX_IDS_IN_MESSAGE: usize = 5;

/// Returns the findings that need no extra request, and so can be part of every listing.
pub fn in_listing(group: &Asg, pool: &Pool) -> Vec<Finding> {
    let checks = [
        automation,
        unprotected,
        not_counted_in_instances,
        terminate_suspended,
        managed_by_another,
        standby,
        protected,
        retained,
        managers::caution,
    ];
    let balancing = balancing_suspended(group).filter(|_| !pool.settings.absent);
    checks.iter().filter_map(|check| check(group)).chain(balancing).chain(other_cluster(group, pool)).collect()
}

/// Reports a suspended `Launch` process. Only the preflight checks this, because a listing would also report the brief
/// suspension that a resize makes.
pub fn launch_suspended(group: &Asg) -> Option<Finding> {
    suspended(group, LAUNCH, "launch-suspended", "no new instance would start")
}

/// Reports the group's most recent launch if it failed. Earlier failures are ignored. Scaling activities are read only
/// while the group is below its desired capacity.
pub fn failed_launch(api: Api<'_>, group: &Asg) -> Result<Option<Finding>> {
    if group.active_count() >= group.desired_capacity || not_counted_in_instances(group).is_some() {
        return Ok(None);
    }
    let newest = api.recent_launches(group)?.into_iter().max_by_key(|launch| (launch.start_time, launch.has_failed()));
    Ok(newest.filter(|launch| launch.has_failed()).map(|launch| {
        let message = if launch.status_message.is_empty() { launch.description } else { launch.status_message };
        if launch_errors::is_misconfiguration(&message) {
            Finding::launch_rejected(launch.start_time, message)
        } else {
            Finding::launch_failed(launch.start_time, message)
        }
    }))
}

pub fn being_deleted(group: &Asg) -> Finding {
    Finding::blocker("being-deleted", format!("{} is being deleted", group.name))
        .remedy("take it out of `groups`, or add it to `exclude`")
}

fn automation(group: &Asg) -> Option<Finding> {
    let names = Automation::of(group).names().join(", ");
    let message = format!(
        "during the rollout, noderoll protects the instances of {} from scale-in, and suspends {names}",
        group.name
    );
    (!names.is_empty()).then(|| Finding::needs_hold(message))
}

fn unprotected(group: &Asg) -> Option<Finding> {
    let message = format!("the instances of {} will be protected from scale-in before its size is set", group.name);
    (!protection::is_users_default(group) && !protection::is_complete(group))
        .then(|| Finding::needs_protection(message))
}

/// Blocks a group that noderoll created for another cluster. Such a group is listed only if `groups` names it.
fn other_cluster(group: &Asg, pool: &Pool) -> Option<Finding> {
    let message = format!("{} was created for the cluster {}", group.name, ownership::other_cluster(group, pool)?);
    let remedy = format!(
        "take it out of `groups`; if it serves this cluster, set its tag {} to {}",
        ownership::CLUSTER,
        pool.settings.cluster_id
    );
    Some(Finding::blocker("other-cluster", message).remedy(remedy))
}

pub fn not_counted_in_instances(group: &Asg) -> Option<Finding> {
    let (name, unit) = (&group.name, group.desired_capacity_type.as_str());
    let remedy = "roll a group whose size is a number of instances, or use `noderoll drain` and replace them yourself";
    if !matches!(unit, "" | "units") {
        return Some(
            Finding::blocker("capacity-type", format!("the size of {name} is measured in {unit}")).remedy(remedy),
        );
    }
    let is_weighted = group.overrides().iter().any(|entry| !matches!(entry.weighted_capacity.as_str(), "" | "1"));
    is_weighted.then(|| {
        Finding::blocker("weighted-capacity", format!("the instance types of {name} have weights")).remedy(remedy)
    })
}

fn suspended(group: &Asg, process: &str, code: &str, effect: &str) -> Option<Finding> {
    group.is_suspended(process).then(|| {
        Finding::blocker(code, format!("the {process} process of {} is suspended, so {effect}", group.name))
            .remedy(format!("run {}", group.cli("resume-processes", &format!("--scaling-processes {process}"))))
    })
}

pub fn terminate_suspended(group: &Asg) -> Option<Finding> {
    suspended(group, "Terminate", "terminate-suspended", "no old instance would be terminated")
}

fn balancing_suspended(group: &Asg) -> Option<Finding> {
    suspended(group, "AddToLoadBalancer", "balancing-suspended", "new instances would get no traffic")
        .filter(|_| group.has_balancers())
}

fn managed_by_another(group: &Asg) -> Option<Finding> {
    let principal = Some(&group.operator.principal).filter(|principal| !principal.is_empty())?;
    let message = format!("only {principal} may change {}", group.name);
    Some(
        Finding::blocker("managed-elsewhere", message)
            .remedy("upgrade it through that service, and add it to `exclude`"),
    )
}

fn standby(group: &Asg) -> Option<Finding> {
    let ids = format_member_ids(group, |member| member.lifecycle_state.ends_with("Standby"))?;
    let finding = Finding::blocker("standby", format!("{} has instances on standby: {ids}", group.name));
    Some(finding.remedy(format!("return them with {}, or detach them", group.cli("exit-standby", "--instance-ids ID"))))
}

fn protected(group: &Asg) -> Option<Finding> {
    let ids = format_member_ids(group, |member| protection::is_set_by_user(group, member))?;
    let message =
        format!("{} has instances that are protected from scale-in, and will not be replaced: {ids}", group.name);
    let command = group.cli("set-instance-protection", "--no-protected-from-scale-in --instance-ids ID");
    let remedy = format!("remove the protection with {command}, or label their nodes noderoll.dev/skip");
    Some(Finding::warning("protected-instances", message).remedy(remedy))
}

fn retained(group: &Asg) -> Option<Finding> {
    let ids = format_member_ids(group, |member| member.lifecycle_state == "Terminating:Retained")?;
    let message =
        format!("{} retains instances whose termination hook failed, and each takes up a slot: {ids}", group.name);
    Some(Finding::warning("retained-instances", message).remedy("terminate them"))
}

fn format_member_ids(group: &Asg, wanted: impl Fn(&Member) -> bool) -> Option<String> {
    let ids: Vec<_> = group.instances.iter().filter(|member| wanted(member)).map(|member| member.id.as_str()).collect();
    match ids.len() {
        0 => None,
        1..=MAX_IDS_IN_MESSAGE => Some(ids.join(", ")),
        all => Some(format!("{} and {} more", ids[..MAX_IDS_IN_MESSAGE].join(", "), all - MAX_IDS_IN_MESSAGE)),
    }
}
