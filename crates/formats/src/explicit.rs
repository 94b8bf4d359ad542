//! PRISM's and Storm's explicit files: transitions in a `.tra`, with labels and rewards beside it.
//!
//! Together they hold what a DRN file does, so they are rewritten as one, and mean the same.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use valiter_mdp::{Mdp, check_size};

use crate::error::{Error, Result, listed, quoted, refuse};
use crate::number::Notation;
use crate::{PARTLY_OBSERVED, ReadOptions, drn, text};

/// The longest first, so that `a.state.rew` belongs to `a`.
const REWARD_ENDINGS: [&str; 7] =
    [".state.rew", ".trans.rew", ".srew", ".trew", ".rews", ".rewt", ".rew"];

/// The texts that go with the transitions, each with the name of its file.
#[derive(Default)]
pub struct Companions {
    /// That of the `.lab` file.
    pub labels: Option<(PathBuf, String)>,
    /// The files of each reward structure, by its name.
    pub rewards: BTreeMap<String, Vec<(PathBuf, String)>>,
}

/// All of `source`, whose lines may end in a carriage return alone.
pub fn read_text(source: impl Read + Send) -> std::io::Result<String> {
    let contents = std::io::read_to_string(text(source))?;
    Ok(if contents.contains('\n') { contents } else { contents.replace('\r', "\n") })
}

fn contents(path: &Path) -> Result<(PathBuf, String)> {
    let contents = File::open(path).and_then(read_text);
    let contents = contents.map_err(|cause| Error::from(cause).in_file(path))?;
    Ok((path.file_name().unwrap_or_default().into(), contents))
}

impl Companions {
    /// For `a.tra` those are `a.lab`, and `a.srew`, `a1.srew`, `a.time.trans.rew` and the like.
    pub fn of(path: &Path, options: &ReadOptions) -> Result<Self> {
        let labels = Some(path.with_extension("lab")).filter(|path| path.is_file());
        let mut found =
            Self { labels: labels.map(|it| contents(&it)).transpose()?, ..Self::default() };
        if let Some(file) = &options.reward_file {
            found.rewards.insert("reward".into(), vec![contents(file)?]);
            return Ok(found);
        }
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref());
        let mut names = Vec::from_iter(fs::read_dir(folder)?.flatten().map(|it| it.file_name()));
        names.sort();
        for name in names.iter().filter_map(|name| name.to_str()) {
            let own_stem = REWARD_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending));
            let Some(middle) = own_stem.and_then(|it| it.strip_prefix(&*stem)) else { continue };
            let is_related =
                middle.starts_with('.') || middle.bytes().all(|it| it.is_ascii_digit());
            let is_anothers =
                !middle.is_empty() && folder.join(format!("{stem}{middle}.tra")).exists();
            if is_related && !is_anothers {
                let file = contents(&folder.join(name))?;
                let titled = file.1.lines().next().filter(|line| line.starts_with('#'));
                let title = titled.and_then(|line| line.split('"').nth(1));
                let title = title.unwrap_or(middle.trim_start_matches('.'));
                let title = if title.is_empty() {
                    "reward".into()
                } else {
                    title.replace(char::is_whitespace, "_")
                };
                found.rewards.entry(title).or_default().push(file);
            }
        }
        Ok(found)
    }
}

/// The words of each line that is neither empty nor a comment, and its number.
fn lines(text: &str) -> impl Iterator<Item = (usize, Vec<&str>)> {
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim_start().starts_with('#'));
    lines
        .map(|(at, line)| (at, Vec::from_iter(line.split_whitespace())))
        .filter(|it| !it.1.is_empty())
}

fn index(word: &str) -> std::result::Result<u32, String> {
    word.parse().map_err(|_| format!("{} is no index", quoted(word)))
}

fn number(word: &str) -> std::result::Result<f64, String> {
    match Notation::strict(word.as_bytes()) {
        _ if word.starts_with('[') => Err(drn::INTERVAL.into()),
        Ok(number) if number.is_finite() => Ok(number),
        _ => Err(format!("{} is no finite number", quoted(word))),
    }
}

