//! `pause`, `resume` and `approve`.

use serde_json::{Value, json};

use super::{
    exit::{Code, Exit},
    fleet,
    location::{Located, NameOrFile, Rollout, StateFlags, Subject},
    setup::{FormatFlag, check_pools},
    terminal::{self, Format, sanitize},
};
use crate::{
    assembly::current_user,
    model::{Pause, PoolName, Timestamp},
    runner::Resumed,
};

#[derive(clap::Args)]
pub struct PauseArgs {
    #[command(flatten)]
    which: NameOrFile,
    #[command(flatten)]
    format: FormatFlag,
    #[command(flatten)]
    state: StateFlags,
}

#[derive(clap::Args)]
pub struct ApproveArgs {
    #[command(flatten)]
    which: NameOrFile,
    /// Approve only this pool's step. May be repeated. For a pool with `perGroup`, POOL/GROUP selects one group
    #[arg(long = "pool", value_name = "NAME")]
    pools: Vec<String>,
    #[command(flatten)]
    format: FormatFlag,
    #[command(flatten)]
    state: StateFlags,
}

#[derive(clap::Args)]
pub struct ResumeArgs {
    /// Tell the operator to retry a target that has been rolled back before
    #[arg(long)]
    retry: bool,
    #[command(flatten)]
    rest: ApproveArgs,
}

pub async fn pause(PauseArgs { which, format, state }: PauseArgs) -> Result<(), Exit> {
    let Located { control, is_operated, .. } = match which.read()? {
        Subject::Rollout(rollout) => state.locate(rollout).await?,
        Subject::Fleet(fleet) => return fleet::pause(*fleet, &state, format.output).await,
    };
    let (is_in_progress, requests) = (is_operated || control.is_in_progress().await?, control.requests().await?);
    let fleet = requests.unfinished_fleet();
    if !is_in_progress && fleet.is_none() {
        let message = format!("rollout {} is not under way, so there is nothing to pause", control.rollout);
        return Err(Exit::new(Code::Failed, message));
    }
    let asked = Pause { by: current_user(), since: Timestamp::now() };
    let pause = control.pause(asked.clone()).await?;
    match format.output {
        Format::Json => terminal::print_json(&json!({"rollout": control.rollout, "pause": pause})),
        Format::Text if pause == asked => {
            let watch = format!("`noderoll status {} --watch`", control.rollout);
            let nodes =
                is_in_progress.then(|| format!("no more nodes start. Those in flight go on, as {watch} shows."));
            let waves = fleet.map(|fleet| format!("the fleet {fleet} starts no further cluster."));
            nodes.iter().chain(&waves).for_each(|what| terminal::print(&sanitize(&format!("Paused: {what}"))));
        }
        Format::Text => terminal::print(&sanitize(&format!("{} paused it already, at {:.0}.", pause.by, pause.since))),
    }
    Ok(())
}

pub async fn approve(args: ApproveArgs) -> Result<(), Exit> {
    let located = match args.which.read()? {
        Subject::Rollout(rollout) => args.locate(rollout).await?,
        Subject::Fleet(fleet) => return fleet::approve(*fleet, &args.state, &args.pools, args.format.output).await,
    };
    let (control, rollout) = (&located.control, &located.control.rollout);
    let approved = control.approve(&args.pools).await?;
    if approved.is_empty() {
        let place = if args.pools.is_empty() { "rollout" } else { "those pools of rollout" };
        return Err(Exit::new(Code::Failed, format!("no step of {place} {rollout} waits for approval"))
            .hint(format!("`noderoll status {rollout}` shows what it waits for")));
    }
    if args.format.output == Format::Json {
        terminal::print_json(&json!({"rollout": rollout, "approved": approvals_as_json(&approved)}));
        return Ok(());
    }
    let pause = control
        .requests()
        .await?
        .pause
        .map(|it| format!("{} has paused it: `noderoll resume {rollout}` resumes it.", it.by));
    print_lines(&located, approvals_as_text(&approved).chain(pause).collect()).await
}

pub async fn resume(ResumeArgs { retry, rest: args }: ResumeArgs) -> Result<(), Exit> {
    let located = match args.which.read()? {
        Subject::Rollout(rollout) => args.locate(rollout).await?,
        Subject::Fleet(fleet) => {
            fleet::refuse_flags(&[("--retry", retry), ("--pool", !args.pools.is_empty())])?;
            return fleet::resume(*fleet, &args.state, args.format.output).await;
        }
    };
    let Located { control, is_operated, .. } = &located;
    if retry && !is_operated {
        let exit = Exit::new(Code::BadInput, format!("no operator runs the rollout {}", control.rollout));
        return Err(exit.advise("run `noderoll apply -f FILE --retry`"));
    }
    if *is_operated {
        control.request_reconcile(Timestamp::now(), retry).await?;
    }
    let Resumed { pause, approved, suspension } = control.resume(&args.pools).await?;
    if args.format.output == Format::Json {
        let approved = approvals_as_json(&approved);
        terminal::print_json(&json!({"rollout": control.rollout, "lifted": pause, "approved": approved}));
        return Ok(());
    }
    let lifted = pause.iter().map(|pause| format!("Resumed the rollout, which {} had paused.", pause.by));
    let mut lines: Vec<_> = lifted.chain(approvals_as_text(&approved)).collect();
    if pause.is_some() && control.record().await?.steps.values().any(|it| it.awaiting_approval_since.is_some()) {
        lines.push(format!("A step still waits for `noderoll approve {}`.", control.rollout));
    }
    let why = suspension.map(|it| format!(" It was suspended, as {}.", it.message)).unwrap_or_default();
    lines.extend(is_operated.then(|| format!("The operator will reconcile the rollout again.{why}")));
    if lines.is_empty() {
        lines.push("Nothing is paused, and no step waits for approval.".to_owned());
    }
    print_lines(&located, lines).await
}

impl ApproveArgs {
    async fn locate(&self, rollout: Rollout) -> Result<Located, Exit> {
        let located = self.state.locate(rollout).await?;
        located.file.iter().try_for_each(|file| check_pools(file, &self.pools))?;
        Ok(located)
    }
}

/// Prints the lines, and then says so if nobody is there to act on them.
async fn print_lines(Located { control, is_operated, .. }: &Located, mut lines: Vec<String>) -> Result<(), Exit> {
    let runner = control.cluster.read_lease(&control.rollout).await?.and_then(|lease| lease.value.holder);
    let is_idle = runner.is_none() && !is_operated && control.requests().await?.unfinished_fleet().is_none();
    lines.extend(is_idle.then(|| "The rollout is not being run: `noderoll apply -f FILE` runs it.".to_owned()));
    lines.iter().for_each(|line| terminal::print(&sanitize(line)));
    Ok(())
}

fn approvals_as_text(approved: &[(PoolName, usize)]) -> impl Iterator<Item = String> {
    approved.iter().map(|(pool, step)| format!("Approved step {step} of pool {pool}."))
}

fn approvals_as_json(approved: &[(PoolName, usize)]) -> Value {
    approved.iter().map(|(pool, step)| json!({"pool": pool, "stepNumber": step})).collect()
}
