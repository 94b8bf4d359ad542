//! Writing rules in Rust.

use std::cell::RefCell;

use valiter_mdp::Result;

use crate::{Definition, Domain, Id, Node, Op, Rules, Table, Variable};

/// Collects variables and expressions, and makes [`Rules`] of them. See the [crate]'s example.
pub struct Builder(RefCell<Definition>);

/// A quantity of one step. Arithmetic on it adds to the rules of its [`Builder`].
#[derive(Clone, Copy)]
pub struct Expr<'a> {
    builder: &'a Builder,
    node: Id,
}

/// An array of numbers that the rules can index or draw from.
#[derive(Clone, Copy)]
pub struct Parameter<'a> {
    builder: &'a Builder,
    table: usize,
}

/// An [`Expr`] or a number.
pub trait Operand: Copy {
    /// Its node in the rules of `builder`.
    fn node(self, builder: &Builder) -> Id;
}

impl Operand for Expr<'_> {
    fn node(self, builder: &Builder) -> Id {
        assert!(std::ptr::eq(self.builder, builder), "the expression is of another builder");
        self.node
    }
}

impl Operand for f64 {
    fn node(self, builder: &Builder) -> Id {
        builder.constant(self).node
    }
}

impl Default for Builder {
    fn default() -> Self {
        let nodes = vec![Node(Op::Constant(0.0), Vec::new())];
        Self(RefCell::new(Definition { nodes, reward: 0, ..Definition::default() }))
    }
}

impl Builder {
    /// Rules with no variables yet, and a reward of 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a state variable. It stays as it is, unless [`Builder::next`] says otherwise.
    pub fn state(&self, name: &str, domain: Domain) -> Expr<'_> {
        let variable = self.push(Op::Variable, Vec::new());
        let definition = &mut *self.0.borrow_mut();
        definition.states.push(Variable { name: name.into(), domain, node: variable.node });
        definition.next.push(variable.node);
        variable
    }

    /// Adds an action variable.
    pub fn action(&self, name: &str, domain: Domain) -> Expr<'_> {
        let variable = self.push(Op::Variable, Vec::new());
        let node = variable.node;
        self.0.borrow_mut().actions.push(Variable { name: name.into(), domain, node });
        variable
    }

    /// Adds an array in row order, which [`Rules::with_parameter`] can replace.
    pub fn parameter(&self, name: &str, shape: &[usize], values: &[f64]) -> Parameter<'_> {
        let tables = &mut self.0.borrow_mut().tables;
        tables.push(Table { name: Some(name.into()), shape: shape.into(), values: values.into() });
        Parameter { builder: self, table: tables.len() - 1 }
    }

    /// A number.
    pub fn constant(&self, number: f64) -> Expr<'_> {
        match number.is_finite() {
            true => self.push(Op::Constant(number), Vec::new()),
            false => self.constant(if number.is_nan() { 0.0 } else { number.signum() }) / 0.0,
        }
    }

    /// The number of decisions made so far, under a horizon.
    pub fn stage(&self) -> Expr<'_> {
        self.push(Op::Stage, Vec::new())
    }

    /// A random index into `chances`.
    pub fn draw(&self, chances: &[Expr]) -> Expr<'_> {
        self.apply(Op::DrawAmong, chances)
    }

    /// Any operation, such as [`Op::Log`].
    pub fn apply(&self, op: Op, operands: &[Expr]) -> Expr<'_> {
        self.push(op, operands.iter().map(|operand| operand.node(self)).collect())
    }

    /// Sets the next value of `state`.
    ///
    /// # Panics
    ///
    /// If `state` did not come from [`Builder::state`].
    pub fn next(&self, state: Expr, value: impl Operand) {
        let (state, value) = (state.node(self), value.node(self));
        let definition = &mut *self.0.borrow_mut();
        let at = definition.states.iter().position(|variable| variable.node == state);
        definition.next[at.expect("only a state variable has a next value")] = value;
    }

    /// Sets the reward of a step.
    pub fn reward(&self, reward: impl Operand) {
        let reward = reward.node(self);
        let definition = &mut *self.0.borrow_mut();
        (definition.reward, definition.minimize) = (reward, false);
    }

    /// Sets the cost of a step, in place of a reward.
    pub fn cost(&self, cost: impl Operand) {
        self.reward(cost);
        self.0.borrow_mut().minimize = true;
    }

    /// Forbids each action under which `condition` is false.
    pub fn allow(&self, condition: Expr) {
        let earlier = self.0.borrow().allowed.map(|node| Expr { builder: self, node });
        let both = earlier.map_or(condition, |earlier| condition & earlier).node(self);
        self.0.borrow_mut().allowed = Some(both);
    }

    /// Ends the episode with any step in which `condition` is true.
    pub fn terminate(&self, condition: Expr) {
        let earlier = self.0.borrow().terminated.map(|node| Expr { builder: self, node });
        let either = earlier.map_or(condition, |earlier| condition | earlier).node(self);
        self.0.borrow_mut().terminated = Some(either);
    }

    /// Starts in the state whose variables have these `positions` among their values.
    pub fn start(&self, positions: &[usize]) {
        self.0.borrow_mut().start = vec![(positions.into(), 1.0)];
    }

    /// Starts with these `values` of the state variables, which may be drawn.
    pub fn start_at(&self, values: &[Expr]) {
        self.0.borrow_mut().first = values.iter().map(|value| value.node(self)).collect();
    }

    /// Names a further quantity of a step. A [`Formula`](crate::Formula) gives its actions so.
    pub fn measure(&self, name: &str, value: Expr) {
        self.0.borrow_mut().measures.push((name.into(), value.node(self)));
    }

    /// Checks the rules, and returns them.
    pub fn build(&self) -> Result<Rules> {
        Rules::new(self.0.borrow().clone())
    }

    fn push(&self, op: Op, operands: Vec<Id>) -> Expr<'_> {
        let nodes = &mut self.0.borrow_mut().nodes;
        nodes.push(Node(op, operands));
        Expr { builder: self, node: nodes.len() - 1 }
    }
}

