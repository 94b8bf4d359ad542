//! The list of built-in models.

use super::Recipe::{Grid, Own};
use super::parameters::{Parameter, parameter};
use super::{Listing, blackjack, families, operations, small, taxi};

const SEED: Parameter = parameter("seed", "0", "picks one model of the family");
const STATES: Parameter = parameter("states", "1000", "the number of states");
const SQUARE: Parameter =
    parameter("states", "1024", "the number of states, rounded down to a square");

/// Every built-in model.
pub const CATALOGUE: &[Listing] = &[
    Listing {
        name: "grid",
        description: "a grid world from your own map",
        gamma: None,
        recipe: Grid(&[]),
    },
    Listing {
        name: "zhao-grid",
        description: "a grid with forbidden cells and a target (Zhao, figure 3.4)",
        gamma: Some(0.9),
        recipe: Grid(&[
            ("map", "...../.XX../..X../.XTX./.X..."),
            ("step", "0"),
            ("bump", "-1"),
            ("forbidden", "-1"),
            ("stay", "true"),
        ]),
    },
    Listing {
        name: "jump-grid",
        description: "a grid with two paying jumps (Sutton and Barto, 3.5 and 3.8)",
        gamma: Some(0.9),
        recipe: Grid(&[("map", ".A.B./...../...b./...../.a..."), ("step", "0"), ("bump", "-1")]),
    },
    Listing {
        name: "corner-grid",
        description: "a grid with an exit in two corners (Sutton and Barto, 4.1)",
        gamma: Some(1.0),
        recipe: Grid(&[("map", "G.../..../..../...G")]),
    },
    Listing {
        name: "windy-grid",
        description: "a grid with a crosswind (Sutton and Barto, 6.5)",
        gamma: Some(1.0),
        recipe: Grid(&[
            ("map", "........../........../........../S......G../........../........../.........."),
            ("wind", "0001112210"),
        ]),
    },
    Listing {
        name: "cliff",
        description: "a grid with a walk along a cliff (Sutton and Barto, 6.6)",
        gamma: Some(1.0),
        recipe: Grid(&[("map", "............/............/............/SCCCCCCCCCCG")]),
    },
    Listing {
        name: "frozen-lake",
        description: "a slippery grid with holes (Gymnasium's FrozenLake)",
        gamma: Some(0.99),
        recipe: Grid(&[
            ("map", "S.../.H.H/...H/H..G"),
            ("step", "0"),
            ("goal", "1"),
            ("hole", "0"),
            ("slip", "2/3"),
        ]),
    },
    Listing {
        name: "taxi",
        description: "fetch and deliver a passenger (Dietterich; Gymnasium's Taxi)",
        gamma: Some(0.99),
        recipe: Own(&[], taxi::taxi),
    },
    Listing {
        name: "cycle",
        description: "a periodic reward process whose state n pays n (after Zhao)",
        gamma: Some(0.9),
        recipe: Own(&[Parameter { default: "4", ..STATES }], small::cycle),
    },
    Listing {
        name: "student",
        description: "a student's day as a reward process (Silver, lecture 2)",
        gamma: Some(1.0),
        recipe: Own(&[], small::student),
    },
    Listing {
        name: "student-choices",
        description: "the same day, with decisions (Silver, lecture 2)",
        gamma: Some(1.0),
        recipe: Own(&[], small::student_choices),
    },
    Listing {
        name: "forest",
        description: "wait or cut, with a risk of fire (as in pymdptoolbox)",
        gamma: None,
        recipe: Own(
            &[
                Parameter { default: "3", ..STATES },
                parameter("fire", "0.1", "the chance of a fire in one step"),
                parameter("wait_reward", "4", "the reward of waiting in the oldest state"),
                parameter("cut_reward", "2", "the reward of cutting in the oldest state"),
            ],
            small::forest,
        ),
    },
    Listing {
        name: "car-rental",
        description: "move cars between two sites overnight (Sutton and Barto, 4.2)",
        gamma: Some(0.9),
        recipe: Own(
            &[
                parameter("cars", "20", "the most cars that a site holds"),
                parameter("moves", "5", "the most cars moved in one night"),
                parameter("price", "10", "what one rental earns"),
                parameter("move_cost", "2", "what moving one car costs"),
                parameter("requests_a", "3", "the mean daily requests at the first site"),
                parameter("requests_b", "4", "the mean daily requests at the second site"),
                parameter("returns_a", "3", "the mean daily returns at the first site"),
                parameter("returns_b", "2", "the mean daily returns at the second site"),
            ],
            operations::car_rental,
        ),
    },
    Listing {
        name: "gambler",
        description: "stake on coin flips until the goal or ruin (Sutton and Barto, 4.3)",
        gamma: Some(1.0),
        recipe: Own(
            &[
                parameter("goal", "100", "the capital that wins"),
                parameter("heads", "0.4", "the chance of winning one flip"),
                parameter("zero_stake", "false", "whether staking nothing is allowed"),
            ],
            small::gambler,
        ),
    },
    Listing {
        name: "blackjack",
        description: "stick or hit, with an infinite deck (Sutton and Barto, 5.1 and 5.4)",
        gamma: Some(1.0),
        recipe: Own(&[], blackjack::blackjack),
    },
    Listing {
        name: "random-walk",
        description: "a walk that pays 1 for leaving to the right (Sutton and Barto, 6.2)",
        gamma: Some(1.0),
        recipe: Own(
            &[
                parameter("states", "5", "the number of states between the two ends"),
                parameter("left_reward", "0", "the reward of leaving to the left"),
            ],
            small::random_walk,
        ),
    },
    Listing {
        name: "access-control",
        description: "admit customers to servers, for average reward (Sutton and Barto, 10.2)",
        gamma: None,
        recipe: Own(
            &[
                parameter("servers", "10", "the number of servers"),
                parameter("release", "0.06", "the chance that a busy server frees in one step"),
                parameter("same_step", "true", "whether a server may free in the step it is taken"),
            ],
            operations::access_control,
        ),
    },
    Listing {
        name: "baird",
        description: "Baird's counterexample to off-policy TD (Sutton and Barto, 11.2)",
        gamma: Some(0.99),
        recipe: Own(&[], small::baird),
    },
    Listing {
        name: "short-corridor",
        description: "a corridor with switched actions (Sutton and Barto, 13.1)",
        gamma: Some(1.0),
        recipe: Own(&[], small::short_corridor),
    },
    Listing {
        name: "bandit",
        description: "a contextual bandit: one choice, whose chance of paying depends on the context",
        gamma: Some(1.0),
        recipe: Own(
            &[
                parameter("contexts", "8", "the number of contexts, all as likely"),
                parameter("arms", "4", "the number of arms"),
            ],
            small::bandit,
        ),
    },
    Listing {
        name: "garnet",
        description: "a family with random successors; mixes fast",
        gamma: Some(0.99),
        recipe: Own(
            &[
                STATES,
                parameter("actions", "10", "the number of actions"),
                parameter("branching", "10", "the successors drawn for each state and action"),
                SEED,
            ],
            families::garnet,
        ),
    },
    Listing {
        name: "maze",
        description: "a family of random slippery mazes with one paying cell",
        gamma: Some(0.99),
        recipe: Own(
            &[
                SQUARE,
                parameter("slip", "0.2", "the chance of moving sideways"),
                parameter("walls", "0.3", "the share of passages that are closed, if they can be"),
                SEED,
            ],
            families::maze,
        ),
    },
    Listing {
        name: "inventory",
        description: "a family of stock problems with binomial demand; mixes slowly",
        gamma: Some(0.99),
        recipe: Own(
            &[
                STATES,
                parameter("orders", "10", "the number of order sizes"),
                parameter("demands", "16", "the number of demand levels"),
                SEED,
            ],
            families::inventory,
        ),
    },
    Listing {
        name: "queue",
        description: "a family of two queues in tandem, each served slow or fast",
        gamma: Some(0.99),
        recipe: Own(&[SQUARE, SEED], families::queue),
    },
    Listing {
        name: "timber",
        description: "a family of forests whose worth grows with age; nearly periodic",
        gamma: Some(0.99),
        recipe: Own(
            &[STATES, parameter("fire", "0.01", "the mean chance of a fire in one step"), SEED],
            families::timber,
        ),
    },
    Listing {
        name: "dense",
        description: "a family in which every transition is possible",
        gamma: Some(0.99),
        recipe: Own(
            &[
                Parameter { default: "100", ..STATES },
                parameter("actions", "20", "the number of actions"),
                SEED,
            ],
            families::dense,
        ),
    },
];
