//! The output of `fix` and `restore`.

mod installers;
mod json;
mod plan;
mod restore;
mod results;
mod rows;

pub use json::json;
pub use plan::plan;
pub use restore::{Undoing, admitted, deleted_api_services, restore_json, restored};
pub use results::{event, outcome};
