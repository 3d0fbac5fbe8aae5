//! Services that are unlikely to be a backend, because the API server calls backends only over TLS.

use super::service::Service;

/// Ports that commonly serve plain HTTP, metrics, DNS, a database or a queue. The chart has the same list.
pub const PLAIN_TEXT_PORTS: [u16; 22] = [
    53, 80, 1433, 2181, 3000, 3306, 4222, 4317, 4318, 5000, 5432, 5672, 6379, 8000, 8080, 8081, 9090, 9092, 9100, 9200,
    11211, 27017,
];

impl Service {
    pub fn has_only_plain_text_ports(&self) -> bool {
        !self.external && self.ports.iter().all(|port| PLAIN_TEXT_PORTS.contains(&port.number))
    }
}
