//! `valiter chain`: classes, distributions and sampled episodes.

use std::borrow::Cow;
use std::io::{self, Write};

use serde_json::json;
use valiter_mdp::{Absorption, Chain, Clock, Figure, Mdp, Options, Trajectory};

use super::show;
use crate::help;
use crate::output::{self, Table};
use crate::results::digits::Column;
use crate::source::{self, ModelOptions};
use crate::{Error, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model file, or a built-in such as student (see valiter list)
    model: String,
    /// A table of states and actions, or 'uniform'; a chain without actions needs none
    #[arg(long, value_name = "FILE")]
    policy: Option<String>,
    /// Also give the distribution after this many steps, or with rates after this time; with
    /// --episodes, cut each one there
    #[arg(long, value_name = "N", value_parser = help::number)]
    steps: Option<f64>,
    /// Also give the expected steps, or time, to this state or DRN label; may be repeated
    #[arg(long, value_name = "LABEL", allow_negative_numbers = true, conflicts_with = "episodes")]
    hitting: Vec<String>,
    /// Also give the chance of ending up in each recurrent class
    #[arg(long, conflicts_with = "episodes")]
    absorption: bool,
    /// Also give the visits to each state under this discount; with --episodes, discount returns
    #[arg(long, allow_negative_numbers = true, value_parser = help::number)]
    gamma: Option<f64>,
    /// Draw this many episodes instead, of 100 steps at most unless --steps is given
    #[arg(long, value_name = "N")]
    episodes: Option<usize>,
    /// The seed of the episodes
    #[arg(long, default_value_t = 0, requires = "episodes")]
    seed: u64,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    /// Print every state, and not just the first 100
    #[arg(long, conflicts_with = "json")]
    all: bool,
    #[command(flatten)]
    reading: ModelOptions,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        self.gamma.map_or(Ok(()), valiter_mdp::check_discount)?;
        let mdp = source::load(&self.model, &self.reading)?;
        output::notes(&mdp.notes);
        output::notes(crate::results::uncertainty::caveat(&mdp).as_slice());
        let [policy] = &super::policies(self.policy.as_deref(), &mdp)?[..] else {
            return Err(Error::Input("a chain needs one policy, not one for each stage".into()));
        };
        let options = Options::default();
        let chain = Chain::new(&mdp, policy, &options)?;
        match self.episodes {
            Some(episodes) => {
                self.sample(&mdp, &chain, episodes, self.gamma.or(mdp.gamma).unwrap_or(1.0))
            }
            None => self.describe(&mdp, &chain),
        }
    }

    fn describe(&self, mdp: &Mdp, chain: &Chain) -> Result<()> {
        let (start, classes, states) = (mdp.start(), chain.classes()?, mdp.states());
        let stationary = chain.stationary(&start)?;
        let later = self.steps.map(|time| chain.distribution_at(&start, time)).transpose()?;
        let targets = valiter_formats::find_states(&self.hitting, mdp)?;
        let times = (!targets.is_empty()).then(|| chain.hitting_times(&targets)).transpose()?;
        let fates = self.absorption.then(|| chain.absorption()).transpose()?;
        let visits = self.gamma.map(|gamma| chain.occupancy(&start, gamma)).transpose()?;
        if self.json {
            let names =
                |members: &[u32]| Vec::from_iter(members.iter().map(|&s| states.get(s as usize)));
            let class = |class: &valiter_mdp::Class| json!({"states": names(&class.states), "period": class.period});
            let count =
                |&visits: &f64| if visits.is_finite() { json!(visits) } else { json!("inf") };
            let parts = |figures: &[Figure]| -> (Vec<_>, Vec<_>) {
                figures.iter().map(|it| (count(&it.value), count(&it.bound))).unzip()
            };
            let (times, time_bounds) = times.as_deref().map(parts).unzip();
            let rows = |it: &Absorption| -> (Vec<_>, Vec<_>) {
                it.chances.chunks(it.destinations.len()).map(parts).unzip()
            };
            let (chances, chance_bounds) = fates.as_ref().map(rows).unzip();
            let object = json!({
                "states": Vec::from_iter(states.iter()),
                "classes": Vec::from_iter(classes.iter().map(class)),
                "stationary": stationary,
                "distribution": later,
                "hitting_times": times,
                "hitting_time_bounds": time_bounds,
                "destinations": fates.as_ref().map(|it| Vec::from_iter(it.destinations.iter().map(|it| names(it)))),
                "absorption": chances,
                "absorption_bounds": chance_bounds,
                "occupancy": visits.map(|visits| Vec::from_iter(visits.iter().map(count))),
            });
            return output::print(|output| writeln!(output, "{object}"));
        }
        let mut class_of = vec![None; states.len()];
        for (index, class) in classes.iter().enumerate() {
            class.states.iter().for_each(|&state| class_of[state as usize] = Some(index));
        }
        let unit = if mdp.clock() == Clock::Steps { " steps" } else { "" };
        let bounded =
            |shares: Vec<f64>| Vec::from_iter(shares.into_iter().map(|it| (it, chain.bound(it))));
        let pair = |it: &Figure| (it.value, it.bound);
        let mut columns = vec![("long run".to_owned(), bounded(stationary))];
        columns.extend(
            self.steps.zip(later).map(|(steps, it)| (format!("after {steps}{unit}"), bounded(it))),
        );
        columns.extend(visits.map(|it| ("visits".into(), bounded(it))));
        columns.extend(times.map(|it| {
            (format!("until {}", self.hitting.join(" or ")), it.iter().map(pair).collect())
        }));
        for Absorption { destinations, chances } in fates.iter() {
            for (at, members) in destinations.iter().enumerate() {
                let name = match members[..] {
                    [state] => format!("ends in {}", states.get(state as usize)),
                    _ => format!("ends in recurrent {}", at + 1),
                };
                columns.push((
                    name,
                    chances[at..].iter().step_by(destinations.len()).map(pair).collect(),
                ));
            }
        }
        let header =
            ["state", "class", "period"].into_iter().chain(columns.iter().map(|it| &it.0[..]));
        let (mut table, limit) =
            (Table::new(&Vec::from_iter(header)), if self.all { usize::MAX } else { 100 });
        let formats = Vec::from_iter(columns.iter().map(|it| Column::of(it.1.iter().copied())));
        for (state, class) in class_of.iter().enumerate().take(limit) {
            let labels = [
                states.get(state).into(),
                class.map_or("transient".into(), |index| format!("recurrent {}", index + 1)),
                class.map_or_else(String::new, |index| classes[index].period.to_string()),
            ];
            let figures = columns.iter().map(|it| it.1[state]).zip(&formats);
            table.push(
                labels.into_iter().chain(figures.map(|((value, bound), it)| it.show(value, bound))),
            );
        }
        output::print(|output| {
            table.write(output).and_then(|()| show::rest(output, states.len(), limit))
        })
    }

    /// Prints each episode as it is drawn, so that their number takes no memory.
    fn sample(&self, mdp: &Mdp, chain: &Chain, episodes: usize, gamma: f64) -> Result<()> {
        let (start, mut failure) = (mdp.start(), Ok(()));
        let paths = chain.sample(&start, self.steps.unwrap_or(100.0) as usize, self.seed)?;
        let paths =
            paths.take(episodes).map_while(|path| path.map_err(|it| failure = Err(it)).ok());
        let mut episodes = paths.map(|path| Episode::new(mdp, path, gamma));
        output::print(|output| {
            if !self.json {
                writeln!(output, "steps        return  log probability  states")?;
                return episodes.try_for_each(|episode| episode.write_line(output));
            }
            write!(output, "{{\"episodes\":[")?;
            let mut text = Vec::new();
            for episode in episodes {
                serde_json::to_writer(&mut text, &episode)?;
                output.write_all(&text)?;
                text.splice(.., [b',']);
            }
            writeln!(output, "]}}")
        })?;
        Ok(failure?)
    }
}

