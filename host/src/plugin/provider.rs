//! Implements the `Provider` trait by calling a plugin.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use wasmtime::Store;

use super::{
    answer,
    bindings::{ProviderPlugin, provider, types},
    call::Guest,
    host::State,
    launch, listing,
    pins::Pins,
};
use crate::{
    egress::WriteAccess,
    model::{
        Bounds, CloudWrite, Finding, GroupId, InstanceId, Inventory, Operation, PinnedTarget, PluginErrorKind,
        Progress, revision_of,
    },
    ports::{PluginResult, Provider},
    spec::Pool,
};

/// The size limit for a resolved target, which is the same as for a rollout file.
const MAX_RESOLUTION: usize = 1 << 20;

pub struct BoundProvider {
    guest: Arc<Guest>,
    cluster_id: String,
    spec: Pool,
    pins: Pins,
    unresolved: provider::Pool,
    /// The pool with its target resolved. It is resolved once, so that an alias that moves during a rollout has no
    /// effect.
    resolved: OnceCell<provider::Pool>,
}

/// The pool settings that are passed to a provider.
pub fn settings(pool: &Pool) -> Value {
    json!({
        "strategy": pool.strategy,
        "role": pool.role,
        "version": pool.version,
        "size": pool.wanted_size(),
        "nodeLabels": pool.node_labels,
        "nodeTaints": pool.node_taints,
        "drainTimeoutSeconds": pool.drain.timeout.as_secs(),
        "updateTimeoutSeconds": pool.update_timeout.as_secs(),
        "drainOnTimeout": pool.drain.on_timeout,
        "absent": pool.absent,
        "alsoPolicy": pool.policies.iter().any(|policy| policy.plugin == pool.provider.plugin),
    })
}

impl BoundProvider {
    pub fn new(guest: Guest, cluster_id: &str, rollout: &str, pool: &Pool, pins: Pins) -> Self {
        let owner = format!("{rollout}/{}", pool.name);
        Self { pins, ..Self::with_owner(Arc::new(guest), cluster_id, owner, pool.clone(), false) }
    }

    fn with_owner(guest: Arc<Guest>, cluster_id: &str, owner: String, pool: Pool, is_rollback: bool) -> Self {
        let mut settings = settings(&pool);
        settings["clusterId"] = cluster_id.into();
        settings["secrets"] = guest.secrets().collect();
        settings["rollback"] = is_rollback.into();
        let unresolved = provider::Pool {
            name: pool.name.clone(),
            owner,
            config: pool.provider.config.to_string(),
            target: pool.wanted_target().map(Value::to_string),
            revision: None,
            settings: settings.to_string(),
        };
        let (pins, resolved) = Default::default();
        Self { guest, cluster_id: cluster_id.to_owned(), spec: pool, pins, unresolved, resolved }
    }

    async fn pool(&self) -> PluginResult<&provider::Pool> {
        match self.unresolved.target {
            Some(_) => self.resolved.get_or_try_init(|| self.resolve()).await,
            None => Ok(&self.unresolved),
        }
    }

    /// Resolves the target, and does so again if another pool has meanwhile pinned one of its aliases to something else.
    async fn resolve(&self) -> PluginResult<provider::Pool> {
        let resolved = match self.try_resolve().await? {
            None => self.try_resolve().await?,
            resolved => resolved,
        };
        resolved.ok_or_else(|| self.guest.contract_violation("its resolved target ignores what is pinned".to_owned()))
    }

    async fn try_resolve(&self) -> PluginResult<Option<provider::Pool>> {
        let plugin = &self.spec.provider.plugin;
        let mut settings: Value = serde_json::from_str(&self.unresolved.settings).unwrap_or_default();
        settings["pins"] = self.pins.of(plugin);
        let pool = &provider::Pool { settings: settings.to_string(), ..self.unresolved.clone() };
        let resolution = self.guest.call(WriteAccess::Read, |mut store, instance| async move {
            let plugin = ProviderPlugin::new(&mut store, &instance)?;
            plugin.noderoll_plugin_provider().call_resolve(store, pool).await
        });
        let provider::Resolution { target, identity } =
            resolution.await.map_err(|error| self.guest.add_plugin_name(error))?;
        let violation = |how: &str| self.guest.contract_violation(format!("its resolved target {how}"));
        if target.len().max(identity.len()) > MAX_RESOLUTION {
            return Err(violation("is larger than 1 MiB"));
        }
        let mut identity =
            serde_json::from_str(&identity).map_err(|_| violation("has an identity that is not JSON"))?;
        let keeps_to_the_pins = self.pins.take_from(plugin, &mut identity).map_err(|how| violation(&how))?;
        let (target, revision) = (Some(target), Some(revision_of(&identity)));
        Ok(keeps_to_the_pins.then(|| provider::Pool { target, revision, ..self.unresolved.clone() }))
    }

    fn read_target(&self, text: &str) -> PluginResult<Value> {
        let target =
            Some(text).filter(|text| text.len() <= MAX_RESOLUTION).and_then(|it| serde_json::from_str(it).ok());
        target.ok_or_else(|| {
            self.guest.contract_violation("it gave a target that is not JSON, or is larger than 1 MiB".into())
        })
    }
}

