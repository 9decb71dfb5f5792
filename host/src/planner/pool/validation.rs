//! Validating new and updated nodes, and failing the target if one does not pass in time.
//! `view/health.rs` says when a node has passed.

use std::time::Duration;

use itertools::Itertools;

use super::{
    api_server,
    failure::{FailureKind, blaming_the_target, fail},
    gates,
    handle::PoolMut,
    hooks,
    host_checks::HostChecks,
    launch_failures, lifecycle_hook, listing, validators,
};
use crate::{
    model::{EventKind, Failure, Finding, HookPoint, InstanceState, NodeEntry, Purpose, Step, Subject, Verb, Wait},
    planner::{
        effects::Effects,
        time::Timer,
        view::{Counts, Member, PoolView, balancers, changes, eligibility, health, labels},
    },
};

/// The validators are asked this many times during `settle`, besides whenever the node changes.
const CHECKS_WHILE_SETTLING: u32 = 5;
const CHECKS_AT_ONCE: usize = 32;
/// How long after its launch an instance may first be listed.
const LISTED_WITHIN: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Validation {
    host_checks: HostChecks,
    /// How many nodes this round has found the validators working on, or due to.
    open_checks: usize,
}

impl Validation {
    pub fn validate_new_nodes(&mut self, pool: &mut PoolMut, effects: &mut Effects) {
        self.open_checks = 0;
        remember_undated(pool);
        for member in pool.observed.members().filter(|member| !pool.view().is_retiring(member)).collect_vec() {
            // An outdated newcomer in a group that need not launch the target just joins the queue.
            let should_be_current =
                !member.is_preexisting && !pool.is_old_group(member.group) && pool.strategy.replaces_machines();
            match member.instance.outdated.as_deref().filter(|_| should_be_current) {
                Some(_) if may_predate_the_target(pool.view(), member) => {
                    pool.record.preexisting.also.insert(member.id().clone());
                }
                Some(why) if pool.mode().is_advancing() => reject(pool, effects, member, born_outdated(why)),
                _ if !member.is_outdated() => self.validate(pool, effects, member),
                _ => {}
            }
        }
        if pool.mode().is_advancing() {
            launch_failures::follow_all(pool, effects);
            gates::update_canary(pool, effects);
        }
    }

    fn validate(&mut self, pool: &mut PoolMut, effects: &mut Effects, member: &Member) {
        if launch_failures::retry_failed_instance(pool, effects, member) {
            return;
        }
        let examined = (!health::is_validated(pool.view(), member)).then(|| self.examine(pool, effects, member));
        let view = pool.view();
        // Examining it may be what validates it.
        let Some(examined) = examined.filter(|it| it.is_err() || !health::is_validated(view, member)) else {
            if effects.read_timer(Timer::NewNode, member.subject()).is_some() && is_new_to_this_run(view, member) {
                effects.emit(Some(member.name()), EventKind::Validated);
                pool.run.launch_failures.remove(&member.group.id);
            }
            return;
        };
        if !member.must_become_healthy() || !view.mode().is_advancing() {
            return;
        }
        let limit = view.spec.ready_timeout;
        let timed = examined.and_then(|wait| {
            if let Some(wait) = lifecycle_hook::wait(view, effects, member.id(), Step::Validate)? {
                return Ok(wait);
            }
            let timed = effects.wait_or_time_out(Timer::NewNode, member.subject(), limit, Step::Validate, wait);
            let remedy = || balancers::unhealthy_in(view, member)?.remedy.clone().filter(|_| member.is_ready());
            let timed = timed.map_err(|failure| Failure { remedy: remedy(), ..failure });
            // The listings that are taken for stale may be right, and the instance be gone.
            let needs_listing =
                timed.is_err() && (listing::is_held_back(view) || needs_fresh_listing(view, effects, member));
            if needs_listing { Ok(Wait::Listing) } else { timed }
        });
        match timed {
            Ok(wait) if is_new_to_this_run(view, member) || !member.is_ready() || health::is_failing(view, member) => {
                effects.show_node(member.id(), member.name(), Step::Validate, vec![wait]);
            }
            Ok(_) => {}
            Err(_) if launch_failures::give_up_on_instance(pool, effects, member) => {}
            Err(failure) => reject(pool, effects, member, failure),
        }
    }

