//! Runs a rollout: it watches the cluster, asks the planner, stores the record and starts the tasks. It decides
//! nothing.

mod announcer;
mod control;
mod drainer;
mod emitter;
mod error;
mod history_recorder;
mod lease;
mod notifier;
mod observer;
mod perform;
mod previous_target;
mod progress_clock;
mod retry;
mod roll;
mod rollback_provider;
mod store;
mod suspension;
mod wave_soak;
mod workload_tracker;

use std::{collections::BTreeMap, task::Poll, time::Duration};

use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use uuid::Uuid;

use self::{
    announcer::Announcer,
    emitter::EventEmitter,
    history_recorder::HistoryRecorder,
    notifier::Notifier,
    observer::Observer,
    retry::{RETRY_FOR, say_waiting},
    roll::{End, Loop, State},
    store::RecordStore,
    suspension::{Suspended, unless_suspended},
};
use crate::{
    model::{
        ControlRequests, EarlierListings, Failure, Handover, History, Notice, Observation, Plan, PoolName, PoolStatus,
        Record, StoredFile, Timestamp,
    },
    planner::{self, Direction, Intent, PlanInput, PreflightRequest, Reads, WaveSoak},
    spec::Rollout,
};

pub use control::{Resumed, RolloutControl};
pub use drainer::{Drainer, DryRun};
pub use emitter::EventSink;
pub use error::RunError;
pub use lease::{FreeLease, HeldLease, LeaseCandidate};
pub use perform::Clients;

const POLL_EVERY: Duration = Duration::from_secs(1);
/// The timeout for each of the writes at the end of a run.
const FINAL_WRITE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Runner {
    rollout: Rollout,
    intent: Intent,
    /// The clients for the file's targets. During a rollback, the observer's clients use the previous targets.
    clients: Clients,
    observer: Observer,
    candidate: LeaseCandidate,
    control: RolloutControl,
    /// How each pool's new nodes differ, by the last plan.
    differences: BTreeMap<PoolName, Vec<String>>,
    file: Option<StoredFile>,
}

impl Runner {
    /// `holder` names this process in the Lease, and is unique to it.
    pub fn new(rollout: Rollout, intent: Intent, clients: Clients, holder: String) -> Self {
        let intent = Intent { state_namespace: clients.cluster.namespace(), ..intent };
        let (cluster, name) = (&clients.cluster, &rollout.metadata.name);
        let candidate = LeaseCandidate {
            leases: cluster.clone(),
            clock: clients.clock,
            fence: clients.fence.clone(),
            namespace: cluster.namespace(),
            rollout: name.clone(),
            holder,
        };
        let control = RolloutControl { cluster: cluster.clone(), rollout: name.clone() };
        let observer = Observer::new(clients.clone(), &[]);
        Self { rollout, intent, clients, observer, candidate, control, differences: BTreeMap::new(), file: None }
    }

    /// Has a run keep this in the cluster, so that it can be aborted or rolled back by someone who lacks the file.
    pub fn storing(self, file: StoredFile) -> Self {
        Self { file: Some(file), ..self }
    }

    pub fn intent(&self) -> &Intent {
        &self.intent
    }

    /// Takes all other pools out of scope.
    pub fn narrow_to(&mut self, pools: Vec<PoolName>) {
        self.intent.pools = pools;
    }

    /// What the last plan was made from.
    pub fn observed(&self) -> &Observation {
        &self.observer.observed
    }

    pub fn clients(&self) -> &Clients {
        &self.clients
    }

    pub fn now(&self) -> Timestamp {
        self.observer.now()
    }

    pub fn control(&self) -> &RolloutControl {
        &self.control
    }

    /// Waits until the Lease is free, and fails if another runner is alive. It writes nothing.
    pub async fn await_free_lease(&mut self, on_wait: impl FnOnce(&str)) -> Result<FreeLease, RunError> {
        self.observer.meanwhile(self.candidate.await_free_lease(on_wait)).await
    }

    /// Whether an unfinished pool was last run with a different rollout file.
    pub async fn has_another_file(&self) -> Result<bool, RunError> {
        let record = self.control.record().await?;
        Ok(!record.pools.is_empty() && record.file_digest != self.intent.file_digest)
    }

    /// Asks a live runner to stop as it would on a signal, and waits until it has.
    pub async fn take_over(&mut self, from: &str, purpose: &str) -> Result<FreeLease, RunError> {
        let (to, purpose) = (self.candidate.holder.clone(), purpose.to_owned());
        let handover = Handover { from: from.to_owned(), to, purpose };
        let free_lease = async {
            self.control.update_requests(|requests| requests.handover = Some(handover.clone())).await?;
            self.candidate.await_release(from).await
        };
        self.observer.meanwhile(free_lease).await
    }

