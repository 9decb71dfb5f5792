//! Checking that what a target names exists. A group whose template names something missing can neither grow nor heal.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Finding;

use crate::api::Api;
use crate::target::{Reference, Target};

/// Returns the grant rules for the check.
pub fn rules(api: Api<'_>, target: &Target) -> Vec<String> {
    let of_template = |Reference { api_group, name, .. }: &Reference| {
        ["".to_owned(), "/*".to_owned(), format!("/*/namespaces/{}/*/{name}", api.namespace)]
            .map(|rest| format!("GET /apis/{api_group}{rest}"))
    };
    let of_secret = secret(target).map(|name| format!("GET {}", secret_path(api, name)));
    templates(target).flat_map(of_template).chain(of_secret).collect()
}

pub fn missing(api: Api<'_>, target: &Target) -> Result<Vec<Finding>> {
    let mut missing = Vec::new();
    for template in templates(target) {
        let collection = api.collection_of(&template.api_group, &template.kind)?;
        let found = collection.map(|path| api.metadata_at(&(path + &path!("/{}", template.name)))).transpose()?;
        missing.extend(found.flatten().is_none().then(|| template.to_string()));
    }
    if let Some(name) = secret(target) {
        missing.extend(api.metadata_at(&secret_path(api, name))?.is_none().then(|| format!("Secret {name}")));
    }
    let blocker = |what| {
        Finding::blocker("template-missing", format!("the namespace {} has no {what}", api.namespace))
            .remedy("create it, or correct the target")
    };
    Ok(missing.into_iter().map(blocker).collect())
}

fn templates(target: &Target) -> impl Iterator<Item = &Reference> {
    target.infrastructure_ref.iter().chain(target.bootstrap.iter().filter_map(|it| it.config_ref.as_ref()))
}

fn secret(target: &Target) -> Option<&String> {
    target.bootstrap.as_ref()?.data_secret_name.as_ref()
}

fn secret_path(api: Api<'_>, name: &str) -> String {
    path!("/api/v1/namespaces/{}/secrets/{}", api.namespace, name)
}
