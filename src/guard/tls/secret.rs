//! Keeps the built-in CA and its certificate in a Secret that all replicas share. `docs/install.md` has its format.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::Patch;
use serde_json::json;
use tokio::sync::watch;

use super::{Identity, Options, Set};
use crate::cluster::{Api, Collection, MANAGER, Plain, Writing};
use crate::guard::Install;
use crate::guard::reconcile::{Reconciler, Requeue, on_change_of};
use crate::judge::bundle::Validity;

const FORMAT_ANNOTATION: &str = "undangle.dev/format";
const FORMAT: &str = "1";

pub async fn run(api: &Api, install: &Install, options: &Options, want: watch::Sender<Option<Identity>>) {
    let secrets = Collection::new("v1", "secrets").within(&install.namespace);
    let trigger = on_change_of(api.clone(), secrets.clone(), install.secret());
    StoredSecret { api, secrets, install, options, want }.run([trigger]).await;
}

struct StoredSecret<'a> {
    api: &'a Api,
    secrets: Collection,
    install: &'a Install,
    options: &'a Options,
    want: watch::Sender<Option<Identity>>,
}

impl Reconciler for StoredSecret<'_> {
    const JOB: &'static str = "keep the certificate in its Secret";

    async fn reconcile(&mut self) -> anyhow::Result<Requeue> {
        let secret: Option<Secret> = self.api.get(&self.secrets, &self.install.secret()).await?;
        let data = secret.as_ref().and_then(|secret| secret.data.as_ref());
        let set = Set::from_parts(|key| {
            data.and_then(|data| data.get(key))
                .map(|bytes| String::from_utf8_lossy(&bytes.0).into())
                .unwrap_or_default()
        });
        let (host, now) = (self.install.host(), Timestamp::now());
        // What still works is served even if it cannot be renewed.
        if let Ok(identity) = set.identity(&host, now) {
            self.want.send_replace(Some(identity));
        }
        let format = secret.as_ref().and_then(|secret| secret.metadata.annotations.as_ref()?.get(FORMAT_ANNOTATION));
        ensure!(
            format.is_none_or(|format| format == FORMAT),
            "another version of undangle wrote this Secret, so this one will not renew it: delete it to get a new one"
        );
        match plan(&set, &host, self.options, now)? {
            Plan::WaitUntil(renewal) => Ok(Requeue::After(renewal.duration_since(now).unsigned_abs())),
            Plan::Write { set, what, why } => {
                let why = if secret.is_some() { why } else { "there was no Secret".into() };
                self.write(&set, secret).await?;
                tracing::info!(why, "issued {what}");
                Ok(Requeue::After(Duration::ZERO))
            }
        }
    }
}

impl StoredSecret<'_> {
    /// Fails with a conflict if another replica has written since `old` was read.
    async fn write(&self, set: &Set, old: Option<Secret>) -> anyhow::Result<Plain> {
        let name = self.install.secret();
        let data = BTreeMap::from(set.parts().map(|(key, pem)| (key, ByteString(pem.into()))));
        let mut secret = json!({"metadata": {"name": name, "annotations": {FORMAT_ANNOTATION: FORMAT}}, "data": data});
        if let Some(old) = old {
            secret["metadata"]["resourceVersion"] = json!(old.metadata.resource_version);
            return Ok(self.api.patch(&self.secrets, &name, &Patch::Merge(secret), Writing::default()).await?);
        }
        // The certificate is for the Service, so it goes when that does. A replica that outlives an uninstall by a
        // moment then leaves no new Secret behind.
        let services = Collection::services().within(&self.install.namespace);
        let service: Option<Plain> = self.api.get(&services, &self.install.name).await?;
        let owner =
            service.with_context(|| format!("there is no Service {} to issue one for", self.install.name))?.metadata;
        secret["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "v1", "kind": "Service", "name": owner.name, "uid": owner.uid}]);
        secret["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": MANAGER});
        secret["type"] = json!("kubernetes.io/tls");
        Ok(self.api.create(&self.secrets, &secret, Writing::default()).await?)
    }
}

