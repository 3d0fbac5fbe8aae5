//! The API server's own counts and durations of webhook calls, from its `/metrics`.
//!
//! That page is megabytes long, so it is read as a stream and only the totals are kept.

use std::collections::BTreeMap;
use std::time::Duration;

use http_body_util::BodyExt;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::retry::{Failure, READ_RETRIES};
use super::{Api, Error};
use crate::judge::{Callee, Counts, Kind, SHORT_TIMEOUT, Subject, Tally};

/// No line of interest is this long, so the rest of a longer one is dropped.
const LINE_BYTES: usize = 4096;
/// An API server remembers the names of deleted webhooks until it restarts.
const MAX_CALLEES: usize = 5000;
const MAX_BUCKETS: usize = 32;

/// One reading of one API server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallCounters {
    /// When that API server started, and began to count. It also tells several API servers apart.
    pub started: Timestamp,
    /// What it has never called is absent.
    pub callees: BTreeMap<Callee, CallStats>,
    /// As in a [`Tally`], for the callees that have any.
    pub statuses: BTreeMap<Callee, BTreeMap<u16, u64>>,
    /// The failed validations of each ValidatingAdmissionPolicyBinding that denies or audits, by its name.
    pub failed_validations: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallStats {
    pub counts: Counts,
    pub latency: Latency,
}

/// A histogram of all calls, failed ones included.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Latency {
    pub count: u64,
    pub sum: Duration,
    /// Ascending: each finite bound, and how many calls took at most that long.
    pub buckets: Vec<(Duration, u64)>,
}

/// The outcome of a reading, and its time.
pub struct Reading {
    pub at: Instant,
    pub counters: Result<CallCounters, Error>,
}

impl CallCounters {
    pub fn of(&self, subject: &Subject) -> Option<&CallStats> {
        self.callees.get(&Callee::of(subject)?)
    }

    pub fn tally(&self, callee: &Callee) -> Tally {
        let Some(CallStats { counts, latency }) = self.callees.get(callee) else { return Tally::default() };
        let quick = latency.buckets.iter().find(|(bound, _)| *bound >= SHORT_TIMEOUT);
        Tally {
            counts: *counts,
            statuses: self.statuses.get(callee).cloned().unwrap_or_default(),
            slow: quick.map_or(0, |(_, calls)| latency.count.saturating_sub(*calls)),
            time: latency.sum,
        }
    }
}

impl Latency {
    pub fn mean(&self) -> Option<Duration> {
        (self.count > 0).then(|| self.sum.div_f64(self.count as f64))
    }

    /// The lowest bound within which this share of the calls ended. `None` without calls, or past the last bound.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let enough = |calls: u64| calls > 0 && calls as f64 >= share * self.count as f64;
        self.buckets.iter().find(|(_, calls)| enough(*calls)).map(|(bound, _)| *bound)
    }

    fn add_to_bucket(&mut self, bound: Duration, calls: u64) {
        match self.buckets.binary_search_by_key(&bound, |(own, _)| *own) {
            Ok(place) => self.buckets[place].1 = self.buckets[place].1.saturating_add(calls),
            Err(place) if self.buckets.len() < MAX_BUCKETS => self.buckets.insert(place, (bound, calls)),
            Err(_) => {}
        }
    }
}

impl Api {
    /// From whichever API server answers. It needs `get` on the non-resource URL `/metrics`.
    pub async fn call_counters(&self) -> Result<CallCounters, Error> {
        self.read_counters(http::Request::get("/metrics")).await
    }

    /// The counts are optional for a command, so they do not hold it up for long.
    pub async fn timed_reading(&self) -> Reading {
        Reading { counters: self.with_timeout(Duration::from_secs(10)).call_counters().await, at: Instant::now() }
    }

    /// As [`Self::call_counters`], and closes the connection, so that over time a load balancer leads to every API server.
    pub async fn call_counters_in_turn(&self) -> Result<CallCounters, Error> {
        self.read_counters(http::Request::get("/metrics").header(http::header::CONNECTION, "close")).await
    }

