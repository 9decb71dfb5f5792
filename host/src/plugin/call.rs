//! One call of a plugin, in a store of its own.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use tokio::sync::Semaphore;
use wasmtime::{
    Store, Trap, UpdateDeadline,
    component::{Instance, InstancePre},
};

use super::{
    backtrace,
    bindings::types,
    host::{GuestSettings, State},
    limits::Limit,
    output::Output,
    text::printable,
};
use crate::{
    egress::WriteAccess,
    model::{PluginError, PluginErrorKind},
    ports::PluginResult,
};

/// Limits the memory that one use of a plugin can hold. Further calls queue, and queueing does not count towards their
/// time limit.
const MAX_CONCURRENT_CALLS: usize = 16;

/// The epoch ticks before a call first yields. With two, a short call is never interrupted.
const TICKS_BEFORE_YIELD: u64 = 2;

/// A compiled plugin with the settings for one use.
pub struct Guest {
    code: InstancePre<State>,
    settings: Arc<GuestSettings>,
    call_slots: Semaphore,
}

impl Guest {
    pub fn new(code: InstancePre<State>, settings: GuestSettings) -> Self {
        Self { code, settings: Arc::new(settings), call_slots: Semaphore::new(MAX_CONCURRENT_CALLS) }
    }

    /// The names of the secrets that the plugin may send.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.settings.grants.secrets().into_iter().map(|(_, name)| name)
    }

    /// Calls an exported function that returns the WIT `error` type, and records the call in the metrics.
    pub async fn call<T, F>(
        &self,
        write_access: WriteAccess,
        function: impl FnOnce(Store<State>, Instance) -> F,
    ) -> PluginResult<T>
    where
        F: Future<Output = wasmtime::Result<Result<T, types::Error>>>,
    {
        let outcome: PluginResult<T> = self.run(write_access, function).await.and_then(|answer| Ok(answer?));
        let GuestSettings { plugin, egress, .. } = &*self.settings;
        egress.meter.iter().for_each(|meter| meter.call(plugin, outcome.as_ref().err().map(|error| error.kind)));
        outcome
    }

    pub async fn run<T, F>(
        &self,
        write_access: WriteAccess,
        function: impl FnOnce(Store<State>, Instance) -> F,
    ) -> PluginResult<T>
    where
        F: Future<Output = wasmtime::Result<T>>,
    {
        let _permit = self.call_slots.acquire().await;
        let mut store = self.store(write_access);
        let (output, awaits_reply) = (store.data().output.clone(), store.data().awaits_reply.clone());
        let work = async move {
            let instance = self.code.instantiate_async(&mut store).await?;
            function(store, instance).await
        };
        match tokio::time::timeout(self.settings.limits.time, work).await {
            Ok(outcome) => outcome.map_err(|error| self.trap_error(&error, &output)),
            Err(_) if awaits_reply.load(Ordering::Relaxed) => {
                let message = format!("no reply came in time: {}", self.limit_message(Limit::Time));
                Err(PluginError::new(PluginErrorKind::Unavailable, message))
            }
            Err(_) => Err(PluginError::new(PluginErrorKind::Other, self.limit_message(Limit::Time))),
        }
    }

    /// Prefixes the error's message with the plugin's name, unless it contains the name already.
    pub fn add_plugin_name(&self, error: PluginError) -> PluginError {
        let name = format!("plugin `{}`", self.settings.plugin);
        if error.message.contains(&name) { error } else { PluginError { message: format!("{name}: {error}"), ..error } }
    }

    /// The error for a return value that the plugin contract does not allow.
    pub fn contract_violation(&self, how: String) -> PluginError {
        PluginError::new(PluginErrorKind::Other, format!("plugin `{}` broke the contract: {how}", self.settings.plugin))
    }

    fn store(&self, write_access: WriteAccess) -> Store<State> {
        let limits = self.settings.limits;
        let mut store = Store::new(self.code.engine(), State::new(self.settings.clone(), write_access));
        store.limiter(|state| &mut state.limiter);
        store.set_hostcall_fuel(limits.result_size);
        store.set_max_component_handles(limits.handles);
        // Use the real clock, because a paused tokio clock does not advance while a plugin is in a busy loop.
        let started = Instant::now();
        store.set_epoch_deadline(TICKS_BEFORE_YIELD);
        store.epoch_deadline_callback(move |_| {
            if started.elapsed() >= limits.time {
                return Err(Limit::Time.into());
            }
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        store
    }

    fn trap_error(&self, error: &wasmtime::Error, output: &Output) -> PluginError {
        let plugin = &self.settings.plugin;
        for line in format!("{error:?}").lines().take(40) {
            tracing::debug!(plugin, "{}", printable(line));
        }
        let message = match (Limit::from_error(error), error.downcast_ref(), output.crash_output()) {
            (Some(limit), _, _) => self.limit_message(limit),
            (None, Some(Trap::StackOverflow), _) => format!("plugin `{plugin}` passed the limit of its stack"),
            (None, Some(Trap::UnreachableCodeReached), Some(logged)) => format!("plugin `{plugin}` crashed: {logged}"),
            (None, _, logged) => {
                let logged = logged.map(|logged| format!("; it last said: {logged}")).unwrap_or_default();
                format!("plugin `{plugin}` crashed: {}{logged}", printable(&error.root_cause().to_string()))
            }
        };
        let is_crash = Limit::from_error(error).is_none();
        let backtrace = backtrace::of(error).filter(|_| is_crash).map(|chain| format!("; backtrace: {chain}"));
        PluginError::new(PluginErrorKind::Other, message + &backtrace.unwrap_or_default())
    }

    fn limit_message(&self, limit: Limit) -> String {
        let (plugin, value) = (&self.settings.plugin, self.settings.limits.describe(limit));
        format!("plugin `{plugin}` passed its {limit} limit of {value} (spec.plugins.{plugin}.limits.{limit})")
    }
}
