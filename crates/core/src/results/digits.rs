//! Numbers as text, for the terminal, the pages and notebooks alike.
//!
//! A digit is proved if the bound is at most half a unit of it. With the rounding, the truth is then
//! within one unit of the last digit shown.

/// The significant digits of a column's largest figure, and of one that does not fit its column.
const DIGITS: i32 = 6;
/// Sizes outside this range get an exponent.
const PLAIN: std::ops::Range<f64> = 1e-4..1e15;

/// How a column shows its figures: to one number of places, but for those that this would misstate.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    places: i32,
    /// A smaller figure is shown to `digits` digits of its own.
    small: f64,
    digits: i32,
    /// The size of the smallest figure that is known not to be 0.
    smallest: f64,
}

impl Column {
    /// The column for these values, each with its bound.
    pub fn of(figures: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        let sizes = figures.map(|(value, bound)| (value.abs(), bound));
        let sizes = sizes.filter(|(size, bound)| size > bound);
        let smallest = sizes.clone().map(|it| it.0).fold(f64::INFINITY, f64::min);
        let plain = sizes.filter(|(size, _)| PLAIN.contains(size));
        let (largest, tightest) = plain
            .clone()
            .fold((0.0, f64::INFINITY), |all, (size, bound)| (size.max(all.0), bound.min(all.1)));
        let mut places = 2;
        if largest > 0.0 {
            places = (DIGITS - 1 - exponent(largest)).max(places).min(proved_places(tightest));
            // The column gives up two places at most to stay even.
            let tolerable = 0.5 * unit(places - 2);
            let loosest = plain.map(|it| it.1).filter(|&it| it <= tolerable).fold(0.0, f64::max);
            places = places.min(proved_places(loosest)).max(0);
        }
        Self { places, small: unit(places - 1).max(PLAIN.start), digits: DIGITS, smallest }
    }

    /// The same for a map, which has room for just so many `places`.
    pub fn cut_to(self, places: u8) -> Self {
        let places = i32::from(places);
        Self { places, small: 0.5 * unit(places), digits: 2, ..self }
    }

    /// Whether none of its figures is so small that it needs an exponent.
    pub fn is_plain(self) -> bool {
        self.smallest >= PLAIN.start
    }

    /// Whether this one `bound` would prove its places, and its smallest figure too.
    pub fn is_proved_by(self, bound: f64) -> bool {
        proved_places(bound) >= self.places && (self.is_plain() || bound <= 1e-6 * self.smallest)
    }

    /// `value`, which is within `bound` of the truth.
    pub fn show(self, value: f64, bound: f64) -> String {
        let size = value.abs();
        if !size.is_finite() || size >= PLAIN.end || (size > bound && size < self.small) {
            return significant(value, bound, self.digits);
        }
        if size <= bound && !self.is_plain() {
            // Beside tiny figures, a row of zeros would say too little.
            let is_negligible = bound <= 1e-3 * self.smallest;
            return if is_negligible { "0".into() } else { interval(0.0, size + bound) };
        }
        let bound = bound.max(size * f64::EPSILON);
        match self.places.min(proved_places(bound)) {
            ..0 => significant(value, bound, self.digits),
            places if size <= bound => format!("{:.*}", places as usize, 0.0),
            places if size <= 0.5 * unit(places) => interval(value, bound),
            places => format!("{value:.*}", places as usize),
        }
    }
}

/// A figure that stands alone.
pub fn figure(value: f64, bound: f64) -> String {
    Column::of([(value, bound)].into_iter()).show(value, bound)
}

/// `value` to at most so many `digits`. A whole number keeps all of its own, so that no zero in it
/// is mere padding.
pub fn significant(value: f64, bound: f64, digits: i32) -> String {
    let size = value.abs();
    if !size.is_finite() {
        return if size.is_nan() { "undefined".into() } else { value.to_string() };
    }
    let proved = proved_places(bound.max(size * f64::EPSILON));
    if size <= bound && proved > 0 {
        return "0".into();
    } else if size == 0.0 || exponent(size) < -proved {
        return interval(value, bound);
    }
    let places = (digits - 1 - exponent(size)).min(proved);
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    if PLAIN.contains(&size) && proved >= 0 {
        return trimmed(&format!("{value:.*}", places.max(0) as usize));
    }
    let text = format!("{value:.*e}", (places + exponent(size)) as usize);
    let (mantissa, power) = text.split_once('e').expect("it was asked for");
    format!("{}e{power}", trimmed(mantissa))
}

