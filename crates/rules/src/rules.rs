//! A model given as rules, once it has been checked.

use std::sync::Arc;

use valiter_mdp::{
    LIMIT, Result, Solution, check_discount, check_memory, did_you_mean, is_distribution,
};

use crate::graph::ancestors;
use crate::outcomes::{Enumerator, Schedule};
use crate::program::Program;
use crate::{Definition, Id, Node, Op, Space, Table, Variable};

/// The most nodes, variables and draws that rules may have.
const MOST_NODES: usize = 100_000;
const MOST_VARIABLES: usize = 1000;
const MOST_DRAWS: usize = 1000;

/// A Markov decision process given as rules. Cloning one is cheap.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules(Arc<Definition>);

impl Rules {
    /// Checks that `definition` is well formed. What it computes is checked as it is used, or by
    /// [`Rules::check`].
    pub fn new(mut definition: Definition) -> Result<Self> {
        check_graph(&definition)?;
        check_variables(&definition)?;
        definition.gamma.map_or(Ok(()), check_discount)?;
        normalize_start(&mut definition)?;
        let rules = Self(Arc::new(definition));
        if rules.uses(rules.0.first.clone(), |op| matches!(op, Op::Variable | Op::Stage)) {
            refuse!("the start can depend only on draws and parameters");
        }
        if rules.uses(rules.0.allowed, Op::is_draw) {
            refuse!(
                "'allowed' depends on a draw, but an action is chosen before the luck is known"
            );
        }
        if rules.0.first.is_empty() || rules.sizes().is_err() {
            return Ok(rules);
        }
        let start = rules.list_start()?;
        Ok(Self(Arc::new(Definition { start, ..Arc::unwrap_or_clone(rules.0) })))
    }

    /// The states that [`Definition::first`] can lead to, as the outcomes of a step.
    fn list_start(&self) -> Result<Vec<(Vec<usize>, f64)>> {
        let mut program = Program::new(self, false);
        program.reward = program.push(Op::Constant(0.0), &[]);
        (program.next, program.allowed, program.terminated) = (program.first.clone(), None, None);
        let (schedule, mut start) = (Schedule::new(&program), Vec::new());
        let listed = Enumerator::new(&program, &schedule).visit([(0, 0)].into_iter(), |pair| {
            start.extend(
                pair.places
                    .iter()
                    .map(|&it| self.states().positions(it))
                    .zip(pair.chances.to_vec()),
            );
        });
        listed
            .map(|()| start)
            .or_else(|_| refuse!("the start must give each variable one of its values"))
    }

    /// The model as data.
    pub fn definition(&self) -> &Definition {
        &self.0
    }

