//! What a policy is worth, by Gaussian elimination on fractions. It shares no code with the solvers.

use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive, Zero};
use valiter_mdp::{Mdp, Policy};

pub type Exact = BigRational;

pub fn exact(number: f64) -> Exact {
    Exact::from_float(number).unwrap()
}

pub fn distance(number: f64, truth: &Exact) -> f64 {
    (exact(number) - truth).abs().to_f64().unwrap()
}

/// The total reward of one state under one policy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sum {
    Losing,
    Finite(Exact),
    Gaining,
}

/// The reward process of a policy. Its last state is the end, which like a terminal state loops
/// at reward 0. Every distribution is scaled to sum to exactly 1.
pub struct Process {
    pub matrix: Vec<Vec<Exact>>,
    pub rewards: Vec<Exact>,
    is_end: Vec<bool>,
}

impl Process {
    pub fn new(mdp: &Mdp, policy: &Policy) -> Self {
        let end = mdp.states().len();
        let is_end: Vec<bool> = (0..=end).map(|s| s == end || mdp.pairs(s).is_empty()).collect();
        let mut rewards = vec![Exact::zero(); end + 1];
        let mut matrix = vec![rewards.clone(); end + 1];
        for state in 0..=end {
            if is_end[state] {
                matrix[state][state] = Exact::one();
                continue;
            }
            let mass: Exact = mdp.pairs(state).map(|pair| exact(policy.weights()[pair])).sum();
            for pair in mdp.pairs(state) {
                let weight = exact(policy.weights()[pair]) / &mass;
                rewards[state] += &weight * exact(mdp.rewards()[pair]);
                let weight =
                    weight / mdp.outcomes(pair).map(|it| exact(it.probability)).sum::<Exact>();
                for outcome in mdp.outcomes(pair) {
                    let next = if outcome.terminated { end } else { outcome.next as usize };
                    matrix[state][next] += &weight * exact(outcome.probability);
                }
            }
        }
        Self { matrix, rewards, is_end }
    }

    /// The same chain with a reward of 1 in `state` alone.
    pub fn counting(&self, state: usize) -> Self {
        let rewards = (0..self.rewards.len()).map(|s| exact(f64::from(s == state))).collect();
        Self { matrix: self.matrix.clone(), rewards, is_end: self.is_end.clone() }
    }

    pub fn discounted(&self, gamma: &Exact) -> Vec<Exact> {
        let equation = |(state, row): (usize, &Vec<Exact>)| {
            let mut equation: Vec<Exact> = row.iter().map(|p| -(gamma * p)).collect();
            equation[state] += Exact::one();
            equation.push(self.rewards[state].clone());
            equation
        };
        eliminate(self.matrix.iter().enumerate().map(equation).collect())
    }

    /// `reach[s][t]`: whether `s` can lead to `t`, in any number of steps or none.
    pub fn reach(&self) -> Vec<Vec<bool>> {
        let size = self.rewards.len();
        let step = |s: usize| (0..size).map(|t| s == t || !self.matrix[s][t].is_zero()).collect();
        let mut reach: Vec<Vec<bool>> = (0..size).map(step).collect();
        for via in 0..size {
            let onward = reach[via].clone();
            for row in reach.iter_mut().filter(|row| row[via]) {
                row.iter_mut().zip(&onward).for_each(|(known, new)| *known |= new);
            }
        }
        reach
    }

    pub fn recurrent(&self) -> Vec<bool> {
        let reach = self.reach();
        (0..reach.len()).map(|s| (0..reach.len()).all(|t| !reach[s][t] || reach[t][s])).collect()
    }

    /// The gain g and the bias h, from (I − P)g = 0, g + (I − P)h = r and h + (I − P)w = 0.
    pub fn gain_and_bias(&self) -> (Vec<Exact>, Vec<Exact>) {
        let size = self.rewards.len();
        let equation = |index: usize| {
            let (block, state) = (index / size, index % size);
            let mut equation = vec![Exact::zero(); 3 * size + 1];
            (0..size).for_each(|next| equation[block * size + next] -= &self.matrix[state][next]);
            equation[index] += Exact::one();
            if block > 0 {
                equation[index - size] = Exact::one();
            }
            if block == 1 {
                equation[3 * size] = self.rewards[state].clone();
            }
            equation
        };
        let solution = eliminate((0..3 * size).map(equation).collect());
        (solution[..size].to_vec(), solution[size..2 * size].to_vec())
    }

    /// The total reward of each state, or `None` where it is undefined.
    pub fn total(&self) -> Vec<Option<Sum>> {
        let (reach, recurrent, (gain, bias)) =
            (self.reach(), self.recurrent(), self.gain_and_bias());
        let sum = |state: usize| {
            let busy = |&s: &usize| reach[state][s] && recurrent[s] && !self.rewards[s].is_zero();
            let gains: Vec<&Exact> = (0..gain.len()).filter(busy).map(|s| &gain[s]).collect();
            match () {
                () if gains.is_empty() => Some(Sum::Finite(bias[state].clone())),
                () if gains.iter().all(|gain| gain.is_positive()) => Some(Sum::Gaining),
                () if gains.iter().all(|gain| gain.is_negative()) => Some(Sum::Losing),
                () => None,
            }
        };
        (0..gain.len()).map(sum).collect()
    }

    /// Whether the process is sure to end from each state, if the `absorbing` ones count as ends.
    pub fn ends(&self, absorbing: impl Fn(usize) -> bool) -> Vec<bool> {
        let recurrent = self.recurrent();
        let traps = |s: usize| recurrent[s] && !self.is_end[s] && !absorbing(s);
        self.reach().iter().map(|row| (0..row.len()).all(|s| !(row[s] && traps(s)))).collect()
    }
}

/// A solution of consistent equations, with 0 for each unknown that they leave free.
fn eliminate(mut equations: Vec<Vec<Exact>>) -> Vec<Exact> {
    let size = equations.len();
    let mut pivots = Vec::new();
    for column in 0..size {
        let rank = pivots.len();
        let Some(found) = (rank..size).find(|&row| !equations[row][column].is_zero()) else {
            continue;
        };
        equations.swap(rank, found);
        let pivot: Vec<Exact> =
            equations[rank].iter().map(|a| a / &equations[rank][column]).collect();
        for equation in equations.iter_mut().filter(|equation| !equation[column].is_zero()) {
            let factor = equation[column].clone();
            let terms = equation.iter_mut().zip(&pivot).filter(|(_, b)| !b.is_zero());
            terms.for_each(|(a, b)| *a -= &factor * b);
        }
        equations[rank] = pivot;
        pivots.push(column);
    }
    let mut solution = vec![Exact::zero(); size];
    pivots.iter().zip(&equations).for_each(|(&column, row)| solution[column] = row[size].clone());
    solution
}
