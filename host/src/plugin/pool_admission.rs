//! Shares one answer among all nodes, for a policy whose `admit` is about the whole pool.

use std::time::Duration;

use tokio::{sync::Mutex, time::Instant};

use crate::{
    model::{Activity, Later, Verdict},
    ports::PluginResult,
};

/// How long an error stands for all nodes. The planner pauses at least as long before it asks about one node again.
const ERROR_LASTS: Duration = Duration::from_secs(1);

/// The policy's last objection. A pass is never kept, so each node that starts has one of its own.
#[derive(Default)]
pub struct PoolAdmission(Mutex<Option<Objection>>);

struct Objection {
    activity: Activity,
    answer: PluginResult<Verdict>,
    until: Instant,
}

impl PoolAdmission {
    /// Repeats the last objection until the time to retry has come, and otherwise awaits `ask`.
    pub async fn get(
        &self,
        activity: Activity,
        ask: impl Future<Output = PluginResult<Verdict>>,
    ) -> PluginResult<Verdict> {
        let mut last = self.0.lock().await;
        if let Some(objection) = last.as_ref().filter(|it| it.activity == activity && Instant::now() < it.until) {
            return objection.answer.clone().map(|verdict| match verdict {
                Verdict::Wait(later) => Verdict::Wait(Later { retry_after: objection.until - Instant::now(), ..later }),
                verdict => verdict,
            });
        }
        let answer = ask.await;
        let lasts = match &answer {
            Ok(Verdict::Wait(later)) => later.retry_after,
            Ok(_) => Duration::ZERO,
            Err(error) => error.retry_after.unwrap_or(ERROR_LASTS),
        };
        *last = Some(Objection { activity, answer: answer.clone(), until: Instant::now() + lasts });
        answer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_wait_stands_for_all_nodes_until_its_time_is_up_and_a_pass_for_none() {
        let admission = PoolAdmission::default();
        let wait = |seconds| {
            Ok(Verdict::Wait(Later { expected: Duration::ZERO, ..Later::new("INC-7", Duration::from_secs(seconds)) }))
        };
        let get = |answer| admission.get(Activity::Rollout, std::future::ready(answer));

        assert_eq!(get(Ok(Verdict::Pass)).await, Ok(Verdict::Pass));
        assert_eq!(get(wait(30)).await, wait(30));
        tokio::time::sleep(Duration::from_secs(10)).await;
        assert_eq!(get(Ok(Verdict::Pass)).await, wait(20));
        tokio::time::sleep(Duration::from_secs(20)).await;
        assert_eq!(get(Ok(Verdict::Pass)).await, Ok(Verdict::Pass));
    }
}
