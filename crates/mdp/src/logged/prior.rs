//! Where a state and action may lead beyond what it was seen to.
//!
//! Each pair has a Dirichlet prior whose mean mixes four sources: any state, where the same action
//! led from other states, where other actions led from the same state, and staying put. Their
//! weights, for each action, are those that best predict each observation from the others. So a log
//! in which an action always does the same gets almost no prior, and a haphazard one gets much.

use crate::Mdp;

const SOURCES: usize = 4;
const ROUNDS: usize = 15;
/// In the fit, each source starts with this many observations, and each action with `SHARED` that
/// behave as the whole log does.
const OWN: f64 = 0.1;
const SHARED: f64 = 3.0;
/// The sources are themselves counted, so they are worth no more observations than this.
const STRONGEST: f64 = 10.0;
/// More targets than this are grouped by value, so that the rows of a large model stay short.
pub const GROUPS: usize = 24;

type Weights = [f64; SOURCES];

/// The prior of every pair of a model.
pub struct Prior<'a> {
    mdp: &'a Mdp,
    /// The targets in each group, and the group of each target that has one.
    groups: Vec<Vec<u32>>,
    group_of: Vec<Option<u8>>,
    /// For each action, how many pairs were seen to lead into each group.
    by_action: Vec<[f64; GROUPS]>,
    weights: Vec<Weights>,
    counts: &'a [f64],
}

impl<'a> Prior<'a> {
    /// `worths` holds a rough value for each state, and for the end if an episode can end. No prior
    /// leads to a target whose worth is infinite.
    pub fn fit(mdp: &'a Mdp, counts: &'a [f64], worths: &[f64]) -> Self {
        let groups = grouped(worths);
        let mut group_of = vec![None; mdp.states().len() + 1];
        for (group, targets) in (0..).zip(&groups) {
            targets.iter().for_each(|&target| group_of[target as usize] = Some(group));
        }
        let by_action = vec![[0.0; GROUPS]; mdp.actions().len()];
        let mut prior = Self { mdp, groups, group_of, by_action, weights: Vec::new(), counts };
        for pair in 0..mdp.pair_count() {
            let own = prior.entered(pair..pair + 1);
            prior.by_action[mdp.action(pair)]
                .iter_mut()
                .zip(own)
                .for_each(|(all, own)| *all += own);
        }
        prior.weights = prior.fitted_weights();
        prior
    }

