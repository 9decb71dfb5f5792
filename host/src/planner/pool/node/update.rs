//! Updating a drained node in place, and validating it before it gets pods again.

use std::time::Duration;

use super::{
    emptying::{self, LastLook},
    flight::{NodeInFlight, NodeResult, NodeStep},
};
use crate::{
    model::{
        Action, CloudWrite, EventKind, Failure, HookPoint, InstanceState, Moment, NodeState, Reply, Retirement, Step,
        TaskError, Transition, Update, Verb, Wait,
    },
    planner::{
        cloud_write::{Write, WriteState},
        effects::{Effects, NotDone, StepResult, is_done, retry_wait},
        mark::Mark,
        pool::{
            failure::{FailureKind, fail},
            handle::PoolMut,
            hooks, listing,
            validation::Validation,
        },
        time::Timer,
        view::{Member, Mode, PoolView, UpdateHeartbeat, changes, health},
    },
};

const HEARTBEAT_EVERY: Duration = Duration::from_millis(500);

/// Puts the update in the record. Call it only when the node has just been seen empty.
pub fn request(pool: &mut PoolMut, effects: &mut Effects, node: &mut NodeInFlight, member: &Member) -> NodeStep {
    let update =
        Update { operation: effects.new_operation(), boot_id: member.boot_id().to_owned(), is_obsolete: false };
    node.retirement.apply(Transition::UpdateRequested(update));
    pool.run.update_heartbeats.remove(&node.id);
    effects.emit(Some(member.name()), EventKind::Drained);
    NodeStep::At(Step::Update, Vec::new())
}

/// Tries again where an earlier run's update has come to nothing. If only its validation failed, only that is repeated.
/// It waits, and reports no wait, while the listing cannot tell which of the two it is.
pub fn retry_if_obsolete(
    view: PoolView,
    effects: &mut Effects,
    node: &mut NodeInFlight,
    member: &Member,
) -> StepResult {
    if !is_obsolete(&node.retirement) || node.retirement.is_being_released() {
        return Ok(());
    }
    // An undo needs a healthy node and no target, so it goes on validating an update whose target has changed.
    let is_undoing = view.input.intent.is_aborting() || view.record.undo_reason.is_some();
    if is_undoing && node.retirement.is_updated() && !node.retirement.has_failed_update() && !member.is_skipped {
        return Ok(());
    }
    let is_wanted = !member.is_skipped && view.mode() != Mode::Undo;
    let seems_current = is_wanted && node.retirement.is_updated() && !member.is_outdated();
    // A listing from before the update shows the previous image, which is just what a rollback wants.
    if seems_current && let Some(written_at) = view.run_start.earlier_write {
        listing::catch_up(view, effects, written_at).inspect_err(|_| listing::expect_change(view, effects))?;
    }
    let is_fixed = seems_current && member.is_ready();
    node.retirement.apply(if is_fixed { Transition::ValidationRetried } else { Transition::UpdateRetried });
    Ok(())
}

fn is_obsolete(retirement: &Retirement) -> bool {
    retirement.update().is_some_and(|update| update.is_obsolete)
}

pub fn advance(
    pool: &mut PoolMut,
    effects: &mut Effects,
    validation: &mut Validation,
    node: &mut NodeInFlight,
    member: &Member,
) -> NodeStep {
    let status = match node.retirement.is_updated() {
        false => follow(pool, effects, node, member),
        true => validate(pool, effects, validation, node, member),
    };
    status.unwrap_or_else(|failure| {
        node.retirement.apply(Transition::UpdateFailed);
        let failure = health::with_evidence(pool.view(), member, failure);
        let remedy = failure.remedy.as_deref().unwrap_or("fix the cause, and run again to try it once more");
        NodeStep::UpdateFailed(Failure { remedy: Some(format!("the node stays cordoned; {remedy}")), ..failure })
    })
}

