//! Reads are retried, and nothing else is.

use std::collections::HashSet;
use std::time::Duration;

use lab::{Cluster, Kind, Run, Target};
use serde_json::json;

use super::BIN;
use super::proxy::{Action, Proxy, Request};

#[test]
fn a_command_retries_its_reads() {
    let cluster = Cluster::start();
    let proxy = Proxy::start(&cluster, cluster.kubeconfig());
    let run = |line: &str| cluster.command(BIN).args(line.split(' ')).env("KUBECONFIG", &proxy.kubeconfig).run();
    cluster.ready_service(&Target::new("default", "ready"));
    for name in ["gone", "ready"] {
        cluster.client().create(&Kind::Validating.object(name, &Target::new("default", name))).success();
    }
    let the_object = |request: &Request| request.path.contains("validatingwebhookconfigurations/gone");
    let refuse = |times: usize, action: fn() -> Action| {
        let mut refusals = 0..times;
        proxy.set_rule(move |r| if the_object(r) && refusals.next().is_some() { action() } else { Action::Pass });
    };

    let undisturbed = run("scan --no-probe").exits(1).stdout;
    let mut seen = HashSet::new();
    proxy.set_rule(move |request| if seen.insert(request.path.clone()) { Action::Throttle(0) } else { Action::Pass });
    assert_eq!(run("scan --no-probe").exits(1).stdout, undisturbed);

    for (times, action, code, attempts) in [
        (10, (|| Action::Throttle(0)) as fn() -> Action, 1, 11),
        (11, || Action::Throttle(0), 2, 11),
        (1, || Action::Disconnect, 1, 2),
        (1, || Action::Answer(503, json!({"message": "the backend is down"})), 2, 1),
    ] {
        refuse(times, action);
        run("scan vwc/gone").exits(code);
        assert_eq!(proxy.requests(the_object).len(), attempts);
    }

    refuse(1, || Action::Throttle(2));
    run("scan vwc/gone").exits(1);
    let attempts = proxy.requests(the_object);
    assert!(attempts[1].at - attempts[0].at >= Duration::from_secs(2), "{attempts:?}");

    // Past the request's time limit, the refusal is the answer.
    refuse(1, || Action::Throttle(3600));
    let refused = run("scan vwc/gone").exits(2);
    assert!(refused.to_string().contains("Too many requests"), "{refused}");

    let probe = |request: &Request| request.path.contains("/proxy/");
    proxy.set_rule(move |request| if probe(request) { Action::Throttle(0) } else { Action::Pass });
    let throttled = run("scan --probe vwc/ready").exits(2);
    assert!(throttled.to_string().contains("Too many requests"), "{throttled}");
    assert_eq!(proxy.requests(probe).len(), 1);

    let write = |request: &Request| request.method != "GET";
    proxy.set_rule(move |request| if write(request) { Action::Throttle(0) } else { Action::Pass });
    let backups = cluster.folder();
    let mut fix = cluster.command(BIN);
    fix.args(["fix", "vwc/gone", "--grace=0", "--yes"]).env("KUBECONFIG", &proxy.kubeconfig).current_dir(backups);
    fix.run().exits(2);
    assert_eq!(proxy.requests(write).len(), 1);
}
