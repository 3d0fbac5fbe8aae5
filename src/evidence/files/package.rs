//! Kustomizations and Helm charts: folders whose files are not yet the objects that a cluster gets.

use std::path::{Path, PathBuf};

use super::bytes;
use super::renderable::Renderable;
use super::yaml::documents::{self, Documents};
use super::yaml::mark::Mark;
use super::yaml::tree::Node;

/// The folders of a chart that Helm renders together.
pub const CHART_FOLDERS: [&str; 3] = ["templates", "crds", "charts"];

pub const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Kustomize,
    Helm,
}

impl Tool {
    pub fn renders(self) -> Renderable {
        if self == Self::Helm { Renderable::Chart } else { Renderable::Kustomization }
    }

    /// The file that makes a folder one for this tool.
    pub fn file_in(self, folder: &Path) -> Option<PathBuf> {
        let names: &[_] = match self {
            Self::Kustomize => &KUSTOMIZATION_FILES,
            Self::Helm => &["Chart.yaml"],
        };
        names.iter().map(|name| folder.join(name)).find(|file| file.is_file())
    }

    /// The canonical path of a file, or the `id` of the package in a folder.
    fn id(self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        self.file_in(&real).or(Some(real))
    }
}

/// A kustomization or a chart.
#[derive(Clone)]
pub struct Package {
    pub tool: Tool,
    pub folder: PathBuf,
    pub file: PathBuf,
    /// Its file, in its canonical folder.
    pub id: PathBuf,
    /// A component or a library chart cannot be rendered on its own.
    pub stands_alone: bool,
    /// The files and the other packages that it renders or is configured by.
    pub includes: Vec<PathBuf>,
    /// Canonical paths.
    pub patches: Vec<PathBuf>,
    /// A kustomization with objects that are in no manifest: it has `helmCharts` or a remote base.
    pub has_outside_objects: bool,
}

impl Package {
    pub fn of(tool: Tool, folder: &Path, may_read: impl Fn(&Path) -> bool) -> Option<Self> {
        // A file that cannot be read is reported when it is read as a manifest, or rendered.
        let text_of = |file: &Path| match may_read(file) {
            true => String::from_utf8_lossy(&bytes::file(file).unwrap_or_default()).into_owned(),
            false => String::new(),
        };
        let (file, id) = (tool.file_in(folder)?, tool.id(folder)?);
        let text = text_of(&file);
        let root = documents_of(&text).into_iter().next();
        let field = |key| root.as_ref().and_then(|root| root.text_at(key));
        let items = |keys: &'static [&str]| keys.iter().flat_map(|key| root.iter().flat_map(|it| it.items_at(key)));
        let names = |keys| items(keys).filter_map(|item| item.text().or(item.text_at("path")));
        let resolve = |name: &str| tool.id(&folder.join(name));
        let (stands_alone, includes, patches) = match tool {
            // Flux has a kind of this name too.
            Tool::Kustomize if field("apiVersion").is_some_and(|it| !it.starts_with("kustomize.config.k8s.io/")) => {
                return None;
            }
            Tool::Kustomize => {
                let includes = names(&["resources", "bases", "components", "transformers", "generators", "validators"]);
                let patches = names(&["patches", "patchesStrategicMerge", "patchesJson6902"]).map(String::from);
                let patches =
                    patches.chain(names(&["transformers"]).flat_map(|it| transformer_patches(folder, it, text_of)));
                let patches = patches.filter_map(|name| resolve(&name)).collect();
                let home = field("helmGlobals.chartHome").unwrap_or("charts");
                let charts =
                    items(&["helmCharts"]).filter_map(|it| Tool::Helm.id(&folder.join(home).join(it.text_at("name")?)));
                (field("kind") != Some("Component"), includes.filter_map(resolve).chain(charts).collect(), patches)
            }
            Tool::Helm => {
                let local = items(&["dependencies"]).filter_map(|it| it.text_at("repository")?.strip_prefix("file://"));
                (field("type") != Some("library"), local.filter_map(resolve).collect(), Vec::new())
            }
        };
        let has_outside_objects =
            items(&["helmCharts"]).next().is_some() || names(&["resources", "bases", "components"]).any(is_url);
        Some(Self { tool, folder: folder.into(), file, id, stands_alone, includes, patches, has_outside_objects })
    }
}

/// The files of PatchTransformers and their like. An item of `transformers` is a file's name, or else its text.
fn transformer_patches(folder: &Path, item: &str, text_of: impl Fn(&Path) -> String) -> Vec<String> {
    let file = folder.join(item);
    let text = if file.is_file() { text_of(&file) } else { item.into() };
    let all = documents_of(&text);
    let patchers = all.iter().filter(|it| it.text_at("kind").is_some_and(|kind| kind.starts_with("Patch")));
    let paths = patchers.flat_map(|it| it.get("path").into_iter().chain(it.items_at("paths")));
    paths.filter_map(|path| Some(path.text()?.into())).collect()
}

/// Of an item of `resources`.
pub fn is_url(name: &str) -> bool {
    name.contains("://") || name.starts_with("git@") || name.starts_with("github.com")
}

fn documents_of(text: &str) -> Vec<Node<'_>> {
    let mut budget = documents::alias_budget(text);
    let all = Documents::new(text, Mark::default(), &mut budget).map_while(Result::ok);
    all.filter(|root| !root.entries().is_empty()).collect()
}
