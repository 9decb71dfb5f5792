//! kubeadm joins a node only at the control plane's minor version, so Cluster API makes no Machine of another.

use noderoll_sdk::prelude::*;

use crate::api::{Api, unless_denied};
use crate::objects::{Machine, Metadata};
use crate::target::{ImmutableSpec, Reference};
use crate::tree::Tree;

const BOOTSTRAP_GROUP: &str = "bootstrap.cluster.x-k8s.io";
const SKIP_CHECKS: &str = "machineset.cluster.x-k8s.io/skip-preflight-checks";

/// Returns the grant rule for reading the template that may turn the check off.
pub fn rule(api: Api<'_>) -> String {
    format!("GET {}/*", templates_path(api))
}

/// Says why the group could make no Machine with `spec`, if it could not.
pub fn obstacle(api: Api<'_>, tree: &Tree, spec: &ImmutableSpec) -> Result<Option<String>> {
    let is_kubeadm = |it: &&Reference| it.api_group == BOOTSTRAP_GROUP && it.kind == "KubeadmConfigTemplate";
    let Some((template, version)) = spec.bootstrap.config_ref.as_ref().filter(is_kubeadm).zip(spec.version.as_ref())
    else {
        return Ok(None);
    };
    let control_plane: Vec<Machine> = api.list_where("machines", ["cluster.x-k8s.io/control-plane".to_owned()])?;
    let versions = control_plane.iter().filter_map(|machine| machine.spec.immutable_spec.version.as_ref());
    let wanted = versions.max_by_key(|it| minor(it)).or(tree.cluster.spec.topology.version.as_ref());
    let Some(wanted) = wanted.filter(|wanted| minor(wanted) != minor(version)) else { return Ok(None) };
    let own = unless_denied(api.metadata_at(&(templates_path(api) + &path!("/{}", template.name))))?.ok().flatten();
    let is_skipped = skips_check(&tree.root.metadata) || own.as_ref().is_some_and(skips_check);
    Ok((!is_skipped).then(|| format!("kubeadm cannot join a node of {version} to a control plane of {wanted}")))
}

fn templates_path(api: Api<'_>) -> String {
    path!("/apis/{}/v1beta2/namespaces/{}/kubeadmconfigtemplates", BOOTSTRAP_GROUP, api.namespace)
}

fn skips_check(metadata: &Metadata) -> bool {
    let skipped = metadata.annotations.get(SKIP_CHECKS).into_iter().flat_map(|checks| checks.split(','));
    skipped.map(str::trim).any(|check| matches!(check, "All" | "KubeadmVersionSkew"))
}

fn minor(version: &str) -> Option<u32> {
    version.split('.').nth(1)?.parse().ok()
}
