//! Rewards in a second file or sheet: by state, by action, by both, or by transition.

use foldhash::{HashMap, HashSet};
use valiter_mdp::Builder;

use crate::error::{Faults, Result, listed, quoted, refuse};
use crate::finder::{Finder, is_commented_out};
use crate::sheet::{Grid, is_number};
use crate::table::layout::{Header, Role, is_index, plain};
use crate::{ReadOptions, tabular, terminal};

/// A state, an action and a next state, each `None` where a reward holds for all.
type Key = [Option<u32>; 3];
const STATE: usize = 0;
const ACTION: usize = 1;
const NEXT: usize = 2;

struct Entry {
    reward: f64,
    line: u32,
    used: bool,
}

/// Gives the transitions of a matrix or a log their rewards, unless they have their `own`. Returns
/// whether they are costs, which `own` also says.
pub fn settle(
    builder: &mut Builder,
    own: Option<bool>,
    has_actions: bool,
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Result<bool> {
    match (own, options.has_reward_table()) {
        (Some(_), true) => refuse!("it has rewards of its own, so it takes no --reward-file"),
        (Some(is_cost), false) => Ok(is_cost),
        (None, true) => add(builder, options, notes),
        (None, false) if has_actions && !options.needs_no_reward => refuse!(
            "it has actions, but no column called 'reward' or 'cost'\nPoint to one with --reward \
             NAME or --columns cost=NAME, or to a second file with --reward-file FILE; in a \
             workbook, add a sheet called 'costs' or 'rewards'"
        ),
        (None, false) => Ok(false),
    }
}

/// Gives each transition its reward from the table that `options` names, and returns whether the
/// rewards are costs.
pub fn add(builder: &mut Builder, options: &ReadOptions, notes: &mut Vec<String>) -> Result<bool> {
    if let Some(path) = &options.reward_file {
        let title = path.file_stem().unwrap_or_default().to_string_lossy();
        let grid = tabular::open(path).and_then(Grid::read);
        let added = grid.and_then(|grid| add_from(builder, &grid, &title, options, notes));
        return added.map_err(|error| error.in_file(path));
    }
    let (title, text) = options.reward_sheet.as_ref().expect("the caller has checked");
    let added = Grid::read(&text[..]).and_then(|it| add_from(builder, &it, title, options, notes));
    added.map_err(|error| error.in_sheet(Some(title)))
}

/// Which columns hold what.
struct Form {
    /// The first row of rewards.
    first: usize,
    /// The columns of states, actions and next states.
    keys: [Option<usize>; 3],
    /// Each column of rewards, and what its name adds to the key.
    values: Vec<(usize, Key)>,
    /// The words that may say whether they are costs.
    title: String,
}

impl Form {
    fn find(
        grid: &Grid,
        finders: [&Finder; 3],
        options: &ReadOptions,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let has_roles = |&row: &usize| {
            let names = grid.names(row);
            let header = Header::new(&names, &ReadOptions::default());
            names.len() > 1
                && header.is_ok_and(|it| {
                    it.get(Role::State).is_some() && it.reward().is_ok_and(|it| it.is_some())
                })
        };
        let top = (0..grid.len().min(100)).find(has_roles).or(grid.top());
        let Some(top) =
            top.filter(|top| top + 1 < grid.len() || finders[STATE].has(grid.cell(*top, 0)))
        else {
            refuse!("the reward file has no rows under its header");
        };
        let names = grid.names(top);
        if let [state, reward] = &names[..]
            && finders[STATE].has(state.as_bytes())
            && !is_number(state.as_bytes())
            && is_number(reward.as_bytes())
        {
            let values = vec![(1, Key::default())];
            return Ok(Self {
                first: top,
                keys: [Some(0), None, None],
                values,
                title: String::new(),
            });
        }

        let mut own = ReadOptions { reward: options.reward.clone(), ..ReadOptions::default() };
        let is_here =
            |(_, name): &&(String, String)| names.iter().any(|it| plain(it) == plain(name));
        own.columns.extend(options.columns.iter().filter(is_here).cloned());
        // A column that is called as an action or a state is, such as `next`, has no other role.
        let is_label = |name: &String| finders.iter().any(|it| it.has(name.as_bytes()));
        // Nor has a title in the corner.
        let is_title = |at: usize| {
            names_costs(&names[at]).is_some()
                && names.iter().any(is_label)
                && top + 1 < grid.len()
                && finders[STATE].has(grid.cell(top + 1, at))
                && at == 0
        };
        let role_name = |at: usize| {
            if is_label(&names[at]) || is_title(at) { String::new() } else { names[at].clone() }
        };
        let unlabelled: Vec<_> = (0..names.len()).map(role_name).collect();
        let header = Header::new(&unlabelled, &own)?;
        let mut keys = [Role::State, Role::Action, Role::NextState].map(|role| header.get(role));
        let reward = header.reward()?;
        let cells = |at| {
            (top + 1..grid.len()).map(move |row| grid.cell(row, at)).filter(|it| !it.is_empty())
        };
        let mut free: Vec<_> = (0..names.len())
            .filter(|&at| !keys.contains(&Some(at)) && reward.is_none_or(|it| it.0 != at))
            .filter(|&at| cells(at).next().is_some() || is_label(&names[at]))
            .collect();
        let is_unnamed = |at: usize| is_index(&names[at]);
        // Columns under other names are known by their cells. The last one holds rewards.
        for kind in [STATE, ACTION, NEXT] {
            let fits = |&at: &usize| {
                let found = cells(at).filter(|cell| finders[kind].has(cell)).count();
                !is_label(&names[at])
                    && 2 * found > cells(at).count()
                    && (reward.is_some() || free.last() != Some(&at))
                    && (keys[STATE].is_none() || !is_unnamed(at) || !cells(at).all(is_number))
                    && (kind == STATE || reward.is_none() || !cells(at).all(is_number))
            };
            if keys[kind].is_none() && (kind != NEXT || keys[STATE].is_some()) {
                keys[kind] = free.iter().copied().find(fits);
                free.retain(|&at| Some(at) != keys[kind]);
            }
        }
        free.retain(|&at| !is_unnamed(at));
        let Some(corner) = keys[STATE].or(keys[ACTION]) else {
            refuse!(
                "no column holds the model's states or actions; the header has {}",
                listed(&names)
            );
        };

        let is_numeric = |&at: &usize| is_label(&names[at]) || cells(at).any(is_number);
        let numeric: Vec<_> = free.iter().copied().filter(is_numeric).collect();
        let across = |kind: usize| {
            let key = |at: usize| {
                let (mut key, found) = (Key::default(), finders[kind].find(names[at].as_bytes()));
                key[kind] = Some(found.ok()? as u32);
                Some((at, key))
            };
            let values = numeric.iter().map(|&at| key(at)).collect::<Option<Vec<_>>>();
            values.filter(|it| !it.is_empty() && reward.is_none() && keys[kind].is_none())
        };
        // Numbered columns that fit both are actions, unless there are more of them.
        let wide =
            across(ACTION).or_else(|| across(if keys[STATE].is_some() { NEXT } else { STATE }));
        if let Some(values) = wide {
            return Ok(Self { first: top + 1, keys, values, title: names[corner].clone() });
        }
        let column = match (reward, &numeric[..]) {
            (Some((column, _)), _) | (None, &[column]) => column,
            (None, []) => refuse!("no column holds rewards; the header has {}", listed(&names)),
            (None, _) => match numeric.iter().find(|&&at| !is_label(&names[at])) {
                Some(&odd) if numeric.iter().any(|&at| is_label(&names[at])) => {
                    refuse!(
                        "{}",
                        finders[ACTION].find(names[odd].as_bytes()).err().unwrap_or_default()
                    )
                }
                _ => refuse!(
                    "{} could each hold the rewards; pick one with --reward NAME or --columns cost=NAME",
                    listed(numeric.iter().map(|&at| &names[at]))
                ),
            },
        };
        let ignored = listed(free.iter().filter(|&&at| at != column).map(|&at| &names[at]));
        notes.extend(
            (!ignored.is_empty())
                .then(|| format!("these columns of the rewards were ignored: {ignored}")),
        );
        let is_chosen = own.columns.iter().any(|(role, _)| plain(role) == "reward");
        let title = match reward {
            Some((_, true)) => "cost".into(),
            Some(_) if is_chosen => "reward".into(),
            _ => names[column].clone(),
        };
        Ok(Self { first: top + 1, keys, values: vec![(column, Key::default())], title })
    }
}

/// Whether `title` speaks of costs or of rewards, if of just one.
pub fn names_costs(title: &str) -> Option<bool> {
    let title = title.to_lowercase();
    let has =
        |wanted: &[&str]| title.split(|c: char| !c.is_alphabetic()).any(|it| wanted.contains(&it));
    let (costs, rewards) = (has(&["cost", "costs"]), has(&["reward", "rewards"]));
    (costs != rewards).then_some(costs)
}

fn add_from(
    builder: &mut Builder,
    grid: &Grid,
    title: &str,
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Result<bool> {
    let (states, actions) = (builder.states.clone(), builder.actions.clone());
    let (state_finder, action_finder) =
        (Finder::new("state", &states), Finder::new("action", &actions));
    let finders = [&state_finder, &action_finder, &state_finder];
    let form = Form::find(grid, finders, options, notes)?;
    let minimize = names_costs(&form.title).or(names_costs(title)).unwrap_or_else(|| {
        let name = quoted(if form.values.len() > 1 || form.title.is_empty() {
            title
        } else {
            &form.title
        });
        notes.push(format!("{name} is read as a reward; for a cost, add --minimize"));
        false
    });
    let mut entries = entries(grid, &form, finders, minimize)?;
    if entries.is_empty() {
        refuse!("the reward file has no rows under its header");
    }

    let is_wide = form.values[0].1 != Key::default();
    let is_given = |kind: usize| form.keys[kind].is_some() || form.values[0].1[kind].is_some();
    let (given, mut unrewarded, mut acting) =
        ([STATE, ACTION, NEXT].map(is_given), None, HashSet::default());
    builder.set_rewards(|state, action, next| {
        let key: Key =
            std::array::from_fn(|kind| given[kind].then_some([state, action, next][kind]));
        acting.insert(state);
        let Some(entry) = entries.get_mut(&key) else {
            unrewarded.get_or_insert(key);
            return 0.0;
        };
        entry.used = true;
        entry.reward
    });
    let name = |key: Key| {
        let kinds = [("state", &states), ("action", &actions), ("next state", &states)];
        let parts = kinds.into_iter().zip(key).filter_map(|((kind, labels), at)| {
            Some(format!("{kind} {}", quoted(&*labels.get(at? as usize))))
        });
        parts.collect::<Vec<_>>().join(", ")
    };
    match unrewarded {
        // An empty cell among states × actions may as well be meant to close the action.
        Some(key) if is_wide && !given[NEXT] => {
            refuse!("{} has transitions, but no reward; write 0 if it pays nothing", name(key))
        }
        Some(key) if !is_wide => {
            let kind = if given[NEXT] {
                "transitions"
            } else if given[ACTION] {
                "pairs"
            } else {
                "states"
            };
            notes.push(format!(
                "{kind} that the reward file leaves out, such as {}, pay 0",
                name(key)
            ));
        }
        _ => {}
    }
    let worths = options.terminal.iter().filter_map(|item| terminal::split(item));
    let valued: HashSet<_> = worths.map(|(name, _)| name).collect();
    let mut lost: Vec<_> = entries
        .iter()
        .filter(|(_, it)| !it.used && it.reward != 0.0 && it.reward.is_finite())
        .collect();
    lost.sort_unstable_by_key(|(key, entry)| (entry.line, **key));
    let mut faults = Faults::default();
    for (&key, entry) in lost {
        let ended =
            key[STATE].filter(|state| !acting.contains(state)).map(|it| states.get(it as usize));
        match ended {
            Some(state) if valued.contains(&*state) => {}
            // A log need not have seen all that can happen.
            _ if options.is_log() => {}
            Some(state) if !given[NEXT] => faults.add(entry.line, format!(
                "{} has a reward but no transitions; say what it is worth, or 0, with --terminal {state}={}",
                name(key),
                entry.reward
            )),
            _ if is_wide => {}
            _ => faults.add(entry.line, format!("{} has a reward but no transitions", name(key))),
        }
    }
    faults.finish("line").map(|()| minimize)
}

fn entries(
    grid: &Grid,
    form: &Form,
    finders: [&Finder; 3],
    minimize: bool,
) -> Result<HashMap<Key, Entry>> {
    let (mut entries, mut faults) = (HashMap::default(), Faults::default());
    let is_wide = form.values[0].1 != Key::default();
    for row in form.first..grid.len() {
        let line = grid.line(row);
        let mut read = || {
            let mut own = Key::default();
            for (kind, column) in form.keys.iter().enumerate() {
                let found = column.map(|at| finders[kind].find(grid.cell(row, at))).transpose()?;
                own[kind] = found.map(|index| index as u32);
            }
            for &(column, rest) in &form.values {
                let cell = grid.cell(row, column);
                if is_wide && matches!(cell, b"" | b"-") {
                    continue;
                }
                let reward =
                    grid.notation.parse(cell).map_err(|cause| format!("the reward {cause}"))?;
                if !reward.is_finite()
                    && reward != if minimize { f64::INFINITY } else { -f64::INFINITY }
                {
                    return Err(format!("the reward is {reward}; it must be a finite number"));
                }
                let key = std::array::from_fn(|kind| own[kind].or(rest[kind]));
                if let Some(first) = entries.insert(key, Entry { reward, line, used: false }) {
                    return Err(format!("line {} gives this reward too", first.line));
                }
            }
            Ok(())
        };
        let heads = [0, form.keys[STATE].unwrap_or(0)].map(|at| grid.cell(row, at));
        let is_remark = !grid.row(row).any(is_number)
            && !finders.iter().any(|it| heads.iter().any(|cell| it.has(cell)))
            && grid.width(row) == 1;
        if !is_remark && !is_commented_out(heads, finders[STATE], finders[ACTION]) {
            read().unwrap_or_else(|cause| faults.add(line, cause));
        }
        if faults.is_full() {
            break;
        }
    }
    faults.finish("line").map(|()| entries)
}
