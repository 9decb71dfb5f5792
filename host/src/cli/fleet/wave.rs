//! Rolling the clusters of one wave, once it is approved.

use std::{pin::pin, sync::Arc};

use futures::{StreamExt, future::ready, stream};
use humantime::format_duration;
use itertools::Itertools;
use tokio::time::{sleep, timeout};

use super::{
    clusters::{Cluster, REQUESTS_AT_ONCE},
    loader::{Loader, Purpose},
    plan::Planned,
    rollout::{ActiveRollout, POLL_INTERVAL},
    soak::Soak,
    trouble::{Trouble, WatchedOutput},
};
use crate::{
    cli::{
        exit::{Code, Exit},
        run::{ExpectedPlan, RunOptions},
        setup::Setup,
        view::fleet::{FleetEvent, FleetOutput},
    },
    model::{ClusterTarget, ControlRequests, Pause, Plan, Stage},
    planner::{self, Goal, Intent, fleet::revisions},
    plugin::{Credentials, Pins},
    spec::{Wave, printable},
};

const TARGET_CHANGED_HINT: &str = "the same command begins again at the first wave, with the new target";
const MAX_CAUSE_LENGTH: usize = 1000;

pub struct WaveRun<'a> {
    active: &'a ActiveRollout<'a>,
    loader: &'a Loader,
    planned: &'a Planned,
    output: &'a FleetOutput,
    position: usize,
    wave: &'a Wave,
    trouble: Arc<Trouble>,
    retry: bool,
    /// The clusters that have work, those that an earlier run has begun first.
    to_roll: Vec<&'a Cluster>,
    up_to_date: Vec<&'a Cluster>,
}

impl<'a> WaveRun<'a> {
    pub fn new(
        active: &'a ActiveRollout<'a>,
        loader: &'a Loader,
        planned: &'a Planned,
        position: usize,
        retry: bool,
        output: &'a FleetOutput,
    ) -> Self {
        let clusters = active.clusters.of_wave(position).zip(&planned.plan.waves[position].clusters);
        let (to_roll, up_to_date) = clusters
            .sorted_by_key(|(_, plan)| (!matches!(plan.stage, Stage::Failed { .. }), !plan.unfinished))
            .partition_map(
                |(it, plan)| if plan.has_work { itertools::Either::Left(it) } else { itertools::Either::Right(it) },
            );
        Self {
            active,
            loader,
            planned,
            output,
            position,
            trouble: Arc::default(),
            wave: &active.clusters.fleet.waves[position],
            retry,
            to_roll,
            up_to_date,
        }
    }

    pub fn has_work(&self) -> bool {
        !self.to_roll.is_empty()
    }

    /// Corrects each stage that the plan contradicts, so that `status` and `approve` see what this runner does.
    pub async fn mark_clusters(&self) -> Result<(), Exit> {
        for cluster in self.up_to_date.iter().filter(|it| !self.active.stage(it).is_rolled()) {
            self.active.set_stage(cluster, Stage::UpToDate).await?;
        }
        for cluster in self.to_roll.iter().filter(|it| self.active.stage(it).is_rolled()) {
            self.active.set_stage(cluster, Stage::Pending).await?;
        }
        Ok(())
    }

    /// Waits until each cluster that has work holds an approval. Returns whether it had to wait.
    pub async fn await_approval(&self) -> Result<bool, Exit> {
        let is_missing = |it: &&&Cluster| self.wave.approval && self.planned.states[it.position].approval.is_none();
        let missing = self.to_roll.iter().filter(is_missing).collect_vec();
        if missing.is_empty() {
            return Ok(false);
        }
        self.output.about_wave(&self.wave.name, &FleetEvent::WaveAwaitingApproval);
        let mut by = String::new();
        for cluster in missing {
            let approval = |requests: ControlRequests| {
                requests.fleet.filter(|it| it.rollout.is_same_as(&self.active.rollout))?.approval
            };
            by = self.poll(cluster, "`noderoll approve`", approval).await?.by;
        }
        self.output.about_wave(&self.wave.name, &FleetEvent::WaveApproved { by });
        Ok(true)
    }

