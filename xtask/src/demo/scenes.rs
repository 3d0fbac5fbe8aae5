//! undangle in each of its modes.

use lab::{Target, wait_until};
use serde_json::json;

use super::stage::{Stage, printed};

const APPLY_DANGLING: &str = "kubectl apply -f examples/dangling-webhook.yaml";
const DELETE_DANGLING: &str = "kubectl delete -f examples/dangling-webhook.yaml";

pub fn rejection(stage: &Stage) {
    stage.title("enforce: a reference to a missing Service is rejected");
    stage.install("enforce");
    stage.show("undangle status").success();
    let webhook = stage.show_in_picture("This webhook points at a Service that does not exist.", APPLY_DANGLING);
    printed(webhook.exits(1), "service-missing");
    let crd = stage.show("kubectl apply -f examples/dangling-crd.yaml");
    printed(crd.exits(1), "service-missing");
}

pub fn healthy_install(stage: &Stage) {
    stage.title("enforce: a healthy install passes, though its pod is not ready yet");
    let install = stage.show("kubectl apply -f examples/healthy-install.yaml");
    printed(install.success(), "created");

    stage.say("The pod starts on worker-1, and writes its CA into the webhook configuration.");
    let pod = wait_until("the Deployment's pod", || {
        let name = "kubectl get pods -n labeller -o 'jsonpath={.items[0].metadata.name}'";
        stage.run(name).into_result()
    });
    stage.cluster.schedulable_node("worker-1");
    stage.cluster.schedulable_node("worker-2");
    let target = Target::new("labeller", "labeller");
    let ip = stage.cluster.run_on(&target, &[pod.stdout], &["worker-1"])[0];
    let mut backend = stage.cluster.backend_for_pod(&target, ip);
    backend.start();
    let bundle = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": backend.target.ca_bundle}]);
    stage.run(&format!("kubectl patch mutatingwebhookconfiguration labeller --type=json -p '{bundle}'")).success();
    let scan = "undangle scan --fail-on warning";
    wait_until("a clean scan", || stage.run(scan).into_result());
    stage.show(scan).success();
}

pub fn warning(stage: &Stage) {
    stage.title("warn: the write passes, and kubectl shows the finding");
    stage.install("warn");
    printed(stage.show(APPLY_DANGLING).success(), "Warning:");
    stage.say("This is the outage that enforce prevented:");
    let write = "kubectl create configmap settings --dry-run=server";
    wait_until("the webhook to take effect", || match stage.run(write) {
        output if output.code == 0 => Err(output),
        _ => Ok(()),
    });
    printed(stage.show(write).exits(1), "failed calling webhook");
    stage.show(DELETE_DANGLING).success();
}

pub fn audit_only(stage: &Stage) {
    stage.title("audit: the writer sees nothing, and the finding is recorded");
    stage.install("audit");
    // Otherwise the Events of the previous scene would satisfy the wait below.
    stage.run("kubectl delete events --all").success();
    let apply = stage.show(APPLY_DANGLING).success();
    assert!(!apply.stdout.contains("Warning"), "{apply}");
    let events = "kubectl get events --field-selector involvedObject.name=config-policy";
    wait_until("the Event", || match stage.run(events) {
        output if output.stdout.contains("service-missing") => Ok(()),
        output => Err(output),
    });
    stage.show(events).success();
    stage.run(DELETE_DANGLING).success();
}
