//! The files that noderoll puts into a plugin's project.

use std::path::{Path, PathBuf};

use include_dir::{Dir, DirEntry, include_dir};

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");
static CONTRACT: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/wit");

/// A file's path in a project, and its text.
pub type File = (PathBuf, String);

/// The files in a folder of `templates`, such as `rust/any`.
pub fn layer(folder: &str) -> Vec<File> {
    TEMPLATES.get_dir(folder).map(|dir| files(dir, Path::new(""))).unwrap_or_default()
}

/// The contract, where a project in Rust or in another language has it.
pub fn contract(is_rust: bool) -> Vec<File> {
    files(&CONTRACT, Path::new(if is_rust { "sdk/wit" } else { "wit/deps/noderoll" }))
}

/// Strips `.in` from file names. That suffix keeps cargo and git from acting on a template where it is stored.
fn files(from: &Dir<'_>, to: &Path) -> Vec<File> {
    let of_entry = |entry: &DirEntry<'_>| {
        let path = to.join(entry.path().file_name().unwrap_or_default().to_string_lossy().trim_end_matches(".in"));
        match entry {
            DirEntry::Dir(dir) => files(dir, &path),
            DirEntry::File(file) => vec![(path, String::from_utf8_lossy(file.contents()).into_owned())],
        }
    };
    from.entries().iter().flat_map(of_entry).collect()
}

pub fn write(project: &Path, (path, text): &File) -> std::io::Result<()> {
    let path = project.join(path);
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::write(path, text)
}
