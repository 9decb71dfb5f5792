//! The `azure` plugin. Its code is in `clouds/azure`.

noderoll_sdk::export!(noderoll_azure::Azure: Provider, Discovery);
