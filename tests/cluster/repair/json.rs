//! `why -o json` and `fix -o json`.

use lab::{Cluster, Kind, Target};
use serde_json::json;

use super::support::*;

#[test]
fn why_and_fix_give_one_diagnosis_as_json() {
    let cluster = &Cluster::start();
    create(cluster, &Kind::Validating.object("gone", &Target::new("shop", "gone")));

    let why = undangle(cluster, "why vwc/gone -o json").exits(1).json();
    assert_eq!((&why["result"], &why["symptoms"][0]["blamed"][0]["name"]), (&json!("blamed"), &json!("gone")));
    assert_eq!(why["steps"][0]["command"], "undangle fix validatingwebhookconfiguration/gone --grace 0");
    assert_eq!(why["findings"][0]["cause"], "Service shop/gone does not exist");
    assert_eq!(why["findings"][0]["repair"]["action"], "remove-webhook");

    let mut early = undangle(cluster, "fix --dry-run -o json").exits(1).json();
    assert_eq!((&early["backup"], &early["results"]), (&json!(null), &json!([])));
    assert_eq!(early["findings"][0].as_object_mut().unwrap().remove("decision").unwrap(), "within-grace");
    assert_eq!(early["findings"], why["findings"]);

    let refused = undangle(cluster, "fix --grace 0 -o json").exits(2).json();
    assert!(refused["error"]["message"].to_string().contains("add --dry-run or --yes"), "{refused}");
    let done = undangle(cluster, "fix --grace 0 --yes -o json").success().json();
    assert_eq!(
        (&done["findings"][0]["decision"], &done["results"][0]["result"]),
        (&json!("repair"), &json!("deleted"))
    );
    assert_eq!(undangle(cluster, "why vwc/gone -o json").exits(2).json()["result"], "incomplete");
    undangle(cluster, &format!("restore {}", done["backup"].as_str().unwrap())).success();
    undangle(cluster, "why vwc/gone").exits(1);

    // With no evidence that this Service is the one meant, the repair is shown only once it is asked for.
    cluster.ready_service(&Target::new("bank", "gone"));
    let plan = |flag| {
        let mut plan = undangle(cluster, &format!("fix --grace 0 --dry-run -o json {flag}")).exits(1).json();
        ["decision", "repair"].map(|field| plan["findings"][0][field].take())
    };
    assert_eq!(plan(""), [json!("no-safe-repair"), json!(null)]);
    let [decision, repair] = plan("vwc/gone");
    assert_eq!((decision, &repair["flag"]), (json!("needs-flag"), &json!("--unblock")));
    let [decision, repair] = plan("--retarget");
    assert_eq!((decision, &repair["action"]), (json!("repair"), &json!("retarget")));
}
