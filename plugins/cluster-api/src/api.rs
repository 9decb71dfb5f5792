//! Requests to the management cluster about one Cluster.

use std::time::Duration;

use noderoll_in_place::Client;
use noderoll_sdk::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::objects::{Cluster, Kind, Machine, Metadata, Object, Scalable, key};

pub const API_VERSION: &str = "cluster.x-k8s.io/v1beta2";

#[derive(Clone, Copy)]
pub struct Api<'a> {
    pub endpoint: &'a str,
    pub namespace: &'a str,
    pub cluster: &'a str,
}

#[derive(Deserialize)]
struct ApiGroup {
    versions: Vec<ApiVersion>,
}

#[derive(Deserialize)]
struct ApiVersion {
    version: String,
}

#[derive(Deserialize)]
struct ApiResources {
    resources: Vec<ApiResource>,
}

#[derive(Deserialize)]
struct ApiResource {
    name: String,
    kind: String,
}

impl Api<'_> {
    pub fn path(self, plural: &str) -> String {
        format!("/apis/{API_VERSION}{}", path!("/namespaces/{}/{}", self.namespace, plural))
    }

    pub fn cluster_path(self) -> String {
        self.path_of("clusters", self.cluster)
    }

    pub fn read_cluster(self) -> Result<Cluster> {
        let Self { endpoint, namespace, cluster } = self;
        match self.client().get(&self.cluster_path()) {
            Ok(found) => found.ok_or_else(|| {
                let message =
                    format!("`{endpoint}` has no Cluster {namespace}/{cluster}: check the name and namespace");
                Error::invalid_config("cluster", message)
            }),
            Err(error) if error.kind == ErrorKind::NotFound => Err(Error::invalid_config(
                "endpoint",
                format!("`{endpoint}` does not serve {API_VERSION}: name a cluster with Cluster API 1.11 or later"),
            )),
            Err(error) => Err(error),
        }
    }

    pub fn list<T: DeserializeOwned>(self, plural: &str) -> Result<Vec<T>> {
        self.list_where(plural, [])
    }

    /// Lists the Cluster's objects that also meet these terms of a label selector.
    pub fn list_where<T: DeserializeOwned>(
        self,
        plural: &str,
        terms: impl IntoIterator<Item = String>,
    ) -> Result<Vec<T>> {
        let terms: Vec<_> = std::iter::once(self.selector()).chain(terms).collect();
        self.client().list(&self.path(plural), &terms.join(","))
    }

    pub fn list_of_all_clusters<T: DeserializeOwned>(self, plural: &str) -> Result<Vec<T>> {
        self.client().list(&self.path(plural), "")
    }

    /// Lists the objects of an infrastructure or bootstrap provider's kind.
    pub fn list_provider_objects<T: DeserializeOwned>(self, group: &str, kind: &str) -> Result<Vec<T>> {
        let missing =
            || Error::other(format!("`{}` does not serve {kind} in {group}: install its provider", self.endpoint));
        self.client().list(&self.collection_of(group, kind)?.ok_or_else(missing)?, &self.selector())
    }

    /// Returns the path of a kind's objects in the namespace, if the kind is served.
    pub fn collection_of(self, group: &str, kind: &str) -> Result<Option<String>> {
        let served: ApiGroup = match http::get(self.endpoint, path!("/apis/{}", group)).send() {
            Err(error) if error.kind == ErrorKind::NotFound => return Ok(None),
            response => response?.json()?,
        };
        // Search every version of the API group, because providers share the group and each serves its own versions.
        for ApiVersion { version } in served.versions {
            let base = path!("/apis/{}/{}", group, version);
            let ApiResources { resources } = http::get(self.endpoint, &base).send()?.json()?;
            if let Some(resource) = resources.iter().find(|it| it.kind == kind && !it.name.contains('/')) {
                return Ok(Some(base + &path!("/namespaces/{}/{}", self.namespace, resource.name)));
            }
        }
        Ok(None)
    }

    pub fn metadata_at(self, path: &str) -> Result<Option<Metadata>> {
        Ok(self.client().get_metadata::<Object>(path)?.map(|object| object.metadata))
    }

    /// Returns the object as raw JSON with all its fields, whichever Cluster it belongs to.
    pub fn get_raw(self, kind: Kind, name: &str) -> Result<Option<Value>> {
        self.client().get(&self.path_of(kind.plural(), name))
    }

    pub fn create(self, kind: Kind, object: &Value) -> Result<()> {
        self.client().create(&self.path(kind.plural()), object)
    }

    /// Patches the object. Returns `Conflict` if it has changed since it was read.
    pub fn patch(self, object: &Scalable, mut patch: Value) -> Result<()> {
        patch["metadata"]["resourceVersion"] = json!(object.metadata.resource_version);
        self.client().patch(&self.path_of(object.kind.plural(), &object.metadata.name), &patch)
    }

    pub fn delete_group(self, group: &Scalable) -> Result<()> {
        self.client().delete(&self.path_of(group.kind.plural(), &group.metadata.name), &group.metadata.uid)
    }

    pub fn delete_machine(self, machine: &Machine) -> Result<()> {
        self.client().delete(&self.path_of("machines", &machine.metadata.name), &machine.metadata.uid)
    }

    fn client(&self) -> Client<'_> {
        Client::new(self.endpoint)
    }

    fn path_of(self, plural: &str, name: &str) -> String {
        self.path(plural) + &path!("/{}", name)
    }

    fn selector(self) -> String {
        format!("{}={}", key::CLUSTER_NAME, self.cluster)
    }
}

/// Sets a denial apart from other errors, for a read that a rollout can do without.
pub fn unless_denied<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if error.kind != ErrorKind::Denied => Err(error),
        result => Ok(result),
    }
}

/// Returns a short wait, for something that a healthy controller does almost at once.
pub fn short_wait(reason: impl Into<String>) -> Wait {
    Wait::new(Duration::from_millis(250), reason)
}

/// Returns `then` if the write succeeded, or a short wait and a fresh read if its object had changed or was gone.
///
/// Such a conflict is not passed to the host. Controllers update status all the time, so it does not mean that the size
/// has changed.
pub fn after_write(write: Result<()>, then: impl Into<Progress>) -> Result<Progress> {
    match write {
        Ok(()) => Ok(then.into()),
        Err(error) if matches!(error.kind, ErrorKind::Conflict | ErrorKind::NotFound) => {
            Ok(short_wait(error.message).into())
        }
        Err(error) => Err(error),
    }
}
