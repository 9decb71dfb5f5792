//! The `gke` plugin. Its code is in `clouds/gcp`.

noderoll_sdk::export!(noderoll_gcp::Gke: Provider, Discovery);
