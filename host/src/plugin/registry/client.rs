//! One repository of a registry, reached with the user's login.

use std::time::Duration;

use futures::TryStreamExt;
use http::HeaderValue;
use oci_client::{
    Client, Reference, RegistryOperation,
    client::{ClientConfig, ClientProtocol},
    errors::{OciDistributionError as Error, OciErrorCode},
    manifest::{
        IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
        OciDescriptor,
    },
    secrets::RegistryAuth,
};
use url::Url;

use super::{artifact::Artifact, digest::mismatch, login::Login};
use crate::{
    egress::{is_loopback, root_cause},
    plugin::{ComponentError, component_error::run_blocking, source::digest_of},
    spec::printable,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout for every request except blob transfers. oci-client puts no limit on the size of these replies.
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(600);
/// The pauses before a request is sent again, after an error that may pass.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];
const MAX_REASON_CHARS: usize = 300;

/// The accepted manifest types. Those of container images are included, so that naming an image by mistake gives a
/// clear error.
const MANIFESTS: [&str; 4] =
    [OCI_IMAGE_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE];

pub struct Registry<'a> {
    client: Client,
    reference: &'a Reference,
    login: Login,
}

impl<'a> Registry<'a> {
    pub async fn open(reference: &'a Reference) -> Result<Self, ComponentError> {
        let host = reference.resolve_registry().to_owned();
        let is_local = Url::parse(&format!("http://{host}")).is_ok_and(|url| is_loopback(&url));
        let config = ClientConfig {
            protocol: ClientProtocol::HttpsExcept(is_local.then(|| host.clone()).into_iter().collect()),
            connect_timeout: Some(CONNECT_TIMEOUT),
            use_monolithic_push: true,
            user_agent: concat!("noderoll/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        let client = Client::try_from(config).map_err(|error| unreachable(&error))?;
        Ok(Self { client, reference, login: run_blocking(move || Login::find(&host)).await? })
    }

    /// The digest of the manifest that the reference names now.
    pub async fn pin(&self) -> Result<String, ComponentError> {
        Ok(digest_of(&self.manifest().await?))
    }

    pub async fn manifest(&self) -> Result<Vec<u8>, ComponentError> {
        self.log_in(RegistryOperation::Pull).await?;
        let pulling = || self.client.pull_manifest_raw(self.reference, &self.login.auth, &MANIFESTS);
        Ok(self.request(REPLY_TIMEOUT, pulling).await?.0.into())
    }

    /// Downloads a layer, and stops at the size that the manifest states. The caller checks the digest.
    pub async fn blob(&self, layer: &OciDescriptor) -> Result<Vec<u8>, ComponentError> {
        self.log_in(RegistryOperation::Pull).await?;
        let pulling = || async {
            // Pull by digest only. The URLs that a manifest may list are not trusted.
            let mut chunks = self.client.pull_blob_stream(self.reference, layer.digest.as_str()).await?;
            let mut bytes = Vec::new();
            while (bytes.len() as i64) < layer.size
                && let Some(chunk) = chunks.try_next().await?
            {
                bytes.extend_from_slice(&chunk);
            }
            Ok(bytes)
        };
        self.request(TRANSFER_TIMEOUT, pulling).await
    }

    pub async fn push(&self, artifact: &Artifact) -> Result<(), ComponentError> {
        self.log_in(RegistryOperation::Push).await?;
        for blob in &artifact.blobs {
            let digest = digest_of(blob);
            self.request(TRANSFER_TIMEOUT, || self.client.push_blob(self.reference, blob.clone(), &digest)).await?;
        }
        let kind = HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
        let pushing = || self.client.push_manifest_raw(self.reference, artifact.manifest.clone(), kind.clone());
        self.request(REPLY_TIMEOUT, pushing).await.map(drop)
    }

    /// Authenticates explicitly, because oci-client hides the error when it authenticates as part of another request.
    async fn log_in(&self, operation: RegistryOperation) -> Result<(), ComponentError> {
        self.request(REPLY_TIMEOUT, || self.client.auth(self.reference, &self.login.auth, operation)).await.map(drop)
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
        let refused = |message: String| {
            ComponentError::new(message).hint(format!("log in with `docker login {}`", self.reference.registry()))
        };
        match error {
            Error::AuthenticationFailure(reason) if may_pass(error) => {
                let reason = printable(reason.trim(), MAX_REASON_CHARS);
                ComponentError::new(format!("cannot be reached: the registry's token service answered: {reason}"))
            }
            Error::UnauthorizedError { .. }
            | Error::AuthenticationFailure(_)
            | Error::ServerError { code: 401 | 403, .. } => refused(match (&self.login.auth, &self.login.failure) {
                (_, Some(failure)) => format!("needs a login, and {}", printable(failure, MAX_REASON_CHARS)),
                (RegistryAuth::Anonymous, None) => "needs a login".to_owned(),
                _ => "is refused to your login".to_owned(),
            }),
            Error::RegistryError { envelope, .. } => {
                let reasons: Vec<_> = envelope.errors.iter().map(|error| error.message.as_str()).collect();
                ComponentError::new(format!("is refused by the registry: {}", reasons.join("; ")))
                    .hint("check its name, tag and digest, and that your login may use it")
            }
            Error::DigestError(_) => mismatch(),
            _ => unreachable(error),
        }
    }
}

fn unreachable(error: &Error) -> ComponentError {
    ComponentError::new(format!("cannot be reached: {}", root_cause(error)))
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
