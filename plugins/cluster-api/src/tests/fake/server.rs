//! The API server's side of the fake.

use noderoll_sdk::http::{Request, Response};
use noderoll_sdk::prelude::*;
use noderoll_sdk::testing::reply;
use serde_json::{Value, json};

use super::{FakeCluster, name};

impl FakeCluster {
    pub fn answer(&mut self, request: &Request) -> Result<Response> {
        self.random_steps();
        let segments: Vec<_> = request.path().split('/').skip(1).collect();
        match segments[..] {
            ["apis", "cluster.x-k8s.io", ..] if self.serves_v1beta1_only => reply(404, "404 page not found"),
            _ if segments.iter().any(|it| self.forbidden.contains(it)) => reply(403, json!({"message": "forbidden"})),
            ["apis", _] => reply(200, json!({"versions": [{"version": "v1beta2"}, {"version": "v1beta1"}]})),
            ["apis", _, version] => reply(200, json!({"resources": resources(version)})),
            ["apis", _, _, "namespaces", "fleet", plural] | ["api", "v1", plural] => {
                self.on_collection(request, plural)
            }
            ["apis", _, _, "namespaces", "fleet", plural, name]
            | ["api", "v1", plural, name]
            | ["api", "v1", "namespaces", "fleet", plural, name] => self.on_object(request, plural, name),
            _ => panic!("unexpected request {request:?}"),
        }
    }

    fn on_collection(&mut self, request: &Request, plural: &str) -> Result<Response> {
        if request.method == "GET" {
            let mut items = self.all(plural);
            let selector = request.path_and_query.split_once("labelSelector=").map(|(_, it)| it.replace("%2F", "/"));
            for term in selector.iter().flat_map(|selector| selector.split("%2C")) {
                items.retain(|item| match term.split_once("%3D") {
                    Some((key, value)) => item["metadata"]["labels"][key] == value,
                    None => !item["metadata"]["labels"][term].is_null(),
                });
            }
            return reply(200, json!({"metadata": {}, "items": items}));
        }
        let object: Value = serde_json::from_slice(&request.body)?;
        if self.find(plural, &name(&object)).is_some() {
            return reply(409, json!({"message": "it already exists"}));
        }
        self.create(plural, object);
        reply(201, "{}")
    }

    fn on_object(&mut self, request: &Request, plural: &str, name: &str) -> Result<Response> {
        let Some(object) = self.find(plural, name) else {
            return reply(404, json!({"message": "not found", "details": {"name": name}}));
        };
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let conditions = if request.method == "DELETE" { &body["preconditions"] } else { &body["metadata"] };
        if ["uid", "resourceVersion"]
            .iter()
            .any(|key| !conditions[key].is_null() && conditions[key] != object["metadata"][key])
        {
            return reply(409, json!({"message": "the object has been modified"}));
        }
        match &*request.method {
            "PATCH" if body["spec"]["template"]["spec"]["taints"] == json!([]) => return reply(422, "taints is empty"),
            "PATCH" => self.patch(plural, name, body),
            "DELETE" => self.delete(plural, name),
            _ => {}
        }
        reply(200, object)
    }
}

/// Returns the resources that an API version serves. The preferred version has only another provider's kinds.
fn resources(version: &str) -> Value {
    match version {
        "v1beta2" => json!([{"name": "cloudmachines", "kind": "CloudMachine"}]),
        _ => json!([
            {"name": "metalmachines/status", "kind": "MetalMachine"},
            {"name": "metalmachines", "kind": "MetalMachine"},
            {"name": "metalmachinetemplates", "kind": "MetalMachineTemplate"},
            {"name": "kubeadmconfigs", "kind": "KubeadmConfig"},
        ]),
    }
}
