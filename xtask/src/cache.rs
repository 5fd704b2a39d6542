//! What is fetched or assembled once, and then shared by every checkout of this account.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ring::digest::{SHA256, digest};

use crate::{files, progress};

/// The cache's directory.
pub fn root() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|base| base.is_absolute());
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("cannot find a cache directory: set XDG_CACHE_HOME or HOME")?.join("kerf"))
}

/// Returns the directory that `fill` made from `recipe`, and has it made if there is none.
pub fn entry(name: &str, recipe: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let directory = root()?.join(format!("{name}-{}", &sha256(recipe.as_bytes())[..12]));
    keep(&directory, recipe, &format!("fetch {name}"), fill)?;
    Ok(directory)
}

/// Has `fill` make `directory` afresh, unless it was completed from the same `recipe`.
///
/// A stamp marks it complete, where a rename would be usual, because Python environments cannot be
/// moved.
pub fn keep(
    directory: &Path,
    recipe: &str,
    label: &str,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let stamp = directory.join(".complete");
    let complete = || files::read(&stamp).is_ok_and(|made_from| made_from == recipe);
    if complete() {
        return Ok(());
    }
    progress::step(label, || {
        let _lock = files::lock(directory.with_added_extension("lock"))?;
        if complete() {
            return Ok(());
        }
        files::remove(directory)?;
        files::create_dir(directory)?;
        fill(directory).with_context(|| format!("cannot {label}"))?;
        files::write(&stamp, recipe)
    })
}

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use anyhow::bail;

    use super::*;

    #[test]
    fn what_an_interrupted_fetch_left_is_thrown_away() {
        let cache = tempfile::tempdir().unwrap();
        let entry = cache.path().join("tool");
        let interrupted = keep(&entry, "1", "fetch", |entry| {
            files::write(entry.join("half"), "")?;
            bail!("interrupted")
        });
        assert!(interrupted.is_err());
        keep(&entry, "1", "fetch", |entry| files::write(entry.join("whole"), "")).unwrap();
        assert!(entry.join("whole").exists() && !entry.join("half").exists());
    }

    #[test]
    fn an_entry_is_filled_once_for_each_recipe_however_many_ask_at_once() {
        let cache = tempfile::tempdir().unwrap();
        let fills = AtomicU32::new(0);
        for recipe in ["1", "2"] {
            progress::in_parallel(&[(); 8], |()| {
                keep(&cache.path().join("tool"), recipe, "fetch", |_| {
                    fills.fetch_add(1, Ordering::Relaxed);
                    Ok(())
                })
            })
            .unwrap();
        }
        assert_eq!(fills.into_inner(), 2);
    }
}