    /// The targets that `pair` was seen to lead to.
    fn targets(&self, pair: usize) -> &'a [u32] {
        if self.counts[pair] > 0.0 { self.mdp.rows.row(pair).0 } else { &[] }
    }

    fn entered(&self, pairs: impl Iterator<Item = usize>) -> [f64; GROUPS] {
        let mut counts = [0.0; GROUPS];
        let groups =
            pairs.flat_map(|pair| self.targets(pair)).filter_map(|&it| self.group_of[it as usize]);
        groups.for_each(|group| counts[usize::from(group)] += 1.0);
        counts
    }

    /// What each source makes of each outcome that was seen, without the help of its own pair.
    fn chances(&self) -> Vec<[f32; SOURCES]> {
        let Self { mdp, .. } = *self;
        let any = 1.0 / self.groups.iter().map(Vec::len).sum::<usize>() as f32;
        let (mut chances, mut tally) =
            (vec![[any, any, any, 0.0]; mdp.outcome_count()], vec![0.0; self.group_of.len()]);
        let mut pool = |pairs: &[usize], source: usize| {
            let targets = || pairs.iter().flat_map(|&pair| self.targets(pair));
            targets().for_each(|&target| tally[target as usize] += 1.0);
            let total = targets().count();
            for &pair in pairs.iter().filter(|&&pair| self.targets(pair).len() < total) {
                let others = (total - self.targets(pair).len()) as f32;
                for (chance, &target) in
                    chances[mdp.rows.outcomes(pair)].iter_mut().zip(self.targets(pair))
                {
                    chance[source] = (tally[target as usize] - 1.0) / others;
                }
            }
            targets().for_each(|&target| tally[target as usize] = 0.0);
        };
        let mut pairs = Vec::from_iter(0..mdp.pair_count());
        (0..mdp.states().len()).for_each(|state| pool(&pairs[mdp.pairs(state)], 2));
        pairs.sort_by_key(|&pair| mdp.action(pair));
        pairs
            .chunk_by(|&one, &other| mdp.action(one) == mdp.action(other))
            .for_each(|it| pool(it, 1));
        for state in 0..mdp.states().len() {
            for pair in mdp.pairs(state) {
                let own = chances[mdp.rows.outcomes(pair)].iter_mut().zip(self.targets(pair));
                own.for_each(|(chance, &target)| chance[3] = f32::from(target as usize == state));
            }
        }
        chances
    }

    /// Minka's fixed point for the leave-one-out likelihood: first for all actions, then for each.
    fn fitted_weights(&self) -> Vec<Weights> {
        let (Self { mdp, counts, .. }, chances) = (self, self.chances());
        // The observations that each source explains, and the exposure to them.
        let evidence = |weights: &[Weights]| {
            let mut found = vec![([0.0; SOURCES], 0.0); weights.len()];
            for pair in (0..mdp.pair_count()).filter(|&pair| counts[pair] > 0.0) {
                let at = mdp.action(pair).min(weights.len() - 1);
                let (weights, (explained, exposure)) = (weights[at], &mut found[at]);
                *exposure += counts[pair] / (counts[pair] - 1.0 + weights.iter().sum::<f64>());
                for (chance, share) in
                    chances[mdp.rows.outcomes(pair)].iter().zip(mdp.rows.row(pair).1)
                {
                    let parts: Weights = std::array::from_fn(|k| weights[k] * f64::from(chance[k]));
                    let count = (share * counts[pair]).max(1.0);
                    let scale = count / (count - 1.0 + parts.iter().sum::<f64>());
                    explained.iter_mut().zip(parts).for_each(|(all, part)| *all += scale * part);
                }
            }
            found
        };
        let mut shared = [1.0 / SOURCES as f64; SOURCES];
        for _ in 0..ROUNDS {
            let (explained, exposure) = evidence(&[shared])[0];
            shared = explained.map(|it| (it + OWN) / (exposure + OWN * SOURCES as f64));
        }
        let (mut weights, total) = (vec![shared; mdp.actions().len()], shared.iter().sum::<f64>());
        for _ in 0..ROUNDS {
            let update = |(explained, exposure): (Weights, f64)| -> Weights {
                std::array::from_fn(|k| {
                    (explained[k] + SHARED * shared[k] / total) / (exposure + SHARED / total)
                })
            };
            weights = evidence(&weights).into_iter().map(update).collect();
        }
        let capped = |weights: Weights| {
            weights.map(|it| it * (STRONGEST / weights.iter().sum::<f64>()).min(1.0))
        };
        weights.into_iter().map(capped).collect()
    }

    /// Calls `visit` with each pair of `state`, and with its targets and their weights. The pairs
    /// take turns among the targets of a group.
    pub fn of_state(&self, state: usize, mut visit: impl FnMut(usize, &[(u32, f64)])) {
        let (by_state, mut targets) = (self.entered(self.mdp.pairs(state)), Vec::new());
        let any: [f64; GROUPS] =
            std::array::from_fn(|at| self.groups.get(at).map_or(0.0, |it| it.len() as f64));
        for pair in self.mdp.pairs(state) {
            let (own, action) = (self.entered(pair..pair + 1), self.mdp.action(pair));
            let others = |all: &[f64; GROUPS]| {
                let others: [f64; GROUPS] = std::array::from_fn(|at| all[at] - own[at]);
                if others.iter().any(|&count| count > 0.0) { others } else { any }
            };
            let (sources, weights) =
                ([any, others(&self.by_action[action]), others(&by_state)], self.weights[action]);
            let totals = sources.map(|source| source.iter().sum::<f64>());
            let weight = |at: usize| (0..3).map(|k| weights[k] * sources[k][at] / totals[k]).sum();
            // A multiplicative hash, as the number of actions may divide the size of a group.
            let turn = (pair as u32).wrapping_mul(0x9e37_79b9) as usize >> 8;
            targets.clear();
            targets.extend(
                self.groups.iter().enumerate().map(|(at, it)| (it[turn % it.len()], weight(at))),
            );
            targets.push((state as u32, weights[3]));
            visit(pair, &targets);
        }
    }
}

/// The targets of finite worth, in groups of like worth. Half of a group's span goes by rank and half
/// by worth, so that a rare catastrophe has a group of its own.
fn grouped(worths: &[f64]) -> Vec<Vec<u32>> {
    let worth = |target: u32| worths[target as usize];
    let mut targets = Vec::from_iter((0..worths.len() as u32).filter(|&it| worth(it).is_finite()));
    if targets.len() <= GROUPS {
        return targets.into_iter().map(|target| vec![target]).collect();
    }
    targets.sort_by(|&one, &other| worth(one).total_cmp(&worth(other)));
    let (least, most) = (worth(targets[0]), worth(targets[targets.len() - 1]));
    let mut groups = vec![Vec::new(); GROUPS];
    for (rank, &target) in targets.iter().enumerate() {
        let by_worth = (worth(target) - least) / (most - least).max(f64::MIN_POSITIVE);
        let place = (rank as f64 / targets.len() as f64 + by_worth) / 2.0;
        groups[((place * GROUPS as f64) as usize).min(GROUPS - 1)].push(target);
    }
    groups.retain(|group| !group.is_empty());
    groups
}
