//! Operators' installs under `enforce`, by Helm and by kubectl, into new and into old namespaces.

mod corpus;
mod install;
mod order;
mod orders;
mod outcome;
mod table;
mod target_cluster;
