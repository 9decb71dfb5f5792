use std::path::PathBuf;

use serde_json::json;

use super::{
    exit::{Code, Exit},
    fleet,
    location::Document,
    saved_plan::SavedPlan,
    setup::{RolloutFlags, Setup},
    terminal::{self, PlanFormat},
    view::{self, Grants},
};
use crate::{
    forecast::{self, Forecast},
    model::Plan,
    planner::Intent,
    plugin::Credentials,
    spec::Fleet,
};

#[derive(clap::Args)]
pub struct Args {
    /// The rollout or fleet file, or - for standard input
    #[arg(short, long, value_name = "FILE", display_order = 0)]
    file: PathBuf,
    /// Show what `apply --force` would do
    #[arg(long)]
    force: bool,
    /// Show what `apply --retry` would do
    #[arg(long)]
    retry: bool,
    /// Also simulate the rollout on a copy of the cluster, to estimate its duration, cost and effect on each workload
    #[arg(long)]
    forecast: bool,
    /// Also show which requests the built-in plugins are allowed to send
    #[arg(long)]
    grants: bool,
    /// Save the plan to this file for `apply --plan`. A plan with a blocker is not saved
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Exit 5 instead of 0 if there is work to do
    #[arg(long)]
    detailed_exitcode: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: PlanFormat,
    #[command(flatten)]
    rollout: RolloutFlags,
}

pub async fn run(args: Args) -> Result<(), Exit> {
    if args
        .out
        .as_ref()
        .and_then(|out| out.canonicalize().ok())
        .is_some_and(|out| args.file.canonicalize().is_ok_and(|it| it == out))
    {
        return Err(
            Exit::new(Code::BadInput, "--out names the rollout file").advise("save the plan under another name")
        );
    }
    let pools = args.rollout.pools.clone();
    let intent = Intent { force: args.force, retry: args.retry, pools, is_only_planned: true, ..Intent::default() };
    let file = match Document::read(&args.file)? {
        Document::Rollout(file) => file,
        Document::Fleet(fleet) => return plan_fleet(&args, fleet).await,
    };
    let mut setup = args.rollout.set_up(file, intent.clone(), Credentials::ExceptHooks).await?;
    let plan = setup.plan(true).await?;
    let is_wanted = args.forecast && plan.has_work() && !plan.is_blocked();
    let forecast = if is_wanted { make_forecast(&setup, &plan).await.map(Some) } else { Ok(None) };
    show(&args, &plan, forecast.as_ref().ok().and_then(Option::as_ref));
    Exit::unless_blocked(&plan)?;
    forecast?;
    if let Some(path) = &args.out {
        SavedPlan::new(&plan, &setup, &args.file, &intent).write(path)?;
        terminal::eprint(&format!("Saved the plan. `noderoll apply --plan {}` carries it out.", path.display()));
    }
    exit_status(&args, plan.has_work())
}

async fn plan_fleet(args: &Args, fleet: Fleet) -> Result<(), Exit> {
    let wants_all_grants = args.grants && args.rollout.state.cluster.context.is_none();
    fleet::refuse_flags(&[
        ("--forecast", args.forecast),
        ("--out", args.out.is_some()),
        ("--grants", wants_all_grants),
    ])?;
    let planned = fleet::plan(fleet, &args.rollout, args.force, args.retry).await?;
    if let Some(plan) = planned.chosen_cluster() {
        show(args, plan, None);
        Exit::unless_blocked(plan)?;
        return exit_status(args, plan.has_work());
    }
    planned.show(args.output);
    planned.refuse_if_blocked()?;
    exit_status(args, planned.has_work())
}

fn exit_status(args: &Args, has_work: bool) -> Result<(), Exit> {
    if args.detailed_exitcode && has_work { Err(Exit::quiet(Code::HasWork)) } else { Ok(()) }
}

async fn make_forecast(setup: &Setup, plan: &Plan) -> Result<Forecast, Exit> {
    let _spinner = view::spinner("simulating the rollout");
    let earlier = setup.runner.control().history().await.ok().flatten();
    let made = forecast::make(&setup.file.rollout, plan, &setup.runner, earlier.as_ref()).await;
    made.map_err(|error| Exit::new(Code::Failed, format!("there is no forecast: {error}")))
}

fn show(args: &Args, plan: &Plan, forecast: Option<&Forecast>) {
    let grants = if args.grants { Grants::OfAll } else { Grants::OfOwnPlugins };
    match args.output {
        PlanFormat::Text => {
            terminal::print(&view::plan(plan, grants));
            forecast.iter().for_each(|forecast| terminal::print(&format!("\n{}", view::forecast(forecast))));
        }
        PlanFormat::Markdown => terminal::print(&view::markdown(plan, grants, forecast)),
        PlanFormat::Json => {
            let mut document = json!(plan);
            document["forecast"] = json!(forecast);
            terminal::print_json(&document);
        }
    }
}
