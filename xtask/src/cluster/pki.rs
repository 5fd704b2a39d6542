//! The cluster's certificate authority, and the identities that it issues.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};
use serde_json::json;

use crate::files;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    directory: PathBuf,
}

/// A certificate and its key, in PEM.
pub struct Identity {
    certificate: String,
    key: String,
}

impl Authority {
    /// Writes `ca.crt`, and the pair of keys for service accounts, to a new `directory`.
    pub fn create(directory: PathBuf) -> Result<Self> {
        DirBuilder::new().mode(0o700).create(&directory)?;
        let mut params = subject("kerf-test-cluster", "kerf", &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        files::write(directory.join("ca.crt"), issuer.pem())?;
        let accounts = KeyPair::generate()?;
        files::write(directory.join("accounts.key"), accounts.serialize_pem())?;
        files::write(directory.join("accounts.pub"), accounts.public_key_pem())?;
        Ok(Self { issuer, directory })
    }

    /// Writes `NAME.crt` and `NAME.key`, for `user` as a client and for `hosts` as a server.
    pub fn issue(&self, name: &str, user: &str, group: &str, hosts: &[String]) -> Result<Identity> {
        let key = KeyPair::generate()?;
        let certificate = subject(user, group, hosts)?.signed_by(&key, &self.issuer)?.pem();
        let key = key.serialize_pem();
        files::write(self.directory.join(format!("{name}.crt")), &certificate)?;
        files::write(self.directory.join(format!("{name}.key")), &key)?;
        Ok(Identity { certificate, key })
    }

    /// Writes a kubeconfig that needs no other file, for its owner's eyes only.
    pub fn write_kubeconfig(&self, path: &Path, server: &str, identity: &Identity) -> Result<()> {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "kerf",
            "contexts": [{"name": "kerf", "context": {"cluster": "kerf", "user": "kerf"}}],
            "clusters": [{"name": "kerf", "cluster": {
                "server": format!("https://{server}"),
                "certificate-authority-data": BASE64_STANDARD.encode(self.issuer.pem()),
            }}],
            "users": [{"name": "kerf", "user": {
                "client-certificate-data": BASE64_STANDARD.encode(&identity.certificate),
                "client-key-data": BASE64_STANDARD.encode(&identity.key),
            }}],
        });
        let file = File::options().write(true).create_new(true).mode(0o600).open(path);
        file.and_then(|mut file| writeln!(file, "{config:#}"))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

fn subject(user: &str, group: &str, hosts: &[String]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, user);
    params.distinguished_name.push(DnType::OrganizationName, group);
    Ok(params)
}
