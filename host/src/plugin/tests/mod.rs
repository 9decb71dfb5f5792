mod answers;
mod binding;
mod builtin;
mod fuzz;
mod limits;

use std::{
    fs,
    path::Path,
    sync::{Arc, LazyLock},
};

use serde_json::{Value, json};

use super::{BindError, Bound, Sandbox};
use crate::{
    egress::{
        Egress, Transport,
        testing::{Recorder, open_fence},
    },
    model::{Context, HookEvent, HookPoint, Operation, Timestamp},
    ports::PoolPlugins,
    spec::{File, Rollout},
};

/// Shared, so that each built-in is compiled once for all tests.
pub static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::new(None));

/// A component made from `puppet.wat`. `start` and `act` are instructions, and `needs` is JSON.
#[derive(Default)]
struct Puppet<'a> {
    start: &'a str,
    act: &'a str,
    needs: Value,
}

impl Puppet<'_> {
    fn text(&self) -> String {
        let needs = if self.needs.is_null() { String::new() } else { self.needs.to_string() };
        include_str!("puppet.wat")
            .replace("START", self.start)
            .replace("ACT", self.act)
            .replace("LENGTH", &needs.len().to_string())
            .replace("NEEDS", &needs.replace('"', "\\\""))
    }

    fn build(&self) -> Vec<u8> {
        wat::parse_str(self.text()).unwrap()
    }
}

fn sim_pool() -> Value {
    json!({"name": "workers", "provider": {"plugin": "sim", "config": {"groups": ["a"]}}})
}

fn rollout(spec: Value, folder: &Path) -> Rollout {
    let text = json!({"apiVersion": "noderoll.dev/v1", "kind": "Rollout", "metadata": {"name": "prod"}, "spec": spec});
    File::parse("test", &text.to_string(), folder).unwrap().rollout
}

/// Binds a spec in a folder that contains `puppet.wasm`. The endpoints `api` and `sim` use `transport`.
async fn bind(spec: Value, puppet: &[u8], transport: Arc<dyn Transport>) -> Result<Bound, BindError> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("puppet.wasm"), puppet).unwrap();
    let rollout = rollout(spec, folder.path());
    let egress = Egress::new(&rollout.spec.endpoints, open_fence());
    let egress = egress.with_transport("api", transport.clone()).with_transport("sim", transport);
    SANDBOX.bind(&rollout, Arc::new(egress)).await
}

/// One pool, with the puppet as its first validator and as its hook.
fn puppet_spec(grants: Value, limits: Value) -> Value {
    json!({
        "pools": [sim_pool()],
        "validators": [{"plugin": "puppet"}],
        "hooks": [{"plugin": "puppet"}],
        "endpoints": {"api": {"url": "http://localhost"}},
        "plugins": {"puppet": {"source": "puppet.wasm", "grants": grants, "limits": limits}},
    })
}

async fn bind_puppet(act: &str, limits: Value, recorder: Arc<Recorder>) -> PoolPlugins {
    let spec = puppet_spec(json!({"api": {"write": ["POST /things"]}}), limits);
    bind(spec, &Puppet { act, ..Puppet::default() }.build(), recorder).await.unwrap().pools.remove(0)
}

fn context() -> Context {
    Context {
        now: Timestamp::UNIX_EPOCH,
        rollout: "prod".into(),
        activity: Default::default(),
        pool: None,
        instance: None,
        node: None,
        pods: Vec::new(),
        daemon_sets: Vec::new(),
        in_flight: Vec::new(),
    }
}

fn event() -> HookEvent {
    HookEvent { point: HookPoint::Started, message: String::new(), context: context(), overview: None }
}

fn operation() -> Operation {
    Operation::new(uuid::Uuid::nil())
}
