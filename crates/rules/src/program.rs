//! The rules made ready to run. Each next value becomes a position among its variable's values,
//! interpolation on a grid becomes one more draw, and rewards are always maximised.

use std::sync::Arc;

use valiter_mdp::is_distribution;

use crate::graph::ancestors;
use crate::variable::Locator;
use crate::{Domain, Id, Node, Op, Rules, Table, Variable};

/// Chances whose sum misses 1 by less than this need no closer look.
pub const PLAIN_MISS: f64 = 1e-12;

/// What a node is computed from.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Depends {
    pub state: bool,
    pub action: bool,
    pub draw: bool,
    pub stage: bool,
}

impl Depends {
    /// Whether the node has one value throughout a stage.
    pub fn is_uniform(self) -> bool {
        !(self.state || self.action || self.draw)
    }
}

/// A table whose rows are drawn from.
#[derive(Default)]
pub struct Chances {
    /// Each row's outcomes of positive probability. A faulty row has the one outcome NaN.
    pub outcomes: Vec<(f64, f64)>,
    starts: Vec<usize>,
    pub longest: usize,
}

#[derive(Clone)]
pub struct Program {
    pub rules: Rules,
    /// Whether `reward` is the negative of what the rules give.
    pub minimize: bool,
    pub nodes: Vec<Node>,
    pub depends: Vec<Depends>,
    /// The value of each uniform node at the present stage.
    pub uniform: Vec<f64>,
    pub stage: usize,
    /// The next position of each state variable.
    pub next: Vec<Id>,
    /// The first, where the rules work it out.
    pub first: Vec<Id>,
    pub reward: Id,
    /// The further measures that are listed with each outcome: none, unless they are asked for.
    pub measures: Vec<Id>,
    pub allowed: Option<Id>,
    pub terminated: Option<Id>,
    pub locators: Arc<[Locator]>,
    /// One for each table; empty for those that nothing is drawn from.
    pub chances: Arc<[Chances]>,
}

impl Program {
    pub fn new(rules: &Rules, minimize: bool) -> Self {
        let definition = rules.definition();
        let mut is_drawn = vec![false; definition.tables.len()];
        for Node(op, _) in &definition.nodes {
            if let Op::Draw(table) = op {
                is_drawn[*table] = true;
            }
        }
        let chances = |(table, drawn)| if drawn { Chances::new(table) } else { Chances::default() };
        let mut program = Self {
            rules: rules.clone(),
            minimize,
            nodes: Vec::new(),
            depends: Vec::new(),
            uniform: Vec::new(),
            stage: 0,
            next: Vec::new(),
            first: Vec::new(),
            measures: Vec::new(),
            reward: definition.reward,
            allowed: definition.allowed,
            terminated: definition.terminated,
            locators: definition.states.iter().map(|it| Locator::new(&it.domain)).collect(),
            chances: definition.tables.iter().zip(is_drawn).map(chances).collect(),
        };
        for Node(op, operands) in &definition.nodes {
            program.push(*op, operands);
        }
        [program.next, program.first] = [&definition.next, &definition.first]
            .map(|values| (0..).zip(values).map(|(at, &value)| program.land(at, value)).collect());
        if minimize {
            program.reward = program.push(Op::Negative, &[definition.reward]);
        }
        program
    }

