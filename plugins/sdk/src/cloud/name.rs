//! The name of a new machine: `POOL-TARGET-REQUEST`. It is the only mark that every cloud keeps.

use serde_json::Value;

const MAX_POOL_CHARS: usize = 40;
const FINGERPRINT_DIGITS: usize = 6;
const OPERATION_DIGITS: usize = 8;

pub fn new(pool: &str, target: &Value, request: &str) -> String {
    let pool: String = pool.chars().take(MAX_POOL_CHARS).collect();
    format!("{}-{}{request}", pool.trim_end_matches('-'), fingerprint(target))
}

/// The end of the name of an operation's machine. A repeated call finds the machine by it, even under another target.
pub fn request(operation: &str, index: usize) -> String {
    let digits: String = operation.chars().filter(char::is_ascii_hexdigit).take(OPERATION_DIGITS).collect();
    format!("-{digits}{index:02x}")
}

/// The fingerprint of the target that the machine was created for, if it was created under such a name.
pub fn fingerprint_in(name: &str) -> Option<&str> {
    let mut parts = name.rsplit('-');
    let (request, fingerprint) = (parts.next()?, parts.next()?);
    let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let fits = request.len() >= OPERATION_DIGITS + 2 && fingerprint.len() == FINGERPRINT_DIGITS;
    (fits && is_hex(request) && is_hex(fingerprint)).then_some(fingerprint)
}

/// A hash of the target. Machines bear it, so it must never change.
pub fn fingerprint(target: &Value) -> String {
    let mut fields: Vec<_> = target.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()).collect();
    fields.sort_by_key(|(key, _)| *key);
    let text: String = fields.iter().map(|(key, value)| format!("{key}={value}\n")).collect();
    let fnv1a = text.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{:06x}", fnv1a >> 8)
}
