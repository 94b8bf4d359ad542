//! Brute force, which shares no code with the crate: one state, action and outcome at a time.

use twofloat::TwoFloat;
use valiter_rules::{Definition, Domain, Node, Op, Rules};

/// An allowed action: its number, its expected reward, and where it may lead if it does not end.
/// They have twice the digits of a float, so that a solver's rounding shows.
struct Choice(usize, TwoFloat, Vec<(usize, TwoFloat)>);

pub struct Oracle {
    choices: Vec<Vec<Choice>>,
    sign: f64,
}

impl Oracle {
    /// Nothing if an allowed action is at fault.
    pub fn new(rules: &Rules, stage: usize) -> Option<Self> {
        let definition = rules.definition();
        let sign = if definition.minimize { -1.0 } else { 1.0 };
        let (states, actions) = rules.sizes().unwrap();
        let mut choices: Vec<Vec<Choice>> = (0..states).map(|_| Vec::new()).collect();
        for (state, action) in (0..states).flat_map(|s| (0..actions).map(move |a| (s, a))) {
            let mut values = vec![stage as f64; definition.nodes.len()];
            for (variables, mut number) in
                [(&definition.states, state), (&definition.actions, action)]
            {
                for variable in variables.iter().rev() {
                    values[variable.node] = variable.domain.number(number % variable.domain.len());
                    number /= variable.domain.len();
                }
            }
            let (mut reward, mut next, mut strays, mut is_allowed) =
                (TwoFloat::from(0.0), Vec::new(), false, 1.0);
            let (mut is_bad, mut is_ruin) = (false, false);
            run(definition, 0, &mut values, 1.0.into(), &mut |values, chance| {
                is_allowed = definition.allowed.map_or(1.0, |id| values[id]);
                let own = sign * values[definition.reward];
                is_bad |= own.is_nan() || own == f64::INFINITY;
                is_ruin |= own == f64::NEG_INFINITY;
                reward += chance * own;
                match definition.terminated.map_or(0.0, |id| values[id]) {
                    0.0 => strays |= land(definition, values, 0, (0, chance), &mut next).is_none(),
                    ends => strays |= ends.is_nan(),
                }
            });
            if is_allowed == 0.0 || !is_bad && is_ruin {
                continue;
            } else if is_bad || strays {
                return None;
            }
            next.sort_by_key(|it| it.0);
            let merged =
                next.chunk_by(|a, b| a.0 == b.0).map(|it| (it[0].0, sum(it.iter().map(|it| it.1))));
            choices[state].push(Choice(action, reward, merged.collect()));
        }
        Some(Self { choices, sign })
    }

    pub fn states(&self) -> usize {
        self.choices.len()
    }

    pub fn is_empty(&self) -> bool {
        self.choices.iter().all(Vec::is_empty)
    }

    pub fn arbitrary_policy(&self, seed: u64) -> Vec<i64> {
        let pick = |(state, choices): (usize, &Vec<Choice>)| {
            choices
                .get((state * 7 + seed as usize) % choices.len().max(1))
                .map_or(-1, |it| it.0 as i64)
        };
        self.choices.iter().enumerate().map(pick).collect()
    }

    /// The best of `q` over the actions of each state, or over that of `policy`.
    fn best<T>(&self, policy: Option<&[i64]>, q: impl Fn(&Choice) -> Option<T>) -> Vec<Option<T>>
    where
        T: PartialOrd,
    {
        let best = |(state, choices): (usize, &Vec<Choice>)| {
            let taken =
                choices.iter().filter(|it| policy.is_none_or(|own| own[state] == it.0 as i64));
            taken.map(&q).fold(None, |best, q| if q > best { q } else { best })
        };
        self.choices.iter().enumerate().map(best).collect()
    }

    /// The values of each of some `stages`, one after another, to twice the digits of a float.
    pub fn induct(
        stages: &[Self],
        gamma: f64,
        last: &[f64],
        policy: Option<&[i64]>,
    ) -> Vec<TwoFloat> {
        let sign = stages[0].sign;
        let own = |value: &f64| value.is_finite().then(|| TwoFloat::from(sign * value));
        let mut rows = vec![Vec::from_iter(last.iter().map(own))];
        for (stage, oracle) in stages.iter().enumerate().rev() {
            let q = |Choice(_, reward, next): &Choice| {
                next.iter()
                    .try_fold(*reward, |q, &(state, p)| Some(q + p * rows[0][state]? * gamma))
            };
            rows.insert(0, oracle.best(policy.map(|all| &all[stage * last.len()..]), q));
        }
        let shown =
            |value: &Option<TwoFloat>| value.map_or((-sign * f64::INFINITY).into(), |it| it * sign);
        rows[..stages.len()].iter().flatten().map(shown).collect()
    }

