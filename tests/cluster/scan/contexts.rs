//! `--all-contexts` and a repeated `--context`, on two clusters.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::mpsc;
use std::{fs, thread};

use lab::{Cluster, Kind, Run, Target};
use serde_json::{Value, json};

use super::{BIN, assert_contains, create, text};
use crate::relay::relay;

/// As EKS names them, with a space that a shell must see quoted.
const EAST: &str = "arn:aws:eks:east/prod 1";

#[test]
fn several_clusters_are_read_at_once_and_one_that_is_down_hides_no_other() {
    // Each cluster has a network of its own, and a thread is in that of the cluster which it last used.
    let west = Cluster::start();
    create(&west, &Kind::Validating.object("west", &Target::new("shop", "gone")));
    let (incoming, connections) = mpsc::channel();
    let west_address = west.address();
    thread::spawn(move || connections.into_iter().for_each(|near| relay(near, west_address)));

    let east = Cluster::start();
    create(&east, &Kind::Mutating.object("east", &Target::new("bank", "gone")));
    let (door, silent) = (east.listen(), east.listen());
    let (door_address, closed) = (door.local_addr().unwrap(), east.listen().local_addr().unwrap());
    thread::spawn(move || door.incoming().flatten().try_for_each(|near| incoming.send(near)));

    let contexts = [
        ("down", &east, closed),
        ("west", &west, door_address),
        (EAST, &east, east.address()),
        ("silent", &east, silent.local_addr().unwrap()),
        ("login", &east, closed),
    ];
    let scan = |count: usize, flags: &[&str]| {
        let mut command = east.command(BIN);
        command.env("KUBECONFIG", kubeconfig(&east, &contexts[..count])).arg("scan").args(flags);
        command
    };
    let both = |format| scan(3, &["--context", EAST, "--context", "west", "-o", format]).run().exits(1);

    let report = both("json").json();
    let rows =
        report["findings"].as_array().unwrap().iter().map(|it| ["context", "name", "fix"].map(|key| text(&it[key])));
    let rows = Vec::from_iter(rows);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| (row[0], row[1]))), [(EAST, "east"), ("west", "west")]);
    assert!(
        rows[0][2].ends_with(&format!(" --context='{EAST}'")) && rows[1][2].ends_with(" --context=west"),
        "{rows:?}"
    );
    let counts = json!({"context": "west", "references": 1, "errors": 1, "warnings": 0, "problems": 0});
    assert_eq!((&report["contexts"][1], &report["references"]), (&counts, &json!(2)));

    let shown = both("text").stdout;
    let (rows, total) = shown.trim_end().rsplit_once('\n').unwrap();
    assert_eq!(total, "Checked 2 references in 2 contexts: 2 errors");
    let is_labelled = |row: &str| row.starts_with("[west] ") || row.starts_with(&format!("[{EAST}] "));
    assert!(rows.lines().all(|row| row.is_empty() || is_labelled(row)), "{shown}");
    assert_contains(&both("github").stdout, "::[west] service-missing: ValidatingWebhookConfiguration west");

    let result = &both("sarif").json()["runs"][0]["results"][1];
    let file = &result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
    assert_eq!([file, &result["properties"]["context"]], ["cluster/west/validatingwebhookconfiguration/west", "west"]);
    assert!(result["partialFingerprints"]["primaryLocationLineHash"].is_string(), "{result}");

    // One context is not labelled, whether the flag or the variable names it.
    let one = scan(3, &["--context=west", "-o=json"]).env("UNDANGLE_CONTEXT", "down").run().exits(1).json();
    assert_eq!(one, scan(3, &["-o=json"]).env("UNDANGLE_CONTEXT", "west").run().exits(1).json());
    assert_eq!((one.get("contexts"), one["findings"][0].get("context")), (None, None));

    let all = scan(3, &["--all-contexts", "-o=json", "--fail-on=never"]).env("UNDANGLE_CONTEXT", "west").run().exits(2);
    let report = all.json();
    let column = |list: &str| Vec::from_iter(report[list].as_array().unwrap().iter().map(|it| text(&it["context"])));
    assert_eq!([column("problems"), column("findings")], [vec!["down"], vec!["west", EAST]]);
    assert_contains(&all.stderr, "[down] cannot list");
    let mistyped = scan(3, &["--context=typo", "--context=west"]).run().exits(2).stdout;
    assert_contains(&mistyped, "[typo] Could not be checked\n");
    assert_contains(&mistyped, "1 error; not fully checked: typo\n");

    a_cluster_that_hangs_holds_up_no_other(scan(5, &["--context=silent", "--context=login", "--context=west"]), silent);
}

/// One context's server takes connections and never answers, and the credential plugin of another waits for input.
fn a_cluster_that_hangs_holds_up_no_other(mut scan: std::process::Command, silent: TcpListener) {
    let mut running = scan.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(running.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "[west] Service shop/gone");
    drop((silent, running.stdin.take()));
    assert_contains(&lines.last().unwrap(), "not fully checked: silent, login");
    assert_eq!(running.wait().unwrap().code(), Some(2));
}

/// Each context has the credentials of a cluster, and reaches it at an address.
fn kubeconfig(home: &Cluster, contexts: &[(&str, &Cluster, SocketAddr)]) -> PathBuf {
    let (mut clusters, mut users, mut named) = (Vec::new(), Vec::new(), Vec::new());
    for (name, cluster, address) in contexts {
        let own: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig()).unwrap()).unwrap();
        let mut server = own["clusters"][0]["cluster"].clone();
        server["server"] = json!(format!("https://{address}"));
        server["tls-server-name"] = json!(cluster.address().ip());
        clusters.push(json!({"name": name, "cluster": server}));
        let plugin = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat"}});
        users.push(json!({"name": name, "user": if *name == "login" { &plugin } else { &own["users"][0]["user"] }}));
        named.push(json!({"name": name, "context": {"cluster": name, "user": name}}));
    }
    let file = home.folder().join("contexts");
    fs::write(&file, json!({"clusters": clusters, "users": users, "contexts": named}).to_string()).unwrap();
    file
}
