//! Solved models as HTML pages, each of which needs nothing else.

#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod page;
mod plane;
mod sensitivity;
mod solved;
mod trace;

pub use page::check_path;
pub use plane::write_rules;
pub use sensitivity::write_sensitivity;
pub use solved::write_solution;
use valiter_core::{Error, Result, results};
