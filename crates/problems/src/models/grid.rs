//! One grid world, of which the textbooks' grids are settings.

use valiter_mdp::{Builder, Result, check_size};

use super::parameters::{Parameter, parameter};
use super::{Model, Values, refuse, to};

pub const PARAMETERS: &[Parameter] = &[
    parameter("map", "S..#./.#.#./.#.../...#G", "the rows of the map, with / between them"),
    parameter("file", "", "a text file that holds the map, one row a line"),
    parameter("step", "-1", "the reward of an ordinary move"),
    parameter("bump", "step", "the reward of a move into a wall or off the map"),
    parameter("goal", "step", "the reward of reaching G, which ends the episode"),
    parameter("hole", "-100", "the reward of falling into H, which ends the episode"),
    parameter("cliff", "-100", "the reward of stepping on C, which leads back to S"),
    parameter("forbidden", "-10", "the reward of landing or staying on X"),
    parameter("target", "1", "the reward of landing or staying on T"),
    parameter("jump_a", "10", "the reward of any action on A, which leads to a"),
    parameter("jump_b", "5", "the reward of any action on B, which leads to b"),
    parameter("slip", "0", "the chance of moving sideways, half to each side"),
    parameter("wind", "", "one digit for each column: how far it pushes up"),
    parameter("stay", "false", "whether staying put is a fifth action"),
];

const ACTIONS: [&str; 5] = ["up", "right", "down", "left", "stay"];
const UP: usize = 0;
const STAY: usize = 4;
const CELLS: &str = ".F#SGHCXTAaBb";

/// A grid world's map. The state of a cell is `row * columns + column`, walls included.
#[derive(Clone, Debug)]
pub struct Grid {
    pub(super) columns: usize,
    pub(super) cells: Vec<u8>,
}

impl Grid {
    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.cells.len() / self.columns, self.columns)
    }

    /// Reads a map, whose rows end in a line break or a `/`.
    pub fn parse(map: &str) -> Result<Self> {
        let mut grid = Self { columns: 0, cells: Vec::new() };
        let lines = map.trim_start_matches('\u{feff}').trim_end_matches(is_gap).lines();
        let rows = lines.flat_map(|line| line.split(['/', '\r']));
        let is_packed = rows.clone().flat_map(|row| row.split(is_gap)).any(|run| run.len() > 1);
        for (number, row) in (1..).zip(rows) {
            let before = grid.cells.len();
            for cell in row.chars().filter(|&letter| !is_gap(letter)) {
                if !CELLS.contains(cell) {
                    return refuse(format!(
                        "line {number} of the map has '{cell}', which is none of the cells {CELLS}; \
                         . is free, # a wall, S the start and G a goal"
                    ));
                }
                grid.cells.push(cell as u8);
            }
            if !grid.cells.is_empty() && has_blank_cell(row, is_packed) {
                return refuse(format!(
                    "line {number} of the map has a blank cell; write . for a free one"
                ));
            }
            match (grid.cells.len() - before, grid.columns) {
                (width, 0) => grid.columns = width,
                (width, columns) if width == 0 || width == columns => {}
                (width, columns) => {
                    return refuse(format!(
                        "line {number} of the map has {width} cells, and those above have {columns}"
                    ));
                }
            }
        }
        if grid.cells.is_empty() { refuse("the map is empty".into()) } else { Ok(grid) }
    }

    fn all(&self, kind: u8) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(move |&cell| self.cells[cell] == kind)
    }

    /// Where cells of kind `from` lead, if there are any: the one cell of kind `kind`.
    fn landing(&self, from: u8, kind: u8) -> Result<usize> {
        match self.all(kind).take(2).collect::<Vec<_>>()[..] {
            [cell] => Ok(cell),
            _ if !self.cells.contains(&from) => Ok(0),
            _ => refuse(format!("a map with {} needs exactly one {}", from as char, kind as char)),
        }
    }

    /// The cell that lies one step `way` from `cell`, unless a wall or the edge does.
    fn neighbour(&self, cell: usize, way: usize) -> Option<usize> {
        let next = match way {
            UP => cell.checked_sub(self.columns)?,
            1 => Some(cell + 1).filter(|next| !next.is_multiple_of(self.columns))?,
            2 => cell + self.columns,
            3 => cell.checked_sub(1).filter(|_| !cell.is_multiple_of(self.columns))?,
            _ => cell,
        };
        self.cells.get(next).is_some_and(|&kind| kind != b'#').then_some(next)
    }
}

/// Whether `letter` may stand between two cells.
fn is_gap(letter: char) -> bool {
    letter.is_whitespace() || ",;\"".contains(letter)
}

