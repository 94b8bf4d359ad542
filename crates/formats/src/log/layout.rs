//! Which column of a log holds what.

use crate::ReadOptions;
use crate::error::{Result, listed, quoted, refuse};
use crate::table::layout::{Header, Role, is_index, plain};

/// The names that logs give to the columns of a transition table.
const SHORT: [(Role, &str, &[&str]); 4] = [
    (Role::State, "state", &["s", "obs", "observation"]),
    (Role::Action, "action", &["a"]),
    (
        Role::NextState,
        "next_state",
        &["sp", "s'", "s_next", "next_s", "s_prime", "next_obs", "next_observation"],
    ),
    (Role::Reward, "reward", &["r"]),
];
const COUNTS: [&str; 5] = ["count", "counts", "n", "freq", "frequency"];

/// The column that the user gives one of the roles that only logs have.
fn named<'a>(role: &str, options: &'a ReadOptions) -> Option<&'a String> {
    let own = match role {
        "unit" => options.unit.as_ref(),
        "time" => options.time.as_ref(),
        _ => None,
    };
    own.or(options.columns.iter().find(|it| plain(&it.0) == role).map(|it| &it.1))
}

fn is_short(name: &str) -> bool {
    SHORT.iter().any(|it| it.2.iter().any(|short| short.eq_ignore_ascii_case(name)))
}

/// Whether `name` is one that only a log's header would have.
pub fn is_known(name: &str, options: &ReadOptions) -> bool {
    let is_named = |role| named(role, options).is_some_and(|it| plain(it) == plain(name));
    options.is_log() && (is_short(name) || is_named("unit") || is_named("time"))
}

/// Whether `names` are those of a log in short, and so not the states of a matrix.
pub fn is_header(names: &[String]) -> bool {
    names.iter().filter(|name| is_short(name)).count() > 2
}

/// The column of counts, if there is one.
pub fn count_column(names: &[String], options: &ReadOptions) -> Option<usize> {
    let called = |wanted: &str| names.iter().position(|name| plain(name) == wanted);
    match named("count", options) {
        Some(name) => called(&plain(name)),
        None => COUNTS.into_iter().find_map(called),
    }
}

/// The options under which a log's header is read as a transition table's.
pub fn as_table(names: &[String], options: &ReadOptions) -> ReadOptions {
    let mut own = ReadOptions { reward_sheet: None, ..options.clone() };
    let is_elsewhere =
        |role: &str| options.has_reward_table() && ["reward", "cost"].contains(&role);
    own.columns.retain(|it| {
        !["count", "unit", "time"].contains(&&*plain(&it.0)) && !is_elsewhere(&plain(&it.0))
    });
    own.reward.take_if(|_| options.has_reward_table());
    let Ok(header) = Header::new(names, &own) else { return own };
    let has_reward = header.get(Role::Cost).is_some() || options.has_reward_table();
    for (role, name, shorts) in SHORT {
        let is_free =
            |it: &usize| shorts.iter().any(|short| short.eq_ignore_ascii_case(&names[*it]));
        if header.get(role).is_none() && !(role == Role::Reward && has_reward) {
            own.columns
                .extend(header.unused().find(is_free).map(|at| (name.into(), names[at].clone())));
        }
    }
    own
}

/// Whether a table with these `names` could be read as a log.
pub fn fits(names: &[String], options: &ReadOptions) -> bool {
    let is_panel =
        |role| named(role, options).is_some() || names.iter().any(|name| plain(name) == role);
    Header::new(names, &as_table(names, options)).is_ok_and(|header| {
        header.get(Role::State).is_some()
            && (header.get(Role::NextState).is_some() || is_panel("unit") || is_panel("time"))
    })
}

/// The columns of a log.
pub struct LogLayout {
    pub names: Vec<String>,
    pub state: usize,
    pub action: Option<usize>,
    /// Without one, it is a panel.
    pub next_state: Option<usize>,
    /// With whether it holds costs.
    pub reward: Option<(usize, bool)>,
    pub terminated: Option<usize>,
    pub count: Option<usize>,
    pub unit: Option<usize>,
    pub time: Option<usize>,
    pub select: Vec<(usize, String)>,
    pub unused: Vec<usize>,
}

impl LogLayout {
    pub fn new(names: &[String], options: &ReadOptions) -> Result<Self> {
        let header = Header::new(names, &as_table(names, options))?;
        let state = header.require(Role::State).or_else(|error| {
            refuse!("{error}\nRename the column, or point to it with --columns state=NAME")
        })?;
        let next_state = header.get(Role::NextState);
        let own = |role: &str| match named(role, options) {
            Some(name) => header.find(name).map(Some),
            None => Ok(names.iter().position(|it| plain(it) == role && next_state.is_none())),
        };
        let (unit, time) = (own("unit")?, own("time")?);
        if next_state.is_none() && unit.or(time).is_none() {
            refuse!(
                "no column is called 'next_state'; the header has {}\nIf the next row of the same \
                 unit holds the next state, name the columns with --unit NAME and --time NAME. \
                 Otherwise point to it with --columns next_state=NAME",
                listed(names)
            );
        } else if time.is_none() && options.time_step.is_some() {
            refuse!("--time-step needs a column of times; name it with --time NAME");
        } else if next_state.is_some() && options.time_step.is_some() {
            refuse!("--time-step applies to a panel, but this log has a column of next states");
        }
        named("count", options).map(|name| header.find(name)).transpose()?;
        let select = options
            .select
            .iter()
            .map(|(name, value)| Ok((header.find(name)?, value.trim().to_owned())));
        let mut layout = Self {
            names: names.to_vec(),
            state,
            action: header.get(Role::Action),
            next_state,
            reward: header.reward()?,
            terminated: header.get(Role::Terminated),
            count: count_column(names, options)
                .filter(|&at| next_state.is_some() && ![unit, time].contains(&Some(at))),
            unit,
            time,
            select: select.collect::<Result<_>>()?,
            unused: Vec::new(),
        };
        let timed = [Role::Duration, Role::RewardRate, Role::CostRate].map(|role| header.get(role));
        if let Some(at) = timed.into_iter().flatten().find(|&at| !layout.reads(at)) {
            refuse!(
                "the steps of a log must all be equally long, so it cannot have the column {}; if \
                 they are, rename that column or take it out",
                quoted(&names[at])
            );
        }
        layout.unused =
            (0..names.len()).filter(|&at| !layout.reads(at) && !is_index(&names[at])).collect();
        Ok(layout)
    }

    pub fn reads(&self, column: usize) -> bool {
        let Self { action, next_state, terminated, count, unit, time, .. } = *self;
        let reward = self.reward.map(|it| it.0);
        [Some(self.state), action, next_state, reward, terminated, count, unit, time]
            .contains(&Some(column))
            || self.select.iter().any(|it| it.0 == column)
    }

    pub fn number_columns(&self) -> Vec<usize> {
        self.reward.map(|it| it.0).into_iter().chain(self.count).collect()
    }
}
