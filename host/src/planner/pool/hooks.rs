//! Calling hooks. One that blocks is called until it is done. One that does not is handed to the runner once.
//!
//! Each function returns what it waits for, or `None` once all hooks at that point are done.

use super::handle::PoolMut;
use crate::{
    model::{
        Action, Failure, HookEvent, HookPoint, HookRun, InstanceContext, InstanceId, NodeEntry, Operation, Retirement,
        Step, Subject, Verb, Wait,
    },
    planner::{
        cloud_write::{WriteRules, WriteState},
        effects::Effects,
        mark::Mark,
        time::Timer,
        view::{Member, hook_points},
    },
};

/// One point in the life of a pool or a node.
struct Call<'c> {
    point: HookPoint,
    step: Step,
    message: String,
    entry: Option<&'c NodeEntry>,
    instance: Option<InstanceContext>,
}

/// `news` ends the sentence that begins with the pool's name.
pub fn call_for_pool(
    pool: &mut PoolMut,
    effects: &mut Effects,
    point: HookPoint,
    step: Step,
    news: &str,
) -> Result<Option<Wait>, Failure> {
    Call { point, step, message: format!("pool {} {news}", pool.name), entry: None, instance: None }.run(pool, effects)
}

pub fn call_for_node(
    pool: &mut PoolMut,
    effects: &mut Effects,
    point: HookPoint,
    member: &Member,
) -> Result<Option<Wait>, Failure> {
    let (step, news) = match point {
        HookPoint::NodeReady => (Step::Validate, "is ready"),
        HookPoint::BeforeDrain => (Step::Drain, "is about to be drained"),
        HookPoint::AfterDrain => (Step::Drain, "is drained"),
        _ => (Step::Restore, "is back in service"),
    };
    let message = format!("node {} {news}", member.name());
    Call { point, step, message, entry: member.entry, instance: Some(member.context()) }.run(pool, effects)
}

/// Calls the `node-removed` hooks, for an instance that is no longer listed.
pub fn call_for_removed(
    pool: &mut PoolMut,
    effects: &mut Effects,
    id: &InstanceId,
    retirement: &Retirement,
) -> Result<Option<Wait>, Failure> {
    let message = format!("node {} was removed", retirement.node_name().unwrap_or(id));
    let instance =
        Some(InstanceContext { id: id.clone(), group: retirement.group.clone(), zone: None, outdated: None });
    Call { point: HookPoint::NodeRemoved, step: Step::Remove, message, entry: None, instance }.run(pool, effects)
}

pub fn forget_calls_for(pool: &mut PoolMut, instance: &InstanceId) {
    pool.record.hooks.retain(|key, _| hook_points::instance_in(key) != *instance);
}

/// Drops the `node-ready` calls that a Node's own mark remembers by now, so that the record does not grow.
pub fn forget_ready_calls(pool: &mut PoolMut) {
    let observed = pool.observed;
    let is_needed =
        |key: &str| observed.member(&hook_points::instance_in(key)).is_some_and(|it| !it.has_mark(Mark::ReadyHookDone));
    pool.record.hooks.retain(|key, _| !hook_points::is_at(key, HookPoint::NodeReady) || is_needed(key));
}

impl Call<'_> {
    /// Hooks run one after another, in the file's order.
    fn run(&self, pool: &mut PoolMut, effects: &mut Effects) -> Result<Option<Wait>, Failure> {
        let (point, instance) = (self.point, self.instance.as_ref().map(|instance| &instance.id));
        let subject = instance.map_or(Subject::Pool, Subject::Instance);
        for (hook, plugin) in hook_points::hooks_at(pool.view(), point) {
            let key = hook_points::key(point, instance, hook);
            let mut operation = match pool.record.hooks.get(&key) {
                Some(HookRun::Done) => continue,
                Some(HookRun::Running(operation)) => operation.clone(),
                None => effects.new_operation(),
            };
            let attempt = effects.attempt(subject, Verb::Hook(point, hook));
            let is_done = matches!(WriteRules::IDEMPOTENT.state(attempt, &mut operation, None), WriteState::Done(_));
            if plugin.blocking == Some(false) {
                effects.notify(plugin, self.action(effects, hook, &operation));
            }
            if plugin.blocking == Some(false) || is_done {
                pool.record.hooks.insert(key, HookRun::Done);
                continue;
            }
            if effects.is_due(attempt) {
                effects.start(subject, operation.id.to_string(), self.action(effects, hook, &operation));
            }
            pool.record.hooks.insert(key, HookRun::Running(operation));
            if let Some(error) = attempt.permanent_error() {
                return Err(Failure::new(self.step, format!("hook {} failed at {point}: {error}", plugin.plugin)));
            }
            let detail =
                attempt.pending().map(|later| later.reason.clone()).or(attempt.error().map(ToString::to_string));
            let wait =
                Wait::Hook { plugin: plugin.plugin.clone(), point, detail: detail.unwrap_or("called".to_owned()) };
            return effects.wait_for_plugin(Timer::Hook(point, hook), subject, plugin, self.step, wait).map(Some);
        }
        Ok(None)
    }

    fn action(&self, effects: &Effects, hook: usize, operation: &Operation) -> Action {
        let context = effects.plugin_context(self.entry, self.instance.clone());
        let event = HookEvent { point: self.point, message: self.message.clone(), context, overview: None };
        Action::Hook { pool: effects.scope.index, hook, event, operation: operation.clone() }
    }
}
