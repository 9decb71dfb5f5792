//! Compresses the built-in plugins, which would otherwise be a fifth of the binary.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=builtin");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for plugin in fs::read_dir("builtin")? {
        let plugin = plugin?;
        let compressed = miniz_oxide::deflate::compress_to_vec(&fs::read(plugin.path())?, 9);
        fs::write(out.join(plugin.file_name()).with_added_extension("deflate"), compressed)?;
    }
    Ok(())
}
