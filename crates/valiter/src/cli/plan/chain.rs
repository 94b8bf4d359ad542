//! `valiter chain`: classes, distributions and sampled episodes.

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};
use valiter_mdp::{Chain, Mdp, Options};

use super::show;
use crate::cli::output::{self, Table, decimals, number};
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
    #[arg(long, allow_negative_numbers = true)]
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
        let gamma = self.gamma.map(valiter_formats::discount).transpose()?;
        let mdp = source::load(&self.model, &self.reading)?;
        output::notes(&mdp.notes);
        let [policy] = &super::policies(self.policy.as_deref(), &mdp)?[..] else {
            return Err(Error::Input("a chain needs one policy, not one for each stage".into()));
        };
        let options = Options::default();
        let chain = Chain::new(&mdp, policy, &options)?;
        match self.episodes {
            Some(episodes) => {
                self.sample(&mdp, &chain, episodes, gamma.or(mdp.gamma).unwrap_or(1.0))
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
            return print_json(&json!({
                "states": Vec::from_iter(states.iter()),
                "classes": Vec::from_iter(classes.iter().map(class)),
                "stationary": stationary,
                "distribution": later,
                "occupancy": visits.map(|visits| Vec::from_iter(visits.iter().map(count))),
            }));
        }
        let mut class_of = vec![None; states.len()];
        for (index, class) in classes.iter().enumerate() {
            class.states.iter().for_each(|&state| class_of[state as usize] = Some(index));
        }
        let after = format!("after {} steps", self.steps.unwrap_or(0));
        let mut table = Table::new(&["state", "class", "period", "long run", &after, "visits"]);
        let limit = if self.all { usize::MAX } else { 100 };
        let columns = [Some(stationary), later, visits].map(Option::unwrap_or_default);
        let places = columns.each_ref().map(|column| decimals(column, 0.0));
        for (state, class) in class_of.iter().enumerate().take(limit) {
            let labels = [
                states.get(state).into(),
                class.map_or("transient".into(), |index| format!("recurrent {}", index + 1)),
                class.map_or_else(String::new, |index| classes[index].period.to_string()),
            ];
            let cell = |(column, places): (&Vec<f64>, usize)| {
                column.get(state).map_or_else(String::new, |&share| number(share, places))
            };
            table.push(labels.into_iter().chain(columns.iter().zip(places).map(cell)));
        }
        output::print(|output| {
            table.write(output).and_then(|()| show::rest(output, states.len(), limit))
        })
    }

    fn sample(&self, mdp: &Mdp, chain: &Chain, episodes: usize, gamma: f64) -> Result<()> {
        let (start, mut rng) = (mdp.start(), Xoshiro256PlusPlus::seed_from_u64(self.seed));
        let mut table = Table::new(&["steps", "return", "log probability", "states"]);
        let mut objects = Vec::new();
        for path in chain.sample(&start, episodes, self.steps.unwrap_or(100) as usize, &mut rng)? {
            let states: Vec<_> =
                path.states.iter().map(|&s| mdp.states().get(s as usize)).collect();
            let log_probability =
                chain.log_probability(&start, &path.states, Some(&path.actions))?;
            let returns = path.returns(gamma);
            if self.json {
                let actions = path.actions.iter().map(|&action| mdp.actions().get(action as usize));
                objects.push(json!({
                    "states": states,
                    "actions": Vec::from_iter(actions),
                    "rewards": path.rewards,
                    "returns": returns,
                    "log_probability": log_probability,
                    "terminated": path.terminated,
                }));
            } else {
                table.push([
                    returns.len().to_string(),
                    number(returns.first().copied().unwrap_or(0.0), 4),
                    number(log_probability, 4),
                    states.join(" → ") + if path.terminated { "" } else { " …" },
                ]);
            }
        }
        match self.json {
            true => print_json(&json!({ "episodes": objects })),
            false => output::print(|output| table.write(output)),
        }
    }
}

fn print_json(object: &Value) -> Result<()> {
    output::print(|output| writeln!(output, "{object}"))
}
