//! The ways to authenticate to a declared endpoint.

mod command;
mod login;
mod oauth2;
mod session;
mod static_header;

use std::sync::Arc;

pub use login::LoginClient;
pub use session::{Issuer, Session, Token};

use self::{login::Login, oauth2::ClientCredentials, static_header::StaticHeader};
use super::{BadSetting, error::bad, remote::Locator, remote::Signer, setting::Source, tls::Tls};
use crate::spec::{Auth, Endpoint};

/// Returns the signer for an endpoint's `auth`. A login's path is added to the URL of `base`.
pub fn signer(name: &str, declared: &Endpoint, base: Arc<dyn Locator>) -> Option<Arc<dyn Signer>> {
    let client = || LoginClient::new(Tls::new(name, declared));
    Some(match declared.auth.as_ref()? {
        Auth::Oauth2(oauth) => Arc::new(Session::new(ClientCredentials::new(name, oauth, client()))),
        Auth::Login(login) => Arc::new(Session::new(Login::new(name, login, base, client()))),
        Auth::Signer(command) => Arc::new(command::Command::new(name, command)),
        auth => Arc::new(StaticHeader::new(name, auth)?),
    })
}

/// Checks the files and variables that `auth` reads. It runs no command and sends no request.
pub async fn verify(name: &str, auth: &Auth) -> Result<(), BadSetting> {
    let sources: Vec<_> = auth.settings().into_iter().map(Source::new).collect();
    for source in sources.iter().filter(|source| !source.is_command()) {
        source.get().await.map_err(|message| bad(name, "auth", message))?;
    }
    match StaticHeader::new(name, auth) {
        Some(header) if sources.iter().any(Source::is_command) => header.name().map(drop),
        Some(header) => header.signature().await.map(drop),
        None => Ok(()),
    }
}
