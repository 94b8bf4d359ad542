//! The times of a panel, and which of them lie one step apart.

use jiff::civil::{Date, DateTime, ISOWeekDate, Weekday};
use jiff::fmt::temporal::Pieces;

use crate::error::{Result, quoted, refuse};
use crate::number::Notation;

const DAY: f64 = 86_400.0;
/// The least share of the rows that must lie one step apart, for that to be taken as the step: if
/// the others lie whole steps apart, and if they do not.
const USUAL: [f64; 2] = [0.1, 0.5];
const AMBIGUOUS: &str = "which could have the day or the month first; write dates as 2024-01-31, or \
    say with --time-step whether a step is a month or a day";

/// A number, or a date with its time.
#[derive(Clone, Copy)]
pub struct Moment {
    /// For a date, in days.
    pub at: f64,
    date: Option<Date>,
}

impl Moment {
    fn of(time: DateTime, offset: f64) -> Self {
        let seconds = time.duration_since(DateTime::constant(2000, 1, 1, 0, 0, 0, 0)).as_secs_f64();
        Self { at: (seconds - offset) / DAY, date: Some(time.date()) }
    }
}

/// How a column writes its times.
#[derive(Clone, Copy)]
enum Spelling {
    /// As 202401 or 20240131.
    Packed,
    Number,
    Iso,
    Patterns(&'static [&'static str]),
}

const DAY_FIRST: Spelling = Spelling::Patterns(&["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"]);
const MONTH_FIRST: Spelling = Spelling::Patterns(&["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"]);
const SPELLINGS: [Spelling; 7] = [
    Spelling::Packed,
    Spelling::Number,
    Spelling::Iso,
    Spelling::Patterns(&[
        "%d.%m.%Y",
        "%Y/%m/%d",
        "%d %b %Y",
        "%d %B %Y",
        "%d-%b-%Y",
        "%d-%b-%y",
        "%b %d, %Y",
        "%B %d, %Y",
        "%d.%m.%y",
    ]),
    Spelling::Patterns(&["%m/%Y", "%Y/%m", "%b %Y", "%B %Y", "%b-%Y", "%b-%y"]),
    DAY_FIRST,
    MONTH_FIRST,
];

impl Spelling {
    fn parse(self, text: &str, notation: Notation) -> Option<Moment> {
        let is_likely = |date: &Date| (1900..2200).contains(&date.year());
        let date = match self {
            Self::Number => {
                let at = notation
                    .parse(text.as_bytes())
                    .ok()
                    .filter(|it| it.is_finite() && !text.contains('/'));
                return at.map(|at| Moment { at, date: None });
            }
            Self::Packed
                if [6, 8].contains(&text.len()) && text.bytes().all(|it| it.is_ascii_digit()) =>
            {
                format!("{text}01")[..8].parse().ok().filter(is_likely)?
            }
            Self::Packed => return None,
            // pandas writes a week as its first and its last day.
            Self::Iso => {
                match Pieces::parse(text.split('/').next()?).ok().filter(|_| text.contains('-')) {
                    Some(pieces) => {
                        let offset = pieces.to_numeric_offset().map_or(0, |it| it.seconds());
                        let time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
                        return Some(Moment::of(time, offset.into()));
                    }
                    None => period(text)?,
                }
            }
            Self::Patterns(patterns) => {
                let parse = |pattern: &&str| {
                    let (text, pattern) = match pattern.contains("%d") {
                        true => (text.to_owned(), pattern.to_string()),
                        false => (format!("1 {text}"), format!("%d {pattern}")),
                    };
                    let clocks =
                        ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"].into_iter();
                    let times = clocks.filter_map(|clock| {
                        DateTime::strptime(format!("{pattern}{clock}"), &text).ok()
                    });
                    { times }.find(|time| is_likely(&time.date()))
                };
                return Some(Moment::of(patterns.iter().find_map(parse)?, 0.0));
            }
        };
        Some(Moment::of(date.into(), 0.0))
    }
}

/// The first day of `2024-03`, `2024M03`, `2024Q1` or `2024-W05`.
fn period(text: &str) -> Option<Date> {
    let (year, rest) = text.split_at_checked(4)?;
    let (year, bare) = (year.parse().ok()?, rest.strip_prefix(['-', ' ']).unwrap_or(rest));
    match bare.split_at_checked(1)? {
        ("Q" | "q", quarter) => {
            Date::new(year, quarter.parse::<i8>().ok()?.checked_mul(3)?.checked_sub(2)?, 1).ok()
        }
        ("W", week) => {
            Some(ISOWeekDate::new(year, week.parse().ok()?, Weekday::Monday).ok()?.date())
        }
        ("M" | "m", month) => Date::new(year, month.parse().ok()?, 1).ok(),
        _ => Date::new(year, rest.strip_prefix('-')?.parse().ok()?, 1).ok(),
    }
}

