//! What the pool's servers are to be made from.

use noderoll_sdk::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{self, Api};

/// Nova takes 65,535 bytes of base64.
const MAX_USER_DATA: usize = 65_535 / 4 * 3;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Target {
    /// The name or ID of an image.
    pub image: String,
    /// The name or ID of a flavor.
    pub flavor: String,
    /// A cloud-config or a script, as text. The host fills in each `__SECRET_name__`.
    pub user_data: Option<String>,
}

/// An image or a flavor.
#[derive(Deserialize)]
pub struct Named {
    pub id: String,
    name: Option<String>,
}

impl Target {
    /// Returns the target as servers report it: the image by its ID, and the flavor by its name.
    pub fn pinned(self, api: Api<'_>) -> Result<Self> {
        if self.user_data.as_ref().is_some_and(|text| text.len() > MAX_USER_DATA) {
            return Err(Error::invalid_pool("target.userData", format!("Nova takes at most {MAX_USER_DATA} bytes")));
        }
        let flavor = flavor(api, &self.flavor)?.name.unwrap_or(self.flavor);
        Ok(Self { image: image(api, &self.image)?.id, flavor, ..self })
    }
}

pub fn flavor(api: Api<'_>, wanted: &str) -> Result<Named> {
    let flavors: Vec<Named> = api::list(&api.compute("GET", "/flavors/detail"), "flavors")?;
    let found = flavors.into_iter().find(|it| it.id == wanted || it.name.as_deref() == Some(wanted));
    found.ok_or_else(|| Error::invalid_pool("target.flavor", format!("the project has no flavor {wanted}")))
}

fn image(api: Api<'_>, wanted: &str) -> Result<Named> {
    let images = http::get(&api.endpoint("image"), "/v2/images").query("status", "active");
    let by = |key, more: &[(&str, &str)]| {
        let request = more.iter().fold(images.clone().query(key, wanted), |it, (name, value)| it.query(name, value));
        api::list::<Named>(&request, "images")
    };
    let mut found = by("name", &[])?;
    // An old image, which a rollback needs, is often hidden from listings. So is one that is shared with everyone.
    for more in [&[][..], &[("os_hidden", "true")], &[("visibility", "community")]] {
        if found.is_empty() {
            found = by("id", more)?;
        }
    }
    match found.len() {
        1 => Ok(found.remove(0)),
        0 => Err(Error::invalid_pool("target.image", format!("the project has no active image {wanted}"))),
        count => Err(Error::invalid_pool("target.image", format!("{count} images are called {wanted}: give an ID"))),
    }
}
