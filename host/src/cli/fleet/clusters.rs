//! A fleet's clusters, and what they have stored. Reading that takes no plugin and no cloud credentials.

use std::{collections::HashMap, ops::Deref, sync::Arc};

use futures::{StreamExt, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::OnceCell;

use crate::{
    cli::{
        exit::{Code, Exit},
        location::{ClusterFlags, StateFlags},
        overview::Overview,
        view,
    },
    cluster,
    model::{ControlRequests, FleetRollout},
    planner::fleet::{ClusterState, RollbackReach, WaveState, keep_latest},
    runner::RolloutControl,
    spec::{Fleet, FleetCluster, did_you_mean},
};

/// How many clusters get small requests at once.
pub const REQUESTS_AT_ONCE: usize = 16;

pub struct Clusters {
    pub fleet: Fleet,
    /// In the order of the waves. There is at least one.
    pub all: Vec<Cluster>,
    /// The position of the cluster that `--context` names.
    pub chosen: Option<usize>,
}

pub struct Cluster {
    spec: FleetCluster,
    pub position: usize,
    pub location: StateFlags,
    connection: OnceCell<Connection>,
}

/// It serves small requests alone. A runner has its own, so that its sockets and buffers go when it ends.
pub struct Connection {
    pub control: RolloutControl,
    /// The UID of the namespace `kube-system`.
    pub id: String,
    pub is_operated: bool,
}

/// What the clusters have stored at one moment.
pub struct Stored {
    /// The fleet's latest rollout.
    pub rollout: Option<FleetRollout>,
    /// For each cluster, its state in that rollout, or why it could not be read.
    pub clusters: Vec<Result<(ClusterState, Overview), String>>,
}

/// Fails if one of these flags is given.
pub fn refuse_flags(flags: &[(&str, bool)]) -> Result<(), Exit> {
    let Some((flag, _)) = flags.iter().find(|(_, is_given)| *is_given) else { return Ok(()) };
    let hint = match *flag {
        "--context" => {
            "the fleet file names the contexts; only `plan`, `approve`, `abort` and `rollback` can be given one of them"
        }
        "--grants" => "add --context, to see them for one cluster",
        _ => "leave it out, or use the rollout file of one cluster",
    };
    Err(Exit::new(Code::BadInput, format!("{flag} cannot be used with a fleet file")).advise(hint))
}

impl Clusters {
    /// Matches the fleet's entries with the kubeconfigs. It sends no request.
    pub fn select(fleet: Fleet, flags: &StateFlags) -> Result<Self, Exit> {
        let default = &flags.cluster.kubeconfig;
        let specs = fleet
            .clusters(|own| cluster::contexts(own.map(Into::into).or(default.clone())).map_err(|it| it.message))?;
        let locate = |(position, spec): (usize, FleetCluster)| {
            let (kubeconfig, context) = (spec.kubeconfig.clone().or(default.clone()), Some(spec.context.clone()));
            let state_namespace = spec.state_namespace.clone().or(flags.state_namespace.clone());
            let location = StateFlags { cluster: ClusterFlags { kubeconfig, context }, state_namespace };
            Cluster { spec, position, location, connection: OnceCell::new() }
        };
        let all: Vec<_> = specs.into_iter().enumerate().map(locate).collect();
        let find = |name: &String| {
            all.iter().position(|it| it.name == *name).ok_or_else(|| {
                let guess = did_you_mean(name, all.iter().map(|it| it.name.as_str()));
                Exit::new(Code::BadInput, format!("the fleet has no cluster `{name}`")).hint(guess)
            })
        };
        let chosen = flags.cluster.context.as_ref().map(find).transpose()?;
        // Each cluster that is watched takes a dozen sockets, and the usual soft limit is 1,024. A failure shows later.
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        Ok(Self { fleet, all, chosen })
    }

    /// Like `select`, for a command that is always about the whole fleet.
    pub fn select_all(fleet: Fleet, flags: &StateFlags) -> Result<Self, Exit> {
        refuse_flags(&[("--context", flags.cluster.context.is_some())])?;
        Self::select(fleet, flags)
    }

    pub fn of_wave(&self, wave: usize) -> impl Iterator<Item = &Cluster> + Clone {
        self.all.iter().filter(move |cluster| cluster.wave == wave)
    }

    /// Reads every cluster. Fails only if two of them prove to be the same.
    pub async fn read(&self) -> Result<Stored, Exit> {
        let _spinner = view::spinner("reading the clusters");
        let (mut rollout, mut clusters) = (None, Vec::new());
        let mut reads = stream::iter(&self.all).map(|it| it.read(&self.fleet.name)).buffered(REQUESTS_AT_ONCE);
        while let Some(read) = reads.next().await {
            clusters.push(read.map_err(|exit| exit.message_with_remedies()).map(|(copy, state, overview)| {
                copy.into_iter().for_each(|copy| keep_latest(&mut rollout, copy));
                (state, overview)
            }));
        }
        self.refuse_duplicates()?;
        let within = |(state, overview): (ClusterState, _)| (state.within(rollout.as_ref()), overview);
        let clusters = clusters.into_iter().map(|read| read.map(within)).collect();
        Ok(Stored { rollout, clusters })
    }

    /// Stores the end of the latest rollout in each cluster that was unreachable when it ended.
    pub async fn store_missed_end(&self, stored: &Stored) -> Result<(), Exit> {
        let Some(ended) = stored.rollout.as_ref().filter(|it| it.end.is_some()) else { return Ok(()) };
        let end = |requests: &mut ControlRequests| {
            let copy = requests.fleet.as_mut().map(|it| &mut it.rollout);
            if let Some(copy) = copy.filter(|it| it.is_same_as(ended) && it.end.is_none()) {
                copy.end.clone_from(&ended.end);
            }
        };
        for cluster in self.all.iter().filter(|it| stored.overview(it).is_some_and(|it| it.fleet.is_some())) {
            cluster.update_requests(end).await?;
        }
        Ok(())
    }

    fn refuse_duplicates(&self) -> Result<(), Exit> {
        let mut names = HashMap::new();
        for cluster in self.all.iter().filter(|cluster| !cluster.id().is_empty()) {
            if let Some(other) = names.insert(cluster.id(), &cluster.name) {
                let message = format!("`{}` and `{other}` are the same cluster", cluster.name);
                let hint = "their kube-system namespaces have the same UID; list each cluster once".to_owned();
                return Err(self
                    .fleet
                    .text
                    .error_at(&format!("{}.context", cluster.field), message, Some(hint))
                    .into());
            }
        }
        Ok(())
    }
}

impl Cluster {
    pub async fn connect(&self) -> Result<&Connection, Exit> {
        let connect = async || {
            let rollout = self.file.rollout.metadata.name.clone();
            let (kube, id, operated) = self.location.reach(&rollout).await?;
            let control = RolloutControl { cluster: Arc::new(kube), rollout };
            Ok(Connection { control, id, is_operated: operated.is_some() })
        };
        self.connection.get_or_try_init(connect).await
    }

    pub async fn control(&self) -> Result<&RolloutControl, Exit> {
        Ok(&self.connect().await?.control)
    }

    /// The UID of its namespace `kube-system`, which is empty until the cluster has been reached.
    pub fn id(&self) -> &str {
        self.connection.get().map_or("", |connection| &connection.id)
    }

    /// Changes its control requests. An error from the write names the cluster.
    pub async fn update_requests<T>(&self, change: impl Fn(&mut ControlRequests) -> T) -> Result<T, Exit> {
        self.control().await?.update_requests(change).await.map_err(|error| Exit::from(error).in_cluster(&self.name))
    }

    pub async fn state(&self, fleet: &str) -> Result<ClusterState, Exit> {
        let control = self.control().await?;
        Ok(ClusterState::new(fleet, &control.record().await?, &control.requests().await?))
    }

    async fn read(&self, fleet: &str) -> Result<(Option<FleetRollout>, ClusterState, Overview), Exit> {
        let control = self.control().await?;
        let (record, requests) = (control.record().await?, control.requests().await?);
        let state = ClusterState::new(fleet, &record, &requests);
        let overview = Overview::complete(control, &record, &requests).await?;
        Ok((requests.fleet.map(|it| it.rollout).filter(|it| it.fleet == fleet), state, overview))
    }
}

impl Deref for Cluster {
    type Target = FleetCluster;

    fn deref(&self) -> &FleetCluster {
        &self.spec
    }
}

impl Stored {
    /// The latest rollout, unless it has ended.
    pub fn open_rollout(&self) -> Option<&FleetRollout> {
        self.rollout.as_ref().filter(|rollout| rollout.end.is_none())
    }

    pub fn state(&self, cluster: &Cluster) -> Option<&ClusterState> {
        self.clusters[cluster.position].as_ref().ok().map(|(state, _)| state)
    }

    pub fn overview(&self, cluster: &Cluster) -> Option<&Overview> {
        self.clusters[cluster.position].as_ref().ok().map(|(_, overview)| overview)
    }

    /// Whether a rollout may be under way. Only the fleet's first cluster is sure to know of it.
    pub fn may_be_open(&self) -> bool {
        self.open_rollout().is_some() || self.clusters[0].is_err()
    }

    /// Whether the latest rollout has changed the cluster, or one before it that did not complete.
    pub fn is_changed(&self, cluster: &Cluster) -> bool {
        self.state(cluster).zip(self.rollout.as_ref()).is_some_and(|(state, latest)| state.is_changed(latest))
    }

    pub fn rollback_reach(&self, cluster: &Cluster) -> RollbackReach {
        let known = self.state(cluster).zip(self.rollout.as_ref());
        known.map_or(RollbackReach::NotNeeded, |(state, latest)| state.rollback_reach(latest))
    }

    /// A cluster that could not be read counts as pending.
    pub fn waves(&self, clusters: &Clusters) -> Vec<WaveState> {
        let unknown = ClusterState::default();
        let states: Vec<_> = clusters.all.iter().map(|it| (it.wave, self.state(it).unwrap_or(&unknown))).collect();
        WaveState::of_all(&clusters.fleet.waves, &states, self.open_rollout().is_some())
    }

    /// The first wave that is not known to have passed, if one of its clusters could not be read.
    pub fn unreadable_wave(&self, clusters: &Clusters) -> Option<usize> {
        let first_open = self.waves(clusters).iter().position(|state| *state != WaveState::Passed);
        first_open.filter(|wave| clusters.of_wave(*wave).any(|it| self.state(it).is_none()))
    }

    /// An error for each cluster that could not be read.
    pub fn errors<'a>(&'a self, clusters: &'a Clusters) -> impl Iterator<Item = Exit> {
        let failed = clusters.all.iter().zip(&self.clusters).filter_map(|(it, read)| Some((it, read.as_ref().err()?)));
        failed.map(|(cluster, why)| Exit::new(Code::Failed, why).in_cluster(&cluster.name))
    }
}
