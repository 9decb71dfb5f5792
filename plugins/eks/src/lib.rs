//! The `eks` plugin. Its code is in `clouds/aws`.

noderoll_sdk::export!(noderoll_aws::Eks: Provider, Discovery);
