mod args;
mod exchanges;
mod providers;
mod report;

use std::path::Path;

pub use args::Args;
use serde::Deserialize;

use self::{exchanges::Exchanges, report::Report};
use crate::{
    cli::{
        exit::{Code, Exit},
        setup::sandbox,
    },
    conformance::cases::Cases,
    spec::{File, Text},
};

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
    let default_file = || ["test.yaml", "rollout.yaml"].map(Path::new).into_iter().find(|path| path.exists());
    let path = args.file.as_deref().or_else(default_file).ok_or_else(|| {
        Exit::new(Code::BadInput, "there is no test.yaml or rollout.yaml here").advise("name a file with -f")
    })?;
    let (text, exchanges) = (Text::read(path)?, Exchanges::open(&args)?);
    let outcome = check(&args, text, &exchanges).await;
    // A failed test is worth replaying too.
    exchanges.save().and(outcome)
}

async fn check(args: &Args, text: Text, exchanges: &Exchanges) -> Result<(), Exit> {
    let mut report = Report::new(args.output);
    match text.meaning::<Header>()?.kind {
        Kind::Rollout => providers::check(args, &File::new(text)?, exchanges, report).await,
        Kind::PluginTest if !args.pools.is_empty() || args.audit.audit_log.is_some() => {
            Err(Exit::new(Code::BadInput, "--pool and --audit-log are for a provider, and this is a file of cases")
                .advise("a case can check what was sent, with `expect.requests`"))
        }
        Kind::PluginTest => {
            let cases = Cases::prepare(&text, &sandbox(), exchanges.interceptor()).await?;
            cases.run(&mut |check| report.add(check)).await;
            report.end()
        }
    }
}
