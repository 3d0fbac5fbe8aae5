pub mod body;
mod connection;
pub mod listener;
