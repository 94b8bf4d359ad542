//! What every use of valiter needs: its errors, a model from its name, and an answer as a file.

#![forbid(unsafe_code)]

mod error;
pub mod results;
pub mod rules;
pub mod source;
#[doc(hidden)]
pub mod synonyms;

pub use error::{Error, Result};
