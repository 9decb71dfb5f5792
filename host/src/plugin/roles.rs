//! Implements the `Policy`, `Validator` and `Hook` traits by calling a plugin.

use async_trait::async_trait;
use serde::Serialize;
use wasmtime::{
    Store,
    component::{Component, Instance},
};

use super::{
    answer,
    bindings::{HookPlugin, PolicyPlugin, ProviderPlugin, ValidatorPlugin},
    call::Guest,
    host::State,
    needs::Needs,
    pool_admission::PoolAdmission,
};
use crate::{
    egress::WriteAccess,
    model::{Context, HookEvent, HookPoint, Operation, PluginRole, Progress, Ruling, Verdict},
    ports::{Hook, PluginResult, Policy, Validator},
};

impl PluginRole {
    pub(super) fn is_exported_by(self, component: &Component) -> bool {
        component.get_export_index(None, format!("noderoll:plugin/{self}@1.1.0").as_str()).is_some()
    }

    /// Checks that the instance has each function of the role, with the contract's types.
    pub(super) fn check_exports(self, store: &mut Store<State>, instance: &Instance) -> wasmtime::Result<()> {
        match self {
            Self::Provider => ProviderPlugin::new(store, instance).map(drop),
            Self::Policy => PolicyPlugin::new(store, instance).map(drop),
            Self::Validator => ValidatorPlugin::new(store, instance).map(drop),
            Self::Hook => HookPlugin::new(store, instance).map(drop),
        }
    }
}

/// A policy, validator or hook with its config.
pub struct Configured {
    guest: Guest,
    config: String,
    /// For a hook: the events that it subscribes to. `None` means all but the announcements.
    events: Option<Vec<String>>,
    /// For a policy: whether it is also called throughout a soak.
    soak: bool,
    /// For a policy whose `admit` is about the whole pool.
    pool_admission: Option<PoolAdmission>,
}

impl Configured {
    pub(super) fn new(guest: Guest, config: &serde_json::Value, needs: Needs) -> Self {
        let pool_admission = needs.admits_pool.then(PoolAdmission::default);
        Self { guest, config: config.to_string(), events: needs.events, soak: needs.soak, pool_admission }
    }

    async fn call_admit(&self, context: &Context) -> PluginResult<Verdict> {
        let verdict = self.guest.call(WriteAccess::Read, |mut store, instance| async move {
            let plugin = PolicyPlugin::new(&mut store, &instance)?;
            plugin.noderoll_plugin_policy().call_admit(store, &self.config, &json(context)?).await
        });
        Ok(verdict.await?.into())
    }
}

#[async_trait]
impl Policy for Configured {
    fn watches_soaks(&self) -> bool {
        self.soak
    }

    async fn rank(&self, context: &Context) -> PluginResult<i32> {
        let rank = self.guest.call(WriteAccess::Read, |mut store, instance| async move {
            let plugin = PolicyPlugin::new(&mut store, &instance)?;
            plugin.noderoll_plugin_policy().call_rank(store, &self.config, &json(context)?).await
        });
        rank.await
    }

    async fn admit(&self, context: &Context) -> PluginResult<Verdict> {
        let Some(admission) = &self.pool_admission else { return self.call_admit(context).await };
        let of_pool =
            Context { node: None, instance: None, pods: Vec::new(), daemon_sets: Vec::new(), ..context.clone() };
        admission.get(context.activity, self.call_admit(&of_pool)).await
    }

    async fn rule(&self, context: &Context) -> PluginResult<Vec<Ruling>> {
        let rulings = self.guest.call(WriteAccess::Read, |mut store, instance| async move {
            let plugin = PolicyPlugin::new(&mut store, &instance)?;
            plugin.noderoll_plugin_policy().call_rule(store, &self.config, &json(context)?).await
        });
        Ok(answer::rulings(rulings.await?, context))
    }
}

#[async_trait]
impl Validator for Configured {
    async fn check(&self, context: &Context) -> PluginResult<Verdict> {
        let verdict = self.guest.call(WriteAccess::Read, |mut store, instance| async move {
            let plugin = ValidatorPlugin::new(&mut store, &instance)?;
            plugin.noderoll_plugin_validator().call_check(store, &self.config, &json(context)?).await
        });
        Ok(verdict.await?.into())
    }
}

#[async_trait]
impl Hook for Configured {
    fn wants(&self, point: HookPoint) -> bool {
        self.events.as_ref().map_or(!point.is_announcement(), |events| events.contains(&point.to_string()))
    }

    async fn on_event(&self, event: &HookEvent, operation: &Operation) -> PluginResult<Progress> {
        let progress = self.guest.call(WriteAccess::Write(operation.id), |mut store, instance| async move {
            let plugin = HookPlugin::new(&mut store, &instance)?;
            plugin.noderoll_plugin_hook().call_on_event(store, &self.config, &json(event)?, &operation.into()).await
        });
        answer::progress(progress.await?, operation).map_err(|how| self.guest.contract_violation(how))
    }
}

fn json(value: &impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string(value)
}
