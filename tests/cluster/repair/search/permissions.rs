//! Lists that the user may not read.

use super::*;
use crate::causes::expect::{names, omits};
use crate::roles::Role;

scenarios!(shared_search:
    // The rules that `fix` prints hold for the kinds that exist at that moment.
    Early [
        the_printed_rules_are_enough,
        a_role_binding_is_enough_for_its_namespace,
        a_read_that_stops_fix_prints_its_rule_too,
    ]
);

/// The role of `scan`, and the right to remove a webhook.
fn operator() -> Role {
    let rule = json!({
        "apiGroups": ["admissionregistration.k8s.io"],
        "resources": ["validatingwebhookconfigurations"],
        "verbs": ["update", "delete"],
    });
    Role::documented("docs/scan.md").with(&json!([rule]))
}

fn printed_rules(text: &str) -> Value {
    let lines = text.lines().filter(|line| line.starts_with("  - {"));
    serde_saphyr::from_str(&Vec::from_iter(lines).join("\n")).unwrap()
}

fn the_printed_rules_are_enough(cluster: &Cluster) {
    let configurations = [leftover(cluster, "narrow"), leftover_with_service(cluster, "narrower")];
    let role = operator().without("replicasets").without("jobs");
    let account = role.account(cluster, "narrow");
    let refused = |objects: &str| {
        let fix = is_kept(cluster, &configurations[0], fix_as(cluster, &account, objects));
        omits(is_kept(cluster, &configurations[1], fix).exits(1), "secrets")
    };
    let reads = ["cannot list replicasets in narrow: it is forbidden", "widgets.unused.lab.test"];
    let rules = printed_rules(&names(refused("vwc/narrow"), &reads).stdout);
    let list = |group, resource| json!({"apiGroups": [group], "resources": [resource], "verbs": ["list"]});
    let custom = ["occupied.lab.test", "unused.lab.test"].map(|group| list(group, "widgets"));
    assert_eq!(rules, json!([list("apps", "replicasets"), list("batch", "jobs"), custom[0], custom[1]]));

    let both = "vwc/narrow vwc/narrower";
    let plan = refused(&format!("{both} -o json")).json();
    assert_eq!(plan["neededRules"], rules);
    assert_eq!(plan["findings"][1]["decision"], "no-safe-repair");
    assert_eq!(plan["findings"][1]["missingReads"].as_array().unwrap().len(), 4);
    let why = command(cluster, "why vwc/narrower").env("KUBECONFIG", &account).run();
    names(why.exits(1), &["is incomplete", "narrower --unblock"]);

    let release = ["meta.helm.sh/release-name=gate", "meta.helm.sh/release-namespace=narrow"];
    cluster.kubectl(&[&["annotate", "validatingwebhookconfiguration/narrow"][..], &release].concat()).success();
    let fix = fix_as(cluster, &role.with(&rules).account(cluster, "widened"), &format!("{both} -o json"));
    let plan = is_removed(cluster, &configurations[1], is_removed(cluster, &configurations[0], fix)).json();
    assert!(
        plan["findings"][0]["notes"][0].as_str().unwrap().contains("whether Helm release narrow/gate is pending"),
        "{plan}"
    );
    assert!(plan["findings"][1]["notes"].is_null(), "{plan}");
}

fn a_role_binding_is_enough_for_its_namespace(cluster: &Cluster) {
    let [own, foreign] = ["tenant", "stranger"].map(|id| leftover(cluster, id));
    let binding = ["create", "rolebinding", "owner", "--clusterrole=cluster-admin", "--serviceaccount=default:tenant"];
    cluster.kubectl(&[&binding[..], &["-n", "tenant"]].concat()).success();
    let account = operator().account(cluster, "tenant");
    let may_list = ["auth", "can-i", "list", "secrets", "-n", "tenant", "--as=system:serviceaccount:default:tenant"];
    wait_for("the RoleBinding to hold", || cluster.kubectl(&may_list).code == 0);
    let fix = is_kept(cluster, &foreign, fix_as(cluster, &account, "vwc/tenant vwc/stranger")).exits(1);
    assert!(stored(cluster, &own).is_none(), "{fix}");
}

fn a_read_that_stops_fix_prints_its_rule_too(cluster: &Cluster) {
    let configuration = leftover_with_service(cluster, "blind");
    let account = operator().without("pods").account(cluster, "blind");
    let fix = names(is_kept(cluster, &configuration, fix_as(cluster, &account, "vwc/blind")), &["nothing was changed"]);
    let expected = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]);
    assert_eq!(printed_rules(&fix.exits(2).stderr), expected);
}
