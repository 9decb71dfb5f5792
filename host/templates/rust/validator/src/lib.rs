//! A validator decides whether a new node is healthy.

use noderoll_sdk::prelude::*;

export!(Labelled: Validator);

/// The validator's `config`.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Labelled {
    /// A label that a node gets once it is fit for work.
    label: String,
}

impl Plugin for Labelled {}

impl Validator for Labelled {
    /// `Wait` means not yet. `Fail` means never, and the node is given up at once.
    fn check(&self, context: &Context) -> Result<Verdict> {
        let node = &context.node.metadata;
        if node.labels.contains_key(&self.label) {
            return Ok(Verdict::Pass);
        }
        Ok(Wait::seconds(5, format!("node {} does not have the label {} yet", node.name, self.label)).into())
    }
}
