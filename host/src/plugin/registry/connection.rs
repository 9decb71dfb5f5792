//! How a repository's registry is reached: by which protocol, and with which login.

use std::time::Duration;

use oci_client::{Reference, secrets::RegistryAuth};
use url::Url;

use super::login::Login;
use crate::{
    egress::{is_loopback, root_cause},
    plugin::{ComponentError, component_error::run_blocking},
    spec::printable,
};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout for every request except the transfer of a component.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(20);
pub const TRANSFER_TIMEOUT: Duration = Duration::from_secs(600);
/// The pauses before a request is sent again, after an error that may pass.
pub const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];
pub const MAX_REASON_CHARS: usize = 300;
pub const USER_AGENT: &str = concat!("noderoll/", env!("CARGO_PKG_VERSION"));

pub struct Connection {
    pub reference: Reference,
    pub http: reqwest::Client,
    pub uses_tls: bool,
    pub login: Login,
}

impl Connection {
    pub async fn open(reference: &Reference) -> Result<Self, ComponentError> {
        let host = reference.resolve_registry().to_owned();
        let is_local = Url::parse(&format!("http://{host}")).is_ok_and(|url| is_loopback(&url));
        let builder = reqwest::Client::builder().user_agent(USER_AGENT).connect_timeout(CONNECT_TIMEOUT);
        let http = if is_local { builder.no_proxy() } else { builder }.build().map_err(|error| unreachable(&error))?;
        let uses_tls = !is_local || speaks_tls(&http, &host).await;
        Ok(Self {
            reference: reference.clone(),
            http,
            uses_tls,
            login: run_blocking(move || Login::find(&host)).await?,
        })
    }

    /// The error for a request that the registry has refused to this login.
    pub fn refusal(&self) -> ComponentError {
        let message = match (&self.login.auth, &self.login.failure) {
            (_, Some(failure)) => format!("needs a login, and {}", printable(failure, MAX_REASON_CHARS)),
            (RegistryAuth::Anonymous, None) => "needs a login".to_owned(),
            _ => "is refused to your login".to_owned(),
        };
        ComponentError::new(message).hint(format!("log in with `docker login {}`", self.reference.registry()))
    }
}

/// A registry on loopback may have TLS or not. One whose certificate is not trusted has it, and gives that error later.
async fn speaks_tls(http: &reqwest::Client, host: &str) -> bool {
    let reply = http.head(format!("https://{host}/v2/")).timeout(CONNECT_TIMEOUT).send().await;
    reply.err().is_none_or(|error| root_cause(&error).contains("certificate"))
}

pub fn unreachable(error: &(dyn std::error::Error + 'static)) -> ComponentError {
    let cause = root_cause(error);
    let hint = cause.contains("UnknownIssuer").then(|| "name its certificate authority in SSL_CERT_FILE".to_owned());
    ComponentError { hint, ..ComponentError::new(format!("cannot be reached: {cause}")) }
}

pub fn refused_for(reasons: &str) -> ComponentError {
    ComponentError::new(format!("is refused by the registry: {}", printable(reasons, MAX_REASON_CHARS)))
        .hint("check its name, tag and digest, and that your login may use it")
}
