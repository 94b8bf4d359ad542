//! Which column holds what.

use valiter_mdp::did_you_mean;

use crate::ReadOptions;
use crate::error::{Result, listed, quoted, refuse};

/// What a column can be for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    State,
    Action,
    NextState,
    Probability,
    Reward,
    Cost,
    Terminated,
}

/// Each role, its own name, and the names that it goes by, the surest first.
const ROLES: [(Role, &str, &[&str]); 7] = [
    (
        Role::State,
        "state",
        &["state", "idstatefrom", "statefrom", "fromstate", "currentstate", "idstate", "from"],
    ),
    (Role::Action, "action", &["action", "idaction", "decision"]),
    (
        Role::NextState,
        "next_state",
        &["nextstate", "idstateto", "stateto", "tostate", "next", "to"],
    ),
    (
        Role::Probability,
        "probability",
        &["probability", "probabilities", "prob", "transitionprobability", "transitionprob"],
    ),
    (Role::Reward, "reward", &["reward", "rewards"]),
    (Role::Cost, "cost", &["cost", "costs"]),
    (Role::Terminated, "terminated", &["terminated", "terminal", "done"]),
];

/// A column's name without its case, its punctuation or a unit in brackets.
pub fn plain(name: &str) -> String {
    let bare = name.split(['(', '[']).next().filter(|bare| !bare.trim().is_empty());
    let letters = bare.unwrap_or(name).chars().filter(|c| c.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

/// Whether `name` is that of a column in which pandas or R number the rows.
pub fn is_index(name: &str) -> bool {
    let name = plain(name);
    ["", "index"].contains(&name.as_str()) || name.starts_with("unnamed")
}

/// Whether `name` is one that a header would have, under `options`.
pub fn is_known(name: &str, options: &ReadOptions) -> bool {
    let mut named = options.columns.iter().map(|(_, column)| column).chain(&options.reward);
    let name = plain(name);
    ROLES.iter().any(|role| role.2.contains(&name.as_str()))
        || !name.is_empty() && named.any(|column| plain(column) == name)
}

/// A header, and the roles that its columns have been given.
pub struct Header<'a> {
    pub names: &'a [String],
    columns: [Option<usize>; 7],
}

impl<'a> Header<'a> {
    /// Gives each role the column that `options` names for it, or else one with a name it goes by.
    pub fn new(names: &'a [String], options: &ReadOptions) -> Result<Self> {
        let mut header = Self { names, columns: [None; 7] };
        for (role, column) in &options.columns {
            let Some(&(role, ..)) = ROLES.iter().find(|known| plain(known.1) == plain(role)) else {
                let roles = listed(ROLES.map(|role| role.1));
                refuse!("--columns: {} is not one of {roles}", quoted(role));
            };
            // With a table of rewards, their name is that of one of its columns.
            if !(options.has_reward_table() && matches!(role, Role::Reward | Role::Cost)) {
                header.columns[role as usize] = Some(header.find(column)?);
            }
        }
        let plain_names: Vec<_> = names.iter().map(|name| plain(name)).collect();
        if let Some(name) = options.reward.as_ref().filter(|_| !options.has_reward_table()) {
            let column = header.find(name)?;
            let is_cost = ROLES[Role::Cost as usize].2.contains(&plain_names[column].as_str());
            header.columns[if is_cost { Role::Cost } else { Role::Reward } as usize] = Some(column);
        }
        let reward_is_named = header.get(Role::Reward).or(header.get(Role::Cost)).is_some();
        for (role, _, aliases) in ROLES {
            if header.get(role).is_some()
                || reward_is_named && matches!(role, Role::Reward | Role::Cost)
            {
                continue;
            }
            let free = |alias: &&str| {
                let columns = (0..names.len()).filter(|&column| !header.has_role(column));
                columns.filter(|&column| plain_names[column] == *alias).collect::<Vec<_>>()
            };
            match aliases.iter().map(free).find(|columns| !columns.is_empty()).as_deref() {
                Some(&[column]) => header.columns[role as usize] = Some(column),
                Some(&[one, other, ..]) => refuse!(
                    "the columns {} and {} mean the same; rename one",
                    quoted(&names[one]),
                    quoted(&names[other])
                ),
                _ => {}
            }
        }
        Ok(header)
    }

    pub fn get(&self, role: Role) -> Option<usize> {
        self.columns[role as usize]
    }

    pub fn require(&self, role: Role) -> Result<usize> {
        match self.get(role) {
            Some(column) => Ok(column),
            None => refuse!(
                "no column is called '{name}'; the header has {}{}",
                listed(self.names),
                match did_you_mean(ROLES[role as usize].1, self.unused().map(|at| &self.names[at]))
                {
                    guess if guess.is_empty() => ".".into(),
                    guess => guess,
                },
                name = ROLES[role as usize].1
            ),
        }
    }

    /// The column of rewards or of costs, and whether it holds costs.
    pub fn reward(&self) -> Result<Option<(usize, bool)>> {
        match (self.get(Role::Reward), self.get(Role::Cost)) {
            (Some(reward), Some(cost)) => refuse!(
                "there are both {} and {}; pick one with --reward NAME, or merge them",
                quoted(&self.names[reward]),
                quoted(&self.names[cost])
            ),
            (reward, cost) => Ok(reward.or(cost).map(|column| (column, cost.is_some()))),
        }
    }

    /// The column that the user calls `name`.
    pub fn find(&self, name: &str) -> Result<usize> {
        let exact = self.names.iter().position(|other| other == name.trim());
        let mut alike = (0..self.names.len()).filter(|&at| plain(&self.names[at]) == plain(name));
        match exact.or_else(|| alike.next().filter(|_| alike.next().is_none())) {
            Some(column) => Ok(column),
            None => refuse!(
                "there is no column {} among {}{}",
                quoted(name),
                listed(self.names),
                did_you_mean(name, self.names)
            ),
        }
    }

    fn has_role(&self, column: usize) -> bool {
        self.columns.contains(&Some(column))
    }

    /// The columns without a role, but for those in which pandas and R number the rows.
    pub fn unused(&self) -> impl Iterator<Item = usize> {
        (0..self.names.len()).filter(|&at| !self.has_role(at) && !is_index(&self.names[at]))
    }
}

/// The columns of a transition table.
pub struct Layout {
    pub names: Vec<String>,
    pub state: usize,
    pub action: Option<usize>,
    pub next_state: usize,
    pub probability: usize,
    pub reward: Option<usize>,
    pub minimize: bool,
    pub terminated: Option<usize>,
    /// Only rows with these values in these columns count.
    pub select: Vec<(usize, String)>,
    pub unused: Vec<usize>,
    /// craam's `idoutcome`, unless a value of it is selected.
    pub stack: Option<usize>,
}

impl Layout {
    pub fn new(names: &[String], options: &ReadOptions) -> Result<Self> {
        let header = Header::new(names, options)?;
        let require = |role: Role| {
            header.require(role).or_else(|error| {
                let name = ROLES[role as usize].1;
                refuse!("{error}\nRename the column, or point to it with --columns {name}=NAME")
            })
        };
        let (state, next_state) = (require(Role::State)?, require(Role::NextState)?);
        let probability = require(Role::Probability)?;
        let select = options
            .select
            .iter()
            .map(|(name, value)| Ok((header.find(name)?, value.trim().to_owned())))
            .collect::<Result<Vec<_>>>()?;
        let unused: Vec<_> =
            header.unused().filter(|&column| select.iter().all(|by| by.0 != column)).collect();
        let (action, reward) = (header.get(Role::Action), header.reward()?);
        if reward.is_none() && action.is_some() && !options.has_reward_table() {
            refuse!(
                "no column is called 'reward' or 'cost'; the header has {}\nPoint to one with \
                 --reward NAME or --columns cost=NAME, or to a second file with --reward-file FILE",
                listed(names)
            );
        }
        Ok(Self {
            names: names.to_vec(),
            state,
            action,
            next_state,
            probability,
            reward: reward.map(|(column, _)| column),
            minimize: reward.is_some_and(|(_, is_cost)| is_cost),
            terminated: header.get(Role::Terminated),
            stack: unused.iter().copied().find(|&column| plain(&names[column]) == "idoutcome"),
            select,
            unused,
        })
    }

    pub fn number_columns(&self) -> Vec<usize> {
        self.reward.into_iter().chain([self.probability]).collect()
    }

    /// What to try when probabilities sum to more than 1.
    pub fn excess_hint(&self) -> Option<String> {
        let unused = listed(self.unused.iter().map(|&column| &self.names[column]));
        let name = match self.unused[..] {
            [] if self.action.is_some() => return None,
            [] => return Some("No column is called 'action', so a state's rows all add up".into()),
            [only] => &self.names[only],
            _ => "COLUMN",
        };
        let actions = format!("; if it holds the actions, say --columns action={name}");
        Some(format!(
            "Rows that differ only in {unused} add up. If such a column stacks several models, \
             pick one with --select {name}=VALUE{}",
            if self.action.is_none() { &actions } else { "" }
        ))
    }
}
