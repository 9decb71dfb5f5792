//! Tests of the provider, which also cover the `noderoll-in-place` crate.

mod agent;
mod config;
mod events;
mod exits;
mod fake;
mod listing;
mod pods;
mod preflight;
mod reboot;

use std::cell::RefCell;
use std::rc::Rc;

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Group, Instance};
use noderoll_sdk::testing::{FakeHost, json, operation};
use serde_json::Value;

use self::fake::{Cluster, merge};
use crate::Nodes;

const REVISION: &str = "0123456789";

/// A test fixture: the pool `pool=metal`, whose node `a` is to be updated.
struct Rig {
    host: FakeHost<Nodes>,
    cluster: Rc<RefCell<Cluster>>,
    op: Operation,
}

fn by_pod() -> Value {
    json!({"pod": {"containers": [{"name": "main", "image": "updater:1"}]}})
}

fn with(mut base: Value, changes: Value) -> Value {
    merge(&mut base, &changes);
    base
}

fn load(update: Value, pool: Value) -> Result<FakeHost<Nodes>> {
    FakeHost::for_pool(json!({"selector": "pool=metal", "update": update}), with(json!({"strategy": "in-place"}), pool))
}

impl Rig {
    fn new(update: Value, target: Value) -> Self {
        Self::of_pool(update, json!({"target": target}))
    }

    fn of_pool(update: Value, pool: Value) -> Self {
        let mut host = load(update, pool.clone()).unwrap();
        if pool.get("target").is_some() {
            host.resolve(REVISION).unwrap();
        }
        let cluster = Rc::new(RefCell::new(Cluster::default()));
        cluster.borrow_mut().add_node("a", "metal");
        let server = Rc::clone(&cluster);
        host.serve("cluster", move |request| server.borrow_mut().answer(request));
        Self { host, cluster, op: operation() }
    }

    fn list(&self) -> Result<Group> {
        Ok(self.host.call(|nodes| nodes.list_groups(self.host.pool()))?.remove(0))
    }

    fn instance(&self) -> Instance {
        self.list().unwrap().instances.remove(0)
    }

    fn step(&mut self) -> Result<Progress> {
        self.host.step(&mut self.op, |nodes, op| nodes.update_instance(self.host.pool(), "pool=metal", "uid-a", op))
    }

    /// Calls the operation until it can make no more progress, and returns its wait reason, or `done`.
    fn advance(&mut self) -> Result<String> {
        let mut last = String::new();
        for _ in 0..20 {
            match self.step() {
                Ok(Progress::Done) => return Ok("done".into()),
                Ok(Progress::Pending { wait, .. }) => last = wait.reason,
                Err(error) if error.kind == ErrorKind::Unavailable => last = error.message,
                Err(error) => return Err(error),
            }
        }
        Ok(last)
    }

    #[track_caller]
    fn expect(&mut self, ending: &str) {
        let reason = self.advance().unwrap();
        assert!(reason.ends_with(ending), "{reason}");
    }

    #[track_caller]
    fn expect_failure(&mut self, part: &str) {
        let error = self.advance().unwrap_err();
        assert_eq!(error.kind, ErrorKind::Failed, "{error}");
        assert!(error.message.contains(part), "{error}");
    }

    fn rerun(&mut self) {
        self.op = operation();
        self.op.id = "0e9d4c1b-2a3f-4c5d-8e7f-6a5b4c3d2e1f".into();
    }

    fn change_node(&self, patch: Value) {
        merge(self.cluster.borrow_mut().nodes.get_mut("a").unwrap(), &patch);
    }

    fn annotate(&self, annotations: Value) {
        self.change_node(json!({"metadata": {"annotations": annotations}}));
    }

    fn set_node_info(&self, info: Value) {
        self.change_node(json!({"status": {"nodeInfo": info}}));
    }

    fn annotations(&self) -> Value {
        self.cluster.borrow().nodes["a"]["metadata"]["annotations"].clone()
    }

    fn created(&self) -> Vec<Value> {
        self.cluster.borrow().created.clone()
    }

    fn pod_count(&self) -> usize {
        self.cluster.borrow().pods.len()
    }

    fn report_ready(&self, status: &str) {
        self.change_node(json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}));
    }

    /// Sets the status of the newest pod.
    fn set_pod_status(&self, status: Value) {
        let name = self.created().pop().unwrap()["metadata"]["name"].take();
        self.cluster.borrow_mut().pods.get_mut(name.as_str().unwrap()).unwrap()["status"] = status;
    }

    fn end_pod(&self, code: i32, reason: &str, message: &str) {
        let state = json!({"terminated": {"exitCode": code, "reason": reason, "message": message}});
        let phase = if code == 0 { "Succeeded" } else { "Failed" };
        self.set_pod_status(json!({"phase": phase, "containerStatuses": [{"name": "main", "state": state}]}));
    }

    fn run_update_pod(&mut self) {
        self.expect("is starting");
        self.end_pod(0, "Completed", "");
    }
}
