//! Suggested commands as lines that are safe to print and to paste.

use crate::judge::{Command, FixFlag, Program, ReferrerName, text};

/// The flags with which a suggested command reaches the same cluster as this one did.
#[derive(Clone, Debug, Default)]
pub struct Shell {
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
}

impl Shell {
    pub fn line(&self, command: &Command) -> String {
        let (program, mut words) = match command {
            Command::Run(program, arguments) => (*program, arguments.clone()),
            Command::Fix(objects, flags) => {
                let name = if objects.len() > 2 { ReferrerName::short_argument } else { ReferrerName::argument };
                let words = ["fix".into()].into_iter().chain(objects.iter().map(name));
                (Program::Undangle, words.chain(flags.iter().flat_map(|&flag| fix_flag(flag))).collect())
            }
        };
        if program != Program::ArgoCd {
            words.extend(self.kubeconfig.iter().map(|path| format!("--kubeconfig={path}")));
            let flag = if program == Program::Helm { "--kube-context" } else { "--context" };
            words.extend(self.context.iter().map(|name| format!("{flag}={name}")));
        }
        words.iter().fold(<&str>::from(program).into(), |line, word| match word.split_once('=') {
            // Past the first word, `=` means nothing to a shell.
            Some((key, value)) if text::shell(key) == key => format!("{line} {key}={}", text::shell(value)),
            _ => format!("{line} {}", text::shell(word)),
        })
    }
}

pub(super) fn fix_flag(flag: FixFlag) -> Vec<String> {
    let name = match flag {
        FixFlag::Retarget => "--retarget",
        FixFlag::IgnoreNearMisses => "--ignore-near-misses",
        FixFlag::Unblock => "--unblock",
        FixFlag::DropConversion => "--drop-conversion",
        FixFlag::Grace(grace) if grace.as_secs() == 0 => return vec!["--grace".into(), "0".into()],
        FixFlag::Grace(grace) => return vec!["--grace".into(), format!("{}s", grace.as_secs())],
    };
    vec![name.into()]
}

#[test]
fn helm_gets_the_context_by_its_own_flag() {
    let shell = Shell { kubeconfig: None, context: Some("prod".into()) };
    assert_eq!(shell.line(&Program::Helm.with(&["history", "gate"])), "helm history gate --kube-context=prod");
}

#[test]
fn every_argument_stays_one_word() {
    let arguments = ["a; b", "--x=$(y) z", "=w", "$v=1", ""];
    let line = Shell::default().line(&Program::ArgoCd.with(&arguments));
    assert_eq!(line, "argocd 'a; b' --x='$(y) z' '=w' '$v=1' ''");
}
