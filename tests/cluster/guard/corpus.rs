//! Real operators' install manifests, each by its own installer, under `enforce`.

use std::fs;

use lab::{Cluster, Output, Program, Run};
use serde_json::json;

use super::{Seen, node};

struct Manifest {
    path: std::path::PathBuf,
    namespace: String,
    installer: String,
}

/// `None` where the corpus is absent.
fn corpus(verdict: &str) -> Option<Vec<Manifest>> {
    let folder = lab::corpus()?;
    let index = fs::read_to_string(folder.join("index.tsv")).unwrap();
    let rows = index.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let rows = rows.filter(|row| row[2] == verdict && row[3] != "none");
    Some(
        rows.map(|row| Manifest { path: folder.join(row[0]), namespace: row[1].into(), installer: row[3].into() })
            .collect(),
    )
}

impl Manifest {
    fn install(&self, cluster: &Cluster) -> Output {
        let scratch = tempfile::tempdir().unwrap();
        if self.installer == "helm" {
            let chart = scratch.path();
            fs::create_dir(chart.join("templates")).unwrap();
            fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: wrapped, version: 1.0.0}").unwrap();
            fs::write(chart.join("templates/all.yaml"), r#"{{ .Files.Get "manifest.yaml" }}"#).unwrap();
            std::os::unix::fs::symlink(&self.path, chart.join("manifest.yaml")).unwrap();
            let args = ["install", "wrapped", chart.to_str().unwrap(), "-n", &self.namespace, "--create-namespace"];
            return cluster.helm(Program::Helm3, &args);
        }
        // As the context's namespace, because `-n` refuses objects that name another.
        let kubeconfig = scratch.path().join("kubeconfig");
        fs::copy(cluster.kubeconfig(), &kubeconfig).unwrap();
        let kubectl = |args: &[&str]| cluster.kubectl_command().env("KUBECONFIG", &kubeconfig).args(args).run();
        kubectl(&["config", "set-context", "--current", "--namespace", &self.namespace]).success();
        if !fs::read_to_string(&self.path).unwrap().lines().any(|line| line == "kind: Namespace") {
            cluster.namespace(&self.namespace);
        }
        kubectl(&["apply", "--server-side", "--validate=false", "-f", self.path.to_str().unwrap()])
    }
}

#[test]
fn no_healthy_install_is_rejected() {
    let Some(corpus) = corpus("healthy") else { return };
    let cluster = Cluster::start();
    let node = node(&cluster, &[]);
    node.install("enforce");
    for manifest in corpus {
        let output = manifest.install(&cluster);
        let name = manifest.path.display();
        let rejected = |line: &&str| line.contains("undangle") && line.contains("denied");
        assert_eq!(output.stderr.lines().find(rejected), None, "{name}");
        // No pod runs, so each install that got as far as its references was judged and let through.
        assert!(output.stderr.contains("Allowance: "), "{name}: {output}");
        assert!(!output.stderr.contains("Allowance: unconfirmed"), "{name}: {output}");
        // A webhook with no pod would block the next install.
        let others = "app.kubernetes.io/name!=undangle,!kube-aggregator.kubernetes.io/automanaged";
        let kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations,apiservices";
        cluster.kubectl(&["delete", kinds, "-l", others]).success();
    }
}

#[test]
fn a_broken_install_is_warned_about_and_its_first_resource_rejected() {
    let Some(corpus) = corpus("broken") else { return };
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    node.install("enforce");
    for manifest in corpus {
        let output = manifest.install(&cluster);
        assert!(output.stderr.contains("service-missing: CustomResourceDefinition"), "{output}");
    }
    let resources = [
        json!({
            "apiVersion": "opentelemetry.io/v1alpha1",
            "kind": "OpenTelemetryCollector",
            "metadata": {"namespace": "default", "name": "first"},
            "spec": {"config": "{}", "managementState": "managed"},
        }),
        json!({
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodePool",
            "metadata": {"name": "first"},
            "spec": {"template": {"spec": {"requirements": [], "nodeClassRef": {"group": "a.b", "kind": "C", "name": "d"}}}},
        }),
    ];
    for resource in resources {
        lab::wait_until("the fence", || {
            let response = client.with_query("dryRun=All").create(&resource);
            if response.warnings.concat().contains("conversion-broken") { Ok(()) } else { Err(response) }
        });
        Seen::of(&client.create(&resource)).rejected("conversion-broken");
    }
}
