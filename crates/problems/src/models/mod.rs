//! Built-in models: the textbooks' examples, a grid world, and families of any size.
//!
//! ```
//! let forest = valiter_problems::models::build("forest", &[("states", "10")])?.mdp;
//! assert_eq!(forest.states().len(), 10);
//! # Ok::<(), valiter_mdp::Error>(())
//! ```

mod blackjack;
mod catalogue;
mod drawing;
mod families;
mod grid;
mod operations;
mod parameters;
mod small;
mod sparse;
mod taxi;

use valiter_mdp::{Error, Mdp, Outcome, Result, did_you_mean};

pub use catalogue::CATALOGUE;
pub use grid::Grid;
pub use parameters::Parameter;
use parameters::Values;

/// A model and, if it is a grid world, its map.
#[derive(Clone, Debug)]
pub struct Model {
    /// The model itself.
    pub mdp: Mdp,
    /// The map, on which values and a policy can be drawn.
    pub grid: Option<Grid>,
}

impl From<Mdp> for Model {
    fn from(mdp: Mdp) -> Self {
        Self { mdp, grid: None }
    }
}

/// One entry of the [`CATALOGUE`].
#[derive(Clone, Copy, Debug)]
pub struct Listing {
    /// The name, as in `valiter solve NAME:key=value`.
    pub name: &'static str,
    /// What the model is, in one line.
    pub description: &'static str,
    /// The discount that it comes with.
    pub gamma: Option<f64>,
    recipe: Recipe,
}

#[derive(Clone, Copy, Debug)]
enum Recipe {
    Own(&'static [Parameter], fn(&Values) -> Result<Mdp>),
    /// The grid world, with these defaults changed.
    Grid(&'static [(&'static str, &'static str)]),
}

impl Listing {
    /// Its parameters, with their defaults. A named grid lists only those in which it differs from
    /// `grid`, and takes the others too.
    pub fn parameters(&self) -> Vec<Parameter> {
        let mut parameters = self.all_parameters();
        if let Recipe::Grid(changes @ [_, ..]) = self.recipe {
            parameters.retain(|parameter| changes.iter().any(|change| change.0 == parameter.name));
        }
        parameters
    }

    fn all_parameters(&self) -> Vec<Parameter> {
        match self.recipe {
            Recipe::Own(parameters, _) => parameters.to_vec(),
            Recipe::Grid(changes) => Vec::from_iter(grid::PARAMETERS.iter().map(|&parameter| {
                let change = changes.iter().find(|change| change.0 == parameter.name);
                change.map_or(parameter, |&(_, default)| Parameter { default, ..parameter })
            })),
        }
    }

    /// Builds the model, with the `given` pairs of a parameter and its value.
    pub fn build(&self, given: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Model> {
        let built =
            Values::new(self.all_parameters(), given).and_then(|values| match self.recipe {
                Recipe::Own(_, build) => build(&values).map(Model::from),
                Recipe::Grid(_) => grid::build(&values),
            });
        let mut model = built.or_else(|error| refuse(format!("{}: {error}", self.name)))?;
        model.mdp.gamma = self.gamma;
        Ok(model)
    }
}

/// The catalogue's entry for `name`, in which `_` may stand for `-`.
pub fn find(name: &str) -> Option<&'static Listing> {
    let name = name.replace('_', "-");
    CATALOGUE.iter().find(|listing| listing.name == name)
}

/// Builds the model `name`, with the `given` pairs of a parameter and its value.
pub fn build(name: &str, given: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Model> {
    match find(name) {
        Some(listing) => listing.build(given),
        None => refuse(format!("there is no built-in model '{name}'{}", suggestion(name))),
    }
}

/// The end of a message about the unknown model `name`.
pub fn suggestion(name: &str) -> String {
    match did_you_mean(name, CATALOGUE.iter().map(|listing| listing.name)) {
        guess if guess.is_empty() => "; `valiter list` shows the built-in ones".into(),
        guess => guess,
    }
}

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::Input(message))
}

/// An outcome that does not end the episode by itself.
fn to(next: usize, probability: f64, reward: f64) -> Outcome {
    Outcome { next: next as u32, probability, reward, terminated: false }
}

/// The start distribution that is certain of `state`.
fn only(state: usize, states: usize) -> Vec<f64> {
    (0..states).map(|other| f64::from(other == state)).collect()
}

/// The chance of each number of successes in `trials`.
fn binomial(trials: usize, chance: f64) -> Vec<f64> {
    let mut chances = vec![1.0];
    (0..trials).for_each(|_| add_trial(&mut chances, chance));
    chances
}

/// Turns the chances of each number of successes into those after one more trial.
fn add_trial(chances: &mut Vec<f64>, chance: f64) {
    chances.push(0.0);
    for successes in (0..chances.len()).rev() {
        let fewer = successes.checked_sub(1).map_or(0.0, |fewer| chances[fewer]);
        chances[successes] = chances[successes] * (1.0 - chance) + fewer * chance;
    }
}
