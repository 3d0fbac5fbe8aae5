//! `kubectl kustomize`, on a copy of what a kustomization refers to.
//!
//! The copy has the layout of the repository, and no links. A file from outside a kustomization's folder is copied into
//! it. So kustomize's own rule, that files are below their kustomization, stays on, and stops any path not known here.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::process::Process;
use super::{Failure, Job, values};
use crate::evidence::files::package::{KUSTOMIZATION_FILES, is_url};
use crate::evidence::files::repository::{Outside, normal, relative};
use crate::evidence::files::secrets::Secrets;
use crate::evidence::files::yaml::json::{self, Fields};

/// Fields whose items are manifests, kustomizations or URLs.
const RESOURCES: [&str; 3] = ["resources", "bases", "components"];
/// The same, but the manifests configure kustomize's built-in plugins, and can name more files.
const PLUGINS: [&str; 3] = ["generators", "transformers", "validators"];
const FILES: [&str; 9] =
    ["path", "paths", "files", "envs", "env", "crds", "configurations", "patchesstrategicmerge", "targetfilepath"];
/// Fields in which more of those can be.
const NESTED: [&str; 7] =
    ["patches", "patchesjson6902", "replacements", "configmapgenerator", "secretgenerator", "openapi", "items"];
const MAX_DEPTH: usize = 100;

/// A kustomization as it will be rendered, which may differ from the file in its folder.
pub struct Kustomization {
    /// Canonical.
    pub folder: PathBuf,
    /// A map.
    pub fields: Value,
}

/// Adds items to a list that may not be there yet.
pub fn append(list: &mut Value, items: impl IntoIterator<Item = Value>) {
    *list = list.items().iter().cloned().chain(items).collect();
}

impl Job<'_> {
    pub fn kustomization_in(&mut self, folder: &Path) -> Result<Option<Kustomization>, Failure> {
        let Some(file) = self.file_in(folder, &KUSTOMIZATION_FILES)? else { return Ok(None) };
        self.used.extend(KUSTOMIZATION_FILES.map(|name| folder.join(name)));
        let text = self.read(&file)?;
        let broken = |why| Failure::Broken(format!("cannot read {}: {why}", self.repository.name(&file)));
        Ok(Some(Kustomization { folder: folder.into(), fields: values::parse(&text).map_err(broken)? }))
    }

    pub fn kustomize(&mut self, kustomization: Kustomization) -> Result<String, Failure> {
        let mut copy = Workspace::new(self)?;
        let folder = copy.place(&kustomization.folder);
        copy.kustomization(kustomization, 0)?;
        copy.render(&folder)
    }

    /// Applies the patches of a kustomization to a text.
    pub fn patch(&mut self, manifests: &str, patches: &Value) -> Result<String, Failure> {
        let copy = Workspace::new(self)?;
        let folder = copy.root.path().to_owned();
        let inline = patches.items().iter().map(|it| json!({"patch": it["patch"], "target": it["target"]}));
        let fields = json!({"resources": ["rendered.yaml"], "patches": Value::from_iter(inline)});
        write(&folder.join("rendered.yaml"), manifests)?;
        write(&folder.join(KUSTOMIZATION_FILES[0]), &fields.to_string())?;
        copy.render(&folder)
    }
}

struct Workspace<'j, 'a> {
    job: &'j mut Job<'a>,
    /// Stands for the root of the repository.
    root: TempDir,
    folders: HashSet<PathBuf>,
    /// Each name that was made up for a file, with the name that it stands for.
    renamed: Vec<(String, String)>,
    urls: Vec<String>,
    /// What the `secretGenerator`s hold.
    secrets: Secrets,
}

impl<'j, 'a> Workspace<'j, 'a> {
    fn new(job: &'j mut Job<'a>) -> Result<Self, Failure> {
        let (folders, renamed, secrets) = Default::default();
        Ok(Self { root: job.tools.new_folder()?, job, folders, renamed, urls: Vec::new(), secrets })
    }

