//! Storm's explicit format: each state, under it each action, and under that each transition.

mod header;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use valiter_mdp::{Builder, Extra, Labels, Mdp, Outcome, Transition, did_you_mean};

use header::DrnHeader;
pub use header::INTERVAL;

use crate::error::{Result, listed, quoted, refuse};
use crate::names::Names;
use crate::number::Notation;
use crate::terminal::{self, End};
use crate::{ReadOptions, UNDERLYING, label};

/// Reads the model, with the states that `options` names by label or by number made terminal.
pub fn read(source: impl Read, options: &ReadOptions) -> Result<Mdp> {
    let reader = BufReader::with_capacity(1 << 16, source);
    let mut lines = Lines { reader, text: Vec::new(), line: 0 };
    let header = DrnHeader::read(&mut lines, options)?;
    let mut body = Body {
        reward_model: options.reward.as_deref(),
        needs_no_reward: options.needs_no_reward,
        brackets: None,
        header: &header,
        terminal: options.terminal.iter().map(|item| (&item[..], terminal::split(item))).collect(),
        ends: Vec::new(),
        dropped: None,
        builder: Builder::new(Labels::default(), Labels::default()),
        actions: Names::default(),
        last_uses: Vec::new(),
        labels: BTreeMap::new(),
        paid: Default::default(),
        states: 0,
        choices: 0,
        state: None,
        choice: None,
        farthest: (0, 0),
    };
    while let Some((line, text)) = lines.next()? {
        body.add(line, text).or_else(|cause| refuse!("line {line}: {cause}"))?;
    }
    body.finish()
}

struct Lines<R> {
    reader: R,
    text: Vec<u8>,
    line: u32,
}

impl<R: BufRead> Lines<R> {
    /// The next line that is neither empty nor a comment, and its number.
    fn next(&mut self) -> Result<Option<(u32, &str)>> {
        loop {
            self.text.clear();
            if self.reader.read_until(b'\n', &mut self.text)? == 0 {
                return Ok(None);
            }
            self.line = self.line.saturating_add(1);
            if self.line == 1 && self.text.trim_ascii().contains(&b'\r') {
                refuse!("its lines end in CR alone; save it with Unix or Windows line ends");
            }
            if !matches!(self.text.trim_ascii(), [] | [b'/', b'/', ..]) {
                return match str::from_utf8(self.text.trim_ascii()) {
                    Ok(text) => Ok(Some((self.line, text))),
                    Err(_) => refuse!("line {}: this is not UTF-8 text", self.line),
                };
            }
        }
    }
}

struct State {
    is_terminal: bool,
    has_worth: bool,
    first_choice: usize,
}

struct DrnAction {
    action: u32,
    line: u32,
    is_empty: bool,
}

struct Body<'a> {
    header: &'a DrnHeader,
    reward_model: Option<&'a str>,
    needs_no_reward: bool,
    /// The names of the rewards in brackets, and which is the model's own, once the first have been seen.
    brackets: Option<(Vec<String>, Option<usize>)>,
    /// Each item of `--terminal`, and what it says if it is a name with a worth.
    terminal: Vec<(&'a str, Option<(&'a str, f64)>)>,
    ends: Vec<End>,
    /// A terminal state without a worth, and a reward that it would have paid.
    dropped: Option<(usize, f64)>,
    builder: Builder,
    actions: Names,
    /// For each action name, the last state that had it and how often.
    last_uses: Vec<(usize, usize)>,
    /// The states that have each label.
    labels: BTreeMap<String, Vec<u32>>,
    /// What the present state, and its present action, pay in each reward model.
    paid: [Vec<f64>; 2],
    states: usize,
    choices: usize,
    state: Option<State>,
    choice: Option<DrnAction>,
    /// The highest target so far, and its line.
    farthest: (u32, u32),
}

