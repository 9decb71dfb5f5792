mod config;
mod fake;
mod flexible;
mod growth;
mod launch;
mod listing;
mod model;
mod rate_limits;
mod reimage;
mod removal;
mod repairs;
mod resize;
mod swap;

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Group, Launch, LaunchProgress, Launched, Pool};
use noderoll_sdk::testing::{CLUSTER_ID, FakeHost, json, operation};
use serde_json::Value;

use self::fake::*;
use crate::arm::merge;
use crate::config::Azure;

const REVISION: &str = "0123456789";
const SET: &str = "virtualMachineScaleSets/Workers";

type Launcher = fn(&Azure, &Pool, &Launch, &Operation) -> Result<LaunchProgress>;

/// A test fixture: a pool, one operation, and a fake Azure.
struct Rig {
    host: FakeHost<Azure>,
    azure: FakeAzure,
    op: Operation,
}

impl Rig {
    fn new(azure: &FakeAzure, choice: Value, pool: Value) -> Self {
        let mut host = FakeHost::for_pool(config(choice), pool.clone()).unwrap();
        let server = azure.clone();
        host.serve("azure", move |request| server.answer(request));
        if !pool["target"].is_null() {
            host.resolve(REVISION).unwrap();
        }
        Self { host, azure: azure.clone(), op: operation() }
    }

    /// A pool on the scale set `Workers`. The config writes the name in upper case, and the host in lower case.
    fn workers(azure: &FakeAzure, pool: Value) -> Self {
        Self::new(azure, json!({"scaleSets": ["WORKERS"]}), pool)
    }

    fn agents(azure: &FakeAzure, vm_name: &str, target: Value) -> Self {
        Self::new(azure, json!({"availabilitySet": {"name": "agents", "vmName": vm_name}}), json!({"target": target}))
    }

    fn list(&self) -> Result<Vec<Group>> {
        self.host.call(|azure| azure.list_groups(self.host.pool()))
    }

    fn group(&self) -> Group {
        self.list().unwrap().remove(0)
    }

    fn outdated(&self) -> Vec<String> {
        self.group().instances.into_iter().map(|instance| instance.outdated.unwrap_or_default()).collect()
    }

    /// The codes of all findings, with `!` after those that block.
    fn findings(&self) -> Vec<String> {
        let preflight = self.host.call(|azure| azure.preflight(self.host.pool())).unwrap();
        let all = self.group().findings.into_iter().chain(preflight);
        let all = all.filter(|finding| finding.code != "poll-interval");
        all.map(|finding| finding.code + if finding.blocking { "!" } else { "" }).collect()
    }

    /// Calls the operation up to `count` times, stopping if it ends, and returns the result of the last call.
    fn calls(&mut self, count: usize, call: impl Fn(&Azure, &Pool, &Operation) -> Result<Progress>) -> CallResult {
        for _ in 0..count {
            match self.host.step(&mut self.op, |azure, op| call(azure, self.host.pool(), op)) {
                Ok(Progress::Pending { .. }) => {}
                Ok(Progress::Done) => return CallResult::Done,
                Err(error) => return CallResult::Error(error.kind, error.message),
            }
        }
        CallResult::Pending
    }

    fn resize(&mut self, calls: usize, expected: u32, size: u32) -> CallResult {
        self.calls(calls, |azure, pool, op| azure.resize(pool, "workers", expected, size, op))
    }

    /// Calls `launch` or `cancel_launch` up to `calls` times, and returns the result if it is done.
    fn launch(&mut self, calls: usize, function: Launcher, request: &Launch) -> Option<Launched> {
        (0..calls).find_map(|_| {
            match self.host.step_launch(&mut self.op, |azure, op| function(azure, self.host.pool(), request, op)) {
                Ok(LaunchProgress::Done(launched)) => Some(launched),
                Ok(LaunchProgress::Pending { .. }) | Err(Error { kind: ErrorKind::Unavailable, .. }) => None,
                Err(error) => panic!("{error}"),
            }
        })
    }

    #[track_caller]
    fn assert_wrote(&self, expected: &[&str]) -> Vec<Value> {
        let (lines, bodies): (Vec<_>, Vec<_>) = self.azure.take_writes().into_iter().unzip();
        assert_eq!(lines, expected);
        bodies
    }
}

#[derive(Debug, PartialEq)]
enum CallResult {
    Pending,
    Done,
    Error(ErrorKind, String),
}

