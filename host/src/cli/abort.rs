use super::{apply::Course, exit::Exit, setup::Target};
use crate::planner::{Goal, Intent};

#[derive(clap::Args)]
pub struct Args {
    /// Do not ask before changing anything
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args) -> Result<(), Exit> {
    let course = Course { goal: Goal::Undo, is_confirmed: args.yes, max_duration: None };
    Exit::announce(course.set_out(&args.target, Intent::default()).await, args.target.output)
}
