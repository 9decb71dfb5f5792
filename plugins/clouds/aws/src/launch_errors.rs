//! Telling why a launch failed: a wrong configuration, a missing permission, or something that may pass.

use noderoll_sdk::prelude::*;

use crate::api::ApiError;

/// Parts of the codes and messages of errors that no retry can fix. A scaling activity has only a message.
const CONFIGURATION: [&str; 15] = [
    "does not exist",
    "does not match the architecture",
    "invalid device name",
    "invalid iam instance profile",
    "invalidamiid",
    "invalidblockdevicemapping",
    "invalidgroup.notfound",
    "invalidkeypair",
    "invalidkmskey",
    "invalidlaunchtemplate",
    "invalidparameter",
    "is invalid",
    "mappings not supported",
    "not authorized for images",
    "placement groups may not be used",
];
/// These outrank `CONFIGURATION`: capacity returns, a pending AMI becomes available, and another zone may work.
const TEMPORARY: [&str; 4] = ["sufficient", "capacity", "is pending", "in your requested availability zone"];
const DENIAL: [&str; 4] =
    ["accessdenied", "unauthorizedoperation", "not authorized to perform", "not authorized to use"];
const UNSUPPORTED_CODES: [&str; 3] = ["InvalidAction", "UnknownOperationException", "UnsupportedOperation"];
/// Parts of the codes with which AWS rejects a request's credentials, before it looks at the client token.
const CREDENTIAL_CODES: [&str; 4] = ["Expired", "Signature", "TokenId", "Authentication"];
const PERMISSIONS: &str = "autoscaling:LaunchInstances, ec2:CreateFleet and ec2:DescribeLaunchTemplateVersions";

/// Whether `text` reports an error in the launch template or launch configuration. An unknown error does not count.
pub fn is_misconfiguration(text: &str) -> bool {
    mentions(text, &CONFIGURATION) && !mentions(text, &TEMPORARY)
}

/// Returns the shortfall for the errors in a result of `LaunchInstances`, which has one for each instance type and
/// subnet that failed. The configuration is blamed only if nothing else went wrong, and nothing was launched from it.
pub fn of_result(errors: &[ApiError], has_launched: bool) -> Option<Error> {
    let shortfall = errors.iter().map(classify).min_by_key(|error| error.kind == ErrorKind::Failed)?;
    let is_disproved = has_launched && shortfall.kind == ErrorKind::Failed;
    Some(if is_disproved { Error::new(ErrorKind::NoCapacity, shortfall.message) } else { shortfall })
}

/// Returns the shortfall for an error response to `LaunchInstances`. Returns `None` if the response says nothing about
/// the launch, so that the request must be repeated.
pub fn of_refusal(api_error: &ApiError, error: &Error) -> Option<Error> {
    let ApiError { code, message } = api_error;
    if matches!(error.kind, ErrorKind::Throttled | ErrorKind::Unavailable)
        || CREDENTIAL_CODES.iter().any(|part| code.contains(part))
    {
        return None;
    }
    let shortfall = classify(api_error);
    let is_about_the_group = matches!(error.kind, ErrorKind::Conflict | ErrorKind::NotFound)
        || mentions(message, &["maximum size", "suspended", "availability zone"]);
    Some(match (code.as_str(), shortfall.kind) {
        ("ValidationError", ErrorKind::NoCapacity | ErrorKind::Failed) if is_about_the_group => {
            Error::conflict(shortfall.message)
        }
        // AWS does not list all that this action rejects. `SetDesiredCapacity` works on any group.
        ("ValidationError", ErrorKind::NoCapacity) => Error::new(ErrorKind::Unsupported, shortfall.message),
        _ => shortfall,
    })
}

fn classify(api_error: &ApiError) -> Error {
    let text = format!("LaunchInstances: {} ({})", api_error.message, api_error.code);
    if mentions(&text, &DENIAL) || UNSUPPORTED_CODES.contains(&api_error.code.as_str()) {
        let remedy = format!("to launch without setting the group's size, noderoll needs {PERMISSIONS}");
        Error::new(ErrorKind::Unsupported, format!("{text}; {remedy}"))
    } else if is_misconfiguration(&text) {
        Error::failed(text)
    } else if api_error.kind() == Some(ErrorKind::Throttled) {
        Error::new(ErrorKind::Throttled, text)
    } else {
        Error::new(ErrorKind::NoCapacity, text)
    }
}

fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}
