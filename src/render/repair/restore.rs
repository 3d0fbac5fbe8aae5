//! The output of `restore`.

use std::collections::BTreeSet;

use serde_json::json;

use super::json::message;
use crate::diagnose::{Diagnosis, State};
use crate::evidence::live::{Admitted, AdmittedObject};
use crate::judge::{ReferrerName, SELF_REPAIR_ANNOTATION, text};
use crate::render::style::{self, counted, paint};
use crate::render::{json, wrap};
use crate::repair::{Restoration, Restored, Source};

/// How many of the objects that were created meanwhile get a line. `-o json` has them all.
const LISTED: usize = 50;

/// What `restore` did with one object.
pub struct Undoing {
    pub name: ReferrerName,
    pub result: anyhow::Result<Restoration>,
    pub diagnoses: Vec<Diagnosis>,
}

pub fn restored(undoing: &Undoing, dry_run: bool) -> String {
    let warning = |it: &String| wrap::after(&format!("  {} ", paint(style::WARNING, "warning:")), it);
    wrap::sentence(&result(undoing, dry_run).1) + &String::from_iter(warnings(undoing).iter().map(warning))
}

/// Its name in JSON, and its sentence.
fn result(Undoing { name, result, .. }: &Undoing, dry_run: bool) -> (&'static str, String) {
    let good = |done: &str, planned: &str| paint(style::GOOD, if dry_run { planned } else { done });
    let updated = format!("{} {name}", good("Restored", "Would restore"));
    match result.as_ref().map(|restoration| restoration.result) {
        Ok(Restored::Created) => ("created", format!("{} {name}", good("Created", "Would create"))),
        Ok(Restored::Updated) => ("restored", updated),
        Ok(Restored::UpdatedWithoutBundle) => (
            "restored",
            updated + " without its caBundle, which the API server refuses because it holds no certificate",
        ),
        Ok(Restored::AlreadyThere) => ("unchanged", format!("Unchanged {name}: no change of fix is left in it")),
        Ok(Restored::Unmarked) => (
            "unchanged",
            format!("Unchanged {name}: fix has not left it open. To undo a removal or --retarget, pass its backup"),
        ),
        Ok(Restored::Finished) => ("skipped", format!("Skipped {name}: it was being deleted, and is gone now")),
        Err(error) => ("failed", format!("{} {name}: {error:#}", paint(style::ERROR, "Not restored:"))),
    }
}

/// The fields that stay as they are, and the references with which an outage is back, or may be.
fn warnings(Undoing { result, diagnoses, .. }: &Undoing) -> BTreeSet<String> {
    let of_reference = |diagnosis: &Diagnosis| match diagnosis.state() {
        State::Broken(cause) => cause.does_harm().then(|| format!("{}, so {}", cause.explained_cause(), cause.effect)),
        State::Unverified(why) => Some(why.to_string()),
        State::Works(_) => None,
    };
    let of_field = |path: &String| {
        format!(
            "{} has been changed again since fix, and keeps that value; --force overwrites it",
            text::printable(path)
        )
    };
    let kept = result.iter().flat_map(|restoration| &restoration.kept);
    let repeated = result.iter().filter(|restoration| restoration.undid_self_repair).map(|_| {
        format!("if self-repair is still on, it does this again within seconds, unless the object has the annotation {SELF_REPAIR_ANNOTATION}: \"off\"")
    });
    diagnoses.iter().filter_map(of_reference).chain(kept.map(of_field)).chain(repeated).collect()
}

/// What the user is to confirm: the API server will send an API's requests to each of these Services.
pub fn deleted_api_services(sources: &[Source]) -> String {
    let line = |referrer: crate::judge::Referrer| {
        let service =
            referrer.references.first().map_or("no Service".into(), |it| format!("Service {}", it.backend.service));
        format!("  {}, served by {service}\n", ReferrerName::from(&referrer))
    };
    let lines = sources.iter().filter_map(Source::backup).map(|object| line(object.referrer()));
    format!("Self-repair has deleted, and has a backup of:\n{}", String::from_iter(lines))
}

pub fn admitted(Admitted { objects, unread }: &Admitted) -> String {
    let mut view = match objects.len() {
        0 if unread.is_empty() => "No object that these webhooks match was created while they were open.\n".into(),
        0 => String::new(),
        count => wrap::sentence(&format!(
            "These webhooks may not have been applied to {} that they match, created while they were open:",
            counted(count, "object")
        )),
    };
    view.extend(objects.iter().take(LISTED).map(|object| format!("  {}  {}\n", object.created, object.title)));
    if objects.len() > LISTED {
        view += &format!("  and {} more, which -o json lists\n", objects.len() - LISTED);
    }
    let warning = |read: &String| {
        format!("{} objects that were created meanwhile may be missing: {read}", paint(style::WARNING, "warning:"))
    };
    view + &String::from_iter(unread.iter().take(5).map(|read| wrap::sentence(&warning(read))))
}

pub fn restore_json(all: &[Undoing], admitted: &Admitted, dry_run: bool) -> String {
    let one = |undoing @ Undoing { name, .. }: &Undoing| {
        let (id, sentence) = result(undoing, dry_run);
        json!({"kind": name.kind, "name": name.name, "result": id, "message": message(&sentence), "warnings": warnings(undoing)})
    };
    let object = |AdmittedObject { created, kind, namespace, name, .. }: &AdmittedObject| json!({"kind": kind, "namespace": namespace, "name": name, "created": created});
    json::pretty(&json!({
        "results": Vec::from_iter(all.iter().map(one)),
        "createdWhileOpen": Vec::from_iter(admitted.objects.iter().map(object)),
        "problems": Vec::from_iter(admitted.unread.iter().map(|message| json!({"message": message}))),
    }))
}
