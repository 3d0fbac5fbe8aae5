//! What some tests need and the lab does not install.

use std::process::Command;

use clap::ValueEnum;
use lab::{Corpus, Image, Release};

/// The tests that have one are marked `#[ignore]`, with how to get it.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Need {
    Buildah,
    Corpus,
    History,
    Promtool,
}

impl Need {
    /// The need of a test that is marked `#[ignore]`, known by its module.
    pub fn of(test: &str) -> Option<Self> {
        test.split("::").find_map(|module| match module {
            "image" => Some(Self::Buildah),
            "corpus" => Some(Self::Corpus),
            "upgrade" => Some(Self::History),
            "monitoring" => Some(Self::Promtool),
            _ => None,
        })
    }

    pub fn is_met(self) -> bool {
        let runs = |program| Command::new(program).arg("--version").output().is_ok_and(|run| run.status.success());
        match self {
            Self::Buildah => Image::can_be_built() && runs("buildah"),
            Self::Corpus => Corpus::ALL.iter().all(|corpus| corpus.folder().is_some()),
            Self::History => Release::is_in_history(),
            Self::Promtool => runs("promtool"),
        }
    }
}