    /// The states, and their numbering.
    pub fn states(&self) -> Space<'_> {
        Space(&self.0.states)
    }

    /// The actions, and their numbering.
    pub fn actions(&self) -> Space<'_> {
        Space(&self.0.actions)
    }

    /// Whether the rules change with the stage, so that they need a horizon.
    pub fn uses_stage(&self) -> bool {
        self.uses(outputs(&self.0), |op| op == Op::Stage)
    }

    pub(crate) fn check_horizon(&self, horizon: Option<usize>) -> Result<()> {
        if self.uses_stage() && horizon.is_none() {
            refuse!("the rules use 'stage', so give the horizon: the number of decisions");
        }
        Ok(())
    }

    /// The `name` of a column or a part of ours, which gives way to a variable's.
    pub fn unused(&self, name: &str) -> String {
        match self.0.states.iter().chain(&self.0.actions).any(|variable| variable.name == name) {
            true => self.unused(&format!("{name}_")),
            false => name.into(),
        }
    }

    /// The names of the parameters.
    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        let tables = self.0.tables.iter().filter_map(|table| table.name.as_deref());
        let fixed = self.0.fixed.iter().map(String::as_str);
        tables.filter(|name| !self.0.fixed.iter().any(|fixed| fixed == name)).chain(fixed)
    }

    /// The same rules with other `values` for the parameter `name`; a number has the shape `[]`.
    pub fn with_parameter(&self, name: &str, shape: &[usize], values: &[f64]) -> Result<Self> {
        if self.0.fixed.iter().any(|fixed| fixed == name) {
            refuse!(
                "'{name}' shaped the rules themselves, so make the model again from its function"
            );
        }
        let Some(at) = self.0.tables.iter().position(|it| it.name.as_deref() == Some(name)) else {
            refuse!("there is no parameter '{name}'{}", did_you_mean(name, self.parameters()));
        };
        let mut definition = self.definition().clone();
        let table = &mut definition.tables[at];
        if shape.len() != table.shape.len() {
            refuse!("'{name}' had {} axes, and is now given {}", table.shape.len(), shape.len());
        }
        (table.shape, table.values) = (shape.into(), values.into());
        Self::new(definition)
    }

    /// What the reward is called, and then each further measure.
    pub fn measures(&self) -> impl Iterator<Item = &str> + Clone {
        let own = if self.0.minimize { "cost" } else { "reward" };
        [own].into_iter().chain(self.0.measures.iter().map(|measure| measure.0.as_str()))
    }

    /// The same rules with each of some measures added to the reward or cost, at its weight.
    pub fn with_weights(&self, weights: &[(String, f64)]) -> Result<Self> {
        let (mut definition, mut factors) =
            (self.definition().clone(), vec![0.0; self.measures().count()]);
        factors[0] = 1.0;
        for (name, weight) in weights {
            let Some(at) = self.measures().position(|own| own.eq_ignore_ascii_case(name)) else {
                let all = Vec::from_iter(self.measures());
                refuse!(
                    "there is no measure '{name}' among {}{}",
                    all.join(", "),
                    did_you_mean(name, &all)
                );
            };
            factors[at] += weight;
            if !factors[at].is_finite() {
                refuse!("the weight of '{name}' is {weight}; it must be a finite number");
            }
        }
        let mut push = |op, operands: &[Id]| {
            definition.nodes.push(Node(op, operands.into()));
            definition.nodes.len() - 1
        };
        let terms = [self.0.reward].into_iter().chain(self.0.measures.iter().map(|it| it.1));
        let mut sum = push(Op::Constant(0.0), &[]);
        for (term, factor) in terms.zip(factors).filter(|it| it.1 != 0.0) {
            let factor = push(Op::Constant(factor), &[]);
            let product = push(Op::Multiply, &[factor, term]);
            sum = push(Op::Add, &[sum, product]);
        }
        Self::new(Definition { reward: sum, ..definition })
    }

    /// The number of each start state, with its probability. Empty if no start was given.
    pub fn start(&self) -> Vec<(usize, f64)> {
        self.0.start.iter().map(|(positions, p)| (self.states().index(positions), *p)).collect()
    }

    /// What `solution` earns from the start, and how far that may be from the truth. Without a
    /// start it is the mean over the states that allow an action; for an evaluation, over those of
    /// finite value.
    pub fn start_value(&self, solution: &Solution) -> (f64, f64) {
        let figures = solution.gain.as_deref().unwrap_or(solution.first_values());
        let bound =
            if solution.gain.is_some() { Solution::gain_bound } else { Solution::value_bound };
        let own = |state: usize| (figures[state], bound(solution, state));
        let acts = |&state: &usize| {
            solution.policy.get(state).map_or(figures[state].is_finite(), |&it| it >= 0)
        };
        let acting = (0..figures.len()).filter(acts);
        match self.start() {
            start if !start.is_empty() => {
                mean(start.into_iter().map(|(state, share)| (own(state), share)))
            }
            _ if acting.clone().next().is_none() => own(0),
            _ => mean(acting.map(|state| (own(state), 1.0))),
        }
    }

    /// The numbers of states and of actions, unless there are too many to list.
    pub fn sizes(&self) -> Result<(usize, usize)> {
        let is_real = self.0.states.iter().chain(&self.0.actions).any(|it| it.domain.is_real());
        if is_real || self.uses(outputs(&self.0), |op| matches!(op, Op::Uniform | Op::Normal)) {
            refuse!(
                "the model has a real variable or a continuous draw, so it can be learned and \
                 simulated but not solved; to solve it, use a grid and a few chances"
            );
        }
        for (kind, space) in [("states", self.states()), ("actions", self.actions())] {
            if space.count() > LIMIT as f64 {
                refuse!(
                    "the model has {:.3e} {kind}, and at most {LIMIT} can be listed; give its \
                     variables fewer values, or learn it with train",
                    space.count()
                );
            }
        }
        Ok((self.states().len(), self.actions().len()))
    }

    /// The same, unless its values would not fit in memory either.
    pub fn sizes_to_solve(&self) -> Result<(usize, usize)> {
        let (states, actions) = self.sizes()?;
        // The values, the residual, a sweep, the policy and the answer.
        check_memory(52.0 * states as f64, || format!("solving {states} states"))?;
        Ok((states, actions))
    }

    fn uses(&self, outputs: impl IntoIterator<Item = Id>, wanted: impl Fn(Op) -> bool) -> bool {
        let needed = ancestors(&self.0.nodes, outputs);
        self.0.nodes.iter().zip(needed).any(|(node, needed)| needed && wanted(node.0))
    }
}

