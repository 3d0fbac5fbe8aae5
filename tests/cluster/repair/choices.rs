//! Which repair each situation gets, and that each is undone to an equal object.

use lab::objects::{self, config_map, path, webhook, widget};
use lab::{Cluster, Kind, Output, Patch, Target, wait_until};
use serde_json::{Value, json};

use super::support::*;

scenarios!(shared_choices:
    Main [
        only_the_dead_webhook_is_removed,
        what_is_gone_is_deleted,
        what_may_be_starting_is_left,
        a_near_miss_needs_retarget,
        a_near_miss_may_be_a_stranger,
        a_wrong_target_port_is_named_before_its_effect,
        an_external_name_has_no_workload_to_be_gone,
        a_workload_that_is_down_needs_unblock,
        a_silent_backend_needs_a_probe,
        one_version_stops_converting,
        several_versions_need_drop_conversion,
        a_crd_that_is_being_deleted_stops_converting,
        a_placeholder_for_a_ca_does_not_stop_a_restore,
        anything_else_gets_a_command,
    ]
);

/// Runs `fix`, which must leave no error. Then `check` sees the repaired cluster, and `restore` must undo it all.
fn fix_and_restore(cluster: &Cluster, id: &str, line: &str, objects: &[&Value], check: impl FnOnce(Output)) {
    let all = || objects.iter().map(|object| stored(cluster, object)).collect::<Vec<_>>();
    let before = all();
    check(undangle(cluster, &format!("fix {line} --grace 0 --yes --backup {id}.json")).success());
    let repaired = all();
    assert!(before.iter().zip(&repaired).all(|(before, repaired)| before != repaired));
    says(undangle(cluster, &format!("restore {id}.json --dry-run")).success(), &["Would"]);
    assert_eq!(all(), repaired);
    undangle(cluster, &format!("restore {id}.json")).success();
    assert_eq!(all(), before);
    says(undangle(cluster, &format!("restore {id}.json")).success(), &["Unchanged"]);
    assert_eq!(all(), before);
}

/// Runs `fix --yes`, which must change nothing.
fn leaves(cluster: &Cluster, line: &str, object: &Value, code: i32, texts: &[&str]) -> Output {
    let before = stored(cluster, object);
    let output = says(undangle(cluster, &format!("fix {line} --yes")).exits(code), texts);
    assert_eq!(stored(cluster, object), before);
    output
}

fn wait_admitted(cluster: &Cluster, id: &str) {
    let dry_run = cluster.client().with_query("dryRun=All");
    wait_until("a write to pass", || dry_run.create(&config_map(id, "default", "x")).into_result());
}

fn only_the_dead_webhook_is_removed(cluster: &Cluster) {
    let healthy = cluster.backend(&Target::new("mixed", "alive"));
    let (_outside, url) = cluster.backend_at_a_url();
    let dead = Target::new("mixed", "vanished");
    let (mut by_url, mut open) = (webhook("by-url", &dead), webhook("open", &dead));
    by_url["clientConfig"] = url;
    open["failurePolicy"] = json!("Ignore");
    let mut mixed = Kind::Mutating.object("mixed", &dead);
    mixed["webhooks"] = json!([by_url, webhook("mixed", &dead), webhook("healthy", &healthy.target), open]);
    let mut kept = create(cluster, &mixed)["webhooks"].take();
    kept.as_array_mut().unwrap().remove(1);
    fix_and_restore(cluster, "mixed", "mwc/mixed", &[&mixed], |output| {
        says(
            output,
            &["mixed/vanished does not exist", "remove the webhook\n", "risk", "Backup:", "Changed", "To undo"],
        );
        assert_eq!(stored(cluster, &mixed).unwrap()["webhooks"], kept);
        wait_admitted(cluster, "mixed");
    });
}

fn what_is_gone_is_deleted(cluster: &Cluster) {
    let target = Target::new("gone", "podless");
    cluster.namespace("gone");
    create(cluster, &objects::service(&target));
    let [configuration, api] = [Kind::Validating, Kind::ApiService].map(|kind| kind.object("gone", &target));
    create(cluster, &configuration);
    create(cluster, &api);
    fix_and_restore(cluster, "gone", "vwc/gone apiservice/v1.gone.api.lab.test", &[&configuration, &api], |output| {
        says(output, &["matches no Pod", "delete the APIService", "delete the empty configuration"]);
        assert_eq!((stored(cluster, &configuration), stored(cluster, &api)), (None, None));
    });
}

