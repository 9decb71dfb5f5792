use console::style;
use itertools::Itertools;

use super::sanitize;
use crate::model::{Access, short_digest};

const WIDTH: usize = 100;

/// Renders what each plugin may read and write, over all its uses.
pub fn access<'a>(uses: impl Iterator<Item = &'a Access> + Clone) -> Option<String> {
    let plugins = uses.clone().unique_by(|access| &access.plugin);
    let plugins =
        plugins.map(|first| plugin(first, &uses.clone().filter(|it| it.plugin == first.plugin).collect_vec()));
    Some(plugins.collect_vec().join("\n")).filter(|text| !text.is_empty())
}

fn plugin(first: &Access, uses: &[&Access]) -> String {
    let roles = uses.iter().map(|access| access.role.to_string()).unique().join(", ");
    let origin = match &first.source {
        Some(source) if source.starts_with("oci://") => source.clone(),
        Some(path) => format!("{path}, {}", short_digest(&first.digest)),
        None => "built in".to_owned(),
    };
    let grants = uses.iter().flat_map(|access| &access.grants);
    let endpoints = grants.clone().map(|(endpoint, _)| endpoint).sorted().dedup();
    let lines = endpoints.flat_map(|endpoint| {
        let here = grants.clone().filter(|(name, _)| *name == endpoint).map(|(_, grant)| grant);
        let mut lines = rules(format!("read {endpoint}:"), here.clone().flat_map(|it| &it.read));
        lines.extend(rules(format!("write {endpoint}:"), here.clone().flat_map(|it| &it.write)));
        lines.extend(rules(format!("set headers for {endpoint}:"), here.clone().flat_map(|it| &it.headers)));
        for (name, requests) in here.flat_map(|it| &it.secrets).unique() {
            lines.extend(rules(format!("send the secret {name} to {endpoint}:"), requests.iter()));
        }
        lines
    });
    let lines = lines.collect_vec();
    let verb = if lines.is_empty() { "can reach nothing" } else { "may" };
    let heading = format!("Plugin {} ({roles}; {}) {verb}", style(sanitize(&first.plugin)).bold(), sanitize(&origin));
    [heading].into_iter().chain(lines).join("\n")
}

/// Wraps the rules into lines. It breaks only between rules, and never truncates one.
fn rules<'a>(label: String, rules: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for rule in rules.unique().map(|rule| sanitize(rule)) {
        match lines.last_mut() {
            None => lines.push(format!("  {} {rule}", sanitize(&label))),
            Some(line) if line.len() + rule.len() < WIDTH => *line += &format!(", {rule}"),
            Some(line) => {
                line.push(',');
                lines.push(format!("      {rule}"));
            }
        }
    }
    lines
}
