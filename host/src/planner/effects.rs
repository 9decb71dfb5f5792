//! The one sink for all that a decision asks for: tasks, timers, waits and events.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use humantime::format_duration;
use itertools::Itertools;
use uuid::Uuid;

use super::{
    disruptions::Disruptions,
    input::PlanInput,
    time::{Timer, Timers},
};
use crate::{
    model::{
        Action, Activity, Attempt, ClusterView, Context, Event, EventKind, Failure, InFlight, InstanceContext,
        InstanceId, NodeEntry, NodeProgress, Notice, Operation, Pod, PoolContext, PoolKey, PoolName, PoolStatus, Step,
        Subject, SubjectKey, Task, Timestamp, Uid, Verb, Wait,
    },
    spec::PluginUse,
};

pub const DEFAULT_PLUGIN_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// The shortest pause between two calls, however soon a plugin wants to be asked again.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// The pause before a plugin that failed is asked again.
pub const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(5);

/// What the runner is to do and say.
#[derive(Debug, Default)]
pub struct Decision {
    /// To be started once the record is stored. A task that is still wanted is named again in the next decision.
    pub tasks: Vec<Task>,
    /// Calls to hooks that nothing waits for, each with its plugin's name. Each is named only once.
    pub notifications: Vec<(String, Action)>,
    pub events: Vec<Event>,
    /// The pools in scope, control-plane pools first.
    pub pools: Vec<PoolStatus>,
    /// Every pool in scope has ended.
    pub is_final: bool,
    /// A `Cell`, so that a question about the time can schedule the next decision without counting as a change.
    wake_at: Cell<Option<Timestamp>>,
    /// The pods that `tasks` would move.
    moving: HashSet<Uid>,
}

/// Why a step has not finished. `?` passes it up, so the steps after it do not run.
#[derive(Debug)]
pub enum NotDone {
    /// A later decision will go on. What it waits for has been reported with `Effects::wait`.
    Waiting,
    Failed(Failure),
}

pub type StepResult<T = ()> = Result<T, NotDone>;

#[must_use]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadline {
    Running,
    Expired,
}

/// What one pool's `Effects` keep from one decision to the next.
#[derive(Debug, Default)]
pub struct EffectsMemory {
    pub timers: Timers,
    /// The operations that this runner has created. Any other may have been sent by an earlier runner.
    own_operations: HashSet<Uuid>,
}

/// The pool that an `Effects` serves, as plugins and tasks need to know it.
#[derive(Default)]
pub struct PoolScope<'a> {
    /// The pool's position in the file.
    pub index: usize,
    /// `None` for `noderoll drain`, which has no pool.
    pub context: Option<PoolContext>,
    pub policies: Vec<&'a PluginUse>,
    /// The Nodes being retired, in all pools.
    pub in_flight: Vec<(PoolName, Uid)>,
    pub disruptions: Disruptions,
    /// How long the cloud or the API server may take over one request, with all its retries.
    pub api_timeout: Duration,
    /// The least time between two polls of one of the provider's operations.
    pub poll_interval: Duration,
    /// How long after a write has been sent a listing must show it.
    pub lag: Duration,
    /// When this runner made its first decision.
    pub run_started_at: Timestamp,
}

/// Collects what one pool asks for in one decision.
pub struct Effects<'a> {
    pub input: PlanInput<'a>,
    pub scope: PoolScope<'a>,
    decision: &'a mut Decision,
    memory: &'a mut EffectsMemory,
    waits: Vec<Wait>,
    nodes: BTreeMap<InstanceId, NodeProgress>,
    deadline: Option<Timestamp>,
}

impl Decision {
    /// When to decide again even if nothing happens.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at.get()
    }

    pub(super) fn wake_by(&self, time: Timestamp) {
        self.wake_at.set(Some(self.wake_at().map_or(time, |earlier| earlier.min(time))));
    }
}

