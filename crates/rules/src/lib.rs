//! Markov decision processes given as rules: what happens to a few variables, given a decision and
//! some luck. They are solved with a proven bound, without building the transition matrix.
//!
//! ```
//! use valiter_mdp::Options;
//! use valiter_rules::{Builder, Domain, solve};
//!
//! let shop = Builder::new();
//! let stock = shop.state("stock", Domain::range(0..6));
//! let order = shop.action("order", Domain::range(0..6));
//! let wanted = shop.parameter("demand", &[3], &[0.25, 0.5, 0.25]).draw(&[]);
//! let left = (stock + order - wanted).max(0.0);
//! shop.next(stock, left);
//! shop.allow((stock + order).le(5.0));
//! shop.cost(left + (wanted - stock - order).max(0.0) * 9.0);
//! let best = solve(&shop.build()?, &Options::with_gamma(0.9))?;
//! assert_eq!(best.policy[..3], [2, 1, 0]);
//! # Ok::<(), valiter_mdp::Error>(())
//! ```
//!
//! | Module | Its job |
//! |---|---|
//! | `graph`, `variable`, `rules` | The model as data, and its validation |
//! | `program`, `frame` | The graph made ready to run, and run over batches |
//! | `outcomes`, `explain` | Every outcome of a state and an action; what is wrong with one |
//! | `stored`, `direct`, `factored` | The matrix; backups by enumeration; backups by structure |
//! | `solve` | The choice among those, and either kind of backup as an operator for the solvers |
//! | `simulate` | The rules as an environment, and policies followed through it |

/// Returns early with an [`Error::Input`](valiter_mdp::Error::Input).
macro_rules! refuse {
    ($($message:tt)*) => { return Err(valiter_mdp::Error::Input(format!($($message)*))) };
}

mod builder;
mod direct;
mod explain;
mod factored;
mod frame;
mod graph;
mod kernel;
mod numbering;
mod outcomes;
mod parts;
mod program;
mod rules;

mod simulate;
mod solve;
mod stored;
mod variable;

use valiter_parallel::vectorized;

pub use builder::{Builder, Expr, Operand, Parameter};
pub use graph::{Definition, Id, Node, Op, Table};
pub use rules::Rules;
pub use simulate::{Actor, Formula, Simulation, Simulator, View, simulate, tabulate};
pub use solve::{Backups, Stage, evaluate, solve, solve_by, solve_relative, solve_stages};
pub use variable::{Domain, Space, Value, Variable};
