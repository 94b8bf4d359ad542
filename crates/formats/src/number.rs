//! Numbers as people type them: `0.75`, `0,75`, `75%`, `3/4`, `1,200`, `€ 15`, `(15)`.

use crate::error::quoted;

const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];

/// What a lone point or comma means where it could mean either, as in `1.234`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mark {
    Decimal,
    Thousands,
    Unknown,
}

/// How one file writes its numbers.
#[derive(Clone, Copy, Debug)]
pub struct Notation {
    point: Mark,
    comma: Mark,
    /// Whether a sum of money has shown the decimal mark. Money seldom has three decimals, so other
    /// numbers cannot vouch for it.
    is_shown_by_money: bool,
}

enum Fault {
    Ambiguous,
    NotNumber,
}

impl Notation {
    /// The notation of programs.
    pub const POINT: Self = Self::new(Mark::Decimal, Mark::Unknown);

    const fn new(point: Mark, comma: Mark) -> Self {
        Self { point, comma, is_shown_by_money: false }
    }

    /// The notation that goes with a table's `separator`.
    pub fn usual(separator: u8) -> Self {
        if separator == b';' { Self::new(Mark::Unknown, Mark::Decimal) } else { Self::POINT }
    }

    /// The notation that a sample of a file's numbers shows, if any of them settles it.
    pub fn shown<'a>(sample: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let (mut point, mut comma, mut money) = (false, false, false);
        for cell in sample.filter_map(|cell| str::from_utf8(cell).ok()) {
            let is_news = !money && is_money(cell);
            if !is_news && (point || !cell.contains('.')) && (comma || !cell.contains(',')) {
                continue;
            }
            let unknown = Self::new(Mark::Unknown, Mark::Unknown);
            if let Ok((_, Some(mark))) = unknown.spelled(cell) {
                *if mark == '.' { &mut point } else { &mut comma } = true;
                money |= is_news;
            }
        }
        let (point, comma) = match (point, comma) {
            (true, false) => (Mark::Decimal, Mark::Thousands),
            (false, true) => (Mark::Thousands, Mark::Decimal),
            (true, true) => (Mark::Unknown, Mark::Unknown),
            (false, false) => return None,
        };
        Some(Self { point, comma, is_shown_by_money: money })
    }

    /// Whether `cell` is a number under either decimal mark.
    pub fn is_number(cell: &[u8]) -> bool {
        Self::shown([cell].into_iter()).is_some()
            || [b',', b';'].into_iter().any(|separator| Self::usual(separator).parse(cell).is_ok())
    }

    /// The number in `cell`, or the end of a sentence that says why there is none.
    #[inline]
    pub fn parse(self, cell: &[u8]) -> Result<f64, String> {
        if (self.point == Mark::Decimal || !cell.contains(&b'.'))
            && let Ok(number) = fast_float2::parse(cell)
        {
            return Ok(number);
        }
        self.parse_unusual(cell)
    }

    /// The number in the first `len` bytes of `text`, if it is at most eight digits and decimal
    /// mark, after any minus sign. Most are. Having no branch on its length halves their time.
    #[inline(always)]
    pub fn parse_short(self, text: &[u8], len: usize) -> Option<f64> {
        const ONES: u64 = u64::MAX / 255;
        const POWERS: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
        let mark = match (self.point, self.comma) {
            (Mark::Decimal, _) => b'.',
            (_, Mark::Decimal) => b',',
            _ => return None,
        };
        let minus = usize::from(text.first() == Some(&b'-'));
        let len = len.checked_sub(minus).filter(|len| (1..=8).contains(len))?;
        // Each digit becomes its value, and the number moves to the top, with zeros in front.
        let word =
            (u64::from_le_bytes(crate::padded(&text[minus..])) ^ (ONES * 0x30)) << (64 - 8 * len);
        let other = word ^ (ONES * u64::from(mark ^ 0x30));
        let place = (other.wrapping_sub(ONES) & !other & (ONES * 0x80)).trailing_zeros() / 8;
        // The digits before the mark move up to close its gap.
        let before = (1 << (8 * place % 64)) - 1;
        let closed = (word & before) << 8 | word & !before << 8;
        let (mut digits, decimals) = if place < 8 { (closed, 7 - place) } else { (word, 0) };
        if (digits | digits.wrapping_add(ONES * 0x76)) & (ONES * 0x80) != 0 || len == 1 && place < 8
        {
            return None;
        }
        digits = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        digits = (digits * 100 + (digits >> 16)) & 0x0000_ffff_0000_ffff;
        digits = digits.wrapping_mul(10_000).wrapping_add(digits >> 32) & 0xffff_ffff;
        // Both are exact, so the quotient is the float nearest to the decimal.
        let size = f64::from(digits as u32) / POWERS[decimals as usize];
        Some(f64::from_bits(size.to_bits() | (minus as u64) << 63))
    }

    /// As [`Notation::parse`], for formats that allow only decimals with a point, and fractions.
    #[inline]
    pub fn strict(text: &[u8]) -> Result<f64, String> {
        let plain = |text: &[u8]| fast_float2::parse::<f64, _>(text.trim_ascii()).ok();
        let fraction = || {
            let slash = text.iter().position(|&byte| byte == b'/')?;
            Some(plain(&text[..slash])? / plain(&text[slash + 1..])?)
        };
        let refusal = || format!("is {}, which is not a number", quoted(text));
        plain(text).or_else(fraction).ok_or_else(refusal)
    }

    fn parse_unusual(self, cell: &[u8]) -> Result<f64, String> {
        // The commonest case: a comma that is known to be the decimal mark.
        let mut buffer = [0; 32];
        if let Some(swapped) = buffer.get_mut(..cell.len())
            && self.comma == Mark::Decimal
        {
            let swap = |byte| if matches!(byte, b',' | b'.') { byte ^ b',' ^ b'.' } else { byte };
            swapped.iter_mut().zip(cell).for_each(|(place, &byte)| *place = swap(byte));
            if let Ok(number) = fast_float2::parse(swapped) {
                return Ok(number);
            }
        }
        let text = str::from_utf8(cell).map_err(|_| Fault::NotNumber);
        let number = text.and_then(|text| match text.split_once('/') {
            Some((above, below)) if !above.trim().contains(' ') => {
                Ok(self.spelled(above)?.0 / self.spelled(below)?.0)
            }
            _ => Ok(self.spelled(text)?.0),
        });
        number.map_err(|fault| match fault {
            _ if cell.is_empty() => "is empty; it must be a number".into(),
            Fault::NotNumber => format!("is {}, which is not a number", quoted(cell)),
            Fault::Ambiguous => format!(
                "is {}, which could hold decimals or thousands; drop the mark for thousands, or \
                 add a 0 for decimals",
                quoted(cell)
            ),
        })
    }

    /// The number that `text` spells, and its decimal mark if it has one.
    fn spelled(self, text: &str) -> Result<(f64, Option<char>), Fault> {
        let padding = |c: char| c.is_whitespace() || CURRENCIES.contains(&c);
        let is_doubtful = !self.is_shown_by_money && is_money(text);
        let mut text = text.trim_matches(padding);
        let bracketed = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
        let negative = bracketed.or_else(|| text.strip_prefix(['-', '−', '–']));
        text = negative.or_else(|| text.strip_prefix('+')).unwrap_or(text).trim_matches(padding);
        let (digits, exponent) = match text.strip_suffix('%') {
            // By an exponent, because 7.3 / 100 is not the float nearest to 0.073.
            Some(digits) => (digits.trim_end(), "e-2"),
            None => text.split_at(text.find(['e', 'E']).unwrap_or(text.len())),
        };
        let mark = self.decimal_mark(digits, is_doubtful)?;
        let (whole, fraction) = mark.and_then(|at| digits.rsplit_once(at)).unwrap_or((digits, ""));
        let separator = whole.chars().find(|c| !c.is_ascii_digit());
        if separator.is_some_and(|separator| !is_grouped(whole, separator))
            || !fraction.bytes().all(|byte| byte.is_ascii_digit())
        {
            return Err(Fault::NotNumber);
        }
        let mut plain = Vec::with_capacity(text.len() + 4);
        plain.extend(whole.bytes().filter(u8::is_ascii_digit));
        [".", fraction, exponent].iter().for_each(|part| plain.extend(part.as_bytes()));
        let number: f64 = fast_float2::parse(plain).map_err(|_| Fault::NotNumber)?;
        Ok((if negative.is_some() { -number } else { number }, mark))
    }

    fn decimal_mark(self, digits: &str, is_doubtful: bool) -> Result<Option<char>, Fault> {
        let Some(last) = digits.chars().rfind(|c| matches!(c, '.' | ',')) else { return Ok(None) };
        if !is_grouped(digits, last) {
            return Ok(Some(last));
        }
        match if last == '.' { self.point } else { self.comma } {
            _ if digits.matches(last).count() > 1 => Ok(None),
            Mark::Decimal if !is_doubtful => Ok(Some(last)),
            Mark::Thousands => Ok(None),
            _ => Err(Fault::Ambiguous),
        }
    }
}