fn follow(pool: &mut PoolMut, effects: &mut Effects, node: &mut NodeInFlight, member: &Member) -> NodeResult {
    let write = write(pool.view(), member);
    let Some(operation) = node.retirement.operation_mut() else { return Ok(NodeStep::Done) };
    if matches!(write.state(effects, operation), WriteState::Done(_)) {
        node.retirement.apply(Transition::UpdateFinished);
        pool.note_cloud_write();
        effects.emit(Some(member.name()), EventKind::Updated);
        return Ok(NodeStep::waiting(Step::Validate, Wait::Heartbeat));
    }
    let (operation, attempt) = (operation.clone(), write.attempt(effects));
    let detail = attempt.pending().map_or("starting", |later| &later.reason).to_owned();
    let wait = retry_wait(attempt, Step::Update, "its update")?.unwrap_or(Wait::Update { detail });
    // Any call may be the one that takes the machine down, and pods may have come since the last. That wait has its own
    // deadlines, and does not count against the update's.
    let is_due = effects.is_due(attempt);
    if is_due {
        let called = attempt.last.as_ref().map(|last| last.started);
        let has_stayed_cordoned = called.is_some() && member.entry.is_none_or(|entry| entry.cordoned_since < called);
        let last_look = if has_stayed_cordoned { LastLook::NotNeeded } else { LastLook::Required };
        if let Some(status) = emptying::await_empty(pool, effects, node, member, last_look)? {
            return Ok(status);
        }
    }
    let wait = effects.wait_or_time_out(
        Timer::Task(Verb::Update),
        member.subject(),
        pool.spec.update_timeout,
        Step::Update,
        wait,
    )?;
    if is_due {
        write.send(effects, &operation);
    }
    Ok(NodeStep::waiting(Step::Update, wait))
}

/// Goes on with the updates that this runner has begun while the API server is away, although their memos cannot be
/// stored.
pub fn continue_updates_offline(pool: &mut PoolMut, effects: &mut Effects) {
    let observed = pool.observed;
    for member in observed.all_members() {
        let write = write(pool.view(), member);
        let retirement = pool.record.retiring.get_mut(member.id());
        let open = retirement.filter(|it| matches!(it.state(), NodeState::Updating(update) if !update.is_obsolete));
        let Some(operation) = open.and_then(Retirement::operation_mut) else { continue };
        let may_pass = write.attempt(effects).error().is_none_or(TaskError::is_transient);
        if write.state(effects, operation) == WriteState::Unfinished
            && write.attempt(effects).last.is_some()
            && may_pass
        {
            write.send(effects, operation);
        }
    }
}

fn write<'a>(view: PoolView, member: &Member<'a>) -> Write<'a> {
    let outlasts_the_lease = view.has_the_only_api_server(view.cluster());
    Write::new(&member.group.id, CloudWrite::Update { instance: member.id().clone(), outlasts_the_lease })
}

/// Follows an instance that leaves the pool while it may be half updated. The update may be the cause, so the pool
/// fails, and no other node takes its turn.
pub fn handle_lost_instance(pool: &mut PoolMut, effects: &mut Effects, node: &mut NodeInFlight) -> NodeResult {
    node.retirement.apply(Transition::InstanceLeaving);
    let view = pool.view();
    if view.member(&node.id).is_some() {
        listing::expect_change(view, effects);
        let wait =
            effects.wait_or_time_out(Timer::Gone, node.subject(), view.api_timeout(), Step::Update, Wait::Gone)?;
        return Ok(NodeStep::waiting(Step::Update, wait));
    }
    if listing::confirm(view, effects, Timer::Missing, node.subject()).is_err() {
        return Ok(NodeStep::waiting(Step::Update, Wait::Listing));
    }
    let was_being_updated = node.retirement.update().is_some_and(|update| !update.is_obsolete);
    node.retirement.apply(Transition::InstanceLost);
    let name = node.retirement.node_name().unwrap_or(&node.id);
    if was_being_updated {
        let remedy = "see whether the update deletes or relabels its Node; if that is still there, it stays cordoned";
        let failure = Failure::new(Step::Update, "it left the pool during its update").on(name).remedy(remedy);
        fail(pool, effects, FailureKind::LostInUpdate(node.id.clone()), failure);
    }
    if node.recorded_node(pool.input.cluster()).is_some_and(|entry| Mark::Retiring.is_ours(&entry.node)) {
        return Ok(NodeStep::waiting(Step::Restore, Wait::Mark { node: name.to_owned() }));
    }
    effects.emit_about(Some(&node.id), node.retirement.node_name(), EventKind::Vanished);
    Ok(NodeStep::Done)
}

