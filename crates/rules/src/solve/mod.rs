//! Solving rules and evaluating policies in them, and checking the bound.

mod evaluation;
mod horizon;
mod operator;
mod planner;
mod policy;
mod scales;
mod stationary;

use std::cell::LazyCell;

use valiter_mdp::operator::{DEFAULT_TOL, rounded_up};
use valiter_mdp::{self as mdp, Error, Labels, Method, Objective, Options, Result, Solution, Task};

use crate::Rules;
use crate::kernel::Kernel;
use crate::program::Program;
use operator::RuleOperator;
use policy::to_index;
use scales::OwnBound;
use stationary::{Found, Stop};

/// The cycles that are worth spending to make a few states' values right to more digits.
const CHEAP: f64 = 2e9;

/// How the backups are done. All ways give the same answer, within its bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backups {
    /// By the structure of the rules where they have some, else stored if that fits, else directly.
    Auto,
    /// By the structure of the rules.
    Factored,
    /// On the stored matrix.
    Stored,
    /// By running the rules for every state, action and draw.
    Direct,
}

/// The answer at one stage of a horizon.
pub struct Stage<'a> {
    /// The number of decisions before it.
    pub stage: usize,
    /// The value of each state.
    pub values: &'a [f64],
    /// The action of each state, or `u32::MAX` where none is allowed.
    pub policy: &'a [u32],
}

/// The optimal values of `rules` and a policy that earns them, within twice the bound.
pub fn solve(rules: &Rules, options: &Options) -> Result<Solution> {
    solve_by(rules, None, options, Backups::Auto)
}

/// The values of `policy`: the number of an action for each state or, under a horizon, one such row
/// for each stage. The entry of a state that allows no action is ignored.
pub fn evaluate(rules: &Rules, policy: &[i64], options: &Options) -> Result<Solution> {
    solve_by(rules, Some(policy), options, Backups::Auto)
}

/// [`solve`], or [`evaluate`] if there is a `policy`, with these `backups`.
pub fn solve_by(
    rules: &Rules,
    policy: Option<&[i64]>,
    options: &Options,
    backups: Backups,
) -> Result<Solution> {
    transformed(rules, policy, options, &|rules, options| {
        answer(Call::new(rules, policy, options, backups)?)
    })
}

/// [`solve`] or [`evaluate`], but under the average criterion the values may differ from the bias
/// by a constant. Finding that takes about as long again.
pub fn solve_relative(
    rules: &Rules,
    policy: Option<&[i64]>,
    options: &Options,
) -> Result<Solution> {
    transformed(rules, policy, options, &|rules, options| {
        answer(Call { centres: false, ..Call::new(rules, policy, options, Backups::Auto)? })
    })
}

/// Has `plain` answer a question about the rules' own reward. Weights only change that; limits, a
/// goal and a temperature take the stored model.
fn transformed(
    rules: &Rules,
    policy: Option<&[i64]>,
    options: &Options,
    plain: &dyn Fn(&Rules, &Options) -> Result<Solution>,
) -> Result<Solution> {
    if !options.transforms_model() {
        return plain(rules, options);
    }
    let (weights, unweighted) =
        (&options.weights, Options { weights: Vec::new(), ..options.clone() });
    // With its own weight changed, an infinite reward might no longer forbid its action.
    let changes_own = weights
        .iter()
        .any(|it| rules.measures().take(1).any(|own| own.eq_ignore_ascii_case(&it.0)));
    if unweighted.transforms_model() || changes_own && policy.is_none() {
        return planner::on_matrix(&rules.to_mdp(options)?, policy, options);
    }
    let found = plain(&rules.with_weights(weights)?, &unweighted);
    mdp::amended(found, |solution| solution.weights.clone_from(weights))
}

fn answer(call: Call) -> Result<Solution> {
    let mut task = Task::new(call.options);
    explained(unexplained(&call, &mut task), &mut task)
}

/// Puts what was tried on the rules before any notes of the stored model.
fn explained(found: Result<Solution>, task: &mut Task) -> Result<Solution> {
    mdp::amended(found, |solution| {
        solution
            .notes
            .splice(..0, task.take_notes(|task| format!("{} sweeps on the rules", task.sweeps())));
    })
}

fn unexplained(call: &Call, task: &mut Task) -> Result<Solution> {
    let Call { rules, policy, options, .. } = *call;
    if let Some(need) = call.need_of_matrix() {
        return call.stored(&need, task).map_err(|error| match (error, call.size()) {
            (Error::Input(_), Ok(size)) if let Err(cause) = size.check() => {
                Error::Input(format!("{need} needs the stored matrix, and {cause}"))
            }
            (error, _) => error,
        });
    }
    let (states, stages) = (rules.states().count(), options.horizon.unwrap_or(0));
    let bytes = stages as f64 * states * if policy.is_none() { 16.0 } else { 8.0 };
    mdp::check_memory(bytes, || format!("a horizon of {stages}"))
        .or_else(|cause| refuse!("{cause}; keep only the policy, or write the stages to a file"))?;
    match (call.kernel(true, task)?, options.horizon) {
        (None, _) => call.stored("a model that is small or has little structure", task),
        (Some(kernel), Some(_)) => call.by_stages(kernel, task),
        (Some(kernel), None) => call.stationary(kernel, task),
    }
}

