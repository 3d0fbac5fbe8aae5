//! The Event, the log line and the metric of each thing that self-repair does.

use std::sync::Arc;

use crate::guard::audit::{About, Event, Events, Reason};
use crate::guard::metrics::Metrics;
use crate::judge::self_repair::{Closing, Step, StepAction};
use crate::judge::{
    Check, Consent, OWN_PODS_CONDITION, Referrer, ReferrerName, SELF_REPAIR_ANNOTATION, ServiceName, Subject, text,
};
use crate::repair::automatic;

const SET_IGNORE: &str = "set-ignore";
const SET_FAIL: &str = "set-fail";
const ADD_CONDITION: &str = "add-condition";
const REMOVE_CONDITION: &str = "remove-condition";
const DELETE_API_SERVICE: &str = "delete-apiservice";

pub struct Announcer {
    metrics: Arc<Metrics>,
    events: Arc<Events>,
}

impl Announcer {
    pub fn new(metrics: Arc<Metrics>, events: Arc<Events>) -> Self {
        for action in [SET_IGNORE, SET_FAIL, ADD_CONDITION, REMOVE_CONDITION, DELETE_API_SERVICE] {
            metrics.self_repair.count(action, 0);
        }
        Self { metrics, events }
    }

    pub fn done(&self, referrer: &Referrer, step: &Step) {
        let (Step { subject, backend, .. }, (action, words)) = (step, describe(referrer, step));
        let (service, message) = (&backend.service, format!("{subject}: {words}"));
        let (kind, name, webhook) = (subject.kind.name(), &subject.name, subject.webhook.as_deref());
        tracing::warn!(event = "self-repair", action, kind, name, webhook, %service, "{message}");
        self.metrics.self_repair.count(action, 1);
        let reason = if step.action.is_a_repair() { Reason::SelfRepaired } else { Reason::SelfRepairUndone };
        let about = About { subject, check: automatic::check(step), service };
        self.events.add(Event { uid: &referrer.uid, about, reason, message });
    }

    /// `reason` is a clause whose subject is self-repair.
    pub fn stopped(&self, referrer: &Referrer, reason: &str) {
        let subject = &Subject { kind: referrer.kind, name: referrer.name.clone(), webhook: None };
        let message = format!("{subject}: self-repair has stopped: {}.", text::printable(reason));
        tracing::warn!(event = "self-repair-stopped", kind = subject.kind.name(), name = subject.name, "{message}");
        let about = About { subject, check: Check::LeftUnblocked, service: &ServiceName::default() };
        self.events.add(Event { uid: &referrer.uid, about, reason: Reason::SelfRepairStopped, message });
    }

    pub fn set_gauges(&self, open_webhooks: usize, stopped_objects: usize) {
        self.metrics.self_repair.open_webhooks.set(open_webhooks as i64);
        self.metrics.self_repair.stopped_objects.set(stopped_objects as i64);
    }
}

/// The metric's label, and whole sentences.
fn describe(referrer: &Referrer, Step { backend, action, .. }: &Step) -> (&'static str, String) {
    let service = &backend.service;
    let opted_out = format!("the annotation {SELF_REPAIR_ANNOTATION} turns self-repair off");
    match action {
        StepAction::SetIgnore(gone) => (
            SET_IGNORE,
            format!(
                "set failurePolicy to Ignore, because the backend of Service {service} is gone: {gone}. The requests that \
             it matches are admitted unchecked until that Service has a ready endpoint again."
            ),
        ),
        StepAction::SetFail(closing) => {
            let reason = match closing {
                Closing::Ready => format!("Service {service} has a ready endpoint"),
                Closing::Retargeted => "it now names another backend".into(),
                Closing::OptedOut => opted_out,
            };
            (SET_FAIL, format!("set failurePolicy to Fail again, because {reason}."))
        }
        StepAction::DropRecord => (SET_FAIL, "its owner has set failurePolicy to Fail again.".into()),
        StepAction::SpareOwnPods(workloads) => (
            ADD_CONDITION,
            format!(
                "set the matchCondition {OWN_PODS_CONDITION}, so that {} can start while this webhook is down.",
                Vec::from_iter(workloads.iter().map(ToString::to_string)).join(" and ")
            ),
        ),
        StepAction::RemoveCondition if referrer.self_repair.consent == Consent::Off => {
            (REMOVE_CONDITION, format!("removed the matchCondition {OWN_PODS_CONDITION}, because {opted_out}."))
        }
        StepAction::RemoveCondition => (
            REMOVE_CONDITION,
            format!(
                "removed the matchCondition {OWN_PODS_CONDITION}. If `undangle scan` now reports self-deadlock, the \
                 backend shares its namespace with another product, and the condition needs the annotation \
                 {SELF_REPAIR_ANNOTATION}: \"on\"."
            ),
        ),
        StepAction::DeleteApiService(gone) => (
            DELETE_API_SERVICE,
            format!(
                "deleted it, because it blocks the deletion of every namespace, and the backend of Service {service} is \
             gone: {gone}. `undangle restore {}` creates it again.",
                text::shell(&ReferrerName::from(referrer).argument())
            ),
        ),
    }
}