    /// Waits until the record or the control requests have changed, or for `limit`. Then drops all task results, so
    /// that the next plan reads everything again.
    pub async fn await_change(&mut self, limit: Duration) -> Result<(), RunError> {
        let state = async || Ok::<_, RunError>((self.control.record().await?, self.control.requests().await?));
        let change = async {
            let (since, known) = (Instant::now(), state().await?);
            while since.elapsed() < limit && state().await? == known {
                sleep(POLL_EVERY).await;
            }
            Ok::<_, RunError>(())
        };
        self.observer.meanwhile(change).await?;
        self.observer.forget_tasks();
        Ok(())
    }

    /// Awaits `work`, and keeps processing watch events meanwhile.
    pub async fn meanwhile<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.observer.meanwhile(work).await
    }

    /// Returns the rollout's status and, with `foresee`, the results of the preflight checks. It writes nothing.
    /// A later `roll` keeps to the groups and templates in this plan.
    pub async fn plan(&mut self, foresee: bool) -> Result<Plan, RunError> {
        let mut record = self.open_store().await?.record;
        let Direction { rollout, intent } = self.set_direction(&self.intent.clone(), &mut record).await?;
        self.observer.observed.requests = self.observer.meanwhile(self.control.requests()).await?;
        let request = PreflightRequest { foresee, cluster: self.observer.clients.cluster.name() };
        loop {
            self.observer.wait_for_cache_sync().await?;
            let (observed, now) = (&self.observer.observed, self.observer.now());
            let input = PlanInput { rollout: &rollout, intent: &intent, observed, now };
            let mut reads = Reads::default();
            if let Poll::Ready(plan) = planner::preflight(input, &record, &request, &mut reads) {
                let mut plan = plan?;
                self.intent.agreed = Some(plan.templates());
                self.differences =
                    plan.pools.iter().map(|it| (it.status.name.clone(), it.differences.clone())).collect();
                if !record.pools.is_empty()
                    && let Ok(Some(history)) = self.control.history().await
                {
                    plan.pools.iter_mut().for_each(|pool| history_recorder::complete(&history, &mut pool.status));
                }
                return Ok(plan);
            }
            self.observer.transient_error.take().inspect(say_waiting);
            self.observer.start(reads.tasks);
            self.observer.next(reads.wake_at).await;
        }
    }

    /// Watches the cluster through the soak of its wave. Returns the reason if it does not stay healthy.
    pub async fn soak(&mut self, soak: WaveSoak, sink: &mut dyn EventSink) -> Result<Option<Failure>, RunError> {
        let record = self.open_store().await?.record;
        wave_soak::watch(soak, &self.rollout, &record, &mut self.observer, sink).await
    }

    /// Takes the Lease and works towards the intent's goal, until every pool has ended or `stop` resolves.
    pub async fn roll(
        mut self,
        free_lease: FreeLease,
        wind_down_at: Option<Timestamp>,
        stop: impl Future<Output = ()>,
        sink: &mut dyn EventSink,
    ) -> Result<(Vec<PoolStatus>, History), RunError> {
        let mut stop = std::pin::pin!(stop);
        let mut held_lease = tokio::select! {
            biased;
            () = &mut stop => return Err(RunError::Interrupted),
            held_lease = self.observer.meanwhile(self.candidate.clone().acquire(free_lease)) => held_lease?,
        };
        let opening = HistoryRecorder::open(self.observer.clients.clone(), &self.control.rollout, sink);
        let mut history_recorder = tokio::select! {
            biased;
            lost = held_lease.lost() => return Err(lost),
            opened = self.observer.meanwhile(opening) => opened,
        };
        let cluster = self.clients.cluster.name().to_string();
        history_recorder.history.add_run(cluster, &self.candidate.holder, &self.differences);
        let (mut emitter, mut store) = (EventEmitter::new(&mut history_recorder), None);
        let lease_recreated = held_lease.recreated.clone();
        let outcome = tokio::select! {
            biased;
            () = stop => Err(RunError::Interrupted),
            lost = held_lease.lost() => Err(lost),
            outcome = self.work(&mut store, wind_down_at, &mut emitter, &lease_recreated) => outcome,
        };
        let outcome = match outcome {
            // The writer is probably a new Lease holder, and the next renewal will show that.
            Err(RunError::RecordConflict) => {
                Err(timeout(RETRY_FOR, held_lease.lost()).await.unwrap_or(RunError::RecordConflict))
            }
            outcome => outcome,
        };
        self.observer.forget_tasks();
        let is_cut_short = matches!(
            outcome,
            Err(RunError::Interrupted
                | RunError::HandedOver { .. }
                | RunError::AskedToStop(_)
                | RunError::FleetEnded(_))
        );
        if let Some(store) = store.as_mut().filter(|it| is_cut_short && it.is_dirty()) {
            // Without this write the next run would work the same out from what it finds.
            let _ = timeout(FINAL_WRITE_TIMEOUT, store.store()).await;
        }
        if self.observer.observed.requests.pause.is_some()
            && outcome.as_ref().is_ok_and(|pools| self.intent.ends_the_rollout(pools))
        {
            let _ = timeout(FINAL_WRITE_TIMEOUT, self.control.update_requests(ControlRequests::end_pause)).await;
        }
        let _ = timeout(FINAL_WRITE_TIMEOUT, history_recorder.close()).await;
        let _ = timeout(FINAL_WRITE_TIMEOUT, held_lease.release()).await;
        outcome.map(|pools| (pools, history_recorder.history))
    }

    async fn work(
        &mut self,
        store: &mut Option<RecordStore>,
        wind_down_at: Option<Timestamp>,
        emitter: &mut EventEmitter<'_>,
        lease_recreated: &Notify,
    ) -> Result<Vec<PoolStatus>, RunError> {
        self.observer.requests = self.control.follow();
        let start = |requests: &mut ControlRequests| {
            self.intent.on_run_start(requests);
            requests.clone()
        };
        self.observer.observed.requests = self.observer.meanwhile(self.control.update_requests(start)).await?;
        if let Some(file) = &self.file
            && let Err(error) = self.observer.meanwhile(self.control.store_file(file)).await
        {
            tracing::info!("once this run has ended, `abort` and `rollback` will need the file: {error}");
        }
        let mut announcer = Announcer::new(self.clients.cluster.name().context);
        let (mut asked, mut notifier, mut results) = (self.intent.clone(), Notifier::default(), Vec::new());
        loop {
            // Earlier listings may predate another runner's writes, or be for another target.
            self.observer.forget_tasks();
            let store = store.insert(self.open_store().await?);
            let Direction { rollout, intent } = self.set_direction(&asked, &mut store.record).await?;
            let earlier = rollout.spec.pools.iter().map(|pool| EarlierListings::of(&store.record, &pool.name));
            self.observer.observed.earlier_listings = earlier.enumerate().collect();
            self.observer.wait_for_cache_sync().await?;
            let mut run = Loop {
                rollout: &rollout,
                intent,
                holder: &self.candidate.holder,
                wind_down_at,
                observer: &mut self.observer,
                store,
                emitter,
                notifier: &mut notifier,
                announcer: &mut announcer,
                lease_recreated,
                state: State::default(),
            };
            let (end, pools) = (unless_suspended(self.clients.clock, run.run()).await, run.state.pools);
            // The next loop has its own operations.
            asked.run = Uuid::new_v5(&asked.run, b"next");
            let end = match end {
                Ok(end) => end?,
                Err(Suspended(time)) => {
                    let time = humantime::format_duration(Duration::from_secs(time.as_secs()));
                    let message = format!("this process was suspended for {time}; it continues as after a restart");
                    emitter.notice(self.observer.now(), Notice::Suspended, message);
                    results.extend(asked.leave_ended_pools(pools));
                    self.reconnect().await?;
                    End::Reread
                }
            };
            match end {
                End::Reread => notifier.queued.clear(),
                End::RollbackStarted(pools) => {
                    results.extend(Direction::reverse(&rollout, &mut asked, &store.record, pools))
                }
                End::Done(pools) => {
                    let (pools, observed, now) = ([results, pools].concat(), &self.observer.observed, self.now());
                    notifier.queued.extend(
                        announcer.on_end(PlanInput { rollout: &rollout, intent: &asked, observed, now }, &pools),
                    );
                    notifier.send(&self.observer.clients);
                    let notes = notifier.finish().await;
                    notes.into_iter().for_each(|note| emitter.notice(self.observer.now(), Notice::HookFailed, note));
                    return Ok(pools);
                }
            }
        }
    }

    /// Waits until the Lease has been renewed, which shows that the network is back, and opens the watches afresh.
    async fn reconnect(&mut self) -> Result<(), RunError> {
        self.observer.forget_tasks();
        let (began, limit) = (Instant::now(), planner::longest_api_server_outage(&self.rollout));
        while !self.clients.fence.is_open() {
            if began.elapsed() > limit {
                let error = "the Lease could not be renewed".to_owned();
                return Err(RunError::ApiServerTimeout { limit: limit.into(), error });
            }
            sleep(POLL_EVERY).await;
        }
        self.observer = Observer::new(self.clients.clone(), &[]);
        self.observer.requests = self.control.follow();
        self.observer.observed.requests = self.observer.meanwhile(self.control.requests()).await?;
        Ok(())
    }

    /// Works out whether the run goes forward or back, and sends all later tasks to the providers for that direction.
    async fn set_direction(&mut self, intent: &Intent, record: &mut Record) -> Result<Direction, RunError> {
        let mut direction = Direction::of(&self.rollout, intent, record);
        let clients = rollback_provider::clients_for(&mut direction, &self.clients, record);
        self.observer.clients = self.observer.meanwhile(clients).await?.into();
        Ok(direction)
    }

    async fn open_store(&mut self) -> Result<RecordStore, RunError> {
        let LeaseCandidate { rollout, holder, .. } = &self.candidate;
        self.observer.meanwhile(RecordStore::open(self.clients.cluster.clone(), rollout, holder)).await
    }
}
