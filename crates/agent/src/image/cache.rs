//! Reads glibc's `/etc/ld.so.cache`. It comes from an image, so any bytes must do.

use std::ffi::CStr;

const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const OLD_HEADER_LEN: usize = 16;
const OLD_ENTRY_LEN: usize = 12;
const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_LEN: usize = 48;
const ENTRY_LEN: usize = 24;
/// An ELF library for glibc on x86-64.
const NATIVE: usize = 0x0303;

/// Each library's name, and the path that the loader would open for it.
pub fn entries(file: &[u8]) -> impl Iterator<Item = (&str, &str)> {
    let cache = current_format(file).unwrap_or_default();
    let count = word(cache, MAGIC.len()).unwrap_or_default();
    let text = |offset| CStr::from_bytes_until_nul(cache.get(offset?..)?).ok()?.to_str().ok();
    let table = cache.get(HEADER_LEN..).unwrap_or_default().chunks_exact(ENTRY_LEN).take(count);
    table
        .filter(|entry| word(entry, 0) == Some(NATIVE))
        .filter_map(move |entry| Some((text(word(entry, 4))?, text(word(entry, 8))?)))
}

/// Before glibc 2.32 the file starts with a table in an older format.
fn current_format(file: &[u8]) -> Option<&[u8]> {
    let start = if file.starts_with(OLD_MAGIC) {
        (OLD_HEADER_LEN + word(file, OLD_HEADER_LEN - 4)? * OLD_ENTRY_LEN).next_multiple_of(8)
    } else {
        0
    };
    file.get(start..).filter(|cache| cache.starts_with(MAGIC))
}

fn word(bytes: &[u8], offset: usize) -> Option<usize> {
    u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?).try_into().ok()
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command};

    use super::*;
    use crate::image::alias;

    fn made_by_ldconfig(format: &str) -> Vec<u8> {
        let dir = tempfile::tempdir().unwrap();
        let cache = dir.path().join("cache");
        fs::write(dir.path().join("libcuda.so.1"), alias("libcuda.so.1", "libc.so.6")).unwrap();
        let mut ldconfig = Command::new("/sbin/ldconfig");
        ldconfig
            .args(["-X", "-i", "-f", "/dev/null", "-c", format, "-C"])
            .args([&cache, dir.path()]);
        assert!(ldconfig.output().unwrap().status.success());
        fs::read(cache).unwrap()
    }

    #[test]
    fn caches_of_old_and_new_distributions_are_read() {
        for format in ["compat", "new"] {
            let cache = made_by_ldconfig(format);
            let (_, path) = entries(&cache).find(|(name, _)| *name == "libcuda.so.1").unwrap();
            assert!(path.starts_with('/') && path.ends_with("/libcuda.so.1"), "{format}: {path}");
        }
    }

    #[test]
    fn a_damaged_cache_names_nothing() {
        let cache = made_by_ldconfig("new");
        assert!((0..200).all(|length| entries(&cache[..length]).count() == 0));
        for magic in [OLD_MAGIC, MAGIC] {
            assert_eq!(entries(&[magic, &[0xff; 200]].concat()).count(), 0);
        }
    }
}
