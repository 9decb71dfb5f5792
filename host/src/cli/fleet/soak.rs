//! Checking that the clusters of a wave stay healthy and up to date.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tokio::time::{Instant, sleep};

use super::{
    clusters::Cluster,
    loader::{Loader, Purpose},
    plan::PLANS_AT_ONCE,
    rollout::{ActiveRollout, POLL_INTERVAL},
};
use crate::{
    cli::{
        exit::{Code, Exit},
        run::ExpectedPlan,
        run_output::RunOutput,
        setup::Setup,
        view::fleet::{FleetEvent, FleetOutput},
    },
    model::{Stage, Step, Timestamp},
    planner::{self, Intent, WaveSoak},
    plugin::{Credentials, Pins},
};

const UNHEALTHY_HINT: &str =
    "`noderoll rollback -f FILE` rolls the fleet back; after a fix, `noderoll apply -f FILE` soaks the wave again";

pub struct Soak<'a> {
    pub active: &'a ActiveRollout<'a>,
    pub loader: &'a Loader,
    pub output: &'a FleetOutput,
}

impl Soak<'_> {
    /// Soaks a wave that is up to date, or goes on with its soak. With no soak, one check decides whether the next
    /// wave may start, and so the last wave only has to be up to date still.
    pub async fn pass(&self, position: usize) -> Result<(), Exit> {
        let (active, waves) = (self.active, &self.active.clusters.fleet.waves);
        let (wave, clusters, now) =
            (&waves[position], active.clusters.of_wave(position).collect_vec(), Timestamp::now());
        if wave.soak.is_zero() && position + 1 == waves.len() {
            let checks = stream::iter(&clusters).map(Ok).try_for_each_concurrent(PLANS_AT_ONCE, async |cluster| {
                let work = async { self.find_work(cluster, &mut self.set_up(cluster).await?).await };
                self.mark_if_unhealthy(cluster, work.await).await
            });
            active.unless_stopped(checks).await?;
            return self.set_stages(&clusters, Stage::Passed { at: Timestamp::now() }).await;
        }
        if !clusters.iter().all(|it| matches!(active.stage(it), Stage::Soaking { .. } | Stage::Passed { .. })) {
            self.set_stages(&clusters, Stage::Soaking { since: now }).await?;
        }
        let since = |cluster| if let Stage::Soaking { since } = active.stage(cluster) { Some(since) } else { None };
        if let Some(latest) = clusters.iter().filter_map(|it| since(it)).max().filter(|_| !wave.soak.is_zero()) {
            self.output.about_wave(&wave.name, &FleetEvent::WaveSoaking { until: latest + wave.soak });
        }
        let at_once = if wave.soak.is_zero() { PLANS_AT_ONCE } else { clusters.len() };
        let soaks = stream::iter(&clusters).map(Ok).try_for_each_concurrent(at_once, async |cluster| {
            self.watch(cluster, since(cluster).map(|since| (since, wave.soak))).await?;
            active.set_stage(cluster, Stage::Passed { at: Timestamp::now() }).await
        });
        active.unless_stopped(soaks).await
    }

    /// Checks clusters that were found healthy some time ago.
    pub async fn check_again(&self, clusters: &[&Cluster]) -> Result<(), Exit> {
        stream::iter(clusters).map(Ok).try_for_each_concurrent(PLANS_AT_ONCE, |it| self.watch(it, None)).await
    }

    async fn set_stages(&self, clusters: &[&Cluster], stage: Stage) -> Result<(), Exit> {
        for cluster in clusters {
            self.active.set_stage(cluster, stage.clone()).await?;
        }
        Ok(())
    }

    /// Watches one cluster through the soak with this start and length, or else checks it once.
    async fn watch(&self, cluster: &Cluster, soak: Option<(Timestamp, Duration)>) -> Result<(), Exit> {
        self.mark_if_unhealthy(cluster, self.find_failure(cluster, soak).await).await
    }

    async fn mark_if_unhealthy(&self, cluster: &Cluster, found: Result<Option<Exit>, Exit>) -> Result<(), Exit> {
        let Some(exit) = found.map_err(|exit| exit.with_code(Code::Failed).in_cluster(&cluster.name))? else {
            return Ok(());
        };
        let stored = self.active.set_stage(cluster, Stage::Unhealthy { cause: exit.message() }).await;
        Exit::all([exit.in_cluster(&cluster.name)].into_iter().chain(stored.err()))
    }

    async fn set_up(&self, cluster: &Cluster) -> Result<Setup, Exit> {
        let pins = Pins::new(self.active.rollout.pins.clone());
        let purpose = Purpose { credentials: Credentials::ExceptHooks, pins, is_rolled: true };
        self.loader.set_up(cluster, Intent::default(), purpose).await
    }

    /// An error means that the cluster could not be watched, which does not begin the soak again.
    async fn find_failure(&self, cluster: &Cluster, soak: Option<(Timestamp, Duration)>) -> Result<Option<Exit>, Exit> {
        let mut setup = self.set_up(cluster).await?;
        let (plan, objects) = (setup.plan(false).await?, &setup.runner.observed().cluster);
        // A cluster that had no work gets its baseline here.
        let present = planner::baseline(&plan, objects);
        let baseline =
            self.active.update(cluster, |it| it.baseline.get_or_insert_with(|| present.clone()).clone()).await?;
        let (since, length) = soak.unwrap_or((plan.time, Duration::ZERO));
        let soak = WaveSoak::resume(since, length, baseline, &plan, objects);
        let output = self.output.for_cluster(&self.active.clusters.fleet.waves[cluster.wave].name, &cluster.name);
        if soak.since > since && !length.is_zero() {
            output.say(&format!(
                "a node was down while noderoll was not running, so the soak lasts until {:.0}",
                soak.until
            ));
            self.active.set_stage(cluster, Stage::Soaking { since: soak.since }).await?;
        }
        drop(plan);
        match setup.runner.soak(soak, output.sink().as_mut()).await? {
            Some(failure) if failure.step == Step::List => Err(Exit::new(Code::Failed, failure)),
            Some(failure) => Ok(Some(Exit::new(Code::Failed, failure).advise(UNHEALTHY_HINT))),
            None => self.find_work(cluster, &mut setup).await,
        }
    }

    /// Asks the providers again. An old node is believed only once the listing has had time to catch up with the rollout.
    async fn find_work(&self, cluster: &Cluster, setup: &mut Setup) -> Result<Option<Exit>, Exit> {
        let lag = setup.file.rollout.spec.pools.iter().map(|pool| pool.listing_lag).max().unwrap_or_default();
        let (began, target) = (Instant::now(), self.active.rollout.clusters.get(cluster.id()));
        loop {
            setup.runner.await_change(Duration::ZERO).await?;
            let plan = setup.plan(false).await?;
            let kept = self.active.refuse_rolled_back(&cluster.state(&self.active.rollout.fleet).await?);
            if let Err(exit) = kept.and_then(|()| target.map_or(Ok(()), |target| target.check(&plan, setup))) {
                return Ok(Some(exit));
            }
            let Some(pool) = plan.pools.iter().find(|it| it.unfinished || it.status.outdated > 0) else {
                return Ok(None);
            };
            if began.elapsed() >= lag {
                let exit = Exit::new(Code::Failed, format!("pool {} is no longer up to date", pool.status.name));
                return Ok(Some(exit.advise("the same command rolls it again, before any later wave")));
            }
            setup.runner.meanwhile(sleep(POLL_INTERVAL)).await;
        }
    }
}
