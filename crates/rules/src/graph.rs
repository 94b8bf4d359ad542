//! The rules as plain data: a graph of expressions and draws over the variables.

use serde::{Deserialize, Serialize};

use crate::Variable;

/// The place of a node in [`Definition::nodes`].
pub type Id = usize;

/// Everything that a model given as rules consists of. [`Rules::new`](crate::Rules::new) checks it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Definition {
    /// The variables of the state. States are numbered with the last one changing fastest.
    pub states: Vec<Variable>,
    /// The variables of the action, numbered likewise. A reward process has none.
    pub actions: Vec<Variable>,
    /// The parameters and other arrays that nodes read.
    pub tables: Vec<Table>,
    /// The graph. Each node comes after its operands.
    pub nodes: Vec<Node>,
    /// The next value of each state variable.
    pub next: Vec<Id>,
    /// The reward, or the cost if `minimize` is set.
    pub reward: Id,
    /// Whether `reward` is a cost.
    pub minimize: bool,
    /// Whether the action may be taken. It cannot depend on a draw.
    pub allowed: Option<Id>,
    /// Whether the episode ends with this step.
    pub terminated: Option<Id>,
    /// Further quantities of a step, by name.
    pub measures: Vec<(String, Id)>,
    /// The start states, as the position of each variable, with their probabilities.
    pub start: Vec<(Vec<usize>, f64)>,
    /// In place of those, the first value of each state variable, from draws and parameters.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub first: Vec<Id>,
    /// The discount to use when the caller gives none.
    pub gamma: Option<f64>,
    /// The parameters that shaped the graph itself, and so cannot be replaced in it.
    pub fixed: Vec<String>,
}

/// An array of numbers in row order; with an empty shape, one number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    /// The parameter's name, if it is one.
    pub name: Option<String>,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The entries.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<f64>,
}

/// An operation and its operands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node(pub Op, pub Vec<Id>);

/// What a node computes. Every value is a 64-bit float, and truth is 1 or 0.
///
/// What has no answer, such as an index outside its table, gives NaN. That spreads through every
/// operation, comparisons included, except where it cannot matter: the branch that `Where` does
/// not take, `And` with a false operand, and `Or` with a true one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Op {
    /// A finite number.
    Constant(f64),
    /// The value of the [`Variable`] that names this node; for a label, its position.
    Variable,
    /// The number of decisions made so far, under a horizon.
    Stage,
    /// The entry of this table at the operands.
    Lookup(usize),
    /// A random index into the row of this table at the operands.
    Draw(usize),
    /// A random index into the operands, which are its chances.
    DrawAmong,
    /// A random number from 0 to 1.
    Uniform,
    /// A random number from the standard normal distribution.
    Normal,
    /// The second operand if the first is not 0, and else the third.
    Where,

    Add,
    Subtract,
    Multiply,
    Divide,
    /// As in Python. NaN from 2^53 up, where whole numbers are no longer exact.
    FloorDivide,
    /// As in Python: it has the sign of the divisor. NaN from 2^53 up.
    Remainder,
    Power,
    Minimum,
    Maximum,
    Arctan2,
    Less,
    LessEqual,
    Equal,
    And,
    Or,

    Not,
    Isnan,
    Negative,
    Absolute,
    Floor,
    Ceil,
    /// The nearest whole number, with halves going to the even one.
    Rint,
    Trunc,
    Sqrt,
    Exp,
    Expm1,
    Log,
    Log2,
    Log10,
    Log1p,
    Sin,
    Cos,
    Tan,
    Tanh,

    /// The position of the operand among the values of this state variable.
    #[doc(hidden)]
    #[serde(skip)]
    Position(usize),
    /// The last point of this state variable's grid that is not above the operand.
    #[doc(hidden)]
    #[serde(skip)]
    Cell(usize),
    /// How far the first operand lies from its cell, the second, towards the next point.
    #[doc(hidden)]
    #[serde(skip)]
    Share(usize),
}

impl Op {
    pub(crate) fn is_draw(self) -> bool {
        matches!(self, Self::Draw(_) | Self::DrawAmong | Self::Uniform | Self::Normal)
    }

    /// Whether a definition with these `tables` may give the operation so many `operands`.
    pub(crate) fn takes(self, operands: usize, tables: &[Table]) -> bool {
        use Op::*;
        let axes = |table: usize| tables.get(table).map(|table| table.shape.len());
        match self {
            Constant(number) => operands == 0 && number.is_finite(),
            Variable | Stage | Uniform | Normal => operands == 0,
            Lookup(table) => axes(table) == Some(operands),
            Draw(table) => axes(table) == Some(operands + 1),
            DrawAmong => operands > 0,
            Where => operands == 3,
            Add | Subtract | Multiply | Divide | FloorDivide | Remainder | Power | Minimum
            | Maximum | Arctan2 | Less | LessEqual | Equal | And | Or => operands == 2,
            Not | Isnan | Negative | Absolute | Floor | Ceil | Rint | Trunc | Sqrt | Exp
            | Expm1 | Log | Log2 | Log10 | Log1p | Sin | Cos | Tan | Tanh => operands == 1,
            Position(_) | Cell(_) | Share(_) => false,
        }
    }
}

/// Whether each node is one of `targets` or something that they are computed from.
pub(crate) fn ancestors(nodes: &[Node], targets: impl IntoIterator<Item = Id>) -> Vec<bool> {
    let mut needed = vec![false; nodes.len()];
    targets.into_iter().for_each(|target| needed[target] = true);
    for (id, Node(_, operands)) in nodes.iter().enumerate().rev() {
        if needed[id] {
            operands.iter().for_each(|&operand| needed[operand] = true);
        }
    }
    needed
}
