//! A guarded cluster that takes one install after another, each as if it were the first.

use std::collections::BTreeSet;
use std::{fmt, thread};

use lab::{AuditLog, Client, Cluster, ClusterOptions, Installer, Kind, Node, Program, Run, objects, wait_until};
use serde_json::{Value, json};

use super::install::{Install, documents, hooks, kind, name, references};
use super::outcome::{Outcome, WayThrough};
use crate::guard::{node, own_words};

/// Short, for the namespaces to grow old, yet far longer than an install and its second apply.
const GRACE: &str = "30s";

/// Of the namespaces that an install uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Age {
    New,
    /// Older than the grace.
    Old,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Helm,
    PipedChart,
    File,
}

impl Age {
    pub const ALL: [Self; 2] = [Self::New, Self::Old];
}

impl Way {
    pub const ALL: [Self; 3] = [Self::Helm, Self::PipedChart, Self::File];

    fn suits(self, install: &Install) -> bool {
        (self == Self::File) == (install.installer == Installer::Kubectl)
    }
}

impl fmt::Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::New { "new" } else { "old" })
    }
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Helm => "`helm install`",
            Self::PipedChart => "`helm template`, piped to `kubectl apply`",
            Self::File => "`kubectl apply` of a plain file",
        })
    }
}

/// Calls `install_one` for each install, in each way that suits it, on one cluster for each age.
pub fn in_new_and_old_namespaces(
    helm: Program,
    installs: &[Install],
    install_one: impl Fn(&mut TargetCluster, &Install, Way) -> Outcome + Sync,
) -> Vec<Outcome> {
    let install_all = |age| {
        let cluster = Cluster::start_with(ClusterOptions { audit_log: true, ..Default::default() });
        if age == Age::Old {
            let namespaces: BTreeSet<_> = installs.iter().flat_map(Install::namespaces).collect();
            namespaces.into_iter().for_each(|namespace| cluster.namespace(namespace));
        }
        let node = node(&cluster, &[("UNDANGLE_GRACE", GRACE)]);
        node.install("enforce");
        let mut target = TargetCluster { cluster: &cluster, node, audit_log: cluster.audit_log(), helm, age };
        let mut outcomes = Vec::new();
        for way in Way::ALL {
            for install in installs.iter().filter(|install| way.suits(install)) {
                target.prepare(install, way);
                let outcome = install_one(&mut target, install, way);
                println!("{outcome}");
                outcomes.push(outcome);
                target.remove(install);
            }
        }
        outcomes
    };
    let install_all = &install_all;
    thread::scope(|scope| {
        let threads = Age::ALL.map(|age| scope.spawn(move || install_all(age)));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

pub struct TargetCluster<'a> {
    cluster: &'a Cluster,
    node: Node,
    audit_log: AuditLog,
    helm: Program,
    age: Age,
}

impl TargetCluster<'_> {
    pub fn client(&self) -> &Client {
        self.cluster.client()
    }

    /// Waits until both gates would reject a reference to the install's Services: so nothing is left of an earlier
    /// install, and old namespaces are old. Then creates the namespaces that the installer does not.
    fn prepare(&self, install: &Install, way: Way) {
        let dry_run = self.client().with_query("dryRun=All");
        for service in install.referenced_services() {
            for kind in [Kind::Validating, Kind::ApiService] {
                wait_until("the gates to know that the Service is missing", || {
                    let response = dry_run.create(&kind.object("probe", &service));
                    let words = response.warnings.concat();
                    let missing = words.contains("service-missing: ") && words.contains("Allowance: dry-run.");
                    if missing { Ok(()) } else { Err(response) }
                });
            }
        }
        if self.age == Age::New {
            let mut namespaces = &install.namespaces() - &install.own_namespaces();
            namespaces.retain(|namespace| way != Way::Helm || *namespace != install.namespace);
            namespaces.into_iter().for_each(|namespace| self.cluster.namespace(namespace));
        }
    }

    /// Runs the installer once, and asserts that undangle judged each reference that it has to send.
    pub fn install(&mut self, install: &Install, way: Way) -> Outcome {
        let chart = self.cluster.folder().join("chart");
        install.write_chart(&chart);
        let helm = |command: &str| {
            let mut helm = self.cluster.command(self.helm.path());
            helm.args([command, &install.name, "--namespace", &install.namespace]);
            helm.arg(&chart);
            helm
        };
        let text = if way == Way::PipedChart { helm("template").run().success().stdout } else { install.text() };
        let mut sent = documents(&text);

        self.audit_log.new_events();
        let output = if way == Way::Helm {
            sent.retain(|object| hooks(object).is_empty() || hooks(object).iter().any(|h| h.ends_with("-install")));
            // A chart may hold a Namespace that exists already.
            let flags = ["--create-namespace", "--take-ownership", "--disable-openapi-validation"];
            helm("install").args(flags).run()
        } else {
            self.cluster.kubectl_with(&["apply", "--validate=false", "--filename=-"], text)
        };

        let lines = output.stderr.lines().filter(|line| line.contains("undangle") || own_words(line).is_some());
        let (rejections, warnings): (Vec<_>, Vec<_>) =
            lines.map(String::from).partition(|line| line.contains(" denied "));
        assert_eq!(output.code == 0, rejections.is_empty(), "{}: {output}", install.name);
        // Helm stops at a rejection, and so leaves references unsent.
        assert!(way != Way::Helm || rejections.is_empty(), "{}: {output}", install.name);
        let rejected = self.rejected_of(&sent);
        assert_eq!(rejected.len(), rejections.len(), "{}: {output}", install.name);
        Outcome {
            install: install.name.clone(),
            way,
            age: self.age,
            sent,
            rejected,
            rejections,
            warnings,
            way_through: None,
        }
    }

    /// The objects that were rejected, by the API server's audit log. That has each finding, whatever was printed, and
    /// since no pod runs, every reference has one.
    fn rejected_of(&mut self, sent: &[Value]) -> Vec<Value> {
        let (mut events, mut rejected) = (Vec::new(), Vec::new());
        for object in sent.iter().filter(|object| !references(object).is_empty()) {
            let what = format!("{} {}", kind(object), name(object));
            let collection = objects::collection(object);
            let event = wait_until(&format!("the audit log to have the write of {what}"), || {
                events.extend(self.audit_log.new_events());
                let position = events.iter().position(|event| {
                    event["user"]["username"] == "admin"
                        && (event["verb"] == "create" || event["verb"] == "patch")
                        && event["requestURI"].as_str().unwrap().starts_with(&collection)
                        && event["objectRef"]["name"] == name(object)
                });
                position.map(|position| events.remove(position)).ok_or("it does not")
            });
            if event["responseStatus"]["code"] == 403 {
                rejected.push(object.clone());
                continue;
            }
            let findings = event["annotations"].to_string();
            assert!(findings.contains("Allowance: "), "{what} was not judged: {event}");
            assert!(!findings.contains("Allowance: unconfirmed"), "{what} passed unconfirmed: {event}");
            assert!(self.age == Age::New || !findings.contains("Allowance: new-namespace"), "{what}: {event}");
        }
        rejected
    }

    /// Installs, and gets past a rejection as a user would: by applying again, or else with the printed command.
    pub fn install_past_rejections(&mut self, install: &Install, way: Way) -> Outcome {
        let mut first = self.install(install, way);
        if first.rejected.is_empty() {
            return first;
        }
        let text: String = first.sent.iter().map(|object| format!("---\n{object}\n")).collect();
        let apply = || self.cluster.kubectl_with(&["apply", "--validate=false", "--filename=-"], &text);
        let services = first.services_to_allow();
        let allow = |flags: &[&str]| {
            for service in &services {
                self.node.undangle(&[&["allow", service], flags].concat()).success();
            }
        };
        let (way_through, output) = match apply().into_result() {
            Ok(output) => (WayThrough::SecondApply, output),
            Err(_) => {
                allow(&[]);
                let output = apply().success();
                allow(&["--revoke"]);
                (WayThrough::PrintedCommand, output)
            }
        };
        assert!(!output.stderr.contains("Allowance: unconfirmed"), "{}: {output}", install.name);
        first.way_through = Some(way_through);
        first
    }

    fn remove(&self, install: &Install) {
        // The referring objects go first, since their webhooks may block the other deletions.
        let (referring, others): (Vec<_>, Vec<_>) =
            install.objects.iter().filter(|o| kind(o) != "Namespace").partition(|o| !references(o).is_empty());
        for group in [referring, others] {
            let paths: Vec<_> = group.into_iter().map(objects::path).collect();
            wait_until("the install's objects to go", || {
                let responses: Vec<_> = paths.iter().map(|path| self.client().delete(path)).collect();
                responses.into_iter().find(|response| response.status != 404).map_or(Ok(()), Err)
            });
        }
        for namespace in install.namespaces().into_iter().filter(|_| self.age == Age::New) {
            // The namespace is empty by now, and its controller would take seconds to find that out.
            let mut finalized = objects::namespace(namespace);
            finalized["spec"] = json!({"finalizers": []});
            let path = objects::path(&finalized);
            self.client().put(&format!("{path}/finalize"), &finalized).success();
            wait_until("the namespace to go", || {
                let response = self.client().delete(&path);
                if response.status == 404 { Ok(()) } else { Err(response) }
            });
        }
    }
}
