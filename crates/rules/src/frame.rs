//! Running the graph over a batch: one column of values for each node.

use crate::program::{PLAIN_MISS, Program, possible};
use crate::variable::{Locator, even_position};
use crate::{Id, Node, Op, Space, vectorized};

/// About so many rows make a batch whose columns stay in the cache.
pub const BATCH: usize = 1024;

pub struct Frame<'a> {
    program: &'a Program,
    columns: Vec<Vec<f64>>,
    pub len: usize,
    spare: Vec<f64>,
}

impl<'a> Frame<'a> {
    pub fn new(program: &'a Program) -> Self {
        let columns = vec![Vec::new(); program.nodes.len()];
        Self { program, columns, len: 0, spare: Vec::new() }
    }

    /// The values of a node that has been set, computed or [spread](Self::spread).
    pub fn column(&self, id: Id) -> &[f64] {
        &self.columns[id][..self.len]
    }

    /// Room for the values of a node.
    pub fn column_mut(&mut self, id: Id) -> &mut [f64] {
        if self.columns[id].len() < self.len {
            self.columns[id].resize(self.len, self.program.uniform[id]);
        }
        &mut self.columns[id][..self.len]
    }

    /// Gives each of `nodes` that is uniform a column of its one value.
    pub fn spread(&mut self, nodes: impl IntoIterator<Item = Id>) {
        nodes.into_iter().for_each(|id| _ = self.column_mut(id));
    }

    /// Sets the variables of `space` from the number of each row's combination, which is used up.
    pub fn decode(&mut self, space: Space, numbers: &mut [f64]) {
        for variable in space.0.iter().rev() {
            let (len, column) = (variable.domain.len() as f64, self.column_mut(variable.node));
            let (first, step) = variable.domain.spacing().unwrap_or((0.0, 1.0));
            vectorized(
                #[inline(always)]
                || {
                    for (value, number) in column.iter_mut().zip(&mut *numbers) {
                        let rest = ((*number + 0.5) * len.recip()).floor();
                        (*value, *number) = (first + step * (*number - rest * len), rest);
                    }
                },
            );
            if variable.domain.spacing().is_none() {
                column.iter_mut().for_each(|it| *it = variable.domain.number(*it as usize));
            }
        }
    }

    /// Computes `nodes`, none of which is a variable or a draw, in order.
    pub fn compute(&mut self, nodes: &[Id]) {
        for &id in nodes {
            let Node(op, operands) = &self.program.nodes[id];
            self.spread(operands.iter().copied().chain([id]));
            let mut column = std::mem::take(&mut self.columns[id]);
            self.program.apply(*op, &|at| self.column(operands[at]), &mut column[..self.len]);
            self.columns[id] = column;
        }
    }

    /// Goes on with the listed `rows`. Only the `carried` nodes stay valid.
    pub fn select(&mut self, rows: &[u32], carried: &[Id]) {
        for &id in carried {
            let column = &mut self.columns[id];
            self.spare.clear();
            self.spare.extend(rows.iter().map(|&row| column[row as usize]));
            std::mem::swap(column, &mut self.spare);
        }
        self.len = rows.len();
    }

    /// Replaces each row by one for each outcome of the draw `id`. Sets where the outcomes of each
    /// old row end, and the chance of each new one.
    pub fn draw(&mut self, id: Id, carried: &[Id], ends: &mut Vec<u32>, chances: &mut Vec<f64>) {
        let Node(op, operands) = &self.program.nodes[id];
        self.spread(operands.iter().copied());
        let mut outcomes = std::mem::take(&mut self.columns[id]);
        outcomes.clear();
        ends.clear();
        chances.clear();
        if let (Op::Draw(table), []) = (*op, &operands[..]) {
            let possible = &self.program.chances[table].outcomes;
            let len = self.len * possible.len();
            ends.extend((1..=self.len).map(|rows| (rows * possible.len()) as u32));
            outcomes.extend(possible.iter().map(|it| it.0));
            chances.extend(possible.iter().map(|it| it.1));
            for column in [&mut outcomes, chances] {
                while column.len() < len {
                    column.extend_from_within(..column.len().min(len - column.len()));
                }
                column.truncate(len);
            }
        } else if let Op::Draw(table) = *op {
            for row in self.rows_of(table, operands) {
                let possible = self.program.chances[table].row(row);
                outcomes.extend(possible.iter().map(|it| it.0));
                chances.extend(possible.iter().map(|it| it.1));
                ends.push(outcomes.len() as u32);
            }
        } else {
            let columns: Vec<&[f64]> = operands.iter().map(|&id| self.column(id)).collect();
            let done = draw_plainly(&columns, &mut outcomes, chances, ends);
            let mut row = vec![0.0; columns.len()];
            for parent in done..self.len {
                row.iter_mut().zip(&columns).for_each(|(chance, column)| *chance = column[parent]);
                possible(&mut row, |outcome, chance| {
                    outcomes.push(outcome);
                    chances.push(chance);
                });
                ends.push(outcomes.len() as u32);
            }
        }
        (self.len, self.columns[id]) = (outcomes.len(), outcomes);
        for &id in carried {
            repeat_rows(&mut self.columns[id], ends, &mut self.spare);
        }
    }