/// Backward induction that keeps nothing: each stage goes to `take`, the last first. The answer
/// holds stage 0 alone, as if the horizon were 1, with the bound of all stages.
pub fn solve_stages(
    rules: &Rules,
    options: &Options,
    mut take: impl FnMut(Stage) -> Result<()>,
) -> Result<Solution> {
    let call = Call::new(rules, None, options, Backups::Auto)?;

    let task = &mut Task::new(options);
    let kernel = call.kernel(false, task)?.expect("the matrix was ruled out");
    let (mut values, mut policy) = (Vec::new(), Vec::new());
    let bound = call.induct(kernel, task, &mut |found| {
        if found.stage == 0 {
            (values, policy) =
                (found.values.into(), found.policy.iter().map(|&it| to_index(it)).collect());
        }
        take(found)
    })?;
    let first = call.solution(values, policy, None, bound, task);
    let call = Call { backups: Backups::Factored, ..call };
    let first = Solution { horizon: Some(1), final_values: None, ..first };
    explained(call.check_bound(first, Stop::Rounding, task), task)
}

/// One question about some rules.
struct Call<'a> {
    rules: &'a Rules,
    program: Program,
    policy: Option<&'a [i64]>,
    options: &'a Options,
    backups: Backups,
    centres: bool,
    objective: Objective<'a>,
    gamma: f64,
    /// −1 where the rewards are costs.
    sign: f64,
}

impl<'a> Call<'a> {
    fn new(
        rules: &'a Rules,
        policy: Option<&'a [i64]>,
        options: &'a Options,
        backups: Backups,
    ) -> Result<Self> {
        let (states, _) = rules.sizes_to_solve()?;
        rules.check_horizon(options.horizon)?;
        let objective = options.resolve_for(&Labels::numbered(states), rules.definition().gamma)?;
        let lengths = [Some(states), options.horizon.and_then(|stages| stages.checked_mul(states))];
        if let Some(policy) = policy.filter(|policy| !lengths.contains(&Some(policy.len()))) {
            refuse!("the policy has {} entries for {states} states", policy.len());
        }
        let minimize = options.minimize.unwrap_or(rules.definition().minimize);
        let (mut program, sign) =
            (Program::new(rules, minimize), if minimize { -1.0 } else { 1.0 });
        program.set_stage(options.horizon.map_or(0, |stages| stages - 1));
        Ok(Self {
            rules,
            program,
            policy,
            options,
            backups,
            centres: true,
            objective,
            gamma: objective.gamma(),
            sign,
        })
    }

    fn induct(
        &self,
        kernel: Box<dyn Kernel>,
        task: &mut Task,
        take: &mut dyn FnMut(Stage) -> Result<()>,
    ) -> Result<(f64, Option<OwnBound>)> {
        let Objective::FiniteHorizon { stages, gamma, last, .. } = self.objective else {
            refuse!("there are stages only under a horizon");
        };
        let mut operator = RuleOperator::new(self.rules, kernel, gamma, self.policy);
        let (bound, own) = horizon::solve(&mut operator, (stages, last, self.sign), take, task)?;
        Ok((bound, (bound > DEFAULT_TOL && own.of(0.0) < bound / 1e3).then_some(own)))
    }

    fn by_stages(&self, kernel: Box<dyn Kernel>, task: &mut Task) -> Result<Solution> {
        let (states, stages) = (self.rules.states().len(), self.options.horizon.unwrap_or(1));
        let width = if self.policy.is_none() { states } else { 0 };
        let mut values: Vec<f64> = valiter_memory::zeros(stages * states);
        let mut actions: Vec<i64> = valiter_memory::zeros(stages * width);
        let bound = self.induct(kernel, task, &mut |found| {
            values[found.stage * states..][..states].copy_from_slice(found.values);
            let row = actions[found.stage * width..][..width].iter_mut().zip(found.policy);
            row.for_each(|(slot, &action)| *slot = to_index(action));
            Ok(())
        })?;
        self.check_bound(self.solution(values, actions, None, bound, task), Stop::Rounding, task)
    }

