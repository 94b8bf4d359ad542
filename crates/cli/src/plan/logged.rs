//! Policies for a model that was counted from a log.

use valiter_mdp::Policy;

use crate::Result;

use crate::source::Model;

/// The policy that `name` stands for. If it takes actions where the data never show them, `model`
/// gains those.
pub fn policies(name: Option<&str>, model: &mut Model) -> Result<Vec<Policy>> {
    super::policies(name, &model.mdp).or_else(|error| {
        if !model.mdp.is_observed() {
            return Err(error);
        }
        model.mdp = model.mdp.with_every_action()?;
        super::policies(name, &model.mdp)
    })
}
