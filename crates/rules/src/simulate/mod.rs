//! Rules as an environment: one step at a time, with nothing enumerated.

mod formula;
mod mask;
mod policies;
mod view;

use std::sync::Arc;

use rand::RngExt;
use valiter_env::{Action, Archive, Environment, Random, Spec, Status, Step};
use valiter_mdp::{Error, Result};

use crate::program::{Program, possible};
use crate::{Domain, Id, Node, Op, Rules, explain, vectorized};
pub use formula::Formula;
use mask::Mask;
pub use policies::{Actor, Simulation, simulate, tabulate};
pub use view::View;

/// The starts that are drawn in search of one that allows an action.
const MOST_STARTS: usize = 10_000;

/// Rules to learn from. Costs become negative rewards. Copies share the rules.
///
/// Each draw takes as many random numbers whatever its outcome, so two policies that start from
/// the same seed meet the same luck.
#[derive(Clone)]
pub struct Simulator {
    /// What a learner may know of it.
    pub spec: Spec,
    plan: Arc<Plan>,
    /// The value of each node.
    values: Vec<f64>,
    /// The [place](crate::Space::places) of each state variable.
    places: Vec<f64>,
    stage: usize,
    observation: Vec<f32>,
    mask: Mask,
}

struct Plan {
    program: Program,
    view: View,
    /// The nodes of a start, and of a step.
    starting: Vec<Id>,
    stepping: Vec<Id>,
}

impl Simulator {
    /// The simulator of `rules`, which messages call `name`.
    pub fn new(rules: &Rules, name: &str, view: View) -> Result<Self> {
        rules.check_horizon(view.horizon)?;
        let program = Program::new(rules, rules.definition().minimize);
        let mask = Mask::new(&program, view.flat)?;
        let view = View { flat: mask.is_flat, ..view };
        let plan = Plan {
            starting: program.varying(program.first.clone()),
            stepping: program.varying(program.destination().chain([program.reward])),
            program,
            view,
        };
        let spec = view.spec(rules, name)?;
        Ok(Self {
            observation: vec![0.0; spec.observations.width()],
            values: plan.program.uniform.clone(),
            places: vec![0.0; rules.states().0.len()],
            stage: 0,
            plan: Arc::new(plan),
            spec,
            mask,
        })
    }

    /// Its rules.
    pub fn rules(&self) -> &Rules {
        &self.plan.program.rules
    }

    /// Which actions are allowed now, unless all always are.
    pub fn mask(&self) -> Option<&[bool]> {
        self.spec.masked.then_some(&self.mask.allowed)
    }

    /// Goes to the state with these [places](crate::Space::places), at `stage`. Returns whether it
    /// allows an action.
    pub fn set(&mut self, places: &[f64], stage: usize) -> Result<bool> {
        if stage >= self.plan.view.horizon.unwrap_or(usize::MAX) {
            refuse!("stage {stage} lies beyond the horizon");
        }
        self.places.copy_from_slice(places);
        self.stage = stage;
        self.enter()
    }

    /// The [place](crate::Space::places) of each action variable in the flat row of an `action`.
    pub fn action_places(&self, action: &[f32]) -> Vec<f64> {
        match self.plan.view.flat {
            true => self
                .rules()
                .actions()
                .positions(action[0] as usize)
                .iter()
                .map(|&it| it as f64)
                .collect(),
            false => action.iter().map(|&entry| entry.into()).collect(),
        }
    }

    /// The number of the present state.
    fn number(&self) -> usize {
        let variables = self.rules().states().0.iter().zip(&self.places);
        variables.fold(0, |state, (it, &place)| state * it.domain.len() + place as usize)
    }

    /// Shows the state that `places` and `stage` hold.
    fn show(&mut self) {
        let Plan { program, view, .. } = &*self.plan;
        let variables = program.rules.states().0.iter().zip(&self.places);
        for ((variable, &place), seen) in variables.zip(&mut self.observation) {
            let number = variable.domain.at(place);
            self.values[variable.node] = number;
            *seen = if view.positions { place } else { number } as f32;
        }
        if view.horizon.is_some() {
            self.observation[self.places.len()] = self.stage as f32;
        }
    }

