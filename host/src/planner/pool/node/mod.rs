//! Taking each node in flight through its states. `NodeState` lists them, and `Retirement::apply` changes them.
//!
//! | state | what is done in it | module |
//! |---|---|---|
//! | `Cordoning` | wait for the cordon to show | here |
//! | `Draining` | hooks, evictions, load balancers, the moved pods' recovery, a last look | `emptying` |
//! | `Removing`, `Terminating` | remove the instance, see it gone, delete its Node | `removal` |
//! | `Updating`, `Validating` | update the machine in place, and validate it | `update` |
//! | `Uncordoning`, `Quarantined` | take the marks off | `release` |

mod emptying;
mod flight;
mod release;
mod removal;
mod traffic;
mod update;

use self::{
    emptying::LastLook,
    flight::{NodeInFlight, NodeResult, NodeStep},
};
use super::{
    failure::{FailureKind, fail},
    handle::PoolMut,
    hooks,
    recoveries::Recoveries,
    validation::Validation,
};
use crate::{
    model::{EventKind, Node, NodeState, Purpose, Step, Transition, WRITE_DELAY, Wait},
    planner::{
        effects::Effects,
        mark::Mark,
        view::{Member, PoolView, marks},
    },
};

pub use update::continue_updates_offline;

/// Takes each node in flight as far as it can go now.
pub fn advance_all(pool: &mut PoolMut, recoveries: &Recoveries, validation: &mut Validation, effects: &mut Effects) {
    for (id, retirement) in pool.record.retiring.clone() {
        if pool.run.is_node_halted(&id) {
            continue;
        }
        let name = retirement.node_name().unwrap_or(&id).to_owned();
        let mut node = NodeInFlight { id, retirement, recoveries };
        match advance(pool, effects, validation, &mut node) {
            Ok(NodeStep::At(step, waits)) => effects.show_node(&node.id, &name, step, waits),
            Ok(NodeStep::UpdateFailed(failure)) => {
                fail(pool, effects, FailureKind::Update(node.id.clone()), failure.on(&name))
            }
            Err(failure) => fail(pool, effects, FailureKind::Node(node.id.clone()), failure.on(&name)),
            Ok(NodeStep::Done) => {
                pool.record.retiring.remove(&node.id);
                hooks::forget_calls_for(pool, &node.id);
                continue;
            }
        }
        pool.record.retiring.insert(node.id, node.retirement);
    }
}

fn advance(
    pool: &mut PoolMut,
    effects: &mut Effects,
    validation: &mut Validation,
    node: &mut NodeInFlight,
) -> NodeResult {
    let member = pool.observed.member(&node.id).filter(|member| member.is_alive());
    if let Some(registered) = member.and_then(Member::node) {
        note_node(pool.view(), node, registered);
    }
    // An open removal comes first: only its outcome says whether the instance is leaving at noderoll's request.
    if let Some(wait) = removal::follow(pool, effects, node)? {
        return Ok(NodeStep::waiting(Step::Remove, wait));
    }
    let Some(member) = member.filter(|_| *node.retirement.state() != NodeState::Terminating) else {
        return match node.may_be_half_updated() {
            true => update::handle_lost_instance(pool, effects, node),
            false => removal::await_termination(pool, effects, node),
        };
    };
    if update::retry_if_obsolete(pool.view(), effects, node, member).is_err() {
        return Ok(NodeStep::waiting(Step::Validate, Wait::Listing));
    }
    if node.retirement.can_be_cancelled() && node.is_no_longer_wanted(pool.view(), member) {
        node.retirement.apply(Transition::Cancelled);
    }
    match node.retirement.state() {
        NodeState::Cordoning => await_cordon(pool, effects, node, member),
        NodeState::Draining | NodeState::Removing(_) | NodeState::Terminating => {
            match emptying::await_empty(pool, effects, node, member, LastLook::Required)? {
                Some(status) => Ok(status),
                None if node.is_to_be_updated(pool) => Ok(update::request(pool, effects, node, member)),
                None => removal::request(pool.view(), effects, node, member),
            }
        }
        NodeState::Updating(_) | NodeState::Validating(_) => {
            Ok(update::advance(pool, effects, validation, node, member))
        }
        NodeState::Uncordoning(_) | NodeState::Quarantined => release::advance(pool, effects, node, member),
    }
}

/// Records the instance's Node. An instance that was chosen for having none may turn out to be carrying its share of
/// pods, so it is given back and chosen afresh.
fn note_node(view: PoolView, node: &mut NodeInFlight, registered: &Node) {
    let retirement = &mut node.retirement;
    let has_just_registered = retirement.node.is_none() && *retirement.state() == NodeState::Draining;
    let has_failed =
        retirement.has_failed_update() || (retirement.purpose == Purpose::Unfit && view.run.chosen.contains(&node.id));
    if has_just_registered && !has_failed {
        retirement.apply(Transition::Cancelled);
    }
    retirement.node = Some(registered.metadata.to_ref());
}

/// Waits for the cordon, which `node_patches` sends. A choice that gets none in time is dropped, to be made afresh.
fn await_cordon(pool: &mut PoolMut, effects: &mut Effects, node: &mut NodeInFlight, member: &Member) -> NodeResult {
    let purpose = node.retirement.purpose;
    if member.entry.is_none() || member.has_mark(Mark::Retiring) || emptying::goes_uncordoned(pool.view(), member)? {
        node.retirement.apply(Transition::Cordoned);
        pool.record.moved_at = Some(pool.input.now);
        if member.entry.is_some() {
            let evens_zones = pool.record.zone_rebalance.as_ref().is_some_and(|it| it.instance == node.id);
            effects.emit(Some(member.name()), EventKind::Draining { purpose, evens_zones });
        }
    } else if purpose != Purpose::Unfit {
        // A patch that was sent in time may still be on its way.
        if !pool.run.chosen.contains(&node.id)
            || effects.has_reached(node.retirement.since + marks::cordon_within(pool.view()) + WRITE_DELAY)
        {
            return Ok(NodeStep::Done);
        }
    }
    Ok(NodeStep::waiting(Step::Cordon, member.patch_wait()))
}