    /// By value iteration, until no value changes.
    pub fn discounted(&self, gamma: f64, policy: Option<&[i64]>) -> Vec<f64> {
        let mut values = vec![Some(0.0); self.states()];
        for _ in 0..(1e-40_f64.ln() / gamma.ln()) as usize {
            let q = |Choice(_, reward, next): &Choice| {
                next.iter().try_fold(reward.hi(), |q, &(state, p)| {
                    Some(q + gamma * p.hi() * values[state]?)
                })
            };
            let next = self.best(policy, q);
            if std::mem::replace(&mut values, next) == values {
                break;
            }
        }
        values.into_iter().map(|value| self.sign * value.unwrap_or(f64::NEG_INFINITY)).collect()
    }
}

fn sum(terms: impl Iterator<Item = TwoFloat>) -> TwoFloat {
    terms.fold(0.0.into(), |sum, term| sum + term)
}

/// Works out the nodes from `id` on, and calls `done` for each combination of the draws.
fn run(
    definition: &Definition,
    id: usize,
    values: &mut [f64],
    chance: TwoFloat,
    done: &mut dyn FnMut(&[f64], TwoFloat),
) {
    let Some(Node(op, operands)) = definition.nodes.get(id) else { return done(values, chance) };
    let x: Vec<f64> = operands.iter().map(|&operand| values[operand]).collect();
    let truth = |holds: bool| f64::from(holds);
    let row = |table: usize| {
        let table = &definition.tables[table];
        let len = table.shape[x.len()..].iter().product::<usize>();
        table.values[x.first().map_or(0, |&row| row as usize * len)..][..len].to_vec()
    };
    values[id] = match *op {
        Op::Variable | Op::Stage => values[id],
        Op::Where if x[0] == 0.0 => x[2],
        Op::Where if !x[0].is_nan() => x[1],
        Op::And if x.contains(&0.0) => 0.0,
        Op::Or if x.contains(&1.0) => 1.0,
        _ if x.iter().any(|operand| operand.is_nan()) => f64::NAN,
        Op::Draw(_) | Op::DrawAmong => {
            let chances = if let Op::Draw(table) = *op { row(table) } else { x.clone() };
            let total = sum(chances.iter().map(|&chance| chance.into()));
            if (total.hi() - 1.0).abs() < 1e-9 {
                for (outcome, own) in chances.into_iter().enumerate().filter(|it| it.1 > 0.0) {
                    values[id] = outcome as f64;
                    run(definition, id + 1, values, chance * own / total, done);
                }
                return;
            }
            f64::NAN
        }
        Op::Constant(number) => number,
        Op::Lookup(table) => row(table)[0],
        Op::Add => x[0] + x[1],
        Op::Subtract => x[0] - x[1],
        Op::Multiply => x[0] * x[1],
        Op::Divide => x[0] / x[1],
        Op::FloorDivide => x[0].div_euclid(x[1]),
        Op::Remainder => x[0].rem_euclid(x[1]),
        Op::Minimum => x[0].min(x[1]),
        Op::Maximum => x[0].max(x[1]),
        Op::Less => truth(x[0] < x[1]),
        Op::LessEqual => truth(x[0] <= x[1]),
        Op::Equal => truth(x[0] == x[1]),
        Op::And => 1.0,
        Op::Or => 0.0,
        Op::Not => truth(x[0] == 0.0),
        Op::Negative => -x[0],
        Op::Floor => x[0].floor(),
        Op::Sin => x[0].sin(),
        _ => unimplemented!("{op:?}"),
    };
    run(definition, id + 1, values, chance, done)
}

/// Adds to `next` where the variables from `at` on lead, unless one has no valid value.
fn land(
    definition: &Definition,
    values: &[f64],
    at: usize,
    (state, chance): (usize, TwoFloat),
    next: &mut Vec<(usize, TwoFloat)>,
) -> Option<()> {
    let Some(variable) = definition.states.get(at) else {
        next.push((state, chance));
        return Some(());
    };
    let (domain, value) = (&variable.domain, values[definition.next[at]]);
    let mut go = |position: usize, share: TwoFloat| {
        land(definition, values, at + 1, (state * domain.len() + position, chance * share), next)
    };
    if let Some(position) = (0..domain.len()).find(|&it| (domain.number(it) - value).abs() < 1e-12)
    {
        return go(position, 1.0.into());
    }
    let Domain::Grid(points) = domain else { return None };
    let below = points.windows(2).position(|ends| ends[0] < value && value < ends[1])?;
    let share = TwoFloat::from((value - points[below]) / (points[below + 1] - points[below]));
    go(below, 1.0 - share).and(go(below + 1, share))
}
