//! Where the entries of a table with several axes lie.

use std::ops::Range;

/// An axis of a table: a variable, or the distinct values that some nodes take together.
/// The variables come first, those of the state before those of the action.
pub type Axis = usize;

/// The number of combinations of `axes`, as a float so that it cannot overflow.
pub fn volume<'a>(axes: impl IntoIterator<Item = &'a Axis>, sizes: &[usize]) -> f64 {
    axes.into_iter().map(|&axis| sizes[axis] as f64).product()
}

/// The place of an entry is `base` plus an offset for its position along each axis.
#[derive(Clone, Default, PartialEq)]
pub struct Layout {
    pub base: usize,
    pub offsets: Vec<(Axis, Vec<usize>)>,
}

impl Layout {
    /// Row order: the last of `axes` changes fastest.
    pub fn dense(axes: &[Axis], sizes: &[usize]) -> Self {
        let offsets = axes.iter().enumerate().map(|(at, &axis)| {
            let stride = volume(&axes[at + 1..], sizes) as usize;
            (axis, (0..sizes[axis]).map(|position| position * stride).collect())
        });
        Self { base: 0, offsets: offsets.collect() }
    }

    pub fn axes(&self) -> Vec<Axis> {
        self.offsets.iter().map(|(axis, _)| *axis).collect()
    }

    /// How far apart the first two entries along `axis` are.
    pub fn stride(&self, axis: Axis) -> usize {
        self.along(axis).and_then(|it| Some(it.get(1)?.abs_diff(it[0]))).unwrap_or(0)
    }

    /// The offsets of all combinations of `axes`, in row order. An axis that the table lacks adds 0.
    pub fn index(&self, axes: &[Axis], sizes: &[usize]) -> Index {
        /// Axes are multiplied out up to about this many entries.
        const INNER: usize = 4096;
        let along = |&axis: &Axis| self.along(axis).map_or(vec![0; sizes[axis]], <[_]>::to_vec);
        let (mut outer, mut inner): (Vec<_>, _) = (axes.iter().map(along).collect(), vec![0]);
        while let Some(axis) =
            outer.pop_if(|axis| inner.len() == 1 || axis.len() * inner.len() <= INNER)
        {
            inner =
                axis.iter().flat_map(|offset| inner.iter().map(move |it| it + offset)).collect();
        }
        Index { outer, inner }
    }

    fn along(&self, axis: Axis) -> Option<&[usize]> {
        self.offsets.iter().find(|it| it.0 == axis).map(|it| &it.1[..])
    }
}

/// A list of offsets that is too long to write out.
pub struct Index {
    outer: Vec<Vec<usize>>,
    inner: Vec<usize>,
}

impl Index {
    pub fn len(&self) -> usize {
        self.outer.iter().map(Vec::len).product::<usize>() * self.inner.len()
    }

    pub fn at(&self, at: usize) -> usize {
        self.outer_at(at / self.inner.len()) + self.inner[at % self.inner.len()]
    }

    /// Sets `offsets` to those in `range`.
    pub fn fill(&self, range: Range<usize>, offsets: &mut Vec<usize>) {
        offsets.clear();
        while offsets.len() < range.len() {
            let at = range.start + offsets.len();
            let base = self.outer_at(at / self.inner.len());
            let inner = &self.inner[at % self.inner.len()..];
            offsets.extend(inner.iter().take(range.end - at).map(|offset| base + offset));
        }
    }

    pub fn get(&self, range: Range<usize>) -> Vec<usize> {
        let mut offsets = Vec::with_capacity(range.len());
        self.fill(range, &mut offsets);
        offsets
    }

    fn outer_at(&self, mut at: usize) -> usize {
        let mut offset = 0;
        for axis in self.outer.iter().rev() {
            (at, offset) = (at / axis.len(), offset + axis[at % axis.len()]);
        }
        offset
    }
}
