//! The figures that an answer has for each measure: its total, and the price of its limit.

use valiter_mdp::{Criterion, Figure, Forecast, Mdp, Options, Policy, Result, Solution};

use super::digits;

/// The totals of a model that has several measures, and the prices of any limits.
#[derive(Default)]
pub struct ByMeasure {
    totals: Vec<(String, Figure)>,
    prices: Vec<(String, Figure)>,
    is_average: bool,
}

impl ByMeasure {
    /// For a solution, or for the evaluation of `policies`. Of `options`, only the threads and the
    /// watch matter.
    pub fn new(
        mdp: &Mdp,
        answer: &Solution,
        policies: &[Policy],
        options: &Options,
    ) -> Result<Self> {
        let prices = answer.limits.as_ref().map_or(Vec::new(), |limited| limited.prices.clone());
        let mut found =
            Self { prices, is_average: answer.criterion == Criterion::Average, ..Self::default() };
        if mdp.measures().len() > 1 && answer.reach.is_none() {
            let own = if policies.is_empty() { answer.policies(mdp)? } else { Vec::new() };
            let policies = if policies.is_empty() { &own } else { policies };
            let totals = Forecast::new(mdp, policies, answer, options)?.totals()?;
            found.totals = totals.into_iter().map(|(name, total)| (name.into(), total)).collect();
        }
        Ok(found)
    }

    /// As figures for [`write`](super::write), each named `GROUP.MEASURE`.
    pub fn figures(&self) -> Vec<(String, f64)> {
        let groups =
            [("totals", "total_bounds", &self.totals), ("prices", "price_bounds", &self.prices)];
        let mut figures = Vec::new();
        for (values, bounds, all) in groups {
            figures.extend(all.iter().map(|(name, it)| (format!("{values}.{name}"), it.value)));
            figures.extend(all.iter().map(|(name, it)| (format!("{bounds}.{name}"), it.bound)));
        }
        figures
    }

    /// One line for people on each.
    pub fn lines(&self) -> Vec<String> {
        let shown = |it: &Figure| digits::figure(it.value, it.bound);
        let kind = if self.is_average { "average" } else { "total" };
        let totals = self.totals.iter().map(|(name, it)| format!("{kind} {name}: {}", shown(it)));
        let price = |(name, it): &(String, Figure)| {
            format!("one more unit of {name} is worth: {}", shown(it))
        };
        totals.chain(self.prices.iter().map(price)).collect()
    }
}

/// The `figures` that stand alone, and those of each group with their measures.
pub(super) type Grouped<'a> = (Vec<(&'a str, f64)>, Vec<(&'a str, Vec<(&'a str, f64)>)>);

pub(super) fn grouped<'a>(figures: &[(&'a str, f64)]) -> Grouped<'a> {
    let (mut alone, mut groups): Grouped = Default::default();
    for &(name, figure) in figures {
        match (name.split_once('.'), groups.last_mut()) {
            (None, _) => alone.push((name, figure)),
            (Some((group, measure)), Some(last)) if last.0 == group => {
                last.1.push((measure, figure))
            }
            (Some((group, measure)), _) => groups.push((group, vec![(measure, figure)])),
        }
    }
    (alone, groups)
}