/// Whether a gap in `row` may be meant as a cell, as in a spreadsheet or a maze drawn with spaces.
/// In a map that `is_packed`, some cells have no gap between them.
fn has_blank_cell(row: &str, is_packed: bool) -> bool {
    const SEPARATORS: [char; 3] = [',', ';', '\t'];
    let cells = row.trim_end_matches(is_gap);
    if row.trim().contains(SEPARATORS) || !is_packed && cells.starts_with('\t') {
        cells.split(SEPARATORS).any(|cell| cell.chars().all(is_gap))
    } else {
        cells.trim_start().contains(if is_packed { " " } else { "  " })
    }
}

/// What moves do on one map.
struct GridDynamics<'a> {
    grid: &'a Grid,
    wind: Vec<u32>,
    bump: f64,
    step: f64,
    /// The kinds of cell that pay their own reward for landing there.
    landings: [(u8, f64); 5],
    /// The kinds of cell from which every action leads to one cell, and what that pays.
    jumps: [(u8, usize, f64); 2],
    restart: usize,
}

impl<'a> GridDynamics<'a> {
    fn new(grid: &'a Grid, values: &Values) -> Result<Self> {
        let reward = |name| values.number(if values.text(name) == "step" { "step" } else { name });
        let wind: Option<Vec<_>> = values.text("wind").chars().map(|c| c.to_digit(10)).collect();
        let Some(wind) = wind.filter(|wind| [0, grid.columns].contains(&wind.len())) else {
            return refuse(format!("wind must be {} digits, one for each column", grid.columns));
        };
        Ok(Self {
            grid,
            wind,
            step: values.number("step")?,
            bump: reward("bump")?,
            landings: [
                (b'G', reward("goal")?),
                (b'H', reward("hole")?),
                (b'C', reward("cliff")?),
                (b'X', reward("forbidden")?),
                (b'T', reward("target")?),
            ],
            jumps: [
                (b'A', grid.landing(b'A', b'a')?, reward("jump_a")?),
                (b'B', grid.landing(b'B', b'b')?, reward("jump_b")?),
            ],
            restart: grid.landing(b'C', b'S')?,
        })
    }

    /// Where a move `way` from `cell` ends, and the one reward that it pays.
    fn result(&self, cell: usize, way: usize) -> (usize, f64) {
        let Grid { cells, columns } = self.grid;
        if let Some(&(_, next, reward)) = self.jumps.iter().find(|jump| jump.0 == cells[cell]) {
            return (next, reward);
        }
        let moved = self.grid.neighbour(cell, way);
        let blown = |cell, _| self.grid.neighbour(cell, UP).unwrap_or(cell);
        let next =
            (0..*self.wind.get(cell % columns).unwrap_or(&0)).fold(moved.unwrap_or(cell), blown);
        let reward = match self.landings.iter().find(|landing| landing.0 == cells[next]) {
            _ if moved.is_none() && next == cell => self.bump,
            Some(&(_, reward)) => reward,
            None => self.step,
        };
        (if cells[next] == b'C' { self.restart } else { next }, reward)
    }
}

pub fn build(values: &Values) -> Result<Model> {
    let grid = match values.text("file") {
        "" => Grid::parse(values.text("map"))?,
        path => match std::fs::read_to_string(path) {
            Ok(map) => Grid::parse(&map)?,
            Err(error) => return refuse(format!("cannot read the map {path}: {error}")),
        },
    };
    let (rules, slip) = (GridDynamics::new(&grid, values)?, values.chance("slip")?);
    let actions = &ACTIONS[..if values.flag("stay")? { 5 } else { 4 }];
    let cells = grid.cells.len();
    check_size(cells as f64, (cells * actions.len()) as f64 * if slip > 0.0 { 3.0 } else { 1.0 })?;

    let name = |cell| format!("r{}c{}", cell / grid.columns, cell % grid.columns);
    let mut builder = Builder::new((0..cells).map(name).collect(), actions.iter().collect());
    for cell in (0..cells).filter(|&cell| !b"#GHC".contains(&grid.cells[cell])) {
        for action in 0..actions.len() {
            let slip = if action == STAY { 0.0 } else { slip };
            let ways = [action, (action + 1) % 4, (action + 3) % 4];
            for (way, chance) in ways.into_iter().zip([1.0 - slip, slip / 2.0, slip / 2.0]) {
                if chance > 0.0 {
                    let (next, reward) = rules.result(cell, way);
                    builder.add(cell, action, to(next, chance, reward));
                }
            }
        }
    }
    let mut mdp = builder.build()?;
    let starts = grid.all(b'S').count() as f64;
    if starts > 0.0 {
        mdp.set_start(grid.cells.iter().map(|&kind| f64::from(kind == b'S') / starts).collect())?;
    }
    Ok(Model { mdp, grid: Some(grid) })
}
