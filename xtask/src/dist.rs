//! `cargo xtask dist`

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail, ensure};
use lab::{Program, repository};
use serde_json::{Value, json};

use crate::cargo::{self, capture, execute};

const OVERLAYS: [&str; 5] = ["audit", "warn", "enforce", "strict", "observe"];

/// Build the files of a release into dist/
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask dist --image registry.example.com/undangle")]
pub struct Args {
    /// The image's repository, for the manifests and the chart. Its tag is the version
    #[arg(long, default_value = "undangle")]
    image: String,

    /// Where the files will be published, for the krew manifest [default: dist/ itself]
    #[arg(long)]
    url: Option<String>,

    /// Also archive a binary that was built for another platform, such as linux/arm64 or darwin/arm64
    #[arg(long, value_name = "OS/ARCH=FILE", value_parser = parse_binary)]
    binary: Vec<(Platform, PathBuf)>,
}

/// As krew names it.
#[derive(Clone)]
struct Platform {
    os: String,
    architecture: String,
}

fn parse_binary(text: &str) -> anyhow::Result<(Platform, PathBuf)> {
    let (platform, file) = text.split_once('=').context("expected OS/ARCH=FILE")?;
    let (os, architecture) = platform.split_once('/').context("expected OS/ARCH=FILE")?;
    Ok((Platform { os: os.into(), architecture: architecture.into() }, fs::canonicalize(file)?))
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let binary = cargo::release("--bin=undangle")?;
    let version = capture(Command::new(&binary).arg("--version"))?;
    let release = Release {
        version: version.trim().trim_start_matches("undangle ").to_owned(),
        binary,
        folder: repository("dist"),
    };
    if release.folder.exists() {
        fs::remove_dir_all(&release.folder)?;
    }
    fs::create_dir(&release.folder)?;

    let url = args.url.unwrap_or(format!("file://{}", release.folder.display()));
    let own = (Platform { os: "linux".into(), architecture: architecture()?.into() }, release.binary.clone());
    let mut platforms = Vec::new();
    for (platform, binary) in [own].into_iter().chain(args.binary) {
        let archive = release.archive(&platform, &binary)?;
        platforms.push(release.krew_platform(&platform, &archive, &url)?);
    }
    release.krew_manifest(platforms)?;
    for overlay in OVERLAYS {
        release.manifest(overlay, &args.image)?;
    }
    release.chart(&args.image)?;
    release.checksums()
}

struct Release {
    version: String,
    /// For this machine.
    binary: PathBuf,
    folder: PathBuf,
}

impl Release {
    /// Gives the archive's name.
    fn archive(&self, Platform { os, architecture }: &Platform, binary: &Path) -> anyhow::Result<String> {
        let staging = tempfile::tempdir()?;
        let at = |name: &str| staging.path().join(name);
        fs::copy(binary, at("undangle"))?;
        // A copy, because krew refuses an archive that holds a link.
        fs::copy(binary, at("kubectl-undangle"))?;
        fs::copy(repository("LICENSE"), at("LICENSE"))?;
        fs::create_dir(at("completions"))?;
        for (shell, file) in [("bash", "undangle"), ("zsh", "_undangle"), ("fish", "undangle.fish")] {
            let script = capture(Command::new(&self.binary).args(["completions", shell]))?;
            fs::write(at("completions").join(file), script)?;
        }
        let name = format!("undangle-{}-{os}-{architecture}.tar.gz", self.version);
        execute(
            Command::new("tar")
                .current_dir(&staging)
                .args(["--create", "--gzip", "--owner=0", "--group=0", "--file"])
                .arg(self.folder.join(&name))
                .args(["undangle", "kubectl-undangle", "completions", "LICENSE"]),
        )?;
        Ok(name)
    }

    fn manifest(&self, overlay: &str, image: &str) -> anyhow::Result<()> {
        // kustomize takes only a relative path to a base.
        let staging = tempfile::tempdir_in(&self.folder)?;
        let kustomization = json!({
            "resources": [format!("../../deploy/{overlay}")],
            "images": [{"name": "undangle", "newName": image}],
        });
        fs::write(staging.path().join("kustomization.yaml"), kustomization.to_string())?;
        let manifest = capture(Program::Kustomize.command().arg("build").arg(staging.path()))?;
        let tagged = format!("{image}:{}", self.version);
        ensure!(manifest.contains(&tagged), "deploy/{overlay} does not run {tagged}");
        Ok(fs::write(self.folder.join(format!("undangle-{overlay}.yaml")), manifest)?)
    }

