//! The folders of `drivers/`, which are embedded in the binary.

use include_dir::{Dir, include_dir};
use serde::de::DeserializeOwned;

static FOLDERS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/drivers");

/// Parses the file of this name in each folder that has one, and gives the folder's name with it.
/// The manifests are a part of the build, and a test reads them all.
pub(super) fn manifests<T: DeserializeOwned>(name: &str) -> impl Iterator<Item = (String, T)> {
    FOLDERS.dirs().filter_map(move |folder| {
        let text = folder.get_file(folder.path().join(name))?.contents_utf8()?;
        let manifest = toml::from_str(text).expect("a manifest in drivers/ is invalid");
        Some((folder.path().display().to_string(), manifest))
    })
}

/// Returns each of a folder's files but its manifest, by name.
pub(super) fn files_in(folder: &str) -> impl Iterator<Item = (String, &'static [u8])> + use<> {
    let files = FOLDERS.get_dir(folder).into_iter().flat_map(Dir::files);
    files
        .filter_map(|file| Some((file.path().file_name()?.to_str()?.to_owned(), file.contents())))
        .filter(|(name, _)| !name.ends_with(".toml"))
}