    async fn read_counters(&self, request: http::request::Builder) -> Result<CallCounters, Error> {
        let request = request.body(Vec::new()).expect("it is made of constants");
        let read = async {
            let mut retries = 0..READ_RETRIES;
            let mut body = loop {
                match self.open(request.clone()).await {
                    Err(Failure { retry_after: Some(delay), .. }) if retries.next().is_some() => sleep(delay).await,
                    opened => break opened.map_err(|failure| failure.error)?,
                }
            };
            let mut parser = Parser::default();
            while let Some(frame) = body.frame().await {
                parser.feed(&frame?.into_data().unwrap_or_default())?;
            }
            parser.finish()
        };
        self.in_time(async { Ok(read.await) }).await?
    }
}

#[derive(Default)]
struct Parser {
    /// The start of a line whose end has not come yet.
    line: Vec<u8>,
    started: Option<Timestamp>,
    callees: BTreeMap<Callee, CallStats>,
    statuses: BTreeMap<Callee, BTreeMap<u16, u64>>,
    failed_validations: BTreeMap<String, u64>,
}

impl Parser {
    fn feed(&mut self, chunk: &[u8]) -> Result<(), Error> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            self.append(&chunk[start..end]);
            let mut line = std::mem::take(&mut self.line);
            str::from_utf8(&line).ok().and_then(|line| self.add(line));
            line.clear();
            (self.line, start) = (line, end + 1);
            if self.callees.len() > MAX_CALLEES {
                return Err(Error::Failed(format!("it counts calls to over {MAX_CALLEES} webhooks and CRDs")));
            }
        }
        self.append(&chunk[start..]);
        Ok(())
    }

    fn append(&mut self, part: &[u8]) {
        self.line.extend_from_slice(&part[..part.len().min(LINE_BYTES - self.line.len())]);
    }

    /// A page without the start time is some other server's, and its lack of failures proves nothing.
    fn finish(self) -> Result<CallCounters, Error> {
        let started =
            self.started.ok_or_else(|| Error::Failed("the answer has no process_start_time_seconds".into()))?;
        Ok(CallCounters {
            started,
            callees: self.callees,
            statuses: self.statuses,
            failed_validations: self.failed_validations,
        })
    }

    fn add_policy_check(&mut self, labels_and_value: &str) -> Option<()> {
        let (labels, value) = labels_and_value.rsplit_once("} ")?;
        if matches!(label(labels, "enforcement_action")?, "deny" | "audit")
            && self.failed_validations.len() < MAX_CALLEES
        {
            let total = self.failed_validations.entry(label(labels, "policy_binding")?.into()).or_default();
            *total = total.saturating_add(value.parse::<f64>().ok()? as u64);
        }
        Some(())
    }

    /// `None` for a line of no interest.
    fn add(&mut self, line: &str) -> Option<()> {
        if let Some(seconds) = line.strip_prefix("process_start_time_seconds ") {
            self.started = Timestamp::from_millisecond((seconds.parse::<f64>().ok()? * 1000.0).round() as i64).ok();
            return Some(());
        }
        if let Some(rest) = line.strip_prefix("apiserver_validating_admission_policy_check_total{") {
            return self.add_policy_check(rest);
        }
        let (admission, conversion) = ("apiserver_admission_webhook_", "apiserver_crd_conversion_webhook_");
        let (metric, rest) = line.strip_prefix(admission).or_else(|| line.strip_prefix(conversion))?.split_once('{')?;
        let (labels, value) = rest.rsplit_once("} ")?;
        let label = |key| label(labels, key);
        let (kind, name) = match label("type") {
            Some("validating") => (Kind::Validating, label("name")?),
            Some("admit") => (Kind::Mutating, label("name")?),
            _ => (Kind::Crd, label("crd_name")?),
        };
        let value = value.parse::<f64>().ok()?;
        let callee = || Callee { kind, name: name.into() };
        let CallStats { counts, latency } = self.callees.entry(callee()).or_default();
        let add = |total: &mut u64| *total = total.saturating_add(value as u64);
        let mut add_status = |code: &str| {
            let status = code.parse().ok().filter(|status| (100..600).contains(status) && *status != 503);
            status.map(|status| add(self.statuses.entry(callee()).or_default().entry(status).or_default()))
        };
        match metric.strip_prefix("admission_").unwrap_or(metric) {
            "duration_seconds_bucket" => latency.add_to_bucket(seconds(label("le")?.parse().ok()?)?, value as u64),
            "duration_seconds_sum" => latency.sum = latency.sum.saturating_add(seconds(value)?),
            "duration_seconds_count" => {
                add(&mut latency.count);
                add(&mut counts.calls);
                add(if label("succeeded")? == "true" { &mut counts.answered } else { &mut counts.failed });
            }
            // Another code may be a denial's or a failure's, and only the other metrics tell which.
            "request_total" if label("code")? == "200" && label("rejected")? == "false" => add(&mut counts.answered),
            "rejection_count" if label("error_type")? == "no_error" => add(&mut counts.answered),
            "request_total" if label("rejected")? == "false" => add_status(label("code")?)?,
            "rejection_count" => {
                add(&mut counts.failed);
                add_status(label("rejection_code")?)?;
            }
            "fail_open_count" => {
                add(&mut counts.failed);
                add(&mut counts.failed_open);
            }
            _ => {}
        }
        Some(())
    }
}

