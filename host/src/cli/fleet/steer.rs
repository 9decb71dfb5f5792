//! `pause`, `resume` and `approve` for a fleet. Each acts on every cluster that it can reach, and then names the others.

use futures::{StreamExt, stream};
use itertools::Itertools;
use serde_json::{Value, json};

use super::clusters::{Cluster, Clusters, REQUESTS_AT_ONCE, Stored};
use crate::{
    assembly::current_user,
    cli::{
        exit::{Code, Exit},
        location::StateFlags,
        terminal::{self, Format, sanitize},
    },
    model::{Approval, ControlRequests, Pause, Timestamp, some},
    planner::fleet::{WaveState, join},
    runner::{RolloutControl, RunError},
    spec::Fleet,
};

/// The clusters that a command has acted on, and the errors of the others.
struct Steering {
    clusters: Clusters,
    stored: Stored,
    errors: Vec<Exit>,
}

pub async fn pause(fleet: Fleet, flags: &StateFlags, format: Format) -> Result<(), Exit> {
    let mut steering = Steering::open(Clusters::select_all(fleet, flags)?).await?;
    let pause = Pause { by: current_user(), since: Timestamp::now() };
    let is_left = |stored: &Stored, cluster: &Cluster| match stored.open_rollout() {
        Some(_) => stored.state(cluster).is_some_and(|it| !it.stage.is_rolled()),
        None => stored.may_be_open(),
    };
    let paused = steering.each(is_left, async |control| Ok(vec![control.pause(pause.clone()).await?])).await;
    if paused.is_empty() {
        let message =
            format!("the fleet {} has no cluster left to roll, so there is nothing to pause", steering.name());
        return steering.fail(Exit::new(Code::Failed, message));
    }
    let names = paused.into_iter().map(|(name, _)| name).collect_vec();
    let line = format!("Paused {}: no more clusters or nodes start, and the nodes in flight go on.", some(&names));
    steering.finish(format, json!({"pause": pause, "clusters": names}), vec![line])
}

pub async fn resume(fleet: Fleet, flags: &StateFlags, format: Format) -> Result<(), Exit> {
    let mut steering = Steering::open(Clusters::select_all(fleet, flags)?).await?;
    let is_paused = |stored: &Stored, it: &Cluster| stored.state(it).is_some_and(|state| state.pause.is_some());
    let lift = async |control: &RolloutControl| {
        Ok(Vec::from_iter(control.update_requests(|requests| requests.pause.take()).await?))
    };
    let names = steering.each(is_paused, lift).await.into_iter().map(|(name, _)| name).collect_vec();
    let mut lines = vec![match names.as_slice() {
        [] => "Nothing is paused.".to_owned(),
        _ => format!("Resumed {}.", some(&names)),
    }];
    let waiting = steering.waiting_wave().map(|wave| &steering.clusters.fleet.waves[wave].name);
    lines.extend(waiting.map(|wave| format!("Wave {wave} waits for `noderoll approve -f FILE`.")));
    steering.finish(format, json!({"clusters": names}), lines)
}