impl From<Failure> for NotDone {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Deadline {
    pub fn is_expired(self) -> bool {
        self == Self::Expired
    }
}

/// Tasks.
impl<'a> Effects<'a> {
    pub fn new(
        input: PlanInput<'a>,
        scope: PoolScope<'a>,
        memory: &'a mut EffectsMemory,
        decision: &'a mut Decision,
    ) -> Self {
        Self { input, scope, decision, memory, waits: Vec::new(), nodes: BTreeMap::new(), deadline: None }
    }

    fn pool_key(&self) -> PoolKey<'_> {
        PoolKey { index: self.scope.index, name: self.scope.context.as_ref().map_or("", |pool| &pool.name) }
    }

    pub fn cluster(&self) -> &'a ClusterView {
        self.input.cluster()
    }

    /// The tries so far at one task.
    pub fn attempt(&self, subject: Subject, verb: Verb) -> &'a Attempt {
        self.input.observed.attempts.get(self.pool_key(), subject, verb)
    }

    /// Asks for a task. `basis` is what the task rests on, such as a resource version, and comes back with its result.
    pub fn start(&mut self, subject: Subject, basis: impl Into<String>, action: Action) {
        self.decision.tasks.push(Task { subject: subject.key(self.pool_key()), basis: basis.into(), action });
    }

    /// Asks for a task unless it is running or backing off.
    pub fn start_if_due(&mut self, subject: Subject, action: Action) {
        if self.is_due(self.attempt(subject, action.verb())) {
            self.start(subject, "", action);
        }
    }

    /// Asks for a pod's eviction or deletion. The rest of this decision counts the pod as moving.
    pub fn move_pod(&mut self, pod: &Pod, basis: &str, action: Action) {
        self.decision.moving.insert(pod.metadata.uid.clone());
        self.start(Subject::Object(&pod.metadata.uid), basis, action);
    }

    pub fn is_moving(&self, pod: &Pod) -> bool {
        self.decision.moving.contains(&pod.metadata.uid)
    }

    /// Asks for a call to a hook that nothing waits for.
    pub fn notify(&mut self, plugin: &PluginUse, action: Action) {
        self.decision.notifications.push((plugin.plugin.clone(), action));
    }

    /// Creates the ID of a write. The record must hold it before the write is sent.
    pub fn new_operation(&mut self) -> Operation {
        let name = format!("{} {}", self.pool_key().name, self.memory.own_operations.len());
        let id = Uuid::new_v5(&self.input.intent.run, name.as_bytes());
        self.memory.own_operations.insert(id);
        Operation::new(id)
    }

    pub fn is_own_operation(&self, operation: &Operation) -> bool {
        self.memory.own_operations.contains(&operation.id)
    }

    /// What a plugin is told when it is asked about a node, or about the whole pool.
    pub fn plugin_context(&self, entry: Option<&NodeEntry>, instance: Option<InstanceContext>) -> Context {
        let cluster = self.cluster();
        let node = entry.map(|entry| &entry.node);
        let pods_on = |name: &str| cluster.pods_on(name).cloned().collect();
        let others = self.scope.in_flight.iter().filter(|(_, uid)| node.is_none_or(|node| node.metadata.uid != *uid));
        let in_flight = others.filter_map(|(pool, uid)| {
            let node = cluster.node(uid)?.node.clone();
            Some(InFlight { pool: pool.clone(), pods: pods_on(node.name()), node })
        });
        Context {
            now: self.input.now,
            rollout: self.input.rollout.metadata.name.clone(),
            activity: match self.scope.context {
                None => Activity::Drain,
                Some(_) if self.input.intent.is_rolling_back() => Activity::Rollback,
                Some(_) => Activity::Rollout,
            },
            pool: self.scope.context.clone(),
            instance,
            node: node.cloned(),
            pods: node.map(|node| pods_on(node.name())).unwrap_or_default(),
            daemon_sets: node.iter().flat_map(|node| cluster.daemon_sets_for(node)).map(|it| it.id.clone()).collect(),
            in_flight: in_flight.collect(),
        }
    }
}