    /// The row of `table` that the `indices` pick for each row of the frame, or NaN.
    fn rows_of(&self, table: usize, indices: &[Id]) -> Vec<f64> {
        let shape = &self.program.rules.definition().tables[table].shape;
        let mut rows = vec![0.0; self.len];
        places(&shape[..indices.len()], |at| self.column(indices[at]), &mut rows);
        rows
    }
}

/// What [`possible`] gives for each row of `columns`, with no branch, unless some row needs a closer
/// look. Returns the rows that are done: all or none.
fn draw_plainly(
    columns: &[&[f64]],
    outcomes: &mut Vec<f64>,
    chances: &mut Vec<f64>,
    ends: &mut Vec<u32>,
) -> usize {
    let (mut sums, mut is_plain) = (vec![0.0; columns[0].len()], true);
    for column in columns {
        for (sum, &chance) in sums.iter_mut().zip(*column) {
            (*sum, is_plain) = (*sum + chance, is_plain & (chance >= 0.0));
        }
    }
    if !sums.iter().fold(is_plain, |all, sum| all & ((sum - 1.0).abs() < PLAIN_MISS)) {
        return 0;
    }
    outcomes.resize(sums.len() * columns.len(), 0.0);
    chances.resize(outcomes.len(), 0.0);
    let (places, mut end) = ((&mut outcomes[..], &mut chances[..]), 0);
    ends.extend(sums.iter().enumerate().map(|(row, sum)| {
        for (outcome, column) in (0_i32..).zip(columns) {
            (places.0[end], places.1[end]) = (outcome.into(), column[row] / sum);
            end += usize::from(column[row] > 0.0);
        }
        end as u32
    }));
    outcomes.truncate(end);
    chances.truncate(end);
    sums.len()
}

/// Repeats each entry of `column` up to its place among `ends`. A few spare entries follow.
pub fn repeat_rows(column: &mut Vec<f64>, ends: &[u32], spare: &mut Vec<f64>) {
    const VECTOR: usize = 8;
    spare.resize(spare.len().max(ends.last().map_or(0, |&end| end as usize) + VECTOR), 0.0);
    let (values, repeated) = (&column[..], &mut spare[..]);
    vectorized(
        #[inline(always)]
        || {
            let mut start = 0;
            for (&value, &end) in values.iter().zip(ends) {
                // What a vector writes beyond its row, the next row overwrites.
                while start < end as usize {
                    repeated[start..start + VECTOR].copy_from_slice(&[value; VECTOR]);
                    start += VECTOR;
                }
                start = end as usize;
            }
        },
    );
    std::mem::swap(column, spare);
}

/// Where the `indices` lead in a table of this `shape`, or NaN if they lie outside it.
#[inline(always)]
pub fn places<'a>(shape: &[usize], indices: impl Fn(usize) -> &'a [f64], out: &mut [f64]) {
    out.fill(0.0);
    for (axis, &len) in shape.iter().enumerate() {
        for (place, &index) in out.iter_mut().zip(indices(axis)) {
            let fits = (index >= 0.0) & (index < len as f64) & (index == index.floor());
            *place = if fits { *place * len as f64 + index } else { f64::NAN };
        }
    }
}

/// Python's `divmod`.
#[inline(always)]
fn divmod(a: f64, b: f64) -> (f64, f64) {
    let guess = (a / b).floor();
    // The division may have rounded up to a whole number, which leaves a rest of the wrong sign.
    let quotient = if (-guess).mul_add(b, a) * b.signum() < 0.0 { guess - 1.0 } else { guess };
    let is_exact = (a.abs() < (1_u64 << 53) as f64) & (quotient.abs() < (1_u64 << 53) as f64);
    if is_exact { (quotient, (-quotient).mul_add(b, a)) } else { (f64::NAN, f64::NAN) }
}