/// A line of a `.tra` or `.trew` file.
struct Entry<'a> {
    /// The state, its choice and the target.
    key: [u32; 3],
    number: f64,
    action: &'a str,
    line: usize,
}

/// What the first line of a `.tra` file says.
#[derive(Clone, Copy)]
struct Kind {
    has_choices: bool,
    is_pomdp: bool,
    /// Whether it is PRISM's, whose files all start with their counts.
    has_counts: bool,
}

impl Kind {
    /// The entries of `lines`, which may also have PRISM's row form: `STATE P:TARGET P:TARGET`.
    fn entries<'a>(
        self,
        lines: impl Iterator<Item = (usize, Vec<&'a str>)>,
    ) -> Result<Vec<Entry<'a>>> {
        let mut entries: Vec<Entry> = Vec::new();
        for (line, words) in lines.filter(|(_, words)| !self.is_pomdp || words[0] != "-") {
            let mut read = || {
                let state = index(words[0])?;
                let pairs = words[1..].iter().map_while(|word| word.split_once(':'));
                let (count, before) = (pairs.clone().count(), entries.last().map(|it| it.key));
                if count > 0 {
                    let earlier = before.filter(|key| self.has_choices && key[0] == state);
                    let choice = earlier.map_or(0, |key| key[1].saturating_add(1));
                    for (chance, target) in pairs {
                        let (key, action) = ([state, choice, index(target)?], words.get(1 + count));
                        entries.push(Entry {
                            key,
                            number: number(chance)?,
                            action: action.unwrap_or(&""),
                            line,
                        });
                    }
                    return Ok(());
                }
                let (choice, target, chance, rest) = match (self.has_choices, &words[1..]) {
                    (true, [choice, target, chance, rest @ ..]) => {
                        (index(choice)?, target, chance, rest)
                    }
                    (false, [target, chance, rest @ ..]) => (0, target, chance, rest),
                    (true, _) => return Err("a line must be STATE CHOICE TARGET NUMBER".to_owned()),
                    (false, _) => return Err("a line must be STATE TARGET NUMBER".to_owned()),
                };
                let action = rest.get(usize::from(self.is_pomdp)).unwrap_or(&"");
                entries.push(Entry {
                    key: [state, choice, index(target)?],
                    number: number(chance)?,
                    action,
                    line,
                });
                Ok(())
            };
            read().or_else(|cause| refuse!("line {line}: {cause}"))?;
        }
        entries.sort_by_key(|entry| entry.key);
        Ok(entries)
    }
}