enum Plan {
    WaitUntil(Timestamp),
    Write { set: Set, what: &'static str, why: String },
}

fn plan(set: &Set, host: &str, options: &Options, now: Timestamp) -> anyhow::Result<Plan> {
    let hosts = [host.to_owned()];
    let not_due = |life: Validity| {
        let renewal = life.until - life.until.duration_since(life.from) / 3;
        Some(renewal).filter(|at| now < *at).context("two thirds of its life had passed")
    };
    let ca_renewal = match set.authority().and_then(|(_, life)| not_due(life)) {
        Ok(renewal) => renewal,
        Err(why) => {
            let set = Set::new(&hosts, options.ca_validity, options.cert_validity, now)?;
            return Ok(Plan::Write { set, what: "a new CA", why: format!("{why:#}") });
        }
    };
    match set.identity(host, now).and_then(|identity| not_due(identity.life)) {
        Ok(renewal) => Ok(Plan::WaitUntil(renewal.min(ca_renewal))),
        Err(why) => {
            let set = set.reissue(&hosts, options.cert_validity, now)?;
            // Storing what the next look would refuse would write for ever.
            set.identity(host, now).context("the CA in the Secret issues no valid certificate: delete the Secret")?;
            Ok(Plan::Write { set, what: "a new certificate", why: format!("{why:#}") })
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    const HOST: &str = "undangle.undangle-system.svc";

    fn day(number: i64) -> Timestamp {
        Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_hours(24 * number)
    }

    /// What is stored after one look on that day, with a CA of 300 days and a certificate of `cert_days`.
    fn reconciled(set: &Set, cert_days: i64, today: i64) -> Set {
        let (ca_validity, cert_validity) = (day(300).duration_since(day(0)), day(cert_days).duration_since(day(0)));
        let options = Options { tls_cert: None, tls_key: None, tls_ca: None, ca_validity, cert_validity };
        let Plan::Write { set, .. } = plan(set, HOST, &options, day(today)).unwrap() else { return set.clone() };
        assert!(matches!(plan(&set, HOST, &options, day(today)).unwrap(), Plan::WaitUntil(_)), "one write is enough");
        set
    }

    #[test]
    fn each_is_renewed_at_two_thirds_of_its_life() {
        let first = reconciled(&Set::default(), 30, 0);
        assert!(reconciled(&first, 30, 19) == first);
        let second = reconciled(&first, 30, 20);
        assert!(second.ca_cert == first.ca_cert && second.key != first.key);
        assert_eq!(reconciled(&second, 30, 199).ca_cert, first.ca_cert);
        assert_ne!(reconciled(&second, 30, 200).ca_cert, first.ca_cert);
    }

    #[test]
    fn a_certificate_does_not_outlive_its_ca() {
        assert_eq!(reconciled(&Set::default(), 30_000, 0).identity(HOST, day(0)).unwrap().life.until, day(300));
    }

    #[test]
    fn only_what_is_damaged_is_replaced() {
        let (good, other) = (reconciled(&Set::default(), 30, 0), reconciled(&Set::default(), 30, 0));
        let misnamed = good.reissue(&["other.svc".into()], SignedDuration::from_hours(999), day(0)).unwrap();
        for (damaged, keeps_ca) in [
            (Set { cert: "junk".into(), ..good.clone() }, true),
            (Set { key: other.key.clone(), ..good.clone() }, true),
            (Set { cert: other.cert.clone(), key: other.key.clone(), ..good.clone() }, true),
            (misnamed, true),
            (Set { ca_key: other.ca_key.clone(), ..good.clone() }, false),
            (Set { ca_cert: good.ca_cert[..200].into(), ..good.clone() }, false),
            (Set { ca_cert: good.cert.clone(), ca_key: good.key.clone(), ..good.clone() }, false),
        ] {
            let repaired = reconciled(&damaged, 30, 1);
            assert!(repaired != damaged);
            assert_eq!(repaired.ca_cert == damaged.ca_cert, keeps_ca);
        }
    }
}
