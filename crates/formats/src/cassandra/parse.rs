//! The entries of a Cassandra file, read but not yet expanded.

use foldhash::HashMap;
use valiter_mdp::{Labels, check_discount, check_size, did_you_mean};

use super::rules::{ANY, Row, Statements, Value};
use super::tokens::Tokens;
use crate::error::{Result, quoted, refuse};
use crate::{PARTLY_OBSERVED, label};

/// States, actions or observations.
#[derive(Default)]
pub struct Set<'a> {
    kind: &'static str,
    pub labels: Labels,
    indices: HashMap<&'a [u8], u32>,
}

impl<'a> Set<'a> {
    fn read(kind: &'static str, tokens: &mut Tokens<'a>) -> Result<Self> {
        let (line, mut names, mut set) =
            (tokens.line, Vec::new(), Self { kind, ..Self::default() });
        while !tokens.at_entry() {
            let Ok(name) = str::from_utf8(tokens.next) else {
                return tokens.expected("UTF-8 text");
            };
            set.indices.insert(tokens.take(), names.len() as u32);
            names.push(name);
        }
        set.labels = match names[..] {
            [count] if count.starts_with(|c: char| c.is_ascii_digit() || c == '-') => {
                set.indices.clear();
                match count.parse() {
                    Ok(count) if (1..ANY).contains(&count) => Labels::numbered(count as usize),
                    _ => refuse!(
                        "line {line}: the number of {kind}s is {}; the limit is 1 to {}",
                        quoted(count),
                        ANY - 1
                    ),
                }
            }
            [] => refuse!("line {line}: there are no {kind}s"),
            _ => label::distinct(kind, &names).or_else(|cause| refuse!("line {line}: {cause}"))?,
        };
        Ok(set)
    }

    pub fn len(&self) -> u32 {
        self.labels.len() as u32
    }

    fn find(&self, token: &[u8]) -> Option<u32> {
        let numbered = || str::from_utf8(token).ok()?.parse().ok().filter(|&at| at < self.len());
        self.indices.get(token).copied().or_else(numbered)
    }

    /// Takes a name or a number.
    fn member(&self, tokens: &mut Tokens) -> Result<u32> {
        let (line, token) = (tokens.line, tokens.take());
        if let Some(index) = self.find(token) {
            return Ok(index);
        }
        let advice = match self.labels.is_numbered() {
            true => format!("; they are numbered from 0 to {}", self.len() - 1),
            false => did_you_mean(&String::from_utf8_lossy(token), self.labels.iter()),
        };
        refuse!("line {line}: there is no {} {}{advice}", self.kind, quoted(token))
    }
}

#[derive(Default)]
pub struct File<'a> {
    pub gamma: Option<f64>,
    pub minimize: bool,
    pub states: Set<'a>,
    pub actions: Set<'a>,
    /// Empty in an MDP.
    pub observations: Set<'a>,
    pub start: Option<Row>,
    pub transitions: Statements,
    pub sightings: Statements,
    pub rewards: Statements,
}

impl<'a> File<'a> {
    pub fn parse(text: &'a [u8], underlying_mdp: bool) -> Result<Self> {
        let tokens = &mut Tokens::new(text);
        let (transitions, sightings, rewards) =
            (Statements::new(3), Statements::new(3), Statements::new(3));
        let mut file = Self { transitions, sightings, rewards, ..Self::default() };
        let mut has_entries = false;
        while !tokens.next.is_empty() {
            if !tokens.at_entry() {
                return tokens.expected("an entry such as 'states:' or 'T:'");
            }
            let (line, key) = (tokens.line, tokens.take().to_ascii_lowercase());
            let listed =
                (tokens.next != b":").then(|| tokens.take().eq_ignore_ascii_case(b"include"));
            tokens.take();
            let is_set = matches!(&key[..], b"states" | b"actions" | b"observations");
            let is_entry = matches!(&key[..], b"t" | b"o" | b"r");
            if is_set && has_entries || is_entry && file.states.len().min(file.actions.len()) == 0 {
                refuse!(
                    "line {line}: states, actions and observations must come before T, O and R"
                );
            }
            has_entries |= is_entry;
            match &key[..] {
                b"discount" => {
                    let gamma = tokens.number()?;
                    check_discount(gamma).or_else(|cause| refuse!("line {line}: {cause}"))?;
                    file.gamma = Some(gamma);
                }
                b"values" if tokens.accept("reward") => file.minimize = false,
                b"values" if tokens.accept("cost") => file.minimize = true,
                b"values" => return tokens.expected("'reward' or 'cost'"),
                b"states" if file.states.len() == 0 => file.states = Set::read("state", tokens)?,
                b"actions" if file.actions.len() == 0 => {
                    file.actions = Set::read("action", tokens)?
                }
                b"observations" if !underlying_mdp => refuse!("line {line}: {PARTLY_OBSERVED}"),
                b"observations" if file.observations.len() == 0 => {
                    (file.observations, file.rewards.rank) = (Set::read("observation", tokens)?, 4);
                }
                _ if is_set => refuse!("line {line}: {} are given twice", quoted(key)),
                b"start" if file.states.len() == 0 => {
                    refuse!("line {line}: start must follow states")
                }
                // As it is when there is none, which takes no memory.
                b"start" if listed.is_none() && file.takes_uniform(tokens)? => file.start = None,
                b"start" => file.start = Some(file.read_start(tokens, listed)?),
                b"o" if file.observations.len() == 0 => {
                    refuse!("line {line}: there is an O entry, but no observations")
                }
                [table] if is_entry => file.read_entry(tokens, *table, line)?,
                _ => refuse!("line {line}: {} is no entry of this format", quoted(key)),
            }
            if is_set {
                // Every pair has at least one transition.
                let states = f64::from(file.states.len());
                let size = check_size(states, states * f64::from(file.actions.len()));
                size.or_else(|cause| refuse!("line {line}: {cause}"))?;
            }
        }
        if !has_entries {
            refuse!("the file has no T entries, so there are no transitions");
        }
        Ok(file)
    }

