//! Models given as rules: building and solving them, and their files.

mod file;
mod policy;

pub use file::{from_npz, read, to_npz, write};
pub use policy::read_policy;
pub use valiter_rules::*;
