//! `apiservice-missing`: a webhook calls the API server itself, for an aggregated API that is gone.

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The webhook is served by an aggregated API that is gone",
    runs_in: &[Stage::Audit, Stage::Scan],
    severity: Some(Severity::Error),
    part: Part::Service,
    needs: &[Need::AggregatedApis],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |route| route.edit_referrer(),
    }),
};

fn find(route: &Route) -> Option<Finding> {
    let (name, all) = (route.reference.aggregated_api()?, route.evidence.aggregated_apis.as_ref()?);
    (!all.contains_key(&name) && !route.answers_a_real_call()).then(|| {
        let cause =
            format!("it calls the API server itself, for the API of APIService {}, which is gone", text::name(&name));
        route.finding(Check::ApiServiceMissing, cause, "Install that API again, or remove the webhook.")
    })
}
