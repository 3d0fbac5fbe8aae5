//! What the tests of `fix`, `restore`, `why` and the incidents share.

use std::fs;
use std::process::Command;

use lab::objects::path;
use lab::{Cluster, Output, Response, Run, wait_for, wait_until};
use serde_json::{Value, json};

pub const BIN: &str = env!("CARGO_BIN_EXE_undangle");

/// The binary with the words of a command line, in the cluster's folder.
pub fn command(cluster: &Cluster, line: &str) -> Command {
    let mut command = cluster.command(BIN);
    command.args(shlex::split(line).expect("balanced quotes")).current_dir(cluster.folder());
    command
}

pub fn undangle(cluster: &Cluster, line: &str) -> Output {
    command(cluster, line).run()
}

pub fn why_of(cluster: &Cluster, error: impl AsRef<[u8]>) -> Output {
    command(cluster, "why -").run_with(error)
}

/// Asserts that the output has these texts, in this order.
#[track_caller]
pub fn says(output: Output, texts: &[&str]) -> Output {
    let all = format!("{}{}", output.stdout, output.stderr);
    let mut rest = all.as_str();
    for text in texts {
        rest = rest.split_once(text).unwrap_or_else(|| panic!("expected {text:?} next in {output}")).1;
    }
    output
}

/// The first suggested command that starts with these words.
#[track_caller]
pub fn suggested<'a>(output: &'a Output, start: &str) -> &'a str {
    let found = output.stdout.lines().find_map(|line| Some(&line[line.find(&format!("  {start}"))? + 2..]));
    found.unwrap_or_else(|| panic!("expected the command {start:?} in {output}"))
}

/// Pastes a line into a real shell, in which `undangle` and `kubectl` are the programs under test.
pub fn paste(cluster: &Cluster, line: &str) -> Output {
    let script = format!("undangle() {{ \"$BIN\" \"$@\"; }}; kubectl() {{ \"$KUBECTL\" \"$@\"; }}; {line}");
    let mut shell = cluster.command("bash");
    shell.env("BIN", BIN).env("KUBECTL", cluster.kubectl_command().get_program());
    shell.args(["-c", &script]).current_dir(cluster.folder()).run()
}

/// The object as stored, less its status and what no client can choose. Who owns each field is part of it.
pub fn stored(cluster: &Cluster, object: &Value) -> Option<Value> {
    let response = cluster.client().get(&path(object));
    let mut stored = (response.status != 404).then(|| response.success().body)?;
    stored.as_object_mut()?.remove("status");
    for key in ["uid", "resourceVersion", "generation", "creationTimestamp"] {
        stored["metadata"][key].take();
    }
    let mut owners = stored["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
    owners.retain(|entry| entry["subresource"].is_null());
    stored["metadata"]["managedFields"] = json!(owners);
    Some(stored)
}

/// Creates the object, as soon as its kind is served, and gives it as [`stored`].
pub fn create(cluster: &Cluster, object: &Value) -> Value {
    wait_until("the object to be accepted", || cluster.client().create(object).into_result());
    stored(cluster, object).expect("it was just created")
}

pub fn wait_gone(cluster: &Cluster, object: &Value) {
    wait_for(&format!("{} to go", path(object)), || cluster.client().get(&path(object)).status == 404);
}

/// Repeats a request until the API server has noticed a change, and fails it with these words. Gives the error.
pub fn wait_refused(words: &str, request: impl Fn() -> Response) -> String {
    wait_until(words, || match request() {
        response if response.message().contains(words) => Ok(response.message().to_owned()),
        response => Err(response),
    })
}

/// The same for a program.
pub fn wait_failing(words: &str, run: impl Fn() -> Output) -> Output {
    wait_until(words, || match run() {
        output if output.code != 0 && output.stderr.contains(words) => Ok(output),
        output => Err(output),
    })
}

/// Makes the first webhook of a configuration match these requests, whatever the object's labels.
pub fn matching(mut configuration: Value, operation: &str, group: &str, resource: &str) -> Value {
    let rule = json!({"operations": [operation], "apiGroups": [group], "apiVersions": ["*"], "resources": [resource]});
    configuration["webhooks"][0]["rules"] = json!([rule]);
    configuration["webhooks"][0]["objectSelector"].take();
    configuration
}

/// Confines the first webhook of a configuration to one namespace.
pub fn only_in(mut configuration: Value, namespace: &str) -> Value {
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    configuration["webhooks"][0]["namespaceSelector"] = selector;
    configuration
}

/// Writes a Helm chart of these objects, and gives its folder.
pub fn chart(cluster: &Cluster, name: &str, objects: &[Value]) -> String {
    let folder = cluster.folder().join(name);
    fs::create_dir_all(folder.join("templates")).unwrap();
    fs::write(folder.join("Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n")).unwrap();
    let documents: Vec<_> = objects.iter().map(Value::to_string).collect();
    fs::write(folder.join("templates/all.yaml"), documents.join("\n---\n")).unwrap();
    folder.display().to_string()
}

/// A kubeconfig that may repair validating webhooks, and lacks every optional right: it cannot list ReplicaSets, send
/// a POST to a backend, or read metrics.
pub fn narrow_account(cluster: &Cluster, id: &str) -> std::path::PathBuf {
    cluster.namespace(id);
    let resources = "--resource=validatingwebhookconfigurations,services,services/proxy,endpointslices,namespaces,\
                     deployments,statefulsets,daemonsets,pods,events";
    cluster.kubectl(&["create", "clusterrole", id, "--verb=get,list,update,delete", resources]).success();
    let (role, account) = (format!("--clusterrole={id}"), format!("--serviceaccount={id}:default"));
    cluster.kubectl(&["create", "clusterrolebinding", id, &role, &account]).success();
    let asked = ["auth", "can-i", "list", "services", &format!("--as=system:serviceaccount:{id}:default")];
    lab::wait_for("the role to take effect", || cluster.kubectl(&asked).code == 0);
    cluster.kubeconfig_for(id, "default")
}
