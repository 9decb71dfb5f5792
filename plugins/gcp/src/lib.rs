//! The `gcp` plugin. Its code is in `clouds/gcp`.

noderoll_sdk::export!(noderoll_gcp::Gcp: Provider, Discovery);
