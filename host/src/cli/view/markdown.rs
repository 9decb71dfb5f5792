//! Renders a plan as a comment for a pull request. Every value is escaped, so none can add markup or mention anyone.

use itertools::Itertools;

use super::{
    forecast::{sentences, workloads},
    plan::{Grants, grants, left_out, order, outline, rules, summary, unpooled},
    sanitize,
};
use crate::{
    forecast::Forecast,
    model::{Concern, Plan, PoolPlan, Severity},
};

pub fn markdown(plan: &Plan, shown: Grants, forecast: Option<&Forecast>) -> String {
    let verdict = match () {
        () if plan.is_blocked() => "is blocked",
        () if plan.rolls_back() => "is being rolled back",
        () if plan.has_work() => "has work to do",
        () => "is up to date",
    };
    let (name, cluster) = (text(&plan.rollout), text(&plan.cluster.context));
    let mut parts = vec![format!("## Rollout {name} on the cluster {cluster} {verdict}")];
    parts.push(plan.concerns.iter().map(concern).join("\n"));
    parts.extend(plan.pools.iter().flat_map(pool));
    parts.extend(rules(plan).iter().map(|line| text(line)));
    if let Some(forecast) = forecast {
        parts.extend(["### Forecast".to_owned(), list(&sentences(forecast))]);
        parts.extend(workloads(forecast).map(|table| details("Workloads", &table)));
        parts.extend(["The forecast is based on:".to_owned(), list(&forecast.basis)]);
    }
    parts.extend(unpooled(plan).map(|table| details("Nodes in no pool", &table)));
    parts.extend(grants(plan, shown).map(|lines| details("What the plugins may do", &lines)));
    parts.into_iter().filter(|part| !part.is_empty()).join("\n\n")
}

fn pool(pool: &PoolPlan) -> Vec<String> {
    let mut parts = vec![format!("### Pool {}", text(&pool.status.name)), text(&summary(pool))];
    parts.extend(outline(pool).iter().map(|(title, lines)| format!("**{title}**\n{}", list(lines))));
    parts.extend(order(pool).map(|table| details("Nodes, in order", &table)));
    parts.extend(left_out(pool).map(|line| text(line.trim())));
    parts
}

pub fn concern(Concern { severity, pool, message, remedy, .. }: &Concern) -> String {
    let label = match severity {
        Severity::Blocker => "Blocker",
        Severity::Warning => "Warning",
        Severity::Note => "Note",
    };
    let pool = pool.as_ref().map(|pool| format!(" in pool {}", text(pool))).unwrap_or_default();
    let remedy = remedy.as_ref().map(|remedy| format!("\n  - Remedy: {}", text(remedy))).unwrap_or_default();
    format!("- **{label}**{pool}: {}{remedy}", text(message))
}

pub fn list(lines: &[String]) -> String {
    lines.iter().map(|line| format!("- {}", text(line))).join("\n")
}

/// A code block that is folded away. Its fence is longer than any run of backticks in it.
pub fn details(title: &str, body: &str) -> String {
    let body = console::strip_ansi_codes(body);
    let fence = "`".repeat(body.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 3);
    format!("<details><summary>{title}</summary>\n\n{fence}\n{body}\n{fence}\n\n</details>")
}

/// Escapes the value, except for its code spans. Only a span with no markup in it is kept, so it is text wherever it is.
pub fn text(value: &str) -> String {
    let parts = value.split('`').collect_vec();
    let is_plain =
        |code: &&str| !code.is_empty() && code.chars().all(|c| c.is_ascii_alphanumeric() || " -.:,={}%".contains(c));
    if parts.len().is_multiple_of(2) || !parts.iter().skip(1).step_by(2).all(is_plain) {
        return escaped(value);
    }
    parts
        .iter()
        .enumerate()
        .map(|(at, part)| if at.is_multiple_of(2) { escaped(part) } else { format!("`{part}`") })
        .join("")
}

/// A zero-width space keeps a forge from making a mention, a reference or a link of what follows.
fn escaped(value: &str) -> String {
    let escape = |c: char| match c {
        '@' | '#' => format!("\\{c}&#8203;"),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '!' | '$' => format!("\\{c}"),
        c => c.into(),
    };
    sanitize(value).chars().map(escape).join("").replace("://", ":&#8203;//")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_text() {
        assert_eq!(text("@team [a](https://b) <img>"), r"\@&#8203;team \[a\](https:&#8203;//b) \<img\>");
        assert_eq!(text("run `apply --retry` *now*"), r"run `apply --retry` \*now\*");
        assert_eq!([text("`<img>`"), text("a ` b")], [r"\`\<img\>\`", r"a \` b"]);
        assert!(details("Nodes", "````\n# title").contains("\n```````\n````\n"));
    }
}
