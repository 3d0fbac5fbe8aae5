//! What a `sourceRef` or a `chartRef` of Flux leads to.

use std::path::Path;

use serde_json::Value;

use super::render::Render;
use crate::evidence::files::gitops::Referent;
use crate::evidence::files::repository::{Mount, Outside, address, normal};
use crate::evidence::files::tools::Failure;
use crate::evidence::files::yaml::json::Fields;

/// `flux bootstrap` and the Flux Operator create a GitRepository of this name for the repository that they start from.
const BOOTSTRAP: &str = "flux-system";

#[derive(Clone, Copy)]
pub struct SourceRef<'a> {
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> SourceRef<'a> {
    /// `namespace` is that of the object that holds the reference.
    pub fn new(fields: &'a Value, namespace: &'a str) -> Self {
        let text = |key| fields[key].text().unwrap_or_default();
        Self { kind: text("kind"), namespace: fields["namespace"].text().unwrap_or(namespace), name: text("name") }
    }

    pub fn is_bootstrap(self) -> bool {
        (self.kind, self.name) == ("GitRepository", BOOTSTRAP)
    }

    pub fn find<'r>(self, render: &mut Render<'r>) -> Result<&'r Referent, Failure> {
        let Self { kind, namespace, name } = self;
        if name.is_empty() {
            return Err(Failure::Unavailable("it names no source".into()));
        }
        let found = render.find(kind, namespace, name);
        let found =
            found.ok_or_else(|| Failure::Unavailable(format!("{kind} {namespace}/{name} is not in the files")))?;
        found.caveat.iter().for_each(|reason| render.doubt(reason.clone()));
        Ok(found)
    }

    /// Succeeds if the source's files are in this repository, and has the render's paths start at the source's root.
    pub fn open(self, render: &mut Render) -> Result<(), Failure> {
        if self.kind != "ExternalArtifact" {
            return self.is_this_repository(render);
        }
        let generator = self.find(render)?;
        let artifacts = generator.object["spec"]["artifacts"].items().iter().filter(|it| it["name"] == self.name);
        let mounts = artifacts.flat_map(|it| it["copy"].items()).map(|copy| mount(render, generator, copy));
        let mounts: Vec<_> = mounts.collect::<Result<_, _>>()?;
        if mounts.is_empty() {
            return Err(Failure::Unavailable(format!("no ArtifactGenerator in the files makes {}", self.name)));
        }
        render.job.repository = render.job.repository.with_mounts(mounts);
        Ok(())
    }

    /// Whether the files say that it is this repository, or that is only assumed.
    pub fn is_certain(self, render: &Render) -> bool {
        self.kind == "GitRepository" && render.find(self.kind, self.namespace, self.name).is_some()
    }

    fn is_this_repository(self, render: &mut Render) -> Result<(), Failure> {
        if self.is_bootstrap() && !self.is_certain(render) {
            return Ok(());
        }
        let url = self.find(render)?.object["spec"]["url"].text().unwrap_or_default();
        match self.kind {
            "GitRepository" if render.job.repository.is_at(url) => Ok(()),
            "GitRepository" => Err(other_repository(url)),
            kind => Err(Failure::Unavailable(format!(
                "its files are in {kind} {}, which lint does not download",
                self.name
            ))),
        }
    }
}

pub fn other_repository(url: &str) -> Failure {
    Failure::Unavailable(format!("its files are in {}, which is not a Git remote of this repository", address(url)))
}

/// One `copy` of an ArtifactGenerator, such as from `@repository/apps/**` to `@artifact/base/`.
fn mount(render: &mut Render, generator: &Referent, copy: &Value) -> Result<Mount, Failure> {
    let parts = |key| copy[key].text().and_then(|text| text.strip_prefix('@')?.split_once('/')).unwrap_or_default();
    let ((alias, from), (_, to)) = (parts("from"), parts("to"));
    let folder =
        from.strip_suffix("**").filter(|it| !it.contains(['*', '?', '[', '{']) && copy["exclude"].items().is_empty());
    let source = generator.object["spec"]["sources"].items().iter().find(|source| source["alias"] == alias);
    let (Some(folder), Some(source)) = (folder, source) else {
        let name = &generator.name;
        return Err(Failure::Unavailable(format!(
            "ArtifactGenerator {name} copies something other than whole folders"
        )));
    };
    SourceRef::new(source, &generator.namespace).is_this_repository(render)?;
    Ok(Mount { folder: render.folder(folder)?, at: normal(Path::new(to)).ok_or_else(|| Outside(to.into()))? })
}
