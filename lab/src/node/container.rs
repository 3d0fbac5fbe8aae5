//! From a Pod's spec to the command that runs its container.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::*;
use serde_json::Value;

use crate::Client;
use crate::http::items;
use crate::objects::text;

pub(super) struct Container {
    pub pod: Value,
    pub ip: Ipv4Addr,
    /// Stands for the container's `/`: each Secret volume is mounted below it.
    pub root: PathBuf,
}

impl Container {
    pub fn spec(&self) -> &Value {
        &self.pod["spec"]["containers"][0]
    }

    pub fn namespace(&self) -> &str {
        text(&self.pod["metadata"]["namespace"])
    }

    pub fn name(&self) -> &str {
        text(&self.pod["metadata"]["name"])
    }

    /// Resolves a port's name or number.
    pub fn port(&self, port: &Value) -> Option<u16> {
        let mut ports = items(&self.spec()["ports"]).iter();
        let named = ports.find(|declared| declared["name"] == *port);
        let number = named.map_or(port, |declared| &declared["containerPort"]);
        number.as_u64()?.try_into().ok()
    }

    /// Adds the container's arguments and environment, each passed through `map`.
    pub fn configure(&self, command: &mut Command, map: impl Fn(&str) -> String) {
        let args = items(&self.spec()["args"]);
        command.args(args.iter().map(|arg| map(text(arg))));
        for variable in items(&self.spec()["env"]) {
            let value = match variable.get("valueFrom") {
                Some(source) => self.field(source),
                None => map(variable["value"].as_str().unwrap_or_default()),
            };
            command.env(text(&variable["name"]), value);
        }
    }

    fn field(&self, source: &Value) -> String {
        match source["fieldRef"]["fieldPath"].as_str() {
            Some("status.podIP") => self.ip.to_string(),
            Some(path) => text(path.split('.').fold(&self.pod, |at, key| &at[key])).to_owned(),
            None => panic!("the lab's node resolves only fieldRef, not {source}"),
        }
    }

    /// Points the paths of mounted files at where they really are.
    pub fn outside(&self, value: &str) -> String {
        let mut mounts = self.secret_mounts();
        match mounts.find(|(path, _)| value.contains(path)) {
            Some((path, _)) => value.replace(path, &format!("{}{path}", self.root.display())),
            None => value.to_owned(),
        }
    }

    /// Each mount's path, and its Secret's name.
    fn secret_mounts(&self) -> impl Iterator<Item = (&str, &str)> {
        let mounts = items(&self.spec()["volumeMounts"]).iter();
        mounts.filter_map(|mount| {
            let mut volumes = items(&self.pod["spec"]["volumes"]).iter();
            let volume = volumes.find(|volume| volume["name"] == mount["name"])?;
            let secret = volume["secret"]["secretName"].as_str()?;
            Some((text(&mount["mountPath"]), secret))
        })
    }

    pub fn mount_service_account(&self, token: &str, ca_pem: &str) {
        let folder = self.root.join("var/run/secrets/kubernetes.io/serviceaccount");
        for (name, content) in [("token", token), ("ca.crt", ca_pem), ("namespace", self.namespace())] {
            update_file(&folder, name, content.as_bytes()).expect("write a ServiceAccount's file");
        }
    }

    /// Brings the Secret volumes up to date. False if a Secret could not be read.
    pub fn mount_secrets(&self, client: &Client) -> bool {
        self.secret_mounts().all(|(path, secret)| {
            let namespace = self.namespace();
            let secret = client.get(&format!("/api/v1/namespaces/{namespace}/secrets/{secret}"));
            let folder = self.root.join(path.trim_start_matches('/'));
            for (name, data) in secret.body["data"].as_object().into_iter().flatten() {
                let content = BASE64_STANDARD.decode(text(data)).expect("base64");
                update_file(&folder, name, &content).expect("write a Secret's file");
            }
            secret.is_success()
        })
    }
}

fn update_file(folder: &Path, name: &str, content: &[u8]) -> std::io::Result<()> {
    if fs::read(folder.join(name)).is_ok_and(|old| old == content) {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    fs::write(folder.join("..new"), content)?;
    fs::rename(folder.join("..new"), folder.join(name))
}
