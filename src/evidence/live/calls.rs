//! Calling the backends: which of them, and how many at a time.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use futures::future::OptionFuture;
use tokio::sync::Semaphore;

use super::real_calls::Sent;
use super::{CONCURRENCY, Calls, Gathering, Loader};
use crate::cluster::Api;
use crate::judge::{Check, Endpoints, Known, Need, NotProbed, Reference, Referrer};

/// A call that has taken this long is waiting for a backend, and no longer keeps the next one from starting.
pub(super) const SLOW: Duration = Duration::from_millis(500);
/// How many probes, and how many real calls, may be waiting at the same time.
pub(super) const MOST_WAITING: usize = 64;

impl Loader {
    /// False if the API server would give up before it connects.
    pub(super) fn can_take_a_call(&self, referrer: &Referrer, reference: &Reference) -> bool {
        let backend = &reference.backend;
        match self.evidence.service(&backend.service) {
            _ if reference.url.is_some() || backend.is_api_server() => true,
            _ if referrer.live.not_served.is_some() && referrer.defines.is_none() => false,
            Known::Present(service) if service.external => true,
            Known::Present(service) => {
                service.port(backend.port).is_some_and(|port| !matches!(port.endpoints, Endpoints::NoneReady { .. }))
            }
            Known::Missing => false,
            Known::Unknown => true,
        }
    }

    /// Makes the probes and the real calls at the same time, so that a backend which hangs costs one timeout.
    pub(super) async fn call_backends(&mut self, api: &Api, wanted: &Gathering<'_>) -> Sent {
        let (mut called, mut left_out) = (Vec::new(), Vec::new());
        for (referrer, reference) in self.evidence.references().filter(|(of, it)| self.can_take_a_call(of, it)) {
            let is_ignored = [Check::Unreachable, Check::TlsMismatch].iter().all(|&it| referrer.ignore.covers(it));
            // undangle annotates its own webhooks only so that it does not reject its own install.
            let is_ignored = is_ignored && !reference.is_undangles_own();
            match wanted.calls {
                Calls::None => left_out.push((referrer.subject(reference), NotProbed::NotWanted)),
                _ if is_ignored && !wanted.overrides_annotation => {
                    left_out.push((referrer.subject(reference), NotProbed::Ignored));
                }
                _ => called.push((referrer, reference)),
            }
        }
        let progress = Progress { tell: wanted.progress, planned: Cell::new(0), done: Cell::new(0) };
        let probes = wanted.needs(Need::Probes).then(|| self.probe(api, &called, wanted.longest_call, &progress));
        let real = wanted.needs(Need::RealCall).then(|| self.make_real_calls(api, &called, wanted, &progress));
        let (probes, real) = tokio::join!(OptionFuture::from(probes), OptionFuture::from(real));

        let (results, sent) = real.unwrap_or_default();
        self.evidence.real_calls.extend(results);
        self.evidence.not_probed.extend(left_out);
        self.add_probes(probes.unwrap_or_default(), wanted.calls);
        if wanted.calls != Calls::None {
            self.read_containers(api).await;
            self.read_pod_starts(api).await;
            self.read_near_miss_certificates(api).await;
        }
        sent
    }
}

pub(super) struct Progress<'a> {
    tell: &'a dyn Fn(String),
    planned: Cell<usize>,
    done: Cell<usize>,
}

impl Progress<'_> {
    /// Makes a call for each item, a few at a time, and gives the answers in order.
    pub async fn each<I, T>(&self, items: Vec<I>, call: impl AsyncFn(&I) -> T) -> Vec<(I, T)> {
        self.planned.set(self.planned.get() + items.len());
        self.count(0);
        let (call, starting) = (&call, &Semaphore::new(CONCURRENCY));
        let calls = items.into_iter().enumerate().map(|(place, item)| async move {
            let answer = {
                let (permit, mut answer) = (starting.acquire().await, pin!(call(&item)));
                let quick = tokio::time::timeout(SLOW, &mut answer).await;
                drop(permit);
                if let Ok(answer) = quick { answer } else { answer.await }
            };
            self.count(1);
            (place, item, answer)
        });
        let mut answers: Vec<_> = futures::stream::iter(calls).buffer_unordered(MOST_WAITING).collect().await;
        answers.sort_by_key(|(place, ..)| *place);
        answers.into_iter().map(|(_, item, answer)| (item, answer)).collect()
    }

    fn count(&self, done: usize) {
        self.done.set(self.done.get() + done);
        (self.tell)(format!("Calling the backends: {} of {} calls", self.done.get(), self.planned.get()));
    }
}
