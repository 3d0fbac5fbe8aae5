//! Dry runs that show whether each gate works. A gate that fails open gives no other sign of being broken.

use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::api::Patch;
use serde_json::{Value, json};

use crate::cluster::{Api, CANARY_ANNOTATION, Collection, Error, IGNORE_ANNOTATION, Plain, Writing};
use crate::guard::Install;
use crate::judge::{Check, Kind};

/// The webhook gate's response to its canary.
pub const CANARY_WARNING: &str = "undangle answers its canary";

const DENIED: &str = "denied.canary.undangle.dev";
const WARNED: &str = "warned.canary.undangle.dev";

struct DryRunResponse {
    warnings: Vec<String>,
    result: Result<Plain, Error>,
}

impl DryRunResponse {
    fn warns_of(&self, words: &str) -> bool {
        self.warnings.iter().any(|warning| warning.contains(words))
    }
}

impl Install {
    /// Sends a change of undangle's own Service down the path that pre-registers Services. If the webhook answered,
    /// gives the time on the API server's clock, which is the one that the policy compares the index's expiry with.
    pub async fn webhook_canary(&self, api: &Api) -> Result<Option<Timestamp>, Error> {
        let patch = json!({"metadata": {"annotations": {CANARY_ANNOTATION: "webhook"}}});
        let response = dry_run(api, Collection::services().within(&self.namespace), &self.name, patch).await?;
        let works = response.warns_of(CANARY_WARNING);
        Ok(response.result?.metadata.written().filter(|_| works))
    }

    /// Points the fence at a missing Service, and expects one policy to reject that and the other to warn. The
    /// annotation makes them judge as in `enforce`, so the whole evaluation runs in every mode.
    pub async fn policy_canary(&self, api: &Api) -> Result<bool, Error> {
        let webhook = |name, failure_policy| {
            json!({
                "name": name,
                "failurePolicy": failure_policy,
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
                "clientConfig": {"service": {"namespace": "kube-undangle", "name": "canary"}},
            })
        };
        let patch = json!({
            "metadata": {"annotations": {CANARY_ANNOTATION: "policy", IGNORE_ANNOTATION: null}},
            "webhooks": [webhook(DENIED, "Fail"), webhook(WARNED, "Ignore")],
        });
        let response = dry_run(api, Collection::of(Kind::Validating), &self.fence(), patch).await?;
        let warned = response.warns_of(WARNED);
        match response.result {
            Ok(_) => Ok(false),
            Err(Error::Refused(status)) if status.message.contains(Check::ServiceMissing.id()) => Ok(warned),
            Err(error) => Err(error),
        }
    }
}

async fn dry_run(api: &Api, of: Collection, name: &str, patch: Value) -> Result<DryRunResponse, Error> {
    let params = Writing { dry_run: true, ..Default::default() }.patch();
    let request = of.requests().patch(name, &params, &Patch::Merge(patch))?;
    let exchange = async {
        let (head, body) = api.client().send(request.map(Into::into)).await?.into_parts();
        Ok((head, body.collect().await?.to_bytes()))
    };
    let (head, body) = api.in_time(exchange).await?;
    let warnings = head.headers.get_all("warning").iter();
    Ok(DryRunResponse {
        warnings: warnings.map(|warning| String::from_utf8_lossy(warning.as_bytes()).into_owned()).collect(),
        result: match head.status.is_success() {
            true => Ok(serde_json::from_slice(&body)?),
            false => Err(Error::refused(head.status, &body)),
        },
    })
}