    /// Waits until no cluster of an earlier wave is paused. Returns whether it had to wait.
    ///
    /// Someone who is on call for one cluster can thus stop the fleet, without its file or the other clusters.
    pub async fn await_earlier_waves(&self) -> Result<bool, Exit> {
        let mut has_waited = false;
        while let Some((position, cluster, pause)) = self.find_earlier_pause().await {
            let wave = &self.active.clusters.fleet.waves[position].name;
            self.output.about_cluster(wave, &cluster.name, &FleetEvent::ClusterPaused { by: pause.by });
            self.poll(cluster, "`noderoll resume`", |requests| requests.pause.is_none().then_some(())).await?;
            has_waited = true;
        }
        Ok(has_waited)
    }

    /// A cluster that cannot be reached does not count as paused. The previous wave's check fails for it.
    async fn find_earlier_pause(&self) -> Option<(usize, &'a Cluster, Pause)> {
        let earlier = (0..self.position).flat_map(|wave| self.active.clusters.of_wave(wave).map(move |it| (wave, it)));
        let read = async |(wave, cluster): (usize, &'a Cluster)| {
            Some((wave, cluster, cluster.control().await.ok()?.requests().await.ok()?.pause?))
        };
        pin!(stream::iter(earlier).map(read).buffered(REQUESTS_AT_ONCE).filter_map(ready)).next().await
    }

    /// Reads the cluster's control requests until `find` has an answer, for up to its `pauseTimeout`.
    async fn poll<T>(
        &self,
        cluster: &Cluster,
        what: &str,
        find: impl Fn(ControlRequests) -> Option<T>,
    ) -> Result<T, Exit> {
        let (control, limit) = (cluster.control().await?, cluster.file.rollout.spec.pause_timeout_or_default());
        let found = async {
            loop {
                if let Some(found) = control.requests().await.ok().and_then(&find) {
                    return found;
                }
                sleep(POLL_INTERVAL).await;
            }
        };
        let timed_out = |_| {
            Exit::new(Code::Failed, format!("wave {} has waited {} for {what}", self.wave.name, format_duration(limit)))
                .advise("the same command continues from here; `pauseTimeout` in the rollout file sets the limit")
        };
        self.active.unless_stopped(async { timeout(limit, found).await.map_err(timed_out) }).await
    }

    /// Checks the wave before this one, which has passed some time ago.
    pub async fn check_previous_wave(&self) -> Result<(), Exit> {
        match self.position.checked_sub(1) {
            Some(previous) => {
                Soak { active: self.active, loader: self.loader, output: self.output }.check_again(previous).await
            }
            None => Ok(()),
        }
    }

    /// Rolls `maxParallel` clusters at a time. Those that have failed before must succeed before another starts.
    pub async fn roll(&self) -> Result<(), Exit> {
        if self.has_work() {
            self.output.about_wave(&self.wave.name, &FleetEvent::WaveStarted { clusters: self.to_roll.len() });
        }
        let have_failed = self.to_roll.partition_point(|it| matches!(self.active.stage(it), Stage::Failed { .. }));
        let (first, rest) = self.to_roll.split_at(have_failed);
        for batch in [first, rest] {
            let runs =
                stream::iter(batch).map(|it| self.roll_cluster(it)).buffer_unordered(self.wave.max_parallel as usize);
            Exit::all(runs.filter_map(|outcome| ready(outcome.err())).collect::<Vec<_>>().await)?;
        }
        match self.to_roll.iter().find(|cluster| !self.active.stage(cluster).is_rolled()) {
            Some(left) => Err(Exit::new(
                Code::Failed,
                format!("cluster {} was not started, after a problem in another cluster", left.name),
            )
            .advise("the same command continues from here")),
            None => Ok(()),
        }
    }

    /// Does nothing once any cluster has shown a failure, though that one may take minutes more to undo or roll back.
    async fn roll_cluster(&self, cluster: &Cluster) -> Result<(), Exit> {
        let roll = async {
            if self.trouble.has_failure() || !self.start(cluster).await? {
                return Ok(());
            }
            let outcome = self.run(cluster).await;
            let stage = match &outcome {
                Ok(()) => Stage::UpToDate,
                Err(exit) if exit.code() > Code::BadInput => return outcome.map_err(|it| it.in_cluster(&cluster.name)),
                Err(exit) => Stage::Failed { cause: printable(&exit.message(), MAX_CAUSE_LENGTH) },
            };
            self.trouble.note_failure_if(outcome.is_err());
            let stored = self.active.set_stage(cluster, stage).await;
            outcome.map_err(|exit| exit.with_code(Code::Failed).in_cluster(&cluster.name)).and(stored)
        };
        roll.await.inspect_err(|_| self.trouble.note_failure_if(true))
    }

