use std::{fs, path::PathBuf};

use clap::CommandFactory;

use super::{
    Cli,
    exit::{Code, Exit},
};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write them, such as ~/.local/share/man/man1
    #[arg(value_name = "FOLDER")]
    dir: PathBuf,
}

pub fn run(Args { dir }: &Args) -> Result<(), Exit> {
    let written = fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(Cli::command(), dir));
    written.map_err(|error| Exit::new(Code::Failed, format!("cannot write into {}: {error}", dir.display())))
}
