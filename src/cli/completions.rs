use super::Outcome;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(undangle completions bash)")]
pub struct Args {
    /// The shell that will read the script
    shell: clap_complete::Shell,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        // The generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::command(), "undangle", &mut script);
        crate::render::print(&String::from_utf8(script)?)?;
        Ok(Outcome::Clean)
    }
}
