//! What pods request and nodes offer, counted as the scheduler counts it.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Labels, Shareable};

/// Thousandths of each resource, by its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Labels")]
pub struct Resources(BTreeMap<String, i64>);

/// A container, as far as the scheduler is concerned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Container {
    pub resources: Requirements,
    /// `Always` makes an init container a sidecar.
    pub restart_policy: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub requests: Resources,
}

impl Shareable for Resources {
    const EMPTY: &'static Self = &Self(BTreeMap::new());
}

impl Shareable for Requirements {
    const EMPTY: &'static Self = &Self { requests: Resources(BTreeMap::new()) };
}

impl Resources {
    /// Returns the one unit of a node's `pods` resource that every pod uses.
    pub fn one_pod() -> Self {
        Self([("pods".to_owned(), 1000)].into())
    }

    /// What a pod's containers need at once: the init containers run one by one, and sidecars stay.
    pub fn of_containers(init: &[Container], main: &[Container]) -> Self {
        let (mut running, mut peak) = (Self::default(), Self::default());
        for container in init {
            let mut now = running.clone();
            now.add(&container.resources.requests);
            peak.raise_to(&now);
            if container.restart_policy == "Always" {
                running = now;
            }
        }
        main.iter().for_each(|container| running.add(&container.resources.requests));
        running.raise_to(&peak);
        running
    }

    pub fn add(&mut self, more: &Self) {
        self.combine(more, i64::saturating_add);
    }

    pub fn subtract(&mut self, less: &Self) {
        self.combine(less, i64::saturating_sub);
    }

    pub fn raise_to(&mut self, floor: &Self) {
        self.combine(floor, i64::max);
    }

    /// Returns the names of the resources of which `wanted` has more.
    pub fn lacks<'w>(&self, wanted: &'w Self) -> impl Iterator<Item = &'w str> {
        let short = wanted.0.iter().filter(|(name, amount)| **amount > self.get(name).max(0));
        short.map(|(name, _)| name.as_str())
    }

    /// Returns the names of its extended resources. These have a domain, as in `nvidia.com/gpu`.
    pub fn extended(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|name| name.contains('/'))
    }

    pub fn get(&self, name: &str) -> i64 {
        self.0.get(name).copied().unwrap_or_default()
    }

    fn combine(&mut self, other: &Self, by: fn(i64, i64) -> i64) {
        for (name, amount) in &other.0 {
            match self.0.get_mut(name) {
                Some(own) => *own = by(*own, *amount),
                None => drop(self.0.insert(name.clone(), by(0, *amount))),
            }
        }
    }
}

impl From<Labels> for Resources {
    fn from(quantities: Labels) -> Self {
        Self(quantities.into_iter().filter_map(|(name, text)| Some((name, thousandths(&text)?))).collect())
    }
}

/// Reads a Kubernetes quantity, such as `900m`, `1.5Gi` or `1e3`.
fn thousandths(quantity: &str) -> Option<i64> {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let power = |prefixes: &str, prefix: &str| prefixes.find(prefix).filter(|_| prefix.len() == 1).map(|at| at as i32);
    let unit = match &quantity[number.len()..] {
        "" => 1000.0,
        suffix if let Some(prefix) = suffix.strip_suffix('i') => 1000.0 * 1024_f64.powi(power("_KMGTPE", prefix)?),
        suffix => 1000_f64.powi(power("num_kMGTPE", suffix)? - 2),
    };
    Some((number.parse::<f64>().ok()? * unit).round() as i64)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_are_read_in_every_notation() {
        let read = ["900m", "2", "1.5Ki", "1k", "1e3", "3M", "2000u", "1Ei", "", "1Xi", "lots"].map(thousandths);

        let amounts = [900, 2000, 1_536_000, 1_000_000, 1_000_000, 3_000_000_000, 2, i64::MAX].map(Some);
        assert_eq!(read[..8], amounts);
        assert_eq!(read[8..], [None; 3]);
    }

    #[test]
    fn a_sidecar_adds_to_all_that_starts_after_it() {
        let container = |cpu: &str, restart: &str| -> Container {
            serde_json::from_value(json!({"resources": {"requests": {"cpu": cpu}}, "restartPolicy": restart})).unwrap()
        };
        let cpu =
            |init: &[Container]| Resources::of_containers(init, &[container("1", ""), container("1", "")]).get("cpu");

        assert_eq!(cpu(&[container("1500m", "")]), 2000);
        assert_eq!(cpu(&[container("500m", "Always")]), 2500);
        assert_eq!(cpu(&[container("500m", "Always"), container("3", "")]), 3500);
        assert_eq!(cpu(&[container("3", ""), container("500m", "Always")]), 3000);
    }
}
