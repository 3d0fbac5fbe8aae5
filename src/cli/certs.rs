use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use jiff::{SignedDuration, Timestamp};
use rustls::pki_types::ServerName;

use super::Outcome;
use crate::guard::Install;
use crate::guard::tls::{self, Set};
use crate::judge::text;

/// Write a CA and a serving certificate, for `serve --tls-cert`
///
/// You rarely need this: by default the server creates and renews its own certificates.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  undangle certs\n  undangle certs --dir /etc/undangle --host guard.example.com")]
pub struct Args {
    /// Where to write ca.crt, ca.key, tls.crt and tls.key
    #[arg(long, value_name = "FOLDER", default_value = "certs")]
    dir: PathBuf,

    #[command(flatten)]
    install: Install,

    /// Another DNS name or IP address for the certificate, in addition to NAME.NAMESPACE.svc (repeatable)
    #[arg(long)]
    host: Vec<String>,

    /// How long the CA and the certificate last
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = tls::validity)]
    validity: SignedDuration,

    /// Replace files that exist
    #[arg(long)]
    force: bool,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let hosts = [vec![self.install.host()], self.host].concat();
        if let Some(bad) = hosts.iter().find(|host| ServerName::try_from(host.as_str()).is_err()) {
            bail!("{} is neither a DNS name nor an IP address", text::shell(bad));
        }
        let now = Timestamp::now();
        let set = Set::new(&hosts, self.validity, self.validity, now)?;
        let files = set.parts().map(|(name, pem)| (self.dir.join(name), pem));
        if let Some((path, _)) = files.iter().find(|(path, _)| !self.force && path.symlink_metadata().is_ok()) {
            bail!("{} exists: pass --force to replace the set, or --dir to write elsewhere", shown(path));
        }
        write(&self.dir, &files).with_context(|| format!("cannot write to {}", shown(&self.dir)))?;

        let until = (now + self.validity).strftime("%F %R UTC");
        let paths = String::from_iter(files.iter().map(|(path, _)| format!("  {}\n", shown(path))));
        crate::render::print(&format!("Wrote a certificate for {}, valid until {until}:\n{paths}", hosts.join(", ")))?;
        Ok(Outcome::Clean)
    }
}

/// Writes every new file before it replaces an old one, so that a full disk cannot destroy the old set.
fn write(folder: &Path, files: &[(PathBuf, &str)]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut staged = Vec::new();
    for (path, pem) in files {
        // A temporary file is for its owner alone, as a key should be.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        if path.extension().is_some_and(|extension| extension == "crt") {
            file.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
        }
        file.write_all(pem.as_bytes())?;
        staged.push((file, path));
    }
    staged.into_iter().try_for_each(|(file, path)| Ok(file.persist(path).map(drop)?))
}

fn shown(path: &Path) -> String {
    text::shell(&path.to_string_lossy()).into()
}
