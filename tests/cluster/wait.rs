//! `undangle wait`.

use std::net::TcpListener;

use lab::{Authority, Cluster, Daemon, Kind, Output, Patch, Run, Target, objects, wait_for, wait_until};
use serde_json::json;

use crate::scan::{BIN, assert_contains, create};

scenarios!(shared_wait:
    First [
        an_empty_cluster,
        first_resource_after_an_install,
        crds_and_api_services,
        what_cannot_be_called,
        timeouts,
        a_restart_of_the_api_server,
    ]
);

fn an_empty_cluster(cluster: &Cluster) {
    assert_eq!(wait(cluster, &["--all"]).success().stdout, "Nothing left to wait for among 0 references\n");
}

fn wait(cluster: &Cluster, args: &[&str]) -> Output {
    cluster.command(BIN).arg("wait").args(args).run()
}

struct Waiting(Daemon);

impl Waiting {
    fn start(cluster: &Cluster, log: &str, args: &[&str]) -> Self {
        let mut command = cluster.command(BIN);
        command.arg("wait").args(args);
        Self(cluster.spawn(log, command))
    }

    #[track_caller]
    fn says(&mut self, words: &str) {
        wait_until(words, || {
            self.0.assert_running();
            let log = self.0.log();
            if log.contains(words) { Ok(()) } else { Err(log) }
        });
    }

    #[track_caller]
    fn succeeds(mut self) -> String {
        let status = wait_until("wait to end", || self.0.exit().ok_or("it still runs"));
        assert!(status.success(), "{}", self.0.log());
        self.0.log()
    }
}

/// The KUDO incident, with every step at which an install can be caught half done.
fn first_resource_after_an_install(cluster: &Cluster) {
    let (client, target) = (cluster.client(), Target::new("kudo", "manager"));
    let object = Kind::Mutating.object("kudo", &target);
    let first_resource = || client.create(&objects::config_map("kudo", "kudo", "first"));
    let mut waiting = Waiting::start(cluster, "wait-kudo", &["mutatingwebhookconfiguration/kudo"]);
    waiting.says("waiting for MutatingWebhookConfiguration kudo: it does not exist yet");

    create(cluster, &object);
    waiting.says("Service kudo/manager does not exist");
    let mut backend = cluster.backend_for_pod(&target, cluster.unready_service(&target));
    waiting.says("no ready endpoint on port 443 (Pod kudo/manager is running, but not ready)");
    assert_contains(first_resource().message(), "no endpoints available");

    cluster.set_ready(&target, true);
    waiting.says("connection refused");
    backend.start();
    assert_contains(&wait(cluster, &["mwc/kudo", "--timeout=0"]).exits(1).stderr, "its caBundle is still empty");
    assert_contains(first_resource().message(), "x509");

    let inject = |bundle: String| {
        let patch = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": bundle}]);
        client.patch(&objects::path(&object), Patch::Json, &patch).success();
    };
    inject(Authority::default().bundle());
    waiting.says("does not chain to the caBundle");
    inject(backend.authority.bundle());
    assert_contains(&waiting.succeeds(), "MutatingWebhookConfiguration kudo answers");
    let reviews = backend.reviews();
    assert!(reviews > 0, "it made no real call");
    first_resource().success();
    assert_eq!(backend.reviews(), reviews + 1);
    client.delete(&objects::path(&object)).success();
}