    fn chart(&self, image: &str) -> anyhow::Result<()> {
        const DEFAULT: &str = "repository: undangle\n";
        let staging = tempfile::tempdir()?;
        let chart = staging.path().join("undangle");
        execute(Command::new("cp").arg("-R").arg(repository("deploy/chart")).arg(&chart))?;
        // Edited as text, to keep the comments that `helm show values` prints.
        let values = fs::read_to_string(chart.join("values.yaml"))?;
        ensure!(values.contains(DEFAULT), "values.yaml has no {DEFAULT:?}");
        let values = values.replace(DEFAULT, &format!("repository: {}\n", json!(image)));
        fs::write(chart.join("values.yaml"), values)?;
        let mut helm = Program::Helm4.command();
        capture(helm.current_dir(&self.folder).arg("package").arg(chart))?;
        let package = format!("undangle-{}.tgz", self.version);
        ensure!(self.folder.join(package).exists(), "Chart.yaml's version is not {}", self.version);
        Ok(())
    }

    fn krew_platform(
        &self,
        Platform { os, architecture }: &Platform,
        archive: &str,
        url: &str,
    ) -> anyhow::Result<Value> {
        let checksum = capture(self.sha256sum().arg(archive))?;
        Ok(json!({
            "selector": {"matchLabels": {"os": os, "arch": architecture}},
            "uri": format!("{}/{archive}", url.trim_end_matches('/')),
            "sha256": checksum.split(' ').next(),
            "files": [{"from": "kubectl-undangle", "to": "."}, {"from": "LICENSE", "to": "."}],
            "bin": "kubectl-undangle",
        }))
    }

    fn krew_manifest(&self, platforms: Vec<Value>) -> anyhow::Result<()> {
        let plugin = json!({
            "apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
            "kind": "Plugin",
            "metadata": {"name": "undangle"},
            "spec": {
                "version": format!("v{}", self.version),
                "shortDescription": "Find and repair dangling webhooks and APIs",
                "description": "Finds admission webhooks, CRD conversions and APIServices whose \
                    Service is missing or empty, explains what they block, and repairs them.",
                "platforms": platforms,
            },
        });
        Ok(fs::write(self.folder.join("krew.yaml"), serde_saphyr::to_string(&plugin)?)?)
    }

    fn checksums(&self) -> anyhow::Result<()> {
        let files = fs::read_dir(&self.folder)?.map(|file| Ok(file?.file_name()));
        let mut files = files.collect::<anyhow::Result<Vec<_>>>()?;
        files.sort();
        let checksums = capture(self.sha256sum().args(files))?;
        print!("{checksums}");
        Ok(fs::write(self.folder.join("SHA256SUMS"), checksums)?)
    }

    fn sha256sum(&self) -> Command {
        let mut command = Command::new("sha256sum");
        command.current_dir(&self.folder);
        command
    }
}

/// This machine's architecture, as Kubernetes names it.
fn architecture() -> anyhow::Result<&'static str> {
    match ARCH {
        "x86_64" => Ok("amd64"),
        "aarch64" => Ok("arm64"),
        other => bail!("releases are built on x86_64 and aarch64, not on {other}"),
    }
}

#[test]
fn the_krew_manifest_selects_each_archive_by_its_platform() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let release = Release { version: "1.2.3".into(), binary: "/bin/echo".into(), folder: folder.path().into() };
    let (platform, binary) = parse_binary("darwin/arm64=/bin/echo")?;
    let entry = release.krew_platform(&platform, &release.archive(&platform, &binary)?, "https://example.com/")?;
    assert_eq!(entry["selector"]["matchLabels"], json!({"os": "darwin", "arch": "arm64"}));
    assert_eq!(entry["uri"], "https://example.com/undangle-1.2.3-darwin-arm64.tar.gz");
    Ok(())
}

#[test]
fn the_workflows_and_the_action_that_they_use_pass_actionlint() -> anyhow::Result<()> {
    let workflows = fs::read_dir(repository(".github/workflows"))?;
    let workflows = workflows.map(|file| Ok(file?.path()));
    execute(Program::Actionlint.command().args(workflows.collect::<anyhow::Result<Vec<_>>>()?))
}
