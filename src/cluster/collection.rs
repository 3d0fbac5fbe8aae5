//! Where a kind of object lives in the API.

use std::fmt;

use kube::core::{ApiResource, DynamicObject, Resource};

use crate::judge::{Kind, text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collection {
    resource: ApiResource,
    namespace: Option<String>,
}

impl Collection {
    /// Across the cluster. `api_version` is `v1` or `GROUP/VERSION`.
    pub fn new(api_version: &str, plural: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: api_version.into(),
            kind: String::new(),
            plural: plural.into(),
        };
        Self { resource, namespace: None }
    }

    pub fn of(kind: Kind) -> Self {
        Self::new(&format!("{}/v1", kind.group()), kind.plural())
    }

    pub fn services() -> Self {
        Self::new("v1", "services")
    }

    pub fn slices() -> Self {
        Self::new("discovery.k8s.io/v1", "endpointslices")
    }

    pub fn namespaces() -> Self {
        Self::new("v1", "namespaces")
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Builds requests, with names escaped.
    pub fn requests(&self) -> kube::core::Request {
        kube::core::Request::new(DynamicObject::url_path(&self.resource, self.namespace.as_deref()))
    }

    /// One CRD can be a megabyte, and a page is held whole while it is parsed.
    pub fn page_size(&self) -> u32 {
        if self.resource.plural == Kind::Crd.plural() { 25 } else { 500 }
    }
}

impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::name(&self.resource.plural))?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in {}", text::name(namespace)))
    }
}
