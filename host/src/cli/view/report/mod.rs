//! A rollout's story as one page, with no script and nothing to fetch. maud escapes all that is put into it.

mod charts;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::summary::{Summary, seconds, spoken};
use crate::model::{PoolStory, Story};

pub fn report(rollout: &str, story: &Story) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Rollout " (rollout) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "Rollout " (rollout) }
                p.dim { "Begun at " (format!("{:.0}", story.began)) @if !story.is_over { ", and not finished" } }
                @for sentence in Summary::of(story).sentences() { p { (sentence) } }
                @for (name, pool) in story.pools.iter().filter(|(_, pool)| !pool.lanes.is_empty()) {
                    (section(name, pool, story))
                }
                (holdups(story))
                (notes(story))
            }
        }
    };
    page.into_string()
}

fn section(name: &str, pool: &PoolStory, story: &Story) -> Markup {
    html! {
        h2 { "Pool " (name) " " span.dim { (pool.phase) } }
        (charts::capacity(&pool.capacity, story.length))
        (charts::timeline(pool, story.length))
        @if pool.is_cut { p.dim { "The later nodes are left out of this timeline, and are in the totals." } }
    }
}

fn holdups(story: &Story) -> Markup {
    html! {
        @if story.worst_holdups().next().is_some() {
            h2 { "What it waited for" }
            table {
                @for (culprit, holdup) in story.worst_holdups() {
                    tr { td.time { (spoken(seconds(holdup.time))) } td { (culprit) } td.dim { (holdup.detail) } }
                }
            }
        }
    }
}

fn notes(story: &Story) -> Markup {
    html! {
        h2 { "What happened" }
        table { @for (at, note) in &story.notes { tr { td.time { (spoken(seconds(*at))) } td { (note) } } } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Holdup, Lane, Step};

    #[test]
    fn names_and_messages_stay_text() {
        let text = || r#""><script>alert(1)</script>"#.to_owned();
        let lane = Lane { name: text(), spans: vec![(Step::Drain, 0, 5000)] };
        let mut story = Story::default();
        story.length = 5000;
        story.pools.insert(text(), PoolStory { lanes: [(text(), lane)].into(), ..PoolStory::default() });
        story.holdups.insert(text(), Holdup { time: 5000, detail: text(), ..Holdup::default() });
        story.notes.push((0, text()));

        let page = report(&text(), &story);

        assert!(!page.contains("<script") && page.matches("&lt;script&gt;alert(1)").count() >= 7, "{page}");
    }
}
