//! The rules for an entry of `spec.endpoints`.

use url::Url;

use super::common::{Checked, dns_label, refuse};
use crate::spec::{Auth, Endpoint, Login, SIM_ENDPOINT, Setting};

const URL_HINT: &str = "write it as `https://HOST/PATH`";

/// Whether the endpoint is built in, and so needs no entry in `spec.endpoints`.
pub fn is_builtin_endpoint(endpoint: &str) -> bool {
    matches!(endpoint, "cluster" | "azure" | SIM_ENDPOINT)
        || ["aws/", "gcp/", "openstack/"].iter().any(|cloud| endpoint.starts_with(cloud))
}

pub fn check(at: &str, name: &str, endpoint: &Endpoint) -> Checked {
    if name == "cluster" || name == SIM_ENDPOINT || (is_builtin_endpoint(name) && endpoint.is_cluster()) {
        return refuse(at, format!("`{name}` is a built-in endpoint"), "remove this entry, or give it another name");
    }
    endpoint.auth.iter().try_for_each(|it| auth(&format!("{at}.auth"), it))?;
    endpoint.headers.keys().try_for_each(|name| header(format!("{at}.headers.{name}"), name))?;
    if endpoint.rate_limit.is_some_and(|limit| limit.requests == 0 || limit.per.is_zero()) {
        return refuse(format!("{at}.rateLimit"), "neither number can be zero", "write `{requests: 10, per: 1s}`");
    }
    let has_certificates = endpoint.ca_file.is_some() || endpoint.client_certificate.is_some();
    let has_more = endpoint.url.is_some() || endpoint.auth.is_some() || !endpoint.headers.is_empty();
    match &endpoint.url {
        _ if endpoint.is_cluster() && (has_more || has_certificates) => refuse(
            at,
            "a cluster's address and credentials come from its kubeconfig",
            "keep only `kubeconfig` and `context`",
        ),
        None if !endpoint.is_cluster() && !is_builtin_endpoint(name) => {
            refuse(at, "it has no `url`", "add one, or for a cluster a `kubeconfig` or `context`")
        }
        Some(Setting::Plain(text)) => url(format!("{at}.url"), text, has_certificates),
        _ => Ok(()),
    }
}

fn auth(at: &str, auth: &Auth) -> Checked {
    match auth {
        Auth::Header { name, .. } => header(format!("{at}.header.name"), name),
        Auth::Oauth2(oauth) => url(format!("{at}.oauth2.tokenUrl"), &oauth.token_url, false),
        Auth::Login(it) => login(&format!("{at}.login"), it),
        Auth::Signer(signer) if signer.command.is_empty() => {
            refuse(format!("{at}.signer.command"), "it names no program", "write `[PROGRAM, ARGUMENT]`")
        }
        Auth::Bearer(_) | Auth::Basic(_) | Auth::Signer(_) => Ok(()),
    }
}

fn login(at: &str, login: &Login) -> Checked {
    if !login.url.starts_with('/') {
        url(format!("{at}.url"), &login.url, false)?;
    }
    if login.form.is_some() && login.json.is_some() {
        return refuse(at, "it has two bodies", "keep either `form` or `json`");
    }
    if !login.headers.values().any(|value| value.contains("{body:") || value.contains("{header:")) {
        let hint = "write one such as `X-Auth-Token: \"{body:/token}\"`";
        return refuse(format!("{at}.headers"), "no header uses the reply to the login", hint);
    }
    login.secrets.keys().try_for_each(|name| dns_label(&format!("{at}.secrets.{name}"), name, 63))?;
    login.headers.keys().try_for_each(|name| header(format!("{at}.headers.{name}"), name))
}

fn header(field: String, name: &str) -> Checked {
    match http::HeaderName::try_from(name) {
        Ok(_) => Ok(()),
        Err(_) => refuse(field, format!("`{name}` is not a header name"), "write the name alone, such as `X-Api-Key`"),
    }
}

fn url(field: String, text: &str, has_certificates: bool) -> Checked {
    match Url::parse(text) {
        Err(error) => refuse(field, format!("this is not a URL: {error}"), URL_HINT),
        Ok(url) if !matches!(url.scheme(), "https" | "http") => {
            refuse(field, "the scheme must be https or http", URL_HINT)
        }
        Ok(url) if url.scheme() == "http" && has_certificates => {
            refuse(field, "certificates need an https URL", URL_HINT)
        }
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            refuse(field, "a URL cannot hold a user name or password", "give the credential under `auth`")
        }
        Ok(_) => Ok(()),
    }
}
