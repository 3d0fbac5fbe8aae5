//! One of each fault. Each has a namespace of its own name, unless it borrows another's Service.

use lab::objects::{self, config_map, path, widget};
use lab::{Authority, Backend, Cluster, Kind, Target, days_from_now, wait_for, wait_until};
use serde_json::{Value, json};

use crate::repair::support::{create, matching, only_in, wait_refused};

/// A Service and a namespace of this name. No other is like it, so it is nobody's near miss.
fn target(name: &str) -> Target {
    Target::new(name, name).ca_bundle(Authority::default().bundle())
}

fn hook(id: &str, target: &Target) -> Value {
    Kind::Validating.object(id, target)
}

/// Sets the field at a path such as `metadata/labels`.
fn with(mut object: Value, field: &str, value: Value) -> Value {
    *field.split('/').fold(&mut object, |parent, key| match key.parse::<usize>() {
        Ok(place) => &mut parent[place],
        Err(_) => &mut parent[key],
    }) = value;
    object
}

fn one_version(mut crd: Value) -> Value {
    crd["spec"]["versions"].as_array_mut().unwrap().truncate(1);
    crd
}

fn wait_shows(cluster: &Cluster, path: &str, words: &str) {
    wait_until(&format!("{words} in {path}"), || match cluster.client().get(path) {
        response if response.text.contains(words) => Ok(()),
        response => Err(response),
    });
}

/// Deletes the namespace `stuck` and a CRD, which finalizers then hold.
pub fn start_deletions(cluster: &Cluster) {
    let finalized = |object| with(object, "metadata/finalizers", json!(["lab.test/clean-up"]));
    let crd = with(Kind::Crd.object("dying", &target("unused")), "spec/conversion", Value::Null);
    cluster.namespace("stuck");
    create(cluster, &crd);
    create(cluster, &finalized(widget("dying", "v1", "default", "left")));
    create(cluster, &finalized(config_map("missing", "stuck", "left")));
    for object in [crd, objects::namespace("stuck")] {
        cluster.client().delete(&path(&object)).success();
    }
}

pub fn wait_for_deletions_to_stick(cluster: &Cluster) {
    wait_shows(cluster, "/api/v1/namespaces/stuck", "lab.test/clean-up in 1 resource");
    wait_shows(cluster, &path(&widget("dying", "v1", "default", "left")), "deletionTimestamp");
}

/// Makes the Services. Gives the backends, which serve until they are dropped, and the objects that refer to them.
pub fn prepare(cluster: &Cluster) -> (Vec<Backend>, Vec<Value>) {
    let mut referrers = missing_services();
    let backends = running_backends(cluster, &mut referrers);
    referrers.extend(troubled_workloads(cluster));
    (backends, referrers)
}