impl<'a> Parameter<'a> {
    /// The entry at `indices`, of which there is one for each axis.
    pub fn at(self, indices: &[Expr]) -> Expr<'a> {
        self.builder.apply(Op::Lookup(self.table), indices)
    }

    /// A random index into the row of chances at `indices`: one for each axis but the last.
    pub fn draw(self, indices: &[Expr]) -> Expr<'a> {
        self.builder.apply(Op::Draw(self.table), indices)
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident => $op:ident),*) => {$(
        $(#[$doc])*
        pub fn $name(self, other: impl Operand) -> Self {
            self.with(Op::$op, other)
        }
    )*};
}

impl Expr<'_> {
    methods! {
        /// The smaller of the two.
        min => Minimum,
        /// The larger of the two.
        max => Maximum,
        /// This to the power of `other`.
        pow => Power,
        /// Whether this is less than `other`.
        lt => Less,
        /// Whether this is at most `other`.
        le => LessEqual,
        /// Whether the two are equal.
        eq => Equal
    }

    /// Whether this is more than `other`.
    pub fn gt(self, other: impl Operand) -> Self {
        !self.le(other)
    }

    /// Whether this is at least `other`.
    pub fn ge(self, other: impl Operand) -> Self {
        !self.lt(other)
    }

    /// `yes` where this is true, and else `no`.
    pub fn select(self, yes: impl Operand, no: impl Operand) -> Self {
        let operands = vec![self.node, yes.node(self.builder), no.node(self.builder)];
        self.builder.push(Op::Where, operands)
    }

    fn with(self, op: Op, other: impl Operand) -> Self {
        self.builder.push(op, vec![self.node, other.node(self.builder)])
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident => $op:ident),*) => {$(
        impl<T: Operand> std::ops::$trait<T> for Expr<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with(Op::$op, other)
            }
        }

        impl<'a> std::ops::$trait<Expr<'a>> for f64 {
            type Output = Expr<'a>;

            fn $method(self, other: Expr<'a>) -> Expr<'a> {
                other.builder.constant(self).with(Op::$op, other)
            }
        }
    )*};
}

operators! {
    Add add => Add, Sub sub => Subtract, Mul mul => Multiply, Div div => Divide,
    Rem rem => Remainder, BitAnd bitand => And, BitOr bitor => Or
}

impl std::ops::Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.builder.apply(Op::Negative, &[self])
    }
}

impl std::ops::Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.builder.apply(Op::Not, &[self])
    }
}
