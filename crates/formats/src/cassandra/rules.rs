//! A table that is given by entries with wildcards, of which a later one overrides an earlier.
//! Nothing is expanded, so the memory is that of the file, whatever the wildcards imply.

use std::rc::Rc;

use foldhash::HashMap;

/// An action, a state, and up to two more indices; each may be [`ANY`], and unused ones are.
pub type Key = [u32; 4];
pub const ANY: u32 = u32::MAX;

/// The numbers of a row that are not 0, with their places, in order.
pub type Row = Rc<[(u32, f64)]>;

pub enum Value {
    Constant(f64),
    /// Along the table's last index.
    Row(Row),
    /// 1 where the last index is the state.
    Identity,
}

pub struct Statement {
    order: usize,
    pub line: u32,
    pub value: Value,
}

#[derive(Default)]
pub struct Statements {
    /// How many indices the table has.
    pub rank: usize,
    rules: HashMap<Key, Statement>,
    /// The patterns of wildcards in use, as masks to `|` a key with.
    patterns: Vec<Key>,
    /// For each action and state as they were written, the third indices written with them.
    singles: HashMap<[u32; 2], Vec<u32>>,
    count: usize,
}

impl Statements {
    pub fn new(rank: usize) -> Self {
        Self { rank, ..Self::default() }
    }

    pub fn add(&mut self, key: Key, line: u32, value: Value) {
        let pattern = key.map(|index| if index == ANY { ANY } else { 0 });
        if !self.patterns.contains(&pattern) {
            self.patterns.push(pattern);
        }
        self.count += 1;
        let is_new = self.rules.insert(key, Statement { order: self.count, line, value }).is_none();
        if is_new && key[2] != ANY {
            self.singles.entry([key[0], key[1]]).or_default().push(key[2]);
        }
    }

    /// The last rule that covers all of `key`.
    pub fn last(&self, key: Key) -> Option<&Statement> {
        let masked = |pattern: &Key| std::array::from_fn(|at| key[at] | pattern[at]);
        let covering = self.patterns.iter().filter_map(|pattern| self.rules.get(&masked(pattern)));
        covering.max_by_key(|rule| rule.order)
    }

    /// The number at `key`, and its line; 0 and 0 where nothing was said.
    pub fn get(&self, key: Key) -> (f64, u32) {
        let Some(rule) = self.last(key) else { return (0.0, 0) };
        let last = key[self.rank - 1];
        let number = match &rule.value {
            Value::Constant(number) => *number,
            Value::Row(row) => {
                row.binary_search_by_key(&last, |at| at.0).map_or(0.0, |at| row[at].1)
            }
            Value::Identity => f64::from(last == key[1]),
        };
        (number, rule.line)
    }

    /// Whether any number depends on the last index.
    pub fn varies_along_last(&self) -> bool {
        let varies = |(key, rule): (&Key, &Statement)| {
            key[self.rank - 1] != ANY || !matches!(rule.value, Value::Constant(_))
        };
        self.rules.iter().any(varies)
    }

    /// The third indices, of `len` in all, at which the row of `action` and `state` may not be 0.
    /// Some may repeat. How many there are is known at once, as the iterator's lower bound.
    pub fn candidates(&self, action: u32, state: u32, len: u32) -> impl Iterator<Item = u32> {
        let (span, row) = match self.last([action, state, ANY, ANY]).map(|rule| &rule.value) {
            Some(Value::Constant(number)) if *number != 0.0 => (0..len, &[][..]),
            Some(Value::Identity) => (state..state + 1, &[][..]),
            Some(Value::Row(row)) => (0..0, &row[..]),
            _ => (0..0, &[][..]),
        };
        let [both, by_action, by_state, neither] =
            [[action, state], [action, ANY], [ANY, state], [ANY, ANY]]
                .map(|key| self.singles.get(&key).map_or(&[][..], Vec::as_slice));
        let singles = both.iter().chain(by_action).chain(by_state).chain(neither);
        span.chain(row.iter().map(|entry| entry.0)).chain(singles.copied())
    }
}
