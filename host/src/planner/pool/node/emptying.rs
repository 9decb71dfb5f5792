//! All that has to be over before a cordoned node's machine may be taken down.

use std::{cell::LazyCell, collections::HashSet, mem::discriminant};

use super::{
    flight::{NodeInFlight, NodeStep},
    traffic,
};
use crate::{
    model::{
        Action, FailedOn, Failure, HookPoint, Node, NodeEntry, NodeRef, Pod, Purpose, Reply, Step, Transition, Uid,
        Verb, Wait,
    },
    planner::{
        drain::{self, Drained, NodeDrain},
        effects::{Effects, retry_wait},
        pool::{
            failure::{FailureKind, fail},
            handle::PoolMut,
            hooks, node_patches, recoveries,
        },
        time::Timer,
        view::{Counts, HaltScope, Member, Mode, PoolView, capacity, marks, spares},
    },
    spec::OnTimeout,
};

/// Whether the API server is asked for the node's pods once more, since the watch may lag.
#[derive(Clone, Copy, PartialEq)]
pub enum LastLook {
    Required,
    /// The node has stayed cordoned since the last one.
    NotNeeded,
}

/// Returns where the node stands, or `None` once its machine may go.
pub fn await_empty(
    pool: &mut PoolMut,
    effects: &mut Effects,
    node: &mut NodeInFlight,
    member: &Member,
    last_look: LastLook,
) -> Result<Option<NodeStep>, Failure> {
    let traffic = traffic::set_serving(effects, node, member, false)?;
    let drained = member.entry.map(|entry| drain(pool, effects, node, member, entry)).transpose()?;
    let staying = match (drained.unwrap_or(Drained::Yes { staying: Vec::new() }), traffic) {
        (Drained::Yes { staying }, None) => staying,
        (Drained::Yes { .. }, Some(traffic)) => return Ok(Some(NodeStep::waiting(Step::Drain, traffic))),
        (Drained::NotYet(waits), traffic) => {
            return Ok(Some(NodeStep::At(Step::Drain, waits.into_iter().chain(traffic).collect())));
        }
    };
    // The machine is kept while its pods may have to come back to it.
    let kept_for = node.recoveries.kept_for(pool.view(), &node.id);
    if node.retirement.can_be_cancelled() && !kept_for.is_empty() {
        return Ok(Some(NodeStep::At(Step::Recover, kept_for)));
    }
    if member.entry.is_some()
        && let Some(wait) = hooks::call_for_node(pool, effects, HookPoint::AfterDrain, member)?
    {
        return Ok(Some(NodeStep::waiting(Step::Drain, wait)));
    }
    let wait = match group_wait(pool.view(), node, member) {
        None if last_look == LastLook::Required => look_once_more(pool.view(), effects, node, member, &staying)?,
        wait => wait,
    };
    let step = if node.is_to_be_updated(pool) { Step::Update } else { Step::Remove };
    // An open resize has its own deadline, and its failure names the cause.
    if wait == Some(Wait::Listing) && pool.view().is_resizing(member.group) && !pool.run.is_halted(&HaltScope::Resizing)
    {
        return Ok(Some(NodeStep::waiting(step, Wait::Listing)));
    }
    let limit = pool.view().api_timeout();
    let wait =
        wait.map(|wait| effects.wait_or_time_out(Timer::Progress, node.subject(), limit, step, wait)).transpose()?;
    Ok(wait.map(|wait| NodeStep::waiting(step, wait)))
}

fn drain(
    pool: &mut PoolMut,
    effects: &mut Effects,
    node: &mut NodeInFlight,
    member: &Member,
    entry: &NodeEntry,
) -> Result<Drained, Failure> {
    if entry.cordoned_since.is_none() {
        return Ok(match goes_uncordoned(pool.view(), member)? {
            true => Drained::Yes { staying: Vec::new() },
            false => Drained::NotYet(vec![member.patch_wait()]),
        });
    }
    if let Some(group) = spares::unfinished_launch(pool.view()) {
        return Ok(Drained::NotYet(vec![Wait::UnfinishedLaunch { group: group.clone() }]));
    }
    if let Some(wait) = hooks::call_for_node(pool, effects, HookPoint::BeforeDrain, member)? {
        return Ok(Drained::NotYet(vec![wait]));
    }
    let settings = &pool.observed.spec.drain;
    let mut drain = NodeDrain::new(member.subject(), entry, Some(member.context()), settings);
    let is_withdrawn = matches!(pool.mode(), Mode::Stop | Mode::Undo) && !member.is_preexisting;
    drain.deletes_unready = is_withdrawn || (pool.is_rolling_back && member.is_outdated());
    if node.retirement.purpose == Purpose::Unfit {
        recoveries::unfit::note_workloads(pool, member.name());
    } else if recoveries::expect(pool, effects, member, &drain).is_err() {
        let wait = Wait::Recoveries { nodes: vec!["other nodes".to_owned()] };
        let limit = settings.timeout + settings.recovery_timeout + pool.view().api_timeout();
        return Ok(Drained::NotYet(vec![effects.wait_or_time_out(
            Timer::Progress,
            node.subject(),
            limit,
            Step::Drain,
            wait,
        )?]));
    }
    drain.advance(effects).or_else(|failure| {
        give_up(pool, effects, node, failure.on(member.name()))?;
        Ok(Drained::NotYet(vec![member.patch_wait()]))
    })
}