fn what_may_be_starting_is_left(cluster: &Cluster) {
    let starting = Target::new("young", "booting");
    cluster.unready_service(&starting);
    let [waiting, early] = [("booting", starting), ("early", Target::new("young", "unborn"))]
        .map(|(id, target)| Kind::Validating.object(id, &target.ca_bundle(lab::Authority::default().bundle())));
    create(cluster, &waiting);
    create(cluster, &early);
    leaves(cluster, "vwc/booting", &waiting, 0, &["not ready", "--unblock would"]);
    leaves(cluster, "vwc/early", &early, 1, &["namespace is new", "--grace 0"]);
    let fresh = create(cluster, &Kind::Validating.object("fresh", &Target::new("nowhere", "unborn")));
    leaves(cluster, "vwc/fresh", &fresh, 1, &["written a moment ago", "--grace 0"]);
}

fn a_near_miss_needs_retarget(cluster: &Cluster) {
    let real = cluster.backend(&Target::new("moved", "relocated"));
    let stale = Target { namespace: "old".into(), ..real.target.clone() };
    let all = [Kind::Validating, Kind::Crd, Kind::ApiService].map(|kind| kind.object("moved", &stale));
    all.iter().for_each(|object| drop(create(cluster, object)));
    let names = "vwc/moved crd/widgets.moved.lab.test apiservice/v1.moved.api.lab.test";
    leaves(
        cluster,
        &format!("{names} --grace 0"),
        &all[0],
        1,
        &["--retarget would point it at Service moved/relocated"],
    );
    fix_and_restore(cluster, "moved", &format!("{names} --retarget"), &all.each_ref(), |output| {
        says(output, &["point it at Service moved/relocated", "risk", "will receive every object", "Backup:"]);
        undangle(cluster, &format!("wait {names}")).success();
        wait_admitted(cluster, "moved");
        assert!(real.reviews() > 0);
    });
}

fn a_near_miss_may_be_a_stranger(cluster: &Cluster) {
    let _stranger = cluster.backend(&Target::new("serving", "network-gatekeeper"));
    let orphan = Kind::Validating.object("stranger", &Target::new("serving", "gatekeeper"));
    create(cluster, &orphan);
    let retargeted = undangle(cluster, "fix vwc/stranger --retarget --grace 0 --yes --backup stranger.json");
    says(retargeted.exits(1), &["Changed", "Still broken:", "ca-invalid"]);
    undangle(cluster, "restore stranger.json").success();

    let left = leaves(cluster, "vwc/stranger --grace 0", &orphan, 1, &["nothing shows whether", "gone for good"]);
    let removal = suggested(&left, "undangle fix validatingwebhookconfiguration/stranger --ignore-near-misses");
    paste(cluster, &format!("{removal} --yes --backup stranger-removed.json")).success();
    assert_eq!(stored(cluster, &orphan), None);
}

fn a_wrong_target_port_is_named_before_its_effect(cluster: &Cluster) {
    let target = Target::new("misnamed", "listener").ca_bundle(lab::Authority::default().bundle());
    cluster.ready_service(&target);
    let renamed = json!([{"op": "replace", "path": "/spec/ports/0/targetPort", "value": "tls"}]);
    cluster.client().patch(&path(&objects::service(&target)), Patch::Json, &renamed).success();
    let object = create(cluster, &Kind::Validating.object("misnamed", &target));
    lab::wait_for("both findings", || undangle(cluster, "scan vwc/misnamed").stdout.contains("no-endpoints"));
    let left = leaves(cluster, "vwc/misnamed --grace 0", &object, 1, &["target-port-missing"]);
    paste(cluster, suggested(&left, "kubectl")).success();
    cluster.wait_endpoints(&target, 1);
    assert_eq!(
        stored(cluster, &objects::service(&target)).unwrap()["spec"]["ports"][0]["targetPort"],
        objects::POD_PORT
    );
}

