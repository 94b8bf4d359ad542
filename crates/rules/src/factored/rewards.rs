//! The expected reward, as a sum of tables over few variables each.

use valiter_mdp::{Result, Task, check_memory};
use valiter_memory::prefetch;

use super::circuit::Circuit;
use super::index::{Axis, Layout};
use super::matrix::Factor;
use super::pass::Sides;
use super::pipeline::Pipeline;
use super::{Inputs, SLACK};
use crate::parts::{self, CHUNK};
use crate::program::Program;
use crate::{Id, Node, Op};

/// A sum is taken apart into at most this many terms.
const MOST_TERMS: usize = 128;
/// From so many actions on, it pays to skip those at the end that a state does not allow.
const MANY_ACTIONS: usize = 32;

/// `scale` times the expectation of one node.
pub struct Term {
    /// A row for each key, with an entry for each action if the term `acts`, and else one.
    pub table: Vec<f64>,
    /// The key of each state: what the term needs to know of it. Empty if that is nothing.
    keys: Vec<u32>,
    /// For each key, the actions up to its last that is allowed. Empty if that saves little.
    pub open: Vec<u32>,
    pub scale: f64,
    recipe: Recipe,
    inputs: Inputs,
    /// The least and the greatest finite value of the node.
    range: (f64, f64),
    roundings: usize,
}

#[derive(Clone, Copy)]
struct Recipe {
    node: Id,
    /// A factor that changes with the stage alone.
    scale: Option<Id>,
    acts: bool,
}

#[derive(Default)]
pub struct Rewards {
    /// The sum of the terms that depend on the state alone. Empty if there are none.
    pub base: Vec<f64>,
    /// The terms that depend on the state and the stage.
    pub staged: Vec<Term>,
    /// The terms that depend on the action. A forbidden action has −∞ in one of them.
    pub acting: Vec<Term>,
    base_gains: f64,
    base_roundings: usize,
    /// The operations that were rearranged to take the reward apart.
    sums: usize,
}

impl Rewards {
    /// Adds nodes to `program`.
    pub fn new(program: &mut Program, limit: f64, task: &Task) -> Result<Self> {
        let (mut rewards, states) = (Self::default(), program.rules.states().len());
        let before = program.nodes.len();
        let recipes = recipes(program);
        rewards.sums = program.nodes.len() - before + recipes.len();
        for recipe in recipes {
            let term = Term::new(program, recipe, limit, task)?;
            if recipe.acts {
                rewards.acting.push(term);
            } else if recipe.scale.is_some() || program.depends[recipe.node].stage {
                rewards.staged.push(term);
            } else {
                if rewards.base.is_empty() {
                    rewards.base = valiter_memory::zeros(states);
                }
                parts::map(task, rewards.base.chunks_mut(CHUNK).enumerate(), |(part, sums)| {
                    for (state, sum) in (part * CHUNK..).zip(sums) {
                        *sum = add(*sum, term.table[term.key(state)]);
                    }
                })?;
                rewards.base_gains += term.gains();
                rewards.base_roundings = rewards.base_roundings.max(term.roundings);
            }
        }
        Ok(rewards)
    }

    /// Follows `program` to its present stage.
    pub fn update(&mut self, program: &Program, task: &Task) -> Result<()> {
        for term in self.staged.iter_mut().chain(&mut self.acting) {
            if term.inputs.have_changed(program) {
                *term = Term::new(program, term.recipe, f64::INFINITY, task)?;
            }
            term.scale = term.recipe.scale.map_or(1.0, |scale| program.uniform[scale]);
        }
        Ok(())
    }

    /// The sum of the terms that do not depend on the action.
    #[inline(always)]
    pub fn of_state(&self, state: usize) -> f64 {
        let base = self.base.get(state).copied().unwrap_or(0.0);
        self.staged
            .iter()
            .fold(base, |sum, term| add(sum, term.scale * term.table[term.key(state)]))
    }

    /// Starts fetching what is known of `state`.
    #[inline(always)]
    pub fn prefetch(&self, state: usize) {
        prefetch(self.base.as_ptr().wrapping_add(state));
        self.acting.iter().for_each(|term| prefetch(term.keys.as_ptr().wrapping_add(state)));
    }

