//! A second definition of a Service or a workload, or a patch of one.

use crate::judge::{FiledService, Workload};

/// A later definition replaces an earlier one, as `kubectl apply` has it. But one with no selector or no ports is
/// taken for a patch, and adds to the whole one whichever comes first.
pub fn redefine_service(earlier: Option<FiledService>, later: FiledService) -> FiledService {
    let (mut whole, patch) = match earlier {
        Some(earlier) if is_service_patch(&later) && !later.service.external => (earlier, later),
        Some(earlier) if is_service_patch(&earlier) => (later, earlier),
        _ => return later,
    };
    patch_service(&mut whole, patch);
    whole
}

pub fn is_service_patch(FiledService { service, .. }: &FiledService) -> bool {
    service.selector.is_empty() || service.ports.is_empty()
}

pub fn is_workload_patch(workload: &Workload) -> bool {
    workload.labels.is_empty()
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
        Some(earlier) if is_workload_patch(&later) => (earlier, later),
        Some(earlier) if is_workload_patch(&earlier) => (later, earlier),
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
