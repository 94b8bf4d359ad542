//! Tile coding: several grids over the observations, each shifted a little from the one before, with
//! one active tile in each (Sutton and Barto, 2018, section 9.5.4). One grid is state aggregation.

use super::{Encoder, Extent, Features, Ruler};

/// Grids with more tiles than this in all share that many weights by hashing.
const MOST_FEATURES: usize = 1 << 20;
const MOST_TERMS: usize = 1 << 26;

/// Tile coding.
///
/// A tile's index is a sum with one term for each entry of the observation. The terms of all tilings
/// are tabulated for each of the `tiles * tilings` steps along each entry, so encoding only adds rows.
#[derive(Clone, Debug)]
pub struct Tiles {
    tilings: usize,
    tiles: usize,
    extents: Vec<Extent>,
    axes: Vec<Axis>,
    count: usize,
}

#[derive(Clone, Debug)]
struct Axis {
    ruler: Ruler,
    /// For each step along the axis, the term of each tiling.
    terms: Vec<u32>,
}

impl Tiles {
    /// `tilings` grids with `tiles` tiles along each extent. The error says what is wrong.
    pub fn new(tilings: usize, tiles: usize, extents: Vec<Extent>) -> Result<Self, String> {
        let terms = [tilings, tilings, tiles, extents.len()].into_iter();
        if !(1..=MOST_TERMS).contains(&terms.fold(1, usize::saturating_mul)) {
            return Err(format!(
                "{tilings} tilings of {tiles} tiles along {} dimensions cannot be used: tilings x \
                 tilings x tiles x dimensions must be between 1 and {MOST_TERMS}",
                extents.len()
            ));
        }
        // A shifted grid needs one more tile to cover the same extent.
        let side = tiles + usize::from(tilings > 1);
        let count = extents.iter().fold(tilings, |count, _| count.saturating_mul(side));
        let axis = |(axis, &extent): (usize, &Extent)| {
            let term = |step: usize, tiling: usize| {
                // Shifts of 1, 3, 5... steps keep the grids off the diagonal (Miller and Glanz, 1996).
                let tile = (step + tiling * (2 * axis + 1) % tilings) / tilings;
                if count > MOST_FEATURES {
                    return scrambled((axis * tilings + tiling) * side + tile);
                }
                let stride = side.pow((extents.len() - 1 - axis) as u32);
                (tile * stride + if axis == 0 { tiling * side * stride } else { 0 }) as u32
            };
            let steps = tiles * tilings;
            let terms = (0..steps * tilings).map(|at| term(at / tilings, at % tilings)).collect();
            Axis { ruler: Ruler::new(extent, steps as f64), terms }
        };
        let axes = extents.iter().enumerate().map(axis).collect();
        Ok(Self { tilings, tiles, extents, axes, count: count.min(MOST_FEATURES) })
    }

    /// The number of grids.
    pub fn tilings(&self) -> usize {
        self.tilings
    }

    /// The tiles along each extent.
    pub fn tiles(&self) -> usize {
        self.tiles
    }

    /// What the grids cover.
    pub fn extents(&self) -> &[Extent] {
        &self.extents
    }
}

/// A fixed hash, on which stored policies depend: SplitMix64's output function.
fn scrambled(key: usize) -> u32 {
    let mut bits = (key as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    (bits ^ bits >> 31) as u32
}

impl From<Tiles> for Features {
    fn from(tiles: Tiles) -> Self {
        Self::Tiles(tiles)
    }
}

impl Encoder for Tiles {
    type Code = Box<[u32]>;
    const QUICK: bool = true;

    fn count(&self) -> usize {
        self.count
    }

    fn share_of_constant(&self, _: usize) -> f64 {
        (self.tilings as f64).recip()
    }

    fn code(&self) -> Self::Code {
        vec![0; self.tilings].into()
    }

    #[inline(always)]
    fn encode(&self, observation: &[f32], code: &mut Self::Code) {
        let (last, mut kept) = (self.tiles * self.tilings - 1, 0);
        for (axis, &value) in self.axes.iter().zip(observation) {
            let step = (axis.ruler.measure(value) as u32 as usize).min(last);
            for (sum, term) in code.iter_mut().zip(&axis.terms[step * self.tilings..]) {
                *sum = (*sum & kept).wrapping_add(*term) % MOST_FEATURES as u32;
            }
            kept = u32::MAX;
        }
    }

    #[inline(always)]
    fn active(&self, code: &Self::Code) -> impl Iterator<Item = (usize, f64)> {
        code.iter().map(|&tile| (tile as usize, 1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tiles_of(tiles: &Tiles, observation: &[f32]) -> Vec<usize> {
        let mut active = Vec::new();
        Features::from(tiles.clone()).visit(observation, |tile, _| active.push(tile));
        assert!(active.len() == tiles.tilings && active.iter().all(|&tile| tile < tiles.count));
        active
    }

    #[test]
    fn points_share_tiles_in_proportion_to_their_nearness_with_and_without_hashing() {
        for dimensions in [1, 2, 9] {
            let tiles = Tiles::new(8, 4, vec![Extent::Between(0.0, 32.0); dimensions]).unwrap();
            let here = vec![10.5; dimensions];
            for (axis, distance) in (0..dimensions).flat_map(|axis| (0..12).map(move |d| (axis, d)))
            {
                let mut there = here.clone();
                there[axis] += distance as f32;
                let there = tiles_of(&tiles, &there);
                let shared = tiles_of(&tiles, &here).into_iter().filter(|t| there.contains(t));
                assert_eq!(shared.count(), 8usize.saturating_sub(distance));
            }
        }
    }

    #[test]
    fn one_tiling_groups_neighbouring_states_and_clamps_what_lies_outside() {
        let groups = Tiles::new(1, 10, vec![Extent::Between(-0.5, 999.5)]).unwrap();
        for state in 0..1000 {
            assert_eq!(tiles_of(&groups, &[state as f32]), [state / 100]);
        }
        assert_eq!([tiles_of(&groups, &[-1e20]), tiles_of(&groups, &[1e20])], [[0], [9]]);
    }
}
