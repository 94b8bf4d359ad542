//! Models given as rules: building and solving them, and their files.

mod file;
mod policy;

pub use file::{from_npz, read, to_npz, write};
pub use policy::read_policy;
pub use valiter_rules::*;

/// The `name` of a result's own column, which gives way to a variable's.
pub(crate) fn unused(rules: &Rules, name: &str) -> String {
    match rules.states().0.iter().chain(rules.actions().0).any(|variable| variable.name == name) {
        true => unused(rules, &format!("{name}_")),
        false => name.into(),
    }
}
