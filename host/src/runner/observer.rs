//! Keeping the observation up to date from the watches and from the tasks that finish.

use std::{future, pin::pin, sync::Arc};

use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use tokio::{
    sync::Semaphore,
    task::{JoinError, JoinSet, coop::unconstrained},
};

use super::{
    Clients, RunError,
    retry::{patience, say_waiting},
};
use crate::model::{
    Action, Change, ControlRequests, HookPoint, Kind, Moment, Observation, Reply, Task, TaskError, Timestamp,
};

/// The limit on concurrent `Check`, `Rank` and `Rule` tasks. Each plugin call has its own WebAssembly memory.
const MAX_CONCURRENT_PLUGIN_CALLS: usize = 32;
/// The limit on watch events between two decisions, so that a busy cluster cannot starve the planner.
const MAX_CHANGES_PER_BATCH: usize = 4096;

type Finished = (Task, Moment, Result<Reply, TaskError>);

pub struct Observer {
    pub clients: Arc<Clients>,
    pub observed: Observation,
    /// The effects that have succeeded since they were last taken from here.
    pub effects: Vec<Action>,
    /// The latest error of a task that may pass, until it is taken from here.
    pub transient_error: Option<TaskError>,
    changes: BoxStream<'static, Change>,
    /// Updates of the control requests. They are watched only during a run.
    pub requests: BoxStream<'static, ControlRequests>,
    running: JoinSet<Finished>,
    plugin_permits: Arc<Semaphore>,
}

impl Observer {
    /// Starts the watches. The `ignored` kinds appear to have no objects, and need no RBAC permission.
    pub fn new(clients: Clients, ignored: &[Kind]) -> Self {
        let mut observed = Observation::default();
        ignored.iter().for_each(|kind| observed.apply(Change::Listed(*kind, Vec::new()), clients.clock.now()));
        let watched: Vec<Kind> = Kind::ALL.into_iter().filter(|kind| !ignored.contains(kind)).collect();
        for (pool, plugins) in clients.pools.iter().enumerate() {
            observed.soak_watchers.extend(plugins.policies.iter().any(|policy| policy.watches_soaks()).then_some(pool));
            for (position, hook) in plugins.hooks.iter().enumerate() {
                let wanted = HookPoint::ALL.into_iter().filter(|point| hook.wants(*point));
                observed.subscriptions.extend(wanted.map(|point| (pool, position, point)));
            }
        }
        let (changes, plugin_permits) =
            (clients.cluster.watch(&watched), Arc::new(Semaphore::new(MAX_CONCURRENT_PLUGIN_CALLS)));
        let (requests, running) = (stream::pending().boxed(), JoinSet::new());
        Self {
            clients: Arc::new(clients),
            observed,
            effects: Vec::new(),
            transient_error: None,
            changes,
            requests,
            running,
            plugin_permits,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clients.clock.now()
    }

    /// Waits for the first complete view of the cluster. A person is waiting, so only a transient error is retried.
    pub async fn wait_for_cache_sync(&mut self) -> Result<(), RunError> {
        let (began, mut has_said_why) = (self.now(), false);
        while !self.observed.cluster.is_complete() {
            let errors = self.observed.cluster.lost.values();
            let first_due = errors.map(|error| (began + patience(&error.clone().into()), error)).min_by_key(|it| it.0);
            if let Some((_, error)) = first_due.filter(|_| !has_said_why).filter(|(_, error)| error.is_transient()) {
                say_waiting(&error.clone().into());
                has_said_why = true;
            }
            match first_due {
                Some((deadline, error)) if self.now() >= deadline => return Err(error.clone().into()),
                _ => self.next(first_due.map(|(deadline, _)| deadline)).await,
            }
        }
        Ok(())
    }

    /// Starts the tasks that are not running already.
    pub fn start(&mut self, tasks: Vec<Task>) {
        for task in tasks {
            if self.observed.attempts.is_running(&task) {
                continue;
            }
            let started = self.observed.start(&task, self.now());
            let (clients, plugin_permits) = (self.clients.clone(), self.plugin_permits.clone());
            self.running.spawn(async move {
                let needs_permit =
                    matches!(task.action, Action::Check { .. } | Action::Rank { .. } | Action::Rule { .. });
                let _permit = if needs_permit { plugin_permits.acquire().await.ok() } else { None };
                let result = clients.perform(&task.action).await;
                (task, started, result)
            });
        }
    }

    /// Drops every task and its result, as a restart would. The cache of the cluster is kept.
    pub fn forget_tasks(&mut self) {
        self.running = JoinSet::new();
        self.observed.forget_tasks();
    }

    /// Waits for a watch event, a finished task, a control request or `wake_at`, and then applies all that are ready.
    pub async fn next(&mut self, wake_at: Option<Timestamp>) {
        let clock = self.clients.clock;
        let timer = async {
            match wake_at {
                Some(time) => clock.sleep_until(time).await,
                None => future::pending().await,
            }
        };
        tokio::select! {
            biased;
            Some(requests) = self.requests.next() => self.observed.requests = requests,
            Some(finished) = self.running.join_next() => self.finish(finished),
            Some(change) = self.changes.next() => self.observed.apply(change, clock.now()),
            () = timer => {}
        }
        // What is ready at the same moment goes into the same decision.
        tokio::task::yield_now().await;
        self.catch_up();
    }

    /// Awaits `work`, and keeps processing watch events and finished tasks meanwhile.
    pub async fn meanwhile<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                result = &mut work => return result,
                () = self.next(None) => {}
            }
        }
    }

    fn catch_up(&mut self) {
        while let Some(finished) = self.running.try_join_next() {
            self.finish(finished);
        }
        for _ in 0..MAX_CHANGES_PER_BATCH {
            let Some(Some(change)) = unconstrained(self.changes.next()).now_or_never() else { break };
            self.observed.apply(change, self.now());
        }
    }

    fn finish(&mut self, finished: Result<Finished, JoinError>) {
        let (task, started, result) = match finished {
            Ok(finished) => finished,
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        };
        let is_effect = result.is_ok() && task.action.is_effect();
        if let Err(error) = &result {
            tracing::debug!(subject = task.subject.name, verb = ?task.action.verb(), "{error}");
            self.transient_error = error.is_transient().then(|| error.clone());
        }
        self.observed.finish(&task, started, result, self.now());
        self.effects.extend(is_effect.then_some(task.action));
    }
}
