//! From the flags that commands share to a runner that is ready to go.

use std::{env, path::PathBuf, process, sync::Arc};

use uuid::Uuid;

use super::{
    exit::{Code, Exit},
    terminal::{self, Format},
    view,
};
use crate::{
    cluster::{self, Kube},
    egress::{Audit, Egress},
    model::{Access, Concern, Plan, declared_name},
    planner::Intent,
    plugin::{BindError, Bound, Sandbox, default_cache_dir},
    runner::{Clock, Cluster, Fence, Helm, Reach, RunError, Runner},
    spec::{File, did_you_mean},
};

#[derive(clap::Args)]
pub struct Target {
    /// Only this pool; may be repeated
    #[arg(long = "pool", value_name = "NAME")]
    pub pools: Vec<String>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
    #[command(flatten)]
    pub audit: AuditFlag,
    #[command(flatten)]
    pub place: Place,
}

/// Which rollout, and where it is kept.
#[derive(clap::Args)]
pub struct Place {
    /// The rollout file, or - for standard input
    #[arg(short, long, value_name = "FILE", display_order = 0)]
    pub file: PathBuf,
    #[command(flatten)]
    pub cluster: ClusterFlags,
    /// Where the rollout's record and Lease are kept; every run of a rollout must use the same
    #[arg(
        long,
        value_name = "NAMESPACE",
        env = "NODEROLL_STATE_NAMESPACE",
        default_value = "kube-system",
        help_heading = "Cluster"
    )]
    pub state_namespace: String,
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
    /// Add a line of JSON to this file for each request of a plugin, sent or refused
    #[arg(long, value_name = "FILE")]
    pub audit_log: Option<PathBuf>,
}

pub struct Setup {
    pub file: File,
    pub runner: Runner,
    pub format: Format,
    access: Vec<Access>,
}

impl ClusterFlags {
    /// It sends nothing yet.
    pub async fn connect(&self, namespace: &str) -> Result<Kube, Exit> {
        let (kubeconfig, context, namespace) = (self.kubeconfig.clone(), self.context.clone(), namespace.to_owned());
        Ok(Kube::connect(cluster::Options { kubeconfig, context, namespace }).await?)
    }
}

impl Place {
    pub fn read(&self) -> Result<File, Exit> {
        let file = File::read(&self.file)?;
        file.require_pools()?;
        Ok(file)
    }

    pub async fn helm(&self, file: &File) -> Result<Helm, Exit> {
        let cluster = Arc::new(self.cluster.connect(&self.state_namespace).await?);
        Ok(Helm { cluster, rollout: file.rollout.metadata.name.clone() })
    }
}

impl Target {
    /// What is wrong with the file is found before what is wrong with the cluster.
    pub async fn set_up(&self, file: File, intent: Intent) -> Result<Setup, Exit> {
        let kube = self.place.cluster.connect(&self.place.state_namespace).await;
        let transport = kube.as_ref().map_or_else(|_| crate::egress::nowhere(), Kube::transport);
        let fence = Fence::closed(Clock::System);
        let egress = self.audit.egress(&file, fence.clone()).await?.with_transport("cluster", transport);
        let wiring = Wiring::new(&file, egress, Clock::System, fence).await?;
        let kube = kube?;
        kube.version().await?;
        let intent = Intent { pools: self.pools.clone(), own_node: Some(own_node()), ..intent };
        Ok(wiring.into_setup(file, intent, Arc::new(kube), self.output))
    }
}

/// A file's plugins, bound and fenced.
pub struct Wiring {
    pub bound: Bound,
    clock: Clock,
    fence: Fence,
}

impl Wiring {
    /// The fence is that of the egress.
    pub async fn new(file: &File, egress: Egress, clock: Clock, fence: Fence) -> Result<Self, Exit> {
        let bound = sandbox().bind(&file.rollout, Arc::new(egress)).await;
        Ok(Self { bound: bound.map_err(|error| in_file(file, error))?, clock, fence })
    }

    pub fn into_setup(self, file: File, intent: Intent, cluster: Arc<dyn Cluster>, format: Format) -> Setup {
        let Self { bound, clock, fence } = self;
        let run = Uuid::new_v4();
        let holder =
            format!("{}/{}/{:08x}", gethostname::gethostname().to_string_lossy(), process::id(), run.as_fields().0);
        let reach = Reach { cluster, pools: bound.pools, policies: Vec::new(), clock, fence };
        let digests = bound.access.iter().map(|access| (access.plugin.clone(), access.digest.clone())).collect();
        let runner = Runner::new(
            file.rollout.clone(),
            Intent { run, digests, file_digest: file.text.digest(), ..intent },
            reach,
            holder,
        );
        Setup { file, runner, format, access: bound.access }
    }
}

impl Setup {
    pub async fn survey(&mut self, foresee: bool) -> Result<Plan, Exit> {
        let mut plan = self.runner.survey(foresee).await.map_err(|error| self.explain(error))?;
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
    /// With the other clusters that the file names.
    pub async fn egress(&self, file: &File, fence: Fence) -> Result<Egress, Exit> {
        let mut egress = Egress::new(&file.rollout.spec.endpoints, fence).with_audit(self.open()?);
        for (name, endpoint) in file.rollout.spec.endpoints.iter().filter(|(_, endpoint)| endpoint.is_cluster()) {
            let (kubeconfig, context) = (endpoint.kubeconfig.clone(), endpoint.context.clone());
            let kube = Kube::connect(cluster::Options { kubeconfig, context, namespace: String::new() }).await;
            let kube = kube.map_err(|error| file.error_at(&format!("spec.endpoints.{name}"), error.message, None))?;
            egress = egress.with_transport(name, kube.transport());
        }
        Ok(egress)
    }

    fn open(&self) -> Result<Option<Audit>, Exit> {
        let Some(path) = &self.audit_log else { return Ok(None) };
        let unwritable =
            |error| Exit::new(Code::BadInput, format!("cannot write the audit log {}: {error}", path.display()));
        Audit::open(path).map(Some).map_err(unwritable)
    }
}

/// A spinner shows for as long as it lives. What it has loaded may live longer.
pub fn sandbox() -> Sandbox {
    let spinner = view::spinner("loading plugins");
    Sandbox::new(default_cache_dir())
        .when_slow(move |doing| spinner.suspend(|| terminal::tell(&terminal::plain(doing))))
}

/// For the commands that do not list groups, and so cannot know the `GROUP` of a `POOL/GROUP`.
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

/// In a pod, set `NODE_NAME` from `spec.nodeName`.
fn own_node() -> String {
    env::var("NODE_NAME").unwrap_or_else(|_| gethostname::gethostname().to_string_lossy().into_owned())
}
