//! The methods that drive the Bellman residual of a stored matrix down. They all maximise, and
//! prove nothing: each criterion turns the final residual into its own bound.
//!
//! `acyclic`, `modified`, `wavefront`, `krylov` and `textbook` do not know each other. Only
//! `planner` does.

mod action_elimination;
mod acyclic;
mod anderson;
mod bellman;
mod correction;
mod derived;
mod exact;
mod krylov;
pub mod linear;
mod modified;
mod planner;
mod rate;
mod reorder;
mod safeguards;
mod sliced_ell;
mod subproblem;
mod textbook;
mod wavefront;
mod wide;

pub use bellman::{Bellman, Mixture};
pub use derived::Derived;
pub use exact::Baseline;
pub use modified::StoredOperator;
pub use planner::converge;
pub use wide::{Sum, WideValues};
