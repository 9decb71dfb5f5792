//! A pool's status as its runner last saw it, for readers who have no rollout file.

use serde::{Deserialize, Serialize};

use super::MAX_TEXT_LENGTH;
use crate::{
    model::{Phase, PoolName, PoolStatus, Timestamp},
    spec::printable,
};

const MAX_LINES: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PoolDigest {
    pub name: PoolName,
    pub phase: Phase,
    /// These two are `None` if no runner has stored them.
    pub size: Option<u32>,
    pub outdated: Option<u32>,
    pub rolled: u32,
    pub in_flight: usize,
    /// The first few waits, with the cause first.
    pub waits: Vec<String>,
    pub waiting_since: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    /// The first few failures, each with its remedy.
    pub errors: Vec<String>,
}

impl From<&PoolStatus> for PoolDigest {
    fn from(pool: &PoolStatus) -> Self {
        let PoolStatus { phase, size, outdated, rolled, in_flight, waiting_since, deadline, .. } = *pool;
        let waits = pool.wait_lines().take(MAX_LINES).map(|line| printable(&line, MAX_TEXT_LENGTH)).collect();
        let errors = pool.failures.iter().take(MAX_LINES).map(|failure| {
            let remedy = failure.remedy.as_ref().map(|remedy| format!("; {remedy}")).unwrap_or_default();
            printable(&format!("{failure}{remedy}"), 2 * MAX_TEXT_LENGTH)
        });
        let (name, errors, size, outdated) = (pool.name.clone(), errors.collect(), Some(size), Some(outdated));
        Self { name, phase, size, outdated, rolled, in_flight, waits, waiting_since, deadline, errors }
    }
}