fn crds_and_api_services(cluster: &Cluster) {
    let (client, target) = (cluster.client(), Target::new("apis", "server"));
    let mut backend = cluster.backend_for_pod(&target, cluster.ready_service(&target));
    let [crd, api_service] = [Kind::Crd, Kind::ApiService].map(|kind| kind.object("apis", &backend.target));
    let names = [create(cluster, &crd), create(cluster, &api_service)];
    let mut open = Kind::Validating.object("open", &Target::new("apis", "never"));
    open["webhooks"][0]["failurePolicy"] = json!("Ignore");
    create(cluster, &open);
    let mut named = Waiting::start(cluster, "wait-named", &[&names[0], &names[1]]);
    let mut all = Waiting::start(cluster, "wait-all", &["--all"]);
    named.says("widgets.apis.lab.test: Service apis/server does not answer");
    named.says("v1.apis.api.lab.test: the API server does not find Service apis/server available");

    backend.start();
    // Any change makes the API server probe again at once.
    client.patch(&objects::path(&api_service), Patch::Merge, &json!({"spec": {"versionPriority": 99}})).success();
    named.succeeds();
    client.create(&objects::widget("apis", "v2", "apis", "first")).success();
    client.get("/apis/apis.api.lab.test/v1").success();

    all.says("Service apis/never does not exist");
    let ignored = json!({"metadata": {"annotations": {"undangle.dev/ignore": "true"}}});
    client.patch(&objects::path(&open), Patch::Merge, &ignored).success();
    all.succeeds();
    wait(cluster, &["vwc/open", "--timeout=0"]).exits(1);
    for object in [api_service, crd, open] {
        client.delete(&objects::path(&object)).success();
    }
    wait_for("the CRD to go", || cluster.kubectl(&["get", &names[0]]).code == 1);
}

fn what_cannot_be_called(cluster: &Cluster) {
    let mut url = Kind::Validating.object("url", &Target::new("none", "none"));
    url["webhooks"][0]["clientConfig"] = json!({"url": "https://127.0.0.1:1/"});
    url["webhooks"][0]["rules"][0]["operations"] = json!(["DELETE"]);
    let name = create(cluster, &url);
    let words = "url.lab.test is unverified: it calls https://127.0.0.1:1/";
    assert_contains(&wait(cluster, &[&name]).exits(2).stderr, words);
    assert_contains(&wait(cluster, &["--all"]).success().stderr, words);

    let mut plain = Kind::Crd.object("plain", &Target::new("none", "none"));
    plain["spec"]["conversion"] = json!({"strategy": "None"});
    assert_contains(&wait(cluster, &[&create(cluster, &plain)]).success().stdout, "exists, and calls no Service");
    plain["metadata"]["name"] = json!("twins.plain.lab.test");
    plain["spec"]["names"]["plural"] = json!("twins");
    let never_established = wait(cluster, &[&create(cluster, &plain), "--timeout=0"]).exits(1);
    assert_contains(&never_established.stderr, "the API server does not serve it yet");
}

fn timeouts(cluster: &Cluster) {
    let absent = wait(cluster, &["crd/absent.lab.test", "--timeout=1s"]).exits(1);
    let reason = "timed out after 1s waiting for CustomResourceDefinition absent.lab.test: it does not exist yet";
    assert_contains(&absent.stderr, reason);
    assert_eq!(absent.stderr.lines().count(), 2, "a reason is shown once while it lasts");

    let target = Target::new("silent", "hook").ca_bundle(Authority::default().bundle());
    let _silent = TcpListener::bind((cluster.ready_service(&target), objects::POD_PORT)).unwrap();
    let name = create(cluster, &Kind::Validating.object("silent", &target));
    wait_for("a silent backend to be given up on", || {
        wait(cluster, &[&name, "--timeout=0"]).exits(1).stderr.contains("no answer within 3s")
    });
}

fn a_restart_of_the_api_server(cluster: &Cluster) {
    let backend = cluster.backend(&Target::new("later", "hook"));
    cluster.stop_api_servers();
    assert_contains(&wait(cluster, &["vwc/later", "--timeout=0"]).exits(2).stderr, "cannot reach the API server");
    let mut waiting = Waiting::start(cluster, "wait-later", &["vwc/later"]);
    waiting.says("retrying: cannot get ValidatingWebhookConfiguration later");
    cluster.restart_api_servers();
    create(cluster, &Kind::Validating.object("later", &backend.target));
    waiting.succeeds();
}
