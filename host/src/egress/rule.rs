//! One line of a grant, and the requests that it matches.

use std::fmt;

use bytes::Bytes;
use http::Method;

use super::{
    aws,
    syntax::{self, quoted},
};

const MAX_RULE: usize = 1 << 10;

/// The part of a request that rules match on: an AWS action, or a method and path.
#[derive(Debug, derive_more::Display)]
pub enum Subject {
    Action(String),
    #[display("{method} {path}")]
    Path {
        method: Method,
        path: String,
        segments: Vec<String>,
    },
}

#[derive(Clone, Debug)]
pub enum Rule {
    Action(String),
    Path(PathRule),
}

#[derive(Clone, Debug)]
pub struct PathRule {
    method: Method,
    text: String,
    /// The pattern's path segments. `None` stands for `*`.
    segments: Vec<Option<String>>,
    /// Whether the pattern ends in `/**`, and so also matches longer paths.
    is_prefix: bool,
}

impl Subject {
    pub fn of(endpoint: &str, request: &http::Request<Bytes>) -> Result<Self, String> {
        let (method, path) = (request.method().clone(), request.uri().path().to_owned());
        let segments = syntax::segments(&path)?;
        match aws::Service::named(endpoint)? {
            Some(_) if segments.is_empty() => aws::action_of(request).map(Self::Action),
            Some(_) => aws::check_rest_request(request).map(|()| Self::Path { method, path, segments }),
            None => Ok(Self::Path { method, path, segments }),
        }
    }
}

impl Rule {
    pub fn parse(endpoint: &str, text: &str) -> Result<Self, String> {
        let is_aws = aws::Service::named(endpoint)?.is_some();
        match if is_aws && !text.contains(' ') { Self::action(text) } else { Self::path(text) }? {
            Self::Path(rule) if is_aws && rule.text == "/" => {
                Err("on AWS a request to `/` is granted by its action, such as DescribeInstances".to_owned())
            }
            rule => Ok(rule),
        }
    }

    fn action(text: &str) -> Result<Self, String> {
        if !aws::is_action_name(text) {
            return Err(format!("{} is not the name of an AWS action, such as DescribeInstances", quoted(text)));
        }
        Ok(Self::Action(text.to_owned()))
    }

    fn path(text: &str) -> Result<Self, String> {
        let parsed = match text.split_whitespace().collect::<Vec<_>>()[..] {
            [method, pattern] if text.len() <= MAX_RULE => PathRule::parse(method, pattern),
            _ => Err("it must be a method and a path, such as \"GET /v1/items/**\"".to_owned()),
        };
        parsed.map(Self::Path).map_err(|reason| format!("{} is not a rule: {reason}", quoted(text)))
    }

    pub fn matches(&self, subject: &Subject) -> bool {
        match (self, subject) {
            (Self::Action(granted), Subject::Action(action)) => granted == action,
            (Self::Path(rule), Subject::Path { method, segments, .. }) => {
                rule.method == method && rule.matches_segments(segments.iter().map(|segment| Some(segment.as_str())))
            }
            _ => false,
        }
    }

    /// Whether this rule matches every request that the other does.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Action(granted), Self::Action(action)) => granted == action,
            (Self::Path(rule), Self::Path(other)) => {
                let segments = other.segments.iter().map(Option::as_deref);
                rule.method == other.method && (rule.is_prefix || !other.is_prefix) && rule.matches_segments(segments)
            }
            _ => false,
        }
    }

    pub fn always_writes(&self) -> bool {
        matches!(self, Self::Path(rule) if !rule.method.is_safe() && rule.method != Method::POST)
    }

    pub fn looks_like_a_read(&self) -> bool {
        match self {
            Self::Action(action) => ["Describe", "Get", "List"].iter().any(|verb| action.starts_with(verb)),
            Self::Path(rule) => rule.method.is_safe(),
        }
    }
}

