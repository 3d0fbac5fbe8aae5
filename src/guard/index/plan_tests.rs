use super::*;

const TTL: Duration = Duration::from_secs(90);

fn range(from: &str, to: &str) -> Range {
    Range { from: from.into(), to: to.into() }
}

fn shard(range: Range, state: ShardState, services: &str) -> Shard {
    Shard { spec: Spec { range, state, services: services.into(), ..Spec::default() }, ..Shard::default() }
}

/// The steps that are due at once, or with `everything` also the lazy ones.
fn steps(
    shards: &[Shard],
    ranges: &[Range],
    lines: &[(&str, &str)],
    heartbeat: Heartbeat,
    everything: bool,
) -> Vec<Step> {
    let goal = Goal {
        ranges,
        lines: &Lines(lines.iter().map(|&(key, value)| (key.into(), value.into())).collect()),
        settings: &Settings::default(),
        exemptions: None,
        dangling: &[],
        heartbeat,
        ttl: TTL,
        settled: &HashSet::new(),
        staged: &HashSet::new(),
        everything,
    };
    goal.steps(&shards.iter().cloned().map(Arc::new).collect::<Vec<_>>())
}

#[test]
fn what_admits_is_written_at_once_and_what_rejects_lazily() {
    let old = [shard(Range::default(), ShardState::Active, "\na/down 443=5\na/up 443")];
    let due = |lines: &[(&str, &str)], everything| {
        steps(&old, &[Range::default()], lines, Heartbeat::Unknown, everything).len()
    };
    let (down, up) = (("a/down", "443=5"), ("a/up", "443"));
    assert_eq!(due(&[down, up], true), 0);
    assert_eq!(due(&[("a/down", "443"), up], false), 1);
    assert_eq!(due(&[down, up, ("a/new", "443=5")], false), 1);
    assert_eq!(due(&[down, up, ("b/", "7")], false), 1);
    for rejects_more in [&[down][..], &[down, ("a/up", "443=9")]] {
        assert_eq!((due(rejects_more, false), due(rejects_more, true)), (0, 1));
    }
}

#[test]
fn what_was_pre_registered_needs_no_second_write_at_once() {
    let mut old = shard(Range::default(), ShardState::Active, "");
    old.spec.pending.insert("a/new 1f 00".into(), "443=5".into());
    assert!(steps(&[old], &[Range::default()], &[("a/new", "443=6")], Heartbeat::Unknown, false).is_empty());
}

#[test]
fn a_shard_goes_only_when_its_successors_judge() {
    let halves = [range("", "a/m"), range("a/m", "")];
    let whole = shard(Range::default(), ShardState::Active, "");
    let with = |second| {
        let shards =
            [whole.clone(), shard(halves[0].clone(), ShardState::Active, ""), shard(halves[1].clone(), second, "")];
        steps(&shards, &halves, &[], Heartbeat::Unknown, true)
    };
    assert!(with(ShardState::Staging).is_empty());
    assert!(matches!(&with(ShardState::Active)[..], [Step::Delete(gone)] if gone.spec.range == whole.spec.range));
}

#[test]
fn a_namespace_is_in_every_shard_that_may_hold_its_services() {
    let ranges = [range("", "a/m"), range("a/m", "b/x"), range("b/x", "")];
    let created = steps(&[], &ranges, &[("a/", "7")], Heartbeat::Unknown, true);
    let has_it = |step: &Step| matches!(step, Step::Create(spec) if spec.namespaces.contains_key("a"));
    assert_eq!(created.iter().map(has_it).collect::<Vec<_>>(), [true, true, false]);
    assert_eq!(ranges.map(|range| range.covers("a/")), [true, true, false]);
}

#[test]
fn the_expiry_moves_only_with_the_canary() {
    let mut old = shard(Range::default(), ShardState::Active, "");
    let time = |second| Timestamp::from_second(second).unwrap();
    old.spec.expires = time(1090);
    old.spec.renewed = time(1000);
    let expiry = |heartbeat| match steps(std::slice::from_ref(&old), &[Range::default()], &[], heartbeat, true).pop() {
        Some(Step::Update(_, spec)) => Some(spec.expires.as_second()),
        _ => None,
    };
    let at = |second| Heartbeat::At(time(second));
    assert_eq!(
        [Heartbeat::Unknown, at(1045), at(1060), Heartbeat::Lost].map(expiry),
        [None, None, Some(1150), Some(1000)]
    );
    // The API server's clock was set back.
    assert_eq!(expiry(at(500)), Some(590));
}
