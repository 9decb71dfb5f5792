//! Reads the cluster's objects and the API server's own state.

use async_trait::async_trait;
use bytes::Bytes;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use http::{Request, StatusCode, Uri};
use itertools::Itertools;
use k8s_openapi::api::{authorization::v1::SelfSubjectAccessReview, coordination::v1::Lease, core::v1 as core};
use k8s_openapi::apimachinery::pkg::version::Info;
use kube::{
    Api,
    api::{GroupVersionKind, ListParams, PostParams},
    discovery,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Kube,
    json::{Json, escape, get, list},
    kinds,
    objects::{LeaseObject, parts, trim_node, trim_pod},
    refusal::{decode_error, error},
    watch::Update,
};
use crate::{
    model::{
        ApiErrorKind, Change, ClusterError, ClusterName, CustomController, DeprecatedApi, Kind, Meta, Node, ObjectRef,
        Permission, Pod, PodEvent, Scale, Timestamp,
    },
    ports::{ClusterReader, ClusterResult},
    spec::printable,
};

const READYZ_LIMIT: usize = 1 << 20;
const METRICS_LIMIT: usize = 128 << 20;

// Which of an Event's timestamps are set depends on the API that recorded it, core/v1 or events.k8s.io.
parts! {
    Event {
        r#type: String, reason: String, message: String,
        last_timestamp: Option<Timestamp>, event_time: Option<Timestamp>, series: Series,
    }
    Series { last_observed_time: Option<Timestamp> }
    Controller { metadata: Meta, spec: Value }
}

#[async_trait]
impl ClusterReader for Kube {
    fn name(&self) -> ClusterName {
        self.name.clone()
    }