fn an_external_name_has_no_workload_to_be_gone(cluster: &Cluster) {
    let target = Target::new("outside", "alias").ca_bundle(lab::Authority::default().bundle());
    cluster.namespace("outside");
    let mut service = objects::service(&target);
    service["spec"]["type"] = json!("ExternalName");
    service["spec"]["externalName"] = json!("localhost");
    create(cluster, &service);
    let object = create(cluster, &Kind::ApiService.object("outside", &target));
    let name = "apiservice/v1.outside.api.lab.test --grace 0";
    lab::wait_for("it to be unavailable", || undangle(cluster, &format!("scan {name}")).code == 1);
    leaves(cluster, name, &object, 1, &["unreachable", "No repair is safe"]);
}

fn a_workload_that_is_down_needs_unblock(cluster: &Cluster) {
    let target = Target::new("down", "sleeper");
    let mut deployment = objects::deployment(&target);
    deployment["spec"]["replicas"] = json!(0);
    cluster.namespace("down");
    let all = [Kind::Validating, Kind::ApiService, Kind::Crd].map(|kind| kind.object("down", &target));
    [&objects::service(&target), &deployment].into_iter().chain(&all).for_each(|object| drop(create(cluster, object)));
    let names = "vwc/down apiservice/v1.down.api.lab.test";
    let texts = ["Deployment down/sleeper is scaled to zero", "kubectl -n down scale", "--unblock would"];
    leaves(cluster, &format!("{names} --grace 0"), &all[0], 1, &texts);
    let crd = "crd/widgets.down.lab.test --grace 0 --unblock --drop-conversion";
    leaves(cluster, crd, &all[2], 1, &["scaled to zero", "No repair is safe"]);
    fix_and_restore(cluster, "down", &format!("{names} --unblock"), &[&all[0], &all[1]], |output| {
        says(output, &["Its API is no longer served", "Ignore", "requests that it would deny are admitted", "Backup:"]);
        assert_eq!(stored(cluster, &all[0]).unwrap()["webhooks"][0]["failurePolicy"], "Ignore");
        assert_eq!(stored(cluster, &all[1]), None);
        wait_admitted(cluster, "down");
    });
}

fn a_silent_backend_needs_a_probe(cluster: &Cluster) {
    let mut backend = cluster.backend(&Target::new("silent", "mute"));
    let configuration = Kind::Validating.object("silent", &backend.target);
    create(cluster, &configuration);
    backend.stop();
    leaves(cluster, "vwc/silent --grace 0 --no-probe", &configuration, 0, &["No fault found", "1 unverified"]);
    leaves(cluster, "vwc/silent --grace 0", &configuration, 1, &["does not answer", "--unblock would"]);
    fix_and_restore(cluster, "silent", "vwc/silent --unblock", &[&configuration], |output| {
        says(output, &["does not answer", "Ignore"]);
    });
}

/// Stores a custom resource with a field, and gives it as it reads back.
fn with_a_field(cluster: &Cluster, id: &str) -> Value {
    let mut object = widget(id, "v1", "default", "kept");
    object["spec"] = json!({"size": 3});
    create(cluster, &object)
}

fn one_version_stops_converting(cluster: &Cluster) {
    let mut crd = Kind::Crd.object("single", &Target::new("single", "absent"));
    crd["spec"]["versions"].as_array_mut().unwrap().pop();
    create(cluster, &crd);
    let object = with_a_field(cluster, "single");
    fix_and_restore(cluster, "single", "crd/widgets.single.lab.test", &[&crd], |_| {
        assert_eq!(stored(cluster, &crd).unwrap()["spec"]["conversion"], json!({"strategy": "None"}));
        assert_eq!(stored(cluster, &object).as_ref(), Some(&object));
        let labelled = json!({"metadata": {"labels": {"a": "b"}}});
        let written = cluster.client().patch(&path(&object), Patch::Merge, &labelled).success();
        assert_eq!(written.body["spec"], object["spec"]);
    });
}

