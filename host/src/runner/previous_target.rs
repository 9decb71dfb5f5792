//! The I/O of finding a pool's previous targets and saving them. `PreviousTargetSearch` makes the choices.

use std::collections::BTreeMap;

use super::retry::retry_transient;
use crate::{
    model::{ApiErrorKind, GroupId, PinnedTarget, PreviousTargetQuery, Saved, SavedTargets, TaskError},
    planner::{Lookup, PreviousTargetSearch, SearchError, SearchStep},
    ports::{Provider, StateStore},
};

/// How often a write to the Secret is tried, since other pools save their targets at the same moment.
const TRIES_ON_CONFLICT: usize = 10;

/// Returns the reason why the pool could not be rolled back, or `None` if it could.
pub async fn find_and_save(
    store: &dyn StateStore,
    provider: &dyn Provider,
    query: &PreviousTargetQuery,
) -> Result<Option<String>, TaskError> {
    try_find_and_save(store, provider, query).await.err().map(|error| error.into_reply(query)).transpose()
}

async fn try_find_and_save(
    store: &dyn StateStore,
    provider: &dyn Provider,
    query: &PreviousTargetQuery,
) -> Result<(), SearchError> {
    let mut stored = match store.read_targets(&query.rollout).await {
        Err(error) if error.kind == ApiErrorKind::Forbidden && query.is_secret_optional => {
            return find(provider, query, &Saved::default()).await.map(drop).map_err(SearchError::unless_saved);
        }
        stored => stored?,
    };
    let saved = stored.as_ref().and_then(|it| it.value.pools.get(&query.pool)).cloned().unwrap_or_default();
    let found = find(provider, query, &saved).await;
    if query.should_save && found.as_ref().err().is_none_or(SearchError::is_final) {
        let mut earlier = saved.earlier;
        earlier.extend(found.iter().flatten().map(|(id, target)| (id.clone(), target.clone())));
        let saved = Saved { earlier, latest: provider.pinned_target().await? };
        for tries_left in (0..TRIES_ON_CONFLICT).rev() {
            let (before, version) = stored.map(|it| (it.value, it.version)).unzip();
            let mut all: SavedTargets = before.unwrap_or_default();
            if all.pools.insert(query.pool.clone(), saved.clone()).unwrap_or_default() == saved {
                break;
            }
            match store.write_targets(&query.rollout, &all, version.as_deref()).await {
                Err(error) if error.kind == ApiErrorKind::Conflict && tries_left > 0 => {}
                written => return written.map_err(SearchError::from).and(found.map(drop)),
            }
            stored = store.read_targets(&query.rollout).await?;
        }
    }
    found.map(drop)
}

/// Asks the provider whatever the search needs. Each call is retried by itself, or throttling could fail every try.
async fn find(
    provider: &dyn Provider,
    query: &PreviousTargetQuery,
    saved: &Saved,
) -> Result<BTreeMap<GroupId, PinnedTarget>, SearchError> {
    let mut search = PreviousTargetSearch::new(query, saved);
    loop {
        match search.next_step()? {
            SearchStep::Found(targets) => return Ok(targets),
            SearchStep::Ask(Lookup::Template { group, instance }) => {
                search.on_template(group, retry_transient(|| provider.template_of(group, instance)).await)?;
            }
            SearchStep::Ask(Lookup::Listing(target)) => {
                let pinned = provider.with_target(&target);
                search.on_listing(target, retry_transient(|| pinned.list_groups()).await?);
            }
        }
    }
}
