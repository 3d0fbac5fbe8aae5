//! `undangle allow`, and the chart's lasting rules.

use lab::{Client, Cluster, Kind, Program, Run, Target, objects, repository};
use serde_json::json;

use super::{BIN, Seen, node, try_write, wait_for_fence};

const STORED: &str = "/api/v1/namespaces/undangle-system/configmaps/undangle-exemptions";

fn writes(client: &Client, target: &Target) -> [Seen; 2] {
    [Kind::Validating, Kind::Crd].map(|kind| Seen::of(&try_write(client, kind, "x", target)))
}

/// The arguments of the command that a rejection prints.
fn printed_command(seen: &Seen) -> Vec<String> {
    let command = seen.rejection.as_ref().and_then(|message| message.split('`').nth(1));
    shlex::split(command.unwrap_or_else(|| panic!("no command in {seen:?}"))).unwrap().split_off(1)
}

#[test]
fn the_printed_command_opens_both_gates_and_the_fence_with_permission_for_one_namespace() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[("UNDANGLE_GRACE", "0")]));
    node.install("strict");
    let kubectl = |args: &str| cluster.kubectl(&args.split(' ').collect::<Vec<_>>()).success();
    kubectl("-n undangle-system create serviceaccount oncall");
    kubectl("-n undangle-system create role allow --verb=get,create,update --resource=configmaps");
    kubectl("-n undangle-system create rolebinding allow --role=allow --serviceaccount=undangle-system:oncall");
    let kubeconfig = cluster.kubeconfig_for("undangle-system", "oncall");
    let undangle = |args: &[String]| cluster.command(BIN).env("KUBECONFIG", &kubeconfig).args(args).run();
    let allow = |args: &str| undangle(&shlex::split(&format!("allow {args}")).unwrap());
    lab::wait_until("the role to take effect", || allow("--list").into_result());

    let (missing, other) = (Target::new("default", "missing"), Target::new("default", "other"));
    for target in [&missing, &Target::new("shop", "SERVICE_NAME"), &Target::new("REPLACE_ME", "hook")] {
        let [by_policy, by_webhook] = writes(client, target).map(|seen| printed_command(&seen));
        assert_eq!(by_policy, by_webhook);
        undangle(&by_policy).success();
        writes(client, target).iter().for_each(|seen| seen.warned("Allowance: exempt."));
    }
    node.undangle(&["status"]).success();
    assert!(allow("--revoke 'shop/*'").success().stdout.ends_with(", because */* is exempt.\n"));
    assert!(allow("--revoke bank/vendor").exits(2).stderr.contains("it is covered by that for */*"));
    assert_eq!(allow("--revoke '*/*'").success().stdout, "*/* is no longer exempt.\n");
    writes(client, &other).iter().for_each(|seen| seen.rejected("service-missing"));

    // Nothing is hidden, and the fence lets the first object through.
    client.create(&Kind::Crd.object("exempt", &missing)).success();
    assert!(node.undangle(&["scan"]).exits(1).stdout.contains("service-missing"));
    lab::wait_for("the audit", || node.logs().iter().any(|line| line["event"] == "dangling"));
    let widget = objects::widget("exempt", "v1", "default", "first");
    wait_for_fence(client, &widget);
    Seen::of(&client.create(&widget)).warned("Allowance: exempt.");

    allow("default/missing --for 2h --reason 'ticket 7\x1b[2J'").success();
    let before = allow("--list").stdout;
    allow("default/missing").success();
    assert_eq!(allow("--list").stdout, before, "the printed command neither shortens it nor drops its reason");
    kubectl("-n undangle-system rollout restart deployment/undangle");
    node.wait_armed();
    writes(client, &missing).iter().for_each(|seen| seen.warned("Allowance: exempt."));
    for listed in [allow("--list"), node.undangle(&["status"])] {
        assert!(
            listed.stdout.contains("default/missing  until 20") && listed.stdout.contains("ticket 7?[2J"),
            "{listed}"
        );
    }
    cluster.kubectl(&["diff", "-k", repository("deploy/strict").to_str().unwrap()]).success();

    allow("--revoke default/missing").success();
    writes(client, &missing).iter().for_each(|seen| seen.rejected("service-missing"));
    assert!(allow("--revoke default/missing").exits(2).stderr.contains("there is no exemption"));
    allow("default/other --for 1s").success();
    lab::wait_for("the exemption to end", || writes(client, &other).iter().all(|seen| seen.rejection.is_some()));
    assert_eq!(allow("--list -o json").success().json(), json!({"exemptions": []}));

    kubectl("-n undangle-system delete service undangle");
    lab::wait_for("the ConfigMap to go with the install", || client.get(STORED).status == 404);
    assert!(node.undangle(&["allow", "a/b"]).exits(2).stderr.contains("pass --name and --namespace"));
}