/// Reads the `transitions` of a `.tra` file, with its `companions`.
pub fn read(transitions: &str, companions: &Companions, options: &ReadOptions) -> Result<Mdp> {
    let mut body = lines(transitions);
    let Some((line, first)) = body.next() else { refuse!("the file is empty") };
    let counts: Vec<u32> =
        first.iter().map(|word| index(word).ok()).collect::<Option<_>>().unwrap_or_default();
    let comment = transitions.lines().next().and_then(|line| line.strip_prefix("# Transitions ("));
    let name = comment.unwrap_or(first[0]).trim().trim_end_matches(')').to_lowercase();
    let kind = match (&*name, counts.len()) {
        ("ctmc" | "ctmdp" | "ma", _) => refuse!(
            "this is a continuous-time model ({name}); give its rates as a table with the columns \
             state, next_state and rate"
        ),
        (_, 4) if !options.underlying_mdp => refuse!("{PARTLY_OBSERVED}"),
        (_, count @ 2..=4) => {
            Kind { has_choices: count > 2, is_pomdp: count == 4, has_counts: true }
        }
        ("dtmc" | "mdp", 0) => {
            Kind { has_choices: name == "mdp", is_pomdp: false, has_counts: false }
        }
        _ => refuse!(
            "line {line}: a .tra file starts with its counts, as PRISM writes it, or with dtmc or \
             mdp, as Storm does"
        ),
    };
    let entries = kind.entries(body)?;
    let farthest = entries.iter().map(|it| (it.key[0].max(it.key[2]) as usize, it.line)).max();
    let Some((farthest, line)) = farthest else { refuse!("the model has no transitions") };
    let states = counts.first().map_or(farthest + 1, |&count| count as usize);
    let declared = counts.get(1 + usize::from(kind.has_choices)).map(|&count| count as usize);
    if farthest >= states {
        refuse!("line {line}: there is no state {farthest}; the file has {states}");
    } else if let Some(declared) = declared.filter(|&count| count != entries.len()) {
        refuse!(
            "its first line counts {declared} transitions, but it has {}; is it cut short?",
            entries.len()
        );
    } else if states > 2 * entries.len() + 1000 {
        refuse!("it has {states} states, but only {} transitions", entries.len());
    }
    check_size(states as f64, entries.len() as f64)?;

    let in_file = |(path, _): &(PathBuf, String), error: Error| error.in_file(path);
    let labels = match &companions.labels {
        Some(file) => labels(&file.1, states).map_err(|error| in_file(file, error))?,
        None => HashMap::from_iter([(0, " init".into())]),
    };
    let mut structures = Vec::new();
    for files in companions.rewards.values() {
        let rewards = structures
            .push_mut(Rewards { states: vec![0.0; states], entries: vec![0.0; entries.len()] });
        files.iter().try_for_each(|file| {
            rewards.add(&file.1, kind, &entries).map_err(|error| in_file(file, error))
        })?;
    }
    let (text, deadlocks) = to_drn(kind, &entries, &labels, companions, &structures, states);
    let options = ReadOptions { reward_file: None, ..options.clone() };
    let mut mdp = drn::read(text.as_bytes(), &options).or_else(|error| {
        // Those lines are not the user's, and each message names its state and action too.
        let unplaced = |line: &'_ str| match line.split_once(": ") {
            Some((place, cause)) if place.starts_with("line ") => cause.to_owned(),
            _ => line.to_owned(),
        };
        refuse!("{}", Vec::from_iter(error.to_string().lines().map(unplaced)).join("\n"))
    })?;
    let files = companions.labels.iter().chain(companions.rewards.values().flatten());
    let files = listed(files.map(|(path, _)| path.to_string_lossy()));
    mdp.notes.splice(..0, (!files.is_empty()).then(|| format!("it was read with {files}")));
    let deadlocks = listed(deadlocks.iter().map(usize::to_string));
    mdp.notes.extend(
        (!deadlocks.is_empty())
            .then(|| format!("states without transitions stay as they are: {deadlocks}")),
    );
    Ok(mdp)
}

/// The labels of each state that has any, as DRN writes them.
fn labels(text: &str, states: usize) -> Result<HashMap<usize, String>> {
    let (mut lines, mut found) = (lines(text), HashMap::<usize, String>::default());
    let is_storms = text.trim_start().starts_with("#DECLARATION");
    let mut names = HashMap::default();
    if is_storms {
        let Some(end) = text.lines().position(|line| line.trim() == "#END") else {
            refuse!("the labels' #DECLARATION has no #END");
        };
        let declared = self::lines(text).take_while(|it| it.0 <= end).collect::<Vec<_>>();
        names.extend(declared.iter().flat_map(|it| &it.1).map(|&name| (name, name)));
        lines.by_ref().take(declared.len()).for_each(drop);
    } else if let Some((_, words)) = lines.next() {
        names.extend(words.iter().filter_map(|word| word.split_once('=')));
    }
    for (line, words) in lines {
        let state = index(words[0].trim_end_matches(':'))
            .or_else(|cause| refuse!("line {line}: {cause}"))?;
        if state as usize >= states {
            refuse!("line {line}: there is no state {state}; the model has {states}");
        }
        for word in &words[1..] {
            let Some(name) = names.get(word) else {
                refuse!("line {line}: the label {} is not declared", quoted(word))
            };
            *found.entry(state as usize).or_default() += &format!(" \"{}\"", name.replace('"', ""));
        }
    }
    Ok(found)
}

/// One reward structure.
struct Rewards {
    states: Vec<f64>,
    entries: Vec<f64>,
}

