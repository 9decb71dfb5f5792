use std::{fs, path::PathBuf};

use super::{
    exit::{Code, Exit},
    location::{NameOrFile, StateFlags},
    terminal, view,
};
use crate::runner::RolloutControl;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: NameOrFile,
    /// Where to write the page, or - for standard output [default: ROLLOUT.html]
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    state: StateFlags,
}

pub async fn run(Args { which, save, state }: Args) -> Result<(), Exit> {
    write(&state.locate(&which).await?.control, save).await
}

pub async fn write(control: &RolloutControl, path: Option<PathBuf>) -> Result<(), Exit> {
    let history = control.history().await?.ok_or_else(|| {
        Exit::new(Code::Failed, format!("rollout {} has not been run on this cluster", control.rollout))
            .advise("check --context and --state-namespace")
    })?;
    let (page, path) =
        (view::report(&control.rollout, &history), path.unwrap_or(format!("{}.html", control.rollout).into()));
    if path.as_os_str() == "-" {
        terminal::print(&page);
        return Ok(());
    }
    let unwritable = |error| Exit::new(Code::Failed, format!("cannot write {}: {error}", path.display()));
    fs::write(&path, page).map_err(unwritable)?;
    terminal::eprint(&format!("Wrote {}", path.display()));
    Ok(())
}
