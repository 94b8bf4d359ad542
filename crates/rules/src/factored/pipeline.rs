//! The expectation of a table, taken backwards through a circuit in a few passes.

use std::cmp::Reverse;

use valiter_mdp::{Result, Task, check_memory};

use super::index::{Axis, Layout};
use super::matrix::{Factor, Product};
use super::pass::{Pass, Sides, Tile};
use super::{SLACK, plan};

pub struct Pipeline {
    /// In the order in which they are applied, which is backwards in time.
    passes: Vec<Pass>,
    /// The results of the passes before the last go to each of these in turn.
    tables: [Vec<f64>; 2],
}

impl Pipeline {
    /// From a table after the `layers` to one before them, about so many times.
    pub fn new(
        layers: Vec<Factor>,
        sides: Sides,
        sizes: &[usize],
        uses: f64,
        task: &Task,
    ) -> Result<Self> {
        let mut layers = plan::order(layers, sizes);
        let (mut source, mut passes) = (sides.source.clone(), Vec::new());
        let actions = sides.actions.unwrap_or_default();
        for cut in plan::cut(&layers, source.axes(), sizes, uses).into_iter().rev() {
            let is_last = cut.start == 0;
            // Rows that differ only in a variable are the likeliest to share terms, so those come last.
            let rank =
                |axis: Axis| sides.target.iter().position(|&it| it == axis).map_or(0, |at| at + 1);
            let product = Product::of(layers.split_off(cut.start), sizes, &rank, task)?;
            let mut lanes = source.axes();
            lanes.retain(|axis| !product.outputs.contains(axis));
            // The last pass wants the actions side by side.
            lanes.sort_by_key(|axis| {
                (actions.iter().position(|it| it == axis), Reverse(source.stride(*axis)))
            });
            let own = [&product.inputs[..], &lanes].concat();
            let (target, actions) =
                if is_last { (sides.target, sides.actions) } else { (&own[..], None) };
            passes.push(Pass::new(
                &product,
                Sides { source: &source, target, actions },
                sizes,
                uses,
                task,
            )?);
            source = Layout::dense(target, sizes);
        }
        let earlier = &passes[..passes.len() - 1];
        let lens = [0, 1]
            .map(|turn| earlier.iter().skip(turn).step_by(2).map(Pass::len).max().unwrap_or(0));
        check_memory(8.0 * (lens[0] as f64 + lens[1] as f64), || {
            "a table of post-decision states".into()
        })?;
        Ok(Self { tables: lens.map(valiter_memory::zeros), passes })
    }

    /// The most roundings that one term of the result meets.
    pub fn roundings(&self) -> usize {
        self.passes.iter().map(|pass| pass.roundings).sum()
    }

    pub fn cost(&self) -> f64 {
        self.passes.iter().map(|pass| pass.cost).sum()
    }

    /// Room for the result, with [`SLACK`].
    pub fn room(&self) -> Result<Vec<f64>> {
        let len = self.passes.last().map_or(0, Pass::len);
        check_memory(8.0 * len as f64, || "a table of expectations".into())?;
        Ok(valiter_memory::zeros(len + SLACK))
    }

    pub fn store(&mut self, source: &[f64], target: &mut [f64], task: &Task) -> Result<()> {
        let (last, source) = self.advance(source, task)?;
        last.store(source, target, task)
    }

    /// See [`Pass::visit`].
    pub fn visit<R: Send>(
        &mut self,
        source: &[f64],
        task: &Task,
        visit: impl Fn(Tile) -> R + Sync,
    ) -> Result<Vec<R>> {
        let (last, source) = self.advance(source, task)?;
        last.visit(source, task, visit)
    }

    /// Applies all passes but the last, and returns that with its source.
    fn advance<'a>(&'a mut self, source: &'a [f64], task: &Task) -> Result<(&'a Pass, &'a [f64])> {
        let (last, earlier) = self.passes.split_last().expect("there is a pass");
        let [mut newest, mut other] = self.tables.each_mut();
        for (at, pass) in earlier.iter().enumerate() {
            if at > 0 {
                std::mem::swap(&mut newest, &mut other);
            }
            pass.store(if at == 0 { source } else { other }, newest, task)?;
        }
        Ok((last, if earlier.is_empty() { source } else { newest }))
    }
}
