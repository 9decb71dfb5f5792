//! Launches that fail, or do not come. Only an error of configuration fails the pool at once. Anything else, such as
//! a lack of stock, is shown and tried again for `readyTimeout`, and says nothing about the target.

use std::time::Duration;

use humantime::format_duration;
use itertools::Itertools;

use super::{
    failure::{FailureKind, fail},
    handle::PoolMut,
    listing,
};
use crate::{
    model::{Failure, Finding, Group, GroupId, InstanceState, Purpose, Step, Subject, Wait},
    planner::{
        effects::{Effects, StepResult},
        time::Timer,
        view::{Counts, GroupCounts, Member, PoolView},
    },
};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const REMEDY: &str = "run again once the cloud has the capacity, or raise `readyTimeout` to wait for longer";

/// Notes a failed launch, and gives up if the group's launches have been failing for `readyTimeout`.
pub fn note(pool: &mut PoolMut, effects: &mut Effects, group: &GroupId, cause: String, retry_after: Option<Duration>) {
    let (now, limit) = (pool.input.now, pool.spec.ready_timeout);
    let is_late = effects.run_deadline(Timer::LaunchFailures, Subject::Group(group), limit).is_expired();
    if is_late || !pool.mode().is_advancing() {
        give_up(pool, effects, group, &cause);
    }
    let failures = pool.run.launch_failures.entry(group.clone()).or_default();
    failures.count += 1;
    let pause = Duration::from_secs(1 << failures.count.min(8)).min(LONGEST_PAUSE).min(limit / 4);
    (failures.latest_cause, failures.retry_at) = (cause, now + pause.max(retry_after.unwrap_or_default()));
}

/// Fails a pool that is still advancing. A replacement that it owes is then left to the group, by raising its size, so
/// that the cloud goes on trying.
pub fn give_up(pool: &mut PoolMut, effects: &mut Effects, group: &GroupId, cause: &str) {
    pool.run.resized_groups.insert(group.clone());
    if pool.mode().is_advancing() {
        let limit = format_duration(pool.spec.ready_timeout);
        let owed = -pool.group_mut(group).ledger.surge();
        let short = if owed > 0 { format!("; it is {owed} short, and is left to go on trying") } else { String::new() };
        let cause = format!("group {group} could not launch an instance in {limit}: {cause}{short}");
        let failure = Failure::new(Step::Launch, cause);
        fail(pool, effects, FailureKind::NoCapacity, failure.remedy(REMEDY));
    }
}

/// Waits out the pause after a failed launch.
pub fn await_retry(view: PoolView, effects: &mut Effects, group: &Group, missing: u32) -> StepResult {
    let failures = view.run.launch_failures.get(&group.id).filter(|it| !effects.has_reached(it.retry_at));
    let detail = failures.map(|it| it.latest_cause.clone());
    effects.block_if(detail.map(|detail| Wait::Launch { group: group.id.clone(), missing, detail: Some(detail) }))
}

/// Keeps the deadline of each failing group running, and waits for the instances that are requested and not listed.
pub fn follow_all(pool: &mut PoolMut, effects: &mut Effects) {
    let counts = Counts::of(pool.view());
    for it in counts.groups.values().filter(|it| !pool.is_old_group(it.group)).collect_vec() {
        let id = &it.group.id;
        let is_trying = it.is_changing_size || it.unlaunched + it.provisioning > 0;
        match pool.run.launch_failures.get(id) {
            Some(failures) if is_trying || pool.input.now < failures.retry_at + LONGEST_PAUSE => {
                effects.run_timer(Timer::LaunchFailures, Subject::Group(id));
            }
            _ => drop(pool.run.launch_failures.remove(id)),
        }
        if it.unlaunched > 0
            && let Err((kind, failure)) = await_instances(pool.view(), effects, it)
        {
            fail(pool, effects, kind, failure);
        }
    }
}

fn await_instances(view: PoolView, effects: &mut Effects, it: &GroupCounts) -> Result<(), (FailureKind, Failure)> {
    let (group, limit) = (it.group, view.spec.ready_timeout);
    let grown_at = view.record.groups.get(&group.id).and_then(|state| state.grown_at);
    let finding = group.latest_launch_failure().filter(|finding| finding.at >= grown_at);
    let failure =
        |cause: String| Failure::new(Step::Launch, format!("group {} could not launch an instance{cause}", group.id));
    let is_ours = grown_at.is_some() && !it.is_changing_size;
    if let Some(finding) = finding.filter(|finding| finding.code == Finding::LAUNCH_REJECTED && is_ours) {
        let remedy = finding.remedy.clone();
        return Err((FailureKind::BadTarget, Failure { remedy, ..failure(format!(": {}", finding.message)) }));
    }
    let earlier = view.run.launch_failures.get(&group.id).map(|failures| failures.latest_cause.clone());
    let detail = finding.map(|finding| finding.message.clone()).or(earlier);
    let timer = Timer::Launch(view.listing.latest_launch(&group.id));
    // An open resize has its own deadline.
    if !view.is_resizing(group) && effects.run_deadline(timer, Subject::Group(&group.id), limit).is_expired() {
        // The provider may know why nothing is launched.
        let others = group.findings.iter().filter(|it| !it.is_for_the_host() && !it.is_launch_failure());
        let causes = detail.iter().chain(others.map(|it| &it.message)).map(|cause| format!(": {cause}")).join("");
        let remedy = finding.and_then(|it| it.remedy.as_deref()).unwrap_or(REMEDY);
        if finding.is_some() || grown_at.is_none_or(|time| listing::catch_up(view, effects, time).is_ok()) {
            return Err((
                FailureKind::NoCapacity,
                failure(format!(" in {}{causes}", format_duration(limit))).remedy(remedy),
            ));
        }
    }
    effects.wait(Wait::Launch { group: group.id.clone(), missing: it.unlaunched as u32, detail });
    listing::expect_change(view, effects);
    Ok(())
}

/// Removes a new instance that the cloud has failed to create for a reason that may pass, so that another is launched.
/// Returns whether it is one.
pub fn retry_failed_instance(pool: &mut PoolMut, effects: &mut Effects, member: &Member) -> bool {
    let has_never_run = member.instance.state == InstanceState::Failed && member.entry.is_none();
    let can_retry = pool.mode().is_advancing()
        && pool.view().is_recorded(member.group)
        && pool.strategy.can_remove_from(member.group);
    let finding = member.group.latest_launch_failure().filter(|finding| finding.code == Finding::LAUNCH_FAILED);
    let Some(finding) = finding.filter(|_| has_never_run && can_retry) else { return false };
    pool.retire(effects, member, Purpose::Unfit);
    note(pool, effects, &member.group.id, finding.message.clone(), None);
    true
}

/// Removes a new instance that the cloud has kept trying to create until its deadline, and fails the pool without blaming
/// the target. Returns whether it is one.
pub fn give_up_on_instance(pool: &mut PoolMut, effects: &mut Effects, member: &Member) -> bool {
    let can_remove = pool.view().is_recorded(member.group) && pool.strategy.can_remove_from(member.group);
    let finding = member.group.launch_failure_of(member.id()).filter(|it| it.code == Finding::LAUNCH_FAILED);
    let Some(finding) = finding.filter(|_| member.entry.is_none() && can_remove) else { return false };
    give_up(pool, effects, &member.group.id, &finding.message);
    pool.retire(effects, member, Purpose::Unfit);
    true
}