#[derive(serde::Serialize)]
struct Episode<'a> {
    states: Vec<Cow<'a, str>>,
    actions: Vec<Cow<'a, str>>,
    rewards: Vec<f64>,
    returns: Vec<f64>,
    log_probability: f64,
    terminated: bool,
}

impl<'a> Episode<'a> {
    fn new(mdp: &'a Mdp, path: Trajectory, gamma: f64) -> Self {
        Self {
            states: path.states.iter().map(|&state| mdp.states().get(state as usize)).collect(),
            actions: path.actions.iter().map(|&it| mdp.actions().get(it as usize)).collect(),
            returns: path.returns(gamma),
            rewards: path.rewards,
            log_probability: path.log_probability,
            terminated: path.terminated,
        }
    }

    fn write_line(&self, output: &mut dyn Write) -> io::Result<()> {
        let number = |value| Column::of([].into_iter()).cut_to(4).show(value, 0.0);
        let (steps, earned) = (self.returns.len(), number(*self.returns.first().unwrap_or(&0.0)));
        let (chance, states) = (number(self.log_probability), self.states.join(" → "));
        let (states, end) = (output::printable(&states), if self.terminated { "" } else { " …" });
        writeln!(output, "{steps:>5}  {earned:>12}  {chance:>15}  {states}{end}")
    }
}
