//! Taking back what `fix` changed in an object, field by field. Every other field keeps the value that it has now.

use serde_json::{Map, Value, json};

use super::marks;
use crate::judge::{SHORT_TIMEOUT, UnblockedMark, UnreadableMark};

pub struct Undone {
    pub object: Value,
    /// The fields that `fix` changed, and that someone has given yet another value since.
    pub kept: Vec<String>,
}

/// From what the configuration itself records.
pub fn by_marks(live: &Value) -> Result<Undone, UnreadableMark> {
    let mut object = live.clone();
    for webhook in marks::webhooks_mut(&mut object) {
        marks::set_condition(webhook, None);
    }
    for name in marks::annotation(live)?.webhooks.keys() {
        unblocking(&mut object, name)?;
    }
    marks::set_annotation(&mut object, &UnblockedMark::default());
    Ok(Undone { object, kept: Vec::new() })
}

/// Puts back what the annotation records of one webhook, where the fields still have undangle's values.
pub fn unblocking(object: &mut Value, name: &str) -> Result<(), UnreadableMark> {
    let mut mark = marks::annotation(object)?;
    let Some(record) = mark.webhooks.remove(name) else { return Ok(()) };
    for webhook in marks::webhooks_mut(object).filter(|webhook| webhook["name"] == name) {
        if let Some(policy) = record.failure_policy.as_ref().filter(|_| webhook["failurePolicy"] == "Ignore") {
            webhook["failurePolicy"] = json!(policy);
        }
        if let Some(seconds) = record.timeout_seconds.filter(|_| webhook["timeoutSeconds"] == SHORT_TIMEOUT.as_secs()) {
            webhook["timeoutSeconds"] = json!(seconds);
        }
    }
    marks::set_annotation(object, &mark);
    Ok(())
}

/// From a backup. With `force`, it also puts back a field that someone has changed since `fix` did.
pub fn by_backup(before: &Value, after: &Value, live: &Value, force: bool) -> Result<Undone, UnreadableMark> {
    let mut merge = Merge { force, kept: Vec::new() };
    let mut object = merge.values("", [&unmarked(before), &unmarked(after), live]);

    // A later `fix` may have added to the marks, so they are taken back for each webhook by itself.
    for webhook in marks::webhooks_mut(&mut object) {
        let [old, new] = [before, after].map(|it| marks::webhook(it, &webhook["name"]).and_then(marks::condition));
        if old != new {
            let is_still_there = marks::condition(webhook).is_some();
            marks::set_condition(webhook, old.filter(|_| is_still_there));
        }
    }
    let [old, new] = [before, after].map(|it| marks::annotation(it).unwrap_or_default().webhooks);
    if old != new {
        let mut mark = marks::annotation(live)?;
        for name in new.keys().filter(|name| old.get(*name) != new.get(*name)) {
            if let (Some(_), Some(earlier)) = (mark.webhooks.remove(name), old.get(name)) {
                mark.webhooks.insert(name.clone(), earlier.clone());
            }
        }
        marks::set_annotation(&mut object, &mark);
    }
    Ok(Undone { object, kept: merge.kept })
}

/// For `--force`. An old `caBundle` would bring the outage back.
pub fn with_bundles_of(live: &Value, before: &Value) -> Value {
    match before {
        Value::Object(fields) => {
            let field = |(key, old): (&String, &Value)| match live.get(key) {
                Some(new) if key == "caBundle" => (key.clone(), new.clone()),
                new => (key.clone(), with_bundles_of(new.unwrap_or(&Value::Null), old)),
            };
            Map::from_iter(fields.iter().map(field)).into()
        }
        Value::Array(entries) => {
            let same = |old: &Value| live.as_array()?.iter().find(|new| new["name"] == old["name"]);
            entries.iter().map(|old| with_bundles_of(same(old).unwrap_or(&Value::Null), old)).collect()
        }
        other => other.clone(),
    }
}

fn unmarked(object: &Value) -> Value {
    let mut object = object.clone();
    marks::webhooks_mut(&mut object).for_each(|webhook| marks::set_condition(webhook, None));
    marks::set_annotation(&mut object, &UnblockedMark::default());
    object
}

struct Merge {
    force: bool,
    kept: Vec<String>,
}

impl Merge {
    /// `null` stands for a field that is absent.
    fn values(&mut self, path: &str, all @ [before, after, live]: [&Value; 3]) -> Value {
        if before == after || live == before {
            live.clone()
        } else if live == after {
            before.clone()
        } else if path == ".webhooks" {
            self.webhooks(all)
        } else if all.iter().all(|value| value.is_object()) && !is_one_setting(path) {
            self.fields(path, all)
        } else if self.force {
            with_bundles_of(live, before)
        } else {
            self.kept.push(path.into());
            live.clone()
        }
    }

    fn fields(&mut self, path: &str, all: [&Value; 3]) -> Value {
        let mut merged = Map::new();
        for key in [all[2], all[0]].into_iter().filter_map(Value::as_object).flat_map(Map::keys) {
            if !merged.contains_key(key) {
                merged.insert(key.clone(), self.values(&format!("{path}.{key}"), all.map(|parent| &parent[key])));
            }
        }
        merged.retain(|_, value| !value.is_null());
        merged.into()
    }

