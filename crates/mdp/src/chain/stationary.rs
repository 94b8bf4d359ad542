//! The stationary distribution of one recurrent class.

use super::flow;
use crate::engine::{Derived, Problem, Run};
use crate::model::Rows;
use crate::{Result, graph, memory};

/// The share of time in each of the `states`. `places` is scratch, with an entry for every state.
pub fn of_class(
    process: &Derived,
    states: &[u32],
    places: &mut [u32],
    run: &mut Run,
) -> Result<Vec<f64>> {
    if states.len() == 1 {
        return Ok(vec![1.0]);
    }
    let mut restricted = |source: &Derived, states: &[u32]| {
        states.iter().zip(0..).for_each(|(&state, place)| places[state as usize] = place);
        Derived::of_states(Problem::new(&source.rows, &source.rewards, 1.0), states, places, |_| {
            true
        })
    };
    let part = (states.len() < process.rows.states()).then(|| restricted(process, states));
    let class = part.as_ref().unwrap_or(process);
    if let Some(shares) = by_sweeps(&class.rows, run)? {
        return Ok(shares);
    }
    if !graph::is_scattered(&class.rows) {
        return by_equations(&class.rows, run);
    }
    let order = graph::breadth_first_order(&class.rows);
    let mut shares = vec![0.0; order.len()];
    let found = by_equations(&restricted(class, &order).rows, run)?;
    order.iter().zip(found).for_each(|(&state, share)| shares[state as usize] = share);
    Ok(shares)
}

fn normalize(shares: &mut [f64]) {
    let total: f64 = shares.iter().sum();
    shares.iter_mut().for_each(|share| *share = (*share / total).max(0.0));
}

/// Follows a large chain from the uniform distribution, for as long as it settles fast.
fn by_sweeps(rows: &Rows, run: &mut Run) -> Result<Option<Vec<f64>>> {
    let states = rows.states();
    if Band::of(rows).is_cheap(rows) {
        return Ok(None);
    }
    let (mut shares, mut next) = (vec![1.0 / states as f64; states], vec![0.0; states]);
    let mut changes = [f64::INFINITY; 2];
    loop {
        next.fill(0.0);
        for (state, &share) in shares.iter().enumerate() {
            rows.entries(state).for_each(|(to, probability)| next[to] += share * probability);
        }
        let change: f64 = shares.iter().zip(&next).map(|(old, new)| (new - old).abs()).sum();
        std::mem::swap(&mut shares, &mut next);
        run.worked(rows.probabilities.len())?;
        if change < 1e-13 {
            normalize(&mut shares);
            return Ok(Some(shares));
        }
        if change > 0.6 * changes[0] {
            return Ok(None);
        }
        changes = [changes[1], change];
    }
}

fn by_equations(rows: &Rows, run: &mut Run) -> Result<Vec<f64>> {
    let band = Band::of(rows);
    if band.is_cheap(rows) {
        return band.eliminate(rows, run);
    }
    // Inverse iteration: the leak makes the equations regular, and each round undoes its effect.
    const LEAK: f64 = 1.0 / (1_u64 << 40) as f64;
    let inflows = flow::transposed(rows, |_| true);
    let mut shares = vec![1.0 / rows.states() as f64; rows.states()];
    shares.push(0.0);
    for _ in 0..8 {
        let source: Vec<f64> = shares[..rows.states()].iter().map(|share| share * LEAK).collect();
        flow::solve(&inflows, &source, 1.0 - LEAK, &mut shares, run)?;
        normalize(&mut shares);
        let imbalance = |state| (inflows.expect(state, &shares) - shares[state]).abs();
        if (0..rows.states()).map(imbalance).sum::<f64>() < 3.0 * LEAK {
            break;
        }
    }
    shares.pop();
    Ok(shares)
}

/// How far below and above the diagonal the transitions lie.
struct Band {
    below: usize,
    above: usize,
}

impl Band {
    fn of(rows: &Rows) -> Self {
        let (mut below, mut above) = (0, 0);
        for state in 0..rows.end() {
            for &next in rows.row(state as usize).0 {
                below = below.max(state.saturating_sub(next));
                above = above.max(next.saturating_sub(state));
            }
        }
        Self { below: below as usize, above: above as usize }
    }

    fn is_cheap(&self, rows: &Rows) -> bool {
        let (states, entries) = (rows.states(), rows.probabilities.len());
        let work = states as f64 * self.below as f64 * self.above as f64;
        let room = states * (self.below + self.above + 1);
        work <= 3e6 + 200.0 * entries as f64 && room <= 1_000_000 + 8 * entries
    }

    /// Grassmann, Taksar and Heyman's elimination. It never subtracts, so even the smallest
    /// share is right to nearly every digit.
    fn eliminate(&self, rows: &Rows, run: &mut Run) -> Result<Vec<f64>> {
        let (&Self { below, above }, states) = (self, rows.states());
        let at = |from: usize, to: usize| from * (below + above) + below + to;
        let mut band = memory::zeros::<f64>(states * (below + above + 1));
        for state in 0..states {
            rows.entries(state)
                .for_each(|(next, probability)| band[at(state, next)] += probability);
        }
        // Each state in turn is cut out, and those that led to it go straight to where it leads.
        for state in (1..states).rev() {
            let first = state.saturating_sub(below);
            let (earlier, own) = band.split_at_mut(at(state, first));
            let exits = &own[..state - first];
            let leaves = exits.iter().sum::<f64>().max(1e-200);
            for from in state.saturating_sub(above)..state {
                let share = earlier[at(from, state)] / leaves;
                earlier[at(from, state)] = share;
                let detours = earlier[at(from, first)..].iter_mut().zip(exits);
                detours.for_each(|(entry, exit)| *entry += share * exit);
            }
            run.worked(below * above)?;
        }
        // The shares can span more than the range of a float, so they are kept as mantissa and scale.
        let (mut shares, mut scales) = (vec![1.0; states], vec![0_i32; states]);
        for state in 1..states {
            let sources = state.saturating_sub(above)..state;
            let inflow = |from: usize| (shares[from] * band[at(from, state)], scales[from]);
            let inflows = sources.map(inflow).filter(|&(flow, _)| flow > 0.0);
            let scale = inflows.clone().map(|(_, scale)| scale).max().unwrap_or(0);
            let share: f64 = inflows.map(|(flow, own)| rescaled(flow, own - scale)).sum();
            let shift = i32::from(share > SCALE) - i32::from(share < 1.0 / SCALE);
            (shares[state], scales[state]) = (rescaled(share, -shift), scale + shift);
        }
        let top = scales.iter().copied().max().unwrap_or(0);
        shares.iter_mut().zip(scales).for_each(|(share, own)| *share = rescaled(*share, own - top));
        normalize(&mut shares);
        Ok(shares)
    }
}

const SCALE: f64 = (1_u128 << 127) as f64;

#[inline]
fn rescaled(number: f64, scales: i32) -> f64 {
    if scales == 0 { number } else { number * SCALE.powi(scales) }
}
