use std::collections::HashSet;
use std::env;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, ensure};
use jiff::SignedDuration;

use super::Outcome;
use super::options::{ClusterArgs, GraceArgs, RenderProgress};
use super::output::Output;
use crate::diagnose::Report;
use crate::evidence::files::{self, Baseline, Exclude, Inventory, Options, Settings, Tools};
use crate::judge::{ReportLabel, ServiceName, text};
use crate::render::{self, snippet, style};

/// Check that the webhooks, CRD conversions and APIServices in manifests point at Services that exist
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle lint manifests/
  undangle lint --build .
  undangle lint --build --each overlays/*
  helm template --include-crds --namespace shop . | undangle lint --namespace shop -
  undangle lint --baseline undangle-baseline.json manifests/
  undangle lint --cluster --output sarif webhooks.yaml")]
pub struct Args {
    /// YAML or JSON files, folders of them, or - for the standard input; all are checked as one cluster
    #[arg(value_name = "PATH", required = true, value_hint = clap::ValueHint::AnyPath)]
    paths: Vec<PathBuf>,

    /// Check each PATH as a cluster of its own
    #[arg(long)]
    each: bool,

    /// Render kustomizations, charts and what Flux and Argo CD deploy, with kubectl and helm, and check the result
    #[arg(long)]
    build: bool,

    /// How long one download or render of --build may take
    #[arg(long, value_name = "DURATION", default_value = "2m", requires = "build", value_parser = super::options::duration)]
    build_timeout: SignedDuration,

    /// The Kubernetes version that charts are rendered for
    #[arg(long, value_name = "VERSION", default_value = "1.34.0", requires = "build")]
    kube_version: String,

    /// An API that charts find in .Capabilities, such as cert-manager.io/v1 (repeat it, or separate with commas)
    #[arg(long, value_name = "GROUP/VERSION", value_delimiter = ',', requires = "build")]
    api_versions: Vec<String>,

    /// Skip the files and folders whose path ends with this glob, such as 'tests' or '*.tmpl.yaml' (repeatable)
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<Exclude>,

    /// The namespace of objects that have no metadata.namespace
    #[arg(long, short, default_value = "default", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: String,

    /// Assume that this Service exists, because it is created at run time (repeat it, or separate with commas)
    #[arg(long, value_name = "NAMESPACE/NAME", value_delimiter = ',', value_parser = service)]
    assume_service: Vec<ServiceName>,

    /// Report only the findings that this file does not list
    #[arg(long, value_name = "FILE", conflicts_with = "write_baseline")]
    baseline: Option<PathBuf>,

    /// Save the current findings to this file, for --baseline
    #[arg(long, value_name = "FILE")]
    write_baseline: Option<PathBuf>,

    /// Also read the live cluster: the Services that the files lack, and the references that the files would break
    #[arg(long)]
    cluster: bool,

    #[command(flatten)]
    grace: GraceArgs,

    #[command(flatten)]
    connection: ClusterArgs,

    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let read = |file| self.read_baseline(file).with_context(|| format!("cannot use the baseline {}", shown(file)));
        let baseline = self.baseline.as_deref().map(read).transpose()?;
        let mut reports = self.check()?;
        excuse_empty_paths(&mut reports);
        let written = self.write_baseline.as_deref().map(|file| write_baseline(file, &reports)).transpose()?;
        if let Some(mut baseline) = baseline.or(written.flatten()) {
            reports.iter_mut().for_each(|report| report.hide_known(&mut baseline, &self.output.skip));
        }
        reports.iter().try_for_each(|report| self.output.show(|| snippet::render(report)))?;
        self.output.finish(&Vec::from_iter(reports.into_iter().map(|report| (report, self.connection.shell()))), false)
    }

    fn read(&self) -> anyhow::Result<Vec<(Option<ReportLabel>, Inventory)>> {
        let line = RenderProgress::default();
        let options = Options {
            namespace: self.namespace.clone(),
            exclude: self.exclude.clone(),
            tools: self.build.then(|| self.tools()).transpose()?,
            each: self.each,
            progress: Box::new(move |progress| line.show(progress)),
        };
        let (labels, paths): (Vec<_>, Vec<_>) = self.clusters(&options)?.into_iter().unzip();
        let mut inventories = files::read_each(&paths, &options);
        inventories.iter_mut().for_each(|inventory| inventory.assume(&self.assume_service));
        Ok(labels.into_iter().zip(inventories).collect())
    }

    fn check(&self) -> anyhow::Result<Vec<Report>> {
        let inventories = self.read()?.into_iter();
        let report = |label, inventory: Inventory| {
            let mut report = Report { label, ..Report::of_files(inventory, self.grace.clock()) };
            report.skip(&self.output.skip);
            report
        };
        if !self.cluster {
            let offline = |(label, mut inventory): (_, Inventory)| {
                inventory.complete_without_cluster();
                report(label, inventory)
            };
            return Ok(inventories.map(offline).collect());
        }
        super::block_on(async {
            let (api, mut reports) = (self.connection.connect().await?, Vec::new());
            for (label, mut inventory) in inventories {
                inventory.complete_from_cluster(&api).await;
                reports.push(report(label, inventory));
            }
            Ok(reports)
        })
    }

    fn tools(&self) -> anyhow::Result<Tools> {
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let settings = Settings {
            timeout: self.build_timeout.unsigned_abs(),
            cache: cache.or_else(|| Some(env::home_dir()?.join(".cache"))),
            kube_version: self.kube_version.clone(),
            api_versions: self.api_versions.clone(),
        };
        Tools::new(settings).context("cannot create a temporary folder for --build")
    }

    /// The paths that are checked together.
    fn clusters(&self, options: &Options) -> anyhow::Result<Vec<(Option<ReportLabel>, &[PathBuf])>> {
        let paths = Vec::from_iter(self.paths.iter().filter(|path| !options.excludes(path)));
        ensure!(!paths.is_empty(), "--exclude matches every PATH, so there is nothing to check");
        if !self.each {
            return Ok(vec![(None, &self.paths)]);
        }
        let mut seen = HashSet::new();
        let distinct = paths.into_iter().filter(|path| seen.insert(label(path)));
        Ok(distinct.map(|path| (Some(ReportLabel::Path(label(path))), std::slice::from_ref(path))).collect())
    }

    fn read_baseline(&self, file: &Path) -> anyhow::Result<Baseline> {
        let baseline = Baseline::read(file).map_err(|error| anyhow::anyhow!(text::printable(&format!("{error:#}"))))?;
        let fits = baseline.findings().all(|(key, _)| key.label.is_some() == self.each);
        ensure!(fits, "it was written {} --each", if self.each { "without" } else { "with" });
        Ok(baseline)
    }
}

/// `--each clusters/*` also matches what is no cluster. That is a problem only if no path has anything to check.
fn excuse_empty_paths(reports: &mut [Report]) {
    let is_empty = |report: &Report| report.files.is_some_and(|files| files.is_empty);
    if !reports.iter().all(is_empty) {
        reports.iter_mut().filter(|it| is_empty(it)).for_each(|report| report.notes.push(report.problems.remove(0)));
    }
}

/// An incomplete check would drop findings from the file, and so leaves it alone.
fn write_baseline(file: &Path, reports: &[Report]) -> anyhow::Result<Option<Baseline>> {
    if reports.iter().any(|report| !report.problems.is_empty()) {
        render::tell(format!("The baseline {} was not written, because some input could not be read", shown(file)));
        return Ok(None);
    }
    let baseline: Baseline = reports.iter().flat_map(Report::keys).collect();
    baseline.write(file).with_context(|| format!("cannot write the baseline {}", shown(file)))?;
    render::tell(format!("Wrote {} to {}", style::counted(baseline.findings().count(), "finding"), shown(file)));
    Ok(Some(baseline))
}

/// `./prod/` and `prod` are the same path in a baseline.
fn label(path: &Path) -> String {
    let plain = PathBuf::from_iter(path.components().filter(|part| *part != Component::CurDir));
    if plain == *"" { ".".into() } else { plain.display().to_string() }
}

fn shown(file: &Path) -> String {
    text::printable(&file.display().to_string())
}

fn service(text: &str) -> Result<ServiceName, &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts.map(|(namespace, name)| ServiceName::new(namespace, name)).ok_or("expected NAMESPACE/NAME")
}
