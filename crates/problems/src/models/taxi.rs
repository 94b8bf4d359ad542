//! Dietterich's taxi, with states and actions numbered as in Gymnasium.

use valiter_mdp::{Builder, Labels, Mdp, Outcome, Result};

use super::{Values, to};

const STANDS: [(usize, usize); 4] = [(0, 0), (0, 4), (4, 0), (4, 3)];
/// The cells that have a wall to their east.
const WALLED: [(usize, usize); 6] = [(0, 1), (1, 1), (3, 0), (4, 0), (3, 2), (4, 2)];
/// In place of a stand, for the passenger.
const ABOARD: usize = 4;

pub fn taxi(_: &Values) -> Result<Mdp> {
    let actions = ["south", "north", "east", "west", "pickup", "dropoff"];
    let mut builder = Builder::new(Labels::numbered(500), actions.into_iter().collect());
    let mut start = vec![0.0; 500];
    for (state, start) in start.iter_mut().enumerate() {
        let (row, column, passenger, goal) =
            (state / 100, state / 20 % 5, state / 4 % 5, state % 4);
        let reach = |row: usize, column: usize, passenger: usize, reward| {
            to(100 * row + 20 * column + 4 * passenger + goal, 1.0, reward)
        };
        let is_open = |column: usize| column < 4 && !WALLED.contains(&(row, column));
        let stand = STANDS.iter().position(|&stand| stand == (row, column));
        let refused = to(state, 1.0, -10.0);
        let outcomes = [
            reach((row + 1).min(4), column, passenger, -1.0),
            reach(row.saturating_sub(1), column, passenger, -1.0),
            reach(row, column + usize::from(is_open(column)), passenger, -1.0),
            reach(row, column - usize::from(column > 0 && is_open(column - 1)), passenger, -1.0),
            if stand == Some(passenger) { reach(row, column, ABOARD, -1.0) } else { refused },
            match stand.filter(|_| passenger == ABOARD) {
                Some(stand) if stand == goal => {
                    Outcome { terminated: true, ..reach(row, column, stand, 20.0) }
                }
                Some(stand) => reach(row, column, stand, -1.0),
                None => refused,
            },
        ];
        for (action, outcome) in outcomes.into_iter().enumerate() {
            builder.add(state, action, outcome);
        }
        *start = f64::from(passenger != ABOARD && passenger != goal) / 300.0;
    }
    let mut mdp = builder.build()?;
    mdp.set_start(start)?;
    mdp.max_episode_steps = Some(200);
    Ok(mdp)
}
