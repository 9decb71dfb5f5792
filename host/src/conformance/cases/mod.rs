//! Tests a policy, validator or hook against the cases in a file, with no cluster and no network.

mod answer;
mod context;
mod error;
mod file;
mod replies;

use std::sync::Arc;

use serde_json::json;
use uuid::Uuid;

use self::{
    answer::Answer,
    error::InputError,
    file::{Case, Document, Expect, Rulings},
    replies::Replies,
};
use super::{Check, Outcome, Reporter};
use crate::{
    egress::{Egress, Interceptor},
    model::{Context, HookEvent, Operation, PluginRole, Progress},
    plugin::{BindError, Configured, Need, Origin, Sandbox},
    ports::{Clock, Fence, Hook, Policy, Validator},
    spec::{SpecError, Text, check_endpoints},
};

/// The most calls of a hook in one case. It is called again whenever it returns `pending` with a new memo.
const MAX_CALLS: usize = 20;

/// The validated cases of one file, each with its configured plugin.
pub struct Cases {
    plugin: String,
    prepared: Vec<PreparedCase>,
}

struct PreparedCase {
    case: Case,
    context: Context,
    replies: Arc<Replies>,
    plugin: Configured,
}

impl Cases {
    /// `onward` gets the requests that no case's `replies` answer. Without it, such a request fails its case.
    pub async fn prepare(
        text: &Text,
        sandbox: &Sandbox,
        onward: Option<Arc<dyn Interceptor>>,
    ) -> Result<Self, SpecError> {
        let Document { plugin: name, config, mut endpoints, cases, .. } = text.meaning()?;
        check_endpoints(text, &mut endpoints)?;
        if cases.is_empty() {
            return Err(text.error_at(
                "cases",
                "there is no case",
                Some("add one with a `name` and an `expect`".into()),
            ));
        }
        let origin = name.parse::<Origin>().map_err(|why| text.error_at("plugin", why, None))?.within(&text.dir);
        let located = |error: BindError| text.error_at(error.field.trim_start_matches('.'), error.message, error.hint);
        let loaded = sandbox.open(&origin, &name).await.map_err(|flaw| located(flaw.at("plugin".into(), &origin)))?;
        let mut prepared = Vec::new();
        for (index, case) in cases.into_iter().enumerate() {
            let field = format!("cases[{index}]");
            let input_error = |it: InputError| text.error_at(&format!("{field}.{}", it.field), it.message, None);
            let (role, context) =
                (role(&case).map_err(input_error)?, context::context(&case, &text.dir).map_err(input_error)?);
            let replies = Arc::new(Replies::new(&case.replies, onward.is_some()).map_err(input_error)?);
            let egress = Egress::new(&endpoints, Fence::open(Clock::System)).with_interceptor(replies.clone());
            let egress = onward.iter().cloned().fold(egress, Egress::with_interceptor);
            let field = if case.config.is_some() { &field } else { "" };
            let config = &case.config.clone().or(config.clone()).unwrap_or(json!({}));
            let need = Need { field, role, config, pool: None };
            let plugin = loaded.configure(&need, egress).await.map_err(located)?;
            prepared.push(PreparedCase { case, context, replies, plugin });
        }
        Ok(Self { plugin: name, prepared })
    }

    pub async fn run(&self, reporter: Reporter<'_>) {
        for test in &self.prepared {
            let outcome = Outcome::from(&test.run().await);
            reporter(Check { subject: format!("plugin {}", self.plugin), name: test.case.name.clone(), outcome });
        }
    }
}

