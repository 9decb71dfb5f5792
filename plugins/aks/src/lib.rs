//! The `aks` plugin. Its code is in `clouds/azure`.

noderoll_sdk::export!(noderoll_azure::Aks: Provider, Discovery);
