//! `valiter convert`: any model that can be read, as a table or as npz.

use std::path::PathBuf;

use serde_json::json;

use super::{help, output};
use crate::Result;
use crate::rules::{self, Definition, Rules};
use crate::source::{self, ModelOptions, Source};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct Arguments {
    /// A model file, or a built-in such as forest:states=3 (see valiter list)
    model: String,
    /// The .csv, .tsv or .npz file to write
    out: PathBuf,
    /// The discount to store with the model
    #[arg(long, allow_negative_numbers = true, value_parser = help::number)]
    gamma: Option<f64>,
    /// Store the rewards as costs
    #[arg(long, alias = "minimise")]
    minimize: bool,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: ModelOptions,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        self.reading.check_output(&self.model, &self.out)?;
        self.gamma.map_or(Ok(()), valiter_mdp::check_discount)?;
        let source = source::find(&self.model, &self.reading)?;
        let is_npz = self.out.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npz"));
        if let (Source::Rules(rules), true) = (&source, is_npz) {
            return self.write_rules(rules.definition().clone());
        }
        let mut mdp = source.into_stored(&Default::default())?.mdp;
        output::notes(&mdp.notes);
        mdp.gamma = self.gamma.or(mdp.gamma);
        mdp.minimize |= self.minimize;
        output::notes(valiter_formats::write(&mdp, &self.out)?.as_slice());
        let (path, states, transitions) =
            (self.out.display(), mdp.states().len(), mdp.outcome_count());
        let facts = json!({"out": path.to_string(), "states": states, "transitions": transitions});
        let summary = format!("{path}: {states} states, {transitions} transitions");
        output::wrote(summary, facts, self.json)
    }

    fn write_rules(&self, mut definition: Definition) -> Result<()> {
        definition.gamma = self.gamma.or(definition.gamma);
        definition.minimize |= self.minimize;
        let rules = Rules::new(definition)?;
        rules::write(&rules, &self.out)?;
        let (path, states) = (self.out.display(), rules.states().count());
        let facts = json!({"out": path.to_string(), "states": states});
        output::wrote(format!("{path}: rules for {states} states"), facts, self.json)
    }
}
