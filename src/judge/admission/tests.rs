//! Allowances, modes and messages, as tables.

use Allowance::*;
use jiff::SignedDuration;

use super::*;
use crate::judge::checks::{dangling, service_in_use};
use crate::judge::sample::*;
use crate::judge::*;

/// By default: kubectl creates a fail-closed webhook whose Service is missing from an old namespace, in `enforce`.
struct Scene {
    rules: Rules,
    referrer: Referrer,
    before: Option<Referrer>,
    evidence: Evidence,
    write: Write<'static>,
}

type Edit = fn(&mut Scene);

impl Scene {
    fn with(edit: impl FnOnce(&mut Self)) -> Self {
        let write =
            Write { manager: "kubectl", creates: true, confirmed: true, ..Write::new(Origin::Admission, clock().now) };
        let mut scene = Self {
            rules: Rules::new(Mode::Enforce),
            referrer: referrer(),
            before: None,
            evidence: Evidence::default(),
            write,
        };
        scene.aim("shop", "hook");
        edit(&mut scene);
        scene
    }

    fn aim(&mut self, namespace: &str, name: &str) {
        self.reference().backend.service = ServiceName::new(namespace, name);
        self.evidence.services.insert(ServiceName::new(namespace, name), Known::Missing);
        self.evidence.namespaces_created.insert(namespace.into(), Some(days_from_now(-1)));
    }

    fn reference(&mut self) -> &mut Reference {
        &mut self.referrer.references[0]
    }

    fn crd(&mut self) {
        self.referrer.kind = Kind::Crd;
        (self.reference().webhook, self.reference().intercepts) = (None, None);
    }

    fn endpoints(&mut self, name: &str, endpoints: Endpoints) {
        let found = Service { ports: vec![Port { endpoints, ..port() }], ..service() };
        self.evidence.services.insert(ServiceName::new("shop", name), Known::Present(found));
    }

    fn unready(&mut self, days: i64, has_unready: bool) {
        self.endpoints("hook", Endpoints::NoneReady { since: days_from_now(-days), has_unready });
    }

    /// Makes the write an update of an object that differed by `edit`.
    fn updates(&mut self, edit: impl FnOnce(&mut Reference)) {
        let mut before = self.referrer.clone();
        edit(&mut before.references[0]);
        (self.before, self.write.creates) = (Some(before), false);
    }

    fn exempt(&mut self, service: &str, days: Option<i64>) {
        let (service, until) = (service.parse().unwrap(), days.map(days_from_now));
        self.rules.exemptions.push(Exemption { service, reason: String::new(), until });
    }

    fn verdict(&self) -> Verdict {
        let finding = dangling(&self.referrer, &self.evidence).remove(0);
        let write = Write { before: self.before.as_ref(), ..self.write };
        self.rules.verdict(finding, &self.referrer, &write, &self.evidence).unwrap()
    }
}

/// For each allowance, a write to which it alone applies.
const ALLOWED: [(Allowance, Edit); 14] = [
    (Unchanged, |s| s.updates(|_| ())),
    (Unconfirmed, |s| s.write.confirmed = false),
    (SelfRegistration, |s| s.write.user = "system:serviceaccount:shop:operator"),
    (Restore, |s| s.write.by_velero = true),
    (FailOpen, |s| s.reference().fails_open = true),
    (Starting, |s| s.unready(0, false)),
    (NewNamespace, |s| _ = s.evidence.namespaces_created.insert("shop".into(), Some(clock().now))),
    (Installer, |s| {
        s.crd();
        (s.write.manager, s.write.creates) = ("clusterctl", false);
    }),
    (InstallerOrder, |s| s.write.manager = "istio-operator"),
    (EmptyCrd, Scene::crd),
    (NoRules, |s| s.reference().intercepts = None),
    (PodsNotReady, |s| s.unready(1, true)),
    (Exempt, |s| s.exempt("shop/*", Some(1))),
    (DryRun, |s| s.write.dry_run = true),
];