    /// The most that the positive terms can come to.
    pub fn gains(&self) -> f64 {
        self.base_gains + self.staged.iter().chain(&self.acting).map(Term::gains).sum::<f64>()
    }

    /// The most roundings that one term meets on its way into the sum.
    pub fn roundings(&self) -> usize {
        let own = self.staged.iter().chain(&self.acting).map(|term| term.roundings);
        own.fold(self.base_roundings, usize::max) + self.sums
    }
}

/// A sum in which −∞ wins even over NaN, as a forbidden action may compute anything.
#[inline(always)]
pub fn add(one: f64, other: f64) -> f64 {
    if one == f64::NEG_INFINITY || other == f64::NEG_INFINITY {
        f64::NEG_INFINITY
    } else {
        one + other
    }
}

impl Term {
    fn new(program: &Program, recipe: Recipe, limit: f64, task: &Task) -> Result<Self> {
        let (states, variables) = (program.rules.states().0.len(), program.variables().count());
        let mut circuit = Circuit::new(program, vec![recipe.node], limit, task)?;
        let key_axes = circuit.summarize_state()?;
        let key_layers = std::mem::take(&mut circuit.layers);
        let (axes, values) = circuit.finish_as_table()?;
        let (sizes, range) = (&circuit.sizes, valiter_mdp::operator::vectors::range(task, &values));
        let actions = states..if recipe.acts { variables } else { states };
        let target: Vec<Axis> = key_axes.iter().copied().chain(actions).collect();
        let (table, roundings) = expect(circuit.layers, &axes, values, &target, sizes, task)?;
        let width = program.rules.actions().len();
        let can_close = recipe.acts && recipe.scale.is_none() && width >= MANY_ACTIONS;
        Ok(Self {
            open: if can_close {
                open(&table[..table.len() - SLACK], width, task)?
            } else {
                Vec::new()
            },
            keys: keys(key_layers, &key_axes, states, sizes, task)?,
            scale: recipe.scale.map_or(1.0, |scale| program.uniform[scale]),
            inputs: Inputs::new(program, [recipe.node]),
            table,
            recipe,
            range,
            roundings,
        })
    }

    #[inline(always)]
    pub fn key(&self, state: usize) -> usize {
        self.keys.get(state).map_or(0, |&key| key as usize)
    }

    fn gains(&self) -> f64 {
        let (low, high) = (self.scale * self.range.0, self.scale * self.range.1);
        [low, high].into_iter().filter(|end| end.is_finite()).fold(0.0, f64::max)
    }
}

/// For each row of `table`, the entries up to its last that is not −∞.
fn open(table: &[f64], width: usize, task: &Task) -> Result<Vec<u32>> {
    let last = |row: &[f64]| row.iter().rposition(|&it| it != f64::NEG_INFINITY);
    let rows = |part: &[f64]| {
        Vec::from_iter(part.chunks(width).map(|row| last(row).map_or(0, |at| at as u32 + 1)))
    };
    Ok(parts::map(task, table.chunks(CHUNK.next_multiple_of(width)), rows)?.concat())
}

/// The expectation of `values` over `axes`, as a table over the `target` axes before the `layers`,
/// with [`SLACK`]; and the roundings in it.
fn expect(
    layers: Vec<Factor>,
    axes: &[Axis],
    mut values: Vec<f64>,
    target: &[Axis],
    sizes: &[usize],
    task: &Task,
) -> Result<(Vec<f64>, usize)> {
    if layers.is_empty() && axes == target {
        values.extend([0.0; SLACK]);
        return Ok((values, 0));
    }
    let sides = Sides { source: &Layout::dense(axes, sizes), target, actions: None };
    let mut pipeline = Pipeline::new(layers, sides, sizes, 1.0, task)?;
    let mut table = pipeline.room()?;
    pipeline.store(&values, &mut table, task)?;
    Ok((table, pipeline.roundings()))
}

