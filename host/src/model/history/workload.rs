//! How a rollout has affected one workload.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Millis;
use crate::model::Timestamp;

const MAX_SAMPLES: usize = 48;

/// A change in a workload whose pods have been evicted.
#[derive(Clone, Debug)]
pub struct WorkloadReading {
    pub time: Timestamp,
    pub name: String,
    pub ready: u32,
    pub wanted: u32,
    /// How many more of its pods have been evicted.
    pub moved: u32,
    /// How long an evicted pod that has just gone took to stop.
    pub stop_time: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadHistory {
    pub wanted: u32,
    pub moves: u32,
    pub fewest_ready: u32,
    /// The time for which it has had no ready pod, up to the last sample.
    pub gap: Millis,
    /// A running average of how long its pods take to stop.
    pub stop_time: Option<Millis>,
    /// Its ready pods, from each time on.
    pub ready: Vec<(Millis, u32)>,
}

impl WorkloadHistory {
    pub fn add(&mut self, at: Millis, reading: &WorkloadReading) {
        let last = self.ready.last().copied();
        self.fewest_ready = last.map_or(reading.ready, |_| self.fewest_ready.min(reading.ready));
        self.gap = self.gap_until(at);
        (self.wanted, self.moves) = (reading.wanted, self.moves + reading.moved);
        if let Some(took) = reading.stop_time.map(|time| time.as_millis() as Millis) {
            self.stop_time = Some(self.stop_time.map_or(took, |mean| (3 * mean + took) / 4));
        }
        if last.is_none_or(|(_, ready)| ready != reading.ready || ready == 0) {
            self.ready.push((at, reading.ready));
        }
        if self.ready.len() > MAX_SAMPLES {
            self.merge_closest_samples();
        }
    }

    /// The whole time with no ready pod, if the history ends then.
    pub fn gap_until(&self, end: Millis) -> Millis {
        let open = self.ready.last().filter(|(_, ready)| *ready == 0 && self.wanted > 0);
        self.gap + open.map_or(0, |(since, _)| end.saturating_sub(*since))
    }

    /// Keeps the lower of the two counts, so that no dip is hidden. The last sample stays as it is.
    fn merge_closest_samples(&mut self) {
        let length = |index: &usize| self.ready[index + 1].0.saturating_sub(self.ready[index - 1].0);
        if let Some(second) = (1..self.ready.len() - 1).min_by_key(length) {
            let (_, ready) = self.ready.remove(second);
            self.ready[second - 1].1 = self.ready[second - 1].1.min(ready);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_history_is_bounded_and_keeps_its_worst_moment() {
        let mut history = WorkloadHistory::default();
        for second in 0..1000 {
            let ready = if second == 333 { 0 } else { 2 + second % 2 };
            let reading = WorkloadReading {
                time: Timestamp::default(),
                name: String::new(),
                ready,
                wanted: 3,
                moved: 1,
                stop_time: None,
            };
            history.add(u64::from(second) * 1000, &reading);
        }

        assert_eq!((history.moves, history.fewest_ready, history.gap_until(1_000_000)), (1000, 0, 1000));
        assert!(history.ready.len() <= MAX_SAMPLES && history.ready.iter().any(|(_, ready)| *ready == 0));
    }
}
