use super::{exit::Exit, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Print the CustomResourceDefinition of `Rollout` instead
    #[arg(long)]
    crd: bool,
}

pub fn run(args: &Args) -> Result<(), Exit> {
    terminal::print_json(&if args.crd { crate::operator::definition() } else { crate::spec::schema() });
    Ok(())
}