fn missing_services() -> Vec<Value> {
    let installed = target("installed");
    let marked = |id, field, marks| with(hook(id, &installed), field, marks);
    let helm = json!({"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "apps"});
    let flux = json!({"kustomize.toolkit.fluxcd.io/name": "shop", "kustomize.toolkit.fluxcd.io/namespace": "flux"});
    let several = ["first", "second", "third"].map(|id| objects::webhook(id, &target("several")));
    let url = json!({"url": "https://localhost:1/"});
    let mut referrers = vec![
        hook("missing", &target("missing")),
        with(Kind::Mutating.object("open", &target("open")), "webhooks/0/failurePolicy", json!("Ignore")),
        with(hook("several", &target("several")), "webhooks", json!(several)),
        marked("helm", "metadata/annotations", helm),
        marked("flux", "metadata/labels", flux),
        marked("argo", "metadata/annotations", json!({"argocd.argoproj.io/tracking-id": "shop:/:/argo"})),
        with(hook("ignored", &target("ignored")), "metadata/annotations", json!({"undangle.dev/ignore": "true"})),
        with(hook("url", &target("unused")), "webhooks/0/clientConfig", url),
        Kind::ApiService.object("dead", &target("dead")),
        one_version(Kind::Crd.object("one-version", &target("converter"))),
        Kind::Crd.object("two-versions", &target("converter")),
    ];
    // One more than `scan` lists.
    referrers.extend((1..=6).map(|number| one_version(Kind::Crd.object(&format!("many-{number}"), &target("many")))));
    referrers
}

fn running_backends(cluster: &Cluster, referrers: &mut Vec<Value>) -> Vec<Backend> {
    let names = ["healthy", "expired", "misnamed", "other-ca", "stranger", "ending-bundle", "refused", "mixed"];
    let mut backends = names.map(|name| cluster.backend(&target(name)));
    let [healthy, expired, misnamed, other_ca, stranger, ending, refused, mixed] = &mut backends;
    let past = days_from_now(-2)..days_from_now(-1);
    expired.start_with(&expired.authority.issue_valid(&expired.target.dns_name(), past));
    misnamed.start_with(&misnamed.authority.issue("another.name"));
    other_ca.start_with(&Authority::default().issue(&other_ca.target.dns_name()));
    // With nothing right about it and no port-forward, this one goes unchecked.
    stranger.start_with(&Authority::default().issue("another.name"));
    ending.authority = Authority::valid(days_from_now(-360)..days_from_now(5));
    ending.target.ca_bundle = Some(ending.authority.bundle());
    ending.start();
    refused.stop();

    let deployment = objects::deployment(&mixed.target);
    let batch = with(deployment.clone(), "metadata/name", json!("batch"));
    create(cluster, &deployment);
    create(cluster, &with(batch, "spec/template/spec/containers/0/ports", json!([{"containerPort": 80}])));

    let sound = &healthy.target;
    // Its backend answers, so it blocks nothing.
    let on_pods = |id, namespace| only_in(matching(hook(id, sound), "CREATE", "", "pods"), namespace);
    referrers.extend([
        Kind::Crd.object("healthy", sound),
        Kind::ApiService.object("healthy", sound),
        Kind::ApiService.object("refused", &refused.target),
        hook("near-miss", &Target { name: "healthy-webhook".into(), ..sound.clone() }),
        hook("wrong-port", &sound.clone().port(9443)),
        // Anything shorter is taken for a placeholder.
        hook("bad-bundle", &sound.clone().ca_bundle("A".repeat(128))),
        hook("empty-bundle", &Target { ca_bundle: None, ..sound.clone() }),
        with(hook("lost-path", sound), "webhooks/0/clientConfig/service/path", json!("/missing/path")),
        on_pods("self-deadlock", "healthy"),
        on_pods("blocks-system", "kube-system"),
    ]);
    for backend in &backends {
        let Target { namespace, name, .. } = &backend.target;
        referrers.push(hook(name, &backend.target));
        let proxy = format!("/api/v1/namespaces/{namespace}/services/https:{name}:443/proxy/");
        wait_for("the proxy to find the pod", || !cluster.client().get(&proxy).text.contains("no endpoints"));
    }
    backends.into()
}

fn troubled_workloads(cluster: &Cluster) -> Vec<Value> {
    let targets = ["scaled", "gone", "unready", "target-port"].map(target);
    let [scaled, gone, unready, target_port] = &targets;
    cluster.unready_service(unready);
    for target in [scaled, gone, target_port] {
        cluster.namespace(&target.namespace);
    }
    for object in [
        objects::service(scaled),
        with(objects::deployment(scaled), "spec/replicas", json!(0)),
        objects::service(gone),
        with(objects::service(target_port), "spec/ports/0/targetPort", json!("webhook")),
        objects::deployment(target_port),
    ] {
        create(cluster, &object);
    }
    wait_shows(cluster, "/api/v1/namespaces/target-port/pods", "Pending");
    for Target { namespace, .. } in &targets {
        wait_shows(cluster, &format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"), "addressType");
    }
    let hooks = targets.iter().map(|target| hook(&target.name, target));
    hooks.chain([Kind::ApiService.object("scaled", scaled), Kind::Crd.object("scaled", scaled)]).collect()
}

/// Creates the objects, and waits until the API server has made up its mind about each.
pub fn install(cluster: &Cluster, referrers: &[Value]) {
    for referrer in referrers {
        create(cluster, referrer);
    }
    deadlock(cluster);
    for crd in referrers.iter().filter(|referrer| referrer["kind"] == "CustomResourceDefinition") {
        wait_shows(cluster, &path(crd), "InitialNamesAccepted");
        wait_shows(cluster, "/apis", crd["spec"]["group"].as_str().unwrap());
    }
    for (id, reason) in [
        ("dead", "ServiceNotFound"),
        ("scaled", "MissingEndpoints"),
        ("refused", "connection refused"),
        ("healthy", "all checks passed"),
    ] {
        wait_shows(cluster, &path(&Kind::ApiService.object(id, &target(id))), reason);
    }
    wait_shows(cluster, "/apis/healthy.api.lab.test/v1", "gauges");
}

/// A webhook that is down, and refuses the pods that would bring it back.
fn deadlock(cluster: &Cluster) {
    let target = target("deadlocked");
    cluster.namespace("deadlocked");
    create(cluster, &objects::service(&target));
    let injector = matching(Kind::Mutating.object("deadlocked", &target), "CREATE", "", "pods");
    create(cluster, &only_in(injector, "deadlocked"));
    let dry_run = cluster.client().with_query("dryRun=All");
    wait_refused("no endpoints available", || dry_run.create(&objects::pod(&target)));
    let deployment = create(cluster, &objects::deployment(&target));
    wait_shows(cluster, &path(&deployment), "failed calling webhook");
}
