//! Removing a drained node's instance, seeing it gone, and deleting its Node.

use super::flight::{NodeInFlight, NodeResult, NodeStep};
use crate::{
    model::{
        Action, CloudWrite, EventKind, Failure, InstanceId, NodeEntry, NodeState, Notice, Purpose, Removal, Retirement,
        Step, Subject, Transition, Verb, WRITE_DELAY, Wait,
    },
    planner::{
        cloud_write::{Write, WriteState},
        effects::{Effects, StepResult, retry_wait},
        pool::{handle::PoolMut, hooks, lifecycle_hook, listing},
        time::Timer,
        view::{Counts, Member, PoolView, capacity, unlisted},
    },
};

/// Puts the removal in the record, and sends it. Call it only when the node has just been seen empty.
pub fn request(view: PoolView, effects: &mut Effects, node: &mut NodeInFlight, member: &Member) -> NodeResult {
    let attempt = effects.attempt(member.subject(), Verb::Remove);
    if node.retirement.removal().is_none() && effects.is_due(attempt) {
        let shrink = capacity::removal_shrinks(view, &Counts::of(view), member, node.retirement.purpose);
        node.retirement.apply(Transition::RemovalRequested(Removal { operation: effects.new_operation(), shrink }));
        if attempt.last.is_none() && member.entry.is_some() {
            effects.emit(Some(member.name()), EventKind::Drained);
        }
    }
    let removal = node.retirement.removal();
    let write = Write::new(&node.retirement.group, request_for(&node.id, removal));
    let wait = write.wait(effects)?;
    removal.iter().for_each(|removal| write.send(effects, &removal.operation));
    Ok(NodeStep::waiting(Step::Remove, wait))
}

/// Follows an open removal, and returns what it waits for. With `None` the node goes on in its present state. If that
/// is still `Removing`, the node is checked again and the removal is then sent (again).
pub fn follow(pool: &mut PoolMut, effects: &mut Effects, node: &mut NodeInFlight) -> Result<Option<Wait>, Failure> {
    let Some(Removal { mut operation, shrink }) = node.retirement.removal().cloned() else { return Ok(None) };
    let (group, is_alive) = (node.retirement.group.clone(), pool.is_alive(&node.id));
    let write = Write::new(&group, request_for(&node.id, node.retirement.removal()));
    let state = write.state(effects, &mut operation);
    node.retirement.operation_mut().into_iter().for_each(|stored| stored.clone_from(&operation));
    match state {
        WriteState::Running => {}
        WriteState::Unsent if is_alive => return Ok(None),
        WriteState::Unsent | WriteState::Refused(_) => {
            node.retirement.apply(Transition::RemovalRefused);
            return Ok(None);
        }
        WriteState::Unfinished if is_alive && has_pods_again(pool.view(), &node.id) => return Ok(None),
        WriteState::Unfinished => write.send(effects, &operation),
        WriteState::Unknown(_) if await_listing_after_launch(pool.view(), effects, node).is_err() => {}
        WriteState::Done(_) | WriteState::Unknown(_) if !is_alive => {
            if matches!(state, WriteState::Unknown(_)) {
                let message =
                    format!("no reply came to removing instance {}; it is leaving, so that is taken as done", node.id);
                effects.notice(Notice::Assumed, None, message);
            }
            confirm(pool, node, shrink);
            return Ok(Some(Wait::Gone));
        }
        // A second decrement would count twice, so the first must be known not to have happened.
        WriteState::Unknown(since) if listing::catch_up(pool.view(), effects, since.time).is_ok() => return Ok(None),
        WriteState::Done(_) | WriteState::Unknown(_) => listing::expect_change(pool.view(), effects),
    }
    match lifecycle_hook::wait(pool.view(), effects, &node.id, Step::Remove)? {
        // Lost requests may have used up the write's own time, and the listing still needs its lag.
        None if matches!(state, WriteState::Done(_)) => {
            effects.wait_for_task(Verb::List, node.subject(), Step::Remove, Wait::Listing).map(Some)
        }
        None => write.wait(effects).map(Some),
        wait => Ok(wait),
    }
}

/// Waits for a listing that must show the instance if it exists. It reports no wait.
fn await_listing_after_launch(view: PoolView, effects: &mut Effects, node: &NodeInFlight) -> StepResult {
    unlisted::launched_by(view, &node.id, &node.retirement).map_or(Ok(()), |at| listing::catch_up(view, effects, at))
}