    /// Shows the state, and works out its actions. Returns whether it has any.
    fn enter(&mut self) -> Result<bool> {
        self.show();
        self.mask.update(&self.plan.program, &mut self.values, self.stage).ok_or_else(|| {
            let values = self.mask.fault(&self.plan.program, &self.values, self.stage);
            explain::step(&self.plan.program, &values, self.stage)
        })
    }

    fn start(&mut self, random: &mut Random) -> Result<()> {
        self.stage = 0;
        for _ in 0..MOST_STARTS {
            let Plan { program, starting, .. } = &*self.plan;
            let definition = program.rules.definition();
            if !program.first.is_empty() {
                program.sample(starting, &mut self.values, 0, Some(random));
                self.places = program.first.iter().map(|&id| self.values[id]).collect();
            } else if !definition.start.is_empty() {
                let states =
                    definition.start.iter().map(|(positions, chance)| (positions, *chance));
                self.places = pick(states, random.random()).iter().map(|&it| it as f64).collect();
            } else {
                self.places =
                    definition.states.iter().map(|it| anywhere(&it.domain, random)).collect();
            }
            if let Some(at) = self.places.iter().position(|place| !place.is_finite()) {
                let crate::Variable { name, domain, .. } = &definition.states[at];
                refuse!("the start must give '{name}' one of its values, {domain}");
            }
            if self.enter()? {
                return Ok(());
            }
        }
        refuse!("no start state allows an action, so there is nothing to learn")
    }

    fn advance(&mut self, action: Action<'_>, random: &mut Random) -> Result<Step> {
        let Plan { program, view, stepping, .. } = &*self.plan;
        let (variables, mut is_allowed) = (program.rules.actions().0, true);
        if view.flat {
            let mut index = action.index();
            is_allowed = self.mask.allowed.get(index) == Some(&true);
            for crate::Variable { domain, node, .. } in variables.iter().rev() {
                (self.values[*node], index) =
                    (domain.number(index % domain.len()), index / domain.len());
            }
        } else {
            let mut allowed = &self.mask.allowed[..];
            for (crate::Variable { domain, node, .. }, &entry) in variables.iter().zip(action.row())
            {
                self.values[*node] = match *domain {
                    Domain::Real { low, high } => f64::from(entry).clamp(low, high),
                    _ => {
                        let own = allowed.split_off(..domain.len()).unwrap_or_default();
                        is_allowed &= own.get(entry as usize) == Some(&true);
                        domain.number((entry as usize).min(domain.len() - 1))
                    }
                };
            }
        }
        if !is_allowed {
            refuse!(
                "{}: that action is not allowed there",
                explain::place(program, &self.values, self.stage)
            );
        }
        program.sample(stepping, &mut self.values, self.stage, Some(random));
        let (reward, ends) =
            (self.values[program.reward], program.terminated.map_or(0.0, |id| self.values[id]));
        let strays = program.next.iter().any(|&id| self.values[id].is_nan());
        if !reward.is_finite() || ends.is_nan() || strays && ends == 0.0 {
            return Err(explain::step(program, &self.values, self.stage));
        }
        // The state after the end need not be a valid one.
        if !strays {
            self.places
                .iter_mut()
                .zip(&program.next)
                .for_each(|(place, &id)| *place = self.values[id]);
        }
        self.stage += 1;
        if ends != 0.0 || Some(self.stage) == view.horizon {
            self.show();
            return Ok(Step { reward, status: Status::Terminated });
        }
        if !self.enter()? {
            refuse!(
                "the process came to the state {}, which allows no action; allow one there, with a \
                 finite penalty, or end the episode with 'terminated'",
                explain::assignment(self.rules().states(), &self.values)
            );
        }
        Ok(Step { reward, status: Status::Running })
    }
}

impl Environment for Simulator {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn reset(&mut self, random: &mut Random) -> valiter_env::Result<()> {
        self.start(random).map_err(invalid)
    }

    fn step(&mut self, action: Action<'_>, random: &mut Random) -> valiter_env::Result<Step> {
        self.advance(action, random).map_err(invalid)
    }

    fn observation(&self) -> &[f32] {
        &self.observation
    }

    fn state(&self) -> usize {
        let state = self.number();
        self.plan.view.horizon.map_or(state, |stages| state * (stages + 1) + self.stage)
    }

