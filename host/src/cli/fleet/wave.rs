//! Rolling the clusters of one wave, once it is approved.

use std::sync::Arc;

use futures::{StreamExt, future::ready, stream};
use itertools::Itertools;

use super::{
    clusters::Cluster,
    loader::{Loader, Purpose},
    plan::Planned,
    preconditions::Preconditions,
    rollout::ActiveRollout,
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
    model::{ClusterTarget, Plan, Stage},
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
    wave: &'a Wave,
    preconditions: Preconditions<'a>,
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
        let trouble = Arc::<Trouble>::default();
        Self {
            active,
            loader,
            planned,
            output,
            preconditions: Preconditions::new(Soak { active, loader, output }, position, Arc::clone(&trouble)),
            trouble,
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
            self.active.mark_up_to_date(cluster).await?;
        }
        for cluster in self.to_roll.iter().filter(|it| self.active.stage(it).is_rolled()) {
            self.active.set_stage(cluster, Stage::Pending).await?;
        }
        Ok(())
    }

    /// Rolls `maxParallel` clusters at a time. Those that have failed before must succeed before another starts.
    ///
    /// `just_passed` is the wave that has been found healthy a moment ago.
    pub async fn roll(&self, just_passed: Option<usize>) -> Result<(), Exit> {
        if !self.has_work() {
            return Ok(());
        }
        let is_missing = |it: &&Cluster| self.wave.approval && self.planned.states[it.position].approval.is_none();
        let unapproved = self.to_roll.iter().copied().filter(is_missing).collect_vec();
        self.preconditions.await_for_wave(&unapproved, just_passed).await?;
        self.output.about_wave(&self.wave.name, &FleetEvent::WaveStarted { clusters: self.to_roll.len() });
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
            match self.run(cluster).await {
                Ok(()) => self.active.mark_up_to_date(cluster).await,
                Err(exit) if exit.code() > Code::BadInput => Err(exit.in_cluster(&cluster.name)),
                Err(exit) => {
                    self.trouble.note_failure();
                    let cause = printable(&exit.message(), MAX_CAUSE_LENGTH);
                    // The run's own error matters more than a failure to store it.
                    let _ = self.active.set_stage(cluster, Stage::Failed { cause }).await;
                    Err(exit.with_code(Code::Failed).in_cluster(&cluster.name))
                }
            }
        };
        roll.await.inspect_err(|_| self.trouble.note_failure())
    }

    /// Waits until the cluster may start, and marks it as begun. Returns false if another cluster has failed meanwhile.
    async fn start(&self, cluster: &Cluster) -> Result<bool, Exit> {
        self.active.check_time()?;
        self.preconditions.await_for_cluster(cluster).await?;
        if self.trouble.has_failure() {
            return Ok(false);
        }
        // `abort` ends the rollout in the first cluster, and then in each that has a copy. With the opposite order
        // here, it either finds this cluster's copy or is seen by the check.
        self.active.check_ownership().await?;
        self.active.mark_rolling(cluster).await?;
        self.active.check_ownership().await.map(|()| true)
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
