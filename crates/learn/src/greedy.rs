//! Greedy and ε-greedy choices among legal actions.
//!
//! Each legal action has probability ε/|A(s)|, and the tied best share 1 − ε.

use rand::{Rng, RngExt};
use valiter_env::Random;

/// The actions that `mask` allows, of `count`. `None` allows all.
#[inline(always)]
pub fn legal(count: usize, mask: Option<&[bool]>) -> impl Iterator<Item = usize> + Clone {
    (0..count).filter(move |&action| mask.is_none_or(|mask| mask[action]))
}

/// The first of the `legal` actions with the highest value, unless none is legal.
#[inline(always)]
pub fn best<T: PartialOrd>(values: &[T], legal: impl Iterator<Item = usize>) -> Option<usize> {
    legal.reduce(|best, action| if values[action] > values[best] { action } else { best })
}

/// One of `actions`, each as likely; 0 if there is none.
#[inline(always)]
pub fn uniform(mut actions: impl Iterator<Item = usize> + Clone, random: &mut Random) -> usize {
    let count = actions.clone().count() as u64;
    actions.nth(((u64::from(random.next_u32()) * count) >> 32) as usize).unwrap_or(0)
}

/// One of the `legal` actions with the highest value, each as likely.
#[inline(always)]
pub fn any_best<T: PartialOrd>(
    values: &[T],
    legal: impl Iterator<Item = usize> + Clone,
    random: &mut Random,
) -> usize {
    let first = best(values, legal.clone()).unwrap_or(0);
    let tied = legal.filter(|&action| values[action] == values[first]);
    if tied.clone().count() > 1 { uniform(tied, random) } else { first }
}

/// Whether this step explores, which it does with probability `epsilon`.
#[inline(always)]
pub fn explores(epsilon: f64, random: &mut Random) -> bool {
    random.random::<f64>() < epsilon
}

/// An ε-greedy action.
#[inline(always)]
pub fn epsilon_greedy<T: PartialOrd>(
    values: &[T],
    legal: impl Iterator<Item = usize> + Clone,
    epsilon: f64,
    random: &mut Random,
) -> usize {
    if explores(epsilon, random) { uniform(legal, random) } else { any_best(values, legal, random) }
}

/// What a learned policy does with these `values`: ε-greedy if it may draw, or else the best.
pub fn choose<T: PartialOrd>(
    values: &[T],
    legal: impl Iterator<Item = usize> + Clone,
    epsilon: f64,
    random: Option<&mut Random>,
) -> usize {
    match random {
        Some(random) => epsilon_greedy(values, legal, epsilon, random),
        None => best(values, legal).unwrap_or(0),
    }
}

/// Replaces the actions' `values` by their probabilities under ε-greedy.
pub fn into_probabilities(values: &mut [f64], mask: Option<&[bool]>, epsilon: f64) {
    let allowed = legal(values.len(), mask);
    let top = best(values, allowed.clone()).map_or(f64::NAN, |action| values[action]);
    let tied = allowed.clone().filter(|&action| values[action] == top).count();
    let (each, share) = (epsilon / allowed.count() as f64, (1.0 - epsilon) / tied as f64);
    for (action, value) in values.iter_mut().enumerate() {
        *value = match mask {
            Some(mask) if !mask[action] => 0.0,
            _ if *value == top => each + share,
            _ => each,
        };
    }
}

#[cfg(test)]
mod tests {
    use valiter_env::Stream;

    use super::*;

    #[test]
    fn ties_share_and_masked_actions_never_come_up() {
        let (values, mask) = ([9.0, 1.0, 0.0, 1.0], [false, true, true, true]);
        let (mut random, mut counts) = (Stream::Exploration.of(0), [0.0f64; 4]);
        for _ in 0..100_000 {
            counts[epsilon_greedy(&values, legal(4, Some(&mask)), 0.3, &mut random)] += 1e-5;
        }
        assert_eq!(counts[0], 0.0);
        let mut shares = values;
        into_probabilities(&mut shares, Some(&mask), 0.3);
        for (action, expected) in [0.0, 0.45, 0.1, 0.45].into_iter().enumerate() {
            assert!((counts[action] - expected).abs() < 0.01, "{counts:?}");
            assert!((shares[action] - expected).abs() < 1e-12, "{shares:?}");
        }
    }
}
