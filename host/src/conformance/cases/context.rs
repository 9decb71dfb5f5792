//! Builds a case's `Context` from objects in the format of `kubectl get -o yaml`.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use itertools::Itertools;
use serde_json::Value;

use super::{error::InputError, file::Case};
use crate::{
    cluster::read_object,
    model::{Context, InFlight, InstanceContext, Node, Object, Pod, PoolContext, Shape, Timestamp, Workload},
    spec::Role,
};

const POOL: &str = "workers";
const MAX_DUMP: u64 = 16 << 20;

#[derive(Default)]
struct Objects {
    nodes: Vec<Arc<Node>>,
    pods: Vec<Arc<Pod>>,
    daemon_sets: Vec<Workload>,
}

pub fn context(case: &Case, dir: &Path) -> Result<Context, InputError> {
    let mut objects = Objects::default();
    for (index, file) in case.objects.iter().enumerate() {
        objects.read(&dir.join(file)).map_err(|why| InputError::new(format!("objects[{index}]"), why))?;
    }
    let node = objects.subject(case)?;
    let in_flight = case.in_flight.iter().enumerate().map(|(index, name)| {
        let node = objects.node(name).map_err(|why| InputError::new(format!("inFlight[{index}]"), why))?;
        Ok(InFlight { pool: POOL.to_owned(), pods: objects.pods_on(&node), node })
    });
    let fits = |set: &&Workload| matches!((&set.shape, &node), (Shape::DaemonSet(to), Some(node)) if to.fits(node));
    let instance = |node: &Arc<Node>| {
        let zone = node.metadata.labels.get("topology.kubernetes.io/zone").cloned();
        InstanceContext { id: node.name().into(), group: POOL.into(), zone, outdated: None }
    };
    let pool = || PoolContext { name: POOL.to_owned(), role: Role::Worker, size: objects.nodes.len() as u32 };
    Ok(Context {
        now: case.now.unwrap_or_else(Timestamp::now),
        rollout: "test".to_owned(),
        activity: case.activity,
        pool: Some(case.pool.clone().unwrap_or_else(pool)),
        instance: case.instance.clone().or_else(|| node.as_ref().map(instance)),
        pods: node.iter().flat_map(|node| objects.pods_on(node)).collect(),
        daemon_sets: objects.daemon_sets.iter().filter(fits).map(|set| set.id.clone()).collect(),
        in_flight: in_flight.try_collect()?,
        node,
    })
}

impl Objects {
    fn read(&mut self, path: &Path) -> Result<(), String> {
        let documents = read_dump(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        for mut item in documents.into_iter().flat_map(items) {
            // An object written by hand may have no UID, and a ruling needs one.
            if let Some(Value::Object(metadata)) = item.get_mut("metadata") {
                metadata.entry("uid").or_insert_with(|| uuid::Uuid::new_v4().to_string().into());
            }
            match read_object(item).map_err(|error| format!("{} holds a bad object: {error}", path.display()))? {
                Some(Object::Node(node)) => self.nodes.push(node.into()),
                Some(Object::Pod(pod)) => self.pods.push(pod),
                Some(Object::Workload(set)) => self.daemon_sets.push(*set),
                _ => {}
            }
        }
        Ok(())
    }

    /// The node that the case is about. `None` for an event about a whole pool.
    fn subject(&self, case: &Case) -> Result<Option<Arc<Node>>, InputError> {
        if let Some(name) = &case.node {
            return self.node(name).map(Some).map_err(|why| InputError::new("node", why));
        }
        let mut candidates = self.nodes.iter().filter(|node| !case.in_flight.iter().any(|name| name == node.name()));
        match (candidates.next(), candidates.next()) {
            (None, _) if case.event.is_none() => Err(InputError::new("objects", "there is no Node among the objects")),
            (node, None) => Ok(node.cloned()),
            _ => Err(InputError::new("objects", "there are several Nodes: say with `node` which the case is about")),
        }
    }

    fn node(&self, name: &str) -> Result<Arc<Node>, String> {
        let node = self.nodes.iter().find(|node| node.name() == name);
        node.cloned().ok_or_else(|| format!("there is no Node `{name}` among the objects"))
    }

    fn pods_on(&self, node: &Node) -> Vec<Arc<Pod>> {
        self.pods.iter().filter(|pod| *pod.spec.node_name == node.name()).cloned().collect()
    }
}

fn read_dump(path: &Path) -> anyhow::Result<Vec<Value>> {
    let text = io::read_to_string(File::open(path)?.take(MAX_DUMP + 1))?;
    anyhow::ensure!(text.len() as u64 <= MAX_DUMP, "it is larger than 16 MiB; keep only the objects that matter");
    let budget = serde_saphyr::budget! { max_nodes: 4_000_000, max_events: 8_000_000 };
    let options = serde_saphyr::options! { budget: budget, strict_booleans: true, with_snippet: false };
    Ok(serde_saphyr::from_str_multiple_with_options(&text, options)?)
}

/// Returns the items of a List, or else the object itself.
fn items(mut document: Value) -> Vec<Value> {
    match document.get_mut("items") {
        Some(Value::Array(items)) => std::mem::take(items),
        _ => vec![document],
    }
}