/// Approves the wave that waits. If none does, it approves the steps that wait in the clusters in flight, or in
/// the one that `--context` names.
pub async fn approve(fleet: Fleet, flags: &StateFlags, pools: &[String], format: Format) -> Result<(), Exit> {
    let mut steering = Steering::open(Clusters::select(fleet, flags)?).await?;
    let chosen = steering.clusters.chosen;
    if let Some((wave, rollout)) =
        steering.waiting_wave().filter(|_| pools.is_empty() && chosen.is_none()).zip(steering.stored.rollout.clone())
    {
        let approval = Approval { by: current_user(), at: Timestamp::now() };
        let store = async |control: &RolloutControl| {
            let approve = |requests: &mut ControlRequests| {
                join(&mut requests.fleet, &rollout).map(|it| it.approval = Some(approval.clone())).ok()
            };
            Ok(Vec::from_iter(control.update_requests(approve).await?))
        };
        let approved = steering.each(|_, cluster| cluster.wave == wave, store).await;
        let name = steering.clusters.fleet.waves[wave].name.clone();
        if approved.len() < steering.clusters.of_wave(wave).count() {
            let exit = Exit::new(Code::Failed, format!("the approval of wave {name} has not reached all its clusters"));
            return steering.fail(exit.advise("see `noderoll status -f FILE`, and approve it again"));
        }
        let line =
            format!("Approved wave {name}. It starts once `noderoll apply` sees that; run it if it is not running.");
        return steering.finish(format, json!({"wave": name, "approved": []}), vec![line]);
    }
    let is_begun = |stored: &Stored, cluster: &Cluster| {
        stored.is_changed(cluster) && chosen.is_none_or(|it| it == cluster.position)
    };
    let steps = steering.each(is_begun, async |control| control.approve(pools).await).await;
    if let Some(wave) = steering.stored.unreadable_wave(&steering.clusters).filter(|_| steps.is_empty()) {
        let wave = &steering.clusters.fleet.waves[wave].name;
        let message = format!("no wave can be approved while a cluster of wave {wave} cannot be read");
        return steering.fail(Exit::new(Code::Failed, message).advise("run this again once that cluster can be read"));
    }
    if steps.is_empty() {
        let exit =
            Exit::new(Code::Failed, format!("no wave or step of the fleet {} waits for approval", steering.name()));
        return steering.fail(exit.advise("`noderoll status -f FILE` shows what it waits for"));
    }
    let lines =
        steps.iter().map(|(name, (pool, step))| format!("Approved step {step} of pool {pool} in cluster {name}."));
    let approved = steps.iter().map(|(name, (pool, step))| json!({"cluster": name, "pool": pool, "stepNumber": step}));
    steering.finish(format, json!({"wave": null, "approved": approved.collect_vec()}), lines.collect())
}

impl Steering {
    async fn open(clusters: Clusters) -> Result<Self, Exit> {
        let stored = clusters.read().await?;
        let errors = stored.errors(&clusters).collect();
        Ok(Self { clusters, stored, errors })
    }

    fn name(&self) -> &str {
        &self.clusters.fleet.name
    }

    fn waiting_wave(&self) -> Option<usize> {
        self.stored.waves(&self.clusters).iter().position(|state| *state == WaveState::AwaitingApproval)
    }

    /// Acts on the clusters that are wanted and have been reached. Returns what it has done, with their names.
    async fn each<T>(
        &mut self,
        is_wanted: impl Fn(&Stored, &Cluster) -> bool,
        act: impl AsyncFn(&RolloutControl) -> Result<Vec<T>, RunError>,
    ) -> Vec<(String, T)> {
        let wanted =
            self.clusters.all.iter().filter(|it| self.stored.state(it).is_some() && is_wanted(&self.stored, it));
        let act_on = async |cluster: &Cluster| {
            let done = act(cluster.control().await?).await;
            let done = done.map_err(|error| Exit::from(error).with_code(Code::Failed).in_cluster(&cluster.name))?;
            Ok::<_, Exit>(done.into_iter().map(|it| (cluster.name.clone(), it)).collect_vec())
        };
        let outcomes: Vec<_> = stream::iter(wanted).map(act_on).buffered(REQUESTS_AT_ONCE).collect().await;
        let (done, errors): (Vec<_>, Vec<_>) = outcomes.into_iter().partition_result();
        self.errors.extend(errors);
        done.into_iter().flatten().collect()
    }

    fn fail(self, exit: Exit) -> Result<(), Exit> {
        Exit::all([exit].into_iter().chain(self.errors))
    }

    fn finish(self, format: Format, mut document: Value, lines: Vec<String>) -> Result<(), Exit> {
        document["fleet"] = self.name().into();
        match format {
            Format::Text => lines.iter().for_each(|line| terminal::print(&sanitize(line))),
            Format::Json => terminal::print_json(&document),
        }
        Exit::all(self.errors)
    }
}
