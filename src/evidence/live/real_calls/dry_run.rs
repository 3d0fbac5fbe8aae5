//! A server-side dry run that makes the API server call an admission webhook.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::time::Instant;

use kube::api::Patch;
use serde_json::{Value, json};

use super::model::{Model, Models};
use super::{Attempt, made_up};
use crate::cluster::{Api, Error, MANAGER, Writing};
use crate::evidence::live::Loader;
use crate::evidence::live::calls::MOST_WAITING;
use crate::evidence::objects::Labelled;
use crate::judge::{DryRun, Labels, Match, Operation, RealCall, Reference, Referrer, Request, SHORT_TIMEOUT, Scope};

const DRY_RUN: Writing = Writing { manager: MANAGER, dry_run: true };

pub struct DryRuns<'a> {
    loader: &'a Loader,
    api: Api,
    models: Models<'a>,
    /// Every webhook of the cluster, by its name.
    named: HashMap<&'a str, Vec<(&'a Referrer, &'a Reference)>>,
    /// The resources and namespaces in which the user may not write, so that each is tried once.
    forbidden: RefCell<HashSet<(Operation, String, Option<String>)>>,
    /// How many have been slow. One webhook that hangs on every write holds up the dry runs for all others.
    slow: Cell<usize>,
    made_up: RefCell<Vec<Model>>,
}

impl<'a> DryRuns<'a> {
    pub fn new(loader: &'a Loader, api: Api) -> Self {
        let mut named = HashMap::<_, Vec<_>>::new();
        for referrer in loader.all_configurations() {
            for reference in &referrer.references {
                named.entry(reference.webhook.as_deref().unwrap_or_default()).or_default().push((referrer, reference));
            }
        }
        let (forbidden, slow, made_up) = Default::default();
        Self { loader, models: Models::new(loader, &api), api, named, forbidden, slow, made_up }
    }

    pub fn into_made_up_objects(self) -> Vec<Model> {
        self.made_up.into_inner()
    }

    /// Makes one dry run that reaches admission: the first that the user is permitted.
    pub async fn test(&self, referrer: &Referrer, reference: &Reference) -> Attempt {
        let scope = referrer.scope(reference).ok_or("its rules are not known")?;
        if self.slow.get() >= MOST_WAITING / 2 {
            return Err("no dry run was made, because too many others were slow".into());
        }
        let mut reason = "it matches no write that is safe to try as a dry run";
        for model in self.models.find(scope, &reference.backend.service.namespace).await? {
            let key = (model.operation, model.resource.full_name(), model.namespace.clone());
            reason = "a real call needs `patch` or `create` on an object that it matches, for a dry run";
            if self.forbidden.borrow().contains(&key) {
                continue;
            }
            let start = Instant::now();
            let answer = self.send(&model).await;
            match answer {
                Err(error) if error.lacked_permission().is_some() && !is_a_denial(&error) => {
                    self.forbidden.borrow_mut().insert(key);
                }
                Err(error) if error.is_not_found() && !is_a_denial(&error) => {
                    reason = "no object was left for a dry run"
                }
                answer => return Ok(self.result(referrer, reference, scope, model, answer, start)),
            }
        }
        Err(reason.into())
    }

    /// Gives the labels with which the object passed admission, if the answer has them.
    async fn send(&self, model: &Model) -> Result<Option<Labels>, Error> {
        let (api, collection) = (&self.api, model.resource.collection(model.namespace.as_deref()));
        let admitted: Result<Labelled, _> = match (&model.name, model.operation) {
            (None, _) => api.create(&collection, &made_up::object(model), DRY_RUN).await,
            (Some(name), Operation::Update) => api.patch(&collection, name, &Patch::Merge(json!({})), DRY_RUN).await,
            (Some(name), _) => {
                let existing = api.send(collection.requests().get(name, &Default::default())?).await?;
                api.create(&collection, &as_new(existing), DRY_RUN).await
            }
        };
        match admitted {
            // The API server finds that out only after admission.
            Err(Error::Refused(status)) if status.reason == "AlreadyExists" && !status.message.starts_with(DENIAL) => {
                Ok(None)
            }
            admitted => admitted.map(|object| Some(object.metadata.labels)),
        }
    }

    fn result(
        &self,
        referrer: &Referrer,
        reference: &Reference,
        scope: &Scope,
        model: Model,
        answer: Result<Option<Labels>, Error>,
        start: Instant,
    ) -> RealCall {
        let (took, described, request) = (start.elapsed(), model.describe(), model.request());
        self.slow.set(self.slow.get() + usize::from(took > SHORT_TIMEOUT));
        // A mutating webhook may have changed the labels before this one's selector was applied.
        let admitted = Request { labels: answer.as_ref().ok().and_then(Option::as_ref).or(request.labels), ..request };
        let is_certain = [request, admitted].iter().all(|request| scope.matches(request) == Match::Yes);
        let same_name = self.named.get(reference.webhook.as_deref().unwrap_or_default()).into_iter().flatten();
        let same_named = same_name.filter(|(of, it)| {
            (of.kind, &of.name) != (referrer.kind, &referrer.name)
                && of.scope(it).is_none_or(|scope| scope.matches(&request) != Match::No)
        });
        let refusal = answer.as_ref().err().map(ToString::to_string);
        let dry_run = DryRun {
            request: &described,
            is_made_up: model.name.is_none(),
            refusal: refusal.as_deref(),
            success_is_proof: is_certain && !reference.fails_open && !self.loader.is_from_a_backup,
            same_named: same_named.map(|(_, it)| *it).collect(),
        };
        let has_timed_out =
            matches!(&answer, Err(error) if matches!(error, Error::Timeout(_)) || error.code() == Some(504));
        let result = match dry_run.shows(reference) {
            RealCall::Unclear(_) if has_timed_out || (reference.fails_open && took >= scope.timeout) => {
                RealCall::Stalled(format!("{described} was held up, by this webhook or by another"))
            }
            shown => shown,
        };
        if model.name.is_none() {
            self.made_up.borrow_mut().push(model);
        }
        result
    }
}

const DENIAL: &str = "admission webhook ";

/// A webhook may deny with any status and any words.
fn is_a_denial(error: &Error) -> bool {
    error.to_string().starts_with(DENIAL)
}

/// It keeps its name, which some handlers insist on.
fn as_new(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| matches!(&**key, "name" | "namespace" | "labels" | "annotations" | "ownerReferences"));
    }
    object
}
