//! Putting a pool's groups in the record, and getting them ready to launch the target.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{
    deletion,
    failure::{FailureKind, fail},
    gates,
    handle::PoolMut,
    listing, previous_target, queue,
};
use crate::{
    model::{CloudWrite, EventKind, Failure, Group, GroupId, Operation, Step, Subject, Superseded, Verb, Wait},
    planner::{
        admission,
        cloud_write::{Write, WriteState},
        effects::{Effects, NotDone, StepResult, done_if, is_done},
        time::Timer,
        view::{Counts, Mode, PoolView, bounds, changes, stamps},
    },
};

/// The groups that this runner has updated, and whose listing has yet to show that.
#[derive(Debug, Default)]
pub struct GroupUpdates(BTreeSet<GroupId>);

/// Gives a swap's new group whose instances have no Node yet `readyTimeout` to get one, if nothing is in flight.
pub fn await_first_node(view: PoolView, effects: &mut Effects) -> StepResult {
    let is_at_rest = view.mode() == Mode::Roll && view.record.is_untouched() && view.record.creation.is_none();
    let Some(group) = view.new_group.filter(|group| is_at_rest && is_foreign(view, group)) else { return Ok(()) };
    if effects.run_deadline(Timer::NewNode, Subject::Group(&group.id), view.spec.ready_timeout).is_expired() {
        return Ok(());
    }
    effects.block(Wait::Cloud { detail: format!("an instance of group {} to register its Node", group.id) })
}

fn is_foreign(view: PoolView, group: &Group) -> bool {
    view.alive_in(group).any(|member| member.is_in_foreign_group)
}

/// Records each group that has work, and notices a template that moves or a group that leaves the pool.
pub fn record(pool: &mut PoolMut, effects: &mut Effects) {
    let checked = match pool.mode() {
        Mode::Roll => check_templates(pool.view()).and_then(|()| record_groups_with_work(pool)),
        Mode::WindDown => check_templates(pool.view()),
        Mode::Stop | Mode::Undo | Mode::Halt => Ok(()),
    };
    if pool.mode() == Mode::Roll {
        gates::begin_steps(pool);
    }
    if let Err(failure) = checked {
        fail(pool, effects, FailureKind::CannotContinue, failure);
    }
    write_off_missing_groups(pool, effects);
    adopt_stamped_groups(pool);
}

/// Remembers the stamped groups that have been shown to be this cluster's, since an empty one would no longer show it.
fn adopt_stamped_groups(pool: &mut PoolMut) {
    let observed = pool.observed;
    for group in observed.groups.iter().filter(|group| stamps::needs_evidence(group)) {
        pool.rollout.adopted.entry(observed.spec.name.clone()).or_default().insert(group.id.clone());
    }
}

fn check_templates(view: PoolView) -> Result<(), Failure> {
    let Some((group, earlier)) = changes::moved_template(view) else { return Ok(()) };
    let cause = format!("the template of group {} moved from {earlier} to {}", group.id, group.template);
    Err(Failure::new(Step::Launch, cause).remedy("run again to roll to the new template"))
}

fn record_groups_with_work(pool: &mut PoolMut) -> Result<(), Failure> {
    previous_target::check_target(pool)?;
    let (foreign, own): (Vec<_>, Vec<_>) =
        changes::groups_with_work(pool.view()).into_iter().partition(|group| is_foreign(pool.view(), group));
    // An open creation records its group itself.
    let has_new_group = pool.strategy.creates_group() && pool.record.creation.is_none();
    if let Some(new) = foreign.iter().find(|group| has_new_group && !pool.is_old_group(group)) {
        let cause = format!("no instance of group {} has a Node in this cluster", new.id);
        return Err(Failure::new(Step::Begin, cause).remedy("if they never joined, terminate them yourself"));
    }
    for group in own {
        if !was_in_the_plan(pool.view(), group) {
            let cause = format!("group {} has changed since the plan, and needs work that was not planned", group.id);
            return Err(Failure::new(Step::Begin, cause).remedy("run again to see the new plan"));
        }
        pool.record_group(group);
    }
    // A swap's new group inherits the old groups' bounds, which must be read before those are held or deleted.
    if pool.record.inherited_bounds.is_none() && pool.old_groups().any(|group| pool.view().is_recorded(group)) {
        pool.record.inherited_bounds = Some(bounds::sum(pool.view()));
    }
    let raised = bounds::raised_max(pool.view());
    if let Some(max) = pool.record.inherited_bounds.as_mut().and_then(|bounds| bounds.max.as_mut()) {
        *max = raised.unwrap_or_default().max(*max);
    }
    Ok(())
}