    /// Like `examine`, for a node that has been updated in place. Those are few, so no limit holds its check back.
    pub fn examine_updated(
        &mut self,
        pool: &mut PoolMut,
        effects: &mut Effects,
        member: &Member,
    ) -> Result<Wait, Failure> {
        self.open_checks = 0;
        self.examine(pool, effects, member)
    }

    /// Asks what needs asking about a node that is not validated, and returns the first thing that it waits for.
    fn examine(&mut self, pool: &mut PoolMut, effects: &mut Effects, member: &Member) -> Result<Wait, Failure> {
        if member.instance.state == InstanceState::Failed {
            return Err(instance_failed(member));
        }
        let Some(entry) = member.entry else { return join_wait(member) };
        if let Some(wait) = readiness_wait(pool.view(), effects, member, entry)? {
            return Ok(wait);
        }
        if let Some(since) = health::healthy_since(pool.view(), member)
            && let Some(wait) = self.host_checks.run(pool, effects, member, &entry.node, since)?
        {
            return Ok(wait);
        }
        if health::has_settled(pool.view(), member) {
            return Ok(hooks::call_for_node(pool, effects, HookPoint::NodeReady, member)?.unwrap_or(Wait::NodeReady));
        }
        self.ask_validators(pool, effects, member, entry)
    }

    fn ask_validators(
        &mut self,
        pool: &mut PoolMut,
        effects: &mut Effects,
        member: &Member,
        entry: &NodeEntry,
    ) -> Result<Wait, Failure> {
        let (view, settle) = (pool.view(), pool.spec.settle);
        let check = view.attempt(Subject::Object(&entry.node.metadata.uid), Verb::Check);
        let (wait, pause) = match health::healthy_since(view, member) {
            Some(since) => (Wait::Settle { until: since.time + settle }, settle / CHECKS_WHILE_SETTLING),
            None => validators::objection(view, effects, member)?.unwrap_or((Wait::NodeReady, Duration::ZERO)),
        };
        let has_changed = check.last.as_ref().is_none_or(|last| last.started < view.cluster().touched(member.name()));
        let has_settled = matches!(wait, Wait::Settle { until } if effects.has_reached(until));
        let is_due = !check.running && (has_changed || has_settled || effects.has_paused(check, pause));
        self.open_checks += usize::from(check.running || is_due);
        if is_due && self.open_checks <= CHECKS_AT_ONCE {
            validators::start_check(pool, effects, member, entry);
        }
        Ok(wait)
    }
}

/// Whether a machine that has timed out without a Node has not been listed since. The cloud may have reported why, and a
/// lack of capacity is not the target's fault.
fn needs_fresh_listing(view: PoolView, effects: &mut Effects, member: &Member) -> bool {
    let waited = effects.read_timer(Timer::NewNode, member.subject()).unwrap_or_default();
    let timed_out_at = view.input.now - waited.saturating_sub(view.spec.ready_timeout);
    member.entry.is_none() && listing::await_listing_after(view, effects, timed_out_at).is_err()
}

/// What a node waits for before the validators are asked about it.
fn readiness_wait(
    view: PoolView,
    effects: &mut Effects,
    member: &Member,
    entry: &NodeEntry,
) -> Result<Option<Wait>, Failure> {
    if entry.ready_since.is_none() {
        return Ok(Some(Wait::NodeReady));
    }
    if let Some(pod) = member.missing_static_pod {
        return Ok(Some(Wait::StaticPod { pod: pod.to_owned() }));
    }
    if !member.is_ready() {
        listing::expect_change(view, effects);
        return Ok(Some(Wait::Running));
    }
    if let Some(wait) = api_server::check_kubelet(view, effects, member, entry)? {
        return Ok(Some(wait));
    }
    if !health::is_api_server_ready(view, member.ready_since.unwrap_or_default()) {
        return Ok(Some(api_server::ask_readiness(effects)));
    }
    Ok(labels::needs_change(view, member).then(|| member.patch_wait()))
}

/// After a restart every new node settles again, which is not worth a line each.
fn is_new_to_this_run(view: PoolView, member: &Member) -> bool {
    let became_ready = member.entry.and_then(|entry| entry.ready_since).map(|since| since.time);
    view.listing.appeared(member.id()).is_some() || became_ready > view.run.started_at()
}

