//! Whether a hosted control plane is that of the cluster in the kubeconfig. It has no nodes that would show it, and every
//! check before its upgrade would otherwise be of another cluster.

use std::net::Ipv4Addr;

use itertools::Itertools;
use url::Url;

use super::report::Report;
use crate::{
    model::{Concern, Finding},
    planner::view::PoolView,
    spec::Version,
};

const REMEDY: &str = "check --context, and the cluster in the provider's config";

pub fn check(view: PoolView, report: &mut Report, server_version: &str) {
    if !(view.is_hosted() && view.awaits_upgrade()) {
        return;
    }
    let message = "the upgrade of a hosted control plane cannot be stopped or rolled back by noderoll";
    report.add(Concern::warning("irreversible", message).remedy("check first that your workloads and add-ons suit it"));

    let findings = view.groups.iter().flat_map(|group| &group.findings).filter(|it| it.code == Finding::API_SERVER);
    let own = findings.filter_map(|it| it.value.as_deref()).collect_vec();
    let url = Url::parse(&report.request.cluster.server).ok();
    let host = url.as_ref().and_then(Url::host_str).unwrap_or_default().to_owned();
    if own.iter().any(|it| it.eq_ignore_ascii_case(&host)) {
        return;
    }
    let is_in_cluster = view.input.intent.own_node.is_some();
    let versions = view.hosted_version().zip(server_version.parse::<Version>().ok());
    if let Some((hosted, server)) = versions.filter(|(hosted, server)| hosted.minors_above(server) != 0) {
        let message = format!("its control plane is at {hosted}, and the API server at {host} is at {server}");
        report.block(Concern::blocker("wrong-cluster", message).remedy(REMEDY));
    } else if let Some(other) = own.iter().find(|it| !is_in_cluster && is_of_the_same_kind(it, &host)) {
        let message = format!("its API server is {other}, and the kubeconfig's is {host}");
        report.block(Concern::blocker("wrong-cluster", message).remedy(REMEDY));
    } else {
        let message = format!("the API server is reached as {host}, so nothing shows that it is this control plane's");
        report.add(Concern::warning("unconfirmed-cluster", message).remedy(REMEDY));
    }
}

/// Whether `host` is an address that the service gives to clusters, and not that of a proxy or a tunnel.
fn is_of_the_same_kind(own: &str, host: &str) -> bool {
    let domain = |name: &str| name.rsplit('.').take(2).join(".").to_lowercase();
    match host.parse::<Ipv4Addr>() {
        Ok(address) => own.parse::<Ipv4Addr>().is_ok() && !address.is_private() && !address.is_loopback(),
        // A load balancer in front of the API server has a name under amazonaws.com too.
        Err(_) => domain(own) == domain(host) && !host.contains(".elb."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_not_taken_for_another_cluster() {
        let eks = "A1.gr7.us-east-1.eks.amazonaws.com";
        let hosts =
            ["b2.yl4.eu-west-1.eks.amazonaws.com", "k8s.elb.us-east-1.amazonaws.com", "teleport.example", "127.0.0.1"];
        assert_eq!(hosts.map(|host| is_of_the_same_kind(eks, host)), [true, false, false, false]);
        let hosts = ["203.0.113.9", "10.0.0.2", "127.0.0.1", "connectgateway.googleapis.com"];
        assert_eq!(hosts.map(|host| is_of_the_same_kind("203.0.113.7", host)), [true, false, false, false]);
    }
}