#[test]
fn each_allowance_holds_in_enforce_unless_it_is_turned_off_and_few_hold_in_strict() {
    assert_eq!(ALLOWED.map(|(allowance, _)| allowance), Allowance::ALL);
    for (allowance, edit) in ALLOWED {
        let mut scene = Scene::with(edit);
        let verdict = scene.verdict();
        assert_eq!((verdict.action, verdict.allowance, verdict.would_reject), (Action::Warn, Some(allowance), false));

        scene.rules.mode = Mode::Strict;
        let holds = [Unchanged, Unconfirmed, SelfRegistration, Restore, Exempt].contains(&allowance);
        assert_eq!(scene.verdict().action, if holds { Action::Warn } else { Action::Deny }, "{allowance:?}");

        (scene.rules.mode, scene.rules.without) = (Mode::Enforce, [allowance].into());
        assert_eq!(scene.verdict().action, Action::Deny, "without {allowance:?}");
    }
}

#[test]
fn what_does_harm_is_still_rejected() {
    let cases: [(&str, Edit); 14] = [
        ("a webhook from Helm", |s| s.write.manager = "helm"),
        ("an APIService from Helm", |s| {
            s.crd();
            (s.referrer.kind, s.write.manager) = (Kind::ApiService, "helm");
        }),
        ("a CRD whose namespace is missing", |s| {
            s.crd();
            s.evidence.namespaces_created.insert("shop".into(), None);
        }),
        ("a CRD whose namespace is default", |s| {
            s.crd();
            s.aim("default", "hook");
        }),
        ("a new CRD with a wrong port", |s| {
            s.crd();
            s.endpoints("hook", Endpoints::Ready);
            s.reference().backend.port = 1;
        }),
        ("a CRD that is pointed elsewhere", |s| {
            s.crd();
            s.updates(|old| old.backend.port = 1);
        }),
        ("a webhook's first rules", |s| s.updates(|old| old.intercepts = None)),
        ("from Ignore to Fail", |s| s.updates(|old| old.fails_open = true)),
        ("a Service that has long had no pods", |s| s.unready(1, false)),
        ("from a working Service to one with unready pods", |s| {
            s.unready(1, true);
            s.endpoints("old", Endpoints::Ready);
            s.updates(|old| old.backend.service.name = "old".into());
        }),
        ("an exemption that has ended", |s| s.exempt("shop/hook", Some(0))),
        ("another Service's exemption", |s| s.exempt("shop/hoo", None)),
        ("another namespace's exemption", |s| s.exempt("sho/*", None)),
        ("a namespace in enforceOnly", |s| s.rules.enforce_only = ["shop".into()].into()),
    ];
    for (name, edit) in cases {
        let verdict = Scene::with(edit).verdict();
        assert_eq!((verdict.action, verdict.shown), (Action::Deny, Shown::Message), "{name}");
    }
}

#[test]
fn the_limits_of_unchanged_and_pods_not_ready_go_no_further() {
    let mut first_rules = Scene::with(|s| s.updates(|old| old.intercepts = None));
    first_rules.rules.mode = Mode::Strict;
    assert_eq!(first_rules.verdict().allowance, Some(Unchanged));
    (first_rules.rules.mode, first_rules.rules.without) = (Mode::Enforce, [NoRules].into());
    assert_eq!(first_rules.verdict().allowance, Some(Unchanged));

    let from_a_dead_service = Scene::with(|s| {
        s.unready(1, true);
        s.evidence.services.insert(ServiceName::new("shop", "old"), Known::Missing);
        s.updates(|old| old.backend.service.name = "old".into());
    });
    assert_eq!(from_a_dead_service.verdict().allowance, Some(PodsNotReady));
}

#[test]
fn the_action_follows_the_mode_and_where_the_write_was_seen() {
    use Action as A;
    use Mode as M;
    use Origin as O;
    for (mode, origin, action, would_reject) in [
        (M::Audit, O::Admission, A::Audit, true),
        (M::Warn, O::Admission, A::Warn, true),
        (M::Enforce, O::Admission, A::Deny, true),
        (M::Strict, O::Admission, A::Deny, true),
        (M::Audit, O::WatchBehindGate, A::Audit, true),
        (M::Warn, O::WatchBehindGate, A::Warn, true),
        (M::Enforce, O::WatchBehindGate, A::Warn, false),
        (M::Warn, O::WatchWithoutGate, A::Audit, true),
        (M::Enforce, O::WatchWithoutGate, A::Audit, true),
    ] {
        let verdict = Scene::with(|s| (s.rules.mode, s.write.origin) = (mode, origin)).verdict();
        assert_eq!((verdict.action, verdict.would_reject), (action, would_reject), "{mode:?} {origin:?}");
    }
}

