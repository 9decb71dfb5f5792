//! The flags that commands share, and the code that builds a runner from them.

use std::{path::PathBuf, sync::Arc};

use clap::builder::NonEmptyStringValueParser;

use super::{
    exit::{Code, Exit},
    terminal::{self, Format},
    view,
};
use crate::{
    assembly::{self, Wiring},
    cluster::{self, Kube, Operated, STATE_NAMESPACE},
    egress::{Audit, Egress},
    model::{Access, Concern, Plan, declared_name},
    planner::Intent,
    plugin::{BindError, CompileLimit, Sandbox, default_cache_dir},
    ports::{Clock, Cluster, ClusterReader, Fence},
    runner::{RolloutControl, RunError, Runner},
    spec::{File, did_you_mean},
};

#[derive(clap::Args)]
pub struct RolloutFlags {
    /// Only this pool; may be repeated
    #[arg(long = "pool", value_name = "NAME")]
    pub pools: Vec<String>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
    #[command(flatten)]
    pub audit: AuditFlag,
    #[command(flatten)]
    pub place: LocationFlags,
}

/// Which rollout, and where it is kept.
#[derive(clap::Args)]
pub struct LocationFlags {
    /// The rollout file, or - for standard input
    #[arg(short, long, value_name = "FILE", display_order = 0)]
    pub file: PathBuf,
    #[command(flatten)]
    pub cluster: ClusterFlags,
    /// Where the rollout's record and Lease are kept; every run of a rollout must use the same
    /// [default: noderoll-state]
    #[arg(long, value_name = "NAMESPACE", env = "NODEROLL_STATE_NAMESPACE", help_heading = "Cluster")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    state_namespace: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// The kubeconfig to use, instead of KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

#[derive(clap::Args)]
pub struct AuditFlag {
    /// Add a line of JSON to this file for each request of a plugin, sent or refused, and for each reply
    #[arg(long, value_name = "FILE")]
    pub audit_log: Option<PathBuf>,
}

pub struct Setup {
    pub file: File,
    pub runner: Runner,
    pub format: Format,
    /// The operator runs this rollout, and its resource has different pools from the file.
    pub conflicts_with_operator: bool,
    access: Vec<Access>,
}

impl ClusterFlags {
    /// Creates the Kubernetes client, without sending a request.
    pub async fn connect(&self) -> Result<Kube, Exit> {
        let (kubeconfig, context) = (self.kubeconfig.clone(), self.context.clone());
        Ok(Kube::connect(cluster::Options { kubeconfig, context }).await?)
    }
}

impl LocationFlags {
    pub fn read(&self) -> Result<File, Exit> {
        let file = File::read(&self.file)?;
        file.require_pools()?;
        Ok(file)
    }

    /// Sets the client's state namespace, and returns the `Rollout` resource with the file's name if it uses the same.
    async fn locate(&self, kube: Kube, file: &File) -> Result<(Kube, Option<Operated>), Exit> {
        let operated = Operated::get(&kube, &file.rollout.metadata.name).await?;
        let theirs = operated.as_ref().and_then(|it| it.status.state_namespace.as_deref());
        let ours = self.state_namespace.as_deref().unwrap_or(STATE_NAMESPACE);
        if let Some(theirs) = theirs.filter(|theirs| *theirs != ours && self.state_namespace.is_none()) {
            let exit = Exit::new(Code::BadInput, format!("the operator keeps this rollout in the namespace {theirs}"));
            return Err(exit.hint(format!("pass --state-namespace {theirs}, or {ours} for a run that began there")));
        }
        let is_the_same = theirs == Some(ours);
        Ok((kube.with_state_namespace(ours), operated.filter(|_| is_the_same)))
    }

    /// Connects, and returns the client with the cluster's ID and the result of `locate`.
    async fn reach(&self, file: &File) -> Result<(Kube, String, Option<Operated>), Exit> {
        let kube = self.cluster.connect().await?;
        let (version, id, located) = tokio::join!(kube.version(), kube.cluster_id(), self.locate(kube.clone(), file));
        version?;
        let (kube, operated) = located?;
        Ok((kube, id?, operated))
    }

