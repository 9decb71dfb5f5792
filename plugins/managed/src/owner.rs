//! The tools that own a node pool, and would create it again once a swap has deleted it.

use crate::{NodePool, Tags};

/// A word in the key or the value of a tag, and the tool that it shows.
const SIGNS: [(&str, &str); 8] = [
    ("eksctl.io/", "eksctl"),
    ("aws:cloudformation:", "CloudFormation"),
    ("terraform", "Terraform"),
    ("opentofu", "OpenTofu"),
    ("pulumi", "Pulumi"),
    ("crossplane", "Crossplane"),
    ("managed-by-cnrm", "Config Connector"),
    ("cluster-api-provider", "Cluster API"),
];
/// Terraform ends a name that it generates with a timestamp and a counter.
const GENERATED_SUFFIX_CHARS: usize = 26;

/// Returns the tool, and what shows it.
pub fn of(pool: &impl NodePool) -> Option<(&'static str, String)> {
    let tags = pool.tags();
    let by_tag = SIGNS.iter().find_map(|(sign, tool)| {
        let (key, _) = tags.iter().find(|(key, value)| has_sign(key, value, sign))?;
        Some((*tool, format!("its tag {key}")))
    });
    let suffix = pool.name().get(pool.name().len().saturating_sub(GENERATED_SUFFIX_CHARS)..).unwrap_or_default();
    let is_generated = suffix.len() == GENERATED_SUFFIX_CHARS
        && suffix.starts_with("20")
        && suffix.bytes().all(|byte| byte.is_ascii_hexdigit());
    by_tag.or(is_generated.then(|| ("Terraform", "its name".to_owned())))
}

/// Leaves out the tags by which an owner would take a copy for its own.
pub fn without_signs(mut tags: Tags) -> Tags {
    tags.retain(|key, _| !SIGNS.iter().any(|(sign, _)| has_sign(key, "", sign)));
    tags
}

fn has_sign(key: &str, value: &str, sign: &str) -> bool {
    key.to_lowercase().contains(sign) || value.eq_ignore_ascii_case(sign)
}
