use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use console::style;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;

use crate::{
    cli::{
        exit::{Code, Exit},
        setup::{AuditFlag, ClusterFlags, in_file, sandbox},
        terminal::{self, Format, plain},
    },
    conformance::{
        Check, Outcome,
        cases::Cases,
        provider::{Kit, SPARES, Saboteur},
    },
    egress::nowhere,
    model::{Group, Inventory},
    plugin::Bound,
    runner::{Clock, Fence},
    sim::demo,
    spec::{File, PRACTICE_CLOUD, Pool, Setting, Text, did_you_mean, parse_span},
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
    kind: Option<String>,
}

pub async fn run(args: Args) -> Result<(), Exit> {
    let usual = || ["test.yaml", "rollout.yaml"].map(Path::new).into_iter().find(|path| path.exists());
    let path = args.file.as_deref().or_else(usual).ok_or_else(|| {
        Exit::new(Code::BadInput, "there is no test.yaml or rollout.yaml here").advise("name a file with -f")
    })?;
    let (text, mut report) = (Text::read(path)?, Report { format: args.output, checks: Vec::new() });
    let mut left_changed = None;
    if text.meaning::<Header>()?.kind.as_deref() == Some("Rollout") {
        left_changed = args.check_providers(&File::new(text)?, &mut report).await?;
    } else {
        let cases = Cases::prepare(&text, &sandbox()).await?;
        cases.run(&mut |check| report.add(check)).await;
    }
    report.end().map_err(|exit| exit.hint(left_changed))
}

impl Args {
    /// Gives a warning if a failure may have left real groups changed.
    async fn check_providers(&self, file: &File, report: &mut Report) -> Result<Option<String>, Exit> {
        self.check_pools(file)?;
        let saboteur = Arc::new(Saboteur::default());
        let bound = self.bind(file, &saboteur).await?;
        let endpoints = bound.real_endpoints().map(|(_, name)| endpoint(file, name)).unique().join(", ");
        if endpoints.is_empty() {
            tokio::time::pause();
        } else if !self.yes {
            terminal::require_someone_to_ask("plugin test")?;
        }
        for (pool, plugins) in file.rollout.spec.pools.iter().zip(&bound.pools).filter(|(pool, _)| self.takes(pool)) {
            let reporter = &mut |check| report.add(check);
            let mut kit = Kit::new(pool, plugins.provider.as_ref(), &saboteur, self.timeout, reporter);
            let Ok(inventory) = kit.read().await else { break };
            if !endpoints.is_empty() && !self.yes {
                terminal::tell(&warning(&endpoints, &inventory));
                terminal::confirm("Go ahead?").await?;
            }
            let before = groups(&inventory);
            if kit.write(inventory).await.is_err() {
                let advice = format!("look for what the test left changed; before it there were {before}");
                return Ok((!endpoints.is_empty()).then_some(advice));
            }
        }
        Ok(None)
    }

    fn takes(&self, pool: &Pool) -> bool {
        self.pools.is_empty() || self.pools.contains(&pool.name)
    }

    fn check_pools(&self, file: &File) -> Result<(), Exit> {
        file.require_pools()?;
        let names = || file.rollout.spec.pools.iter().map(|pool| pool.name.as_str());
        match self.pools.iter().find(|wanted| !names().contains(wanted.as_str())) {
            Some(name) => {
                Err(Exit::new(Code::BadInput, format!("there is no pool `{name}`")).hint(did_you_mean(name, names())))
            }
            None => Ok(()),
        }
    }

    async fn bind(&self, file: &File, saboteur: &Arc<Saboteur>) -> Result<Bound, Exit> {
        let clock = Clock::Virtual { origin: Clock::System.now(), started: tokio::time::Instant::now() };
        let kube = self.cluster.connect("").await;
        let egress = self.audit.egress(file, Fence::open(clock)).await?.with_tap(saboteur.clone());
        let egress =
            egress.with_transport("cluster", kube.as_ref().map_or_else(|_| nowhere(), |kube| kube.transport()));
        let egress = egress.with_transport(PRACTICE_CLOUD, demo::start(clock));
        let bound = sandbox().bind_providers(&file.rollout, Arc::new(egress)).await;
        let bound = bound.map_err(|error| in_file(file, error))?;
        if bound.real_endpoints().any(|(_, name)| name == "cluster") {
            kube?;
        }
        Ok(bound)
    }
}

fn endpoint(file: &File, name: &str) -> String {
    match file.rollout.spec.endpoints.get(name).and_then(|endpoint| endpoint.url.as_ref()) {
        Some(Setting::Plain(url)) => format!("{name} ({url})"),
        _ => name.to_owned(),
    }
}

fn groups(inventory: &Inventory) -> String {
    let described = |Group { id, size, bounds, .. }: &Group| format!("{id} (size {size}, bounds {bounds})");
    inventory.groups.iter().map(described).join(", ")
}

fn warning(endpoints: &str, inventory: &Inventory) -> String {
    format!(
        "\nThe rest writes to {}.\nIt changes {}.\n\
         It runs up to {SPARES} more machines in each, and removes or updates machines without draining them.\n\
         A faulty provider may remove any of them, so use groups that nothing depends on.",
        plain(endpoints),
        plain(&groups(inventory)),
    )
}

struct Report {
    format: Format,
    checks: Vec<Check>,
}

impl Report {
    fn add(&mut self, check: Check) {
        if self.format == Format::Text {
            if self.checks.last().is_none_or(|last| last.subject != check.subject) {
                terminal::print(&style(plain(&check.subject)).bold().to_string());
            }
            let (mark, reason) = match &check.outcome {
                Outcome::Passed => (style("ok  ").green(), None),
                Outcome::Failed(reason) => (style("FAIL").red().bold(), Some(reason)),
                Outcome::Skipped(reason) => (style("skip").yellow(), Some(reason)),
            };
            let reason = reason.map(|reason| format!("\n          {}", plain(reason))).unwrap_or_default();
            terminal::print(&format!("  {mark}  {}{reason}", plain(&check.name)));
        }
        self.checks.push(check);
    }

    fn end(self) -> Result<(), Exit> {
        let count = |is: fn(&Outcome) -> bool| self.checks.iter().filter(|check| is(&check.outcome)).count();
        let (failed, skipped) =
            (count(|it| matches!(it, Outcome::Failed(_))), count(|it| matches!(it, Outcome::Skipped(_))));
        let passed = self.checks.len() - failed - skipped;
        match self.format {
            Format::Text => terminal::print(&format!("\n{passed} passed, {failed} failed, {skipped} skipped")),
            Format::Json => terminal::print_json(
                &json!({"passed": passed, "failed": failed, "skipped": skipped, "checks": self.checks}),
            ),
        }
        if failed == 0 { Ok(()) } else { Err(Exit::new(Code::Failed, "the plugin did not pass")) }
    }
}
