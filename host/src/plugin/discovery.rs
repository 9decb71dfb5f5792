//! Asks each provider that exports `discovery` which pools it finds among a cluster's nodes.

use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    BindError, Sandbox,
    bind::{Binder, require_grants},
    bindings::DiscoveryPlugin,
    needs::{self, Usage},
    source::builtin_names,
    text::printable,
};
use crate::{
    egress::{Egress, Grants, WriteAccess},
    model::{Node, PluginRole},
    spec::Rollout,
};

const INTERFACE: &str = "noderoll:plugin/discovery@1.1.0";
const MAX_ANSWER: usize = 1 << 20;

#[derive(Default)]
pub struct Discovered {
    pub pools: Vec<FoundPool>,
    /// Why some providers could not look.
    pub errors: Vec<BindError>,
}

#[derive(Debug, Deserialize)]
pub struct FoundPool {
    #[serde(skip)]
    pub plugin: String,
    pub name: String,
    pub config: Value,
    pub nodes: Vec<String>,
    /// What makes its nodes outdated, as a sentence.
    #[serde(default)]
    pub note: String,
    /// Fields of the pool that its owner may want to add, such as a `target`.
    #[serde(default)]
    pub example: serde_json::Map<String, Value>,
}

#[derive(Deserialize)]
struct Answer {
    pools: Vec<FoundPool>,
}

impl Sandbox {
    /// The plugins of `rollout` are asked first, with its endpoints and grants. A node goes to the first that finds it.
    pub async fn discover(&self, rollout: &Rollout, egress: Arc<Egress>, mut nodes: Vec<Node>) -> Discovered {
        let own = rollout.spec.plugins.iter().filter(|(_, entry)| entry.source.is_some()).map(|(name, _)| name.clone());
        let (mut binder, mut discovered) = (Binder::new(self, rollout, egress), Discovered::default());
        for plugin in own.chain(builtin_names().map(str::to_owned)).unique().collect_vec() {
            if nodes.is_empty() {
                break;
            }
            match ask(&mut binder, &plugin, json!({"nodes": nodes}).to_string()).await {
                Err(error) => discovered.errors.push(error),
                Ok(pools) => discovered.pools.extend(pools.into_iter().filter_map(|pool| {
                    let taken = nodes.extract_if(.., |node| pool.nodes.iter().any(|name| name == node.name()));
                    let nodes = taken.map(|node| node.metadata.name).collect_vec();
                    (!nodes.is_empty()).then(|| FoundPool { plugin: plugin.clone(), nodes, ..pool })
                })),
            }
        }
        discovered
    }
}

async fn ask(binder: &mut Binder<'_>, plugin: &str, cluster: String) -> Result<Vec<FoundPool>, BindError> {
    let field = format!("spec.plugins.{plugin}");
    let usage = Usage { field, plugin, role: PluginRole::Provider, config: &Value::Null, pool: None };
    let failed = |why: String| usage.error(printable(&format!("plugin `{plugin}` could not look for pools: {why}")));
    let (compiled, cluster) = (binder.load(&usage).await?, &cluster);
    if compiled.code.component().get_export_index(None, INTERFACE).is_none() {
        return Ok(Vec::new());
    }
    let guest = binder.guest(&usage, &compiled, Grants::default());
    let needs = guest.call(WriteAccess::Read, |mut store, instance| async move {
        DiscoveryPlugin::new(&mut store, &instance)?.noderoll_plugin_discovery().call_needs(store, cluster).await
    });
    let needed = needs::parse(&needs.await.map_err(|error| failed(error.message))?).map_err(failed)?.grants;
    binder.check_endpoints(&usage, &needed).await?;
    let grants = match binder.declared_grants(plugin)? {
        Some(written) => require_grants(&usage, written, &needed)?,
        None => needed,
    };
    let guest = binder.guest(&usage, &compiled, grants);
    let answer = guest.call(WriteAccess::Read, |mut store, instance| async move {
        DiscoveryPlugin::new(&mut store, &instance)?.noderoll_plugin_discovery().call_discover(store, cluster).await
    });
    let answer = answer.await.map_err(|error| failed(error.message))?;
    if answer.len() > MAX_ANSWER {
        return Err(failed("its answer is larger than 1 MiB".to_owned()));
    }
    serde_json::from_str(&answer).map(|Answer { pools }| pools).map_err(|error| failed(error.to_string()))
}
