//! `service-in-use`: a Service, or its Namespace, is being deleted while a reference to it stays behind.

use jiff::Timestamp;

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "A Service is deleted while a reference to it stays",
    runs_in: &[Stage::Admission],
    severity: None,
    part: Part::OtherWrite,
    needs: &[],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |_| Program::Undangle.with(&["scan"]),
    }),
};

#[derive(Clone, Debug)]
pub enum Deletion {
    Service(ServiceName),
    Namespace(String),
}

impl Deletion {
    pub fn takes(&self, service: &ServiceName) -> bool {
        match self {
            Self::Service(deleted) => deleted == service,
            Self::Namespace(deleted) => *deleted == service.namespace,
        }
    }
}

/// They only finish a deletion that another began. Stopping them would leave a namespace hanging.
pub const CLEAN_UP_USERS: [&str; 3] = [
    "system:kube-controller-manager",
    "system:serviceaccount:kube-system:namespace-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
];

pub fn is_clean_up(user: &str) -> bool {
    CLEAN_UP_USERS.contains(&user)
}

/// What the namespace of any backend holds, by group and resource.
const CONTENTS: [(&str, &str); 8] = [
    ("", "pods"),
    ("", "services"),
    ("", "endpoints"),
    ("", "configmaps"),
    ("", "serviceaccounts"),
    ("apps", "deployments"),
    ("apps", "replicasets"),
    ("discovery.k8s.io", "endpointslices"),
];

/// Whether the webhook, once its backend has gone with its namespace, refuses the deletion of the rest of that.
pub fn blocks_its_namespace(referrer: &Referrer, reference: &Reference, evidence: &Evidence) -> bool {
    let namespace = &reference.backend.service.namespace;
    let (namespace, namespace_labels) = (Some(namespace.as_str()), evidence.namespace_labels.get(namespace));
    let deletion =
        |(group, resource)| Request { namespace, namespace_labels, ..Request::new(Operation::Delete, group, resource) };
    let scope = referrer.scope(reference).filter(|_| !reference.fails_open);
    scope.is_some_and(|scope| CONTENTS.into_iter().any(|it| scope.matches_unrepaired(&deletion(it)) == Match::Yes))
}

/// The `evidence` has the labels of a namespace that is being deleted.
pub fn check(referrer: &Referrer, deletion: &Deletion, evidence: &Evidence) -> Vec<Finding> {
    let route =
        |reference| Route { deletion: Some(deletion), ..Route::new(referrer, reference, evidence, Timestamp::MIN) };
    let found = referrer.references.iter().filter_map(|reference| Check::ServiceInUse.test(&route(reference)));
    found.filter(|finding| !finding.silenced).collect()
}

fn find(route: &Route) -> Option<Finding> {
    let deleted = match route.deletion.filter(|deletion| deletion.takes(route.name) && !route.referrer.deleting)? {
        Deletion::Service(_) => "Service",
        Deletion::Namespace(_) => "the namespace of Service",
    };
    let cause = format!("{deleted} {} is being deleted while this reference stays", route.name);
    let advice = match route.deletion {
        Some(Deletion::Namespace(_)) if blocks_its_namespace(route.referrer, route.reference, route.evidence) => {
            "Delete this webhook first: it blocks the deletion of the namespace's contents, which can then hang."
        }
        _ => "Remove the reference too; `undangle scan` shows what is left behind.",
    };
    Some(route.finding(Check::ServiceInUse, cause, advice))
}
