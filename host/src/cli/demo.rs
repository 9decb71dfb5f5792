use std::{path::PathBuf, thread, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    apply::Course,
    exit::Exit,
    report,
    setup::{Setup, Wiring},
    terminal::{self, Format},
};
use crate::{
    egress::Egress,
    model::Timestamp,
    planner::Intent,
    runner::{Clock, Fence},
    sim::demo,
    spec::{File, PRACTICE_CLOUD},
};

const FRAME: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Args {
    /// Roll by a file of your own; its providers reach the groups master, general and memory at the endpoint `sim`
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// How many times faster than life it runs
    #[arg(long, value_name = "FACTOR", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    speed: u32,
    /// Afterwards, write the page of `noderoll report` to this file
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

/// The real plugins and loop, on a clock that is moved on by hand.
pub async fn run(args: Args) -> Result<(), Exit> {
    let mut helm = None;
    let setup = async { set_up(&args).await.inspect(|setup| helm = Some(setup.runner.helm().clone())) };
    let outcome = Course { is_confirmed: true, ..Course::default() }.follow(setup).await;
    let reported = match helm.filter(|_| args.report.is_some()) {
        Some(helm) => report::write(&helm, args.report).await,
        None => Ok(()),
    };
    Exit::announce(outcome.and(reported), args.output)
}

async fn set_up(args: &Args) -> Result<Setup, Exit> {
    let (file, origin) = match &args.file {
        Some(path) => (File::read(path)?, path.display().to_string()),
        None => (File::parse("the demo's file", demo::FILE, ".")?, format!("this file:\n\n{}", demo::FILE)),
    };
    file.require_pools()?;
    let clock = Clock::Virtual { origin: Timestamp::now(), started: Instant::now() };
    let (link, fence) = (demo::start(clock), Fence::closed(clock));
    let egress = Egress::new(&file.rollout.spec.endpoints, fence.clone()).with_transport(PRACTICE_CLOUD, link.clone());
    let wiring = Wiring::new(&file, egress, clock, fence).await?;
    // A real cloud would lose real machines for what is done to these nodes.
    if let Some((access, endpoint)) = wiring.bound.real_endpoints().next() {
        let message =
            format!("plugin `{}` is granted `{endpoint}`, and the demo reaches no real endpoint", access.plugin);
        let hint = "leave the plugin out of this file, and try it with `noderoll plugin test`".to_owned();
        return Err(file.error_at(&format!("{}.plugin", access.field), message, Some(hint)).into());
    }
    terminal::tell(&format!("Rolling an embedded cluster at {} times real speed, by {origin}", args.speed));
    tokio::time::pause();
    tokio::spawn(pace(args.speed));
    Ok(wiring.into_setup(file, Intent::default(), link, args.output))
}

/// A paused clock jumps ahead whenever nothing is left to do. This holds it back to a watchable speed.
async fn pace(speed: u32) {
    let began = std::time::Instant::now();
    for frame in 1.. {
        sleep(FRAME * speed).await;
        thread::sleep((FRAME * frame).saturating_sub(began.elapsed()));
    }
}
