//! Forecasts a rollout by running the real loop, on virtual time, against a simulated copy of the cluster.
//!
//! | module | job |
//! |---|---|
//! | `times` | how long machines and pods take, and how that is known |
//! | `snapshot` | the copy of the cluster and of the rollout file |
//! | `window` | when the policies let nodes start |
//! | `trial` | one simulated rollout |

mod snapshot;
mod times;
mod trial;
mod window;

use itertools::Itertools;
use serde::Serialize;
use tokio::{runtime::Builder, task::spawn_blocking};

use self::{
    snapshot::Snapshot,
    trial::{Trial, WorkloadForecast},
};
use crate::{
    model::{History, Plan, Timestamp, declared_name},
    runner::Runner,
    spec::{Amount, Role, Rollout, Strategy},
};

/// The simulation takes a minute of processor time for every 250 nodes or so.
const MAX_NODES: usize = 1000;
/// A change that saves less of the time than this is not worth naming.
const LEAST_GAIN: f64 = 0.05;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    /// Without the waits for approvals, and for the maintenance window to open.
    pub seconds: f64,
    /// Why the simulated rollout failed.
    pub failure: Option<String>,
    pub extra_node_hours: f64,
    pub window: Option<Window>,
    /// Those that suffer most come first.
    pub workloads: Vec<WorkloadForecast>,
    pub limited_by: Option<String>,
    /// The quickest first.
    pub gains: Vec<Gain>,
    /// What was measured, what was assumed, and what was left out.
    pub basis: Vec<String>,
}

/// The first stretch of time in which the policies let nodes start.
#[derive(Serialize)]
pub struct Window {
    pub opens: Option<Timestamp>,
    pub closes: Option<Timestamp>,
    /// Whether the whole rollout ends before it closes.
    pub fits: bool,
}

#[derive(Serialize)]
pub struct Gain {
    pub change: String,
    pub seconds: f64,
    #[serde(skip)]
    limit: String,
}

/// `runner` has just made `plan`. `earlier` is the history of the last rollout.
pub async fn make(
    rollout: &Rollout,
    plan: &Plan,
    runner: &Runner,
    earlier: Option<&History>,
) -> Result<Forecast, String> {
    if plan.pools.iter().map(|pool| pool.order.len()).sum::<usize>() > MAX_NODES {
        return Err(format!("it covers at most {MAX_NODES} outdated nodes; choose fewer with --pool"));
    }
    let snapshot = Snapshot::take(rollout, plan, runner, earlier);
    // Only a runtime with one thread can pause its clock.
    let simulate = move || {
        Builder::new_current_thread().enable_time().start_paused(true).build().map(|it| it.block_on(of(snapshot)))
    };
    spawn_blocking(simulate).await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?
}

async fn of(mut snapshot: Snapshot) -> Result<Forecast, String> {
    let hours = window::find(&snapshot).await?;
    snapshot.start = hours.and_then(|hours| hours.opens).unwrap_or(snapshot.start);
    let trial = Trial::run(&snapshot).await?;
    let gains = if trial.failure.is_none() { gains(&snapshot, &trial).await? } else { Vec::new() };
    let soaks =
        trial.history.worst_holdups().next().filter(|(_, it)| it.kind == "soak" && 2 * it.time > trial.history.length);
    let end = snapshot.start + trial.duration;
    let by_harm = |it: &WorkloadForecast| (-it.gap_seconds as i64, 100 * it.fewest_ready / it.replicas.max(1));
    Ok(Forecast {
        seconds: trial.duration.as_secs_f64(),
        extra_node_hours: trial.extra_node_hours(&snapshot),
        window: hours.map(|window::Hours { opens, closes }| Window {
            opens,
            closes,
            fits: opens.is_some() && closes.is_none_or(|closes| end <= closes),
        }),
        workloads: trial.workloads().sorted_by_key(by_harm).collect(),
        limited_by: soaks.map(|_| "its soaks".to_owned()).or(gains.first().map(|gain| gain.limit.clone())),
        gains,
        failure: trial.failure,
        basis: snapshot.basis,
    })
}

/// Tries twice as many nodes at a time in the slowest pool, twice the disruptions in the tightest budget, and both.
async fn gains(snapshot: &Snapshot, baseline: &Trial) -> Result<Vec<Gain>, String> {
    let pool = |snapshot: &mut Snapshot| widen_slowest_pool(snapshot, &baseline.history);
    let budget = |snapshot: &mut Snapshot| loosen_tightest_budget(snapshot, &baseline.history);
    let (mut wider, mut looser, mut gains) = (snapshot.clone(), snapshot.clone(), Vec::<Gain>::new());
    let (widened, loosened, mut both) = (pool(&mut wider), budget(&mut looser), wider.clone());
    let combined = widened.clone().zip(budget(&mut both));
    let combined = combined.map(|(a, b)| (format!("{} and {}", a.0, b.0), format!("{} together with {}", a.1, b.1)));
    for (index, (variant, words)) in [(wider, widened), (looser, loosened), (both, combined)].into_iter().enumerate() {
        let Some((change, limit)) = words else { continue };
        let trial = Trial::run(&variant).await?;
        // Both changes together are named only if they gain more than either does.
        let rivals = gains.iter().filter(|_| index == 2).map(|gain| gain.seconds);
        let (seconds, to_beat) = (trial.duration.as_secs_f64(), rivals.fold(baseline.duration.as_secs_f64(), f64::min));
        if trial.failure.is_none() && seconds < to_beat * (1.0 - LEAST_GAIN) {
            gains.push(Gain { change, seconds, limit });
        }
    }
    gains.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Ok(gains)
}

/// Returns the words for the change, and for the limit that it lifts.
fn widen_slowest_pool(snapshot: &mut Snapshot, history: &History) -> Option<(String, String)> {
    let spec = &mut snapshot.rollout.spec;
    let working =
        |name: &str| history.pools.iter().filter(|it| declared_name(it.0) == name).map(|it| it.1.working).max();
    let pool = spec.pools.iter_mut().filter(|it| it.role == Role::Worker).max_by_key(|pool| working(&pool.name))?;
    let window =
        pool.window(snapshot.sizes.iter().filter(|it| declared_name(it.0) == pool.name).map(|it| *it.1).max()?);
    if let Some(most) = spec.max_in_flight.as_mut().filter(|most| **most < window.surge + window.unavailable) {
        *most *= 2;
        return Some((format!("maxInFlight {most}"), "maxInFlight".to_owned()));
    }
    let (field, amount, wider) = match pool.strategy {
        Strategy::InPlace => ("maxUnavailable", &mut pool.max_unavailable, 2 * window.unavailable),
        _ => ("maxSurge", &mut pool.max_surge, (2 * window.surge).max(1)),
    };
    *amount = Some(Amount::Nodes(wider));
    Some((format!("{field} {wider} in pool {}", pool.name), format!("the {field} of pool {}", pool.name)))
}

fn loosen_tightest_budget(snapshot: &mut Snapshot, history: &History) -> Option<(String, String)> {
    let name = history.worst_holdups().find(|(_, holdup)| holdup.kind == "budget")?.1.name.as_ref()?;
    let mut allowed = 0;
    for (app, _) in &mut snapshot.apps {
        if app.origin.as_ref().is_some_and(|origin| format!("{}/{}", app.namespace, origin.budget_name) == *name) {
            allowed = (2 * app.budget?).max(1);
            app.budget = Some(allowed);
        }
    }
    Some((
        format!("PodDisruptionBudget {name} allowing {allowed} pods to be down"),
        format!("the PodDisruptionBudget {name}"),
    ))
}
