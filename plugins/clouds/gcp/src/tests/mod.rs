//! Tests of the plugin against a scripted project. The lab's fake, which models Compute Engine's behaviour, covers the
//! rest.

mod balancers;
mod cloud;
mod config;
mod findings;
mod groups;
mod hold;
mod launch;
mod listing;
mod overrides;
mod size;
mod write;

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Group, Pool};
use noderoll_sdk::testing::{CLUSTER_ID, FakeHost, json, operation, reply};
use serde_json::Value;

use self::cloud::*;
use crate::Gcp;
use crate::api::ENDPOINT;

const ZONAL: &str = "us-east1-b/workers";
const REGIONAL: &str = "us-east1/workers";
const REVISION: &str = "0123456789";

trait Call: Fn(&Gcp, &Pool, &Operation) -> Result<Progress> {}
impl<F: Fn(&Gcp, &Pool, &Operation) -> Result<Progress>> Call for F {}

struct Rig {
    host: FakeHost<Gcp>,
    cloud: Rc<RefCell<Cloud>>,
}

impl Rig {
    /// A pool with these fields, in a project whose group `workers` has the VMs `a` and `b`.
    fn new(mut config: Value, pool: Value) -> Self {
        config["project"] = json!("shop");
        let (id, has_target) = (if config["region"].is_null() { ZONAL } else { REGIONAL }, !pool["target"].is_null());
        let mut host = FakeHost::for_pool(config, pool).unwrap();
        let cloud = Rc::new(RefCell::new(Cloud::default()));
        cloud.borrow_mut().add(id, vec![vm("a"), vm("b")]);
        let served = Rc::clone(&cloud);
        host.serve(ENDPOINT, move |request| served.borrow_mut().answer(request));
        if has_target {
            host.resolve(REVISION).unwrap();
        }
        Self { host, cloud }
    }

    fn zonal(pool: Value) -> Self {
        Self::new(json!({"zones": ["us-east1-b"], "groups": ["workers"]}), pool)
    }

    fn regional(pool: Value) -> Self {
        Self::new(json!({"region": "us-east1", "groups": ["workers"]}), pool)
    }

    fn cloud(&self) -> RefMut<'_, Cloud> {
        self.cloud.borrow_mut()
    }

    fn group(&self, id: &str) -> RefMut<'_, Value> {
        RefMut::map(self.cloud(), |cloud| cloud.groups.get_mut(id).unwrap())
    }

    fn list(&self) -> Result<Vec<Group>> {
        self.host.call(|gcp| gcp.list_groups(self.host.pool()))
    }

    fn listed(&self) -> Group {
        self.list().unwrap().remove(0)
    }

    /// Returns the findings of both the listing and the preflight, without the poll interval that every listing has.
    fn findings(&self) -> Vec<Finding> {
        let mut preflight = self.host.call(|gcp| gcp.preflight(self.host.pool())).unwrap();
        preflight.retain(|finding| finding.code != "difference");
        let listed = self.list().unwrap().into_iter().flat_map(|group| group.findings);
        listed.filter(|finding| finding.code != "poll-interval").chain(preflight).collect()
    }

    fn step(&self, op: &mut Operation, call: impl Call) -> Result<Progress> {
        self.host.step(op, |gcp, op| call(gcp, self.host.pool(), op))
    }

    fn finish(&self, op: &mut Operation, call: impl Call) -> Result<()> {
        self.host.finish(op, |gcp, op| call(gcp, self.host.pool(), op))
    }

    fn run(&self, call: impl Call) -> Result<()> {
        self.finish(&mut operation(), call)
    }

    fn error_without_writes(&self, call: impl Call) -> ErrorKind {
        let kind = self.run(call).unwrap_err().kind;
        assert!(self.cloud().writes.is_empty());
        kind
    }

    fn only_write(&self) -> Written {
        let mut writes = std::mem::take(&mut self.cloud().writes);
        assert_eq!(writes.len(), 1);
        writes.remove(0)
    }
}

fn replace() -> Value {
    json!({})
}

fn to_v2(strategy: &str) -> Value {
    json!({"strategy": strategy, "target": {"instanceTemplate": "v2"}})
}

fn resize(expected: u32, size: u32) -> impl Call {
    move |gcp: &Gcp, pool: &Pool, op: &Operation| gcp.resize(pool, ZONAL, expected, size, op)
}

fn remove(vm: &'static str) -> impl Call {
    move |gcp: &Gcp, pool: &Pool, op: &Operation| gcp.remove_instance(pool, ZONAL, vm, true, op)
}
