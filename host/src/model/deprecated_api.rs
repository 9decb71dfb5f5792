//! The deprecated APIs that an API server has been asked for, from its own metric.

use crate::spec::{Version, printable};

const METRIC: &str = "apiserver_requested_deprecated_apis{";

#[derive(Clone, Debug, PartialEq)]
pub struct DeprecatedApi {
    /// Such as `batch/v1beta1 cronjobs`.
    pub name: String,
    pub removed_in: Version,
}

impl DeprecatedApi {
    /// Reads the text of `/metrics`. An API whose removal is not planned is left out.
    pub fn all_in(metrics: &str) -> Vec<Self> {
        let series = metrics.lines().filter_map(|line| line.strip_prefix(METRIC)?.split_once("} "));
        series.filter(|(_, value)| *value != "0").filter_map(|(labels, _)| Self::of(labels)).collect()
    }

    /// The values are names of Kubernetes, and so have no commas or quotes.
    fn of(labels: &str) -> Option<Self> {
        let label =
            |key: &str| labels.split(',').find_map(|it| it.strip_prefix(key)?.strip_prefix("=\"")?.strip_suffix('"'));
        let name = format!("{}/{} {}", label("group")?, label("version")?, label("resource")?);
        let removed_in = format!("v{}", label("removed_release")?).parse().ok()?;
        Some(Self { name: printable(name.trim_start_matches('/'), 200), removed_in })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_apis_with_a_removal_are_read() {
        let metrics = r#"# TYPE apiserver_requested_deprecated_apis gauge
apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="batch",removed_release="1.25",resource="cronjobs",subresource="status",version="v1beta1"} 1
apiserver_request_total{group="batch",removed_release="1.25",resource="jobs",version="v1"} 1"#;

        let found = DeprecatedApi::all_in(metrics);

        assert_eq!(
            found,
            [DeprecatedApi { name: "batch/v1beta1 cronjobs".into(), removed_in: "v1.25".parse().unwrap() }]
        );
    }
}
