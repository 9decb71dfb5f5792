//! Logging in to Keystone, and finding a service in the catalogue that comes with the token.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderName};
use itertools::Itertools;
use serde_json::{Value, json};
use url::Url;

use super::config::CloudConfig;
use crate::{
    egress::{
        auth::{LoginClient, Token},
        setting::{refresh_time, sensitive},
        syntax::parse_url,
        tls::Tls,
    },
    model::Timestamp,
    spec::ClientCertificate,
};

/// The lifetime of a token whose expiry cannot be read. It is Keystone's default.
const USUAL_LIFETIME: Duration = Duration::from_secs(3600);

pub struct Catalogue(Value);

pub async fn log_in(config: &CloudConfig) -> Result<(Token, Catalogue), String> {
    let auth_url = config.get("auth_url").ok_or("the cloud has no auth_url")?.trim_end_matches('/');
    let root = auth_url.trim_end_matches("/v3").trim_end_matches("/v2.0");
    let url = parse_url(&format!("{root}/v3/auth/tokens")).map_err(|why| format!("check auth_url: {why}"))?;
    let body = Some(("application/json", json!({"auth": request(config)?}).to_string().into()));
    let mut reply = LoginClient::new(tls(config)).post(url.clone(), &url, None, body).await?;
    let value = sensitive(&reply.expand("{header:x-subject-token}")?)?;
    let expiry = reply.json["token"]["expires_at"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    let left = expiry.and_then(|time| Duration::try_from(time.duration_since(Timestamp::now())).ok());
    let token = Token {
        signature: HeaderMap::from_iter([(HeaderName::from_static("x-auth-token"), value)]).into(),
        refresh_at: refresh_time(SystemTime::now() + left.unwrap_or(USUAL_LIFETIME)),
    };
    Ok((token, Catalogue(reply.json.pointer_mut("/token/catalog").map(Value::take).unwrap_or_default())))
}

pub fn tls(config: &CloudConfig) -> Tls {
    let is = |key, word: &str| config.get(key).is_some_and(|value| value.eq_ignore_ascii_case(word));
    let identity = |cert_file: std::path::PathBuf| ClientCertificate {
        key_file: config.path("key").unwrap_or_else(|| cert_file.clone()),
        cert_file,
    };
    Tls {
        endpoint: "openstack".to_owned(),
        ca_file: config.path("cacert"),
        identity: config.path("cert").map(identity),
        keeps_system_roots: false,
        is_insecure: is("verify", "false") || is("insecure", "true"),
    }
}

/// The `auth` object of a token request.
fn request(config: &CloudConfig) -> Result<Value, String> {
    let has_credential = config.get("application_credential_secret").is_some();
    let guess = if has_credential { "applicationcredential" } else { "password" };
    let required =
        |key| config.get(key).ok_or(format!("the cloud has no {key}: add it, or set OS_{}", key.to_uppercase()));
    let (method, details) = match config.get("auth_type").unwrap_or(guess).trim_start_matches("v3") {
        "password" => {
            let mut user = named(config, "user", &["user_id"], &["username"]).ok_or("the cloud has no username")?;
            user["password"] = required("password")?.into();
            ("password", json!({"user": user}))
        }
        "token" => ("token", json!({"id": required("token")?})),
        "applicationcredential" => {
            let (secret, user) =
                (required("application_credential_secret")?, named(config, "user", &["user_id"], &["username"]));
            let details = match config.get("application_credential_name").zip(user) {
                Some((name, user)) => json!({"name": name, "user": user, "secret": secret}),
                None => json!({"id": required("application_credential_id")?, "secret": secret}),
            };
            // It belongs to a project, and Keystone refuses a scope with it.
            return Ok(json!({"identity": {"methods": ["application_credential"], "application_credential": details}}));
        }
        other => {
            return Err(format!("noderoll cannot log in by `{other}`: use `openstack application credential create`"));
        }
    };
    let mut auth = json!({"identity": {"methods": [method], method: details}});
    if let Some(project) = named(config, "project", &["project_id", "tenant_id"], &["project_name", "tenant_name"]) {
        auth["scope"] = json!({"project": project});
    }
    Ok(auth)
}

/// A user or a project, by its ID or else by its name and domain.
fn named(config: &CloudConfig, kind: &str, id_keys: &[&str], name_keys: &[&str]) -> Option<Value> {
    if let Some(id) = config.first_of(id_keys) {
        return Some(json!({"id": id}));
    }
    let of_domain = |prefix: &str| {
        let field = |field: &str| config.get(&format!("{prefix}domain_{field}")).map(|value| json!({field: value}));
        field("id").or_else(|| field("name"))
    };
    let default = || json!({"id": config.first_of(&["default_domain", "default_domain_id"]).unwrap_or("default")});
    let domain = of_domain(&format!("{kind}_")).or_else(|| of_domain("")).unwrap_or_else(default);
    Some(json!({"name": config.first_of(name_keys)?, "domain": domain}))
}

impl Catalogue {
    /// The URL of a service, such as `compute`, for the cloud's region and interface.
    pub fn url(&self, config: &CloudConfig, service: &str) -> Result<Url, String> {
        let url = match config.get(&format!("{}_endpoint_override", service.replace('-', "_"))) {
            Some(url) => url,
            None => self.find(config, service)?,
        };
        // Catalogues differ in whether these have their version, so plugins always put it in the path.
        let url = url.trim_end_matches('/');
        let url = if matches!(service, "image" | "network") {
            url.trim_end_matches("/v2").trim_end_matches("/v2.0")
        } else {
            url
        };
        parse_url(url).map_err(|why| format!("the address of `{service}` is wrong: {why}"))
    }

    fn find(&self, config: &CloudConfig, service: &str) -> Result<&str, String> {
        let interface = config.first_of(&["interface", "endpoint_type"]).unwrap_or("public").trim_end_matches("URL");
        let region = config.get("region_name");
        let is_wanted = |it: &&Value| {
            it["interface"] == interface
                && region.is_none_or(|region| it["region_id"] == region || it["region"] == region)
        };
        let aliases = if service == "block-storage" { vec![service, "volumev3"] } else { vec![service] };
        let entry = aliases.iter().find_map(|kind| self.0.as_array()?.iter().find(|entry| entry["type"] == *kind));
        let found =
            entry.and_then(|it| it["endpoints"].as_array()).into_iter().flatten().filter(is_wanted).collect_vec();
        let mut regions = found.iter().filter_map(|it| it["region_id"].as_str()).unique();
        if regions.clone().count() > 1 {
            return Err(format!("set region_name, or OS_REGION_NAME, to one of {}", regions.join(", ")));
        }
        let place = region.map(|region| format!(" in the region {region}")).unwrap_or_default();
        let missing = || format!("the catalogue has no {interface} `{service}` service{place}: check the project too");
        found.first().and_then(|it| it["url"].as_str()).ok_or_else(missing)
    }
}
