//! Blackjack as in Sutton and Barto's example 5.1: an infinite deck, and no splitting or doubling.

use valiter_mdp::{Builder, Mdp, Result};

use super::{Values, to};

/// After the 200 states in which the player decides.
const NATURAL: usize = 200;
const OVER: usize = 201;
const STICK: usize = 0;
const HIT: usize = 1;

/// Cards, with every ace counted as 1.
#[derive(Clone, Copy, Default)]
struct Hand {
    points: usize,
    has_ace: bool,
}

impl Hand {
    fn with(self, card: usize) -> Self {
        Self { points: self.points + card, has_ace: self.has_ace || card == 1 }
    }

    fn is_soft(self) -> bool {
        self.has_ace && self.points <= 11
    }

    fn total(self) -> usize {
        self.points + 10 * usize::from(self.is_soft())
    }

    fn state(self, showing: usize) -> usize {
        100 * usize::from(self.is_soft()) + 10 * (self.total() - 12) + showing - 1
    }

    /// Draws until the total is at least `least`, and visits each way in which that can end.
    fn draw_to(self, least: usize, chance: f64, visit: &mut impl FnMut(Self, f64)) {
        if self.total() >= least {
            return visit(self, chance);
        }
        cards().for_each(|(card, p)| self.with(card).draw_to(least, chance * p, visit));
    }
}

fn cards() -> impl Iterator<Item = (usize, f64)> {
    (1..=10).map(|card| (card, if card == 10 { 4.0 } else { 1.0 } / 13.0))
}

pub fn blackjack(_: &Values) -> Result<Mdp> {
    let mut names = vec![String::new(); NATURAL];
    let mut builder = Builder::new(Default::default(), ["stick", "hit"].into_iter().collect());
    let mut start = vec![0.0; OVER + 1];
    for (showing, shown) in cards() {
        let mut dealer = [0.0; 27];
        Hand::default().with(showing).draw_to(17, 1.0, &mut |hand, p| dealer[hand.total()] += p);
        let hard = (12..=21).map(|points| Hand { points, has_ace: false });
        for hand in hard.chain((2..=11).map(|points| Hand { points, has_ace: true })) {
            let (state, total) = (hand.state(showing), hand.total());
            let kind = if hand.is_soft() { "soft" } else { "hard" };
            let card = if showing == 1 { "A".into() } else { showing.to_string() };
            names[state] = format!("{kind}{total}-vs-{card}");
            let lose: f64 = dealer[total + 1..22].iter().sum();
            let win: f64 = dealer[..total].iter().chain(&dealer[22..]).sum();
            for (chance, reward) in [(win, 1.0), (dealer[total], 0.0), (lose, -1.0)] {
                builder.add(state, STICK, to(OVER, chance, reward));
            }
            for (card, chance) in cards() {
                let outcome = match hand.with(card) {
                    hand if hand.total() > 21 => to(OVER, chance, -1.0),
                    hand => to(hand.state(showing), chance, 0.0),
                };
                builder.add(state, HIT, outcome);
            }
        }
        for ((one, p), (other, q)) in cards().flat_map(|one| cards().map(move |two| (one, two))) {
            // Below 12 no card can do harm, so the player always draws.
            let (dealt, chance) = (Hand::default().with(one).with(other), shown * p * q);
            match dealt.total() {
                21 => start[NATURAL] += chance,
                _ => dealt.draw_to(12, chance, &mut |hand, p| start[hand.state(showing)] += p),
            }
        }
    }
    // A natural wins, unless the dealer has one too.
    builder.add(NATURAL, STICK, to(OVER, 161.0 / 169.0, 1.0));
    builder.add(NATURAL, STICK, to(OVER, 8.0 / 169.0, 0.0));
    builder.states = names.iter().map(String::as_str).chain(["natural", "over"]).collect();
    let mut mdp = builder.build()?;
    mdp.set_start(start)?;
    Ok(mdp)
}