fn validate(
    pool: &mut PoolMut,
    effects: &mut Effects,
    validation: &mut Validation,
    node: &mut NodeInFlight,
    member: &Member,
) -> NodeResult {
    let Some(wait) = validation_wait(pool, effects, validation, node, member)? else {
        node.retirement.apply(Transition::Validated);
        effects.emit(Some(member.name()), EventKind::Validated);
        return Ok(NodeStep::At(Step::Restore, Vec::new()));
    };
    let wait = effects.wait_or_time_out(
        Timer::UpdatedNode,
        member.subject(),
        pool.spec.ready_timeout,
        Step::Validate,
        wait,
    )?;
    Ok(NodeStep::waiting(Step::Validate, wait))
}

fn validation_wait(
    pool: &mut PoolMut,
    effects: &mut Effects,
    validation: &mut Validation,
    node: &NodeInFlight,
    member: &Member,
) -> Result<Option<Wait>, Failure> {
    let has_heartbeat = is_done(await_heartbeat(pool, effects, &node.retirement, member))?;
    let view = pool.view();
    // A template that has moved since is for the next run.
    let has_same_target = || changes::moved_template(view).is_none() && !is_obsolete(&node.retirement);
    if let Some(why) = member.outdated.filter(|_| has_same_target()) {
        let is_running = member.instance.state == InstanceState::Running;
        if is_running && listing::confirm(view, effects, Timer::StillOutdated, member.subject()).is_ok() {
            return Err(Failure::new(Step::Update, format!("it is still outdated after its update: {why}")));
        }
        listing::expect_change(view, effects);
        return Ok(Some(Wait::Listing));
    }
    if !has_heartbeat {
        return Ok(Some(if member.entry.is_some() { Wait::Heartbeat } else { Wait::Join }));
    }
    if !(member.is_ready() && health::has_settled(view, member)) {
        return validation.examine_updated(pool, effects, member).map(Some);
    }
    if member.has_mark(Mark::ReadyHookDone) {
        return Ok(None);
    }
    hooks::call_for_node(pool, effects, HookPoint::NodeReady, member)
}

/// Waits for a sign that the Node's status is from after the update: a new boot ID, or a renewal of its Lease. A Node
/// goes on showing its last status for a while after its machine has gone down.
fn await_heartbeat(pool: &mut PoolMut, effects: &mut Effects, retirement: &Retirement, member: &Member) -> StepResult {
    let (_, update) = member.entry.zip(retirement.update()).ok_or(NotDone::Waiting)?;
    let read = effects.attempt(member.subject(), Verb::ReadHeartbeat);
    let updated = effects.attempt(member.subject(), Verb::Update).last.as_ref().map(|last| last.finished);
    let reply = read.reply().filter(|_| read.last.as_ref().map(|last| last.started) > updated);
    let latest = if let Some(Reply::Heartbeat(time)) = reply { Some(*time) } else { None };
    let heartbeat = match (pool.run.update_heartbeats.get(member.id()).copied(), latest) {
        (Some(UpdateHeartbeat::Seen(_)), _) => return Ok(()),
        // After an earlier update, a new boot ID may be late news of that one.
        _ if !retirement.has_failed_update() && member.boot_id() != update.boot_id => {
            Some(UpdateHeartbeat::Seen(Moment { time: pool.input.now, ..effects.cluster().touched(member.name()) }))
        }
        (Some(UpdateHeartbeat::Awaited(first)), Some(latest @ Some(_))) if latest != first => {
            read.last.as_ref().map(|last| UpdateHeartbeat::Seen(last.finished))
        }
        (known, latest) => known.or(latest.map(UpdateHeartbeat::Awaited)),
    };
    pool.run.update_heartbeats.extend(heartbeat.map(|heartbeat| (member.id().clone(), heartbeat)));
    if matches!(heartbeat, Some(UpdateHeartbeat::Seen(_))) {
        return Ok(());
    }
    retry_wait(read, Step::Validate, "reading its Lease")?;
    if effects.has_paused(read, HEARTBEAT_EVERY) {
        effects.start_if_due(member.subject(), Action::ReadHeartbeat { node: member.name().to_owned() });
    }
    Err(NotDone::Waiting)
}
