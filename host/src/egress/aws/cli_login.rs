//! Credentials from the AWS CLI, for the profiles that only it can log in with: those of `aws login`, and roles that
//! need an MFA code. The CLI asks for the code on the terminal, and caches the session.

use std::iter::successors;

use aws_config::{credential_process::CredentialProcessProvider, profile::ProfileSet};
use aws_types::os_shim_internal::{Env, Fs};

const COMMAND: &str = "aws configure export-credentials --format process";
/// Bounds a chain of `source_profile`s, which may be a loop.
const MAX_CHAIN: usize = 16;

/// Returns the CLI as the source of credentials, if the selected profile needs it and no key in the environment
/// outranks the profile.
pub async fn provider() -> Option<CredentialProcessProvider> {
    let env = Env::real();
    let has_key = env.get("AWS_ACCESS_KEY_ID").is_ok_and(|key| !key.is_empty());
    let profiles = aws_config::profile::load(&Fs::real(), &env, &Default::default(), None).await.ok()?;
    (!has_key && needs_the_cli(&profiles)).then(|| CredentialProcessProvider::new(COMMAND.to_owned()))
}

fn needs_the_cli(profiles: &ProfileSet) -> bool {
    let selected = profiles.get_profile(profiles.selected_profile());
    let chain = successors(selected, |profile| profiles.get_profile(profile.get("source_profile")?));
    chain.take(MAX_CHAIN).any(|profile| {
        profile.get("login_session").is_some() || profile.get("role_arn").and(profile.get("mfa_serial")).is_some()
    })
}
