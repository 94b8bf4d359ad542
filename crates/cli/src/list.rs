//! `valiter list`: what is built in.

use serde_json::{Value, json};
use valiter_env::Environment;
use valiter_learn::{Algorithm, Settings};
use valiter_mdp::{Method, did_you_mean};
use valiter_problems::{envs, models};

use super::output::{self, Table};
use crate::train::Config;
use crate::{Error, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model, an environment or an algorithm, to see its parameters, spaces or settings
    name: Option<String>,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

/// One thing that is built in.
struct Entry {
    name: &'static str,
    description: &'static str,
    header: [&'static str; 3],
    /// The name, the default and the meaning of each parameter.
    rows: Vec<[String; 3]>,
    gamma: Option<f64>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        match (self.name.as_deref().map(Entry::named).transpose()?, self.json) {
            (Some(entry), true) => output::print(|output| writeln!(output, "{}", entry.to_json())),
            (None, true) => output::print(|output| writeln!(output, "{}", everything())),
            (Some(entry), false) => output::print(|output| {
                let discount = entry.gamma.map_or(String::new(), |it| format!("; discount {it}"));
                writeln!(output, "{}: {}{discount}\n", entry.name, entry.description)?;
                let mut table = Table::new(&entry.header);
                entry.rows.iter().for_each(|row| table.push(row));
                table.write(output)
            }),
            (None, false) => output::print(|output| {
                for (kind, entries) in catalogue() {
                    let mut table = Table::new(&[kind, "what it is"]);
                    entries.iter().for_each(|entry| table.push([entry.name, entry.description]));
                    table.write(output).and_then(|()| writeln!(output))?;
                }
                writeln!(output, "Any model and gym:ID are environments too.")?;
                writeln!(output, "`valiter list NAME` shows its parameters, spaces or settings.")
            }),
        }
    }
}

fn catalogue() -> [(&'static str, Vec<Entry>); 3] {
    [
        ("model", models::CATALOGUE.iter().map(Entry::model).collect()),
        ("environment", envs::CATALOGUE.iter().map(Entry::environment).collect()),
        ("algorithm", Algorithm::ALL.iter().copied().map(Entry::algorithm).collect()),
    ]
}

fn everything() -> Value {
    let list = |(kind, entries): (&str, Vec<Entry>)| {
        (format!("{kind}s"), entries.iter().map(Entry::to_json).collect())
    };
    let methods = ("methods".into(), Method::ALL.iter().map(|method| method.name()).collect());
    Value::Object(catalogue().map(list).into_iter().chain([methods]).collect())
}

impl Entry {
    fn named(name: &str) -> Result<Self> {
        let mut all: Vec<_> = catalogue().into_iter().flat_map(|(_, entries)| entries).collect();
        let plain = name.replace('_', "-");
        let Some(at) = all.iter().position(|entry| entry.name.eq_ignore_ascii_case(&plain)) else {
            let advice = did_you_mean(name, all.iter().map(|entry| entry.name));
            let advice = if advice.is_empty() { "; `valiter list` shows what is" } else { &advice };
            return Err(Error::Input(format!("'{name}' is not built in{advice}")));
        };
        Ok(all.swap_remove(at))
    }

    fn model(model: &models::Listing) -> Self {
        let &models::Listing { name, description, gamma, .. } = model;
        let row = |it: models::Parameter| [it.name, it.default, it.help].map(String::from);
        let rows = model.parameters().into_iter().map(row).collect();
        Self { name, description, header: ["parameter", "default", "meaning"], rows, gamma }
    }

    fn environment(listing: &envs::Listing) -> Self {
        let spec = (listing.make)().spec().clone();
        let limit = spec.max_episode_steps.map_or("none".into(), |steps| steps.to_string());
        let facts = [
            ("observations", spec.observations.to_string()),
            ("actions", spec.actions.to_string()),
            ("max_episode_steps", limit),
        ];
        let rows = facts.map(|(name, value)| [name.into(), value, String::new()]).into();
        let (name, description) = (listing.id, listing.description);
        Self { name, description, header: ["property", "value", ""], rows, gamma: None }
    }

    fn algorithm(algorithm: Algorithm) -> Self {
        let defaults = Config::defaults(algorithm);
        let rows = Settings::KEYS.iter().filter_map(|key| {
            let default = match defaults.get(key.name) {
                Some(value) => value.as_str().map_or_else(|| value.to_string(), String::from),
                None if Config::follows_steps(key.name) => String::new(),
                None => return None,
            };
            Some([key.name.into(), default, key.help.into()])
        });
        let (name, description, rows) = (algorithm.name(), algorithm.description(), rows.collect());
        Self { name, description, header: ["setting", "default", "meaning"], rows, gamma: None }
    }

    fn to_json(&self) -> Value {
        let parameter = |[name, default, help]: &[String; 3]| json!({"name": name, "default": default, "help": help});
        json!({
            "name": self.name,
            "description": self.description,
            "gamma": self.gamma,
            "parameters": Vec::from_iter(self.rows.iter().map(parameter)),
        })
    }
}
