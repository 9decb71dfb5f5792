//! A pool's provider for the length of a rollback, which sends each group's calls to that group's previous target.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde_json::Value;

use super::{Clients, RunError, retry::retry_transient};
use crate::{
    model::{
        ApiErrorKind, CloudWrite, Finding, GroupId, InstanceId, Inventory, Operation, PinnedTarget, Progress, Record,
        SavedTargets,
    },
    planner::{Direction, RollbackTargets},
    ports::{PluginResult, Provider},
};

struct RollbackProvider {
    targets: RollbackTargets,
    /// One for each of `targets`.
    previous: Vec<Arc<dyn Provider>>,
    forward: Arc<dyn Provider>,
}

/// Returns the clients with which to go in this direction. `forward` has the providers for the file's targets.
pub async fn clients_for(direction: &mut Direction, forward: &Clients, record: &Record) -> Result<Clients, RunError> {
    let (mut clients, rollout) = (forward.clone(), direction.rollout.metadata.name.clone());
    let (mut saved, place) = (SavedTargets::default(), format!("{}/noderoll-{rollout}", forward.cluster.namespace()));
    if !direction.intent.rolling_back.is_empty() {
        saved = match retry_transient(|| forward.cluster.read_targets(&rollout)).await {
            Err(error) if error.kind == ApiErrorKind::Forbidden => {
                return Err(RunError::PreviousTargetsForbidden { place });
            }
            stored => stored?.map_or(saved, |it| it.value),
        };
    }
    let targets =
        direction.load_targets(record, &saved).map_err(|pool| RunError::PreviousTargetLost { pool, place })?;
    for (plugins, targets) in clients.pools.iter_mut().zip(targets) {
        let Some(targets) = targets else { continue };
        let forward = plugins.provider.clone();
        let previous = targets.targets().map(|target| forward.with_target(target)).collect();
        plugins.provider = Arc::new(RollbackProvider { targets, previous, forward });
    }
    Ok(clients)
}

#[async_trait]
impl Provider for RollbackProvider {
    async fn list_groups(&self) -> PluginResult<Inventory> {
        let listings = try_join_all(self.previous.iter().map(|provider| provider.list_groups())).await?;
        let forward = match self.targets.needs_forward_listing(&listings) {
            true => Some(self.forward.list_groups().await?),
            false => None,
        };
        Ok(self.targets.merge(listings, forward))
    }

    async fn preflight(&self) -> PluginResult<Vec<Finding>> {
        self.previous[0].preflight().await
    }

    async fn write(&self, group: &GroupId, write: &CloudWrite, operation: &Operation) -> PluginResult<Progress> {
        let provider = self.targets.position_of(group).map_or(&self.forward, |position| &self.previous[position]);
        provider.write(group, write, operation).await
    }

    async fn template_of(&self, group: &GroupId, instance: Option<&InstanceId>) -> PluginResult<Option<Value>> {
        self.forward.template_of(group, instance).await
    }

    async fn pinned_target(&self) -> PluginResult<Option<PinnedTarget>> {
        self.forward.pinned_target().await
    }

    fn with_target(&self, target: &PinnedTarget) -> Arc<dyn Provider> {
        self.forward.with_target(target)
    }
}