/// Stores the IDs of the old instances whose Nodes have been deleted, since a new Node's date would mislead.
fn remember_undated(pool: &mut PoolMut) {
    let observed = pool.observed;
    for member in observed.members() {
        let Some(joined) = observed.earlier_registration(pool.input.cluster(), member.instance) else { continue };
        let forced = pool.rollout.forced.get_mut(&observed.name).map(|forced| &mut forced.snapshot);
        for snapshot in forced.into_iter().chain([&mut pool.record.preexisting]) {
            if snapshot.contains(member.id(), Some(joined)) {
                snapshot.also.insert(member.id().clone());
            }
        }
    }
}

/// Whether an outdated newcomer may be from before its group had the target: a launch that was under way, an old
/// machine whose Node has registered again, or one that the cloud has recreated as it was.
fn may_predate_the_target(view: PoolView, member: &Member) -> bool {
    let group = member.group;
    let state = view.record.groups.get(&group.id);
    let updated_at = state.and_then(|state| state.updated_at);
    let was_listed_by = |at| {
        view.listing.appeared(member.id()).is_none_or(|appeared| appeared <= at + LISTED_WITHIN + view.spec.listing_lag)
    };
    // Otherwise it can only be a spare, which noderoll has requested after setting the target.
    let size = view.owners_size(group) + view.ledger(group).pending_scale_in();
    let may_be_anothers = size > view.count_in(group, |it| it.is_preexisting).into();
    // Someone else may have changed the template, which noderoll has set again only after its request.
    let was_grown_before = state.and_then(|state| state.grown_at).is_some_and(|at| Some(at) < updated_at);
    changes::wanted_update(view, group).is_some()
        || view.listing.is_recreated(member.instance)
        || state.is_some_and(|state| state.update.is_some())
        || ((view.is_rolling_back || was_grown_before) && updated_at.is_some_and(was_listed_by))
        || (may_be_anothers && updated_at.max(view.run.started_at()).is_some_and(was_listed_by))
}

/// Fails the target for this new node, and removes the node if that is safe.
fn reject(pool: &mut PoolMut, effects: &mut Effects, member: &Member, failure: Failure) {
    let failure = blaming_the_target(pool, health::with_evidence(pool.view(), member, failure));
    fail(pool, effects, FailureKind::NewNode, failure.on(member.name()));
    let view = pool.view();
    let can_remove = view.is_recorded(member.group)
        && view.strategy.can_remove_from(member.group)
        && eligibility::data_at_risk(view, member).is_none()
        && !is_needed_for_its_pods(view, member);
    if can_remove && !view.is_control_plane() && member.instance.outdated.is_none() {
        pool.retire(effects, member, Purpose::Unfit);
    }
}

/// A node that fails only in a load balancer still runs its pods. Once an old node has gone for it, it is no spare.
fn is_needed_for_its_pods(view: PoolView, member: &Member) -> bool {
    let has_no_spare = || {
        let Counts { size, window, .. } = Counts::of(view);
        i64::from(view.count(Member::is_serving) + window.unavailable) <= size
    };
    health::can_run_pods(view, member) && balancers::unhealthy_in(view, member).is_some() && has_no_spare()
}

/// What an instance with no Node waits for. The cloud may still be trying to create it.
fn join_wait(member: &Member) -> Result<Wait, Failure> {
    match member.group.launch_failure_of(member.id()) {
        None => Ok(Wait::Join),
        Some(finding) if finding.code == Finding::LAUNCH_REJECTED => Err(instance_failed(member)),
        Some(it) => Ok(Wait::Launch { group: member.group.id.clone(), missing: 1, detail: Some(it.message.clone()) }),
    }
}

fn instance_failed(member: &Member) -> Failure {
    let finding = member.group.launch_failure_of(member.id()).or(member.group.latest_launch_failure());
    let words = finding.map(|it| format!(": {}", it.message)).unwrap_or_default();
    let failure = Failure::new(Step::Validate, format!("the cloud reports its instance as failed{words}"));
    Failure { remedy: finding.and_then(|it| it.remedy.clone()), ..failure }
}

fn born_outdated(why: &str) -> Failure {
    Failure::new(
        Step::Validate,
        format!("it was already outdated at launch ({why}), so replacing nodes would never end"),
    )
    .remedy("find out why the group does not launch its own template, for example from a warm pool")
}
