//! `/etc/ld.so.cache`, read without running the machine's `ldconfig`.

use std::path::PathBuf;

/// The directories in which the cache places a library.
///
/// Every format of the cache ends in a table of NUL-terminated paths, and that is all we need.
pub(super) fn dirs_with(cache: &[u8], library: &str) -> Vec<PathBuf> {
    let text = String::from_utf8_lossy(cache);
    let ending = format!("/{library}\0");
    let dirs = text.match_indices(&ending).filter_map(|(end, _)| {
        let dir = text[..end].rsplit('\0').next()?;
        dir.starts_with('/').then(|| dir.into())
    });
    dirs.collect()
}
