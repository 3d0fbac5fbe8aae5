//! The request of an AdmissionReview.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::backend_request::BackendRequest;
use super::skim::{MAX_DEPTH, Parts, Skimmed};
use crate::cluster::{Meta, Plain, nullable};
use crate::evidence::objects::{ReferrerObject, ServiceObject};
use crate::guard::index::MAX_PORTS;
use crate::judge::checks::service_in_use::Deletion;
use crate::judge::{InstalledBy, Kind, Referrer, ServiceName, WorkloadKind};

/// These keep the memory of a review near its size. Each lies well beyond what fits into etcd in a real object.
const MAX_VALUES: usize = 100_000;
const MAX_REFERENCES: usize = 2000;
const MAX_NAME: usize = 512;

#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("not an AdmissionReview: {0}")]
    Json(#[from] serde_json::Error),
    #[error("not an AdmissionReview: {0}")]
    Utf8(#[from] std::str::Utf8Error),
    #[error("not an AdmissionReview of admission.k8s.io/v1: its apiVersion or kind is another")]
    OtherKind,
    #[error("the AdmissionReview has no {0}")]
    Lacks(&'static str),
    #[error("the JSON is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error(
        "the object has more than {MAX_VALUES} values or {MAX_REFERENCES} references, or a name over {MAX_NAME} bytes"
    )]
    TooLarge,
}

#[derive(Debug)]
pub struct AdmissionRequest {
    pub uid: String,
    pub user: String,
    pub manager: String,
    pub dry_run: bool,
    pub subject: RequestSubject,
}

#[derive(Debug)]
pub enum RequestSubject {
    Referrer { referrer: Box<Referrer>, before: Option<Box<Referrer>>, by_velero: bool },
    CustomResource { crd: String, by_velero: bool },
    Service { new: Box<ServiceObject>, old: Option<Box<ServiceObject>> },
    Namespace(Box<Meta>),
    Deletion { deletion: Deletion, uid: String, release: Option<InstalledBy> },
    Backend(Box<BackendRequest>),
    Canary,
    Other,
}

impl RequestSubject {
    /// The `kind` label of the metrics.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Referrer { referrer, .. } => referrer.kind.name(),
            Self::CustomResource { .. } => "CustomResource",
            Self::Service { .. } | Self::Deletion { deletion: Deletion::Service(_), .. } => "Service",
            Self::Namespace(_) | Self::Deletion { .. } => "Namespace",
            Self::Backend(request) => request.write.kind(),
            Self::Canary => "Canary",
            Self::Other => "Other",
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    request: Option<RawRequest<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawRequest<'a> {
    uid: String,
    #[serde(borrow)]
    kind: Typed<'a>,
    #[serde(borrow)]
    resource: Typed<'a>,
    sub_resource: String,
    namespace: String,
    name: String,
    operation: String,
    user_info: User,
    dry_run: Option<bool>,
    #[serde(deserialize_with = "nullable")]
    options: Options,
    #[serde(skip)]
    object: Option<&'a str>,
    #[serde(skip)]
    old_object: Option<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Typed<'a> {
    #[serde(borrow)]
    group: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    resource: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    field_manager: String,
    propagation_policy: String,
    orphan_dependents: bool,
}

/// Which of undangle's webhooks was called. One write to a Service can reach both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Called {
    Main,
    Backends,
}

impl AdmissionRequest {
    pub fn parse(body: &Skimmed, called: Called) -> Result<Self, Invalid> {
        let Parts { review, object, old_object } = body.parts()?;
        let review: Review = serde_json::from_str(&review)?;
        if (&*review.api_version, &*review.kind) != ("admission.k8s.io/v1", "AdmissionReview") {
            return Err(Invalid::OtherKind);
        }
        let mut request = RawRequest { object, old_object, ..review.request.ok_or(Invalid::Lacks("request"))? };
        if request.uid.is_empty() {
            return Err(Invalid::Lacks("request.uid"));
        }
        if request.uid.len() > MAX_NAME {
            return Err(Invalid::TooLarge);
        }
        Ok(Self {
            subject: match called {
                Called::Main => request.subject()?,
                Called::Backends => {
                    request.backend()?.map_or(RequestSubject::Other, |it| RequestSubject::Backend(it.into()))
                }
            },
            uid: request.uid,
            user: request.user_info.username,
            manager: request.options.field_manager,
            dry_run: request.dry_run == Some(true),
        })
    }
}

