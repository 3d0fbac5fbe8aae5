//! `--build`: which kustomizations and charts the user's own kubectl or helm renders, and running them.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::bytes;
use super::package::{Package, Tool};
use super::problem::TOOL_SAID;

/// How much of a failed command's standard error is shown.
const ERROR_BYTES: u64 = 2000;

#[derive(Default)]
pub struct Plan {
    /// The ids of the packages that are rendered on their own.
    pub rendered: HashSet<PathBuf>,
    /// The files and packages that go into those.
    pub used: HashSet<PathBuf>,
}

impl Plan {
    /// A package that another includes is left to that one, unless the user names it.
    pub fn new(packages: &[Package], is_named: impl Fn(&Package) -> bool) -> Self {
        let by_id: HashMap<_, _> = packages.iter().map(|package| (&package.id, package)).collect();
        let included: HashSet<_> = packages.iter().flat_map(|package| &package.includes).collect();
        let whole = packages.iter().filter(|package| package.stands_alone);
        let (first, rest): (Vec<_>, Vec<_>) = whole.partition(|it| is_named(it) || !included.contains(&it.id));
        let mut plan = Self::default();
        first.into_iter().for_each(|package| plan.render(package, &by_id));
        // What is still left is in a cycle, or is included only by an unused component.
        for package in rest {
            if !plan.used.contains(&package.id) {
                plan.render(package, &by_id);
            }
        }
        plan
    }

    fn render(&mut self, package: &Package, by_id: &HashMap<&PathBuf, &Package>) {
        self.rendered.insert(package.id.clone());
        let mut open = vec![&package.id];
        while let Some(id) = open.pop() {
            if self.used.insert(id.clone()) {
                open.extend(by_id.get(id).into_iter().flat_map(|it| it.includes.iter().chain(&it.patches)));
            }
        }
    }
}

pub struct Build {
    pub package: Package,
    pub namespace: String,
}

impl Build {
    /// Like `<stdin>`, it names no file.
    pub fn name(&self) -> String {
        let command = if self.package.tool == Tool::Helm { "helm template" } else { "kubectl kustomize" };
        format!("<{command} {}>", bytes::name(&self.package.folder))
    }

    /// The file behind a rendered object. Helm's `# Source:` begins with the chart's name, and not with its folder.
    pub fn source(&self, comment: Option<&str>) -> String {
        match comment.and_then(|comment| comment.split_once('/')) {
            Some((_, inside)) if self.package.tool == Tool::Helm => bytes::name(&self.package.folder.join(inside)),
            _ => bytes::name(&self.package.file),
        }
    }

    pub fn run(&self) -> io::Result<Vec<u8>> {
        let (program, arguments): (_, &[&str]) = match self.package.tool {
            Tool::Kustomize => ("kubectl", &["kustomize"]),
            Tool::Helm => ("helm", &["template", "--include-crds", "--namespace", &self.namespace]),
        };
        let mut errors = tempfile::tempfile()?;
        let mut command = Command::new(program);
        // Without the `./`, a folder's name could be taken for a flag, a git URL or a chart in a repository.
        command.args(arguments).arg(Path::new(".").join(&self.package.folder));
        let started = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors.try_clone()?).spawn();
        let mut child =
            started.map_err(|error| io::Error::other(format!("--build needs {program} on the PATH: {error}")))?;
        // Past the size limit the pipe closes, which ends the command.
        let output = bytes::decode(child.stdout.take().expect("it is piped"), 0);
        let status = child.wait()?;
        if status.success() || output.is_err() {
            return output;
        }
        let mut said = Vec::new();
        errors.rewind()?;
        errors.take(ERROR_BYTES).read_to_end(&mut said)?;
        let said = String::from_utf8_lossy(&said);
        Err(io::Error::other(format!("{program} failed ({status}){TOOL_SAID}{}", said.trim())))
    }
}
