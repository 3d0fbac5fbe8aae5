//! Every command gives a reference the same state, and that state is what real requests meet.

mod cases;
mod grace;
mod matrix;
mod real_calls;
mod unverified;
