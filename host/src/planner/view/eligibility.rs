//! Why a node may not start. `pool/selection.rs` asks these questions in order, and takes the first node that is free.

use super::{
    counts::{Counts, GroupCounts},
    health, limits,
    member::Member,
    pool_view::{Mode, PoolView},
    spares, steps,
};
use crate::{
    model::{Attempt, Finding, Node, Purpose, Reply, Retirement, Verb, Wait},
    planner::{local_volumes::local_volumes, mark::Mark, strategy::CanaryEvidence, workloads::controller_of},
};

pub const HALF_JOINED: &str = "it has not joined the control plane, and may have partly joined etcd";
pub const NO_ROOM_REMEDY: &str =
    "repair or uncordon those nodes, label them noderoll.dev/skip, or raise maxSurge or maxUnavailable";
pub const LAST_SERVER: &str = "emptying it would leave no working control-plane node";
pub const LAST_SERVER_REMEDY: &str = "first give the pool that takes its place a `size`, and apply that";

/// Why this node cannot be retired at all, until a person or the provider does something.
pub fn blocked(view: PoolView, member: &Member) -> Option<Wait> {
    if let Some(finding) = member.group.finding(Finding::AWAITS_TURN) {
        return Some(Wait::GroupTurn { group: member.group.id.clone(), detail: finding.message.clone() });
    }
    let is_misplaced = !view.is_control_plane() && member.node().is_some_and(Node::is_control_plane);
    let detail = match member.instance.blocked.as_deref() {
        Some(why) => why.to_owned(),
        None if is_misplaced => "it is a control-plane node".to_owned(),
        None if member.is_in_foreign_group => "no instance of its group has a Node in this cluster".to_owned(),
        None if health::is_half_joined(view, member) => HALF_JOINED.to_owned(),
        None if let Some(why) = view.strategy.unsupported_by(member.group) => format!("its group {why}"),
        None => return data_at_risk(view, member).filter(|_| view.strategy.replaces_machines()),
    };
    Some(Wait::Blocked { instance: member.name().to_owned(), detail })
}

/// Why the member's machine may not be destroyed.
pub fn data_at_risk(view: PoolView, member: &Member) -> Option<Wait> {
    let node = member.node().filter(|_| !view.spec.drain.destroy_local_volumes)?;
    let volume = &local_volumes(view.cluster(), node).first()?.id;
    let detail = format!("local volume {volume} would be lost, which only drain.destroyLocalVolumes allows");
    Some(Wait::Blocked { instance: member.name().to_owned(), detail })
}

/// What keeps every node of the pool from starting, as far as its turn, its blockers, its taints and its canary go.
pub fn pool_wait(view: PoolView, counts: &Counts) -> Option<Wait> {
    // Otherwise a pod could land on a node that it will have to leave again.
    let untainted = || view.outdated().find(|member| member.lacks_mark(Mark::Outdated)).map(Member::patch_wait);
    let is_changing_size = !view.strategy.replaces_machines() && !view.record.has_owners_sizes();
    // An update that has failed once has to pass on that node before any other starts.
    let is_retrying = view.record.retiring.values().any(Retirement::has_failed_update);
    (view.order.wait.clone())
        .or_else(|| blocker_wait(view))
        .or_else(untainted)
        .or(is_changing_size.then_some(Wait::Size))
        .or(is_retrying.then_some(Wait::Canary))
        .or_else(|| canary_wait(view, counts))
}

/// A blocker that has come up since the plan, such as the cloud's own update of a group.
fn blocker_wait(view: PoolView) -> Option<Wait> {
    view.recorded_groups().find_map(|group| {
        let finding = group.findings.iter().find(|finding| finding.blocking)?;
        let remedy = finding.remedy.as_ref().map(|remedy| format!(" ({remedy})")).unwrap_or_default();
        Some(Wait::Blocker { group: group.id.clone(), detail: format!("{}{remedy}", finding.message) })
    })
}

/// Until the canary has passed, an old node goes only if a canary cannot be had otherwise.
fn canary_wait(view: PoolView, counts: &Counts) -> Option<Wait> {
    let canaries = steps::canaries(view, counts.size);
    if view.record.canary_passed {
        return None;
    }
    if view.strategy.canary_evidence() == CanaryEvidence::UpdatedNodes {
        return (steps::canaries_passed(view, counts) + counts.deficit() >= canaries).then_some(Wait::Canary);
    }
    if counts.window.surge == 0 {
        // Each canary replaces an old node that has gone first.
        let coming = counts.validated + counts.provisioning + counts.unvalidated_preexisting + counts.deficit();
        let is_stuck = counts.unvalidated_preexisting > 0 && counts.provisioning == 0;
        return (coming >= canaries).then(|| if is_stuck { counts.unavailable_wait(view) } else { Wait::Canary });
    }
    // The surge is used up: by validated canaries if it is smaller than their number, or by spares that a new
    // template has made outdated. An old node has to go to make room for the next canary.
    let is_full = counts.room() <= 0 || counts.groups.values().all(|group| group.queued <= group.spares());
    let has_spares = counts.validated > 0 || counts.groups.values().any(|group| group.surge > 0);
    let must_make_room = is_full && has_spares && counts.provisioning == 0 && view.record.retiring.is_empty();
    (!must_make_room).then_some(Wait::Canary)
}