/// Infers the role to test from the functions that the case's `expect` names.
fn role(Case { expect, event, .. }: &Case) -> Result<PluginRole, InputError> {
    let of_a_policy = expect.rank.is_some() || expect.admit.is_some() || expect.rule.is_some();
    match (of_a_policy, &expect.check, &expect.on_event) {
        (true, None, None) => Ok(PluginRole::Policy),
        (false, Some(_), None) => Ok(PluginRole::Validator),
        (false, None, Some(_)) if event.is_some() => Ok(PluginRole::Hook),
        (false, None, Some(_)) => {
            Err(InputError::new("event", "a hook's case needs an `event`, such as `before-drain`"))
        }
        _ => Err(InputError::new(
            "expect",
            "expect the answers of one role: `rank`, `admit` or `rule` of a policy, a validator's `check`, or a hook's \
             `onEvent`",
        )),
    }
}

impl PreparedCase {
    async fn run(&self) -> Result<(), String> {
        let outcome = self.ask().await;
        let log = self.replies.log();
        if let Some(request) = log.unanswered.first() {
            return Err(format!("it sent {request}, which none of the case's `replies` answers"));
        }
        outcome?;
        match &self.case.expect.requests {
            Some(expected) if *expected != log.sent => Err(format!("it sent {:?}, and not {expected:?}", log.sent)),
            _ => Ok(()),
        }
    }

    async fn ask(&self) -> Result<(), String> {
        let (Expect { rank, admit, rule, check, on_event, .. }, plugin) = (&self.case.expect, &self.plugin);
        if let Some(expected) = rank {
            compare("`rank`", &Answer::of(plugin.rank(&self.context).await), expected)?;
        }
        if let Some(expected) = admit {
            compare("`admit`", &Answer::of(plugin.admit(&self.context).await), expected)?;
        }
        if let Some(expected) = rule {
            self.compare_rulings(expected).await?;
        }
        if let Some(expected) = check {
            compare("`check`", &Answer::of(plugin.check(&self.context).await), expected)?;
        }
        match on_event {
            Some(expected) => compare("`on-event`", &self.call_hook().await, expected),
            None => Ok(()),
        }
    }

    /// Compares each pod's ruling with the expected one. A pod that the case does not name must get no ruling.
    async fn compare_rulings(&self, expected: &Rulings) -> Result<(), String> {
        let pods = &self.context.pods;
        if let Some(name) = expected.keys().find(|name| pods.iter().all(|pod| pod.name() != **name)) {
            return Err(format!("the node has no pod `{name}`; write NAMESPACE/NAME, and mind its `spec.nodeName`"));
        }
        let (rulings, none) = (self.plugin.rule(&self.context).await, Answer::new("none", ""));
        for pod in pods {
            let ruling = rulings.as_ref().map(|all| all.iter().find(|ruling| ruling.pod == pod.metadata.uid));
            let answer = ruling.map_or_else(|error| error.clone().into(), |it| it.map_or(none.clone(), Answer::from));
            let name = pod.name();
            compare(&format!("`rule`, for {name},"), &answer, expected.get(&name).unwrap_or(&none))?;
        }
        rulings.map(drop).or_else(|error| if pods.is_empty() { Err(format!("`rule` failed: {error}")) } else { Ok(()) })
    }

    async fn call_hook(&self) -> Answer {
        let Some(point) = self.case.event.filter(|point| self.plugin.wants(*point)) else {
            return Answer::new("none", "");
        };
        let message = self.case.message.clone().unwrap_or_else(|| self.case.name.clone());
        let event = HookEvent { point, message, context: self.context.clone(), overview: None };
        let mut operation = Operation::new(Uuid::new_v4());
        for _ in 1..MAX_CALLS {
            match self.plugin.on_event(&event, &operation).await {
                Ok(Progress::Pending { memo: memo @ Some(_), .. }) if memo != operation.memo => operation.memo = memo,
                outcome => return Answer::of(outcome),
            }
        }
        Answer::of(self.plugin.on_event(&event, &operation).await)
    }
}

fn compare(function: &str, answer: &Answer, expected: &Answer) -> Result<(), String> {
    if answer.matches_expected(expected) {
        Ok(())
    } else {
        Err(format!("{function} answered {answer}, and not {expected}"))
    }
}