#[async_trait]
impl Provider for BoundProvider {
    async fn list_groups(&self) -> PluginResult<Inventory> {
        let pool = self.pool().await?;
        let listed = self.guest.call(WriteAccess::Read, |mut store, instance| async move {
            let plugin = ProviderPlugin::new(&mut store, &instance)?;
            plugin.noderoll_plugin_provider().call_list_groups(store, pool).await
        });
        let groups = listing::groups(listed.await.map_err(|error| self.guest.add_plugin_name(error))?)
            .map_err(|how| self.guest.contract_violation(how))?;
        Ok(Inventory { revision: pool.revision.clone(), groups })
    }

    async fn preflight(&self) -> PluginResult<Vec<Finding>> {
        let pool = self.pool().await?;
        let found = self.guest.call(WriteAccess::Read, |mut store, instance| async move {
            let plugin = ProviderPlugin::new(&mut store, &instance)?;
            plugin.noderoll_plugin_provider().call_preflight(store, pool).await
        });
        let found = match found.await {
            Err(error) if error.kind == PluginErrorKind::Unsupported => Vec::new(),
            found => found.map_err(|error| self.guest.add_plugin_name(error))?,
        };
        listing::findings(found, 0).map_err(|how| self.guest.contract_violation(how))
    }

    async fn write(&self, group: &GroupId, write: &CloudWrite, operation: &Operation) -> PluginResult<Progress> {
        let pool = self.pool().await?;
        if let CloudWrite::Launch { count, zone, replaces, is_cancelled } = write {
            let request =
                launch::Request { group, count: *count, zone: zone.as_deref(), replaces, is_cancelled: *is_cancelled };
            return launch::call(&self.guest, pool, request, operation).await;
        }
        let access = if write.outlasts_the_lease() { WriteAccess::WriteUnfenced } else { WriteAccess::Write };
        let write_access = access(operation.id);
        let progress = self.guest.call(write_access, |mut store, instance| async move {
            let plugin = ProviderPlugin::new(&mut store, &instance)?;
            dispatch(plugin.noderoll_plugin_provider(), store, pool, group, write, &operation.into()).await
        });
        answer::progress(progress.await.map_err(|error| self.guest.add_plugin_name(error))?, operation)
            .map_err(|how| self.guest.contract_violation(how))
    }

    async fn template_of(&self, group: &GroupId, instance: Option<&InstanceId>) -> PluginResult<Option<Value>> {
        let pool = self.pool().await?;
        let target = self.guest.call(WriteAccess::Read, |mut store, component| async move {
            let plugin = ProviderPlugin::new(&mut store, &component)?;
            plugin.noderoll_plugin_provider().call_template_of(store, pool, group, instance.map(|id| &**id)).await
        });
        target
            .await
            .map_err(|error| self.guest.add_plugin_name(error))?
            .map(|target| self.read_target(&target))
            .transpose()
    }

    async fn pinned_target(&self) -> PluginResult<Option<PinnedTarget>> {
        let target = self.pool().await?.target.as_deref().map(|target| self.read_target(target)).transpose()?;
        Ok(target.map(|target| PinnedTarget { target, version: self.spec.version.clone() }))
    }

    fn with_target(&self, PinnedTarget { target, version }: &PinnedTarget) -> Arc<dyn Provider> {
        let pool = Pool { target: Some(target.clone()), version: version.clone(), size: None, ..self.spec.clone() };
        Arc::new(Self::with_owner(self.guest.clone(), &self.cluster_id, self.unresolved.owner.clone(), pool, true))
    }
}

async fn dispatch(
    cloud: &provider::Guest,
    store: Store<State>,
    pool: &provider::Pool,
    group: &str,
    write: &CloudWrite,
    op: &types::Operation,
) -> wasmtime::Result<Result<types::Progress, types::Error>> {
    let bounds = |&Bounds { min, max }| provider::Bounds { min, max };
    match write {
        CloudWrite::Resize { expected, size } => cloud.call_resize(store, pool, group, *expected, *size, op).await,
        CloudWrite::Remove { instance, shrink } => {
            cloud.call_remove_instance(store, pool, group, instance, *shrink, op).await
        }
        CloudWrite::Update { instance, .. } => cloud.call_update_instance(store, pool, group, instance, op).await,
        CloudWrite::SetServing { instance, serving, undo } => {
            let op = types::Operation { extra: json!({"undo": undo}).to_string(), ..op.clone() };
            cloud.call_set_serving(store, pool, group, instance, *serving, &op).await
        }
        CloudWrite::Launch { .. } => Err(wasmtime::Error::msg("a launch goes to the `launcher` interface")),
        CloudWrite::Hold { room, protect } => {
            let op = types::Operation { extra: json!({"protect": protect}).to_string(), ..op.clone() };
            cloud.call_hold(store, pool, group, bounds(room), &op).await
        }
        CloudWrite::Release { undo } => cloud.call_release(store, pool, group, undo.as_deref(), op).await,
        CloudWrite::CreateGroup { like, undo } => {
            cloud.call_create_group(store, pool, like.as_deref(), undo.as_deref(), op).await
        }
        CloudWrite::UpdateGroup => cloud.call_update_group(store, pool, group, op).await,
        CloudWrite::SetBounds(wanted) => cloud.call_set_bounds(store, pool, group, bounds(wanted), op).await,
        CloudWrite::DeleteGroup => cloud.call_delete_group(store, pool, group, op).await,
    }
}
