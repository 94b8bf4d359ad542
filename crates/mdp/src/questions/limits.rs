//! The best policy under limits on the expected totals of some measures (Altman, 1999), by column
//! generation. The best mix of the policies so far gives each limit a price; the policy that is best
//! at those prices joins them, until none would help. The prices then prove that no policy does better.

use super::simplex::Mixes;
use super::{Figure, answer};
use crate::error::{Result, refuse};
use crate::solve::Accuracy;
use crate::task::Task;
use crate::{Criterion, Forecast, Mdp, Options, Policy, Solution};

const MOST_LIMITS: usize = 100;
const MOST_POLICIES: usize = 5000;
/// A limit counts as kept within this share of itself.
const GRACE: f64 = 1e-9;

/// What a solution under limits holds beside its values, which are those of its policy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limited {
    /// The probability of each pair, stage after stage.
    pub probabilities: Vec<f64>,
    /// For each limit, its measure and what one more unit of that would be worth.
    pub prices: Vec<(String, Figure)>,
    /// How far what the policy earns from the start may be from the best that the limits allow.
    pub gap: f64,
}

/// A deterministic policy, what it earns as a reward, and its total of each limited measure.
#[derive(Clone)]
struct Vertex {
    actions: Vec<i64>,
    earns: Figure,
    uses: Vec<f64>,
    use_bounds: Vec<f64>,
}

struct Search<'a> {
    mdp: &'a Mdp,
    options: Options,
    start: Vec<f64>,
    measures: Vec<&'a str>,
    limits: Vec<f64>,
    /// What turns the user's figures into rewards.
    sign: f64,
}

pub fn solve(mdp: &Mdp, options: &Options) -> Result<Solution> {
    let search = Search::new(mdp, options)?;
    let (mut prices, task) = (vec![0.0; search.limits.len()], Task::new(options));
    let mut best = search.best_at(&prices, true)?;
    let first = search.candidate(best.policy.clone())?;
    // With a little more of each limit, a tie between two prices goes to that of the next unit.
    let eased = |(limit, used): (&f64, &f64)| {
        limit + if *limit == 0.0 { 1e-12 * used.abs() } else { GRACE * limit.abs() }
    };
    let eased: Vec<f64> = search.limits.iter().zip(&first.uses).map(eased).collect();
    let mut mixes = Mixes::new(&eased, &first.uses, first.earns.value);
    let (mut pool, mut is_open) = (vec![first], !mixes.is_feasible());
    while is_open && pool.len() < MOST_POLICIES {
        task.report()?;
        prices = mixes.prices()[..eased.len()].iter().map(|price| price.max(0.0)).collect();
        best = search.best_at(&prices, mixes.is_feasible())?;
        is_open = pool.iter().all(|known| known.actions != best.policy);
        if is_open {
            let found = pool.push_mut(search.candidate(best.policy.clone())?);
            is_open = mixes.add(&found.uses, found.earns.value);
        }
    }
    let mix = mixes.shares(&search.limits).into_iter().map(|(at, share)| (pool[at].clone(), share));
    let mix: Vec<_> = mix.collect();
    if !mixes.is_feasible() {
        return search.impossible(&mix);
    }

    let mut found = None;
    for mix in [search.adjacent(&mix, &best, &prices)?, Some(mix.clone())].into_iter().flatten() {
        found = if found.is_some() { found } else { search.randomised(&mix, &best, &eased)? };
    }
    let Some((mut solution, uses)) = found else {
        refuse!(
            "the best way to keep the limits is to draw one of {} policies at the start and stay \
             with it, which no one table of decisions can do; use a discount or a horizon",
            mix.len()
        );
    };
    let priced =
        |of: &dyn Fn(usize) -> f64| -> f64 { (0..uses.len()).map(|at| prices[at] * of(at)).sum() };
    let (own, relaxed) = (search.reward(&solution), search.reward(&best));
    let dual_bound = relaxed.value + relaxed.bound + priced(&|at| search.limits[at]);
    let overrun = priced(&|at| (uses[at].value + uses[at].bound - search.limits[at]).max(0.0));
    let rounding =
        8.0 * f64::EPSILON * (relaxed.value.abs() + priced(&|at| search.limits[at].abs()));
    let gap = (dual_bound - own.value).max(overrun) + rounding;
    let blur = |(it, _): &(Vertex, f64)| it.earns.bound + priced(&|at| it.use_bounds[at]);
    let blur = gap + own.bound + mix.iter().map(blur).fold(0.0, f64::max);
    let price = |at: usize| Figure { value: prices[at], bound: blur * mixes.leverage(at) };
    let limited = solution.limits.as_mut().expect("it was made under limits");
    limited.prices =
        (0..).zip(&search.measures).map(|(at, &name)| (name.into(), price(at))).collect();
    limited.gap = gap;
    Ok(solution)
}