/// The nodes that a start or a step must work out.
fn outputs(definition: &Definition) -> impl Iterator<Item = Id> {
    let Definition { next, first, reward, allowed, terminated, .. } = definition;
    next.iter().chain(first).chain([reward]).chain(allowed).chain(terminated).copied()
}

/// The weighted mean of figures that each have a bound, and its own bound.
fn mean(weighted: impl Iterator<Item = ((f64, f64), f64)>) -> (f64, f64) {
    let (mut sum, mut bound, mut size, mut total, mut count) = (0.0, 0.0, 0.0, 0.0, 0.0);
    for ((figure, own_bound), weight) in weighted {
        (sum, bound) = (sum + weight * figure, bound + weight * own_bound);
        (size, total, count) = (size + weight * figure.abs(), total + weight, count + 1.0);
    }
    let rounding = if size.is_finite() { 2.0 * (count - 1.0) * f64::EPSILON * size } else { 0.0 };
    (sum / total, (bound + rounding) / total)
}

fn check_graph(definition: &Definition) -> Result<()> {
    let Definition { tables, nodes, next, first, measures, .. } = definition;
    if nodes.len() > MOST_NODES {
        refuse!("the rules take {} operations, and the limit is {MOST_NODES}", nodes.len());
    }
    let draws = nodes.iter().filter(|node| node.0.is_draw()).count();
    if draws > MOST_DRAWS {
        refuse!("the rules make {draws} draws in a step, and the limit is {MOST_DRAWS}");
    }
    for Table { name, shape, values } in tables {
        let name = name.as_ref().map_or("an array".into(), |name| format!("'{name}'"));
        if shape.iter().map(|&len| len as f64).product::<f64>() != values.len() as f64 {
            refuse!("{name} has the shape {shape:?}, but {} entries", values.len());
        } else if values.is_empty() {
            refuse!("{name} is empty");
        }
    }
    for (id, Node(op, operands)) in nodes.iter().enumerate() {
        if !op.takes(operands.len(), tables) || operands.iter().any(|&operand| operand >= id) {
            refuse!("the rules are damaged: node {id}, {op:?}, has the wrong operands");
        }
    }
    let mut outputs = outputs(definition).chain(measures.iter().map(|measure| measure.1));
    let is_whole = next.len() == definition.states.len() && [0, next.len()].contains(&first.len());
    if !is_whole || outputs.any(|output| output >= nodes.len()) {
        refuse!("the rules are damaged: a next value or the reward is missing");
    }
    Ok(())
}

fn check_variables(Definition { states, actions, nodes, .. }: &Definition) -> Result<()> {
    let variables: Vec<&Variable> = states.iter().chain(actions).collect();
    if states.is_empty() {
        refuse!("the model needs at least one state variable");
    } else if variables.len() > MOST_VARIABLES {
        refuse!("the model has {} variables, and the limit is {MOST_VARIABLES}", variables.len());
    }
    for (at, Variable { name, domain, .. }) in variables.iter().enumerate() {
        if let Some(fault) = domain.fault() {
            refuse!("the variable '{name}' {fault}");
        } else if variables[..at].iter().any(|other| other.name == *name) {
            refuse!("two variables are named '{name}'");
        }
    }
    let mut claimed: Vec<Id> = variables.iter().map(|variable| variable.node).collect();
    claimed.sort_unstable();
    if !claimed.into_iter().eq((0..nodes.len()).filter(|&id| nodes[id].0 == Op::Variable)) {
        refuse!("the rules are damaged: their variables and their nodes do not match");
    }
    Ok(())
}

fn normalize_start(Definition { states, start, .. }: &mut Definition) -> Result<()> {
    let fits = |positions: &[usize]| {
        positions.len() == states.len()
            && positions.iter().zip(&*states).all(|(&at, variable)| at < variable.domain.len())
    };
    if !start.iter().all(|(positions, _)| fits(positions)) {
        refuse!("a start state lies outside the model");
    }
    let mut chances: Vec<f64> = start.iter().map(|&(_, chance)| chance).collect();
    if !chances.is_empty() && !is_distribution(&mut chances) {
        refuse!(
            "the start's probabilities must lie between 0 and 1 and sum to 1, but their sum is {}",
            chances.iter().sum::<f64>()
        );
    }
    start.iter_mut().zip(chances).for_each(|(state, chance)| state.1 = chance);
    start.retain(|&(_, chance)| chance > 0.0);
    Ok(())
}