impl PathRule {
    fn parse(method: &str, pattern: &str) -> Result<Self, String> {
        if pattern.contains('?') || !pattern.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("its path must be percent-encoded, and have no query".to_owned());
        }
        let mut segments = syntax::segments(pattern)?;
        let is_prefix = segments.pop_if(|last| last == "**").is_some();
        if segments.iter().any(|segment| segment.contains('*') && segment != "*") {
            return Err("`*` must be a whole segment, and `**` the last one".to_owned());
        }
        let segments = segments.into_iter().map(|segment| (segment != "*").then_some(segment)).collect();
        Ok(Self { method: syntax::method(method)?, text: pattern.to_owned(), segments, is_prefix })
    }

    fn matches_segments<'a>(&self, mut path: impl Iterator<Item = Option<&'a str>>) -> bool {
        let matches_next = |pattern: &Option<String>| match (pattern, path.next()) {
            (_, None) => false,
            (None, Some(segment)) => segment != Some(""),
            (Some(literal), Some(segment)) => segment == Some(literal),
        };
        self.segments.iter().all(matches_next) && (self.is_prefix || path.next().is_none())
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Action(action) => f.write_str(action),
            Self::Path(rule) => write!(f, "{} {}", rule.method, rule.text),
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn matches(rule: &str, path: &str) -> bool {
        let segments = syntax::segments(path).unwrap();
        Rule::path(rule).unwrap().matches(&Subject::Path { method: Method::GET, path: path.to_owned(), segments })
    }

    #[test]
    fn a_star_is_one_segment_and_two_stars_are_any_number() {
        for (rule, path, expected) in [
            ("GET /", "/", true),
            ("GET /", "/a", false),
            ("GET /**", "/", true),
            ("GET /a/**", "/a", true),
            ("GET /a/**", "/a/b/c/", true),
            ("GET /a/**", "/ab", false),
            ("GET /a/*", "/a/b", true),
            ("GET /a/*", "/a/", false),
            ("GET /a/*", "/a", false),
            ("GET /a/*", "/a/b/c", false),
            ("GET /a/*/c", "/a/b/d", false),
            ("GET /a", "/a/", false),
            ("GET /a", "/A", false),
            ("GET /a:b", "/a%3Ab", true),
            ("GET /a", "/*", false),
            ("POST /a", "/a", false),
        ] {
            assert_eq!(matches(rule, path), expected, "{rule} on {path}");
        }
    }

    #[test]
    fn malformed_rules_are_refused() {
        for rule in ["", "GET", "/a", "get /a", "GET a", "GET /a b", "GET /**/a", "GET /a*", "GET /a?b", "GET /../a"] {
            assert!(Rule::path(rule).is_err(), "{rule}");
        }
        for action in ["", "Describe*", "POST /", "ec2:RunInstances"] {
            assert!(Rule::action(action).is_err(), "{action}");
        }
    }

    #[test]
    fn a_rule_covers_another_exactly_when_it_matches_all_that_the_other_does() {
        let words = |alphabet: [&'static str; 3], longest: usize| {
            let of_length = move |length| itertools::repeat_n(alphabet, length).multi_cartesian_product();
            (0..=longest).flat_map(of_length).map(|segments| segments.iter().map(|s| format!("/{s}")).join(""))
        };
        let rooted = |path: String| if path.is_empty() { "/".to_owned() } else { path };
        let paths = words(["a", "b", "c"], 3).map(rooted).collect_vec();
        let patterns = words(["a", "b", "*"], 2).flat_map(|path| [format!("{path}/**"), rooted(path)]);
        let rules = patterns.map(|pattern| format!("GET {pattern}")).collect_vec();
        for (wide, narrow) in rules.iter().cartesian_product(&rules) {
            let expected = paths.iter().all(|path| !matches(narrow, path) || matches(wide, path));
            let covers = Rule::path(wide).unwrap().covers(&Rule::path(narrow).unwrap());
            assert_eq!(covers, expected, "{wide} over {narrow}");
        }
    }
}
