//! The variables that the labels of a stored model's states are made of: the parts of a tuple,
//! `stock=3 coming=2`, or the words and numbers of `a3b5`.

use std::collections::{HashMap, HashSet};

use valiter_mdp::Labels;

/// So many labels, such as that of a terminal state, may have another form than the rest.
const MOST_ODD: usize = 2;

/// One variable of the labels.
pub struct Field {
    /// Its own name, or else `state[0]`, `state[1]` and so on.
    pub name: String,
    /// Numbers in rising order, and anything else as it first appears.
    pub values: Vec<String>,
    /// The position of each state's value, if its label has one.
    pub positions: Vec<Option<u32>>,
}

impl Field {
    /// The name of its column, which no column of a policy can be mistaken for.
    pub fn column(&self) -> String {
        let place = self.name.strip_prefix("state[").and_then(|rest| rest.strip_suffix(']'));
        format!("state.{}", place.unwrap_or(&self.name))
    }

    /// Its values, if all are numbers.
    pub fn numbers(&self) -> Option<Vec<f64>> {
        self.values
            .iter()
            .map(|value| value.parse().ok().filter(|it: &f64| it.is_finite()))
            .collect()
    }

    /// Its value in `state`.
    pub fn of(&self, state: usize) -> Option<&str> {
        self.positions[state].map(|position| &*self.values[position as usize])
    }
}

/// The variables of `states`: two or more, which tell the states apart, or else none.
pub fn fields(states: &Labels) -> Vec<Field> {
    let all = || {
        split(states, tuple).or_else(|| split(states, assignments)).or_else(|| split_words(states))
    };
    let fields = (!states.is_numbered()).then(all).flatten().unwrap_or_default();
    let mut seen = HashSet::new();
    let is_new = |state: usize| {
        let positions: Option<Vec<u32>> =
            fields.iter().map(|field| field.positions[state]).collect();
        positions.is_none_or(|positions| seen.insert(positions))
    };
    let names: HashSet<&String> = fields.iter().map(|field| &field.name).collect();
    if names.len() >= fields.len().max(2) && (0..states.len()).all(is_new) {
        fields
    } else {
        Vec::new()
    }
}

/// The parts of a label, each with its name or none.
type Parts<'a> = Option<Vec<(&'a str, &'a str)>>;

fn split(states: &Labels, parts: fn(&str) -> Parts) -> Option<Vec<Field>> {
    let names = |label: &str| {
        parts(label).map(|own| own.iter().map(|it| it.0.to_owned()).collect::<Vec<_>>())
    };
    let head: Vec<_> =
        states.iter().take(2 * MOST_ODD + 1).filter_map(|label| names(&label)).collect();
    let form = head.iter().max_by_key(|form| head.iter().filter(|other| other == form).count())?;
    let field =
        |name: &String| Field { name: name.clone(), values: Vec::new(), positions: Vec::new() };
    let mut fields: Vec<Field> = form.iter().map(field).collect();
    let (mut known, mut odd) = (vec![HashMap::new(); fields.len()], 0);
    for label in states.iter() {
        let own = parts(&label).filter(|own| own.iter().map(|it| it.0).eq(form));
        odd += usize::from(own.is_none());
        if odd > MOST_ODD {
            return None;
        }
        for (at, (field, known)) in fields.iter_mut().zip(&mut known).enumerate() {
            field.positions.push(own.as_ref().map(|own| {
                known.get(own[at].1).copied().unwrap_or_else(|| {
                    field.values.push(own[at].1.into());
                    *known.entry(own[at].1.to_owned()).or_insert(field.values.len() as u32 - 1)
                })
            }));
        }
    }
    fields.iter_mut().for_each(sort);
    Some(numbered(fields))
}

fn numbered(mut fields: Vec<Field>) -> Vec<Field> {
    for (at, field) in fields.iter_mut().enumerate() {
        if field.name.is_empty() || field.name.starts_with("state[") {
            field.name = format!("state[{at}]");
        }
    }
    fields
}

fn sort(field: &mut Field) {
    let Some(numbers) = field.numbers() else { return };
    let mut order: Vec<usize> = (0..numbers.len()).collect();
    order.sort_by(|&a, &b| numbers[a].total_cmp(&numbers[b]));
    let mut ranks = vec![0; order.len()];
    (0..).zip(&order).for_each(|(rank, &at)| ranks[at] = rank);
    field.values = order.iter().map(|&at| std::mem::take(&mut field.values[at])).collect();
    field.positions.iter_mut().flatten().for_each(|position| *position = ranks[*position as usize]);
}

/// `(3, 'dry', (1, 2))` or `State(stock=3, weather='dry')`. An inner tuple without a name is taken
/// apart too.
fn tuple(label: &str) -> Parts<'_> {
    let (kind, inside) = label.strip_suffix(')')?.split_once('(')?;
    let (mut depth, mut quote) = (0, None);
    let is_between = |letter: char| {
        match (letter, quote) {
            (_, Some(open)) => quote = (letter != open).then_some(open),
            ('\'' | '"', _) => quote = Some(letter),
            ('(' | '[' | '{', _) => depth += 1,
            (')' | ']' | '}', _) => depth -= 1,
            _ => {}
        }
        letter == ',' && depth == 0 && quote.is_none()
    };
    let mut parts = Vec::new();
    for item in inside.split(is_between).map(str::trim).filter(|item| !item.is_empty()) {
        let (name, value) = if kind.is_empty() { ("", item) } else { item.split_once('=')? };
        // One level at a time, so that no label can nest deeper than the stack.
        match (name.is_empty() && item.starts_with('(') && !item[1..].contains('('))
            .then(|| tuple(item))
        {
            Some(Some(inner)) => parts.extend(inner),
            _ => parts.push((name, value.trim_matches(['\'', '"']))),
        }
    }
    Some(parts)
}

/// `stock=3 weather=dry`.
fn assignments(label: &str) -> Parts<'_> {
    label.split(' ').map(|item| item.split_once('=')).collect()
}

/// The runs of letters and of digits in `a3b5` or `hard12-vs-A`.
fn words(label: &str) -> Parts<'_> {
    let is_plain = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let runs = label
        .split('-')
        .flat_map(|part| part.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()));
    let is_named = label.starts_with(char::is_alphabetic) && label.contains(char::is_numeric);
    (is_plain && is_named)
        .then(|| runs.map(|run| Some(("", str::from_utf8(run).ok()?))).collect())?
}

/// A word that never changes names what follows it. Such labels count only if nearly all
/// combinations occur, as anything else is just a name with digits in it.
fn split_words(states: &Labels) -> Option<Vec<Field>> {
    let (mut fields, mut name) = (Vec::new(), String::new());
    for field in split(states, words)? {
        match &field.values[..] {
            [word] => name = if field.numbers().is_some() { String::new() } else { word.clone() },
            _ => fields.push(Field { name: std::mem::take(&mut name), ..field }),
        }
    }
    let combinations: f64 = fields.iter().map(|field| field.values.len() as f64).product();
    (combinations >= 9.0 && combinations <= 1.1 * states.len() as f64).then(|| numbered(fields))
}
