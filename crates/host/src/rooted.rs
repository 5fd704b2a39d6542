//! Paths of a machine whose root is mounted somewhere else.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

/// As many links as the kernel follows.
const MAX_LINKS: u32 = 40;

/// Where `path` is, if `root` is its `/`.
pub(crate) fn join(root: &Path, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// What `path` comes to when its links are followed as if `root` were `/`, if that exists.
pub(crate) fn resolve(root: &Path, path: impl AsRef<Path>) -> Option<PathBuf> {
    let mut resolved = PathBuf::from("/");
    walk(root, &mut resolved, path.as_ref(), &mut 0)?;
    Some(resolved)
}

fn walk(root: &Path, resolved: &mut PathBuf, path: &Path, links: &mut u32) -> Option<()> {
    for component in path.components() {
        if component == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        let here = join(root, &resolved);
        if matches!(component, Component::Normal(_)) && here.symlink_metadata().ok()?.is_symlink() {
            *links = Some(*links + 1).filter(|&links| links <= MAX_LINKS)?;
            resolved.pop();
            walk(root, resolved, &fs::read_link(here).ok()?, links)?;
        }
    }
    Some(())
}
