//! Where a fleet stands: one row for each cluster.

use std::time::Duration;

use console::style;
use itertools::Itertools;
use serde::Serialize;

use crate::{
    cli::{
        overview::{Overview, State},
        view::{overview::or_dash, sanitize, widgets::table},
    },
    model::{Approval, FleetEnd, Pause, Phase, Pin, PoolDigest, Stage, Timestamp},
    planner::fleet::{ClusterState, WaveState},
    spec::printable,
};

const UNREACHABLE: &str = "unreachable";
const LONGEST_DETAIL: usize = 120;
pub const COLUMNS: [&str; 6] = ["WAVE", "CLUSTER", "STATE", "ROLLED", "OUTDATED", "DETAIL"];

#[derive(Serialize)]
pub struct FleetStatus {
    pub time: Timestamp,
    pub fleet: String,
    /// When its latest rollout began.
    pub began: Option<Timestamp>,
    pub end: Option<FleetEnd>,
    pub pins: Vec<Pin>,
    pub waves: Vec<WaveStatus>,
}

#[derive(Serialize)]
pub struct WaveStatus {
    pub name: String,
    pub state: WaveState,
    pub approval: Option<Approval>,
    pub clusters: Vec<ClusterStatus>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    name: String,
    state: String,
    /// Why it has failed, or what it waits for.
    detail: Option<String>,
    soak_until: Option<Timestamp>,
    pause: Option<Pause>,
    /// Empty unless the fleet's rollout has changed the cluster.
    pools: Vec<PoolDigest>,
}

impl ClusterStatus {
    pub fn unreachable(name: &str, why: &str) -> Self {
        Self { name: name.to_owned(), state: UNREACHABLE.to_owned(), detail: Some(why.to_owned()), ..Self::default() }
    }

    /// The overview of a cluster that `is_changed` is about the fleet's rollout. Any other's is about an earlier one.
    /// There is no `soak` once the fleet's rollout has ended.
    pub fn new(
        name: &str,
        stored: &ClusterState,
        overview: &Overview,
        is_changed: bool,
        soak: Option<Duration>,
    ) -> Self {
        let pool = overview.leading_pool().filter(|_| is_changed);
        let from_its_runner =
            || (overview.headline(), pool.and_then(|it| it.errors.first().or(it.waits.first()).cloned()));
        let is_undone = pool.is_some_and(|it| matches!(it.phase, Phase::RolledBack | Phase::Aborted));
        let soak_until = if let Stage::Soaking { since } = stored.stage {
            soak.and_then(|it| since.checked_add(it).ok())
        } else {
            None
        };
        let (state, detail) = match &stored.stage {
            _ if is_undone || (is_changed && overview.state == State::Running) => from_its_runner(),
            Stage::Failed { cause } => ("failed".to_owned(), Some(cause.clone())),
            Stage::Unhealthy { cause } => ("unhealthy".to_owned(), Some(cause.clone())),
            _ if is_changed && overview.state == State::Unfinished => from_its_runner(),
            Stage::Pending | Stage::Rolling if stored.pause.is_some() => {
                ("paused".to_owned(), stored.pause.as_ref().map(|pause| format!("by {}", pause.by)))
            }
            Stage::Rolling if is_changed => from_its_runner(),
            Stage::Pending | Stage::Rolling => ("pending".to_owned(), None),
            Stage::UpToDate => ("up-to-date".to_owned(), None),
            Stage::Soaking { .. } => match soak_until {
                None => ("up-to-date".to_owned(), Some("its soak was not finished".to_owned())),
                Some(until) if until > Timestamp::now() => ("soaking".to_owned(), Some(format!("until {until:.0}"))),
                Some(_) => {
                    ("soaking".to_owned(), Some("the time is over; `noderoll apply` makes the last check".to_owned()))
                }
            },
            Stage::Passed { at } => ("passed".to_owned(), Some(format!("at {at:.0}"))),
        };
        let pools = if is_changed { overview.pools.clone() } else { Vec::new() };
        Self { name: name.to_owned(), state, detail, soak_until, pause: stored.pause.clone(), pools }
    }
}

impl FleetStatus {
    pub fn to_text(&self) -> String {
        let heading = format!("Fleet {}: {}", style(sanitize(&self.fleet)).bold(), sanitize(&self.headline()));
        let rows = self.rows().map(|row| row.map(|cell| printable(&cell, LONGEST_DETAIL)));
        let notes = self.notes().iter().map(|note| sanitize(note)).join("\n");
        [heading, table(COLUMNS, rows), notes].iter().filter(|part| !part.is_empty()).join("\n\n")
    }

    pub fn headline(&self) -> String {
        let Some(began) = self.began else {
            let is_known = self.waves.iter().flat_map(|wave| &wave.clusters).all(|it| it.state != UNREACHABLE);
            return if is_known { "it has not been run" } else { "no cluster that can be reached has a rollout" }
                .to_owned();
        };
        let wave = self.waves.iter().find(|wave| wave.state != WaveState::Passed);
        let is_unknown = wave.is_some_and(|wave| wave.clusters.iter().any(|it| it.state == UNREACHABLE));
        let state = match (&self.end, wave.map(|wave| (&wave.name, wave.state))) {
            (Some(end), _) => end.to_string(),
            (None, Some((name, state))) if is_unknown && state != WaveState::Failed => {
                format!("a cluster of wave {name} cannot be read, so it is not known which wave is next")
            }
            (None, Some((name, WaveState::AwaitingApproval))) => {
                format!("wave {name} waits for `noderoll approve -f FILE`")
            }
            (None, Some((name, WaveState::Failed))) => format!("wave {name} has failed"),
            (None, Some((name, WaveState::Pending))) => format!("wave {name} is next"),
            (None, Some((name, state))) => format!("wave {name} is {state}"),
            (None, None) => "no wave is left, but `noderoll apply -f FILE` has not completed".to_owned(),
        };
        format!("{state}. Its rollout began at {began:.0}.")
    }

    pub fn rows(&self) -> impl Iterator<Item = [String; 6]> {
        let row = |wave: &WaveStatus, it: &ClusterStatus| {
            let sum = |count: fn(&PoolDigest) -> Option<u32>| {
                or_dash(
                    it.pools
                        .iter()
                        .map(count)
                        .sum::<Option<u32>>()
                        .filter(|_| !it.pools.is_empty())
                        .map(|sum| sum.to_string()),
                )
            };
            let (rolled, outdated) = (sum(|pool| Some(pool.rolled)), sum(|pool| pool.outdated));
            [wave.name.clone(), it.name.clone(), it.state.clone(), rolled, outdated, or_dash(it.detail.clone())]
        };
        self.waves.iter().flat_map(move |wave| wave.clusters.iter().map(move |cluster| row(wave, cluster)))
    }

    /// The approvals and the pins, as sentences.
    pub fn notes(&self) -> Vec<String> {
        let approvals = self.waves.iter().filter_map(|wave| {
            wave.approval.as_ref().map(|Approval { by, at }| format!("{by} approved wave {} at {at:.0}.", wave.name))
        });
        approvals.chain(pin_lines(&self.pins).into_iter().map(|line| format!("Pinned: {line}"))).collect()
    }
}

pub fn pin_lines(pins: &[Pin]) -> Vec<String> {
    pins.iter().map(|pin| format!("{} is {}", pin.alias, pin.value)).collect()
}
