//! The permissions that `docs/scan.md` lists are enough, and each one that is missing is named.

use std::fs;
use std::path::Path;

use lab::{Cluster, ClusterOptions, Kind, Output, Run, Target, objects, wait_until};
use serde_json::{Value, json};

use super::{BIN, assert_contains, create, text, verdicts};

#[test]
fn needs_only_the_documented_permissions_and_names_each_that_is_missing() {
    let cluster = Cluster::start_with(ClusterOptions { audit_log: true, ..Default::default() });
    let backend = cluster.backend(&Target::new("shop", "hook"));
    cluster.ready_service(&Target::new("bystander", "web"));
    create(&cluster, &Kind::Validating.object("shop", &backend.target));
    create(&cluster, &Kind::Crd.object("shop", &backend.target));
    let mut role = documented_role();
    role["rules"].as_array_mut().unwrap().retain(|rule| rule["nonResourceURLs"].is_null());
    says_once_that_it_cannot_read_metrics(&cluster, &account(&cluster, "no-metrics", &role));
    role["rules"].as_array_mut().unwrap().push(json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]}));

    let reader = account(&cluster, "reader", &role);
    let healthy =
        wait_until("a clean scan", || run(&cluster, &reader, &["scan", "--probe", "--grace=0"]).into_result());
    assert_contains(&healthy.stdout, "Checked 2 references: no findings");
    run(&cluster, &reader, &["wait", "--all"]).success();
    reads_only_what_is_referenced(&cluster);

    let resources = role["rules"].as_array().unwrap().iter().filter_map(|rule| rule["resources"].as_array()).flatten();
    // A healthy backend with one pod needs none of these.
    let rare = ["events", "pods/portforward", "pods/proxy", "replicasets", "replicationcontrollers"];
    let is_needed = |resource: &&str| !rare.contains(resource) && !resource.starts_with("validatingadmissionpolic");
    for resource in std::collections::BTreeSet::from_iter(resources.map(text).filter(is_needed)) {
        let mut less = role.clone();
        for rule in less["rules"].as_array_mut().unwrap() {
            rule.get_mut("resources")
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|all| all.retain(|kept| kept != resource));
        }
        less["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"] != json!([]));
        let limited = account(&cluster, &resource.replace('/', "-"), &less);
        let args = ["scan", "--probe", "--grace=0", "--fail-on=never", "-o=json"];
        if resource == "networkpolicies" {
            assert_eq!(run(&cluster, &limited, &args).success().json()["unchecked"][0]["check"], "network-policy");
            continue;
        }
        let report = run(&cluster, &limited, &args).exits(2).json();
        assert_eq!(report["findings"], json!([]), "without {resource}");
        assert_contains(text(&report["problems"][0]["message"]), &format!(r#"resource "{resource}""#));
        if resource == "services/proxy" {
            assert_contains(&run(&cluster, &limited, &["wait", "vwc/shop"]).exits(2).stderr, resource);
            run(&cluster, &limited, &["scan"]).success();
        }
        if resource == "pods" {
            a_forbidden_pod_is_not_gone(&cluster, &limited, &backend.target);
        }
    }
}

fn says_once_that_it_cannot_read_metrics(cluster: &Cluster, kubeconfig: &Path) {
    // It sorts first, and its annotation must not hide the message.
    let mut ignored = Kind::Validating.object("ignored", &Target::new("shop", "hook"));
    ignored["metadata"]["annotations"] = json!({"undangle.dev/ignore": "true"});
    create(cluster, &ignored);
    for args in [&["scan", "--grace=0", "--fail-on=warning"][..], &["why", "vwc/shop"]] {
        let output = wait_until("a clean result", || run(cluster, kubeconfig, args).into_result());
        assert_eq!(output.stdout.matches("needs `get` on /metrics").count(), 1, "{output}");
    }
    super::delete(cluster, &ignored);
}

fn documented_role() -> Value {
    let page = fs::read_to_string(lab::repository("docs/scan.md")).unwrap();
    let block = page.split("```").find(|block| block.contains("kind: ClusterRole")).expect("a role in the page");
    serde_saphyr::from_str(block.strip_prefix("yaml").unwrap()).unwrap()
}

/// The kubeconfig of a new ServiceAccount, once the role holds for it.
fn account(cluster: &Cluster, name: &str, role: &Value) -> std::path::PathBuf {
    let mut role = role.clone();
    role["metadata"]["name"] = json!(name);
    let sign = json!({"nonResourceURLs": ["/granted"], "verbs": ["get"]});
    role["rules"].as_array_mut().unwrap().push(sign);
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": "default", "name": name}});
    let binding = json!({
        "apiVersion": role["apiVersion"], "kind": "ClusterRoleBinding", "metadata": {"name": name},
        "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": name}],
    });
    for object in [role, account, binding] {
        cluster.client().create(&object).success();
    }
    let client = cluster.client().impersonate(&format!("system:serviceaccount:default:{name}"), &[]);
    lab::wait_for("the role to hold", || client.get("/granted").status == 404);
    cluster.kubeconfig_for("default", name)
}

fn run(cluster: &Cluster, kubeconfig: &Path, args: &[&str]) -> Output {
    cluster.command(BIN).args(args).env("KUBECONFIG", kubeconfig).run()
}

fn reads_only_what_is_referenced(cluster: &Cluster) {
    let events = cluster.audit_events();
    let own = events.iter().filter(|event| event["user"]["username"] == "system:serviceaccount:default:reader");
    let requests: Vec<_> = own.map(|event| (text(&event["verb"]), text(&event["requestURI"]))).collect();
    assert!(requests.iter().any(|(_, url)| url.contains("/namespaces/shop/services/hook")), "{requests:?}");
    for (verb, url) in requests {
        let paged_list = verb == "list" && url.contains("limit=") && !url.contains("/services");
        let global = url.contains("k8s.io/v1/") && !url.contains("discovery");
        let related =
            global || url == "/metrics" || url.contains("/namespaces/shop") || url.contains("/namespaces/kube-");
        assert!((verb == "get" || paged_list) && related, "{verb} {url}");
    }
}

fn a_forbidden_pod_is_not_gone(cluster: &Cluster, kubeconfig: &Path, healthy: &Target) {
    let target = Target { name: "empty".into(), ..healthy.clone() };
    cluster.client().create(&objects::service(&target)).success();
    let object = Kind::Mutating.object("empty", &target);
    let report = run(cluster, kubeconfig, &["scan", &create(cluster, &object), "--grace=0", "-o=json"]).exits(2).json();
    assert_eq!(verdicts(report["findings"].as_array().unwrap()), ["error no-endpoints"]);
    assert_eq!(report["findings"][0]["fix"], "kubectl -n shop describe service empty");
    super::delete(cluster, &object);
}