    fn inside<'p>(&self, real: &'p Path) -> &'p Path {
        real.strip_prefix(&self.job.repository.root).expect("only paths in the repository are found")
    }

    fn place(&self, real: &Path) -> PathBuf {
        self.root.path().join(self.inside(real))
    }

    fn render(self, folder: &Path) -> Result<String, Failure> {
        let mut kubectl = Process::new(self.job.tools, "kubectl", "kustomize");
        kubectl.command.arg(folder);
        if !self.urls.is_empty() {
            kubectl.allow_downloads();
        }
        let mut is_own_fault = self.urls.is_empty();
        let rendered = kubectl.run(String::new(), |said| {
            is_own_fault = !self.urls.iter().any(|url| said.contains(url));
            self.in_users_words(said)
        });
        if is_own_fault { rendered } else { rendered.map_err(Failure::elsewhere) }
    }

    /// kustomize names the copies, and prints a whole object that it cannot use.
    fn in_users_words(&self, said: String) -> String {
        let root = self.root.path().display().to_string();
        let said = said.replace(&format!("{root}/"), "").replace(&root, ".");
        let mut said = self.renamed.iter().fold(said, |said, (made_up, own)| said.replace(made_up, own));
        let mut secrets = self.secrets.clone();
        let copies = walkdir::WalkDir::new(self.root.path()).into_iter().flatten();
        let texts = copies.filter_map(|copy| fs::read_to_string(copy.path()).ok());
        for text in texts.filter(|text| text.contains("Secret")) {
            let objects = json::split(&text).into_iter().flat_map(|it| json::parse(it).unwrap_or_default());
            objects.filter(|it| it["kind"] == "Secret").for_each(|secret| secrets.add_object(&secret));
        }
        secrets.hide(&mut said);
        said
    }

    fn kustomization(&mut self, kustomization: Kustomization, depth: usize) -> Result<(), Failure> {
        let Kustomization { folder, mut fields } = kustomization;
        self.folders.insert(folder.clone());
        self.note_secrets(&folder, &fields);
        self.copy_named(&folder, &mut fields, Some(depth))?;
        for (place, item) in fields["helmCharts"].items().to_vec().iter().enumerate() {
            let name = format!("helmCharts[{place}].yaml");
            let rendered = self.job.inflate(&folder, &fields, item)?;
            write(&self.place(&folder).join(&name), &rendered)?;
            append(&mut fields["resources"], [name.into()]);
        }
        fields
            .as_object_mut()
            .into_iter()
            .for_each(|it| it.retain(|key, _| key != "helmCharts" && key != "helmGlobals"));
        if fields.as_object().is_some_and(|it| it.keys().all(|key| key == "apiVersion" || key == "kind")) {
            fields["resources"] = json!([]);
        }
        write(&self.place(&folder).join(KUSTOMIZATION_FILES[0]), &fields.to_string())
    }

    fn note_secrets(&mut self, folder: &Path, fields: &Value) {
        for generator in fields["secretGenerator"].items() {
            let files = generator["envs"].texts().filter_map(|name| self.job.repository.find(folder, name).ok()?);
            let texts = Vec::from_iter(Vec::from_iter(files).iter().filter_map(|file| self.job.read(file).ok()));
            for line in generator["literals"].texts().chain(texts.iter().flat_map(|text| text.lines())) {
                self.secrets.add(line.split_once('=').map_or(line, |(_, value)| value));
            }
        }
    }

    /// Copies all that the fields name, and makes them name the copies. Only a kustomization has a `depth`.
    fn copy_named(&mut self, folder: &Path, fields: &mut Value, depth: Option<usize>) -> Result<(), Failure> {
        for (key, value) in fields.as_object_mut().into_iter().flatten() {
            // kustomize takes a field in any case, even with the letters of Unicode that fold to `s` and `k`.
            let key = key.to_uppercase().to_lowercase();
            let items = if let Value::Array(items) = value { items } else { std::slice::from_mut(value) };
            for item in items {
                match (key.as_str(), item) {
                    (key, Value::String(name)) if let (true, Some(depth)) = (RESOURCES.contains(&key), depth) => {
                        self.resource(folder, name, depth)?
                    }
                    (key, Value::String(name)) if let (true, Some(depth)) = (PLUGINS.contains(&key), depth) => {
                        self.plugin(folder, name, depth)?
                    }
                    ("files", Value::String(source)) => {
                        let (key, name) = source.split_at(source.find('=').map_or(0, |at| at + 1));
                        *source = format!("{key}{}", self.file(folder, name)?);
                    }
                    (key, Value::String(name)) if FILES.contains(&key) => *name = self.file(folder, name)?,
                    (key, item) if NESTED.contains(&key) => self.copy_named(folder, item, None)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn resource(&mut self, folder: &Path, name: &mut String, depth: usize) -> Result<(), Failure> {
        match self.job.repository.find(folder, &name)? {
            Some(base) if base.is_dir() => {
                fs::create_dir_all(self.place(&base))?;
                if depth > MAX_DEPTH {
                    return Err(Failure::Broken(format!("its bases are over {MAX_DEPTH} levels deep")));
                } else if !self.folders.contains(&base)
                    && let Some(kustomization) = self.job.kustomization_in(&base)?
                {
                    self.kustomization(kustomization, depth + 1)?;
                }
                // Without the `./`, a folder's name could be taken for a Git URL.
                *name = format!("./{}", relative(folder, &base).display());
            }
            Some(file) => {
                self.job.manifests.push(file);
                *name = self.file(folder, name)?;
            }
            None => self.absent(folder, name)?,
        }
        Ok(())
    }

    /// A URL, or a mistake that kustomize will report.
    fn absent(&mut self, folder: &Path, name: &str) -> Result<(), Failure> {
        if normal(&self.inside(folder).join(name)).is_none() || name.to_lowercase().contains("file://") {
            return Err(Outside(name.into()).into());
        }
        // kustomize hands the user, the host and the `ref` to git as arguments.
        if name.starts_with('-') || ["=-", "=%", "//-", "::-", "@-"].iter().any(|start| name.contains(start)) {
            return Err(Failure::Broken(format!("git could take a part of {name} for a flag")));
        }
        if is_url(name) {
            self.urls.push(name.into());
        }
        Ok(())
    }

    fn plugin(&mut self, folder: &Path, name: &mut String, depth: usize) -> Result<(), Failure> {
        let is_inline = name.contains('\n') || name.starts_with('{');
        let text = match self.job.repository.find(folder, &name)? {
            _ if is_inline => name.clone(),
            Some(file) if file.is_file() => self.job.read(&file)?,
            _ => {
                // A kustomization renders the configuration. Its paths still start in this folder.
                let known = self.job.manifests.len();
                self.resource(folder, name, depth)?;
                for file in self.job.manifests.split_off(known) {
                    let mut plugins = json::parse(&self.job.read(&file)?).unwrap_or_default();
                    plugins.iter_mut().try_for_each(|plugin| self.copy_files_of(folder, plugin))?;
                }
                return Ok(());
            }
        };
        let broken = |_| {
            Failure::Broken(format!(
                "a plugin's configuration in {} is not valid YAML",
                self.job.repository.name(folder)
            ))
        };
        let mut plugins = json::parse(&text).map_err(broken)?;
        plugins.iter_mut().try_for_each(|plugin| self.copy_files_of(folder, plugin))?;
        *name = self.made_up_name(if is_inline { "inline" } else { name }, "plugin.yaml");
        write(&self.place(folder).join(name), &String::from_iter(plugins.iter().map(|it| format!("---\n{it}\n"))))
    }

    fn copy_files_of(&mut self, folder: &Path, plugin: &mut Value) -> Result<(), Failure> {
        if plugin["apiVersion"].text().is_some_and(|version| version != "builtin") && plugin["kind"] != "List" {
            let kind = plugin["kind"].text().unwrap_or_default();
            return Err(Failure::Unavailable(format!("it needs the kustomize plugin {kind}, and lint runs none")));
        }
        // No built-in plugin has bases or plugins of its own.
        self.copy_named(folder, plugin, None)
    }

    /// Gives the name of the copy. What is no file is left to kustomize: it may be a URL or an inline patch.
    fn file(&mut self, folder: &Path, name: &str) -> Result<String, Failure> {
        let Some(real) = self.job.repository.find(folder, name)?.filter(|real| real.is_file()) else {
            if name.starts_with("https://") || name.starts_with("http://") {
                self.urls.push(name.into());
            }
            return Ok(name.into());
        };
        // A generator makes a key of the file's name.
        let own = Path::new(name).file_name().unwrap_or_default().to_string_lossy();
        let is_in_place = normal(Path::new(name)).is_some_and(|it| folder.join(it) == real);
        let name = if is_in_place && !KUSTOMIZATION_FILES.contains(&&*own) {
            name.into()
        } else {
            self.made_up_name(name, &own)
        };
        let copy = self.place(folder).join(normal(Path::new(&name)).expect("it is below the folder"));
        fs::create_dir_all(copy.parent().expect("it is in the copy"))?;
        // The copy of a read-only file cannot be overwritten.
        if !copy.exists() {
            fs::copy(&real, copy)?;
        }
        self.job.used.insert(real);
        Ok(name)
    }

    fn made_up_name(&mut self, name: &str, file: &str) -> String {
        let made_up = format!(".undangle-{}/{file}", self.renamed.len());
        self.renamed.push((made_up.clone(), name.into()));
        made_up
    }
}

fn write(file: &Path, text: &str) -> Result<(), Failure> {
    fs::create_dir_all(file.parent().expect("it is in the copy"))?;
    Ok(fs::write(file, text)?)
}
