//! Giving the fields that undangle has written back to their owners.
//!
//! A write takes each field that it changes from its owner, whose next server-side apply would then conflict. Only a
//! write that changes no field can name the owners, so that takes a second one.

use serde_json::{Value, json};

use super::{ATTEMPTS, Author, Snapshot};
use crate::cluster::{Api, Error, Writing};
use crate::judge::{RESTORE_MANAGER, UNBLOCKED_ANNOTATION, UnblockedMark};

/// The `managedFields` that an object is to have after undangle's write.
pub struct Owners(Vec<Value>);

impl Owners {
    /// Those that the `live` object has before the write. If undangle is still among them, a `backup` tells from whom
    /// it took its fields.
    pub fn of(live: Option<&Snapshot>, backup: Option<&Snapshot>) -> Self {
        let entries = |object: Option<&Snapshot>| {
            let all = object.into_iter().flat_map(Snapshot::managed_fields);
            Vec::from_iter(all.filter(|entry| entry["subresource"].is_null() && !is_undangles(entry)).cloned())
        };
        let mut owners = entries(live);
        if live.is_none_or(is_held_by_undangle) {
            let has_written_since =
                |old: &Value| owners.iter().any(|it| key(it) == key(old) && it["time"] != old["time"]);
            let mut earlier = entries(backup);
            earlier.retain(|old| !has_written_since(old));
            owners.retain(|now| !earlier.iter().any(|old| key(old) == key(now)));
            owners.splice(0..0, earlier);
        }
        Self(owners)
    }

    /// Gives self-repair's record to whoever applies the `failurePolicy` of every webhook in it. Their next server-side
    /// apply then sets the value that they want and removes the record, so an `Ignore` of theirs is never set to `Fail`.
    pub fn with_the_record_of(mut self, written: &Snapshot) -> Self {
        let mark = UnblockedMark::parse(written.meta().annotations.unblocked.as_deref()).unwrap_or_default();
        let field = format!("f:{UNBLOCKED_ANNOTATION}");
        for owner in self.0.iter_mut().filter(|owner| owner["operation"] == "Apply") {
            let fields = &mut owner["fieldsV1"];
            let applies =
                |name| fields["f:webhooks"][format!("k:{}", json!({"name": name}))]["f:failurePolicy"].is_object();
            if !mark.webhooks.is_empty() && mark.webhooks.iter().all(|(name, it)| it.self_repair && applies(name)) {
                fields["f:metadata"]["f:annotations"][&field] = json!({});
            } else if let Some(Value::Object(annotations)) = fields.pointer_mut("/f:metadata/f:annotations") {
                // An empty set would mean that it owns the whole map.
                if annotations.remove(&field).is_some() && annotations.is_empty() {
                    fields["f:metadata"].as_object_mut().map(|metadata| metadata.remove("f:annotations"));
                    fields.as_object_mut().into_iter().for_each(|all| all.retain(|_, it| *it != json!({})));
                }
            }
        }
        self
    }

    pub async fn hand_back(&self, api: &Api, written: Snapshot, manager: &str) -> Result<(), Error> {
        let (mut live, mut attempts) = (written.clone(), 1..ATTEMPTS);
        loop {
            let mut body = live.over(&live);
            body["metadata"]["managedFields"] = self.with_newer(&written, &live);
            let how = Writing { manager, dry_run: false };
            match api.replace::<Snapshot>(&live.collection(), live.name(), &body, how).await {
                Err(error) if error.is_conflict() && attempts.next().is_some() => match live.reread(api).await? {
                    Some(newer) => live = newer,
                    None => return Ok(()),
                },
                Err(error) if error.is_not_found() => return Ok(()),
                result => return result.map(drop),
            }
        }
    }

    /// With whoever writes the status, or has written the object since undangle did.
    fn with_newer(&self, written: &Snapshot, live: &Snapshot) -> Value {
        let is_newer = |entry: &&Value| !entry["subresource"].is_null() || !written.managed_fields().contains(entry);
        let newer = Vec::from_iter(live.managed_fields().iter().filter(is_newer).filter(|it| !is_undangles(it)));
        let kept = self.0.iter().filter(|owner| !newer.iter().any(|entry| key(entry) == key(owner)));
        let owners = Vec::from_iter(kept.chain(newer.iter().copied()));
        // To the API server an empty list means "as they are", and one empty entry means "none".
        if owners.is_empty() { json!([{}]) } else { json!(owners) }
    }
}

/// As after an interruption between the two writes.
pub fn is_held_by_undangle(object: &Snapshot) -> bool {
    object.managed_fields().iter().any(is_undangles)
}

fn is_undangles(entry: &Value) -> bool {
    [Author::Fix.field_manager(), Author::SelfRepair.field_manager(), RESTORE_MANAGER]
        .iter()
        .any(|it| entry["manager"] == *it)
}

fn key(entry: &Value) -> [&Value; 3] {
    ["manager", "operation", "subresource"].map(|field| &entry[field])
}
