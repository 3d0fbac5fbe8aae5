//! Changes that would break the webhook of the healthy install, which works by now.

use lab::wait_until;

use super::stage::{Stage, printed};

pub fn working_webhook(stage: &Stage) {
    stage.title("A webhook that works: see what would break it");
    let impact = stage
        .show_in_picture("Another webhook works. What would a drain of its node break?", "undangle impact worker-1");
    printed(impact.exits(1), "creating any Job");

    let typo = "kubectl -n labeller set selector service/labeller app=labeler";
    wait_until("undangle to watch the webhook's Service", || match stage.run(&format!("{typo} --dry-run=server")) {
        output if output.stdout.contains("breaks-reference") => Ok(()),
        output => Err(output),
    });
    let change = stage.show_in_picture("A typo in the selector of that webhook's Service.", typo);
    printed(change.success(), "breaks-reference");
    stage.run("kubectl delete mutatingwebhookconfiguration labeller").success();
}
