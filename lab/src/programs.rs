//! The pinned programs that the lab runs, each installed from conda-forge on first use.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::network::on_host;

/// Names a folder that holds the programs, in place of the cache.
const PROGRAMS_VARIABLE: &str = "LAB_PROGRAMS";

/// A Kubernetes release that the lab can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kubernetes {
    /// Too old for ValidatingAdmissionPolicy.
    V1_29,
    V1_30,
    V1_34,
}

impl Kubernetes {
    /// Chooses the release for every cluster that does not ask for one.
    pub const VARIABLE: &str = "LAB_KUBERNETES";

    /// The release named by [`Self::VARIABLE`], or the newest.
    pub fn selected() -> Self {
        match env::var(Self::VARIABLE).as_deref() {
            Ok("1.29") => Self::V1_29,
            Ok("1.30") => Self::V1_30,
            Ok("1.34") | Err(_) => Self::V1_34,
            Ok(other) => panic!("{} is {other:?}: use 1.29, 1.30 or 1.34", Self::VARIABLE),
        }
    }

    pub fn version(self) -> &'static str {
        match self {
            Self::V1_29 => "1.29.4",
            Self::V1_30 => "1.30.3",
            Self::V1_34 => "1.34.3",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Etcd,
    ApiServer(Kubernetes),
    ControllerManager(Kubernetes),
    Scheduler(Kubernetes),
    Kubectl(Kubernetes),
    Helm3,
    Helm4,
    Kustomize,
    Flux,
    Opa,
    Wrk,
    Actionlint,
}

impl Program {
    /// Where the program is, after installing it if need be.
    pub fn path(self) -> PathBuf {
        let (file, package, version) = self.pin();
        let Some(folder) = env::var_os(PROGRAMS_VARIABLE) else {
            return installed(package, version).join("bin").join(file);
        };
        let file = if self == Self::Helm3 { "helm3" } else { file };
        let path = Path::new(&folder).join(file);
        path.canonicalize().unwrap_or_else(|error| {
            panic!("{PROGRAMS_VARIABLE} is set, so {package} {version} should be at {}: {error}", path.display())
        })
    }

    /// The program outside any cluster, with none of the user's settings.
    pub fn command(self) -> Command {
        let mut command = Command::new(self.path());
        command.env_clear().env("HOME", cache().join("home"));
        command.envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    /// The file's name, and the package and version that hold it.
    fn pin(self) -> (&'static str, &'static str, &'static str) {
        let server = |file, release: Kubernetes| (file, "kubernetes-server", release.version());
        match self {
            Self::Etcd => ("etcd", "etcd", "3.4.16"),
            Self::ApiServer(release) => server("kube-apiserver", release),
            Self::ControllerManager(release) => server("kube-controller-manager", release),
            Self::Scheduler(release) => server("kube-scheduler", release),
            Self::Kubectl(release) => ("kubectl", "kubernetes-client", release.version()),
            Self::Helm3 => ("helm", "kubernetes-helm", "3.19.0"),
            Self::Helm4 => ("helm", "kubernetes-helm", "4.2.0"),
            Self::Kustomize => ("kustomize", "kustomize", "5.8.1"),
            Self::Flux => ("flux", "flux", "2.8.8"),
            Self::Opa => ("opa", "opa", "1.17.0"),
            Self::Wrk => ("wrk", "wrk", "4.2.0"),
            Self::Actionlint => ("actionlint", "actionlint", "1.7.12"),
        }
    }
}

fn cache() -> PathBuf {
    env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .expect("set HOME or XDG_CACHE_HOME")
        .join("undangle-lab")
}

fn installed(package: &str, version: &str) -> PathBuf {
    let cache = cache();
    let prefix = cache.join(format!("{package}-{version}"));
    let complete = prefix.join(".complete");
    if complete.exists() {
        return prefix;
    }
    let _lock = fs::create_dir_all(&cache)
        .and_then(|()| File::create(cache.join("lock")))
        .and_then(|file| file.lock().map(|()| file))
        .unwrap_or_else(|error| panic!("cannot lock {}: {error}", cache.display()));
    if !complete.exists() {
        if prefix.exists() {
            fs::remove_dir_all(&prefix).expect("remove an interrupted install");
        }
        install(&format!("{package}=={version}"), &prefix);
        File::create(complete).expect("mark the install as complete");
    }
    prefix
}

fn install(package: &str, prefix: &Path) {
    eprintln!("installing {package} into {}", prefix.display());
    let installer = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(|name| {
            let mut command = Command::new(name);
            command
                .args(["create", "--yes", "--quiet", "--override-channels"])
                .args(["--channel", "conda-forge", package, "--prefix"])
                .arg(prefix)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::piped());
            crate::process::end_with_parent(&mut command);
            // The calling thread may be in a cluster's network, which leads nowhere.
            on_host(move || command.spawn()).ok()
        })
        .unwrap_or_else(|| {
            panic!(
                "cannot install {package}: none of micromamba, mamba and conda is on PATH.\n\
                 Install micromamba (https://mamba.readthedocs.io), or set {PROGRAMS_VARIABLE} to \
                 a folder that holds etcd, kube-apiserver, kube-controller-manager, kubectl and helm"
            )
        });
    let output = installer.wait_with_output().expect("run the installer");
    assert!(output.status.success(), "cannot install {package}:\n{}", String::from_utf8_lossy(&output.stderr));
}