    /// Waits out a pause, and marks the cluster as begun. Returns false if another cluster has failed meanwhile.
    async fn start(&self, cluster: &Cluster) -> Result<bool, Exit> {
        self.active.check_time()?;
        let requests = cluster.control().await?.requests().await;
        let pause = requests.map_err(|error| Exit::from(error).in_cluster(&cluster.name))?.pause;
        // The runner of a cluster in mid-rollout finishes the nodes in flight, and then waits itself.
        if let Some(pause) = pause.filter(|_| self.active.stage(cluster) == Stage::Pending) {
            self.output.about_cluster(&self.wave.name, &cluster.name, &FleetEvent::ClusterPaused { by: pause.by });
            let is_over = |requests: ControlRequests| requests.pause.is_none() || self.trouble.has_failure();
            self.poll(cluster, "`noderoll resume`", |requests| is_over(requests).then_some(())).await?;
            self.check_previous_wave().await?;
        }
        self.await_reachable_clusters(cluster).await?;
        if self.trouble.has_failure() {
            return Ok(false);
        }
        // `abort` ends the rollout in the first cluster, and then in each that has a copy. With the opposite order
        // here, it either finds this cluster's copy or is seen by the check.
        self.active.check_ownership().await?;
        self.active.set_stage(cluster, Stage::Rolling).await?;
        self.active.check_ownership().await.map(|()| true)
    }

    /// A cluster in flight that cannot be reached may have been broken by the release. It either returns or fails.
    async fn await_reachable_clusters(&self, waiting: &Cluster) -> Result<(), Exit> {
        if self.trouble.has_unreachable_cluster() {
            self.output.about_cluster(&self.wave.name, &waiting.name, &FleetEvent::ClusterHeldBack);
        }
        let reached = async {
            while self.trouble.has_unreachable_cluster() {
                sleep(POLL_INTERVAL).await;
            }
            Ok(())
        };
        self.active.unless_stopped(reached).await
    }

    async fn run(&self, cluster: &Cluster) -> Result<(), Exit> {
        let (rollout, state) = (&self.active.rollout, &self.planned.states[cluster.position]);
        let purpose = Purpose {
            credentials: Credentials::All,
            pins: Pins::new(rollout.pins.clone()),
            is_rolled: state.stage.is_rolled(),
        };
        let set_up = async |intent: Intent| {
            let is_rolling = intent.goal == Goal::Roll;
            let mut setup = self.loader.set_up(cluster, intent, purpose.clone()).await?;
            if is_rolling {
                let baseline = planner::baseline(&setup.plan(false).await?, &setup.runner.observed().cluster);
                self.active
                    .update(cluster, |it| {
                        it.baseline.get_or_insert_with(|| baseline.clone()).add_workloads_of(&baseline)
                    })
                    .await?;
            }
            Ok(setup)
        };
        let output = self.output.for_cluster(&self.wave.name, &cluster.name);
        let watched = WatchedOutput { output: &output, trouble: &self.trouble };
        let options = RunOptions {
            is_confirmed: true,
            max_duration: self.active.time_left(),
            expected: rollout.clusters.get(cluster.id()).map(|target| target as _),
            ..RunOptions::new(&watched)
        };
        let (force, retry, fleet_rollout) = (state.needs_force(rollout), self.retry, Some(rollout.id()));
        output.frame(options.execute_with(set_up, Intent { force, retry, fleet_rollout, ..Intent::default() })).await
    }
}

impl ExpectedPlan for ClusterTarget {
    fn check(&self, plan: &Plan, setup: &Setup) -> Result<(), Exit> {
        if revisions(plan, &setup.file.rollout).is_subset(&self.revisions) {
            return Ok(());
        }
        let message = "its template or target has changed since the fleet's rollout began";
        Err(Exit::new(Code::Failed, message).advise(TARGET_CHANGED_HINT))
    }
}