/// Waits while the listing shows work that the plan did not have, and may be from before the last run's writes.
pub fn await_listing_if_unplanned(view: PoolView, effects: &mut Effects) -> StepResult {
    let unlisted_write = view.run_start.earlier_write.filter(|at| !view.listing.has_caught_up_with(*at));
    let Some(written_at) = unlisted_write.filter(|_| view.mode() == Mode::Roll) else { return Ok(()) };
    if changes::groups_with_work(view).into_iter().all(|group| was_in_the_plan(view, group)) {
        return Ok(());
    }
    listing::expect_change(view, effects);
    listing::catch_up(view, effects, written_at).or_else(|_| effects.block(Wait::Listing))
}

/// A target is pinned for the whole run, so with one it is enough that the plan had the group.
fn was_in_the_plan(view: PoolView, group: &Group) -> bool {
    let Some(agreed) = &view.input.intent.agreed else { return true };
    let template = agreed.get(&(view.name.clone(), group.id.clone()));
    view.is_new_group(group) || template.is_some_and(|it| view.target_revision().is_some() || *it == group.template)
}

fn write_off_missing_groups(pool: &mut PoolMut, effects: &mut Effects) {
    let missing = pool.record.groups.iter().filter(|(id, state)| pool.group(id).is_none() && !state.has_owners_size());
    for id in missing.map(|(id, _)| id.clone()).collect_vec() {
        if listing::catch_up(pool.view(), effects, pool.listing.changed.time).is_ok() {
            let state = pool.group_mut(&id);
            let cause = format!("group {id} has left the pool, so its size stays off by {:+}", state.ledger.surge());
            state.ledger.write_off();
            state.resize = None;
            let failure =
                Failure::new(Step::Restore, cause).remedy("if it still exists, correct its size and size limits");
            fail(pool, effects, FailureKind::Leftover(id.to_string()), failure);
        }
    }
}

/// Creates a swap's new group and updates the others' templates. No node is launched or retired until that is done.
pub fn prepare(pool: &mut PoolMut, updates: &mut GroupUpdates, effects: &mut Effects) -> StepResult {
    deletion::follow_all(pool, effects)?;
    let view = pool.view();
    let recorded = view.groups.iter().copied().filter(|group| view.is_recorded(group)).collect_vec();
    let needs_any = view.mode() == Mode::Roll
        && (changes::lacks_new_group(view)
            || recorded.iter().any(|group| changes::wanted_update(view, group).is_some()));
    let is_upgrading = view.is_hosted() && view.record.groups.values().any(|group| group.update.is_some());
    let may_start = needs_any && !is_upgrading && is_done(await_permission(pool, effects))?;
    let mut is_prepared = is_done(create_new_group(pool, effects, may_start))? && !needs_any;
    for group in recorded {
        is_prepared &= is_done(updates.update(pool, effects, group, may_start))?;
    }
    done_if(is_prepared)
}

/// An autoscaler may launch from a new template at once, so a change of template waits for the pool's turn and for the
/// policies. For the same reason a rollback waits for neither.
fn await_permission(pool: &mut PoolMut, effects: &mut Effects) -> StepResult {
    if !pool.is_rolling_back {
        effects.block_if(pool.order.wait.clone())?;
        if pool.is_hosted() {
            admission::await_for_pool(effects)?;
        } else if pool.view().has_policies() && !pool.run.was_admitted && pool.record.is_untouched() {
            let queue = queue::sorted(pool.view(), &Counts::of(pool.view()), effects)?;
            done_if(queue.is_empty() || queue::admit(pool, effects, &queue)?.is_some())?;
        }
    }
    listing::await_fresh(pool.view(), effects)
}

fn create_new_group(pool: &mut PoolMut, effects: &mut Effects, may_start: bool) -> StepResult {
    let is_due = || may_start && changes::lacks_new_group(pool.view());
    let Some(mut operation) = pool.record.creation.clone().or_else(|| is_due().then(|| effects.new_operation())) else {
        return Ok(());
    };
    if pool.record.creation.is_none() {
        pool.record.foreign_groups = Some(pool.foreign_groups.iter().map(|group| group.id.clone()).collect());
    }
    let created = follow_creation(pool.view(), effects, &mut operation);
    pool.record.creation = created.is_err().then_some(operation);
    created?;
    if let Some(group) = pool.new_group.filter(|_| !pool.returns_to_previous_group()) {
        pool.note_cloud_write();
        pool.record_group(group).is_new = true;
        effects.emit(None, EventKind::GroupCreated { group: group.id.clone() });
    }
    // The new group has to be claimed before it is used.
    Err(NotDone::Waiting)
}

