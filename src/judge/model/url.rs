//! A `url` in a `clientConfig`, or in an error.

use super::reference::{Backend, ServiceName};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Url {
    /// For a host that does not spell `NAME.NAMESPACE.svc`, the namespace is empty and the name is the host.
    pub backend: Backend,
    /// Without a final slash.
    pub path: String,
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        let url: http::Uri = text.parse().ok()?;
        let host = url.host()?.to_ascii_lowercase();
        let service = match host.trim_end_matches('.').split('.').collect::<Vec<_>>()[..] {
            [name, namespace, "svc"] | [name, namespace, "svc", _, "local"] => ServiceName::new(namespace, name),
            _ => ServiceName::new("", &host),
        };
        let backend = Backend { service, port: url.port_u16().unwrap_or(Backend::DEFAULT_PORT) };
        Some(Self { backend, path: url.path().trim_end_matches('/').into() })
    }
}

#[test]
fn only_a_host_in_the_clusters_own_dns_names_a_service() {
    for (url, key, port) in [
        ("https://hook.shop.svc/a", "shop/hook", 443),
        ("https://Hook.shop.svc.cluster.local.:8443", "shop/hook", 8443),
        ("https://hook.shop.svc.example.com", "/hook.shop.svc.example.com", 443),
        ("https://10.0.0.1:9443/", "/10.0.0.1", 9443),
    ] {
        let backend = Url::parse(url).unwrap().backend;
        assert_eq!((backend.service.key().as_str(), backend.port), (key, port));
    }
}
