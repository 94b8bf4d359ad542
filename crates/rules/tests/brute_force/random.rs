//! Random rules: a few small variables, and expressions that mix them with draws in any way.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use valiter_rules::{Builder, Domain, Expr, Op, Rules};

struct Maker<'a> {
    builder: &'a Builder,
    random: Xoshiro256PlusPlus,
    /// Whole numbers that are known before the luck, and all whole numbers.
    certain: Vec<Expr<'a>>,
    all: Vec<Expr<'a>>,
    draws: usize,
    scale: usize,
}

/// Each variable has up to five values, times `scale`.
pub fn case(seed: u64, staged: bool, scale: usize) -> Rules {
    let builder = &Builder::new();
    let random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut maker = Maker { builder, random, certain: vec![], all: vec![], draws: 0, scale };
    let states: Vec<_> =
        (0..maker.below(4) + 1).map(|at| maker.variable(&format!("s{at}"), true)).collect();
    let actions: Vec<_> =
        (0..maker.below(3)).map(|at| maker.variable(&format!("a{at}"), false)).collect();
    if staged {
        maker.certain.push(builder.stage());
    }
    maker.all = maker.certain.clone();
    for _ in 0..maker.below(3) {
        let shared = maker.whole(2, true);
        maker.all.push(shared);
    }
    let variables = [&states[..], &actions[..]].concat();
    for (state, domain) in &states {
        let (first, last) = (domain.number(0), domain.number(domain.len() - 1));
        let twins: Vec<_> = variables.iter().filter(|it| it.1 == *domain).map(|it| it.0).collect();
        let value = maker.whole(2, true);
        let next = match (maker.below(24), domain) {
            (0..=4, _) => *twins.choose(&mut maker.random).unwrap(),
            (5, _) => value,
            (6, _) => builder.constant(last),
            (_, Domain::Grid(_)) => (value * 0.37 + *state * 0.5).max(first).min(last),
            (_, Domain::Numbers(numbers)) => builder
                .parameter("numbers", &[numbers.len()], numbers)
                .at(&[value % numbers.len() as f64]),
            (7..=14, _) => value.max(first).min(last),
            _ => value % domain.len() as f64 + first,
        };
        builder.next(*state, next);
    }
    let mut reward = builder.constant(0.25);
    for _ in 0..maker.below(4) + 1 {
        let (term, weight) = (maker.whole(2, true), maker.random.random_range(-2.0..2.0));
        reward = match maker.below(7) {
            0 => reward - term * weight,
            1 => (reward + term) / (weight + 3.0),
            2 => -reward + builder.apply(Op::Sin, &[term * variables[0].0]),
            3 if staged => reward + (builder.stage() - 1.0) * term,
            _ => reward + weight * term,
        };
    }
    let minimize = maker.below(2) == 0;
    if maker.below(8) == 0 {
        let ruin = if minimize { f64::INFINITY } else { f64::NEG_INFINITY };
        reward = (maker.whole(1, true) % 5.0).eq(4.0).select(ruin, reward);
    }
    if maker.below(8) == 0 {
        let floor = if minimize { 1e20 } else { -1e20 };
        reward = (maker.whole(1, true) % 3.0).eq(2.0).select(floor, reward);
    }
    if minimize {
        builder.cost(reward)
    } else {
        builder.reward(reward)
    }
    for _ in 0..maker.below(5).saturating_sub(2) {
        builder.allow(maker.whole(1, false).le(maker.whole(1, false) + 1.0));
    }
    if maker.below(5) == 0 {
        builder.terminate(maker.whole(2, true).gt(2.0));
    }
    builder.build().unwrap()
}

impl<'a> Maker<'a> {
    fn below(&mut self, limit: usize) -> usize {
        self.random.random_range(0..limit)
    }

    fn variable(&mut self, name: &str, is_state: bool) -> (Expr<'a>, Domain) {
        let len = [1, 2, 2, 3, 3, 3, 4, 5][self.below(8)] * self.scale;
        let len = if !is_state && self.below(12) == 0 { 11 } else { len };
        let domain = match self.below(10) {
            0 => Domain::Grid((0..len).map(|at| 0.8 * (at * at) as f64 - 1.0).collect()),
            1 => Domain::Numbers((0..len).map(|at| (at * 5 % 101) as f64).collect()),
            2 => Domain::range(-1..len as i64 - 1),
            _ => Domain::range(0..len as i64),
        };
        let declare = if is_state { Builder::state } else { Builder::action };
        let variable = declare(self.builder, name, domain.clone());
        self.certain.push(match domain {
            Domain::Grid(_) => self.builder.apply(Op::Floor, &[variable]),
            _ => variable,
        });
        (variable, domain)
    }

    fn whole(&mut self, depth: usize, may_draw: bool) -> Expr<'a> {
        let kind = self.below(if depth == 0 { 4 } else { 14 });
        if kind == 0 && may_draw && self.draws < 4 {
            return self.draw();
        } else if kind < 4 {
            let known = if may_draw { &self.all } else { &self.certain };
            return *known.choose(&mut self.random).unwrap();
        }
        let [one, other] = [(); 2].map(|()| self.whole(depth - 1, may_draw));
        match kind {
            4..=6 => one + other,
            7 | 8 => one - other,
            9 => one.min(other),
            10 => (one - 1.0).max(0.0),
            11 => one.lt(other).select(self.whole(depth - 1, may_draw), 2.0),
            12 => one.eq(other) | !one.le(1.0) & other.gt(0.0),
            _ => self.builder.apply(Op::FloorDivide, &[one * other, self.builder.constant(2.0)]),
        }
    }

    fn draw(&mut self) -> Expr<'a> {
        self.draws += 1;
        let (rows, len) = (self.below(3) + 1, self.below(4) + 2);
        let mut chances = Vec::new();
        for _ in 0..rows {
            let weight =
                |at| [0.0, 0.0, 1e-15, 1.0, 1.0, 2.0, 3.0, 3.0][self.below(8)] + f64::from(at == 0);
            let weights: Vec<f64> = (0..len).map(weight).collect();
            let sum = weights.iter().sum::<f64>() + f64::from(self.below(100) == 0);
            chances.extend(weights.iter().map(|weight| weight / sum));
        }
        let driver = self.whole(1, true);
        let drawn = match self.below(4) {
            0 => {
                let risk = (driver % 5.0) / 4.0;
                self.builder.draw(&[1.0 - risk, risk])
            }
            1 => self
                .builder
                .parameter("moves", &[rows, len], &chances)
                .draw(&[driver % rows as f64]),
            _ => self.builder.parameter("luck", &[len], &chances[..len]).draw(&[]),
        };
        self.all.push(drawn);
        drawn
    }
}
