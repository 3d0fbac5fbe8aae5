//! `--build` on repositories of Flux and Argo CD, with the real kubectl and helm.

mod action;
mod argo;
mod charts;
mod flux;
mod strangers;
mod unrendered;

use lab::Program;

use super::build::build;
use super::*;

const URL: &str = "https://git.example/bank/fleet";
const GIT_CONFIG: &str = "[remote \"origin\"]\n\turl = git@git.example:bank/fleet.git\n";
const PORT_MISSING: [&str; 1] = ["error port-missing"];

/// A checkout of [`URL`] that has the chart `charts/ledger`. That is sound unless the value `port` is set, and `service`
/// changes the Service that its webhook names.
fn repository(files: &[(&str, &str)]) -> TempDir {
    let own = |text: &str| edit(text, "namespace: bank", "namespace: {{ .Release.Namespace }}");
    let backend = edit(&own(BACKEND), "port: 443", "port: {{ .Values.port }}");
    let backend = edit(&backend, "ledger-webhook", "{{ .Release.Name }}");
    let hook = edit(&own(webhook()), "ledger-webhook", "{{ .Values.service | default .Release.Name }}");
    let hook = format!("{{{{ with .Values.refuse }}}}{{{{ fail (upper .) }}}}{{{{ end }}}}\n{hook}");
    let chart = [
        (".git/config", GIT_CONFIG),
        ("charts/ledger/Chart.yaml", "{apiVersion: v2, name: ledger, version: 1.0.0}"),
        ("charts/ledger/values.yaml", "port: 443"),
        ("charts/ledger/templates/backend.yaml", &backend),
        ("charts/ledger/templates/hook.yaml", &hook),
    ];
    folder(&[&chart, files].concat())
}

/// An object in the namespace `bank`, whose name is on line 4.
fn object(version: &str, kind: &str, name: &str, rest: &str) -> String {
    format!("apiVersion: {version}\nkind: {kind}\nmetadata:\n  name: {name}\n  namespace: bank\n{rest}\n---\n")
}

fn source(kind: &str, name: &str, spec: &str) -> String {
    object("source.toolkit.fluxcd.io/v1", kind, name, &format!("spec: {{{spec}}}"))
}

fn kustomization(name: &str, spec: &str) -> String {
    let spec =
        format!("spec: {{interval: 1h, prune: true, sourceRef: {{kind: GitRepository, name: flux-system}}, {spec}}}");
    object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, &spec)
}

fn release(name: &str, spec: &str) -> String {
    object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, &format!("spec: {{{spec}}}"))
}

/// Of the repository's own chart.
fn local_release(spec: &str) -> String {
    let chart = "chart: {spec: {chart: charts/ledger, sourceRef: {kind: GitRepository, name: flux-system}}}";
    release("ledger", &format!("{chart}, {spec}"))
}

fn application(name: &str, spec: &str) -> String {
    object("argoproj.io/v1alpha1", "Application", name, &format!("spec: {{destination: {{namespace: bank}}, {spec}}}"))
}

fn built(tree: &TempDir, arguments: &str) -> Output {
    build(tree, Program::Helm4, &format!("-o json {arguments}"))
}

fn messages(output: &Output, list: &str) -> String {
    column(output, list, "message").join("\n")
}

/// The Service of each finding, as "namespace/name".
fn services(output: &Output) -> Vec<String> {
    let name = |it: &Value| format!("{}/{}", text(&it["service"]["namespace"]), text(&it["service"]["name"]));
    findings(output).iter().map(name).collect()
}

/// Each finding as "FILE:LINE SOURCE".
fn places(output: &Output) -> Vec<String> {
    findings(output).iter().map(|it| format!("{}:{} {}", text(&it["file"]), it["line"], text(&it["source"]))).collect()
}
