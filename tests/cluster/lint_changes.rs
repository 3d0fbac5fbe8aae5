//! `lint --cluster` on files that change the backend of a reference which is only in the cluster.

use lab::{Cluster, Kind, Output, Run, Target, objects};
use serde_json::{Value, json};

use crate::roles::Role;
use crate::scan::{BIN, assert_contains, create};

fn with(object: &Value, key: &str, value: Value) -> Value {
    let (mut object, (parent, last)) = (object.clone(), key.rsplit_once('/').unwrap());
    object.pointer_mut(parent).unwrap()[last] = value;
    object
}

#[test]
fn a_file_that_breaks_a_reference_in_the_cluster_is_reported() {
    let (cluster, target) = (Cluster::start(), Target::new("shop", "hook"));
    cluster.deploy_on(&target, &["lab"]);
    let (webhook, crd) = (Kind::Validating.object("shop", &target), Kind::Crd.object("shop", &target));
    let open = with(&Kind::Mutating.object("open", &target), "/webhooks/0/failurePolicy", json!("Ignore"));
    [&webhook, &crd, &open].into_iter().for_each(|object| drop(create(&cluster, object)));
    let reader = Role::documented("docs/scan.md").account(&cluster, "reader");
    let lint_as = |kubeconfig, objects: &[&Value]| -> Output {
        let documents = Vec::from_iter(objects.iter().map(ToString::to_string)).join("\n---\n");
        cluster
            .command(BIN)
            .args(["lint", "--cluster", "-o=json", "-"])
            .env("KUBECONFIG", kubeconfig)
            .run_with(documents)
    };
    let lint = |objects: &[&Value]| lint_as(reader.clone(), objects);

    let (service, deployment) = (objects::service(&target), objects::deployment(&target));
    let moved = objects::service(&target.clone().port(8443));
    let reselecting = with(&service, "/spec/selector", json!({"app": "next"}));
    let stopped = with(&deployment, "/spec/replicas", json!(0));
    let relabelled = with(&deployment, "/spec/template/metadata/labels", json!({"app": "next"}));
    let misnamed = with(&service, "/spec/ports/0/targetPort", json!("tls"));
    let misnumbered = with(&service, "/spec/ports/0/targetPort", json!(1234));
    let renumbered = with(&deployment, "/spec/template/spec/containers/0/ports/0/containerPort", json!(1234));
    let successor = with(&deployment, "/metadata/name", json!("hook-2"));
    for (objects, line, words) in [
        ([&deployment, &moved], 3, "removes port 443 from Service shop/hook"),
        ([&reselecting, &deployment], 1, "(app=next) matches no ready pod"),
        ([&misnamed, &deployment], 1, "declares its targetPort tls"),
        ([&misnumbered, &deployment], 1, "declares its targetPort 1234"),
        ([&service, &renumbered], 3, "declares its targetPort"),
        ([&service, &stopped], 3, "scales Deployment hook, the last workload behind Service shop/hook, to zero"),
        ([&relabelled, &service], 1, "the new pod labels of Deployment hook"),
    ] {
        let report = lint(&objects).exits(1).json();
        let found =
            report["findings"].as_array().unwrap().iter().map(|it| json!([it["check"], it["name"], it["line"]]));
        let expected = ["shop", "widgets.shop.lab.test"].map(|name| json!(["breaks-reference", name, line]));
        assert_eq!((Vec::from_iter(found), &report["references"]), (expected.to_vec(), &json!(3)));
        assert_contains(&report["findings"][0]["message"].to_string(), words);
        assert_contains(&report["findings"][0]["message"].to_string(), "will fail: creating or updating any ConfigMap");
    }
    lint(&[&stopped]).exits(1);
    lint(&[&misnamed]).exits(1);
    lint(&[&with(&misnamed, "/spec/ports/0/targetPort", json!("https"))]).success();

    let retargeted = Kind::Validating.object("shop", &target.clone().port(8443));
    let unconverted = with(&crd, "/spec/conversion", json!({"strategy": "None"}));
    for (objects, references) in [
        (&[&service, &deployment][..], 3),
        (&[&reselecting, &relabelled], 3),
        (&[&stopped, &successor], 3),
        (&[&misnumbered, &renumbered], 3),
        (&[&moved, &retargeted, &unconverted], 2),
        (&[&with(&objects::deployment(&Target::new("shop", "web")), "/spec/replicas", json!(0))], 0),
    ] {
        let report = lint(objects).success().json();
        assert_eq!([&report["findings"], &report["references"]], [&json!([]), &json!(references)], "{objects:?}");
    }

    let blind = lint_as(cluster.kubeconfig_for("shop", "default"), &[&moved]).success().json();
    assert_contains(&blind["notes"][0]["message"].to_string(), "were not fully checked: cannot list");

    // With a second workload behind the Service, only stopping both breaks it.
    let second = with(&successor, "/spec/template/metadata/labels/track", json!("2"));
    let second = with(&second, "/spec/selector/matchLabels/track", json!("2"));
    create(&cluster, &second);
    cluster.ready_pods(&second);
    cluster.wait_endpoints(&target, 2);
    lint(&[&stopped]).success();
    lint(&[&stopped, &with(&second, "/spec/replicas", json!(0))]).exits(1);

    let ignore = json!({"undangle.dev/ignore": "breaks-reference"});
    cluster.client().apply(&with(&webhook, "/metadata/annotations", ignore)).success();
    assert_eq!(lint(&[&moved]).exits(1).json()["silenced"], 1);
}
