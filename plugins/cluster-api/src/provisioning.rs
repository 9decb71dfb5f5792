//! Why a Machine could not be provisioned, and whether that is a lack of capacity or an error of configuration.
//!
//! Each infrastructure provider has its own reasons and passes on its cloud's messages, so both are searched for words.

use noderoll_sdk::kube::Condition;
use noderoll_sdk::provider::Finding;

use crate::objects::{Machine, TerminalFailure};

/// These words are matched in lower case, without spaces or punctuation.
const CAPACITY_WORDS: [&str; 11] = [
    "allocation",
    "capacity",
    "enoughresources",
    "exhausted",
    "insufficient",
    "limitexceeded",
    "novalidhost",
    "quota",
    "skunotavailable",
    "subnetisfull",
    "unavailable",
];
/// The errors that no retry mends. An invalid parameter is not among them: a new IAM profile is one for a while.
const CONFIGURATION_WORDS: [&str; 3] = ["imagenotfound", "invalidami", "invalidconfiguration"];

/// Whether the Machine's provider has given up. It retries after a failure that shows only in a condition.
pub fn has_failed_for_good(machine: &Machine) -> bool {
    let TerminalFailure { failure_reason, failure_message } = &machine.status.deprecated.v1beta1;
    let is_terminal = !failure_reason.is_empty() || !failure_message.is_empty();
    machine.status.phase == "Failed" || (is_terminal && machine.status.node_ref.is_none())
}

/// Reports why a Machine that has no Node has failed, if it has.
pub fn failure(machine: &Machine) -> Option<Finding> {
    let TerminalFailure { failure_reason, failure_message } = &machine.status.deprecated.v1beta1;
    let (condition, is_terminal) =
        (failed_condition(machine), !failure_reason.is_empty() || !failure_message.is_empty());
    let (reason, message) = match condition {
        _ if machine.status.node_ref.is_some() => return None,
        _ if is_terminal => (failure_reason.as_str(), format!("{failure_reason} {failure_message}").trim().to_owned()),
        Some(condition) => (condition.reason.as_deref().unwrap_or_default(), condition_message(condition)),
        None if machine.status.phase == "Failed" => ("", "its phase is Failed".to_owned()),
        None => return None,
    };
    let text = format!("{reason}{message}").replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let is_rejected = !has_any(&CAPACITY_WORDS) && (is_terminal || has_any(&CONFIGURATION_WORDS));
    // Add a second, because these times are rounded down and could otherwise predate the resize.
    let at = condition.and_then(|it| it.last_transition_time).unwrap_or(machine.metadata.creation_timestamp);
    let at = at.checked_add(jiff::SignedDuration::from_secs(1)).unwrap_or(at);
    let report = if is_rejected { Finding::launch_rejected } else { Finding::launch_failed };
    Some(report(at, format!("Machine {}: {message}", machine.metadata.name)).about(&machine.id()))
}

/// Returns the condition in which an infrastructure or bootstrap provider reports that it could not create the Machine.
fn failed_condition(machine: &Machine) -> Option<&Condition> {
    let is_failure = |reason: &str| reason.contains("Fail") || reason.contains("Error");
    let conditions = ["InfrastructureReady", "BootstrapConfigReady"].map(|kind| machine.status.condition(kind));
    let mut unmet = conditions.into_iter().flatten().filter(|it| it.status == "False");
    unmet.find(|it| it.reason.as_deref().is_some_and(is_failure))
}

/// Returns the condition's message, or else its reason, on one line. Cluster API formats messages as bulleted lists.
pub fn condition_message(condition: &Condition) -> String {
    let said = condition.message.as_deref().filter(|it| !it.is_empty()).or(condition.reason.as_deref());
    said.unwrap_or_default().split_whitespace().filter(|word| *word != "*").collect::<Vec<_>>().join(" ")
}
