//! The flags of `plugin test`.

use std::{path::PathBuf, time::Duration};

use crate::{
    cli::{location::ClusterFlags, setup::AuditFlag, terminal::Format},
    spec::parse_span,
};

#[derive(clap::Args)]
pub struct Args {
    /// A file of cases, or a rollout file whose providers are checked [default: test.yaml, or else rollout.yaml]
    #[arg(short, long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Only this pool's provider; may be repeated
    #[arg(long = "pool", value_name = "NAME")]
    pub pools: Vec<String>,
    /// Do not ask before adding and removing machines
    #[arg(short, long)]
    pub yes: bool,
    /// How long a machine may take to come or go, and an operation to end
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = parse_span)]
    pub timeout: Duration,
    /// Write the exchanges with real endpoints to this file, without credentials or secrets
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Answer requests from a file that --record has written, and send none
    #[arg(long, value_name = "FILE", conflicts_with = "record")]
    pub replay: Option<PathBuf>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
    #[command(flatten)]
    pub audit: AuditFlag,
    #[command(flatten)]
    pub cluster: ClusterFlags,
}
