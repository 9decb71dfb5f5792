//! The probes and the metrics, over HTTP.

use std::{future::ready, sync::Arc};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use tokio::net::TcpListener;

use super::{Election, Operator};

/// A replica that stands by is ready too, or no drain would let the leader go.
pub fn serve(listener: TcpListener, operator: Arc<Operator>, election: Election) {
    let contact = election.clone();
    let readiness = move || {
        ready(match contact.is_in_contact() {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "it has not seen the leader's Lease lately\n"),
        })
    };
    let metrics = move || ready(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], operator.metrics.text(election.leads())));
    let routes =
        Router::new().route("/healthz", get("ok\n")).route("/readyz", get(readiness)).route("/metrics", get(metrics));
    listener.local_addr().iter().for_each(|address| tracing::info!(%address, "listening"));
    tokio::spawn(axum::serve(listener, routes).into_future());
}