/// `bound` to two digits, rounded up so that it stays true.
pub fn rounded_up(bound: f64) -> String {
    if bound == 0.0 || !bound.is_finite() {
        return bound.to_string();
    }
    let nearest = format!("{bound:.1e}");
    let shown: f64 = nearest.parse().expect("it is a number");
    if shown >= bound { nearest } else { format!("{:.1e}", shown + unit(1 - exponent(shown))) }
}

/// A figure of which no digit is proved.
fn interval(value: f64, bound: f64) -> String {
    let middle = if value == 0.0 { "0".into() } else { format!("{value:.0e}") };
    let shown: f64 = middle.parse().expect("it is a number");
    format!("{middle} ± {}", rounded_up(bound + (shown - value).abs()))
}

/// The places after the point that `bound` proves; negative if it leaves whole digits open.
fn proved_places(bound: f64) -> i32 {
    if bound.is_nan() { -400 } else { (-(2.0 * bound).log10()).floor().clamp(-400.0, 400.0) as i32 }
}

fn exponent(size: f64) -> i32 {
    size.log10().floor() as i32
}

/// What a digit at so many `places` after the point counts.
fn unit(places: i32) -> f64 {
    10f64.powf(-f64::from(places))
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use valiter_env::Stream;

    use super::*;

    fn column(figures: &[(f64, f64)]) -> Vec<String> {
        let column = Column::of(figures.iter().copied());
        figures.iter().map(|&(value, bound)| column.show(value, bound)).collect()
    }

    #[test]
    fn an_ordinary_column_is_even() {
        let figures = [(0.5420259, 1e-9), (0.0688909, 9e-7), (-3e-17, 1e-12), (0.0, 0.0)];
        assert_eq!(column(&figures), ["0.54203", "0.06889", "0.00000", "0.00000"]);
        assert_eq!(column(&[(195_965.82, 1e-7), (-0.5, 1e-7)]), ["195965.82", "-0.50"]);
    }

    #[test]
    fn each_figure_follows_its_own_size_and_bound() {
        let figures = [(-1e20, 1e5), (-23.91234, 1e-9), (8.6e-11, 1e-20), (0.0, 0.0), (1e-9, 1e-7)];
        assert_eq!(column(&figures), ["-1e20", "-23.9123", "8.6e-11", "0", "0 ± 1.1e-7"]);
        assert_eq!(figure(1_234_567.0, 30.0), "1.2346e6");
        assert_eq!(figure(3.15e-7, 1e-7), "3e-7 ± 1.2e-7");
        assert_eq!(significant(195_965.82, 0.0, 4), "195966");
        assert_eq!([9.91e-7, 1.2e-7, 1.201e-7].map(rounded_up), ["1.0e-6", "1.2e-7", "1.3e-7"]);
    }

    #[test]
    fn the_truth_is_within_a_unit_of_the_last_digit_at_every_scale() {
        let mut random = Stream::Sampling.of(0);
        for _ in 0..5000 {
            let spread = [1.0, 4.0, 40.0][random.random_range(0..3)];
            let figures = [(); 4].map(|()| {
                let size = 10f64.powf(random.random_range(-spread..spread));
                let bound = size * 10f64.powf(random.random_range(-15.0..1.0));
                (if random.random() { size } else { -size }, bound)
            });
            for (text, (value, bound)) in column(&figures).iter().zip(figures) {
                assert!(rounded_up(bound).parse::<f64>().unwrap() >= bound);
                let (middle, allowed) = match text.split_once(" ± ") {
                    Some((middle, radius)) => (middle, radius.parse().unwrap()),
                    None => {
                        let (mantissa, power) = text.split_once('e').unwrap_or((text, "0"));
                        let places = mantissa.split_once('.').map_or(0, |it| it.1.len() as i32);
                        (&text[..], unit(places - power.parse::<i32>().unwrap()))
                    }
                };
                let shown: f64 = middle.parse().unwrap();
                let worst = (shown - value).abs() + bound;
                assert!(worst <= allowed * (1.0 + 1e-9), "{text} for {value} ± {bound}");
                assert!(shown != 0.0 || value.abs() <= bound, "{text} for {value} ± {bound}");
            }
        }
    }
}