    /// Returns the rollout's control handle, and whether the operator runs the rollout.
    pub async fn control(&self, file: &File) -> Result<(RolloutControl, bool), Exit> {
        let (kube, operated) = self.locate(self.cluster.connect().await?, file).await?;
        Ok((
            RolloutControl { cluster: Arc::new(kube), rollout: file.rollout.metadata.name.clone() },
            operated.is_some(),
        ))
    }
}

impl RolloutFlags {
    /// Loads the plugins and connects to the cluster. Errors in the file are reported before errors of the cluster.
    pub async fn set_up(&self, file: File, intent: Intent) -> Result<Setup, Exit> {
        let egress = self.audit.egress(&file, Fence::closed(Clock::System)).await?;
        let reached = self.place.reach(&file).await;
        let egress = match &reached {
            Ok((kube, id, _)) => egress.with_transport("cluster", kube.transport()).with_cluster_id(id),
            Err(_) => egress.with_transport("cluster", crate::egress::nowhere()),
        };
        let wiring = wire(&file, egress, Clock::System).await?;
        let (kube, _, operated) = reached?;
        let intent = Intent { pools: self.pools.clone(), own_node: Some(assembly::own_node()), ..intent };
        let conflicts_with_operator = operated.is_some_and(|it| !it.has_same_pools_as(&file.rollout));
        Ok(Setup { conflicts_with_operator, ..Setup::new(wiring, file, intent, Arc::new(kube), self.output) })
    }
}

pub async fn wire(file: &File, egress: Egress, clock: Clock) -> Result<Wiring, Exit> {
    Wiring::new(&sandbox(), &file.rollout, egress, clock).await.map_err(|error| in_file(file, error))
}

impl Setup {
    pub fn new(wiring: Wiring, file: File, intent: Intent, cluster: Arc<dyn Cluster>, format: Format) -> Self {
        let access = wiring.bound.access.clone();
        Self {
            runner: wiring.into_runner(&file, intent, cluster),
            file,
            format,
            conflicts_with_operator: false,
            access,
        }
    }

    pub async fn plan(&mut self, foresee: bool) -> Result<Plan, Exit> {
        let mut plan = self.runner.plan(foresee).await.map_err(|error| self.explain(error))?;
        for access in self.access.iter().filter(|_| foresee) {
            let warnings = access.warnings.iter().map(|warning| format!("plugin {}: {warning}", access.plugin));
            plan.concerns.extend(warnings.map(|warning| Concern::warning("grant", warning)));
        }
        plan.plugins = self.access.clone();
        plan.concerns.sort();
        plan.concerns.dedup();
        Ok(plan)
    }

    pub fn explain(&self, error: RunError) -> Exit {
        Exit::of_run(error, &self.file)
    }
}

impl AuditFlag {
    pub async fn egress(&self, file: &File, fence: Fence) -> Result<Egress, Exit> {
        let egress = assembly::egress(&file.rollout, fence).await.map_err(|error| in_file(file, error))?;
        Ok(egress.with_audit(self.open()?))
    }

    pub fn open(&self) -> Result<Option<Audit>, Exit> {
        let Some(path) = &self.audit_log else { return Ok(None) };
        let unwritable =
            |error| Exit::new(Code::BadInput, format!("cannot write the audit log {}: {error}", path.display()));
        Audit::open(path).map(Some).map_err(unwritable)
    }
}

/// Creates the plugin sandbox, and shows a spinner until it is dropped. The plugins that it loads may outlive it.
pub fn sandbox() -> Sandbox {
    let spinner = view::spinner("loading plugins");
    quiet_sandbox().when_slow(move |doing| spinner.suspend(|| terminal::eprint(&terminal::sanitize(doing))))
}

pub fn quiet_sandbox() -> Sandbox {
    let cache_dir = default_cache_dir();
    let limit = CompileLimit::new(&["plugin", "compile"], cache_dir.as_deref());
    Sandbox::new(cache_dir).with_compile_limit(limit)
}

/// Checks that each wanted pool is in the file.
///
/// It ignores the `GROUP` of a `POOL/GROUP`, because it is for commands that do not list groups.
pub fn check_pools(file: &File, wanted: &[String]) -> Result<(), Exit> {
    let names = || file.rollout.spec.pools.iter().map(|pool| pool.name.as_str());
    match wanted.iter().find(|wanted| names().all(|name| name != declared_name(wanted))) {
        Some(name) => {
            Err(Exit::new(Code::BadInput, format!("there is no pool `{name}`")).hint(did_you_mean(name, names())))
        }
        None => Ok(()),
    }
}

pub fn in_file(file: &File, error: BindError) -> Exit {
    file.error_at(&error.field, error.message, error.hint).into()
}
