//! Applying MachineDrainRules to noderoll's drains, which come before Cluster API's own. This is the plugin's policy.

use std::collections::BTreeMap;

use noderoll_in_place::CLUSTER;
use noderoll_sdk::prelude::*;
use serde::Deserialize;

use crate::api::Api;
use crate::objects::{Cluster, Machine, Metadata, Object};
use crate::selector::{LabelSelector, Labels};

const PLURAL: &str = "machinedrainrules";
/// A pod's own label, which comes before any rule. The host applies it.
const DRAIN_LABEL: &str = "cluster.x-k8s.io/drain";

#[derive(Deserialize)]
pub struct DrainRule {
    pub metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    drain: Drain,
    #[serde(default)]
    machines: Vec<MachineSelector>,
    #[serde(default)]
    pods: Vec<PodSelector>,
}

#[derive(Deserialize)]
struct Drain {
    behavior: Behavior,
    #[serde(default)]
    order: i32,
}

#[derive(Deserialize)]
enum Behavior {
    Drain,
    Skip,
    WaitCompleted,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineSelector {
    selector: LabelSelector,
    cluster_selector: LabelSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSelector {
    selector: LabelSelector,
    namespace_selector: LabelSelector,
}

/// Returns the grant rule for listing the rules.
pub fn rule(api: Api<'_>) -> String {
    format!("GET {}", api.path(PLURAL))
}

pub fn needs(api: Api<'_>) -> Needs {
    let reads = [rule(api), format!("GET {}", api.cluster_path()), format!("GET {}", api.path("machines"))];
    Needs::new().read(api.endpoint, reads).read("cluster", ["GET /api/v1/namespaces/*"])
}

/// Lists the rules by name, which is the order in which Cluster API tries them.
pub fn list(api: Api<'_>) -> Result<Vec<DrainRule>> {
    let mut rules: Vec<DrainRule> = api.list_of_all_clusters(PLURAL)?;
    rules.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    Ok(rules)
}

pub fn rulings(api: Api<'_>, context: &Context) -> Result<Vec<Ruling>> {
    let mut rules = list(api)?;
    if rules.iter().any(|rule| !rule.spec.machines.is_empty()) {
        let (cluster, machines) = (api.read_cluster()?, api.list::<Machine>("machines")?);
        let has_node =
            |it: &&Machine| it.status.node_ref.as_ref().is_some_and(|it| it.name == context.node.metadata.name);
        let labels = machines.iter().find(has_node).map(|it| it.metadata.labels.clone()).unwrap_or_default();
        rules.retain(|rule| rule.selects_machine(&labels, &cluster));
    }
    let (mut namespaces, mut rulings) = (Namespaces::default(), Vec::new());
    let is_exempt =
        |pod: &Pod| pod.is_mirror() || pod.owner("DaemonSet").is_some() || pod.metadata.label(DRAIN_LABEL).is_some();
    for pod in context.pods.iter().filter(|pod| !is_exempt(pod)) {
        for rule in &rules {
            if rule.selects_pod(pod, &mut namespaces)? {
                rulings.push(Ruling::new(pod, rule.treatment(), format!("MachineDrainRule {}", rule.metadata.name)));
                break;
            }
        }
    }
    Ok(rulings)
}

impl DrainRule {
    pub fn selects_machine(&self, labels: &Labels, cluster: &Cluster) -> bool {
        let selects =
            |it: &MachineSelector| it.selector.matches(labels) && it.cluster_selector.matches(&cluster.metadata.labels);
        self.spec.machines.is_empty() || self.spec.machines.iter().any(selects)
    }

    fn selects_pod(&self, pod: &Pod, namespaces: &mut Namespaces) -> Result<bool> {
        for it in self.spec.pods.iter().filter(|it| it.selector.matches(&pod.metadata.labels)) {
            if it.namespace_selector.is_empty()
                || it.namespace_selector.matches(namespaces.labels(&pod.metadata.namespace)?)
            {
                return Ok(true);
            }
        }
        Ok(self.spec.pods.is_empty())
    }

    fn treatment(&self) -> Treatment {
        match self.spec.drain.behavior {
            Behavior::Drain => Treatment::Evict(self.spec.drain.order),
            Behavior::Skip => Treatment::Leave,
            Behavior::WaitCompleted => Treatment::LetFinish,
        }
    }
}

/// The labels of the namespaces that have been read.
#[derive(Default)]
struct Namespaces(BTreeMap<String, Labels>);

impl Namespaces {
    fn labels(&mut self, name: &str) -> Result<&Labels> {
        if !self.0.contains_key(name) {
            let namespace: Option<Object> = CLUSTER.get(&path!("/api/v1/namespaces/{}", name))?;
            self.0.insert(name.to_owned(), namespace.map(|it| it.metadata.labels).unwrap_or_default());
        }
        Ok(&self.0[name])
    }
}