impl Rewards {
    /// Takes in a file of either kind, which the length of its lines tells.
    fn add(&mut self, text: &str, kind: Kind, transitions: &[Entry]) -> Result<()> {
        // In the row form, a state without rewards stands alone on its line.
        let body = || lines(text).skip(kind.has_counts.into()).filter(|it| it.1.len() > 1);
        if let Some((line, words)) = lines(text).next().filter(|_| kind.has_counts)
            && words[0].parse() != Ok(self.states.len())
        {
            refuse!(
                "line {line}: its counts must start with the model's {} states",
                self.states.len()
            );
        }
        if body().all(|(_, words)| words.len() == 2 && !words[1].contains(':')) {
            for (line, words) in body() {
                let found = index(words[0]).and_then(|state| Ok((state, number(words[1])?)));
                let (state, reward) = found.or_else(|cause| refuse!("line {line}: {cause}"))?;
                let Some(own) = self.states.get_mut(state as usize) else {
                    refuse!("line {line}: there is no state {state}")
                };
                *own += reward;
            }
            return Ok(());
        }
        if kind.has_choices && body().any(|(_, words)| words.iter().any(|word| word.contains(':')))
        {
            refuse!(
                "rewards in row form do not say which choice they are for; export them without rows"
            );
        }
        for Entry { key, number, line, .. } in (Kind { is_pomdp: false, ..kind }).entries(body())? {
            let first = transitions.partition_point(|it| it.key < key);
            let count = transitions[first..].iter().take_while(|it| it.key == key).count();
            if count == 0 && number != 0.0 {
                refuse!("line {line}: the model has no such transition");
            }
            self.entries[first..first + count].iter_mut().for_each(|reward| *reward += number);
        }
        Ok(())
    }
}

/// Also returns the states without transitions, which get a loop, as in both tools.
fn to_drn(
    kind: Kind,
    entries: &[Entry],
    labels: &HashMap<usize, String>,
    companions: &Companions,
    structures: &[Rewards],
    states: usize,
) -> (String, Vec<usize>) {
    let name = if kind.is_pomdp {
        "POMDP"
    } else if kind.has_choices {
        "MDP"
    } else {
        "DTMC"
    };
    let titles: String = companions.rewards.keys().map(|title| format!("{title} ")).collect();
    let mut text = format!("@type: {name}\n@reward_models\n{titles}\n@model\n");
    let brackets = |reward: &dyn Fn(&Rewards) -> f64| {
        let rewards: Vec<_> = structures.iter().map(|it| reward(it).to_string()).collect();
        if rewards.is_empty() { String::new() } else { format!("[{}]", rewards.join(",")) }
    };
    let (mut first, mut deadlocks) = (0, Vec::new());
    for state in 0..states {
        let labels = labels.get(&state).map_or("", String::as_str);
        let _ = writeln!(text, "state {state} {}{labels}", brackets(&|it| it.states[state]));
        let count = entries[first..].iter().take_while(|it| it.key[0] as usize == state).count();
        if count == 0 {
            let _ = writeln!(text, "action {}\n{state} : 1", brackets(&|_| 0.0));
            deadlocks.push(state);
        }
        for choice in entries[first..first + count].chunk_by(|a, b| a.key[1] == b.key[1]) {
            let total: f64 = choice.iter().map(|entry| entry.number).sum();
            let mean = |rewards: &Rewards| {
                let own = &rewards.entries[first..][..choice.len()];
                let sum: f64 =
                    choice.iter().zip(own).map(|(entry, reward)| entry.number * reward).sum();
                if own.iter().all(|reward| *reward == own[0]) { own[0] } else { sum / total }
            };
            let action =
                if kind.has_choices { choice[0].action.replace('[', "(") } else { String::new() };
            let _ = writeln!(text, "action {action} {}", brackets(&mean));
            for Entry { key: [.., target], number, .. } in choice {
                let _ = writeln!(text, "{target} : {}", zmij::Buffer::new().format(*number));
            }
            first += choice.len();
        }
    }
    (text, deadlocks)
}
