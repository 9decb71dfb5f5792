//! Seeded requests against seeded grants. A failure names its seed.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::{
    egress::{Effect, Grants, Request, testing::grant},
    spec::Grant,
};

const SEEDS: u64 = 3000;
const METHODS: [&str; 4] = ["GET", "POST", "PUT", "DELETE"];
const WORDS: [&str; 3] = ["a", "b", "ab"];
const TRICKS: [&str; 24] = [
    "",
    ".",
    "..",
    "%2e%2e",
    "%2E.",
    ".%2e",
    "..;x",
    "a;x",
    "%2f",
    "a%2fb",
    "..%2fb",
    "%252e%252e",
    "%5c",
    "\\",
    "@b",
    "*",
    "**",
    "A",
    "%61",
    "a%00",
    "a%20",
    "%20..",
    "a#",
    "a?",
];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn rule(rng: &mut Rng, methods: &[&str]) -> String {
    let segments = (0..rng.usize(1..4)).map(|_| if rng.u8(..4) == 0 { "*" } else { pick(rng, &WORDS) }).join("/");
    format!("{} /{segments}{}", pick(rng, methods), if rng.bool() { "/**" } else { "" })
}

fn grants(rng: &mut Rng) -> BTreeMap<String, Grant> {
    let read = (0..rng.usize(..4)).map(|_| rule(rng, &METHODS[..2])).collect();
    let write = (0..rng.usize(..4)).map(|_| rule(rng, &METHODS)).collect();
    [("api".to_owned(), Grant { read, write, ..Grant::default() })].into()
}

fn request(rng: &mut Rng, percent_tricky: u8) -> Request {
    let length = rng.usize(1..6);
    let segment = |_| if rng.u8(..100) < percent_tricky { pick(rng, &TRICKS) } else { pick(rng, &WORDS) };
    let path_and_query = format!("/{}", (0..length).map(segment).join("/"));
    Request { endpoint: "api".into(), method: pick(rng, &METHODS).into(), path_and_query, ..Request::default() }
}

fn decide(grants: &Grants, request: &Request, has_operation: bool) -> Option<Effect> {
    grants.authorize("test", &request.check(&[]).ok()?, has_operation).ok()
}

/// An independent implementation of path patterns, as the manual describes them.
fn fits(pattern: &[&str], path: &[&str]) -> bool {
    match (pattern, path) {
        (["**"], _) | ([], []) => true,
        ([first, pattern @ ..], [segment, path @ ..]) => {
            (first == segment || (*first == "*" && !segment.is_empty())) && fits(pattern, path)
        }
        _ => false,
    }
}

fn allows(rules: &[String], method: &str, path: &str) -> bool {
    let patterns = rules.iter().filter_map(|rule| rule.strip_prefix(method)?.strip_prefix(' '));
    patterns.into_iter().any(|pattern| fits(&pattern.split('/').collect_vec(), &path.split('/').collect_vec()))
}

/// The path that a lax server would act on: decoded twice, with its slashes merged and its dots resolved.
fn as_a_server_reads(target: &str) -> String {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let path = decode(&decode(target.split('?').next().unwrap())).replace('\\', "/").replace("..;x", "..");
    let url = Url::parse(&format!("http://host{}", path.replace("//", "/").replace(' ', "%20"))).unwrap();
    assert_eq!(url.host_str(), Some("host"));
    decode(url.path())
}

#[test]
fn a_plain_request_is_allowed_exactly_if_a_live_rule_fits_it() {
    let mut allowed = 0;
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let written = grants(rng);
        let (parsed, Grant { read, write, .. }) = (Grants::parse(&written).unwrap(), &written["api"]);
        for (request, has_operation) in (0..10).map(|_| (request(rng, 0), rng.bool())) {
            let fits = |rules| allows(rules, &request.method, &request.path_and_query);
            let expected =
                (has_operation && fits(write)).then_some(Effect::Write).or(fits(read).then_some(Effect::Read));
            assert_eq!(decide(&parsed, &request, has_operation), expected, "seed {seed}: {request:?}, {written:?}");
            allowed += u64::from(expected.is_some());
        }
    }
    assert!(allowed > SEEDS / 2, "only {allowed} requests were allowed");
}

#[test]
fn whatever_is_allowed_is_still_inside_the_grant_as_a_lax_server_reads_it() {
    let mut tricks_allowed = 0;
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let written = grants(rng);
        let (parsed, Grant { read, write, .. }) = (Grants::parse(&written).unwrap(), &written["api"]);
        for request in (0..10).map(|_| request(rng, 40)) {
            let Some(effect) = decide(&parsed, &request, true) else { continue };
            let (rules, path) = (if effect == Effect::Read { read } else { write }, &request.path_and_query);
            assert!(allows(rules, &request.method, &as_a_server_reads(path)), "seed {seed}: {path}, {written:?}");
            tricks_allowed += u64::from(path.contains(['%', ';', '@']));
        }
    }
    assert!(tricks_allowed > 50, "only {tricks_allowed} unusual requests were allowed");
}

#[test]
fn grants_with_what_they_lack_allow_all_that_was_needed() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let [given, needed] = [grants(rng), grants(rng)].map(|written| Grants::parse(&written).unwrap());
        let pasted = Grants::parse(&given.clone().with(given.lacking(&needed)).written()).unwrap();
        assert_eq!(pasted.lacking(&needed).endpoints().count(), 0, "seed {seed}");
        for (request, has_operation) in (0..10).map(|_| (request(rng, 10), rng.bool())) {
            let [wanted, got] = [&needed, &pasted].map(|grants| decide(grants, &request, has_operation).is_some());
            assert!(got || !wanted, "seed {seed}: {request:?}");
        }
    }
}

#[test]
fn an_aws_request_is_allowed_only_if_every_action_in_it_is_granted() {
    const KEYS: [&str; 6] = ["Action", "action", "%41ction", "Action%20", "Version", "Filter.1.Name"];
    let (grants, mut allowed) = (Grants::parse(&grant("aws/ec2", &["DescribeTags"], &[])).unwrap(), 0);
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut form = || {
            let (length, separator) = (rng.usize(..3), pick(rng, &["&", "&", ";"]));
            let pair = |_| format!("{}={}", pick(rng, &KEYS), pick(rng, &["DescribeTags", "RunInstances"]));
            (0..length).map(pair).join(separator)
        };
        let (query, body) = (form(), form());
        let request = Request {
            endpoint: "aws/ec2".into(),
            method: "POST".into(),
            path_and_query: format!("/?{query}"),
            headers: vec![("content-type".into(), "application/x-www-form-urlencoded".into())],
            body: body.clone().into(),
        };
        if decide(&grants, &request, true).is_some() {
            let sent = format!("{query}&{body}").replace("%41", "a").replace("%20", "").to_lowercase();
            assert!(!sent.contains("action=runinstances"), "seed {seed}: {request:?}");
            allowed += 1;
        }
    }
    assert!(allowed > 50, "only {allowed} requests were allowed");
}