impl Program {
    /// Applies `op`, which is no variable and no draw, to the column of each operand.
    #[inline(never)]
    pub fn apply<'a>(&self, op: Op, operands: &dyn Fn(usize) -> &'a [f64], out: &mut [f64]) {
        vectorized(
            #[inline(always)]
            || self.operate(op, operands, out),
        )
    }

    /// The same inside the caller, where columns of one number take no loops.
    #[inline(always)]
    pub fn operate<'a>(&self, op: Op, operands: impl Fn(usize) -> &'a [f64], out: &mut [f64]) {
        macro_rules! each {
            (|$a:ident| $value:expr) => {
                for (out, &$a) in out.iter_mut().zip(operands(0)) {
                    *out = $value;
                }
            };
            (|$a:ident, $b:ident| $value:expr) => {
                for ((out, &$a), &$b) in out.iter_mut().zip(operands(0)).zip(operands(1)) {
                    *out = $value;
                }
            };
        }
        #[inline(always)]
        fn known(a: f64, b: f64, value: impl Into<f64>) -> f64 {
            if a.is_nan() | b.is_nan() { f64::NAN } else { value.into() }
        }
        // Whole numbers have no −0, so adding 0 drops the sign wherever it would show.
        match op {
            Op::Constant(number) => out.fill(number),
            Op::Stage => out.fill(self.stage as f64),
            Op::Variable | Op::Draw(_) | Op::DrawAmong | Op::Uniform | Op::Normal => {
                unreachable!("these are set")
            }
            Op::Lookup(table) => {
                let table = &self.rules.definition().tables[table];
                places(&table.shape, operands, out);
                for place in out.iter_mut().filter(|place| !place.is_nan()) {
                    *place = table.values[*place as usize];
                }
            }
            Op::Where => {
                let branches = operands(1).iter().zip(operands(2));
                for ((out, &test), (&yes, &no)) in out.iter_mut().zip(operands(0)).zip(branches) {
                    *out = known(test, test, if test == 0.0 { no } else { yes });
                }
            }
            Op::Add => each!(|a, b| a + b),
            Op::Subtract => each!(|a, b| a - b),
            Op::Multiply => each!(|a, b| a * b),
            Op::Divide => each!(|a, b| a / (b + 0.0)),
            Op::FloorDivide => each!(|a, b| divmod(a, b).0),
            Op::Remainder => each!(|a, b| divmod(a, b).1),
            Op::Power => each!(|a, b| known(a, b, (a + 0.0).powf(b))),
            Op::Minimum => each!(|a, b| known(a, b, if a < b { a } else { b })),
            Op::Maximum => each!(|a, b| known(a, b, if a > b { a } else { b })),
            Op::Arctan2 => each!(|a, b| (a + 0.0).atan2(b + 0.0)),
            Op::Less => each!(|a, b| known(a, b, a < b)),
            Op::LessEqual => each!(|a, b| known(a, b, a <= b)),
            Op::Equal => each!(|a, b| known(a, b, a == b)),
            Op::And => each!(|a, b| if (a == 0.0) | (b == 0.0) { 0.0 } else { known(a, b, 1) }),
            Op::Or => {
                each!(|a, b| if (a.abs() > 0.0) | (b.abs() > 0.0) { 1.0 } else { known(a, b, 0) })
            }
            Op::Not => each!(|a| known(a, a, a == 0.0)),
            Op::Isnan => each!(|a| a.is_nan().into()),
            Op::Negative => each!(|a| -a),
            Op::Absolute => each!(|a| a.abs()),
            Op::Floor => each!(|a| a.floor()),
            Op::Ceil => each!(|a| a.ceil()),
            Op::Rint => each!(|a| a.round_ties_even()),
            Op::Trunc => each!(|a| a.trunc()),
            Op::Sqrt => each!(|a| a.sqrt()),
            Op::Exp => each!(|a| a.exp()),
            Op::Expm1 => each!(|a| a.exp_m1()),
            Op::Log => each!(|a| a.ln()),
            Op::Log2 => each!(|a| a.log2()),
            Op::Log10 => each!(|a| a.log10()),
            Op::Log1p => each!(|a| a.ln_1p()),
            Op::Sin => each!(|a| a.sin()),
            Op::Cos => each!(|a| a.cos()),
            Op::Tan => each!(|a| a.tan()),
            Op::Tanh => each!(|a| a.tanh()),
            Op::Position(variable) => match self.locators[variable] {
                Locator::Even { first, step, len } => {
                    each!(|a| even_position(a, first, step, len))
                }
                ref locator => each!(|a| locator.position(a)),
            },
            Op::Cell(variable) => each!(|a| self.locators[variable].cell(a)),
            Op::Share(variable) => each!(|a, b| self.locators[variable].share(a, b)),
        }
    }
}
