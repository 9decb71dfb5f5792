//! Runs a command's rollout, and any abort or rollback that someone asks for by name meanwhile.
//!
//! A request that cannot be carried out must not leave the rollout half done with no runner. Nor must one that is
//! about only some of the pools.

use std::time::Instant;

use super::{
    exit::{Code, Exit},
    prompt,
    run::{Outcome, RunOptions},
    setup::RolloutFlags,
    terminal,
};
use crate::{
    model::{Pause, StopAction, StopRequest, StopState},
    planner::{Goal, Intent},
    runner::RolloutControl,
    spec::File,
};

/// What one run is to do.
#[derive(Clone)]
struct Task<'a> {
    options: RunOptions<'a>,
    intent: Intent,
    began: Instant,
}

impl RunOptions<'_> {
    pub async fn execute(self, flags: &RolloutFlags, file: File, intent: Intent) -> Result<(), Exit> {
        if !self.is_confirmed {
            prompt::require_terminal(self.command_and_purpose().0)?;
        }
        run_and_obey(self, flags, &file, intent).await
    }
}

async fn run_and_obey(options: RunOptions<'_>, flags: &RolloutFlags, file: &File, intent: Intent) -> Result<(), Exit> {
    let run = async |task: &Task<'_>| task.options.run(flags, file, task.intent.clone()).await;
    let mut task = Task { options, intent, began: Instant::now() };
    let (mut outcome, mut obeyed) = (run(&task).await, None);
    while let Outcome::Interrupted(control, request) = &outcome {
        let (control, request) = (control.clone(), request.clone());
        say(&format!("{} has asked for the rollout's {}", request.by, request.action));
        if !control.answer(&request, StopState::Taken).await? {
            break;
        }
        let (requested, pause) = (task.requested(&request), control.requests().await?.pause);
        outcome = run(&requested).await;
        control.answer(&request, state_after(&outcome)).await?;

        if let Some(why) = refusal(&outcome, request.action) {
            say(&format!("the {} has not begun, so this run goes on: {why}", request.action));
            task = task.continued();
            outcome = run(&task).await;
            continue;
        }
        obeyed = Some(request.clone());
        match &outcome {
            Outcome::Interrupted(..) => task = requested,
            Outcome::NotBegun(Ok(())) | Outcome::Ended(Ok(())) => {
                if let Some(rest) = task.other_pools(&control, &requested, pause).await? {
                    say(&format!("finishing what is in flight in pool {}", rest.intent.pools.join(", pool ")));
                    outcome = run(&rest).await;
                    task = rest;
                }
            }
            _ => {}
        }
    }
    outcome.into_result()?;
    obeyed.map_or(Ok(()), |StopRequest { action, by, .. }| {
        let verb = if action == StopAction::Abort { "aborted the rollout" } else { "rolled the rollout back" };
        Err(Exit::new(Code::Held, format!("{by} has {verb}")))
    })
}

impl Task<'_> {
    fn requested(&self, request: &StopRequest) -> Self {
        let (goal, format) = (request.action.into(), self.options.format);
        Self {
            options: RunOptions { goal, format, is_confirmed: true, ..RunOptions::default() },
            intent: Intent { pools: request.pools.clone(), ..Intent::default() },
            began: Instant::now(),
        }
    }

    /// The record says which nodes are still to be forced. The flag would force again those that are done.
    fn continued(&self) -> Self {
        let max_duration = self.options.max_duration.map(|limit| limit.saturating_sub(self.began.elapsed()));
        Self {
            options: RunOptions { is_confirmed: true, max_duration, ..self.options },
            intent: Intent { force: false, ..self.intent.clone() },
            began: Instant::now(),
        }
    }

    /// The task for the unfinished pools that a request has left out. They start nothing more, as after a failure.
    async fn other_pools(
        &self,
        control: &RolloutControl,
        requested: &Self,
        pause: Option<Pause>,
    ) -> Result<Option<Self>, Exit> {
        let unfinished = control.record().await?.pools.into_keys();
        let pools: Vec<_> = unfinished.filter(|it| self.intent.covers(it) && !requested.intent.covers(it)).collect();
        if pools.is_empty() {
            return Ok(None);
        }
        // A rollback lifts the pause, which still holds for these.
        control.update_requests(|requests| requests.pause = requests.pause.take().or(pause.clone())).await?;
        let mut rest = self.continued();
        let goal = if rest.options.goal == Goal::Roll { Goal::WindDown } else { rest.options.goal };
        rest.options = RunOptions { goal, saved_plan: None, is_for_named_nodes: false, ..rest.options };
        rest.intent.pools = pools;
        Ok(Some(rest))
    }
}

fn state_after(outcome: &Outcome) -> StopState {
    match outcome {
        Outcome::NotBegun(Err(exit)) | Outcome::Ended(Err(exit)) => StopState::Failed(exit.message()),
        _ => StopState::Done,
    }
}

/// Why the request has changed nothing. An abort that finds nothing to undo still ends the run, as a signal does.
fn refusal(outcome: &Outcome, action: StopAction) -> Option<String> {
    match outcome {
        Outcome::NotBegun(Err(exit)) if exit.code() != Code::Stopped => Some(exit.message()),
        Outcome::NotBegun(Ok(())) if action == StopAction::Rollback => Some("there is nothing to roll back".to_owned()),
        _ => None,
    }
}

fn say(text: &str) {
    terminal::eprint(&terminal::sanitize(text));
}
