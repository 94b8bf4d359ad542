//! Tile coding: several grids over the observations, each shifted a little from the one before, with
//! one active tile in each (Sutton and Barto, 2018, section 9.5.4). One grid is state aggregation.

use super::{Extent, FeatureMap, Features, Ruler};
use crate::classical::row::larger;

/// Grids with more tiles than this in all share that many weights by hashing.
const MOST_FEATURES: usize = 1 << 20;
/// Tilings are handled this many at a time.
const BUNDLE: usize = 8;
const MOST_TERMS: usize = 1 << 24;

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
    /// The number of the last step along an axis.
    last: f64,
}

#[derive(Clone, Debug)]
struct Axis {
    ruler: Ruler,
    /// For each bundle of tilings, their terms at each step along the axis.
    terms: Vec<[u32; BUNDLE]>,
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
            let bundles = tilings.div_ceil(BUNDLE);
            let bundle = |at: usize| {
                std::array::from_fn(|lane| term(at % steps, (at / steps * BUNDLE + lane) % tilings))
            };
            let terms = (0..steps * bundles).map(bundle).collect();
            Axis { ruler: Ruler::new(extent, steps as f64), terms }
        };
        let axes = extents.iter().enumerate().map(axis).collect();
        let last = (tiles * tilings - 1) as f64;
        Ok(Self { tilings, tiles, extents, axes, last, count: count.min(MOST_FEATURES) })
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

impl FeatureMap for Tiles {
    type Code = Box<[[u32; BUNDLE]]>;

    fn count(&self) -> usize {
        self.count
    }

    fn share_of_constant(&self, _: usize) -> f64 {
        (self.tilings as f64).recip()
    }

    fn code(&self) -> Self::Code {
        vec![[0; BUNDLE]; self.tilings.div_ceil(BUNDLE)].into()
    }

    #[inline(always)]
    fn encode(&self, observation: &[f32], code: &mut Self::Code) {
        let steps = self.tiles * self.tilings;
        for (bundle, tiles) in code.iter_mut().enumerate() {
            let mut sums = [0u32; BUNDLE];
            for (axis, &value) in self.axes.iter().zip(observation) {
                let step = whole_part(axis.ruler.measure(value), self.last);
                let terms = axis.terms[bundle * steps + step];
                sums = std::array::from_fn(|lane| sums[lane].wrapping_add(terms[lane]));
            }
            *tiles = sums.map(|sum| sum % MOST_FEATURES as u32);
        }
    }

    #[inline(always)]
    fn active(&self, code: &Self::Code, mut visit: impl FnMut(usize, f64)) {
        if !self.tilings.is_multiple_of(BUNDLE) {
            let tiles = &code.as_flattened()[..self.tilings];
            return tiles.iter().for_each(|&tile| visit(tile as usize, 1.0));
        }
        for bundle in code {
            bundle.iter().for_each(|&tile| visit(tile as usize, 1.0));
        }
    }
}

/// `position` rounded down and brought between 0 and `last`, in fewer instructions than a cast takes.
#[inline(always)]
fn whole_part(position: f64, last: f64) -> usize {
    let within = larger(if position < last { position } else { last }, 0.0);
    // With 2^32 added, the bits above the lowest 20 of a float are its whole part.
    ((within + 2f64.powi(32)).to_bits() >> 20) as u32 as usize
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
