//! What `noderoll plugin test` runs: a provider against its cloud, and the other roles against written cases.

pub mod cases;
pub mod provider;
pub mod recording;

use serde::Serialize;

/// One line of a report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Check {
    /// The pool, group or file that was checked.
    pub subject: String,
    pub name: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase", tag = "outcome", content = "reason")]
pub enum Outcome {
    Passed,
    Failed(String),
    Skipped(String),
}

/// A callback that receives each check's result as soon as the check ends.
pub type Reporter<'a> = &'a mut dyn FnMut(Check);

impl<T> From<&Result<T, String>> for Outcome {
    fn from(result: &Result<T, String>) -> Self {
        result.as_ref().map_or_else(|reason| Self::Failed(reason.clone()), |_| Self::Passed)
    }
}