/// Reads all `texts` in one spelling. An error comes with the place of the text at fault.
///
/// Where the day or the month could come first, a `step` of months or of less tells which.
pub fn parse(
    texts: &[&str],
    notation: Notation,
    step: Option<&str>,
) -> std::result::Result<Vec<Moment>, (usize, String)> {
    let read = |spelling: Spelling| {
        Vec::from_iter(texts.iter().map_while(|text| spelling.parse(text, notation)))
    };
    let mut farthest = 0;
    for (at, spelling) in SPELLINGS.into_iter().enumerate() {
        let moments = read(spelling);
        farthest = farthest.max(moments.len());
        if moments.len() == texts.len() {
            let other = if at + 2 == SPELLINGS.len() { read(MONTH_FIRST) } else { Vec::new() };
            let differs = moments.iter().zip(&other).position(|(one, other)| one.at != other.at);
            let Some(at) = differs.filter(|_| other.len() == texts.len()) else {
                return Ok(moments);
            };
            let step = step.and_then(|name| Step::named(name, &moments).ok());
            let is_one = |moments: &[Moment], part: fn(Date) -> i8| {
                moments.iter().all(|it| it.date.map(part) == moments[0].date.map(part))
            };
            let fits = |moments: &[Moment]| match step.map(|step| step.unit) {
                Some(Unit::Month) => is_one(moments, Date::day),
                Some(_) => is_one(moments, Date::month),
                None => false,
            };
            return match (fits(&moments), fits(&other)) {
                (true, false) => Ok(moments),
                (false, true) => Ok(other),
                _ => Err((at, format!("is {}, {AMBIGUOUS}", quoted(texts[at])))),
            };
        }
    }
    let cause =
        "is no number or date, or is not written as the others are; write dates as 2024-01-31";
    Err((farthest, format!("{} {cause}", quoted(texts[farthest]))))
}

/// What time is counted in.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    /// The numbers as they are, or days and their fractions.
    Own,
    /// Days of the calendar, whatever the hour.
    Day,
    Month,
}

/// The time from one row of a unit to the next that makes one step.
#[derive(Clone, Copy)]
pub struct Step {
    unit: Unit,
    length: f64,
}

impl Unit {
    #[inline]
    fn between(self, from: &Moment, to: &Moment) -> f64 {
        let month = |date: Date| 12.0 * f64::from(date.year()) + f64::from(date.month());
        match (self, from.date, to.date) {
            (Self::Day, Some(from), Some(to)) => to.duration_since(from).as_secs_f64() / DAY,
            (Self::Month, Some(from), Some(to)) => month(to) - month(from),
            _ => to.at - from.at,
        }
    }
}

fn is_near(one: f64, other: f64) -> bool {
    (one - other).abs() <= 1e-3 * other
}

impl Step {
    /// What the user calls `name`: a number, which for dates counts days, or a word.
    pub fn named(name: &str, moments: &[Moment]) -> Result<Self> {
        let are_dates = moments.iter().all(|moment| moment.date.is_some());
        let (unit, length) = match (&*name.to_lowercase(), name.parse()) {
            (_, Ok(length)) if length > 0.0 => {
                (if length % 1.0 == 0.0 { Unit::Day } else { Unit::Own }, length)
            }
            (_, Ok(_)) => refuse!("--time-step is {name}; it must be more than 0"),
            _ if !are_dates => refuse!("--time-step must be a number, as the times are numbers"),
            ("minute", _) => (Unit::Own, 60.0 / DAY),
            ("hour", _) => (Unit::Own, 3600.0 / DAY),
            ("day", _) => (Unit::Day, 1.0),
            ("week", _) => (Unit::Day, 7.0),
            ("month", _) => (Unit::Month, 1.0),
            ("quarter", _) => (Unit::Month, 3.0),
            ("year", _) => (Unit::Month, 12.0),
            _ => refuse!(
                "--time-step must be a number of days, or minute, hour, day, week, month, quarter or year"
            ),
        };
        Ok(Self { unit, length })
    }

    /// The shortest time between `neighbours`, each of which comes with how often it occurs, in the
    /// first unit in which that time is also usual.
    pub fn shown(neighbours: &[(Moment, Moment, u64)]) -> Result<Self> {
        let lengths = |unit: Unit| {
            neighbours.iter().map(move |(from, to, count)| (unit.between(from, to), *count))
        };
        let shortest = |unit| Self {
            unit,
            length: lengths(unit).map(|it| it.0).fold(f64::INFINITY, f64::min),
        };
        let own = shortest(Unit::Own);
        let is_last = |date: Date| date == date.last_of_month();
        let by_months = neighbours.iter().all(|(from, to, _)| {
            from.date
                .zip(to.date)
                .is_some_and(|(from, to)| from.day() == to.day() || is_last(from) && is_last(to))
        });
        let is_even = |step: &Self| {
            lengths(step.unit).all(|it| is_near(it.0 / (it.0 / step.length).round(), step.length))
        };
        let units = [
            (Unit::Month, by_months),
            (Unit::Own, is_even(&own)),
            (Unit::Month, true),
            (Unit::Day, true),
            (Unit::Own, true),
        ];
        let is_usual = |step: &Self| {
            let steps = lengths(step.unit).filter(|it| is_near(it.0, step.length));
            let count = |lengths: &mut dyn Iterator<Item = (f64, u64)>| {
                lengths.map(|it| it.1).sum::<u64>() as f64
            };
            let usual = USUAL[usize::from(!is_even(step))];
            step.length > 0.0 && count(&mut { steps }) >= usual * count(&mut lengths(step.unit))
        };
        match units.into_iter().filter(|it| it.1).map(|it| shortest(it.0)).find(is_usual) {
            Some(step) => Ok(step),
            None => refuse!(
                "the rows of a unit lie unevenly apart, by as little as {}; say how long one step is \
                 with --time-step, and only the rows that lie so far apart will count",
                own.describe(&neighbours[0].0)
            ),
        }
    }

    #[inline]
    pub fn lies_between(self, from: &Moment, to: &Moment) -> bool {
        is_near(self.unit.between(from, to), self.length)
    }

    /// Its length in words, for times such as `example`.
    pub fn describe(self, example: &Moment) -> String {
        let (count, word) = match (self.unit, example.date) {
            (_, None) => return ((self.length * 1e9).round() / 1e9).to_string(),
            (Unit::Month, _) => (self.length, "month"),
            _ if self.length < 0.999 => ((self.length * DAY).round(), "second"),
            _ => ((self.length * 1e3).round() / 1e3, "day"),
        };
        format!("{count} {word}{}", if count == 1.0 { "" } else { "s" })
    }
}
