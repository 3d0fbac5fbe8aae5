//! Which replica leads. Two leaders for a moment do no harm: each write that only a leader makes has a precondition.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::cluster::{Api, Collection, Error, Writing};
use crate::guard::Install;

/// Short, because a Service that becomes ready stays unready in the index for as long as nobody leads.
const TERM: Duration = Duration::from_secs(10);
const RENEW: Duration = Duration::from_secs(3);
/// Long enough for a write that another product's webhook holds up for a few seconds.
const WRITE_TIMEOUT: Duration = Duration::from_secs(6);
const POLL: Duration = Duration::from_secs(1);
/// A Lease this old is free without watching it for a term, whatever the clocks' skew.
const ABANDONED: Duration = Duration::from_secs(30);

/// Whether this replica leads, as a channel that the [`Candidate`] writes.
#[derive(Clone, Default)]
pub struct Leadership(watch::Sender<LeaseState>);

#[derive(Default)]
struct LeaseState {
    /// A deadline and not a flag, so that leadership ends on time while a request for the Lease hangs.
    until: Option<Instant>,
    last_write_failed: bool,
}

impl LeaseState {
    fn leads(&self) -> bool {
        self.until.is_some_and(|until| Instant::now() < until)
    }
}

impl Leadership {
    pub fn leads(&self) -> bool {
        self.0.borrow().leads()
    }

    /// Nobody leads, and this replica's try to change that has failed.
    pub fn cannot_take_the_lease(&self) -> bool {
        let state = self.0.borrow();
        state.last_write_failed && !state.leads()
    }

    /// Whether it reports the audit's findings. The worst outage blocks the Lease too, and then every replica does.
    pub fn reports(&self) -> bool {
        self.leads() || self.cannot_take_the_lease()
    }

    /// Waits until this replica leads.
    pub async fn acquired(&self) {
        self.0.subscribe().wait_for(LeaseState::leads).await.ok();
    }

    /// Waits until this replica leads, or cannot take the Lease.
    pub async fn acquired_or_failed(&self) {
        self.0.subscribe().wait_for(|state| state.leads() || state.last_write_failed).await.ok();
    }
}

pub struct Candidate<'a> {
    pub api: &'a Api,
    pub install: &'a Install,
    pub identity: &'a str,
    pub leadership: &'a Leadership,
}

impl Install {
    fn leases(&self) -> Collection {
        Collection::new("coordination.k8s.io/v1", "leases").within(&self.namespace)
    }

    pub async fn lease(&self, api: &Api) -> Result<Option<Lease>, Error> {
        api.get(&self.leases(), &self.name).await
    }
}

/// Whether someone has held the Lease of late, by this machine's clock.
pub fn is_held(lease: &Lease) -> bool {
    let spec = lease.spec.as_ref().filter(|spec| spec.holder_identity.as_ref().is_some_and(|id| !id.is_empty()));
    spec.and_then(|spec| spec.renew_time.as_ref()).is_some_and(|renewed| Timestamp::now() - ABANDONED < renewed.0)
}

impl Candidate<'_> {
    /// Stands for leader until `stop`, then hands over. The leader puts its `annotations` on the Lease.
    pub async fn run(&self, annotations: impl Fn() -> BTreeMap<String, String>, stop: &CancellationToken) {
        let api = self.api.with_timeout(RENEW);
        let mut seen = (None, Instant::now());
        let mut led = false;
        while !stop.is_cancelled() {
            let began = Instant::now();
            let Some(result) = stop.run_until_cancelled(self.contend(&api, &mut seen, annotations())).await else {
                break;
            };
            let pause = match result {
                Ok(true) => RENEW.saturating_sub(began.elapsed()),
                Ok(false) => POLL,
                Err(error) if error.is_conflict() => POLL,
                Err(error) => {
                    tracing::warn!(%error, "cannot read or write the Lease");
                    if self.leadership.leads() { POLL } else { RENEW }
                }
            };
            if std::mem::replace(&mut led, self.leadership.leads()) != led {
                tracing::info!(leader = led, "leadership changed");
            }
            stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        if self.leadership.0.send_replace(LeaseState::default()).until.is_some()
            && let Err(error) = self.release(&api).await
        {
            tracing::warn!(%error, "cannot hand the Lease over; it will run out");
        }
    }

    async fn contend(
        &self,
        api: &Api,
        seen: &mut (Option<String>, Instant),
        annotations: BTreeMap<String, String>,
    ) -> Result<bool, Error> {
        let began = Instant::now();
        let mut lease = self.install.lease(api).await?.unwrap_or_default();
        if seen.0 != lease.metadata.resource_version {
            *seen = (lease.metadata.resource_version.clone(), began);
        }
        if !self.holds(&lease) && is_held(&lease) && seen.1.elapsed() < TERM {
            self.leadership.0.send_replace(LeaseState::default());
            return Ok(false);
        }
        lease.metadata.name = Some(self.install.name.clone());
        lease.metadata.annotations.get_or_insert_default().extend(annotations);
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.into()),
            lease_duration_seconds: Some(TERM.as_secs() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..Default::default()
        });
        let written = self.write(&api.with_timeout(WRITE_TIMEOUT), &lease).await;
        self.leadership.0.send_modify(|state| match &written {
            Ok(_) => *state = LeaseState { until: Some(began + TERM), last_write_failed: false },
            Err(error) => state.last_write_failed = !error.is_conflict(),
        });
        written.map(|_| true)
    }

    async fn release(&self, api: &Api) -> Result<(), Error> {
        match self.install.lease(api).await? {
            Some(lease) if self.holds(&lease) => self.write(api, &Lease { spec: None, ..lease }).await.map(drop),
            _ => Ok(()),
        }
    }

    fn holds(&self, lease: &Lease) -> bool {
        lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()) == Some(self.identity)
    }

    async fn write(&self, api: &Api, lease: &Lease) -> Result<Lease, Error> {
        let leases = self.install.leases();
        match lease.metadata.resource_version {
            Some(_) => api.replace(&leases, &self.install.name, lease, Writing::default()).await,
            None => api.create(&leases, lease, Writing::default()).await,
        }
    }
}
