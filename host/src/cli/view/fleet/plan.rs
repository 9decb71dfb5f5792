//! A fleet's plan: one row for each cluster, and what the clusters have in common said once.

use std::time::Duration;

use console::style;
use itertools::Itertools;
use serde::Serialize;

use super::status::pin_lines;
use crate::{
    cli::view::{
        access::access,
        markdown, plan, sanitize,
        widgets::{count, table},
    },
    model::{Concern, Pin, Stage, Timestamp, some},
    planner::fleet::ClusterPlan,
    spec::Wave,
};

const MAX_CHANGES: usize = 12;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FleetPlan {
    pub time: Timestamp,
    pub fleet: String,
    /// When the rollout that it goes on with began.
    pub resumes: Option<Timestamp>,
    pub restarts_because: Option<String>,
    pub pins: Vec<Pin>,
    pub waves: Vec<PlannedWave>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedWave {
    name: String,
    approval: bool,
    max_parallel: u32,
    soak_seconds: u64,
    pub clusters: Vec<ClusterPlan>,
}

impl PlannedWave {
    pub fn new(wave: &Wave, clusters: Vec<ClusterPlan>) -> Self {
        let Wave { approval, max_parallel, soak, .. } = *wave;
        Self { name: wave.name.clone(), approval, max_parallel, soak_seconds: soak.as_secs(), clusters }
    }

    fn procedure(&self) -> String {
        let to_roll = self.clusters.iter().filter(|cluster| cluster.has_work).count() as u32;
        let roll = match (to_roll, self.max_parallel.min(to_roll)) {
            (0, _) if self.clusters.iter().all(|it| it.stage.has_passed()) => {
                return format!("Wave {} has passed.", self.name);
            }
            (0, _) => "nothing to roll".to_owned(),
            (1, _) => "1 cluster".to_owned(),
            (clusters, at_once) => format!("{}, {at_once} at a time", count(clusters, "cluster")),
        };
        let approval = (self.approval && to_roll > 0).then(|| "an approval".to_owned());
        let soak = Some(Duration::from_secs(self.soak_seconds)).filter(|soak| !soak.is_zero());
        let soak = soak.map(|soak| format!("a soak of {}", humantime::format_duration(soak)));
        format!("Wave {}: {}.", self.name, approval.into_iter().chain([roll]).chain(soak).join(", then "))
    }
}

impl FleetPlan {
    pub fn clusters(&self) -> impl Iterator<Item = &ClusterPlan> {
        self.waves.iter().flat_map(|wave| &wave.clusters)
    }

    pub fn to_text(&self) -> String {
        let heading = format!("Fleet {}: {}", style(sanitize(&self.fleet)).bold(), sanitize(&self.verdict()));
        let lists = self.lists().into_iter().map(|(title, lines)| {
            format!("{title}:\n{}", lines.iter().map(|line| format!("  {}", sanitize(line))).join("\n"))
        });
        let concerns = self.concerns().iter().map(plan::concern).join("\n");
        [heading, self.table()]
            .into_iter()
            .chain(lists)
            .chain(self.grants())
            .chain([concerns])
            .filter(|it| !it.is_empty())
            .join("\n\n")
    }

    pub fn to_markdown(&self) -> String {
        let heading = format!("## Fleet {}: {}", markdown::text(&self.fleet), markdown::text(&self.verdict()));
        let lists = self.lists().into_iter().map(|(title, lines)| format!("**{title}**\n{}", markdown::list(&lines)));
        let concerns = self.concerns().iter().map(markdown::concern).join("\n");
        let parts = [heading, concerns].into_iter().chain(lists).chain([markdown::details("Clusters", &self.table())]);
        let grants = self.grants().map(|lines| markdown::details("What the plugins may do", &lines));
        parts.chain(grants).filter(|part| !part.is_empty()).join("\n\n")
    }

    /// What the plugins that are not built in may do, in any of the clusters.
    fn grants(&self) -> Option<String> {
        let uses =
            self.clusters().flat_map(|cluster| &cluster.plugins).into_group_map_by(|it| (&it.plugin, &it.digest));
        let each = uses.into_iter().sorted_by_key(|(key, _)| *key).filter_map(|(_, uses)| access(uses.into_iter()));
        Some(each.collect_vec().join("\n")).filter(|text| !text.is_empty())
    }

    fn verdict(&self) -> String {
        let (all, with_work) = (self.clusters().count() as u32, self.clusters().filter(|it| it.has_work).count());
        let work = format!("{with_work} of {} to roll", count(all, "cluster"));
        match (&self.restarts_because, self.resumes) {
            _ if self.clusters().any(ClusterPlan::is_blocked) => format!("blocked, with {work}"),
            (_, Some(began)) => format!("{work}; this continues the rollout that began at {began:.0}"),
            _ if with_work == 0 => format!("up to date, with {}", count(all, "cluster")),
            (Some(reason), _) => format!("{work}; this begins again at the first wave, as {reason}"),
            (None, None) => work,
        }
    }

    fn table(&self) -> String {
        let row = |wave: &PlannedWave, it: &ClusterPlan| {
            let state = match &it.stage {
                _ if it.cluster.is_none() => "unknown",
                _ if it.is_blocked() => "blocked",
                Stage::Failed { .. } if it.has_work => "failed before",
                _ if it.unfinished => "under way",
                _ if it.has_work => "to roll",
                Stage::Soaking { .. } => "soaking",
                Stage::Unhealthy { .. } => "to soak again",
                _ => "up to date",
            };
            let sums = [it.pools.iter().map(|it| it.size).sum::<u32>(), it.pools.iter().map(|it| it.outdated).sum()];
            let [nodes, outdated] = sums.map(|sum| if it.cluster.is_some() { sum.to_string() } else { "-".to_owned() });
            [wave.name.clone(), it.name.clone(), nodes, outdated, state.to_owned()]
        };
        let rows = self.waves.iter().flat_map(|wave| wave.clusters.iter().map(move |cluster| row(wave, cluster)));
        table(["WAVE", "CLUSTER", "NODES", "OUTDATED", "STATE"], rows)
    }

    fn lists(&self) -> Vec<(&'static str, Vec<String>)> {
        if self.resumes.is_none() && !self.clusters().any(|cluster| cluster.has_work) {
            return Vec::new();
        }
        let changes = self.by_cluster(|cluster| {
            let of_pools =
                cluster.pools.iter().flat_map(|pool| pool.changes.iter().map(|it| format!("pool {}: {it}", pool.name)));
            of_pools.collect()
        });
        let more = changes.len().checked_sub(MAX_CHANGES + 1).map(|more| {
            format!("and {} more; `noderoll plan --context NAME` shows all of one cluster's plan", more + 1)
        });
        let changes = changes.into_iter().take(MAX_CHANGES).map(|(names, change)| format!("{names}: {change}"));
        let lists = [
            ("What changes", changes.chain(more).collect()),
            ("Pinned until the last wave has passed", pin_lines(&self.pins)),
            ("Order", self.waves.iter().map(PlannedWave::procedure).collect()),
        ];
        lists.into_iter().filter(|(_, lines)| !lines.is_empty()).collect()
    }

    fn concerns(&self) -> Vec<Concern> {
        let concerns = self.by_cluster(|cluster| cluster.concerns.clone()).into_iter();
        let placed = concerns.map(|(names, it)| {
            let pool = it.pool.as_ref().map(|pool| format!(", pool {pool}")).unwrap_or_default();
            Concern { pool: None, message: format!("cluster {names}{pool}: {}", it.message), ..it }
        });
        placed.sorted_by_key(|concern| concern.severity).collect()
    }

    /// Each distinct item, after the names of the clusters that have it.
    fn by_cluster<T: PartialEq>(&self, items_of: impl Fn(&ClusterPlan) -> Vec<T>) -> Vec<(String, T)> {
        let mut found: Vec<(Vec<&String>, T)> = Vec::new();
        for (name, item) in self.clusters().flat_map(|it| items_of(it).into_iter().map(|item| (&it.name, item))) {
            match found.iter_mut().find(|(_, known)| *known == item) {
                Some((names, _)) => names.push(name),
                None => found.push((vec![name], item)),
            }
        }
        found.into_iter().map(|(names, item)| (some(&names), item)).collect()
    }
}
