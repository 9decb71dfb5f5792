use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    exit::{Code, Exit},
    location::{NameOrFile, read_file},
    overview::{Holder, Overview, State},
    setup::{FormatFlag, RolloutFlags, Setup},
    signals,
    terminal::{self, Format},
    view,
};
use crate::{
    model::{Plan, PoolDigest, declared_name},
    planner::Intent,
    plugin::Credentials,
    spec::File,
};

/// How often `--watch` refreshes when the record is unchanged, since nodes join and pods move without changing it.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: NameOrFile,
    /// Follow the rollout until it is neither being run nor unfinished
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    format: FormatFlag,
    #[command(flatten)]
    rollout: RolloutFlags,
}

struct Snapshot {
    plan: Plan,
    runner: Option<Holder>,
}

pub async fn run(args: Args) -> Result<(), Exit> {
    match &args.which.file {
        Some(path) => with_file(&args, read_file(path)?).await,
        None if args.watch => tokio::select! {
            () = signals::stop_requested()? => Ok(()),
            followed = by_name(&args) => followed,
        },
        None => by_name(&args).await,
    }
}

async fn by_name(args: &Args) -> Result<(), Exit> {
    let (control, wanted) = (args.rollout.state.locate(&args.which).await?.control, &args.rollout.pools);
    let mut shown = None;
    loop {
        let mut overview = Overview::read(&control).await?;
        let is_named = |pool: &PoolDigest, name: &str| pool.name == name || declared_name(&pool.name) == name;
        let unknown = wanted.iter().find(|name| !overview.pools.iter().any(|pool| is_named(pool, name)));
        if let Some(name) = unknown.filter(|_| !overview.pools.is_empty()) {
            let known = overview.pools.iter().map(|pool| &pool.name).join(", ");
            return Err(
                Exit::new(Code::BadInput, format!("no pool `{name}` has been run")).hint(format!("there are: {known}"))
            );
        }
        overview.pools.retain(|pool| wanted.is_empty() || wanted.iter().any(|name| is_named(pool, name)));
        let content = Some((overview.state, overview.pause.clone(), overview.pools.clone()));
        match args.format.output {
            _ if content == shown => {}
            Format::Text => terminal::print(&format!("{}{}", shown.map_or("", |_| "\n"), view::overview(&overview))),
            Format::Json if args.watch => terminal::print_json_line(&overview),
            Format::Json => terminal::print_json(&overview),
        }
        if !args.watch || overview.state == State::Ended {
            return Ok(());
        }
        shown = content;
        sleep(POLL_INTERVAL).await;
    }
}

async fn with_file(args: &Args, file: File) -> Result<(), Exit> {
    let mut setup = args.rollout.set_up(file, Intent::default(), Credentials::ExceptHooks).await?;
    let mut snapshot = Snapshot::take(&mut setup).await?;
    if args.watch {
        tokio::select! {
            () = signals::stop_requested()? => {}
            followed = follow(&mut setup, &mut snapshot, args.format.output) => followed?,
        }
    }
    match args.format.output {
        Format::Text => terminal::print(&view::status(&snapshot.plan, snapshot.runner.as_ref())),
        Format::Json if args.watch => terminal::print_json_line(&snapshot.to_json()),
        Format::Json => terminal::print_json(&snapshot.to_json()),
    }
    Ok(())
}

async fn follow(setup: &mut Setup, snapshot: &mut Snapshot, format: Format) -> Result<(), Exit> {
    let (mut watch_sink, mut shown) = (view::watch_sink(), Vec::new());
    while snapshot.runner.is_some() || snapshot.plan.is_unfinished() {
        let pools: Vec<_> = snapshot.plan.pools.iter().map(|pool| pool.status.clone()).collect();
        match format {
            _ if pools == shown => {}
            Format::Text => watch_sink.progress(&pools),
            Format::Json => terminal::print_json_line(&snapshot.to_json()),
        }
        shown = pools;
        setup.runner.await_change(POLL_INTERVAL).await?;
        *snapshot = Snapshot::take(setup).await?;
    }
    Ok(())
}

impl Snapshot {
    async fn take(setup: &mut Setup) -> Result<Self, Exit> {
        let lease = setup.runner.lease().await?;
        let runner = lease.and_then(|lease| Some(Holder { holder: lease.holder?, renewed_at: lease.renewed_at }));
        Ok(Self { plan: setup.plan(false).await?, runner })
    }

    fn to_json(&self) -> Value {
        let Plan { time, rollout, cluster, pause, pools, unpooled, .. } = &self.plan;
        json!({
            "time": time, "rollout": rollout, "cluster": cluster, "runner": self.runner, "pause": pause, "pools": pools,
            "unpooled": unpooled,
        })
    }
}
