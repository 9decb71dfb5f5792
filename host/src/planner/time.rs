//! The timers behind every deadline. They are not stored, so each run gives every wait its full time again.

use std::{collections::BTreeMap, time::Duration};

use crate::model::{HookPoint, SubjectKey, Timestamp, Verb};

/// What a timer measures. Each runs for one `Subject`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// A task, through all its retries.
    Task(Verb),
    /// A node that two pools list.
    Overlap,
    /// A pool, or a drained node, that makes no progress.
    Progress,
    /// A pause or a wait for approval.
    Pause,

    /// A group's missing instances. Each launch starts a new timer, so this has the time of the latest.
    Launch(Option<Timestamp>),
    /// A launch by count that the provider is still working on.
    PendingLaunch,
    /// A group whose launches keep failing.
    LaunchFailures,
    /// A released hold that the listing still shows.
    StillHeld,
    /// So many launches that an old group keeps failing at.
    StuckLaunches(i64),
    /// A new node, until it is validated.
    NewNode,
    /// An updated node, until it is validated.
    UpdatedNode,
    /// An updated node that the provider still lists as outdated.
    StillOutdated,
    /// An updated node that still shows its old kubelet.
    Kubelet,
    /// All the time for which a node has been unhealthy in a soak.
    UnhealthyInSoak,
    /// All the time for which a policy has objected in the soak that began then.
    SoakPolicy(Timestamp),

    Drain,
    /// A drain that has gone on to delete pods.
    Force,
    /// An unready pod on a new node that is being taken back.
    Unready,
    Volumes,
    /// Runs once noderoll has said that it no longer waits for volumes.
    VolumesGivenUp,
    /// An instance that is no longer listed.
    Missing,
    /// An instance that is terminating.
    Gone,
    /// An instance that the cloud holds back as it launches or terminates.
    LifecycleHook,

    /// A drained node's workloads, until they are ready again.
    Recovery,
    /// The same, once they are being moved back to the old nodes.
    MoveBack,
    /// The same, while room for them is on its way.
    Capacity,
    /// The same, while they stay ready.
    RecoverySettle,
    /// The pods of nodes that have failed validation are starting elsewhere.
    UnfitPods,
    /// The same, while some can run only on the node's replacement.
    Unschedulable,
    /// A replacement pod that is not ready.
    Replacement,
    /// A pod that is Pending.
    Pending,
    /// A pod that shows that it is failing.
    Failing,
    /// A crashing pod, while a workload that it may depend on is still starting.
    Dependent,

    /// The plugin at that position among the pool's policies, validators or hooks.
    Policy(usize),
    Validator(usize),
    Hook(HookPoint, usize),
}

/// One pool's timers. Each runs for as long as every decision asks it to.
#[derive(Debug, Default)]
pub struct Timers(BTreeMap<(Timer, SubjectKey), Stopwatch>);

#[derive(Debug, Default)]
struct Stopwatch {
    /// The time up to its last pause.
    earlier: Duration,
    running_since: Option<Timestamp>,
    /// The present decision has run it.
    is_in_use: bool,
}

impl Timer {
    /// Whether it is one of the timeouts of the rollout file, and not a delay after which the pool goes on.
    pub fn ends_in_a_failure(self) -> bool {
        matches!(
            self,
            Self::Task(_)
                | Self::Progress
                | Self::Pause
                | Self::Launch(_)
                | Self::PendingLaunch
                | Self::NewNode
                | Self::UpdatedNode
                | Self::Drain
                | Self::Gone
                | Self::Recovery
                | Self::Policy(_)
                | Self::Validator(_)
                | Self::Hook(..)
        )
    }
}

impl Timers {
    /// Starts the timer or keeps it running, and returns how long it has run.
    pub fn run(&mut self, timer: Timer, subject: SubjectKey, now: Timestamp) -> Duration {
        let watch = self.0.entry((timer, subject)).or_default();
        watch.is_in_use = true;
        watch.running_since.get_or_insert(now);
        watch.read(now)
    }

    /// Returns how long the timer has run, if it exists, without keeping it running.
    pub fn read(&self, timer: Timer, subject: SubjectKey, now: Timestamp) -> Option<Duration> {
        Some(self.0.get(&(timer, subject))?.read(now))
    }

    pub fn reset(&mut self, timer: Timer, subject: SubjectKey) {
        self.0.remove(&(timer, subject));
    }

    /// Pauses every timer until it is next run.
    pub fn pause_all(&mut self, now: Timestamp) {
        self.0.values_mut().for_each(|watch| watch.pause(now));
    }

    /// Ends a decision. A timer that it did not run is reset, or only paused if it `is_cumulative`.
    pub fn sweep(&mut self, now: Timestamp, is_cumulative: impl Fn(Timer, &SubjectKey) -> bool) {
        self.0.retain(|(timer, subject), watch| {
            if std::mem::take(&mut watch.is_in_use) {
                return true;
            }
            watch.pause(now);
            is_cumulative(*timer, subject)
        });
    }
}

impl Stopwatch {
    fn read(&self, now: Timestamp) -> Duration {
        self.earlier + self.running_since.map_or(Duration::ZERO, |since| elapsed(since, now))
    }

    fn pause(&mut self, now: Timestamp) {
        (self.earlier, self.running_since) = (self.read(now), None);
    }
}

/// The time from `since` to `now`, or zero if `since` is in the future.
pub fn elapsed(since: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(since).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::Scope, planner::fixture::second};

    #[test]
    fn a_timer_that_a_decision_does_not_run_is_reset_unless_it_is_cumulative() {
        let subject = || SubjectKey { scope: Scope::Pool, name: "workers".into() };
        let total = |is_cumulative| {
            let mut timers = Timers::default();
            for (now, is_run) in [(0, true), (10, false), (50, true)] {
                if is_run {
                    timers.run(Timer::Drain, subject(), second(now));
                }
                timers.sweep(second(now), |_, _| is_cumulative);
            }
            timers.run(Timer::Drain, subject(), second(55)).as_secs()
        };

        assert_eq!([total(false), total(true)], [5, 15]);
    }
}
