//! The examples that take a few lines each.

use valiter_mdp::{Builder, Labels, Mdp, Result, check_size};

use super::sparse::Sparse;
use super::{Values, only, to};

/// The one action of a reward process has no name.
fn no_choice() -> Labels {
    [""].into_iter().collect()
}

fn started(builder: Builder, state: usize) -> Result<Mdp> {
    let mut mdp = builder.build()?;
    mdp.set_start(only(state, mdp.states().len()))?;
    Ok(mdp)
}

pub fn cycle(values: &Values) -> Result<Mdp> {
    let states = values.count("states", 1)?;
    check_size(states as f64, states as f64)?;
    let mut builder = Builder::new((1..=states).map(|n| format!("s{n}")).collect(), no_choice());
    for state in 0..states {
        builder.add(state, 0, to((state + 1) % states, 1.0, (state + 1) as f64));
    }
    builder.build()
}

pub fn student(_: &Values) -> Result<Mdp> {
    let names = ["C1", "C2", "C3", "Pass", "Pub", "FB", "Sleep"];
    let [c1, c2, c3, pass, r#pub, fb, sleep] = std::array::from_fn(|state| state);
    let rows: [(f64, &[(usize, f64)]); 6] = [
        (-2.0, &[(c2, 0.5), (fb, 0.5)]),
        (-2.0, &[(c3, 0.8), (sleep, 0.2)]),
        (-2.0, &[(pass, 0.6), (r#pub, 0.4)]),
        (10.0, &[(sleep, 1.0)]),
        (1.0, &[(c1, 0.2), (c2, 0.4), (c3, 0.4)]),
        (-1.0, &[(fb, 0.9), (c1, 0.1)]),
    ];
    let mut builder = Builder::new(names.into_iter().collect(), no_choice());
    for (state, (reward, outcomes)) in rows.into_iter().enumerate() {
        outcomes.iter().for_each(|&(next, p)| builder.add(state, 0, to(next, p, reward)));
    }
    started(builder, c1)
}

pub fn student_choices(_: &Values) -> Result<Mdp> {
    let states = ["C1", "C2", "C3", "FB", "Sleep"].into_iter().collect();
    let actions = ["Study", "Facebook", "Quit", "Sleep", "Pub"].into_iter().collect();
    let [c1, c2, c3, fb, asleep] = std::array::from_fn(|state| state);
    let [study, facebook, quit, sleep, r#pub] = std::array::from_fn(|action| action);
    let mut builder = Builder::new(states, actions);
    for (state, action, outcome) in [
        (c1, study, to(c2, 1.0, -2.0)),
        (c1, facebook, to(fb, 1.0, -1.0)),
        (c2, study, to(c3, 1.0, -2.0)),
        (c2, sleep, to(asleep, 1.0, 0.0)),
        (c3, study, to(asleep, 1.0, 10.0)),
        (c3, r#pub, to(c1, 0.2, 1.0)),
        (c3, r#pub, to(c2, 0.4, 1.0)),
        (c3, r#pub, to(c3, 0.4, 1.0)),
        (fb, facebook, to(fb, 1.0, -1.0)),
        (fb, quit, to(c1, 1.0, 0.0)),
    ] {
        builder.add(state, action, outcome);
    }
    started(builder, c1)
}

pub fn forest(values: &Values) -> Result<Mdp> {
    let (states, fire) = (values.count("states", 2)?, values.chance("fire")?);
    let oldest_pays = [values.number("wait_reward")?, values.number("cut_reward")?];
    let mut rows = Sparse::new(states, 2, 2)?;
    for age in 0..states {
        let [wait, cut] = if age == states - 1 { oldest_pays } else { [0.0, f64::from(age > 0)] };
        rows.push((age, 0), wait, [(0, fire), ((age + 1).min(states - 1), 1.0 - fire)]);
        rows.push((age, 1), cut, [(0, 1.0)]);
    }
    rows.build_with(&["wait", "cut"])
}

/// A state is the capital and an action is the stake. Reaching the goal pays 1.
pub fn gambler(values: &Values) -> Result<Mdp> {
    let (goal, heads) = (values.count("goal", 2)?, values.chance("heads")?);
    let least = usize::from(!values.flag("zero_stake")?);
    check_size(goal as f64, goal as f64 * goal as f64 / 2.0)?;
    let mut builder = Builder::new(Labels::numbered(goal + 1), Labels::numbered(goal / 2 + 1));
    for capital in 1..goal {
        for stake in least..=capital.min(goal - capital) {
            let won = capital + stake;
            builder.add(capital, stake, to(won, heads, f64::from(won == goal)));
            builder.add(capital, stake, to(capital - stake, 1.0 - heads, 0.0));
        }
    }
    builder.build()
}

/// States 0 and `states + 1` are the two ends.
pub fn random_walk(values: &Values) -> Result<Mdp> {
    let (states, left) = (values.count("states", 1)?, values.number("left_reward")?);
    check_size(states as f64, 2.0 * states as f64)?;
    let mut builder = Builder::new(Labels::numbered(states + 2), no_choice());
    for state in 1..=states {
        builder.add(state, 0, to(state - 1, 0.5, if state == 1 { left } else { 0.0 }));
        builder.add(state, 0, to(state + 1, 0.5, f64::from(state == states)));
    }
    started(builder, states.div_ceil(2))
}

pub fn baird(_: &Values) -> Result<Mdp> {
    let states = (1..=6).map(|n| format!("upper{n}")).chain(["lower".into()]).collect();
    let mut builder = Builder::new(states, ["up", "down"].into_iter().collect());
    for state in 0..7 {
        (0..6).for_each(|upper| builder.add(state, 0, to(upper, 1.0 / 6.0, 0.0)));
        builder.add(state, 1, to(6, 1.0, 0.0));
    }
    builder.build()
}

pub fn short_corridor(_: &Values) -> Result<Mdp> {
    let states = ["start", "switched", "last", "goal"].into_iter().collect();
    let mut builder = Builder::new(states, ["left", "right"].into_iter().collect());
    for (state, [left, right]) in [[0, 1], [2, 0], [1, 3]].into_iter().enumerate() {
        builder.add(state, 0, to(left, 1.0, -1.0));
        builder.add(state, 1, to(right, 1.0, -1.0));
    }
    started(builder, 0)
}

/// In context c, arm c pays 1 with chance 0.8, and the arms after it ever more rarely, down to 0.2.
pub fn bandit(values: &Values) -> Result<Mdp> {
    let (contexts, arms) = (values.count("contexts", 1)?, values.count("arms", 2)?);
    check_size(contexts as f64, 2.0 * contexts as f64 * arms as f64)?;
    let mut builder = Builder::new(Labels::numbered(contexts + 1), Labels::numbered(arms));
    for context in 0..contexts {
        for rank in 0..arms {
            let (arm, chance) =
                ((context + rank) % arms, 0.8 - 0.6 * rank as f64 / (arms - 1) as f64);
            builder.add(context, arm, to(contexts, chance, 1.0));
            builder.add(context, arm, to(contexts, 1.0 - chance, 0.0));
        }
    }
    builder.build()
}
