//! Accounts with the role that a page of the docs gives.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use lab::Cluster;
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Role(Value);

/// The two ways in which a rule names what it allows.
const LISTS: [&str; 2] = ["resources", "nonResourceURLs"];

impl Role {
    /// The first ClusterRole in the page.
    pub fn documented(page: &str) -> Self {
        let page = fs::read_to_string(lab::repository(page)).unwrap();
        let block = page.split("```").find(|block| block.contains("kind: ClusterRole")).expect("a role in the page");
        Self(serde_saphyr::from_str(block.strip_prefix("yaml").unwrap()).unwrap())
    }

    pub fn resources(&self) -> BTreeSet<&str> {
        let lists = self.0["rules"].as_array().unwrap().iter().flat_map(|rule| LISTS.map(|key| rule[key].as_array()));
        lists.flatten().flatten().map(|name| name.as_str().unwrap()).collect()
    }

    pub fn with(&self, rules: &Value) -> Self {
        let mut more = self.clone();
        more.0["rules"].as_array_mut().unwrap().extend_from_slice(rules.as_array().unwrap());
        more
    }

    pub fn without(&self, resource: &str) -> Self {
        let mut less = self.clone();
        less.0["rules"].as_array_mut().unwrap().retain_mut(|rule| {
            let key = LISTS.into_iter().find(|key| rule[key].is_array()).unwrap();
            let names = rule[key].as_array_mut().unwrap();
            names.retain(|name| name != resource);
            !names.is_empty()
        });
        less
    }

    /// The kubeconfig of a new ServiceAccount, once the role holds for it.
    pub fn account(&self, cluster: &Cluster, name: &str) -> PathBuf {
        let mut role = self.0.clone();
        role["metadata"]["name"] = json!(name);
        role["rules"].as_array_mut().unwrap().push(json!({"nonResourceURLs": ["/granted"], "verbs": ["get"]}));
        let metadata = json!({"namespace": "default", "name": name});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        let binding = json!({
            "apiVersion": role["apiVersion"], "kind": "ClusterRoleBinding", "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": name}],
        });
        for object in [role, account, binding] {
            cluster.client().create(&object).success();
        }
        let client = cluster.client().impersonate(&format!("system:serviceaccount:default:{name}"), &[]);
        lab::wait_for("the role to hold", || client.get("/granted").status == 404);
        cluster.kubeconfig_for("default", name)
    }
}
