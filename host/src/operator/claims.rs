//! Which resource has which Nodes. Two that shared some would undo each other's work for ever.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, Mutex, PoisonError, Weak},
};

use kube::ResourceExt;

use super::resource::Resource;
use crate::model::{Plan, Uid};

/// When a resource was created, and its name.
type Seniority = (Option<i64>, String);

/// It lasts for as long as it is kept.
pub type Claim = Arc<HashSet<Uid>>;

/// By the resource's age and name.
#[derive(Default)]
pub struct Claims(Mutex<BTreeMap<Seniority, Weak<HashSet<Uid>>>>);

impl Claims {
    /// Fails with the name of an older resource that has one of the plan's Nodes.
    pub(super) fn stake(&self, resource: &Resource, plan: &Plan) -> Result<Claim, String> {
        let rank = (resource.creation_timestamp().map(|it| it.0.as_second()), resource.name_any());
        let claim: Claim = Arc::new(plan.pools.iter().flat_map(|pool| pool.members.clone()).collect());
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, theirs| theirs.strong_count() > 0);
        let overlaps = |theirs: &Weak<HashSet<Uid>>| theirs.upgrade().is_some_and(|it| !it.is_disjoint(&claim));
        // What has been begun may be finished.
        match all.range(..&rank).find(|(_, theirs)| overlaps(theirs) && !plan.is_unfinished()) {
            Some(((_, senior), _)) => Err(senior.clone()),
            None => {
                all.insert(rank, Arc::downgrade(&claim));
                Ok(claim)
            }
        }
    }
}