impl<'a> Search<'a> {
    fn new(mdp: &'a Mdp, options: &Options) -> Result<Self> {
        let criterion = options.resolve(mdp)?.criterion();
        if options.limits.len() > MOST_LIMITS {
            refuse!("there are {} limits; at most {MOST_LIMITS} are taken", options.limits.len());
        }
        let mut measures = Vec::new();
        for (name, _) in &options.limits {
            if measures.contains(&mdp.measure(name)?) {
                refuse!("'{name}' has two limits");
            }
            measures.push(mdp.measure(name)?);
        }
        let must_end = criterion == Criterion::Total;
        Ok(Self {
            mdp,
            options: Options { limits: Vec::new(), must_end, ..options.clone() },
            start: mdp.start(),
            measures,
            limits: options.limits.iter().map(|limit| limit.1).collect(),
            sign: if options.minimize.unwrap_or(mdp.minimize) { -1.0 } else { 1.0 },
        })
    }

    fn reward(&self, solution: &Solution) -> Figure {
        let Figure { value, bound } = Figure::at_start(solution, &self.start);
        Figure { value: self.sign * value, bound }
    }

    /// The best policy if each measure costs its price, with the objective or with nothing else.
    fn best_at(&self, prices: &[f64], with_objective: bool) -> Result<Solution> {
        let weights = self.measures.iter().zip(prices).map(|(&name, it)| (name, -self.sign * it));
        let options = self.options.reweighted(self.mdp, with_objective, &Vec::from_iter(weights));
        let best = answer(self.mdp, &[], &Options { tol: None, ..options }, Accuracy::Fine)?;
        if !best.start_value(&self.start).is_finite() {
            refuse!(
                "the start value is infinite{}, so limits do not apply",
                if self.options.must_end {
                    " for every policy that ends, or none does"
                } else {
                    ""
                }
            );
        }
        Ok(best)
    }

    fn uses(&self, policies: &[Policy]) -> Result<Vec<Figure>> {
        let total = |&name: &&str| {
            let options = self.options.reweighted(self.mdp, false, &[(name, 1.0)]).evaluating();
            let found =
                answer(self.mdp, policies, &Options { tol: None, ..options }, Accuracy::Fine)?;
            Ok(match Figure::at_start(&found, &self.start) {
                it if it.value.abs() <= it.bound => Figure { value: 0.0, bound: 2.0 * it.bound },
                it => it,
            })
        };
        self.measures.iter().map(total).collect()
    }

    fn candidate(&self, actions: Vec<i64>) -> Result<Vertex> {
        let policies = Policy::from_stages(self.mdp, &actions)?;
        let options = Options { tol: None, ..self.options.clone().evaluating() };
        let earns = self.reward(&answer(self.mdp, &policies, &options, Accuracy::Fine)?);
        let (uses, use_bounds) =
            self.uses(&policies)?.iter().map(|it| (it.value, it.bound)).unzip();
        Ok(Vertex { actions, earns, uses, use_bounds })
    }

    /// For each stage and state, how often `actions` decide there for good, and on the way to that.
    fn decisions(&self, actions: &[i64], like: &Solution) -> Result<[Vec<f64>; 2]> {
        let policies = Policy::from_stages(self.mdp, actions)?;
        Forecast::new(self.mdp, &policies, like, &self.options)?.decisions()
    }

    /// For one limit: two policies as good as those of `mix` that differ in a single decision, by
    /// bisection. Every policy between two that are best at the same price is best there too.
    fn adjacent(
        &self,
        mix: &[(Vertex, f64)],
        best: &Solution,
        prices: &[f64],
    ) -> Result<Option<Vec<(Vertex, f64)>>> {
        let (&[limit], [(one, _), (other, _)]) = (&self.limits[..], mix) else { return Ok(None) };
        let differing = |ends: &[Vertex; 2]| {
            Vec::from_iter(
                (0..one.actions.len()).filter(|&at| ends[0].actions[at] != ends[1].actions[at]),
            )
        };
        let mut ends = [one.clone(), other.clone()];
        if differing(&ends).len() == 1 {
            return Ok(None);
        }
        ends.sort_by(|a, b| a.uses[0].total_cmp(&b.uses[0]));
        for end in &mut ends {
            let [lasting, passing] = self.decisions(&end.actions, best)?;
            let unseen = (0..lasting.len()).filter(|&at| lasting[at] + passing[at] == 0.0);
            unseen.for_each(|at| end.actions[at] = best.policy[at]);
        }
        let worth = |it: &Vertex| it.earns.value - prices[0] * it.uses[0];
        while let rows @ [_, _, ..] = &differing(&ends)[..] {
            let mut actions = ends[0].actions.clone();
            rows[..rows.len() / 2].iter().for_each(|&at| actions[at] = ends[1].actions[at]);
            let middle = self.candidate(actions)?;
            let blur =
                middle.earns.bound + prices[0] * middle.use_bounds[0] + GRACE * worth(one).abs();
            if worth(&middle).is_nan() || worth(&middle) < worth(one) - 4.0 * blur {
                break;
            }
            let side = usize::from(middle.uses[0] > limit);
            ends[side] = middle;
        }
        let share = (limit - ends[0].uses[0]) / (ends[1].uses[0] - ends[0].uses[0]);
        let shares = [1.0 - share, share].map(|share| share.clamp(0.0, 1.0));
        Ok(Some(ends.into_iter().zip(shares).filter(|it| it.1 > 0.0).collect()))
    }

