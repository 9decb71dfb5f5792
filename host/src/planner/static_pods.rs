//! The static pods without which a control-plane node is no use, however Ready it is.

use itertools::Itertools;

use crate::model::{ClusterView, Node, Pod};

/// How their names begin, whichever tool made the cluster.
const COMPONENTS: [&str; 5] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "openshift-kube-scheduler"];
/// The label of a node that runs etcd under k3s and RKE, where it is no pod.
const ETCD_ROLE: &str = "node-role.kubernetes.io/etcd";
/// OpenShift runs each component in a namespace of its own, whose name begins so.
const OPENSHIFT: &str = "openshift-";

pub fn runs_etcd(cluster: &ClusterView, node: &Node) -> bool {
    node.metadata.labels.contains_key(ETCD_ROLE)
        || running_on(cluster, node).any(|pod| pod.metadata.name.starts_with("etcd"))
}

/// Whether this is one of the pods that put OpenShift's static pods under a disruption budget. It has no owner, but
/// its operator creates it again.
pub fn is_openshift_guard(pod: &Pod) -> bool {
    pod.metadata.namespace.starts_with(OPENSHIFT) && pod.metadata.labels.get("app").is_some_and(|app| app == "guard")
}

/// Those that any of a pool's nodes has. Some distributions run none as pods.
pub fn components<'n>(cluster: &ClusterView, pool: impl Iterator<Item = &'n Node>) -> Vec<&'static str> {
    let names = pool.flat_map(|node| running_on(cluster, node)).map(|pod| &pod.metadata.name).collect_vec();
    COMPONENTS.into_iter().filter(|component| names.iter().any(|name| name.starts_with(component))).collect()
}

/// One that is missing or not ready.
pub fn lacking<'a>(cluster: &'a ClusterView, node: &Node, components: &[&'static str]) -> Option<&'a str> {
    let pods = running_on(cluster, node).collect_vec();
    let is_missing = |component: &&str| !pods.iter().any(|pod| pod.metadata.name.starts_with(component));
    let unready = pods.iter().find(|pod| !pod.is_ready()).map(|pod| pod.metadata.name.as_str());
    unready.or_else(|| components.iter().copied().find(is_missing))
}

fn running_on<'a>(cluster: &'a ClusterView, node: &Node) -> impl Iterator<Item = &'a Pod> + use<'a> {
    let pods = cluster.pods_on(node.name()).map(|pod| &**pod);
    let is_system = |namespace: &str| namespace == "kube-system" || namespace.starts_with(OPENSHIFT);
    pods.filter(move |pod| pod.is_mirror() && is_system(&pod.metadata.namespace) && !pod.is_finished())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::planner::fixture::{Cluster, node};

    #[test]
    fn openshift_has_its_static_pods_and_their_guards_in_namespaces_of_their_own() {
        let mirror = json!({"kubernetes.io/config.mirror": "1"});
        let guard = |namespace| json!({"metadata": {"namespace": namespace, "labels": {"app": "guard"}}});
        let cluster = Cluster::default()
            .node("a", json!({}))
            .pod("etcd-a", "a", json!({"metadata": {"namespace": "openshift-etcd", "annotations": mirror}}))
            .pod("etcd-guard-a", "a", guard("openshift-etcd"))
            .pod("bouncer-a", "a", guard("club"))
            .view();

        assert_eq!(components(&cluster, std::iter::once(node(&cluster, "a"))), ["etcd"]);
        let guards = cluster.pods_on("a").filter(|pod| is_openshift_guard(pod)).map(|pod| &pod.metadata.name);
        assert_eq!(guards.collect_vec(), ["etcd-guard-a"]);
    }
}
