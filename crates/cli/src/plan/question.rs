//! The flags that say what to ask of a model.

use std::path::Path;

use valiter_formats::find_states;
use valiter_mdp::{Options, Reach};

use super::flags::Asking;
use crate::output;
use crate::source::{self, Model, ModelOptions, Source};
use crate::{Error, Result, results};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Question {
    /// A model file, a built-in such as forest:states=3 (see valiter list), or shop.py:model
    pub model: String,
    #[command(flatten)]
    flags: Asking,
    #[command(flatten)]
    reading: ModelOptions,
}

impl Question {
    /// Refuses an `out` that cannot be written, or that would overwrite the model or the `policy`.
    pub fn check_output(&self, out: &Path, policy: Option<&str>) -> Result<()> {
        results::check_path(out)?;
        self.reading.check_output(&self.model, out)?;
        Ok(policy.iter().try_for_each(|it| valiter_formats::check_not_input(out, Path::new(it)))?)
    }

    /// The options have a goal with no states yet, which [`Question::stored`] looks up.
    pub fn open(&self) -> Result<(Source, Options)> {
        let options = self.flags.apply(Options::default())?;
        let reading =
            ModelOptions { needs_no_reward: options.reach.is_some(), ..self.reading.clone() };
        let source = source::find(&self.model, &reading)?;
        Ok((source, Options { watch: Some(crate::watch(true, || true)), ..options }))
    }

    pub fn stored(&self, source: Source, mut options: Options) -> Result<(Model, Options)> {
        let model = source.into_stored(&options)?;
        output::notes(&model.mdp.notes);
        if let Some(reach) = &mut options.reach {
            let find = |flag| {
                find_states(&self.flags.texts(flag), &model.mdp)
                    .map_err(|cause| Error::Input(format!("--{flag}: {cause}")))
            };
            *reach = Reach { goal: find("reach")?, avoid: find("avoid")? };
        }
        Ok((model, options))
    }
}