    /// Keywords are in lower case. Another spelling passes for one only if no state has that name.
    fn takes_uniform(&self, tokens: &mut Tokens) -> Result<bool> {
        match self.states.find(tokens.next) {
            Some(state) if tokens.next == b"uniform" => refuse!(
                "line {}: 'uniform' is both a keyword and a state; for the state, write {state}",
                tokens.line
            ),
            Some(_) => Ok(false),
            None => Ok(tokens.accept("uniform")),
        }
    }

    /// `listed` says whether the states that follow are included or excluded, if it is either.
    fn read_start(&self, tokens: &mut Tokens, listed: Option<bool>) -> Result<Row> {
        let (mut ahead, states) = (tokens.clone(), self.states.len());
        let first = ahead.take();
        let is_state = self.states.find(first).is_some() && ahead.at_entry();
        let is_number = Tokens::new(first).number().is_ok();
        let included = match listed {
            None if is_number && !is_state && (states == 1 || !ahead.at_entry()) => {
                return read_row(tokens, states);
            }
            listed => listed.unwrap_or(true),
        };
        let mut members = Vec::new();
        while !tokens.at_entry() {
            members.push(self.states.member(tokens)?);
        }
        members.sort_unstable();
        members.dedup();
        if !included {
            members = (0..states).filter(|state| members.binary_search(state).is_err()).collect();
        }
        Ok(members.iter().map(|&state| (state, 1.0 / members.len() as f64)).collect())
    }

    /// Reads the indices of a `T`, `O` or `R` entry, and the number, row or matrix after them.
    fn read_entry(&mut self, tokens: &mut Tokens, table: u8, line: u32) -> Result<()> {
        let third = if table == b'o' { &self.observations } else { &self.states };
        let sets = [&self.actions, &self.states, third, &self.observations];
        let rules = match table {
            b't' => &mut self.transitions,
            b'o' => &mut self.sightings,
            _ => &mut self.rewards,
        };
        let (mut key, mut given) = ([ANY; 4], 0);
        while given == 0 || given < rules.rank && tokens.accept(":") {
            if sets[given].find(tokens.next).is_none() {
                tokens.split();
            }
            key[given] = if tokens.accept("*") { ANY } else { sets[given].member(tokens)? };
            given += 1;
        }
        // Some MDPs keep a POMDP's place for the observation.
        if table == b'r' && given == rules.rank && tokens.accept(":") {
            tokens.split();
            if !tokens.accept("*") {
                return tokens.expected("'*'");
            }
        }
        let (width, is_chance) = (sets[rules.rank - 1].len(), table != b'r');
        let uniform = Value::Constant(1.0 / f64::from(width));
        let value = match rules.rank - given {
            0 => Value::Constant(tokens.number()?),
            _ if is_chance && tokens.accept("uniform") => uniform,
            2 if is_chance && width == sets[1].len() && tokens.accept("identity") => {
                Value::Identity
            }
            _ if table == b't' && tokens.accept("reset") => {
                self.start.clone().map_or(uniform, Value::Row)
            }
            1 => Value::Row(read_row(tokens, width)?),
            2 => {
                for index in 0..sets[given].len() {
                    key[given] = index;
                    rules.add(key, tokens.line, Value::Row(read_row(tokens, width)?));
                }
                return Ok(());
            }
            _ => return tokens.expected("':' and a state"),
        };
        rules.add(key, line, value);
        Ok(())
    }
}

fn read_row(tokens: &mut Tokens, len: u32) -> Result<Row> {
    let mut row = Vec::new();
    for index in 0..len {
        let number =
            tokens.number().or_else(|cause| refuse!("{cause}; a row has {len} numbers"))?;
        row.extend((number != 0.0).then_some((index, number)));
    }
    Ok(row.into())
}
