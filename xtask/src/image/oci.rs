//! Writes image archives. The same files always give the same bytes.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use crate::{cache, files};

const MEDIA: &str = "application/vnd.oci.image";
const PATH: &str = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// A directory tree as a tar archive, with root as its owner and no times.
pub fn layer(root: &Path) -> Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    append_tree(&mut archive, root, root)?;
    Ok(archive.into_inner()?)
}

fn append_tree(archive: &mut Builder<Vec<u8>>, root: &Path, directory: &Path) -> Result<()> {
    for path in files::list(directory)? {
        let name = path.strip_prefix(root)?;
        let metadata = path.symlink_metadata()?;
        let mode = metadata.permissions().mode() & 0o7777;
        if metadata.is_dir() {
            archive.append_data(&mut header(EntryType::Directory, mode, 0), name, io::empty())?;
            append_tree(archive, root, &path)?;
        } else if metadata.is_symlink() {
            let target = fs::read_link(&path)?;
            archive.append_link(&mut header(EntryType::Symlink, mode, 0), name, target)?;
        } else if metadata.is_file() {
            let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()));
            archive.append_data(
                &mut header(EntryType::Regular, mode, metadata.len()),
                name,
                file?,
            )?;
        } else {
            bail!("{} is not a file, a directory or a link; leave it out", path.display());
        }
    }
    Ok(())
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

/// What an image runs.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// A container's arguments are passed to this program.
    Entrypoint(&'a [&'a str]),
    /// A container's arguments replace the shell.
    Shell,
}

/// Writes an OCI archive that is a Docker archive as well, since tools differ in which they read.
pub fn write(path: &Path, name: &str, layers: &[Vec<u8>], start: Start) -> Result<()> {
    let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
    let mut archive = Archive(Builder::new(BufWriter::new(file)));
    let layers: Vec<Value> =
        layers.iter().map(|layer| archive.blob("layer.v1.tar", layer)).collect::<Result<_>>()?;
    let config = json!({
        "architecture": "amd64",
        "os": "linux",
        "config": match start {
            Start::Entrypoint(words) => json!({"Env": [PATH], "Entrypoint": words}),
            Start::Shell => json!({"Env": [PATH], "Cmd": ["sh"]}),
        },
        "rootfs": {
            "type": "layers",
            "diff_ids": layers.iter().map(|layer| &layer["digest"]).collect::<Vec<_>>(),
        },
    });
    let config = archive.blob("config.v1+json", config.to_string().as_bytes())?;
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": format!("{MEDIA}.manifest.v1+json"),
        "config": config,
        "layers": layers,
    });
    let mut manifest = archive.blob("manifest.v1+json", manifest.to_string().as_bytes())?;
    manifest["annotations"] = json!({"io.containerd.image.name": name});

    let for_docker = json!([{
        "Config": blob_path(&config),
        "RepoTags": [name],
        "Layers": layers.iter().map(blob_path).collect::<Vec<_>>(),
    }]);
    for (name, content) in [
        ("index.json", json!({"schemaVersion": 2, "manifests": [manifest]})),
        ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
        ("manifest.json", for_docker),
    ] {
        archive.file(name, content.to_string().as_bytes())?;
    }
    Ok(archive.0.into_inner()?.flush()?)
}

struct Archive(Builder<BufWriter<File>>);

impl Archive {
    /// Adds content under its digest, and returns its descriptor.
    fn blob(&mut self, kind: &str, content: &[u8]) -> Result<Value> {
        let descriptor = json!({
            "mediaType": format!("{MEDIA}.{kind}"),
            "digest": format!("sha256:{}", cache::sha256(content)),
            "size": content.len(),
        });
        self.file(&blob_path(&descriptor), content)?;
        Ok(descriptor)
    }

    fn file(&mut self, name: &str, content: &[u8]) -> Result<()> {
        let mut header = header(EntryType::Regular, 0o644, content.len() as u64);
        Ok(self.0.append_data(&mut header, name, content)?)
    }
}

fn blob_path(descriptor: &Value) -> String {
    format!("blobs/{}", descriptor["digest"].as_str().unwrap_or_default().replace(':', "/"))
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    fn archive_of(names: [&str; 2], content: &str, modified: u64) -> Vec<u8> {
        let scratch = tempfile::tempdir().unwrap();
        let (root, archive) = (scratch.path().join("root"), scratch.path().join("image.tar"));
        for path in names.map(|name| root.join(name)) {
            files::write(&path, content).unwrap();
            let modified = UNIX_EPOCH + Duration::from_secs(modified);
            File::open(path).unwrap().set_modified(modified).unwrap();
        }
        write(&archive, "localhost/test:dev", &[layer(&root).unwrap()], Start::Shell).unwrap();
        fs::read(archive).unwrap()
    }

    #[test]
    fn an_archive_depends_on_its_files_and_not_on_when_or_where_they_were_made() {
        let archive = archive_of(["etc/a", "bin/b"], "one", 1);
        assert!(archive == archive_of(["bin/b", "etc/a"], "one", 2));
        assert!(archive != archive_of(["etc/a", "bin/b"], "two", 1));
    }
}
