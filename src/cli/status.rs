use super::Outcome;
use super::options::{ContextArgs, Format};
use super::several::ask_each;
use crate::cluster::Api;
use crate::guard::Install;
use crate::guard::status::Status;

/// Test that the undangle installed in the cluster works, and show its mode and certificate
///
/// undangle checks writes in two places: its admission webhook ("Webhook gate") checks CRDs and APIServices, and its
/// ValidatingAdmissionPolicy ("Policy gate") checks webhook configurations against an index of Services. This command
/// tests each with a dry-run patch, so it needs permission to patch undangle's Service and the
/// ValidatingWebhookConfiguration NAME-fence. It exits with 1 if either does not work or cannot be tested, or if it
/// finds another problem, such as a missing object or Events that cannot be written.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  undangle status -o json")]
pub struct Args {
    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    install: Install,

    #[command(flatten)]
    clusters: ContextArgs,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let read = async |api: &Api| Status::read(api, &self.install).await;
        ask_each(&self.clusters, self.output, read, |status| Outcome::findings_if(!status.healthy))
    }
}
