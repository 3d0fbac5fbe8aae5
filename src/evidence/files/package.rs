//! Kustomizations and Helm charts: folders whose files are not yet the objects that a cluster gets.

use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::documents::{self, Documents};
use super::input::{self, Input};
use super::location::Mark;
use super::tree::Node;

/// How much of a failed command's standard error is shown.
const ERROR_BYTES: u64 = 2000;

pub struct Kustomization {
    pub file: PathBuf,
    /// A component cannot be rendered on its own.
    pub is_component: bool,
    /// Its resources, bases and components, as canonical paths.
    pub includes: Vec<PathBuf>,
    /// Canonical paths.
    pub patches: Vec<PathBuf>,
}

impl Kustomization {
    pub fn of(folder: &Path) -> Option<Self> {
        let names = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
        let file = names.into_iter().map(|name| folder.join(name)).find(|file| file.is_file())?;
        with_document(&file, |root| {
            // Flux has a kind of this name too.
            let version = root.and_then(|root| root.text_at("apiVersion"));
            if version.is_some_and(|version| !version.starts_with("kustomize.config.k8s.io/")) {
                return None;
            }
            let paths = |keys: [&str; 3]| {
                let items = keys.into_iter().flat_map(|key| root.map_or(&[][..], |root| root.items_at(key)));
                let names = items.filter_map(|item| item.text().or(item.text_at("path")));
                names.filter_map(|name| folder.join(name).canonicalize().ok()).collect()
            };
            Some(Self {
                file: file.clone(),
                is_component: root.and_then(|root| root.text_at("kind")) == Some("Component"),
                includes: paths(["resources", "bases", "components"]),
                patches: paths(["patches", "patchesStrategicMerge", "patchesJson6902"]),
            })
        })
    }
}

pub struct Chart {
    /// A library chart cannot be rendered on its own.
    pub is_library: bool,
}

impl Chart {
    const FILE: &str = "Chart.yaml";
    /// The folders that Helm renders together.
    pub const FOLDERS: [&str; 3] = ["templates", "crds", "charts"];

    pub fn of(folder: &Path) -> Option<Self> {
        let file = Some(folder.join(Self::FILE)).filter(|file| file.is_file())?;
        Some(with_document(&file, |root| Self {
            is_library: root.and_then(|it| it.text_at("type")) == Some("library"),
        }))
    }
}

/// A file that cannot be read gives `None`. It is reported when it is read as a manifest, or rendered.
fn with_document<T>(file: &Path, look: impl FnOnce(Option<&Node>) -> T) -> T {
    let bytes = Input::Named(file.into()).bytes().unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let mut budget = documents::alias_budget(&text);
    let mut documents = Documents::new(&text, Mark::default(), &mut budget).map_while(Result::ok);
    look(documents.find(|root| !root.entries().is_empty()).as_ref())
}

/// A folder that the user's own kubectl or helm renders.
pub enum Build {
    Kustomization { folder: PathBuf, file: PathBuf },
    Chart { folder: PathBuf, namespace: String },
}

impl Build {
    /// Like `<stdin>`, it names no file.
    pub fn name(&self) -> String {
        match self {
            Self::Kustomization { folder, .. } => format!("<kubectl kustomize {}>", input::name(folder)),
            Self::Chart { folder, .. } => format!("<helm template {}>", input::name(folder)),
        }
    }

    /// The file behind a rendered object. Helm's `# Source:` begins with the chart's name, and not with its folder.
    pub fn source(&self, comment: Option<&str>) -> String {
        match self {
            Self::Kustomization { file, .. } => input::name(file),
            Self::Chart { folder, .. } => {
                let inside = comment.and_then(|comment| comment.split_once('/')).map_or(Chart::FILE, |(_, rest)| rest);
                input::name(&folder.join(inside))
            }
        }
    }

    pub fn run(&self) -> io::Result<Vec<u8>> {
        let (program, arguments, folder): (_, &[&str], _) = match self {
            Self::Kustomization { folder, .. } => ("kubectl", &["kustomize"], folder),
            Self::Chart { folder, namespace } => {
                ("helm", &["template", "--include-crds", "--namespace", namespace], folder)
            }
        };
        let mut errors = tempfile::tempfile()?;
        let mut command = Command::new(program);
        // Without the `./`, a folder's name could be taken for a flag, a git URL or a chart in a repository.
        command.args(arguments).arg(Path::new(".").join(folder));
        let started = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors.try_clone()?).spawn();
        let mut child =
            started.map_err(|error| io::Error::other(format!("--build needs {program} on the PATH: {error}")))?;
        // Past the size limit the pipe closes, which ends the command.
        let output = input::decode(child.stdout.take().expect("it is piped"), 0);
        let status = child.wait()?;
        if status.success() || output.is_err() {
            return output;
        }
        let mut said = Vec::new();
        errors.rewind()?;
        errors.take(ERROR_BYTES).read_to_end(&mut said)?;
        Err(io::Error::other(format!("{program} failed ({status}): {}", String::from_utf8_lossy(&said).trim())))
    }
}
