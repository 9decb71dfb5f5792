//! The policies' say in whether a node may start.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use super::{
    effects::{Effects, PAUSE_AFTER_ERROR, StepResult, done_if},
    time::{Timer, elapsed},
};
use crate::model::{Action, Failure, InstanceContext, NodeEntry, Reply, Step, Subject, Verb, Verdict, Wait};

/// How long a pass counts as the present.
const ADMISSION_LASTS: Duration = Duration::from_secs(5);

pub enum Admission {
    Granted,
    Asked,
    /// By the policy at that position, for this reason.
    Withheld(usize, String),
}

/// Returns the policies' present answer about a node, or without one about a hosted control plane. They are asked again whenever the nodes in flight change.
pub fn ask(
    effects: &mut Effects,
    entry: Option<&NodeEntry>,
    instance: Option<InstanceContext>,
) -> Result<Admission, Failure> {
    if effects.scope.policies.is_empty() {
        return Ok(Admission::Granted);
    }
    let subject = entry.map_or(Subject::Pool, |entry| Subject::Object(&entry.node.metadata.uid));
    let attempt = effects.attempt(subject, Verb::Admit);
    let basis = BuildHasherDefault::<DefaultHasher>::default().hash_one(&effects.scope.in_flight).to_string();
    let mut objection = None;
    let verdicts = if let Some(Reply::Verdicts(verdicts)) = attempt.reply() { verdicts.as_slice() } else { &[] };
    for (policy, verdict) in verdicts.iter().enumerate() {
        let (detail, pause) = match verdict {
            Ok(Verdict::Pass) => continue,
            Ok(Verdict::Wait(later)) => (later.reason.clone(), later.retry_after),
            Ok(Verdict::Fail(why)) => {
                let cause = format!("policy {}: {why}", effects.scope.policies[policy].plugin);
                let node = entry.map(|entry| entry.node.name().to_owned());
                return Err(Failure { node, ..Failure::new(Step::Admit, cause) });
            }
            Err(error) => (error.to_string(), PAUSE_AFTER_ERROR),
        };
        objection.get_or_insert((policy, detail, pause));
    }
    let is_valid = attempt.on(&basis).is_some_and(|last| match &objection {
        Some((_, _, pause)) => !effects.has_paused(attempt, *pause),
        None => elapsed(last.finished.time, effects.input.now) <= ADMISSION_LASTS,
    });
    if !is_valid && !attempt.running {
        let context = effects.plugin_context(entry, instance);
        effects.start(subject, basis, Action::Admit { pool: effects.scope.index, context });
    }
    Ok(match objection {
        Some((policy, detail, _)) => Admission::Withheld(policy, detail),
        None if is_valid => Admission::Granted,
        None => Admission::Asked,
    })
}

/// Waits until the policies admit the pool as a whole.
pub fn await_for_pool(effects: &mut Effects) -> StepResult {
    match ask(effects, None, None)? {
        Admission::Withheld(policy, detail) => {
            let wait = policy_wait(effects, policy, detail)?;
            effects.block(wait)
        }
        admission => done_if(matches!(admission, Admission::Granted)),
    }
}

/// Returns the wait for the policy at that position, or a failure once its `timeout` is up.
pub fn policy_wait(effects: &mut Effects, position: usize, detail: String) -> Result<Wait, Failure> {
    let policy = effects.scope.policies[position];
    let wait = Wait::Policy { plugin: policy.plugin.clone(), detail };
    effects.wait_for_plugin(Timer::Policy(position), Subject::Pool, policy, Step::Admit, wait)
}
