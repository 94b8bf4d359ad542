//! Sutton and Barto's two examples from operations research.

use valiter_mdp::{Mdp, Result};

use super::sparse::Sparse;
use super::{Values, add_trial};

/// The state is the cars at the two sites in the evening; the action moves cars from the first.
pub fn car_rental(values: &Values) -> Result<Mdp> {
    let (cars, moves) = (values.count("cars", 1)?, values.count("moves", 0)?);
    let (price, move_cost) = (values.number("price")?, values.number("move_cost")?);
    let (levels, moves) = (cars + 1, moves.min(cars));
    let states = levels.saturating_mul(levels);
    let mut rows = Sparse::new(states, 2 * moves + 1, states)?;
    let mean = |name| values.checked(name, "between 0 and 500", |x| (0.0..=500.0).contains(&x));
    let first = days(cars, mean("requests_a")?, mean("returns_a")?);
    let second = days(cars, mean("requests_b")?, mean("returns_b")?);
    for state in 0..states {
        let (a, b) = (state / levels, state % levels);
        for action in moves - b.min(moves)..=moves + a.min(moves) {
            let first = &first[(a + moves - action).min(cars)];
            let second = &second[(b + action - moves).min(cars)];
            let moved = action.abs_diff(moves) as f64;
            let reward = price * (first.rentals + second.rentals) - move_cost * moved;
            let chances = first.ends.iter().flat_map(|p| second.ends.iter().map(move |q| p * q));
            rows.push((state, action), reward, chances.enumerate());
        }
    }
    let mut mdp = rows.build()?;
    let states = (0..states).map(|state| format!("a{}b{}", state / levels, state % levels));
    let actions = (0..=2 * moves as i64).map(|action| (action - moves as i64).to_string());
    mdp.set_labels(states.collect(), actions.collect())?;
    Ok(mdp)
}

/// One day at one site: the expected rentals, and the chance of each number of cars at its end.
struct Day {
    rentals: f64,
    ends: Vec<f64>,
}

/// The day that follows each number of cars in the morning.
fn days(cars: usize, requests: f64, returns: f64) -> Vec<Day> {
    let day = |morning: usize| {
        let mut day = Day { rentals: 0.0, ends: vec![0.0; cars + 1] };
        for (rented, p) in poisson_up_to(morning, requests).into_iter().enumerate() {
            let left = morning - rented;
            day.rentals += p * rented as f64;
            for (returned, q) in poisson_up_to(cars - left, returns).into_iter().enumerate() {
                day.ends[left + returned] += p * q;
            }
        }
        day
    };
    (0..=cars).map(day).collect()
}

/// Poisson chances, with the whole tail on `most`.
fn poisson_up_to(most: usize, mean: f64) -> Vec<f64> {
    let mut chances = vec![(-mean).exp()];
    for count in 1..=most {
        chances.push(chances[count - 1] * mean / count as f64);
    }
    chances[most] = (1.0 - chances[..most].iter().sum::<f64>()).max(0.0);
    chances
}

/// The state is the number of free servers and what the customer at the head of the queue pays.
pub fn access_control(values: &Values) -> Result<Mdp> {
    const PAYS: [f64; 4] = [1.0, 2.0, 4.0, 8.0];
    let (servers, release) = (values.count("servers", 1)?, values.chance("release")?);
    let same_step = values.flag("same_step")?;
    let states = PAYS.len() * (servers + 1);
    let mut rows = Sparse::new(states, 2, states)?;
    let mut released = vec![vec![1.0]];
    for busy in 0..servers {
        released.push(released[busy].clone());
        add_trial(&mut released[busy + 1], release);
    }
    for state in 0..states {
        let (free, pay) = (state / PAYS.len(), PAYS[state % PAYS.len()]);
        for taken in 0..=free.min(1) {
            let may_finish = servers - free + if same_step { taken } else { 0 };
            let chances = released[may_finish].iter().flat_map(|chance| [chance / 4.0; 4]);
            let first = PAYS.len() * (free - taken);
            rows.push((state, taken), pay * taken as f64, (first..).zip(chances));
        }
    }
    let mut mdp = rows.build()?;
    let name = |state| format!("free{}-pays{}", state / PAYS.len(), PAYS[state % PAYS.len()]);
    mdp.set_labels((0..states).map(name).collect(), ["reject", "accept"].into_iter().collect())?;
    Ok(mdp)
}
