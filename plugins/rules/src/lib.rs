//! A policy for common rules: maintenance windows, freezes, pod handling and in-flight limits.

mod calendar;
mod in_flight;
mod pods;
#[cfg(test)]
mod tests;
mod time;

use noderoll_sdk::Activity;
use noderoll_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::calendar::{Calendar, Freeze, Window};
use crate::in_flight::Limit;
use crate::pods::PodRule;
use crate::time::Zone;

export!(Rules: Policy);

/// When nodes may go, in what order, and how their pods are treated.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Rules {
    /// For each pod, the first rule that matches decides.
    pods: Vec<PodRule>,
    /// The IANA time zone of `windows` and `freezes`, such as `Europe/Berlin`.
    #[schemars(with = "Option<String>")]
    time_zone: Option<Zone>,
    /// If there are any, a node starts only inside one of them.
    windows: Vec<Window>,
    /// Dates on which no node starts.
    freezes: Vec<Freeze>,
    /// Whether a rollback also waits for `windows` and `freezes`. By default, it does not.
    delay_rollbacks: bool,
    /// Limits on the nodes in flight that share a label's value.
    max_in_flight: Vec<Limit>,
}

impl Rules {
    fn calendar(&self) -> Option<Calendar<'_>> {
        Some(Calendar { zone: self.time_zone.as_ref()?, windows: &self.windows, freezes: &self.freezes })
    }
}

impl Plugin for Rules {
    fn needs(&self, _: &Usage) -> Result<Needs> {
        if self.time_zone.is_none() && !(self.windows.is_empty() && self.freezes.is_empty()) {
            let message = "`windows` and `freezes` need a `timeZone`, such as Europe/Berlin or UTC";
            return Err(Error::invalid_config("timeZone", message));
        }
        validate_each("pods", &self.pods, PodRule::validate)?;
        validate_each("windows", &self.windows, Window::validate)?;
        validate_each("freezes", &self.freezes, Freeze::validate)?;
        validate_each("maxInFlight", &self.max_in_flight, Limit::validate)?;
        Ok(Needs::new().summary(self.calendar().and_then(|calendar| calendar.summary())))
    }
}

fn validate_each<T>(field: &str, items: &[T], validate: fn(&T) -> Result<(), &'static str>) -> Result<()> {
    items.iter().enumerate().try_for_each(|(index, item)| {
        validate(item).map_err(|message| Error::invalid_config(format!("{field}[{index}]"), message))
    })
}

impl Policy for Rules {
    fn rank(&self, context: &Context) -> Result<i32> {
        Ok(context.pods.iter().filter_map(|pod| pods::node_order(&self.pods, pod)).max().unwrap_or(0))
    }

    /// Admits a node if the calendar and the in-flight limits allow it. A rollback skips the calendar by default, but
    /// never `maxInFlight`, which protects workloads in both directions.
    fn admit(&self, context: &Context) -> Result<Verdict> {
        let follows_calendar = context.activity != Activity::Rollback || self.delay_rollbacks;
        let closed = self.calendar().filter(|_| follows_calendar).and_then(|calendar| calendar.wait(context.now));
        let wait = closed.or_else(|| self.max_in_flight.iter().find_map(|limit| limit.wait(context)));
        Ok(wait.map_or(Verdict::Pass, Verdict::Wait))
    }

    fn rule(&self, context: &Context) -> Result<Vec<Ruling>> {
        Ok(context.pods.iter().filter_map(|pod| pods::ruling(&self.pods, pod)).collect())
    }
}
