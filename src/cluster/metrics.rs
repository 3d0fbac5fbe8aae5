//! The API server's own count of failed webhook calls.

use std::collections::HashMap;

use http_body_util::BodyExt;

use super::{Api, Error};

impl Api {
    /// By the webhook's name, since the start of whichever API server answers.
    pub async fn failed_calls(&self) -> Result<HashMap<String, u64>, Error> {
        let request = http::Request::get("/metrics").body(Vec::new()).expect("it is made of constants");
        let body = self.in_time(async { Ok(self.open(request).await) }).await?.map_err(|failure| failure.error)?;
        let body = self.in_time(body.collect()).await?.to_bytes();
        let mut counts = HashMap::new();
        for (name, count) in String::from_utf8_lossy(&body).lines().filter_map(failures) {
            *counts.entry(name.to_owned()).or_default() += count;
        }
        Ok(counts)
    }
}

fn failures(line: &str) -> Option<(&str, u64)> {
    let (metric, rest) = line.strip_prefix("apiserver_admission_webhook_")?.split_once('{')?;
    let (labels, value) = rest.rsplit_once("} ")?;
    let name = labels.split(',').find_map(|label| label.strip_prefix("name=\"")?.strip_suffix('"'))?;
    let rejected = metric == "rejection_count" && labels.contains("error_type=\"calling_webhook_error\"");
    (rejected || metric == "fail_open_count").then_some((name, value.parse::<f64>().ok()? as u64))
}
