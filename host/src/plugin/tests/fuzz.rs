//! Nothing that a plugin sends causes a panic or reaches the terminal raw.

use serde_json::{Value, json};

use super::Puppet;
use crate::{
    egress::{Grants, grant_lines},
    fuzzing::{assert_printable, fuzz},
    model::PluginError,
    plugin::{
        bindings::{provider as wit, types},
        listing, needs,
    },
    spec::{PluginSource, Text},
};

#[test]
fn needs() {
    let grant = json!({"read": ["GET /a/*"], "write": ["POST /**"], "headers": ["X-A"], "secrets": {"a": ["POST /a"]}});
    let answer =
        json!({"grants": {"api": grant, "aws/ec2": {"read": ["DescribeInstances"]}}, "privileged": ["config.a"]});
    fuzz(&[answer.to_string()], |input| match needs::parse(&String::from_utf8_lossy(input)) {
        Err(reason) => assert_printable(&reason),
        Ok(needs) if needs.grants.in_words().is_empty() => {}
        Ok(needs) => {
            // The lines that a user is told to paste grant exactly what was asked for.
            let lines = grant_lines(&needs.grants.written());
            lines.lines().for_each(assert_printable);
            let pasted: PluginSource = Text::parse("lines", &lines, ".".as_ref()).unwrap().meaning().unwrap();
            assert_eq!(Grants::parse(&pasted.grants).unwrap().in_words(), needs.grants.in_words());
        }
    });
}

#[test]
fn listings_and_errors() {
    let extra = json!({"instance": "i-1", "balancer": "a", "durationMs": 5, "field": "a[0]", "poolField": "target.a"});
    let sample = json!({"id": "i-1", "text": "some words", "number": 1, "extra": extra});
    fuzz(&[sample.to_string()], |input| {
        let value: Value = serde_json::from_slice(input).unwrap_or_default();
        let text = |key: &str| value[key].as_str().unwrap_or_default().to_owned();
        let (words, extra, number) = (text("text"), value["extra"].to_string(), value["number"].as_u64());
        let (some, size) = (Some(words.clone()), number.unwrap_or(1) as u32);
        let finding = wit::Finding {
            code: words.clone(),
            blocking: false,
            message: words.clone(),
            remedy: some.clone(),
            at_ms: number,
            stray: some.clone(),
            extra: extra.clone(),
        };
        let instance = wit::Instance {
            id: text("id"),
            node: wit::NodeRef::ProviderId(words.clone()),
            zone: some.clone(),
            state: wit::State::Running,
            outdated: some.clone(),
            blocked: some.clone(),
            extra: extra.clone(),
        };
        let group = wit::Group {
            id: text("id"),
            size,
            bounds: wit::Bounds { min: size, max: Some(size) },
            autoscaling: None,
            template: words.clone(),
            stamp: some,
            can: vec![words.clone()],
            instances: vec![instance],
            findings: vec![finding],
            extra: extra.clone(),
        };
        match listing::groups(vec![group]).as_deref() {
            Err(reason) => assert_printable(reason),
            Ok(groups) => {
                let (finding, instance) = (&groups[0].findings[0], &groups[0].instances[0]);
                let optional =
                    [&finding.remedy, &finding.balancer, &instance.zone, &instance.outdated, &instance.blocked];
                let texts = [&finding.code, &finding.message, &groups[0].template]
                    .into_iter()
                    .chain(optional.into_iter().flatten());
                texts.for_each(|text| assert_printable(text));
            }
        }
        let error = PluginError::from(types::Error {
            kind: types::ErrorKind::Other,
            message: words,
            retry_after_ms: number,
            extra,
        });
        assert_printable(&(error.message + &error.pool_field.unwrap_or_default()));
    });
}

#[test]
fn components() {
    let (sandbox, runtime) = (&super::SANDBOX, tokio::runtime::Runtime::new().unwrap());
    let origin = crate::plugin::Origin::builtin("sim").unwrap();
    fuzz(&[Puppet::default().build()], |input| {
        let compiled = crate::plugin::source::Code::new(input.to_vec())
            .and_then(|code| runtime.block_on(sandbox.compile(&origin, code)));
        compiled.err().into_iter().for_each(|error| assert_printable(&error.message));
    });
}