/// Time.
impl Effects<'_> {
    /// Whether that time has come. If not, there is another decision when it does.
    pub fn has_reached(&self, time: Timestamp) -> bool {
        if time > self.input.now {
            self.decision.wake_by(time);
        }
        time <= self.input.now
    }

    /// Whether so long has passed since the task's last try ended.
    pub fn has_paused(&self, attempt: &Attempt, pause: Duration) -> bool {
        attempt.last.as_ref().is_none_or(|last| self.has_reached(last.finished.time + pause.max(SHORTEST_PAUSE)))
    }

    /// Whether a task is neither running nor backing off.
    pub fn is_due(&self, attempt: &Attempt) -> bool {
        !attempt.running && attempt.not_before().is_none_or(|time| self.has_reached(time))
    }

    /// Asks for another decision at once, because this one has changed something that its earlier steps went by.
    pub fn decide_again(&mut self) {
        self.decision.wake_by(self.input.now);
    }

    /// Keeps a timer running through this decision, and returns how long it has run.
    pub fn run_timer(&mut self, timer: Timer, subject: Subject) -> Duration {
        self.memory.timers.run(timer, subject.key(self.pool_key()), self.input.now)
    }

    /// Returns how long a timer has run, if it exists, without keeping it running.
    pub fn read_timer(&self, timer: Timer, subject: Subject) -> Option<Duration> {
        self.memory.timers.read(timer, subject.key(self.pool_key()), self.input.now)
    }

    pub fn reset_timer(&mut self, timer: Timer, subject: Subject) {
        self.memory.timers.reset(timer, subject.key(self.pool_key()));
    }

    /// Ends the decision for the timers. See `Timers::sweep`.
    pub fn sweep_timers(&mut self, is_cumulative: impl Fn(Timer, &SubjectKey) -> bool) {
        self.memory.timers.sweep(self.input.now, is_cumulative);
    }

    /// Keeps a timer running through this decision, against a limit.
    pub fn run_deadline(&mut self, timer: Timer, subject: Subject, limit: Duration) -> Deadline {
        let left = limit.saturating_sub(self.run_timer(timer, subject));
        if timer.ends_in_a_failure() {
            self.deadline = self.deadline.into_iter().chain([self.input.now + left]).min();
        }
        if self.has_reached(self.input.now + left) { Deadline::Expired } else { Deadline::Running }
    }

    /// When the first of the waits in this decision times out.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.deadline
    }

    /// Returns the wait until its deadline expires, and then a failure that names it.
    pub fn wait_or_time_out(
        &mut self,
        timer: Timer,
        subject: Subject,
        limit: Duration,
        step: Step,
        wait: Wait,
    ) -> Result<Wait, Failure> {
        match self.run_deadline(timer, subject, limit) {
            Deadline::Running => Ok(wait),
            Deadline::Expired => Err(timed_out(step, limit, &[wait])),
        }
    }

    /// Like `wait_or_time_out`, for a request to the cloud or the API server.
    pub fn wait_for_task(&mut self, verb: Verb, subject: Subject, step: Step, wait: Wait) -> Result<Wait, Failure> {
        self.wait_or_time_out(Timer::Task(verb), subject, self.scope.api_timeout, step, wait)
    }

    /// Like `wait_or_time_out`, for a policy or a hook, with the `timeout` that the file gives it.
    pub fn wait_for_plugin(
        &mut self,
        timer: Timer,
        subject: Subject,
        plugin: &PluginUse,
        step: Step,
        wait: Wait,
    ) -> Result<Wait, Failure> {
        let limit = plugin.timeout.unwrap_or(DEFAULT_PLUGIN_TIMEOUT);
        let remedy =
            || format!("fix the cause and run again; if it only needs time, give {} a longer `timeout`", plugin.plugin);
        self.wait_or_time_out(timer, subject, limit, step, wait).map_err(|failure| failure.remedy(remedy()))
    }
}