#[test]
fn only_what_is_normal_during_an_install_is_a_notice() {
    for (allowance, edit) in ALLOWED {
        let shown = |manager: &'static str, notices| {
            let mut scene = Scene::with(edit);
            scene.rules.notices = notices;
            if scene.write.manager == "kubectl" {
                scene.write.manager = manager;
            }
            scene.verdict().shown
        };
        let expected = match allowance {
            Starting => [Shown::Notice, Shown::Nothing, Shown::Nothing],
            _ if allowance.expects_the_service() => [Shown::Notice, Shown::Notice, Shown::Nothing],
            _ => [Shown::Message; 3],
        };
        assert_eq!([shown("kubectl", true), shown("helm", true), shown("kubectl", false)], expected, "{allowance:?}");
    }
}

#[test]
fn a_deletion_is_a_notice_only_within_one_release() {
    for (release, action, shown) in [
        (Some("b"), Action::Warn, Shown::Notice),
        (Some("c"), Action::Warn, Shown::Message),
        (None, Action::Warn, Shown::Message),
        (Some("b"), Action::Deny, Shown::Message),
    ] {
        let Scene { mut rules, mut referrer, evidence, write, .. } = Scene::with(|_| ());
        let helm = |name: &str| InstalledBy::Helm { namespace: "a".into(), release: name.into() };
        let write = Write { deletes_from: Some(&helm("b")), ..write };
        rules.overrides.insert(Check::ServiceInUse, action);
        referrer.installation.release = release.map(helm);
        let finding =
            service_in_use::check(&referrer, &service_in_use::Deletion::Namespace("shop".into()), &evidence).remove(0);
        let verdict = rules.verdict(finding, &referrer, &write, &evidence).unwrap();
        assert_eq!((verdict.action, verdict.shown), (action, shown), "{release:?}");
    }
}

#[test]
fn a_notice_has_at_most_200_characters_whatever_the_names() {
    let checks = [Check::ServiceMissing, Check::NoEndpoints, Check::ServiceInUse, Check::BreaksReference];
    for (check, length) in checks.into_iter().flat_map(|check| (1..=63).map(move |n| (check, n))) {
        let mut verdict = Scene::with(|s| s.aim(&"n".repeat(length), &"s".repeat(63))).verdict();
        (verdict.finding.check, verdict.shown) = (check, Shown::Notice);
        assert!(verdict.shown_text().unwrap().len() <= 200, "{:?}", verdict.shown_text());
    }
}

#[test]
fn a_message_says_what_fails_and_only_what_is_true_of_the_way_through() {
    const AGAIN: &str = " If the Service comes later in this file, applying again will pass.";
    const ALLOW: &str = " To let it through for an hour, run `undangle allow shop/hook`.";
    let start = "service-missing: ValidatingWebhookConfiguration shop, webhook check.example.com: Service shop/hook does \
        not exist, so these requests will fail: creating any Pod, in every namespace. Create the Service, or correct the \
        reference.";
    let cases: [(Edit, &[&str]); 8] = [
        (|_| (), &[AGAIN, ALLOW]),
        (|s| s.write.manager = "helm", &[ALLOW]),
        (|s| s.rules.mode = Mode::Strict, &[ALLOW]),
        (|s| s.rules.grace = SignedDuration::ZERO, &[ALLOW]),
        (|s| s.rules.without = [Exempt].into(), &[AGAIN]),
        (|s| s.rules.mode = Mode::Warn, &[" Switching to enforce would reject this write."]),
        (|s| s.rules.overrides = [(Check::ServiceMissing, Action::Warn)].into(), &[]),
        (
            |s| s.rules.enforce_only = ["bank".into()].into(),
            &[" It is admitted only because the Service's namespace is not in enforceOnly."],
        ),
    ];
    for (edit, end) in cases {
        assert_eq!(Scene::with(edit).verdict().message(), start.to_owned() + &end.concat());
    }
    for (namespace, name, argument) in [("shop", "$(NAME)", "'shop/*'"), ("'; rm", "hook", "'*/*'")] {
        let message = Scene::with(|s| s.aim(namespace, name)).verdict().message();
        assert!(
            message.ends_with(&format!("reference. To let it through for an hour, run `undangle allow {argument}`."))
        );
    }
}