    /// Mutating webhooks run in the order of the list, so one that comes back gets its old place.
    fn webhooks(&mut self, all @ [before, _, live]: [&Value; 3]) -> Value {
        let names = |list: &Value| Vec::from_iter(list.as_array().into_iter().flatten().map(|it| it["name"].clone()));
        let (mut order, mut place) = (names(live), 0);
        for name in names(before) {
            match order.iter().position(|known| *known == name) {
                Some(found) => place = found + 1,
                None => {
                    order.insert(place, name);
                    place += 1;
                }
            }
        }
        let merged = order.iter().map(|name| {
            let entries = all.map(|list| list.as_array().into_iter().flatten().find(|entry| entry["name"] == *name));
            let path = format!(".webhooks[{}]", name.as_str().unwrap_or_default());
            self.values(&path, entries.map(|entry| entry.unwrap_or(&Value::Null)))
        });
        let merged = Vec::from_iter(merged.filter(|entry| !entry.is_null()));
        if merged.is_empty() { Value::Null } else { merged.into() }
    }
}

/// Half of an old Service's name with half of a new one's would name neither.
fn is_one_setting(path: &str) -> bool {
    path.ends_with(".service") || path == ".spec.conversion"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn configuration(webhooks: &[(&str, &str, &str)]) -> Value {
        let webhook = |(name, policy, bundle): &(&str, &str, &str)| json!({"name": name, "failurePolicy": policy, "timeoutSeconds": 10, "clientConfig": {"caBundle": bundle}});
        json!({"metadata": {"name": "x"}, "webhooks": Vec::from_iter(webhooks.iter().map(webhook))})
    }

    fn marked(mut object: Value, names: &[&str]) -> Value {
        let record = json!({"time": "2026-01-14T09:30:00Z", "check": "no-endpoints", "failurePolicy": "Fail"});
        let webhooks = Map::from_iter(names.iter().map(|&name| (name.into(), record.clone())));
        let annotation = json!({"version": 1, "webhooks": webhooks}).to_string();
        object["metadata"]["annotations"] = json!({"undangle.dev/unblocked": annotation});
        object
    }

    #[test]
    fn a_new_bundle_stays_with_or_without_force_or_a_backup() {
        let before = configuration(&[("a", "Fail", "old")]);
        let [after, live] = ["old", "new"].map(|bundle| marked(configuration(&[("a", "Ignore", bundle)]), &["a"]));
        let expected = configuration(&[("a", "Fail", "new")]);
        assert_eq!(by_marks(&live).unwrap().object, expected);
        for force in [false, true] {
            assert_eq!(by_backup(&before, &after, &live, force).unwrap().object, expected);
        }
    }

    #[test]
    fn a_later_fix_of_another_webhook_stays() {
        let before = configuration(&[("a", "Fail", ""), ("b", "Fail", "")]);
        let after = marked(configuration(&[("a", "Ignore", ""), ("b", "Fail", "")]), &["a"]);
        let live = marked(configuration(&[("a", "Ignore", ""), ("b", "Ignore", "")]), &["a", "b"]);
        let expected = marked(configuration(&[("a", "Fail", ""), ("b", "Ignore", "")]), &["b"]);
        assert_eq!(by_backup(&before, &after, &live, false).unwrap().object, expected);
    }

    #[test]
    fn a_removed_webhook_gets_its_old_place() {
        let before = configuration(&[("a", "Fail", "old"), ("b", "Fail", "old"), ("c", "Fail", "old")]);
        let after = configuration(&[("a", "Fail", "old"), ("c", "Fail", "old")]);
        let live = configuration(&[("z", "Fail", "new"), ("a", "Fail", "new"), ("c", "Fail", "new")]);
        let expected = [("z", "Fail", "new"), ("a", "Fail", "new"), ("b", "Fail", "old"), ("c", "Fail", "new")];
        assert_eq!(by_backup(&before, &after, &live, false).unwrap().object, configuration(&expected));
    }

    #[test]
    fn a_third_value_is_kept_and_named_unless_forced() {
        let with_timeout = |seconds: u64| {
            let mut object = configuration(&[("a", "Fail", "")]);
            object["webhooks"][0]["timeoutSeconds"] = json!(seconds);
            object
        };
        let undone = |force| by_backup(&with_timeout(10), &with_timeout(1), &with_timeout(5), force).unwrap();
        assert_eq!(undone(false).kept, [".webhooks[a].timeoutSeconds"]);
        assert_eq!([undone(false).object, undone(true).object], [with_timeout(5), with_timeout(10)]);
    }

    #[test]
    fn a_damaged_or_later_annotation_is_refused() {
        let (before, after) = (configuration(&[("a", "Fail", "")]), configuration(&[("a", "Ignore", "")]));
        for (annotation, error) in [("{", UnreadableMark::Damaged), (r#"{"version":2}"#, UnreadableMark::Later(2))] {
            let mut live = after.clone();
            live["metadata"]["annotations"] = json!({"undangle.dev/unblocked": annotation});
            assert_eq!(by_marks(&live).err(), Some(error));
            assert_eq!(by_backup(&before, &marked(after.clone(), &["a"]), &live, true).err(), Some(error));
        }
    }
}
