//! Pushes to a repository.

use std::time::Duration;

use http::HeaderValue;
use itertools::Itertools;
use oci_client::{
    Client, Reference, RegistryOperation,
    client::{ClientConfig, ClientProtocol},
    errors::{OciDistributionError as Error, OciErrorCode},
    manifest::OCI_IMAGE_MEDIA_TYPE,
};

use super::{
    artifact::Artifact,
    connection::{
        CONNECT_TIMEOUT, Connection, MAX_REASON_CHARS, REPLY_TIMEOUT, RETRY_PAUSES, TRANSFER_TIMEOUT, USER_AGENT,
        refused_for, unreachable,
    },
};
use crate::{
    plugin::{ComponentError, source::digest_of},
    spec::printable,
};

pub struct Writer {
    client: Client,
    connection: Connection,
}

impl Writer {
    pub async fn open(reference: &Reference) -> Result<Self, ComponentError> {
        let connection = Connection::open(reference).await?;
        let plain = (!connection.uses_tls).then(|| reference.resolve_registry().to_owned());
        let config = ClientConfig {
            protocol: ClientProtocol::HttpsExcept(plain.into_iter().collect()),
            connect_timeout: Some(CONNECT_TIMEOUT),
            use_monolithic_push: true,
            user_agent: USER_AGENT,
            ..ClientConfig::default()
        };
        Ok(Self { client: Client::try_from(config).map_err(|error| unreachable(&error))?, connection })
    }

    pub async fn push(&self, artifact: &Artifact) -> Result<(), ComponentError> {
        let Connection { reference, login, .. } = &self.connection;
        // oci-client hides the error when it authenticates as part of another request.
        self.request(REPLY_TIMEOUT, || self.client.auth(reference, &login.auth, RegistryOperation::Push)).await?;
        for blob in &artifact.blobs {
            let digest = digest_of(blob);
            self.request(TRANSFER_TIMEOUT, || self.client.push_blob(reference, blob.clone(), &digest)).await?;
        }
        let kind = HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
        let pushing = || self.client.push_manifest_raw(reference, artifact.manifest.clone(), kind.clone());
        self.request(REPLY_TIMEOUT, pushing).await.map(drop)
    }

    /// Sends a request, each try within `limit`, and tries again if the registry is busy or failing.
    async fn request<T, F>(&self, limit: Duration, send: impl Fn() -> F) -> Result<T, ComponentError>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let timed_out = |_| {
            ComponentError::new(format!("cannot be reached: no answer came in {}", humantime::format_duration(limit)))
        };
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let result = tokio::time::timeout(limit, send()).await.map_err(timed_out)?;
            match pauses.next().filter(|_| result.as_ref().is_err_and(may_pass)) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return result.map_err(|error| self.explain(&error)),
            }
        }
    }

    fn explain(&self, error: &Error) -> ComponentError {
        match error {
            Error::AuthenticationFailure(reason) if may_pass(error) => {
                let reason = printable(reason.trim(), MAX_REASON_CHARS);
                ComponentError::new(format!("cannot be reached: the registry's token service answered: {reason}"))
            }
            Error::UnauthorizedError { .. }
            | Error::AuthenticationFailure(_)
            | Error::ServerError { code: 401 | 403, .. } => self.connection.refusal(),
            Error::RegistryError { envelope, .. } => {
                refused_for(&envelope.errors.iter().map(|it| &it.message).join("; "))
            }
            _ => unreachable(error),
        }
    }
}

/// Whether the registry, or its token service, is busy or failing. oci-client drops the token service's status, so a
/// refusal of the login is told by its words.
fn may_pass(error: &Error) -> bool {
    match error {
        Error::ServerError { code, .. } => *code == 429 || *code >= 500,
        Error::RegistryError { envelope, .. } => {
            envelope.errors.iter().any(|it| it.code == OciErrorCode::Toomanyrequests)
        }
        Error::AuthenticationFailure(reason) => {
            let words = ["unauthorized", "denied", "forbidden", "password", "credentials", "authentication"];
            !reason.trim().is_empty() && !words.iter().any(|word| reason.to_lowercase().contains(word))
        }
        _ => false,
    }
}
