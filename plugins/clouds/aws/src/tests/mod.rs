mod automation;
mod bounds;
mod config;
mod create;
mod delete;
mod fake;
mod findings;
mod hold;
mod hooks;
mod launch;
mod listing;
mod managers;
mod outdated;
mod ownership;
mod preflight;
mod protection;
mod protocol;
mod remove;
mod resize;
mod target;
mod traffic;

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Group, Pool};
use noderoll_sdk::testing::{CLUSTER_ID, FakeHost, json, operation};
use serde_json::Value;

use self::fake::{Account, Asg, Cloud, InjectedFault, Settings, Source};
use crate::Aws;

const WORKERS: &str = "workers";
const REVISION: &str = "0123456789";
/// The group that a swap creates.
const NEW: &str = "workers-0123456789-d601ec7b";
const OWNED: (&str, &str) = ("noderoll.dev/owner", "test/workers");
const STAMPED: (&str, &str) = ("noderoll.dev/revision", REVISION);
const THIS_CLUSTER: (&str, &str) = ("noderoll.dev/cluster", CLUSTER_ID);
const OTHER_CLUSTER: (&str, &str) = ("noderoll.dev/cluster", "another");

/// A test fixture: the plugin, a fake host and a fake AWS account.
struct Rig {
    host: FakeHost<Aws>,
    cloud: Rc<RefCell<Cloud>>,
}

impl Rig {
    /// The group `workers`, with the instances `i-1` to `i-SIZE` from version 1 of the template `web`.
    fn new(size: u32) -> Self {
        Self::launching(size, Source::template("web", "1"))
    }

    fn launching(size: u32, source: Source) -> Self {
        let mut account = Account::default();
        account.add_version("web", "ami-1");
        account.add_group(WORKERS, size, source);
        Self::of(account)
    }

    fn of(account: Account) -> Self {
        Self::with_host(FakeHost::new(Role::Provider, json!({"region": "eu-west-1", "groups": [WORKERS]})), account)
    }

    /// Like `new`, for a pool with these fields. The template also has a version 2.
    fn for_pool(size: u32, pool: Value) -> Self {
        Self::with_config(json!({"region": "eu-west-1", "groups": [WORKERS]}), size, pool)
    }

    fn with_config(config: Value, size: u32, pool: Value) -> Self {
        let mut account = Self::new(size).account().clone();
        account.add_version("web", "ami-2");
        Self::with_host(FakeHost::for_pool(config, pool), account)
    }

    /// A pool whose target is version 2 of the template.
    fn with_target(size: u32, strategy: &str) -> Self {
        Self::for_pool(size, pool_with_target(strategy)).resolved()
    }

    fn resolved(mut self) -> Self {
        self.host.resolve(REVISION).unwrap();
        self
    }

    fn with_host(host: Result<FakeHost<Aws>>, account: Account) -> Self {
        let (host, cloud) = (host.unwrap(), Rc::new(RefCell::new(Cloud::new(account))));
        for service in ["autoscaling", "ec2", "elasticloadbalancing"] {
            let cloud = Rc::clone(&cloud);
            host.serve(&format!("aws/{service}/eu-west-1"), move |request| cloud.borrow_mut().answer(service, request));
        }
        Self { host, cloud }
    }

    fn cloud(&self) -> RefMut<'_, Cloud> {
        self.cloud.borrow_mut()
    }

    fn account(&self) -> RefMut<'_, Account> {
        RefMut::map(self.cloud(), |cloud| &mut cloud.account)
    }

    fn workers(&self) -> RefMut<'_, Asg> {
        RefMut::map(self.account(), |account| &mut account.groups[0])
    }

    fn group(&self, name: &str) -> RefMut<'_, Asg> {
        RefMut::map(self.account(), |account| account.groups.iter_mut().find(|group| group.name == name).unwrap())
    }

    /// Adds an empty group that launches from version 2.
    fn add_group(&self, name: &str, tags: &[(&'static str, &'static str)]) {
        self.account().add_group(name, 0, Source::template("web", "2")).tags = tags.to_vec();
    }

    fn ids(&self) -> Vec<String> {
        self.list().unwrap().into_iter().map(|group| group.id).collect()
    }

    fn list(&self) -> Result<Vec<Group>> {
        self.host.call(|aws| aws.list_groups(self.host.pool()))
    }

    fn listed(&self) -> Group {
        self.list().unwrap().remove(0)
    }

    /// The first group's findings, without the request for protection that nearly every group has.
    fn findings(&self) -> Vec<Finding> {
        self.listed().findings.into_iter().filter(|finding| finding.code != "needs-protection").collect()
    }

    /// Returns the problems, and not how the templates differ.
    fn preflight(&self) -> Result<Vec<Finding>> {
        let findings = self.host.call(|aws| aws.preflight(self.host.pool()))?;
        Ok(findings.into_iter().filter(|finding| finding.code != "difference").collect())
    }

    /// Makes one call, and advances the clock by the wait that it returns.
    fn step(&self, op: &mut Operation, write: impl Write) -> Result<Progress> {
        let progress = self.host.step(op, |aws, op| write(aws, self.host.pool(), op))?;
        if let Progress::Pending { wait, .. } = &progress {
            self.cloud().advance_time(wait.retry_after.as_secs());
        }
        Ok(progress)
    }

    /// Repeats an operation until it is done or refused, as the host does.
    fn finish(&self, op: &mut Operation, write: impl Write) -> Result<()> {
        for _ in 0..500 {
            match self.step(op, &write) {
                Ok(Progress::Done) => return Ok(()),
                Err(error) if !matches!(error.kind, ErrorKind::Throttled | ErrorKind::Unavailable) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        panic!("the operation never ends");
    }

    fn run(&self, write: impl Write) -> Result<()> {
        self.finish(&mut operation(), write)
    }

    fn count(&self, action: &str) -> usize {
        self.cloud().actions.iter().filter(|seen| *seen == action).count()
    }

    fn writes(&self) -> Vec<String> {
        self.cloud().actions.iter().filter(|action| !action.starts_with("Describe")).cloned().collect()
    }
}

trait Write: Fn(&Aws, &Pool, &Operation) -> Result<Progress> {}
impl<F: Fn(&Aws, &Pool, &Operation) -> Result<Progress>> Write for F {}

fn pool_with_target(strategy: &str) -> Value {
    json!({"strategy": strategy, "target": {"launchTemplate": {"name": "web", "version": 2}}})
}

fn settings_of(pairs: &[(&str, &str)]) -> Settings {
    pairs.iter().map(|(path, value)| (path.to_string(), value.to_string())).collect()
}

/// The code of each finding, and whether it blocks.
fn summary(findings: &[Finding]) -> Vec<(&str, bool)> {
    findings.iter().map(|finding| (finding.code.as_str(), finding.blocking)).collect()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind == kind && error.message.contains(words), "expected {kind:?} with `{words}`, got {error:?}");
}
