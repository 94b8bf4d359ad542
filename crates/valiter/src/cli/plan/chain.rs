//! `valiter chain`: classes, distributions and sampled episodes.

use std::borrow::Cow;
use std::io::{self, Write};

use serde_json::json;
use valiter_mdp::{Chain, Mdp, Options, Trajectory};

use super::show;
use crate::cli::help;
use crate::cli::output::{self, Table};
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
    /// Also give the distribution after this many steps; with --episodes, cut each one there
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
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
        let later = self.steps.map(|steps| chain.distribution(&start, steps)).transpose()?;
        let visits = self.gamma.map(|gamma| chain.occupancy(&start, gamma)).transpose()?;
        if self.json {
            let names =
                |members: &[u32]| Vec::from_iter(members.iter().map(|&s| states.get(s as usize)));
            let class = |class: &valiter_mdp::Class| json!({"states": names(&class.states), "period": class.period});
            let count =
                |&visits: &f64| if visits.is_finite() { json!(visits) } else { json!("inf") };
            let object = json!({
                "states": Vec::from_iter(states.iter()),
                "classes": Vec::from_iter(classes.iter().map(class)),
                "stationary": stationary,
                "distribution": later,
                "occupancy": visits.map(|visits| Vec::from_iter(visits.iter().map(count))),
            });
            return output::print(|output| writeln!(output, "{object}"));
        }
        let mut class_of = vec![None; states.len()];
        for (index, class) in classes.iter().enumerate() {
            class.states.iter().for_each(|&state| class_of[state as usize] = Some(index));
        }
        let after = format!("after {} steps", self.steps.unwrap_or(0));
        let mut table = Table::new(&["state", "class", "period", "long run", &after, "visits"]);
        let limit = if self.all { usize::MAX } else { 100 };
        let columns = [Some(stationary), later, visits].map(Option::unwrap_or_default);
        let bounded = |&share: &f64| (share, chain.bound(share));
        let formats = columns.each_ref().map(|column| Column::of(column.iter().map(bounded)));
        for (state, class) in class_of.iter().enumerate().take(limit) {
            let labels = [
                states.get(state).into(),
                class.map_or("transient".into(), |index| format!("recurrent {}", index + 1)),
                class.map_or_else(String::new, |index| classes[index].period.to_string()),
            ];
            let cell = |(column, format): (&Vec<f64>, Column)| {
                let figure = column.get(state).map(bounded);
                figure.map_or_else(String::new, |(share, bound)| format.show(share, bound))
            };
            table.push(labels.into_iter().chain(columns.iter().zip(formats).map(cell)));
        }
        output::print(|output| {
            table.write(output).and_then(|()| show::rest(output, states.len(), limit))
        })
    }

    /// Prints each episode as it is drawn, so that their number takes no memory.
    fn sample(&self, mdp: &Mdp, chain: &Chain, episodes: usize, gamma: f64) -> Result<()> {
        let (start, mut failure) = (mdp.start(), Ok(()));
        let paths = chain.sample(&start, self.steps.unwrap_or(100) as usize, self.seed)?;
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
