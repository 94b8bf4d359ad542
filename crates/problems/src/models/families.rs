//! Families of any size, each with a structure that tries solvers in a different way. Their
//! rewards are of order one, and the same seed gives the same model.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use valiter_mdp::{Mdp, Result};

use super::sparse::Sparse;
use super::{Values, binomial};

fn random(values: &Values) -> Result<Random> {
    Ok(Random::seed_from_u64(values.count("seed", 0)? as u64))
}

/// Fills `chances` with a distribution drawn uniformly from all distributions.
fn draw_distribution(random: &mut Random, chances: &mut [f64]) {
    chances.fill_with(|| random.sample(Exp1));
    let sum: f64 = chances.iter().sum();
    chances.iter_mut().for_each(|chance| *chance /= sum);
}

pub fn garnet(values: &Values) -> Result<Mdp> {
    let (states, actions) = (values.count("states", 1)?, values.count("actions", 1)?);
    let branching = values.count("branching", 1)?;
    let (mut rows, mut random) = (Sparse::new(states, actions, branching)?, random(values)?);
    let mut chances = vec![0.0; branching];
    for pair in 0..states * actions {
        draw_distribution(&mut random, &mut chances);
        let reward = random.random();
        let outcomes = chances.iter().map(|&chance| (random.random_range(0..states), chance));
        rows.push((pair / actions, pair % actions), reward, outcomes);
    }
    rows.build()
}

pub fn dense(values: &Values) -> Result<Mdp> {
    let (states, actions) = (values.count("states", 1)?, values.count("actions", 1)?);
    let (mut rows, mut random) = (Sparse::new(states, actions, states)?, random(values)?);
    let mut chances = vec![0.0; states];
    for pair in 0..states * actions {
        draw_distribution(&mut random, &mut chances);
        let outcomes = chances.iter().copied().enumerate();
        rows.push((pair / actions, pair % actions), random.random(), outcomes);
    }
    rows.build()
}

/// A square grid whose last cell holds for ever and pays 1 a step.
pub fn maze(values: &Values) -> Result<Mdp> {
    let side = values.count("states", 1)?.isqrt();
    let (slip, cells) = (values.chance("slip")?, side * side);
    let mut rows = Sparse::new(cells, 4, 3)?;
    let mut steps = passages(side, values.chance("walls")?, &mut random(values)?);
    steps[cells - 1] = [cells - 1; 4];
    for (cell, steps) in steps.iter().enumerate() {
        for way in 0..4 {
            let turns = [(0, 1.0 - slip), (1, slip / 2.0), (3, slip / 2.0)];
            let outcomes = turns.map(|(turn, chance)| (steps[(way + turn) % 4], chance));
            rows.push((cell, way), f64::from(cell == cells - 1), outcomes);
        }
    }
    rows.build_with(&["east", "south", "west", "north"])
}

/// Where a step east, south, west or north leads from each cell. A share `walls` of the passages
/// is closed, but for those that Kruskal's algorithm needs to join all cells.
fn passages(side: usize, walls: f64, random: &mut Random) -> Vec<[usize; 4]> {
    let cells = side * side;
    let east = (0..cells).filter(|cell| cell % side + 1 < side).map(|cell| (cell, 0));
    let mut passages: Vec<_> = east.chain((0..cells - side).map(|cell| (cell, 1))).collect();
    passages.shuffle(random);
    let open = ((1.0 - walls) * passages.len() as f64) as usize;
    let mut steps: Vec<_> = (0..cells).map(|cell| [cell; 4]).collect();
    let mut parents: Vec<_> = (0..cells).collect();
    for (rank, (cell, way)) in passages.into_iter().enumerate() {
        let other = cell + [1, side][way];
        let [one_root, other_root] = [cell, other].map(|mut cell| {
            while parents[cell] != cell {
                parents[cell] = parents[parents[cell]];
                cell = parents[cell];
            }
            cell
        });
        if rank < open || one_root != other_root {
            parents[one_root.max(other_root)] = one_root.min(other_root);
            (steps[cell][way], steps[other][way + 2]) = (other, cell);
        }
    }
    steps
}

/// Action `a` orders `a` cases of two units, if they fit. Unmet demand is lost. A fuller range
/// sells at a better price, which keeps the best stock well inside the range at every size.
pub fn inventory(values: &Values) -> Result<Mdp> {
    let (states, orders) = (values.count("states", 1)?, values.count("orders", 1)?);
    let allowed = |demands: f64| demands.fract() == 0.0 && (2.0..=1e4).contains(&demands);
    let demands = values.checked("demands", "a whole number from 2 to 10000", allowed)? as usize;
    let mut rows = Sparse::new(states, orders, demands)?;
    let chances = binomial(demands - 1, random(values)?.random_range(0.45..0.55));
    let demand = || chances.iter().copied().enumerate().rev();
    let sales = |stock: usize| demand().map(|(units, p)| p * units.min(stock) as f64).sum::<f64>();
    let (size, mean_demand) = (states as f64, sales(demands));
    for state in 0..states {
        for order in (0..orders).take_while(|order| state + 2 * order < states) {
            let stock = state + 2 * order;
            let fill = stock as f64 / size;
            let purchase = if order == 0 { 0.0 } else { 10.0 * (2 * order + 8) as f64 / size };
            let reward = fill.sqrt() * sales(stock) / mean_demand - fill - purchase;
            let left = demand().map(|(units, chance)| (stock.saturating_sub(units), chance));
            rows.push((state, order), reward, left);
        }
    }
    rows.build()
}

/// Two queues in tandem. Waiting costs more in the second, and running a server fast costs extra.
pub fn queue(values: &Values) -> Result<Mdp> {
    let side = values.count("states", 1)?.isqrt();
    let mut rows = Sparse::new(side * side, 4, 4)?;
    let arrival = random(values)?.random_range(0.24..0.26);
    for state in 0..side * side {
        let (first, second) = (state / side, state % side);
        let load = |length: usize| (length as f64 / side as f64).powi(2);
        for action in 0..4 {
            let fast = [(action / 2) as f64, (action % 2) as f64];
            let [advance, departure] = fast.map(|fast| 0.2 + 0.15 * fast);
            let events = [
                (if first + 1 < side { state + side } else { state }, arrival),
                (if first > 0 && second + 1 < side { state + 1 - side } else { state }, advance),
                (if second > 0 { state - 1 } else { state }, departure),
                (state, 1.0 - arrival - advance - departure),
            ];
            let cost = load(first) + 2.0 * load(second) + 10.0 * (fast[0] + fast[1]) / side as f64;
            rows.push((state, action), -cost, events);
        }
    }
    rows.build_with(&["slow-slow", "slow-fast", "fast-slow", "fast-fast"])
}

/// A stand ages unless it burns. Waiting pays for habitat; timber's value levels off with age.
pub fn timber(values: &Values) -> Result<Mdp> {
    let states = values.count("states", 1)?;
    let fire = values.checked("fire", "between 0 and 2/3", |p| (0.0..=2.0 / 3.0).contains(&p))?;
    let (mut rows, mut random) = (Sparse::new(states, 2, 2)?, random(values)?);
    for state in 0..states {
        let (age, burn) = (state as f64, fire * random.random_range(0.5..1.5));
        let older = (state + 1).min(states - 1);
        rows.push((state, 0), 0.1 * age / states as f64, [(0, burn), (older, 1.0 - burn)]);
        rows.push((state, 1), 10.0 * (age / (age + 50.0)).powi(2), [(0, 1.0)]);
    }
    rows.build_with(&["wait", "cut"])
}
