//! The body of a request, in each form.

use noderoll_sdk::prelude::*;
use serde_json::{Value, json};

/// The length at which a Slack message is cut. Slack advises at most 4,000 characters.
const MAX_SLACK_CHARS: usize = 3000;

/// Builds the generic JSON payload. Annotations are left out, because they can contain whole manifests.
pub fn generic(event: &Event, id: &str) -> Value {
    let context = &event.context;
    let node = &context.node.metadata;
    let pod = |pod: &Pod| {
        let pod = &pod.metadata;
        json!({"namespace": pod.namespace, "name": pod.name, "uid": pod.uid, "labels": pod.labels})
    };
    let mut payload = json!({
        "id": id,
        "type": event.kind,
        "time": context.now,
        "message": event.message,
        "rollout": context.rollout,
        "pool": context.pool,
        "instance": context.instance,
        "node": (!node.name.is_empty()).then(|| json!({"name": node.name, "uid": node.uid, "labels": node.labels})),
        "pods": Vec::from_iter(context.pods.iter().map(pod)),
    });
    if let Some(counts) = event.counts {
        (payload["cluster"], payload["counts"]) = (json!(event.cluster), json!(counts));
    }
    payload
}

/// Builds the Slack payload. The text is escaped, because it may quote a node or a pod, which must not be able to
/// mention anyone or disguise a link.
pub fn slack(event: &Event) -> Value {
    let pool = event.context.pool.as_ref().map(|pool| format!("/{}", pool.name)).unwrap_or_default();
    let line = format!("{}{pool}: {}", event.context.rollout, event.message);
    let line: String = line.chars().take(MAX_SLACK_CHARS).map(|it| if it.is_control() { ' ' } else { it }).collect();
    json!({
        "text": line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        "mrkdwn": false,
        "link_names": false,
        "unfurl_links": false,
        "unfurl_media": false,
    })
}
