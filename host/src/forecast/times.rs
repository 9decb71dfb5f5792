//! How long machines and pods take: measured where the cluster or an earlier rollout shows it, and otherwise assumed.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;

use crate::{
    model::{History, Millis, NodeResult, Pod, Step, declared_name},
    spec::{Pool, Strategy},
};

const ASSUMED_BOOT: Duration = Duration::from_secs(120);
const ASSUMED_REMOVAL: Duration = Duration::from_secs(60);
const ASSUMED_UPDATE: Duration = Duration::from_secs(300);
pub const ASSUMED_START: Duration = Duration::from_secs(15);
pub const ASSUMED_STOP: Duration = Duration::from_secs(5);
pub const ASSUMED_HOSTED_UPGRADE: Duration = Duration::from_secs(600);
/// A pod that became ready later than this has been unready in between.
const LONGEST_START: Duration = Duration::from_secs(1800);
/// Stands for a start that took under a second, which Kubernetes shows as none.
const SHORTEST_START: Duration = Duration::from_millis(250);
/// A simulated Node is Ready this long after its machine has booted.
const REGISTRATION: Duration = Duration::from_secs(1);

/// The times of a simulated group, and a sentence about where they come from.
pub struct MachineTimes {
    pub boot: Duration,
    pub shutdown: Duration,
    pub basis: String,
}

pub fn of_machines(pool: &Pool, earlier: Option<&History>) -> MachineTimes {
    let typical = |result: NodeResult, steps: &[Step]| {
        let pools = earlier.iter().flat_map(|it| &it.pools).filter(|(name, _)| declared_name(name) == pool.name);
        let lanes = pools.flat_map(|(_, it)| it.lanes.values()).filter(|lane| lane.result == Some(result));
        let spent = lanes.map(|lane| {
            lane.spans.iter().filter(|it| steps.contains(&it.0)).map(|it| it.2.saturating_sub(it.1)).sum::<Millis>()
        });
        typical(spent.map(Duration::from_millis))
    };
    let until_healthy = |result, steps| typical(result, steps).map(|time| time.saturating_sub(pool.settle));
    let say = |measured: Option<Duration>, assumed| match measured {
        Some(time) => (time, format!("{} (measured in the last rollout)", words(time))),
        None => (assumed, format!("{} (assumed)", words(assumed))),
    };
    if pool.strategy == Strategy::InPlace {
        let assumed = ASSUMED_UPDATE.min(pool.ready_timeout.saturating_sub(pool.settle) / 2);
        let (time, said) = say(until_healthy(NodeResult::Updated, &[Step::Update, Step::Validate]), assumed);
        // A simulated update takes twice its group's boot time.
        let basis = format!("pool {}: a node is updated in {said}", pool.name);
        return MachineTimes { boot: time / 2, shutdown: Duration::ZERO, basis };
    }
    // The file's timeouts are taken to suit the pool, so that an assumption alone fails nothing.
    let assumed_boot = ASSUMED_BOOT.min(pool.ready_timeout.saturating_sub(pool.settle) / 2);
    let (boot, boot_said) = say(until_healthy(NodeResult::Added, &[Step::Validate]), assumed_boot);
    let (shutdown, shutdown_said) =
        say(typical(NodeResult::Removed, &[Step::Remove]), ASSUMED_REMOVAL.min(assumed_boot));
    let basis =
        format!("pool {}: a new node is healthy in {boot_said}, and an old one gone in {shutdown_said}", pool.name);
    MachineTimes { boot: boot.saturating_sub(REGISTRATION), shutdown, basis }
}

/// How long these pods took from being scheduled to being ready.
pub fn start_of(pods: &[&Arc<Pod>]) -> Option<Duration> {
    let took = |pod: &&Arc<Pod>| {
        let since = |kind: &str| pod.status.conditions.last_transition_time(kind);
        let scheduled = since("PodScheduled").unwrap_or(pod.metadata.creation_timestamp);
        let has_restarted = pod.status.container_statuses.iter().any(|it| it.restart_count > 0);
        let took = Duration::try_from(since("Ready")?.duration_since(scheduled)).ok()?;
        Some(took).filter(|took| *took < LONGEST_START && !has_restarted)
    };
    typical(pods.iter().filter_map(took)).map(|took| took.max(SHORTEST_START))
}

pub fn stop_of(workload: &str, earlier: Option<&History>) -> Option<Duration> {
    earlier?.workloads.get(workload)?.stop_time.map(Duration::from_millis)
}

pub fn words(time: Duration) -> String {
    humantime::format_duration(Duration::from_secs(time.as_secs_f64().round() as u64)).to_string()
}

/// The mean without the outliers. The median alone would be off by up to a second, as Kubernetes stores no fractions.
fn typical(times: impl Iterator<Item = Duration>) -> Option<Duration> {
    let mut times = times.sorted().collect_vec();
    let limit = 2 * *times.get(times.len() / 2)? + Duration::from_secs(1);
    times.retain(|time| *time <= limit);
    Some(times.iter().sum::<Duration>() / times.len() as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_start_does_not_count() {
        assert_eq!(typical([3, 4, 900, 3, 4].map(Duration::from_secs).into_iter()), Some(Duration::from_millis(3500)));
        assert_eq!(typical(std::iter::empty()), None);
    }
}
