//! The size and bounds that a group is left with: those of the file's `size`, or those of the groups that it replaces.

use super::pool_view::PoolView;
use crate::model::{Ability, Bounds, Ending, Failure, Group, PendingChange, Step};

/// The pool's size and the one that the file asks for, if they differ. Both include the nodes with the skip label.
pub fn wanted_resize(view: PoolView) -> Option<(u32, u32)> {
    let (range, skipped) = (view.spec.wanted_size()?, view.count_skipped(|_| true));
    let from = view.size() + skipped;
    let to = from.clamp(range.min, range.max).max(skipped);
    (to != from).then_some((from, to))
}

/// Why the file's `size` cannot be applied.
pub fn size_obstacle(view: PoolView) -> Option<Failure> {
    let failure = |cause: String| Failure::new(Step::Configure, cause);
    if view.spec.size.is_some() && view.strategy.keeps_groups() && view.sized_group().is_none() {
        let cause = format!("`size` is for one group, and the pool has {}", view.groups.len());
        return Some(failure(cause).remedy("set `perGroup: true`, which gives each group that size"));
    }
    let fixed =
        view.groups.iter().find(|group| !group.can(Ability::Resize)).filter(|_| wanted_resize(view).is_some())?;
    Some(failure(format!("group {} cannot be resized", fixed.id)).remedy("remove `size` and `absent`"))
}

/// The bounds of all the pool's groups together, which a swap's new group inherits.
pub fn sum(view: PoolView) -> Bounds {
    // A group that noderoll created has its maximum from the others, so adding that would double it each time.
    let (created, found): (Vec<&Group>, Vec<&Group>) = view.groups.iter().partition(|it| it.stamp.is_some());
    let max_of = |group| without_hold(view, group).max;
    let sum = found.into_iter().try_fold(0, |sum: u32, group| Some(sum.saturating_add(max_of(group)?)));
    let max = sum.and_then(|sum| created.into_iter().try_fold(sum, |most, group| Some(most.max(max_of(group)?))));
    Bounds { min: view.groups.iter().map(|it| without_hold(view, it).min).fold(0, u32::saturating_add), max }
}

/// The maximum of an old group, if someone has raised it above what noderoll's hold has asked for.
pub fn raised_max(view: PoolView) -> Option<u32> {
    // A cloud may round a hold's maximum up to a multiple of the group's zones.
    let zones = |group: &Group| view.record.groups.get(&group.id).map_or(1, |state| state.zones.len().max(1)) as u32;
    let is_raised = |group: &&Group| {
        let hold = view.record.groups.get(&group.id).and_then(|state| state.hold.as_ref());
        let held = hold.and_then(|hold| hold.before.max.max(hold.room.max));
        held.is_none_or(|held| group.bounds.max > Some(held.saturating_add(zones(group) - 1)))
    };
    view.old_groups().filter(is_raised).filter_map(|group| group.bounds.max).max()
}

/// The group's bounds as they were before noderoll's hold.
pub fn without_hold(view: PoolView, group: &Group) -> Bounds {
    view.record.groups.get(&group.id).and_then(|state| state.hold.as_ref()).map_or(group.bounds, |hold| hold.before)
}

/// The change of bounds that the file's `size` asks for.
pub fn pending_change(view: PoolView) -> Option<PendingChange> {
    let (group, elsewhere) = (bounded_group(view)?, view.count_skipped(|group| view.is_old_group(group)));
    let size = wanted_resize(view).map_or(view.size() + view.count_skipped(|_| true), |(_, to)| to);
    let bounds = covering(from_file(view, elsewhere)?, size.saturating_sub(elsewhere));
    (bounds != without_hold(view, group)).then(|| PendingChange::SetBounds { group: group.id.clone(), bounds })
}

/// The bounds to set in the clean-up. The file's count only if the pool has got to the file's size.
pub fn at_the_end<'a>(view: PoolView<'a, '_>) -> Option<(&'a Group, Bounds)> {
    let group = bounded_group(view).filter(|group| view.is_recorded(group))?;
    let others = || view.groups.iter().filter(|other| other.id != group.id);
    if view.returns_to_previous_group() {
        // It gets back the part of its minimum that it had to give up with its nodes.
        let (own, all) = (without_hold(view, group), view.record.inherited_bounds?);
        let min = others().fold(all.min, |left, other| left.saturating_sub(without_hold(view, other).min));
        return Some((group, covering(Bounds { min: min.max(own.min), ..own }, group.size)));
    }
    let elsewhere = others().map(|other| other.size).sum();
    let from_file = from_file(view, elsewhere).filter(|_| view.record.closing == Some(Ending::UpToDate));
    let inherited = view.record.inherited_bounds.filter(|_| view.new_group.is_some());
    let inherited = inherited.map(|all| Bounds { min: all.min.saturating_sub(elsewhere), ..all });
    Some((group, covering(from_file.or(inherited)?, group.size)))
}

fn bounded_group<'a>(view: PoolView<'a, '_>) -> Option<&'a Group> {
    view.new_group.or(view.sized_group()).filter(|group| group.can(Ability::Bounds))
}

/// The file's `size`, less the nodes that stay in other groups.
fn from_file(view: PoolView, elsewhere: u32) -> Option<Bounds> {
    let range = view.spec.size?;
    Some(Bounds { min: range.min.saturating_sub(elsewhere), max: Some(range.max.saturating_sub(elsewhere)) })
}

/// Widens the bounds to include the size. Otherwise the cloud would launch or terminate instances.
pub fn covering(bounds: Bounds, size: u32) -> Bounds {
    Bounds { min: bounds.min.min(size), max: bounds.max.map(|max| max.max(size)) }
}
