//! From a namespace that hangs to one that is gone.

use lab::wait_until;

use super::stage::{Stage, printed};

pub fn namespace(stage: &Stage) {
    stage.title("A namespace hangs in Terminating: why, fix, gone");
    stage.say("A policy engine was uninstalled, and left its webhook behind.");
    stage.show("kubectl apply -f examples/stuck-namespace.yaml").success();
    stage.show("kubectl delete namespace shop --wait=false").success();
    wait_until("the deletion to fail", || {
        stage.run("kubectl get namespace shop -o 'jsonpath={.status}' | grep 'failed calling webhook'").into_result()
    });
    printed(stage.show("kubectl get namespace shop").success(), "Terminating");

    let fix = "undangle fix validatingwebhookconfiguration/deletion-policy --grace 0";
    printed(stage.show("undangle why namespace/shop").exits(1), fix);
    printed(stage.show(&format!("{fix} --yes --backup ~/backup.json")).success(), "Deleted");
    stage.run("kubectl wait --for=delete namespace/shop --timeout=3m").success();
    printed(stage.show("kubectl get namespace shop").exits(1), "not found");
}
