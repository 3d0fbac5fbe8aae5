//! The fence: a webhook for the creation of custom resources whose conversion is broken, and of no others.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::cluster::Health;
use crate::evidence::cache::Cache;
use crate::judge::checks::conversion_broken;
use crate::judge::{Kind, Known};

/// Its own fields. Unknown while the cache may be behind.
pub fn fence_webhook(cache: &Cache) -> Known<Value> {
    let view = cache.view();
    if view.health() != Health::Current {
        return Known::Unknown;
    }
    let crds = view.referrers().map(|cached| &cached.referrer).filter(|referrer| referrer.kind == Kind::Crd);
    let broken = crds.filter(|crd| conversion_broken::check(crd, &view.evidence(crd)).is_some());
    let mut groups = BTreeMap::<&str, Vec<&str>>::new();
    for resource in broken.filter_map(|crd| crd.defines.as_ref()) {
        groups.entry(&resource.group).or_default().push(&resource.plural);
    }
    let rule = |(group, resources)| json!({"operations": ["CREATE"], "apiGroups": [group], "apiVersions": ["*"], "resources": resources, "scope": "*"});
    let rules: Vec<_> = groups.into_iter().map(rule).collect();
    (!rules.is_empty()).then(|| json!({"name": "fence.undangle.dev", "timeoutSeconds": 2, "rules": rules})).into()
}
