//! The Services that a reference to a missing one probably meant.

use super::names::{is_generic, is_similar};
use crate::judge::model::{Backend, Service, ServiceName};

/// Ordered from the strongest likeness to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// The same name in another namespace.
    Name,
    /// In the same namespace, with the port: the name has a prefix or suffix more or less, or a typo.
    Similar,
    /// The reference still has a name from Kubebuilder's scaffold, and this is some webhook's Service with the port.
    /// A guess to show to a person, too weak to act on.
    Scaffold,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NearMisses {
    pub likeness: Likeness,
    /// Sorted, and never empty.
    pub services: Vec<ServiceName>,
}

impl NearMisses {
    /// No real install is in the scaffold's namespace `system`, so a reference to that is a mistake and no orphan.
    pub fn speak_against_removal(&self, wanted: &ServiceName) -> bool {
        self.likeness != Likeness::Scaffold || wanted.namespace == "system"
    }

    /// Whether a Service that is being created is probably the one that a reference to a missing one means.
    ///
    /// If the rest of the reference's install `is_on_its_way`, that may send `shop` or `shop-webhook-admin` ahead of
    /// `shop-webhook`. A similar name then counts only if it is a typo of the wanted one, or that with a prefix.
    pub fn is_meant(wanted: &Backend, name: &ServiceName, service: &Service, is_on_its_way: bool) -> bool {
        let (own, other) = (&name.name, &wanted.service.name);
        match likeness(wanted, name, service).filter(|_| service.port(wanted.port).is_some()) {
            Some(Likeness::Name) => true,
            Some(Likeness::Similar) if own.contains("metrics") != other.contains("metrics") => false,
            Some(Likeness::Similar) => {
                !is_on_its_way || own.ends_with(other) || strsim::damerau_levenshtein(own, other) <= 2
            }
            Some(Likeness::Scaffold) | None => false,
        }
    }

    /// Those of the `existing` Services that share the strongest likeness.
    pub fn find<'a>(
        wanted: &Backend,
        existing: impl IntoIterator<Item = (&'a ServiceName, &'a Service)>,
    ) -> Option<Self> {
        let rate = |(name, service)| Some((likeness(wanted, name, service)?, name));
        let mut rated: Vec<_> = existing.into_iter().filter_map(rate).collect();
        // Many operators have a `webhook-service`, so one in another namespace says less than a similar name in this one.
        if is_generic(&wanted.service.name) && rated.iter().any(|(likeness, _)| *likeness == Likeness::Similar) {
            rated.retain(|(likeness, _)| *likeness == Likeness::Similar);
        }
        rated.sort();
        let likeness = rated.first()?.0;
        let best = rated.into_iter().take_while(|(other, _)| *other == likeness);
        Some(Self { likeness, services: best.map(|(_, name)| name.clone()).collect() })
    }
}

fn likeness(wanted: &Backend, name: &ServiceName, service: &Service) -> Option<Likeness> {
    let (port, wanted) = (wanted.port, &wanted.service);
    if name == wanted {
        return None;
    }
    if name.name == wanted.name {
        return Some(Likeness::Name);
    }
    service.port(port)?;
    if name.namespace == wanted.namespace && is_similar(&name.name, &wanted.name) {
        return Some(Likeness::Similar);
    }
    let scaffold = wanted.namespace == "system" || wanted.name == "webhook-service";
    (scaffold && name.name.contains("webhook")).then_some(Likeness::Scaffold)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::service;

    fn found(wanted: &str, existing: &[&str]) -> Option<(Likeness, String)> {
        let name = |text: &str| text.split_once('/').map(|(ns, name)| ServiceName::new(ns, name)).unwrap();
        let (existing, service): (Vec<_>, _) = (existing.iter().map(|text| name(text)).collect(), &service());
        let near =
            NearMisses::find(&Backend { service: name(wanted), port: 443 }, existing.iter().map(|n| (n, service)))?;
        Some((near.likeness, near.services.iter().map(ServiceName::key).collect()))
    }

    #[test]
    fn the_same_name_elsewhere_beats_a_prefix_a_typo_or_a_scaffold_name() {
        assert_eq!(found("shop/hook", &["shop/prod-hook", "bank/hook"]), Some((Likeness::Name, "bank/hook".into())));
        let own = found("shop/webhook-service", &["shop/shop-webhook-service", "bank/webhook-service"]);
        assert_eq!(own, Some((Likeness::Similar, "shop/shop-webhook-service".into())));
        assert_eq!(found("shop/hook", &["shop/prod-hook"]).unwrap().0, Likeness::Similar);
        assert_eq!(found("shop/wbehook", &["shop/webhook"]).unwrap().0, Likeness::Similar);
        assert_eq!(found("system/webhook-service", &["shop/a-webhook"]).unwrap().0, Likeness::Scaffold);
        assert_eq!(found("shop/shop-webhook", &["shop/database", "bank/bank-webhook"]), None);
    }

    #[test]
    fn during_an_install_its_other_services_are_not_taken_for_the_one_that_is_meant() {
        let wanted = Backend { service: ServiceName::new("shop", "shop-operator-webhook"), port: 443 };
        for (namespace, name, during_an_install, later) in [
            ("bank", "shop-operator-webhook", true, true),
            ("shop", "shop-operator-wbehook", true, true),
            ("shop", "prod-shop-operator-webhook", true, true),
            ("shop", "shop-operator", false, true),
            ("shop", "shop-operator-webhook-admin", false, true),
            ("shop", "shop-operator-webhook-metrics", false, false),
            ("shop", "database", false, false),
        ] {
            let is_meant = |soon| NearMisses::is_meant(&wanted, &ServiceName::new(namespace, name), &service(), soon);
            assert_eq!([is_meant(true), is_meant(false)], [during_an_install, later], "{name}");
        }
    }
}
