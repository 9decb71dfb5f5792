//! Making the update pod and the reboot pod from the user's pod spec.

use noderoll_sdk::prelude::*;
use serde_json::{Map, Value, json};

use crate::updater::Goal;
use crate::{Node, Reboot};

/// The label on update and reboot pods, whose value is the Node's UID. A drain skips a pod that has this label and is
/// owned by the Node.
pub(crate) const LABEL: &str = "noderoll.dev/update";

/// The annotation that holds the Node's boot ID at the time the pod was created.
pub(crate) const BOOT_ID: &str = "noderoll.dev/boot-id";

/// A shell wrapper that runs the reboot command only if the boot ID is unchanged. A kubelet that lost track of the pod
/// in the reboot runs it again, and that run must do nothing.
const ONCE_PER_BOOT: &str =
    r#"read -r id < /proc/sys/kernel/random/boot_id || exit 126; [ "$id" != "$NODEROLL_BOOT_ID" ] || exec "$@""#;
const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

/// Checks what the functions below rely on. The API server checks the rest.
pub(crate) fn check(spec: &Map<String, Value>) -> Result<()> {
    let refuse = |key: &str, message: &str| Err(Error::invalid_config(format!("pod.{key}"), message));
    if spec.get("containers").and_then(Value::as_array).is_none_or(Vec::is_empty) {
        return Err(Error::invalid_config("pod", "it must be the `spec` of a pod, with a list of `containers`"));
    }
    for key in CONTAINER_LISTS {
        let is_container = |it: &Value| it.is_object() && (it["env"].is_null() || it["env"].is_array());
        if spec.get(key).is_some_and(|list| !list.as_array().is_some_and(|list| list.iter().all(is_container))) {
            return refuse(key, "it must be a list of containers, in which `env` is a list too");
        }
    }
    match ["nodeName", "restartPolicy", "tolerations"].into_iter().find(|&key| spec.contains_key(key)) {
        Some(key) => refuse(key, &format!("noderoll sets `{key}` itself: remove it")),
        None => Ok(()),
    }
}

pub(crate) fn has_image(spec: &Map<String, Value>) -> bool {
    spec.get("containers").is_some_and(|containers| containers[0]["image"].is_string())
}

pub(crate) fn pod(name: &str, node: &Node, spec: Value) -> Value {
    let annotations = json!({BOOT_ID: node.info().boot_id});
    let (node, uid) = (&node.metadata.name, &node.metadata.uid);
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid, "controller": true});
    let metadata =
        json!({"name": name, "labels": {LABEL: uid}, "annotations": annotations, "ownerReferences": [owner]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

pub(crate) fn update_spec(spec: &Map<String, Value>, node: &Node, goal: Goal) -> Value {
    let mut spec = json!(spec);
    spec["nodeName"] = json!(node.metadata.name);
    spec["restartPolicy"] = json!("Never");
    spec["tolerations"] = json!([{"operator": "Exists"}]);
    if let Some(image) = &goal.target.image {
        spec["containers"][0]["image"] = json!(image);
    }
    for key in CONTAINER_LISTS {
        for container in spec.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten() {
            set_variables(container, &variables(node, goal));
            // Make the kubelet copy the end of a failed container's log into the pod's status.
            container["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
        }
    }
    spec
}

/// Builds the spec of the reboot pod, which reboots the node only while its boot ID is still `boot_id`.
pub(crate) fn reboot_spec(mut update_spec: Value, reboot: &Reboot, boot_id: &str) -> Value {
    let mut container = update_spec["containers"][0].take();
    container["command"] = json!(["sh", "-c", ONCE_PER_BOOT, "reboot"]);
    container["args"] = json!(reboot.command);
    if let Some(image) = &reboot.image {
        container["image"] = json!(image);
    }
    set_variables(&mut container, &[("NODEROLL_BOOT_ID", boot_id)]);
    update_spec["initContainers"] = json!([]);
    update_spec["containers"] = json!([container]);
    update_spec
}

fn variables<'a>(node: &'a Node, goal: Goal<'a>) -> Vec<(&'a str, &'a str)> {
    let target = goal.target;
    let own = [
        ("NODEROLL_NODE", Some(node.metadata.name.as_str())),
        ("NODEROLL_FIRST_CONTROL_PLANE", goal.is_first_control_plane.then_some("true")),
        ("NODEROLL_REVISION", goal.revision),
        ("NODEROLL_VERSION", goal.version),
        ("NODEROLL_NAME", target.name.as_deref()),
        ("NODEROLL_KERNEL", target.kernel.as_deref()),
        ("NODEROLL_KUBELET", target.kubelet.as_deref()),
    ];
    let own = own.into_iter().filter_map(|(name, value)| Some((name, value?)));
    own.chain(target.env.iter().map(|(name, value)| (name.as_str(), value.as_str()))).collect()
}

/// Sets environment variables on a container, replacing any of the same name. They go first, so that the container's
/// other variables can refer to them.
fn set_variables(container: &mut Value, variables: &[(&str, &str)]) {
    let written = container["env"].as_array().into_iter().flatten();
    let kept = written.filter(|entry| variables.iter().all(|&(name, _)| entry["name"] != name)).cloned();
    container["env"] =
        variables.iter().map(|(name, value)| json!({"name": name, "value": value})).chain(kept).collect();
}