/// For each state, the combination of `axes` that the certain `layers` lead to.
fn keys(
    layers: Vec<Factor>,
    axes: &[Axis],
    variables: usize,
    sizes: &[usize],
    task: &Task,
) -> Result<Vec<u32>> {
    if axes.is_empty() {
        return Ok(Vec::new());
    }
    let all: Vec<Axis> = (0..variables).collect();
    let mut read = super::plan::tables(&layers, axes.into()).swap_remove(0);
    read.sort_unstable();
    let numbers = (0..super::index::volume(axes, sizes) as u32).map(f64::from).collect();
    let (table, _) = expect(layers, axes, numbers, &read, sizes, task)?;
    let places = Layout::dense(&read, sizes).index(&all, sizes);
    check_memory(4.0 * places.len() as f64, || "a term of the reward".into())?;
    let mut keys = valiter_memory::zeros(places.len());
    parts::map(task, keys.chunks_mut(CHUNK).enumerate(), |(part, keys)| {
        let places = places.get(part * CHUNK..part * CHUNK + keys.len());
        keys.iter_mut().zip(places).for_each(|(key, place)| *key = table[place] as u32);
    })?;
    Ok(keys)
}

/// The reward and the conditions of `allowed`, as terms. Certain terms of the action are joined
/// where one reads all the state variables of the other, as each costs time in every backup.
fn recipes(program: &mut Program) -> Vec<Recipe> {
    let mut recipes = Vec::new();
    // Each with the state variables that it reads, and whether it is a condition.
    let mut joinable: Vec<(Vec<Id>, Id, bool)> = Vec::new();
    let scope = |program: &Program, node: Id| {
        let is_state = |&id: &Id| program.nodes[id].0 == Op::Variable && program.depends[id].state;
        program.needed([node]).into_iter().filter(is_state).collect::<Vec<Id>>()
    };
    for (scale, node) in addends(program) {
        let depends = program.depends[node];
        if program.depends[scale].stage {
            recipes.push(Recipe { node, scale: Some(scale), acts: depends.action });
            continue;
        }
        let node = program.push(Op::Multiply, &[scale, node]);
        match depends.action && !depends.draw && !depends.stage {
            true => joinable.push((scope(program, node), node, false)),
            false => recipes.push(Recipe { node, scale: None, acts: depends.action }),
        }
    }
    let (zero, ruin) =
        (program.push(Op::Constant(0.0), &[]), program.push(Op::Constant(f64::NEG_INFINITY), &[]));
    for condition in program.conditions() {
        if program.depends[condition].stage {
            let node = program.push(Op::Where, &[condition, zero, ruin]);
            recipes.push(Recipe { node, scale: None, acts: true });
        } else {
            joinable.push((scope(program, condition), condition, true));
        }
    }
    joinable.sort_by_key(|it| it.0.len());
    while let Some((widest, ..)) = joinable.last().cloned() {
        let mut joined: Vec<_> =
            joinable.extract_if(.., |it| it.0.iter().all(|id| widest.contains(id))).collect();
        joined.sort_by_key(|it| it.2);
        let mut node = zero;
        for (_, part, is_condition) in joined {
            node = match is_condition {
                true => program.push(Op::Where, &[part, node, ruin]),
                false if node == zero => part,
                false => program.push(Op::Add, &[node, part]),
            };
        }
        recipes.push(Recipe { node, scale: None, acts: true });
    }
    recipes
}

/// The reward as a sum of products, each of a uniform node and any other.
fn addends(program: &mut Program) -> Vec<(Id, Id)> {
    let one = program.push(Op::Constant(1.0), &[]);
    let (mut open, mut addends) = (vec![(one, program.reward)], Vec::new());
    while let Some((scale, node)) = open.pop() {
        let Node(op, operands) = program.nodes[node].clone();
        let is_uniform = |id: Id| program.depends[id].is_uniform();
        match (op, &operands[..]) {
            _ if is_uniform(node) => {
                addends.push((program.push(Op::Multiply, &[scale, node]), one))
            }
            _ if open.len() + addends.len() + 1 >= MOST_TERMS => addends.push((scale, node)),
            (Op::Add, &[a, b]) => open.extend([(scale, b), (scale, a)]),
            (Op::Subtract, &[a, b]) => {
                open.extend([(program.push(Op::Negative, &[scale]), b), (scale, a)])
            }
            (Op::Negative, &[a]) => open.push((program.push(Op::Negative, &[scale]), a)),
            (Op::Multiply, &[factor, a] | &[a, factor]) | (Op::Divide, &[a, factor])
                if is_uniform(factor) =>
            {
                open.push((program.push(op, &[scale, factor]), a))
            }
            _ => addends.push((scale, node)),
        }
    }
    addends
}