    fn stationary(&self, kernel: Box<dyn Kernel>, task: &mut Task) -> Result<Solution> {
        let Self { rules, gamma, sign, .. } = *self;
        if gamma < 1.0 && 1.0 - gamma < 4.0 * f64::EPSILON {
            refuse!("gamma is too close to 1 for 64-bit numbers; use the average criterion");
        }
        // Once as much has been spent as the stored model would cost, its stronger methods take over.
        let stored_cost = LazyCell::new(|| self.stored_cost().unwrap_or(f64::INFINITY));
        let gives_way = |spent| spent > 1e8 && spent > 2.0 * *stored_cost;
        let operator = RuleOperator::new(rules, kernel, gamma, self.policy);
        let Found { mut values, policy, gain, bound, own_bound, end, is_centred } =
            stationary::solve(operator, self, gives_way, task)?;
        let own_gain =
            |gain: f64, value: &f64| sign * if value.is_finite() { gain } else { *value } + 0.0;
        let gain =
            gain.map(|gain| valiter_memory::collect(values.iter().map(|it| own_gain(gain, it))));
        values.iter_mut().for_each(|value| *value = sign * *value + 0.0);
        let chosen = if self.policy.is_none() { &policy[..] } else { &[] };
        let policy = valiter_memory::collect(chosen.iter().map(|&action| to_index(action)));
        let mut solution = self.solution(values, policy, gain, (bound, own_bound), task);
        if solution.gain.is_some()
            && self.centres
            && !is_centred
            && solution.values.iter().any(|it| it.is_finite())
        {
            if end != Stop::Exhausted && self.stored_cost().is_some() {
                return self.stored("centring this bias", task);
            }
            let note = "the policy has several closed classes, or settles slowly, so the values \
                 give the gain but may not have a stationary mean of 0";
            solution.notes.push(note.into());
        }
        self.check_bound(solution, end, task)
    }

    fn solution(
        &self,
        values: Vec<f64>,
        policy: Vec<i64>,
        gain: Option<Vec<f64>>,
        (bound, own_bound): (f64, Option<OwnBound>),
        task: &Task,
    ) -> Solution {
        Solution {
            value_bounds: match own_bound {
                Some(own) => {
                    valiter_memory::collect(values.iter().map(|&it| own.of(it).min(bound)))
                }
                // Nothing is proved of the bias.
                None => vec![if gain.is_some() { f64::INFINITY } else { bound }],
            },
            gain_bounds: gain.iter().map(|_| bound).collect(),
            values,
            policy,
            gain,
            bound,
            criterion: self.objective.criterion(),
            gamma: self.gamma,
            horizon: self.options.horizon,
            minimize: self.program.minimize,
            method: match self.options.horizon {
                Some(_) => "backward-induction",
                None => Method::ModifiedPolicyIteration.name(),
            },
            sweeps: task.sweeps(),
            final_values: self.options.final_values.clone(),
            ..Solution::default()
        }
    }

    /// Passes `solution` if its bound will do. If not, the stored model may do better: it gives
    /// each state a bound of its own, and has several gains.
    fn check_bound(&self, mut solution: Solution, end: Stop, task: &mut Task) -> Result<Solution> {
        let (bound, tol) = (solution.bound, self.options.tol);
        if end == Stop::Converged || tol.is_some_and(|tol| bound <= tol) {
            return Ok(solution);
        }
        let proven = solution.gain.as_ref().map_or(solution.first_values(), |gain| &gain[..]);
        let own_bound = |at| if solution.gain.is_some() { bound } else { solution.value_bound(at) };
        let blurred = (0..proven.len())
            .filter(|&at| proven[at] != 0.0 && proven[at].abs() < 1e4 * own_bound(at));
        let is_all_there_is = end == Stop::Rounding && tol.is_none();
        let is_usable = is_all_there_is && blurred.clone().all(|at| own_bound(at) <= DEFAULT_TOL);
        let blurred = blurred.count();
        let is_urgent = !is_usable || 2 * blurred > proven.len();
        let may_do_better = end != Stop::Exhausted && (is_urgent || blurred > 0);
        if may_do_better && self.stored_cost().is_some_and(|cost| is_urgent || cost <= CHEAP) {
            drop(solution);
            return self.stored("a better bound", task);
        }
        let reached = rounded_up(bound);
        let message = match end {
            // Backward induction rounds each value by its own size, whatever the bound can show.
            _ if is_usable || is_all_there_is && solution.horizon.is_some() => {
                if bound > DEFAULT_TOL && solution.value_bounds.len() == 1 {
                    solution
                        .notes
                        .push(format!("rounding limits the bound to {reached} for this model"));
                }
                return Ok(solution);
            }
            Stop::Exhausted => format!(
                "only a bound of {reached} was proved in {} sweeps; raise max_sweeps, or leave it out",
                solution.sweeps
            ),
            Stop::Stalled => format!(
                "the gain is known only to within {reached}: it differs from state to state, or the \
                 process settles very slowly, and the model is too large to store; use a discount, \
                 or make a parameter of any variable that never changes"
            ),
            _ => format!(
                "rounding limits the bound to {reached}, and the model is too large to store and \
                 refine; give that as tol or, if a huge penalty stands for a forbidden action, use \
                 'allowed' instead"
            ),
        };
        Err(Error::Uncertified { message, best: Box::new(solution) })
    }
}
