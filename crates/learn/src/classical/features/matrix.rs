//! The user's own features, as one row for each state.

use std::ops::Range;
use std::sync::Arc;

use valiter_env::{Legal, Space};

use super::{FeatureMap, Features};

/// A sparse matrix with one row for each state.
#[derive(Clone, Debug, PartialEq)]
pub struct SparseRows {
    pattern: Legal,
    values: Vec<f64>,
    width: usize,
}

impl SparseRows {
    /// The matrix with `values` at the places in `pattern`. Gives `None` unless there is one finite
    /// value for each place.
    pub fn new(pattern: Legal, values: Vec<f64>, width: usize) -> Option<Self> {
        let fits = values.len() == pattern.actions().len() && values.iter().all(|v| v.is_finite());
        fits.then_some(Self { pattern, values, width })
    }

    /// The matrix with these rows, each listing finite values by ascending column. Zeros are dropped.
    pub fn from_rows<R>(rows: impl IntoIterator<Item = R>, width: usize) -> Option<Self>
    where
        R: IntoIterator<Item = (usize, f64)>,
    {
        let (mut first, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in rows {
            for (column, value) in row.into_iter().filter(|&(_, value)| value != 0.0) {
                columns.push(column.try_into().ok()?);
                values.push(value);
            }
            first.push(columns.len().try_into().ok()?);
        }
        Self::new(Legal::new(first, columns, width)?, values, width)
    }

    /// Which columns each row has.
    pub fn pattern(&self) -> &Legal {
        &self.pattern
    }

    /// The values, row after row.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The columns and values of one row.
    #[inline]
    pub fn row(&self, state: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.entries(self.pattern.pairs(state))
    }

    #[inline]
    fn entries(&self, places: Range<usize>) -> impl Iterator<Item = (usize, f64)> + Clone {
        let columns = self.pattern.actions()[places.clone()].iter().map(|&column| column as usize);
        columns.zip(self.values[places].iter().copied())
    }
}

/// Features listed for each state of a finite space.
#[derive(Clone, Debug)]
pub struct Matrix {
    space: Space,
    rows: Arc<SparseRows>,
}

impl Matrix {
    /// The features with one of `rows` for each member of `space`. The error says what is wrong.
    pub fn new(space: &Space, rows: SparseRows) -> Result<Self, String> {
        let found = rows.pattern.states();
        match space.count() {
            Some(states) if states == found => Ok(Self { space: space.clone(), rows: rows.into() }),
            Some(states) => Err(format!("features were given for {found} states, not {states}")),
            None => Err(format!(
                "features can be listed by state only for discrete observations, not for {space}; \
                 use features = \"tiles\" or \"fourier\""
            )),
        }
    }

    /// The features of each state.
    pub fn rows(&self) -> &SparseRows {
        &self.rows
    }
}

impl From<Matrix> for Features {
    fn from(matrix: Matrix) -> Self {
        Self::Matrix(matrix)
    }
}

impl FeatureMap for Matrix {
    /// Where the state's row lies.
    type Code = Range<usize>;

    fn count(&self) -> usize {
        self.rows.width
    }

    fn share_of_constant(&self, _: usize) -> f64 {
        1.0
    }

    fn code(&self) -> Self::Code {
        0..0
    }

    #[inline]
    fn encode(&self, observation: &[f32], code: &mut Self::Code) {
        *code = self.rows.pattern.pairs(self.space.index(observation));
    }

    #[inline(always)]
    fn active(&self, code: &Self::Code, mut visit: impl FnMut(usize, f64)) {
        self.rows.entries(code.clone()).for_each(|(feature, value)| visit(feature, value));
    }
}
