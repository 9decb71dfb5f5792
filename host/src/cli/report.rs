use std::{fs, path::PathBuf};

use super::{
    exit::{Code, Exit},
    setup::Place,
    terminal, view,
};
use crate::runner::Helm;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the page, or - for standard output [default: ROLLOUT.html]
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
}

pub async fn run(Args { save, place }: Args) -> Result<(), Exit> {
    write(&place.helm(&place.read()?).await?.0, save).await
}

pub async fn write(helm: &Helm, path: Option<PathBuf>) -> Result<(), Exit> {
    let story = helm.story().await?.ok_or_else(|| {
        Exit::new(Code::Failed, format!("rollout {} has not been run on this cluster", helm.rollout))
            .advise("check --context and --state-namespace")
    })?;
    let (page, path) = (view::report(&helm.rollout, &story), path.unwrap_or(format!("{}.html", helm.rollout).into()));
    if path.as_os_str() == "-" {
        terminal::print(&page);
        return Ok(());
    }
    let unwritable = |error| Exit::new(Code::Failed, format!("cannot write {}: {error}", path.display()));
    fs::write(&path, page).map_err(unwritable)?;
    terminal::tell(&format!("Wrote {}", path.display()));
    Ok(())
}