    fn legal(&self) -> Option<&[u32]> {
        self.spec.masked.then_some(&self.mask.legal)
    }

    fn persist(&mut self, archive: &mut Archive<'_>) -> bool {
        archive.slice(&mut self.places);
        archive.value(&mut self.stage);
        let fits = |(variable, place): (&crate::Variable, &f64)| variable.domain.has_place(*place);
        let is_inside = self.rules().states().0.iter().zip(&self.places).all(fits)
            && self.stage <= self.plan.view.horizon.unwrap_or(usize::MAX);
        if archive.is_restoring() && !(is_inside && self.enter().is_ok()) {
            archive.refuse("its state lies outside the model");
        }
        true
    }
}

fn invalid(error: Error) -> valiter_env::Error {
    valiter_env::Error::Invalid(error.to_string())
}

/// A place in `domain`, all being equally likely.
fn anywhere(domain: &Domain, random: &mut Random) -> f64 {
    match *domain {
        Domain::Real { low, high } if high - low < 1e300 => random.random_range(low..=high),
        Domain::Real { .. } => f64::NAN,
        _ => random.random_range(0..domain.len()) as f64,
    }
}

/// The one of some `outcomes` within whose chance `luck`, from 0 to 1, falls.
#[inline(always)]
fn pick<T>(mut outcomes: impl Iterator<Item = (T, f64)>, mut luck: f64) -> T {
    let (mut picked, mut chance) = outcomes.next().expect("there is an outcome");
    while luck >= chance
        && let Some(next) = outcomes.next()
    {
        luck -= chance;
        (picked, chance) = next;
    }
    picked
}

impl Program {
    /// The nodes that `targets` need and that can change from step to step, but for the variables.
    fn varying(&self, targets: impl IntoIterator<Item = Id>) -> Vec<Id> {
        let needed = crate::graph::ancestors(&self.nodes, targets);
        let varies = |id: Id| !self.depends[id].is_uniform() || self.depends[id].stage;
        (0..needed.len())
            .filter(|&id| needed[id] && varies(id) && self.nodes[id].0 != Op::Variable)
            .collect()
    }

    /// Works out `nodes` in order, for one state and action. Any draws among them need `random`.
    fn sample(
        &self,
        nodes: &[Id],
        values: &mut [f64],
        stage: usize,
        mut random: Option<&mut Random>,
    ) {
        vectorized(
            #[inline(always)]
            || {
                for &id in nodes {
                    values[id] = match (&self.nodes[id], &mut random) {
                        (Node(Op::Stage, _), _) => stage as f64,
                        (Node(op, operands), Some(random)) if op.is_draw() => {
                            self.draw(*op, operands, values, random)
                        }
                        _ => self.scalar(id, values),
                    };
                }
            },
        )
    }

    #[inline(always)]
    fn draw(&self, op: Op, operands: &[Id], values: &[f64], random: &mut Random) -> f64 {
        let luck: f64 = random.random();
        match op {
            Op::Uniform => luck,
            // Box and Muller's method, which rejects nothing.
            Op::Normal => {
                (-2.0 * (-luck).ln_1p()).sqrt()
                    * (std::f64::consts::TAU * random.random::<f64>()).cos()
            }
            Op::Draw(table) => {
                let (shape, mut row) = (&self.rules.definition().tables[table].shape, [0.0]);
                let index = |at: usize| std::slice::from_ref(&values[operands[at]]);
                crate::frame::places(&shape[..operands.len()], index, &mut row);
                pick(self.chances[table].row(row[0]).iter().copied(), luck)
            }
            _ => {
                let (mut few, mut many) = ([0.0; 8], Vec::new());
                let row = few.get_mut(..operands.len()).unwrap_or_else(|| {
                    many.resize(operands.len(), 0.0);
                    &mut many
                });
                row.iter_mut().zip(operands).for_each(|(chance, &id)| *chance = values[id]);
                let (mut picked, mut passed) = (f64::NAN, 0.0);
                possible(row, |outcome, chance| {
                    picked = if passed <= luck { outcome } else { picked };
                    passed += chance;
                });
                picked
            }
        }
    }
}
