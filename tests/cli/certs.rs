use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use lab::{Output, Run};
use tempfile::TempDir;

use crate::{assert_has, folder};

fn certs(within: &TempDir, flags: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_undangle")).env_clear().current_dir(within).arg("certs").args(flags).run()
}

#[test]
fn it_certifies_each_host_and_keeps_keys_private() {
    let home = folder(&[]);
    certs(&home, &["--namespace=guard", "--host=guard.example.com", "--host=10.0.0.7"]).success();
    let path = |name| home.path().join("certs").join(name);
    let mode = |name| fs::metadata(path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["ca.key", "tls.key", "ca.crt", "tls.crt"].map(mode), [0o600, 0o600, 0o644, 0o644]);

    let der = pem::parse(fs::read(path("tls.crt")).unwrap()).unwrap().into_contents().into();
    let certificate = rustls::server::ParsedCertificate::try_from(&der).unwrap();
    let certifies = |host: &str| rustls::client::verify_server_name(&certificate, &host.try_into().unwrap()).is_ok();
    let hosts = ["undangle.guard.svc", "guard.example.com", "10.0.0.7", "undangle.undangle-system.svc"];
    assert_eq!(hosts.map(certifies), [true, true, true, false]);
}

#[test]
fn it_overwrites_only_when_forced() {
    let home = folder(&[("certs/tls.key", "mine")]);
    let key = || fs::read_to_string(home.path().join("certs/tls.key")).unwrap();
    assert_has(&certs(&home, &[]).exits(2).stderr, "certs/tls.key exists");
    assert_has(&certs(&home, &["--force", "--host=a b"]).exits(2).stderr, "'a b' is neither");
    assert_eq!((key().as_str(), fs::read_dir(home.path().join("certs")).unwrap().count()), ("mine", 1));
    certs(&home, &["--force"]).success();
    assert_has(&key(), "PRIVATE KEY");
}
