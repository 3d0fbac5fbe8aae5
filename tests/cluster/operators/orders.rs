//! The orders of objects that real installs have, with objects of our own. This needs no corpus.

use lab::Program;

use super::order::Order;
use super::table;
use super::target_cluster::{Age, Way, in_new_and_old_namespaces};

#[test]
fn only_the_orders_that_the_manual_lists_are_rejected() {
    let orders = Order::fixture();
    let installs: Vec<_> = orders.iter().enumerate().map(|(n, (order, _))| order.build(&format!("order{n}"))).collect();
    for ((order, _), install) in orders.iter().zip(&installs) {
        assert_eq!(Order::of(install, &install.referenced_services()[0]), *order);
    }

    let outcomes = in_new_and_old_namespaces(Program::Helm4, &installs, |cluster, install, way| {
        cluster.install_past_rejections(install, way)
    });
    println!("{}", table::of(&outcomes));
    for outcome in &outcomes {
        let (order, rejected) = &orders[installs.iter().position(|install| install.name == outcome.install).unwrap()];
        let in_this_namespace = match *rejected {
            "never" => false,
            "new" => outcome.age == Age::New,
            "old" => outcome.age == Age::Old,
            "always" => true,
            other => panic!("{order}: rejected is {other:?}"),
        };
        assert_eq!(!outcome.rejected.is_empty(), in_this_namespace && outcome.way != Way::Helm, "{order}: {outcome}");
    }
    table::assert_quiet(&outcomes);
}
