//! A certificate that someone else issues, in files.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::Timestamp;
use tokio::sync::watch;

use super::identity::{self, Identity};
use crate::judge::text;

const MAX_BYTES: u64 = 1 << 20;
/// Reading again works for every way to replace a file, the kubelet's swap of a link included.
const POLL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Files {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub ca: Option<PathBuf>,
}

impl Files {
    pub fn load(&self) -> anyhow::Result<Identity> {
        let chain = read(&self.cert, identity::certificates)?;
        let key = read(&self.key, identity::private_key)?;
        let authorities = self.ca.as_ref().map(|ca| read(ca, identity::certificates)).transpose()?;
        Identity::new(chain, key, authorities.unwrap_or_default(), Timestamp::now())
            .with_context(|| format!("cannot serve {}", shown(&self.cert)))
    }

    pub async fn follow(&self, want: watch::Sender<Option<Identity>>) {
        let mut reported = None;
        loop {
            tokio::time::sleep(POLL).await;
            match self.load() {
                Ok(identity) => {
                    reported = None;
                    want.send_if_modified(|wanted| wanted.replace(identity) != *wanted);
                }
                Err(error) => {
                    let error = text::printable(&format!("{error:#}"));
                    if reported.as_ref() != Some(&error) {
                        tracing::error!(error, "the certificate files are unusable; keeping the old certificate");
                    }
                    reported = Some(error);
                }
            }
        }
    }
}

fn read<T>(path: &Path, parse: fn(&[u8]) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let parsed = || {
        let mut pem = Vec::new();
        let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(File::open(path)?);
        decoded.take(MAX_BYTES + 1).read_to_end(&mut pem)?;
        ensure!(pem.len() as u64 <= MAX_BYTES, "it is larger than 1 MiB");
        parse(&pem)
    };
    parsed().with_context(|| format!("cannot read {}", shown(path)))
}

fn shown(path: &Path) -> String {
    text::printable(&path.to_string_lossy())
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::guard::tls::Set;

    const HOUR: SignedDuration = SignedDuration::from_hours(1);

    fn issued(at: Timestamp) -> Set {
        Set::new(&["a.b.svc".into()], HOUR, HOUR, at).unwrap()
    }

    fn load(set: &Set, save: impl Fn(&str) -> Vec<u8>) -> anyhow::Result<Identity> {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        set.parts().into_iter().for_each(|(name, pem)| std::fs::write(path(name), save(pem)).unwrap());
        Files { cert: path("tls.crt"), key: path("tls.key"), ca: Some(path("ca.crt")) }.load()
    }

    #[test]
    fn files_read_the_same_however_they_were_saved() {
        let set = issued(Timestamp::now());
        let clean = load(&set, |pem| pem.into()).unwrap();
        let ways: [fn(&str) -> Vec<u8>; 5] = [
            |pem| pem.replace('\n', "\r\n").into(),
            |pem| format!("\u{feff}{pem}").into(),
            |pem| format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            |pem| format!("Bag Attributes\n  friendlyName: é\n{pem}\n\n").into(),
            |pem| pem.trim_end().into(),
        ];
        for save in ways {
            assert_eq!(load(&set, save).unwrap(), clean);
        }
    }

    #[test]
    fn unusable_files_are_named_with_the_cause() {
        let (good, other) = (issued(Timestamp::now()), issued(Timestamp::now() - HOUR / 2));
        for (set, cause) in [
            (Set { key: other.key.clone(), ..good.clone() }, "tls.crt: the key is not the certificate's"),
            (Set { ca_cert: other.ca_cert.clone(), ..good.clone() }, "tls.crt: the CA does not vouch"),
            (Set { cert: good.key.clone(), ..good.clone() }, "tls.crt: it holds no PEM certificate"),
            (Set { key: good.key[..99].into(), ..good.clone() }, "tls.key: it holds no whole, unencrypted"),
            (Set { ca_cert: good.ca_cert.repeat(9999), ..good.clone() }, "ca.crt: it is larger than 1 MiB"),
            (issued(Timestamp::now() - 2 * HOUR), "tls.crt: the certificate expired at"),
        ] {
            let error = format!("{:#}", load(&set, |pem| pem.into()).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
