//! A square matrix in compressed sparse rows, whose room serves one matrix after another.

#[derive(Default)]
pub struct Csr {
    pub rows: usize,
    pub starts: Vec<u32>,
    pub columns: Vec<u32>,
    pub weights: Vec<f64>,
}

impl Csr {
    /// Empties it, and makes room for so many rows and entries.
    pub fn reset(&mut self, rows: usize, entries: usize) {
        fn fit<T: bytemuck::Zeroable>(vector: &mut Vec<T>, len: usize) {
            if vector.len() < len {
                *vector = crate::memory::zeros(len + len / 8);
            }
        }
        self.rows = rows;
        fit(&mut self.starts, rows + 1);
        fit(&mut self.columns, entries + 1);
        fit(&mut self.weights, entries + 1);
    }

    /// Ends `row` at `end`, or with zeros in `column` once it has `least` entries.
    #[inline(always)]
    pub fn close(&mut self, row: usize, end: usize, least: usize, column: usize) {
        for spare in end..end + least {
            (self.columns[spare], self.weights[spare]) = (column as u32, 0.0);
        }
        self.starts[row + 1] = (end as u32).max(self.starts[row] + least as u32);
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let entries = self.starts[row] as usize..self.starts[row + 1] as usize;
        let columns = self.columns[entries.clone()].iter().map(|&column| column as usize);
        columns.zip(self.weights[entries].iter().copied())
    }

    /// `start` plus `row` times `vector`.
    #[inline(always)]
    pub fn add_row(&self, row: usize, start: f64, vector: &[f64]) -> f64 {
        self.row(row).fold(start, |sum, (column, weight)| sum + weight * vector[column])
    }
}
