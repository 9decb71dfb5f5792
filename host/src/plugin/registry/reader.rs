//! Reads from a repository. oci-client would hold a reply of any size in memory, so this has requests of its own.

use std::time::Duration;

use http::{
    HeaderMap, StatusCode,
    header::{ACCEPT, WWW_AUTHENTICATE},
};
use itertools::Itertools;
use oci_client::{
    Reference,
    manifest::{
        IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
    },
    secrets::RegistryAuth,
};
use reqwest::RequestBuilder;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::{
    connection::{Connection, REPLY_TIMEOUT, RETRY_PAUSES, TRANSFER_TIMEOUT, refused_for, unreachable},
    digest,
};
use crate::plugin::{ComponentError, source::digest_of};

/// The limit for a manifest, a token or a signature. Registries themselves accept manifests of up to 4 MiB.
pub const MAX_DOCUMENT: u64 = 4 << 20;

/// The accepted manifest types. Those of container images are included, so that naming an image by mistake gives a
/// clear error.
const MANIFESTS: [&str; 4] =
    [OCI_IMAGE_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE];

pub struct Reader {
    connection: Connection,
    authorization: Mutex<Authorization>,
}

/// What the registry has asked for in its challenge.
#[derive(Clone, Default)]
enum Authorization {
    #[default]
    None,
    Basic,
    Bearer(String),
}

struct Reply {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Reader {
    pub async fn open(reference: &Reference) -> Result<Self, ComponentError> {
        Ok(Self { connection: Connection::open(reference).await?, authorization: Mutex::default() })
    }

    /// The digest of the manifest that the reference names now.
    pub async fn pin(&self) -> Result<String, ComponentError> {
        Ok(digest_of(&self.manifest().await?))
    }

    /// The manifest that the reference names. The caller checks the digest.
    pub async fn manifest(&self) -> Result<Vec<u8>, ComponentError> {
        let reference = &self.connection.reference;
        let name = reference.digest().or(reference.tag()).unwrap_or("latest");
        self.body_of(self.get(&format!("manifests/{name}"), MAX_DOCUMENT, REPLY_TIMEOUT).await?)
    }

    /// A document at a path such as `manifests/TAG`, or `None` if the registry does not have it.
    pub async fn find(&self, path: &str) -> Result<Option<Vec<u8>>, ComponentError> {
        let reply = self.get(path, MAX_DOCUMENT, REPLY_TIMEOUT).await?;
        // A registry that does not know the path may answer in any of these ways.
        if matches!(reply.status.as_u16(), 400 | 404 | 405 | 406) { Ok(None) } else { self.body_of(reply).map(Some) }
    }

    /// Downloads a blob of up to `limit` bytes, by its digest. The URLs that a manifest may list are not trusted.
    pub async fn blob(&self, digest: &str, limit: u64) -> Result<Vec<u8>, ComponentError> {
        digest::hex_of(digest)?;
        let body = self.body_of(self.get(&format!("blobs/{digest}"), limit, TRANSFER_TIMEOUT).await?)?;
        if digest_of(&body) == digest { Ok(body) } else { Err(digest::mismatch()) }
    }

    async fn get(&self, path: &str, limit: u64, timeout: Duration) -> Result<Reply, ComponentError> {
        let Connection { reference, http, uses_tls, .. } = &self.connection;
        let scheme = if *uses_tls { "https" } else { "http" };
        let url = format!("{scheme}://{}/v2/{}/{path}", reference.resolve_registry(), reference.repository());
        let request = |authorization: &Authorization| {
            let request = http.get(&url).header(ACCEPT, MANIFESTS.join(", ")).timeout(timeout);
            match authorization {
                Authorization::None => request,
                Authorization::Basic => self.with_password(request),
                Authorization::Bearer(token) => request.bearer_auth(token),
            }
        };
        let mut authorization = self.authorization.lock().await;
        let reply = send(|| request(&authorization), limit).await?;
        if reply.status != StatusCode::UNAUTHORIZED {
            return Ok(reply);
        }
        *authorization = self.answer(&reply.headers).await?;
        send(|| request(&authorization), limit).await
    }

