//! Summarizes a rollout in a few sentences.

use std::{collections::BTreeMap, time::Duration};

use itertools::Itertools;
use serde::Serialize;

use super::widgets::count;
use crate::model::{History, Millis, PoolHistory, Step};

const HOLDUPS_NAMED: usize = 3;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    seconds: f64,
    nodes_removed: u32,
    nodes_updated: u32,
    pods_moved: u32,
    /// Summed over all nodes.
    step_seconds: BTreeMap<Step, f64>,
    holdups: Vec<Holdup>,
}

#[derive(Serialize)]
struct Holdup {
    #[serde(skip)]
    by: String,
    #[serde(rename = "for")]
    kind: String,
    name: Option<String>,
    seconds: f64,
}

impl Summary {
    pub fn of(history: &History) -> Self {
        let total = |of: fn(&PoolHistory) -> u32| history.pools.values().map(of).sum();
        let mut step_seconds = BTreeMap::new();
        for (step, time) in history.pools.values().flat_map(|pool| &pool.spent) {
            *step_seconds.entry(*step).or_default() += seconds(*time);
        }
        Self {
            seconds: seconds(history.length),
            nodes_removed: total(|pool| pool.removed),
            nodes_updated: total(|pool| pool.updated),
            pods_moved: total(|pool| pool.pods_moved),
            step_seconds,
            holdups: history
                .worst_holdups()
                .map(|(by, it)| Holdup {
                    by: by.clone(),
                    kind: it.kind.clone(),
                    name: it.name.clone(),
                    seconds: seconds(it.time),
                })
                .collect(),
        }
    }

    pub fn sentences(&self) -> Vec<String> {
        let nodes = [("removed", self.nodes_removed), ("updated", self.nodes_updated)];
        let nodes = nodes
            .iter()
            .filter(|(_, nodes)| *nodes > 0)
            .map(|(verb, nodes)| format!("{verb} {}", count(*nodes, "node")));
        let pods = (self.pods_moved > 0).then(|| format!("moved {}", count(self.pods_moved, "pod")));
        let (actions, time) = (nodes.chain(pods).join(" and "), humanize(self.seconds));
        let first = if actions.is_empty() { format!("It took {time}.") } else { format!("In {time} it {actions}.") };
        let all: f64 = self.step_seconds.values().sum();
        let shares = self.step_seconds.iter().map(|(step, time)| (step, (100.0 * time / all).round() as u32));
        let shares = shares.filter(|(_, share)| *share > 0).sorted_by_key(|(_, share)| std::cmp::Reverse(*share));
        let shares = shares.map(|(step, share)| format!("{step} {share}%")).join(", ");
        let holdups = self.holdups.iter().take(HOLDUPS_NAMED).map(|it| format!("{} ({})", it.by, humanize(it.seconds)));
        let holdups = holdups.collect_vec().join(", ");
        let more = [("Time per node, by stage:", shares), ("It waited longest for", holdups)];
        let more = more.into_iter().filter(|(_, list)| !list.is_empty()).map(|(lead, list)| format!("{lead} {list}."));
        [first].into_iter().chain(more).collect()
    }
}

pub fn seconds(time: Millis) -> f64 {
    time as f64 / 1000.0
}

/// Formats a duration in its two largest units, such as `1h 5m`.
pub fn humanize(seconds: f64) -> String {
    humantime::format_duration(Duration::from_secs(seconds.round() as u64)).to_string().split(' ').take(2).join(" ")
}
