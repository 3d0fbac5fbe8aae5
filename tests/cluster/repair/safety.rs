//! When `fix` must not write, and what it does about other writers.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Once;

use lab::objects::{self, path};
use lab::{Cluster, Kind, Patch, Run, Target};
use serde_json::{Value, json};

use super::relay;
use super::support::*;

scenarios!(shared_backups:
    Early [
        it_needs_a_yes,
        it_needs_its_backup,
        a_service_that_returns_stops_the_repair,
        another_writer_is_never_overwritten,
        a_repair_that_is_undone_is_reported,
        names_stay_text,
    ]
);

fn dangling(cluster: &Cluster, id: &str) -> Value {
    create(cluster, &Kind::Validating.object(id, &Target::new(id, format!("{id}-backend"))))
}

fn it_needs_a_yes(cluster: &Cluster) {
    let object = dangling(cluster, "ask");
    let line = "fix vwc/ask --grace 0 --backup ask.json";
    let on_a_terminal = |answer| {
        cluster
            .command("script")
            .args(["-qec", &format!("'{BIN}' {line}"), "/dev/null"])
            .current_dir(cluster.folder())
            .run_with(answer)
    };
    says(command(cluster, line).run_with("y\n").exits(2), &["remove the webhook", "nothing was changed", "pass --yes"]);
    says(
        undangle(cluster, &format!("{line} --dry-run --yes")).exits(1),
        &["remove the webhook", "Nothing was changed"],
    );
    says(on_a_terminal("\n").exits(1), &["[y/N]", "Nothing was changed"]);
    assert!(stored(cluster, &object).is_some() && !cluster.folder().join("ask.json").exists());
    says(on_a_terminal("y\n").success(), &["risk", "[y/N]", "Deleted"]);
    assert_eq!(stored(cluster, &object), None);
}

fn it_needs_its_backup(cluster: &Cluster) {
    let object = dangling(cluster, "saved");
    let folder = cluster.folder().join("saved");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("taken"), "mine").unwrap();
    let fix =
        |flags: &str| command(cluster, &format!("fix vwc/saved --grace 0 --yes {flags}")).current_dir(&folder).run();
    for (file, reason) in [("taken", "exists already"), ("no/folder", "No such file"), ("/proc/backup", "")] {
        says(fix(&format!("--backup {file}")).exits(2), &["nothing was changed", "cannot write the backup", reason]);
    }
    assert_eq!(stored(cluster, &object).as_ref(), Some(&object));
    assert_eq!(fs::read_to_string(folder.join("taken")).unwrap(), "mine");
    fs::remove_file(folder.join("taken")).unwrap();

    fix("").success();
    let [file] = &fs::read_dir(&folder).unwrap().flatten().collect::<Vec<_>>()[..] else { panic!("not one file") };
    assert!(file.file_name().to_str().unwrap().starts_with("undangle-backup-"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

fn a_service_that_returns_stops_the_repair(cluster: &Cluster) {
    let target = Target::new("back", "returning").ca_bundle(lab::Authority::default().bundle());
    let object = create(cluster, &Kind::Validating.object("back", &target));
    let (backup, once) = (cluster.folder().join("back.json"), Once::new());
    let output = relay::run(cluster, "fix vwc/back --grace 0 --yes --backup back.json", |_| {
        if backup.exists() {
            once.call_once(|| _ = cluster.ready_service(&target));
        }
    });
    // Its pod is ready, and does not answer yet.
    says(output.exits(1), &["remove the webhook", "has changed since the plan was made"]);
    assert_eq!(stored(cluster, &object), Some(object));
}

fn another_writer_is_never_overwritten(cluster: &Cluster) {
    let healthy = Target::new("raced", "bystander");
    cluster.ready_service(&healthy);
    let mut updated = Kind::Validating.object("raced-update", &Target::new("raced", "lost"));
    let bundle = lab::Authority::default().bundle();
    updated["webhooks"].as_array_mut().unwrap().push(objects::webhook("kept", &healthy.ca_bundle(bundle)));
    for object in [dangling(cluster, "raced-delete"), create(cluster, &updated)] {
        let id = object["metadata"]["name"].as_str().unwrap();
        let label = json!({"metadata": {"labels": {"came": "first"}}});
        let output = relay::run(cluster, &format!("fix vwc/{id} --grace 0 --yes --backup {id}.json"), |moment| {
            if moment.method != "GET" && moment.path.contains(id) && !moment.answered {
                cluster.client().patch(&path(&object), Patch::Merge, &label).success();
            }
        });
        says(output.exits(1), &["changed since the plan was made"]);
        let now = stored(cluster, &object).unwrap();
        assert_eq!((&now["metadata"]["labels"]["came"], &now["webhooks"]), (&json!("first"), &object["webhooks"]));
    }
}

fn a_repair_that_is_undone_is_reported(cluster: &Cluster) {
    let mut object = Kind::Validating.object("healed", &Target::new("healed", "synced"));
    object["metadata"]["annotations"] = json!({"argocd.argoproj.io/tracking-id": "shop:x/Y:/healed"});
    let argo = cluster.client().with_query("fieldManager=argocd-controller");
    argo.create(&object).success();
    let output = relay::run(cluster, "fix vwc/healed --grace 0 --yes --backup healed.json", |moment| {
        if moment.method == "DELETE" && moment.answered {
            argo.create(&object).success();
        }
    });
    let texts = [
        "Argo CD application shop undoes this repair",
        "argocd app set shop",
        "Deleted",
        "put back by argocd-controller",
    ];
    says(output.exits(1), &texts);
}

/// The API server insists on a DNS name for the object, but takes any text for the Service and for a manager's marks.
fn names_stay_text(cluster: &Cluster) {
    let odd = "a'; touch pwned; echo $(touch pwned) \u{1b}[2J\n";
    let mut object = Kind::Validating.object("odd", &Target::new(odd, odd));
    object["metadata"]["annotations"] = json!({"argocd.argoproj.io/tracking-id": odd});
    let object = create(cluster, &object);
    let mut fix = command(cluster, "fix vwc/odd --grace 0 --yes");
    let output = fix.arg("--backup").arg(odd).env("CLICOLOR_FORCE", "1").run().success();
    assert!(!output.stdout.contains("\u{1b}[2J"), "{output}");
    let plain = anstream::adapter::strip_str(&output.stdout).to_string();
    let after = |words: &str| plain.lines().find_map(|line| line.split_once(words)).unwrap().1;
    assert!(plain.contains("Argo CD application a'") && !plain.contains("argocd app"), "{plain}");
    paste(cluster, after("To undo: ")).success();
    assert_eq!(stored(cluster, &object), Some(object));
    assert!(!cluster.folder().join("pwned").exists());
}
