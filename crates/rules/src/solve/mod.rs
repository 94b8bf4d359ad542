//! Solving rules and evaluating policies in them, and judging the answer.

mod choice;
mod evaluation;
mod horizon;
mod policy;
mod scales;
mod stationary;
mod vectors;

use std::cell::LazyCell;

use valiter_mdp::{self as mdp, Criterion, Error, Labels, Method, Options, Result, Solution};

use crate::Rules;
use crate::operator::Operator;
use crate::program::Program;
use crate::run::Run;
use policy::{to_actions, to_index};
use scales::OwnBound;
use stationary::{End, Found};

const DEFAULT_TOL: f64 = 1e-6;
/// Covers the rounding of the few operations in a bound's own formula.
const SAFETY: f64 = 1.0 + 1e-9;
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
        return choice::on_matrix(&rules.to_mdp(options)?, policy, options);
    }
    let weighted = |solution| Solution { weights: weights.clone(), ..solution };
    match plain(&rules.with_weights(weights)?, &unweighted) {
        Err(Error::Uncertified { message, best }) => {
            Err(Error::Uncertified { message, best: Box::new(weighted(*best)) })
        }
        found => found.map(weighted),
    }
}

fn answer(call: Call) -> Result<Solution> {
    let Call { rules, policy, options, .. } = call;
    if let Some(need) = call.need_of_matrix() {
        return call.stored().map_err(|error| match (error, call.size()) {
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
    let Some(operator) = call.operator(true)? else { return call.stored() };
    match options.horizon {
        Some(_) => call.by_stages(operator),
        None => call.stationary(operator),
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
    if options.horizon.is_none() {
        refuse!("there are stages only under a horizon");
    }
    let mut operator = call.operator(false)?.expect("the matrix was ruled out");
    let (mut values, mut policy) = (Vec::new(), Vec::new());
    let bound = call.induct(&mut *operator, &mut |found| {
        if found.stage == 0 {
            (values, policy) =
                (found.values.into(), found.policy.iter().map(|&it| to_index(it)).collect());
        }
        take(found)
    })?;
    let first = call.solution(values, policy, None, bound);
    let call = Call { backups: Backups::Factored, ..call };
    call.judge(Solution { horizon: Some(1), final_values: None, ..first }, End::Rounding)
}

/// One question about some rules.
struct Call<'a> {
    rules: &'a Rules,
    program: Program,
    policy: Option<&'a [i64]>,
    options: &'a Options,
    backups: Backups,
    centres: bool,
    criterion: Criterion,
    gamma: f64,
    /// −1 where the rewards are costs.
    sign: f64,
    run: Run,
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
        let (criterion, gamma) =
            options.resolve_for(&Labels::numbered(states), rules.definition().gamma)?;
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
            criterion,
            gamma,
            sign,
            run: Run::new(options),
        })
    }

    fn induct(
        &self,
        operator: &mut dyn Operator,
        take: &mut dyn FnMut(Stage) -> Result<()>,
    ) -> Result<(f64, Option<OwnBound>)> {
        let Self { rules, gamma, sign, options, policy: given, .. } = *self;
        let (stages, last) = (options.horizon.unwrap_or(1), options.final_values.as_deref());
        let question = horizon::Question { rules, stages, gamma, sign, last, given };
        let (bound, own) = horizon::solve(operator, question, take, &self.run)?;
        Ok((bound, (bound > DEFAULT_TOL && own.of(0.0) < bound / 1e3).then_some(own)))
    }

    fn by_stages(&self, mut operator: Box<dyn Operator>) -> Result<Solution> {
        let (states, stages) = (self.rules.states().len(), self.options.horizon.unwrap_or(1));
        let width = if self.policy.is_none() { states } else { 0 };
        let mut values: Vec<f64> = valiter_memory::zeros(stages * states);
        let mut actions: Vec<i64> = valiter_memory::zeros(stages * width);
        let bound = self.induct(&mut *operator, &mut |found| {
            values[found.stage * states..][..states].copy_from_slice(found.values);
            let row = actions[found.stage * width..][..width].iter_mut().zip(found.policy);
            row.for_each(|(slot, &action)| *slot = to_index(action));
            Ok(())
        })?;
        drop(operator);
        let solution = self.solution(values, actions, None, bound);
        self.judge(solution, End::Rounding)
    }

    fn stationary(&self, mut operator: Box<dyn Operator>) -> Result<Solution> {
        let Self { rules, options, gamma, sign, .. } = *self;
        if self.criterion == Criterion::Discounted && 1.0 - gamma < 4.0 * f64::EPSILON {
            refuse!("gamma is too close to 1 for 64-bit numbers; use the average criterion");
        }
        // Once as much has been spent as the stored model would cost, its stronger methods take over.
        let stored_cost = LazyCell::new(|| self.stored_cost().unwrap_or(f64::INFINITY));
        let question = stationary::Question {
            rules,
            options,
            gamma,
            guess: options
                .initial_values
                .as_ref()
                .map(|all| all.iter().map(|it| sign * it).collect()),
            given: self.policy.map(|policy| to_actions(rules, policy)).transpose()?,
            centres: self.centres,
            gives_way: &|spent| spent > 1e8 && spent > 2.0 * *stored_cost,
        };
        let Found { mut values, policy, gain, bound, own_bound, end, is_centred } =
            stationary::solve(&mut *operator, question, &self.run)?;
        drop(operator);
        let own_gain =
            |gain: f64, value: &f64| sign * if value.is_finite() { gain } else { *value } + 0.0;
        let gain =
            gain.map(|gain| valiter_memory::collect(values.iter().map(|it| own_gain(gain, it))));
        values.iter_mut().for_each(|value| *value = sign * *value + 0.0);
        let chosen = if self.policy.is_none() { &policy[..] } else { &[] };
        let policy = valiter_memory::collect(chosen.iter().map(|&action| to_index(action)));
        let mut solution = self.solution(values, policy, gain, (bound, own_bound));
        if solution.gain.is_some()
            && self.centres
            && !is_centred
            && solution.values.iter().any(|it| it.is_finite())
        {
            if end != End::Exhausted && self.stored_cost().is_some() {
                return self.stored();
            }
            let note = "the policy has several closed classes, or settles slowly, so the values \
                 give the gain but may not have a stationary mean of 0";
            solution.notes.push(note.into());
        }
        self.judge(solution, end)
    }

    fn solution(
        &self,
        values: Vec<f64>,
        policy: Vec<i64>,
        gain: Option<Vec<f64>>,
        (bound, own_bound): (f64, Option<OwnBound>),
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
            criterion: self.criterion,
            gamma: self.gamma,
            horizon: self.options.horizon,
            minimize: self.program.minimize,
            method: match self.options.horizon {
                Some(_) => "backward-induction",
                None => Method::ModifiedPolicyIteration.name(),
            },
            sweeps: self.run.sweeps(),
            notes: Vec::new(),
            history: Vec::new(),
            final_values: self.options.final_values.clone(),
            ..Solution::default()
        }
    }

    /// Passes `solution` if its bound will do. If not, the stored model may do better: it gives
    /// each state a bound of its own, and has several gains.
    fn judge(&self, mut solution: Solution, end: End) -> Result<Solution> {
        let (bound, tol) = (solution.bound, self.options.tol);
        if end == End::Converged || tol.is_some_and(|tol| bound <= tol) {
            return Ok(solution);
        }
        let proven = solution.gain.as_ref().map_or(solution.values_at(0), |gain| &gain[..]);
        let own_bound = |at| if solution.gain.is_some() { bound } else { solution.value_bound(at) };
        let blurred = (0..proven.len())
            .filter(|&at| proven[at] != 0.0 && proven[at].abs() < 1e4 * own_bound(at));
        let is_all_there_is = end == End::Rounding && tol.is_none();
        let is_usable = is_all_there_is && blurred.clone().all(|at| own_bound(at) <= DEFAULT_TOL);
        let blurred = blurred.count();
        let is_urgent = !is_usable || 2 * blurred > proven.len();
        let may_do_better = end != End::Exhausted && (is_urgent || blurred > 0);
        if may_do_better && self.stored_cost().is_some_and(|cost| is_urgent || cost <= CHEAP) {
            drop(solution);
            return self.stored();
        }
        // Rounded up, so that the figure can be given as `tol`.
        let reached = format!("{:.1e}", bound * 1.06);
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
            End::Exhausted => format!(
                "only a bound of {reached} was proved in {} sweeps; raise max_sweeps, or leave it out",
                solution.sweeps
            ),
            End::Stalled => format!(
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