fn several_versions_need_drop_conversion(cluster: &Cluster) {
    let crd = Kind::Crd.object("several", &Target::new("several", "converter"));
    create(cluster, &crd);
    let object = with_a_field(cluster, "several");
    let in_v2 = || cluster.client().get(&path(&widget("several", "v2", "default", "kept")));
    wait_refused("conversion webhook for", in_v2);
    let name = "crd/widgets.several.lab.test";
    leaves(
        cluster,
        &format!("{name} --grace 0 --unblock"),
        &crd,
        1,
        &["reinstall", "--drop-conversion would", "permanently"],
    );
    fix_and_restore(cluster, "several", &format!("{name} --drop-conversion"), &[&crd], |output| {
        says(output, &["risk", "permanently drops the fields that differ", "Backup:"]);
        wait_until("the object in v2", || in_v2().into_result());
    });
    assert_eq!(stored(cluster, &object), Some(object));
}

fn a_crd_that_is_being_deleted_stops_converting(cluster: &Cluster) {
    let crd = Kind::Crd.object("doomed", &Target::new("doomed", "departed"));
    create(cluster, &crd);
    let mut object = widget("doomed", "v1", "default", "held");
    object["metadata"]["finalizers"] = json!(["lab.test/keep"]);
    create(cluster, &object);
    cluster.client().delete(&path(&crd)).success();
    let name = "crd/widgets.doomed.lab.test";
    fix_and_restore(cluster, "doomed", name, &[&crd], |output| {
        says(output, &["strategy to None", "is being deleted"]);
        assert_eq!(stored(cluster, &object).unwrap()["metadata"]["finalizers"], object["metadata"]["finalizers"]);
    });
    undangle(cluster, &format!("fix {name} --grace 0 --yes --backup doomed-again.json")).success();
    let release = json!({"metadata": {"finalizers": null}});
    wait_until("the finalizer to go", || cluster.client().patch(&path(&object), Patch::Merge, &release).into_result());
    wait_gone(cluster, &crd);
    says(undangle(cluster, "restore doomed-again.json --force").success(), &["is gone now"]);
    assert_eq!(stored(cluster, &crd), None);
}

fn a_placeholder_for_a_ca_does_not_stop_a_restore(cluster: &Cluster) {
    let crd = Kind::Crd.object("scaffold", &Target::new("scaffold", "departed").ca_bundle("Cg=="));
    let mut expected = create(cluster, &crd)["spec"].take();
    let name = "crd/widgets.scaffold.lab.test";
    undangle(cluster, &format!("fix {name} --drop-conversion --grace 0 --yes --backup scaffold.json")).success();
    cluster.kubectl(&["wait", "--for=condition=Established", name, "--timeout=3m"]).success();
    let restored = undangle(cluster, "restore scaffold.json").success();
    if cluster.kubernetes() > lab::Kubernetes::V1_30 {
        says(restored, &["without its caBundle"]);
        expected["conversion"]["webhook"]["clientConfig"].as_object_mut().unwrap().remove("caBundle");
    }
    assert_eq!(stored(cluster, &crd).unwrap()["spec"], expected);
    says(undangle(cluster, "restore scaffold.json").success(), &["Unchanged"]);
}

fn anything_else_gets_a_command(cluster: &Cluster) {
    let target = Target::new("other", "ported");
    cluster.ready_service(&target);
    let wrong_port = Kind::Validating.object("port", &target.port(9443));
    create(cluster, &wrong_port);
    leaves(cluster, "vwc/port --grace 0", &wrong_port, 1, &["port-missing", "kubectl edit"]);

    let nowhere = Target::new("other", "nowhere");
    let mut ignored = Kind::Validating.object("ignored", &nowhere);
    ignored["metadata"]["annotations"] = json!({"undangle.dev/ignore": "true"});
    create(cluster, &ignored);
    leaves(cluster, "vwc/ignored --grace 0", &ignored, 0, &["Nothing to repair"]);

    let mut held = Kind::ApiService.object("held", &nowhere);
    held["metadata"]["finalizers"] = json!(["lab.test/keep"]);
    create(cluster, &held);
    leaves(cluster, "apiservice/v1.held.api.lab.test --grace 0", &held, 1, &["The object has a finalizer"]);
    says(undangle(cluster, "fix vwc/never-made --yes").exits(2), &["never-made does not exist"]);
}
