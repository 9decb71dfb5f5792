//! Why a component cannot be had.

use std::fmt::Display;

use super::{BindError, text::printable};

/// The message follows the component's name.
#[derive(Debug)]
pub struct Flaw {
    pub message: String,
    pub hint: Option<String>,
}

impl Flaw {
    pub(super) fn new(message: impl AsRef<str>) -> Self {
        Self { message: printable(message.as_ref()), hint: None }
    }

    pub(super) fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn at(self, field: String, component: &impl Display) -> BindError {
        BindError { field, message: format!("{component} {}", self.message), hint: self.hint }
    }
}

pub(super) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Flaw> + Send + 'static,
) -> Result<T, Flaw> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Flaw::new(format!("cannot be loaded: {error}")))?
}
