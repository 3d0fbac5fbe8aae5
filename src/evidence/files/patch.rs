//! A second definition of a Service or a workload, or a patch of one.

use crate::judge::{FiledService, Workload};

/// A later definition replaces an earlier one, as `kubectl apply` has it. But one with no selector or no ports is
/// taken for a patch, and adds to the whole one whichever comes first.
pub fn redefine_service(earlier: Option<FiledService>, later: FiledService) -> FiledService {
    let is_patch =
        |FiledService { service, .. }: &FiledService| service.selector.is_empty() || service.ports.is_empty();
    let (mut whole, patch) = match earlier {
        Some(earlier) if is_patch(&later) && !later.service.external => (earlier, later),
        Some(earlier) if is_patch(&earlier) => (later, earlier),
        _ => return later,
    };
    patch_service(&mut whole, patch);
    whole
}

pub fn patch_service(whole: &mut FiledService, patch: FiledService) {
    whole.service.selector.extend(patch.service.selector);
    whole.service.ports.extend(patch.service.ports);
}

pub fn key(workload: &Workload) -> (String, String, String) {
    (workload.namespace.clone(), workload.name.clone(), workload.kind.clone())
}

/// As for a Service. A patch is one whose pods have no labels.
pub fn redefine_workload(earlier: Option<Workload>, later: Workload) -> Workload {
    let (mut whole, patch) = match earlier {
        Some(earlier) if later.labels.is_empty() => (earlier, later),
        Some(earlier) if earlier.labels.is_empty() => (later, earlier),
        _ => return later,
    };
    patch_workload(&mut whole, patch);
    whole
}

pub fn patch_workload(whole: &mut Workload, patch: Workload) {
    whole.labels.extend(patch.labels);
    whole.ports.extend(patch.ports);
    whole.replicas = patch.replicas.or(whole.replicas);
}
