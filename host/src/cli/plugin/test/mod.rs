mod providers;
mod report;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;

use self::report::Report;
use crate::{
    cli::{
        exit::{Code, Exit},
        setup::{AuditFlag, ClusterFlags, sandbox},
        terminal::Format,
    },
    conformance::cases::Cases,
    spec::{File, Text, parse_span},
};

#[derive(clap::Args)]
pub struct Args {
    /// A file of cases, or a rollout file whose providers are checked [default: test.yaml, or else rollout.yaml]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Only this pool's provider; may be repeated
    #[arg(long = "pool", value_name = "NAME")]
    pools: Vec<String>,
    /// Do not ask before adding and removing machines
    #[arg(short, long)]
    yes: bool,
    /// How long a machine may take to come or go, and an operation to end
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = parse_span)]
    timeout: Duration,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    audit: AuditFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Deserialize)]
struct Header {
    kind: Kind,
}

#[derive(Deserialize)]
enum Kind {
    Rollout,
    PluginTest,
}

pub async fn run(args: Args) -> Result<(), Exit> {
    let usual = || ["test.yaml", "rollout.yaml"].map(Path::new).into_iter().find(|path| path.exists());
    let path = args.file.as_deref().or_else(usual).ok_or_else(|| {
        Exit::new(Code::BadInput, "there is no test.yaml or rollout.yaml here").advise("name a file with -f")
    })?;
    let (text, mut report) = (Text::read(path)?, Report::new(args.output));
    match text.meaning::<Header>()?.kind {
        Kind::Rollout => providers::check(&args, &File::new(text)?, report).await,
        Kind::PluginTest if !args.pools.is_empty() || args.audit.audit_log.is_some() => {
            Err(Exit::new(Code::BadInput, "--pool and --audit-log are for a provider, and this is a file of cases")
                .advise("a case can check what was sent, with `expect.requests`"))
        }
        Kind::PluginTest => {
            let cases = Cases::prepare(&text, &sandbox()).await?;
            cases.run(&mut |check| report.add(check)).await;
            report.end()
        }
    }
}
