//! `abort` and `rollback` for a fleet. Both end its rollout first, so that its runner starts nothing more.

use futures::{StreamExt, future::ready, stream};
use itertools::Itertools;

use super::{
    clusters::{Cluster, Clusters, REQUESTS_AT_ONCE, Stored},
    loader::{Loader, Purpose},
    status,
};
use crate::{
    assembly::current_user,
    cli::{
        exit::{Code, Exit},
        overview::State,
        prompt,
        run::RunOptions,
        setup::RolloutFlags,
        signals,
        terminal::{self, Format, sanitize},
        view::fleet::FleetOutput,
    },
    model::{ControlRequests, FleetEnd, FleetRollout, Pause, StopAction, Timestamp},
    planner::{Intent, fleet::RollbackReach},
    plugin::{Credentials, Pins},
    spec::Fleet,
};

/// An abort launches and drains nothing, so it need not keep to a wave's pace.
const ABORTS_AT_ONCE: usize = 4;

struct Stop<'a> {
    action: StopAction,
    clusters: &'a Clusters,
    loader: &'a Loader,
}

pub async fn stop(
    fleet: Fleet,
    flags: &RolloutFlags,
    action: StopAction,
    is_confirmed: bool,
    format: Format,
) -> Result<(), Exit> {
    if !is_confirmed {
        prompt::require_terminal(&action.to_string())?;
    }
    let (loader, clusters) = (&Loader::new(flags)?, &Clusters::select(fleet, &flags.state)?);
    let (stop, stored) = (Stop { action, clusters, loader }, clusters.read().await?);
    clusters.store_missed_end(&stored).await?;
    let names = stop.affected(&stored).map(|cluster| &cluster.name).join(", ");
    let is_paused = clusters.all.iter().any(|it| stored.state(it).is_some_and(|state| state.pause.is_some()));
    let shortfalls = stop.shortfalls(&stored);
    if names.is_empty() && !stored.may_be_open() && !is_paused && shortfalls.is_empty() {
        terminal::eprint(match action {
            StopAction::Abort => "Nothing is unfinished, so there is nothing to undo.",
            StopAction::Rollback => "The fleet's latest rollout has changed nothing that could be rolled back.",
        });
        status::show_result(clusters, format).await?;
        return Exit::all(stored.errors(clusters));
    }
    if !is_confirmed {
        terminal::eprint(&status::describe(clusters, &stored).to_text());
        shortfalls.iter().for_each(|it| terminal::eprint(&sanitize(&it.message())));
        let question = match action {
            _ if names.is_empty() => "End the fleet's rollout?".to_owned(),
            StopAction::Abort => format!("End the fleet's rollout, and undo the temporary changes in {names}?"),
            StopAction::Rollback => format!("End the fleet's rollout, and roll back {names}?"),
        };
        prompt::confirm(&sanitize(&question)).await?;
    }
    let mut errors = stop.end_rollout(&stored).await;
    // The fleet's runner may have started another cluster since the first reading.
    let stored = clusters.read().await?;
    errors.extend(stored.errors(clusters));
    errors.extend(stop.run_all(&stored, &FleetOutput::new(format)).await);
    errors.extend(stop.shortfalls(&stored));
    if !signals::has_been_stopped() {
        status::show_result(clusters, format).await?;
    }
    Exit::all(errors)
}

