//! Choosing the target that a rollback would restore each group to.
//!
//! A target counts only if the provider, given that target, calls the group's sample instance current. A rollback to
//! any other would retire the very nodes that work.

use std::collections::{BTreeMap, VecDeque};

use serde_json::Value;

use crate::model::{
    ApiErrorKind, Finding, Group, GroupId, InstanceId, Inventory, PinnedTarget, PluginError, PluginErrorKind,
    PreviousTargetQuery, Saved, TaskError,
};

/// The search for one pool. The runner calls `next`, asks the provider what that says, and hands the answer back.
pub struct PreviousTargetSearch<'s> {
    /// The groups that are left, each with the instance to restore it to, if it has one.
    samples: &'s [(GroupId, Option<InstanceId>)],
    saved: &'s Saved,
    /// The targets that are left to try for the first of `samples`. `None` until the provider has been asked.
    candidates: Option<VecDeque<PinnedTarget>>,
    listings: Vec<(PinnedTarget, Inventory)>,
    found: BTreeMap<GroupId, PinnedTarget>,
}

pub enum SearchStep<'s> {
    Ask(Lookup<'s>),
    Found(BTreeMap<GroupId, PinnedTarget>),
}

pub enum Lookup<'s> {
    /// Call `template_of`, and then `on_template`.
    Template { group: &'s GroupId, instance: Option<&'s InstanceId> },
    /// List the pool against this target, and then call `on_listing`.
    Listing(PinnedTarget),
}

#[derive(Debug, PartialEq)]
pub enum SearchError {
    /// No rollback is possible, for this reason.
    Unavailable(String),
    /// The sample instance has gone since it was listed. The next try will name another.
    SampleGone(String),
    /// Another try may work.
    Transient(TaskError),
}

impl<T: Into<TaskError>> From<T> for SearchError {
    fn from(error: T) -> Self {
        match error.into() {
            error if error.is_transient() || error.api_kind() == Some(ApiErrorKind::Conflict) => Self::Transient(error),
            error => Self::Unavailable(error.to_string()),
        }
    }
}

impl SearchError {
    /// Turns a failed search into its task's result: the reason why there can be no rollback, or an error to retry.
    pub fn into_reply(self, query: &PreviousTargetQuery) -> Result<String, TaskError> {
        match self {
            Self::SampleGone(why) if query.should_save => {
                Err(PluginError::new(PluginErrorKind::Unavailable, why).into())
            }
            Self::Unavailable(why) | Self::SampleGone(why) => Ok(why),
            Self::Transient(error) => Err(error),
        }
    }

    /// Says that the search was made without the saved targets.
    pub fn unless_saved(self) -> Self {
        let Self::Unavailable(why) = self else { return self };
        Self::Unavailable(format!("{why}, unless the rollout's Secret has the target; you may not read that Secret"))
    }

    /// Whether trying again would give the same answer.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }
}

impl<'s> PreviousTargetSearch<'s> {
    pub fn new(query: &'s PreviousTargetQuery, saved: &'s Saved) -> Self {
        Self { samples: &query.samples, saved, candidates: None, listings: Vec::new(), found: BTreeMap::new() }
    }

    pub fn next_step(&mut self) -> Result<SearchStep<'s>, SearchError> {
        while let [(group, instance), rest @ ..] = self.samples {
            let Some(candidates) = &mut self.candidates else {
                return Ok(SearchStep::Ask(Lookup::Template { group, instance: instance.as_ref() }));
            };
            let Some(target) = candidates.front().cloned() else {
                return Err(self.not_found(group, instance.as_ref()));
            };
            let Some((_, listing)) = self.listings.iter().find(|(listed, _)| *listed == target) else {
                return Ok(SearchStep::Ask(Lookup::Listing(target)));
            };
            candidates.pop_front();
            if listing.groups.iter().any(|it| it.id == *group && is_current(it, instance.as_ref())) {
                self.found.insert(group.clone(), target);
                (self.samples, self.candidates) = (rest, None);
            }
        }
        Ok(SearchStep::Found(std::mem::take(&mut self.found)))
    }

    /// Takes what the provider says the sample was made from. If it cannot tell, the saved targets are tried.
    pub fn on_template(
        &mut self,
        group: &GroupId,
        answer: Result<Option<Value>, PluginError>,
    ) -> Result<(), SearchError> {
        self.candidates = Some(match answer {
            Err(error) if error.kind == PluginErrorKind::Unsupported => {
                self.saved.latest.iter().chain(self.saved.earlier.get(group)).cloned().collect()
            }
            Err(error) if error.kind == PluginErrorKind::NotFound => {
                return Err(SearchError::SampleGone(error.message));
            }
            answer => answer?.map(|target| PinnedTarget { target, version: None }).into_iter().collect(),
        });
        Ok(())
    }

    pub fn on_listing(&mut self, target: PinnedTarget, listing: Inventory) {
        self.listings.push((target, listing));
    }

    fn not_found(&self, group: &GroupId, instance: Option<&InstanceId>) -> SearchError {
        let lacks = |id, listing: &Inventory| listing.groups.iter().flat_map(|it| &it.instances).all(|it| it.id != id);
        match (instance, self.listings.last()) {
            (Some(id), Some((_, listing))) if lacks(id.clone(), listing) => {
                SearchError::SampleGone(format!("instance {id} is no longer listed"))
            }
            _ => {
                let what = instance.map_or(format!("group {group}"), |instance| format!("instance {instance}"));
                SearchError::Unavailable(format!("its provider cannot tell what {what} was created from"))
            }
        }
    }
}

fn is_current(group: &Group, instance: Option<&InstanceId>) -> bool {
    match instance {
        Some(id) => group.instances.iter().any(|instance| instance.id == *id && instance.outdated.is_none()),
        None => group.finding(Finding::NEEDS_UPDATE).is_none(),
    }
}