    /// The one policy that decides as often in each state as `mix` does, and its use of each limit.
    /// Nothing if it is worth less than the mix, as when those settle in different states.
    fn randomised(
        &self,
        mix: &[(Vertex, f64)],
        best: &Solution,
        limits: &[f64],
    ) -> Result<Option<(Solution, Vec<Figure>)>> {
        let (mdp, states) = (self.mdp, self.mdp.states().len());
        let Some((main, _)) = mix.iter().max_by(|a, b| a.1.total_cmp(&b.1)) else {
            return Ok(None);
        };
        let counts =
            mix.iter().filter(|_| mix.len() > 1).map(|it| self.decisions(&it.0.actions, best));
        let counts = counts.collect::<Result<Vec<_>>>()?;
        let mut probabilities = vec![0.0; best.stages() * mdp.pair_count()];
        let mut likeliest = main.actions.clone();
        for (row, action) in likeliest.iter_mut().enumerate().filter(|it| *it.1 >= 0) {
            let shares = &mut probabilities[row / states * mdp.pair_count()..];
            let pair = |action: i64| mdp.pair(row % states, action as usize).expect("it is legal");
            let masses =
                |kind: usize| mix.iter().zip(&counts).map(move |(it, of)| it.1 * of[kind][row]);
            let kind = usize::from(masses(0).sum::<f64>() == 0.0);
            let total: f64 = masses(kind).sum();
            if total == 0.0
                || total.is_infinite()
                || mix.iter().all(|it| it.0.actions[row] == *action)
            {
                shares[pair(*action)] = 1.0;
                continue;
            }
            for ((candidate, _), mass) in mix.iter().zip(masses(kind)) {
                shares[pair(candidate.actions[row])] += mass / total;
            }
            let taken = mix.iter().map(|it| it.0.actions[row]);
            *action = taken
                .max_by(|&a, &b| shares[pair(a)].total_cmp(&shares[pair(b)]))
                .unwrap_or(*action);
        }
        let policies =
            probabilities.chunks(mdp.pair_count()).map(|it| Policy::from_pairs(mdp, it.to_vec()));
        let policies = policies.collect::<Result<Vec<_>>>()?;
        let own = answer(mdp, &policies, &self.options.clone().evaluating(), Accuracy::Fine)?;
        let uses = self.uses(&policies)?;

        // The counts of decisions are right to six digits, and so are the probabilities.
        let misses = |found: Figure, of: &dyn Fn(&Vertex) -> f64, least: f64| {
            let mean: f64 = mix.iter().map(|(it, share)| share * of(it)).sum();
            let spread: f64 = mix.iter().map(|(it, share)| share * (of(it) - mean).abs()).sum();
            let least = least.min(mean) - 1e-5 * spread - 10.0 * GRACE * mean.abs();
            found.value.is_nan() || found.value + found.bound < least
        };
        let overruns = |(at, used): (usize, &Figure)| {
            misses(Figure { value: -used.value, ..*used }, &|it| -it.uses[at], -limits[at])
        };
        if misses(self.reward(&own), &|it| it.earns.value - it.earns.bound, f64::INFINITY)
            || uses.iter().enumerate().any(overruns)
        {
            return Ok(None);
        }
        let limits = Some(Limited { probabilities, ..Limited::default() });
        Ok(Some((Solution { policy: likeliest, limits, method: best.method, ..own }, uses)))
    }

    /// Says what can be had, given the `nearest` mix.
    fn impossible(&self, nearest: &[(Vertex, f64)]) -> Result<Solution> {
        // Rounded up, so that the figure can be given as a limit.
        let shown = |figure: f64| {
            let text =
                format!("{:.6e}", figure + 4.9e-7 * 10_f64.powf(figure.abs().log10().floor()));
            let next = text.parse::<f64>().expect("it is a number");
            if next < figure - GRACE * figure.abs() {
                format!("{figure}")
            } else {
                format!("{next}")
            }
        };
        for (at, (name, limit)) in self.measures.iter().zip(&self.limits).enumerate() {
            let prices = Vec::from_iter((0..self.limits.len()).map(|other| f64::from(other == at)));
            let least = -self.reward(&self.best_at(&prices, false)?).value + 0.0;
            if least > *limit || self.limits.len() == 1 {
                refuse!(
                    "no policy keeps '{name}' within {limit}; the least that can be had is {}",
                    shown(least)
                );
            }
        }
        let used = |at: usize| nearest.iter().map(|(it, share)| share * it.uses[at]).sum::<f64>();
        let named =
            (0..).zip(&self.measures).map(|(at, name)| format!("{name}={}", shown(used(at))));
        refuse!(
            "each limit can be kept alone, but not all together; the nearest that can be had is {}",
            named.collect::<Vec<_>>().join(", ")
        )
    }
}
