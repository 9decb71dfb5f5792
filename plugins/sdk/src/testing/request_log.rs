//! The file to which tests append their requests.

use std::fs::File;
use std::io::Write;

use serde_json::json;

use crate::http::Request;

pub fn append(request: &Request) {
    let Some(path) = std::env::var_os("NODEROLL_REQUEST_LOG") else { return };
    let Request { endpoint, method, path_and_query, body, .. } = request;
    let (plugin, body) = (std::env::var("CARGO_PKG_NAME").ok(), String::from_utf8_lossy(body));
    let entry = json!({"plugin": plugin, "endpoint": endpoint, "method": method, "url": path_and_query, "body": body});
    let file = File::options().create(true).append(true).open(path);
    // One write for each line keeps the lines of parallel tests apart.
    file.and_then(|mut file| file.write_all(format!("{entry}\n").as_bytes()))
        .expect("cannot write NODEROLL_REQUEST_LOG");
}
