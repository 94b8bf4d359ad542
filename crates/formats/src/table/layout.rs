//! Which column holds what.

use valiter_mdp::{Extra, did_you_mean};

use crate::ReadOptions;
use crate::error::{Result, listed, quoted, refuse};

/// Further columns of numbers are ignored.
const MOST_MEASURES: usize = 100;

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
    Stage,
    Duration,
    Rate,
    RewardRate,
    CostRate,
}

/// Each role, its own name, and the names that it goes by, the surest first.
const ROLES: [(Role, &str, &[&str]); 12] = [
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
    (Role::Stage, "stage", &["stage"]),
    (Role::Duration, "duration", &["duration"]),
    (Role::Rate, "rate", &["rate", "transitionrate"]),
    (Role::RewardRate, "reward_rate", &["rewardrate"]),
    (Role::CostRate, "cost_rate", &["costrate"]),
];

const PAYING: [Role; 4] = [Role::Reward, Role::Cost, Role::RewardRate, Role::CostRate];

fn is_cost(role: Role) -> bool {
    matches!(role, Role::Cost | Role::CostRate)
}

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
    columns: [Option<usize>; ROLES.len()],
}

impl<'a> Header<'a> {
    /// Gives each role the column that `options` names for it, or else one with a name it goes by.
    pub fn new(names: &'a [String], options: &ReadOptions) -> Result<Self> {
        let mut header = Self { names, columns: [None; ROLES.len()] };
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
            let mut paying = PAYING.into_iter();
            let usual =
                paying.find(|&role| ROLES[role as usize].2.contains(&&*plain_names[column]));
            header.columns[usual.unwrap_or(Role::Reward) as usize] = Some(column);
        }
        // A column that is named for its own role brings along only its twin per unit of time.
        let named = PAYING.into_iter().find_map(|role| Some((role, header.get(role)?)));
        let is_twin = |role: Role, (named, column): (Role, usize)| {
            is_cost(role) == is_cost(named)
                && ROLES[named as usize].2.contains(&&*plain_names[column])
        };
        let selected =
            Vec::from_iter(options.select.iter().filter_map(|by| header.find(&by.0).ok()));
        for (role, _, aliases) in ROLES {
            if header.get(role).is_some()
                || PAYING.contains(&role) && named.is_some_and(|named| !is_twin(role, named))
                || role == Role::Rate && header.get(Role::Probability).is_some()
            {
                continue;
            }
            let free = |alias: &&str| {
                let is_fixed = |column| {
                    role as usize > Role::Terminated as usize && selected.contains(&column)
                };
                let columns = (0..names.len()).filter(|&it| !header.has_role(it) && !is_fixed(it));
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
        let either = |once, per_time| self.get(once).or(self.get(per_time));
        match (either(Role::Reward, Role::RewardRate), either(Role::Cost, Role::CostRate)) {
            (Some(reward), Some(cost)) => refuse!(
                "there are both {} and {}; pick one with --reward NAME, or merge them",
                quoted(&self.names[reward]),
                quoted(&self.names[cost])
            ),
            (_, Some(_)) => Ok(self.get(Role::Cost).map(|column| (column, true))),
            _ => Ok(self.get(Role::Reward).map(|column| (column, false))),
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
    /// Whether the column `probability` holds rates.
    pub has_rates: bool,
    /// The further columns of numbers that the model keeps.
    pub extras: Vec<(usize, Extra)>,
    /// Only rows with these values in these columns count.
    pub select: Vec<(usize, String)>,
    pub unused: Vec<usize>,
    /// craam's `idoutcome`, unless a value of it is selected.
    pub stack: Option<usize>,
}

impl Layout {
    /// A column that has no role is a measure if it `has_numbers`.
    pub fn new(
        names: &[String],
        options: &ReadOptions,
        has_numbers: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let header = Header::new(names, options)?;
        let require = |role: Role| {
            header.require(role).or_else(|error| {
                let name = ROLES[role as usize].1;
                refuse!("{error}\nRename the column, or point to it with --columns {name}=NAME")
            })
        };
        let (state, next_state) = (require(Role::State)?, require(Role::NextState)?);
        let probability = header.get(Role::Rate).map_or_else(|| require(Role::Probability), Ok)?;
        let has_rates = header.get(Role::Rate).is_some();
        if has_rates && header.get(Role::Duration).is_some() {
            refuse!(
                "a table has rates or durations, not both, as the rates say how long a state lasts"
            );
        }
        let select = options
            .select
            .iter()
            .map(|(name, value)| Ok((header.find(name)?, value.trim().to_owned())))
            .collect::<Result<Vec<_>>>()?;
        let unused: Vec<_> =
            header.unused().filter(|&column| select.iter().all(|by| by.0 != column)).collect();
        let (action, reward) = (header.get(Role::Action), header.reward()?);
        let per_time = header.get(Role::RewardRate).or(header.get(Role::CostRate));
        let pays = reward.is_some() || per_time.is_some() || options.has_reward_table();
        if !pays && action.is_some() && !options.needs_no_reward {
            refuse!(
                "no column is called 'reward' or 'cost'; the header has {}\nPoint to one with \
                 --reward NAME or --columns cost=NAME, or to a second file with --reward-file FILE; \
                 only --reach (in Python, reward=False) needs none",
                listed(names)
            );
        }
        let stack = unused.iter().copied().find(|&column| plain(&names[column]) == "idoutcome");
        let is_unique =
            |column: usize| names.iter().filter(|name| **name == names[column]).count() == 1;
        let measures =
            unused.iter().filter(|&&it| Some(it) != stack && has_numbers(it) && is_unique(it));
        let measures =
            measures.take(MOST_MEASURES).map(|&it| (it, Extra::Measure(names[it].clone())));
        let fixed = [
            (header.get(Role::Stage), Extra::Stage),
            (header.get(Role::Duration), Extra::Duration),
            (per_time, Extra::RewardRate),
        ];
        let fixed = fixed.into_iter().filter_map(|(column, extra)| Some((column?, extra)));
        Ok(Self {
            names: names.to_vec(),
            has_rates,
            extras: fixed.chain(measures).collect(),
            state,
            action,
            next_state,
            probability,
            reward: reward.map(|(column, _)| column),
            minimize: header.get(Role::Cost).or(header.get(Role::CostRate)).is_some(),
            terminated: header.get(Role::Terminated),
            stack,
            select,
            unused,
        })
    }

    /// The columns that show how the table writes its numbers. A measure may be any kind of number.
    pub fn number_columns(&self) -> Vec<usize> {
        let fixed = self.extras.iter().filter(|it| !matches!(it.1, Extra::Measure(_)));
        self.reward.into_iter().chain([self.probability]).chain(fixed.map(|it| it.0)).collect()
    }

    /// Whether a column holds rewards or costs, of either kind.
    pub fn pays(&self) -> bool {
        self.reward.is_some() || self.extras.iter().any(|extra| extra.1 == Extra::RewardRate)
    }

    pub fn is_extra(&self, column: usize) -> bool {
        self.extras.iter().any(|extra| extra.0 == column)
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
            "Records that differ only in {unused} add up. If such a column stacks several models, \
             pick one with --select {name}=VALUE{}",
            if self.action.is_none() { &actions } else { "" }
        ))
    }
}
