//! A fake AWS that keeps groups at their desired size, scales in, paginates, serves stale reads and injects faults.

mod account;
mod autoscaling;
mod balancing;
mod ec2;
mod launching;
mod lifecycle;
mod protection;
mod wire;

use noderoll_sdk::Timestamp;
use noderoll_sdk::http::{Request, Response};
use noderoll_sdk::prelude::*;
use noderoll_sdk::testing::reply;

pub use self::account::{Account, Activity, Asg, Member, Override, Source, Spec};
pub use self::balancing::{Balancer, Health};
pub use self::wire::Settings;
use self::wire::{ApiError, Form};

/// A fault to inject into one request.
pub enum InjectedFault {
    /// The request is rejected with this status, code and message.
    Refused(u16, &'static str, &'static str),
    /// The request takes effect, but no response arrives.
    ReplyLost,
    /// A proxy responds instead of AWS, with this status and body.
    Proxy(u16, &'static str),
    /// Only the first part of the response arrives.
    Truncated,
}

impl InjectedFault {
    pub const THROTTLED: Self = Self::Refused(400, "Throttling", "Rate exceeded");
    pub const DENIED: Self = Self::Refused(403, "AccessDenied", "User: ops is not authorized to perform this");
}

/// The fake AWS endpoints. Each request advances the clock by one second.
pub struct Cloud {
    pub account: Account,
    /// How many seconds reads lag behind writes.
    pub lag: usize,
    /// Whether every third request sees the present, so that a read may be older than the one before it.
    pub lags_unevenly: bool,
    /// The actions that IAM denies.
    pub denied: Vec<&'static str>,
    /// The maximum number of items on a page, whatever the request asks for.
    pub page_size: usize,
    /// Whether each list starts with a page that has a token and no items.
    pub empty_first_page: bool,
    /// Every action received.
    pub actions: Vec<String>,
    history: Vec<Account>,
    faults: Vec<(&'static str, usize, InjectedFault)>,
}

impl Cloud {
    pub fn new(account: Account) -> Self {
        let (denied, actions, history, faults) = Default::default();
        Self {
            account,
            lag: 0,
            lags_unevenly: false,
            denied,
            page_size: 1000,
            empty_first_page: false,
            actions,
            history,
            faults,
        }
    }

    /// Injects `fault` into the `nth` request from now, counted from 0, whose action starts with `prefix`.
    pub fn inject_fault(&mut self, prefix: &'static str, nth: usize, fault: InjectedFault) {
        self.faults.push((prefix, self.seen(prefix) + nth + 1, fault));
    }

    pub fn advance_time(&mut self, seconds: u64) {
        for _ in 0..seconds {
            if self.lag > 0 {
                self.history.push(self.account.clone());
            }
            self.account.tick();
        }
    }

    pub fn answer(&mut self, service: &str, request: &Request) -> Result<Response> {
        self.advance_time(1);
        let form = Form::of(request, self.page_size, self.empty_first_page);
        let action = form.get("Action").to_owned();
        self.actions.push(action.clone());
        let due = self.faults.iter().position(|(prefix, count, _)| self.seen(prefix) == *count);
        let fault = due.map(|index| self.faults.remove(index).2);
        let outcome = match fault {
            Some(InjectedFault::Proxy(status, body)) => return reply(status, body),
            Some(InjectedFault::Refused(status, code, message)) => {
                Err(ApiError { status, code, message: message.into() })
            }
            _ if self.denied.contains(&action.as_str()) => {
                let message = format!("User: ops is not authorized to perform: {service}:{action}");
                Err(ApiError { status: 403, code: "AccessDenied", message })
            }
            _ => self.perform(service, &form),
        };
        let (status, body) = wire::envelope(service, &action, outcome);
        match fault {
            Some(InjectedFault::ReplyLost) => Err(Error::new(ErrorKind::Unavailable, "the connection was reset")),
            Some(InjectedFault::Truncated) => {
                reply(status, &body[..body.find("</member>").unwrap() + "</member>".len()])
            }
            _ => Ok(Response { headers: vec![("date".into(), self.date())], ..reply(status, body)? }),
        }
    }

    fn date(&self) -> String {
        let now = Timestamp::from_second(autoscaling::EPOCH + self.account.clock as i64).unwrap();
        now.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string()
    }

    fn seen(&self, prefix: &str) -> usize {
        self.actions.iter().filter(|action| action.starts_with(prefix)).count()
    }

    fn perform(&mut self, service: &str, form: &Form) -> Result<String, ApiError> {
        let lag = if self.lags_unevenly && self.actions.len().is_multiple_of(3) { 0 } else { self.lag };
        let then = self.history.len().saturating_sub(lag);
        let stale = self.history.get_mut(then).filter(|_| form.get("Action").starts_with("Describe"));
        let account = stale.unwrap_or(&mut self.account);
        match (service, form.get("Version")) {
            ("autoscaling", "2011-01-01") => autoscaling::perform(account, form),
            ("ec2", "2016-11-15") => ec2::perform(account, form),
            ("elasticloadbalancing", "2015-12-01") => balancing::on_target_group(account, form),
            ("elasticloadbalancing", "2012-06-01") => balancing::on_classic(account, form),
            other => panic!("no such API: {other:?}"),
        }
    }
}
