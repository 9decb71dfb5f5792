//! `abort` and `rollback`.
//!
//! With a file, this process does the work. By name it asks the rollout's runner, which has the file and the cloud's
//! credentials. Only if there is none does it use the file that the last runner stored, once the user has seen that.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    exit::{Code, Exit},
    fleet,
    location::{Located, NameOrFile, Rollout, Subject},
    overview::{Holder, Overview, State},
    prompt,
    run::RunOptions,
    setup::{FormatFlag, RolloutFlags},
    stored_file,
    terminal::{self, Format},
    view,
};
use crate::{
    assembly::current_user,
    model::{ControlRequests, StopAction, StopRequest, StopState, Timestamp},
    planner::Intent,
    runner::RolloutControl,
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How long a runner has to take a request. The operator may first have to wait for a dead runner's Lease, and to plan.
const RUNNER_PATIENCE: Duration = Duration::from_secs(15);
const OPERATOR_PATIENCE: Duration = Duration::from_secs(90);
/// How long a runner that has taken a request may be without the Lease, as it is while it plans.
const PLANNING_PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: NameOrFile,
    /// Do not ask for confirmation. Required when there is no terminal
    #[arg(short, long)]
    yes: bool,
    /// If the rollout has no runner, use the copy of its file that is stored in the cluster, provided that the copy has
    /// this digest
    #[arg(long, value_name = "DIGEST", conflicts_with = "file")]
    trust_stored_file: Option<String>,
    #[command(flatten)]
    format: FormatFlag,
    #[command(flatten)]
    rollout: RolloutFlags,
}

pub async fn run(action: StopAction, args: Args) -> Result<(), Exit> {
    Exit::emit_event(stop(action, &args).await, args.format.output)
}

async fn stop(action: StopAction, args: &Args) -> Result<(), Exit> {
    let options = RunOptions { goal: action.into(), is_confirmed: args.yes, ..RunOptions::new(&args.format.output) };
    let name = match args.which.read()? {
        Subject::Fleet(fleet) => return fleet::stop(*fleet, &args.rollout, action, args.yes, args.format.output).await,
        Subject::Rollout(Rollout::File(file)) => return options.execute(&args.rollout, *file, Intent::default()).await,
        Subject::Rollout(name) => name,
    };
    if !args.yes {
        prompt::require_terminal(&action.to_string())?;
    }
    let Located { control, is_operated, .. } = args.rollout.state.locate(name).await?;
    let overview = Overview::read(&control).await?;
    let is_idle_abort = action == StopAction::Abort && overview.state == State::Ended;
    if overview.state == State::Running || is_operated {
        if !args.yes {
            terminal::eprint(&view::overview(&overview));
            prompt::confirm(&format!("Ask its runner for the {action}?")).await?;
        }
        let patience = if is_operated { OPERATOR_PATIENCE } else { RUNNER_PATIENCE };
        let (by, at, pools) = (current_user(), Timestamp::now(), args.rollout.pools.clone());
        if ask(&control, StopRequest { action, by, at, pools, state: StopState::Open }, patience).await? {
            return show(&Overview::read(&control).await?, args.format.output);
        }
        terminal::eprint("Its runner has not answered.");
    } else if let Some(fleet) = overview.fleet.as_ref().filter(|_| is_idle_abort) {
        let message = format!("this cluster has nothing to undo, and the fleet {fleet} has not been stopped");
        return Err(Exit::new(Code::Failed, message).hint(format!(
            "`noderoll pause {}` keeps further clusters from starting, and `noderoll abort -f FLEET_FILE` ends the fleet's rollout",
            control.rollout
        )));
    } else if is_idle_abort && overview.pause.is_none() {
        terminal::eprint("Nothing is unfinished, so there is nothing to undo.");
        return show(&overview, args.format.output);
    }
    let file = stored_file::fetch_with_consent(&control, args.trust_stored_file.as_deref()).await?;
    options.execute(&args.rollout, file, Intent::default()).await
}

/// Stores the request, and waits for its outcome. Returns false, with the request withdrawn, if no runner sees to it.
async fn ask(control: &RolloutControl, request: StopRequest, patience: Duration) -> Result<bool, Exit> {
    control.update_requests(|requests| requests.stop = Some(request.clone())).await?;
    let (mut give_up_at, mut is_taken) = (Instant::now() + patience, false);
    let is_own = |stored: &StopRequest| stored.at == request.at;
    loop {
        sleep(POLL_INTERVAL).await;
        let state = control.requests().await?.stop.filter(is_own).map(|stored| stored.state);
        match state {
            Some(StopState::Done) => return Ok(true),
            Some(StopState::Failed(why)) => {
                return Err(Exit::new(Code::Failed, format!("the runner's {} has failed: {why}", request.action)));
            }
            None => {
                return Err(Exit::new(Code::Held, "another run or request has taken the place of this one")
                    .hint(format!("see `noderoll status {}`, and ask again if you still need to", control.rollout)));
            }
            Some(StopState::Taken) if !is_taken => {
                terminal::eprint(&format!("Its runner has begun the {}, and continues if you exit.", request.action));
                (give_up_at, is_taken) = (Instant::now() + PLANNING_PATIENCE, true);
            }
            Some(StopState::Taken) if Holder::of(control).await?.is_some_and(|it| it.is_alive(Timestamp::now())) => {
                give_up_at = Instant::now() + RUNNER_PATIENCE;
            }
            Some(state) if Instant::now() >= give_up_at => {
                let withdraw =
                    |all: &mut ControlRequests| all.stop.take_if(|it| is_own(it) && it.state == state).is_some();
                if control.update_requests(withdraw).await? {
                    return Ok(false);
                }
            }
            Some(_) => {}
        }
    }
}

fn show(overview: &Overview, format: Format) -> Result<(), Exit> {
    match format {
        Format::Text => terminal::print(&view::overview(overview)),
        Format::Json => {
            terminal::print_json_line(&json!({"time": overview.time, "event": "status", "status": overview}))
        }
    }
    Ok(())
}