    /// The state variables, and then the action variables.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.rules.states().0.iter().chain(self.rules.actions().0)
    }

    /// The nodes that say where a step leads.
    pub fn destination(&self) -> impl Iterator<Item = Id> {
        self.next.iter().copied().chain(self.terminated)
    }

    /// Those, and what an outcome pays.
    pub fn outcome(&self) -> impl Iterator<Item = Id> {
        self.destination().chain([self.reward]).chain(self.measures.iter().copied())
    }

    /// The nodes that `targets` need and that are not uniform, in order.
    pub fn needed(&self, targets: impl IntoIterator<Item = Id>) -> Vec<Id> {
        let needed = ancestors(&self.nodes, targets);
        (0..needed.len()).filter(|&id| needed[id] && !self.depends[id].is_uniform()).collect()
    }

    /// The conditions that must all hold for an action to be allowed.
    pub fn conditions(&self) -> Vec<Id> {
        const MOST: usize = 128;
        let (mut open, mut conditions) = (Vec::from_iter(self.allowed), Vec::new());
        while let Some(node) = open.pop() {
            match &self.nodes[node] {
                Node(Op::And, both) if open.len() + conditions.len() < MOST => open.extend(both),
                _ => conditions.push(node),
            }
        }
        conditions
    }

    /// The most outcomes that the node can have: 1, unless it is a draw.
    pub fn width(&self, id: Id) -> usize {
        match &self.nodes[id] {
            Node(Op::Draw(table), _) => self.chances[*table].longest,
            Node(Op::DrawAmong, chances) => chances.len(),
            _ => 1,
        }
    }

    pub fn push(&mut self, op: Op, operands: &[Id]) -> Id {
        let id = self.nodes.len();
        let is_state = op == Op::Variable && self.rules.states().0.iter().any(|it| it.node == id);
        let any = |has: fn(&Depends) -> bool| operands.iter().any(|&id| has(&self.depends[id]));
        self.depends.push(Depends {
            state: is_state || any(|it| it.state),
            action: op == Op::Variable && !is_state || any(|it| it.action),
            draw: op.is_draw() || any(|it| it.draw),
            stage: op == Op::Stage || any(|it| it.stage),
        });
        self.nodes.push(Node(op, operands.into()));
        self.uniform.push(f64::NAN);
        self.refresh(id);
        id
    }

    pub fn set_stage(&mut self, stage: usize) {
        self.stage = stage;
        for id in 0..self.nodes.len() {
            if self.depends[id].stage {
                self.refresh(id);
            }
        }
    }

    fn refresh(&mut self, id: Id) {
        if self.depends[id].is_uniform() {
            self.uniform[id] = self.scalar(id, &self.uniform);
        }
    }

    /// The value of a node that is no draw, from the `values` of those before it.
    #[inline(always)]
    pub fn scalar(&self, id: Id, values: &[f64]) -> f64 {
        let (Node(op, operands), mut value) = (&self.nodes[id], [0.0]);
        self.operate(*op, |at| std::slice::from_ref(&values[operands[at]]), &mut value);
        value[0]
    }

    /// The position that the next `value` of a state `variable` leads to.
    fn land(&mut self, variable: usize, value: Id) -> Id {
        let domain = &self.rules.states().0[variable].domain;
        let is_copy = self.variables().any(|other| other.node == value && other.domain == *domain);
        if is_copy || !matches!(domain, Domain::Grid(_)) {
            return self.push(Op::Position(variable), &[value]);
        }
        let cell = self.push(Op::Cell(variable), &[value]);
        let above = self.push(Op::Share(variable), &[value, cell]);
        let one = self.push(Op::Constant(1.0), &[]);
        let below = self.push(Op::Subtract, &[one, above]);
        let side = self.push(Op::DrawAmong, &[below, above]);
        self.push(Op::Add, &[cell, side])
    }
}

impl Chances {
    fn new(table: &Table) -> Self {
        let mut chances = Self { starts: vec![0], ..Self::default() };
        let mut row = Vec::new();
        for given in table.values.chunks(table.shape[table.shape.len() - 1]) {
            given.clone_into(&mut row);
            let before = chances.outcomes.len();
            possible(&mut row, |outcome, chance| chances.outcomes.push((outcome, chance)));
            chances.longest = chances.longest.max(chances.outcomes.len() - before);
            chances.starts.push(chances.outcomes.len());
        }
        chances
    }

    /// The outcomes of the row with this number, which is NaN if it lies outside the table.
    pub fn row(&self, row: f64) -> &[(f64, f64)] {
        match row.is_nan() {
            true => &[(f64::NAN, 1.0)],
            false => &self.outcomes[self.starts[row as usize]..self.starts[row as usize + 1]],
        }
    }
}

/// Calls `each` with the outcomes that `row` makes possible, and their chances scaled to sum to 1.
/// If it is no distribution, the one outcome is NaN.
#[inline]
pub fn possible(row: &mut [f64], mut each: impl FnMut(f64, f64)) {
    // What is left over from the others, as in 1 − 0.9 − 0.1, can fall just below 0.
    row.iter_mut().filter(|p| (-1e-15..0.0).contains(*p)).for_each(|p| *p = 0.0);
    let is_plain =
        row.iter().all(|&p| p >= 0.0) && (row.iter().sum::<f64>() - 1.0).abs() < PLAIN_MISS;
    if !is_plain && !is_distribution(row) {
        return each(f64::NAN, 1.0);
    }
    let sum: f64 = row.iter().sum();
    for (outcome, &chance) in row.iter().enumerate().filter(|(_, chance)| **chance > 0.0) {
        each(outcome as f64, chance / sum);
    }
}