/// Whether no moved pod has run on a new node yet. Until one has, the canary has not shown that it can run any, and
/// old nodes go one at a time.
pub fn awaits_first_moved_pod(view: PoolView) -> bool {
    let cluster = view.cluster();
    let has_pods =
        |member: &Member| cluster.pods_on(member.name()).any(|pod| controller_of(cluster, pod, false).is_some());
    !view.record.has_run_moved_pod
        && !view.is_rolling_back
        && steps::canaries(view, view.size().into()) > 0
        && (!view.record.recovering.is_empty() || view.outdated().any(has_pods))
}

/// What keeps this one node from starting now.
pub fn node_wait(view: PoolView, counts: &Counts, member: &Member) -> Option<Wait> {
    own_node_wait(view, counts, member)
        .or_else(|| spare_wait(view, counts, member))
        .or_else(|| health::control_plane_wait(view, Some(member)))
        .or_else(|| max_unavailable_wait(view, counts, member, Purpose::Outdated))
        .or_else(|| validated_spare_wait(view, counts, member))
        .or_else(|| limits::zone_wait(view, member))
}

/// The node that the runner is on goes last, since draining it may end the run.
fn own_node_wait(view: PoolView, counts: &Counts, member: &Member) -> Option<Wait> {
    match view.is_own_node(member) {
        true if counts.queued > 1 || !view.record.retiring.is_empty() => {
            Some(view.outdated().find_map(|member| blocked(view, member)).unwrap_or(Wait::OtherNodes))
        }
        true => view.order.before_own_node.clone(),
        false => None,
    }
}

/// A node needs a spare, or room under `maxUnavailable` to go without one, and its own group's canary.
fn spare_wait(view: PoolView, counts: &Counts, member: &Member) -> Option<Wait> {
    let (group, can_surge) = (counts.replacing_group(member), counts.window.surge > 0);
    let may_go_without = view.mode() == Mode::Roll
        && counts.deficit() < counts.window.unavailable.into()
        && (view.record.canary_passed || !can_surge);
    // A pool that is winding down claims and holds no more groups.
    let is_unclaimed = view.mode() == Mode::WindDown && !view.is_recorded(member.group);
    if is_unclaimed || (group.spares() <= 0 && !may_go_without) {
        return Some(match (can_surge, view.record.canary_passed) {
            (true, false) => Wait::Canary,
            (true, true) => Wait::Spare { group: group.group.id.clone() },
            (false, _) => Wait::Bounds { group: member.group.id.clone() },
        });
    }
    awaits_own_canary(view, counts, group).then_some(Wait::Canary)
}

/// The counts alone never take a serving node out.
fn validated_spare_wait(view: PoolView, counts: &Counts, member: &Member) -> Option<Wait> {
    (health::can_run_pods(view, member) && !spares::can_spare_a_node(view, counts)).then_some(Wait::Listing)
}

/// Another group's canary says nothing of this one's template.
fn awaits_own_canary(view: PoolView, counts: &Counts, group: &GroupCounts) -> bool {
    let canaries = steps::canaries(view, counts.size);
    let has_outdated_spare = group.spares() > 0 && group.unvalidated_new() == 0;
    let is_untried = canaries > 0 && group.validated == 0 && !has_outdated_spare;
    let can_surge = counts.window.surge > 0 && group.headroom() > 0;
    is_untried && (can_surge || group.unvalidated_new() >= canaries)
}

/// Enough nodes must stay available. Once a new node is available, those that were broken before the rollout are no
/// longer charged to `maxUnavailable`.
pub fn max_unavailable_wait(view: PoolView, counts: &Counts, member: &Member, purpose: Purpose) -> Option<Wait> {
    let has_a_substitute = (purpose == Purpose::Surplus && !member.is_preexisting) || counts.new_available > 0;
    let allowed =
        i64::from(counts.window.unavailable).max(if has_a_substitute { counts.already_unavailable } else { 0 });
    let left = counts.available - i64::from(health::is_available(view, member));
    (health::can_run_pods(view, member) && left < counts.size - allowed).then(|| counts.unavailable_wait(view))
}

/// The latest place in the queue that any policy gives the member.
pub fn rank(view: PoolView, member: &Member) -> i32 {
    match view.node_attempt(member, Verb::Rank).and_then(Attempt::reply) {
        Some(Reply::Ranks(ranks)) => ranks.iter().flatten().copied().filter(|rank| *rank != 0).max().unwrap_or(0),
        _ => 0,
    }
}

/// Whether the member may be why pods are unready. Those keep their PodDisruptionBudgets closed for every other node.
pub fn may_be_harming_pods(view: PoolView, member: &Member) -> bool {
    let mut pods = view.cluster().pods_on(member.name());
    member.has_mark(Mark::PodsFailed) || (view.is_rolling_back && pods.any(|pod| !pod.stays() && !pod.is_ready()))
}
