//! What a check concludes: the finding, its grace period, its repair and the command to run.

mod command;
mod effect;
mod found;
mod grace;
mod key;
mod repair;
mod unchecked;

pub use command::{Command, FixFlag, Program};
pub use effect::with_failing_requests;
pub use found::{Detail, Finding, NonService, Part, Severity};
pub use grace::{Clock, Grace, WhenNew};
pub use key::{FindingKey, ReportLabel};
pub use repair::{Edit, Repair};
pub use unchecked::{Gap, Unchecked};