impl Body<'_> {
    fn add(&mut self, line: u32, text: &str) -> Result<()> {
        if let Some(rest) = text.strip_prefix("state") {
            self.add_state(rest.trim_start())
        } else if let Some(rest) = text.strip_prefix("action") {
            self.add_choice(line, rest.trim_start())
        } else {
            self.add_transition(line, text)
        }
    }

    fn add_state(&mut self, text: &str) -> Result<()> {
        self.close_choice()?;
        let (id, mut rest) = word(text);
        if id.parse() != Ok(self.states) {
            refuse!("state {} stands where state {} should", quoted(id), self.states);
        }
        if rest.starts_with('!') {
            refuse!("this is a continuous-time model; valiter takes whole steps");
        }
        if let Some(observed) = rest.strip_prefix('{').filter(|_| self.header.is_pomdp) {
            rest = observed.split_once('}').map_or("", |(_, rest)| rest.trim_start());
        }
        let rest = self.read_rewards(rest, 0)?;
        let first_end = self.ends.len();
        self.end_if_named(id);
        // The pieces between quotes are each one label.
        let labels = rest.split('"').enumerate().flat_map(|(place, piece)| {
            piece.split(move |c: char| place % 2 == 0 && c.is_whitespace())
        });
        for label in labels.filter(|label| !label.is_empty()) {
            self.end_if_named(label);
            match self.labels.get_mut(label) {
                Some(states) => states.push(self.states as u32),
                None => drop(self.labels.insert(label.into(), vec![self.states as u32])),
            }
        }
        let ends = &self.ends[first_end..];
        let (is_terminal, has_worth) = (!ends.is_empty(), ends.iter().any(|end| end.1.is_some()));
        self.state = Some(State { is_terminal, has_worth, first_choice: self.choices });
        self.states += 1;
        Ok(())
    }

    fn end_if_named(&mut self, label: &str) {
        for &(item, split) in &self.terminal {
            let worth = split.filter(|&(name, _)| name == label).map(|(_, worth)| worth);
            self.ends.extend((item == label || worth.is_some()).then_some((self.states, worth)));
        }
    }

    fn add_choice(&mut self, line: u32, text: &str) -> Result<()> {
        self.close_choice()?;
        let (name, rest) = text.split_at(text.find('[').unwrap_or(text.len()));
        let rest = self.read_rewards(rest, 1)?;
        let Some(state) = self.state.as_ref().filter(|_| rest.is_empty()) else {
            refuse!("an action stands under a state, as: action NAME [REWARDS]");
        };
        let (reward, mut position) =
            (self.own().map_or(0.0, |at| sum(&self.paid, at)), itoa::Buffer::new());
        if state.is_terminal && !state.has_worth && reward != 0.0 {
            self.dropped.get_or_insert((self.states - 1, reward));
        }
        let action = match name.trim_end() {
            _ if state.is_terminal => 0,
            "" | "__NOLABEL__" => {
                self.action(position.format(self.choices - state.first_choice), line)?
            }
            name => self.action(name, line)?,
        };
        self.choice = Some(DrnAction { action, line, is_empty: true });
        self.choices += 1;
        Ok(())
    }

    /// The number of `name`, or of `name#2` and so on if this state has it already.
    fn action(&mut self, name: &str, line: u32) -> Result<u32> {
        let mut name = std::borrow::Cow::from(name);
        loop {
            let number = self.actions.number(name.as_bytes(), line);
            let number = number.or_else(|cause| refuse!("the action's name {cause}"))?;
            self.last_uses.resize(self.last_uses.len().max(number as usize + 1), (0, 0));
            let (state, uses) = &mut self.last_uses[number as usize];
            *uses =
                if std::mem::replace(state, self.states) == self.states { *uses + 1 } else { 1 };
            if *uses == 1 {
                return Ok(number);
            }
            name = format!("{name}#{uses}").into();
        }
    }

    fn close_choice(&mut self) -> Result<()> {
        match self.choice.take() {
            Some(DrnAction { is_empty: true, line, .. }) => {
                refuse!("the action on line {line} has no transitions")
            }
            _ => Ok(()),
        }
    }

    fn add_transition(&mut self, line: u32, text: &str) -> Result<()> {
        let parts = text.split_once(':').map(|(next, number)| (next.trim_end().parse(), number));
        let Some((Ok(next), probability)) = parts else {
            refuse!("{} is no state, no action and no TARGET : PROBABILITY", quoted(text));
        };
        let probability = self.number("probability", probability)?;
        let (Some(state), Some(choice)) = (&self.state, &mut self.choice) else {
            refuse!("a transition must stand under an action");
        };
        choice.is_empty = false;
        self.farthest = self.farthest.max((next, line));
        if !state.is_terminal {
            let (state, action, own) = (self.states as u32 - 1, choice.action, self.own());
            let reward = own.map_or(0.0, |at| sum(&self.paid, at));
            let outcome = Outcome { next, probability, reward, terminated: false };
            let (paid, models) = (&self.paid, self.brackets.as_ref().map_or(0, |it| it.0.len()));
            let others = (0..models).filter(|&at| Some(at) != own).map(|at| sum(paid, at));
            self.builder.push_with(Transition { state, action, outcome, line }, others);
        }
        Ok(())
    }

    fn own(&self) -> Option<usize> {
        self.brackets.as_ref()?.1
    }

    /// Takes the rewards in brackets at the head of `text` as those of the state (0) or of the action
    /// (1), and returns what follows them.
    fn read_rewards<'a>(&mut self, text: &'a str, payer: usize) -> Result<&'a str> {
        self.paid[payer].clear();
        let Some(list) = text.strip_prefix('[') else { return Ok(text) };
        let Some((list, rest)) = list.split_once(']') else { refuse!("a [ is never closed") };
        if list.contains('[') {
            refuse!("{INTERVAL}");
        }
        let count = list.split(',').count();
        match self.brackets.as_ref().map(|brackets| brackets.0.len()) {
            Some(usual) if usual == count => {}
            Some(usual) => refuse!("there are {count} rewards in brackets, but {usual} above"),
            None => {
                let (names, own) = self.header.rewards(self.reward_model, count)?;
                let others = (0..).zip(&names).filter(|it| Some(it.0) != own);
                self.builder.extras = others.map(|it| Extra::Measure(it.1.clone())).collect();
                self.builder.fill_extras(0.0);
                self.brackets = Some((names, own));
            }
        }
        for reward in list.split(',') {
            let reward = self.number("reward", reward)?;
            self.paid[payer].push(reward);
        }
        Ok(rest.trim_start())
    }

    fn number(&self, what: &str, text: &str) -> Result<f64> {
        let text = text.trim_ascii();
        let text = match text.as_bytes().first() {
            Some(b'[') => refuse!("{INTERVAL}"),
            Some(b'$') => self.header.placeholders.get(text).map_or(text, String::as_str),
            _ => text,
        };
        Notation::strict(text.as_bytes()).or_else(|cause| refuse!("the {what} {cause}"))
    }

    fn finish(mut self) -> Result<Mdp> {
        self.close_choice()?;
        let Self { header, mut builder, states, farthest: (farthest, line), .. } = self;
        for (key, declared, found) in
            [("states", header.states, states), ("choices", header.choices, self.choices)]
        {
            if let Some(declared) = declared.filter(|&declared| declared != found) {
                refuse!("@nr_{key} is {declared}, but the file has {found}; is it cut short?");
            }
        }
        if line > 0 && farthest as usize >= states {
            refuse!("line {line}: there is no state {farthest}; the file has {states}");
        }
        let is_state = |name| label::integer(name).is_some_and(|id| (id as usize) < states);
        if self.brackets.is_none() {
            header.rewards(self.reward_model, header.reward_models.len())?;
        }
        let unlabelled = self.terminal.iter().filter(|(item, _)| !self.labels.contains_key(*item));
        let mut names = unlabelled.map(|&(item, split)| split.map_or(item, |(name, _)| name));
        if let Some(name) = names.find(|&name| !self.labels.contains_key(name) && !is_state(name)) {
            let (labels, guess) =
                (listed(self.labels.keys()), did_you_mean(name, self.labels.keys()));
            refuse!(
                "--terminal: no state has the label {}; the labels are {labels}{guess}",
                quoted(name)
            );
        }

        let actions = self.actions.sorted();
        builder.renumber(|state| state, |action| actions.indices[action as usize]);
        builder.states = Labels::numbered(states);
        builder.actions = match header.is_chain && actions.labels.len() == 1 {
            true => [""].into_iter().collect(),
            false => actions.labels,
        };
        let mut mdp = builder.build()?;
        mdp.end_at(&self.ends)?;
        terminal::check_rewards_remain(&mdp, self.dropped)?;
        self.labels.values_mut().for_each(Vec::dedup);
        if let Some(initial) = self.labels.get("init") {
            let mut start = vec![0.0; states];
            initial.iter().for_each(|&state| start[state as usize] = 1.0 / initial.len() as f64);
            mdp.set_start(start)?;
        }
        let labels = listed(self.labels.keys().filter(|label| *label != "init"));
        if self.terminal.is_empty() && !labels.is_empty() && !self.needs_no_reward {
            mdp.notes.push(format!("episodes never end, unless --terminal names one of {labels}"));
        }
        mdp.state_sets = self.labels.into_iter().collect();
        if let Some((names, own)) = &self.brackets {
            mdp.reward_name = own.map(|at| names[at].clone()).filter(|name| !name.is_empty());
            mdp.lacks_reward = own.is_none();
        }
        let unrewarded = "the file has no reward model, so every reward is 0";
        mdp.notes
            .extend((self.brackets.is_none() && !self.needs_no_reward).then(|| unrewarded.into()));
        mdp.notes.extend(header.is_pomdp.then(|| UNDERLYING.into()));
        Ok(mdp)
    }
}

/// What a state and its action pay together in the reward model `at`.
fn sum(paid: &[Vec<f64>; 2], at: usize) -> f64 {
    paid.iter().filter_map(|rewards| rewards.get(at)).fold(0.0, |sum, reward| sum + reward)
}

/// The first word of `text`, and the rest.
fn word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(text.find([' ', '\t', '[']).unwrap_or(text.len()));
    (word, rest.trim_start())
}
