//! `valiter list`: what is built in.

use serde_json::json;
use valiter_learn::Algorithm;
use valiter_mdp::Method;
use valiter_problems::{envs, models};

use super::output::{self, Table};
use crate::{Error, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// A built-in model, to see what its parameters mean
    model: Option<String>,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let find = |name: &str| {
            let advice = models::suggestion(name);
            models::find(name)
                .ok_or(Error::Input(format!("there is no built-in model '{name}'{advice}")))
        };
        let model = self.model.as_deref().map(find).transpose()?;
        if self.json {
            let object = model.map_or_else(everything, describe);
            return output::print(|output| writeln!(output, "{object}"));
        }
        let tables = model.map_or_else(overview, |model| vec![parameters(model)]);
        output::print(|output| {
            model.map_or(Ok(()), |model| {
                writeln!(output, "{}: {}\n", model.name, model.description)
            })?;
            tables.iter().try_for_each(|table| table.write(output).and_then(|()| writeln!(output)))
        })
    }
}

fn overview() -> Vec<Table> {
    let mut models =
        Table::new(&["model", "what it is (valiter list MODEL explains its parameters)"]);
    for model in models::CATALOGUE {
        models.push([model.name, model.description]);
        let names: Vec<_> = model.parameters().iter().map(|parameter| parameter.name).collect();
        if !names.is_empty() {
            models.push(["", &format!("  parameters: {}", names.join(", "))]);
        }
    }
    let mut environments =
        Table::new(&["environment", "what it is (any model and gym:ID are too)"]);
    envs::CATALOGUE.iter().for_each(|env| environments.push([env.id, env.description]));
    let mut algorithms = Table::new(&["algorithm", "what it does"]);
    Algorithm::ALL.iter().for_each(|it| algorithms.push([it.name(), it.description()]));
    vec![models, environments, algorithms]
}

fn parameters(model: &models::Listing) -> Table {
    let mut table = Table::new(&["parameter", "default", "meaning"]);
    model.parameters().iter().for_each(|it| table.push([it.name, it.default, it.help]));
    table
}

fn describe(model: &models::Listing) -> serde_json::Value {
    let parameters = model.parameters().into_iter();
    let parameters =
        parameters.map(|it| json!({"name": it.name, "default": it.default, "help": it.help}));
    json!({
        "name": model.name,
        "description": model.description,
        "gamma": model.gamma,
        "parameters": Vec::from_iter(parameters),
    })
}

fn everything() -> serde_json::Value {
    let entry = |name: &str, description: &str| json!({"name": name, "description": description});
    json!({
        "models": Vec::from_iter(models::CATALOGUE.iter().map(describe)),
        "environments": Vec::from_iter(envs::CATALOGUE.iter().map(|env| entry(env.id, env.description))),
        "algorithms": Vec::from_iter(Algorithm::ALL.iter().map(|it| entry(it.name(), it.description()))),
        "methods": Vec::from_iter(Method::ALL.iter().map(|method| method.name())),
    })
}
