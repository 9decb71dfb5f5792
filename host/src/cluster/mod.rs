//! The cluster traits of `ports` on a real Kubernetes API server, through `kube`'s `Api` and `watcher`.

mod cache;
mod connect;
mod connection;
mod jobs;
mod json;
mod kinds;
mod list_parser;
mod login;
mod objects;
mod operated;
mod reader;
mod refusal;
mod store;
#[cfg(test)]
mod tests;
mod transport;
mod watch;
mod writer;

use std::sync::{Arc, atomic::AtomicBool};

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, Resource, api::ApiResource};
use tokio::sync::OnceCell;

use self::{cache::Cache, connection::Connection, json::Json, objects::Stamp, refusal::error};
use crate::{
    egress::Transport,
    model::{ApiErrorKind, ClusterName},
    ports::ClusterResult,
};

pub use connect::{Options, contexts};
pub use objects::read_object;
pub use operated::Operated;

/// The default namespace for rollout state. It is a dedicated one, because anyone who runs a rollout needs to read and
/// write Secrets in it.
pub const STATE_NAMESPACE: &str = "noderoll-state";

#[derive(Clone)]
pub struct Kube {
    connection: Arc<Connection>,
    client: Client,
    name: ClusterName,
    cluster_id: Arc<OnceCell<String>>,
    namespace: String,
    /// Whether this process has written in the state namespace, which shows that its name is not misspelt.
    has_stored_state: Arc<AtomicBool>,
    cache: Option<Arc<Cache>>,
    reads_state_from_cache: bool,
}

impl Kube {
    /// Reads the kubeconfig and gets credentials. Sends nothing to the API server.
    pub async fn connect(options: Options) -> ClusterResult<Self> {
        let (name, config) = connect::configure(&options).await?;
        let connection = Arc::new(Connection::new(name.to_string(), config).await?);
        let (client, namespace) = (connection.client(), STATE_NAMESPACE.to_owned());
        let (cluster_id, has_stored_state, cache, reads_state_from_cache) = Default::default();
        Ok(Self { connection, client, name, cluster_id, namespace, has_stored_state, cache, reads_state_from_cache })
    }

    pub fn with_state_namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    /// Makes all clones share one set of watches. That takes a copy of the objects, so it is for many rollouts at once.
    pub fn with_shared_watches(self) -> Self {
        Self { cache: Some(Arc::new(Cache::new(self.connection.clone(), &self.namespace))), ..self }
    }

    /// Returns a client that reads records and control requests from the shared watches, so they may be stale.
    pub fn cached(&self) -> Self {
        Self { reads_state_from_cache: true, ..self.clone() }
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The transport for the `cluster` endpoint that plugins use.
    pub fn transport(&self) -> Arc<dyn Transport> {
        self.connection.clone()
    }

    /// Returns the UID of the namespace `kube-system`, which by convention identifies a cluster. It is read once.
    pub async fn cluster_id(&self) -> ClusterResult<String> {
        let read = async || self.api::<Namespace>().get("kube-system").await?.parse();
        let uid = async || read().await.map(|Stamp { metadata }| metadata.uid);
        self.cluster_id.get_or_try_init(uid).await.cloned().map_err(|failure| {
            let need = "noderoll needs `get` on the namespace kube-system, whose UID identifies the cluster";
            let is_denied = failure.kind == ApiErrorKind::Forbidden && failure.message.contains("kube-system");
            if is_denied { error(failure.kind, &format!("{need}: {failure}")) } else { failure }
        })
    }

    /// The API of a cluster-scoped kind, or of a namespaced kind in all namespaces.
    fn api<K: Resource<DynamicType = ()>>(&self) -> Api<Json> {
        Api::all_with(self.client(), &ApiResource::erase::<K>(&()))
    }

    fn api_in<K: Resource<DynamicType = ()>>(&self, namespace: &str) -> ClusterResult<Api<Json>> {
        json::escape(namespace).map(|_| self.api::<K>().constrain(namespace))
    }
}
