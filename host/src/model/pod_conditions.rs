//! A pod's conditions, stored compactly because a large cluster has a million of them.

use serde::{Deserialize, Serialize};

use super::{Condition, Shared, Timestamp};

/// Most pods have the same conditions apart from their times, so only the times are stored for each pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Condition>", into = "Vec<Condition>")]
pub struct PodConditions {
    states: Shared<Vec<PodCondition>>,
    /// Each `lastTransitionTime`, in seconds since 1970. The API server stores no fractions.
    times: Box<[Option<u32>]>,
}

/// A condition without its time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodCondition {
    pub kind: Shared<String>,
    pub status: Shared<String>,
    pub reason: Shared<String>,
    /// Only `PodScheduled` keeps its message.
    pub message: Shared<String>,
}

impl PodConditions {
    pub fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    pub fn get(&self, kind: &str) -> Option<&PodCondition> {
        self.states.iter().find(|condition| *condition.kind == kind)
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.get(kind).is_some_and(|condition| *condition.status == "True")
    }

    pub fn has_reason(&self, reason: &str) -> bool {
        self.states.iter().any(|condition| *condition.reason == reason)
    }

    pub fn last_transition_time(&self, kind: &str) -> Option<Timestamp> {
        to_timestamp(self.times[self.states.iter().position(|condition| *condition.kind == kind)?])
    }
}

fn to_timestamp(seconds: Option<u32>) -> Option<Timestamp> {
    Timestamp::from_second(seconds?.into()).ok()
}

impl From<Vec<Condition>> for PodConditions {
    fn from(conditions: Vec<Condition>) -> Self {
        let times = conditions.iter().map(|it| it.last_transition_time?.as_second().try_into().ok()).collect();
        let states = conditions.into_iter().map(|Condition { kind, status, reason, message, .. }| {
            let message = if *kind == "PodScheduled" { message } else { Shared::default() };
            PodCondition { kind, status, reason, message }
        });
        Self { states: states.collect::<Vec<_>>().into(), times }
    }
}

impl From<PodConditions> for Vec<Condition> {
    fn from(PodConditions { states, times }: PodConditions) -> Self {
        let with_time = |(PodCondition { kind, status, reason, message }, time)| Condition {
            kind,
            status,
            reason,
            message,
            last_transition_time: to_timestamp(time),
        };
        states.iter().cloned().zip(times).map(with_time).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn plugins_get_the_conditions_as_they_were_read_except_for_most_messages() {
        let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"});
        let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": "2026-01-05T08:00:07Z"});
        let mut explained = unready.clone();
        explained["message"] = "containers with unready status".into();

        let conditions: PodConditions = serde_json::from_value(json!([refusal, explained])).unwrap();

        assert_eq!(json!(conditions), json!([refusal, unready]));
        assert_eq!(conditions.last_transition_time("Ready"), "2026-01-05T08:00:07Z".parse().ok());
        assert_eq!(conditions.last_transition_time("PodScheduled"), None);
    }
}