/// What the user is told.
impl Effects<'_> {
    /// Reports something that the pool waits for.
    pub fn wait(&mut self, wait: Wait) {
        if !self.waits.contains(&wait) {
            self.waits.push(wait);
        }
    }

    pub fn wait_for_all(&mut self, waits: impl IntoIterator<Item = Wait>) {
        waits.into_iter().for_each(|wait| self.wait(wait));
    }

    /// Reports a wait, and ends the step with it.
    pub fn block<T>(&mut self, wait: Wait) -> StepResult<T> {
        self.wait(wait);
        Err(NotDone::Waiting)
    }

    /// Ends the step with the wait, if there is one.
    pub fn block_if(&mut self, wait: Option<Wait>) -> StepResult {
        wait.map_or(Ok(()), |wait| self.block(wait))
    }

    /// What the pool has reported so far in this decision.
    pub fn waits(&self) -> &[Wait] {
        &self.waits
    }

    /// Reports the step that a node is at, and what it waits for. `name` is its instance's ID if it has no Node.
    pub fn show_node(&mut self, instance: &InstanceId, name: &str, step: Step, waiting: Vec<Wait>) {
        let node = (*instance != name).then(|| name.to_owned());
        self.nodes.insert(instance.clone(), NodeProgress { node, instance: instance.clone(), step, waiting });
    }

    pub fn shown_nodes(&self) -> impl Iterator<Item = &NodeProgress> {
        self.nodes.values()
    }

    /// Emits an event about the pool, or about the node with this name.
    pub fn emit(&mut self, node: Option<&str>, what: EventKind) {
        self.emit_about(None, node, what);
    }

    /// Emits an event about an instance that the pool may no longer list.
    pub fn emit_about(&mut self, instance: Option<&InstanceId>, node: Option<&str>, what: EventKind) {
        let pool = self.scope.context.as_ref().map(|pool| pool.name.clone());
        let (node, instance) = (node.map(str::to_owned), instance.cloned());
        self.decision.events.push(Event { pool, node, instance, ..Event::new(self.input.now, what) });
    }

    pub fn notice(&mut self, code: Notice, node: Option<&str>, message: String) {
        self.emit(node, EventKind::Notice { code, message });
    }
}

/// Lets the steps after this one run even if it waits, and passes only a failure on.
pub fn ignore_waiting(result: StepResult) -> Result<(), Failure> {
    match result {
        Err(NotDone::Failed(failure)) => Err(failure),
        Ok(()) | Err(NotDone::Waiting) => Ok(()),
    }
}

/// Returns whether a step is done, for a caller that goes on either way. A failure is passed on.
pub fn is_done(result: StepResult) -> Result<bool, Failure> {
    let is_done = result.is_ok();
    ignore_waiting(result).map(|()| is_done)
}

/// Ends a step that is not done yet, and has nothing to add to the waits that have been reported.
pub fn done_if(is_done: bool) -> StepResult {
    if is_done { Ok(()) } else { Err(NotDone::Waiting) }
}

pub fn timed_out(step: Step, limit: Duration, waits: &[Wait]) -> Failure {
    const NAMED: usize = 5;
    let texts = waits.iter().map(Wait::to_string).unique().collect_vec();
    let mut named = texts.iter().take(NAMED).cloned().collect_vec();
    named.extend(texts.len().checked_sub(NAMED).filter(|more| *more > 0).map(|more| format!("{more} more")));
    Failure::new(step, format!("waited {} for {}", format_duration(limit), named.join("; and for ")))
}

/// Returns the wait for a retry if the task's last try has failed, and a failure once its error is permanent.
pub fn retry_wait(attempt: &Attempt, step: Step, what: &str) -> Result<Option<Wait>, Failure> {
    match attempt.permanent_error() {
        Some(error) => Err(Failure::new(step, format!("{what} failed: {error}"))),
        None => Ok(attempt.error().map(|error| Wait::Retry { what: what.to_owned(), error: error.to_string() })),
    }
}
