//! The repository around a path: which files `--build` may read, and which URLs mean this repository.

use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use super::bytes;

#[derive(Clone, Default)]
pub struct Repository {
    /// Canonical.
    pub root: PathBuf,
    /// As [`address`] gives them.
    remotes: Vec<String>,
    /// Files are shown from here, unless the user gave an absolute path.
    shown_from: Option<PathBuf>,
    /// Empty unless this is a Flux artifact, which is made of folders of the repository.
    mounts: Vec<Mount>,
}

#[derive(Clone)]
pub struct Mount {
    /// Canonical.
    pub folder: PathBuf,
    /// Its place in the artifact.
    pub at: PathBuf,
}

/// A path leads out of the repository, or into its `.git`.
#[derive(Debug, thiserror::Error)]
#[error("{0} leads out of the repository, and --build reads only the Git checkout, or without one the current folder")]
pub struct Outside(pub String);

impl Repository {
    /// The Git checkout. Without one it is the current folder, or for a path outside that, the path's own folder.
    pub fn around(path: &Path) -> Self {
        let current = env::current_dir().and_then(fs::canonicalize).unwrap_or_default();
        // A link that a pull request adds must not choose the repository.
        let absolute = current.join(path);
        let links = absolute.ancestors().filter(|it| it.starts_with(&current) && it.is_symlink());
        let start = links.last().and_then(Path::parent).unwrap_or(&absolute);
        let mut folder = start.canonicalize().unwrap_or_else(|_| current.clone());
        if !folder.is_dir() {
            folder.pop();
        }
        let checkout = folder.ancestors().find(|it| it.join(".git").exists());
        let root = checkout.unwrap_or(if folder.starts_with(&current) { &current } else { &folder }).to_owned();
        Self { remotes: remotes(&root), root, shown_from: path.is_relative().then_some(current), mounts: Vec::new() }
    }

    pub fn with_mounts(&self, mounts: Vec<Mount>) -> Self {
        Self { mounts, ..self.clone() }
    }

    pub fn is_at(&self, url: &str) -> bool {
        self.remotes.contains(&address(url))
    }

    /// Of a canonical path. `.git` can hold the token with which CI made the checkout.
    pub fn contains(&self, real: &Path) -> bool {
        real.strip_prefix(&self.root).is_ok_and(|inside| inside.iter().all(|name| !name.eq_ignore_ascii_case(".git")))
    }

    /// The canonical path of what `name` means in a canonical `folder`, or `None` if there is no such file or folder.
    pub fn find(&self, folder: &Path, name: impl AsRef<Path>) -> Result<Option<PathBuf>, Outside> {
        let in_artifact = self.mounts.iter().find_map(|it| Some(it.at.join(folder.strip_prefix(&it.folder).ok()?)));
        match in_artifact {
            Some(place) => self.find_from_root(place.join(name)),
            None => self.checked(&folder.join(&name), name.as_ref()),
        }
    }

    /// For a path of Flux or Argo CD, in which `/` is the root too.
    pub fn find_from_root(&self, name: impl AsRef<Path>) -> Result<Option<PathBuf>, Outside> {
        let name = name.as_ref();
        let inside = normal(name.strip_prefix("/").unwrap_or(name)).ok_or_else(|| Outside(bytes::name(name)))?;
        if self.mounts.is_empty() {
            return self.checked(&self.root.join(inside), name);
        }
        // A later copy overwrites an earlier one.
        let paths = self.mounts.iter().rev().filter_map(|it| Some(it.folder.join(inside.strip_prefix(&it.at).ok()?)));
        paths.into_iter().find_map(|path| self.checked(&path, name).transpose()).transpose()
    }

    fn checked(&self, path: &Path, name: &Path) -> Result<Option<PathBuf>, Outside> {
        match path.canonicalize() {
            Ok(real) if self.contains(&real) => Ok(Some(real)),
            Ok(_) => Err(Outside(bytes::name(name))),
            Err(_) => Ok(None),
        }
    }

    /// A canonical path as the user would write it.
    pub fn shown(&self, real: &Path) -> PathBuf {
        self.shown_from.as_ref().map_or_else(|| real.into(), |current| relative(current, real))
    }

    pub fn name(&self, real: &Path) -> String {
        bytes::name(&self.shown(real))
    }
}

/// A relative path with no `.` or `..`, unless it leaves the folder that it starts in.
pub fn normal(path: &Path) -> Option<PathBuf> {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => normal.push(name),
            Component::CurDir => {}
            Component::ParentDir if normal.pop() => {}
            _ => return None,
        }
    }
    Some(normal)
}

/// The way from a folder to a path. Both are canonical.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = shared_depth(from, to);
    let way = PathBuf::from_iter(from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared)));
    if way == *"" { ".".into() } else { way }
}

/// How many names two paths begin with in common.
pub fn shared_depth(one: &Path, other: &Path) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

/// Read from the file, because git may be absent, or refuse a checkout that another user owns.
fn remotes(root: &Path) -> Vec<String> {
    let read = |file: PathBuf| fs::read_to_string(file).unwrap_or_default();
    // In a worktree or a submodule, `.git` is a file that names the folder.
    let git = root.join(read(root.join(".git")).strip_prefix("gitdir:").map_or(".git", str::trim));
    let config = read(git.join(read(git.join("commondir")).trim()).join("config"));
    let (mut in_remote, mut urls) = (false, Vec::new());
    for line in config.lines().map(str::trim) {
        if line.starts_with('[') {
            in_remote = line.starts_with("[remote");
        } else if let Some((key, url)) = line.split_once('=')
            && in_remote
            && matches!(key.trim(), "url" | "pushurl")
        {
            urls.push(address(url.trim().trim_matches('"')));
        }
    }
    urls
}

/// `host/path`, which is the same over HTTPS and SSH, and holds no password.
pub fn address(url: &str) -> String {
    let url = url.to_lowercase();
    let (host, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        None => url.split_once(':').or(url.split_once('/')).unwrap_or((&url, "")),
    };
    let host = host.rsplit('@').next().and_then(|host| host.split(':').next()).unwrap_or_default();
    format!("{host}/{}", path.trim_matches('/').trim_end_matches(".git"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_remote_has_the_same_address() {
        for url in [
            "https://git.example/Bank/fleet",
            "https://user:token@git.example/bank/fleet.git/",
            "ssh://git@git.example:22/bank/fleet.git",
            "git@git.example:bank/fleet.git",
        ] {
            assert_eq!(address(url), "git.example/bank/fleet", "{url}");
        }
    }

    #[test]
    fn a_path_that_leaves_its_folder_has_no_normal_form() {
        assert_eq!(normal(Path::new("./a/../b/")), Some("b".into()));
        assert_eq!(["a/../../a", "/a"].map(|path| normal(Path::new(path))), [None, None]);
    }
}
