//! Where a process can stay for ever, and from where it can be sure to arrive (de Alfaro, 1997).

use super::{Layers, Reverse, components, rises};
use crate::Result;
use crate::model::Rows;
use crate::operator::NONE;
use crate::task::Task;

/// The largest sets of states in which some policy stays for ever and visits every member.
pub struct EndComponents {
    /// The component of each state and of the end, or [`NONE`].
    pub of: Vec<u32>,
    /// Whether each pair keeps to its component.
    pub inside: Vec<bool>,
    members: Vec<u32>,
    starts: Vec<usize>,
}

impl EndComponents {
    /// The components that the `allowed` pairs form.
    pub fn new(
        rows: &Rows,
        reverse: &Reverse,
        allowed: Vec<bool>,
        task: &mut Task,
    ) -> Result<Self> {
        let mut pruner = Pruner::new(rows, reverse, allowed);
        let mut stuck: Vec<u32> =
            (0..=rows.end()).filter(|&s| pruner.moves[s as usize] == 0).collect();
        loop {
            pruner.abandon(&mut stuck);
            task.worked(rows.probabilities.len())?;
            let inside = &pruner.allowed;
            let kept = |state| rows.pairs(state).filter(|&pair| inside[pair]);
            let (mut of, mut members, mut starts) =
                (vec![NONE; rows.states() + 1], vec![], vec![0]);
            let successors = |state| kept(state).flat_map(|pair| rows.row(pair).0).copied();
            components(rows.states(), rises(rows), successors, |found| {
                if kept(found[0] as usize).next().is_some() {
                    found.iter().for_each(|&state| of[state as usize] = starts.len() as u32 - 1);
                    members.extend_from_slice(found);
                    starts.push(members.len());
                }
                Ok(())
            })?;
            let leaves = |&pair: &usize| {
                let home = of[reverse.owner[pair] as usize];
                inside[pair] && rows.row(pair).0.iter().any(|&next| of[next as usize] != home)
            };
            let leaving: Vec<usize> = (0..rows.pair_count()).filter(leaves).collect();
            if leaving.is_empty() {
                starts.windows(2).for_each(|ends| members[ends[0]..ends[1]].sort_unstable());
                return Ok(Self { of, inside: pruner.allowed, members, starts });
            }
            leaving.into_iter().for_each(|pair| pruner.forbid(pair, &mut stuck));
        }
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn members(&self, component: usize) -> &[u32] {
        &self.members[self.starts[component]..self.starts[component + 1]]
    }

    /// The pairs that keep to `component`.
    pub fn pairs<'a>(
        &'a self,
        rows: &'a Rows,
        component: usize,
    ) -> impl Iterator<Item = usize> + Clone {
        let all = self.members(component).iter().flat_map(|&state| rows.pairs(state as usize));
        all.filter(|&pair| self.inside[pair])
    }

    /// The position of each state among the members of its component.
    pub fn places(&self) -> Vec<u32> {
        let mut places = vec![NONE; self.of.len()];
        for component in 0..self.len() {
            self.members(component).iter().zip(0..).for_each(|(&s, at)| places[s as usize] = at);
        }
        places
    }
}

/// Whether every policy is sure to end, which is so if there is no end component.
pub fn always_ends(rows: &Rows, reverse: &Reverse) -> bool {
    let mut pruner = Pruner::new(rows, reverse, vec![true; rows.pair_count()]);
    pruner.abandon(&mut (0..=rows.end()).filter(|&s| rows.is_terminal(s as usize)).collect());
    !pruner.allowed.contains(&true)
}

/// Where some policy reaches a goal with probability 1.
pub struct AlmostSure {
    /// Whether it does from each state, and from the end.
    pub states: Vec<bool>,
    /// The pairs that keep that certainty, for the states outside the goal.
    pub pairs: Vec<bool>,
    /// Such a policy, for those states.
    policy: Vec<u32>,
}

impl AlmostSure {
    /// Gives each of those states its action in `policy`.
    pub fn steer(&self, policy: &mut [u32]) {
        let choices = policy.iter_mut().zip(&self.policy).zip(&self.states);
        choices.filter(|it| *it.1 && *it.0.1 != NONE).for_each(|((own, &sure), _)| *own = sure);
    }
}

