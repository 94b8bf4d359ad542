//! The part of a DRN file above `@model`.

use std::io::BufRead;

use foldhash::HashMap;
use valiter_mdp::check_size;

use super::Lines;
use crate::error::{Result, listed, quoted, refuse};
use crate::{PARTLY_OBSERVED, ReadOptions};

pub const INTERVAL: &str = "this is an interval model, and valiter needs exact probabilities";

#[derive(Default)]
pub struct DrnHeader {
    pub states: Option<usize>,
    pub choices: Option<usize>,
    /// Those that have a name.
    pub reward_models: Vec<String>,
    /// Where the spaces between those leave room for one that has none.
    unnamed: Option<usize>,
    /// What each `$name` stands for.
    pub placeholders: HashMap<String, String>,
    pub is_chain: bool,
    pub is_pomdp: bool,
}

impl DrnHeader {
    /// Reads up to `@model`, and refuses the kinds of model that are not MDPs.
    pub fn read(lines: &mut Lines<impl BufRead>, options: &ReadOptions) -> Result<Self> {
        let (mut header, mut key) = (Self::default(), String::new());
        while key != "model" {
            let Some((line, mut text)) = lines.next()? else {
                refuse!("there is no @model line, so this is not a whole DRN file");
            };
            if let Some(rest) = text.strip_prefix('@') {
                let (name, value) = rest.split_once([':', ' ', '\t']).unwrap_or((rest, ""));
                (key, text) = (name.into(), value.trim_start_matches([':', ' ', '\t']));
            }
            if !text.is_empty() {
                header.set(&key, text, options).or_else(|cause| refuse!("line {line}: {cause}"))?;
                if key == "reward_models" && !lines.text.starts_with(b"@") {
                    header.unnamed = unnamed_place(&lines.text);
                }
            }
        }
        Ok(header)
    }

    fn set(&mut self, key: &str, value: &str, options: &ReadOptions) -> Result<()> {
        let count = || value.parse().or_else(|_| refuse!("@{key} {} is no count", quoted(value)));
        match key {
            "type" => match value.to_ascii_uppercase().as_str() {
                "MDP" => {}
                "DTMC" => self.is_chain = true,
                "POMDP" if options.underlying_mdp => self.is_pomdp = true,
                "POMDP" => refuse!("{PARTLY_OBSERVED}"),
                "CTMC" | "CTMDP" | "MA" | "MARKOV AUTOMATON" => {
                    refuse!("this is a continuous-time model ({value}); valiter takes whole steps")
                }
                "IMDP" | "IDTMC" => refuse!("{INTERVAL}"),
                _ => refuse!("the type {} is neither MDP nor DTMC", quoted(value)),
            },
            "value_type" if value.to_ascii_lowercase().contains("interval") => {
                refuse!("{INTERVAL}")
            }
            "value_type" => {}
            "parameters" => refuse!(
                "this is a parametric model; give {} a value before you export it",
                listed(value.split_whitespace())
            ),
            "placeholders" => match value.split_once(':') {
                Some((name, number)) => {
                    self.placeholders.insert(name.trim().into(), number.trim().into());
                }
                None => refuse!("a placeholder must be written as $NAME : NUMBER"),
            },
            "reward_models" => self.reward_models.extend(value.split_whitespace().map(Into::into)),
            "nr_states" => self.states = Some(count()?),
            "nr_choices" => self.choices = Some(count()?),
            "" => refuse!("a DRN file starts with @type, not with {}", quoted(value)),
            _ => refuse!("the header cannot have {} under {}", quoted(value), quoted(key)),
        }
        let size = |count: Option<usize>| count.unwrap_or(0) as f64;
        Ok(check_size(size(self.states), size(self.choices))?)
    }

    /// The names of the `count` rewards in each pair of brackets, and which is the model's own. That
    /// is left open if there are several and none is `wanted`.
    pub fn rewards(
        &self,
        wanted: Option<&str>,
        count: usize,
    ) -> Result<(Vec<String>, Option<usize>)> {
        let mut models = self.reward_models.clone();
        if let Some(place) = self.unnamed.or(models.is_empty().then_some(0))
            && count == models.len() + 1
        {
            models.insert(place.min(models.len()), String::new());
        }
        if count != models.len() {
            let models = models.len().max(1);
            refuse!("there are {count} rewards in brackets, but {models} under @reward_models");
        }
        match wanted {
            None => Ok((models, (count <= 1).then_some(0))),
            Some(name) => match models.iter().position(|model| model == name) {
                Some(index) => Ok((models, Some(index))),
                None if self.reward_models.is_empty() => {
                    refuse!("--reward: the file names no reward model")
                }
                None => refuse!("--reward: {} is not one of {}", quoted(name), listed(models)),
            },
        }
    }
}

/// Storm writes a space after each name in `line`, also after an empty one.
fn unnamed_place(line: &[u8]) -> Option<usize> {
    let names = line.split_inclusive(|&byte| byte == b' ');
    names.into_iter().position(|name| name == b" ")
}
