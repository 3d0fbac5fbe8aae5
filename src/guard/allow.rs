//! `undangle allow`: changes the exemptions, and waits until they take effect. It reads and writes only undangle's namespace.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;

use crate::cluster::{Api, Error};
use crate::guard::serve::LeaderStatus;
use crate::guard::{Install, StoredExemptions};
use crate::judge::{Exemption, ServicePattern, text};

/// Others may change the ConfigMap at the same time.
const TRIES: u32 = 50;
const DEFAULT_LENGTH: SignedDuration = SignedDuration::from_hours(1);
const POLL: Duration = Duration::from_millis(100);

pub struct Exemptions<'a> {
    api: &'a Api,
    install: &'a Install,
    /// `None` if no replica has led yet, or the user may not read the Lease.
    server: Option<LeaderStatus>,
}

impl<'a> Exemptions<'a> {
    /// Fails if it can tell that undangle is not installed there.
    pub async fn open(api: &'a Api, install: &'a Install) -> anyhow::Result<Self> {
        let name = install.service();
        let (service, lease) = tokio::join!(api.service_object(&name), install.lease(api));
        ensure!(
            !matches!(unless_forbidden(service)?, Some(None)),
            "undangle's Service {name} does not exist. \
             If you installed undangle under another name or namespace, pass --name and --namespace."
        );
        Ok(Self { api, install, server: unless_forbidden(lease)?.flatten().as_ref().and_then(LeaderStatus::of) })
    }

    /// The permanent exemptions from the server's configuration, and then the temporary ones.
    pub async fn in_force(&self) -> anyhow::Result<Vec<Exemption>> {
        let honoured = self.server.as_ref().is_none_or(LeaderStatus::honours_exemptions);
        Ok(self.lasting().cloned().chain(self.read().await?.1).filter(|_| honoured).collect())
    }

    pub fn knows_the_servers_own(&self) -> bool {
        self.server.is_some()
    }

    /// An exemption that is there already keeps its reason unless another is given, and ends sooner only by a `length`.
    pub async fn add(
        &self,
        services: &[ServicePattern],
        length: Option<SignedDuration>,
        reason: Option<&str>,
    ) -> anyhow::Result<()> {
        if let Some(server) = &self.server {
            ensure!(server.gates.webhook(), "this undangle only audits and rejects nothing, so it needs no exemption");
            ensure!(
                server.honours_exemptions(),
                "this undangle runs with --without-allowance exempt, so an exemption would have no effect"
            );
        }
        self.change(|all| {
            // The admission policy counts whole seconds.
            let end = (Timestamp::now() + length.unwrap_or(DEFAULT_LENGTH)).as_second() + 1;
            for service in services {
                let old = all.extract_if(.., |old| old.service == *service).last();
                let (old_reason, old_end) = old.map(|old| (old.reason, old.until)).unwrap_or_default();
                let until = Some(Timestamp::from_second(end)?).max(old_end.filter(|_| length.is_none()));
                all.push(Exemption { service: service.clone(), reason: reason.map_or(old_reason, Into::into), until });
            }
            let max = Exemption::MAX;
            ensure!(all.len() <= max, "there may be at most {max} exemptions: revoke some, or exempt NAMESPACE/*");
            Ok(())
        })
        .await
    }

    pub async fn revoke(&self, services: &[ServicePattern]) -> anyhow::Result<()> {
        self.change(|all| {
            if let Some(unknown) = services.iter().find(|service| all.iter().all(|one| one.service != **service)) {
                ensure!(
                    self.lasting().all(|one| one.service != *unknown),
                    "{unknown} is exempt in the server's configuration: remove it from the chart's `exemptions`"
                );
                if let Some(wider) = self.lasting().chain(&*all).find(|one| one.service.includes(unknown)) {
                    bail!("{unknown} has no exemption of its own; it is covered by that for {}", wider.service);
                }
                bail!("there is no exemption for {unknown}; --list shows those in force");
            }
            all.retain(|exemption| !services.contains(&exemption.service));
            Ok(())
        })
        .await
    }

    /// Returns once the leader says that its webhook and its admission policy both use the ConfigMap. The caller bounds the wait.
    pub async fn applied(&self) -> anyhow::Result<()> {
        while !self.read().await?.0.with_context(|| format!("{} was deleted", self.name()))?.is_applied() {
            sleep(POLL).await;
        }
        Ok(())
    }

    fn lasting(&self) -> impl Iterator<Item = &Exemption> {
        self.server.iter().flat_map(|server| &server.exemptions)
    }

    async fn change(&self, edit: impl Fn(&mut Vec<Exemption>) -> anyhow::Result<()>) -> anyhow::Result<()> {
        for _ in 0..TRIES {
            let (before, mut all) = self.read().await?;
            edit(&mut all)?;
            all.sort_by(|a, b| a.service.cmp(&b.service));
            match self.install.store_exemptions(self.api, before.as_ref(), &all).await {
                Err(error) if error.is_conflict() => sleep(POLL).await,
                stored => return stored.with_context(|| format!("cannot write {}", self.name())),
            }
        }
        bail!("other clients keep changing {}; try again", self.name())
    }

    async fn read(&self) -> anyhow::Result<(Option<StoredExemptions>, Vec<Exemption>)> {
        let name = self.name();
        let stored = self.install.stored_exemptions(self.api).await.with_context(|| format!("cannot read {name}"))?;
        let all = stored.as_ref().map(StoredExemptions::read).transpose();
        let mut all =
            all.map_err(|why| anyhow!("{name} has no effect: {why}. Correct or delete it."))?.unwrap_or_default();
        all.retain(|exemption| exemption.is_in_force(Timestamp::now()));
        Ok((stored, all))
    }

    fn name(&self) -> String {
        format!("the ConfigMap {}/{}", text::name(&self.install.namespace), text::name(&self.install.exemptions()))
    }
}

fn unless_forbidden<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    result.map(Some).or_else(|error| if error.is_forbidden() { Ok(None) } else { Err(error) })
}
