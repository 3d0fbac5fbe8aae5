//! With Helm.

use std::fs;

use lab::Program;

use super::*;
use crate::guard::node;

#[test]
fn an_upgrade_or_uninstall_gets_a_notice_and_a_manual_change_a_warning() {
    let cluster = Cluster::start();
    let node = node(&cluster, &[("UNDANGLE_ACTION", "breaks-reference=deny")]);
    cluster.namespace("shop");
    node.install("enforce");
    for (helm, name) in [(Program::Helm3, "three"), (Program::Helm4, "four")] {
        let (chart, target) = (cluster.folder().join(name), Target::new("shop", name));
        let deployment = objects::deployment(&target);
        let upgrade = |port, image: &str| {
            let (target, mut deployment) = (target.clone().port(port), deployment.clone());
            deployment["spec"]["template"]["spec"]["containers"][0]["image"] = json!(image);
            let all = [objects::service(&target), deployment, Kind::Validating.object(name, &target)];
            fs::create_dir_all(chart.join("templates")).unwrap();
            fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: hook, version: 1.0.0}").unwrap();
            fs::write(chart.join("templates/all.yaml"), all.map(|it| it.to_string()).join("\n---\n")).unwrap();
            let output = cluster.helm(helm, &["upgrade", "--install", "-n=shop", name, chart.to_str().unwrap()]);
            said(output.success())
        };
        upgrade(443, "none");
        cluster.ready_pods(&deployment);
        for line in ["scale deployment NAME --replicas=0", "set selector service NAME app=typo"] {
            says(&warning(&cluster, &format!("{} --dry-run=server", line.replace("NAME", name))), &["will fail"]);
        }

        let notice = format!(
            "breaks-reference: Service shop/{name} loses its backend. \
             This is normal during an upgrade or uninstall; if it lasts, run `undangle scan`."
        );
        assert_eq!(upgrade(443, "new"), [""; 0]);
        assert_eq!(warning(&cluster, &format!("delete deployment {name} --dry-run=server")), notice);
        assert_eq!(upgrade(8443, "new"), [notice.as_str()]);
        let uninstall = said(cluster.helm(helm, &["uninstall", "-n=shop", name]).success());
        let own: Vec<_> = uninstall.iter().filter(|line| line.starts_with("breaks-reference")).collect();
        assert!(own.is_empty() || own == [&notice], "{own:?}");
    }
}
