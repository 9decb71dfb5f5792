//! The `aws` plugin. Its code is in `clouds/aws`.

noderoll_sdk::export!(noderoll_aws::Aws: Provider, Discovery);
