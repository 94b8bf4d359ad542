//! The best mix of a few policies under limits: a linear programme with one row for each limit, and
//! one that makes the shares sum to 1. It is solved by the revised simplex method.

use faer::Mat;
use faer::linalg::solvers::Solve;

/// A sum below this share of its terms is taken for rounding.
const NOISE: f64 = 1e-13;

pub struct Mixes {
    /// The limits, and 1.
    targets: Vec<f64>,
    /// Each with what it earns: first what is left of each limit, then what exceeds each, and then
    /// the policies.
    columns: Vec<(Vec<f64>, f64)>,
    basis: Vec<usize>,
    inverse: Mat<f64>,
}

impl Mixes {
    /// Starts from one policy, which has these `uses` of the `limits` and `earns` so much.
    pub fn new(limits: &[f64], uses: &[f64], earns: f64) -> Self {
        let count = limits.len();
        let unit = |row: usize, entry: f64| (0..=count).map(move |at| f64::from(at == row) * entry);
        // An excess is measured in shares of its limit, so that no limit's unit matters.
        let excess = |row: usize| -Some(limits[row].abs()).filter(|&it| it > 0.0).unwrap_or(1.0);
        let left = (0..count).map(|row| (unit(row, 1.0).collect(), 0.0));
        let over = (0..count).map(|row| (unit(row, excess(row)).collect(), 0.0));
        let basis = (0..count).map(|row| if uses[row] > limits[row] { count + row } else { row });
        let mut mixes = Self {
            targets: [limits, &[1.0]].concat(),
            columns: left.chain(over).collect(),
            basis: basis.chain([2 * count]).collect(),
            inverse: Mat::new(),
        };
        mixes.add(uses, earns);
        mixes
    }

    /// Takes in one more policy, and finds the best mix. Returns whether that has changed.
    pub fn add(&mut self, uses: &[f64], earns: f64) -> bool {
        self.columns.push(([uses, &[1.0]].concat(), earns));
        let (size, before) = (self.targets.len(), self.basis.clone());
        // Bland's rule cannot cycle but for rounding.
        for _ in 0..50 * self.columns.len() {
            let basis = Mat::from_fn(size, size, |row, at| self.columns[self.basis[at]].0[row]);
            self.inverse = basis.partial_piv_lu().solve(Mat::<f64>::identity(size, size));
            let (prices, amounts) = (self.prices(), self.amounts(&self.targets));
            let gains = |&column: &usize| {
                let terms = prices.iter().zip(&self.columns[column].0).map(|(y, entry)| -y * entry);
                let is_barred = self.is_excess(column) && self.is_feasible();
                !is_barred
                    && !self.basis.contains(&column)
                    && sum(terms.chain([self.earns(column)])) > 0.0
            };
            let Some(entering) = (0..self.columns.len()).find(gains) else { break };
            let steps = self.amounts(&self.columns[entering].0);
            let room = |&at: &usize| amounts[at].max(0.0) / steps[at];
            let limiting = (0..size).filter(|&at| steps[at] > 0.0);
            let Some(leaving) = limiting.min_by(|a, b| room(a).total_cmp(&room(b))) else { break };
            self.basis[leaving] = entering;
        }
        self.basis != before
    }

    fn is_excess(&self, column: usize) -> bool {
        (1..2).contains(&(column / (self.targets.len() - 1)))
    }

    /// Whether the mix keeps the limits. Until it does, only their excess counts.
    pub fn is_feasible(&self) -> bool {
        !self.basis.iter().any(|&column| self.is_excess(column))
    }

    fn earns(&self, column: usize) -> f64 {
        if self.is_feasible() { self.columns[column].1 } else { -f64::from(self.is_excess(column)) }
    }

    /// What one more unit of each row would earn.
    pub fn prices(&self) -> Vec<f64> {
        let earned = |row| {
            (0..).zip(&self.basis).map(move |(at, &it)| self.earns(it) * self.inverse[(at, row)])
        };
        (0..self.targets.len()).map(|row| sum(earned(row))).collect()
    }

    /// How far each price can move if what each policy in the mix earns moves by 1.
    pub fn leverage(&self, row: usize) -> f64 {
        let policies = (0..).zip(&self.basis).filter(|it| *it.1 >= self.first_policy());
        policies.map(|(at, _)| self.inverse[(at, row)].abs()).sum()
    }

    fn first_policy(&self) -> usize {
        2 * (self.targets.len() - 1)
    }

    fn amounts(&self, targets: &[f64]) -> Vec<f64> {
        let terms = |at| (0..).zip(targets).map(move |(row, it)| self.inverse[(at, row)] * it);
        (0..targets.len()).map(|at| sum(terms(at))).collect()
    }

    /// The policies in the mix, by the order of their arrival, each with its share under `limits`
    /// that are near the given ones.
    pub fn shares(&self, limits: &[f64]) -> Vec<(usize, f64)> {
        let amounts = self.basis.iter().zip(self.amounts(&[limits, &[1.0]].concat()));
        let taken =
            amounts.filter(|(column, share)| **column >= self.first_policy() && *share > 0.0);
        taken.map(|(column, share)| (column - self.first_policy(), share)).collect()
    }
}

fn sum(terms: impl Iterator<Item = f64>) -> f64 {
    let (sum, size) =
        terms.fold((0.0, 0.0), |(sum, size), term: f64| (sum + term, size + term.abs()));
    if f64::abs(sum) > NOISE * size { sum } else { 0.0 }
}
