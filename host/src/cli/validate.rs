use std::path::PathBuf;

use super::{
    exit::Exit,
    location::read_file,
    setup::wire,
    terminal::{self, sanitize},
    view::count,
};
use crate::{
    egress::{Egress, nowhere},
    plugin::Credentials,
    ports::{Clock, Fence},
};

#[derive(clap::Args)]
pub struct Args {
    /// The rollout file, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    file: PathBuf,
}

/// Has each plugin check its config and its grants. It reads no credentials, and runs none of the file's commands.
pub async fn run(Args { file: path }: Args) -> Result<(), Exit> {
    let file = read_file(&path)?;
    let spec = &file.rollout.spec;
    let egress = Egress::new(&spec.endpoints, Fence::closed(Clock::System)).with_secrets(&spec.plugins);
    let names = spec.endpoints.keys().map(String::as_str).chain(["cluster"]);
    let egress = names.fold(egress, |egress, name| egress.with_transport(name, nowhere()));
    let access = wire(&file, egress, Clock::System, Credentials::None).await?.bound.access;
    let warnings = access.iter().flat_map(|it| it.warnings.iter().map(|warning| (&it.plugin, warning)));
    for (plugin, warning) in itertools::Itertools::unique(warnings) {
        terminal::eprint(&sanitize(&format!("warning: plugin {plugin}: {warning}")));
    }
    let (name, pools) = (&file.rollout.metadata.name, count(spec.pools.len() as u32, "pool"));
    terminal::print(&format!("The rollout {name} is valid, with {pools}."));
    Ok(())
}