fn is_money(cell: &str) -> bool {
    cell.contains(CURRENCIES)
}

/// Whether `digits` is a whole number with `separator` between its thousands.
fn is_grouped(digits: &str, separator: char) -> bool {
    let mut groups = digits.split(separator);
    !digits.starts_with('0')
        && (separator.is_whitespace() || ".,'’".contains(separator))
        && digits.chars().all(|c| c.is_ascii_digit() || c == separator)
        && groups.next().is_some_and(|first| (1..=3).contains(&first.len()))
        && groups.all(|group| group.len() == 3)
}

/// `number` in the fewest digits that read back exactly, and without `.0`.
pub fn shortest(number: f64, buffer: &mut zmij::Buffer) -> &str {
    let text = buffer.format(number);
    text.strip_suffix(".0").unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(separator: u8, sample: &str, cell: &str) -> Result<f64, String> {
        Notation::shown(sample.split(' ').map(str::as_bytes))
            .unwrap_or(Notation::usual(separator))
            .parse(cell.as_bytes())
    }

    #[test]
    fn plain_spellings_need_no_sample() {
        let spellings = [
            ("7.3%", 0.073),
            ("7,3 %", 0.073),
            ("1/4", 0.25),
            ("0,333", 0.333),
            (".5", 0.5),
            ("−15", -15.0),
            ("($1,200.50)", -1200.5),
            ("-€ 15", -15.0),
            ("1.200,5 €", 1200.5),
            ("1\u{a0}200", 1200.0),
            ("1'200.5", 1200.5),
            ("1,200,000", 1.2e6),
            ("1,5E-03", 0.0015),
        ];
        for (cell, number) in spellings {
            assert_eq!(read(b',', "", cell), Ok(number), "{cell}");
            assert_eq!(read(b';', "", cell), Ok(number), "{cell}");
        }
        for cell in ["", "-", "%", "1 1/2", "1/4/2020", "1,2,3", "--1", "1 2", "04-Jan", "1,5e"] {
            assert!(read(b',', "", cell).is_err(), "{cell}");
        }
    }

    #[test]
    fn the_short_way_agrees_with_the_long() {
        let mut state = 1_u64;
        let mut draw = |below: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % below
        };
        let (letters, mut taken) = (b"01234567890123456789012345..,,-/:e \xb5", 0);
        for _ in 0..300_000 {
            let text: Vec<u8> = (0..12).map(|_| letters[draw(letters.len())]).collect();
            let (notation, len) = (Notation::usual(b",;"[draw(2)]), draw(11));
            if let Some(number) = notation.parse_short(&text, len) {
                assert_eq!(notation.parse(&text[..len]).map(f64::to_bits), Ok(number.to_bits()));
                taken += 1;
            }
        }
        assert!(taken > 50_000, "{taken}");
    }

    #[test]
    fn the_other_numbers_settle_an_ambiguous_one() {
        assert_eq!(read(b',', "0.5", "1,200"), Ok(1200.0));
        assert_eq!(read(b';', "0.5", "1.200"), Ok(1.2));
        assert_eq!(read(b';', "0,5", "1.200"), Ok(1200.0));
        assert_eq!(read(b'\t', "0,5", "1,200"), Ok(1.2));
        for (separator, sample, cell) in
            [(b',', "1", "1,200"), (b';', "1", "1.200"), (b';', "0,5 0.5", "1,200")]
        {
            assert!(read(separator, sample, cell).unwrap_err().contains("decimals or thousands"));
        }
    }
}