/// The values of interest are DNS names and fixed words, which hold no comma and no quote.
fn label<'a>(labels: &'a str, key: &str) -> Option<&'a str> {
    labels.split(',').find_map(|it| it.strip_prefix(key)?.strip_prefix("=\"")?.strip_suffix('"'))
}

fn seconds(value: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(value).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = r#"# HELP apiserver_admission_webhook_request_total [ALPHA] Admission webhook request total
apiserver_admission_webhook_admission_duration_seconds_bucket{name="a.test",operation="CREATE",type="admit",le="0.5"} 1
apiserver_admission_webhook_admission_duration_seconds_bucket{name="a.test",operation="CREATE",type="admit",le="1"} 3
apiserver_admission_webhook_admission_duration_seconds_bucket{name="a.test",operation="CREATE",type="admit",le="+Inf"} 4
apiserver_admission_webhook_admission_duration_seconds_sum{name="a.test",operation="CREATE",type="admit"} 8
apiserver_admission_webhook_admission_duration_seconds_count{name="a.test",operation="CREATE",type="admit"} 4
apiserver_admission_webhook_fail_open_count{name="a.test",type="validating"} 1.2e+06
process_start_time_seconds 1.76722560025e+09
"#;

    fn parse<'a>(chunks: impl Iterator<Item = &'a [u8]>) -> Result<CallCounters, Error> {
        let mut parser = Parser::default();
        for chunk in chunks {
            parser.feed(chunk)?;
            assert!(parser.line.capacity() <= 2 * LINE_BYTES);
        }
        parser.finish()
    }

    #[test]
    fn a_page_may_be_cut_anywhere_and_have_lines_of_any_length() {
        let page = format!("{}\n{PAGE}", "x".repeat(10 * LINE_BYTES));
        for size in [1, 7, page.len()] {
            let read = parse(page.as_bytes().chunks(size)).unwrap();
            let of = |kind| &read.callees[&Callee { kind, name: "a.test".into() }];
            assert_eq!(read.started.to_string(), "2026-01-01T00:00:00.25Z");
            assert_eq!(of(Kind::Validating).counts.failed_open, 1_200_000);
            let latency = &of(Kind::Mutating).latency;
            assert_eq!(latency.mean(), Some(Duration::from_secs(2)));
            assert_eq!([0.5, 0.99].map(|share| latency.quantile(share)), [Some(Duration::from_secs(1)), None]);
        }
    }

    #[test]
    fn another_page_and_too_many_names_are_refused() {
        assert!(parse([&b"<html>Sign in</html>\n"[..]].into_iter()).is_err());
        let line = |n| format!("apiserver_admission_webhook_fail_open_count{{name=\"w{n}\",type=\"admit\"}} 1\n");
        let page = String::from_iter((0..=MAX_CALLEES).map(line)) + PAGE;
        assert!(parse(page.as_bytes().chunks(4096)).unwrap_err().to_string().contains("over 5000"));
    }
}