/// The goal is the first of the layers from which it is `possible` to reach it.
pub fn almost_surely(
    rows: &Rows,
    reverse: &Reverse,
    possible: &Layers,
    task: &mut Task,
) -> Result<AlmostSure> {
    let goal = (0..=rows.end()).filter(|&state| possible.depth[state as usize] == 0);
    let is_open = |state: &usize| possible.reaches(*state) && possible.depth[*state] > 0;
    let mut policy = vec![NONE; rows.states()];
    if possible.order.len() == rows.states() && (possible.reaches(rows.states()) || !rows.ends) {
        possible.steer(rows, |_| true, &mut policy);
        let (states, pairs) = (vec![true; rows.states() + 1], vec![true; rows.pair_count()]);
        return Ok(AlmostSure { states, pairs, policy });
    }
    let (allowed, moves) = (vec![false; rows.pair_count()], vec![0; rows.states() + 1]);
    let (mut pruner, mut lost) = (Pruner { reverse, allowed, moves }, Vec::new());
    // Having arrived, a state needs no way to move on.
    goal.clone().for_each(|state| pruner.moves[state as usize] = u32::MAX);
    for state in (0..rows.states()).filter(is_open) {
        for pair in rows.pairs(state) {
            let next = rows.row(pair).0.iter().map(|&next| next as usize);
            let (stays, moves) = next.fold((true, false), |(stays, moves), next| {
                (stays & possible.reaches(next), moves | (next != state))
            });
            pruner.allowed[pair] = stays;
            pruner.moves[state] += u32::from(stays & moves);
        }
        lost.extend((pruner.moves[state] == 0).then_some(state as u32));
    }
    let mut narrowed: Option<Layers> = None;
    loop {
        pruner.abandon(&mut lost);
        task.worked(rows.probabilities.len())?;
        // If each state that is left can still come nearer, that spares another search.
        let layers = narrowed.as_ref().unwrap_or(possible);
        let left = (0..rows.states()).filter(|state| pruner.moves[*state] > 0 && is_open(state));
        let mut choices =
            left.clone().map(|state| (state, layers.nearer(rows, state, |it| pruner.allowed[it])));
        if choices.all(|(state, action)| action.map(|action| policy[state] = action).is_some()) {
            let states = pruner.moves.iter().map(|&moves| moves > 0).collect();
            return Ok(AlmostSure { states, pairs: pruner.allowed, policy });
        }
        let layers = narrowed.insert(reverse.layers(goal.clone(), |pair| pruner.allowed[pair]));
        lost.extend(left.filter(|&state| !layers.reaches(state)).map(|state| state as u32));
        for state in lost.iter().map(|&state| state as usize) {
            pruner.allowed[rows.pairs(state)].fill(false);
            pruner.moves[state] = 0;
        }
    }
}

/// Forbids pairs, and follows up the states that are thereby left with no way to move. Doing that
/// at once keeps a long chain from costing one search for each of its states.
struct Pruner<'a> {
    reverse: &'a Reverse,
    allowed: Vec<bool>,
    /// How many allowed pairs of each state can lead to another state.
    moves: Vec<u32>,
}

impl<'a> Pruner<'a> {
    fn new(rows: &Rows, reverse: &'a Reverse, allowed: Vec<bool>) -> Self {
        let mut moves = vec![0; rows.states() + 1];
        for (pair, &state) in reverse.owner.iter().enumerate().filter(|(pair, _)| allowed[*pair]) {
            moves[state as usize] += u32::from(rows.row(pair).0.iter().any(|&next| next != state));
        }
        Self { reverse, allowed, moves }
    }

    /// Forbids `pair`, which can lead to another state.
    fn forbid(&mut self, pair: usize, stuck: &mut Vec<u32>) {
        if std::mem::take(&mut self.allowed[pair]) {
            let state = self.reverse.owner[pair];
            self.moves[state as usize] -= 1;
            stuck.extend((self.moves[state as usize] == 0).then_some(state));
        }
    }

    /// Forbids the pairs by which other states lead to the `stuck` ones.
    fn abandon(&mut self, stuck: &mut Vec<u32>) {
        let reverse = self.reverse;
        while let Some(state) = stuck.pop() {
            let from_others =
                reverse.pairs_into(state).filter(|&pair| reverse.owner[pair] != state);
            from_others.for_each(|pair| self.forbid(pair, stuck));
        }
    }
}