    /// Answers a challenge, with a token from the service that it names, if any.
    async fn answer(&self, headers: &HeaderMap) -> Result<Authorization, ComponentError> {
        let challenges = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let Some(mut url) = challenges.filter_map(token_url).next() else { return Ok(Authorization::Basic) };
        if self.connection.uses_tls && url.scheme() != "https" {
            return Err(ComponentError::new("cannot be reached: the registry wants your login sent without TLS"));
        }
        url.query_pairs_mut()
            .append_pair("scope", &format!("repository:{}:pull", self.connection.reference.repository()));
        let request = || self.with_password(self.connection.http.get(url.clone()).timeout(REPLY_TIMEOUT));
        let reply: Value =
            serde_json::from_slice(&self.body_of(send(request, MAX_DOCUMENT).await?)?).unwrap_or_default();
        let token = reply["token"].as_str().or(reply["access_token"].as_str());
        let no_token = || ComponentError::new("cannot be reached: the registry's token service has sent no token");
        Ok(Authorization::Bearer(token.ok_or_else(no_token)?.to_owned()))
    }

    fn with_password(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.connection.login.auth {
            RegistryAuth::Basic(user, password) => request.basic_auth(user, Some(password)),
            _ => request,
        }
    }

    fn body_of(&self, Reply { status, body, .. }: Reply) -> Result<Vec<u8>, ComponentError> {
        match status.as_u16() {
            200 => Ok(body),
            401 | 403 => Err(self.connection.refusal()),
            429 | 500.. => Err(ComponentError::new(format!("cannot be reached: the registry answers {status}"))),
            _ => Err(refused_for(&reasons_in(&body).unwrap_or_else(|| status.to_string()))),
        }
    }
}

/// Sends a request, and again if the server is busy or failing. It reads no more than `limit` bytes of the reply.
async fn send(request: impl Fn() -> RequestBuilder, limit: u64) -> Result<Reply, ComponentError> {
    let mut pauses = RETRY_PAUSES.into_iter();
    loop {
        let mut reply = request().send().await.map_err(|error| unreachable(&error))?;
        let status = reply.status();
        if let Some(pause) =
            pauses.next().filter(|_| status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS)
        {
            tokio::time::sleep(pause).await;
            continue;
        }
        let (limit, mut body) = (if status.is_success() { limit } else { MAX_DOCUMENT }, Vec::new());
        while let Some(chunk) = reply.chunk().await.map_err(|error| unreachable(&error))? {
            if (body.len() + chunk.len()) as u64 > limit {
                let message = format!("is refused: the registry has sent more than {} KiB", limit >> 10);
                return Err(ComponentError::new(message).hint("tell whoever runs the registry"));
            }
            body.extend_from_slice(&chunk);
        }
        return Ok(Reply { status, headers: std::mem::take(reply.headers_mut()), body });
    }
}

/// Where a `Bearer` challenge says to get a token.
pub fn token_url(header: &str) -> Option<Url> {
    let mut challenges = http_auth::ChallengeParser::new(header).map_while(Result::ok);
    let challenge = challenges.find(|it| it.scheme.eq_ignore_ascii_case("bearer"))?;
    let parameter = |name| {
        challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
    };
    let mut url = Url::parse(&parameter("realm")?).ok().filter(|url| matches!(url.scheme(), "https" | "http"))?;
    url.query_pairs_mut().extend_pairs(parameter("service").map(|service| ("service", service)));
    Some(url)
}

/// The messages in a registry's error reply.
pub fn reasons_in(body: &[u8]) -> Option<String> {
    let reply: Value = serde_json::from_slice(body).ok()?;
    Some(reply["errors"].as_array()?.iter().filter_map(|error| error["message"].as_str()).join("; "))
}