impl Stop<'_> {
    fn selected(&self) -> impl Iterator<Item = &Cluster> {
        self.clusters.all.iter().filter(|it| self.clusters.chosen.is_none_or(|chosen| chosen == it.position))
    }

    /// The clusters to act on.
    fn affected<'c>(&'c self, stored: &'c Stored) -> impl Iterator<Item = &'c Cluster> {
        self.selected().filter(|cluster| match (self.action, stored.rollback_reach(cluster)) {
            (StopAction::Abort, _) => stored.overview(cluster).is_some_and(|it| it.state != State::Ended),
            (StopAction::Rollback, RollbackReach::NotNeeded) => false,
            (StopAction::Rollback, RollbackReach::Superseded) => self.clusters.chosen.is_some(),
            (StopAction::Rollback, RollbackReach::Whole | RollbackReach::LatestOnly) => true,
        })
    }

    /// An error for each cluster that a rollback does not return to what it ran before the fleet changed it.
    fn shortfalls(&self, stored: &Stored) -> Vec<Exit> {
        let shortfall = |cluster: &Cluster| {
            let exit = match stored.rollback_reach(cluster) {
                RollbackReach::LatestOnly => Exit::new(
                    Code::Failed,
                    "the fleet has rolled it more than once since its last completed rollout, and a rollback undoes only \
                     the last time",
                )
                .advise("to go further back, apply the release that you want as its target"),
                RollbackReach::Superseded if self.clusters.chosen.is_none() => {
                    Exit::new(Code::Failed, "it is left as it is, since it has had another rollout after the fleet's")
                        .hint(format!("`--context {}` rolls that later rollout back", cluster.name))
                }
                _ => return None,
            };
            Some(exit.in_cluster(&cluster.name))
        };
        self.selected().filter(|_| self.action == StopAction::Rollback).filter_map(shortfall).collect()
    }

    /// Writes the end into each copy, the first cluster's first, and lifts the pauses of the clusters that are at rest.
    ///
    /// A runner looks for the end in the first cluster. If that cannot be told, the others are paused instead.
    async fn end_rollout(&self, stored: &Stored) -> Vec<Exit> {
        let end = match self.action {
            StopAction::Abort => FleetEnd::Aborted { by: current_user() },
            StopAction::Rollback => FleetEnd::RolledBack { by: current_user() },
        };
        let write = async |cluster: &Cluster, pause: Option<&Pause>| {
            let is_at_rest = stored.overview(cluster).is_some_and(|it| it.state == State::Ended);
            let change = |requests: &mut ControlRequests| {
                let is_meant = |copy: &FleetRollout| stored.rollout.as_ref().is_some_and(|it| it.is_same_as(copy));
                let has_effect = self.action == StopAction::Rollback || stored.open_rollout().is_some();
                if let Some(progress) = requests.fleet.as_mut().filter(|it| has_effect && is_meant(&it.rollout)) {
                    progress.rollout.end = Some(end.clone());
                }
                if is_at_rest {
                    requests.pause = pause.cloned();
                }
            };
            let written = cluster.control().await?.update_requests(change).await;
            written.map_err(|error| Exit::from(error).with_code(Code::Failed).in_cluster(&cluster.name))
        };
        let (first, rest) = (&self.clusters.all[0], &self.clusters.all[1..]);
        let mut errors = Vec::new();
        if stored.state(first).is_some() {
            errors.extend(write(first, None).await.err());
        }
        let is_told = stored.state(first).is_some() && errors.is_empty();
        let pause = (!is_told).then(|| Pause { by: current_user(), since: Timestamp::now() });
        let reached = stream::iter(rest.iter().filter(|it| stored.state(it).is_some()));
        let writes = reached.map(|it| write(it, pause.as_ref())).buffered(REQUESTS_AT_ONCE);
        errors.extend(writes.filter_map(|written| ready(written.err())).collect::<Vec<_>>().await);
        errors.extend(pause.map(|_| {
            let message = format!("the rollout could not be ended in {}, so the other clusters are paused", first.name);
            Exit::new(Code::Failed, message).advise("run this command again once that cluster can be read")
        }));
        errors
    }

    /// A rollback takes the last wave first, at each wave's own pace. If one fails, the old target may be at fault, so
    /// no further cluster starts. An abort goes on whatever fails.
    async fn run_all(&self, stored: &Stored, output: &FleetOutput) -> Vec<Exit> {
        let (affected, mut errors) = (self.affected(stored).collect_vec(), Vec::new());
        let has_failed = std::cell::Cell::new(false);
        for wave in affected.chunk_by(|a, b| a.wave == b.wave).rev() {
            let at_once = self.clusters.fleet.waves[wave[0].wave].max_parallel as usize;
            let at_once = if self.action == StopAction::Abort { at_once.max(ABORTS_AT_ONCE) } else { at_once };
            let is_unfinished = |it: &Cluster| stored.overview(it).is_some_and(|it| it.state != State::Ended);
            let runs = stream::iter(wave.iter().rev().sorted_by_key(|it| !is_unfinished(it))).map(async |cluster| {
                if has_failed.get() && self.action == StopAction::Rollback {
                    let exit = Exit::new(Code::Stopped, "its rollback has not begun, since another has not succeeded");
                    return Err(exit
                        .hint(format!("`--context {}` rolls it back by itself", cluster.name))
                        .in_cluster(&cluster.name));
                }
                self.run(cluster, stored, output).await.inspect_err(|_| has_failed.set(true))
            });
            errors.extend(runs.buffer_unordered(at_once).filter_map(|it| ready(it.err())).collect::<Vec<_>>().await);
        }
        errors
    }

    async fn run(&self, cluster: &Cluster, stored: &Stored, output: &FleetOutput) -> Result<(), Exit> {
        let pins = Pins::new(stored.rollout.iter().flat_map(|it| it.pins.clone()).collect());
        let purpose = Purpose { credentials: Credentials::All, pins, is_rolled: true };
        let set_up = async |intent| self.loader.set_up(cluster, intent, purpose.clone()).await;
        let output = output.for_cluster(&self.clusters.fleet.waves[cluster.wave].name, &cluster.name);
        let options = RunOptions { goal: self.action.into(), is_confirmed: true, ..RunOptions::new(&output) };
        let outcome = output.frame(options.execute_with(set_up, Intent::default())).await;
        let located = |exit: Exit| {
            if exit.code() == Code::BadInput { exit.with_code(Code::Failed) } else { exit }.in_cluster(&cluster.name)
        };
        outcome.map_err(located)?;
        if self.action == StopAction::Rollback && stored.rollback_reach(cluster) == RollbackReach::Whole {
            // The old nodes are back, so what is still broken is not the fault of a new image.
            let forget = |requests: &mut ControlRequests| requests.fleet.iter_mut().for_each(|it| it.baseline = None);
            cluster.control().await?.update_requests(forget).await.map_err(|error| located(error.into()))?;
        }
        Ok(())
    }
}
