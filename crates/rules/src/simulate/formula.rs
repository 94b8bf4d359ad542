//! A policy that is itself written as rules.

use valiter_mdp::Result;

use super::{Actor, Simulator, View};
use crate::program::Program;
use crate::variable::Locator;
use crate::{Id, Op, Rules, explain};

/// A rule of thumb: rules over the states of a model, with a measure for each of its action
/// variables.
#[derive(Clone)]
pub struct Formula {
    program: Program,
    nodes: Vec<Id>,
    choices: Vec<(Id, Locator)>,
    values: Vec<f64>,
}

impl Formula {
    /// The policy for `model` that `rule` states, and the simulator to ask it in.
    pub fn new(model: &Rules, rule: &Rules, horizon: Option<usize>) -> Result<(Self, Simulator)> {
        if !rule.states().is_like(model.states()) || !rule.actions().0.is_empty() {
            refuse!("the policy must have the model's state variables, and no others");
        }
        let mut choices = Vec::new();
        for crate::Variable { name, domain, .. } in model.actions().0 {
            let Some((_, node)) = rule.definition().measures.iter().find(|it| it.0 == *name) else {
                refuse!("the policy gives no value for '{name}'");
            };
            choices.push((*node, Locator::new(domain)));
        }
        let program = Program::new(rule, false);
        let nodes = program.varying(choices.iter().map(|choice| choice.0));
        if nodes.iter().any(|&id| program.nodes[id].0.is_draw()) {
            refuse!("a policy that is a formula cannot draw");
        }
        let uses_stage = nodes.iter().any(|&id| program.nodes[id].0 == Op::Stage);
        if uses_stage && horizon.is_none() {
            refuse!("the policy uses 'stage', so give the horizon: the number of decisions");
        }
        let view = View {
            horizon: horizon.filter(|_| uses_stage || model.uses_stage()),
            ..View::default()
        };
        let formula = Self { values: program.uniform.clone(), program, nodes, choices };
        Ok((formula, Simulator::new(model, "the model", view)?))
    }
}

impl Actor for Formula {
    fn act(&mut self, at: &Simulator, action: &mut [f32]) -> Result<()> {
        let (states, actions) = (self.program.rules.states(), at.rules().actions().0);
        for (variable, &place) in states.0.iter().zip(&at.places) {
            self.values[variable.node] = variable.domain.at(place);
        }
        self.program.sample(&self.nodes, &mut self.values, at.stage, None);
        action.fill(0.0);
        for (index, ((id, locator), variable)) in self.choices.iter().zip(actions).enumerate() {
            let (value, crate::Variable { name, domain, .. }) = (self.values[*id], variable);
            let place = locator.position(value) as f32;
            if place.is_nan() {
                let state = explain::assignment(states, &self.values);
                refuse!(
                    "in the state {state} the policy gives {name}={value}, but it takes {domain}"
                );
            }
            match at.plan.view.flat {
                true => action[0] = action[0] * domain.len() as f32 + place,
                false => action[index] = place,
            }
        }
        Ok(())
    }
}