/// Whether an undo withdraws this spare without a cordon, because the API server refuses that and the spare is empty.
/// It fails for any other node that cannot be cordoned.
pub fn goes_uncordoned(view: PoolView, member: &Member) -> Result<bool, Failure> {
    let Some(node) = member.node().filter(|node| marks::is_unpatchable(view, node)) else { return Ok(false) };
    if !member.is_preexisting && view.cluster().pods_on(node.name()).all(|pod| pod.stays()) {
        return Ok(true);
    }
    Err(node_patches::denied(view, node))
}

/// Gives a node whose drain has failed back, under `onTimeout: skip` or if its evicted pods' replacements are failing.
/// Otherwise the failure stands, and the node stays cordoned.
fn give_up(
    pool: &mut PoolMut,
    effects: &mut Effects,
    node: &mut NodeInFlight,
    failure: Failure,
) -> Result<(), Failure> {
    let can_give_back = node.retirement.purpose == Purpose::Outdated && node.retirement.can_be_cancelled();
    let has_failing_pods = node.recoveries.has_failing_pods(&node.id) && !node.retirement.has_failed_update();
    if can_give_back && pool.spec.drain.on_timeout == OnTimeout::Skip {
        fail(pool, effects, FailureKind::SkippedDrain(node.id.clone()), failure);
    } else if let Some(recovery) =
        pool.record.recovering.get_mut(&node.id).filter(|_| can_give_back && has_failing_pods)
    {
        recovery.failed_on = Some(FailedOn::OtherNodes);
        fail(pool, effects, FailureKind::CannotContinue, failure);
    } else {
        return Err(failure);
    }
    node.retirement.apply(Transition::Cancelled);
    Ok(())
}

/// What the group must get done before one of its instances may be removed.
fn group_wait(view: PoolView, node: &NodeInFlight, member: &Member) -> Option<Wait> {
    if node.retirement.removal().is_some() {
        return None;
    }
    let counts = Counts::of(view);
    let group = counts.group_of(member);
    // Without the shrink, an old group would launch another outdated machine.
    let is_at_its_minimum =
        group.is_emptying && !capacity::removal_shrinks(view, &counts, member, node.retirement.purpose);
    (view.is_resizing(member.group).then_some(Wait::Listing))
        .or_else(|| capacity::hold_wait(view, &counts, group))
        .or_else(|| is_at_its_minimum.then(|| Wait::Minimum { group: member.group.id.clone() }))
}

/// Asks the API server itself whether the node is empty, or whether an instance with no Node really has none.
fn look_once_more(
    view: PoolView,
    effects: &mut Effects,
    node: &NodeInFlight,
    member: &Member,
    staying: &[Uid],
) -> Result<Option<Wait>, Failure> {
    let cordoned = member.entry.and_then(|entry| entry.cordoned_since).unwrap_or_default();
    // Pods outlive a deleted Node for a while, so this goes by the recorded name.
    if let Some(name) = node.retirement.node_name() {
        let pods = drain::read_now(effects, node.subject(), Action::ReadPods { node: name.to_owned() }, cordoned);
        let is_empty = |pods: &Vec<Pod>| pods.iter().all(|pod| pod.stays() || staying.contains(&pod.metadata.uid));
        if !matches!(pods, Some(Reply::Pods(pods)) if is_empty(pods)) {
            let retry = retry_wait(effects.attempt(node.subject(), Verb::ReadPods), Step::Remove, "listing its pods")?;
            return Ok(retry.or(Some(Wait::LastLook)));
        }
    }
    if member.entry.is_some() {
        return Ok(None);
    }
    let nodes = possible_nodes(view, member, view.cluster().nodes().map(|entry| &*entry.node));
    if !nodes.is_empty() {
        return Ok(Some(Wait::Unexplained { nodes }));
    }
    match drain::read_now(effects, node.subject(), Action::ReadNodes, cordoned) {
        Some(Reply::Nodes(nodes)) if possible_nodes(view, member, nodes.iter()).is_empty() => Ok(None),
        _ => Ok(Some(Wait::LastLook)),
    }
}

/// The Nodes that could belong to an instance which seems to have none: no key of theirs rules that out, and no other
/// instance explains them.
fn possible_nodes<'n>(view: PoolView, member: &Member, nodes: impl Iterator<Item = &'n Node>) -> Vec<String> {
    let key = &member.instance.node;
    let is_same_kind = |other: &NodeRef| discriminant(other) == discriminant(key);
    let could_be = nodes.filter(|node| node.keys().filter(is_same_kind).all(|other| other == *key));
    let instances = view.input.observed.listings.values().flat_map(|it| &it.groups).flat_map(|it| &it.instances);
    let explained = LazyCell::new(|| {
        instances.filter(|other| other.id != member.instance.id).map(|other| &other.node).collect::<HashSet<_>>()
    });
    let unexplained = could_be.filter(|node| !node.keys().any(|key| explained.contains(&key)));
    unexplained.map(|node| node.name().to_owned()).collect()
}