#[test]
fn exemptions_of_format_1_are_honoured_and_others_left_as_they_are() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    node.hold(true);
    node.apply("enforce").success();
    cluster.kubectl(&["apply", "-f", repository("tests/fixtures/exemptions-v1.yaml").to_str().unwrap()]).success();
    let waiting = node.undangle(&["allow", "default/early", "--timeout", "1s"]).exits(1);
    assert!(waiting.stderr.contains("The change is saved"), "{waiting}");

    node.hold(false);
    node.wait_armed();
    for target in [Target::new("shop", "hook"), Target::new("bank", "any"), Target::new("default", "early")] {
        lab::wait_for("both gates", || writes(client, &target).iter().all(|seen| seen.rejection.is_none()));
    }
    writes(client, &Target::new("shop", "ended")).iter().for_each(|seen| seen.rejected("service-missing"));

    let newer = json!({"metadata": {"annotations": {"undangle.dev/format": "2"}}});
    let before = client.patch(STORED, lab::Patch::Merge, &newer).success().body["data"].clone();
    assert!(node.undangle(&["allow", "a/b"]).exits(2).stderr.contains("its format is 2"));
    assert!(node.undangle(&["status"]).stdout.contains("its format is 2"));
    assert_eq!(client.get(STORED).body["data"], before);
}

#[test]
fn the_charts_rules_hold_in_both_gates_and_status_lists_them() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    let values = json!({
        "mode": "enforce",
        "exemptions": [{"service": "shop/vendor", "reason": "costs $(UNDANGLE_MODE), \"really\""}, {"service": "vendor/*", "reason": "theirs"}],
        "enforceOnly": ["shop", "default"],
        "withoutAllowances": ["fail-open", "starting"],
        "notices": false,
    });
    node.helm(Program::Helm3, "guard", "platform", &values).success();
    node.wait_armed();
    let flags = ["--namespace", "platform", "--name", "undangle-guard"];

    writes(client, &Target::new("shop", "vendor")).iter().for_each(|seen| seen.warned("Allowance: exempt."));
    writes(client, &Target::new("bank", "missing")).iter().for_each(|seen| seen.warned("not in enforceOnly"));
    for seen in writes(client, &Target::new("shop", "missing")) {
        assert_eq!(printed_command(&seen), [&["allow", "shop/missing"][..], &flags].concat());
    }
    let young = Target::new("default", "young");
    client.create(&objects::service(&young)).success();
    writes(client, &young).iter().for_each(|seen| seen.rejected("no-endpoints"));
    cluster.namespace("shop");
    writes(client, &Target::new("shop", "missing")).iter().for_each(Seen::silent);

    let status = node.undangle(&[&["status", "-o", "json"][..], &flags].concat()).success().json();
    assert_eq!(status["exemptions"][0]["reason"], values["exemptions"][0]["reason"]);
    assert_eq!(status["enforceOnly"], json!(["default", "shop"]));
    assert_eq!(status["withoutAllowances"], values["withoutAllowances"]);
    let revoked = node.undangle(&[&["allow", "--revoke", "shop/vendor"][..], &flags].concat()).exits(2);
    assert!(revoked.stderr.contains("the chart's `exemptions`"), "{revoked}");
    let covered = node.undangle(&[&["allow", "--revoke", "vendor/hook"][..], &flags].concat()).exits(2);
    assert!(covered.stderr.contains("it is covered by that for vendor/*"), "{covered}");
}
