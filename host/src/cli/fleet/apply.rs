//! `apply` for a fleet: plan all clusters, ask once, and go through the waves.

use std::time::Duration;

use futures::future::try_join_all;
use serde_json::json;
use tokio::time::sleep;
use uuid::Uuid;

use super::{
    clusters::{Clusters, Stored},
    loader::Loader,
    plan::{Planned, Planner},
    rollout::ActiveRollout,
    soak::Soak,
    status,
    wave::WaveRun,
};
use crate::{
    assembly,
    cli::{
        exit::Exit,
        overview::{Holder, State},
        prompt, run_output,
        setup::RolloutFlags,
        signals,
        terminal::Format,
        view::fleet::{FleetEvent, FleetOutput},
    },
    model::FleetRollout,
    runner::RunError,
    spec::Fleet,
};

/// A live runner renews its Lease within this time.
const RENEWAL_TIME: Duration = Duration::from_secs(3);

pub struct ApplyOptions {
    pub is_confirmed: bool,
    pub force: bool,
    pub retry: bool,
    pub max_duration: Option<Duration>,
}

pub async fn apply(fleet: Fleet, flags: &RolloutFlags, options: ApplyOptions, format: Format) -> Result<(), Exit> {
    if !options.is_confirmed {
        prompt::require_terminal("apply")?;
    }
    let (loader, clusters) = (&Loader::new(flags)?, &Clusters::select_all(fleet, &flags.state)?);
    let planned = tokio::select! {
        () = signals::stop_requested()? => return Err(Exit::stopped_before_a_change()),
        planned = prepare(clusters, loader, &options, format) => planned?,
    };
    let Some(planned) = planned else { return Ok(()) };

    let rollout = FleetRollout { runner: assembly::holder(Uuid::new_v4()), ..planned.rollout.clone() };
    let stages = planned.states.iter().map(|state| state.stage.clone()).collect();
    let active = ActiveRollout::claim(clusters, rollout, stages, options.max_duration).await?;
    let outcome = run_waves(&active, loader, &planned, options.retry, &FleetOutput::new(format)).await;
    // A process that has been told to stop must not wait for clusters that do not answer.
    if !signals::has_been_stopped() {
        status::show_result(clusters, format).await?;
    }
    outcome
}

/// Shows the plan and asks. Returns `None` if there is no work.
async fn prepare(
    clusters: &Clusters,
    loader: &Loader,
    &ApplyOptions { is_confirmed, force, retry, .. }: &ApplyOptions,
    format: Format,
) -> Result<Option<Planned>, Exit> {
    let stored = &clusters.read().await?;
    refuse_live_runners(clusters, stored).await?;
    clusters.store_missed_end(stored).await?;
    let planned = Planner { clusters, stored, loader, is_only_planned: false, force, retry }.plan().await?;
    let event = json!({"time": planned.plan.time, "event": "fleet-planned", "plan": planned.plan});
    run_output::show_plan(format, &planned.plan.to_text(), &event, !is_confirmed);
    planned.refuse_if_blocked()?;
    if planned.has_work() && !is_confirmed {
        prompt::confirm("Roll these clusters?").await?;
    }
    Ok(planned.has_work().then_some(planned))
}

/// Two runners would each start `maxParallel` clusters. One that only waits holds no Lease, and is taken over.
async fn refuse_live_runners(clusters: &Clusters, stored: &Stored) -> Result<(), Exit> {
    let running = clusters.all.iter().filter_map(|cluster| {
        Some((cluster, stored.overview(cluster).filter(|it| it.state == State::Running)?.runner.as_ref()?))
    });
    let checks = running.map(async |(cluster, before)| {
        sleep(RENEWAL_TIME).await;
        match Holder::of(cluster.control().await?).await? {
            Some(Holder { holder, renewed_at }) if renewed_at != before.renewed_at => {
                Err(Exit::from(RunError::Held { holder }).in_cluster(&cluster.name))
            }
            _ => Ok(()),
        }
    });
    try_join_all(checks).await.map(drop)
}

async fn run_waves(
    active: &ActiveRollout<'_>,
    loader: &Loader,
    planned: &Planned,
    retry: bool,
    output: &FleetOutput,
) -> Result<(), Exit> {
    let (waves, soak) = (&active.clusters.fleet.waves, Soak { active, loader, output });
    let mut just_passed = None;
    for (position, wave) in waves.iter().enumerate() {
        let run = WaveRun::new(active, loader, planned, position, retry, output);
        if run.has_work() || !active.clusters.of_wave(position).all(|it| active.stage(it).has_passed()) {
            run.mark_clusters().await?;
            run.roll(just_passed).await?;
            soak.pass(position).await?;
            output.about_wave(&wave.name, &FleetEvent::WavePassed);
            just_passed = Some(position);
        }
    }
    active.complete().await
}
