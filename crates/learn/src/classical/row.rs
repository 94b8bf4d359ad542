//! What the rules ask of one row of estimates, over its legal columns. `None` means all of them.

use valiter_env::Random;

use crate::greedy;

/// Runs `$body` with `$columns` bound to the legal columns, compiled once with a list and once without.
macro_rules! over_legal {
    ($row:expr, $legal:expr, |$columns:ident| $body:expr) => {
        match $legal {
            None | Some([]) => {
                let $columns = 0..$row.len();
                $body
            }
            Some(legal) => {
                let $columns = legal.iter().map(|&column| column as usize);
                $body
            }
        }
    };
}

/// Unlike `f64::max`, this is one instruction.
#[inline(always)]
pub fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// The largest estimate.
#[inline(always)]
pub fn largest(row: &[f64], legal: Option<&[u32]>) -> f64 {
    over_legal!(row, legal, |columns| columns.map(|at| row[at]).fold(f64::NEG_INFINITY, larger))
}

/// The mean estimate.
#[inline(always)]
pub fn mean(row: &[f64], legal: Option<&[u32]>) -> f64 {
    over_legal!(row, legal, |columns| {
        (columns.len() as f64).recip() * columns.map(|at| row[at]).sum::<f64>()
    })
}

/// Any column if it `explores`, else one of the best.
#[inline(never)]
pub fn pick(row: &[f64], legal: Option<&[u32]>, explores: bool, random: &mut Random) -> usize {
    over_legal!(row, legal, |columns| match explores {
        true => greedy::uniform(columns, random),
        false => greedy::any_best(row, columns, random),
    })
}
