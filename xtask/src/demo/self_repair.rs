//! A leftover that stops blocking with nobody acting.

use lab::{Kind, Target, wait_until};

use super::stage::{Stage, printed};

pub fn leftover(stage: &Stage) {
    stage.title("With self-repair on, the leftover of an uninstall stops blocking by itself");
    stage.say("This adds the Component deploy/self-repair, with no grace period for new webhooks.");
    stage.node.set_env("UNDANGLE_GRACE", "0");
    stage.node.install(&stage.cluster.overlay("warn", "self-repair"));

    stage.say("The webhook `serving` checks ConfigMaps, and its backend runs in the namespace `serving`.");
    let backend = stage.cluster.backend(&Target::new("serving", "webhook"));
    let mut configuration = Kind::Validating.object("serving", &backend.target);
    configuration["webhooks"][0]["objectSelector"].take();
    stage.cluster.client().create(&configuration).success();
    stage.show("kubectl delete namespace serving").success();
    let events = "kubectl get events --field-selector reason=SelfRepaired,involvedObject.name=serving -o custom-columns=:message --no-headers";
    wait_until("the repair", || stage.run(&format!("{events} | grep Ignore")).into_result());
    printed(stage.show(events).success(), "set failurePolicy to Ignore");
    wait_until("the API server to notice", || {
        stage.run("kubectl create configmap settings --dry-run=server").into_result()
    });
    printed(stage.show("kubectl create configmap settings").success(), "created");
    stage.run("kubectl delete validatingwebhookconfiguration serving").success();
}