fn follow_creation(view: PoolView, effects: &mut Effects, operation: &mut Operation) -> StepResult {
    let like = changes::model_group(view).map(|group| group.id.clone());
    let undo = like.as_ref().and_then(|id| view.record.groups.get(id)?.hold.as_ref()?.undo.clone());
    let unnamed = GroupId::default();
    let write = Write::new(&unnamed, CloudWrite::CreateGroup { like, undo });
    // A rollback may find the rollout's own creation still open.
    let is_wanted = view.mode() == Mode::Roll && !view.returns_to_previous_group();
    match write.state(effects, operation) {
        WriteState::Done(_) if view.new_group.is_some() => return Ok(()),
        WriteState::Done(at) if listing::catch_up(view, effects, at.time).is_ok() && is_wanted => {
            return Err(creation_failed(view).into());
        }
        WriteState::Running => {}
        // Whatever has been created must show in the listing, so that it can be deleted again.
        _ if !is_wanted => {
            let tried = write.attempt(effects).last.as_ref().map(|last| last.finished);
            let latest = tried.max(write.unanswered_since(effects, operation));
            // The operation may have created a group for each target that it was sent with.
            let is_listed = view.new_group.is_some() && !view.is_rolling_back;
            effects.wait(Wait::Listing);
            return latest.filter(|_| !is_listed).map_or(Ok(()), |since| listing::catch_up(view, effects, since.time));
        }
        WriteState::Done(_) => listing::expect_change(view, effects),
        _ => write.send(effects, operation),
    }
    let wait = write.wait(effects)?;
    effects.block(wait)
}

fn creation_failed(view: PoolView) -> Failure {
    match view.foreign_groups.iter().find(|group| group.stamp.as_deref() == view.target_revision()) {
        Some(group) => Failure::new(
            Step::Configure,
            format!("group {} has the pool's target, and may be another cluster's", group.id),
        )
        .remedy("give the pool another name; or, if the group is this cluster's and empty, delete it"),
        None => Failure::new(Step::Configure, "the provider has created a group, and does not list it"),
    }
}

impl GroupUpdates {
    /// Gives a group the target as its template. It is done when no update of the group is open.
    fn update<'a>(
        &mut self,
        pool: &mut PoolMut<'a>,
        effects: &mut Effects,
        group: &'a Group,
        may_start: bool,
    ) -> StepResult {
        let open = pool.record_group(group).update.take();
        // A template is not temporary, so there is nothing to finish or undo.
        if pool.mode() != Mode::Roll || pool.is_old_group(group) {
            return Ok(());
        }
        let mut operation = match open {
            Some(operation) => operation,
            None if is_done(self.await_need(pool, effects, group))? && may_start => {
                pool.note_old_setting(group, Superseded::template_of);
                effects.new_operation()
            }
            None => return Ok(()),
        };
        if let Some(wait) = Write::new(&group.id, CloudWrite::UpdateGroup).drive(effects, &mut operation)? {
            pool.record_group(group).update = Some(operation);
            return effects.block(wait);
        }
        pool.note_cloud_write();
        if changes::wanted_update(pool.view(), group).is_some() {
            pool.note_old_setting(group, Superseded::template_of);
        }
        pool.record_group(group).updated_at = Some(pool.input.now);
        self.0.insert(group.id.clone());
        effects.emit(None, EventKind::GroupUpdated { group: group.id.clone() });
        self.await_need(pool, effects, group).and(Err(NotDone::Waiting))
    }

    /// Waits until the group is known to need an update. After one, only a listing that has caught up can show that.
    fn await_need(&mut self, pool: &mut PoolMut, effects: &mut Effects, group: &Group) -> StepResult {
        let view = pool.view();
        let Some(finding) = changes::wanted_update(view, group) else {
            if self.0.remove(&group.id) {
                pool.note_listing();
            }
            return Err(NotDone::Waiting);
        };
        let subject = Subject::Group(&group.id);
        let last = effects.attempt(subject, Verb::UpdateGroup).last.as_ref();
        let Some(last) = last.filter(|_| self.0.contains(&group.id)) else { return Ok(()) };
        let wait =
            Wait::Cloud { detail: format!("an update of group {} to take effect ({})", group.id, finding.message) };
        effects.wait_for_task(Verb::UpdateGroup, subject, Step::Configure, wait)?;
        listing::expect_change(view, effects);
        effects.wait(Wait::Listing);
        listing::catch_up(view, effects, last.finished.time)
    }
}
