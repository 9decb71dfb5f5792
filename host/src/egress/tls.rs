//! An endpoint's TLS settings: its certificate authority and client certificate.

use std::path::{Path, PathBuf};

use reqwest::{Certificate, ClientBuilder, Identity};

use super::{
    error::{BadSetting, bad},
    setting::read_file,
};
use crate::spec::{ClientCertificate, Endpoint};

#[derive(Clone, Default)]
pub struct Tls {
    pub endpoint: String,
    pub ca_file: Option<PathBuf>,
    pub identity: Option<ClientCertificate>,
    /// Whether the system's authorities are trusted beside those of `ca_file`.
    pub keeps_system_roots: bool,
    /// Whether any certificate is accepted. Only a cloud's own configuration can ask for that.
    pub is_insecure: bool,
}

impl Tls {
    pub fn new(endpoint: &str, declared: &Endpoint) -> Self {
        let (ca_file, identity) = (declared.ca_file.clone(), declared.client_certificate.clone());
        Self { endpoint: endpoint.to_owned(), ca_file, identity, ..Self::default() }
    }

    pub fn is_default(&self) -> bool {
        self.ca_file.is_none() && self.identity.is_none()
    }

    pub fn also_trusting_the_system(&self) -> Self {
        Self { keeps_system_roots: true, ..self.clone() }
    }

    pub async fn apply(&self, builder: ClientBuilder) -> Result<ClientBuilder, BadSetting> {
        let mut builder = builder.tls_danger_accept_invalid_certs(self.is_insecure);
        if let Some(path) = &self.ca_file {
            let roots = read_roots(path).await.map_err(|message| bad(&self.endpoint, "caFile", message))?;
            builder =
                if self.keeps_system_roots { builder.tls_certs_merge(roots) } else { builder.tls_certs_only(roots) };
        }
        if let Some(files) = &self.identity {
            let identity = read_identity(files).await;
            builder = builder.identity(identity.map_err(|message| bad(&self.endpoint, "clientCertificate", message))?);
        }
        Ok(builder)
    }
}

async fn read_roots(path: &Path) -> Result<Vec<Certificate>, String> {
    let roots = Certificate::from_pem_bundle(&read_file(path).await?).ok().filter(|roots| !roots.is_empty());
    roots.ok_or_else(|| format!("{} holds no certificate in PEM form", path.display()))
}

async fn read_identity(files: &ClientCertificate) -> Result<Identity, String> {
    let pem = [read_file(&files.cert_file).await?, read_file(&files.key_file).await?].join(&b'\n');
    Identity::from_pem(&pem)
        .map_err(|_| "the files must hold a certificate and its unencrypted key, in PEM form".into())
}
