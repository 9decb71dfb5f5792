//! The endpoints `openstack/SERVICE` and `openstack/SERVICE/CLOUD`.

mod config;
mod keystone;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use async_trait::async_trait;
use url::Url;

use self::{config::CloudConfig, keystone::Catalogue};
use super::{
    auth::{Issuer, Session, Token},
    denied,
    endpoint::Cloud,
    remote::{Locator, Signer},
    tls::Tls,
};
use crate::ports::PluginResult;

/// Parses an endpoint's name into a service type and, if it has one, the name of a cloud.
pub fn service_and_cloud(endpoint: &str) -> Option<(&str, Option<&str>)> {
    let rest = endpoint.strip_prefix("openstack/")?;
    let (service, cloud) = rest.split_once('/').map_or((rest, None), |(service, cloud)| (service, Some(cloud)));
    let is_plain = !service.is_empty() && service.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    is_plain.then_some((service, cloud))
}

/// One login for each cloud, which all its services share.
#[derive(Default)]
pub struct Logins(Mutex<BTreeMap<Option<String>, Login>>);

#[derive(Clone)]
struct Login {
    account: Arc<Account>,
    session: Arc<Session<Arc<Account>>>,
}

struct Account {
    config: CloudConfig,
    /// That of the first login.
    catalogue: OnceLock<Catalogue>,
}

impl Logins {
    pub fn endpoint(&self, service: &str, cloud: Option<&str>) -> PluginResult<Cloud> {
        let (mut logins, key) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), cloud.map(str::to_owned));
        let login = match logins.get(&key) {
            Some(login) => login.clone(),
            None => {
                let config = CloudConfig::load(cloud).map_err(|why| denied(format!("cannot use OpenStack: {why}")))?;
                let account = Arc::new(Account { config, catalogue: OnceLock::new() });
                logins.entry(key).or_insert(Login { session: Session::new(account.clone()).into(), account }).clone()
            }
        };
        let session = login.session.clone();
        Ok((Arc::new(Service { kind: service.to_owned(), login }), session))
    }
}

#[async_trait]
impl Issuer for Arc<Account> {
    fn name(&self) -> String {
        "OpenStack".to_owned()
    }

    async fn issue(&mut self, _: &Url) -> Result<Token, String> {
        let (token, catalogue) = keystone::log_in(&self.config).await?;
        self.catalogue.get_or_init(|| catalogue);
        Ok(token)
    }
}

struct Service {
    kind: String,
    login: Login,
}

#[async_trait]
impl Locator for Service {
    async fn url(&self) -> PluginResult<Url> {
        let Login { account, session } = &self.login;
        if account.catalogue.get().is_none() {
            // The catalogue comes with the first token, which is the same for any request.
            let anywhere = Url::parse("openstack:").map_err(|error| denied(error.to_string()))?;
            session.sign(&anywhere, &http::Request::default()).await?;
        }
        let catalogue = account.catalogue.get().ok_or_else(|| denied("Keystone has sent no catalogue"))?;
        catalogue.url(&account.config, &self.kind).map_err(denied)
    }

    async fn tls(&self) -> PluginResult<Tls> {
        Ok(keystone::tls(&self.login.account.config))
    }
}