    fn watch(&self, kinds: &[Kind]) -> BoxStream<'static, Change> {
        let changes = |&kind| {
            let updates = match &self.cache {
                Some(cache) => cache.objects(kind).subscribe(),
                None => kinds::watch(kind).start(self.connection.clone()),
            };
            updates.map(move |update| match update {
                Update::Listed(objects) => Change::Listed(kind, objects),
                Update::Put(object) => Change::Put(object),
                Update::Deleted(uid) => Change::Deleted(kind, uid),
                Update::Lost(error) => Change::Lost(kind, error),
                Update::Resumed => Change::Resumed(kind),
            })
        };
        stream::select_all(kinds.iter().map(changes)).boxed()
    }

    async fn version(&self) -> ClusterResult<String> {
        let name = &self.connection.name;
        let failure: ClusterError = match self.client.apiserver_version().await {
            Ok(version) if version.git_version.is_empty() => decode_error("it has no `gitVersion`"),
            Ok(version) => return Ok(printable(&effective_version(version), 100)),
            Err(failure) => failure.into(),
        };
        let is_named = failure.message.contains(name);
        Err(if is_named { failure } else { error(failure.kind, &format!("cannot use the cluster {name}: {failure}")) })
    }

    async fn deprecated_apis(&self) -> ClusterResult<Vec<DeprecatedApi>> {
        let mut request = Request::new(Bytes::new());
        *request.uri_mut() = Uri::from_static("/metrics");
        let response = self.connection.exchange(&request, METRICS_LIMIT).await?;
        match response.status() {
            StatusCode::OK => Ok(DeprecatedApi::all_in(&String::from_utf8_lossy(response.body()))),
            status => Err(error(ApiErrorKind::Forbidden, &format!("the cluster answered {status}"))),
        }
    }

    async fn readyz_failure(&self) -> ClusterResult<Option<String>> {
        let mut request = Request::new(Bytes::new());
        *request.uri_mut() = Uri::from_static("/readyz");
        let response = self.connection.exchange(&request, READYZ_LIMIT).await?;
        let text = String::from_utf8_lossy(response.body());
        let failed = text.lines().filter_map(|line| line.strip_prefix("[-]")?.split(':').next()).join(", ");
        match response.status() {
            StatusCode::OK => Ok(None),
            _ if !failed.is_empty() => Ok(Some(printable(&failed, 300))),
            status => {
                Err(error(ApiErrorKind::Unavailable, &format!("the cluster answered {status} about its readiness")))
            }
        }
    }

    async fn heartbeat(&self, node: &str) -> ClusterResult<Option<Timestamp>> {
        let lease = get(&self.api_in::<Lease>("kube-node-lease")?, node).await?;
        Ok(lease.map(|LeaseObject { spec, .. }| spec.renew_time))
    }

    async fn permits(&self, Permission { verb, group, resource, namespace, name }: &Permission) -> ClusterResult<bool> {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let review = Json::new(&json!({"spec": {"resourceAttributes": {
            "verb": verb, "group": group, "resource": resource, "subresource": subresource,
            "namespace": namespace, "name": name,
        }}}));
        let review: Value =
            self.api::<SelfSubjectAccessReview>().create(&PostParams::default(), &review).await?.parse()?;
        review["status"]["allowed"].as_bool().ok_or_else(|| decode_error("it has no `status.allowed`"))
    }

    async fn nodes(&self) -> ClusterResult<Vec<Node>> {
        list(&self.api::<core::Node>(), ListParams::default(), trim_node).await
    }

    async fn pods_on(&self, node: &str) -> ClusterResult<Vec<Pod>> {
        let params = ListParams::default().fields(&format!("spec.nodeName={}", escape(node)?));
        list(&self.api::<core::Pod>(), params, trim_pod).await
    }

    async fn pod_events(&self, pod: &ObjectRef) -> ClusterResult<Vec<PodEvent>> {
        let params = ListParams::default().fields(&format!("involvedObject.uid={}", escape(&pod.uid)?));
        let trim = |event: Event| PodEvent {
            time: event.series.last_observed_time.max(event.last_timestamp).max(event.event_time).unwrap_or_default(),
            is_warning: event.r#type == "Warning",
            reason: event.reason,
            message: event.message,
        };
        list(&self.api_in::<core::Event>(&pod.namespace)?, params, trim).await
    }

    async fn scale_of(&self, CustomController { api_version, kind, id }: &CustomController) -> ClusterResult<Scale> {
        // An owner reference gives the kind but not the resource.
        let wanted = match api_version.split_once('/') {
            Some((group, version)) => GroupVersionKind::gvk(&escape(group)?, &escape(version)?, kind),
            None => GroupVersionKind::gvk("", &escape(api_version)?, kind),
        };
        let (resource, capabilities) = match discovery::pinned_kind(&self.client, &wanted).await {
            Err(kube::Error::Discovery(_)) => {
                return Err(error(ApiErrorKind::NotFound, &format!("{api_version} has no kind {kind}")));
            }
            served => served?,
        };
        let api = Api::dynamic(self.client(), &resource, &capabilities.scope).constrain(&id.namespace);
        let found = get(&api, &id.name).await?;
        let is_alive = |it: &Controller| it.metadata.uid == id.uid && it.metadata.deletion_timestamp.is_none();
        let replicas = found.filter(is_alive).map_or(Some(0), |it| it.spec["replicas"].as_u64()?.try_into().ok());
        Ok(replicas.map_or(Scale::Unstated, Scale::Replicas))
    }
}

/// The version that the API server behaves as, and that the rules on skew go by. Under `--emulated-version` that is
/// older than its binary's.
fn effective_version(info: Info) -> String {
    match info.emulation_major.zip(info.emulation_minor) {
        Some((major, minor)) if !minor.is_empty() && !info.git_version.starts_with(&format!("v{major}.{minor}.")) => {
            format!("v{major}.{minor}.0")
        }
        _ => info.git_version,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_emulated_version_takes_the_place_of_the_binarys() {
        let version = |minor: Option<&str>| {
            let (emulation_major, emulation_minor) = (minor.map(|_| "1".into()), minor.map(Into::into));
            effective_version(Info {
                git_version: "v1.34.3".into(),
                emulation_major,
                emulation_minor,
                ..Info::default()
            })
        };
        assert_eq!([None, Some("34"), Some("33")].map(version), ["v1.34.3", "v1.34.3", "v1.33.0"]);
    }
}