impl CallResult {
    #[track_caller]
    fn assert_error(self, kind: ErrorKind, words: &str) {
        assert!(matches!(&self, Self::Error(own, message) if *own == kind && message.contains(words)), "{self:?}");
    }
}

fn with(mut base: Value, changes: Value) -> Value {
    merge(&mut base, changes);
    base
}

fn config(choice: Value) -> Value {
    with(json!({"subscription": SUBSCRIPTION, "resourceGroup": "Prod(1)"}), choice)
}

fn ubuntu(version: &str) -> Value {
    json!({"publisher": "Canonical", "offer": "ubuntu", "sku": "server", "version": version})
}

fn state(provisioning: &str) -> Value {
    json!({"properties": {"provisioningState": provisioning}})
}

fn in_profile(part: Value) -> Value {
    json!({"properties": {"virtualMachineProfile": part}})
}

fn scale_set(mode: &str, capacity: u32) -> Value {
    let profile = json!({"storageProfile": {"imageReference": ubuntu("1.0.0")}, "timeCreated": "2026-01-01T00:00:00Z"});
    json!({
        "etag": "\"7\"", "sku": {"name": "D2", "capacity": capacity}, "tags": {"Role": "worker"},
        "properties": {
            "orchestrationMode": mode, "upgradePolicy": {"mode": "Manual"}, "virtualMachineProfile": profile,
        },
    })
}

fn vm(vm_id: &str) -> Value {
    json!({"properties": {
        "vmId": vm_id, "timeCreated": "2026-02-01T00:00:00.1234567+00:00", "hardwareProfile": {"vmSize": "d2"},
        "storageProfile": {"imageReference": ubuntu("1.0.0")},
    }})
}

fn member(index: u32) -> String {
    format!("{SET}/virtualMachines/{index}")
}

fn add_member(azure: &FakeAzure, index: u32, changes: Value) {
    let names = json!({"name": format!("Workers_{index}"), "instanceId": index.to_string()});
    azure.put(&member(index), with(with(vm(&format!("id{index}")), names), changes));
}

fn uniform(size: u32) -> FakeAzure {
    let azure = FakeAzure::default();
    azure.put(SET, scale_set("Uniform", size));
    (0..size).for_each(|index| add_member(&azure, index, json!({})));
    azure
}

/// Adds a VM with the NIC `NAME-nic` and the disk `NAME-os`. Its property `field` refers to `set` by an upper-case ID.
fn add_vm(azure: &FakeAzure, name: &str, field: &str, set: &str) {
    let [own, nic, disk] =
        [format!("virtualMachines/{name}"), format!("networkInterfaces/{name}-nic"), format!("disks/{name}-os")];
    let parts = json!({"properties": {
        field: {"id": id(set).to_uppercase()},
        "networkProfile": {"networkInterfaces": [{"id": id(&nic).to_lowercase()}]},
        "storageProfile": {"osDisk": {"managedDisk": {"id": id(&disk)}}, "dataDisks": [{"name": "pvc"}]},
    }});
    azure.put(&own, with(vm("id"), parts));
    azure.put(&nic, json!({"properties": {"resourceGuid": "n1", "virtualMachine": {"id": id(&own)}}}));
    azure.put(&disk, json!({"managedBy": id(&own), "properties": {"uniqueId": "d1"}}));
}

fn flexible() -> FakeAzure {
    let azure = FakeAzure::default();
    azure.put(SET, scale_set("Flexible", 1));
    add_vm(&azure, "w", "virtualMachineScaleSet", SET);
    add_vm(&azure, "other", "virtualMachineScaleSet", "virtualMachineScaleSets/workers2");
    azure
}

fn availability_set(vms: &[&str]) -> FakeAzure {
    let azure = FakeAzure::default();
    azure.put("availabilitySets/agents", json!({}));
    vms.iter().for_each(|name| add_vm(&azure, name, "availabilitySet", "availabilitySets/agents"));
    azure
}

fn description() -> Value {
    let vm = json!({"properties": {"storageProfile": {"osDisk": {"name": "{name}-os"}}}});
    json!({"vm": vm, "nic": {"tags": {"n": "{index}"}}})
}

fn template() -> Value {
    let resources = json!([
        {"type": "Microsoft.Network/networkInterfaces", "tags": {"own": "x"}},
        {"type": "microsoft.compute/virtualmachines", "tags": "[variables('tags')]"},
    ]);
    let parameters =
        json!({"offset": {"value": "{index}"}, "count": {"value": "{index+1}"}, "vm": {"value": "{name}"}});
    json!({"template": {"resources": resources}, "parameters": parameters})
}
