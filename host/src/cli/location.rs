//! The flags that say which cluster and which rollout a command is about.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use clap::builder::NonEmptyStringValueParser;

use super::exit::{Code, Exit};
use crate::{
    cluster::{self, Kube, Operated, STATE_NAMESPACE},
    ports::ClusterReader,
    runner::RolloutControl,
    spec::{File, Fleet, Text, check_rollout_name, did_you_mean},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// The kubeconfig file to use instead of KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use. With a fleet file, it selects one cluster to plan, abort or roll back
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

/// The cluster, and where in it rollouts are kept.
#[derive(clap::Args)]
pub struct StateFlags {
    #[command(flatten)]
    pub cluster: ClusterFlags,
    /// The namespace for the rollout's record and Lease.
    /// Every run of a rollout must use the same namespace [default: noderoll-state]
    #[arg(long, value_name = "NAMESPACE", env = "NODEROLL_STATE_NAMESPACE", help_heading = "Cluster")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub state_namespace: Option<String>,
}

/// A rollout, by its name or by its file.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct NameOrFile {
    /// The rollout's name, as shown by `noderoll list`
    #[arg(value_parser = check_rollout_name)]
    name: Option<String>,
    /// The rollout or fleet file, or - for standard input. Use this instead of NAME
    #[arg(short, long, value_name = "FILE", display_order = 0)]
    file: Option<PathBuf>,
}

/// A rollout's state in the cluster. Using it takes no plugin and no cloud credentials.
pub struct Located {
    pub control: RolloutControl,
    pub is_operated: bool,
    pub file: Option<File>,
}

/// What `-f` may name.
pub enum Document {
    Rollout(File),
    Fleet(Fleet),
}

/// A rollout, as `NameOrFile` has it once the file has been read.
pub enum Rollout {
    Named(String),
    File(Box<File>),
}

/// What a command is about.
pub enum Subject {
    Rollout(Rollout),
    Fleet(Box<Fleet>),
}

pub fn read_file(path: &PathBuf) -> Result<File, Exit> {
    let file = File::read(path)?;
    file.require_pools()?;
    Ok(file)
}

impl Document {
    pub fn read(path: &Path) -> Result<Self, Exit> {
        let text = Text::read(path)?;
        if text.is_fleet() {
            return Ok(Self::Fleet(Fleet::new(text)?));
        }
        let file = File::new(text)?;
        file.require_pools()?;
        Ok(Self::Rollout(file))
    }
}

impl NameOrFile {
    pub fn read(&self) -> Result<Subject, Exit> {
        Ok(match self.file.as_deref().map(Document::read).transpose()? {
            Some(Document::Fleet(fleet)) => Subject::Fleet(fleet.into()),
            Some(Document::Rollout(file)) => Subject::Rollout(Rollout::File(file.into())),
            None => Subject::Rollout(Rollout::Named(self.name.clone().unwrap_or_default())),
        })
    }
}

impl ClusterFlags {
    /// Creates the Kubernetes client, without sending a request.
    pub async fn connect(&self) -> Result<Kube, Exit> {
        let (kubeconfig, context) = (self.kubeconfig.clone(), self.context.clone());
        Ok(Kube::connect(cluster::Options { kubeconfig, context }).await?)
    }
}

impl StateFlags {
    pub async fn connect(&self) -> Result<Kube, Exit> {
        Ok(self.cluster.connect().await?.with_state_namespace(self.namespace()))
    }

    fn namespace(&self) -> &str {
        self.state_namespace.as_deref().unwrap_or(STATE_NAMESPACE)
    }

    /// Returns the `Rollout` resource of that name, if it uses the same state namespace.
    async fn operated(&self, kube: &Kube, rollout: &str) -> Result<Option<Operated>, Exit> {
        let operated = Operated::get(kube, rollout).await?;
        let (theirs, ours) = (operated.as_ref().and_then(|it| it.status.state_namespace.as_deref()), self.namespace());
        if let Some(theirs) = theirs.filter(|theirs| *theirs != ours && self.state_namespace.is_none()) {
            let exit = Exit::new(Code::BadInput, format!("the operator keeps this rollout in the namespace {theirs}"));
            return Err(exit.hint(format!("pass --state-namespace {theirs}, or {ours} for a run that began there")));
        }
        let is_the_same = theirs == Some(ours);
        Ok(operated.filter(|_| is_the_same))
    }

    /// Connects, and returns the client with the cluster's ID and the result of `operated`.
    pub async fn reach(&self, rollout: &str) -> Result<(Kube, String, Option<Operated>), Exit> {
        let kube = self.connect().await?;
        let (version, id, operated) = tokio::join!(kube.version(), kube.cluster_id(), self.operated(&kube, rollout));
        version?;
        let operated = operated?;
        Ok((kube, id?, operated))
    }

    /// Fails for a name that the cluster does not know, since it is probably misspelt.
    pub async fn locate(&self, which: Rollout) -> Result<Located, Exit> {
        let (rollout, file) = match which {
            Rollout::Named(name) => (name, None),
            Rollout::File(file) => (file.rollout.metadata.name.clone(), Some(*file)),
        };
        let kube = self.connect().await?;
        let is_operated = self.operated(&kube, &rollout).await?.is_some();
        let control = RolloutControl { cluster: Arc::new(kube), rollout };
        // A fleet can pause a cluster that has no record yet.
        let is_known = file.is_some()
            || is_operated
            || control.cluster.read_record(&control.rollout).await?.is_some()
            || control.cluster.read_requests(&control.rollout).await?.is_some();
        if !is_known {
            let (cluster, known) = (control.cluster.name(), control.cluster.records().await?);
            let guess = did_you_mean(&control.rollout, known.iter().map(|(name, _)| name.as_str()));
            return Err(Exit::new(
                Code::BadInput,
                format!("the cluster {cluster} has no rollout `{}`", control.rollout),
            )
            .hint(guess.unwrap_or("see `noderoll list`, and check --context and --state-namespace".to_owned())));
        }
        Ok(Located { control, is_operated, file })
    }
}
