//! The report's tables of nodes and of workloads.

use itertools::Itertools;
use maud::{Markup, html};

use super::charts;
use crate::{
    cli::view::{
        summary::{humanize, seconds},
        widgets::count,
    },
    model::{History, PoolHistory},
};

/// A longer table is folded away at first.
const UNFOLDED_ROWS: usize = 30;

pub fn nodes(pool: &PoolHistory) -> Markup {
    let lanes =
        pool.lanes.iter().filter_map(|(id, lane)| Some((lane.spans.first()?.1, lane.spans.last()?.2, id, lane)));
    let lanes = lanes.sorted_by_key(|(from, ..)| *from).collect_vec();
    html! {
        details open[lanes.len() <= UNFOLDED_ROWS] {
            summary { (count(lanes.len() as u32, "node")) ", old and new" }
            table {
                tr { th { "Node" } th { "Instance" } th { "Result" } th.time { "From" } th.time { "Took" } th.time { "Pods moved" } }
                @for (from, to, instance, lane) in &lanes {
                    tr {
                        td { (lane.name) } td { (instance) } td { @if let Some(result) = lane.result { (result) } }
                        td.time { (humanize(seconds(*from))) } td.time { (humanize(seconds(to.saturating_sub(*from)))) }
                        td.time { @if let Some(pods) = lane.pods_moved { (pods) } }
                    }
                }
            }
        }
    }
}

pub fn workloads(history: &History) -> Markup {
    let by_harm = history
        .workloads
        .iter()
        .sorted_by_key(|(_, it)| 100 * u64::from(it.fewest_ready) / u64::from(it.wanted.max(1)));
    html! {
        @if !history.workloads.is_empty() {
            h2 { "Workloads" }
            table.workloads {
                tr { th { "Workload" } th.time { "Pods" } th.time { "Moves" } th.time { "Fewest ready" } th.time { "Time with none" } th { "Ready pods over the rollout" } }
                @for (name, workload) in by_harm {
                    @let gap = workload.gap_until(history.length);
                    tr {
                        td { (name) } td.time { (workload.wanted) } td.time { (workload.moves) } td.time { (workload.fewest_ready) }
                        td.time.bad[gap > 0] { @if gap > 0 { (humanize(seconds(gap).max(1.0))) } @else { "none" } }
                        td.chart { (charts::ready_pods(workload, history.length)) }
                    }
                }
            }
            @if history.lacks_workloads { p.dim { "More workloads were moved than the report has room for." } }
        }
    }
}