fn request_for(instance: &InstanceId, removal: Option<&Removal>) -> CloudWrite {
    CloudWrite::Remove { instance: instance.clone(), shrink: removal.is_some_and(|removal| removal.shrink) }
}

fn has_pods_again(view: PoolView, id: &InstanceId) -> bool {
    view.member(id)
        .and_then(Member::node)
        .is_some_and(|node| view.cluster().pods_on(node.name()).any(|pod| !pod.stays()))
}

fn confirm(pool: &mut PoolMut, node: &mut NodeInFlight, has_shrunk: bool) {
    let group = pool.group_mut(&node.retirement.group);
    if has_shrunk {
        group.ledger.record_shrinking_removal();
    }
    group.new_machines.record_removal(has_shrunk);
    node.retirement.apply(Transition::RemovalConfirmed);
    pool.note_cloud_write();
}

/// Waits for an instance that is terminating, at noderoll's request or not, and then deletes its Node.
pub fn await_termination(pool: &mut PoolMut, effects: &mut Effects, node: &NodeInFlight) -> NodeResult {
    let is_ours = *node.retirement.state() == NodeState::Terminating;
    // A node that was to be updated may only have left the pool.
    let is_replaced = is_ours || !node.is_to_be_updated(pool);
    let (view, limit) = (pool.view(), pool.view().api_timeout());
    let entry =
        node.recorded_node(view.cluster()).filter(|it| is_replaced && !is_taken_over(view, it, &node.retirement));
    let wait = if let Some(wait) = lifecycle_hook::wait(view, effects, &node.id, Step::Remove)? {
        Some(wait)
    } else if view.member(&node.id).is_some() {
        listing::expect_change(view, effects);
        Some(effects.wait_or_time_out(Timer::Gone, node.subject(), limit, Step::Remove, Wait::Gone)?)
    } else if await_listing_after_launch(view, effects, node).is_err()
        || (!is_ours && listing::confirm(view, effects, Timer::Missing, node.subject()).is_err())
    {
        Some(Wait::Listing)
    } else if let Some(entry) = entry.filter(|entry| is_ours || entry.ready_since.is_none()) {
        Some(delete_node(effects, node, entry)?)
    } else if entry.is_some() && !effects.run_deadline(Timer::Gone, node.subject(), limit).is_expired() {
        // It may only have been detached from its group. A running machine keeps its Node.
        Some(Wait::Gone)
    } else if is_ours {
        hooks::call_for_removed(pool, effects, &node.id, &node.retirement)?
    } else {
        None
    };
    if let Some(wait) = wait {
        return Ok(NodeStep::waiting(Step::Remove, wait));
    }
    effects.emit_about(
        Some(&node.id),
        node.retirement.node_name(),
        if is_ours { EventKind::Removed } else { EventKind::Vanished },
    );
    pool.record.rolled += u32::from(node.retirement.purpose == Purpose::Outdated && is_replaced);
    pool.record.moved_at = Some(pool.input.now);
    Ok(NodeStep::Done)
}

/// Whether a new machine has registered as this Node, as it does where the cloud gives it the old machine's name.
/// Its kubelet would not register again if the Node were deleted.
fn is_taken_over(view: PoolView, entry: &NodeEntry, retirement: &Retirement) -> bool {
    let has_it = |member: &Member| member.is_alive() && member.name() == entry.node.name();
    entry.node.status.node_info.boot_id != retirement.boot_id && view.all_members().any(has_it)
}

fn delete_node(effects: &mut Effects, node: &NodeInFlight, entry: &NodeEntry) -> Result<Wait, Failure> {
    let subject = Subject::Object(&entry.node.metadata.uid);
    let attempt = effects.attempt(subject, Verb::DeleteNode);
    let wait = retry_wait(attempt, Step::Remove, "deleting its Node")?.unwrap_or(Wait::NodeDeletion);
    if attempt.reply().is_none() || effects.has_paused(attempt, WRITE_DELAY) {
        effects.start_if_due(subject, Action::DeleteNode(entry.node.metadata.to_ref()));
    }
    effects.wait_for_task(Verb::DeleteNode, node.subject(), Step::Remove, wait)
}
