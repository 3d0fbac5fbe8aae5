//! What earlier replicas have reported and not cleared. Their `Dangling` Events are all that outlasts a restart.

use std::collections::HashMap;

use jiff::Timestamp;
use kube::api::ListParams;
use serde::Deserialize;

use super::events::{self, About, Reason};
use crate::cluster::{Api, Error, MANAGER, Meta};
use crate::judge::{Backend, Check, Evidence, Stage, Subject};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenEvent {
    metadata: Meta,
    involved_object: Involved,
    first_timestamp: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Involved {
    #[serde(default)]
    uid: String,
}

/// A finding that has an open Event.
pub struct Inherited {
    pub uid: String,
    pub subject: Subject,
    pub backend: Backend,
    pub check: Check,
    pub since: Timestamp,
}

impl Inherited {
    pub fn about(&self) -> About<'_> {
        About { subject: &self.subject, check: self.check, service: &self.backend.service }
    }
}

pub async fn open_events(api: &Api) -> Result<Vec<OpenEvent>, Error> {
    let (mut all, own) = (Vec::new(), format!("source={MANAGER},reason=Dangling,type=Warning"));
    api.pages(&events::collection(), ListParams::default().fields(&own).limit(500), |event| all.push(event)).await?;
    Ok(all)
}

/// The finding of each Event, and the names of the Events whose reference no longer exists.
pub fn resolve(open: Vec<OpenEvent>, evidence: &Evidence, now: Timestamp) -> (Vec<Inherited>, Vec<String>) {
    let mut by_uid = HashMap::<_, HashMap<_, _>>::new();
    for OpenEvent { metadata, involved_object, first_timestamp } in open {
        by_uid.entry(involved_object.uid).or_default().insert(metadata.name, first_timestamp.unwrap_or(now));
    }
    let mut found = Vec::new();
    for (referrer, reference) in evidence.references() {
        let Some(times) = by_uid.get_mut(&referrer.uid) else { continue };
        for check in Check::of(Stage::Audit) {
            let (uid, subject, backend) =
                (referrer.uid.clone(), referrer.subject(reference), reference.backend.clone());
            let about = About { subject: &subject, check, service: &backend.service };
            if let Some(since) = times.remove(&events::name(&uid, &about, Reason::Dangling)) {
                found.push(Inherited { uid, subject, backend, check, since });
            }
        }
    }
    (found, by_uid.into_values().flat_map(HashMap::into_keys).collect())
}
