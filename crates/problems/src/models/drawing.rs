//! Values and arrows on a grid world's map, as text.

use super::Grid;

const ARROWS: [char; 5] = ['↑', '→', '↓', '←', '○'];

impl Grid {
    /// The text of each state's value, laid out as the map. Walls and cliffs, where nobody ever
    /// stands, show their letter.
    pub fn draw_values(&self, values: &[String]) -> String {
        self.draw(|cell, kind| if "#C".contains(kind) { kind.into() } else { values[cell].clone() })
    }

    /// An arrow for each of the `actions` of each state, laid out as the map. A state that has
    /// none shows its letter.
    pub fn draw_arrows<I: IntoIterator<Item = usize>>(
        &self,
        actions: impl Fn(usize) -> I,
    ) -> String {
        self.draw(|cell, kind| {
            let arrows: String = actions(cell).into_iter().map(|action| ARROWS[action]).collect();
            if arrows.is_empty() { kind.into() } else { arrows }
        })
    }

    /// The letter of each cell, row by row.
    pub fn letters(&self) -> String {
        self.cells.iter().copied().map(char::from).collect()
    }

    fn draw(&self, text: impl Fn(usize, char) -> String) -> String {
        let texts: Vec<_> =
            (0..).zip(&self.cells).map(|(at, &kind)| text(at, kind.into())).collect();
        let width = texts.iter().map(|text| text.chars().count()).max().unwrap_or(0);
        let line = |row: &[String]| {
            row.iter().map(|text| format!("{text:>width$}")).collect::<Vec<_>>().join("  ") + "\n"
        };
        texts.chunks(self.columns).map(line).collect()
    }
}
