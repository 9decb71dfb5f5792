//! VM images, referenced by Marketplace name or by resource ID.

use std::fmt;

use serde_json::{Value, json};

const ID_FIELDS: [&str; 3] = ["id", "sharedGalleryImageId", "communityGalleryImageId"];
const VERSIONS: &str = "/versions/";

#[derive(Clone)]
pub struct Image {
    pub source: Source,
    /// The image version. It is absent for `latest`, and for a managed image, which has no versions.
    pub version: Option<String>,
}

#[derive(Clone)]
pub enum Source {
    Marketplace { publisher: String, offer: String, sku: String },
    Id { field: &'static str, id: String },
}

impl Image {
    /// The image that an `imageReference` asks for.
    pub fn requested_by(reference: &Value) -> Option<Self> {
        let text = |key: &str| reference[key].as_str().filter(|text| !text.is_empty());
        let (source, version) = match ID_FIELDS.into_iter().find_map(|field| Some((field, text(field)?))) {
            Some((field, id)) => {
                let (id, version) = split_version(id);
                (Source::Id { field, id: id.to_owned() }, version)
            }
            None => {
                let [publisher, offer, sku] = [text("publisher")?, text("offer")?, text("sku")?].map(str::to_owned);
                (Source::Marketplace { publisher, offer, sku }, text("version"))
            }
        };
        let version = version.filter(|version| !version.eq_ignore_ascii_case("latest"));
        Some(Self { source, version: version.map(str::to_owned) })
    }

    /// The image that a VM with this `imageReference` actually runs, using `exactVersion` if Azure reports it.
    pub fn installed_by(reference: &Value) -> Option<Self> {
        let image = Self::requested_by(reference)?;
        let exact = reference["exactVersion"].as_str().filter(|version| !version.is_empty());
        Some(Self { version: exact.map(str::to_owned).or(image.version), ..image })
    }

    pub fn reference(&self) -> Value {
        match (&self.source, &self.version) {
            (Source::Marketplace { publisher, offer, sku }, version) => {
                let version = version.as_deref().unwrap_or("latest");
                json!({"publisher": publisher, "offer": offer, "sku": sku, "version": version})
            }
            (Source::Id { field, id }, Some(version)) => json!({*field: format!("{id}{VERSIONS}{version}")}),
            (Source::Id { field, id }, None) => json!({*field: id}),
        }
    }

    /// Whether the reference means the latest version, and not a fixed one.
    pub fn is_alias(&self) -> bool {
        let has_versions = match &self.source {
            Source::Marketplace { .. } => true,
            Source::Id { id, .. } => id.to_lowercase().contains("galleries/"),
        };
        has_versions && self.version.is_none()
    }

    /// Describes how this image differs from `wanted`. An unknown version does not count as a difference.
    pub fn difference(&self, wanted: &Self) -> Option<String> {
        if self.source.key() != wanted.source.key() {
            return Some(format!("image {self}, not {wanted}"));
        }
        let (own, wanted) = self.version.as_ref().zip(wanted.version.as_ref())?;
        (own != wanted).then(|| format!("image version {own}, not {wanted}"))
    }

    /// Whether Azure may allow a scale set's model to change from this image to `other`. It allows some changes of the
    /// offer, and refuses the others before any VM is touched.
    pub fn can_update_to(&self, other: &Self) -> bool {
        self.source.publisher() == other.source.publisher()
    }

    /// Returns a normalised key, which is equal for all ways of writing the same image.
    pub fn key(&self) -> String {
        format!("{}@{}", self.source.key(), self.version.as_deref().unwrap_or_default())
    }
}

impl Source {
    fn publisher(&self) -> Option<String> {
        let Self::Marketplace { publisher, .. } = self else { return None };
        Some(publisher.to_lowercase())
    }

    fn key(&self) -> String {
        match self {
            Self::Marketplace { publisher, offer, sku } => format!("{publisher}:{offer}:{sku}").to_lowercase(),
            Self::Id { id, .. } => id.to_lowercase(),
        }
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Source::Marketplace { offer, sku, .. } => write!(f, "{offer}:{sku}")?,
            Source::Id { id, .. } => f.write_str(id.rsplit('/').next().unwrap_or(id))?,
        }
        match &self.version {
            Some(version) => write!(f, ":{version}"),
            None if self.is_alias() => f.write_str(":latest"),
            None => Ok(()),
        }
    }
}

fn split_version(id: &str) -> (&str, Option<&str>) {
    match id.to_ascii_lowercase().rfind(VERSIONS) {
        Some(at) => (&id[..at], Some(&id[at + VERSIONS.len()..])),
        None => (id, None),
    }
}