impl RawRequest<'_> {
    fn subject(&mut self) -> Result<RequestSubject, Invalid> {
        let (group, kind, operation) = (&*self.kind.group, &*self.kind.kind, &*self.operation);
        if !self.sub_resource.is_empty() {
            return Ok(RequestSubject::Other);
        }
        match (Kind::find(group, kind), operation) {
            (Some(kind), "CREATE" | "UPDATE") => return self.referrer(kind),
            (Some(_), _) => return Ok(RequestSubject::Other),
            (None, _) => {}
        }
        Ok(match (group, kind, operation) {
            ("", "Service", "CREATE" | "UPDATE") => match self.object::<ServiceObject>()? {
                new if self.dry_run == Some(true) && new.metadata.annotations.canary.is_some() => {
                    RequestSubject::Canary
                }
                new => RequestSubject::Service { new: outline(new), old: parse(self.old_object)?.map(outline) },
            },
            ("", "Namespace", "CREATE") => {
                RequestSubject::Namespace(self.object::<Plain>()?.metadata.identity().into())
            }
            // Of a `deletecollection`, only the old object has a name.
            ("", "Service" | "Namespace", "DELETE") => {
                let old: Plain = self.old_object()?;
                let release = old.metadata.installation().release;
                let Meta { namespace, name, uid, .. } = old.metadata;
                let deletion = if kind == "Service" {
                    Deletion::Service(ServiceName { namespace, name })
                } else {
                    Deletion::Namespace(name)
                };
                RequestSubject::Deletion { deletion, uid, release }
            }
            (_, _, "CREATE") if group.contains('.') => RequestSubject::CustomResource {
                crd: format!("{}.{group}", self.resource.resource),
                // Whatever an unknown kind looks like, it is not refused for it.
                by_velero: self.object::<Plain>().is_ok_and(|object| object.metadata.restored_by_velero(None)),
            },
            _ => RequestSubject::Other,
        })
    }

    fn backend(&self) -> Result<Option<BackendRequest>, Invalid> {
        let workload = WorkloadKind::of_resource(&self.resource.group, &self.resource.resource);
        let keeps_pods = self.options.propagation_policy == "Orphan" || self.options.orphan_dependents;
        Ok(match (workload, &*self.sub_resource, &*self.operation) {
            (None, "", "UPDATE") if self.kind.kind == "Service" => Some(BackendRequest::service(&self.object()?)),
            (Some(WorkloadKind::Pod), "eviction", "CREATE") => {
                Some(BackendRequest::eviction(&self.namespace, &self.name))
            }
            (Some(kind), "", "DELETE") if kind == WorkloadKind::Pod || !keeps_pods => {
                let old: Plain = self.old_object()?;
                Some(BackendRequest::deletion(kind, old.metadata))
            }
            (Some(kind), "" | "scale", "UPDATE") => BackendRequest::update(kind, self.old_object()?, self.object()?),
            _ => None,
        })
    }

    fn object<T: DeserializeOwned>(&self) -> Result<T, Invalid> {
        parse(self.object)?.ok_or(Invalid::Lacks("request.object"))
    }

    fn old_object<T: DeserializeOwned>(&self) -> Result<T, Invalid> {
        parse(self.old_object)?.ok_or(Invalid::Lacks("request.oldObject"))
    }

    fn referrer(&mut self, kind: Kind) -> Result<RequestSubject, Invalid> {
        let (new, old): (ReferrerObject, Option<ReferrerObject>) = (self.object()?, parse(self.old_object)?);
        let (referrer, before) = (Box::new(new.referrer(kind)), old.as_ref().map(|old| Box::new(old.referrer(kind))));
        let references = before.iter().chain([&referrer]).map(|referrer| referrer.references.len());
        let names = referrer.references.iter().filter_map(|r| r.webhook.as_ref()).chain([&referrer.name]);
        if references.max() > Some(MAX_REFERENCES) || names.map(String::len).max() > Some(MAX_NAME) {
            return Err(Invalid::TooLarge);
        }
        // A client that names no field manager is given one after its user agent, and only the object tells which.
        if self.options.field_manager.is_empty() {
            self.options.field_manager = new.metadata.manager().to_owned();
        }
        let by_velero = new.metadata.restored_by_velero(old.as_ref().map(|old| &old.metadata));
        Ok(RequestSubject::Referrer { referrer, before, by_velero })
    }
}

/// Hundreds of these can wait for one write to the index, and a list of `{}` parses to twenty times its size.
fn outline(service: ServiceObject) -> Box<ServiceObject> {
    Box::new(service.outline(MAX_PORTS + 1))
}

fn parse<T: DeserializeOwned>(json: Option<&str>) -> Result<Option<T>, Invalid> {
    let Some(json) = json else {
        return Ok(None);
    };
    if json.len() > MAX_VALUES && memchr::memchr_iter(b',', json.as_bytes()).count() > MAX_VALUES {
        return Err(Invalid::TooLarge);
    }
    Ok(Some(serde_json::from_str(json)?))
}
